import pickle

import numpy as np
import numpyro.distributions as dists
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

import bayeskme as bk
from bayeskme.kernels import Delta, Linear


def deviation(posterior, f=None):
    lower, upper = posterior.expect_interval(f, prob=0.6827)
    return (upper - lower) / 2


@pytest.fixture(scope="module")
def table():
    """300 rows of each of two causes, which show the sign "u" 80% and 30% of the time."""
    signs = np.repeat(["u", "v", "u", "v"], [240, 60, 90, 210])
    return bk.conditional(np.repeat(["a", "b"], 300), signs, kernel_x=Delta(), penalty=0)


def is_u(signs):
    return signs == "u"


def uncertain_prior(rng):
    """P(a) has the mean 0.4 and the deviation 0.05."""
    shares = rng.normal(0.4, 0.05, 4000)
    return bk.Posterior.from_draws(["a", "b"], np.c_[shares, 1 - shares], kernel=Delta())


def test_on_a_table_the_errors_are_those_of_the_delta_method(table, rng):
    of_a, of_b = 0.8 * 0.2 / 300, 0.3 * 0.7 / 300
    exact = bk.Embedding.from_points(["a", "b"], [0.4, 0.6], kernel=Delta())
    assert deviation(table.at("a"), is_u) == pytest.approx(of_a**0.5, rel=0.12)
    for prior, of_prior in ((exact, 0), (uncertain_prior(rng), 0.05**2)):
        variance = 0.4**2 * of_a + 0.6**2 * of_b + 0.5**2 * of_prior
        assert deviation(bk.sum_rule(table, prior), is_u) == pytest.approx(variance**0.5, rel=0.12)
        # The posterior's log odds of a are a sum of three independent terms, and P(a | u) = 0.64.
        log_odds = of_a / 0.8**2 + of_b / 0.3**2 + of_prior / (0.4 * 0.6) ** 2
        found = deviation(bk.bayes_rule(table, prior, "u"), lambda x: x == "a")
        assert found == pytest.approx(0.64 * 0.36 * log_odds**0.5, rel=0.12)


def test_under_a_linear_kernel_the_error_is_that_of_least_squares(rng):
    x = rng.normal(size=200)
    cond = bk.conditional(x, 2 * x + rng.normal(size=200), kernel_x=Linear(), penalty=0)
    assert deviation(cond.at(1.5)) == pytest.approx(np.sqrt((1 + 1.5**2) / 200), rel=0.2)


def test_draws_with_one_seed_share_a_prior_or_a_regression(table, rng):
    def spread_of_difference(first, second):
        a, b = ([draw.expect(is_u) for draw in each.draws(300)] for each in (first, second))
        return np.std(np.subtract(a, b))

    other = bk.conditional(
        table.x.to_user()[::2], table.y.to_user()[::2], kernel_x=Delta(), penalty=0
    )
    prior = uncertain_prior(rng)
    # The prior's error cancels, and the two regressions' errors add.
    expected = np.sqrt((0.4**2 * 0.16 + 0.6**2 * 0.21) * (1 / 300 + 1 / 150))
    found = spread_of_difference(bk.sum_rule(table, prior), bk.sum_rule(other, prior))
    assert found == pytest.approx(expected, rel=0.15)
    near = bk.Embedding.from_points(["a", "b"], [0.95, 0.05], kernel=Delta())
    assert spread_of_difference(table.at("a"), bk.sum_rule(table, near)) < 0.005


def test_far_from_the_data_the_draws_are_as_wide_as_the_outputs(rng):
    x, y = rng.normal(size=(2, 100))
    with pytest.warns(bk.BayesKMEWarning, match="far"):
        assert deviation(bk.conditional(x, y).at(50.0)) == pytest.approx(y.std(), rel=0.2)


@pytest.mark.parametrize("rank", [None, 12])
def test_the_operator_gives_the_sum_rule(rank, rng):
    x = rng.normal(size=60)
    cond = bk.conditional(x, np.sin(2 * x) + rng.normal(2, 0.2, 60), rank=rank)
    prior = 0.5 * bk.embed_distribution(dists.Normal(0.5, 0.5), kernel=cond.kernel_x)
    expected = bk.sum_rule(cond, prior)
    assert (cond.operator @ prior).distance(expected) < 1e-6
    assert ((3 * cond.operator - cond.operator) @ prior).distance(2 * expected) < 1e-6
    assert cond.operator.norm() == pytest.approx(np.linalg.norm(cond.operator.svd().values), 1e-4)
    with pytest.raises(bk.InputError, match=r"cond\.expect"):
        cond.operator @ np.sin


def test_the_results_save_with_their_draws(rng, tmp_path):
    x = rng.normal(size=40)
    cond = bk.conditional(x, x + rng.normal(size=40))
    prior = bk.embed(x[:20], kernel=cond.kernel_x)
    for result in (cond.at(0.0), bk.sum_rule(cond, prior), bk.bayes_rule(cond, prior, 0.0)):
        result.save(tmp_path / "result.bkme")
        for copy in (bk.load(tmp_path / "result.bkme"), pickle.loads(pickle.dumps(result))):
            assert isinstance(copy, bk.Posterior) and repr(copy) == repr(result)
            assert_allclose(copy.interval([0.0]), result.interval([0.0]))
            assert copy.radius() == pytest.approx(result.radius())
    cond.operator.save(tmp_path / "operator.bkme")
    assert (bk.load(tmp_path / "operator.bkme") @ prior).distance(cond.operator @ prior) < 1e-7


def test_herded_rows_are_found_in_the_users_table(rng):
    x, weights = rng.normal(size=30), np.arange(30) % 3
    y = x + rng.normal(size=30)
    cond = bk.conditional(x, y, weights=weights)
    prior = bk.Embedding.from_points(x, kernel=cond.kernel_x)
    for posterior, table in ((cond.at(0.0), y), (bk.bayes_rule(cond, prior, 0.0), x)):
        rows, index = posterior.herd(4, return_index=True)
        assert_allclose(rows, table[index])


@pytest.mark.slow
def test_bayes_rule_covers_the_probabilities_of_a_folded_sensor(rng):
    grid, cuts, covered = np.linspace(-4, 4, 801), np.array([-0.2, 0.4, 1.0]), []

    def sensor(x):
        return np.sin(2 * x) + x / 2, 0.2 + 0.15 * np.abs(x)

    for _ in range(40):
        x, seen = rng.normal(size=100), rng.normal(*sensor(rng.normal(0.4, 0.7)))
        cond = bk.conditional(x, rng.normal(*sensor(x)))
        prior = bk.embed_distribution(dists.Normal(0.4, 0.7), kernel=cond.kernel_x)
        density = norm.pdf(grid, 0.4, 0.7) * norm.pdf(seen, *sensor(grid))
        truth = density @ (grid[:, None] > cuts) / density.sum()
        lower, upper = bk.bayes_rule(cond, prior, seen).expect_interval(lambda x: x[:, None] > cuts)
        covered.append((lower <= truth) & (truth <= upper))
    assert np.mean(covered) >= 0.87
