"""The one input path: every argument that holds rows goes through `read`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd
import scipy.sparse

from bayeskme.data import containers, headers, misread
from bayeskme.data.cells import Cells, encode, find_gaps, precision_of
from bayeskme.data.census import Census
from bayeskme.data.gaps import Policy, check_gaps
from bayeskme.data.labels import warn_of_mixed_types
from bayeskme.data.sample import Column, Layout, Missing, Name, Sample, match_columns, object_array
from bayeskme.data.tables import as_frame_or_series, index_of
from bayeskme.data.ties import snap, with_own_precision
from bayeskme.data.tracers import refuse_traced
from bayeskme.errors import InputError

__all__ = ["NO_HINTS", "Hints", "Missing", "check_missing", "read", "read_complete", "read_part"]


class Hints(NamedTuple):
    """What a kernel knows about its data.

    `whole_objects`: each item of a list is one object, even if it is a list itself.
    `verbatim(name, position)`: that column's text is meant as it stands.
    `missing`: "keep" if the kernel was chosen for rows with gaps.
    `by_name`: it names some of its columns, so the data must be a table.
    """

    whole_objects: bool = False
    verbatim: Callable[[Name, int], bool] = lambda name, position: False
    missing: Missing = "raise"
    by_name: bool = False


NO_HINTS = Hints()


def check_missing(missing: Any) -> Missing:
    if isinstance(missing, str) and missing in ("raise", "keep"):
        return "keep" if missing == "keep" else "raise"
    raise InputError(
        f"missing is {missing!r}. Pass 'keep' to treat a gap as a value of its own, or 'raise' to "
        "refuse it. Rows are never dropped for you."
    )


def read(
    data: Any,
    argument: str,
    *,
    like: Sample | None = None,
    hints: Hints = NO_HINTS,
    missing: Missing = "raise",
) -> Sample:
    """Check `data` and convert it. With `like`, the result has that sample's columns.

    Gaps are kept if `missing`, `like` or `hints` says so, and are otherwise refused.
    """
    return _Reader(argument, like, hints, _policy(like, hints, missing)).read(data)


def read_complete(data: Any, argument: str, hints: Hints = NO_HINTS) -> Sample:
    """Read an argument that can never have gaps, such as weights."""
    return _Reader(argument, None, hints, "never").read(data)


def read_part(
    data: Any, argument: str, part: int, like: Sample | None, hints: Hints, missing: Missing
) -> tuple[Sample, list[Census]]:
    """Read one partition of a table. Its text is counted, to be judged with that of the rest."""
    policy = _policy(like, hints, missing)
    reader = _Reader(f"{argument} (partition {part})", like, hints, policy, part)
    return reader.read(data), reader.censuses


def _policy(like: Sample | None, hints: Hints, missing: Missing) -> Policy:
    if "keep" in (check_missing(missing), hints.missing, like is not None and like.missing):
        return "keep"
    return "raise" if like is None else "as_fitted"


@lru_cache(maxsize=16)
def _numbered_columns(width: int, bits: int, step: float, missing: Missing) -> tuple[Column, ...]:
    """Arrays of one shape share their columns, so that aligning and binding them again is free."""
    return tuple(Column(j, missing=missing, bits=bits, step=step) for j in range(width))


@dataclass(frozen=True)
class _Reader:
    """The settings of one reading. That of a `part` gathers its `censuses` for the caller."""

    argument: str
    like: Sample | None
    hints: Hints
    policy: Policy
    part: int | None = None
    censuses: list[Census] = field(default_factory=list)

    def read(self, data: Any) -> Sample:
        sample = data if isinstance(data, Sample) else with_own_precision(self._convert(data))
        if self.policy == "keep":
            sample = sample.keeping_gaps()
        if self.like is None:
            return sample
        aligned = self.like.align(sample, self.argument)
        return aligned if isinstance(data, Sample) else snap(aligned, self.like)

    def _convert(self, data: Any) -> Sample:
        if scipy.sparse.issparse(data):
            raise InputError(f"{self.argument} is a sparse matrix. Pass {self.argument}.toarray().")
        if self.like is None:
            is_objects = self.hints.whole_objects
            # `Delta` compares dicts whole, as it does any other objects.
            are_dicts_rows = not self.hints.verbatim(0, 0) or self.hints.by_name
        else:
            data = [data] if np.isscalar(data) else data
            is_objects = self.like.holds_whole_objects
            are_dicts_rows = not is_objects
        if are_dicts_rows and (records := containers.as_records(data)):
            data = self._from_records(data, records)
        table = as_frame_or_series(data, self.argument)
        if table is None:
            return self._from_array(self._as_array(data, is_objects))
        if isinstance(table, nw.Series):
            self._require_cells((len(table), 1))
            return self._from_cells([containers.series_cells(table)], "vector", index_of(data))
        self._require_cells(table.shape)
        headers.check_header(table.to_native(), table.columns, self.argument)
        cells = [containers.series_cells(series) for series in table.iter_columns()]
        return self._from_cells(cells, "frame", index_of(data))

    def _from_records(self, data: Any, records: list[Any]) -> Any:
        """Rows that are sequences too go by position, unless their names are the expected ones."""
        is_sequence = not isinstance(data[0], Mapping)
        if is_sequence and self.like is not None and set(records[0]) != set(self.like.names):
            return data
        refuse_traced(list(records[0].values()), self.argument)
        return pd.DataFrame(records)

    def _as_array(self, data: Any, is_objects: bool) -> np.ndarray:
        containers.check_is_rows(data, self.argument)
        has_whole_items = self.like is not None or containers.is_list(data)
        if is_objects and (has_whole_items or np.ndim(data) > 2):
            return object_array(data)
        return containers.as_array(data, self.argument, ragged=self.hints.verbatim(0, 0))

    def _from_array(self, array: np.ndarray) -> Sample:
        layout: Layout = "vector" if array.ndim == 1 else "matrix"
        table = array[:, None] if array.ndim == 1 else array
        self._require_cells(table.shape)
        precision = precision_of(table.dtype)
        if table.dtype.kind == "V":  # JAX's bfloat16 and its relatives
            table = table.astype(np.float32)
        keeps_gaps = self.policy == "keep"
        if table.dtype.kind in "iuf":
            is_usable = not np.isinf(table).any() if keeps_gaps else np.isfinite(table).all()
            if is_usable:
                missing = "keep" if keeps_gaps else "raise"
                columns = _numbered_columns(table.shape[1], *precision, missing)
                return Sample(table.astype(np.float64), columns, layout)
        cells = [Cells(j, column) for j, column in enumerate(table.T)]
        return self._from_cells(cells, layout, None)

    def _from_cells(self, cells: list[Cells], layout: Layout, index: pd.Index | None) -> Sample:
        known = self._known_columns(cells, layout)
        gaps = [find_gaps(column.values) for column in cells]
        encoded = [encode(*each, self.argument) for each in zip(cells, gaps, strict=True)]
        censuses = []
        for j, (values, column) in enumerate(encoded):
            is_marked = cells[j].declared or self.hints.verbatim(column.name, j)
            if column.kind != "category" or is_marked:
                continue
            if j not in known:
                censuses.append(Census.of(column, values, self.part))
            elif known[j].is_numeric:
                misread.check_text(Census.of(column, values), known[j].kind, self.argument)
        if self.part is not None:
            self.censuses.extend(censuses)
            censuses = []
        # Errors come before warnings, and a misread file before the gaps that it leaves.
        for census in censuses:
            misread.check_text(census, None, self.argument)
        check_gaps(np.column_stack(gaps), cells, index, self.argument, self.policy)
        for census in censuses:
            misread.warn_of_doubtful_text(census, self.argument)
        for j, (_, column) in enumerate(encoded):
            self._warn_of_doubtful_values(cells[j], column, known.get(j))
        values, columns = zip(*encoded, strict=True)
        sample = Sample(np.column_stack(values), columns, layout)
        if layout == "frame" and self.part is None:
            misread.warn_of_added_rows(sample, self.argument)
        return sample

    def _known_columns(self, cells: list[Cells], layout: Layout) -> dict[int, Column]:
        """The column of `like` that each position must match, unless it held only gaps."""
        like = self.like
        if like is None:
            return {}
        positions = match_columns(like, [column.name for column in cells], layout, self.argument)
        return {at: like.columns[j] for j, at in enumerate(positions) if not like.is_empty_at(j)}

    def _warn_of_doubtful_values(self, cells: Cells, column: Column, known: Column | None) -> None:
        if known is None:
            misread.warn_of_packed_dates(cells, self.argument)
        if column.kind != "category" or self.hints.whole_objects:
            return
        merged = column if known is None else known.with_labels_of(column)
        if merged is not known:
            misread.warn_of_near_twins(merged.labels.values(), column.name, self.argument)
        if known is None:
            warn_of_mixed_types(column.labels.values(), column.name, self.argument)

    def _require_cells(self, shape: tuple[int, ...]) -> None:
        if 0 in shape:
            absent = "rows" if shape[0] == 0 else "columns"
            raise InputError(f"{self.argument} has no {absent}. Pass one row per observation.")
