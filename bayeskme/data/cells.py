"""One column's cells become float64 values and a `Column` that explains them."""

import datetime
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd

from bayeskme.data.labels import GAP_CODE, code_of, is_number
from bayeskme.data.sample import FLOAT64_BITS, Column, Kind, Name, object_array
from bayeskme.errors import InputError

_KIND_OF_DTYPE: dict[str, Kind] = {
    "iuf": "number",
    "b": "boolean",
    "M": "date",
    "m": "duration",
    "UST": "category",
}


class Cells(NamedTuple):
    """A column as it arrived. `declared` is a kind that its data type fixes."""

    name: Name
    values: np.ndarray
    declared: Kind | None = None
    zone: str | None = None
    order: tuple[Any, ...] = ()


def find_gaps(values: np.ndarray) -> np.ndarray:
    """Which cells are missing or infinite."""
    if values.dtype.kind == "f":
        return ~np.isfinite(values)
    gaps = np.asarray(pd.isna(values))
    if _may_hold_numbers(values):
        gaps = gaps | np.array([cell is np.ma.masked for cell in values], dtype=bool)
    return gaps | find_infinities(values)


def find_infinities(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f":
        return np.isinf(values)
    if not _may_hold_numbers(values):
        return np.zeros(len(values), dtype=bool)
    return np.array([is_number(cell) and abs(cell) == np.inf for cell in values], dtype=bool)


def _may_hold_numbers(values: np.ndarray) -> bool:
    """Ruling this out spares a column of text a loop in Python."""
    return values.dtype == object and pd.api.types.infer_dtype(values, skipna=False) != "string"


def precision_of(dtype: Any) -> tuple[int, float]:
    """A column's `bits` and `step`, for numbers that arrived in this data type."""
    if not jnp.issubdtype(dtype, jnp.floating) or dtype.itemsize >= 8:
        return FLOAT64_BITS, 0.0
    limits = jnp.finfo(dtype)
    return limits.nmant + 1, 2.0 ** (limits.minexp - limits.nmant)


def encode(cells: Cells, gaps: np.ndarray, argument: str) -> tuple[np.ndarray, Column]:
    """Convert a column, gaps and all. Whether it may have any is for the caller to decide."""
    present = cells.values[~gaps]
    kind = cells.declared or _infer_kind(present, cells.name, argument)
    values = np.full(len(gaps), np.nan)
    if kind == "number" or (kind == "boolean" and not gaps.any()):
        values[~gaps] = present.astype(np.float64)
        bits, step = precision_of(present.dtype)
        return values, Column(cells.name, kind, bits=bits, step=step)
    if kind in ("date", "duration"):
        values[~gaps] = _seconds(present, kind)
        return values, Column(cells.name, kind, zone=cells.zone)

    if kind == "object":
        index, distinct = np.arange(len(present)), present
    else:
        kind = "category"
        index, distinct = pd.factorize(present.astype(object))
    labels = [label.item() if isinstance(label, np.str_) else label for label in distinct]
    codes = [code_of(label) for label in labels]
    values[~gaps], values[gaps] = np.array(codes, dtype=float)[index], GAP_CODE
    meanings = dict(zip(codes, labels, strict=True))
    if gaps.any():
        meanings[GAP_CODE] = None
    return values, Column(cells.name, kind, meanings, order=cells.order)


def _infer_kind(present: np.ndarray, name: Name, argument: str) -> Kind:
    for codes, kind in _KIND_OF_DTYPE.items():
        if present.dtype.kind in codes:
            return kind
    one_of_each_type = list({type(cell): cell for cell in present}.values())

    def all_are(types: Any) -> bool:
        return all(isinstance(cell, types) for cell in one_of_each_type)

    if any(isinstance(cell, complex | np.complexfloating) for cell in one_of_each_type):
        raise InputError(
            f"{argument}: column {name!r} holds complex numbers. Pass their real and imaginary "
            "parts as two columns."
        )
    if one_of_each_type and all_are(bool | np.bool_):
        return "boolean"
    if all(is_number(cell) or _is_scalar_array(cell) for cell in one_of_each_type):
        return "number"
    if all_are(datetime.date | np.datetime64 | pd.Period):
        return "date"
    if all_are(datetime.timedelta | np.timedelta64 | datetime.time):
        return "duration"
    label_types = str | bytes | datetime.date | pd.Interval
    are_labels = all(is_number(cell) or isinstance(cell, label_types) for cell in one_of_each_type)
    return "category" if are_labels else "object"


def _is_scalar_array(cell: Any) -> bool:
    return getattr(cell, "shape", None) == () and np.asarray(cell).dtype.kind in "iuf"


def _seconds(present: np.ndarray, kind: Kind) -> np.ndarray:
    if present.dtype == object:
        # Each cell keeps its own unit, since no one unit holds both nanoseconds and the year 9999.
        index, distinct = pd.factorize(present)
        times = object_array(map(_as_numpy_time, distinct))
        units, seconds = np.array([time.dtype.str for time in times]), np.empty(len(times))
        for unit in np.unique(units):
            seconds[units == unit] = _seconds(np.array(times[units == unit].tolist()), kind)
        return seconds[index]
    # Whole seconds and their fraction are converted apart, so every unit rounds alike.
    whole = present.astype("datetime64[s]" if kind == "date" else "timedelta64[s]")
    fraction = (present - whole) / np.timedelta64(1, "s")
    return whole.astype(np.int64) + fraction


def _as_numpy_time(cell: Any) -> Any:
    """An instant is in UTC, a period is its start, and a time of day is the span from midnight."""
    if isinstance(cell, pd.Period):
        return np.datetime64(cell.asfreq("us", "start").ordinal, "us")
    if isinstance(cell, datetime.date):
        return pd.Timestamp(cell).to_datetime64()
    if isinstance(cell, datetime.time):
        cell = pd.Timedelta(cell.isoformat())
    if isinstance(cell, pd.Timedelta):
        return cell.to_timedelta64()
    return np.timedelta64(cell) if isinstance(cell, datetime.timedelta) else cell
