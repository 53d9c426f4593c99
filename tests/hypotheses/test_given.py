import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeskme as bk

FEW = {"permutations": 99}


def confounded(rng, n=120, link=0.0):
    z, e, f = rng.normal(size=(3, n))
    return np.sin(2 * z) + 0.4 * e, np.sin(2 * z) + 0.4 * (f + link * e), z


def visits(rng, n, older=0.0, dearer=0.0):
    age, site = rng.normal(older, 1, n), rng.choice(list("abc"), n)
    cost = np.exp(age + (site == "a") + 0.5 * rng.normal(size=n) + dearer)
    return pd.DataFrame(
        {"age": age, "site": site, "cost": cost, "wait": rng.poisson(np.exp(age / 2))}
    )


def test_a_common_cause_is_told_from_a_direct_link(rng):
    x, y, z = confounded(rng)
    assert bk.hsic_test(x, y, **FEW).pvalue == 0.01 < bk.hsic_test(x, y, given=z, **FEW).pvalue
    x, y, z = confounded(rng, link=0.7)
    assert bk.hsic_test(x, y, given=z, **FEW).pvalue == 0.01


def test_true_nulls_give_uniform_pvalues(rng):
    samples = (confounded(rng, 80) for _ in range(60))
    pvalues = [bk.hsic_test(x, y, given=z, **FEW).pvalue for x, y, z in samples]
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01


def test_it_sees_what_a_partial_correlation_cannot(rng):
    z, e, f = rng.normal(size=(3, 200))
    for y, aspect in (
        (f + e * z, "varying with given"),
        (f + np.cos(2 * e), "X with the level of Y"),
    ):
        test = bk.hsic_test(z + e, y, given=z, **FEW)
        assert test.pvalue == 0.01 and aspect in test.table["share"].idxmax()
    assert test.table[["weight", "share"]].sum().tolist() == pytest.approx([1, 1])


def test_two_samples_are_compared_at_equal_values_of_mixed_columns(rng):
    X, Y = visits(rng, 120), visits(rng, 80, older=1)
    assert bk.mmd_test(X, Y, given=["age", "site"], **FEW).pvalue > 0.05
    Y = visits(rng, 80, older=1, dearer=0.5)
    test = bk.mmd_test(X, Y, given=["age", "site"], **FEW)
    adjusted = test.by_column()["adjusted_pvalue"]
    assert (
        adjusted.index.tolist() == ["cost", "wait"] and adjusted["cost"] < 0.05 < adjusted["wait"]
    )
    assert "cost" in repr(test) and "approximate" in repr(test)


def test_gaps_and_wild_cells_hide_nothing(rng):
    X, Y = visits(rng, 150), visits(rng, 150, older=0.5)
    X.loc[::10, "age"], X.loc[1, "age"], Y.loc[1, "wait"] = np.nan, 9999, 9999
    Y.loc[::10, "age"] = Y.loc[::4, "cost"] = np.nan
    with pytest.raises(bk.InputError, match="keep"):
        bk.mmd_test(X, Y, given="age")
    test = bk.mmd_test(X, Y, given="age", missing="keep", **FEW)
    assert test.pvalue == 0.01 and test.table["share"].idxmax() == "the gaps in column 'cost'"


def test_given_may_be_rows_names_or_positions(rng):
    X, Y = visits(rng, 40), visits(rng, 30)
    expected = bk.mmd_test(X, Y, given="age", **FEW).statistic
    found = [
        bk.mmd_test(X.iloc[:, 1:], Y.iloc[:, 1:], given=(X["age"], Y["age"]), **FEW),
        bk.mmd_test(*(pl.DataFrame(t.to_dict("list")) for t in (X, Y)), given=["age"], **FEW),
        bk.mmd_test(X.to_numpy(), Y.to_numpy(), given=[0], **FEW),
        bk.mmd_test(X[::-1].assign(age=1e6 * X["age"]), Y.assign(age=1e6 * Y["age"]), given="age"),
    ]
    assert_allclose([test.statistic for test in found], expected, atol=1e-3)
    by_rows = bk.hsic_test(X["cost"], X["wait"], given=X[["age", "site"]], **FEW)
    by_names = bk.hsic_test(X.iloc[:, :3], X["wait"], given=["age", "site"], **FEW)
    assert_allclose(by_names.scores, by_rows.scores)


def test_with_linear_kernels_and_nothing_to_adjust_for_it_is_the_correlation_test(rng):
    x, e = rng.normal(size=(2, 200))
    y, linear = 0.1 * x + e, bk.kernels.Linear()
    test = bk.hsic_test(x, y, given=np.ones(200), kernel_x=linear, kernel_y=linear)
    assert test.pvalue == pytest.approx(stats.pearsonr(x, y).pvalue, abs=0.05)
    with pytest.raises(bk.InputError, match="kernels were given"):
        test.by_column()


def test_a_date_is_read_for_its_weekday_and_its_season(rng):
    dates = pd.Series(pd.date_range("2024-01-01", periods=400))
    common = 2 * (dates.dt.day_of_week >= 5) + np.cos(dates.dt.day_of_year / 58)
    pairs = rng.normal(size=(20, 2, 400)) + common.to_numpy()
    assert np.mean([bk.hsic_test(x, y, given=dates, **FEW).pvalue for x, y in pairs]) > 0.35
    x, y = pairs[0]
    assert bk.hsic_test(x, y + 0.3 * x, given=dates, **FEW).pvalue == 0.01


def test_each_category_has_its_own_slope(rng):
    def pvalue():
        shop, price = rng.integers(40, size=1200), rng.normal(size=1200)
        x, y = rng.normal(size=40)[shop] * price + rng.normal(size=(2, 1200))
        given = pd.DataFrame({"shop": pd.Categorical(shop), "price": price})
        return bk.hsic_test(x, y, given=given, **FEW).pvalue

    assert np.mean([pvalue() for _ in range(8)]) > 0.25


def test_an_adjustment_that_fails_is_refused(rng):
    z = rng.uniform(size=400)
    x, y = np.sin(250 * z) + 0.3 * rng.normal(size=(2, 400))
    with pytest.raises(bk.InputError, match="the adjustment failed"):
        bk.hsic_test(x, y, given=z, **FEW)


def test_an_effect_is_what_the_given_columns_leave(rng):
    X, Y = visits(rng, 300), visits(rng, 300, older=1)
    plain, adjusted = (
        bk.mmd(X.iloc[:, 2:], Y.iloc[:, 2:]),
        bk.mmd(X, Y, given=["age", "site"]),
    )
    assert plain.interval()[0] > adjusted.interval()[1] and adjusted.interval()[0] == 0
    assert bk.mmd(X, visits(rng, 300, 1, dearer=1), given=["age", "site"]).interval()[0] > 0
    x, y, z = confounded(rng, 300)
    assert bk.hsic(x, y, given=z).estimate < 0.1 * bk.hsic(x, y).estimate
    x, y, z = confounded(rng, 300, link=2)
    assert bk.hsic(x, y, given=z).interval()[0] > 0


def test_wide_sides_and_constant_ones_are_tested(rng):
    z, X, Y = rng.normal(size=80), rng.normal(size=(80, 12)), rng.normal(size=(80, 6))
    Y[:, :3] += 2 * X[:, [4]]
    assert bk.hsic_test(X, Y, given=z, **FEW).by_column().index[0] == "X[4]"
    assert bk.hsic_test(X, np.ones(80), given=z, **FEW).pvalue == 1


def test_it_saves_pickles_and_plots(rng, tmp_path):
    x, y, z = confounded(rng, 40)
    test = bk.hsic_test(x, y, given=z, **FEW)
    test.save(tmp_path / "test.bkme")
    for copy in (bk.load(tmp_path / "test.bkme"), pickle.loads(pickle.dumps(test))):
        assert repr(copy) == repr(test) and copy.by_column().equals(test.by_column())
    assert test.plot().lines[0].get_xdata()[0] == test.statistic


def test_misuse_is_named(rng):
    X = visits(rng, 40)
    x, y, z = X["cost"], X["wait"], X["age"]
    faults = {
        "given has 39": lambda: bk.hsic_test(x, y, given=z[1:].to_numpy()),
        "another index": lambda: bk.hsic_test(x, y, given=z[::-1]),
        "neither X nor Y": lambda: bk.hsic_test(x, y, given="age"),
        "has only the columns": lambda: bk.mmd_test(X, X, given="Age"),
        "none is left": lambda: bk.mmd_test(X, X, given=list(X)),
        "names no columns": lambda: bk.mmd_test(X, X, given=z),
        "all but determines X": lambda: bk.hsic_test(2 * z, y, given=z),
        "do not overlap": lambda: bk.mmd_test(X, X.assign(site="d"), given="site"),
        "at least 20": lambda: bk.hsic_test(x[:10], y[:10], given=z[:10]),
        "in each sample": lambda: bk.mmd_test(X, X[:3], given="age"),
        "too many to adjust": lambda: bk.hsic_test(x, y, given=X.index.astype("category")),
    }
    for message, fault in faults.items():
        with pytest.raises(bk.InputError, match=message):
            fault()
