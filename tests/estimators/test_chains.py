"""Running models: as NumPyro would, and beside another thread's."""

import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from numpyro import handlers
from numpyro.contrib.control_flow import scan
from numpyro.infer import MCMC, NUTS
from numpyro.infer.reparam import LocScaleReparam

import bayeskme as bk
from bayeskme.bands.chains import KeyedModel, compiled_chains
from bayeskme.report.arviz_adapter import from_groups


def their_sites():
    def model():
        numpyro.sample("level", dist.Normal(), rng_key=jax.random.key(1))

    return {name: float(site["value"]) for name, site in handlers.trace(model).get_trace().items()}


@pytest.mark.slow
def test_a_fit_and_another_threads_models_leave_each_other_alone(X):
    expected, done = their_sites(), threading.Event()

    def keep_tracing():
        while not done.is_set():
            with handlers.trace() as trace, handlers.scope(prefix="theirs"):
                assert len(their_sites()) == 1
                done.wait(0.01)
            assert list(trace) == ["theirs/level"]

    with ThreadPoolExecutor(1) as pool:
        theirs = pool.submit(keep_tracing)
        try:
            # No other test has these options, so the sampler is traced here.
            post = bk.embed(X, estimator=bk.Bayes(warmup=501, draws=2000))
        finally:
            done.set()
        theirs.result()
    assert set(post.report.variables) == {"level", "slope", "factor"} and their_sites() == expected


def test_a_users_prior_does_not_hear_a_model_that_another_thread_runs_meanwhile():
    expected = their_sites()

    def prior():
        numpyro.sample("level", dist.Normal(5.0))
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(their_sites).result() == expected

    assert KeyedModel.as_it_is_now(prior, ()).key[1] == ("level",)


@pytest.mark.slow
def test_plates_scans_and_constraints_are_sampled_as_by_numpyro():
    def step(last, _):
        return numpyro.sample("falling", dist.Uniform(0, last)), None

    def model():
        shares = numpyro.sample("shares", dist.Dirichlet(jnp.arange(2.0, 5)))
        with numpyro.plate("two", 2), handlers.reparam(config={"own": LocScaleReparam(0)}):
            numpyro.sample("own", dist.Normal(1.0, shares[0]))
        scan(step, 1.0, None, length=3)

    sampler = MCMC(NUTS(model), num_warmup=300, num_samples=4000, progress_bar=False)
    sampler.run(jax.random.key(0))
    chains = compiled_chains(KeyedModel.as_it_is_now(model, ()), 300, 4000, 0.8)
    found, _, has_started = chains(jax.random.key(1)[None], ())
    assert has_started.all() and found.keys() == sampler.get_samples().keys()
    for name, expected in sampler.get_samples().items():
        assert_allclose(found[name][0].mean(axis=0), expected.mean(axis=0), atol=expected.std() / 8)


def test_a_discrete_site_is_refused(X):
    def prior(bands):
        return 1.0 * numpyro.sample("switch", dist.Bernoulli(0.5))

    with pytest.raises(bk.InputError, match="'switch' from a discrete"):
        bk.embed(X, estimator=bk.Bayes(prior=prior))


@pytest.mark.slow
def test_a_prior_under_a_scope_is_exported(X, tmp_path):
    prior = handlers.scope(lambda bands: numpyro.sample("level", dist.Normal()), "mine")
    data = bk.embed(X, estimator=bk.Bayes(prior=prior, draws=2000)).to_arviz(prior=True)
    assert all("mine.level" in data[group] for group in ("posterior", "prior", "log_prior"))
    data.to_netcdf(tmp_path / "fit.nc")


def test_names_stay_distinct_without_their_slashes():
    drawn = {"a/b": np.zeros((1, 2, 3)), "a.b": np.ones((1, 2))}
    exported = from_groups({"posterior": drawn}, {}, {}).posterior
    assert exported["a.b"].all() and exported["a.b_"].dims[-1] == "a.b__dim_0"
