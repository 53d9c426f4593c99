"""Reading an effect: its columns, rows and plots, also on dirty tables."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

import bayeskme as bk

K = bk.kernels
LINEAR = K.Linear()


def mixed(rng, rows, gaps=0.1):
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["delay", "$x_1$", "speed"])
    table.loc[rng.random(rows) < gaps, "delay"] = np.nan
    return table.assign(size=rng.choice(["S", "L"], rows), hue=rng.choice(["r", "g", "b"], rows))


def test_one_wild_cell_does_not_hide_a_difference_or_a_dependence(rng):
    X, Y = rng.normal(size=(2, 100, 3))
    Y[:, 0] += 2
    wild, target = X.copy(), X[:, 0] + Y[:, 1]
    wild[0, 0] = 9999
    assert bk.mmd(wild, Y).normalized == pytest.approx(bk.mmd(X, Y).normalized, rel=0.25)
    assert bk.hsic(wild, target).normalized == pytest.approx(bk.hsic(X, target).normalized, rel=0.3)


def test_a_value_seen_once_is_no_effect(rng):
    flag = bk.hsic([0] * 99 + [1], rng.normal(size=100))
    assert flag.normalized < 0.01 and flag.interval(normalized=True)[1] < 0.3
    assert bk.mmd(["n"] * 2000, ["n"] * 1999 + ["y"]).prob_greater(0.01, normalized=True) == 0


def test_a_linear_kernel_ignores_a_large_offset(rng):
    x, y = rng.normal([[0], [1]], size=(2, 60))
    weights = rng.uniform(1, 2, 60)
    for call, options in (
        (bk.mmd, {"kernel": LINEAR}),
        (bk.mmd, {"kernel": LINEAR, "weights": (weights, None)}),
        (bk.hsic, {"kernel_x": LINEAR, "kernel_y": LINEAR}),
        (bk.hsic, {"kernel_x": LINEAR, "kernel_y": LINEAR, "weights": weights}),
    ):
        near, far = (call(x + offset, x + y + offset, **options) for offset in (0, 1.7e9))
        assert_allclose(far.summary(), near.summary(), rtol=1e-4)


@pytest.mark.usefixtures("low_rank_path")
def test_mostly_zero_rows_have_the_same_effect_at_low_rank(rng):
    X, Y = (rng.lognormal(size=(4000, 2)) * (rng.random((4000, 2)) < [p, 0.1]) for p in (0.1, 0.3))
    exact = bk.mmd(X, Y)
    rough = bk.mmd(X, Y, kernel=exact.kernel, rank=64)
    assert rough.normalized == pytest.approx(exact.normalized, rel=0.1)
    assert rough.largest_column == (0, pytest.approx(exact.largest_column[1], rel=0.4))


@pytest.mark.parametrize("option", [{"band_ratio": 2}, {"noise": "in_sample"}])
def test_options_that_an_effect_would_ignore_are_refused(option, X):
    for call in (bk.mmd, bk.hsic):
        with pytest.raises(bk.InputError, match=f"sets {next(iter(option))}"):
            call(X, X + 1, estimator=bk.EmpiricalBayes(**option))


@pytest.mark.parametrize("kernel", ["default", "sum"])
@pytest.mark.parametrize("has_clusters", [False, True])
def test_without_is_the_effect_when_the_column_is_constant(kernel, has_clusters, rng):
    X, Y = mixed(rng, 30), mixed(rng, 30).assign(speed=lambda t: t["speed"] + 2, size="S")
    X.loc[0, "speed"] = 1e12 if kernel == "default" else 4
    given = K.Laplace(2.0).on(["delay", "speed"]) * K.Delta().on(["size"]) + LINEAR.on(["speed"])
    kernel = K.choose(X, Y, kernel=None if kernel == "default" else given, missing="keep")
    family, target = np.arange(30) // 3, (Y["speed"] + (Y["hue"] == "r")).fillna(0)
    for measure in (
        lambda X, Y: bk.mmd(
            X, Y, kernel=kernel, clusters=(family, family + 10) if has_clusters else None
        ),
        lambda X, Y: bk.hsic(Y, target, kernel_x=kernel, clusters=family if has_clusters else None),
    ):
        table = measure(X, Y).by_column(permutations=19)
        for column, value in table["without"].items():
            flat = {column: "S" if column in ("size", "hue") else 0.0}
            assert value == pytest.approx(measure(X.assign(**flat), Y.assign(**flat)).estimate)


def test_a_wide_table_prints_its_largest_column_and_an_auc(rng):
    X, Y = rng.uniform(size=(2, 150, 14))
    Y[:, 9] += 1
    effect = bk.mmd(X, Y)
    column, alone = effect.largest_column
    assert effect.normalized < 0.06 and column == 9 and effect.auc > 0.99
    assert alone == pytest.approx(bk.mmd(X[:, 9], Y[:, 9]).normalized) and alone > 0.4
    assert "alone: 9, normalized 0." in repr(effect) and "AUC" in repr(effect)


def test_the_auc_is_held_out(rng):
    shifted = bk.mmd(*rng.normal([[0], [1]], size=(2, 500)))
    assert shifted.auc == pytest.approx(norm.cdf(1 / np.sqrt(2)), abs=0.03)
    X, Y = rng.normal(size=(2, 200, 40))
    assert abs(bk.mmd(X, Y).auc - 0.5) < 0.1 and abs(bk.hsic(X, Y).auc - 0.5) < 0.1
    assert bk.hsic(X[:, 0], X[:, 0]).auc > 0.8
    assert bk.mmd([0], [1], kernel=K.Gaussian(1), estimator="empirical").auc is None


def test_top_rows_finds_a_cluster_and_a_lone_outlier_under_their_index(rng, tmp_path):
    X, Y = mixed(rng, 200, gaps=0), mixed(rng, 200, gaps=0)
    Y.index = pd.date_range("2024-01-01", periods=200, tz="UTC")
    odd = Y.index[[5, 50, 51, 52, 120]]
    Y.loc[odd, "speed"] += [9, 7, 7, 7, -12]
    bk.mmd(X, Y, weights=(None, np.arange(200) != 3)).save(tmp_path / "effect")
    top = bk.load(tmp_path / "effect").top_rows(5)
    assert set(top.index) == set(odd) and top["unlike_x"].is_monotonic_decreasing
    assert_allclose(top["speed"], Y.loc[top.index, "speed"])


@pytest.mark.usefixtures("low_rank_path")
def test_top_rows_of_a_sketch_asks_for_the_rows(rng):
    X, Y = rng.normal(size=(2, 3000, 2))
    Y[1234] += 12
    effect = bk.mmd(X, Y, rank=16)
    with pytest.warns(bk.BayesKMEWarning, match="rows=Y"):
        effect.top_rows()
    assert effect.top_rows(1, rows=Y).index.tolist() == [1234]


def test_the_witness_along_a_column_has_the_sign_of_its_shares():
    # Y has more cancelled flights, though fewer among the short ones, where the witness peaks.
    def flights(*counts):
        kinds = [(False, 0.0), (True, 0.0), (False, 9.0), (True, 9.0)]
        return pd.DataFrame(np.repeat(kinds, counts, axis=0), columns=["cancelled", "length"])

    X, Y = (t.astype({"cancelled": bool}) for t in (flights(60, 10, 30, 0), flights(20, 0, 60, 20)))
    witness = bk.mmd(X, Y).witness
    cancelled, sliced = (
        witness.plot(column="cancelled", others=others).lines[0].get_ydata()[1]
        for others in ("ignored", "fixed")
    )
    assert cancelled < 0 < sliced


@pytest.mark.parametrize(
    "values",
    [
        np.random.default_rng(0).lognormal(0, 3, 80),
        np.r_[np.arange(79) / 7, 1e9],
        1.7e9 + np.arange(80),
        pd.date_range("2020-01-01", periods=80, freq="37min", tz="Asia/Tokyo"),
        pd.to_timedelta(np.arange(80), "h"),
        [f"${'abcdefghijklmnopqrst'[number % 20]}$" for number in range(80)],
    ],
)
def test_plot_column_accounts_for_every_row_under_distinct_labels(values):
    table = pd.DataFrame({"value": values})
    ax = bk.mmd(table[::2], table[1::2]).plot_column()
    ax.figure.canvas.draw()
    heights = np.array([[bar.get_height() for bar in bars] for bars in ax.containers[:2]])
    ticks = [tick.get_text() for tick in ax.get_xticklabels()]
    assert_allclose(heights.sum(axis=1), 100)
    assert heights.max() < 50 and 5 <= len(ticks) == len(set(ticks)) <= 20
