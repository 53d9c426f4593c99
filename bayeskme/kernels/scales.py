"""How far a column spreads, measured so that a few wild cells do not count. NaN is a gap."""

from typing import NamedTuple

import numpy as np

from bayeskme.data.sample import screened_columns
from bayeskme.data.ties import ROUNDING

# A cell is wild beyond this many typical differences from the median: about ten deviations of a
# normal column. Among many rows the fence widens, as the largest of an exponential column grows.
_NEAREST_FENCE = 10.0
_FENCE_PER_LOG_ROWS = 2.0
# A deviation above this many typical differences is the work of a tail, and not of the bulk.
_WIDEST_UNIT = 2.0
_MOST_LEVELS = 64
_QUANTILES_SCREENED = 24
_SCREEN_MARGIN = 0.7


class Scales(NamedTuple):
    """Each column's unit, zero if it is constant, and the values with their wild cells drawn in."""

    units: np.ndarray
    tamed: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Scales":
        fence = max(_NEAREST_FENCE, _FENCE_PER_LOG_ROWS * np.log(len(values)))
        lowest, highest = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
        units, tamed = _deviations(values, lowest, highest), values
        middles, differences = _screen(values)
        is_fenced = np.maximum(highest - middles, middles - lowest) / fence <= differences
        is_ordinary = is_fenced & (units / _WIDEST_UNIT <= differences)
        for j in np.flatnonzero(~is_ordinary & (units > 0)):
            cells = np.sort(values[~np.isnan(values[:, j]), j])
            difference, median = typical_difference(cells), cells[(len(cells) - 1) // 2]
            bulk = cells[np.abs(cells - median) / fence <= difference]
            if len(bulk) < len(cells) and (spread := deviations(bulk[:, None])[0]) > 0:
                tamed = values.copy() if tamed is values else tamed
                units[j], tamed[:, j] = spread, np.clip(values[:, j], bulk[0], bulk[-1])
            units[j] = min(units[j], _WIDEST_UNIT * difference)
        return cls(units, tamed)


def column_units(values: np.ndarray) -> np.ndarray:
    """The unit that the default kernel measures each column in; one for a constant column.

    It is the standard deviation of the cells that are not wild, and at most twice the typical
    difference. On well-behaved columns that is the plain standard deviation.
    """
    units = Scales.of(values).units
    return np.where(units > 0, units, 1.0)


def tamed(values: np.ndarray) -> np.ndarray:
    """The values, with each wild cell moved to the farthest that is not wild on its side."""
    return Scales.of(values).tamed


def medians(values: np.ndarray) -> np.ndarray:
    """Each column's median; zero if it has only gaps."""
    ordered = np.sort(np.ascontiguousarray(values.T), axis=1)
    counts, each = (~np.isnan(ordered)).sum(axis=1), np.arange(len(ordered))
    lower, upper = ordered[each, (counts - 1) // 2], ordered[each, counts // 2]
    return np.nan_to_num(lower / 2 + upper / 2)


def _screen(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of all columns at once, roughly: the median, and a floor for the typical difference."""
    ordered = screened_columns(values)
    counts = (~np.isnan(ordered)).sum(axis=1, keepdims=True)
    shares = (np.arange(_QUANTILES_SCREENED) + 0.5) / _QUANTILES_SCREENED
    quantiles = np.take_along_axis(ordered, (shares[None] * counts).astype(int), axis=1)
    lower, upper = np.triu_indices(_QUANTILES_SCREENED, 1)
    differences = np.median(quantiles[:, upper] - quantiles[:, lower], axis=1)
    return quantiles[:, _QUANTILES_SCREENED // 2], _SCREEN_MARGIN * differences


def typical_difference(ordered: np.ndarray) -> float:
    """The median of the non-zero differences between two cells of a sorted column.

    It is infinite for a constant column. Many distinct values are stood in for by a few.
    """
    levels, counts = np.unique(ordered, return_counts=True)
    if len(levels) < 2:
        return np.inf
    if len(levels) > _MOST_LEVELS:
        # The commonest value stays apart, or a column of mostly zeros would lose all the rest.
        mode = counts.argmax()
        rest = ordered[ordered != levels[mode]] if counts[mode] > 1 else ordered
        picked = rest[((np.arange(_MOST_LEVELS) + 0.5) / _MOST_LEVELS * len(rest)).astype(int)]
        levels = np.append(picked, levels[mode])
        counts = np.append(
            np.full(_MOST_LEVELS, len(rest) / _MOST_LEVELS), len(ordered) - len(rest)
        )
    first, second = np.triu_indices(len(levels), 1)
    differences, pairs = np.abs(levels[first] - levels[second]), counts[first] * counts[second]
    order = np.argsort(differences)
    cumulative = np.cumsum((pairs * (differences > 0))[order])
    return float(differences[order[np.searchsorted(cumulative, cumulative[-1] / 2 * (1 - 1e-12))]])


def deviations(values: np.ndarray) -> np.ndarray:
    """Each column's standard deviation, without overflow; zero if it differs only by rounding."""
    return _deviations(values, np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0))


def _deviations(values: np.ndarray, lowest: np.ndarray, highest: np.ndarray) -> np.ndarray:
    varies = highest - lowest > ROUNDING * np.maximum(np.abs(lowest), np.abs(highest))
    extent = np.where(varies, highest - lowest, 1.0)
    shares = values - lowest
    shares /= extent
    is_gap = np.isnan(shares)
    counts = np.maximum(len(values) - is_gap.sum(axis=0), 1) if is_gap.any() else len(values)
    shares[is_gap] = 0
    shares -= shares.sum(axis=0) / counts
    shares[is_gap] = 0
    return np.where(varies, extent * np.sqrt(np.einsum("ij,ij->j", shares, shares) / counts), 0.0)
