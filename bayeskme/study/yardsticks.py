"""What a study measures beside the estimators, to show how much they gain."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from bayeskme.embedding.problem import Problem
from bayeskme.estimators.james_stein import JamesStein
from bayeskme.gram.sample_eigenbasis import SampleEigenbasis
from bayeskme.study.coverage import Truth, ball_measures, interval_measures

_LOG_RIDGES = np.log(10) * np.arange(-9, 4.1, 0.25)
_BOOTSTRAP_DRAWS = 1000
_FEWEST_ROWS_FOR_A_CENTRE = 3


def _zero(problem: Problem, truth: Truth, levels: np.ndarray) -> dict[str, Any]:
    return {"loss": truth.embedding.norm() ** 2}


def _oracle_rkme(problem: Problem, truth: Truth, levels: np.ndarray) -> dict[str, Any]:
    """RKME at the penalty that is best for this very sample, which no user can know."""
    basis = SampleEigenbasis.of(problem.gram_matrix(), problem.weights)
    energy = basis.values * basis.loadings**2
    alignment = (basis.roots * truth.embedding(problem.sample)) @ basis.vectors * basis.loadings

    def excess(log_ridge: float) -> float:
        """The loss, less that of the zero function."""
        factors = basis.values / (basis.values + basis.values[:1] * np.exp(log_ridge))
        return float(factors**2 @ energy - 2 * factors @ alignment)

    best = min(_LOG_RIDGES, key=excess)
    bounds = best - 0.6, best + 0.6
    refined = scipy.optimize.minimize_scalar(excess, bounds=bounds, method="bounded").fun
    return {"loss": max(0.0, min(refined, excess(-np.inf)) + truth.embedding.norm() ** 2)}


def _oracle_multiple(problem: Problem, truth: Truth, levels: np.ndarray) -> dict[str, Any]:
    """The plain average times the constant with the least risk, ‖μ‖²/(‖μ‖² + its own risk)."""
    squared_norm = truth.embedding.norm() ** 2
    risk = max(problem.weights @ problem.gram.diagonal() - squared_norm, 0) / problem.size
    return truth.errors(
        problem.embedding(problem.weights * squared_norm / (squared_norm + risk or 1))
    )


def _bayesian_bootstrap(problem: Problem, truth: Truth, levels: np.ndarray) -> dict[str, Any]:
    """The plain average, with the uncertainty of Dirichlet(1, …, 1) weights on the rows."""
    generator = np.random.default_rng([problem.seed, 9])
    draws = generator.dirichlet(np.ones(len(problem.sample)), _BOOTSTRAP_DRAWS).T
    deviations = draws - problem.weights[:, None]
    squares = np.einsum("it,it->t", deviations, problem.gram.times(deviations))
    radii = np.quantile(np.sqrt(np.maximum(squares, 0)), levels)
    errors = truth.errors(problem.embedding(problem.weights))
    measures = errors | ball_measures(truth, errors["loss"], radii)
    if len(truth.points):
        values = np.sort(problem.gram.values(truth.points, draws), axis=1)
        lower, upper = np.quantile(values, [(1 - levels) / 2, (1 + levels) / 2], axis=1)
        measures |= interval_measures(truth, lower, upper, levels)
    return measures


def _james_stein_to_centre(problem: Problem, truth: Truth, levels: np.ndarray) -> dict[str, Any]:
    """One factor toward the default estimator's centre, which is zero if none can be fitted."""
    if len(problem.sample) < _FEWEST_ROWS_FOR_A_CENTRE:
        return truth.errors(problem.embedding(problem.weights))
    return truth.errors(JamesStein(target="auto").solve(problem))


YARDSTICKS: dict[str, Callable[[Problem, Truth, np.ndarray], dict[str, Any]]] = {
    "zero": _zero,
    "oracle_rkme": _oracle_rkme,
    "oracle_multiple": _oracle_multiple,
    "bayesian_bootstrap": _bayesian_bootstrap,
    "james_stein_to_centre": _james_stein_to_centre,
}
