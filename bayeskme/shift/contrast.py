"""`contrast`, and its result, which a mixed model gives too."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd
from scipy.special import ndtr

from bayeskme.compute import blas
from bayeskme.compute.underflow import allowing_underflow
from bayeskme.data.options import (
    Seed,
    as_seed,
    check_choice,
    check_flag,
    check_positive,
    check_probability,
)
from bayeskme.data.partitions import is_dask
from bayeskme.data.sample import Missing, Name, Sample, as_name
from bayeskme.effects.arguments import one_kernel
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.expectation import AtomMeans, Function, plain_atom_means
from bayeskme.embedding.posterior import Posterior
from bayeskme.embedding.quantiles import QuantileRequest
from bayeskme.errors import InputError
from bayeskme.hypothesis.reading import DesignOptions, read_two_samples, require_rows
from bayeskme.kernels.base import Kernel
from bayeskme.report import arviz_adapter, shift_plots
from bayeskme.shift.intervals import FIELDS, Estimates, presented, quantile_differences
from bayeskme.shift.populations import Populations
from bayeskme.shift.quantities import Balance, Quantities, units_of
from bayeskme.storage.archive import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CHAINS, _DRAWS = 4, 500
_ROWS_PRINTED = 20
_LEVELS_PLOTTED = np.linspace(0.05, 0.95, 19)


@allowing_underflow
def contrast(
    X: Any,
    Y: Any,
    *,
    given: Any = None,
    over: str = "both",
    weights: Any = None,
    strata: Any = None,
    clusters: Any = None,
    block_length: int | None = None,
    kernel: Kernel | None = None,
    missing: Missing = "raise",
    seed: Seed = 0,
) -> "Contrast":
    """Estimate by how much `X` exceeds `Y`, in the data's own units.

    Means are of the raw values, so a heavy tail shows. With `given`, each sample is carried to one
    population by a doubly robust, cross-fitted estimate. If X is the treated and `given` holds all
    common causes, the differences are then the treatment's effects.

    Parameters
    ----------
    X, Y : array or data frame
        Two samples with the same columns.
    given : names or positions of columns, or a tuple (X's rows of them, Y's rows), optional
        Columns to adjust for.
    over : {"both", "X", "Y"}
        Whose given columns and strata the population has. "both" counts each sample by its number
        of rows, and "X" gives the effect on the treated.
    weights, strata, clusters, block_length
        As in `bk.mmd_test`. Matched pairs are strata.
    kernel : Kernel, optional
        That of the posteriors `x` and `y`. The differences do not depend on it.
    missing : {"raise", "keep"}
        With "keep", a mean is of the values that are there, and the share of gaps gets a row.
    seed : int, NumPy generator or JAX key
        For the folds and the draws.

    Returns
    -------
    Contrast

    Examples
    --------
    >>> diff = bk.contrast({"price": [4.0, 5, 6, 9]}, {"price": [1.0, 2, 3, 2]})
    >>> diff.table.loc["price", ["x", "y", "estimate"]].tolist()
    [6.0, 2.0, 4.0]
    """
    over, kernel = check_choice(over, "over", ("both", "X", "Y")), one_kernel(kernel, "kernel")
    if is_dask(X) or is_dask(Y):
        raise InputError(
            "contrast needs the rows in memory, but X or Y is on Dask. Select the columns that you "
            "want, and call .compute()."
        )
    options = DesignOptions(weights, given, strata, clusters, block_length)
    samples = read_two_samples(X, Y, kernel, options, missing)
    require_rows(samples.sizes, 2, "an interval")
    with blas.one_thread(len(samples.rows) <= 4096):
        return Contrast.of(Populations(samples, over, kernel, as_seed(seed)))


class Compared(Protocol):
    """Two distributions, which are estimated from the same `rows`."""

    @property
    def rows(self) -> Sample: ...

    @property
    def seed(self) -> int: ...

    def estimates(self, means: AtomMeans, *, jointly: bool = False) -> Estimates: ...

    def weights(self, values: np.ndarray) -> np.ndarray:
        """Each distribution's weights on the rows, (2, N), for a column with these values."""
        ...

    def posterior(self, number: int) -> Posterior: ...

    def balance(self) -> Balance | None: ...

    def notes(self) -> tuple[str, ...]: ...


@dataclass(frozen=True, eq=False, repr=False)
class Contrast(Result):
    """The result of `bk.contrast` and of `Regression.contrast`: X less Y, in the data's units.

    Dates and durations are counted in days.

    Examples
    --------
    >>> diff = bk.contrast({"late": [True, False] * 20}, {"late": [True, False, False, False] * 10})
    >>> float(diff.table.loc["late", "estimate"].round(6))
    0.25
    """

    compared: Compared
    quantities: Quantities
    estimates: Estimates
    imbalance: Balance | None
    notes: tuple[str, ...]

    @classmethod
    def of(cls, compared: Compared) -> "Contrast":
        quantities, means = Quantities.of(compared.rows, "X")
        estimates = compared.estimates(means, jointly=True)
        return cls(compared, quantities, estimates, compared.balance(), compared.notes())

    @property
    def table(self) -> pd.DataFrame:
        """A row for each numeric column and each category: its mean or share in `x` and in `y`, and
        the difference's `estimate`, between `lower` and `upper` with probability 0.9."""
        return self.summary()

    @cached_property
    def x(self) -> Posterior:
        """The embedding of X's distribution, adjusted if `given` was passed."""
        return self.compared.posterior(0)

    @cached_property
    def y(self) -> Posterior:
        """The same for Y. Its draws are not joint with those of `x`."""
        return self.compared.posterior(1)

    @property
    def balance(self) -> pd.DataFrame:
        """X less Y in each given column, `before` and `after` the adjustment, in standard
        deviations of a row. Without `given` it has no rows."""
        if self.imbalance is None:
            return pd.DataFrame(columns=["before", "after"], dtype=float).rename_axis("column")
        return self.imbalance.table()

    @property
    def missing(self) -> Missing:
        """Whether gaps were refused, or kept."""
        return self.compared.rows.missing

    def summary(self, prob: float = 0.9, *, joint: bool = False) -> pd.DataFrame:
        """`table`, at any probability.

        Parameters
        ----------
        prob : float
            The probability of the intervals.
        joint : bool
            Whether all the intervals hold at once with that probability.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> diff = bk.contrast(*np.random.default_rng(0).normal(size=(2, 50, 8)))
        >>> bool((diff.summary(joint=True)["upper"] > diff.table["upper"]).all())
        True
        """
        prob, (x, y) = check_probability(prob), self.estimates.means
        if check_flag(joint, "joint"):
            prob = self.estimates.joint_prob(prob, self.compared.seed)
        table = self.estimates.table(prob).assign(x=x, y=y)[["x", "y", *FIELDS]]
        return table.set_axis(self.quantities.index)

    def expect(self, f: Function | None = None, *, prob: float = 0.9) -> Any:
        """E f(X) − E f(Y).

        Parameters
        ----------
        f : function, optional
            It gets all rows at once, and gives a number, a truth value or a row of them for each.
            By default the answer is that of `table`.
        prob : float
            The probability of the interval.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            `estimate`, `lower` and `upper`; in a row for each, if f gives several numbers.

        Examples
        --------
        >>> diff = bk.contrast(np.arange(40.0), np.arange(20.0))
        >>> float(diff.expect(lambda x: x >= 20)["estimate"].round(6))
        0.5
        """
        if f is None:
            return self.summary(prob)[FIELDS]
        prob, means = check_probability(prob), plain_atom_means(Atoms.of(self.compared.rows), f)
        return presented(self.compared.estimates(means).table(prob), means)

    def quantile(self, q: Any, column: Name | None = None, *, prob: float = 0.9) -> Any:
        """X's quantile less Y's. An end that the rows are too few to place is infinite.

        Parameters
        ----------
        q : float or list of floats
            From 0 to 1.
        column : str or int, optional
            By default, every numeric column.
        prob : float
            The probability of the intervals.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            `estimate`, `lower` and `upper`; in a row for each, of several columns or levels.

        Examples
        --------
        >>> float(bk.contrast(np.arange(41.0) * 2, np.arange(41.0)).quantile(0.5)["estimate"])
        20.0
        """
        compared, prob = self.compared, check_probability(prob)
        request = QuantileRequest.read(compared.rows, q, column)
        levels, values = (
            np.atleast_1d(request.levels),
            compared.rows.values / units_of(compared.rows),
        )
        found = [
            quantile_differences(own, compared.weights(own), levels, prob, compared.estimates)
            for own in values.T[request.columns]
        ]
        names = pd.Index([compared.rows.names[j] for j in request.columns], tupleize_cols=False)
        index = pd.MultiIndex.from_product([names, levels], names=["column", "q"])
        table = pd.DataFrame(np.vstack(found), index, FIELDS)
        if len(names) > 1:
            return table if request.levels.ndim else table.droplevel("q")
        return table.droplevel("column") if request.levels.ndim else table.iloc[0].rename(None)

    def equivalent(self, margins: Any, *, prob: float = 0.95) -> pd.Series:
        """Whether each difference is shown to lie within ± its margin, as a large p-value is not.

        These are the two one-sided tests of Schuirmann (1987). False means "not shown".

        Parameters
        ----------
        margins : dict, or one number for all the columns
            By column, or by row of `table`. A column of categories passes if all its shares do.
        prob : float
            One less the chance of passing a difference that is at its margin.

        Returns
        -------
        pandas.Series of bool

        Examples
        --------
        >>> X, Y = ({"price": own} for own in np.random.default_rng(0).normal(size=(2, 400)))
        >>> [bk.contrast(X, Y).equivalent({"price": each}).item() for each in (0.5, 0.05)]
        [True, False]
        """
        if not check_probability(prob) > 0.5:
            raise InputError(f"prob is {prob!r}. Pass a number above 0.5, such as 0.95.")
        rows, quantities = self.compared.rows, self.quantities
        reach = self.summary(2 * prob - 1)[["lower", "upper"]].abs().to_numpy().max(axis=1)
        if not isinstance(margins, Mapping | pd.Series):
            margins = dict.fromkeys(rows.names, margins)
        found = {}
        for name, margin in margins.items():
            own = np.array([each == as_name(name) for each in quantities.names])
            if not own.any() and as_name(name) in rows.names:
                own = quantities.column == rows.names.index(as_name(name))
            if not own.any():
                raise InputError(f"margins has {name!r}, but the columns are {rows.names}.")
            if isinstance(margin, timedelta | np.timedelta64):
                margin = pd.Timedelta(margin) / pd.Timedelta(days=1)
            found[name] = bool((reach[own] < check_positive(margin, f"margins[{name!r}]")).all())
        index = pd.Index(list(found), name="column", tupleize_cols=False)
        return pd.Series(list(found.values()), index, bool, name="equivalent")

    def to_arviz(self) -> Any:
        """Joint draws of the table's `difference`, whose quantiles are its intervals.

        Returns
        -------
        xarray.DataTree, or arviz.InferenceData under ArviZ 0.x

        Examples
        --------
        >>> bk.contrast([1.0, 2, 4], [0.0, 1, 1]).to_arviz().posterior["difference"].dims
        ('chain', 'draw', 'column')
        """
        levels = ndtr(self.estimates.normal_draws(_CHAINS * _DRAWS, self.compared.seed))
        draws = self.estimates.quantiles(levels).reshape(_CHAINS, _DRAWS, -1)
        coords = {"column": list(map(str, self.quantities.names))}
        groups = {"posterior": {"difference": draws}}
        return arviz_adapter.from_groups(groups, coords, {"difference": ["column"]})

    def plot(
        self, ax: "Axes | None" = None, *, column: Name | None = None, prob: float = 0.9
    ) -> "Axes":
        """Draw the table's differences; or, for one numeric `column`, those of its quantiles.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.
        column : str or int, optional
        prob : float
            The probability of the intervals.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> bk.contrast(np.arange(41.0) * 2, np.arange(41.0)).plot(column=0).get_xlabel()
        'quantile'
        """
        if column is not None:
            table = self.quantile(_LEVELS_PLOTTED, column, prob=prob)
            return shift_plots.quantiles(ax, table, column, prob)
        found = self.estimates
        spreads = np.sqrt(np.mean(found.deviations**2 * found.rows, axis=0))
        return shift_plots.differences(ax, self.summary(prob), spreads, prob)

    def _lines(self) -> list[str]:
        table = self.table.to_string(
            float_format="{:.4g}".format, max_rows=_ROWS_PRINTED, index_names=False
        )
        return [
            f"Contrast of {self.notes[0]}, with 90% intervals",
            *table.splitlines(),
            *self.notes[1:],
            *([] if self.imbalance is None else [self.imbalance.in_words()]),
        ]
