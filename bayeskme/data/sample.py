"""Checked rows: one float64 matrix, and what each of its columns means."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayeskme.data.labels import GAP_CODE, MANY_FORMED, code_of, warn_of_mixed_types
from bayeskme.data.record import Record
from bayeskme.errors import InputError

Kind = Literal["number", "date", "duration", "boolean", "category", "object"]
Layout = Literal["vector", "matrix", "frame"]
Missing = Literal["raise", "keep"]
Name = str | int

FLOAT64_BITS = 53
_YEAR_10000 = float(np.datetime64("10000", "s").astype(int))
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
_FEW_ROWS = 64
_ROWS_SCREENED = 512
# Below this, float16 has fewer than sixteen values on each side of zero.
_FAINT = 16 * float(np.finfo(np.float16).smallest_subnormal)
_FAINT_SHARE = 0.02


def as_name(name: Any) -> Name:
    """A column's name as the library keeps it: a plain integer, or text."""
    if isinstance(name, int | np.integer):
        return int(name)
    text = str(name)
    # Equal tuples print differently if one of them holds NumPy's scalars.
    return _NUMPY_SCALAR.sub(r"\1", text) if text.startswith("(") else text


def object_array(items: Iterable[Any]) -> np.ndarray:
    """A 1-D array of the items, even when they are sequences themselves."""
    return np.fromiter(items, dtype=object)


def recoded(codes: np.ndarray, changes: dict[float, float]) -> np.ndarray:
    return np.array([changes.get(code, code) for code in codes.tolist()], dtype=float)


def screened_columns(values: np.ndarray) -> np.ndarray:
    """Some evenly spaced cells of each column, sorted, (d, m).

    They show at little cost which columns are so ordinary that they need no closer look.
    """
    if len(values) > _ROWS_SCREENED:
        values = values[np.linspace(0, len(values) - 1, _ROWS_SCREENED).astype(int)]
    return np.sort(np.ascontiguousarray(values.T), axis=1)


@dataclass(frozen=True, eq=False)
class Column(Record):
    """What one column's values mean.

    Dates are seconds since 1970 in UTC, and durations are seconds. `labels` maps the code of each
    category or object to that value. `bits` is the precision that numbers arrived in, and `step`
    the least positive number of that type, or zero for float64. `order` has the categories of an
    ordered column, lowest first.

    If `missing` is "keep", the column may have gaps. Among numbers, dates and durations a gap is
    NaN. Elsewhere it is one more label, `None`; booleans with a gap are therefore categories.
    """

    name: Name
    kind: Kind = "number"
    labels: dict[float, Any] = field(default_factory=dict)
    zone: str | None = None
    missing: Missing = "raise"
    bits: int = FLOAT64_BITS
    step: float = 0.0
    order: tuple[Any, ...] = ()

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("number", "date", "duration")

    @property
    def gap(self) -> float:
        """The value that stands for a gap."""
        return np.nan if self.is_numeric else GAP_CODE

    def decode(self, values: np.ndarray) -> Any:
        """The cells that users know, from their encoded values."""
        if self.kind == "number":
            return values.copy()
        if self.kind == "boolean":
            return values > 0.5
        if not self.is_numeric:
            return object_array(self.labels[code] for code in values.tolist())
        microseconds = np.round(np.nan_to_num(values) * 1e6).astype("int64")
        if self.kind == "date":
            # The sentinel `datetime.max` rounds up to a year that Python lacks.
            microseconds[values == _YEAR_10000] -= 1
        times = microseconds.astype("datetime64[us]" if self.kind == "date" else "timedelta64[us]")
        times[np.isnan(values)] = "NaT"
        return pd.DatetimeIndex(times, tz="UTC").tz_convert(self.zone) if self.zone else times

    def place_of(self, code: float) -> int:
        """Where a category stands in `order`. All that it lacks share the last place."""
        return self._places.get(code, len(self.order))

    @cached_property
    def _places(self) -> dict[float, int]:
        return {code_of(label): place for place, label in enumerate(self.order)}

    def as_categorical(self, cells: np.ndarray) -> pd.Categorical:
        """Categories that the order lacks come after it."""
        found = pd.Categorical(cells)
        if not self.order:
            return found
        categories = object_array(dict.fromkeys([*self.order, *found.categories]))
        return found.set_categories(pd.Index(categories).infer_objects(), ordered=True)

    @cached_property
    def _older_codes(self) -> dict[float, float]:
        """The codes that a file of format 1 or 2 gave to a label's form, each with today's."""
        formed = {code: x for code, x in self.labels.items() if isinstance(x, MANY_FORMED)}
        return {code: now for code, x in formed.items() if (now := code_of(x)) != code}

    def codes_for(self, other: "Column") -> dict[float, float]:
        """Those of the other's codes whose labels have another code here, each with that one."""
        if other.labels is self.labels or not (self._older_codes or other._older_codes):
            return {}
        own = {now: code for code, now in self._older_codes.items()}
        today = {code: other._older_codes.get(code, code) for code in other.labels}
        pairs = (
            (code, own.get(now, now)) for code, now in today.items() if code not in self.labels
        )
        return {code: mine for code, mine in pairs if mine != code and mine in self.labels}

    def with_labels_of(self, other: "Column") -> "Column":
        if other.labels is self.labels or other.labels.keys() <= self.labels.keys():
            return self
        known = self.codes_for(other)
        new = {code: label for code, label in other.labels.items() if code not in known}
        return replace(self, labels=new | self.labels)


@dataclass(frozen=True, eq=False, repr=False)
class Sample(Record):
    """`values` is (n, d). Only a frame's columns are matched by name; the rest go by position."""

    values: np.ndarray
    columns: tuple[Column, ...]
    layout: Layout

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"<{len(self)} rows × {len(self.columns)} columns>"

    @property
    def names(self) -> list[Name]:
        return [column.name for column in self.columns]

    @property
    def column_order(self) -> list[int]:
        """An order of the columns that is the same however a frame arranges them."""
        positions = list(range(len(self.columns)))
        if self.layout != "frame" or not all(isinstance(name, str) for name in self.names):
            return positions
        return sorted(positions, key=lambda j: str(self.columns[j].name).strip().casefold())

    @property
    def holds_whole_objects(self) -> bool:
        """Whether each row is one object, which may be a list itself."""
        return self.layout == "vector" and self.columns[0].kind == "object"

    @property
    def missing(self) -> Missing:
        """Whether these rows, and any that are read like them, may have gaps."""
        return "keep" if any(column.missing == "keep" for column in self.columns) else "raise"

    @property
    def gaps(self) -> np.ndarray:
        """Which cells are missing, (n, d)."""
        has_labels = np.array([not column.is_numeric for column in self.columns])
        return np.isnan(self.values) | (has_labels & (self.values == GAP_CODE))

    @property
    def comparable(self) -> np.ndarray:
        """The values with infinity in place of NaN, so that one gap equals another."""
        if self.missing == "raise":
            return self.values
        return np.where(np.isnan(self.values), np.inf, self.values)

    @property
    def varies(self) -> np.ndarray:
        """Which columns hold more than one value, (d,). A gap counts as a value."""
        values = self.comparable
        return (values != values[:1]).any(axis=0)

    @cached_property
    def repeated_values(self) -> dict[int, np.ndarray]:
        """The values that often repeat, ascending, in each column of numbers that has any.

        A few rows may be the distinct ones of a long stream, so all their values count.
        """
        numbers = [j for j, column in enumerate(self.columns) if column.kind == "number"]
        ordered = screened_columns(self.values)[numbers]
        repeats = ordered[:, 1:] == ordered[:, :-1]
        if len(self) <= _FEW_ROWS:
            repeats = ~np.isnan(ordered)
        return {
            numbers[j]: np.unique(ordered[j, : repeats.shape[1]][repeats[j]])
            for j in np.flatnonzero(repeats.any(axis=1))
        }

    @cached_property
    def faint_columns(self) -> tuple[int, ...]:
        """The columns of numbers in which many cells would underflow in float16."""
        sizes = np.abs(screened_columns(self.values))
        is_faint = ((sizes > 0) & (sizes < _FAINT)).sum(axis=1) > _FAINT_SHARE * sizes.shape[1]
        return tuple(
            j for j in np.flatnonzero(is_faint).tolist() if self.columns[j].kind == "number"
        )

    def filled(self) -> np.ndarray:
        """The values with each NaN at its column's median, or at zero if the column is empty."""
        values, is_nan = self.values.copy(), np.isnan(self.values)
        for j in np.flatnonzero(is_nan.any(axis=0)):
            present = values[~is_nan[:, j], j]
            values[is_nan[:, j], j] = np.median(present) if len(present) else 0.0
        return values

    def keeping_gaps(self) -> "Sample":
        if all(column.missing == "keep" for column in self.columns):
            return self
        columns = tuple(replace(column, missing="keep") for column in self.columns)
        return Sample(self.values, columns, self.layout)

    def with_values(self, values: np.ndarray) -> "Sample":
        return Sample(values, self.columns, self.layout)

    def take(self, rows: Any) -> "Sample":
        return self.with_values(self.values[rows])

    def positions_in(self, other: "Sample", argument: str) -> list[int]:
        """Where each of this sample's columns stands in `other`."""
        return match_columns(self, other.names, other.layout, argument)

    def is_empty_at(self, position: int) -> bool:
        """Whether a column has nothing but gaps, and so does not show what kind it is."""
        column, values = self.columns[position], self.values[:, position]
        if column.missing == "raise" or not len(values):
            return False
        return bool(np.isnan(values).all() if column.is_numeric else (values == GAP_CODE).all())

    def align(self, other: "Sample", argument: str) -> "Sample":
        """`other`, in this sample's columns and with the labels of both."""
        if other.columns is self.columns:
            is_same_form = other.layout == self.layout
            return other if is_same_form else self.with_values(other.values)
        positions = self.positions_in(other, argument)
        values, columns = other.values[:, positions], []
        for j, position in enumerate(positions):
            columns.append(_common_column(self, j, other, position, argument))
            _recode_gaps(values[:, j], other.columns[position], columns[-1])
            if changes := self.columns[j].codes_for(other.columns[position]):
                values[:, j] = recoded(values[:, j], changes)
        return Sample(values, tuple(columns), self.layout)

    def followed_by(self, other: "Sample", argument: str) -> "Sample":
        """These rows and then the other's, in this sample's columns."""
        aligned = self.align(other, argument)
        values = np.concatenate([self.values, aligned.values])
        for j, (before, after) in enumerate(zip(self.columns, aligned.columns, strict=True)):
            if before is not after:
                _recode_gaps(values[: len(self), j], before, after)
        return aligned.with_values(values)

    def to_user(self) -> Any:
        """The rows in the form that they came in: a pandas frame, or an array."""
        if self.layout == "matrix" and all(column.kind == "number" for column in self.columns):
            return self.values.copy()
        decoded = [column.decode(self.values[:, j]) for j, column in enumerate(self.columns)]
        if self.layout == "vector":
            return np.asarray(decoded[0])
        if self.layout == "matrix":
            return np.column_stack([pd.Series(cells).to_numpy(object) for cells in decoded])
        return pd.DataFrame(
            {
                column.name: column.as_categorical(cells) if column.kind == "category" else cells
                for column, cells in zip(self.columns, decoded, strict=True)
            }
        )


def match_columns(like: Sample, names: Sequence[Name], layout: Layout, argument: str) -> list[int]:
    """The position in `names` of each column of `like`."""
    if like.layout == layout == "frame":
        position = {as_name(name): j for j, name in enumerate(names)}
        expected = dict.fromkeys(map(as_name, like.names))
        faults = []
        if lacking := [name for name in expected if name not in position]:
            faults.append(f"lacks the columns {lacking}")
        if extra := [name for name in position if name not in expected]:
            faults.append(f"has the extra columns {extra}")
        if faults:
            raise InputError(
                f"{argument} {' and '.join(faults)}. Columns are matched by name: "
                f"select exactly {like.names}."
            )
        return [position[name] for name in expected]
    if len(names) != len(like.columns):
        raise InputError(
            f"{argument} has {len(names)} column(s), but {len(like.columns)} are expected. Pass "
            f"one row per observation, with shape (m, {len(like.columns)}); a single row is "
            "[row], or frame.iloc[[i]]."
        )
    return list(range(len(names)))


def _common_column(first: Sample, j: int, second: Sample, position: int, argument: str) -> Column:
    """A column that explains both `first`'s column `j` and `second`'s at `position`."""
    mine, theirs = first.columns[j], second.columns[position]
    if theirs.missing == "keep" != mine.missing:
        mine = replace(mine, missing="keep")
    if theirs.bits < mine.bits or theirs.step > mine.step:
        mine = replace(mine, bits=min(mine.bits, theirs.bits), step=max(mine.step, theirs.step))
    if mine.kind == theirs.kind or {mine.kind, theirs.kind} == {"category", "object"}:
        common = mine.with_labels_of(theirs)
        if common is not mine:
            warn_of_mixed_types(common.labels.values(), common.name, argument)
        return common
    if second.is_empty_at(position):
        return _with_gap_label(mine)
    if first.is_empty_at(j):
        return _with_gap_label(replace(theirs, name=mine.name, missing="keep"))
    # A number is its own code, so these kinds mix wherever the labels are numbers.
    if {mine.kind, theirs.kind} <= {"number", "boolean", "category", "object"}:
        values = second.values[:, position]
        has_gaps = GAP_CODE in theirs.labels or np.isnan(values).any()
        their_numbers = _are_numbers(theirs.labels)
        if mine.kind in ("category", "object") and any(_are_numbers(mine.labels)):
            distinct = np.unique(values[~np.isnan(values)]).tolist()
            mine = mine.with_labels_of(replace(theirs, labels={code: code for code in distinct}))
            return _with_gap_label(mine) if has_gaps else mine
        if mine.kind in ("number", "boolean") and all(their_numbers):
            return _with_gap_label(mine) if has_gaps else mine
    raise InputError(
        f"{argument}: column {mine.name!r} holds {theirs.kind} values, but {mine.kind} values are "
        "expected. Convert it to the type that the column has in the other data."
    )


def _are_numbers(labels: dict[float, Any]) -> list[bool]:
    return [
        bool(np.isscalar(label) and code == label)
        for code, label in labels.items()
        if code != GAP_CODE
    ]


def _with_gap_label(column: Column) -> Column:
    if column.is_numeric:
        return column
    if column.kind == "boolean":
        column = replace(column, kind="category", labels={0.0: False, 1.0: True})
    return replace(column, labels=column.labels | {GAP_CODE: None})


def _recode_gaps(values: np.ndarray, before: Column, after: Column) -> None:
    """In place, where a column of numbers became one of labels, or the reverse."""
    if before.missing == "keep" and before.is_numeric != after.is_numeric:
        values[np.isnan(values) | (values == GAP_CODE)] = after.gap
