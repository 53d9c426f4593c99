"""Finding a graph's columns in a frame, and filling their gaps from beliefs."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeskme.data.sample import Name, Sample, as_name
from bayeskme.errors import InputError
from bayeskme.kernels.base import Kernel

_ROWS_PER_CHUNK = 256


def require_nodes(names: Iterable[Any], nodes: Mapping[Name, Any], argument: str) -> None:
    if unknown := [name for name in names if name not in nodes]:
        raise InputError(f"{argument} names {unknown}, but the nodes are {list(nodes)}. Use those.")


def positions_of(frame: pd.DataFrame, names: Iterable[Name], argument: str) -> dict[Name, int]:
    known = {as_name(name): j for j, name in enumerate(frame.columns)}
    if absent := [name for name in names if name not in known]:
        raise InputError(
            f"{argument} lacks the columns {absent}, which are nodes of the graph. It has "
            f"{list(known)}: check the spelling, and pass one column for each node."
        )
    return {name: known[name] for name in names}


def best_guesses(column: Sample, kernel: Kernel, weights: np.ndarray) -> np.ndarray:
    """For each column of `weights`, (n, m): the mean of numbers, or else the likeliest value."""
    is_present = ~column.gaps[:, 0]
    if not is_present.any():
        return np.full(weights.shape[1], column.columns[0].gap)
    # A belief may put weight on a gap, if gaps were kept, but a gap fills nothing.
    values, weights = column.values[is_present, 0], weights[is_present]
    weights = weights / weights.sum(axis=0)
    if column.columns[0].is_numeric and any(leaf.reads == "numbers" for leaf in kernel.leaves):
        return values[0] + (values - values[0]) @ weights
    distinct, index = np.unique(values, return_inverse=True)
    totals = np.zeros((len(distinct), weights.shape[1]))
    np.add.at(totals, index, weights)
    return distinct[totals.argmax(axis=0)]


def filled(series: pd.Series, gaps: np.ndarray, like: Sample, guesses: np.ndarray) -> pd.Series:
    """`series` with the encoded `guesses` in its gaps. Its type stays, where it can hold them."""
    cells = series.astype(object).to_numpy(copy=True)
    cells[gaps] = pd.Series(like.columns[0].decode(guesses)).astype(object).to_numpy()
    result = pd.Series(cells, index=series.index, name=series.name).infer_objects()
    if not isinstance(series.dtype, pd.CategoricalDtype):
        is_float = series.dtype.kind == result.dtype.kind == "f"
        is_nullable = isinstance(series.dtype, pd.StringDtype | pd.BooleanDtype)
        is_kept = is_float or (is_nullable and not gaps.all())
        return result.astype(series.dtype) if is_kept else result
    new = [label for label in result.unique() if label not in series.cat.categories]
    return result.astype(series.cat.add_categories(new).dtype)


def alike_in_gaps(gaps: np.ndarray) -> list[np.ndarray]:
    """The numbers of the rows that have gaps, in chunks that have them in the same columns."""
    patterns, index = np.unique(gaps, axis=0, return_inverse=True)
    groups = [np.flatnonzero(index.ravel() == k) for k in np.flatnonzero(patterns.any(axis=1))]
    return [
        rows[start : start + _ROWS_PER_CHUNK]
        for rows in groups
        for start in range(0, len(rows), _ROWS_PER_CHUNK)
    ]
