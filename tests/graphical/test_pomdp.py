import pickle

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeskme as bk
from bayeskme.graphical import KernelPOMDP

OTHER = {"left": "right", "right": "left"}
GRID = np.linspace(0, 1, 2001)


def tiger_record():
    """Every transition of the tiger problem, in exactly its true proportion."""
    rows = []
    for side in OTHER:
        rows += [(side, "listen", -1, side, heard) for heard in [side] * 17 + [OTHER[side]] * 3]
        for door in OTHER:
            reward = -100 if door == side else 10
            rows += [(side, door, reward, after, heard) for after in OTHER for heard in OTHER] * 3
    return pd.DataFrame(
        rows, columns=["states", "actions", "rewards", "next_states", "observations"]
    )


def optimal_values(*, restarts):
    """By value iteration on a grid of the probability that the tiger is on the left."""
    values = np.zeros(len(GRID))
    left, right = 0.85 * GRID + 0.15 * (1 - GRID), 0.15 * GRID + 0.85 * (1 - GRID)
    for _ in range(400):
        listen = left * np.interp(0.85 * GRID / left, GRID, values)
        listen += right * np.interp(0.15 * GRID / right, GRID, values)
        door = 10 - 110 * np.minimum(GRID, 1 - GRID) + restarts * 0.95 * values[len(GRID) // 2]
        values = np.maximum(0.95 * listen - 1, door)
    return values


@pytest.fixture(scope="module")
def tiger():
    return KernelPOMDP(discount=0.95, penalty=1e-10).fit(**tiger_record())


def test_the_tiger_policy_listens_until_one_side_leads_by_two():
    model = KernelPOMDP(discount=0.95).fit(**pd.concat([tiger_record()] * 5))
    belief = model.prior
    for heard in ("left", "right", "right", "right"):
        assert model.act(belief) == "listen"
        belief = model.update(belief, "listen", heard)
    assert model.act(belief) == "left"


def test_beliefs_follow_bayes_rule(tiger):
    belief = tiger.prior
    for lead in (1, 2, 3):
        belief = tiger.update(belief, "listen", "left")
        exact = 0.85**lead / (0.85**lead + 0.15**lead)
        assert belief.expect()["states=left"] == pytest.approx(exact, abs=1e-6)
    for nothing in (None, np.nan):
        assert tiger.update(belief, "listen", nothing).distance(belief) < 1e-6
    assert_allclose(tiger.update(belief, "right", "left").expect(), 0.5, atol=1e-6)


@pytest.mark.parametrize("left", [0.5, 0.15, 0.99])
def test_values_are_those_of_exact_value_iteration(tiger, left):
    belief = bk.Embedding.from_points(
        ["left", "right"], [left, 1 - left], kernel=tiger.kernel_state
    )
    exact = np.interp(left, GRID, optimal_values(restarts=True))
    assert tiger.action_values(belief).max() == pytest.approx(exact, rel=0.01)


def test_nothing_follows_a_terminal_transition():
    record = tiger_record()
    model = KernelPOMDP(penalty=1e-10).fit(**record, terminal=record["actions"] != "listen")
    exact = optimal_values(restarts=False)[len(GRID) // 2]
    assert model.action_values(model.prior)["listen"] == pytest.approx(exact, rel=0.01)
    with pytest.raises(bk.InputError, match="ends the episode"):
        model.update(model.prior, "left", "left")


@pytest.mark.slow
def test_a_belief_over_continuous_states_is_near_the_kalman_filters_and_steers_home(rng):
    states, pushes = rng.uniform(-3, 3, 750), rng.integers(-1, 2, 750)
    after = 0.9 * states + 0.5 * pushes + 0.2 * rng.normal(size=750)
    model = KernelPOMDP(0.5).fit(states, pushes, -(states**2), after, after + rng.normal(size=750))
    belief = bk.embed_distribution(dist.Normal(1.5, 0.6), kernel=model.kernel_state)
    mean, variance = 1.5, 0.36
    assert model.actions == (-1, 0, 1) and model.act(belief) == -1
    for push, seen in [(-1, 1.2), (-1, -0.8), (-1, -1.5), (0, -1.6)]:
        mean, variance = 0.9 * mean + 0.5 * push, 0.81 * variance + 0.04
        mean, variance = mean + variance / (variance + 1) * (seen - mean), variance / (variance + 1)
        belief = model.update(belief, push, seen)
        assert belief.expect() == pytest.approx(mean, abs=0.2)
    assert belief.expect(np.square) - belief.expect() ** 2 == pytest.approx(variance, rel=0.5)
    assert model.act(belief) == 1


def test_row_order_and_the_rewards_units_do_not_matter(tiger):
    record = tiger_record().sample(frac=1, random_state=0).eval("rewards = rewards * 1e6")
    model = KernelPOMDP(penalty=1e-10).fit(**record)
    found, expected = model.action_values(model.prior), tiger.action_values(tiger.prior)
    assert_allclose(found / 1e6, expected, rtol=1e-6)


def test_an_unseen_observation_and_an_untried_action_warn(tiger):
    with pytest.warns(bk.BayesKMEWarning, match="observation is unlike all"):
        assert_allclose(tiger.update(tiger.prior, "listen", "roar").expect(), 0.5, atol=1e-6)
    record = tiger_record().query("not (states == 'left' and actions == 'left')")
    with pytest.warns(bk.BayesKMEWarning, match="'left' nowhere near 42% of the states"):
        KernelPOMDP().fit(**record)


def test_a_saved_or_pickled_model_tracks_and_acts_the_same(tiger, tmp_path):
    tiger.save(tmp_path / "model")
    expected = tiger.action_values(tiger.update(tiger.prior, "listen", "left"))
    for copy in (bk.load(tmp_path / "model"), pickle.loads(pickle.dumps(tiger))):
        assert repr(copy) == repr(tiger)
        found = copy.action_values(copy.update(tiger.prior, "listen", "left"))
        pd.testing.assert_series_equal(found, expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": np.zeros(5)}, "rewards has 5"),
        ({"rewards": np.full(88, np.nan)}, "rewards: column 0 has a missing"),
        ({"rewards": ["good", "bad"] * 44}, "one number for each"),
        ({"next_states": np.zeros((88, 2))}, "next_states has 2 column"),
        ({"observations": tiger_record()["observations"][::-1]}, "another index"),
        ({"actions": np.linspace(0, 1, 88)}, "round a continuous action"),
        ({"actions": ["go"] * 87 + ["stop"]}, "'stop' only 1 time"),
        ({"terminal": np.arange(88)}, "True or False"),
    ],
)
def test_a_bad_record_is_refused(change, message):
    with pytest.raises(bk.InputError, match=message):
        KernelPOMDP().fit(**dict(tiger_record()) | change)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: KernelPOMDP(discount=1), "discount is 1"),
        (lambda m: m.act([0.5, 0.5]), "belief is a list"),
        (lambda m: m.act(m.prior - m.prior), "mass is zero"),
        (lambda m: m.act(bk.Embedding.from_points(["left"], kernel=bk.kernels.Delta())), "kernel"),
        (lambda m: m.update(m.prior, "run", "left"), "action is 'run'"),
        (lambda m: m.update(m.prior, "listen", ["left", "left"]), "one row at a time"),
    ],
)
def test_a_bad_call_is_refused(tiger, call, message):
    with pytest.raises(bk.InputError, match=message):
        call(tiger)
