"""The Gaussian-process posterior of Flaxman, Sejdinovic, Cunningham and Filippi (UAI 2016)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy

from bayeskme.bands.constants import ANCHORS, GRID_DRAWS
from bayeskme.bands.references.fitted import ReferenceFitter
from bayeskme.compute.linalg import positive_eigenpairs
from bayeskme.data.options import check_choice, check_positive
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.component import Component
from bayeskme.embedding.fit_report import FitReport
from bayeskme.embedding.posterior import Posterior, ProcessPosterior
from bayeskme.embedding.problem import Problem
from bayeskme.embedding.spread import Spread
from bayeskme.errors import InputError
from bayeskme.estimators.base import EstimatorBase
from bayeskme.kernels.radial import Gaussian

_MOST_COLUMNS_CONVOLVED = 512  # The convolution's factor 2^(d/2) must square within float64.


@dataclass(frozen=True, kw_only=True)
class GaussianProcess(EstimatorBase):
    """Regression of the plain average's values: μ̂(xᵢ) ~ N(μ(xᵢ), τ²/n), with μ ~ GP(0, a·r).

    r(x, y) = ∫ k(x, u) k(u, y) ν(du).

    Under Lebesgue measure the prior's draws have no finite norm. The mean and `interval` are
    exact, but draws, `radius` and `band` cover only the span of r at the data and 256 rows near it.

    Parameters
    ----------
    measure : {"auto", "lebesgue", "sample"}
        ν. "lebesgue" needs a Gaussian kernel, and is scaled so that r(x, y) = exp(−‖x − y‖²/4σ²).
        "sample" serves any kernel. "auto" is the first where it applies.
    noise : float, optional
        τ². By default, the mean sample variance of k(xᵢ, ·).
    amplitude : float, optional
        a. By default, the most likely one.

    Examples
    --------
    >>> post = bk.embed([0.0, 1.0, 3.0], estimator=bk.GaussianProcess(measure="sample"))
    >>> post.radius() > 0
    True
    """

    measure: str = "auto"
    noise: float | None = None
    amplitude: float | None = None
    fewest_rows: ClassVar[int] = 2

    def __post_init__(self) -> None:
        check_choice(self.measure, "measure", ("auto", "lebesgue", "sample"))
        for name in ("noise", "amplitude"):
            if getattr(self, name) is not None:
                check_positive(getattr(self, name), name)

    def estimate(self, problem: Problem) -> Posterior:
        gram, weights, size = problem.gram_matrix(), problem.weights, problem.size
        targets = gram @ weights
        variance = weights @ ((gram - targets[:, None]) ** 2 @ weights) * size / (size - 1)
        # A row of twice the weight counts as two observations.
        precision_roots = np.sqrt(weights * size)
        noise = max(self.noise or variance, 1e-14 * (targets**2).max(), 1e-300) / size

        atoms, features, prior_variance = _prior_features(problem, self.measure)
        design = precision_roots[:, None] * atoms.values(problem.kernel, problem.sample, features)
        eigenvalues, left = positive_eigenpairs(design @ design.T)
        right = design.T @ left / np.sqrt(eigenvalues)
        scores = left.T @ (precision_roots * targets)
        amplitude = self.amplitude or _most_likely_amplitude(eigenvalues, scores, noise)
        factor = amplitude * eigenvalues / (amplitude * eigenvalues + noise)

        prior = np.sqrt(amplitude) * features
        directions = prior - (prior @ right * (1 - np.sqrt(1 - factor))) @ right.T
        bands = {
            "eigenvalue": np.sqrt(eigenvalues / size),
            "energy": scores**2,
            "noise": np.full(len(scores), noise),
            "dof": np.ones(len(scores)),
            "factor": factor,
        }
        draws = {"factor": np.tile(factor, (*GRID_DRAWS, 1))}
        method = "Gaussian-process regression"
        return ProcessPosterior(
            kernel=problem.kernel,
            atoms=atoms,
            coefficients=features @ (right @ (factor * scores / np.sqrt(eigenvalues))),
            spread=Spread.gaussian(directions, GRID_DRAWS[0] * GRID_DRAWS[1]),
            report=FitReport(
                method, "zero", len(weights), size, None, 1.0, bands, draws, {}, "zero"
            ),
            plain_coefficients=np.pad(weights, (0, len(atoms) - len(weights))),
            centre_coefficients=np.zeros(len(atoms)),
            seed=problem.seed,
            prior_directions=prior,
            prior_variance=amplitude * prior_variance,
        )


def _prior_features(problem: Problem, measure: str) -> tuple[Atoms, np.ndarray, float]:
    """Functions ψ with Σ ψ(x)ψ(y) = r(x, y) wherever x is a data row, and r(x, x) if it is more."""
    sample, kernel, weights, seed = problem
    fitter = ReferenceFitter(problem)
    is_narrow = fitter.is_numeric.sum() <= _MOST_COLUMNS_CONVOLVED
    convolves = isinstance(kernel, Gaussian) and is_narrow and not fitter.obstacle
    convolves = convolves and fitter.terms is not None and not kernel.constants
    if measure == "lebesgue" and not convolves:
        raise InputError(
            "measure is 'lebesgue', which needs a Gaussian kernel on at most "
            f"{_MOST_COLUMNS_CONVOLVED} columns, with no gaps and none that was constant when "
            "the kernel was chosen. Use measure='sample'."
        )
    if measure == "sample" or not convolves:
        return Atoms.of(sample), np.diag(np.sqrt(weights)), 0.0
    anchors = fitter.draw(fitter.fit(weights), ANCHORS, seed)
    inducing = np.concatenate([sample.values, anchors.values])
    # r(z, ·) is 2^(d/2) times the embedding of N(z, σ²I).
    variance = np.where(fitter.is_numeric, fitter.unit, 0) ** 2
    bumps = Component(inducing, np.zeros((len(variance), 0)), variance)
    wider = kernel.map_leaves(lambda leaf: leaf.rescaled(np.sqrt(2)))
    values, vectors = positive_eigenpairs(wider(sample.with_values(inducing)))
    features = 2 ** (fitter.is_numeric.sum() / 2) * vectors / np.sqrt(values)
    atoms = Atoms(sample, np.ones(len(sample), dtype=bool), (bumps,))
    return atoms, np.pad(features, ((len(sample), 0), (0, 0))), 1.0


def _most_likely_amplitude(eigenvalues: np.ndarray, scores: np.ndarray, noise: float) -> float:
    if not scores.any():
        return 1.0

    def deviance(log_amplitude: float) -> float:
        variances = np.exp(log_amplitude) * eigenvalues + noise
        return float(np.sum(np.log(variances) + scores**2 / variances))

    guess = np.log(scores @ scores / eigenvalues.sum())
    found = scipy.optimize.minimize_scalar(
        deviance, bounds=(guess - 12, guess + 12), method="bounded"
    )
    return float(np.exp(found.x))
