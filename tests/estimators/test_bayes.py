from dataclasses import dataclass

import arviz
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats
from scipy.special import expit, softmax

import bayeskme as bk
from bayeskme.bands.chains import KeyedModel
from bayeskme.bands.grid import LineGrid
from bayeskme.bands.likelihood import Bands
from bayeskme.kernels import Gaussian
from bayeskme.report.convergence import convergence


def bands_of(post, level_scale):
    return Bands(
        *post.shrinkage[["eigenvalue", "energy", "noise", "dof"]].to_numpy().T, level_scale
    )


@pytest.mark.parametrize(("reference", "level_scale"), [("gaussian", 2.5), ("sample", 4.0)])
def test_nuts_matches_the_grid_within_monte_carlo_error(rng, reference, level_scale):
    X = rng.standard_t(3, (25, 3))
    post = bk.embed(X, kernel=Gaussian(1), estimator=bk.Bayes(reference=reference))
    bands, summary = bands_of(post, level_scale), post.summary()
    grid = LineGrid(bands)
    values = np.column_stack([grid.level, grid.slope, grid.factors(grid.level, grid.slope)])
    mean = grid.probability @ values
    error = summary["sd"] / np.sqrt(summary["ess_bulk"])
    assert (abs(summary["mean"] - mean) < 4 * error + 1e-4).all()
    assert_allclose(
        summary["sd"][:2], np.sqrt(grid.probability @ (values - mean) ** 2)[:2], rtol=0.12
    )
    assert summary["r_hat"].max() <= 1.01 and summary["ess_bulk"].min() >= 400
    assert not summary["divergences"].any()


def test_empirical_bayes_is_the_posterior_mean_under_scipys_densities(X):
    post = bk.embed(X, kernel=Gaussian(0.5))
    eigenvalue, energy, noise, dof, _ = bands_of(post, 2.5)
    level, slope = (
        a.reshape(-1, 1) for a in np.meshgrid(np.arange(-12, 10, 0.05), np.arange(0.005, 2, 0.01))
    )
    ratio = np.exp(
        level + slope * (np.log(eigenvalue) - np.average(np.log(eigenvalue), weights=noise))
    )
    density = stats.gamma.logpdf(energy, dof / 2, scale=2 * noise * (1 + ratio) / dof).sum(axis=1)
    density += (stats.norm.logpdf(level, 0, 2.5) + stats.halfnorm.logpdf(slope))[:, 0]
    assert_allclose(post.shrinkage["factor"], softmax(density) @ (ratio / (1 + ratio)), atol=1e-3)


def test_later_fits_compile_nothing(compilations, rng):
    bk.embed(rng.normal(size=(10, 2)), kernel=Gaussian(2), estimator="bayes")
    compilations.clear()
    for n, bandwidth in ((12, 0.3), (30, 1), (45, 8)):
        bk.embed(rng.normal(size=(n, 2)), kernel=Gaussian(bandwidth), estimator=bk.Bayes(), seed=n)
    assert not compilations


@pytest.mark.slow
def test_a_custom_prior_is_sampled_and_exported(X):
    def prior(bands):
        return numpyro.sample("own", dist.Normal(6.0, 0.01).expand(bands.mask.shape).to_event(1))

    estimator = bk.Bayes(prior=prior, chains=1, draws=6000)
    post = bk.embed(X, estimator=estimator)
    assert_allclose(post.shrinkage["factor"], 1 / (1 + np.exp(-6)), atol=2e-3)
    assert float(post.to_arviz().posterior["own"].mean()) == pytest.approx(6, abs=0.01)
    scores = bk.compare(X[:6], estimators={"mine": estimator, "default": "bayes"}).scores
    assert not np.allclose(scores["mine"], scores["default"], atol=1e-4)


@pytest.mark.slow
def test_a_users_prior_is_never_overruled(rng):
    def trusting(bands):
        return numpyro.sample("level", dist.Normal(-20.0, 0.01))

    two_modes = rng.choice([-3.0, 3.0], (20, 3)) + rng.normal(0, 0.3, (20, 3))
    post = bk.embed(two_modes, estimator=bk.Bayes(prior=trusting))
    assert post.shrinkage["factor"].max() < 1e-8 and post.distance(post.centre) < 1e-6
    assert_allclose(post.to_arviz(prior=True).prior["factor"], expit(-20), rtol=0.1)


@pytest.mark.slow
def test_poor_sampling_warns_with_remedies(X):
    with pytest.warns(bk.BayesKMEWarning) as caught:
        bk.embed(X, estimator=bk.Bayes(warmup=12, draws=25, target_accept=0.05))
    for phrase in ("raise target_accept", "R-hat is", "ESS is only"):
        assert phrase in str(caught[0].message)


def test_a_prior_of_the_wrong_shape_is_refused(X):
    def prior(bands):
        return numpyro.sample("own", dist.Normal(np.zeros(3), 1.0))

    with pytest.raises(bk.InputError, match=r"prior returned \(3,\)"):
        bk.embed(X, estimator=bk.Bayes(prior=prior))


SHORT = {"chains": 2, "warmup": 200, "draws": 1500}
CENTRE = {"of_the_level": -4.0}


@dataclass
class Unhashable:
    """It reads a global, and its sites have the names of the library's own variables."""

    width: np.ndarray

    def __call__(self, bands):
        factor = numpyro.sample("factor", dist.Normal(CENTRE["of_the_level"], self.width[0]))
        numpyro.deterministic("distance", factor - 100)
        return factor


@pytest.mark.slow
def test_a_prior_is_read_anew_at_each_fit_and_keeps_its_names(X, monkeypatch, compilations):
    prior = Unhashable(np.array([0.01]))

    def fit():
        return bk.embed(X, estimator=bk.Bayes(prior=prior, **SHORT))

    before = fit()
    compilations.clear()
    assert fit().distance(before) == 0 and not compilations
    monkeypatch.setitem(CENTRE, "of_the_level", 4.0)
    after = fit()
    assert_allclose(before.shrinkage["factor"], expit(-4), rtol=0.01)
    assert_allclose(after.shrinkage["factor"], expit(4), rtol=0.01)

    means = after.to_arviz().posterior.mean()
    assert_allclose([means["factor"], means["distance"]], [4, -96], atol=0.01)
    assert float(means["factor_"]) == pytest.approx(expit(4), rel=0.01)
    checks, drawn = after.report.workflow(), after.report.variables["factor"]
    assert_allclose(checks.log_prior["factor"], stats.norm.logpdf(drawn, 4, 0.01), atol=1e-8)
    assert checks.prior["factor"].std() == pytest.approx(0.01, rel=0.1)


def test_a_changed_array_in_a_prior_is_another_model():
    means = np.zeros(5000)

    def model():
        numpyro.sample("own", dist.Normal(jax.jit(lambda one: one * means)(1.0), 1.0))

    before, again = (KeyedModel.as_it_is_now(model, ()) for _ in range(2))
    means = np.where(np.arange(5000) == 2500, 1e-9, 0)
    assert before == again != KeyedModel.as_it_is_now(model, ())


@pytest.mark.slow
def test_a_nan_gradient_at_the_start_is_an_error(X):
    def prior(bands):
        level = numpyro.sample("level", dist.Normal(0.0, 1.0))
        return jnp.where(bands.dof > 0, level, jnp.sqrt(-1 - level**2))

    with pytest.raises(bk.InputError, match="NaN or infinite values or gradients"):
        bk.embed(X, estimator=bk.Bayes(prior=prior, chains=1, warmup=10, draws=10))


def test_the_draws_for_checking_the_model_match_scipy(X, tmp_path):
    bk.embed(X).save(tmp_path / "fit.bkme")
    post = bk.load(tmp_path / "fit.bkme")
    checks, draws, dof = post.report.workflow(), post.report.draws, post.report.bands["dof"]
    energy = stats.gamma(dof / 2, scale=2 * (1 + np.exp(checks.log_ratio)) / dof)
    assert_allclose(checks.log_likelihood, energy.logpdf(checks.energy_ratio))
    assert stats.kstest(energy.cdf(checks.posterior_predictive).ravel(), "uniform").pvalue > 1e-3
    for name, prior in {"level": stats.norm(0, 2.5), "slope": stats.truncnorm(0, 2)}.items():
        assert_allclose(checks.log_prior[name], prior.logpdf(draws[name]))
        assert stats.kstest(checks.prior[name][0], prior.cdf).pvalue > 1e-3


def test_convergence_agrees_with_arviz(rng):
    chains = signal.lfilter([1], [1, -0.7], rng.standard_t(3, (4, 800))) * [[1], [1], [1], [2]]
    found = convergence(chains)
    assert found["r_hat"] == pytest.approx(float(arviz.rhat(chains)), rel=1e-3)
    assert found["ess_bulk"] == pytest.approx(float(arviz.ess(chains)), rel=0.05)
