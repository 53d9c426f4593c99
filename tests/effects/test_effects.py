import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayeskme as bk

G, LINEAR = bk.kernels.Gaussian, bk.kernels.Linear()


def test_known_values():
    apart, same = bk.mmd([0, 1], [3, 4], kernel=G(1)), bk.mmd([0, 1], [0, 1], kernel=G(1))
    assert_allclose([apart.unbiased, apart.plugin], [1.1341, 1.5276], atol=5e-5)
    assert_allclose([same.unbiased, same.plugin, same.estimate], [-0.3935, 0, 0], atol=5e-5)
    single = bk.mmd(np.uint8([10]), np.uint8([250]), kernel=G(240), estimator="empirical")
    assert single.estimate == pytest.approx(2 - 2 * np.exp(-0.5)) and single.unbiased is None


def test_equal_rows_have_no_effect_under_a_given_bandwidth():
    effect = bk.mmd([3] * 5, [3] * 5, kernel=G(1))
    assert effect.interval() == (0, 0) and effect.prob_greater(0) == 0
    assert_allclose(effect.witness.interval([3]), 0, atol=1e-12)
    with pytest.raises(bk.InputError, match="all equal.*bandwidth"):
        bk.mmd([3] * 5, [3] * 5)


def test_linear_kernels_give_the_classical_effects(rng):
    x, noise = rng.normal(size=(2, 250))
    y = 1 + x + noise
    dependence = bk.hsic(x, y, kernel_x=LINEAR, kernel_y=LINEAR)
    assert dependence.plugin == pytest.approx(np.cov(x, y, bias=True)[0, 1] ** 2)
    assert dependence.normalized == pytest.approx(np.corrcoef(x, y)[0, 1] ** 2, abs=0.01)
    difference = bk.mmd(x, y, kernel=LINEAR)
    gap, error = y.mean() - x.mean(), np.sqrt((x.var() + y.var()) / 249)
    assert_allclose(np.sqrt(difference.interval()), gap + np.array([-1.645, 1.645]) * error, 0.02)
    r = np.corrcoef(np.r_[x, y], np.repeat([0, 1], 250))[0, 1]
    assert difference.normalized == pytest.approx(r**2, abs=0.005)


def mmd_case(rng):
    truth = 2 * (1 - np.exp(-1 / 6)) / np.sqrt(3)
    return bk.mmd(rng.normal(size=40), rng.normal(1, size=24), kernel=G(1)), truth


def hsic_case(rng, r=0.6):
    x, y = rng.multivariate_normal([0, 0], [[1, r], [r, 1]], 60).T
    truth = (9 - 4 * r**2) ** -0.5 + 1 / 3 - 2 * (9 - r**2) ** -0.5
    return bk.hsic(x, y, kernel_x=G(1), kernel_y=G(1)), truth


@pytest.mark.parametrize("case", [mmd_case, hsic_case])
@pytest.mark.slow
def test_intervals_cover_a_closed_form_and_are_not_vague(case, rng):
    effects, truths = zip(*(case(rng) for _ in range(80)), strict=True)
    lower, upper = np.transpose([effect.interval() for effect in effects])
    assert np.mean((lower <= truths) & (truths <= upper)) >= 0.85
    assert np.mean(upper - lower) < 5 * np.std([effect.unbiased for effect in effects])


def test_without_an_effect_the_estimate_beats_the_plugin_and_shows_likeness(rng):
    effects = [bk.mmd(*rng.normal(size=(2, 30, 2))) for _ in range(30)]
    assert all(0 <= effect.estimate < effect.plugin for effect in effects)
    assert np.median([effect.interval()[0] / effect.noise for effect in effects]) < 0.01
    assert np.median([effect.prob_greater(0.1, normalized=True) for effect in effects]) < 0.01


@pytest.mark.slow
def test_nuts_samples_the_posterior_that_empirical_bayes_integrates(X):
    estimator = bk.Bayes(draws=4000)
    exact, sampled = bk.mmd(X, X + 1), bk.mmd(X, X + 1, estimator=estimator)
    for quantile, above in zip(exact.interval(0.8), (0.9, 0.1), strict=True):
        assert exact.prob_greater(quantile) == pytest.approx(above, abs=0.001)
        assert sampled.prob_greater(quantile) == pytest.approx(above, abs=0.03)
    assert (sampled.summary()["r_hat"] < 1.01).all()
    exported = sampled.to_arviz()
    assert exported.posterior["mmd_squared"].shape == exported.sample_stats["diverging"].shape
    assert "R-hat" in repr(bk.hsic(X, X**2, estimator=estimator))


@pytest.mark.parametrize("estimator", ["empirical", "james_stein", "rkme"])
def test_other_estimators_give_the_norm_of_their_own_fits(estimator, X):
    Y = X**2
    effect = bk.mmd(X, Y, estimator=estimator)
    first, second = (bk.embed(s, kernel=effect.kernel, estimator=estimator) for s in (X, Y))
    assert effect.estimate == pytest.approx(first.distance(second) ** 2)
    assert_allclose(effect.witness(X), first(X) - second(X), atol=1e-12)
    operator = bk.covariance(X, Y, estimator=estimator)
    assert bk.hsic(X, Y, estimator=estimator).estimate == pytest.approx(operator.norm() ** 2)
    with pytest.raises(bk.InputError, match="only a point value"):
        effect.interval()


def test_the_witness_of_a_difference_covers_the_true_one(rng):
    witness = bk.mmd(rng.normal(size=64), rng.normal(2, size=64), kernel=G(1)).witness
    at = np.linspace(-2, 4, 13)
    truth = (np.exp(-(at**2) / 4) - np.exp(-((at - 2) ** 2) / 4)) / np.sqrt(2)
    lower, upper = witness.interval(at, prob=0.99)
    assert isinstance(witness, bk.Posterior)
    assert ((lower < truth) & (truth < upper)).all() and lower[4] > 0 > upper[8]
    distances = [draw.distance(witness) for draw in witness.draws(40)]
    assert np.median(distances) == pytest.approx(witness.radius(0.5), rel=0.3)
    with pytest.raises(bk.InputError, match="mass is zero"):
        witness.expect_interval()


def test_the_witness_of_dependence_is_the_joint_less_the_product(X):
    x, y = X[:8, 0], X[:8, 0] + X[:8, 1]
    effect = bk.hsic(x, y, kernel_x=G(1), kernel_y=G(1), estimator="empirical")
    witness, at = effect.witness, pd.DataFrame(X, columns=["x", "y"])
    K, L = G(1)(at["x"], x), G(1)(at["y"], y)
    expected = (K * L).mean(axis=1) - K.mean(axis=1) * L.mean(axis=1)
    assert_allclose(witness(at), expected, atol=1e-12)
    assert witness.norm() ** 2 == pytest.approx(effect.plugin)
    other = bk.embed(at, kernel=witness.kernel, estimator="empirical")
    assert other.inner(witness) == pytest.approx(expected.mean())
    assert_allclose((other + witness)(at), other(at) + expected, atol=1e-12)
    rows, weights = witness.to_points()
    assert_allclose(witness.kernel(at, rows) @ weights, expected, atol=1e-12)


def test_by_column_names_the_column_that_moved(rng):
    def table(shift):
        numbers = pd.DataFrame(rng.normal([0, shift], size=(30, 2)), columns=["a/b", "$x_1$"])
        return numbers.assign(größe=rng.choice(["S", "L"], 30))

    effect = bk.mmd(first := table(0), second := table(2))
    ranks = effect.by_column()
    assert ranks.index[0] == "$x_1$" == ranks["without"].idxmin()
    assert (ranks["adjusted_pvalue"] < 0.01).tolist() == [True, False, False]
    assert (ranks["adjusted_pvalue"] >= ranks["pvalue"]).all()
    alone = bk.mmd(first["$x_1$"], second["$x_1$"])
    assert_allclose(
        ranks[["estimate", "normalized"]].iloc[0].astype(float), [alone.estimate, alone.normalized]
    )
    ax = effect.witness.plot(column="$x_1$")
    ax.figure.canvas.draw()
    assert "x_1" in ax.get_xlabel()
    dependence = bk.hsic(first["größe"] == "S", first)
    assert dependence.by_column(of="Y", permutations=99).index[0] == "größe"


def test_without_shows_columns_that_differ_only_jointly(rng):
    X = rng.normal(size=(64, 3))
    X[:, 1] = X[:, 0]
    Y = np.c_[X[:, 0], -X[:, 1], X[:, 2]]
    effect = bk.mmd(X, Y)
    ranks = effect.by_column(permutations=99).sort_index()
    assert (ranks["adjusted_pvalue"] > 0.05).all()
    assert (ranks["without"] < effect.estimate / 3).tolist() == [True, True, False]


@pytest.mark.parametrize("call", [bk.mmd, bk.hsic])
def test_the_order_of_rows_and_the_units_do_not_matter(call, X):
    Y = X + X**2
    first, second = call(X, Y), call(X[::-1] * [1000, 1], Y[::-1] * [1000, 1])
    assert_allclose(second.summary(), first.summary(), rtol=1e-6)


@pytest.mark.parametrize("call", [bk.mmd, bk.hsic])
def test_an_effect_saves_pickles_and_plots(call, X, tmp_path):
    effect = call(X, X**2)
    at = effect.witness.to_points()[0][:5]
    effect.save(tmp_path / "effect")
    effect.witness.save(tmp_path / "witness")
    for copy in (bk.load(tmp_path / "effect"), pickle.loads(pickle.dumps(effect))):
        assert repr(copy) == repr(effect)
        assert_array_equal(copy.witness.interval(at), effect.witness.interval(at))
    assert_array_equal(bk.load(tmp_path / "witness")(at), effect.witness(at))
    assert effect.plot().lines[0].get_xdata()[0] == effect.estimate
    assert effect.witness.plot().get_ylabel().startswith("witness")


def test_bad_options_are_refused(X):
    effect = bk.mmd(X, X + 1)
    for call, words in (
        (lambda: effect.interval(90), "prob is 90"),
        (lambda: effect.prob_greater(-1), "threshold"),
        (lambda: effect.prob_greater(5, normalized=True), "threshold.*0 to 1"),
        (lambda: bk.mmd(X, X, kernel=[G(1), G(2)]), "one kernel"),
        (lambda: bk.hsic(X, X, estimator="bayse"), "Did you mean 'bayes'"),
        (lambda: bk.mmd(X, X, estimator=bk.EmpiricalBayes(reference=X)), "reference"),
        (lambda: bk.hsic(X, X).by_column(of="Z"), "of is 'Z'"),
    ):
        with pytest.raises(bk.InputError, match=words):
            call()
