"""Reading the labels that put rows into groups: a column's name, or a label for each row."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd

from bayeskme.data import misread
from bayeskme.data.cells import find_gaps
from bayeskme.data.reading import Hints, read_complete
from bayeskme.data.sample import Name, as_name, object_array
from bayeskme.data.tables import (
    as_frame,
    as_frame_or_series,
    as_pandas_series,
    check_aligned,
    is_arrow,
    own_names,
)
from bayeskme.data.tracers import refuse_traced
from bayeskme.errors import InputError

# Labels are only compared, so identifiers and numbers written as text are welcome.
_AS_LABELS = Hints(verbatim=lambda name, position: True)


class Labelling(NamedTuple):
    """The distinct labels in their order, and each row's place among them."""

    labels: list[Any]
    group: np.ndarray


def split_off(
    data: Any, by: Any, argument: str = "data", *, option: str = "by"
) -> tuple[Any, Any, tuple[Name, ...]]:
    """The data without the columns that `by` names, one label for each row, and those names.

    `argument` and `option` are what the user's call names `data` and `by`.
    """
    table = as_frame(data, argument)
    if table is None:
        return *_split_array(data, by, argument, option), ()
    if np.isscalar(by) and not own_names(table, [by]):
        raise InputError(
            f"{option} is {by!r}, but {argument} has only the columns {table.columns}. Pass "
            "one of them, or one label for each row."
        )
    names = _columns_meant(table, by.to_pandas() if is_arrow(by) else by)
    if not names:
        return data, by, ()
    columns = [table.get_column(name).to_native() for name in names]
    labels = columns[0] if len(names) == 1 else list(zip(*columns, strict=True))
    return table.drop(names).to_native(), labels, tuple(map(as_name, names))


def _split_array(data: Any, by: Any, argument: str, option: str) -> tuple[Any, Any]:
    if isinstance(by, int | np.integer) and getattr(data, "ndim", 0) == 2:
        width = data.shape[1]
        if not -width <= by < width:
            raise InputError(f"{option} is {by}, but {argument} has {width} columns. Count from 0.")
        return data[:, np.delete(np.arange(width), by)], data[:, by]
    if np.isscalar(by):
        raise InputError(
            f"{option} is {by!r}, but {argument} has no column names. Pass a data frame, or "
            "one label for each row."
        )
    return data, by


def _columns_meant(table: Any, by: Any) -> list[Any]:
    if (np.isscalar(by) or isinstance(by, tuple)) and (named := own_names(table, [by])):
        return named
    if isinstance(by, list | tuple) and len(by) != len(table):
        named = own_names(table, by)
        return list(dict.fromkeys(named)) if len(named) == len(by) else []
    # Left among the rows, a copy of the labels would make every group unlike every other.
    name = getattr(by, "name", None)
    if name is not None and name in table.columns:
        column = table.get_column(name).to_native()
        return [name] if type(column) is type(by) and column.equals(by) else []
    return []


def without_labels(rows: Any, names: tuple[Name, ...]) -> Any:
    """One group's rows, less the columns of labels if they still have them."""
    table = as_frame(rows, "rows")
    present = [] if table is None else own_names(table, names)
    for name in present:
        if (count := table.get_column(name).n_unique()) > 1:
            raise InputError(
                f"rows holds {count} different values of {name!r}, but embed places one group. "
                "Call it for each group, or drop that column to treat them as one."
            )
    return table.drop(present).to_native() if present else rows


def take_out(
    samples: dict[str, Any], options: dict[str, Any], *, paired: bool
) -> tuple[list[Any], dict[str, Any]]:
    """The samples without the columns that `options` name, and the options as labels.

    A name must be a column of both samples, or of either if their rows are `paired`.
    """
    names = {option: name for option, name in options.items() if isinstance(name, str)}
    if not names:
        return list(samples.values()), dict(options)
    tables = {argument: as_frame(data, argument) for argument, data in samples.items()}
    labels = dict(options)
    for option, name in names.items():
        found = {
            argument: table.get_column(name).to_native()
            for argument, table in tables.items()
            if table is not None and name in table.columns
        }
        if len(found) < (1 if paired else len(samples)):
            lacking = " and ".join(argument for argument in samples if argument not in found)
            raise InputError(
                f"{option} is {name!r}, which is not a column of {lacking}. Pass the name of a "
                "data frame's column, or a label for each row."
            )
        labels[option] = next(iter(found.values())) if paired else tuple(found.values())
    taken = list(set(names.values()))
    rest = [
        samples[argument] if table is None else table.drop(taken, strict=False).to_native()
        for argument, table in tables.items()
    ]
    return rest, labels


def read_labels(by: Any, data: Any, rows: int, argument: str) -> Labelling:
    """A label for each of the `rows` rows of `data`, sorted or in the order of its categories."""
    refuse_traced(by, argument)
    given = by
    if is_arrow(by) or nw.dependencies.is_into_series(by):
        series = as_frame_or_series(by, argument)
        by = as_pandas_series(series) if isinstance(series, nw.Series) else by
    is_listed = isinstance(by, Sequence) or getattr(by, "ndim", 0) == 1 or hasattr(by, "to_list")
    if not is_listed or isinstance(by, str | bytes):
        raise InputError(
            f"{argument} is a {type(by).__name__}. Pass a list or a one-dimensional array, with "
            "one label for each row."
        )
    if len(by) != rows:
        raise InputError(f"{argument} has {len(by)} labels for {rows} rows. Pass one for each row.")
    check_aligned(argument, given, "the rows", data)
    cells = object_array(map(_plain, by.tolist() if _is_numeric_array(by) else by))
    if (gaps := _missing_labels(cells)).any():
        raise InputError(
            f"{argument} has a missing label in row {np.argmax(gaps)}; {gaps.sum()} of {rows} rows "
            "have one. Rows are never dropped for you: drop them, or give them a label."
        )
    try:
        labels = _in_order(list(dict.fromkeys(cells)), by)
    except TypeError as error:
        raise InputError(
            f"{argument} holds values that cannot be labels ({error}). Pass text, numbers, dates "
            "or tuples of them."
        ) from error
    misread.warn_of_near_twins(labels, getattr(by, "name", None) or argument, argument)
    place = {label: number for number, label in enumerate(labels)}
    return Labelling(labels, np.array([place[cell] for cell in cells]))


def _is_numeric_array(by: Any) -> bool:
    return hasattr(by, "tolist") and getattr(by.dtype, "kind", "O") in "biuf"


def _plain(label: Any) -> Any:
    """A NumPy scalar as the Python or pandas value that users would look it up by."""
    if isinstance(label, np.datetime64 | np.timedelta64):
        return pd.Series([label])[0]
    return label.item() if isinstance(label, np.generic) else label


def _missing_labels(cells: np.ndarray) -> np.ndarray:
    gaps = find_gaps(cells)
    for row, cell in enumerate(cells):
        if isinstance(cell, tuple):
            gaps[row] = any(pd.isna(part) is True for part in cell)
    return gaps


def _in_order(labels: list[Any], by: Any) -> list[Any]:
    if isinstance(getattr(by, "dtype", None), pd.CategoricalDtype):
        return sorted(labels, key=by.dtype.categories.get_loc)
    try:
        return sorted(labels)
    except TypeError:
        return sorted(labels, key=lambda label: (type(label).__name__, str(label)))


def read_group_numbers(
    labels: Any, argument: str, samples: Sequence[Any], sizes: Sequence[int]
) -> np.ndarray | None:
    """A group number for each row of the stacked `samples`, which have `sizes` rows.

    For two samples, `labels` is a pair with the labels of each, or those of both in one sequence.
    A label may take several columns.
    """
    if labels is None:
        return None
    is_pair = isinstance(labels, tuple | list) and len(labels) == len(samples) == 2
    parts = list(labels) if is_pair else [labels]
    codes = [read_complete(part, argument, _AS_LABELS).values for part in parts]
    lengths = [len(part) for part in codes]
    expected = list(sizes) if is_pair else [sum(sizes)]
    if lengths != expected or codes[0].shape[1] != codes[-1].shape[1]:
        forms = f"one label for each of the {sum(sizes)} rows"
        if len(sizes) == 2:
            forms += f" (X's {sizes[0]}, then Y's {sizes[1]}), a pair (X's labels, Y's labels)"
        raise InputError(
            f"{argument} has {' and '.join(map(str, lengths))} labels. Pass {forms}, or the name "
            "of a column."
        )
    for number, part in enumerate(parts):
        check_aligned(argument, part, "the rows", *([samples[number]] if is_pair else samples))
    return np.unique(np.vstack(codes), axis=0, return_inverse=True)[1].ravel()
