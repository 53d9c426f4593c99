"""The posterior: of the signal-to-noise ratios, and of the embedding given them.

Given the ratios, the model is normal, and the posterior mean keeps a share of each band:

    m = μ₀ + Σ_b f_b P_b(μ̂ − μ₀),   with the factor f_b = s_b/(1 + s_b).

The ratios' own posterior is the prior times the likelihood. It is here as a log density, which
`grid.py` sums, and as a NumPyro model, which `nuts.py` samples.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy.special import expit

from bayeskme.bands import sites
from bayeskme.bands.likelihood import Bands, band_log_likelihood
from bayeskme.bands.prior import (
    Prior,
    PriorBands,
    line_log_density,
    line_log_ratios,
)
from bayeskme.embedding.fit_report import CentreKind, FitReport, FittedModel
from bayeskme.errors import InputError

# Names that a user's prior will not have given to a site of its own.
LOG_RATIO_SITE = "bayeskme.bands log ratio"
LIKELIHOOD_SITE = "bayeskme.bands likelihood"
_LARGEST_LOG_RATIO = 100.0  # The factor is one long before this, and exp would overflow later.


def shrinkage_factor(log_ratio: np.ndarray) -> np.ndarray:
    """f = s/(1 + s): the share of a band that the posterior mean keeps."""
    return expit(log_ratio)


def line_log_posterior(bands: Bands, level: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """Of each (level, slope), up to a constant."""
    likelihood = band_log_likelihood(bands, line_log_ratios(bands, level, slope)).sum(axis=-1)
    return line_log_density(bands, level, slope) + likelihood


def joint_model(prior: Prior, view: PriorBands, bands: Bands) -> None:
    """The prior and the likelihood as one NumPyro model, on bands padded like the prior's view."""
    returned = prior(view)
    if returned is None or jnp.shape(returned) not in ((), (1,), view.mask.shape):
        raise InputError(
            f"prior returned {'None' if returned is None else jnp.shape(returned)}. It must return "
            "each band's log signal-to-noise ratio: one number, or the shape of bands.eigenvalue."
        )
    log_ratio = jnp.minimum(jnp.where(view.mask, returned, 0.0), _LARGEST_LOG_RATIO)
    sites.deterministic(LOG_RATIO_SITE, log_ratio)
    likelihood = band_log_likelihood(bands, log_ratio)
    sites.factor(LIKELIHOOD_SITE, jnp.where(view.mask, likelihood, 0.0).sum())


class Inference(NamedTuple):
    """A computed posterior, by the `method` named.

    `factor`, (bands,), has the factors' posterior means. `draws` of the variables and the
    `sampler`'s statistics are (chains, draws, ...). `model` makes the draws for checking the fit.
    """

    factor: np.ndarray
    draws: dict[str, np.ndarray]
    sampler: dict[str, np.ndarray]
    method: str
    model: FittedModel | None

    def report(
        self,
        bands: Bands,
        *,
        centre: str,
        rows: int,
        effective_rows: float,
        gain: float | None = None,
        scale: float = 1.0,
        centre_kind: CentreKind = "other",
    ) -> FitReport:
        """What a result keeps of the fit. The options are as in `FitReport`."""
        table: dict[str, Any] = bands._asdict() | {"factor": self.factor}
        del table["level_scale"]
        return FitReport(
            self.method,
            centre,
            rows,
            effective_rows,
            gain,
            scale,
            table,
            self.draws,
            self.sampler,
            centre_kind,
            self.model,
        )
