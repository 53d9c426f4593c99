import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeskme as bk
from bayeskme.shift.cross_fitting import CrossFit

ENDS = ["lower", "upper"]


def symmetric(rng, size):
    half = rng.normal(size=size // 2)
    return np.r_[half, -half]


def holds(found, truth):
    return bool(np.all((found["lower"] <= truth) & (truth <= found["upper"])))


def treated_and_not(rng, size=600):
    """The effect is 1 + age, whose mean is zero, and the old are treated more often."""
    table = pd.DataFrame({"age": rng.normal(size=size), "site": rng.choice(list("abc"), size)})
    lean = table["age"] + (table["site"] == "a")
    is_treated = rng.random(size) < stats.logistic.cdf(lean - 0.3)
    table["y"] = 2 * lean + is_treated * (1 + table["age"]) + rng.normal(size=size) / 2
    return table[is_treated], table[~is_treated]


def test_symmetric_columns_get_welchs_interval(rng):
    X, Y = 3 * symmetric(rng, 12) + 1, symmetric(rng, 40)
    welch = stats.ttest_ind(X, Y, equal_var=False).confidence_interval(0.8)
    assert_allclose(bk.contrast(X, Y).summary(0.8).iloc[0], [1, 0, 1, *welch], atol=1e-9)


@pytest.mark.parametrize("option", ["strata", "clusters"])
def test_pairs_get_students_paired_interval(rng, option):
    Y, pair = 10 * rng.normal(size=20), np.arange(20)
    X = Y + symmetric(rng, 20)
    found = bk.contrast(X, Y, **{option: (pair, pair)}).table[ENDS].iloc[0]
    assert_allclose(found, stats.ttest_rel(X, Y).confidence_interval(0.9))


@pytest.mark.parametrize("design", [{"clusters": np.arange(100) // 5}, {"block_length": 5}])
def test_clusters_and_blocks_count_as_their_means(rng, design):
    means = symmetric(rng, 10), 2 * symmetric(rng, 10)
    X, Y = (np.add.outer(each, np.arange(5)).ravel() for each in means)
    welch = stats.ttest_ind(*means, equal_var=False).confidence_interval(0.9)
    assert_allclose(bk.contrast(X, Y, **design).table[ENDS].iloc[0], welch)


@pytest.mark.parametrize(("over", "share"), [("X", 0.8), ("Y", 0.2), ("both", 0.5)])
def test_strata_are_mixed_as_the_population_has_them(rng, over, share):
    first, second = np.arange(50) < 40, np.arange(50) < 10
    X, Y = 13 * first + rng.normal(size=50), 10 * second + rng.normal(size=50)
    within = [X[first == k].mean() - Y[second == k].mean() for k in (True, False)]
    found = bk.contrast(X, Y, strata=(first, second), over=over).table.iloc[0]
    assert found["estimate"] == pytest.approx(np.dot([share, 1 - share], within))
    assert 0.3 < found["upper"] - found["lower"] < 1.3


def test_a_table_has_numbers_days_categories_and_gaps():
    start = pd.Timestamp("2024-01-01")
    X = pd.DataFrame(
        {"n": [1, 2, np.nan, 6], "c": list("aaab"), "d": pd.date_range(start, periods=4)}
    )
    Y = X.assign(n=[1, 1, 2, 0], c=list("abbc"), d=X["d"] - pd.Timedelta(days=2))
    diff = bk.contrast(X, Y, weights=(None, [1, 1, 1, 1]), missing="keep")
    expected = {"n": 2, "c=a": 0.5, "c=b": -0.25, "c=c": -0.25, "d": 2, "n=(missing)": 0.25}
    assert diff.table["estimate"].to_dict() == pytest.approx(expected)
    assert diff.equivalent({"d": pd.Timedelta(days=9), "c": 0.2}).to_dict() == {
        "d": True,
        "c": False,
    }
    assert diff.quantile(0.5)["estimate"].to_dict() == pytest.approx({"n": 1, "d": 2})


def test_a_few_incomes_a_hundred_times_too_large_show(rng):
    X, Y = rng.lognormal(size=(2, 2000))
    X[:40] *= 100
    diff = bk.contrast(X, Y)
    assert diff.table["lower"].item() > 1 and holds(diff.quantile(0.5), 0)


def test_an_event_that_neither_sample_has_is_not_ruled_out():
    found = bk.contrast(np.arange(50.0), np.arange(500.0)).expect(lambda x: x < 0)
    assert found["upper"] > 0.03 > -10 * found["lower"] / 2 > 0


def test_intervals_cover_alone_and_jointly_and_equivalence_keeps_its_level(rng):
    alone, joint, passed, medians = [], [], [], []
    for _ in range(100):
        X, Y = rng.exponential(size=(2, 60, 6)) + np.array([1, 0])[:, None, None]
        diff = bk.contrast(X, Y)
        alone += [holds(row, 1) for _, row in diff.table.iterrows()]
        joint.append(holds(diff.summary(joint=True), 1))
        passed += diff.equivalent(1.0).tolist()
        medians.append(holds(diff.quantile(0.5, 0), 1))
    assert 0.86 < np.mean(alone) < 0.94 and 0.83 < np.mean(joint) < 0.98
    assert 0.01 < np.mean(passed) < 0.07 and 0.83 < np.mean(medians) < 0.98


def test_arviz_draws_have_the_intervals_and_the_correlation(rng):
    X, Y = rng.normal(size=(2, 80, 1)) + rng.normal(size=(2, 80, 2)) / 2
    diff = bk.contrast(X, Y)
    draws = diff.to_arviz().posterior["difference"].to_numpy().reshape(-1, 2)
    assert_allclose(np.quantile(draws, [0.05, 0.95], axis=0).T, diff.table[ENDS], atol=0.03)
    assert np.corrcoef(draws.T)[0, 1] == pytest.approx(0.8, abs=0.08)


def test_cross_fitting_is_ridge_regression_on_the_other_folds(rng):
    features, values, fold = rng.normal(size=(40, 3)), rng.normal(size=(40, 2)), np.arange(40) % 5
    weights = np.pad(rng.dirichlet(np.ones(30)), (0, 10))
    fit = CrossFit.of(features, weights, fold)
    mixture = np.eye(len(fit.penalties))[10]
    own = weights * (fold != 2) / weights[fold != 2].sum()
    centred = features - own @ features
    ridge = centred.T * own @ centred + fit.penalties[10] * np.eye(3)
    expected = own @ values + centred @ np.linalg.solve(ridge, centred.T * own @ values)
    assert_allclose(fit.predicted(values, mixture)[fold == 2], expected[fold == 2])
    loads = rng.normal(size=(40, 4))
    assert_allclose(
        fit.transposed(loads, mixture).T @ values, loads.T @ fit.predicted(values, mixture)
    )
    errors = [
        weights @ (values - fit.predicted(values, m))[:, 0] ** 2 for m in np.eye(len(mixture))
    ]
    likelihoods = np.array(errors) ** -15.0
    assert_allclose(fit.tuned(values[:, :1], 30), likelihoods / likelihoods.sum())


@pytest.mark.parametrize("over", ["both", "X", "Y"])
def test_given_finds_the_effect_in_the_population_asked_for(rng, over):
    X, Y = treated_and_not(rng)
    ages = {"X": X, "Y": Y, "both": pd.concat([X, Y])}[over]["age"]
    diff = bk.contrast(X, Y, given=["age", "site"], over=over)
    assert bk.contrast(X["y"], Y["y"]).table["lower"].item() > 2.3
    assert diff.table["estimate"].item() == pytest.approx(1 + ages.mean(), abs=0.15)
    assert diff.balance["after"].abs().max() < 0.05 < 0.5 < diff.balance.loc["age", "before"]
    assert diff.x.expect()["y"] == pytest.approx(diff.table["x"].item())
    deviation = np.ptp([end["y"] for end in diff.y.expect_interval()]) / 3.29
    unknown = diff.estimates.outside[1] * np.hypot(
        Y["y"].std(), Y["y"].mean() - diff.table["y"].item()
    )
    assert deviation == pytest.approx(np.hypot(diff.estimates.deviations[1, 0], unknown), rel=0.3)
    assert pickle.loads(pickle.dumps(diff)).quantile(0.5).equals(diff.quantile(0.5))


def test_given_combines_with_strata_weights_and_clusters(rng):
    X, Y = (side.assign(w=rng.uniform(1, 2, len(side))) for side in treated_and_not(rng, 400))
    options = {"given": "age", "strata": "site", "weights": "w"}
    plain = bk.contrast(X, Y, **options).table.iloc[0]
    copies = (pd.concat([side.reset_index(names="id")] * 4, ignore_index=True) for side in (X, Y))
    copied = bk.contrast(*copies, clusters="id", **options).table.iloc[0]
    assert plain["estimate"] == pytest.approx(1, abs=0.25)
    assert np.ptp(copied[ENDS]) == pytest.approx(np.ptp(plain[ENDS]), rel=0.3)


def test_arms_that_overlap_in_part_widen_and_that_do_not_are_refused(rng):
    X, Y = (pd.DataFrame({"age": rng.uniform(0, top, 300)}) for top in (1.5, 1))
    X, Y = (side.assign(y=rng.normal(size=300) + 3 * (side["age"] > 1)) for side in (X, Y))
    diff = bk.contrast(X, Y, given="age")
    assert diff.table["estimate"].item() > 0.25 and holds(diff.table, 0)
    assert "unlike any of Y, in the column(s) 'age'" in repr(diff)
    with pytest.raises(bk.InputError, match="unlike any of X, in the column.*'age'"):
        bk.contrast(X, Y.assign(age=Y["age"] + 2), given="age")


def test_a_mixed_models_contrast_of_balanced_clusters_is_that_of_their_means(rng):
    animal = np.repeat(np.arange(16), 6)
    table = pd.DataFrame({"animal": animal, "drug": np.where(animal % 2, "a", "b")})
    table["y"] = animal % 2 + rng.normal(size=16)[animal] + rng.normal(size=96) / 2
    fit = bk.regress("y ~ drug + (1 | animal)", table, permutations=1, rank=8)
    diff, means = fit.contrast("drug", "a", "b"), table.groupby("animal")["y"].mean()
    student = stats.ttest_ind(means[1::2], means[::2]).confidence_interval(0.9)
    assert diff.table["estimate"].item() == pytest.approx(np.mean(student))
    assert_allclose(diff.table[ENDS].iloc[0], student, atol=0.05)
    assert diff.x.distance(fit.at({"drug": "a"})) < 1e-6 and diff.balance.empty
    assert holds(diff.quantile(0.5), 1)
    for arguments, words in [(("dose", 1, 2), "only"), (("drug", "a", "a"), "both")]:
        with pytest.raises(bk.InputError, match=words):
            fit.contrast(*arguments)


def test_without_random_terms_it_is_least_squares_with_the_others_held_alike(rng):
    age, sex, dose = rng.normal(size=60), rng.integers(2, size=60), rng.integers(2, size=60)
    y = age + dose * (1 + sex) + rng.normal(size=60)
    table = {"y": y, "age": age, "dose": dose > 0, "sex": np.where(sex, "f", "m")}
    fit = bk.regress("y ~ dose * sex + age", table, permutations=1, rank=8)
    slopes = np.linalg.lstsq(np.c_[dose, dose * sex, sex, age, np.ones(60)], y)[0]
    for at, share in [(None, sex.mean()), ({"sex": "f"}, 1)]:
        found = fit.contrast("dose", True, False, at=at).table["estimate"].item()
        assert found == pytest.approx(slopes[0] + share * slopes[1])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda X: bk.contrast(X, X, over="all"), "over is 'all'"),
        (lambda X: bk.contrast(X, X[:1]), "Y has 1 row"),
        (lambda X: bk.contrast(X, X, clusters=np.arange(30) // 15), "X counts as 1 independent"),
        (lambda X: bk.contrast(X, X, strata=np.arange(30) // 15), "no stratum has rows of both"),
        (lambda X: bk.contrast(X, X).equivalent({"price": 1}), "margins has 'price'"),
        (lambda X: bk.contrast(X, X).equivalent(-1), r"margins\[0\] is -1"),
        (lambda X: bk.contrast(X, X).equivalent(1, prob=0.05), "above 0.5"),
    ],
)
def test_bad_input_is_named(X, call, words):
    with pytest.raises(bk.InputError, match=words):
        call(X)


def test_plots_keep_names_as_text_and_tests_point_here(X):
    table = pd.DataFrame(X, columns=["$x_1$", "b"])
    diff = bk.contrast(table, table + 1)
    assert diff.plot().get_yticklabels()[0].get_text() == "$x_1$"
    assert_allclose(diff.plot(column="b").lines[0].get_ydata(), -1)
    assert all("bk.contrast" in repr(call(X, X + 1)) for call in (bk.mmd, bk.mmd_test))


def test_an_infinite_end_runs_off_the_plot(rng):
    diff = bk.contrast(*rng.normal(size=(2, 8)))
    assert np.isinf(diff.quantile(0.05)["lower"])
    ax = diff.plot(column=0)
    places, heights = ax.collections[0].get_paths()[0].vertices.T
    assert heights[places == 0.05].min() < ax.get_ylim()[0]
