"""The one `by_column`: which columns carry the evidence, each on its own, and how they changed.

A column's evidence is the mean Bayes factor of the views that look at it alone.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayeskme.data.sample import Name
from bayeskme.evidence.design import members_of
from bayeskme.evidence.margins import Changes
from bayeskme.evidence.mixture import evidence_shares, log_average
from bayeskme.evidence.pvalues import LOG_TIE, pvalues, stepped_down
from bayeskme.evidence.views import Views
from bayeskme.report.plots import shortened

CLEAR = 0.05  # the adjusted p-value at which a column is named
WORTH_DESCRIBING = 0.1  # Above this p-value, words would only describe noise.


class ColumnScores(NamedTuple):
    """Each column's log Bayes factor, (columns, T), and the observed one of its values and of its
    gaps, (columns, 2). That of the gaps is −∞ where there are none."""

    scores: np.ndarray
    parts: np.ndarray

    @classmethod
    def of(
        cls, views: Views, scores: np.ndarray, weights: np.ndarray, view: np.ndarray | None = None
    ) -> "ColumnScores":
        """From log Bayes factors, (k, T), and their weights. `view` numbers them in `views`."""
        view = np.arange(len(scores)) if view is None else view
        return cls.by(views.own_columns[view], views.kinds[view], scores, weights)

    @classmethod
    def by(
        cls, columns: np.ndarray, kinds: np.ndarray, scores: np.ndarray, weights: np.ndarray
    ) -> "ColumnScores":
        """The same, from the column that each view is about alone, and its kind."""
        is_of_gaps = kinds == "gaps"

        def mean(values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
            if not len(chosen):
                return np.full(values.shape[1], -np.inf)
            return log_average(values[chosen], weights[chosen] / weights[chosen].sum())

        # The first group holds the views that are about no single column.
        by_column = members_of(columns + 1)[1:]
        parts = [
            [mean(scores[:, :1], own[is_of_gaps[own] == side])[0] for side in (False, True)]
            for own in by_column
        ]
        return cls(np.array([mean(scores, own) for own in by_column]), np.array(parts))

    def table(self, names: Sequence[Name], changes: Changes | None) -> pd.DataFrame:
        """With p-values from the arrangements, which all columns share."""
        observed = self.scores[:, :1]
        # An arrangement that only rounding keeps from the observed one counts as reaching it.
        scores = np.where(np.abs(self.scores - observed) <= LOG_TIE, observed, self.scores)
        found = pvalues(scores, scores[:, 0]), stepped_down(scores)
        return self.with_pvalues(names, changes, *found, np.quantile(scores.max(axis=0), 1 - CLEAR))

    def with_pvalues(
        self,
        names: Sequence[Name],
        changes: Changes | None,
        alone: np.ndarray,
        adjusted: np.ndarray,
        clear: float,
        described: np.ndarray | bool = False,
    ) -> pd.DataFrame:
        """`clear` is the evidence that would name a column. Some are `described` whatever it is."""
        evidence, stronger = self.scores[:, 0], self.parts.argmax(axis=1)
        cause = np.where(
            self.parts.min(axis=1) > clear, "both", np.choose(stronger, ["values", "gaps"])
        )
        words, sizes = np.full(len(names), None), np.full(len(names), np.nan)
        if changes is not None:
            words, sizes = (each[np.arange(len(names)), stronger] for each in changes)
        fields = {
            "evidence": evidence,
            "share": evidence_shares(evidence),
            "pvalue": alone,
            "adjusted_pvalue": adjusted,
            "cause": cause,
            "change": np.where((adjusted <= WORTH_DESCRIBING) | described, words, "none"),
            "size": sizes,
        }
        table = pd.DataFrame(fields, pd.Index(list(names), name="column", tupleize_cols=False))
        return table.iloc[np.argsort(-evidence, kind="stable")]


def in_words(column: Name, change: str) -> str:
    """For a plot."""
    name = column if isinstance(column, str) else f"column {column}"
    return f"{shortened(name)}: {shortened(change)}"


def listed(table: pd.DataFrame, most: int) -> str:
    """The first columns of a table with their changes, for a summary."""
    changes = table["change"].where(table["change"].notna(), table["cause"])
    named = [f"{name!r} ({change})" for name, change in changes.iloc[:most].items()]
    return ", ".join(named) + f" and {len(table) - most:,} more" * (len(table) > most)
