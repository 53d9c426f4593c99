"""Draws for checking a fitted band model: its prior, its predictions, and its log densities."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from bayeskme.bands.constants import PRIOR_DRAWS, STEEPEST_SLOPE
from bayeskme.bands.likelihood import Bands, draw_energy_ratios, pointwise_log_density
from bayeskme.bands.posterior import shrinkage_factor
from bayeskme.bands.prior import line_log_ratios
from bayeskme.data.record import Record
from bayeskme.embedding.fit_report import FitReport, WorkflowDraws

_SLOPE_MASS = ndtr(STEEPEST_SLOPE) - 0.5  # of a standard normal, between the slope's limits


class PriorSide(NamedTuple):
    """At the posterior's draws, the log ratios and each site's log prior. Then the prior's draws.

    `sites` and `prior_log_ratio` have one chain, and are empty and `None` for an improper prior.
    """

    log_ratio: np.ndarray
    log_prior: dict[str, np.ndarray]
    sites: dict[str, np.ndarray]
    prior_log_ratio: np.ndarray | None


@dataclass(frozen=True, eq=False, repr=False)
class BandFit(Record):
    """The model behind a `FitReport`: its `bands` and its `prior`.

    The built-in prior is "line", and its draws are made when they are asked for. A
    user's prior is code, which a file cannot hold, so its `PriorSide` was computed by the fit.
    """

    bands: Bands
    prior: str | PriorSide
    seed: int

    def workflow(self, report: FitReport) -> WorkflowDraws:
        generator = np.random.default_rng([self.seed, 4])
        if isinstance(self.prior, PriorSide):
            side = self.prior
        else:
            side = _line_side(self.bands, report.draws, generator)
        prior, prior_predictive = {}, None
        if side.prior_log_ratio is not None:
            prior = side.sites | {"factor": shrinkage_factor(side.prior_log_ratio)}
            prior_predictive = draw_energy_ratios(self.bands, side.prior_log_ratio, generator)
        return WorkflowDraws(
            energy_ratio=self.bands.energy / self.bands.noise,
            log_ratio=side.log_ratio,
            log_likelihood=pointwise_log_density(self.bands, side.log_ratio),
            log_prior=side.log_prior,
            posterior_predictive=draw_energy_ratios(self.bands, side.log_ratio, generator),
            prior=prior,
            prior_predictive=prior_predictive,
        )


def _line_side(
    bands: Bands, draws: dict[str, np.ndarray], generator: np.random.Generator
) -> PriorSide:
    level = generator.normal(0, bands.level_scale, (1, PRIOR_DRAWS))
    slope = ndtri(0.5 + _SLOPE_MASS * generator.random((1, PRIOR_DRAWS)))
    log_prior = {
        "level": _normal_log_density(draws["level"], bands.level_scale),
        "slope": _normal_log_density(draws["slope"], 1.0) - np.log(_SLOPE_MASS),
    }
    return PriorSide(
        line_log_ratios(bands, draws["level"], draws["slope"]),
        log_prior,
        {"level": level, "slope": slope},
        line_log_ratios(bands, level, slope),
    )


def _normal_log_density(values: np.ndarray, deviation: float) -> np.ndarray:
    return -((values / deviation) ** 2 + np.log(2 * np.pi * deviation**2)) / 2
