"""Conditionals that are much narrower than their marginal, against closed forms."""

import pickle

import numpy as np
import numpyro.distributions as dists
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.signal import lfilter
from scipy.special import expit

import bayeskme as bk

NOISE = 0.05


@pytest.fixture(scope="module")
def precise():
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    return bk.conditional(x, rng.normal(x, NOISE))


def normal(cond, mean, deviation):
    return bk.embed_distribution(dists.Normal(mean, deviation), kernel=cond.kernel_x)


def assert_normal(results, means, deviation):
    """On average, the true 90% set has its mass and the 90% range its width."""
    masses, widths = [], []
    for found, mean in zip(results, means, strict=True):
        masses.append(
            found.expect(lambda y, mean=mean: np.ravel(abs(y - mean) < 1.645 * deviation))
        )
        widths.append(np.ptp(np.ravel(found.quantile([0.05, 0.95]))) / (3.29 * deviation))
    assert 0.85 < np.mean(masses) < 0.95 and 0.8 < np.mean(widths) < 1.3


def test_a_precise_conditional_has_its_own_spread(precise):
    at = [-1.5, 0.0, 0.5, 2.0]
    assert_normal(map(precise.at, at), at, NOISE)
    found = precise.expect(at, lambda y: np.c_[y, y**2])
    assert_allclose(found, [precise.at(x).expect(lambda y: np.c_[y, y**2]) for x in at])
    assert_allclose(found[:, 0], precise.expect(at), atol=1e-12)
    assert_allclose(found[:, 1] - found[:, 0] ** 2, NOISE**2, rtol=0.2)
    assert precise.at(0.5).sample(2000).std() == pytest.approx(NOISE, rel=0.1)
    lower, upper = precise.at(0.5).quantile_interval(0.5)
    assert 0.5 - NOISE < lower < 0.5 < upper < 0.5 + NOISE


@pytest.mark.parametrize("deviation", [1.0, 0.3])
def test_the_rules_keep_that_spread(precise, deviation):
    prior, gain = normal(precise, 0.5, deviation), deviation**2 / (deviation**2 + NOISE**2)
    seen = 0.5 + deviation * np.array([-0.5, 0, 0.5])
    found = [bk.bayes_rule(precise, prior, y) for y in seen]
    assert_normal(found, 0.5 + gain * (seen - 0.5), np.sqrt(gain) * NOISE)
    assert_normal([bk.sum_rule(precise, prior)], [0.5], np.hypot(deviation, NOISE))


def test_the_chain_rule_conditions_either_way(precise, tmp_path):
    bk.chain_rule(precise, normal(precise, 0.0, 0.5)).save(tmp_path / "joint.bkme")
    joint = bk.load(tmp_path / "joint.bkme")
    for operator in (joint, joint.T):
        assert_normal([operator @ (lambda x: abs(x - 0.3) < 0.02)], [0.3], 1.03 * NOISE)


def test_a_narrow_prior_holds_against_a_vague_observation(rng):
    x = rng.normal(size=500)
    cond = bk.conditional(x, rng.normal(x, 3))
    assert_normal([bk.bayes_rule(cond, normal(cond, 0.5, 0.1), 0.5)], [0.5], 0.1)


def test_several_columns_each_have_their_spread(rng):
    x = rng.normal(size=(400, 2))
    rows = bk.conditional(x, rng.normal(x, [0.1, 0.2])).at([0.5, -0.5]).sample(4000)
    assert_allclose(rows.std(axis=0), [0.1, 0.2], rtol=0.2)


def test_the_spread_follows_the_input(rng):
    x = rng.uniform(0, 3, 600)
    cond = bk.conditional(x, rng.normal(3 * x, 0.02 + 0.1 * x))
    first, second = (cond.expect([0.5, 2.5], f) for f in (None, np.square))
    assert_allclose(np.sqrt(second - first**2), [0.07, 0.27], rtol=0.3)


def test_modes_that_stay_in_place_are_not_blurred(rng):
    x = rng.normal(size=500)
    y = np.where(rng.random(500) < expit(2 * x), 2, -2) + rng.normal(0, 0.05, 500)
    found = bk.conditional(x, y).at(0.3)
    assert found.expect(lambda y: abs(abs(y) - 2) < 0.15) > 0.95
    assert found.expect(lambda y: y > 0) == pytest.approx(expit(0.6), abs=0.1)


def test_counts_stay_counts_and_signs_stay(rng):
    x = rng.normal(size=400)
    table = pd.DataFrame({"count": rng.poisson(np.exp(x)), "size": rng.lognormal(x, 0.3)})
    cond = bk.conditional(x, table.assign(kind=np.where(rng.normal(x) > 0, "a", "b")))
    rows, weights = cond.at(-1.0).to_points()
    assert (rows["count"] % 1 == 0).all() and rows["size"].min() >= 0 and weights.min() > 0
    assert weights @ (rows["count"] == 0) == pytest.approx(np.exp(-np.exp(-1)), abs=0.1)
    assert weights @ (rows["kind"] == "a") == pytest.approx(stats.norm.cdf(-1), abs=0.08)
    assert_allclose(cond.expect([-1.0]).iloc[0], cond.at(-1.0).expect())


def test_no_result_implies_a_negative_variance_or_mass(rng):
    for _ in range(5):
        x = rng.normal(size=60)
        cond = bk.conditional(x, rng.normal(np.sin(2 * x), 0.05))
        point = bk.Embedding.from_points(x[:1], kernel=cond.kernel_x)
        prior = bk.embed(x[:30], kernel=cond.kernel_x)
        results = [cond.at(x[0]), bk.sum_rule(cond, point), bk.bayes_rule(cond, prior, 0.9)]
        for found in (*results, (results[0] + results[1]) / 2):
            assert found.expect(np.square) >= found.expect() ** 2
            assert found.to_points()[1].min() >= 0


def test_a_positive_output_gets_no_mass_at_zero(rng):
    x = rng.normal(size=300)
    cond = bk.conditional(x, np.exp(rng.normal(x, 1.5)))
    assert cond.expect([-1.0], np.log) == pytest.approx(-1, abs=0.4)
    rows, _ = bk.conditional(x, expit(rng.normal(3 * x))).at(1.5).to_points()
    assert rows.min() > 0 and rows.max() < 1


@pytest.mark.parametrize("wild", [1e3, 1e30])
def test_a_wild_output_leaves_other_rows_alone(wild, rng):
    x = rng.normal(size=200)
    y = np.where(x == x.max(), wild, rng.normal(x, NOISE))
    assert_allclose(bk.conditional(x, y).at(-0.5).quantile([0.05, 0.95]), -0.5, atol=0.3)


def test_row_numbers_under_a_precomputed_kernel_are_no_quantities(rng):
    x = rng.normal(size=150)
    y = rng.normal(x, NOISE)
    kernel = bk.kernels.Precomputed(np.exp(-((y[:, None] - y) ** 2)))
    cond = bk.conditional(x, np.arange(150), kernel_y=kernel)
    assert_allclose(cond.expect([-1, 0.5], lambda i: y[i.astype(int)]), [-1, 0.5], atol=0.1)


def test_a_category_stays_with_the_number_that_it_depends_on(rng):
    x = rng.normal(size=150)
    y = rng.normal(x, 0.2)
    cond = bk.conditional(x, pd.DataFrame({"y": y, "is_positive": y > 0}))
    assert cond.at(0.0).expect(lambda rows: (rows["y"] > 0) != rows["is_positive"]) < 0.02


def test_draws_are_distributions_with_the_errors_of_the_mean(precise):
    found = precise.at(0.5)
    means, squares = np.transpose([(d.expect(), d.expect(np.square)) for d in found.draws(200)])
    assert_allclose(np.sqrt(squares - means**2), NOISE, rtol=0.4)
    assert 3.29 * means.std() == pytest.approx(np.ptp(found.expect_interval()), rel=0.25)


def test_a_joint_distribution_gives_an_event_its_mass(precise):
    joint = bk.chain_rule(precise, bk.Embedding.from_points([0.0, 0.5], kernel=precise.kernel_x))
    found = (0.5 * joint + joint / 2) @ (lambda x: x > 0.4)
    assert found.to_points()[1].sum() == pytest.approx(0.5)
    assert_normal([found], [0.5], NOISE)
    with pytest.raises(bk.InputError, match="total mass is zero"):
        (joint @ (lambda x: x > 1)).expect()


@pytest.mark.slow
def test_a_forecast_that_loses_its_way_widens(rng):
    angles = 0.3 * np.arange(200)
    states = rng.normal(np.c_[np.sin(angles), np.cos(angles)], 0.01)
    tracker = bk.graphical.KernelFilter().fit(states, rng.normal(states, 0.02))
    found = tracker.forecast(tracker.filter(states[:5])[-1], 10)[-1]
    deviations = np.sqrt(found.expect(np.square) - found.expect() ** 2)
    assert (abs(found.expect() - states[14]) < 3 * deviations).all()


def test_far_from_the_data_the_answer_is_the_overall_distribution(rng):
    x = rng.uniform(-3, 3, 200)
    y = rng.normal(np.sin(3 * x), NOISE)
    with pytest.warns(bk.BayesKMEWarning, match="far"):
        far = bk.conditional(x, y).at(50.0)
    assert far.sample(2000).std() == pytest.approx(y.std(), rel=0.25)


def test_an_event_that_was_never_seen_has_an_upper_end(precise):
    def never(y):
        return y > 9

    lower, upper = precise.interval([0.0], never)
    assert lower == 0 and 0.002 < upper < 0.05
    assert precise.at(0.0).expect_interval(never) == pytest.approx((0, upper[0]))
    assert precise.interval([0.0], lambda y: ~never(y))[0] == pytest.approx(1 - upper)


def test_answers_are_saved_and_pickled(precise, tmp_path):
    found = precise.at(0.5)
    found.save(tmp_path / "at.bkme")
    for copy in (bk.load(tmp_path / "at.bkme"), pickle.loads(pickle.dumps(precise.at(0.5)))):
        assert_allclose(copy.quantile([0.05, 0.95]), found.quantile([0.05, 0.95]))


@pytest.mark.slow
def test_the_filter_is_as_sure_as_kalmans_on_a_precise_sensor(rng):
    shock = np.sqrt(1 - 0.9**2)
    states = lfilter([1], [1, -0.9], rng.normal(0, shock, 340))
    seen = rng.normal(states, NOISE)
    tracker = bk.graphical.KernelFilter().fit(states[:300], seen[:300])
    beliefs, gain = tracker.filter(seen[300:]), shock**2 / (shock**2 + NOISE**2)
    means = gain * seen[300:] + (1 - gain) * 0.9 * states[299:-1]
    assert_normal(beliefs, means, np.sqrt(gain) * NOISE)
    assert_normal(map(tracker.predict_observation, beliefs[:5]), means[:5], np.sqrt(2) * NOISE)
    assert tracker.forecast(beliefs[0], steps=40)[-1].sample(500).std() > 0.7


@pytest.mark.slow
def test_a_network_and_an_agent_see_a_precise_sensor(rng):
    state, at = rng.normal(size=400), [-0.8, 0.0, 0.4, 0.9]
    seen, still = rng.normal(state, NOISE), np.zeros(400)
    network = bk.graphical.BeliefPropagation().fit({"state": state, "seen": seen})
    assert_normal((network.infer({"seen": y})["state"] for y in at), at, NOISE)
    agent = bk.graphical.KernelPOMDP(0.5).fit(rng.permutation(state), still, still, state, seen)
    assert_normal((agent.update(agent.prior, 0, y) for y in at), at, NOISE)
