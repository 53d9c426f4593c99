"""A batch as it arrives, and the few recent rows that a monitor keeps."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeskme.data.grouping import read_labels, split_off
from bayeskme.data.reading import read
from bayeskme.data.rows import as_one_row
from bayeskme.data.sample import Column, Name, Sample, object_array
from bayeskme.data.tables import as_frame, index_of, own_names

_MOST_ROWS = 1000
_MOST_ROWS_OF_A_BATCH = 100


def read_batch(batch: Any, like: Sample, by: tuple[Name, ...]) -> tuple[Sample, Any, Any]:
    """The rows, their index, and the label of the first if it has the columns named in `by`."""
    given, batch = batch, as_one_row(batch, like)
    is_frames_row = isinstance(given, pd.Series) and batch is not given
    index = [given.name] if is_frames_row else index_of(batch)
    label = None
    table = as_frame(batch, "batch") if by else None
    if table is not None and len(table) and len(own_names(table, by)) == len(by):
        batch, labels, _ = split_off(batch, by[0] if len(by) == 1 else list(by), "batch")
        labelling = read_labels(labels, batch, len(table), "batch")
        label = labelling.labels[labelling.group[0]]
    rows = read(batch, "batch", like=like)
    return rows, range(len(rows)) if index is None else index, label


class RecentRows(NamedTuple):
    """Each of the `rows` has its label in its batch's index, and the number of its `update`."""

    rows: Sample
    labels: np.ndarray
    update: np.ndarray

    @classmethod
    def none_like(cls, reference: Sample) -> "RecentRows":
        return cls(reference.take(slice(0)), object_array([]), np.empty(0, dtype=int))

    def followed_by(
        self, batch: Sample, index: Any, update: int, witness: Callable[[], np.ndarray]
    ) -> "RecentRows":
        """If the `batch` is large, `witness` ranks its rows."""
        kept = np.arange(len(batch))
        if len(batch) > _MOST_ROWS_OF_A_BATCH:
            kept = np.sort(np.argsort(-witness(), kind="stable")[:_MOST_ROWS_OF_A_BATCH])
        latest = slice(-_MOST_ROWS, None)
        values = np.concatenate([self.rows.values, batch.values[kept]])[latest]
        labels = object_array(index[place] for place in kept.tolist())
        columns = self.rows.align(batch, "batch").columns
        if any(len(column.labels) > 2 * _MOST_ROWS for column in columns):
            columns = tuple(map(_with_used_labels, columns, values.T))
        return RecentRows(
            Sample(values, columns, self.rows.layout),
            np.concatenate([self.labels, labels])[latest],
            np.concatenate([self.update, np.full(len(kept), update)])[latest],
        )

    def since(self, update: int) -> "RecentRows":
        later = self.update >= update
        return RecentRows(self.rows.take(later), self.labels[later], self.update[later])


def _with_used_labels(column: Column, codes: np.ndarray) -> Column:
    """A stream of new categories would otherwise fill the memory with their names."""
    used = set(codes.tolist())
    return replace(
        column, labels={code: text for code, text in column.labels.items() if code in used}
    )
