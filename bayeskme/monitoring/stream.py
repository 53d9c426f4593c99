"""Reading a stream: its reference, each batch with its time, and the few rows that are kept."""

import datetime
import numbers
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeskme.data.grouping import read_labels, split_off
from bayeskme.data.labels import GAP_CODE
from bayeskme.data.misread import refuse_running_numbers
from bayeskme.data.reading import read
from bayeskme.data.rows import as_one_row
from bayeskme.data.sample import Column, Missing, Name, Sample, object_array
from bayeskme.data.tables import as_frame, check_aligned, index_of, own_names
from bayeskme.data.ties import merge_ties
from bayeskme.errors import InputError
from bayeskme.evidence.margins import Margins
from bayeskme.monitoring.expectation import CALENDAR

_FEWEST_ROWS, _FEWEST_BATCHES = 40, 3
_MOST_ROWS, _MOST_ROWS_OF_A_BATCH = 1000, 100


class Clock(NamedTuple):
    """The time of the `last` batch, and the usual `step` to the next.

    The `kind` of label that tells the time is "date", in days, or "number", or else "count".
    """

    kind: str = "count"
    step: float = 1.0
    last: float = 0.0

    def after(self, label: Any) -> "Clock":
        """A label that tells no time is one step after the last."""
        kind, time = _time_of(label)
        return Clock(
            self.kind, self.step, time if kind == self.kind != "count" else self.last + self.step
        )


def _time_of(label: Any) -> tuple[str, float]:
    if isinstance(label, pd.Period):
        label = label.start_time
    if isinstance(label, datetime.date | np.datetime64):
        moment = pd.Timestamp(label).tz_localize(None).to_datetime64()
        return "date", float((moment - np.datetime64(0, "s")) / np.timedelta64(1, "D"))
    return ("number", float(label)) if isinstance(label, numbers.Real) else ("count", 0.0)


class Layout(NamedTuple):
    """The columns that label a batch, those that are `given` by name, and the given ones' kinds."""

    by: tuple[Name, ...] = ()
    given: tuple[Name, ...] = ()
    like: Sample | None = None


class Reference(NamedTuple):
    """For each of the `rows`: its batch's place in the stream, if it has one, and its time.

    `periods` are the seasons that the user named.
    """

    rows: Sample
    batch: np.ndarray | None
    times: np.ndarray
    given: Sample | None
    periods: tuple[float, ...]
    clock: Clock
    layout: Layout

    @classmethod
    def read(cls, table: Any, by: Any, given: Any, missing: Missing) -> "Reference":
        labels = None
        names: tuple[Name, ...] = ()
        if by is not None:
            table, labels, names = split_off(table, by, "reference")
        table, given, given_names, seasons = _take_given(table, given)
        rows = merge_ties(read(table, "reference", missing=missing))
        if len(rows) < _FEWEST_ROWS:
            raise InputError(
                f"reference has {len(rows)} row(s), but it takes {_FEWEST_ROWS} to learn what is "
                "ordinary. Pass more rows, or compare two small samples with bk.mmd_test."
            )
        refuse_running_numbers(rows, "reference", "every later row would be a drift", "by")
        batch, times, clock = None, np.zeros(len(rows)), Clock()
        if by is not None:
            batch, times, clock = _batches(*read_labels(labels, table, len(rows), "by"))
        if seasons and clock.kind != "date":
            raise InputError(
                f"given names {seasons}, which reference has no column for. Add that column, or "
                "pass dates as by=, from which the calendar is read."
            )
        like = None
        if given is not None:
            given = _read_given(given, table, len(rows), missing=missing)
            refuse_running_numbers(given, "given", "no later row would be like any of them", "by")
            like = without_rows(given, Margins.of(given, most=(0, 0)))
        periods = tuple(CALENDAR[name] for name in seasons if CALENDAR[name] >= 2 * clock.step)
        return cls(rows, batch, times, given, periods, clock, Layout(names, given_names, like))

    @property
    def context(self) -> np.ndarray:
        """Each row's time and given values."""
        return np.column_stack([self.times, *([] if self.given is None else [self.given.values])])

    @property
    def is_in_time_order(self) -> bool:
        """Rows that are sorted by one of their columns show nothing of how a stream persists."""
        for column, values in zip(self.rows.columns, self.rows.comparable.T, strict=True):
            steps = np.diff(values[np.isfinite(values)])
            is_sorted = (steps >= 0).all() or (steps <= 0).all()
            if not column.is_numeric:
                is_sorted = np.count_nonzero(steps) < len(np.unique(values)) <= len(values) / 4
            if is_sorted and steps.any():
                return False
        return True


def _take_given(table: Any, given: Any) -> tuple[Any, Any, tuple[Name, ...], list[str]]:
    """The table without the columns that `given` names; its rows; their names; and its seasons."""
    names = [given] if isinstance(given, str) else given
    is_text = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    if not is_text or len(names) >= _FEWEST_ROWS:
        return table, given, (), []
    frame = as_frame(table, "reference")
    columns = [] if frame is None else own_names(frame, names)
    if unknown := [name for name in names if name not in columns and name not in CALENDAR]:
        raise InputError(
            f"given names {unknown}, which reference lacks. Pass the names of its columns, or of "
            f"the calendar's {list(CALENDAR)}, or the rows to adjust for."
        )
    seasons = [name for name in names if name not in columns]
    if frame is None or not columns:
        return table, None, (), seasons
    return (
        frame.drop(columns).to_native(),
        frame.select(columns).to_native(),
        tuple(columns),
        seasons,
    )


def _read_given(given: Any, table: Any, count: int, **options: Any) -> Sample:
    rows = read(given, "given", **options)
    if len(rows) != count:
        raise InputError(f"given has {len(rows)} rows for {count}. Pass one for each row.")
    check_aligned("given", given, "the rows", table)
    return rows


def _batches(labels: list[Any], group: np.ndarray) -> tuple[np.ndarray, np.ndarray, Clock]:
    """Each row's batch and time. Batches came in the order of the rows, unless those are mixed."""
    if len(labels) < _FEWEST_BATCHES:
        raise InputError(
            f"by puts the reference into {len(labels)} batch(es), but it takes {_FEWEST_BATCHES} "
            "to learn how batches vary. Use shorter periods, a longer reference, or leave by out."
        )
    kinds, times = zip(*map(_time_of, labels), strict=True)
    kind, place = kinds[0] if len(set(kinds)) == 1 else "count", np.arange(len(labels))
    if kind == "count" or np.count_nonzero(np.diff(group)) < len(labels):
        place = np.argsort(np.argsort(np.unique(group, return_index=True)[1]))
    own = 1.0 * place if kind == "count" else np.array(times)
    step = float(np.median(np.diff(np.unique(own)))) if np.ptp(own) else 1.0
    return place[group], own[group], Clock(kind, step, float(own.max()))


def without_rows(rows: Sample, margins: Margins) -> Sample:
    """The columns, with the labels of the common categories alone.

    A column of nothing but gaps may later hold anything. One made-up row shows which those are.
    """
    columns, row = [], np.zeros((1, len(rows.columns)))
    for j, column in enumerate(rows.columns):
        if column.labels:
            row[0, j] = next((code for code in margins.knots[j] if code in column.labels), 0)
            # A category that is a number says that numbers may come, and is its own code.
            kept = {code: code for code in list(column.labels)[:1] if GAP_CODE < code < 2**52}
            kept |= {
                c: column.labels[c] for c in (*margins.knots[j], GAP_CODE) if c in column.labels
            }
            column = replace(column, labels=kept, order=column.order[: len(margins.knots[j])])
        row[0, j] = column.gap if rows.is_empty_at(j) else row[0, j]
        columns.append(column)
    made_up = Sample(row, tuple(columns), rows.layout)
    return made_up if made_up.gaps.any() else made_up.take(slice(0))


class Batch(NamedTuple):
    """The rows, their index, their `given` values if any, and the `label` of the first if any."""

    rows: Sample
    index: Any
    given: np.ndarray
    label: Any

    @classmethod
    def read(cls, batch: Any, given: Any, like: Sample, layout: Layout) -> "Batch":
        as_passed, batch = batch, as_one_row(batch, like)
        is_frames_row = isinstance(as_passed, pd.Series) and batch is not as_passed
        index, label, by = [as_passed.name] if is_frames_row else index_of(batch), None, layout.by
        table = as_frame(batch, "batch") if by or layout.given else None
        if (
            table is not None
            and layout.given
            and len(own_names(table, layout.given)) == len(layout.given)
        ):
            given = table.select(layout.given).to_native() if given is None else given
            batch = table.drop(layout.given).to_native()
        if table is not None and by and len(table) and len(own_names(table, by)) == len(by):
            batch, labels, _ = split_off(batch, by[0] if len(by) == 1 else list(by), "batch")
            labelling = read_labels(labels, batch, len(table), "batch")
            label = labelling.labels[labelling.group[0]]
        if (given is None) != (layout.like is None):
            raise InputError(
                "given was passed, but the monitor was made without it. Leave it out."
                if layout.like is None
                else f"batch lacks the given columns {layout.like.names}. Keep them in the batch, "
                "or pass their rows as given=."
            )
        rows = read(batch, "batch", like=like)
        values = np.empty((len(rows), 0))
        if layout.like is not None:
            values = _read_given(
                as_one_row(given, layout.like), batch, len(rows), like=layout.like
            ).values
        return cls(rows, range(len(rows)) if index is None else index, values, label)


class RecentRows(NamedTuple):
    """Each of the `rows` has its label in its batch's index, the number of its `update`, and as
    its `context` its time and given values."""

    rows: Sample
    labels: np.ndarray
    update: np.ndarray
    context: np.ndarray

    @classmethod
    def none_like(cls, like: Sample, context: int) -> "RecentRows":
        return cls(
            like.take(slice(0)), object_array([]), np.empty(0, dtype=int), np.empty((0, context))
        )

    def followed_by(
        self, batch: Batch, context: np.ndarray, update: int, witness: Callable[[], np.ndarray]
    ) -> "RecentRows":
        """If the `batch` is large, `witness` ranks its rows."""
        kept, latest = np.arange(len(batch.rows)), slice(-_MOST_ROWS, None)
        if len(kept) > _MOST_ROWS_OF_A_BATCH:
            kept = np.sort(np.argsort(-witness(), kind="stable")[:_MOST_ROWS_OF_A_BATCH])
        rows = batch.rows.take(kept)
        if any(column.labels for column in rows.columns):
            rows = replace(rows, columns=tuple(map(_with_used_labels, rows.columns, rows.values.T)))
        rows = self.rows.followed_by(rows, "batch").take(latest) if len(self.rows) else rows
        if any(len(column.labels) > 1.2 * _MOST_ROWS for column in rows.columns):
            rows = replace(rows, columns=tuple(map(_with_used_labels, rows.columns, rows.values.T)))
        labels = object_array(batch.index[place] for place in kept.tolist())
        return RecentRows(
            rows,
            np.concatenate([self.labels, labels])[latest],
            np.concatenate([self.update, np.full(len(kept), update)])[latest],
            np.concatenate([self.context, context[kept]])[latest],
        )

    def since(self, update: int) -> "RecentRows":
        later = self.update >= update
        return RecentRows(self.rows.take(later), *(part[later] for part in self[1:]))


def _with_used_labels(column: Column, codes: np.ndarray) -> Column:
    """A stream of new categories would otherwise fill the memory with their names."""
    if not column.labels:
        return column
    return replace(
        column, labels={c: column.labels[c] for c in set(codes.tolist()) if c in column.labels}
    )
