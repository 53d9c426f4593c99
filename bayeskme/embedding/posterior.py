"""An estimated embedding together with its uncertainty. `draws.py` describes the distribution."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayeskme.data.options import Seed, as_seed, check_count, check_flag, check_probability
from bayeskme.data.sample import Name, Sample
from bayeskme.embedding import arviz_export
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.baseline_filters import baseline_filters
from bayeskme.embedding.draws import Height, fingerprint, whole_deviations
from bayeskme.embedding.embedding import Embedding, approximation_note
from bayeskme.embedding.estimate import Estimate
from bayeskme.embedding.fit_report import FitReport
from bayeskme.embedding.problem import Problem
from bayeskme.embedding.spread import Deviations, DrawSource, ListedDraws, read_draws
from bayeskme.embedding.uncertainty import DrawUncertainty
from bayeskme.errors import InputError
from bayeskme.gram.matrices import bind
from bayeskme.jax.kernel_mean import KernelMean, from_atoms
from bayeskme.kernels.base import Kernel
from bayeskme.report import plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROWS_PER_CHUNK = 2048
_ROWS_FOR_SIGN = 256


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Estimate):
    """A distribution over embeddings. As an `Embedding`, it is the estimate m.

    The estimate is its mean. `draws`, `sample_values`, `to_jax` and `to_arviz` sample it, and
    `interval`, `radius` and `band` are quantiles of one set of draws, fixed by the fit's seed.

    Get one from `bk.embed`, or from `Posterior.from_draws`.

    Examples
    --------
    >>> post = bk.embed(np.random.default_rng(0).normal(size=(20, 2)))
    >>> lower, upper = post.interval([[0.0, 0.0]])
    >>> bool(lower[0] < post([[0.0, 0.0]])[0] < upper[0])
    True
    """

    spread: DrawSource
    report: FitReport
    # Coefficients, on the same atoms, of the plain average and of the prior's centre.
    plain_coefficients: np.ndarray
    centre_coefficients: np.ndarray
    seed: int
    # The error in the height is sized by the expected loss, and by how far the estimate fell short
    # at held-out rows. Its shape is by default the estimate's.
    risk: float = field(default=0.0, kw_only=True)
    shortfall: float = field(default=0.0, kw_only=True)
    height_shape: np.ndarray | None = field(default=None, kw_only=True)

    # The spread gives up the share of the risk that the height takes, but keeps this much.
    least_spread: ClassVar[float] = 0.4
    shows_baselines: ClassVar[bool] = True  # Whether the shrinkage plot has James–Stein and RKME.

    @staticmethod
    def from_draws(points: Any, weights: Any, *, kernel: Kernel) -> "Posterior":
        """The posterior whose draws are Σᵢ wₜᵢ k(xᵢ, ·), for an estimator of your own.

        Its estimate is their mean, and its intervals and ball are their plain quantiles.

        Parameters
        ----------
        points : array or data frame
            One row for each xᵢ.
        weights : array of shape (draws, n)
            They may be signed, and are kept as given. A few hundred draws suit 90% intervals.
        kernel : Kernel
            A kernel whose bandwidths are filled in.

        Returns
        -------
        Posterior

        Examples
        --------
        >>> bootstrap = np.random.default_rng(0).dirichlet([1, 1], size=4000)
        >>> post = bk.Posterior.from_draws(["a", "b"], bootstrap, kernel=bk.kernels.Delta())
        >>> np.round(post.interval(["a"], prob=0.8), 1).ravel()
        array([0.1, 0.9])
        """
        plain = Embedding.from_points(points, kernel=kernel)
        draws = read_draws(weights, len(plain.atoms))
        mean = draws.mean(axis=0)
        spread = ListedDraws((draws - mean).T)
        return DrawnPosterior.of(plain.kernel, plain.atoms, mean, spread, method="given draws")

    @property
    def centre(self) -> Embedding:
        """The embedding μ₀ that the estimate was shrunk toward."""
        return self.with_coefficients(self.centre_coefficients)

    @property
    def shrinkage(self) -> pd.DataFrame:
        """A row for each band: eigenvalue, energy, noise, factor, and degrees of freedom."""
        return self.report.shrinkage_table()

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """The posterior of the hyperparameters, and of each band's factor f = s/(1 + s).

        Parameters
        ----------
        prob : float
            The probability between `lower` and `upper`.

        Returns
        -------
        pandas.DataFrame
            The mean, sd, lower and upper of each; after NUTS, also r_hat, ess_bulk and divergences.

        Examples
        --------
        >>> bk.embed([0.0, 1.0, 3.0, 4.0]).summary().index[:3].tolist()
        ['level', 'slope', 'factor[0]']
        """
        return self.report.summary_table(check_probability(prob))

    def draws(self, num: int, *, seed: Seed = 0) -> list[Embedding]:
        """Embeddings drawn from the posterior, to carry its uncertainty through any calculation.

        Posteriors of different rows get independent draws, even with the same seed.

        Parameters
        ----------
        num : int
            How many.
        seed : int, numpy.random.Generator or JAX key

        Returns
        -------
        list of Embedding

        Examples
        --------
        >>> post = bk.embed([0.0, 1.0, 3.0, 4.0])
        >>> [draw.distance(post) > 0 for draw in post.draws(2)]
        [True, True]
        """
        num, seed = check_count(num, "num"), as_seed(seed)
        generator = np.random.default_rng([seed, self.seed, self._fingerprint, 1])
        return self.drawn_embeddings(self.coefficient_draws(num, seed), generator)

    def sample_values(self, x: Any, num: int = 1000, *, seed: Seed = 0) -> np.ndarray:
        """Joint draws of μ(x): the values of `draws(num, seed=seed)`, without building them.

        Parameters
        ----------
        x : array or data frame
            m rows, with the columns of the data.
        num : int
            How many draws.
        seed : int, numpy.random.Generator or JAX key

        Returns
        -------
        numpy.ndarray of shape (num, m)

        Examples
        --------
        >>> bk.embed([0.0, 1.0, 3.0, 4.0]).sample_values([0.0, 2.0], num=5).shape
        (5, 2)
        """
        rows = self.read_rows(x)
        return self._values(self.deviations(check_count(num, "num"), as_seed(seed)), rows)

    def radius(self, prob: float = 0.9) -> float:
        """The radius r of the credible ball: ‖μ − m‖ ≤ r with probability `prob`.

        Parameters
        ----------
        prob : float
            Between 0 and 1.

        Returns
        -------
        float

        Examples
        --------
        >>> post = bk.embed([0.0, 1.0, 3.0, 4.0])
        >>> post.radius(0.5) < post.radius(0.9)
        True
        """
        return float(np.quantile(self.distance_draws, check_probability(prob)))

    def interval(self, x: Any, *, prob: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """A central interval for μ(x), each row on its own.

        It contains the estimate, except that it stops at zero where the kernel is never negative.

        Parameters
        ----------
        x : array or data frame
            m rows, with the columns of the data.
        prob : float
            Between 0 and 1.

        Returns
        -------
        lower, upper : numpy.ndarray of shape (m,)

        Examples
        --------
        >>> lower, upper = bk.embed([0.0, 1.0, 3.0, 4.0]).interval([0.0, 2.0])
        >>> lower < upper
        array([ True,  True])
        """
        lower, upper = self.intervals(self.read_rows(x), np.array([check_probability(prob)]))
        return lower[0], upper[0]

    def band(self, x: Any, *, prob: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Bounds on μ(x) that hold at all rows at once: m(x) ± radius·√k(x, x).

        They stop at zero where the kernel is never negative.

        Parameters
        ----------
        x : array or data frame
            m rows, with the columns of the data.
        prob : float
            Between 0 and 1.

        Returns
        -------
        lower, upper : numpy.ndarray of shape (m,)

        Examples
        --------
        >>> post = bk.embed([0.0, 1.0, 3.0, 4.0])
        >>> lower, upper = post.band([2.0])
        >>> bool(np.isclose(upper - post([2.0]), post.radius()))
        True
        """
        rows = self.read_rows(x)
        lengths = np.sqrt(np.maximum(bind(self.kernel, rows).diagonal(), 0))
        estimate, half_width = self(rows), self.radius(prob) * lengths
        least = self._least_values(rows)
        return np.maximum(estimate - half_width, least), np.maximum(estimate + half_width, least)

    def to_jax(self, draws: int | None = None, *, seed: Seed = 0) -> KernelMean:
        """The estimate, or draws from the posterior, as a pytree that JAX can trace.

        Parameters
        ----------
        draws : int, optional
            With it, every array has a leading axis for `jax.vmap`, which holds the functions of
            `.draws(draws, seed=seed)`.
        seed : int, numpy.random.Generator or JAX key

        Returns
        -------
        bk.jax.KernelMean

        Examples
        --------
        >>> import jax
        >>> means = bk.embed([0.0, 1.0, 3.0, 4.0]).to_jax(draws=5)
        >>> jax.vmap(lambda mean: mean.inner(mean))(means).shape
        (5,)
        """
        if draws is None:
            return super().to_jax()
        drawn = self.coefficient_draws(check_count(draws, "draws"), as_seed(seed))
        atoms, coefficients = self.atoms.itemised(drawn)
        return from_atoms(self.kernel, atoms.rows, atoms.components, coefficients.T)

    def to_arviz(
        self,
        at: Any = None,
        *,
        prior: bool = False,
        predictive: bool = False,
        log_likelihood: bool = False,
    ) -> Any:
        """The draws, for ArviZ: the hyperparameters, the factors, and each draw's "distance".

        The model's observations are the bands and not the rows. Each is its "energy_ratio" E/N,
        which is Gamma with shape ν/2 and mean 1 + s.

        Parameters
        ----------
        at : array or data frame, optional
            Adds "embedding", the draws of μ at these rows.
        prior : bool
            Adds the groups prior and log_prior.
        predictive : bool
            Adds prior_predictive and posterior_predictive, of the energy ratios.
        log_likelihood : bool
            Adds log_likelihood, with one term for each band, and log_prior: what a check of the
            prior's sensitivity needs.

        Returns
        -------
        xarray.DataTree, or arviz.InferenceData under ArviZ 0.x

        Examples
        --------
        >>> data = bk.embed([0.0, 1.0, 3.0, 4.0]).to_arviz(at=[2.0], prior=True)
        >>> data.posterior["embedding"].shape, data.prior["slope"].shape
        ((4, 500, 1), (1, 2000))
        """
        options = {"prior": prior, "predictive": predictive, "log_likelihood": log_likelihood}
        checks = arviz_export.Checks(*(check_flag(value, name) for name, value in options.items()))
        rows = None if at is None else self.read_rows(at, "at")
        distances, values = self.arviz_draws(rows)
        observed = self.atoms.rows.take(self.atoms.observed)
        return arviz_export.to_arviz(self.report, observed, distances, rows, values, checks)

    def plot(
        self, ax: "Axes | None" = None, *, column: Name | None = None, prob: float = 0.9
    ) -> "Axes":
        """Draw the estimate, its pointwise interval and the plain average along one column.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.
        column : str or int, optional
            The other columns are held at the most typical row.
        prob : float
            The interval's probability.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> bk.embed([0.0, 1.0, 3.0, 4.0]).plot().get_ylabel()
        'μ(x)'
        """
        along = self._profile(column)
        is_shrunk = bool(self.report.bands)
        return plots.embedding(
            ax,
            *along[1:],
            estimate=self(along.rows),
            plain=self.with_coefficients(self.plain_coefficients)(along.rows)
            if is_shrunk
            else None,
            interval=self.interval(along.rows, prob=prob),
            prob=prob,
        )

    def plot_shrinkage(self, ax: "Axes | None" = None, *, prob: float = 0.9) -> "Axes":
        """Draw each band's factor against its eigenvalue, beside James–Stein's and RKME's filters.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.
        prob : float
            The probability of each factor's interval.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> bk.embed([0.0, 1.0, 3.0, 4.0]).plot_shrinkage().get_xlabel()
        'eigenvalue of the band'
        """
        tail = (1 - check_probability(prob)) / 2
        if not self.report.bands:
            raise InputError(
                f"This posterior comes from {self.report.method}, so it has no bands whose "
                "shrinkage could be drawn. Use .plot()."
            )
        interval = np.quantile(self.report.draws["factor"], [tail, 1 - tail], axis=(0, 1))
        return plots.shrinkage(ax, self.report.bands | self._baseline_filters(), interval, prob)

    def _lines(self) -> list[str]:
        report = self.report
        size = f"{report.rows} rows"
        if report.effective_rows < report.rows - 0.05:
            size += f" ({report.effective_rows:.1f} effective)"
        lines = [
            f"Posterior embedding of {size} and {len(self.columns)} column(s), by {report.method}",
            f"kernel: {self.kernel!r}",
            *report.in_words(),
            *report.sampler_in_words(),
        ]
        return lines + approximation_note(self.approximation_error)

    # The rest is for other parts of the library, and for subclasses.

    @property
    def tail_dof(self) -> float:
        """The degrees of freedom of the draws' Student tails, or infinity for none."""
        return self.report.effective_rows - 1

    def deviations(self, num: int | None, seed: int) -> Deviations:
        """Draws less the estimate. With no `num`, one for each draw of the hyperparameters."""
        return self._deviations(num, np.random.default_rng([seed, self.seed, self._fingerprint]))

    def coefficient_draws(self, num: int, seed: int) -> np.ndarray:
        """The coefficients of `draws`, (atoms, num)."""
        frame, weights = self.deviations(num, seed)
        return self.coefficients[:, None] + frame @ weights

    def arviz_draws(self, rows: Sample | None) -> tuple[np.ndarray, np.ndarray | None]:
        """For each draw of the hyperparameters, a draw's distance, (T,), and its values, (T, m)."""
        deviations = self.deviations(None, 0)
        return self._norms(deviations), None if rows is None else self._values(deviations, rows)

    @cached_property
    def distance_draws(self) -> np.ndarray:
        """Draws of the distance from the estimate to the truth, whose quantile is `radius`."""
        return self._norms(self._fixed_deviations)

    def intervals(self, rows: Sample, probs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`interval` at several probabilities: lower and upper ends, each (len(probs), m)."""
        lowers, uppers = [], []
        for start in range(0, len(rows), _ROWS_PER_CHUNK):
            chunk = rows.take(slice(start, start + _ROWS_PER_CHUNK))
            estimate, least = self(chunk), self._least_values(chunk)
            at_rows = self.atoms.values(self.kernel, chunk, self._fixed_deviations.frame)
            # Sorting first is faster than selecting several quantiles.
            errors = np.sort(self._pointwise_errors(at_rows), axis=1)
            lower, upper = np.quantile(errors, [(1 - probs) / 2, (1 + probs) / 2], axis=1)
            lowers.append(np.maximum(estimate + np.minimum(lower, 0), least))
            uppers.append(np.maximum(estimate + np.maximum(upper, 0), least))
        return np.hstack(lowers), np.hstack(uppers)

    def _deviations(self, num: int | None, generator: np.random.Generator) -> Deviations:
        spread = self.spread.deviations(num, generator)
        return whole_deviations(spread, self._height, self.tail_dof, generator)

    @cached_property
    def _fixed_deviations(self) -> Deviations:
        return self._deviations(None, np.random.default_rng([self.seed, 1]))

    @cached_property
    def _height(self) -> Height | None:
        if not self.risk:
            return None
        shape = self if self.height_shape is None else self.with_coefficients(self.height_shape)
        squared_norm = shape.norm() ** 2
        mean = squared_norm if shape is self else self.inner(shape)
        return Height.of(
            shape.coefficients, mean, squared_norm, self.risk, self.shortfall, self.least_spread
        )

    @cached_property
    def _fingerprint(self) -> int:
        return fingerprint(self.atoms.rows.take(self.atoms.observed))

    def _pointwise_errors(self, frame: np.ndarray) -> np.ndarray:
        """The draws behind the intervals less the estimate, (m, T), from the frame's values."""
        return frame @ self._fixed_deviations.weights

    def _least_values(self, rows: Sample) -> np.ndarray:
        """Zero where μ(x) is a distribution's mean of values that are never negative, else −∞.

        The data show the kernel's sign, so that a user's own kernel needs no declaration.
        """
        if not (self.mass_before_shrinkage() or 0) > 0:
            return np.full(len(rows), -np.inf)
        data = self.atoms.rows.take(slice(None, None, 1 + len(self.atoms.rows) // _ROWS_FOR_SIGN))
        is_positive = (bind(self.kernel, data).at(rows) >= 0).all(axis=1)
        return np.where(is_positive, 0, -np.inf)

    def _values(self, deviations: Deviations, rows: Sample) -> np.ndarray:
        at_rows = self.atoms.values(self.kernel, rows, deviations.frame)
        return self(rows) + (at_rows @ deviations.weights).T

    def _norms(self, deviations: Deviations) -> np.ndarray:
        frame, weights = deviations
        gram = self.atoms.inner(self.kernel, frame, self.atoms, frame)
        return np.sqrt(np.maximum(np.einsum("ft,ft->t", gram @ weights, weights), 0))

    def _baseline_filters(self) -> dict[str, np.ndarray]:
        # A sketch's plain average can have a few negative weights, which no baseline could take.
        weights = self.plain_coefficients[: len(self.atoms.rows)]
        rows = np.flatnonzero(self.atoms.observed & (weights > 0))
        if not self.shows_baselines or len(rows) < 2:
            return {}
        problem = Problem(self.atoms.rows, self.kernel, weights, self.seed).restricted_to(rows)
        report = self.report
        return baseline_filters(problem, report.effective_rows, report.bands["eigenvalue"])


@dataclass(frozen=True, eq=False, repr=False)
class DrawnPosterior(Posterior):
    """A posterior that is given by its draws alone, with no bands and nothing added."""

    @classmethod
    def of(
        cls,
        kernel: Kernel,
        atoms: Atoms,
        coefficients: np.ndarray,
        spread: DrawSource,
        *,
        method: str,
        seed: int = 0,
        **more_fields: Any,
    ) -> Self:
        """`method` says in words where the draws come from."""
        return cls(
            kernel=kernel,
            atoms=atoms,
            coefficients=coefficients,
            spread=spread,
            report=FitReport(method, "nothing", len(atoms.rows), np.inf, None, 1.0, {}, {}, {}),
            plain_coefficients=coefficients,
            centre_coefficients=np.zeros(len(coefficients)),
            seed=seed,
            **more_fields,
        )

    @property
    def tail_dof(self) -> float:
        return np.inf

    def row_weights(self) -> None:
        return None

    def uncertainty(self) -> DrawUncertainty:
        return DrawUncertainty(self.coefficients, *self._fixed_deviations)


@dataclass(frozen=True, eq=False, repr=False)
class ProcessPosterior(Posterior):
    """A Gaussian-process posterior whose draws lie in the span of finitely many functions.

    `prior_directions` gives the prior within that span. Pointwise intervals add back the rest of
    `prior_variance`, which no observation has reduced.
    """

    prior_directions: np.ndarray
    prior_variance: float

    @property
    def tail_dof(self) -> float:
        return np.inf

    def _pointwise_errors(self, frame: np.ndarray) -> np.ndarray:
        deviations = super()._pointwise_errors(frame)
        within_span = ((frame @ self.prior_directions) ** 2).sum(axis=1)
        rest = np.sqrt(np.maximum(self.prior_variance - within_span, 0))
        normal = np.random.default_rng([self.seed, 2]).standard_normal(deviations.shape[1])
        return deviations + np.outer(rest, normal)
