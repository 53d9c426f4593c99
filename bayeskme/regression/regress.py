"""The entry point: from a formula and a table to a fitted mixed model."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayeskme.bands.model import BandModel
from bayeskme.compute.underflow import allowing_underflow
from bayeskme.data.options import Seed
from bayeskme.data.reading import check_missing
from bayeskme.data.sample import Missing
from bayeskme.errors import InputError
from bayeskme.estimators.base import Estimator
from bayeskme.estimators.named import read_estimator
from bayeskme.evidence.null import Null
from bayeskme.gram.matrices import HeldGram, bind
from bayeskme.gram.nystrom import check_rank
from bayeskme.kernels.base import Kernel
from bayeskme.mixed.equations import Factor, Sums
from bayeskme.mixed.frame import Frame
from bayeskme.mixed.model import MixedModel
from bayeskme.regression.predictors import Census
from bayeskme.regression.result import Regression
from bayeskme.regression.table import Rows, Table
from bayeskme.regression.terms import Terms
from bayeskme.regression.testing import tests_of
from bayeskme.regression.variation import LeastSquares, variance_draws
from bayeskme.report.progress import progress_bar

_MOST_ROWS_EXACT = 4096


@allowing_underflow
def regress(
    formula: str,
    data: Any,
    *,
    outcome: Any = None,
    distances: Any = None,
    kernel: Kernel | None = None,
    estimator: str | Estimator = "empirical_bayes",
    weights: Any = None,
    rank: int | None = None,
    permutations: int = 999,
    missing: Missing = "raise",
    seed: Seed = 0,
    progress: bool | None = None,
) -> Regression:
    """A mixed model of the whole distribution of some outcomes.

    Each row's feature k(y, ·) is a sum of the terms' effects and noise. Every term is shrunk, by a
    Gaussian-measure prior whose variance is inferred in each band of the kernel's eigenbasis.

    Parameters
    ----------
    formula : str
        In lme4's notation, as in "size + glow ~ drug * sex + bs(age) + (1 | litter/animal)". A
        left side of "." is every other column. `(1 | g)` says that g's levels are a sample: they
        are the replicates in tests, and new ones can be predicted.
    data : data frame or Dask frame
        With the formula's columns.
    outcome : array or data frame, optional
        The outcomes, row for row, if the formula has no left side.
    distances : array, optional
        In their place, the distances between the rows: a square matrix, or what `pdist` gives.
    kernel : Kernel, optional
        On the outcomes. By default one is chosen, and the tests try many.
    estimator : "empirical_bayes", "bayes" or bk.Bayes
        The second samples the variance components by NUTS, and `bk.Bayes(prior=...)` replaces
        their prior.
    weights : column name or array, optional
        A non-negative weight for each row, such as a survey's.
    rank : int, optional
        The most directions of the kernel that are modelled one by one; by default 256.
    permutations : int
        For each term's test.
    missing : "raise" or "keep"
        With "keep", a gap in an outcome or a factor is a value of its own.
    seed : int, numpy.random.Generator or JAX key
    progress : bool, optional
        Whether to show a progress bar. By default it appears in long fits.

    Returns
    -------
    Regression

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> cells = pd.DataFrame({"animal": np.repeat(range(12), 10), "drug": [*"a" * 60, *"b" * 60]})
    >>> animals = rng.normal(size=12) + np.repeat([0, 4], 6)
    >>> cells["size"] = animals.repeat(10) + rng.normal(size=120)
    >>> fit = bk.regress("size ~ drug + (1 | animal)", cells)
    >>> fit.table["unit"].to_dict()
    {'drug': 'animal', '1 | animal': 'row'}
    >>> fit.test("drug").pvalue < 0.01
    True
    """
    band_model, rank = _band_model(estimator), check_rank(rank)
    null = Null.read(permutations, seed, False, "")
    table = Table.read(
        formula, data, outcome, distances, kernel, weights, check_missing(missing), null.seed
    )
    with progress_bar(4, "Fitting terms", progress) as bar:
        rows, marked = table.rows, table.formula.factors
        factors = [
            j
            for j, own in enumerate(rows.predictors.columns)
            if own.name in marked or not own.is_numeric
        ]
        census = table.fold(partial(Census.of, factors))
        terms, sizes = (
            Terms.of(table.formula, census, factors, table.pilot(null.seed)),
            census.cells["rows"].to_numpy(),
        )
        frame = Frame.of(table.kernel, rows.outcomes, rows.weights, rank, null.seed)
        totals = table.fold(partial(_Totals.of, frame, terms))
        terms, sums = (
            replace(terms, means=totals.columns / totals.columns[0]),
            totals.sums.coded(terms.coding),
        )
        plain = LeastSquares(terms, sums.gram)
        dof = plain.degrees_of_freedom(int(sizes.sum()))
        bar.update()
        tests, units = zip(
            *tests_of(table, terms, sizes, dof, kernel is not None, null), strict=True
        )
        bar.update(2)
        finest = None if terms.finest is None else terms.columns_of(terms.finest)
        mass = sums.gram.diagonal() / terms.layout.weight
        effective = float(mass[terms.layout.intercept] if finest is None else mass[finest].sum())
        model = MixedModel.fit(
            frame, terms.layout, sums, effective, terms.names, finest, band_model, null.seed
        )
        shares = _plain_shares(table, terms, frame, sums, plain, dof / (sizes.sum() - 1))
        variances, draws = variance_draws(model, terms, sums)
    return Regression(
        formula, terms, model, rows, int(sizes.sum()), dof, shares, variances, draws, tests, units
    )


def _band_model(estimator: Any) -> BandModel:
    found = read_estimator(estimator).band_model
    if found is None:
        raise InputError(
            f"estimator is {estimator!r}, but a mixed model is fitted by 'empirical_bayes', "
            "'bayes' or bk.Bayes(...)."
        )
    found.refuse_options(["reference", "band_ratio", "noise"], "a mixed model")
    return found


@dataclass(frozen=True)
class _Totals:
    """The `sums` of the raw columns, and those `columns`' sums under the user's own weights."""

    sums: Sums
    columns: np.ndarray

    @classmethod
    def of(cls, frame: Frame, terms: Terms, rows: Rows, part: int) -> "_Totals":
        raw = terms.raw(rows.predictors.values)
        return cls(Sums.of(frame, rows.outcomes, raw, terms.weights(rows)), rows.weights @ raw)

    def __add__(self, other: "_Totals") -> "_Totals":
        return _Totals(self.sums + other.sums, self.columns + other.columns)


def _plain_shares(
    table: Table, terms: Terms, frame: Frame, sums: Sums, plain: LeastSquares, by_chance: np.ndarray
) -> np.ndarray:
    """Marginal R² (Anderson 2001). For many rows, what the features leave counts as noise."""
    rows, intercept = table.rows, terms.layout.intercept
    if table.source is not None or (len(rows) > _MOST_ROWS_EXACT and table.gower is None):

        def explained(factor: Factor) -> float:
            return float(np.sum(factor.effects(sums.cross) * (sums.cross @ frame.metric)))

        total = np.sum(sums.squares * frame.metric) - explained(plain.factor([])) + sums.tail
        return (plain.marginal(explained) + by_chance * sums.tail) / total
    own = np.asarray(rows.positions)
    gram = (
        bind(table.kernel, rows.outcomes).centred()
        if table.gower is None
        else HeldGram(table.gower[np.ix_(own, own)])
    )
    weights = terms.weights(rows)
    design = (terms.raw(rows.predictors.values) * weights[:, None]).tocsr()
    products = terms.coding.T @ (terms.coding.T @ gram.inner(design)).T
    total = weights @ gram.diagonal() - products[intercept, intercept] / weights.sum()
    return np.maximum(plain.marginal(lambda factor: np.trace(factor.effects(products))), 0) / (
        total + 1e-300
    )
