import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import bayeskme as bk
from bayeskme.graphical import KernelFilter
from bayeskme.kernels import Delta


def linear_record(steps, seed):
    noise = np.random.default_rng(seed).normal(0, 0.5, (2, steps))
    states = signal.lfilter([1], [1, -0.9], noise[0])
    return states, states + noise[1]


def kalman_means(observations):
    mean, variance, means = 0.0, 0.25 / 0.19, []
    for y in observations:
        if not np.isnan(y):
            gain = variance / (variance + 0.25)
            mean, variance = mean + gain * (y - mean), (1 - gain) * variance
        means.append(mean)
        mean, variance = 0.9 * mean, 0.81 * variance + 0.25
    return np.array(means)


def means(beliefs):
    return np.array([belief.expect() for belief in beliefs])


@pytest.fixture(scope="module")
def model():
    return KernelFilter().fit(*linear_record(500, 0))


def test_it_is_close_to_the_kalman_filter_even_with_gaps(model):
    states, seen = linear_record(200, 1)
    seen[::7] = np.nan
    ours, exact = means(model.filter(seen)), kalman_means(seen)
    assert np.linalg.norm(ours - states) < 1.1 * np.linalg.norm(exact - states)


def test_updates_and_forecasts_are_the_filters_own_steps(model):
    seen, belief = [0.5, None, 1.5], model.prior
    for observation in seen:
        belief = model.update(belief, observation)
    whole = model.filter([*seen, None, None])
    assert belief.distance(whole[2]) < 1e-6
    assert model.filter(seen[1:], prior=whole[0])[-1].distance(belief) < 1e-6
    assert model.forecast(belief, 2)[1].distance(whole[4]) < 1e-6
    assert model.predict_observation(belief).expect() == pytest.approx(belief.expect(), abs=0.15)


def test_a_closed_form_belief_decays_as_the_dynamics_say(model):
    belief = bk.embed_distribution(dist.Normal(1.5, 0.3), kernel=model.kernel_state)
    assert_allclose(means(model.forecast(belief, 3)), 1.5 * 0.9 ** np.arange(1, 4), atol=0.2)


def test_delta_kernels_give_the_forward_algorithm(rng):
    states = np.cumsum(rng.random(300) < 0.2) % 3
    seen = np.where(rng.random(300) < 0.7, states, rng.integers(3, size=300))
    options = {"kernel_state": Delta(), "kernel_observation": Delta(), "penalty": 1e-12}
    beliefs = KernelFilter(**options).fit(states, seen).filter(seen[50:60])
    moves = pd.crosstab(states[:-1], states[1:], normalize="index").to_numpy()
    sensor = pd.crosstab(states, seen, normalize="index").to_numpy()
    exact = np.bincount(states) / 300
    for belief, y in zip(beliefs, seen[50:60], strict=True):
        exact = exact @ moves * sensor[:, y]
        exact /= exact.sum()
        assert_allclose(belief([0, 1, 2]), exact, atol=1e-5)


@pytest.mark.slow
def test_it_follows_dynamics_that_no_linear_filter_can(rng):
    states = [0.5]
    for noise in rng.normal(0, 0.2, 399):
        states.append(2 * np.sin(2.5 * states[-1]) + noise)
    states = np.array(states)
    seen = rng.normal(states, 0.5)
    ours = means(KernelFilter().fit(states[:300], seen[:300]).filter(seen[300:]))
    design = np.column_stack([np.ones(100), *(seen[300 - lag : 400 - lag] for lag in range(4))])
    best_linear = design @ np.linalg.lstsq(design, states[300:])[0]
    assert np.linalg.norm(ours - states[300:]) < np.linalg.norm(best_linear - states[300:])


def test_a_strange_observation_is_skipped_with_a_warning(model):
    with pytest.warns(bk.BayesKMEWarning, match="unlike all.*row 1"):
        beliefs = model.filter([0.3, 1e3])
    assert beliefs[1].distance(model.filter([0.3, None])[1]) < 1e-6


def test_a_saved_filter_gives_the_same_beliefs(model, tmp_path):
    model.save(tmp_path / "filter.bkme")
    loaded = bk.load(tmp_path / "filter.bkme")
    assert repr(loaded) == repr(model)
    assert_allclose(means(loaded.filter([1, 0.2])), means(model.filter([1, 0.2])), atol=1e-6)


def test_bad_records_are_refused(model):
    states, seen = linear_record(20, 0)
    for call, words in (
        (lambda: KernelFilter().fit(states, seen[1:]), "observations has 19"),
        (lambda: KernelFilter().fit(states, seen, lengths=[5, 5]), "adds up to 10"),
        (lambda: KernelFilter().fit(states, seen, lengths=[1] * 20), "longer sequences"),
        (lambda: model.update(0.5, 0.5), "not an Embedding"),
    ):
        with pytest.raises(bk.InputError, match=words):
            call()
