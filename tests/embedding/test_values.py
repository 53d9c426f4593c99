"""Expectations, quantiles and rows respect what the columns can hold."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.optimize import nnls

import bayeskme as bk
from bayeskme.kernels import Delta, Gaussian

COUNTS = np.random.default_rng(0).poisson(0.5, (200, 3))


@pytest.fixture(scope="module")
def counts():
    return bk.embed(COUNTS)


def test_a_question_about_a_count_gets_the_plain_answer(counts):
    assert counts.expect(lambda x: x[:, 0] == 0) == pytest.approx((COUNTS[:, 0] == 0).mean())
    assert_allclose(counts.expect(np.log1p), np.log1p(COUNTS).mean(axis=0))
    assert_allclose(counts.expect(), COUNTS.mean(axis=0))
    levels = [0, 0.3, 0.9, 1]
    assert_array_equal(
        counts.quantile(levels), np.quantile(COUNTS, levels, 0, method="inverted_cdf")
    )


def test_sums_draws_and_rows_hold_only_counts(counts):
    other = bk.embed(COUNTS[:30] + 1, kernel=counts.kernel)
    mixture, (draw,) = (3 * counts + other) / 4, counts.draws(1)
    for each in (counts, mixture, draw):
        assert each.expect(lambda x: (x < 0) | (x % 1 > 0)).max() == 0
        for rows in (each.sample(50), each.herd(5), each.to_points()[0]):
            assert np.isin(rows, range(6)).all()
    zeros = (COUNTS == 0).mean(axis=0)
    assert_allclose(mixture.expect(lambda x: x == 0), 0.75 * zeros)
    assert_allclose((counts.sample(20_000) == 0).mean(axis=0), zeros, atol=0.015)
    rows, weights = counts.to_points()
    assert_allclose(weights @ (rows == 0), zeros)


def test_the_draws_expectations_spread_as_the_plain_average_does(counts):
    means = [draw.expect()[0] for draw in counts.draws(200)]
    assert np.std(means) == pytest.approx(stats.sem(COUNTS[:, 0]), rel=0.2)


def test_the_centre_moves_a_joint_question_a_little_and_never_to_the_unseen(rng):
    X = rng.lognormal(size=(20, 2)).cumsum(axis=1)
    post, both = bk.embed(X), lambda x: (x[:, 0] > 1) & (x[:, 1] < 3)
    assert 0 < abs(post.expect(both) - both(X).mean()) <= stats.sem(both(X)) / 5 + 1e-12
    assert post.expect(lambda x: x[:, 1] < x[:, 0]) == 0
    numbers = {tuple(row): i for i, row in enumerate(X)}
    assert post.expect(lambda x: [numbers[tuple(row)] for row in x]) == pytest.approx(9.5)
    assert post.expect(lambda x: np.log(x[:, 1] - x[:, 0])) == pytest.approx(
        np.log(X[:, 1] - X[:, 0]).mean()
    )


def test_the_centre_helps_in_a_column_that_it_fits(rng):
    cuts, errors = np.linspace(-1, 1, 9), []

    def below(x):
        return x[:, :, None] < cuts

    for X in rng.normal(size=(8, 20, 6)):
        post = bk.embed(X, kernel=Gaussian(2.0), estimator=bk.EmpiricalBayes(reference="gaussian"))
        errors.append([post.expect(below), below(X).mean(axis=0)] - stats.norm.cdf(cuts))
        assert np.isin(post.sample(100), X).all()
    ours, plain = np.square(errors).sum(axis=(0, 2, 3))
    assert ours < 0.96 * plain


@pytest.mark.parametrize("estimator", ["empirical_bayes", "james_stein", "rkme"])
def test_a_difference_of_shrunk_estimates_has_no_expectation(estimator, rng):
    options = {"kernel": Gaussian(0.3), "estimator": estimator}
    a, b = bk.embed(rng.normal(size=8), **options), bk.embed(rng.normal(3.5, size=80), **options)
    for ask in ((a - b).expect, lambda: (2 * b - 2 * a).sample(1), lambda: (a - b).quantile(0.5)):
        with pytest.raises(bk.InputError, match=r"a.expect\(f\) - b.expect\(f\)"):
            ask()
    # Arithmetic drops a posterior's small move toward its centre.
    assert (a - b + b).expect() == pytest.approx((1 * a).expect())


def test_a_rate_has_wilsons_interval(counts):
    for value in (0, 9):
        test = stats.binomtest(int((COUNTS[:, 0] == value).sum()), 200)
        found = counts.expect_interval(lambda x, value=value: x[:, 0] == value)
        assert_allclose(found, test.proportion_ci(0.9, "wilson"), atol=1e-12)


def test_a_means_interval_is_students_but_for_the_long_tails_side(rng):
    x = rng.lognormal(size=30)
    student = stats.ttest_1samp(x, 0).confidence_interval(0.9)
    lower, upper = bk.embed(np.column_stack([x, -x])).expect_interval()
    assert lower[0] == pytest.approx(student.low) and upper[0] > student.high
    assert_allclose([lower[1], upper[1]], [-upper[0], -lower[0]])
    assert bk.embed([0.0] * 18 + [1.5, 90]).expect_interval()[0] == 0
    with pytest.warns(bk.BayesKMEWarning, match="no width"):
        bk.embed(x).expect_interval(lambda rows: 3)


@pytest.mark.parametrize(("n", "q"), [(20, 0.5), (200, 0.5), (200, 0.9), (20, 0.9)])
def test_a_quantiles_interval_covers_by_the_binomial_distribution(n, q):
    lower, upper = bk.embed(np.arange(1.0, n + 1)).quantile_interval(q)
    assert 0.9 <= stats.binom.cdf(upper - 1, n, q) - stats.binom.cdf(lower - 1, n, q) < 0.96


def test_too_few_rows_for_a_quantile_leave_an_end_open():
    assert bk.embed(np.arange(1.0, 16)).quantile_interval(0.99) == (14, np.inf)
    days = pd.Series(pd.date_range("2020", periods=15))
    lower, upper = bk.embed(days).quantile_interval(0.01)
    assert pd.isna(lower) and upper == days[1]


def test_quantiles_of_a_frame_are_those_of_pandas(penguins):
    frame = penguins.assign(day=pd.date_range("2020", periods=30, tz="Europe/Oslo"))
    post, levels = bk.embed(frame), [0.0, 0.5]
    expected = frame.select_dtypes(["number", "datetimetz"]).quantile(levels, interpolation="lower")
    assert (post.quantile(levels) == expected).all(axis=None)
    assert post.quantile(0.5, "day") == expected.loc[0.5, "day"]
    lower, upper = post.quantile_interval(0.5)
    assert lower["body_mass_g"] < post.quantile(0.5)["body_mass_g"] < upper["body_mass_g"]
    for q, column, words in ((50, None, "q is 50"), (0.5, "sex", "column is 'sex'")):
        with pytest.raises(bk.InputError, match=words):
            post.quantile(q, column)


def test_a_mixture_of_normals_is_sampled_and_has_its_quantiles():
    parts = [bk.embed_distribution(dist.Normal(m, 1.0), kernel=Gaussian(1)) for m in (0.0, 4.0)]
    mixture = 0.25 * parts[0] + 0.75 * parts[1]

    def cdf(x):
        return 0.25 * stats.norm.cdf(x) + 0.75 * stats.norm.cdf(x - 4)

    assert stats.kstest(mixture.sample(2000), cdf).pvalue > 0.01
    assert_allclose(cdf(mixture.quantile([0.1, 0.8])), [0.1, 0.8], atol=1e-3)


def test_signed_weights_are_sampled_from_the_nearest_distribution():
    points, weights = np.array([0.0, 0.3, 0.6, 5.0]), np.array([1.0, -0.9, 0.6, 0.3])
    root = np.linalg.cholesky(Gaussian(1)(points)).T
    nearest = nnls(np.vstack([root, np.full(4, 1e4)]), np.append(root @ weights, 1e4))[0]
    rows = bk.Embedding.from_points(points, weights, kernel=Gaussian(1)).sample(20_000)
    assert_allclose((rows[:, None] == points).mean(axis=0), nearest, atol=0.015)


def test_given_draws_have_their_own_intervals(rng):
    x, weights = rng.lognormal(size=25), rng.dirichlet(np.ones(25), 400)
    post = bk.Posterior.from_draws(x, weights, kernel=Gaussian(1))
    assert_allclose(post.expect_interval(np.sqrt), np.quantile(weights @ np.sqrt(x), [0.05, 0.95]))
    medians = [np.quantile(x, 0.5, weights=each, method="inverted_cdf") for each in weights]
    expected = np.quantile(medians, [0.05, 0.95], method="inverted_cdf")
    assert_allclose(post.quantile_interval(0.5), expected)


@pytest.mark.parametrize("estimator", ["empirical", "empirical_bayes", bk.GaussianProcess()])
def test_herded_rows_are_found_at_their_index(X, estimator):
    weights = np.arange(15) % 3
    rows, index = bk.embed(X, weights=weights, estimator=estimator).herd(25, return_index=True)
    assert (rows == X[index]).all() and weights[index].all()


def test_equal_rows_take_turns_and_a_stream_has_no_index():
    plain = bk.embed(list("aaabbb"), estimator="empirical")
    assert sorted(plain.herd(6, return_index=True)[1]) == list(range(6))
    with pytest.raises(bk.InputError, match="return_index"):
        bk.embed(bk.Sketch(Delta()).update(list("aaabbb"))).herd(2, return_index=True)


def test_gaps_are_left_out_of_means_and_kept_in_rows(penguins):
    frame = penguins[["body_mass_g", "bill_depth_mm", "sex"]]
    frame = frame.mask(np.arange(90).reshape(30, 3) % 7 == 0)
    post, mass = bk.embed(frame, missing="keep"), frame["body_mass_g"].dropna()
    means = post.expect()
    assert_allclose(means["body_mass_g"], mass.mean())
    assert means["sex=(missing)"] == pytest.approx(frame["sex"].isna().mean())
    assert post.expect(lambda x: np.log(x["body_mass_g"])) == pytest.approx(np.log(mass).mean())
    lower = stats.ttest_1samp(mass, 0).confidence_interval(0.9).low
    assert post.expect_interval()[0]["body_mass_g"] == pytest.approx(lower, rel=0.005)
    assert post.quantile(0.5, "body_mass_g") == mass.quantile(0.5, interpolation="lower")
    assert_allclose(post.sample(5000).isna().mean(), frame.isna().mean(), atol=0.02)
    assert len(post.herd(4)) == 4 and post.distance(post) < 1e-12
    post.plot()
