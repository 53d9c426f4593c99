"""Any estimator, on a sketch.

The estimator runs on the kept rows. To first order a shrinker's correction to the plain average is
proportional to the noise, so it is scaled to the noise that the whole stream leaves.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeskme.embedding.atoms import Atoms, join
from bayeskme.embedding.embedding import Embedding
from bayeskme.embedding.estimate import as_estimate
from bayeskme.embedding.posterior import Posterior
from bayeskme.embedding.problem import Problem
from bayeskme.embedding.sketch import Sketch
from bayeskme.embedding.sketch_average import SketchAverage, sketch_average
from bayeskme.embedding.spread import Spread
from bayeskme.embedding.uncertainty import RowUncertainty
from bayeskme.errors import InputError
from bayeskme.estimators.base import EstimatorBase
from bayeskme.gram.matrices import same_kernel
from bayeskme.kernels.base import check_kernel
from bayeskme.kernels.health import check_health


@dataclass(frozen=True, eq=False, repr=False)
class SketchedPosterior(Posterior):
    """Its draws add the approximation's error to the sampling noise."""

    spread: Spread

    def pull(self) -> None:
        """The centre was fitted to the kept rows, and knows far less than the stream's average."""

    def row_uncertainty(self) -> RowUncertainty:
        directions = (self.spread.frame @ self.spread.directions)[self.implied_atoms()]
        return super().row_uncertainty()._replace(directions=directions)


def check_sketch(sketch: Sketch, argument: str, kernel: Any, **options: Any) -> None:
    """Refuse the options that only the rows themselves could honour, and check the kernel."""
    like = sketch.reservoir(argument).rows
    if kernel is not None and not same_kernel(check_kernel(kernel), sketch.kernel, like):
        options["kernel"] = kernel
    for name, value in options.items():
        if value is not None:
            raise InputError(
                f"{name} cannot be chosen now: {argument} is a sketch, which fixed it when it was "
                f"made. Leave {name} out."
            )
    check_health(sketch.kernel, like)


def from_sketch(
    sketch: Sketch, estimator: EstimatorBase, seed: int, argument: str = "X"
) -> Embedding:
    return as_estimate(_fit(sketch, estimator, seed, argument))


def _fit(sketch: Sketch, estimator: EstimatorBase, seed: int, argument: str) -> Embedding:
    kept = sketch.reservoir(argument)
    rows = kept.stand_in()
    problem = Problem.uniform(rows, sketch.kernel, seed)
    is_whole_stream = kept.count == kept.total == kept.squares == len(rows)
    if is_whole_stream:
        return estimator.solve(problem)
    found = sketch_average(sketch, argument)
    plain = Embedding(sketch.kernel, Atoms.of(found.rows), found.coefficients)
    error = float(np.sqrt(found.error))
    if estimator.is_plain:
        return replace(plain, approximation_error=error)
    fit = estimator.solve(problem)
    noise_of_kept_rows = found.variance / max(len(rows) - 1, 1)
    share = min(1.0, (found.noise + found.error) / (noise_of_kept_rows or np.inf))
    # Draws that a user's estimator made for the kept rows say nothing of the whole stream's noise.
    if not isinstance(fit, Posterior) or not fit.report.bands:
        estimate = plain + share * (fit - problem.embedding(problem.weights))
        return replace(estimate, approximation_error=error)
    return _posterior(fit, found, share, kept.count, kept.effective_size)


def _posterior(
    fit: Posterior, found: SketchAverage, share: float, rows: int, effective_rows: float
) -> SketchedPosterior:
    """The stream's average, plus `share` of the correction that `fit` made to its own."""
    unseen = replace(fit.atoms, observed=np.zeros(len(fit.atoms.rows), dtype=bool))
    atoms, (kept, theirs) = join([Atoms.of(found.rows), unseen.aligned_to(found.rows, "X")])
    plain, centre, correction, loading, height_shape = np.zeros((5, len(atoms)))
    height_shape[theirs] = fit.coefficients if fit.height_shape is None else fit.height_shape
    plain[kept], centre[theirs], loading[kept] = found.coefficients, fit.centre_coefficients, 1
    correction[theirs] = share * (fit.coefficients - fit.plain_coefficients)

    def lessened(factor: np.ndarray) -> np.ndarray:
        return 1 - share * (1 - factor)

    report = fit.report
    bands = {"factor": lessened(report.bands["factor"])}
    report = replace(
        report,
        rows=rows,
        effective_rows=effective_rows,
        gain=None,  # The approximation may cost more than shrinkage saves.
        scale=1 - share * (1 - report.scale),
        bands=report.bands | bands | {"noise": share * report.bands["noise"]},
        draws=report.draws | {"factor": lessened(report.draws["factor"])},
    )
    spread = Spread.gaussian(found.directions, math.prod(report.draws["factor"].shape[:2]))
    # Only the kept rows vary. The other atoms have no loading, so any group serves them.
    group = np.minimum(np.arange(len(atoms)), len(kept) - 1)
    # Shrinkage removes its share of the noise, and the draws keep the rest.
    left = np.sqrt(1 - share * max(fit.report.gain or 0, 0))
    return SketchedPosterior(
        kernel=fit.kernel,
        atoms=atoms,
        coefficients=plain + correction,
        spread=replace(spread, group=group, loading=loading, fixed_scale=left * spread.fixed_scale),
        report=report,
        plain_coefficients=plain,
        centre_coefficients=centre,
        risk=share * fit.risk,
        shortfall=share * fit.shortfall,
        height_shape=height_shape,
        seed=fit.seed,
        approximation_error=float(np.sqrt(found.error)),
    )
