"""Numbers too small for a narrow type, such as a dead unit's activations in float16.

Such a zero does not say that the number was zero. If it were taken at its word, a column that only
underflowed would look like one that had stopped varying.
"""

from typing import NamedTuple

import numpy as np

from bayeskme.data.reservoir import row_hashes
from bayeskme.data.sample import Sample

_MOST_CELLS = 2**20


def underflowed(values: np.ndarray, bits: np.ndarray | int, step: np.ndarray | float) -> np.ndarray:
    """The values, with those too small to keep `bits` bits rounded to a multiple of `step`."""
    is_small = np.abs(values) < np.ldexp(step, bits)
    if not is_small.any():
        return values
    steps = np.divide(values, step, out=np.zeros(values.shape), where=is_small)
    return np.where(is_small, np.round(steps) * step + 0.0, values)


class FaintCells(NamedTuple):
    """Some rows' `values` in the columns, at `positions`, that a narrower type would wipe out."""

    positions: tuple[int, ...]
    values: np.ndarray

    @classmethod
    def of(cls, known: Sample) -> "FaintCells | None":
        if not known.faint_columns:
            return None
        values = known.values[:, known.faint_columns]
        order = np.argsort(row_hashes(known, seed=0))
        return cls(known.faint_columns, values[order[: _MOST_CELLS // values.shape[1]]])

    def restored(self, new: Sample) -> Sample:
        """`new`, with each cell that underflowed as one of these that would have given it.

        The row's hash picks which, so the order of the rows plays no part, and the columns of one
        row come from one known row if they can.
        """
        narrow = [(k, j) for k, j in enumerate(self.positions) if new.columns[j].step]
        if not narrow:
            return new
        values, lottery = new.values.copy(), row_hashes(new, seed=1) / 2.0**64
        for k, j in narrow:
            bits, step = new.columns[j].bits, new.columns[j].step
            small = self.values[np.abs(self.values[:, k]) < np.ldexp(step, bits), k]
            narrowed = underflowed(small, bits, step)
            order = np.argsort(narrowed, kind="stable")
            first = np.searchsorted(narrowed[order], values[:, j], side="left")
            last = np.searchsorted(narrowed[order], values[:, j], side="right")
            picked = np.minimum(first + (lottery * (last - first)).astype(int), last - 1)
            values[last > first, j] = small[order[picked[last > first]]]
        return new.with_values(values)


def across_precisions(new: Sample, known: Sample) -> Sample:
    """`new`, aligned with `known`, such that underflow on either side makes no difference."""
    steps = np.array([column.step for column in new.columns])
    if not steps.any():
        return new
    values = underflowed(new.values, np.array([column.bits for column in new.columns]), steps)
    new = new if values is new.values else new.with_values(values)
    faint = FaintCells.of(known)
    return new if faint is None else faint.restored(new)
