"""The posterior of a squared effect θ, under a prior that is flat in √θ, with an atom at zero.

The squared norm of the plain estimate is E = (√θ + √λ z)² + R. Here z is standard normal, λ is the
noise's variance along the effect, and R is the energy of the noise across it, taken to be a Gamma
variable with the mean and variance that remain. Given R, √θ is a folded normal around √(E − R), so
the posterior is a mixture of those.

Samples can be exactly alike, which a flat prior rules out: its interval never reaches zero. The
atom has the prior weight of the flat part's first `_ZERO_WIDTH` deviations √λ, so its posterior
odds are that width times the flat part's posterior density at zero.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
import numpyro.distributions as dist
from scipy import special

from bayeskme.bands import sites
from bayeskme.bands.nuts import Nuts
from bayeskme.effects.summaries import Evidence

_NODES = (np.arange(64) + 0.5) / 64
_DRAWS = (4, 1000)
_GRID_POINTS = 400
_REACH = 5.0
# For a normal estimate, a 90% interval then leaves out zero just when a 5% test rejects it.
_ZERO_WIDTH = 0.45


class Mixture(NamedTuple):
    """√θ is `unit` times |t|, where t is normal with variance one around a weighted centre."""

    centres: np.ndarray
    weights: np.ndarray
    unit: float

    @property
    def prob_zero(self) -> float:
        """The posterior probability of the atom. The mixture is the rest."""
        odds = _ZERO_WIDTH * np.sqrt(2 / np.pi) * self.weights @ np.exp(-(self.centres**2) / 2)
        return float(odds / (1 + odds))


def posterior_mixture(evidence: Evidence) -> Mixture:
    along = evidence.noise_along_effect
    if not along:
        return Mixture(np.zeros(len(_NODES)), np.full(len(_NODES), 1 / len(_NODES)), 0.0)
    energy = max(0.0, evidence.unbiased + evidence.noise) / along
    mean = max(evidence.noise / along - 1, 1e-6)
    variance = np.clip(2 * (evidence.concentration / along**2 - 1), 1e-4 * mean**2, 2 * mean**2)
    shape, scale = mean**2 / variance, variance / mean
    # The nodes crowd toward R = E, which cancels the pole that the weights have there.
    below = special.gammainc(shape, energy / scale)
    rest = scale * special.gammaincinv(shape, below * (1 - _NODES**2)) if below > 1e-200 else energy
    centres = np.sqrt(np.maximum(energy - rest, np.full(len(_NODES), 1e-12)))
    weights = _NODES / centres
    return Mixture(centres, weights / weights.sum(), float(np.sqrt(along)))


def quantile_draws(mixture: Mixture, seed: int) -> np.ndarray:
    """θ at evenly spaced quantiles, (chains, draws). The seed sets only their order."""
    centres, count = mixture.centres, int(np.prod(_DRAWS))
    grid = np.linspace(max(0, centres.min() - _REACH), centres.max() + _REACH, _GRID_POINTS)
    inside = special.ndtr(grid[:, None] - centres) - special.ndtr(-grid[:, None] - centres)
    levels = ((np.arange(count) + 0.5) / count - mixture.prob_zero) / (1 - mixture.prob_zero)
    roots = np.interp(levels, inside @ mixture.weights, grid) * (levels > 0)
    return np.random.default_rng([seed, 3]).permutation(mixture.unit * roots).reshape(_DRAWS) ** 2


def root_model(centres: Any, weights: Any) -> None:
    """The signed root t, measured from its mean. Folding it afterwards keeps one mode."""
    offset = sites.sample("offset", dist.ImproperUniform(dist.constraints.real, (), ()))
    root = sites.deterministic("root", centres @ weights + offset)
    sites.factor("energy", jax.nn.logsumexp(-((root - centres) ** 2) / 2, b=weights))


def sampled_draws(
    mixture: Mixture, sampler: Nuts, seed: int
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """θ by NUTS, (chains, draws), and the sampler's statistics. The atom is summed out of it."""
    variables, statistics = sampler.run(root_model, (mixture.centres, mixture.weights), seed + 1)
    roots = variables["root"]
    is_zero = np.random.default_rng([seed, 3]).random(roots.shape) < mixture.prob_zero
    return np.where(is_zero, 0.0, (mixture.unit * roots) ** 2), statistics
