"""The posterior over a Gaussian kernel's bandwidth θ, of Flaxman, Sejdinovic, Cunningham and
Filippi (2016).

The embedding has a Gaussian-process prior, whose covariance r is the kernel convolved with itself.
Each row's features at m held-out rows are the embedding's values there, plus noise of variance τ².
With the Jacobian γ of those features, that gives the marginal pseudolikelihood

    log p = −½ [log|R + τ²I/n| + μ̂ᵀ(R + τ²I/n)⁻¹μ̂ + (‖K‖² − n‖μ̂‖²)/τ²] + Σ log γ(xᵢ).
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import scipy

from bayeskme.bands import sites
from bayeskme.bands.constants import GRID_DRAWS
from bayeskme.compute.underflow import allowing_underflow
from bayeskme.data.options import Seed, as_seed, check_positive, check_probability
from bayeskme.data.reading import read
from bayeskme.data.splits import shuffled_order
from bayeskme.embedding.fit_report import FitReport
from bayeskme.errors import InputError
from bayeskme.estimators.named import read_estimator
from bayeskme.kernels.choice import pinned
from bayeskme.kernels.radial import Gaussian
from bayeskme.report import arviz_adapter
from bayeskme.storage.archive import Result

_MOST_HELD_OUT, _MOST_ROWS, _MOST_COLUMNS = 100, 2000, 50
_LOG_SCALES = np.arange(-7, 3.6, 0.25)
_NODES, _REACH = 17, 7.0  # Chebyshev nodes, over so many deviations on each side of the mode


@allowing_underflow
def infer(
    X: Any, *, estimator: Any = "empirical_bayes", noise: float = 1.0, seed: Seed = 0
) -> "Bandwidth":
    """Infer a Gaussian kernel's bandwidth from the rows, as Flaxman et al. (2016) do.

    It finds fine structure that the median rule misses. The likelihood is not the rows' true one,
    so its posterior is far narrower than the spread between samples.

    Parameters
    ----------
    X : array or data frame
        Up to 50 columns of numbers, without gaps. At most 2,000 random rows are used. Each column's
        bandwidth is one scale times its standard deviation, and the scale's prior is exponential.
    estimator : {"empirical_bayes", "bayes"} or Bayes
        The first takes the posterior's mode, and draws from a grid. The second takes the mean of
        draws by NUTS.
    noise : float
        τ², the variance of a row's kernel value about the embedding's. Less gives a finer kernel.
    seed : int, numpy.random.Generator or JAX key

    Returns
    -------
    Bandwidth
        With `kernel`, `summary()` and `to_arviz()`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=300) + np.repeat([0, 30, 60], 100)
    >>> bool(bk.kernels.infer(X).kernel.bandwidth < bk.kernels.choose(X).bandwidth / 10)
    True
    """
    model, seed, rows = read_estimator(estimator).band_model, as_seed(seed), read(X, "X")
    if model is None or (model.sampler is not None and model.sampler.prior is not None):
        raise InputError(
            f"estimator is {estimator!r}. Pass 'empirical_bayes', 'bayes', or bk.Bayes without a "
            "prior."
        )
    for column in rows.columns:
        if not column.is_numeric:
            raise InputError(
                f"X: column {column.name!r} holds {column.kind} values, which have no bandwidth. "
                "Leave it out, and multiply the result's kernel by a Delta on it."
            )
    values = rows.values[shuffled_order(rows, seed)[:_MOST_ROWS]]
    varies, held = np.ptp(values, axis=0) > 0, min(_MOST_HELD_OUT, len(values) // 3)
    if not 0 < varies.sum() <= min(_MOST_COLUMNS, held - 1):
        raise InputError(
            f"X has {len(rows)} rows, and {varies.sum()} column(s) that vary. It takes from 1 to "
            f"{_MOST_COLUMNS} such columns, and over three rows for each. Use bk.kernels.choose."
        )
    units = np.where(varies, values.std(axis=0), 1)
    values = ((values - values.mean(axis=0)) / units)[:, varies]
    density = partial(log_posterior, values[held:], values[:held], check_positive(noise, "noise"))
    mode, curve = _around_the_mode(density)
    if model.sampler is None:
        grid = np.linspace(curve.domain[0], curve.domain[1], 1001)
        chances = scipy.special.softmax(curve(grid))
        logs = np.random.default_rng(seed).choice(grid, GRID_DRAWS, p=chances)
        statistics: dict[str, np.ndarray] = {}
    else:
        found, statistics = model.sampler.run(_model, (curve.coef,), seed)
        logs = curve.domain.mean() + found["place"] * np.ptp(curve.domain) / 2
    report = FitReport(
        model.method,
        "",
        len(values),
        len(values),
        None,
        1.0,
        {},
        {"scale": np.exp(logs)},
        statistics,
    )
    model.warn_of_poor_mixing(report.diagnostics)
    scale = float(np.exp(logs).mean() if statistics else np.exp(mode))
    bandwidth = scale * (units if len(units) > 1 else units[0])
    return Bandwidth(pinned(Gaussian(bandwidth), rows), scale, report)


def log_posterior(x: np.ndarray, held: np.ndarray, noise: float, log_scale: float) -> float:
    """Of log θ, up to a constant, for rows `x` and those `held` out."""
    (count, columns), scale = x.shape, np.exp(log_scale)
    offsets = (x[:, None] - held) / scale
    logs = -np.einsum("imd,imd->im", offsets, offsets) / 2
    gram, between = np.exp(logs), scipy.spatial.distance.cdist(held, held, "sqeuclidean")
    mean = gram.mean(axis=0)
    prior = (np.sqrt(np.pi) * scale) ** columns * np.exp(-between / (4 * scale**2))
    values, vectors = np.linalg.eigh(prior)
    values = np.maximum(values, 0) + noise / count
    misfit = np.log(values).sum() + (mean @ vectors) ** 2 @ (1 / values)
    misfit += np.sum((gram - mean) ** 2) / noise
    # Each row's largest kernel value is taken out, or a far row's Jacobian would underflow.
    largest = logs.max(axis=1)
    offsets *= np.exp(logs - largest[:, None])[..., None]
    squares = offsets.mT @ offsets + 1e-12 * np.eye(columns)
    jacobians = np.linalg.slogdet(squares)[1] / 2 + columns * (largest - log_scale)
    return float(jacobians.sum() - misfit / 2 + log_scale - scale)


def _around_the_mode(density: Any) -> tuple[float, np.polynomial.Chebyshev]:
    """The mode, and the log density there as a polynomial, which is cheap for a sampler."""
    start, step = max(_LOG_SCALES, key=density), _LOG_SCALES[1] - _LOG_SCALES[0]
    best = scipy.optimize.minimize_scalar(
        lambda t: -density(t), bounds=(start - step, start + step)
    )
    curvature = -(density(best.x - 0.02) + density(best.x + 0.02) + 2 * best.fun) / 0.02**2
    reach = _REACH / np.sqrt(max(curvature, 4))
    relative = np.vectorize(lambda t: density(t) + best.fun)
    return best.x, np.polynomial.Chebyshev.interpolate(
        relative, _NODES - 1, best.x + reach * np.array([-1, 1])
    )


def _model(coefficients: Any) -> None:
    place = sites.sample("place", dist.Uniform(-1.0, 1.0))
    sites.factor("density", coefficients @ jnp.cos(np.arange(_NODES) * jnp.arccos(place)))


@dataclass(frozen=True, eq=False, repr=False)
class Bandwidth(Result):
    """The result of `bk.kernels.infer`.

    Attributes
    ----------
    kernel : Kernel
        The Gaussian kernel at the estimate.
    scale : float
        Its bandwidth, in standard deviations of each column.

    Examples
    --------
    >>> type(bk.kernels.infer(np.sin(np.arange(60))).kernel).__name__
    'Gaussian'
    """

    kernel: Any
    scale: float
    report: FitReport

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """The scale's posterior, as `Posterior.summary` gives one.

        Parameters
        ----------
        prob : float
            The probability between `lower` and `upper`.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> bk.kernels.infer(np.sin(np.arange(60))).summary().index.tolist()
        ['scale']
        """
        return self.report.summary_table(check_probability(prob))

    def to_arviz(self) -> Any:
        """Draws of the `scale`, and of each column's `bandwidth`.

        Returns
        -------
        xarray.DataTree, or arviz.InferenceData under ArviZ 0.x

        Examples
        --------
        >>> bk.kernels.infer(np.sin(np.arange(60))).to_arviz().posterior["scale"].shape
        (4, 500)
        """
        scales, units = self.report.draws["scale"], np.ravel(self.kernel.bandwidth) / self.scale
        posterior = {"scale": scales, "bandwidth": scales[..., None] * units}
        groups = {"posterior": posterior, "sample_stats": self.report.sampler}
        return arviz_adapter.from_groups(groups, {}, {"bandwidth": ["column"]})

    def _lines(self) -> list[str]:
        _, _, lower, upper = self.summary().iloc[0, :4]
        return [
            f"Bandwidth from {self.report.rows:,} rows, by {self.report.method}: {self.scale:.3g} "
            f"standard deviations, with a 90% interval of {lower:.3g} to {upper:.3g}",
            f"kernel: {self.kernel!r}",
            *self.report.sampler_in_words(),
        ]
