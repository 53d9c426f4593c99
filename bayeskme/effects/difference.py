"""The effect of `bk.mmd` from rows in memory."""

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
from bayeskme.effects.measures import Difference
from bayeskme.effects.result import MMDEffect
from bayeskme.effects.sampling import Sampling
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.embedding import Embedding
from bayeskme.embedding.problem import Problem
from bayeskme.evidence.adjustment import Adjustment
from bayeskme.gram.matrices import bind
from bayeskme.hypothesis.conditional import Tested, as_rows, remainders_of
from bayeskme.hypothesis.differences import balanced
from bayeskme.hypothesis.reading import Samples, require_rows
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.variable import Variable


def measure_difference(
    samples: Samples, kernel: Kernel | None, options: Options, y_labels: np.ndarray
) -> MMDEffect:
    estimator, rows = options.estimator, samples.rows
    fewest = estimator.fewest_rows if estimator.band_model is None else 2
    require_rows(samples.sizes, fewest, estimator.name, USE_PLAIN_AVERAGE)
    design = samples.design
    weights = design.weights if design.given is None else _overlap_weights(samples, options.seed)
    sampling = Sampling.of(rows, samples.sizes, weights, design, options.seed)
    measure = Difference(sampling)
    noisy = measure.noisy()
    check_sampling(sampling, noisy, samples.design)
    kernel = Variable(None, kernel, "X", "kernel").choose_kernel(rows)
    evidence, error = gather_evidence(measure, bind(kernel, rows), options, "mmd")

    atoms = Atoms.of(rows)
    fields: dict[str, Any]
    if estimator.band_model is not None:
        fields = posterior_fields(estimator.band_model, evidence, noisy, options.seed)
    elif estimator.is_plain:
        fields = point_fields(estimator, evidence, evidence.plugin, noisy.coefficients)
    else:
        pooled = Problem(rows, kernel, sampling.shares, options.seed)
        first, second = (
            estimator.solve(pooled.restricted_to(np.flatnonzero(sign * noisy.loading > 0)))
            for sign in (1, -1)
        )
        witness = first - second
        _, _, atoms = Embedding(kernel, atoms, noisy.coefficients).in_common(
            witness, "estimator's result", "the kernel that it is given"
        )
        fields = point_fields(estimator, evidence, witness.norm() ** 2, witness.coefficients)
    return MMDEffect(
        **fields,
        atoms=atoms,
        x=samples.x,
        y=samples.y,
        kernel=kernel,
        sizes=(len(samples.x), len(samples.y)),
        approximation_error=error,
        weights=weights,
        design=design if design.is_restricted or design.given is not None else None,
        y_labels=y_labels,
    )


def _overlap_weights(samples: Samples, seed: int) -> np.ndarray:
    """The rows' weights, under which both samples are alike in the given columns."""
    design, sample = balanced(samples), samples.sample
    adjustment = Adjustment.of(design, None, seed)
    remainders_of(Tested("", as_rows(sample)), adjustment)
    weights = (
        design.row_weights * adjustment.overlap_weights(sample)[np.arange(len(sample)), sample]
    )
    return weights / np.bincount(sample, weights)[sample]
