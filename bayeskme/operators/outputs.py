"""A regression's training outputs, and giving a distribution on them the means that it predicts.

Arrays of weights and values are (m, n): m distributions on the n rows. A regression's mean is
usually better than that of a few nearby rows, but one wild cell can ruin it. So each step here goes
only as far as those rows make plausible.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse

from bayeskme.data.sample import Sample
from bayeskme.embedding.margins import has_frequent_value
from bayeskme.gram.matrices import bind
from bayeskme.gram.pca import principal_components
from bayeskme.kernels.base import Kernel

LinearMap = Callable[[np.ndarray], np.ndarray]
"""From any values at the n training rows, (n, q), to their predictions at some rows, (m, q)."""

NEGLIGIBLE = 1e-12
_RANK, _FEATURES = 32, 8  # Predictions are compared on so many principal components of the output.
_DISTINCT = 0.95  # A column with this share of distinct values, and fractions, lies on no grid.
_MOST_GAIN = 4.0  # Reweighting adds at most this multiple to a row's weight.
_MOST_REWEIGHTED = 0.33  # It moves at most this share of all the weight, or twice it for a count.
_MOST_SHIFT = 2.0  # in deviations of the distribution
_LEAST_INSIDE = 0.05
_SWEEPS = 4


class Numbers(NamedTuple):
    """One numeric column, at the position `j`, with NaN for a gap, and the distinct values `held`.

    It `can_move` unless it has a frequent value, such as a zero. Moved values go to the nearest of
    those held, or if the column `is_continuous`, only stay within its `bounds`.
    """

    j: int
    values: np.ndarray
    held: np.ndarray
    can_move: bool
    is_continuous: bool

    @classmethod
    def of(cls, rows: Sample, j: int) -> "Numbers":
        values = rows.values[:, j]
        held, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        can_move = not has_frequent_value(counts / counts.sum(), counts.sum())
        is_off_grid = len(held) >= _DISTINCT * counts.sum() and (held != held.round()).any()
        return cls(j, values, held, can_move, bool(can_move and is_off_grid))

    @property
    def bounds(self) -> tuple[float, float]:
        """The column's range, or for a continuous one, its sign or a proportion's 0 and 1."""
        least, most = self.held[[0, -1]]
        if not self.is_continuous:
            return least, most
        if least >= 0:
            return 0.0, 1.0 if most <= 1 else np.inf
        return -np.inf, 0.0 if most <= 0 else np.inf

    @property
    def rounding(self) -> float:
        """A difference in a mean that is too small to act on."""
        lower, upper = self.held[[len(self.held) // 4, -1 - len(self.held) // 4]]
        return max(NEGLIGIBLE * abs(upper - lower), 8 * np.spacing(abs(upper)))

    def mean(self, predict: LinearMap) -> np.ndarray:
        """The predicted mean among rows without a gap, (m,)."""
        # Values may be time stamps, whose origin would take up the digits.
        origin, is_known = self.held[len(self.held) // 2], ~np.isnan(self.values)
        totals, shares = predict(np.c_[np.where(is_known, self.values - origin, 0), is_known]).T
        return origin + np.divide(totals, shares, out=np.zeros(len(totals)), where=shares > 0)

    def is_outside(self, values: np.ndarray) -> np.ndarray:
        least, most = self.bounds
        return (values < least - self.rounding) | (values > most + self.rounding)

    def placed(self, moved: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Values that the column can hold, and weights without the rows that left its bounds."""
        is_outside = self.is_outside(moved)
        inside = weights * ~is_outside
        # With nearly all outside, the nearest end of the column's range is the best guess.
        has_enough = inside.sum(axis=1, keepdims=True) > _LEAST_INSIDE
        weights = normalised(np.where(has_enough, inside, weights))
        nearest = self.held[np.searchsorted(self.held[:-1] + np.diff(self.held) / 2, moved)]
        is_kept = np.isnan(moved) | (self.is_continuous & ~is_outside)
        return np.where(is_kept, moved, nearest), weights

    def reweighted(self, offsets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Weights that bring the mean of `offsets` toward zero: some go to rows on the far side."""
        is_known, offsets = ~np.isnan(offsets), np.nan_to_num(offsets)
        excess = (weights * offsets).sum(axis=1, keepdims=True)
        beyond = weights * (is_known & (offsets * excess <= 0))
        most, beyond = _MOST_GAIN * beyond.sum(axis=1, keepdims=True), normalised(beyond)
        span = excess - (beyond * offsets).sum(axis=1, keepdims=True)
        is_needed = np.abs(excess) > self.rounding
        share = np.divide(excess, span, out=np.zeros(excess.shape), where=is_needed)
        # Far beyond reach, the mean is likely wrong, and the pull fades. A count's seldom is.
        most = np.minimum(most, _MOST_REWEIGHTED if self.can_move else 2 * _MOST_REWEIGHTED)
        limit = np.clip(2 * most - share, 0, most) if self.can_move else most
        return weights + np.minimum(share, limit) * (beyond - weights)

    def shifts(self, values: np.ndarray, mean: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """What gives continuous values this `mean`, (m, 1), or zero where that is implausible."""
        offsets = np.where(weights > 0, values - mean, 0)
        unit = np.fmax.reduce(np.abs(offsets), axis=1, keepdims=True)
        scaled = offsets / np.where(unit > 0, unit, 1)
        gap = mean_of(scaled, weights)
        is_near = gap**2 <= _MOST_SHIFT**2 * mean_of((scaled - gap) ** 2, weights)
        shifted, (least, most) = values - gap * unit, self.bounds
        leaves = ((weights > 0) & ((shifted <= least) | (shifted >= most))).any(1, keepdims=True)
        return -gap * unit * (is_near & ~leaves & (np.abs(gap * unit) > self.rounding))


class Predicted(NamedTuple):
    """m distributions on the training rows, with `weights`, (m, n).

    `moved` has the values, (m, n), of the columns at these positions. The others keep their own.
    """

    rows: Sample
    weights: np.ndarray
    moved: dict[int, np.ndarray]

    def at(self, distribution: np.ndarray, row: np.ndarray) -> Sample:
        """These rows, as these distributions have them."""
        values = self.rows.values[row]
        for j, moved in self.moved.items():
            values[:, j] = moved[distribution, row]
        return self.rows.with_values(values)

    def points(self) -> tuple[np.ndarray, Sample, np.ndarray]:
        """All rows that have any weight: each one's distribution, its values and its weight."""
        distribution, row = np.nonzero(self.weights)
        return distribution, self.at(distribution, row), self.weights[distribution, row]


@dataclass(frozen=True, eq=False)
class Outputs:
    """The `rows`, and what is the same for all predictions of them."""

    kernel: Kernel
    rows: Sample

    @cached_property
    def numbers(self) -> list[Numbers]:
        """The columns of quantities. A user's kernel may read a number as an angle or an index."""
        is_quantity = np.array([column.is_numeric for column in self.rows.columns])
        is_quantity &= ~np.isnan(self.rows.values).all(axis=0)
        for leaf in bind(self.kernel, self.rows).bound.leaves:
            if leaf.reads != "nothing" and not (leaf.reads == "numbers" and leaf.is_compiled):
                is_quantity[np.array(leaf.columns, dtype=int)] = False
        columns = [Numbers.of(self.rows, int(j)) for j in np.flatnonzero(is_quantity)]
        return [column for column in columns if len(column.held) > 2]  # Two values are labels.

    @cached_property
    def levels(self) -> dict[int, np.ndarray]:
        """Each row's level in each other column that varies."""
        others = set(np.flatnonzero(self.rows.varies)) - {column.j for column in self.numbers}
        values = self.rows.comparable
        return {int(j): np.unique(values[:, j], return_inverse=True)[1] for j in sorted(others)}

    @cached_property
    def labels(self) -> list[np.ndarray]:
        """The levels that are frequent enough to have shares, and where numbers have gaps."""
        gaps = [np.isnan(column.values).astype(int) for column in self.numbers]
        frequent = [each for each in self.levels.values() if each.max() < len(each) / 2]
        return frequent + [each for each in gaps if each.any()]

    @cached_property
    def features(self) -> np.ndarray:
        """(n, q), with a total variance of one."""
        components = principal_components(bind(self.kernel, self.rows).low_rank(_RANK))
        kept = components.leading(_FEATURES)
        return kept.coordinates / np.sqrt(kept.values.sum() or 1)

    @property
    def is_one_label(self) -> bool:
        """Whether the predicted shares of the levels are the whole distribution."""
        return len(self.rows.columns) == len(self.labels) == 1 and not self.numbers

    @property
    def can_move(self) -> bool:
        """A column that stays, such as a category, may depend on the values of one that moves."""
        return not self.levels and all(c.can_move for c in self.numbers)

    def matched(self, found: Predicted, coefficients: np.ndarray) -> Predicted:
        """With the means and shares that the signed `coefficients`, (m, n), give."""
        weights, moved = found.weights, dict(found.moved)
        columns = [(c, np.clip(c.mean(coefficients.dot)[:, None], *c.bounds)) for c in self.numbers]
        shares = [np.maximum(coefficients @ indicators(each), 0) for each in self.labels]
        # Matching one column upsets the others, so they take turns.
        for _ in range(_SWEEPS if len(shares) + len(columns) > 1 else 1):
            for column, mean in columns:
                weights = column.reweighted(moved.get(column.j, column.values) - mean, weights)
            for levels, wanted in zip(self.labels, shares, strict=True):
                weights = _raked(weights, levels, wanted)
        for column, mean in columns:
            values = moved.get(column.j, column.values)
            if column.is_continuous and (shifts := column.shifts(values, mean, weights)).any():
                moved[column.j] = values + shifts
        return Predicted(self.rows, weights, moved)


def _raked(weights: np.ndarray, levels: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """With the `wanted` shares, (m, levels). A level that had no weight gets all its rows."""
    members = indicators(levels)
    weights = np.where((weights @ members > 0)[:, levels], weights, 1.0)
    return normalised(weights * (wanted / (weights @ members))[:, levels])


def about_zero(residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Residuals with a mean of zero under each row of `weights`, and the same mean square.

    A mean that is left in them is the regression's bias there, which the spread must allow for.
    """
    unit = np.nanmax(np.abs(residuals)) or 1.0
    scaled = np.broadcast_to(residuals / unit, weights.shape)
    centred = scaled - mean_of(scaled, weights)
    variance, square = mean_of(centred**2, weights), mean_of(scaled**2, weights)
    varies = variance > NEGLIGIBLE * square
    return (
        unit
        * np.sqrt(np.divide(square, variance, out=np.ones(square.shape), where=varies))
        * centred
    )


def indicators(levels: np.ndarray) -> scipy.sparse.csr_array:
    return scipy.sparse.csr_array((np.ones(len(levels)), levels, np.arange(len(levels) + 1)))


def normalised(weights: np.ndarray) -> np.ndarray:
    totals = weights.sum(axis=1, keepdims=True)
    return weights / np.where(totals > 0, totals, 1)


def mean_of(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(m, 1), leaving gaps out."""
    if np.isnan(values).any():
        values, weights = np.nan_to_num(values), normalised(weights * ~np.isnan(values))
    return np.einsum("mn,mn->m", values, weights)[:, None]
