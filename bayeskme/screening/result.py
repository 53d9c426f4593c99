"""What a screen found."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeskme.data.options import check_choice
from bayeskme.data.sample import Column, Missing, Name, Sample
from bayeskme.errors import InputError
from bayeskme.evidence.columns import ColumnScores, in_words
from bayeskme.evidence.design import Design
from bayeskme.evidence.margins import Changes
from bayeskme.evidence.mixture import Prior
from bayeskme.evidence.sequential import qvalues
from bayeskme.groups.labels import as_index, as_text
from bayeskme.kernels.base import Kernel
from bayeskme.report import forest_plot, group_plots
from bayeskme.screening.comparisons import Comparisons, Contrasts, contrasts_of
from bayeskme.screening.features import ColumnFeatures, unit_means
from bayeskme.screening.prior import SIGNALS_OF_A_COLUMN
from bayeskme.storage.archive import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GROUPS_PRINTED = 5
_PERMUTATIONS = 1999


@dataclass(frozen=True, eq=False, repr=False)
class Screen(Result):
    """Which groups differ from their reference, by how much, and in which columns.

    Get one from `bk.screen`. `kernel`, `fdr` and `prob` are those of that call.

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal(size=(4, 30)) + [[0], [0], [0], [3]]
    >>> found = bk.screen(rows.ravel(), by=np.repeat(list("abcd"), 30), fdr=0.01)
    >>> found.table["flagged"].tolist()
    [False, False, False, True]
    """

    labels: Column
    by: tuple[Name, ...]
    against: str
    kernel: Kernel
    rows: Sample
    design: Design
    comparisons: Comparisons
    results: dict[str, np.ndarray]
    fdr: float
    prob: float
    seed: int

    @property
    def missing(self) -> Missing:
        """Whether the rows were allowed to have gaps."""
        return self.rows.missing

    @property
    def table(self) -> pd.DataFrame:
        """A row for each group, by label.

        `qvalue` is the least false discovery rate at which the group would be `flagged`. The flags
        rest on exact p-values. A flagged group's `pvalue` may be smaller than its permutations can
        show, and is then extrapolated from their tail.

        `effect` is the posterior median of the distance (MMD) between the group's distribution and
        its reference's, between `lower` and `upper`. `lower` is zero unless the group is flagged.
        `top_column` is the column that moved most, and `change` says how.
        """
        results, q = self.results, qvalues(self.results["pvalue"])
        group = self.comparisons.group[self.comparisons.cell_of_row][self.design.unit]
        table = pd.DataFrame({"rows": np.bincount(group + 1)[1:], "pvalue": results["pvalue"]})
        table = table.assign(qvalue=q, flagged=q <= self.fdr)
        table = table.assign(**{name: results[name] for name in ("effect", "lower", "upper")})
        return table.join(self._strongest).set_axis(as_index(self.labels, self.by))

    def by_column(self, label: Any) -> pd.DataFrame:
        """Which columns set one group apart.

        A numeric column is searched for a change in its level, its spread and its gaps, and any
        other for a change in a category's share.

        Parameters
        ----------
        label
            A label in `table`.

        Returns
        -------
        pandas.DataFrame
            A row for each column, strongest first, as `MMDTest.by_column` gives. The p-values do
            not allow for the choice of the group.

        Examples
        --------
        >>> rows = np.random.default_rng(0).normal(size=(80, 2))
        >>> rows[:40, 1] *= 4
        >>> found = bk.screen(rows, by=["new"] * 40 + ["old"] * 40, control="old")
        >>> found.by_column("new")["change"].head(1).to_dict()
        {1: 'wider'}
        """
        numbers = {each: number for number, each in enumerate(self.labels.labels.values())}
        if not (label.__hash__ and label in numbers):
            raise InputError(
                f"label is {label!r}, which is not one of the screened groups. Pass a label from "
                f"the table's index, such as {next(iter(numbers))!r}."
            )
        group, contrasts = numbers[label], self._contrasts
        generator = np.random.default_rng([self.seed, 2, group])
        pieces = np.array_split(np.full(_PERMUTATIONS, group), 1 + contrasts.slots[group] // 512)
        z = [
            contrasts.observed[[group]],
            *(contrasts.permuted(own, generator) for own in pieces if len(own)),
        ]
        views = self._columns.views
        # Single precision can put equal contrasts a little apart.
        found = self._scores(np.vstack(z).astype(float).round(4))
        scores = ColumnScores.of(views, found, np.ones(len(views)), np.array(views.whole.views))
        return scores.table(self.rows.names, Changes(*(each[group] for each in self._changes)))

    def plot(self, ax: "Axes | None" = None, *, kind: str = "volcano") -> "Axes":
        """Draw all the groups, and name the strongest with the columns that moved.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, on a new figure.
        kind : "volcano" or "forest"
            Each group's p-value against its effect, or the effects with their intervals.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> rows = np.random.default_rng(0).normal(size=(4, 30)) + [[0], [0], [0], [3]]
        >>> ax = bk.screen(rows.ravel(), by=np.repeat(list("abcd"), 30)).plot()
        """
        table, labels = self.table, as_text(self.labels.labels.values())
        notes, quantity = self._notes(table), f"distance from {self.against} (MMD)"
        if check_choice(kind, "kind", ("volcano", "forest")) == "volcano":
            return group_plots.volcano(ax, labels, table, notes, quantity, self.fdr)
        table = table.rename(columns={"effect": "estimate"})
        return forest_plot.distances(ax, labels, table, notes, quantity, self.prob)

    def _lines(self) -> list[str]:
        table, strata = self.table, len(self.comparisons.reference_sizes)
        within = f", within {strata} strata" if strata > 1 else ""
        within += f", by {self.design.units} clusters" * (not self.design.moves_rows)
        within += ", with weights" * (self.design.weights is not None)
        lines = [
            f"Screen of {len(table)} group(s) against {self.against}{within}",
            f"{table['flagged'].sum()} flagged, at a false discovery rate of {100 * self.fdr:g}%",
        ]
        strongest_first = np.argsort(-self.results["statistic"], kind="stable")
        shown = strongest_first[table["flagged"].to_numpy()[strongest_first]][:_GROUPS_PRINTED]
        top = table.iloc[shown]
        for row, note in zip(top.itertuples(), self._notes(top), strict=True):
            lines.append(
                f"{row.Index}: effect {row.effect:.2g} ({row.lower:.2g} to {row.upper:.2g}), "
                f"q = {row.qvalue:.1g}; {note}"
            )
        return lines

    @staticmethod
    def _notes(table: pd.DataFrame) -> list[str]:
        return list(map(in_words, table["top_column"], table["change"]))

    @cached_property
    def _columns(self) -> ColumnFeatures:
        return ColumnFeatures(self.rows, self.design)

    @cached_property
    def _contrasts(self) -> Contrasts:
        values, covariates = self._columns.standardised, self._columns.covariates
        return contrasts_of(self.comparisons, values, self.design, covariates, self.fdr, self.seed)

    def _scores(self, z: np.ndarray) -> np.ndarray:
        """The columns' views' log Bayes factors, (views, T), from contrasts, (T, features)."""
        block = self._columns.views.whole
        prior = Prior.of(block.directions, block.variances, block.width, SIGNALS_OF_A_COLUMN)
        return prior.log_factors(z.T**2)

    @cached_property
    def _changes(self) -> Changes:
        comparisons, columns = self.comparisons, self._columns
        means = unit_means(columns.of_rows, self.design, comparisons.cell_of_row)
        moved = Contrasts(comparisons, means).observed / np.sqrt(comparisons.information)[:, None]
        return columns.views.margins.changes(moved, self.rows)

    @cached_property
    def _strongest(self) -> pd.DataFrame:
        """For each group, the column and the change of its view with the most evidence."""
        views = self._columns.views
        scores = self._scores(self._contrasts.observed.astype(float))
        scores[[not len(own) for own in views.whole.directions]] = -np.inf
        best = [views.each[views.whole.views[k]] for k in scores.argmax(axis=0)]
        words = self._changes.words
        found = [
            (self.rows.names[view.column], own[view.column, int(view.kind == "gaps")])
            for view, own in zip(best, words, strict=True)
        ]
        return pd.DataFrame(found, columns=["top_column", "change"])
