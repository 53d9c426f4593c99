"""The distribution that an embedding stands for, which answers questions about values.

A shrunk estimate is good in the kernel's norm, but its fitted centre has mass on negative prices
and on 2.3 children, which a smooth kernel hardly sees and an arbitrary function does. So values are
taken from the sample's own rows. The centre only changes how they are weighted and combined.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayeskme.data.sample import Sample
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.expectation import AtomMeans, Function, function_values, plain_atom_means
from bayeskme.embedding.margins import onto_held_values
from bayeskme.embedding.simplex import nearest_probabilities
from bayeskme.kernels.base import Kernel

_FEWEST_DRAWN_ROWS = 1024
_ROWS_PER_DISTRIBUTION = 128
# In standard errors of the plain average. A move of c costs at most about c² of its squared error.
_LARGEST_MOVE = 0.2
# In the same units. A centre this far from the plain average is wrong about f, and is ignored.
_IMPLAUSIBLE_GAP = 2.0


class Answers:
    """Weighted rows that answer questions about values, in place of an embedding's own atoms.

    A conditional's are costly and often not wanted, so `make` runs when they are first asked for.
    So does `check`, which says whether their means and shares are surely those of the embedding's
    coefficients. `depth` counts the other answers that `make` would have to make first.
    """

    def __init__(
        self,
        make: Callable[[], tuple[Sample, np.ndarray]],
        check: Callable[[], bool] = bool,
        depth: int = 0,
    ) -> None:
        self._make, self._check, self.depth = make, check, depth

    @classmethod
    def of(cls, rows: Sample, weights: np.ndarray, keep_means: bool = False) -> "Answers":
        return cls(lambda: (rows, weights), lambda: keep_means)

    @cached_property
    def keep_means(self) -> bool:
        return self._check()

    @cached_property
    def points(self) -> tuple[Sample, np.ndarray]:
        """The rows, and weights of any total."""
        return self._make()

    def with_total(self, total: float) -> "Answers":
        return self.times(total / self.points[1].sum())

    def times(self, factor: float) -> "Answers":
        return Answers(lambda: (self.points[0], factor * self.points[1]))

    def plus(self, other: "Answers") -> "Answers":
        (rows, weights), (theirs, more) = self.points, other.points
        return Answers.of(rows.followed_by(theirs, "other"), np.append(weights, more))

    def __reduce__(self) -> tuple[Any, ...]:
        return Answers.of, (*self.points, self.keep_means)


class Pull(NamedTuple):
    """A posterior's estimate is `share` of the way from the average of `rows` rows to its centre.

    The centre is `coefficients` on `atoms`. Unless it `is_real`, its rows were drawn from a model.
    """

    atoms: Atoms
    coefficients: np.ndarray
    is_real: bool
    share: float
    rows: float


class Implied(NamedTuple):
    """`weights` on `atoms`, which sum to one and may be signed, and perhaps a `pull` on them.

    If it `is_estimate`, an answer that signed weights make impossible is an error, and is mended.
    """

    atoms: Atoms
    weights: np.ndarray
    is_estimate: bool
    pull: Pull | None = None

    def expect(self, f: Function | None) -> tuple[np.ndarray, AtomMeans]:
        """The estimate of E f, (q,), and f under each atom."""
        means = plain_atom_means(self.atoms, f)
        estimate = means.average(self.weights)
        if self.pull is not None and means.known is None:
            estimate = estimate + self._move(self.pull, f, means, estimate)
        return means.made_possible(estimate) if self.is_estimate else estimate, means

    def points(self, size: int | None = None, seed: int = 0) -> tuple[Sample, np.ndarray]:
        """Rows and their weights. What is not a row already becomes `size` rows."""
        if self.pull is None:
            size = size or default_size(self.atoms)
            return self.atoms.as_points(self.weights, size, seed)
        centre, shares = self._centre_rows(self.pull, size, seed)
        weights = np.append((1 - self.pull.share) * self.weights, self.pull.share * shares)
        return self.atoms.rows.followed_by(centre, "centre"), weights

    def sample(self, kernel: Kernel, size: int, seed: int) -> Sample:
        """Independent rows."""
        generator = np.random.default_rng(seed)
        if self.pull is None and (self.weights >= 0).all():
            return self.atoms.draw(self.weights, size, generator)
        rows, weights = self.probabilities(kernel, seed)
        return Atoms.of(rows).draw(weights, size, generator)

    def probabilities(self, kernel: Kernel, seed: int = 0) -> tuple[Sample, np.ndarray]:
        """`points`, with the nearest probabilities in place of signed weights."""
        rows, weights = self.points(seed=seed)
        return rows, nearest_probabilities(kernel, rows, weights) if weights.min() < 0 else weights

    def _move(self, pull: Pull, f: Function | None, means: AtomMeans, plain: np.ndarray) -> Any:
        """How far shrinkage moves the plain average of f: a little, and only where plausible."""
        centre, shares = self._centre_rows(pull, None, 0)
        values: np.ndarray | None
        if f is None:
            both = self.atoms.rows.followed_by(centre, "centre")
            values = plain_atom_means(Atoms.of(both), None).values[len(self.atoms) :]
        else:
            values = _wherever_defined(f, centre)
        if values is None or values.shape[1] != len(plain):
            return 0.0
        is_defined = np.isfinite(values).all(axis=0)
        gap = np.where(is_defined, shares @ np.where(is_defined, values, 0) - plain, 0)
        error = np.sqrt(self.weights @ (means.values - plain) ** 2 / (pull.rows - 1))
        distance = np.divide(np.abs(gap), error, out=np.full(len(gap), np.inf), where=error > 0)
        trust = np.clip(_IMPLAUSIBLE_GAP - distance, 0, 1)
        return trust * np.clip(pull.share * gap, -_LARGEST_MOVE * error, _LARGEST_MOVE * error)

    def _centre_rows(self, pull: Pull, size: int | None, seed: int) -> tuple[Sample, np.ndarray]:
        """The centre as weighted rows, of values that the columns can hold."""
        data = self.atoms.rows
        # With a multiple of the sample's size, the margins can match exactly.
        size = size or len(data) * int(np.ceil(_FEWEST_DRAWN_ROWS / len(data)))
        rows, weights = pull.atoms.as_points(pull.coefficients, size, seed)
        rows, weights = rows.take(weights > 0), weights[weights > 0] / weights[weights > 0].sum()
        if pull.is_real:
            return rows, weights
        levels = (np.arange(size) + 0.5) / size
        drawn = rows.take(np.searchsorted(np.cumsum(weights)[:-1], levels))
        return onto_held_values(drawn, data, self.weights, pull.rows), np.full(size, 1 / size)


def _wherever_defined(f: Function, rows: Sample) -> np.ndarray | None:
    """f at rows that combine values anew, or `None` if it fails there.

    It has worked on the real rows, so a failure means only that it does not know these, as with a
    look-up of city and country. The plain average then stands.
    """
    try:
        with np.errstate(all="ignore"):
            return function_values(f, rows)[0]
    except Exception:
        return None


def default_size(atoms: Atoms) -> int:
    """How many rows stand in for the closed-form part of these atoms."""
    return max(_FEWEST_DRAWN_ROWS, _ROWS_PER_DISTRIBUTION * (len(atoms) - len(atoms.rows)))
