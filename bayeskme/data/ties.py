"""Numbers that differ only by rounding are the same number.

0.1 + 0.2 is not 0.3, and neither is its float32 copy. A rank or a median distance would take such
a difference as seriously as any other. Whole numbers are exact, and so are dates: time stamps a
second apart stay apart.
"""

import math
from dataclasses import replace

import numpy as np

from bayeskme.data.cells import precision_of
from bayeskme.data.faint import across_precisions, underflowed
from bayeskme.data.sample import FLOAT64_BITS, Sample, screened_columns

# What a short calculation in float64 may be off by, relative to its result.
ROUNDING = 16 * float(np.finfo(np.float64).eps)
# What is left after a subtraction, such as (x + 0.1) − x, is off by more. That much is put down to
# rounding only beside a value that repeats.
_CANCELLATION = 1e-11
_LARGEST_CANCELLATION = 1e-9
_FLOAT32_BITS = 24
_FLOAT32_ROUNDING = 2 * float(np.finfo(np.float32).eps)
# Values that each lie near the next are a fine grid, and no tie, if they span more tolerances.
_WIDEST_TIE = 4
_FLOAT16_BITS, _FLOAT16_STEP = precision_of(np.dtype(np.float16))
# So many fractions that fill float16's bits, with no cell that needs more, are no accident.
_FEWEST_LONG_CELLS = 8


def with_own_precision(sample: Sample) -> Sample:
    """The sample, marked as float16 if all its numbers were that before they were widened."""
    numbers = [j for j, column in enumerate(sample.columns) if column.kind == "number"]
    if not numbers or sample.columns[numbers[0]].bits <= _FLOAT16_BITS:
        return sample
    # One cell rules out nearly every table, and the first rows nearly all the rest.
    if math.frexp(sample.values[0, numbers[0]])[0] * 2**_FLOAT16_BITS % 1 > 0:
        return sample
    for rows in (sample.values[:_FEWEST_LONG_CELLS], sample.values):
        cells = np.nan_to_num(rows[:, numbers])
        if (_narrowed(cells, _FLOAT16_BITS, _FLOAT16_STEP) != cells).any():
            return sample
    fractions = cells[cells != np.round(cells)]
    if np.sum(~_has_few_bits(fractions, _FLOAT16_BITS - 2)) < _FEWEST_LONG_CELLS:
        return sample
    columns = tuple(
        replace(column, bits=_FLOAT16_BITS, step=_FLOAT16_STEP)
        if column.kind == "number"
        else column
        for column in sample.columns
    )
    return replace(sample, columns=columns)


def merge_ties(sample: Sample) -> Sample:
    """The sample, with values that differ only by rounding replaced by the commonest of them.

    A column that joins float64 and float32 numbers is first rounded to the coarser of the two.
    """
    values, screened = sample.values, screened_columns(sample.values)
    bits = np.array([column.bits for column in sample.columns])
    is_number = np.array([column.kind == "number" for column in sample.columns])
    steps = np.array([column.step for column in sample.columns])
    narrowed = _narrowed(screened, bits[:, None], steps[:, None])
    is_mixed = ((narrowed != screened) & ~np.isnan(screened)).any(axis=1)
    has_ties = (np.diff(screened, axis=1) <= ROUNDING * np.abs(screened[:, 1:])).any(axis=1)
    for j in np.flatnonzero(is_number & (is_mixed | has_ties)):
        column = sample.columns[j]
        merged = _merged(_narrowed(values[:, j], column.bits, column.step), column.bits)
        if not np.array_equal(merged, values[:, j], equal_nan=True):
            values = values.copy() if values is sample.values else values
            values[:, j] = merged
    return sample if values is sample.values else sample.with_values(values)


def snap(new: Sample, known: Sample) -> Sample:
    """`new`, aligned with `known`, with the values that are those of `known` up to rounding."""
    new = across_precisions(new, known)
    values = new.values
    for j, levels in known.repeated_values.items():
        cells = values[:, j]
        nearest = levels[np.searchsorted(levels[1:] / 2 + levels[:-1] / 2, cells)]
        bits, distances = new.columns[j].bits, np.abs(cells - nearest)
        reach = np.abs(nearest) * max(_FLOAT32_ROUNDING, 2.0 ** (1 - bits)) + _CANCELLATION
        if not ((distances > 0) & (distances <= reach)).any():
            continue
        is_tie = _are_close(cells, nearest, bits) | (
            _rounded(nearest, bits) == _rounded(cells, bits)
        )
        is_tie |= (nearest == 0) & _is_remainder(cells, np.abs(levels).max())
        if (is_tie & (nearest != cells)).any():
            values = values.copy() if values is new.values else values
            values[is_tie, j] = nearest[is_tie]
    return new if values is new.values else new.with_values(values)


def _rounded(values: np.ndarray, bits: np.ndarray | int) -> np.ndarray:
    if np.min(bits) == FLOAT64_BITS:
        return values
    fractions, exponents = np.frexp(values)
    return np.ldexp(np.round(np.ldexp(fractions, bits)), exponents - bits)


def _narrowed(values: np.ndarray, bits: np.ndarray | int, step: np.ndarray | float) -> np.ndarray:
    """The values as a type of that precision would hold them, if it had no largest number."""
    return _rounded(underflowed(values, bits, step), bits)


def _has_few_bits(values: np.ndarray, bits: int) -> np.ndarray:
    return _rounded(values, bits) == values


def _is_remainder(values: np.ndarray, largest: np.ndarray | float) -> np.ndarray:
    """Such as 0.1 + 0.2 − 0.3: tiny beside the column's other values, and only a few bits long."""
    is_tiny = (np.abs(values) <= np.minimum(ROUNDING * largest, _CANCELLATION)) & (values != 0)
    return is_tiny & _has_few_bits(values, 8) if is_tiny.any() else is_tiny


def _tolerance(values: np.ndarray, bits: np.ndarray | int) -> np.ndarray:
    size = np.abs(values)
    in_float64 = np.maximum(
        ROUNDING * size, np.minimum(_CANCELLATION * size, _LARGEST_CANCELLATION)
    )
    return np.where(bits == _FLOAT32_BITS, _FLOAT32_ROUNDING * size, in_float64)


def _are_close(first: np.ndarray, second: np.ndarray, bits: int) -> np.ndarray:
    are_whole = (first == np.round(first)) & (second == np.round(second))
    is_near = ~are_whole & (np.abs(first - second) <= _tolerance(first, bits))
    return is_near | _is_float32_copy(first, second) | _is_float32_copy(second, first)


def _is_float32_copy(copy: np.ndarray, original: np.ndarray) -> np.ndarray:
    """As after a frame of float32 is joined to another. A short value like 0.5 may be exact."""
    is_long = ~_has_few_bits(copy, 16) & (copy != np.round(copy))
    return is_long & (copy == _rounded(original, _FLOAT32_BITS))


def _merged(cells: np.ndarray, bits: int) -> np.ndarray:
    cells = np.where(_is_remainder(cells, np.fmax.reduce(np.abs(cells))), 0.0, cells)
    levels, counts = np.unique(cells, return_counts=True)
    lower, upper = levels[:-1], levels[1:]
    is_linked = upper - lower <= _FLOAT32_ROUNDING * np.abs(upper)
    if not is_linked.any():
        return cells
    beside_a_repeat = (counts[:-1] > 1) | (counts[1:] > 1)
    is_tight = upper - lower <= ROUNDING * np.abs(upper)
    is_linked &= _are_close(lower, upper, bits) & (beside_a_repeat | is_tight)
    merged = levels.copy()
    for first, last in np.flatnonzero(np.diff(np.r_[False, is_linked, False])).reshape(-1, 2):
        tie = slice(first, last + 1)
        width = levels[last] - levels[first]
        if last == first + 1 or width <= _WIDEST_TIE * _tolerance(levels[last], bits):
            merged[tie] = levels[tie][counts[tie].argmax()]
    return merged[np.searchsorted(levels, cells)]
