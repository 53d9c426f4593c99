"""The effect of `bk.hsic`."""

from typing import Any

import numpy as np

from bayeskme.effects.arguments import Options
from bayeskme.effects.estimating import (
    USE_PLAIN_AVERAGE,
    check_sampling,
    gather_evidence,
    point_fields,
    posterior_fields,
)
from bayeskme.effects.measures import Dependence
from bayeskme.effects.pairs import CentredPairs, product_kernel, side_by_side
from bayeskme.effects.result import HSICEffect
from bayeskme.effects.sampling import Sampling
from bayeskme.effects.summaries import FEWEST_PAIRS
from bayeskme.embedding.embedding import Embedding
from bayeskme.errors import InputError, collect_warnings
from bayeskme.evidence.adjustment import Adjustment, matched_strata
from bayeskme.evidence.covariates import leading_axes
from bayeskme.evidence.design import centred
from bayeskme.evidence.margins import Margins
from bayeskme.gram.matrices import bind
from bayeskme.hypothesis.conditional import Tested, remainders_of
from bayeskme.hypothesis.reading import PairedRows, require_rows
from bayeskme.kernels.base import Kernel
from bayeskme.operators.covariance import covariance


def measure_dependence(
    pairs: PairedRows, kernel_x: Kernel, kernel_y: Kernel, options: Options
) -> HSICEffect:
    x, y, size, estimator = pairs.x, pairs.y, len(pairs.x), options.estimator
    if estimator.band_model is not None:
        require_rows([size], FEWEST_PAIRS, estimator.name, USE_PLAIN_AVERAGE)
    both = side_by_side(x, y)
    sampling = Sampling.of(both, (size,), pairs.design.weights, pairs.design, options.seed)
    if is_adjusted := pairs.design.given is not None:
        sampling = sampling._replace(stratum=_matched_strata(pairs, options.seed))
    if sampling.strata > 1 and options.fits_on_its_own:
        raise InputError(
            f"{'given' if is_adjusted else 'strata'} cannot be used with the estimator "
            f"{estimator.name}, which knows only one covariance of all the rows. Use "
            "'empirical_bayes', 'bayes' or 'empirical'."
        )
    measure = Dependence(sampling, bind(kernel_y, y))
    noisy = measure.noisy()
    check_sampling(sampling, noisy, pairs.design)
    evidence, error = gather_evidence(measure, bind(kernel_x, x), options, "hsic")

    centring = None if sampling.is_simple else measure.centring
    atoms = CentredPairs(both, np.ones(size, dtype=bool), (), len(x.columns), centring)
    fields: dict[str, Any]
    if estimator.band_model is not None:
        fields = posterior_fields(estimator.band_model, evidence, noisy, options.seed)
    elif estimator.is_plain:
        fields = point_fields(estimator, evidence, evidence.plugin, noisy.coefficients)
    else:
        coefficients = _fitted_coefficients(pairs, kernel_x, kernel_y, options)
        witness = Embedding(product_kernel(kernel_x, kernel_y, x, y, both), atoms, coefficients)
        fields = point_fields(estimator, evidence, witness.norm() ** 2, coefficients)
    return HSICEffect(
        **fields,
        atoms=atoms,
        x=x,
        y=y,
        kernel_x=kernel_x,
        kernel_y=kernel_y,
        approximation_error=error,
        weights=pairs.design.weights,
        design=pairs.design if pairs.design.is_restricted or is_adjusted else None,
    )


def _matched_strata(pairs: PairedRows, seed: int) -> np.ndarray:
    """Small strata of rows of which the given columns predict the same, on both sides."""
    adjustment, predicted = Adjustment.of(pairs.design, None, seed), []
    for name, rows in (("X", pairs.x), ("Y", pairs.y)):
        remainders_of(Tested(name, rows), adjustment)
        features = Margins.of(rows, most=(2, 8)).features(rows)
        fitted = features - adjustment.adjusted(features).residuals
        predicted.append(fitted / np.sqrt(features.var(axis=0).sum() or 1))
    both = centred(np.hstack(predicted), pairs.design.row_stratum)
    variances, axes = leading_axes(both / np.sqrt(len(both)), 4)
    scores = np.column_stack([axes * np.sqrt(variances * len(both)), np.zeros(len(both))])
    return matched_strata(scores, pairs.design.row_stratum)


def _fitted_coefficients(
    pairs: PairedRows, kernel_x: Kernel, kernel_y: Kernel, options: Options
) -> np.ndarray:
    """The weight that `bk.covariance` gives to each centred pair."""
    # The kernels have been checked, and their warnings given.
    with collect_warnings():
        tensor = covariance(
            pairs.x,
            pairs.y,
            kernel_x=kernel_x,
            kernel_y=kernel_y,
            estimator=options.estimator,
            weights=pairs.design.weights,
            seed=options.seed,
        ).tensor
    return np.bincount(tensor.places[:, 0], tensor.entries, len(pairs.x)).astype(float)
