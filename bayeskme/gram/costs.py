"""The one rule for `rank=`: the exact path is taken wherever it is expected to be no slower.

Each function gives the rough time of a call's two paths, in nanoseconds on one core, without the
work that they share. The figures are fitted to timings, and `benchmarks/speed.py ranks` checks
them. They are constants, so the path, and with it the result, is the same on every machine.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from bayeskme.compute import limits
from bayeskme.gram.nystrom import rows_for
from bayeskme.kernels.base import Kernel

_MARGIN = 1.2  # The figures err by about this much, and a tie goes to the exact path.
_PRODUCT = 0.04  # one multiply-add in a matrix product
_SUMMED = 1.1  # a kernel value in a compiled sum, besides one multiply-add for each column
_SUMMED_BY_FOLDS = 5.0  # the same under weights or a design
_CENTRED_BY_FOLDS = 40.0  # the same for the centred product of two kernels
_SUBSAMPLED_ROWS = 2**14  # at most, in all the subsamples of a projected effect


class Costs(NamedTuple):
    """`is_allowed` says whether the exact path is within its limits."""

    exact: float
    low_rank: float
    is_allowed: bool = True

    def favour_exact(self, *kernels: Any) -> bool:
        """Python code may cost anything, so under such a kernel the fewer values are the better."""
        is_known = all(each.traceable for each in kernels if isinstance(each, Kernel))
        return is_known and self.is_allowed and self.exact <= _MARGIN * self.low_rank


def of_fit(rows: int, columns: int, rank: int, *, has_bands: bool) -> Costs:
    """`embed` by an estimator that decomposes nothing. At low rank it runs on the kept rows."""
    kept = rows_for(rank)
    exact = (rows**2 - kept**2) / 2 * _summed(columns)
    exact += has_bands * (rows - kept) * (25_000 + 1000 * columns)
    return Costs(exact, _sketch(rows, columns, rank), rows <= limits.MOST_ROWS_DECOMPOSED)


def of_differences(sizes: Sequence[int], columns: int, rank: int) -> Costs:
    """The first sample against each of the others, by exact sums or from a sketch of each."""
    pairs = sum(size**2 / 2 for size in sizes) + sizes[0] * sum(sizes[1:])
    sketches = sum(_sketch(size, columns, rank) for size in sizes)
    return Costs(pairs * _summed(columns), sketches, _can_sum(max(sizes)))


def of_difference_by_folds(rows: int, columns: int, rank: int) -> Costs:
    """`mmd` of so many pooled `rows`, under weights or a design."""
    exact = rows**2 / 2 * (_SUMMED_BY_FOLDS + _PRODUCT * columns)
    return Costs(exact, _projection(rows, columns, rank), _can_sum(rows))


def of_dependence(rows: int, columns: Sequence[int], rank: int, *, by_folds: bool) -> Costs:
    """`hsic`, for two variables of so many `columns`."""
    each_pair = sum(map(_summed, columns))
    if by_folds:
        each_pair = _CENTRED_BY_FOLDS + 2 * _PRODUCT * sum(columns)
    outer_sums = rank**2 * (3000 + 0.3 * rows)
    projections = sum(_projection(rows, width, rank) for width in columns)
    return Costs(rows**2 * each_pair, projections + outer_sums, _can_sum(rows))


def of_reordering(rows: int, rank: int, kernels: int, orders: int) -> Costs:
    """`hsic_test` with given kernels. At low rank it moves bins of rows."""
    entries = rows**2 * kernels
    is_allowed = (
        entries <= limits.MOST_ENTRIES_REORDERED
        and entries * orders <= limits.MOST_PAIRS_REORDERED
        and rows * orders <= limits.MOST_ARRANGED_ROWS
    )
    each_product = 32 * (rows * _PRODUCT + orders)
    return Costs(1.3 * rows**2 * orders, rank**2 * each_product, is_allowed)


def of_operator(rows: int, rank: int, *, is_tuned: bool) -> Costs:
    """`covariance`, or else `conditional`, whose tuning repeats the exact decomposition."""
    return Costs(0.4 * rows**3, (0.6 if is_tuned else 3.6) * rows * rank**2)


def _summed(columns: int) -> float:
    return _SUMMED + _PRODUCT * columns


def _sketch(rows: int, columns: int, rank: int) -> float:
    """Sums on the landmarks, and then the regression among the kept rows."""
    kept = min(rows, rows_for(rank))
    return rows * rank * _summed(columns) + kept**2 * (70 + 0.3 * columns + 0.45 * rank)


def _projection(rows: int, columns: int, rank: int) -> float:
    """One variable's features, and the subsamples that show what they miss."""
    subsamples = min(rows, _SUBSAMPLED_ROWS) * (22_000 + 12 * columns)
    return subsamples + rows * rank * (50 + _PRODUCT * columns)


def _can_sum(rows: int) -> bool:
    return rows**2 <= limits.MOST_PAIRS_SUMMED
