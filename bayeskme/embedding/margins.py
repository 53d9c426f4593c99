"""Rows that were drawn from a model, moved to values that the data's columns hold."""

import numpy as np

from bayeskme.data.sample import Sample
from bayeskme.embedding.quantiles import weighted_quantiles

# A column follows the model if their distribution functions differ by less than this over √n, as
# about nine in ten normal samples do from their fitted normal.
_LARGEST_DISTANCE = 0.8
# A value that more rows share than this, and more than two, is frequent for a reason.
_LARGEST_TIE = 0.03


def onto_held_values(drawn: Sample, data: Sample, weights: np.ndarray, rows: float) -> Sample:
    """Each drawn column's k-th smallest value becomes the data's quantile at that level.

    So the result has the model's copula, and the margins of the data, which has `rows` effective
    rows. Where the model fits a column, it also evens out how often each value comes.
    """
    levels = (np.arange(len(drawn)) + 0.5) / len(drawn)
    modelled, observed, matched = drawn.comparable, data.comparable, np.empty(drawn.values.shape)
    for j, column in enumerate(data.columns):
        order = np.argsort(modelled[:, j], kind="stable")
        held, index = np.unique(observed[:, j], return_inverse=True)
        shares, model = np.bincount(index, weights), modelled[order, j]
        if column.is_numeric and _follows(model, held, shares, rows):
            shares = _smoothed(model, held, shares)
        matched[order, j] = weighted_quantiles(held, shares, levels)
    matched[np.isinf(matched)] = np.nan  # Gaps were sorted as infinite.
    return data.with_values(matched)


def has_frequent_value(shares: np.ndarray, rows: float) -> bool:
    """From the shares of a column's distinct values, among so many effective rows."""
    return bool(shares.max() > max(_LARGEST_TIE, 2.5 / rows))


def _follows(model: np.ndarray, held: np.ndarray, shares: np.ndarray, rows: float) -> bool:
    """Whether a column has no gap, zero or frequent value, and is near the sorted `model`."""
    # An exact zero is seldom an accident, even if it came only once.
    if np.isinf(held[-1]) or 0 in held or has_frequent_value(shares, rows):
        return False
    excess = np.cumsum(shares) - np.searchsorted(model, held) / len(model)
    return bool(max(excess.max(), (shares - excess).max()) < _LARGEST_DISTANCE / np.sqrt(rows))


def _smoothed(model: np.ndarray, held: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The share of the model that is nearest to each value, tilted to keep the column's mean."""
    nearest = np.searchsorted(held[:-1] + np.diff(held) / 2, model)
    cells = np.bincount(nearest, minlength=len(held)) / len(model)
    offsets = held - cells @ held
    slope = (shares @ offsets) / (cells @ offsets**2 or np.inf)
    return cells * np.maximum(1 + slope * offsets, 0)
