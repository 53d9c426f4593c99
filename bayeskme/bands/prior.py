"""The prior: a Gaussian measure around the centre, with one signal-to-noise ratio for each band.

    μ ~ N(μ₀, Σ_b s_b C_b),

where C_b is the covariance of the plain average's noise within band b. What remains is a prior on
the ratios s_b. It is a line, log s_b = level + slope·(log γ_b − its noise-weighted mean), where γ_b
is the band's eigenvalue. A slope of zero gives James–Stein's filter, and one gives RKME's.

It is here as a log density for the grid, and as a NumPyro model for NUTS. A user's prior is
another such model.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import numpyro.distributions as dist

from bayeskme.bands import sites
from bayeskme.bands.constants import STEEPEST_SLOPE
from bayeskme.bands.likelihood import Bands


class PriorBands(NamedTuple):
    """What a NumPyro prior sees: arrays padded to one length, so that fits share a compilation.

    `mask` is false for the padding, which has no noise and so no weight in a noise-weighted mean.
    `level_scale` is the deviation that the default prior gives the level.
    """

    eigenvalue: Any
    noise: Any
    dof: Any
    mask: Any
    level_scale: Any


Prior = Callable[[PriorBands], Any]
"""A NumPyro model that returns each band's log signal-to-noise ratio."""


def line_log_ratios(bands: Bands | PriorBands, level: Any, slope: Any) -> Any:
    """log s_b, in NumPy or JAX. Levels and slopes of any shape give that shape, then the bands."""
    log_eigenvalue = level.__array_namespace__().log(bands.eigenvalue)
    typical = log_eigenvalue @ bands.noise / bands.noise.sum()
    return level[..., None] + slope[..., None] * (log_eigenvalue - typical)


def line_log_density(bands: Bands, level: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """Up to a constant, for slopes from zero to `STEEPEST_SLOPE`."""
    return -((level / bands.level_scale) ** 2 + slope**2) / 2


def line_prior(bands: PriorBands) -> Any:
    level = sites.sample("level", dist.Normal(0.0, bands.level_scale))
    slope = sites.sample("slope", dist.TruncatedNormal(0.0, 1.0, low=0.0, high=STEEPEST_SLOPE))
    return line_log_ratios(bands, level, slope)
