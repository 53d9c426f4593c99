import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from bayeskme.bands import bayes_factor

EIGENVALUES = 0.6 ** np.arange(6)


def test_it_is_the_mean_ratio_of_two_normal_densities(rng):
    z, ratios = rng.normal(size=(6, 3)), bayes_factor.prior_ratios(EIGENVALUES)
    null = stats.multivariate_normal(cov=np.eye(6)).pdf(z.T)
    priors = [stats.multivariate_normal(cov=np.diag(1 + s)).pdf(z.T) for s in ratios]
    assert_allclose(np.exp(bayes_factor.of_coordinates(z**2, ratios)), np.mean(priors, 0) / null)


def test_it_averages_one_over_labels_that_point_anywhere(rng):
    directions = rng.normal(size=(12, 200_000))
    shares = (directions**2 / (directions**2).sum(axis=0))[:6]
    ratios = bayes_factor.prior_ratios(EIGENVALUES, [0.5, 1], dof=12)
    assert np.exp(bayes_factor.of_labels(shares, ratios, 12)).mean() == pytest.approx(1, abs=0.01)


def test_a_prior_has_the_signal_that_was_asked_for(rng):
    z = rng.normal(size=(6, 100_000))
    for signal, s in zip(bayes_factor.SIGNALS, bayes_factor.prior_ratios(EIGENVALUES), strict=True):
        null, moved = s / (1 + s) @ z**2, s @ z**2
        assert (moved.mean() - null.mean()) / null.std() == pytest.approx(signal, rel=0.03)


def test_overwhelming_factors_are_averaged_without_overflow():
    logs, weights = np.array([5000.0, 5001.0, -4000.0]), np.array([0.5, 0.25, 0.25])
    with np.errstate(all="raise"):
        average = bayes_factor.log_average(logs[:, None], weights)
        shares = bayes_factor.evidence_shares(logs, weights)
    assert average == pytest.approx(special.logsumexp(logs, b=weights))
    assert_allclose(shares, np.array([2, np.e, 0]) / (2 + np.e), atol=1e-12)
