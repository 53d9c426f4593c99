"""A numerical check of each theorem in the paper."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayeskme as bk
from bayeskme.evidence.mixture import Prior, prior_ratios
from bayeskme.kernels import Delta, Gaussian, Linear


def test_the_oracle_factor_lowers_the_risk_by_the_stated_amount():
    """Every sample of three draws from three values is listed, so the risks are exact."""
    kernel, values, probabilities = Gaussian(1.0), np.array([0.0, 1.0, 5.0]), [0.5, 0.3, 0.2]
    truth = bk.Embedding.from_points(values, probabilities, kernel=kernel)
    target = bk.Embedding.from_points([2.0], [0.4], kernel=kernel)
    picks = np.indices((3, 3, 3)).reshape(3, -1).T
    chances = np.take(probabilities, picks).prod(axis=1)
    averages = [bk.Embedding.from_points(values[each], kernel=kernel) for each in picks]

    def risk(f):
        return chances @ [(f * m + (1 - f) * target).distance(truth) ** 2 for m in averages]

    noise, offset = (1 - truth.norm() ** 2) / 3, truth.distance(target) ** 2
    best = offset / (offset + noise)
    assert risk(1) == pytest.approx(noise) == risk((offset - noise) / (offset + noise))
    assert risk(best) == pytest.approx(noise - noise**2 / (offset + noise))
    assert risk(best - 0.01) > risk(best) < risk(best + 0.01)


@pytest.mark.parametrize("distance", [0, 1, 4])
@pytest.mark.parametrize("direction", [0, -1])
def test_shrinking_a_gaussian_measure_gains_at_least_the_bound(rng, distance, direction):
    variances = 1 / np.arange(1, 41)
    strength = variances.sum() - 2 * variances.max()
    mean = distance * np.eye(40)[direction]
    noise = rng.normal(size=(40_000, 40)) * np.sqrt(variances)
    observed = mean + noise
    shrunk = observed * (1 - strength / (observed**2).sum(axis=1, keepdims=True))
    gain = (noise**2).sum(axis=1) - ((shrunk - mean) ** 2).sum(axis=1)
    error = gain.std() / np.sqrt(len(gain))
    assert gain.mean() + 3 * error >= strength**2 / (variances.sum() + distance**2) > 10 * error


def test_the_same_shrinking_can_lose_below_two_effective_dimensions(rng):
    variances, mean = np.array([1, 0.1, 0.1, 0.1, 0.1]), np.array([4, 0, 0, 0, 0])
    observed = mean + rng.normal(size=(40_000, 5)) * np.sqrt(variances)
    shrunk = observed * (1 - 1 / (observed**2).sum(axis=1, keepdims=True))
    assert ((shrunk - mean) ** 2).sum() > ((observed - mean) ** 2).sum()


def test_the_baselines_are_gaussian_posterior_means(rng):
    """Under a linear kernel an embedding is a vector, and conditioning is a dense solve."""
    rows, axes = rng.normal(1, 2, size=(12, 5)), np.eye(5)
    average, second = rows.mean(axis=0), rows.T @ rows / 12

    def posterior_mean(prior, noise):
        return prior @ np.linalg.solve(prior + noise, average)

    rkme = bk.embed(rows, kernel=Linear(), estimator=bk.RKME(penalty=7.0))
    assert_allclose(rkme(axes), posterior_mean(second @ second / 7, second / 12))
    noise = np.cov(rows.T) / 12
    ratio = average @ average / np.trace(noise) - 1
    james_stein = bk.embed(rows, kernel=Linear(), estimator="james_stein")
    assert_allclose(james_stein(axes), posterior_mean(ratio * noise, noise))


@pytest.mark.parametrize("n", [5, 40])
def test_each_estimator_stays_as_near_the_plain_average_as_the_proof_says(rng, n):
    rows, kernel = rng.standard_t(2, size=(n, 3)), Gaussian(0.7)
    plain = bk.embed(rows, kernel=kernel, estimator="empirical")
    noise = (1 - plain.norm() ** 2) / (n - 1)

    def moved(estimator):
        return bk.embed(rows, kernel=kernel, estimator=estimator).distance(plain) ** 2

    for rule, kappa in {"positive_part": 1, "b_kmse": 1, "r_kmse": 2}.items():
        assert 0 < moved(bk.JamesStein(rule=rule)) <= kappa * noise
    assert 0 < moved(bk.RKME(penalty=1.0)) <= 1 / (4 * n)
    bands = bk.embed(rows, kernel=kernel).shrinkage
    expected = (1 - bands["factor"]) ** 2 @ bands["energy"]
    assert moved("empirical_bayes") == pytest.approx(expected, rel=1e-5)


def test_the_risk_falls_as_one_over_n_around_a_wrong_reference(rng):
    population, wrong = np.arange(30) % 10, np.arange(5, 25)
    estimators = {"wrong": bk.EmpiricalBayes(reference=wrong), "james_stein": "james_stein"}
    options = {"estimators": estimators, "kernel": Delta(), "repeats": 10, "yardsticks": False}
    table = bk.risk_study(population, n=[16, 256], **options).table
    # The plain average has n × risk = 1 − Σp² = 0.9.
    assert (table["n"] * table["risk"]).between(0.4, 1.5).all()


def test_the_bayes_factor_beats_mmd_and_hotelling_on_average_over_its_prior(rng):
    """The paper's two theorems on the level are checked beside the tests and the screen."""
    eigenvalues = 0.5 ** np.arange(30)
    ratios = prior_ratios(eigenvalues, [16.0])
    null = rng.normal(size=(30, 40_000))
    changed = np.sqrt(1 + ratios.T) * rng.normal(size=null.shape)

    def power(statistic):
        return np.mean(statistic(changed**2) > np.quantile(statistic(null**2), 0.999))

    ours = power(
        lambda squares: Prior.with_ratios([np.arange(30)], [ratios], 30).log_factors(squares)
    )
    assert ours > power(lambda squares: eigenvalues @ squares) + 0.02
    assert ours > power(lambda squares: squares.sum(axis=0)) + 0.02
