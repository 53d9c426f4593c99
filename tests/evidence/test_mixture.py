import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from bayeskme.evidence import mixture
from bayeskme.evidence.mixture import Prior, prior_ratios

EIGENVALUES, SIGNALS = 0.6 ** np.arange(6), (1, 2, 4, 8)


def test_each_view_has_the_mean_ratio_of_two_normal_densities(rng):
    z, directions = rng.normal(size=(8, 3)), [np.arange(6), np.array([7, 2])]
    variances = [EIGENVALUES, np.ones(2)]
    found = Prior.of(directions, variances, 8, SIGNALS).log_factors(z**2)
    for own, eigenvalues, log_factor in zip(directions, variances, found, strict=True):
        spreads = np.sqrt(1 + prior_ratios(eigenvalues, SIGNALS))[..., None]
        factors = np.prod(stats.norm.pdf(z[own], scale=spreads) / stats.norm.pdf(z[own]), axis=1)
        assert_allclose(np.exp(log_factor), factors.mean(axis=0))


def test_it_averages_one_over_labels_that_point_anywhere(rng):
    labels = rng.normal(size=(12, 200_000))
    squares = 12 * (labels**2 / (labels**2).sum(axis=0))[:6]
    prior = Prior.of([np.arange(6)], [EIGENVALUES], 6, [0.5, 1], dof=12)
    assert np.exp(prior.log_factors(squares)).mean() == pytest.approx(1, abs=0.01)


def test_the_weights_of_a_mixture_are_learnt(rng):
    values = rng.normal(size=4000) * rng.choice([1, 5], 4000, p=[0.7, 0.3])
    logs = stats.norm.logpdf(values, scale=[[1], [5]])
    assert_allclose(mixture.mixture_weights(logs, np.ones(2)), [0.7, 0.3], atol=0.03)


def test_a_prior_has_the_signal_that_was_asked_for(rng):
    z = rng.normal(size=(6, 100_000))
    for signal, s in zip(SIGNALS, prior_ratios(EIGENVALUES, SIGNALS), strict=True):
        null, moved = s / (1 + s) @ z**2, s @ z**2
        assert (moved.mean() - null.mean()) / null.std() == pytest.approx(signal, rel=0.03)


def test_overwhelming_factors_are_averaged_without_overflow():
    logs, weights = np.array([5000.0, 5001.0, -4000.0]), np.array([0.5, 0.25, 0.25])
    with np.errstate(all="raise"):
        average = mixture.log_average(logs[:, None], weights)
        shares = mixture.evidence_shares(logs, weights)
    assert average == pytest.approx(special.logsumexp(logs, b=weights))
    assert_allclose(shares, np.array([2, np.e, 0]) / (2 + np.e), atol=1e-12)
