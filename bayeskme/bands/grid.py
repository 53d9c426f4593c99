"""The posterior on a grid, for the built-in priors. This is fast, and needs no compilation."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import softmax

from bayeskme.bands.constants import GRID_DRAWS, STEEPEST_SLOPE
from bayeskme.bands.likelihood import Bands
from bayeskme.bands.posterior import (
    Inference,
    line_log_posterior,
    shrinkage_factor,
)
from bayeskme.bands.prior import line_log_ratios
from bayeskme.bands.workflow import BandFit

_SLOPE_STEP = STEEPEST_SLOPE / 25
_SLOPES = (np.arange(25) + 0.5) * _SLOPE_STEP
_LEVEL_STEP = 0.1
_LEVEL_REACH = 4.5  # in prior deviations, below zero and above the data's largest ratio


@dataclass(frozen=True)
class GridInference:
    """The same posterior that NUTS samples, summed over a grid."""

    method: ClassVar[str] = "empirical Bayes"

    def infer(self, bands: Bands, seed: int) -> Inference:
        """Under the line prior."""
        grid = LineGrid(bands)
        factor = grid.probability @ grid.factors(grid.level, grid.slope)
        return Inference(factor, grid.draws(seed), {}, self.method, BandFit(bands, "line", seed))


class LineGrid:
    """The `probability` of each cell of (`level`, `slope`), all three flat."""

    def __init__(self, bands: Bands) -> None:
        self._bands = bands
        reach = _LEVEL_REACH * bands.level_scale
        highest = max(0, np.log(bands.energy / bands.noise).max()) + reach
        levels = np.arange(-reach, highest, _LEVEL_STEP)
        self.level, self.slope = (axis.ravel() for axis in np.meshgrid(levels, _SLOPES))
        self.probability = softmax(line_log_posterior(bands, self.level, self.slope))

    def factors(self, level: np.ndarray, slope: np.ndarray) -> np.ndarray:
        return shrinkage_factor(line_log_ratios(self._bands, level, slope))

    def draws(self, seed: int) -> dict[str, np.ndarray]:
        """Independent draws, spread evenly within each cell."""
        generator = np.random.default_rng([seed, 0])
        cells = generator.choice(len(self.probability), size=GRID_DRAWS, p=self.probability)
        jitter = generator.random((2, *GRID_DRAWS)) - 0.5
        level = self.level[cells] + _LEVEL_STEP * jitter[0]
        slope = self.slope[cells] + _SLOPE_STEP * jitter[1]
        return {"level": level, "slope": slope, "factor": self.factors(level, slope)}
