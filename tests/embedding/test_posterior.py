import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeskme as bk
from bayeskme.kernels import Gaussian


@pytest.fixture(params=["gaussian", "sample"])
def post(request, X):
    return bk.embed(X, kernel=Gaussian(0.7), estimator=bk.EmpiricalBayes(reference=request.param))


def test_the_draws_mean_is_the_estimate(post, X):
    values = post.sample_values(X[:4], num=20_000)
    assert (abs(values.mean(axis=0) - post(X[:4])) < 4 * stats.sem(values)).all()
    assert len(np.unique(values)) == values.size


@pytest.mark.parametrize(
    "kind",
    [
        "empirical_bayes",
        pytest.param("bayes", marks=pytest.mark.slow),
        "sketch",
        "group",
        "witness",
    ],
)
def test_the_ball_and_the_intervals_are_quantiles_of_the_draws(kind, rng):
    rows, kernel = rng.normal(size=(20, 3)), Gaussian(0.8)
    made = {
        "sketch": lambda: bk.embed(bk.Sketch(kernel, 8).update(rng.normal(size=(1500, 3)))),
        "group": lambda: bk.embed_groups(rows, np.arange(20) % 4, kernel=kernel)[0],
        "witness": lambda: bk.mmd(rows, rows[::2] + 1, kernel=kernel).witness,
    }
    post = made.get(kind, lambda: bk.embed(rows, kernel=kernel, estimator=kind))()
    exported = post.to_arviz(at=rows[:5]).posterior
    assert np.mean(exported["distance"].values <= post.radius()) == pytest.approx(0.9, abs=0.03)
    values, (lower, upper) = post.sample_values(rows[:5], 8000), post.interval(rows[:5])
    assert (abs(values.mean(axis=0) - post(rows[:5])) < 4 * stats.sem(values)).all()
    assert_allclose(np.mean(values > upper, axis=0), 0.05, atol=0.02)
    assert_allclose(np.mean(values < lower, axis=0)[lower != 0], 0.05, atol=0.02)


@pytest.mark.slow
def test_between_two_modes_the_interval_covers_and_is_never_negative(rng):
    at, hits = np.array([0.0, 4.0]), []
    truth = 0.3 * np.sqrt(2 * np.pi) * stats.norm.pdf(2, scale=np.hypot(0.3, 0.5))
    for _ in range(40):
        post = bk.embed(rng.choice([-2, 2], 30) + rng.normal(0, 0.5, 30), kernel=Gaussian(0.3))
        lower, upper = post.interval(at)
        assert lower.min() >= 0 and post.band(at)[0].min() >= 0
        hits.append(lower[0] <= truth <= upper[0])
    assert np.mean(hits) >= 0.8


def test_arviz_holds_the_same_distribution_as_the_draws(post, X):
    exported = post.to_arviz(at=X[:3]).posterior
    values = post.sample_values(X[:3], num=2000)
    for j in range(3):
        assert stats.ks_2samp(exported["embedding"].values[..., j].ravel(), values[:, j])[1] > 1e-3
    distances = [draw.distance(post) for draw in post.draws(40)]
    assert stats.ks_2samp(exported["distance"].values.ravel(), distances)[1] > 1e-3


def test_draws_follow_the_seed_and_are_independent_for_other_rows(X):
    first, again, moved = (bk.embed(rows, kernel=Gaussian(1)) for rows in (X, X[::-1], X + 1))
    values = first.sample_values(X[:1])[:, 0]
    assert_allclose(again.sample_values(X[:1])[:, 0], values, atol=1e-6)
    for other in (first.sample_values(X[:1], seed=1), moved.sample_values(X[:1] + 1)):
        assert abs(np.corrcoef(values, other[:, 0])[0, 1]) < 0.15


def test_intervals_nest_and_hold_the_estimate_at_any_prob(post, X):
    lower = upper = post(X)
    for prob in (1e-6, 0.05, 0.5, 0.9, 0.999):
        wider = post.interval(X, prob=prob)
        assert (wider[0] <= lower).all() and (upper <= wider[1]).all()
        lower, upper = wider
    assert (upper > lower).all()


def test_the_interval_fades_away_from_the_data(post):
    assert_allclose(post.interval([[40.0, 40.0]]), 0, atol=1e-12)


def test_a_points_interval_does_not_depend_on_its_company(post, X):
    assert_allclose(np.array(post.interval(X))[:, :1], post.interval(X[:1]))


def test_the_band_is_the_radius_times_the_features_norm(X):
    post = bk.embed(X, kernel=bk.kernels.Linear())
    lower, upper = post.band(X, prob=0.8)
    assert_allclose(upper - lower, 2 * post.radius(0.8) * np.linalg.norm(X, axis=1))


@pytest.mark.parametrize("prob", [90, 0, 1, -0.1, np.nan, "0.9"])
def test_a_bad_prob_is_refused_everywhere(X, prob):
    post = bk.embed(X)
    calls = [post.radius, post.summary, post.expect_interval, post.plot, post.plot_shrinkage]
    for call in [
        *calls,
        lambda prob: post.interval(X, prob=prob),
        lambda prob: post.band(X, prob=prob),
    ]:
        with pytest.raises(bk.InputError, match="prob is .* 0.9 for 90%"):
            call(prob=prob)


def test_the_interval_of_an_expectation_holds_its_estimate(post, X):
    for f in (lambda rows: rows[:, 0] > 0.5, bk.Embedding.from_points(X[:1], kernel=post.kernel)):
        for prob in (0.01, 0.9):
            lower, upper = post.expect_interval(f, prob=prob)
            assert lower - 1e-12 <= post.expect(f) <= upper + 1e-12 and lower < upper


@pytest.mark.parametrize("scale", [1, pytest.param(0.1**0.5, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_the_default_gains_and_covers_on_a_normal(scale):
    population = dist.Normal(np.zeros(5), np.arange(1.0, 6))
    study = bk.risk_study(
        population,
        n=10,
        estimators=["james_stein", "empirical_bayes"],
        scale=scale,
        repeats=60,
        yardsticks=False,
    )
    table = study.table.set_index("estimator")
    ours = table.loc["empirical_bayes"]
    assert ours["ratio"] < 0.95 * table.loc["james_stein", "ratio"]
    assert ours["ball_coverage"] > 0.8 and 0.8 < ours["pointwise_coverage"] < 0.97
    assert study.calibration.set_index("prob").loc[0.1, "ball_coverage"] < 0.6
    assert study.samples["expected_gain"].mean() == pytest.approx(1 - ours["ratio"], abs=0.1)


def test_the_printed_form_says_when_shrinkage_is_not_worth_having(rng):
    few = bk.embed(rng.normal(size=(10, 8)), kernel=Gaussian(1.5))
    many = bk.embed(rng.lognormal(size=400))
    assert "toward a fitted Gaussian" in repr(few) and "hardly worth" not in repr(few)
    assert "hardly worth" in repr(many)


def test_sample_values_are_the_values_of_the_draws(post, X):
    expected = [draw(X[:3]) for draw in post.draws(7, seed=5)]
    assert_allclose(post.sample_values(X[:3], num=7, seed=5), expected, atol=1e-9)


@pytest.mark.parametrize("count", [8, 200])
def test_given_draws_have_their_own_plain_quantiles(X, rng, tmp_path, count):
    weights, kernel = rng.dirichlet(np.ones(15), count), Gaussian(1)
    bk.Posterior.from_draws(X, weights, kernel=kernel).save(tmp_path / "given.bkme")
    post, K = bk.load(tmp_path / "given.bkme"), kernel(X)
    assert_allclose(post(X), weights.mean(axis=0) @ K)
    assert_allclose(post.interval(X, prob=0.8), np.quantile(weights @ K, [0.1, 0.9], axis=0))
    offsets = weights - weights.mean(axis=0)
    distances = np.sqrt(np.einsum("ti,ij,tj->t", offsets, K, offsets))
    assert post.radius(0.8) == pytest.approx(np.quantile(distances, 0.8))
    assert_allclose(np.sort(post.sample_values(X, count), axis=0), np.sort(weights @ K, axis=0))
    assert post.to_arviz(at=X[:2]).posterior["embedding"].size == 2 * count
    assert "given draws" in repr(post) and post.summary().empty and post.shrinkage.empty


@pytest.mark.parametrize("weights", [np.ones(15), np.ones((15, 4)), [[np.nan] * 15] * 2, "many"])
def test_bad_draws_are_refused(X, weights):
    with pytest.raises(bk.InputError, match="^weights "):
        bk.Posterior.from_draws(X, weights, kernel=Gaussian(1))


def test_arviz_gets_only_the_groups_that_are_asked_for(X):
    post = bk.embed(X)
    assert not hasattr(post.to_arviz(), "prior")
    data, bands = post.to_arviz(prior=True, predictive=True, log_likelihood=True), post.shrinkage
    assert_allclose(data.observed_data["energy_ratio"], bands["energy"] / bands["noise"])
    for group in (data.prior_predictive, data.posterior_predictive, data.log_likelihood):
        assert group["energy_ratio"].dims == ("chain", "draw", "band")
    assert set(data.log_prior.data_vars) == {"level", "slope"}
    with pytest.raises(bk.InputError, match="^predictive needs the band model"):
        bk.embed(X, estimator=bk.GaussianProcess()).to_arviz(predictive=True)
