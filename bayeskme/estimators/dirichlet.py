"""A Dirichlet-process prior on the distribution itself (Ferguson 1973), and so on its embedding."""

from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

import numpy as np

from bayeskme.bands.estimate import posterior_from
from bayeskme.bands.model import BandModel
from bayeskme.data.options import check_choice, check_positive
from bayeskme.data.record import Record
from bayeskme.embedding.atoms import Atoms, join
from bayeskme.embedding.posterior import Posterior
from bayeskme.embedding.problem import Problem
from bayeskme.embedding.spread import Deviations
from bayeskme.estimators.base import EstimatorBase

_POINTS = 128  # from the base measure, on which a draw puts its new atoms


@dataclass(frozen=True, eq=False, repr=False)
class DirichletDraws(Record):
    """Coefficients of the `plain` average of `size` effective rows, of the `centre`, and of equal
    `points` from it. Each of the `factors` is a draw of the rows' share, n/(n + α)."""

    plain: np.ndarray
    centre: np.ndarray
    points: np.ndarray
    size: float
    factors: np.ndarray

    def deviations(self, num: int | None, generator: np.random.Generator) -> Deviations:
        factors = self.factors if num is None else generator.choice(self.factors, num)
        concentrations = self.size * (1 / factors - 1)
        on_rows = generator.gamma(
            self.size * self.plain[:, None], size=(len(self.plain), len(factors))
        )
        on_points = generator.gamma(np.outer(self.points, concentrations))
        drawn = (on_rows + on_points) / (on_rows + on_points).sum(axis=0)
        # The points lend a draw its roughness, and the centre itself its mean.
        drawn += np.outer(self.centre - self.points, drawn[self.points > 0].sum(axis=0))
        mean = self.centre + self.factors.mean() * (self.plain - self.centre)
        return Deviations.of_coefficients(drawn - mean[:, None])


@dataclass(frozen=True, eq=False, repr=False)
class DirichletPosterior(Posterior):
    """Its draws are the process's own, with nothing added."""

    @property
    def tail_dof(self) -> float:
        return np.inf


@dataclass(frozen=True, kw_only=True)
class DirichletProcess(EstimatorBase):
    """The posterior under P ~ DP(α P₀). Its mean is (n μ̂ + α μ₀)/(n + α).

    It is the default model with one band, but every draw is a distribution. Rows without ties would
    always favour α = ∞, so α is inferred from the distance between μ̂ and μ₀.

    It takes P₀ as known. A fitted one is not, so its intervals are then too narrow: prefer the
    default estimator, except for comparing the two.

    Parameters
    ----------
    concentration : float, optional
        α, in rows. Zero gives the Bayesian bootstrap.
    reference : {"auto", "gaussian", "copula"}, rows or Embedding
        P₀, as in `EmpiricalBayes`. Where "auto" can fit none, α is zero.

    Examples
    --------
    >>> prior = bk.DirichletProcess(concentration=4, reference=["a", "b"])
    >>> bk.embed(list("aaab"), kernel=bk.kernels.Delta(), estimator=prior)(["a"]).round(3)
    array([0.625])
    """

    concentration: float | None = None
    reference: Any = field(default="auto", hash=False)

    fewest_rows: ClassVar[int] = 3

    def __post_init__(self) -> None:
        if self.concentration is not None:
            check_positive(self.concentration, "concentration", or_zero=True)
        if self.reference is None or isinstance(self.reference, str):
            check_choice(self.reference, "reference", ("auto", "gaussian", "copula"))

    @property
    def own_centre(self) -> str | None:
        return None if isinstance(self.reference, str) and self.reference == "auto" else "reference"

    def estimate(self, problem: Problem) -> Posterior:
        model, size = BandModel(reference=self.reference, band_ratio=np.inf), problem.size
        split = model.decompose(problem)
        found, chances = model.infer(split.bands, problem.seed), np.maximum(split.centre, 0)
        factors = np.maximum(found.draws["factor"], 1e-9)
        if self.concentration is not None or not chances.any():
            factors = np.full_like(
                factors, size / (size + (self.concentration or 0) * chances.any())
            )
        draws = {"concentration": size * (1 / factors[..., 0] - 1), "factor": factors}
        found = found._replace(
            factor=factors.mean(axis=(0, 1)), draws=draws, method="a Dirichlet process", model=None
        )
        fit, generator = (
            posterior_from(problem, split, found, 1.0),
            np.random.default_rng(problem.seed),
        )
        rows = fit.atoms.rows.take(slice(0))
        if chances.any():
            rows = fit.atoms.draw(chances / chances.sum(), _POINTS, generator)
        atoms, (own, added) = join([fit.atoms, Atoms.of(rows, observed=False)])
        plain, centre, points = np.zeros((3, len(atoms)))
        plain[own], centre[own], points[added] = split.plain, split.centre, 1 / _POINTS
        changes = {
            "atoms": atoms,
            "coefficients": centre + factors.mean() * (plain - centre),
            "spread": DirichletDraws(plain, centre, points, size, factors.ravel()),
            "plain_coefficients": plain,
            "centre_coefficients": centre,
            "risk": 0.0,
            "height_shape": None,
        }
        return DirichletPosterior(**{f.name: getattr(fit, f.name) for f in fields(fit)} | changes)
