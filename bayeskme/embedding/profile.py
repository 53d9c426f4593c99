"""The rows along which an embedding is drawn."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeskme.data.sample import Name, Sample, as_name
from bayeskme.errors import InputError
from bayeskme.gram.matrices import bind
from bayeskme.kernels.base import Kernel

_CURVE_POINTS = 200
_MOST_TICKS = 30


class Profile(NamedTuple):
    """`rows` vary in one column. `data` marks the observations on a curve, and is else `None`."""

    rows: Sample
    positions: Any
    data: Any
    label: str
    note: str


def profile(kernel: Kernel, data: Sample, typical: int, column: Name | None) -> Profile:
    """Vary one column, and hold the others at their values in row `typical`."""
    leaves = [leaf for leaf in bind(kernel, data).bound.leaves if leaf.reads != "nothing"]
    read = {int(j) for leaf in leaves for j in leaf.columns or ()}
    discrete = {int(j) for leaf in leaves if leaf.reads != "numbers" for j in leaf.columns or ()}
    discrete |= {j for j, each in enumerate(data.columns) if not each.is_numeric}
    if column is None:
        varies = data.varies
        j = min(read, key=lambda j: (j in discrete, not varies[j], j))
    elif as_name(column) in data.names:
        j = data.names.index(as_name(column))
    else:
        raise InputError(f"column is {column!r}. Pass one of {data.names}.")
    chosen, values = data.columns[j], data.values[:, j]
    if j not in discrete:
        values = values[~np.isnan(values)]
        if not len(values):
            raise InputError(f"column {chosen.name!r} is missing in every row. Pass another one.")
    label = chosen.name if isinstance(chosen.name, str) else f"column {chosen.name}"
    positions: Any
    if j in discrete:
        distinct, counts = np.unique(values, return_counts=True)
        grid = distinct[np.sort(np.argsort(-counts, kind="stable")[:_MOST_TICKS])]
        if chosen.labels:
            grid = np.array(sorted(grid, key=lambda code: str(chosen.labels[code])))
            grid = np.array(sorted(grid, key=chosen.place_of))
        positions = [_tick(cell) for cell in chosen.decode(grid)]
        marks = None
        if len(distinct) > _MOST_TICKS:
            label += f" (the {_MOST_TICKS} most frequent of {len(distinct)} values)"
    else:
        margin = np.ptp(values) / 4 or 1.0
        grid = np.linspace(values.min() - margin, values.max() + margin, _CURVE_POINTS)
        if chosen.kind == "duration":
            positions, marks, label = grid, values, f"{label} (seconds)"
        else:
            positions, marks = chosen.decode(grid), chosen.decode(values)
    rows = np.tile(data.values[typical], (len(grid), 1))
    rows[:, j] = grid
    note = "other columns held at the most typical row" if len(read | {j}) > 1 else ""
    return Profile(data.with_values(rows), positions, marks, label, note)


def _tick(cell: Any) -> str:
    if pd.isna(cell) is True:
        return "(missing)"
    return f"{cell:g}" if isinstance(cell, float) else str(cell)
