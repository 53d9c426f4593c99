"""Kernel values between features that are centred on the weighted mean of their own stratum."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse

from bayeskme.compute import tiles
from bayeskme.gram.matrices import TiledGram

_STRATA_AT_ONCE = 128


class Centring(NamedTuple):
    """Each row's `stratum`, and its weight `within` that stratum's mean."""

    stratum: np.ndarray
    within: np.ndarray

    @classmethod
    def on_plain_mean(cls, rows: int) -> "Centring":
        return cls(np.zeros(rows, dtype=int), np.full(rows, 1 / rows))

    @property
    def averaging(self) -> scipy.sparse.csr_array:
        """Weights under which function h is the mean of stratum h, (n, strata)."""
        return scipy.sparse.csr_array((self.within, self.stratum, np.arange(len(self.within) + 1)))

    def centred(self, values: np.ndarray) -> np.ndarray:
        """`values`, (n, c), each less its stratum's mean."""
        return values - (self.averaging.T @ values)[self.stratum]


def centred_strips(
    gram: TiledGram, own: Centring, other: TiledGram, theirs: Centring | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A few of `other`'s rows at a time, and the products of `gram`'s centred features with them.

    Yields the rows' numbers and a strip, (len(gram), rows). With `theirs`, they are centred too.
    """
    if theirs is None:
        for part in tiles.slices(len(other)):
            index = np.arange(len(other))[part]
            yield index, own.centred(other.take(index).at(gram.rows))
        return
    for start in range(0, theirs.stratum.max() + 1, _STRATA_AT_ONCE):
        batch = np.flatnonzero(theirs.stratum // _STRATA_AT_ONCE == start // _STRATA_AT_ONCE)
        within_batch = Centring(theirs.stratum[batch] - start, theirs.within[batch])
        means = other.take(batch).values(gram.rows, within_batch.averaging)
        for part in tiles.slices(len(batch)):
            strip = other.take(batch[part]).at(gram.rows) - means[:, within_batch.stratum[part]]
            yield batch[part], own.centred(strip)
