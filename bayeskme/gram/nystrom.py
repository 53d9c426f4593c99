"""A kernel of low rank: the projection on the features of a few landmark rows."""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from bayeskme.compute import sweeps
from bayeskme.compute.cholesky import gram_factor, random_pivots
from bayeskme.compute.limits import MOST_RANK
from bayeskme.compute.linalg import principal_axes
from bayeskme.data.options import check_count
from bayeskme.data.sample import Sample
from bayeskme.data.splits import shuffled_order
from bayeskme.errors import InputError
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.prepared import pairs_of

_ROUNDING = 1e-13
_ROWS_PER_RANK = 4
_FEWEST_CANDIDATES = 1024


def check_rank(rank: Any, argument: str = "rank") -> int | None:
    if rank is not None and check_count(rank, argument) > MOST_RANK:
        raise InputError(f"{argument} is {rank}, and the limit is {MOST_RANK:,}. Pass a lower one.")
    return None if rank is None else int(rank)


def kernel_note(missed: float) -> list[str]:
    note = f"Approximate: the low rank misses {100 * missed:.2g}% of the kernel's variance."
    return [note] * (missed > 0)


def rows_for(rank: int) -> int:
    """How many rows of a subsample serve this rank."""
    return max(_FEWEST_CANDIDATES, _ROWS_PER_RANK * rank)


class Nystrom(NamedTuple):
    """k(x, `landmarks`) @ `whitening` are x's coordinates on orthonormal functions.

    The landmarks are the candidates with the numbers `pivots`. `missed` is the share of the other
    candidates' variance that lies outside those functions.
    """

    kernel: Kernel
    landmarks: Sample
    pivots: np.ndarray
    whitening: np.ndarray
    missed: float

    @classmethod
    def of(cls, kernel: Kernel, candidates: Sample, rank: int, seed: int) -> "Nystrom":
        gram = _matrix(kernel, candidates)
        pivots, factor = random_pivots(gram, rank, np.random.default_rng([seed, 5]))
        whitening = scipy.linalg.solve_triangular(factor[pivots], np.eye(len(pivots)), lower=True).T
        left = max(0.0, np.trace(gram) - np.vdot(factor, factor)) / max(1, len(gram) - len(pivots))
        variance = gram.diagonal().mean() - gram.mean()
        missed = min(1.0, left / variance) if variance > 1e-12 * gram.diagonal().mean() else 0.0
        return cls(kernel, candidates.take(pivots), pivots, whitening, float(missed))

    @classmethod
    def from_rows(cls, kernel: Kernel, rows: Sample, rank: int, seed: int) -> "Nystrom":
        """From a subsample of any number of rows. `pivots` are then numbers of those rows."""
        picked = shuffled_order(rows, seed)[: rows_for(rank)]
        found = cls.of(kernel, rows.take(picked), rank, seed)
        return found._replace(pivots=picked[found.pivots])

    @classmethod
    def spanning(cls, kernel: Kernel, landmarks: Sample) -> "Nystrom":
        """With all these rows as landmarks, which need not be linearly independent."""
        gram = _matrix(kernel, landmarks)
        values, vectors = principal_axes(gram_factor(gram, _ROUNDING * gram.diagonal().max()))
        return cls(kernel, landmarks, np.arange(len(landmarks)), vectors / np.sqrt(values), 0.0)

    @property
    def rank(self) -> int:
        return int(self.whitening.shape[1])

    def features(self, rows: Sample) -> np.ndarray:
        """(m, r)."""
        bound = self.kernel.bind(self.landmarks.align(rows, "rows"))
        return sweeps.product(pairs_of(bound, rows.values, self.landmarks.values), self.whitening)


def _matrix(kernel: Kernel, rows: Sample) -> np.ndarray:
    return pairs_of(kernel.bind(rows), rows.values, rows.values).matrix()
