"""The likelihood: how much energy a band shows, given its signal-to-noise ratio.

A band's energy is E_b = ‖P_b(μ̂ − μ₀)‖², the squared length of the plain average's offset from the
centre within that band. Noise alone would give it the mean N_b, and the prior adds s_b times as
much. A sum of ν_b equal squared normals is a Gamma variable, so

    E_b ~ Gamma with shape ν_b/2 and mean N_b(1 + s_b).

Kernel features are not normal, so this matches two moments and no more. `log_likelihood` is the
only place where it is written: the grid, empirical Bayes, NUTS and effects all call it.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln


class Bands(NamedTuple):
    """The model's data, with one entry for each band.

    They are its `eigenvalue` γ, `energy` E, `noise` N and degrees of freedom ν. `level_scale` is
    the prior deviation of a log signal-to-noise ratio that suits their centre.
    """

    eigenvalue: np.ndarray
    energy: np.ndarray
    noise: np.ndarray
    dof: np.ndarray
    level_scale: float


def log_likelihood(energy: Any, mean: Any, dof: Any) -> Any:
    """The log density of each energy under Gamma(dof/2) with this mean, in NumPy or JAX.

    Terms that do not depend on the mean are left out.
    """
    relative_energy = energy / mean
    log = relative_energy.__array_namespace__().log
    return -dof / 2 * (log(mean) + relative_energy)


def band_log_likelihood(bands: Bands, log_ratio: Any) -> Any:
    """Of each band, at log signal-to-noise ratios of shape (..., bands)."""
    ratio = log_ratio.__array_namespace__().exp(log_ratio)
    return log_likelihood(bands.energy / bands.noise, 1 + ratio, bands.dof)


def log_bayes_factor_terms(ratio: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slope and intercept, in z², of one direction's log Bayes factor for s against zero.

    Here z is the direction's coordinate in deviations of its noise. The log likelihood is linear in
    the energy, so its values at zero and one give the line.
    """
    no_signal = np.ones_like(ratio)
    at_zero, at_one = (
        log_likelihood(energy, 1 + ratio, 1) - log_likelihood(energy, no_signal, 1)
        for energy in (0.0, 1.0)
    )
    return at_one - at_zero, at_zero


def pointwise_log_density(bands: Bands, log_ratio: np.ndarray) -> np.ndarray:
    """`band_log_likelihood` with its constant: the log density of each band's E/N."""
    shape, observed = bands.dof / 2, bands.energy / bands.noise
    constant = shape * np.log(shape) - gammaln(shape) + (shape - 1) * np.log(observed)
    return band_log_likelihood(bands, log_ratio) + constant


def draw_energy_ratios(
    bands: Bands, log_ratio: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """E/N as the model would produce it, at log ratios of shape (..., bands)."""
    shape = bands.dof / 2
    return generator.gamma(shape, (1 + np.exp(log_ratio)) / shape)
