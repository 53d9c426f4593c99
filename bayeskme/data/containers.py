"""Getting the cells out of whatever holds them: arrays, lists, series and frames."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from bayeskme.data.cells import Cells
from bayeskme.data.labels import is_number
from bayeskme.data.sample import as_name, object_array
from bayeskme.data.tracers import refuse_traced
from bayeskme.errors import InputError


def series_cells(series: nw.Series) -> Cells:
    name = 0 if series.name is None or series.name == "" else as_name(series.name)
    dtype = series.dtype
    if dtype in (nw.Categorical, nw.Enum):
        order = tuple(dtype.categories) if isinstance(dtype, nw.Enum) else ()
        return Cells(name, object_array(series.to_list()), "category", order=order)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        moments = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return Cells(name, moments, zone=_known_zone(dtype.time_zone))
    # NumPy has no 128-bit integers, so those go through Python's.
    is_numpy_integer = dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)
    if is_numpy_integer or dtype.is_float() or dtype in (nw.Date, nw.Datetime, nw.Duration):
        return Cells(name, series.to_numpy())
    return Cells(name, object_array(series.to_list()))


def _known_zone(zone: str) -> str:
    """The zone, if its name alone brings it back; the instants are the same either way."""
    try:
        pd.Timestamp(0, tz=zone)
    except (KeyError, ValueError):
        return "UTC"
    return zone


def is_list(data: Any) -> bool:
    return isinstance(data, Sequence) and not isinstance(data, str | bytes)


def as_records(data: Any) -> list[Mapping[Any, Any]] | None:
    """A list of rows that name their cells, as dicts; `None` for any other data."""
    if not is_list(data) or not len(data):
        return None
    records = []
    for row in data:
        if isinstance(row, pd.Series) and all(isinstance(name, str) for name in row.index):
            row = row.to_dict()
        elif isinstance(row, tuple) and hasattr(row, "_asdict"):
            row = row._asdict()
        if not isinstance(row, Mapping):
            return None
        records.append(row)
    return records


def check_is_rows(data: Any, argument: str) -> None:
    if not is_list(data):
        refuse_traced(data, argument)
    has_axes = hasattr(data, "__array__") and len(getattr(data, "shape", [None])) > 0
    if not is_list(data) and not has_axes:
        raise InputError(
            f"{argument} is a {type(data).__name__}, not rows. Pass an array, a list or a data "
            "frame with one row per observation; read a file first, with pandas.read_csv."
        )


def as_array(data: Any, argument: str, *, ragged: bool) -> np.ndarray:
    """Rows as (n,) or (n, d). If `ragged`, a list's items of unequal length are objects."""
    if np.ma.is_masked(data):
        is_float = data.dtype.kind == "f"
        array = (data if is_float else data.astype(object)).filled(np.nan)
    elif is_list(data):
        array = _list_to_array(data, argument, ragged)
    else:
        array = _to_numpy(data, argument)
    if array.ndim == 0:
        check_is_rows(array.item(), argument)
    if array.ndim > 2:
        raise InputError(
            f"{argument} has shape {array.shape}, but rows are (n,) or (n, d). Flatten each "
            f"observation with {argument}.reshape(len({argument}), -1)."
        )
    return np.asarray(array)


def _to_numpy(array: Any, argument: str) -> np.ndarray:
    refuse_traced(array, argument)
    try:
        return np.asarray(array)
    except (TypeError, RuntimeError) as error:
        raise InputError(
            f"{argument} holds a {type(array).__name__} that NumPy cannot read ({error}). Convert "
            "it first; for a PyTorch tensor, with .detach().cpu().double().numpy()."
        ) from error


def _list_to_array(items: Sequence[Any], argument: str, ragged: bool) -> np.ndarray:
    items = [_unwrapped(item, argument) for item in items]
    lengths = [
        len(item) if isinstance(item, list | tuple) or getattr(item, "ndim", 0) > 0 else None
        for item in items
    ]
    if len(set(lengths)) > 1:
        if ragged:
            return object_array(items)
        row = next(i for i, length in enumerate(lengths) if length != lengths[0])
        raise InputError(
            f"{argument}: row {row} has {lengths[row] or 1} value(s), but row 0 has "
            f"{lengths[0] or 1}. Give every row the same length, or compare whole objects with "
            "bk.kernels.Custom."
        )
    if not lengths or lengths[0] is None:
        return np.array(items) if all(map(is_number, items)) else object_array(items)
    if len({np.shape(item) for item in items if isinstance(item, np.ndarray)}) > 1:
        raise InputError(f"{argument} holds arrays of several shapes. Flatten each to one length.")
    if all(isinstance(item, np.ndarray) and item.dtype.kind in "iuf" for item in items):
        return np.array(items)
    # Without `dtype=object`, one string in a row would turn its numbers into text.
    return np.array(items, dtype=object)


def _unwrapped(item: Any, argument: str) -> Any:
    """An item of a list, with any library's arrays in it as NumPy's."""
    if isinstance(item, list | tuple):
        if not any(map(_is_foreign_array, item)):
            return item
        return [_unwrapped(cell, argument) for cell in item]
    if np.ma.is_masked(item) and item.ndim:
        return item.astype(object).filled(np.nan)
    return _to_numpy(item, argument)[()] if _is_foreign_array(item) else item


def _is_foreign_array(item: Any) -> bool:
    return hasattr(item, "__array__") and not isinstance(item, np.ndarray | np.generic)
