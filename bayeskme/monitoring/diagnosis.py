"""When a drift began, in which columns it lies, and which rows show it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeskme.data.sample import object_array
from bayeskme.evidence.columns import WORTH_DESCRIBING, ColumnScores, listed
from bayeskme.evidence.margins import Changes
from bayeskme.evidence.mixture import log_average
from bayeskme.monitoring.baseline import Window
from bayeskme.monitoring.detector import Detector
from bayeskme.monitoring.stream import RecentRows

_MOST_COLUMNS_NAMED = 3


class Update(NamedTuple):
    """`by_column` is each column's evidence after it, and `deviation` is its own batch's."""

    label: Any
    rows: int
    evidence: float
    threshold: float
    by_column: np.ndarray
    deviation: np.ndarray

    @property
    def alarm(self) -> bool:
        return self.evidence > self.threshold


class Change(NamedTuple):
    """The `mean` deviation over the latest `updates`, and its log Bayes factors, (signals, views).

    `by_view` has each view's, averaged over the times at which the change may have begun.
    """

    updates: int
    mean: np.ndarray
    terms: np.ndarray
    by_view: np.ndarray


def likeliest_change(detector: Detector, updates: Sequence[Update]) -> Change:
    """The start from which the updates, unfaded, give the most evidence (Page 1954)."""
    windows = [Window.empty()]
    for update in reversed(updates):
        windows.append(windows[-1].followed_by(update.deviation, update.rows, detector.baseline, 1))
    stacked = Window(*map(np.array, zip(*windows[1:], strict=True)))
    terms = detector.terms(stacked)
    best, lengths = int(np.argmax(detector.averaged(terms))), np.arange(1, len(updates) + 1)
    # Each tenfold of lengths is as likely as any other.
    by_view = log_average(log_average(terms).T, 1 / lengths / np.sum(1 / lengths))
    changed = updates[-best - 1 :]
    seen = [detector.baseline.as_seen(each.deviation, each.rows) for each in changed]
    mean = np.average(seen, axis=0, weights=[each.rows for each in changed])
    return Change(best + 1, mean, terms[..., best], by_view)


def _strongest_view(detector: Detector, change: Change) -> int:
    return detector.views.whole.views[np.argmax(change.by_view + np.log(detector.weights))]


def by_column(detector: Detector, change: Change, recent: RecentRows, alarm: bool) -> pd.DataFrame:
    """With no drift a Bayes factor averages one, so its inverse bounds the p-value.

    An alarm can need less evidence than that bound does, so the column that raised it is described.
    """
    views, scale = detector.views, detector.baseline.scale
    found = ColumnScores.of(
        views, change.by_view[:, None], detector.weights, np.array(views.whole.views)
    )
    width, names = len(views.margins.variances), detector.like.names
    columns = map(_with_labels_of, recent.rows.columns, detector.like.columns)
    rows = replace(recent.rows, columns=tuple(columns))
    changes = views.margins.changes((change.mean * scale)[None, :width], rows, scale[:width])
    alone = np.exp(-np.clip(found.scores[:, 0], 0, 700))
    adjusted, clear = np.minimum(len(names) * alone, 1), np.log(len(names) / WORTH_DESCRIBING)
    raised = alarm & (np.arange(len(names)) == views.own_columns[_strongest_view(detector, change)])
    return found.with_pvalues(
        names, Changes(*(each[0] for each in changes)), alone, adjusted, clear, raised
    )


def _with_labels_of(column: Any, known: Any) -> Any:
    return replace(column, labels=known.labels | column.labels)


def in_words(detector: Detector, change: Change, recent: RecentRows) -> str:
    """Of an alarm: the columns that are described, or else the strongest view."""
    table = by_column(detector, change, recent, alarm=True)
    named = listed(table[table["change"] != "none"], _MOST_COLUMNS_NAMED)
    return named or f"a change in {detector.views.words(_strongest_view(detector, change))}"


def top_rows(
    detector: Detector, change: Change, recent: RecentRows, labels: list[Any], count: int
) -> pd.DataFrame:
    """`recent` holds the rows of the updates that have these `labels`."""
    direction = detector.drift_direction(change.mean, change.terms)
    witness = detector.witness(recent.rows, recent.context, direction)
    order = np.argsort(-witness, kind="stable")[:count]
    table = pd.DataFrame(recent.rows.take(order).to_user())
    table.index = pd.Index(list(recent.labels[order]), tupleize_cols=False)
    from_the_end = recent.update[order] - recent.update[-1] - 1
    # The user's own columns may have these names, and must not be overwritten.
    updates = list(object_array(labels)[from_the_end])
    table.insert(table.shape[1], "update", updates, allow_duplicates=True)
    table.insert(table.shape[1], "witness", witness[order], allow_duplicates=True)
    return table
