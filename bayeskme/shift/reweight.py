"""`reweight`: carrying a source sample over to a target, whose covariates or classes have moved."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeskme.compute import blas
from bayeskme.compute.underflow import allowing_underflow
from bayeskme.data.grouping import read_labels, split_off
from bayeskme.data.options import Seed, as_seed, check_probability
from bayeskme.data.partitions import is_dask
from bayeskme.data.reading import NO_HINTS, read
from bayeskme.data.sample import Missing
from bayeskme.data.sources import Survey
from bayeskme.data.tables import check_aligned, count_rows, index_of
from bayeskme.data.weights import effective_size
from bayeskme.effects.unusual_rows import row_labels
from bayeskme.embedding.expectation import AtomMeans
from bayeskme.errors import InputError, warn
from bayeskme.evidence.columns import CLEAR
from bayeskme.evidence.design import summing
from bayeskme.hypothesis.comparing import mmd_test
from bayeskme.hypothesis.reading import DesignOptions, Samples, read_two_samples
from bayeskme.hypothesis.result import MMDTest
from bayeskme.report import shift_plots
from bayeskme.shift.balancing import Outside
from bayeskme.shift.cross_fitting import FOLDS, CrossFit
from bayeskme.shift.intervals import Estimates
from bayeskme.shift.populations import LEAST_OVERLAP, Pooled
from bayeskme.shift.quantities import Balance, Quantities
from bayeskme.shift.shares import Shares
from bayeskme.shift.sides import Carried, Side, estimates_of
from bayeskme.storage.archive import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROWS_FROM_DASK = 100_000
_REFUTED = 0.002
_NAMES = "source", "target"


@allowing_underflow
def reweight(
    source: Any,
    target: Any,
    *,
    labels: Any = None,
    weights: Any = None,
    clusters: Any = None,
    missing: Missing = "raise",
    seed: Seed = 0,
) -> "Shift":
    """Weigh the rows of `source` so that they stand for those of `target`.

    Without `labels`, the covariates have moved, and whatever follows from them has not. The weights
    match the two embeddings as far as their difference stands out from its noise. With `labels`,
    the classes' shares have moved, and each class is as it was.

    Parameters
    ----------
    source, target : array or data frame
        Two samples with the same columns. A Dask target is represented by 100,000 random rows.
    labels : column name, or one label for each row of source, optional
        Each class needs five rows.
    weights, clusters
        As in `bk.mmd_test`.
    missing : {"raise", "keep"}
        Whether a gap is refused, or is a value of its own.
    seed : int, NumPy generator or JAX key

    Returns
    -------
    Shift

    Examples
    --------
    >>> source, target = list("ab" * 100), list("aaab" * 50)
    >>> bk.reweight(source, target).weights[:2].round(1).tolist()
    [1.5, 0.5]
    """
    seed, options, whole = as_seed(seed), DesignOptions(weights, clusters=clusters), source
    if is_dask(source):
        raise InputError("source is on Dask, but each of its rows gets a weight. Call .compute().")
    if is_dask(target):
        if options.used:
            raise InputError(
                f"{options.used[0]} needs the target in memory. Call .compute() on it."
            )
        target = Survey.of({"target": target}, NO_HINTS, _ROWS_FROM_DASK, seed, None, missing).pilot
    if labels is not None:
        source, labels, _ = split_off(source, labels, "source", option="labels")
    samples = read_two_samples(source, target, None, options, missing, _NAMES)
    count, size = count_rows(whole), samples.sizes[0]
    kept = np.arange(size) if samples.positions is None else samples.positions[:size]
    with blas.one_thread(len(samples.rows) <= 4096):
        if labels is None:
            pooled, shares, test = _pooled(samples, None, seed), None, None
            outside = pooled.outside(0, pooled.own[1])
            _check_overlap(outside)
            found = pooled.balancing(0, pooled.own[1], outside)
        else:
            classes, label = _read_classes(labels, whole, kept, samples)
            pooled = _pooled(samples, label, seed)
            outside, shares = (
                pooled.outside(0, pooled.own[1]),
                Shares.of(pooled, classes, label, seed),
            )
            found = pooled.own[0] * np.pad(shares.ratios[label], (0, samples.sizes[1]))
            test = mmd_test(
                samples.x,
                samples.y,
                weights=(found[:size], pooled.own[1, size:]),
                clusters=None if samples.design.moves_rows else samples.design.unit,
                missing=missing,
                seed=seed,
                progress=False,
            )
    balance = Balance.of(samples.rows, pooled.own, np.array([found, pooled.own[1]]), "source")
    index = index_of(whole)
    index_names = () if index is None else tuple(None if x is None else str(x) for x in index.names)
    labelled = row_labels(whole, np.arange(count)), index_names, index is not None
    shift = Shift(samples, found[:size], *labelled, outside, balance, shares, test, seed)
    if labels is None:
        # Only a shift that was loaded needs to make its features again.
        vars(shift)["_covariates"] = pooled
    return shift


def _pooled(samples: Samples, label: np.ndarray | None, seed: int) -> Pooled:
    side, weights = samples.sample, samples.design.row_weights
    own = (side == np.arange(2)[:, None]) * weights / np.bincount(side, weights)[side]
    kind = side if label is None else np.pad(label + 1, (0, samples.sizes[1]))
    return Pooled.of(samples.rows, own, samples.design.unit, kind, (*_NAMES, "source"), seed)


def _check_overlap(outside: Outside) -> None:
    if outside.share > 1 - LEAST_OVERLAP:
        raise InputError(
            f"target: {outside.share:.0%} of its rows are unlike any of source, "
            f"{outside.in_words()}, so no weights can stand for them. Drop a column that only "
            "tells the two apart, such as a date, or keep the rows where both overlap."
        )


def _read_classes(
    labels: Any, source: Any, kept: np.ndarray, samples: Samples
) -> tuple[tuple[Any, ...], np.ndarray]:
    classes, label = read_labels(labels, source, count_rows(source), "labels")
    if len(classes) < 2:
        raise InputError(f"labels has only the class {classes[0]!r}. Pass two or more.")
    label, unit = label[kept], samples.design.unit[: len(kept)]
    units = np.bincount(np.unique(np.c_[label, unit], axis=0)[:, 0], minlength=len(classes))
    if units.min() < FOLDS:
        raise InputError(
            f"labels gives the class {classes[units.argmin()]!r} {units.min()} row(s) or "
            f"cluster(s), but each needs at least {FOLDS}. Merge the rare classes. For a numeric "
            "outcome, pass ranges of it."
        )
    return tuple(classes), label


@dataclass(frozen=True, eq=False, repr=False)
class Shift(Result):
    """The result of `bk.reweight`.

    Attributes
    ----------
    test : MMDTest or None
        With `labels`, the test of the reweighted source against the target. Its `by_column()` says
        what new shares leave unexplained.

    Examples
    --------
    >>> source, target = np.random.default_rng(0).normal(size=(2, 300)) + [[0], [0.5]]
    >>> shift = bk.reweight(source, target)
    >>> bool(abs(shift.balance["after"].item()) < 0.2 < abs(shift.balance["before"].item()))
    True
    """

    samples: Samples
    # Of the source's rows that have any weight of their own. They sum to one.
    balancing: np.ndarray
    index_labels: np.ndarray
    index_names: tuple[str | None, ...]
    is_indexed: bool
    outside: Outside
    imbalance: Balance
    classes: Shares | None
    test: MMDTest | None
    seed: int

    @property
    def weights(self) -> pd.Series:
        """One for each source row, under its index: non-negative, with a mean of one."""
        found = np.zeros(len(self.index_labels))
        found[self._kept] = self.balancing * len(found)
        index = pd.Index(self.index_labels.tolist() if self.index_names[1:] else self.index_labels)
        return pd.Series(found, index.set_names(self.index_names or [None]), name="weight")

    @property
    def effective_rows(self) -> float:
        """How many rows of equal weight the weighted source is worth."""
        return effective_size(self.balancing)

    @property
    def overlap(self) -> float:
        """The share of the target's rows that the source has rows like."""
        return 1 - self.outside.share

    @property
    def balance(self) -> pd.DataFrame:
        """Source less target in each column, `before` and `after` weighting, in standard deviations
        of a row."""
        return self.imbalance.table()

    @property
    def shares(self) -> pd.DataFrame:
        """By class, its share of the `source`, and its `estimate` among the target's rows, which is
        between `lower` and `upper` with probability 0.9."""
        return self.summary()

    @property
    def pvalue(self) -> float:
        """Of the claim that new shares of the classes explain the whole shift."""
        self._classes("pvalue")
        assert self.test is not None
        return self.test.pvalue

    @property
    def missing(self) -> Missing:
        """Whether gaps were refused, or kept."""
        return self.samples.rows.missing

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """`shares`, at any probability.

        Parameters
        ----------
        prob : float
            The probability of the intervals.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> rows = np.random.default_rng(0).normal(size=200) + np.repeat([0, 9], 100)
        >>> shift = bk.reweight(rows[::2], rows[51::2], labels=rows[::2] > 4)
        >>> shift.summary(0.5)["estimate"].round(1).to_dict()
        {False: 0.3, True: 0.7}
        """
        table = self._classes("shares").table(check_probability(prob), self.outside.share)
        self._warn_if_unexplained()
        return table

    def expect(self, values: Any, *, prob: float = 0.9) -> Any:
        """The target's mean of what only the source has, such as a model's errors.

        It is a regression's mean in the target, corrected by the weighted residuals. The interval
        holds for the target's own rows and for their population, and allows for those outside.

        Parameters
        ----------
        values : array, series or data frame
            A number, a truth value or a category for each row of source. A model's errors must be
            on rows that it was not trained on.
        prob : float
            The probability of the interval.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            `estimate`, `lower` and `upper`; in a row for each, of several columns or categories.

        Examples
        --------
        >>> source, target = np.array(list("ab" * 100)), list("aaab" * 50)
        >>> float(bk.reweight(source, target).expect(source == "a")["estimate"].round(2))
        0.75
        """
        prob, rows = check_probability(prob), read(values, "values", missing=self.missing)
        if len(rows) != len(self.index_labels):
            raise InputError(
                f"values has {len(rows)} rows, but source has {len(self.index_labels)}. Pass one "
                "for each."
            )
        if self.is_indexed:
            check_aligned("values", values, "source", self.weights)
        quantities, means = Quantities.of(rows.take(self._kept), "values")
        if self.classes is not None:
            table = self.classes.estimates(means, self.outside.share).table(prob)
            self._warn_if_unexplained()
        else:
            table = self._carried(means).table(prob)
        if rows.layout == "vector" and len(table) == 1:
            return table.iloc[0].rename(None)
        return table.set_axis(quantities.index)

    def plot(self, ax: "Axes | None" = None, *, prob: float = 0.9) -> "Axes":
        """Draw the balance before and after; or, with `labels`, the classes' shares.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.
        prob : float
            The probability of the shares' intervals.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> bk.reweight(list("ab" * 100), list("aaab" * 50)).plot().get_xlabel()
        'source less target, in standard deviations'
        """
        if self.classes is None:
            return shift_plots.balance(ax, self.balance)
        return shift_plots.shares(ax, self.summary(prob), prob)

    def _lines(self) -> list[str]:
        source, target = self.samples.sizes
        lines = [
            f"Shift of the {'covariates' if self.classes is None else 'classes'}, from {source:,} "
            f"rows to {target:,}, which leaves {self.effective_rows:,.0f} effective rows"
        ]
        if self.classes is not None:
            shares = self.classes.table(0.9, self.outside.share)
            lines += shares.to_string(float_format="{:.3f}".format, max_rows=20).splitlines()
            verdict = "do not explain the shift, so distrust them" * (self.pvalue <= CLEAR)
            lines.append(
                f"new shares {verdict or 'could explain the shift'}: p = {self.pvalue:.3g}"
            )
        lines += [self.imbalance.in_words(), f"overlap: {self.overlap:.0%}"]
        if self.outside.share > 0.01:
            lines[-1] += f"; the rest is unlike the source {self.outside.in_words()}"
        return lines

    @property
    def _kept(self) -> np.ndarray:
        positions, size = self.samples.positions, self.samples.sizes[0]
        return np.arange(size) if positions is None else positions[:size]

    @cached_property
    def _covariates(self) -> Pooled:
        return _pooled(self.samples, None, self.seed)

    @cached_property
    def _fit(self) -> CrossFit:
        return self._covariates.fit(0)

    def _carried(self, means: AtomMeans) -> Estimates:
        size, added = self.samples.sizes
        with blas.one_thread(size + added <= 4096):
            pooled, fit, balancing = self._covariates, self._fit, np.pad(self.balancing, (0, added))
            means = means.take(np.pad(np.arange(size), (0, added)))
            mixture = fit.tuned(means.values, pooled.units(0))
            # The weights correct the regression only as far as their correction stands out.
            residuals = means.values - fit.predicted(means.values, mixture)
            terms = summing(pooled.unit, balancing - pooled.own[0]) @ residuals
            squares = np.mean(terms.sum(axis=0) ** 2 / (np.sum(terms**2, axis=0) + 1e-300))
            balancing += (pooled.own[0] - balancing) / max(squares, 1)
            carried = Carried(pooled.own[1], balancing, fit, mixture, self.outside.share, True)
            side = Side(pooled.own[0], pooled.unit, np.full(size + added, -1), carried)
            return estimates_of([side], means)

    def _warn_if_unexplained(self) -> None:
        if self.pvalue <= _REFUTED:
            warn(
                f"New shares of the classes do not explain this shift (p = {self.pvalue:.2g}), so "
                "these figures may be far off. test.by_column() says what else moved. If it was "
                "the covariates, leave out labels."
            )

    def _classes(self, wanted: str) -> Shares:
        if self.classes is None:
            raise InputError(
                f"{wanted} is about the classes' shares, but reweight was given no labels. Pass "
                "labels=, with the class of each row of source."
            )
        return self.classes
