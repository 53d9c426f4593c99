"""Users' tables before they are read: what kind of container they are, their names and index."""

import math
from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import scipy.sparse

from bayeskme.data.sample import as_name
from bayeskme.data.tracers import refuse_traced
from bayeskme.errors import InputError


def own_names(table: Any, names: Iterable[Any]) -> list[Any]:
    """Those of the names that a frame has, in the form that it has them."""
    own = {as_name(name): name for name in table.columns}
    return [own[name] for name in map(as_name, names) if name in own]


def as_frame(data: Any, argument: str) -> Any:
    """A Narwhals frame, or `None` if the data is not a table with named columns."""
    found = as_frame_or_series(data, argument)
    return found if isinstance(found, nw.DataFrame) else None


def as_frame_or_series(data: Any, argument: str) -> Any:
    """A Narwhals frame or series, or `None` if the data is neither."""
    if scipy.sparse.issparse(data):
        return None
    if type(data).__module__.startswith("xarray."):
        data = _from_xarray(data, argument)
    if is_arrow(data):
        data = data.to_pandas()
    if isinstance(data, Mapping) or (isinstance(data, np.ndarray) and data.dtype.names):
        data = _new_frame(data, argument)
    if isinstance(data, np.ndarray | list | tuple):
        return None
    if isinstance(data, pd.Categorical) or (isinstance(data, pd.Index) and data.nlevels == 1):
        data = pd.Series(data)
    if isinstance(data, pd.DataFrame):
        _check_distinct_names(data, argument)
    found = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(found, nw.LazyFrame):
        raise InputError(f"{argument} is a lazy frame. Call .collect() or .compute() on it first.")
    return found if isinstance(found, nw.DataFrame | nw.Series) else None


def is_arrow(data: Any) -> bool:
    """Whether it is one of pyarrow's tables, batches or arrays."""
    return type(data).__module__.startswith("pyarrow.") and hasattr(data, "to_pandas")


def _from_xarray(data: Any, argument: str) -> Any:
    """A `Dataset`'s variables, or a `DataArray`'s labelled columns, are matched by name."""
    if not isinstance(data, Mapping):
        is_labelled = data.ndim == 2 and data.dims[1] in getattr(data, "indexes", ())
        return data.to_pandas() if is_labelled else np.asarray(data)
    dimensions = {variable.dims for variable in data.values()}
    if len(dimensions) != 1 or len(next(iter(dimensions))) != 1:
        raise InputError(
            f"{argument} is an xarray {type(data).__name__} whose variables do not all lie along "
            f"one dimension. Select some that do, or pass {argument}.to_dataframe()."
        )
    return {name: variable.to_numpy() for name, variable in data.items()}


def as_pandas(data: Any, argument: str) -> pd.DataFrame:
    """Any table, gaps and all. An array's columns are named by their positions."""
    frame = as_frame(data, argument)
    if frame is None:
        return _new_frame(data, argument)
    if isinstance(frame.to_native(), pd.DataFrame):
        return frame.to_native()
    return pd.DataFrame({series.name: as_pandas_series(series) for series in frame.iter_columns()})


def as_pandas_series(series: nw.Series[Any]) -> pd.Series:
    if isinstance(native := series.to_native(), pd.Series):
        return native
    dtype: Any = "category" if series.dtype == nw.Categorical else None
    if isinstance(series.dtype, nw.Enum):
        dtype = pd.CategoricalDtype(series.dtype.categories, ordered=True)
    return pd.Series(series.to_list(), dtype=dtype, name=series.name)


def _new_frame(data: Any, argument: str) -> pd.DataFrame:
    refuse_traced(list(data.values()) if isinstance(data, Mapping) else data, argument)
    try:
        return pd.DataFrame(data)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{argument} is a {type(data).__name__} that cannot be read as a table ({error}). "
            "Pass all the rows in one table, and give each column the same length."
        ) from error


def _check_distinct_names(frame: pd.DataFrame, argument: str) -> None:
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique().tolist()
        raise InputError(f"{argument} repeats the column names {repeated}. Rename them.")


def count_rows(data: Any) -> int:
    """How many rows the data has. Zero for what is not rows, which reading will then explain."""
    column = next(iter(data.values()), ()) if isinstance(data, Mapping) else data
    is_scalar_array = getattr(column, "ndim", 1) == 0
    return len(column) if isinstance(column, Sized) and not is_scalar_array else 0


def count_columns(data: Any) -> int:
    """How many cells a row has, as far as that shows before the data is read."""
    if isinstance(data, Mapping):
        return len(data)
    if isinstance(data, Sequence):
        first = data[0] if data else None
        return len(first) if isinstance(first, list | tuple | dict) else getattr(first, "size", 1)
    return math.prod(getattr(data, "shape", ())[1:])


def index_of(data: Any) -> pd.Index | None:
    """The labels of the rows, which only pandas objects have."""
    if isinstance(data, pd.Series | pd.DataFrame):
        return data.index
    return None


def check_aligned(argument: str, value: Any, other_argument: str, *others: Any) -> None:
    """Refuse to pair rows by position when their pandas indexes say that they differ.

    Several `others` stand for their rows one after another.
    """
    index, *other_indexes = (index_of(each) for each in (value, *others))
    known = [each for each in other_indexes if each is not None]
    if index is None or len(known) < len(others):
        return
    if not index.equals(known[0].append(known[1:])):
        raise InputError(
            f"{argument} has another index than {other_argument}, so they may not line up. Use "
            f"{argument}.loc[...] with that index, or {argument}.to_numpy() to match them by "
            "position."
        )
