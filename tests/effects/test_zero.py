"""Effects and rates where there is nothing to find."""

import numpy as np
import pytest
from scipy import stats

import bayeskme as bk
from bayeskme.effects.shares import column_shares
from bayeskme.effects.squared_effect import Mixture, quantile_draws


@pytest.mark.parametrize("effect", [bk.mmd, bk.hsic])
@pytest.mark.slow
def test_the_interval_reaches_zero_when_the_samples_are_alike(effect, rng):
    lower_ends = [effect(*rng.normal(size=(2, 50, 3))).interval()[0] for _ in range(100)]
    assert np.mean(np.greater(lower_ends, 0)) <= 0.1


def test_a_normal_estimate_leaves_out_zero_where_a_test_rejects_it():
    def lower_end(z):
        return np.quantile(quantile_draws(Mixture(np.array([z]), np.ones(1), 1.0), 0), 0.05)

    assert lower_end(1.9) == 0 < lower_end(2.0)


@pytest.mark.slow
def test_nuts_gives_zero_the_same_probability(rng):
    X = rng.normal(size=(50, 3))
    by_grid, by_nuts = (bk.mmd(X, X + 0.2, estimator=name) for name in ("empirical_bayes", "bayes"))
    assert by_nuts.prob_greater(0) == pytest.approx(by_grid.prob_greater(0), abs=0.03)
    assert by_grid.prob_greater(0) < 0.95


@pytest.mark.slow
def test_the_witness_ball_covers_a_large_difference_under_a_narrow_kernel(rng):
    kernel, hits = bk.kernels.Gaussian(0.7), []
    points = rng.normal(size=(2, 300, 3)) + [[[0]], [[1]]]
    first, second = (bk.Embedding.from_points(each, kernel=kernel) for each in points)
    for _ in range(60):
        witness = bk.mmd(
            rng.choice(points[0], 60), rng.choice(points[1], 20), kernel=kernel
        ).witness
        hits.append(witness.distance(first - second) <= witness.radius())
    assert np.mean(hits) >= 0.85


@pytest.mark.parametrize("estimator", ["empirical_bayes", "empirical"])
def test_a_flag_that_no_group_has_gets_wilsons_upper_end(estimator, rng):
    groups = bk.embed_groups(rng.normal(size=60), np.arange(60) % 10, estimator=estimator)
    never, always = groups.expect(lambda x: x > 9), groups.expect(lambda x: x < 9)
    alone, pooled = (stats.binomtest(0, n).proportion_ci(0.9, "wilson").high for n in (6, 60))
    least = alone if estimator == "empirical" else pooled
    assert (never["lower"] == 0).all() and never["upper"].between(least - 1e-9, alone + 1e-9).all()
    assert always["lower"].to_numpy() == pytest.approx(1 - never["upper"])
    if estimator == "empirical_bayes":
        assert groups[0].expect_interval(lambda x: x > 9)[1] > 0.01


def test_a_range_that_both_samples_leave_empty_has_an_interval(rng):
    X, Y = rng.choice([-5, 5], (2, 50)) + rng.normal(0, 0.5, (2, 50))
    measure, gram = bk.mmd(X, Y)._whole()
    shares = column_shares(measure, gram.rows, 0, 0.9)
    wilson = stats.binomtest(0, 50).proportion_ci(0.9, method="wilson").high
    is_empty = shares.x + shares.y == 0
    assert is_empty.any() and shares.half_width[is_empty] == pytest.approx(wilson)
