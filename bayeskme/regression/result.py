"""A fitted mixed model, and what can be asked of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeskme.data.grouping import read_labels
from bayeskme.data.options import check_probability
from bayeskme.data.reservoir import row_hashes
from bayeskme.data.sample import Missing, Name, as_name
from bayeskme.embedding.expectation import AtomMeans
from bayeskme.embedding.fit_report import free_name
from bayeskme.embedding.posterior import Posterior
from bayeskme.embedding.quantiles import weighted_quantiles
from bayeskme.errors import InputError
from bayeskme.evidence.design import numbered
from bayeskme.groups.labels import as_text
from bayeskme.hypothesis.outcome import ConditionalTest
from bayeskme.kernels.base import Kernel
from bayeskme.mixed.cells import OwnRows, posterior_of
from bayeskme.mixed.means import Quantity
from bayeskme.mixed.model import MixedModel
from bayeskme.regression.cells import Wanted, answerer_of, hidden_from
from bayeskme.regression.contrasts import ComparedCells
from bayeskme.regression.held_out import log_densities
from bayeskme.regression.predictors import in_order
from bayeskme.regression.table import Rows, decoded
from bayeskme.regression.terms import Terms
from bayeskme.report import arviz_adapter, regression_plots
from bayeskme.shift.contrast import Contrast
from bayeskme.storage.archive import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DRAWS_OF_LIKELIHOOD = 64  # in each chain
_MOST_DENSITIES = 5e7
_MOST_LEVELS_PLOTTED, _GRID = 12, 80


@dataclass(frozen=True, eq=False, repr=False)
class Regression(Result):
    """The result of `bk.regress`.

    Attributes
    ----------
    formula : str
    size : int
        The number of rows that were fitted.

    Examples
    --------
    >>> rows = {"dose": [0, 1, 2] * 8, "y": np.tile([0, 2, 4], 8) + np.cos(range(24))}
    >>> fit = bk.regress("y ~ dose", rows)
    >>> bool(fit.table.loc["dose", "share"] > 0.3)
    True
    """

    formula: str
    terms: Terms
    model: MixedModel
    rows: Rows
    size: int
    dof: np.ndarray
    plain: np.ndarray
    # Each term's variance and then the noise's, and their draws, (chains, draws, terms + 1).
    variances: np.ndarray
    variance_draws: np.ndarray
    tests: tuple[ConditionalTest, ...]
    units: tuple[str, ...]

    @property
    def kernel(self) -> Kernel:
        """The kernel on the outcomes."""
        return self.model.frame.kernel

    @property
    def missing(self) -> Missing:
        """Whether the outcomes may have gaps."""
        return self.rows.outcomes.missing

    @property
    def table(self) -> pd.DataFrame:
        """A row for each term.

        `share` is its part of the variation in the kernel's norm, between `lower` and `upper` with
        probability 0.9; `lower` is zero unless `pvalue` is at most 0.05. `plain` is the unshrunk R²
        that it adds to the other terms, with `df` degrees of freedom. `unit` names its replicates.
        """
        return self._table(0.9)

    def test(self, term: str) -> ConditionalTest:
        """The test of one term against its replicates, with the other terms allowed for.

        Parameters
        ----------
        term : str
            As in `table`. A random intercept also goes by its grouping's name.

        Returns
        -------
        ConditionalTest
            With `pvalue`, `by_column()` and `plot()`. A column's `change` is that from a factor's
            first level to its second, that of its clearest level, or that as a number rises.

        Examples
        --------
        >>> rows = {"dose": [0, 1, 2] * 8, "y": np.tile([0, 2, 4], 8) + np.cos(range(24))}
        >>> bk.regress("y ~ dose", rows).test("dose").by_column()["change"].to_dict()
        {'y': 'higher'}
        """
        names = self.terms.names
        for spelling in (term, f"1 | {term}"):
            if found := [n for n, name in enumerate(names) if name == spelling] or [
                n for n, name in enumerate(names) if _parts(name) == _parts(spelling)
            ]:
                return self.tests[found[0]]
        raise InputError(f"term is {term!r}, but the formula has only {names}.")

    def at(self, cell: Any = None) -> Posterior:
        """The posterior of the outcomes' distribution in one cell, which may have no rows.

        Parameters
        ----------
        cell : dict, optional
            Values of some predictors. A seen level of a random term brings what it implies, as an
            animal does its drug, and an unseen one is new. The rest is averaged over.

        Returns
        -------
        Posterior
            It holds the rows that match `cell`, and no others.

        Examples
        --------
        >>> rows = {"dose": [0, 1, 2] * 8, "y": np.tile([0, 2, 4], 8) + np.cos(range(24))}
        >>> round(bk.regress("y ~ dose", rows).at({"dose": 1.5}).expect()["y"])
        3
        """
        wanted = Wanted.read(self.terms, {} if cell is None else cell, "cell")
        if len(wanted.values) != 1:
            raise InputError(
                f"cell has {len(wanted.values)} rows. Pass one, or use expect(f, by=cells)."
            )
        found, own = answerer_of(self.model, self.terms, self.rows, wanted)
        positions = None if self.rows.positions is None else self.rows.positions[own]
        rows = OwnRows(
            found.rows,
            found.shares.toarray()[0],
            found.kept.toarray()[0],
            positions,
            found.are_whole,
        )
        hidden = hidden_from(
            self.terms, self.rows, self.terms.completed(wanted.values, wanted.are_given)[0]
        )
        stream = int(row_hashes(self.terms.like.with_values(wanted.values), 0)[0])
        return posterior_of(self.model, found.cells, rows, hidden, stream)

    def expect(self, f: Quantity = None, by: Any = None, *, prob: float = 0.9) -> pd.DataFrame:
        """Each cell's mean or rate E f(Y), and its rank: `at(cell).expect(f)` for many cells.

        Parameters
        ----------
        f : function or column name
            A function gets all rows at once, and gives a number or a truth value for each. It may
            be omitted if there is one outcome.
        by : column name, list of names, or table of cells, optional
            Names give every combination of their levels, with rows or without.
        prob : float
            The probability of the intervals.

        Returns
        -------
        pandas.DataFrame
            A row for each cell, as `Groups.expect` gives. After a fit to a Dask frame, no cell has
            `rows` or a `plain` mean.

        Examples
        --------
        >>> rows = {"dose": [0, 1, 2] * 8, "y": np.tile([0, 2, 4], 8) + np.cos(range(24))}
        >>> bk.regress("y ~ dose", rows).expect("y", by="dose")["rank"].to_dict()
        {0: 1, 1: 2, 2: 3}
        """
        prob, wanted = check_probability(prob), Wanted.by(self.terms, self.rows, by)
        found = answerer_of(self.model, self.terms, self.rows, wanted)[0]
        return found.table(f, prob, self.model.seed).set_axis(wanted.index)

    def contrast(self, term: Name, a: Any, b: Any, *, at: Any = None) -> Contrast:
        """The outcomes at one value of a predictor less those at another, in their own units.

        Parameters
        ----------
        term : str
            The predictor's column.
        a, b
            Two of its levels, or two numbers.
        at : dict, optional
            Values of other predictors. The rest is averaged over, alike for both.

        Returns
        -------
        Contrast
            Its differences are not shrunk, so that their intervals cover. Its `x` and `y` are the
            posteriors of `at`, which are.

        Examples
        --------
        >>> rows = {"dose": [0, 1, 2] * 8, "y": np.tile([0, 2, 4], 8) + np.cos(range(24))}
        >>> round(bk.regress("y ~ dose", rows).contrast("dose", 2, 0).table.loc["y", "estimate"])
        4
        """
        if at is not None and not isinstance(at, Mapping):
            raise InputError(f"at is a {type(at).__name__}. Pass a dict such as {{'sex': 'f'}}.")
        if as_name(term) not in self.terms.like.names:
            raise InputError(
                f"term is {term!r}, but the formula's right side has only {self.terms.like.names}."
            )
        cells = [{**(at or {}), term: value} for value in (a, b)]
        wanted = [Wanted.read(self.terms, cell, "at") for cell in cells]
        values = np.vstack([self.terms.completed(each.values, each.are_given) for each in wanted])
        if np.array_equal(values[0], values[1], equal_nan=True):
            raise InputError(f"a and b are both {a!r}. Pass two different values of {term!r}.")
        words = f"{term} = {a!r} less {b!r}" + f", at {dict(at or {})}" * bool(at)
        posteriors = tuple(map(self.at, cells))
        return Contrast.of(
            ComparedCells(self.terms, self.dof, self.rows, values, posteriors, words)
        )

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """The variance components: each term's, and the rows' own, in the kernel's squared norm.

        Under `Linear()` on one column, those of the random terms are a linear mixed model's.

        Parameters
        ----------
        prob : float
            The probability between `lower` and `upper`.

        Returns
        -------
        pandas.DataFrame
            By term and "residual": `variance`, `lower`, `upper` and `share`. NUTS adds its worst
            `r_hat` and `ess_bulk`, and its `divergences`.

        Examples
        --------
        >>> rows = {"dose": [0, 1, 2] * 8, "y": np.tile([0, 2, 4], 8) + np.cos(range(24))}
        >>> bk.regress("y ~ dose", rows).summary().index.tolist()
        ['dose', 'residual']
        """
        lower, upper = self._ends(self.variances, self.variance_draws, check_probability(prob))
        columns = {
            "variance": self.variances,
            "lower": lower,
            "upper": upper,
            "share": self.variances / self.variances.sum(),
        }
        index = pd.Index([*self.terms.names, "residual"], name="term")
        return pd.DataFrame(columns, index, copy=True).assign(**self.model.report.diagnostics)

    def to_arviz(self, *, log_likelihood: Any = False) -> Any:
        """Draws of each term's `share` and `variance`, and of its `log_ratio` in each band.

        Parameters
        ----------
        log_likelihood : bool, column name or labels
            True adds each row's log density when it is left out, for `az.loo` and `az.compare`. A
            predictor's name, or a label for each row, leaves out whole clusters. The draws are then
            thinned. Compare only fits with the same outcomes, kernel, weights, rank and seed.

        Returns
        -------
        arviz.InferenceData or xarray.DataTree
            Whichever the installed ArviZ uses.

        Examples
        --------
        >>> rows = {"dose": [0, 1, 2] * 8, "y": np.tile([0, 2, 4], 8) + np.cos(range(24))}
        >>> bk.regress("y ~ dose", rows).to_arviz().posterior["share"].dims
        ('chain', 'draw', 'term')
        """
        report, draws = self.model.report, self.variance_draws
        posterior = {name: values for name, values in report.draws.items() if name != "factor"}
        dims = {next(iter(posterior)): ["band", "term"]}
        shares = draws / draws.sum(axis=-1, keepdims=True)
        for wanted, values in {
            "share": shares[..., :-1],
            "variance": draws[..., :-1],
            "residual_variance": draws[..., -1],
        }.items():
            name = free_name(wanted, posterior)
            posterior[name], dims[name] = values, ["term"] * (values.ndim - 2)
        groups, coords = (
            {"posterior": posterior, "sample_stats": report.sampler},
            {"term": self.terms.names},
        )
        if log_likelihood is not False and log_likelihood is not None:
            step = max(1, draws.shape[1] // _DRAWS_OF_LIKELIHOOD)
            groups = {
                group: {name: values[:, ::step] for name, values in own.items()}
                for group, own in groups.items()
            }
            cluster = None if log_likelihood is True else self._clusters(log_likelihood)
            groups["log_likelihood"] = {
                "outcome": self._log_densities(self.model.log_ratio_draws[:, ::step], cluster)
            }
            dims["outcome"] = ["row" if cluster is None else "cluster"]
        return arviz_adapter.from_groups(groups, coords, dims)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        column: Name | None = None,
        by: Any = None,
        prob: float = 0.9,
    ) -> "Axes":
        """Draw the terms' shares; or, given `by`, one outcome's distribution in each cell.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, on a new figure.
        column : str or int, optional
            The outcome. By default it is the first.
        by : column name, list of names, or table of cells, optional
            As in `expect`. With a `column`, it is by default the first predictor.
        prob : float
            The probability of the intervals.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> rows = {"dose": [0, 1, 2] * 8, "y": np.tile([0, 2, 4], 8) + np.cos(range(24))}
        >>> bk.regress("y ~ dose", rows).plot(by="dose").get_xlabel()
        'y'
        """
        prob, names = check_probability(prob), self.rows.outcomes.names
        if column is None and by is None:
            return regression_plots.shares(ax, self._table(prob), prob)
        if column is not None and as_name(column) not in names:
            raise InputError(f"column is {column!r}, but the outcomes are {names}.")
        wanted = Wanted.by(self.terms, self.rows, self.terms.like.names[0] if by is None else by)
        if len(wanted.values) > _MOST_LEVELS_PLOTTED:
            raise InputError(
                f"by makes {len(wanted.values)} cells, and a plot can show "
                f"{_MOST_LEVELS_PLOTTED}. Pass some of them, as in by={{'site': ['a', 'b']}}."
            )
        found, j = (
            answerer_of(self.model, self.terms, self.rows, wanted)[0],
            0 if column is None else names.index(as_name(column)),
        )
        rows, labels = found.everything, as_text(wanted.index)
        values, distinct = (
            rows.values[:, j],
            np.unique(rows.values[~np.isnan(rows.values[:, j]), j]),
        )
        is_known, is_discrete = (
            ~np.isnan(values)[:, None],
            not rows.columns[j].is_numeric or len(distinct) <= _MOST_LEVELS_PLOTTED,
        )
        if is_discrete:
            commonest = np.sort(
                distinct[
                    np.argsort([-np.sum(values == each) for each in distinct])[
                        :_MOST_LEVELS_PLOTTED
                    ]
                ]
            )
            grid = in_order(rows, j, commonest)
            shown = 1.0 * (values[:, None] == grid)
        else:
            low, first, third, high = weighted_quantiles(
                values, np.ones(len(values)), np.array([0.005, 0.25, 0.75, 0.995])
            )
            width = max(third - first, (high - low) / 6) * min(self.size, 1000) ** -0.2
            grid = np.linspace(low - width, high + width, _GRID)
            shown = np.nan_to_num(
                np.exp(-np.minimum(((values[:, None] - grid) / width) ** 2, 100) / 2)
            ) / (width * np.sqrt(2 * np.pi))
        means = found.means(
            AtomMeans(shown, np.asarray, np.broadcast_to(1.0 * is_known, shown.shape))
        )
        title = ", ".join(str(name) for name in wanted.index.names if name is not None)
        draw = regression_plots.categories if is_discrete else regression_plots.densities
        return draw(
            ax, decoded(rows, j, grid), labels, means.mean, means.interval(prob), title, prob
        )

    def _lines(self) -> list[str]:
        formats = dict.fromkeys(["share", "lower", "upper", "plain"], "{:.3f}".format) | {
            "pvalue": "{:.3g}".format
        }
        return [
            f"Mixed model of {len(self.rows.outcomes.columns)} outcome(s) in {self.size:,} rows, "
            f"by {self.model.report.method}: {self.formula}",
            *self.table.to_string(formatters=formats, index_names=False).splitlines(),
            *self.model.report.sampler_in_words(),
        ]

    def _table(self, prob: float) -> pd.DataFrame:
        shares, draws = (
            each / each.sum(axis=-1, keepdims=True)
            for each in (self.variances, self.variance_draws)
        )
        lower, upper = self._ends(shares, draws, prob)
        columns = {
            "df": self.dof,
            "share": shares[:-1],
            "lower": lower[:-1],
            "upper": upper[:-1],
            "plain": self.plain,
        }
        columns |= {
            "pvalue": np.array([test.pvalue for test in self.tests]),
            "unit": np.array(self.units, dtype=object),
        }
        return pd.DataFrame(columns, pd.Index(self.terms.names, name="term"), copy=True)

    def _ends(
        self, estimates: np.ndarray, draws: np.ndarray, prob: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The prior gives every term some variance, so its test says if it may have none."""
        lower, upper = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=(0, 1))
        is_shown = [test.pvalue <= (1 - prob) / 2 + 1e-9 for test in self.tests] + [True]
        return np.minimum(lower, estimates) * is_shown, np.maximum(upper, estimates)

    def _clusters(self, labels: Any) -> np.ndarray:
        names, own = self.terms.like.names, self.rows.positions
        if not np.isscalar(labels):
            # Rows without weight were left out of the fit, but have their labels too.
            count = (
                self.size
                if own is None
                else max(
                    own[-1] + 1,
                    len(labels) * (np.ptp(self.rows.weights) > 0 or len(own) <= own[-1]),
                )
            )
            return numbered(
                read_labels(labels, None, count, "log_likelihood").group[
                    own if own is not None else ...
                ]
            )
        if as_name(labels) not in names:
            raise InputError(
                f"log_likelihood is {labels!r}, but the formula's right side has only {names}. "
                f"Pass a label for each row, such as data[{labels!r}]."
            )
        j = names.index(as_name(labels))
        # An animal's label may recur in each litter.
        within = [each.columns for each in self.terms.groupings if j in each.columns]
        return numbered(*self.rows.predictors.values.T[min(within, key=len, default=[j])])

    def _log_densities(self, draws: np.ndarray, cluster: np.ndarray | None) -> np.ndarray:
        rows, flat = self.rows, draws.reshape(-1, *draws.shape[2:])
        if rows.positions is None or len(rows) * len(flat) > _MOST_DENSITIES:
            raise InputError(
                "log_likelihood needs the rows in memory, and at most "
                f"{_MOST_DENSITIES // len(flat):,.0f} of them. Compare the formulas on a "
                "subsample."
            )
        design, features = (
            self.terms.raw(rows.predictors.values) @ self.terms.coding,
            self.model.frame.features(rows.outcomes),
        )
        return log_densities(
            self.model, design, features, self.terms.weights(rows), flat, cluster
        ).reshape(*draws.shape[:2], -1)


def _parts(name: Any) -> list[set[str]]:
    """A term's name, whatever its spaces, brackets and order."""
    text = "".join(str(name).replace("`", "").split())
    text = text[1:-1] if text.startswith("(") and text.endswith(")") else text
    return [set(side.split(":")) for side in text.split("|")]
