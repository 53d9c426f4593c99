"""The result of `fit_test`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayeskme.data.sample import Missing, Name, Sample, as_name
from bayeskme.errors import InputError
from bayeskme.evidence.columns import WORTH_DESCRIBING, ColumnScores
from bayeskme.evidence.margins import Changes
from bayeskme.evidence.mixture import deflated, evidence_shares, log_average
from bayeskme.evidence.pvalues import LOG_TIE, pvalues, tied
from bayeskme.goodness.comparisons import Bars, Found
from bayeskme.hypothesis.outcome import Outcome, evidence_line, headline, naming_line
from bayeskme.report import null_plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class FitTest(Outcome):
    """The result of `bk.fit_test`.

    Attributes
    ----------
    exact : bool
        Whether every arrangement was used.

    Examples
    --------
    >>> X, *tables = np.random.default_rng(0).poisson(3, size=(100, 60))
    >>> bk.fit_test(X * (np.arange(60) % 3 > 0), replicates=tables).by_column()["where"].item()
    '0'
    """

    subject: str
    design: str
    exact: bool
    scores: np.ndarray
    views: tuple[str, ...]
    weights: np.ndarray
    shares: np.ndarray
    view_pvalues: np.ndarray
    columns: tuple[Name, ...]
    column_scores: ColumnScores
    changes: Changes
    bars: tuple[Bars, ...]
    missing: Missing

    @classmethod
    def of(cls, found: Found, rows: Sample, subject: str) -> "FitTest":
        scores, weights, (kinds, words, columns) = (
            deflated(found.scores),
            found.weights,
            zip(*found.looks, strict=True),
        )
        return cls(
            subject=subject,
            design=found.words,
            exact=found.exact,
            scores=tied(log_average(scores, weights), LOG_TIE),
            views=words,
            weights=weights,
            shares=evidence_shares(scores[:, 0], weights),
            view_pvalues=pvalues(scores, scores[:, 0] - LOG_TIE),
            columns=tuple(rows.names),
            column_scores=ColumnScores.by(np.array(columns), np.array(kinds), scores, weights),
            changes=found.changes,
            bars=found.bars,
            missing=rows.missing,
        )

    @property
    def table(self) -> pd.DataFrame:
        """A row for each view: its prior `weight`, its `share` of the evidence, and `pvalue`."""
        columns = {"weight": self.weights, "share": self.shares, "pvalue": self.view_pvalues}
        return pd.DataFrame(columns, index=pd.Index(self.views, name="view"), copy=True)

    def by_column(self) -> pd.DataFrame:
        """Which columns or parameters are off, each on its own, and where.

        Returns
        -------
        pandas.DataFrame
            As `MMDTest.by_column` gives, with the `change` from the model to X. `where` is the
            range or category that is furthest off, with its `observed` and `expected` shares.

        Examples
        --------
        >>> X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
        >>> test = bk.fit_test(X, log_density=lambda x: -(x["a"] ** 2 + (x["b"] - 1) ** 2) / 2)
        >>> test.by_column()["change"].to_dict()
        {'b': 'lower', 'a': 'none'}
        """
        worst = []
        for bars in self.bars:
            # On this scale the noise of a share is the same whatever its size.
            k = np.abs(np.subtract(*np.arcsin(np.sqrt(np.clip(bars[1:3], 0, 1))))).argmax()
            worst.append((bars.labels[k], bars.observed[k], bars.expected[k]))
        index = pd.Index(list(self.columns), tupleize_cols=False)
        table = self.column_scores.table(self.columns, self.changes)
        return table.join(pd.DataFrame(worst, index, ["where", "observed", "expected"]))

    def plot(self, ax: "Axes | None" = None, *, column: Name | None = None) -> "Axes":
        """Draw one column's shares of the rows, beside those that the model expects.

        Against a density alone, those come from its scores, within the range that X reached.

        Parameters
        ----------
        ax : matplotlib axes, optional
            Where to draw; by default in a new figure.
        column : str or int, optional
            By default, the one with the most evidence against it.

        Returns
        -------
        matplotlib axes

        Examples
        --------
        >>> X, *tables = np.random.default_rng(0).poisson(3, size=(100, 60))
        >>> bk.fit_test(X, replicates=tables).plot().get_ylabel()
        'share of rows (%)'
        """
        name = self.by_column().index[0] if column is None else as_name(column)
        if name not in self.columns:
            raise InputError(f"column is {column!r}, but X has {list(self.columns)}.")
        bars, title = (
            self.bars[self.columns.index(name)],
            f"p = {self.pvalue:.3g}, over all columns",
        )
        return null_plots.beside_model(ax, name, *bars, title)

    @property
    def _combined(self) -> np.ndarray:
        return self.scores

    @property
    def _is_enumerated(self) -> bool:
        return self.exact

    def _lines(self) -> list[str]:
        lines = [headline(self, f"Test of fit, of {self.subject}")]
        if self.pvalue <= WORTH_DESCRIBING:
            table = self.by_column()
            lines.append(evidence_line(self.shares, self.views.__getitem__))
            lines += naming_line("columns that are off on their own", table)
            if (first := table.iloc[0])["adjusted_pvalue"] <= WORTH_DESCRIBING:
                lines.append(
                    f"column {table.index.tolist()[0]!r} is {first['where']} in "
                    f"{first['observed']:.1%} of the rows, where the model expects "
                    f"{first['expected']:.1%}"
                )
        return [*lines, f"null: {len(self.null):,} draws of {self.design}"]
