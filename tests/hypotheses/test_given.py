import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import bayeskme as bk
from bayeskme.data.reading import read
from bayeskme.evidence.adjustment import Adjustment, gaussian_series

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
    x, y, z = confounded(rng, link=0.5)
    assert bk.hsic_test(x, y, given=z, **FEW).pvalue == 0.01


def test_true_nulls_give_uniform_pvalues(rng):
    samples = (confounded(rng, 80) for _ in range(60))
    pvalues = [bk.hsic_test(x, y, given=z, **FEW).pvalue for x, y, z in samples]
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01


def test_it_sees_what_a_partial_correlation_cannot(rng):
    z, e, f = rng.normal(size=(3, 200))
    for y, aspect in ((f + e * z, "varying with given"), (f + np.cos(2 * e), "shape")):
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
    assert test.pvalue == 0.01 and test.table["share"].idxmax() == "cost (gaps)"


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


def test_the_variance_ratio_is_that_of_the_residual_matrices(rng):
    adjustment = Adjustment.of(read(rng.normal(size=(30, 2)), "z"), 16, 0)
    kept = rng.random((2, len(adjustment.values), 1))
    u = adjustment.vectors
    first, second = (np.eye(30) - 1 / 30 - u * (1 - each.T) @ u.T for each in kept)
    expected = np.sum((first @ second) ** 2) / (np.diag(first @ first) @ np.diag(second @ second))
    assert adjustment.variance_ratio(*kept).item() == pytest.approx(expected)


def test_the_series_is_the_gaussian_kernel():
    values = np.linspace(-3, 3, 7)
    features = gaussian_series(values, 1.0)
    assert_allclose(features @ features.T, bk.kernels.Gaussian(1.0)(values), atol=2e-3)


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
        "clusters cannot be combined": lambda: bk.hsic_test(x, y, given=z, clusters=X["site"]),
        "at least 20": lambda: bk.hsic_test(x[:10], y[:10], given=z[:10]),
        "in each sample": lambda: bk.mmd_test(X, X[:3], given="age"),
        "too many to adjust": lambda: bk.hsic_test(x, y, given=X.index.astype("category")),
    }
    for message, fault in faults.items():
        with pytest.raises(bk.InputError, match=message):
            fault()
    with pytest.warns(bk.BayesKMEWarning, match="all but determines X"):
        bk.hsic_test(2 * z, y, given=z, **FEW)
