"""Effects under weights, strata, clusters and blocks, and at low rank."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeskme as bk

G = bk.kernels.Gaussian(1.0)
BOTH = {"kernel_x": G, "kernel_y": G}


def mean_apart(matrix, labels):
    return matrix[labels[:, None] != labels].mean()


def test_whole_weights_give_the_plugin_value_and_witness_of_repeated_rows(X, rng):
    Y, counts = X[:, :1] ** 2 + X, rng.integers(0, 4, 15)
    many_x, many_y = X.repeat(counts, axis=0), Y.repeat(counts, axis=0)
    for estimator in ("empirical", "empirical_bayes"):
        weighted = bk.mmd(X, Y, kernel=G, weights=(counts, None), estimator=estimator)
        assert weighted.plugin == pytest.approx(bk.mmd(many_x, Y, kernel=G).plugin)
    weighted = bk.hsic(X, Y, weights=counts, estimator="empirical", **BOTH)
    repeated = bk.hsic(many_x, many_y, estimator="empirical", **BOTH)
    assert weighted.estimate == pytest.approx(repeated.estimate)
    assert weighted.witness.norm() ** 2 == pytest.approx(repeated.estimate)
    assert_allclose(weighted.witness(np.c_[X, X]), repeated.witness(np.c_[X, X]), atol=1e-12)


def test_equal_weights_and_clusters_of_one_change_nothing(X):
    plain = bk.mmd(X, X + 1).summary()
    assert_allclose(bk.mmd(X, X + 1, weights=(np.full(15, 3), None)).summary(), plain)
    assert_allclose(bk.mmd(X, X + 1, clusters=(range(15), range(15, 30))).summary(), plain)


def test_other_estimators_are_fitted_with_the_weights(X, rng):
    weights, options = rng.uniform(0.5, 2, 15), {"estimator": "james_stein"}
    first = bk.embed(X, kernel=G, weights=weights, **options)
    distance = first.distance(bk.embed(X + 1, kernel=G, **options))
    effect = bk.mmd(X, X + 1, kernel=G, weights=(weights, None), **options)
    assert effect.estimate == pytest.approx(distance**2)
    operator = bk.covariance(X, X**2, weights=weights, **options, **BOTH)
    effect = bk.hsic(X, X**2, weights=weights, **options, **BOTH)
    assert effect.estimate == pytest.approx(operator.norm() ** 2)


def test_the_unbiased_value_leaves_out_pairs_within_a_cluster_or_block(rng):
    X, Y = rng.normal(size=(2, 24, 2))
    family = np.arange(24) // 4
    expected = mean_apart(G(X), family) + mean_apart(G(Y), family) - 2 * G(X, Y).mean()
    assert bk.mmd(X, Y, kernel=G, clusters=(family, family + 6)).unbiased == pytest.approx(expected)
    assert bk.mmd(X, Y, kernel=G, block_length=4).unbiased == pytest.approx(expected)
    # Clusters that span both samples, and matched pairs, lose their own cross terms too.
    terms = G(X) + G(Y) - G(X, Y) - G(Y, X)
    spanning = bk.mmd(X, Y, kernel=G, clusters=(family, family))
    assert spanning.unbiased == pytest.approx(mean_apart(terms, family))
    paired = bk.mmd(X, Y, kernel=G, strata=(range(24), range(24)))
    assert paired.unbiased == pytest.approx(mean_apart(terms, np.arange(24)))


def test_strata_remove_the_effect_of_a_different_mix(rng):
    def table(share):
        site = rng.random(150) < share
        return pd.DataFrame({"value": rng.normal(3 * site), "site": site})

    first, second = table(0.2), table(0.8)
    assert bk.mmd(first[["value"]], second[["value"]]).interval(normalized=True)[0] > 0.1
    within = bk.mmd(first, second, strata="site")
    assert within.interval(normalized=True)[1] < 0.05 and "2 strata" in repr(within)
    assert 0.35 < within.auc < 0.65
    first["other"] = rng.normal(3 * first["site"])
    assert bk.hsic(first["value"], first["other"]).normalized > 0.2
    assert bk.hsic(first[["value", "site"]], first["other"], strata="site").normalized < 0.03


def test_the_witness_of_dependence_within_strata_averages_their_covariances(rng, tmp_path):
    x, y, at = rng.normal(size=(3, 12))
    site = np.arange(12) % 2
    bk.hsic(x, y, strata=site, estimator="empirical", **BOTH).save(tmp_path / "effect")
    witness, points = bk.load(tmp_path / "effect").witness, np.c_[at, -at]
    covariances = [
        [np.cov(k, l)[0, 1] for k, l in zip(G(at, x[own]), G(-at, y[own]), strict=True)]  # noqa: E741
        for own in (site == 0, site == 1)
    ]
    assert_allclose(witness(points), np.mean(covariances, axis=0) * 11 / 12, atol=1e-12)
    rows, weights = witness.to_points()
    itemised = bk.Embedding.from_points(rows, weights, kernel=witness.kernel)
    assert_allclose(itemised(points), witness(points), atol=1e-12)
    assert itemised.norm() == pytest.approx(witness.norm())


def clustered(rng, columns):
    family = np.repeat(np.arange(16), rng.integers(4, 12, 16))
    shared, own = rng.normal(size=(16, columns))[family], rng.normal(size=(len(family), columns))
    return (shared + own) / np.sqrt(2), family


@pytest.mark.slow
def test_intervals_cover_on_clustered_rows_only_if_told_of_the_clusters(rng):
    truth, covers = 2 * (1 - np.exp(-1 / 6)) / np.sqrt(3), []
    for _ in range(60):
        (x, first), (y, second) = clustered(rng, 1), clustered(rng, 1)
        effects = (bk.mmd(x, y + 1, kernel=G, clusters=c) for c in ((first, second + 16), None))
        covers.append([effect.interval()[0] <= truth <= effect.interval()[1] for effect in effects])
    told, untold = np.mean(covers, axis=0)
    assert told >= 0.8 and untold < told - 0.08


def test_by_column_follows_the_clusters(rng):
    (X, first), (Y, second) = clustered(rng, 6), clustered(rng, 6)
    told = bk.mmd(X, Y, clusters=(first, second + 16)).by_column(permutations=99)
    untold = bk.mmd(X, Y).by_column(permutations=99)
    assert told["adjusted_pvalue"].min() > 0.05 >= untold["adjusted_pvalue"].min()


@pytest.mark.parametrize("rank", [6, 40])
@pytest.mark.usefixtures("low_rank_path")
def test_low_rank_hsic_agrees_with_the_exact_one_and_counts_its_error(rank, rng):
    X = rng.normal(size=(2100, 3))
    Y = np.sin(2 * X[:, :2]) + 0.5 * rng.normal(size=(2100, 2))
    exact, rough = bk.hsic(X, Y), bk.hsic(X, Y, rank=rank)
    lower, upper = rough.interval(0.99)
    assert lower < exact.estimate < upper and rough.approximation_error > 0
    assert rough.normalized == pytest.approx(exact.normalized, rel=0.1 if rank == 6 else 0.01)


@pytest.mark.usefixtures("low_rank_path")
def test_low_rank_mmd_takes_weights_and_designs(rng):
    X, Y = rng.normal(size=(2, 1200, 2))
    options = {"weights": (rng.lognormal(0, 0.5, 1200), None), "block_length": 7}
    exact, rough = bk.mmd(X, Y + 0.3, **options), bk.mmd(X, Y + 0.3, rank=32, **options)
    assert_allclose(rough.summary(), exact.summary(), rtol=0.01)


def test_designs_that_cannot_show_the_noise_are_refused(X):
    zeros, ones, halves = np.zeros(15), np.ones(15), np.arange(15) // 8
    sketch = bk.Sketch(G).update(X)
    for call, words in (
        (lambda: bk.mmd(X, X, clusters=(zeros, ones)), "clusters: .* only 1 independent"),
        (lambda: bk.mmd(X, X, strata=(zeros, ones)), "no stratum has rows of both"),
        (lambda: bk.mmd(X, X, weights=(np.r_[1e6, ones[1:]], None)), "weights: .* only 1 "),
        (lambda: bk.hsic(X, X, clusters=halves), "clusters: "),
        (lambda: bk.hsic(X, X, strata=range(15)), "no stratum has two rows"),
        (lambda: bk.hsic(X, X, strata=halves, estimator="rkme"), "strata cannot be used"),
        (lambda: bk.mmd(sketch, sketch, block_length=3), "block_length needs the rows in memory"),
    ):
        with pytest.raises(bk.InputError, match=words):
            call()
    with pytest.warns(bk.BayesKMEWarning, match="47% of a sample .* left out"):
        bk.mmd(X, X + 1, strata=(zeros, halves))
