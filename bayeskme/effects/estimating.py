"""The steps that both effects share: gather the evidence, then estimate from it."""

from typing import Any

import numpy as np

from bayeskme.bands.model import BandModel
from bayeskme.effects import squared_effect
from bayeskme.effects.arguments import Options
from bayeskme.effects.effect import EffectPosterior
from bayeskme.effects.low_rank import low_rank_evidence
from bayeskme.effects.measures import Measure
from bayeskme.effects.noise import FEWEST_UNITS, NoisyDifference
from bayeskme.effects.sampling import Sampling
from bayeskme.effects.summaries import Evidence
from bayeskme.effects.witness import infer_witness
from bayeskme.errors import InputError, warn
from bayeskme.estimators.base import EstimatorBase
from bayeskme.evidence.design import Design
from bayeskme.gram.matrices import TiledGram
from bayeskme.kernels.evaluation_options import kernel_work

USE_PLAIN_AVERAGE = ", or use estimator='empirical'"
_NOTABLE_SHARE = 0.1


def check_sampling(sampling: Sampling, noisy: NoisyDifference, design: Design) -> None:
    """Refuse weights or a design that leave too little to show the noise."""
    if sampling.is_simple:
        return
    is_used = sampling.shares > 0
    lack = "rows of both samples" if sampling.sides == 2 else "two rows or more"
    if not is_used.any():
        raise InputError(
            f"strata: no stratum has {lack}, so nothing can be compared within one. Use larger "
            "strata. Labels that group related rows belong in clusters."
        )
    fewest = FEWEST_UNITS[sampling.sides]
    if noisy.units < fewest:
        is_uneven = design.weights is not None and not sampling.has_even_weights
        arguments = " and ".join(
            filter(
                None,
                ["weights" * is_uneven, "given" * (design.given is not None), design.arguments],
            )
        )
        raise InputError(
            f"{arguments}: the rows are worth only {noisy.units:.3g} independent unit(s), and the "
            f"noise needs more than {fewest}. Use more even weights, more clusters or shorter "
            "blocks."
        )
    unused = np.bincount(sampling.side, ~is_used) / np.bincount(sampling.side)
    if unused.max() > _NOTABLE_SHARE:
        warn(
            f"strata: {unused.max():.0%} of a sample is in strata without {lack}, and is left out "
            "of the effect. Merge small strata if those rows should count."
        )


def gather_evidence(
    measure: Measure, gram: TiledGram, options: Options, title: str
) -> tuple[Evidence, float]:
    """The evidence, and the approximation's error, which is zero on the exact path."""
    if options.rank is not None and options.fits_on_its_own:
        raise InputError(
            f"rank cannot be used here with the estimator {options.estimator.name}, which needs "
            "the exact kernel. Leave rank out, or use 'empirical_bayes', 'bayes' or 'empirical'."
        )
    with kernel_work(title, options.progress, options.dtype):
        if options.rank is None:
            return measure.evidence(gram), 0.0
        return low_rank_evidence(measure, gram, options.rank, options.seed)


def point_fields(
    estimator: EstimatorBase, evidence: Evidence, estimate: float, coefficients: np.ndarray
) -> dict[str, Any]:
    """For an estimator without a posterior. `coefficients` are its witness's."""
    return _plain_fields(evidence) | {
        "estimate": estimate,
        "estimator": estimator.name,
        "posterior": None,
        "coefficients": coefficients,
    }


def posterior_fields(
    model: BandModel, evidence: Evidence, difference: NoisyDifference, seed: int
) -> dict[str, Any]:
    """The posterior of the squared effect, and that of the witness."""
    mixture = squared_effect.posterior_mixture(evidence)
    statistics: dict[str, np.ndarray]
    if model.sampler is None:
        draws, statistics = squared_effect.quantile_draws(mixture, seed), {}
    else:
        draws, statistics = squared_effect.sampled_draws(mixture, model.sampler, seed)
    spread, report = infer_witness(model, evidence, difference, seed)
    posterior = EffectPosterior(draws, statistics, spread, report, seed)
    model.warn_of_poor_mixing(*filter(None, (posterior.diagnostics, report.diagnostics)))
    return _plain_fields(evidence) | {
        "estimate": evidence.estimate,
        "estimator": model.method,
        "posterior": posterior,
        "coefficients": report.bands["factor"][0] * difference.coefficients,
    }


def _plain_fields(evidence: Evidence) -> dict[str, Any]:
    return {
        "unbiased": evidence.unbiased if evidence.has_unbiased else None,
        "plugin": evidence.plugin,
        "noise": evidence.noise,
        "baseline": evidence.baseline,
    }
