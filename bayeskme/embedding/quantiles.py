"""Quantiles of weighted rows, and the form in which a user gets them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeskme.data.sample import Name, Sample
from bayeskme.data.tracers import refuse_traced
from bayeskme.errors import InputError, warn

_ROUNDING = 1e-12


def weighted_quantiles(values: np.ndarray, weights: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The least value at which the weights' cumulative share reaches each level; NaN is left out.

    Under signed weights the share can fall again, and its values are then sorted, which can only
    bring it nearer to a true distribution function.
    """
    counts = ~np.isnan(values) & (weights != 0)
    distinct, index = np.unique(values[counts], return_inverse=True)
    cumulative = np.cumsum(np.bincount(index, weights[counts]))
    if not len(distinct) or not cumulative[-1] > 0:
        return np.full(np.shape(levels), np.nan)
    return distinct[np.searchsorted(np.sort(cumulative[:-1] / cumulative[-1]), levels - _ROUNDING)]


class QuantileRequest(NamedTuple):
    """A user's `q` and `column`, checked: `levels` has no axis or one, and `columns` are places."""

    like: Sample
    levels: np.ndarray
    columns: list[int]
    is_one_column: bool

    @classmethod
    def read(cls, like: Sample, q: Any, column: Name | None) -> "QuantileRequest":
        refuse_traced(q, "q")
        levels = np.asarray(q)
        is_numbers = levels.dtype.kind in "iuf" and levels.ndim <= 1 and levels.size > 0
        if not is_numbers or not ((levels >= 0) & (levels <= 1)).all():
            raise InputError(
                f"q is {q!r}. Pass a number from 0 to 1, such as 0.5 for the median, or a list."
            )
        numeric = [j for j, each in enumerate(like.columns) if each.is_numeric]
        if column is not None:
            numeric = [j for j in numeric if like.names[j] == column]
        if not numeric:
            choices = [each.name for each in like.columns if each.is_numeric]
            raise InputError(
                f"column is {column!r}, but the columns with quantiles are {choices}. For the "
                "probability of each category, use .expect()."
            )
        is_one_column = column is not None or like.layout == "vector"
        return cls(like, levels.astype(float), numeric, is_one_column)

    def each_column(self, rows: Sample) -> Iterator[np.ndarray]:
        for j in self.columns:
            if np.isnan(rows.values[:, j]).all():
                warn(f"Column {rows.names[j]!r} is missing in every row, so its quantiles are NaN.")
            yield rows.values[:, j]

    def estimate(self, rows: Sample, weights: np.ndarray) -> np.ndarray:
        """(levels, columns)."""
        levels = np.atleast_1d(self.levels)
        found = [weighted_quantiles(values, weights, levels) for values in self.each_column(rows)]
        return np.column_stack(found)

    def present(self, quantiles: np.ndarray) -> Any:
        """From (levels, columns) to what pandas gives for a frame, and NumPy for an array."""
        columns = [self.like.columns[j] for j in self.columns]
        # No date is infinite, so an open end is NaT.
        quantiles = np.where(
            np.isinf(quantiles) & [c.kind != "number" for c in columns], np.nan, quantiles
        )
        decoded = {each.name: each.decode(quantiles[:, j]) for j, each in enumerate(columns)}
        table = pd.DataFrame(decoded, index=np.atleast_1d(self.levels))
        if self.is_one_column:
            only = table.iloc[:, 0]
            if self.levels.ndim:
                return only if self.like.layout == "frame" else only.to_numpy(copy=True)
            return float(only.iloc[0]) if columns[0].kind == "number" else only.iloc[0]
        answer = table if self.levels.ndim else table.iloc[0]
        return answer if self.like.layout == "frame" else answer.to_numpy(copy=True)
