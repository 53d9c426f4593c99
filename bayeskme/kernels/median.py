"""The median rule: a bandwidth from the typical distance between two rows."""

import numpy as np

from bayeskme.compute.distances import pair_squares
from bayeskme.data.sample import Sample
from bayeskme.data.splits import shuffled_order
from bayeskme.errors import InputError
from bayeskme.kernels.scales import medians

_MOST_ROWS = 2000
# Among many columns all distances are much alike, and fewer rows find their median as well.
_MANY_COLUMNS = 256
_MOST_WIDE_ROWS = 500


def some_rows(sample: Sample, values: np.ndarray) -> np.ndarray:
    """All the `values` of the sample's rows, or a subsample that does not depend on their order."""
    if len(sample) <= _MOST_ROWS:
        return values
    size = _MOST_WIDE_ROWS if values.shape[1] > _MANY_COLUMNS else _MOST_ROWS
    order = shuffled_order(sample, seed=0)
    picked = values[order[:size]]
    # The last place goes to a differing row, in case the rest are all copies of one.
    differs = (picked != picked[0]).any()
    other = size if differs else np.argmax((values != picked[0]).any(axis=1)[order])
    picked[-1] = values[order[max(other, size)]]
    return picked


def median_distance(sample: Sample, values: np.ndarray, units: float | np.ndarray = 1.0) -> float:
    """The root of the median non-zero squared distance, or zero if all rows are equal.

    `values` holds some columns for each of the sample's rows. A gap stands at its column's median.
    """
    if sample.missing == "keep" and np.isnan(values).any():
        values = np.where(np.isnan(values), medians(values), values)
    values = some_rows(sample, values)
    scaled = (values - values.min(axis=0)) / units
    size = 2.0 ** np.frexp(scaled.max())[1]  # A power of two, so that nothing overflows or rounds.
    squares = pair_squares(scaled / size)
    return float(size * np.sqrt(_median(squares[squares > 0]))) if squares.any() else 0.0


def _median(values: np.ndarray) -> float:
    """It reorders `values`. NumPy's own selects several places at once, which is far slower."""
    half = len(values) // 2
    values.partition(half)
    return float(values[half] if len(values) % 2 else (values[:half].max() + values[half]) / 2)


def require_bandwidth(
    distance: float, values: np.ndarray, argument: str, kernel_argument: str
) -> float:
    """The median distance, unless the rows gave none and have no gaps to differ in either."""
    if distance > 0 or np.isnan(values).any():
        return distance or 1.0
    cause = "only one row" if len(values) == 1 else "rows that are all equal"
    raise InputError(
        f"{argument} has {cause}, so there is no distance to set a bandwidth from. Give one, as in "
        f"{kernel_argument}=bk.kernels.Gaussian(bandwidth=1.0), or use Delta() for categories."
    )
