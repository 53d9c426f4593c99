import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayeskme as bk
from bayeskme.embedding.baseline_filters import leave_one_out_error
from bayeskme.gram.sample_eigenbasis import SampleEigenbasis
from bayeskme.kernels import Gaussian, Linear

KERNEL = Gaussian(0.8)


def weights_of(X, estimator, kernel=KERNEL, **options):
    return bk.embed(X, kernel=kernel, estimator=estimator, **options).to_points()[1]


def test_the_three_scalar_rules_match_their_published_forms(X):
    K, n = KERNEL(X), len(X)
    mean, diagonal = K.mean(), np.diag(K).mean()
    factors = {
        "positive_part": 1 - (diagonal - mean) / (n - 1) / mean,
        "b_kmse": 1 - (diagonal - mean) / (diagonal + (n - 2) * mean),
        "r_kmse": 1 / (1 + n * (diagonal - mean) / ((n - 1) * (n * mean - diagonal))),
    }
    for rule, factor in factors.items():
        assert_allclose(weights_of(X, bk.JamesStein(rule=rule)), factor / n)


def test_james_stein_toward_a_target_is_the_vector_rule_under_a_linear_kernel(rng):
    X, target = rng.normal(size=(12, 6)), np.full(6, 0.5)
    estimator = bk.JamesStein(target=bk.Embedding.from_points([target], kernel=Linear()))
    offset = X.mean(axis=0) - target
    factor = 1 - X.var(axis=0, ddof=1).sum() / 12 / (offset @ offset)
    fit = bk.embed(X, kernel=Linear(), estimator=estimator)
    assert_allclose(fit(np.eye(6)), target + factor * offset)
    with pytest.raises(bk.InputError, match="target has the kernel"):
        bk.embed(X, estimator=estimator)


def test_the_classical_estimator():
    assert_allclose(bk.james_stein([3, 4, 0], variance=5), [2.4, 3.2, 0])
    assert_allclose(bk.james_stein([1.5, 1, 1], target=1), [1, 1, 1])
    assert_allclose(bk.james_stein([1.5, 1, 1], target=1, positive=False), [-0.5, 1, 1])
    assert_allclose(bk.james_stein([0, 0, 0], positive=False), 0)
    with pytest.raises(bk.InputError, match="at least 3"):
        bk.james_stein([1, 2])


def test_rkme_is_the_ridge_solution(X):
    K = KERNEL(X)
    expected = np.linalg.solve(K + 0.3 * np.eye(15), K.mean(axis=1))
    assert_allclose(weights_of(X, bk.RKME(penalty=0.3)), expected)


def error_by_refits(K, weights, ridge):
    total = 0
    for i in range(len(K)):
        kept = np.arange(len(K)) != i
        inner, shares = K[np.ix_(kept, kept)], weights[kept] / weights[kept].sum()
        beta = np.linalg.solve(inner + np.diag(ridge / shares), inner @ shares)
        total += weights[i] * (K[i, i] - 2 * beta @ K[kept, i] + beta @ inner @ beta)
    return total


@pytest.mark.parametrize("kernel", [KERNEL, Linear()], ids=["full rank", "rank two"])
@pytest.mark.parametrize("ridge", [1e-3, 0.05, 3])
def test_the_leave_one_out_score_equals_refitting(X, rng, kernel, ridge):
    for weights in (np.full(15, 1 / 15), rng.dirichlet(np.full(15, 3))):
        found = leave_one_out_error(SampleEigenbasis.of(kernel(X), weights), ridge)
        assert found == pytest.approx(error_by_refits(kernel(X), weights, ridge), rel=1e-8)


def test_rkme_takes_the_penalty_that_refitting_prefers(X):
    ridges = np.logspace(-3, 0, 200)
    best = min(ridges, key=lambda ridge: error_by_refits(KERNEL(X), np.full(15, 1 / 15), ridge))
    assert_allclose(weights_of(X, "rkme"), weights_of(X, bk.RKME(penalty=15 * best)), rtol=0.02)


def test_spectral_filters_equal_their_iterations(X):
    K, plain = KERNEL(X), np.full(15, 1 / 15)
    gradient, ridge = np.zeros((2, 15))
    for _ in range(10):
        gradient += K @ (plain - gradient) / np.trace(K)
    for _ in range(3):
        ridge = np.linalg.solve(K + 1.5 * np.eye(15), K @ plain + 1.5 * ridge)
    values, vectors = np.linalg.eigh(K)
    kept = vectors[:, values >= 1.5]
    expected = {
        "landweber": gradient,
        "iterated_tikhonov": ridge,
        "truncation": kept @ kept.T @ plain,
    }
    for name, weights in expected.items():
        assert_allclose(weights_of(X, bk.Spectral(filter=name, strength=1.5)), weights, atol=1e-12)


@pytest.mark.parametrize("name", ["landweber", "iterated_tikhonov", "truncation"])
def test_cross_validation_shrinks_a_narrow_kernel_and_spares_a_wide_one(rng, name):
    X, estimator = rng.normal(size=(20, 6)), bk.Spectral(filter=name)
    assert weights_of(X, estimator, Gaussian(0.8)).sum() < 0.7
    assert weights_of(X, estimator, Gaussian(10)).sum() > 0.98


@pytest.mark.parametrize("measure", ["lebesgue", "sample"])
def test_the_gaussian_process_is_textbook_regression(X, rng, measure):
    def r(a, b):
        return (
            Gaussian(0.8 * 2**0.5)(a, b)
            if measure == "lebesgue"
            else KERNEL(a, X) @ KERNEL(X, b) / 15
        )

    estimator = bk.GaussianProcess(measure=measure, noise=0.2, amplitude=0.7)
    post, new = bk.embed(X, kernel=KERNEL, estimator=estimator), 3 * rng.normal(size=(8, 2))
    gain = np.linalg.solve(0.7 * r(X, X) + 0.2 / 15 * np.eye(15), 0.7 * r(X, new)).T
    deviation = np.sqrt(np.diag(0.7 * r(new, new) - gain @ (0.7 * r(X, new))))
    lower, upper = post.interval(new)
    assert_allclose(post(new), gain @ KERNEL(X).mean(axis=1), atol=1e-6)
    assert_allclose(upper, np.maximum(post(new) + 1.645 * deviation, 0), rtol=0.08)
    assert (abs(lower - np.maximum(post(new) - 1.645 * deviation, 0)) < 0.15 * deviation).all()
