"""Each design's contrasts and null, against sums that are written out."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from bayeskme.data.reading import read
from bayeskme.evidence.adjustment import Adjusted, Adjustment, matched_strata
from bayeskme.evidence.covariates import gaussian_series
from bayeskme.evidence.design import Design
from bayeskme.evidence.labels import SIGNALS, Redealing, Relabelling
from bayeskme.evidence.mixture import prior_ratios
from bayeskme.evidence.null import Null
from bayeskme.evidence.products import Bundling, Flipping, Reordering
from bayeskme.evidence.pvalues import stepped_down
from bayeskme.evidence.views import Block

NULL = Null(999, 0)


def test_relabelling_scores_every_split_by_its_integrated_likelihood(rng):
    features, sample = rng.normal(size=(8, 3)), np.repeat([0, 1], [3, 5])
    contrast = Relabelling(Design.plain(8), sample, NULL)
    found = contrast.of_features(Block.single(0, np.ones(3), np.asarray), features)[0]
    centred = features - features.mean(axis=0)
    gram, expected = centred @ centred.T, []
    values = np.linalg.eigvalsh(gram)[-3:]
    covariances = [np.eye(8) + s[-1] / values[-1] * gram for s in prior_ratios(values, SIGNALS, 7)]
    for chosen in itertools.combinations(range(8), 3):
        y = np.isin(np.arange(8), chosen) - 3 / 8
        factors = [
            (y @ np.linalg.solve(C, y) / (y @ y)) ** -3.5 / np.linalg.det(C) ** 0.5
            for C in covariances
        ]
        expected.append(np.log(np.mean(factors)))
    assert contrast.exact and found[0] == pytest.approx(expected[0])
    assert_allclose(np.sort(found), np.sort(expected))
    assert_allclose(contrast.of_gram(features @ features.T)[0], found, atol=1e-6)


def test_the_variance_between_clusters_is_found_whatever_their_sizes(rng):
    cluster = np.repeat(np.arange(3000), rng.integers(1, 12, 3000))
    values = rng.normal(size=(len(cluster), 2)) + [0.5, 0] * rng.normal(size=(3000, 1))[cluster]
    design = Design.of(0 * cluster, clusters=cluster)
    moments = design.unit_moments(values.__getitem__, 2)
    assert_allclose(moments.between(), [0.25, 0], atol=0.02)
    residuals, is_small = moments.equalised()[0], design.unit_sizes < 3
    assert_allclose(residuals[is_small].std(axis=0), residuals[~is_small].std(axis=0), rtol=0.1)


def test_a_block_holds_whole_clusters_of_one_sample():
    design = Design.of(np.repeat([0, 1], [7, 3]), None, np.array([0, 0, 1, 1, 2, 2, 3, 4, 4, 5]), 3)
    assert design.unit.tolist() == [0, 0, 0, 0, 1, 1, 2, 3, 3, 3]


def test_redealing_follows_the_chances_that_the_weights_imply(rng):
    x = rng.normal(size=(3000, 1))
    chance = special.expit(x[:, 0])
    sample = 1 * (rng.random(3000) > chance)
    weights = 1 / np.where(sample, 1 - chance, chance)
    dealing = Redealing(0 * sample, sample, weights, np.c_[x, x**2].__getitem__, rng)
    dealt = dealing.dealt(400, rng)[:, 0]
    assert np.abs((dealt > 0).mean(axis=0) - chance).mean() < 0.03
    assert_allclose(dealing.expected @ x**2, [np.mean(dealt**2 @ x**2, axis=0)], rtol=0.1)
    means = [np.average(x[sample == k, 0], weights=weights[sample == k]) for k in (0, 1)]
    observed = dealing.observed()[0, 0]
    assert observed @ x[:, 0] / observed[observed > 0].sum() == pytest.approx(
        means[0] - means[1], abs=1e-5
    )


@pytest.mark.parametrize("crossing", [Reordering, Bundling])
def test_partners_are_traded_within_strata_in_every_way(crossing, rng):
    (x, y), stratum = rng.normal(size=(2, 7, 1)), np.array([0, 0, 0, 1, 1, 1, 1])
    crossed = crossing(Design.of(0 * stratum, stratum), NULL)(x.__getitem__, y.__getitem__)
    x, y = (np.r_[z[:3] - z[:3].mean(), z[3:] - z[3:].mean()][:, 0] for z in (x, y))
    orders = itertools.product(itertools.permutations(y[:3]), itertools.permutations(y[3:]))
    expected, found = [x @ np.r_[a, b] for a, b in orders], crossed.sums(slice(None))[:, 0]
    assert found[0] == pytest.approx(expected[0])
    assert_allclose(np.sort(found), np.sort(expected), atol=1e-12)


def test_flipping_gives_each_cluster_every_sign(rng):
    cluster = np.repeat(np.arange(6), [2, 5, 3, 3, 9, 1])
    x, y = rng.normal(size=(2, len(cluster), 1))
    flipping = Flipping(Design.of(0 * cluster, clusters=cluster), NULL)
    found = flipping(x.__getitem__, y.__getitem__).sums(slice(None))[:, 0]
    terms = np.bincount(cluster, ((x - x.mean()) * (y - y.mean()))[:, 0])
    expected = np.abs([terms @ (1, *signs) for signs in itertools.product([1, -1], repeat=5)])
    assert found[0] == pytest.approx(terms.sum())
    assert_allclose(np.sort(np.abs(found[1:])) / flipping.restored**0.5, np.sort(expected[1:]))


def adjustment_for(z, weights=None):
    return Adjustment.of(
        Design.of(np.zeros(len(z), int), weights=weights, given=read(z, "z")), 16, 0
    )


@pytest.mark.parametrize(("spread", "tolerance"), [(0, 1e-9), (0.7, 0.03)])
def test_the_inflation_is_that_of_the_residual_matrix(spread, tolerance, rng):
    adjustment = adjustment_for(rng.normal(size=(80, 2)), np.exp(spread * rng.normal(size=80)))
    u, weights = adjustment.vectors, adjustment.design.row_weights
    kept = np.linspace(0, 1, u.shape[1])[:, None] ** 0.3
    residual_maker = np.eye(80) - u * (1 - kept.T) @ u.T
    covariance, other = residual_maker * weights @ residual_maker, rng.normal(size=80)
    scaled = other * np.sqrt(weights)
    expected = scaled @ covariance @ scaled / (scaled**2 @ covariance.diagonal())
    found = adjustment._inflation(kept, Adjusted(other[:, None], kept))
    assert found.item() == pytest.approx(expected, rel=tolerance)


def test_overlap_weights_make_the_samples_alike_in_what_is_given(rng):
    z = rng.normal(size=1500)
    sample = np.digitize(z + rng.logistic(size=1500), [-1, 1])
    weights = adjustment_for(z).overlap_weights(sample)[np.arange(1500), sample]
    assert np.ptp(np.bincount(sample, z) / np.bincount(sample)) > 1
    assert np.ptp(np.bincount(sample, weights * z) / np.bincount(sample, weights)) < 0.1


def test_matched_strata_are_small_runs_of_the_score(rng):
    score = np.sort(rng.normal(size=200))
    stratum = matched_strata(score[:, None], np.zeros(200, int))
    assert_array_equal(stratum, np.sort(stratum))
    assert np.bincount(stratum).max() < 8


def test_the_series_is_the_gaussian_kernel():
    features = gaussian_series(values := np.linspace(-3, 3, 7))
    assert_allclose(
        features @ features.T, np.exp(-((values[:, None] - values) ** 2) / 2), atol=2e-3
    )


def test_stepping_down_is_the_closed_test_of_maxima(rng):
    scores = rng.normal(size=(4, 200))
    scores[:, 0] = [2.5, 0.3, 1.8, 1.9]
    sets = [list(own) for size in range(1, 5) for own in itertools.combinations(range(4), size)]
    pvalues = [np.mean(scores[own].max(axis=0) >= scores[own, 0].max()) for own in sets]
    expected = [max(p for p, own in zip(pvalues, sets, strict=True) if j in own) for j in range(4)]
    assert_allclose(stepped_down(scores), expected)
