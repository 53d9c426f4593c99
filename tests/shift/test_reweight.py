import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LinearRegression

import bayeskme as bk
from bayeskme.shift.shares import _on_simplex


def table(rng, size, mean=0.0):
    found = pd.DataFrame({"age": rng.normal(mean, 1, size), "site": rng.choice(list("abc"), size)})
    return found.assign(income=np.where(rng.random(size) < 0.1, np.nan, rng.lognormal(size=size)))


def classes(rng, counts):
    label = np.repeat(np.arange(len(counts)), counts)
    return 2 * np.eye(4)[label] + rng.normal(size=(len(label), 4)), label


def test_the_weights_are_near_the_density_ratio_and_keep_the_index(rng):
    source, target = table(rng, 800).set_axis(np.arange(800)[::-1] * 3), table(rng, 800, 0.7)
    shift = bk.reweight(source, target, missing="keep")
    weights, age = shift.weights, source["age"]
    assert weights.index.equals(source.index) and weights.mean() == pytest.approx(1)
    assert np.corrcoef(np.log(weights), age)[0, 1] > 0.9
    assert shift.effective_rows == pytest.approx(800 * np.exp(-0.49), rel=0.25)
    assert shift.overlap > 0.98 and abs(shift.balance.loc["age", "after"]) < 0.12
    fit = LinearRegression().fit(source[["age"]], age**2, sample_weight=weights)
    assert fit.coef_[0] == pytest.approx(1.4, abs=0.5)
    found = shift.expect(age > 1)
    assert found["lower"] < stats.norm.sf(0.3) < found["upper"] < found["lower"] + 0.1
    assert shift.expect(source[["age", "site"]]).index.tolist()[:2] == ["age", "site=a"]
    assert [each.get_text() for each in shift.plot().get_yticklabels()][0] == "age"


def test_without_a_shift_the_weights_stay_even(rng):
    assert bk.reweight(table(rng, 300), table(rng, 300), missing="keep").effective_rows > 285


def test_own_weights_count_and_a_row_without_any_keeps_none():
    source, own = list("aab" * 60), np.tile([1.0, 0.0, 1.0], 60)
    weights = bk.reweight(source, list("aaab" * 50), weights=(own, None)).weights
    assert_allclose(weights[:3], [2.25, 0, 0.75], atol=0.15)


@pytest.mark.parametrize("far", [{"age": 9.0}, {"site": "new"}, {"age": np.nan}])
def test_a_fifth_outside_the_source_widens_the_interval_and_is_named(rng, far):
    source, target = table(rng, 300), table(rng, 300)
    target.loc[:59, list(far)] = list(far.values())
    shift = bk.reweight(source, target, missing="keep")
    found = shift.expect(np.arange(300) % 10 > 0)
    assert (
        shift.overlap == pytest.approx(0.8, abs=0.03) and repr(*far) in repr(shift).split("\n")[-1]
    )
    assert found["lower"] < 0.75 and found["upper"] < 0.97 and shift.effective_rows > 270


def test_a_target_that_differs_only_in_how_columns_go_together_is_outside(rng):
    age, noise = rng.normal(size=(2, 2, 400))
    source, target = (
        np.c_[age[k], sign * age[k] + noise[k] / 20] for k, sign in enumerate([1, -1])
    )
    with pytest.raises(bk.InputError, match="unlike any of source, in how the columns go together"):
        bk.reweight(source, target)


def test_a_dask_target_gives_what_its_rows_give(rng):
    source, target = (table(rng, 200, mean).drop(columns="income") for mean in (0, 0.5))
    parts = bk.reweight(source, dd.from_pandas(target, npartitions=3))
    assert_allclose(parts.weights, bk.reweight(source, target).weights, rtol=1e-3)


def test_new_shares_are_found_and_give_the_models_new_accuracy(rng):
    (source, label), (target, hidden) = classes(rng, [150, 150, 150]), classes(rng, [320, 60, 20])
    shift = bk.reweight(source, target, labels=np.array(list("xyz"))[label])
    assert_allclose(shift.shares["estimate"], [0.8, 0.15, 0.05], atol=0.06)
    assert_allclose(shift.weights.groupby(label).mean() / 3, shift.shares["estimate"])
    assert shift.pvalue > 0.1 and shift.shares.index.tolist() == list("xyz")
    found = shift.expect((source[:, 1:3] + [2, 0]).argmax(axis=1) + 1 == label)
    truth = np.mean((target[:, 1:3] + [2, 0]).argmax(axis=1) + 1 == hidden)
    assert found["lower"] < truth < found["upper"] < 0.35
    assert shift.plot().get_xlabel() == "share of the rows"


def test_a_new_class_fails_the_test(rng):
    (source, label), (target, _) = classes(rng, [50, 50, 50]), classes(rng, [50, 50, 30, 70])
    shift = bk.reweight(pd.DataFrame(source).assign(y=label), pd.DataFrame(target), labels="y")
    assert shift.pvalue <= 0.01 and shift.test.by_column().index[0] == 3
    assert "do not explain" in repr(shift)
    with pytest.warns(bk.BayesKMEWarning, match="far off"):
        shift.expect(label == 0)


def test_the_sampler_on_the_simplex_agrees_with_importance_sampling(rng):
    factor, flat = 4 * rng.normal(size=(3, 3)), rng.dirichlet(np.ones(3), 200_000)
    precision = factor @ factor.T
    pull = precision @ [0.8, 0.3, -0.1]
    logs = flat @ pull - np.sum(flat @ precision * flat, axis=1) / 2
    draws = _on_simplex(precision, pull, flat[:200], rng)
    for power in (1, 2):
        expected = np.average(flat**power, 0, np.exp(logs - logs.max()))
        assert_allclose(np.mean(draws**power, axis=0), expected, atol=0.015)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda X: bk.reweight(X, X + [0, 50]), r"unlike any of source, in the column\(s\) 1,"),
        (lambda X: bk.reweight(X, X[:, :1]), "target has 1 column"),
        (lambda X: bk.reweight(X[:4], X), "source has 4 independent"),
        (lambda X: bk.reweight(X, X, labels=np.arange(40) < 3), "class True 3 row"),
        (lambda X: bk.reweight(X, X, labels=np.zeros(40)), "only the class"),
        (lambda X: bk.reweight(X, X).shares, "given no labels"),
        (lambda X: bk.reweight(X, X).expect([1, 2]), "values has 2 rows"),
        (
            lambda X: bk.reweight(pd.DataFrame(X), X).expect(pd.Series(X[:, 0])[::-1]),
            "another index",
        ),
    ],
)
def test_bad_input_is_named(rng, call, words):
    with pytest.raises(bk.InputError, match=words):
        call(rng.normal(size=(40, 2)))
