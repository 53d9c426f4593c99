"""The embeddings of many groups, and what can be asked of them together."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeskme.data.grouping import without_labels
from bayeskme.data.options import check_choice, check_probability
from bayeskme.data.sample import Column, Missing, Name
from bayeskme.embedding.embedding import Embedding
from bayeskme.errors import InputError
from bayeskme.groups import summary
from bayeskme.groups.arguments import split_off_weights, weighted_batch
from bayeskme.groups.fitting import GroupModel
from bayeskme.groups.geometry import Geometry
from bayeskme.groups.hierarchy import Hierarchy
from bayeskme.groups.labels import as_index, as_text
from bayeskme.groups.meanings import Meanings
from bayeskme.groups.separate import Separate, check_sizes
from bayeskme.groups.stack import squared_distances
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.choice import read_for
from bayeskme.mixed.means import Quantity, quantity_in_words
from bayeskme.report import forest_plot, group_plots
from bayeskme.storage.archive import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABELS_PRINTED = 3


@dataclass(frozen=True, eq=False, repr=False)
class Groups(Result, Mapping[Any, Any]):
    """A read-only mapping from each group's label to its embedding, from `bk.embed_groups`.

    Under the hierarchical model a value is a `Posterior`, which is built each time it is asked for.

    Examples
    --------
    >>> groups = bk.embed_groups([0.0, 1, 2, 1, 2, 3, 7, 8, 9], by=list("aaabbbccc"))
    >>> groups["a"].distance(groups["b"]) < groups["a"].distance(groups["c"])
    True
    """

    labels: Column
    by: tuple[Name, ...]
    model: GroupModel

    __eq__, __hash__ = object.__eq__, object.__hash__  # type: ignore[assignment]

    def __getitem__(self, label: Any) -> Any:
        model, group = self.model, self._numbers[label]
        if isinstance(model, Separate):
            return model.members[group]
        return model.member(group)

    def __contains__(self, label: Any) -> bool:
        return label in self._numbers

    def __iter__(self) -> Iterator[Any]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)

    @property
    def kernel(self) -> Kernel:
        """The kernel that all the groups share."""
        return self.model.kernel

    @property
    def missing(self) -> Missing:
        """Whether the rows, and those of new groups, may have gaps."""
        return self.model.batch.rows.missing

    @property
    def pooled(self) -> Embedding:
        """The plain average of all rows, whatever their group."""
        return self._geometry.pooled

    @property
    def shrinkage(self) -> pd.DataFrame:
        """A row for each band, as for a `Posterior`, of a typical group."""
        return self._hierarchy("shrinkage").report.shrinkage_table()

    def embed(self, rows: Any, *, weights: Any = None) -> Any:
        """Estimate one new group with the fitted model, which does not change.

        Parameters
        ----------
        rows : array or data frame
            The group's rows. They may still have the columns of labels.
        weights : column name or array, optional
            A non-negative weight for each row.

        Returns
        -------
        Posterior or Embedding
            Of the same type as the fitted groups.

        Examples
        --------
        >>> groups = bk.embed_groups([0.0, 1, 2, 1, 2, 3, 7, 8, 9], by=list("aaabbbccc"))
        >>> new = groups.embed([7.5, 8.5])
        >>> min(groups, key=lambda label: groups[label].distance(new))
        'c'
        """
        model = self.model
        rows, weights = split_off_weights(without_labels(rows, self.by), weights)
        sample = read_for(rows, "rows", self.kernel, like=model.batch.rows)
        group = np.zeros(len(sample), dtype=int)
        batch = weighted_batch(sample, group, weights, rows, ["rows"], model.seed)
        if isinstance(model, Hierarchy):
            return model.embed(batch)
        check_sizes(model.estimator, batch.sizes, ["rows"])
        return model.embed(batch)

    def expect(self, f: Quantity = None, *, prob: float = 0.9) -> pd.DataFrame:
        """Each group's mean or rate E f(X), and its rank, with intervals that borrow strength.

        It is each group's own `expect(f)` and `expect_interval(f)`, for all groups at once. If each
        group was estimated alone, it is the plain mean, with Student's or Wilson's interval.

        Parameters
        ----------
        f : function or column name
            A function gets all rows at once, in the form that they came in, and gives a number or
            a truth value for each. Rows whose gaps make it NaN are left out. It may be omitted if
            there is one column.
        prob : float
            The probability of the intervals.

        Returns
        -------
        pandas.DataFrame
            By label: the `estimate`, between `lower` and `upper`; the `plain` mean of the `rows`
            that have a value; and the `rank`, which is 1 for the lowest estimate, between
            `rank_lower` and `rank_upper`.

        Examples
        --------
        >>> groups = bk.embed_groups([0.0, 1, 2, 1, 2, 3, 7, 8, 9], by=list("aaabbbccc"))
        >>> rates = groups.expect(lambda x: x > 1.5)
        >>> rates["rank"].to_dict()
        {'a': 1, 'b': 2, 'c': 3}
        >>> bool(rates.loc["c", "lower"] < rates.loc["c", "plain"])
        True
        """
        return self.model.expect(f, check_probability(prob)).set_axis(self._index)

    def gram(self) -> pd.DataFrame:
        """The inner products ⟨μ_g, μ_h⟩ of the groups' embeddings.

        Under the hierarchical model these are posterior expectations, so the diagonal has a group's
        own variance added to its estimate's squared norm. Otherwise they are the estimates' own.

        Returns
        -------
        pandas.DataFrame
            Positive semi-definite, with the labels on both sides.

        Examples
        --------
        >>> linear = {"kernel": bk.kernels.Linear(), "estimator": "empirical"}
        >>> bk.embed_groups([1, 3, 2, 4], by=list("aabb"), **linear).gram().round(6).to_numpy()
        array([[4., 6.],
               [6., 9.]])
        """
        gram = self._geometry.products.copy()
        if isinstance(self.model, Hierarchy):
            gram[np.diag_indices(len(self))] += self.model.own_variance
        return pd.DataFrame(gram, index=self._index, columns=self._index)

    def distances(self) -> pd.DataFrame:
        """The distances that `gram` implies: √E‖μ_g − μ_h‖², the root of an expected squared MMD.

        A small group then looks neither far from the rest, as its plain average does, nor close to
        them, as its posterior mean does.

        Returns
        -------
        pandas.DataFrame
            With the labels on both sides.

        Examples
        --------
        >>> groups = bk.embed_groups([0.0, 1, 2, 1, 2, 3, 7, 8, 9], by=list("aaabbbccc"))
        >>> groups.distances()["a"].idxmax()
        'c'
        """
        gram = self.gram().to_numpy()
        squares = squared_distances(gram, gram.diagonal(), gram.diagonal())
        return pd.DataFrame(np.sqrt(squares), index=self._index, columns=self._index)

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """Each group's distance from all the rows together, ‖μ_g − pooled‖.

        To list the groups that differ, at a stated false discovery rate, use `bk.screen`.

        Parameters
        ----------
        prob : float
            The probability of the intervals.

        Returns
        -------
        pandas.DataFrame
            By label: `rows` and `distance`. Under the hierarchical model the distance is a
            posterior median, between `lower` and `upper`. `error` is the root of the estimate's
            expected squared error, `borrowed` is the share of the plain average's noise that was
            shrunk away, and `unlike` is the probability that the group has nothing in common with
            the rest. `differs` is the probability, from even odds, that it differs from them at
            all; `lower` is zero unless that is above (1 + prob)/2. NUTS adds its worst `r_hat` and
            `ess_bulk`, and its `divergences`.

        Examples
        --------
        >>> groups = bk.embed_groups([0.0, 1, 2, 1, 2, 3, 7, 8, 9], by=list("aaabbbccc"))
        >>> groups.summary()["distance"].idxmax()
        'c'
        """
        return summary.table(self._geometry, check_probability(prob)).set_axis(self._index)

    def to_arviz(self, at: Any = None) -> Any:
        """Draws of the variances between groups and of each group's `distance` from `pooled`.

        Given the variances, the groups' draws are independent. They leave out that the groups share
        the error of their centre, so a difference between two groups is slightly too wide.

        Parameters
        ----------
        at : array or data frame, optional
            Rows at which the variable "embedding" holds draws of each group's μ(x).

        Returns
        -------
        arviz.InferenceData or xarray.DataTree
            Whichever the installed ArviZ uses, with the labels along the dimension "group".

        Examples
        --------
        >>> groups = bk.embed_groups([0.0, 1, 2, 1, 2, 3, 7, 8, 9], by=list("aaabbbccc"))
        >>> groups.to_arviz().posterior["distance"].dims
        ('chain', 'draw', 'group')
        """
        model, values = self._hierarchy("to_arviz"), None
        if at is not None:
            read_for(at, "at", self.kernel, like=model.batch.rows)
            count = int(np.prod(model.report.draws["factor"].shape[:2]))
            values = np.stack([post.sample_values(at, count) for post in self.values()], axis=1)
        return summary.to_arviz(model, self._geometry.squares_from_pooled, self._index, values)

    def plot(
        self, ax: "Axes | None" = None, *, kind: str = "map", f: Quantity = None, prob: float = 0.9
    ) -> "Axes":
        """Draw all the groups.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, on a new figure.
        kind : "map" or "forest"
            The map shows the embeddings' two leading principal components, with credible ellipses,
            and names the columns that change along each. The forest shows the groups' distances
            from `pooled`, and says in which way each differs.
        f : function or column name, optional
            Draw the forest of `expect(f)` instead, whatever the `kind`.
        prob : float
            The probability of the ellipses or intervals.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> groups = bk.embed_groups([0.0, 1, 2, 1, 2, 3, 7, 8, 9], by=list("aaabbbccc"))
        >>> ax = groups.plot(kind="forest")
        """
        prob, labels, batch = check_probability(prob), as_text(self), self.model.batch
        is_forest = check_choice(kind, "kind", ("map", "forest")) == "forest"
        if f is not None:
            table = self.expect(f, prob=prob)
            mass = batch.pooled_shares @ (batch.averaging != 0) * table["plain"].notna()
            overall = np.average(table["plain"].fillna(0), weights=mass)
            return forest_plot.means(ax, labels, table, overall, quantity_in_words(f), prob)
        meanings = Meanings.of(batch)
        if is_forest:
            table = self.summary(prob).rename(columns={"distance": "estimate"})
            quantity = "distance from all rows together (MMD)"
            return forest_plot.distances(ax, labels, table, meanings.of_groups(), quantity, prob)
        found = self._geometry.map()
        return group_plots.group_map(ax, labels, *found, meanings.of_axes(found.positions), prob)

    def _lines(self) -> list[str]:
        model, sizes = self.model, self.model.batch.sizes
        each = f"{sizes.min()} to {sizes.max()}" if np.ptp(sizes) else sizes[0]
        shown = [repr(label) for label in list(self)[:_LABELS_PRINTED]]
        shown += ["…"] * (len(self) > _LABELS_PRINTED)
        return [
            f"Embeddings of {len(self)} group(s) of {each} rows: {', '.join(shown)}",
            f"kernel: {self.kernel!r}",
            *model.in_words(),
        ]

    def _hierarchy(self, wanted: str) -> Hierarchy:
        if isinstance(self.model, Separate):
            raise InputError(
                f"{wanted} needs the hierarchical model, but each group was estimated alone, by "
                f"{self.model.method}. Fit several groups with estimator='empirical_bayes' or "
                "'bayes'."
            )
        return self.model

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        return {label: number for number, label in enumerate(self.labels.labels.values())}

    @property
    def _index(self) -> pd.Index:
        return as_index(self.labels, self.by)

    @cached_property
    def _geometry(self) -> Geometry:
        return Geometry(self.model)
