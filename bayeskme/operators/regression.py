"""Kernel ridge regression on one variable's rows, and where new rows stand among those.

Conditionals and the graphical models are all made of it. It holds no targets: the prediction at x
is Σ βᵢ(x) targetᵢ whatever they are.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bayeskme.compute.limits import check_pairs
from bayeskme.data.record import Record
from bayeskme.data.sample import Sample
from bayeskme.gram.matrices import TiledGram, bind
from bayeskme.gram.pca import principal_components
from bayeskme.gram.ridge import Ridge
from bayeskme.gram.scales import OpenKernel
from bayeskme.gram.tuning import tune
from bayeskme.kernels.base import Kernel

FEWEST_ROWS = 3

_MOST_SIMILARITIES_HELD = 2**24
_NO_PENALTY = 1e-8  # relative to the largest eigenvalue
_FAR_OVER_TYPICAL = 3.0  # times the mean squared distance between two rows' features
_UNLIKE = 0.01  # A similarity below this share of a row's own is about zero.


class Query(NamedTuple):
    """For m new rows: k(xᵢ, x), (n, m); k(x, x), (m,); and their remoteness, (m,).

    Remoteness is the squared feature distance to the nearest training row, in units where one is
    far.
    """

    rows: Sample
    similarities: np.ndarray
    diagonal: np.ndarray
    remoteness: np.ndarray

    @property
    def is_far(self) -> np.ndarray:
        return self.remoteness > 1


@dataclass(frozen=True, eq=False, repr=False)
class Regression(Record):
    """The regression on `rows`, on `rank` features if given, with `weights` or equal ones."""

    kernel: Kernel
    rows: Sample
    penalty: float
    rank: int | None
    weights: np.ndarray | None = None

    @classmethod
    def tuned(
        cls,
        rows: Sample,
        kernel: OpenKernel,
        targets: np.ndarray,
        *,
        penalty: float | None,
        rank: int | None,
        weights: np.ndarray | None = None,
        progress: bool | None = False,
    ) -> Self:
        """With the open bandwidths, and the penalty if `None`, that predict `targets` best."""
        found = tune(
            rows, kernel, targets, weights=weights, penalty=penalty, rank=rank, progress=progress
        )
        result = cls(found.kernel, rows, found.ridge.penalty, rank, weights)
        vars(result)["ridge"] = found.ridge  # Filling the cache spares a second decomposition.
        return result

    @cached_property
    def gram(self) -> TiledGram:
        return bind(self.kernel, self.rows)

    @cached_property
    def ridge(self) -> Ridge:
        components = principal_components(self.gram.low_rank(self.rank), self.weights)
        return Ridge(components, self.penalty)

    @property
    def missed(self) -> float:
        """The share of the kernel's variance that the low rank leaves out."""
        return 0.0 if self.rank is None else self.ridge.components.missed

    @property
    def smooths(self) -> bool:
        """False for a penalty below any that a search tries, as is given for probability tables."""
        return self.penalty > _NO_PENALTY * self.ridge.components.values.max(initial=0)

    def on(self, is_kept: np.ndarray) -> "Regression":
        """The same kernel and penalty, on some of the rows."""
        if is_kept.all():
            return self
        weights = (
            None if self.weights is None else self.weights[is_kept] / self.weights[is_kept].sum()
        )
        return Regression(self.kernel, self.rows.take(is_kept), self.penalty, self.rank, weights)

    def queries(self, x: Sample) -> Iterator[Query]:
        """New rows, in chunks small enough to compare with all the training rows at once."""
        check_pairs(len(self.rows), len(x))
        step = int(np.clip(_MOST_SIMILARITIES_HELD // len(self.rows), 16, 1024))
        for start in range(0, len(x), step):
            chunk = self.gram.on(x.take(slice(start, start + step)))
            similarities, diagonal = chunk.at(self.rows.values), chunk.diagonal()
            nearest = (self._diagonal[:, None] - 2 * similarities).min(axis=0) + diagonal
            yield Query(chunk.rows, similarities, diagonal, nearest / self._far)

    def is_far(self, x: Sample) -> np.ndarray:
        """Which of these rows are far from all the training rows, (m,)."""
        return np.concatenate([query.is_far for query in self.queries(x)])

    @cached_property
    def _diagonal(self) -> np.ndarray:
        return self.gram.diagonal()

    @cached_property
    def _far(self) -> float:
        """The squared distance that is unusually large, or at which the kernel is about zero."""
        components = self.ridge.components
        own_similarity = components.weights @ self._diagonal
        typical = 2 * components.values.sum()
        far = min(_FAR_OVER_TYPICAL * typical, 2 * (1 - _UNLIKE) * own_similarity)
        # Rows that are all equal are at a distance of rounding error from themselves.
        return max(far, 1e-10 * own_similarity, 1e-300)


def which_rows(flags: np.ndarray) -> str:
    """Words for a warning that concerns the flagged ones of several rows."""
    if len(flags) == 1:
        return ""
    return f" in {flags.sum()} of {len(flags)} rows, first in row {flags.argmax()}"
