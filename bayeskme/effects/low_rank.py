"""An effect in time linear in the rows, for rows in memory that no sketch can summarise.

The effect under the kernel's projection on a few landmarks is computed from all the rows. What the
projection misses is the same statistic under the rest of the kernel. That is estimated on small
subsamples, and the error of their mean is counted as noise.
"""

import numpy as np

from bayeskme.compute.limits import check_features
from bayeskme.effects.measures import Dependence, Measure
from bayeskme.effects.summaries import Evidence
from bayeskme.gram.matrices import LowRankGram, TiledGram

_SUBSAMPLE_ROWS = 512
_FEWEST_SUBSAMPLES, _MOST_SUBSAMPLES = 8, 32


def low_rank_evidence(
    measure: Measure, gram: TiledGram, rank: int, seed: int
) -> tuple[Evidence, float]:
    """The evidence, and the root of the squared error that the approximation adds to its noise."""
    grams = [gram, measure.other] if isinstance(measure, Dependence) else [gram]
    check_features(len(gram), rank * len(grams))
    features = [_features(each, rank, seed) for each in grams]
    found = measure.evidence_of_features(*features)

    sampling = measure.sampling
    rows = int(np.bincount(sampling.side).max())
    size = min(_SUBSAMPLE_ROWS // sampling.sides, rows // _FEWEST_SUBSAMPLES)
    missed = []
    for index, subsampling in sampling.subsamples(size, min(_MOST_SUBSAMPLES, rows // size)):
        part = measure.among(index, subsampling)
        # Both use the same folds, so that they differ only by the rest of the kernel.
        noisy, own = part.noisy(), [each[index] for each in features]
        matrices = [each.take(index).centred().matrix() for each in grams]
        exact = part.evidence_of_matrices(noisy, matrices)
        projected = part.evidence_of_matrices(noisy, [each @ each.T for each in own])
        missed.append((exact.unbiased - projected.unbiased, exact.baseline - projected.baseline))
    effect, baseline = np.mean(missed, axis=0)
    variance = np.var(missed, axis=0, ddof=1)[0] / len(missed)

    # One more direction of noise, whose squared length has the variance of that mean.
    added = float(np.sqrt(variance / 2))
    corrected = found._replace(
        unbiased=found.unbiased + effect,
        plugin=max(0.0, found.plugin + effect + added),
        noise=found.noise + added,
        concentration=found.concentration + added**2,
        projections=np.append(found.projections, added),
        baseline=max(0.0, found.baseline + baseline),
    )
    return corrected, float(np.sqrt(added))


def _features(gram: TiledGram, rank: int, seed: int) -> np.ndarray:
    projection = gram.centred().low_rank(rank, seed)
    assert isinstance(projection, LowRankGram), "The caller takes the exact path for few rows."
    return projection.features
