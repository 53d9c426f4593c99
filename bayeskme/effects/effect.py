"""What the results of `bk.mmd` and `bk.hsic` have in common."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from bayeskme.data.options import (
    check_flag,
    check_positive,
    check_probability,
)
from bayeskme.data.reading import Missing
from bayeskme.data.record import Record
from bayeskme.data.sample import Name, Sample
from bayeskme.effects import columns
from bayeskme.effects.measures import Measure
from bayeskme.effects.separation import held_out_auc
from bayeskme.effects.witness import Witness
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.embedding import Embedding, approximation_note
from bayeskme.embedding.fit_report import FitReport
from bayeskme.embedding.spread import Spread
from bayeskme.errors import InputError
from bayeskme.evidence.design import Design
from bayeskme.gram.matrices import TiledGram
from bayeskme.kernels.base import Kernel
from bayeskme.report import arviz_adapter, discrepancy_plots
from bayeskme.report.convergence import convergence
from bayeskme.storage.archive import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class EffectPosterior(Record):
    """Draws of the squared effect, (chains, draws), and the witness's spread and fit.

    `sampler` holds the statistics of the NUTS run that made `draws`, if one did.
    """

    draws: np.ndarray
    sampler: dict[str, np.ndarray]
    spread: Spread
    report: FitReport
    seed: int

    @cached_property
    def diagnostics(self) -> dict[str, float]:
        """R-hat, bulk ESS and divergences of the draws; empty if NUTS did not make them."""
        if not self.sampler:
            return {}
        divergences = int(self.sampler["diverging"].sum())
        return convergence(self.draws) | {"divergences": divergences}


@dataclass(frozen=True, eq=False, repr=False)
class Effect(Result):
    """A squared distance θ = ‖δ‖² between embeddings, with its uncertainty.

    Attributes
    ----------
    estimate : float
        `unbiased`, but never below zero. For other estimators than the Bayesian ones, the squared
        norm of their own fit.
    unbiased : float or None
        The U-statistic, or its form under weights and designs. `None` if the rows are too few.
    plugin : float
        The squared norm of the plain estimate of δ, which is too large by about `noise`.
    noise : float
        The plain estimate's squared error. It includes the square of `approximation_error`.
    approximation_error : float
        Zero, except on the low-rank path.

    Examples
    --------
    >>> effect = bk.mmd(np.linspace(0, 2, 30), np.linspace(1, 3, 30))
    >>> effect.estimate < effect.plugin
    True
    """

    estimate: float
    unbiased: float | None
    plugin: float
    noise: float
    baseline: float
    estimator: str
    posterior: EffectPosterior | None
    # The witness function; and the rows, which for sketches are subsamples.
    atoms: Atoms
    coefficients: np.ndarray
    x: Sample
    y: Sample
    approximation_error: float = field(default=0.0, kw_only=True)
    weights: np.ndarray | None = field(default=None, kw_only=True)
    design: Design | None = field(default=None, kw_only=True)

    measure: ClassVar[str]
    variable: ClassVar[str]
    axis_label: ClassVar[str]
    question: ClassVar[type[Measure]]

    @property
    def missing(self) -> Missing:
        """The option as given: "keep" if gaps were read as values of their own."""
        return self.x.missing

    @property
    def normalized(self) -> float:
        """`estimate` from 0 to 1, to be read like R². Under linear kernels it estimates R²."""
        return float(self.question.normalized(self.estimate, self.baseline))

    @cached_property
    def auc(self) -> float | None:
        """How well the witness sorts rows that it has not seen: 0.5 by chance, and 1 without fail.

        For MMD it is the chance that the witness is higher at a row of X than at one of Y. For HSIC
        it is the chance that it is higher at a true pair than at a mismatched one. It comes from
        five folds of at most 1,200 rows, and is `None` if the rows are too few.
        """
        return held_out_auc(*self._whole()) if self.unbiased is not None else None

    @cached_property
    def largest_column(self) -> tuple[Name, float] | None:
        """The name and the normalised effect of the column that shows most on its own.

        `None` if there is one column only, or too few rows. The largest of many noisy values is too
        large, so see `by_column` for p-values that allow for that.
        """
        measure, gram = self._whole()
        has_choice = len(columns.columns_read(gram)) > 1 and self.unbiased is not None
        return columns.largest_column(measure, gram) if has_choice else None

    def interval(self, prob: float = 0.9, *, normalized: bool = False) -> tuple[float, float]:
        """The equal-tailed credible interval, extended if need be to contain the estimate.

        Parameters
        ----------
        prob : float
            Its probability.
        normalized : bool
            Whether to give it on the scale of `normalized`.

        Returns
        -------
        lower, upper : float

        Examples
        --------
        >>> effect = bk.mmd(np.linspace(0, 2, 30), np.linspace(1, 3, 30))
        >>> np.round(effect.interval(normalized=True), 1)
        array([0.1, 0.3])
        """
        tail = (1 - check_probability(prob)) / 2
        lower, upper = np.quantile(self._draws(normalized), [tail, 1 - tail])
        estimate = self.normalized if normalized else self.estimate
        return float(min(lower, estimate)), float(max(upper, estimate))

    def prob_greater(self, threshold: float, *, normalized: bool = False) -> float:
        """P(θ > threshold). A small one shows that the effect is minor.

        An effect of exactly zero has a small prior weight, so this is no test of that.

        Parameters
        ----------
        threshold : float
            Zero or more.
        normalized : bool
            Whether the threshold is on the scale of `normalized`.

        Returns
        -------
        float

        Examples
        --------
        >>> effect = bk.mmd(np.linspace(0, 2, 30), np.linspace(1, 3, 30))
        >>> effect.prob_greater(0.5, normalized=True)
        0.0
        """
        threshold = check_positive(threshold, "threshold", or_zero=True)
        if normalized and threshold > 1:
            raise InputError(
                f"threshold is {threshold:g}, but a normalized effect runs from 0 to 1. Pass a "
                "share, such as 0.05 for 5%."
            )
        return float(np.mean(self._draws(normalized) > threshold))

    @cached_property
    def witness(self) -> Embedding:
        """The function whose squared norm is the effect: a `Posterior`, for Bayesian estimators."""
        fit, kernel, error = self.posterior, self._witness_kernel(), self.approximation_error
        if fit is None:
            return Embedding(kernel, self.atoms, self.coefficients, approximation_error=error)
        factor, noise = (fit.report.bands[name][0] for name in ("factor", "noise"))
        return Witness(
            kernel=kernel,
            atoms=self.atoms,
            coefficients=self.coefficients,
            spread=fit.spread,
            report=fit.report,
            plain_coefficients=fit.spread.frame @ fit.spread.directions[:, 0],
            centre_coefficients=np.zeros(len(self.atoms)),
            seed=fit.seed,
            risk=float(factor * noise) if factor < 1 else 0.0,  # Only shrinking lowers the height.
            approximation_error=error,
        )

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """The effect and its normalised form, each with its interval.

        Parameters
        ----------
        prob : float
            The intervals' probability.

        Returns
        -------
        pandas.DataFrame
            `estimate`, `lower` and `upper`; after NUTS also `r_hat`, `ess_bulk` and `divergences`.

        Examples
        --------
        >>> effect = bk.mmd(np.linspace(0, 2, 30), np.linspace(1, 3, 30))
        >>> list(effect.summary().index)
        ['mmd_squared', 'normalized']
        """
        rows = {}
        for name, normalized in ((self.variable, False), ("normalized", True)):
            lower, upper = self.interval(prob, normalized=normalized)
            estimate = self.normalized if normalized else self.estimate
            rows[name] = {"estimate": estimate, "lower": lower, "upper": upper} | self._diagnostics
        return pd.DataFrame.from_dict(rows, orient="index")

    def to_arviz(self) -> Any:
        """Draws of the effect and of its normalised form.

        Returns
        -------
        InferenceData or DataTree
            Whichever the installed ArviZ uses.

        Examples
        --------
        >>> effect = bk.mmd(np.linspace(0, 2, 30), np.linspace(1, 3, 30))
        >>> effect.to_arviz().posterior["normalized"].shape
        (4, 1000)
        """
        values = {name: getattr(self, name) for name in ("estimate", "unbiased", "plugin", "noise")}
        groups = {
            "posterior": {self.variable: self._draws(False), "normalized": self._draws(True)},
            "sample_stats": self._fit().sampler,
            "constant_data": {name: np.array(value) for name, value in values.items()},
        }
        return arviz_adapter.from_groups(groups, {}, {})

    def plot(self, ax: "Axes | None" = None, *, prob: float = 0.9) -> "Axes":
        """Draw the posterior of the effect, beside the unbiased and plug-in values.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            By default those of a new figure.
        prob : float
            The shaded interval's probability.

        Returns
        -------
        matplotlib Axes

        Examples
        --------
        >>> effect = bk.mmd(np.linspace(0, 2, 30), np.linspace(1, 3, 30))
        >>> effect.plot().get_xlabel()
        'size of the difference (MMD²; 0 is none)'
        """
        values = {"estimate": self.estimate, "unbiased": self.unbiased, "plug-in": self.plugin}
        marks = {name: value for name, value in values.items() if value is not None}
        if self.posterior is None:
            return discrepancy_plots.effect(ax, self.axis_label, marks)
        draws, interval = self.posterior.draws.ravel(), self.interval(prob)
        return discrepancy_plots.effect(ax, self.axis_label, marks, (draws, interval, prob))

    def _whole(self) -> tuple[Measure, TiledGram]:
        """The question, and the matrix of the columns that the printed summary looks among."""
        raise NotImplementedError

    def _design_of(self, rows: int) -> Design:
        """As a test would have it. With `given`, `weights` hold the adjustment too."""
        design = self.design or Design.plain(rows)
        return design if design.given is not None else replace(design, weights=self.weights)

    def _witness_kernel(self) -> Kernel:
        raise NotImplementedError

    def _fit(self) -> EffectPosterior:
        if self.posterior is None:
            raise InputError(
                f"This effect was estimated by {self.estimator}, which gives only a point value. "
                "Use estimator='empirical_bayes' or 'bayes'."
            )
        return self.posterior

    def _draws(self, normalized: bool) -> np.ndarray:
        draws, is_scaled = self._fit().draws, check_flag(normalized, "normalized")
        return self.question.normalized(draws, self.baseline) if is_scaled else draws

    @property
    def _seed(self) -> int:
        return 0 if self.posterior is None else self.posterior.seed

    @property
    def _diagnostics(self) -> dict[str, float]:
        return {} if self.posterior is None else self.posterior.diagnostics

    def _summary(self, subject: str, kernels: dict[str, Kernel]) -> list[str]:
        lines = [f"{self.measure} {subject}, by {self.estimator}"]
        design = self._design_of(0)
        allowances = ["weights"] * (design.weights is not None) + [
            design.words
        ] * design.is_restricted
        allowances += [] if design.given is None else [", ".join(map(repr, design.given.names))]
        if allowances:
            lines.append(f"allowing for: {' and '.join(allowances)}")
        shown = (
            ("estimate", self.estimate, ".4g"),
            ("normalized (0 to 1)", self.normalized, ".2g"),
        )
        for normalized, (name, value, style) in enumerate(shown):
            lines.append(f"{name}: {value:{style}}")
            if self.posterior is not None:
                lower, upper = self.interval(normalized=bool(normalized))
                lines[-1] += f", 90% interval {lower:{style}} to {upper:{style}}"
        if self.largest_column is not None:
            column, own = self.largest_column
            lines.append(f"largest effect of one column alone: {column!r}, normalized {own:.2g}")
        if self.auc is not None:
            lines.append(f"held-out AUC (0.5 is chance, 1 is perfect): {self.auc:.2f}")
        unbiased = "needs more rows" if self.unbiased is None else f"{self.unbiased:.4g}"
        lines.append(f"unbiased: {unbiased}; plug-in: {self.plugin:.4g}; noise: {self.noise:.4g}")
        lines += [f"{name}: {kernel!r}" for name, kernel in kernels.items()]
        if self._diagnostics:
            sampler = (
                "Sampler: R-hat {r_hat:.3f}, bulk ESS {ess_bulk:.0f}, {divergences} divergences."
            )
            lines.append(sampler.format(**self._diagnostics))
        return lines + approximation_note(self.approximation_error)
