import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import bayeskme as bk

K, FEW = bk.kernels.Gaussian(1.0), {"permutations": 99}


def mmd(x, y):
    return bk.mmd(np.ravel(x), np.ravel(y), kernel=K, estimator="empirical").unbiased


def hsic(x, y):
    return bk.hsic(x, np.ravel(y), kernel_x=K, kernel_y=K, estimator="empirical").unbiased


def assert_enumerates(test, values):
    assert test.exact
    assert_allclose(np.sort(test.null), np.sort(values), atol=1e-12)


def test_pairs_as_strata_are_swapped_in_every_way(rng):
    x, y = rng.normal(size=(2, 5))
    swaps = itertools.product([True, False], repeat=5)
    expected = [mmd(np.where(swap, x, y), np.where(swap, y, x)) for swap in swaps]
    assert_enumerates(bk.mmd_test(x, y, kernel=K, strata=(range(5), range(5))), expected)


def test_clusters_of_one_size_and_blocks_change_sample_whole(rng):
    rows, unit = rng.normal(size=12), np.arange(12) // 2
    splits = [np.isin(unit, chosen) for chosen in itertools.combinations(range(6), 3)]
    for options in ({"clusters": unit}, {"block_length": 2}):
        test = bk.mmd_test(rows[:6], rows[6:], kernel=K, **options)
        assert_enumerates(test, [mmd(rows[split], rows[~split]) for split in splits])


def test_hsic_moves_clusters_and_blocks_in_their_order(rng):
    x, y = rng.normal(size=(2, 8))
    expected = [hsic(x, order) for order in itertools.permutations(y.reshape(4, 2))]
    for options in ({"clusters": list("aabbccdd")}, {"block_length": 2}):
        assert_enumerates(bk.hsic_test(x, y, kernel_x=K, kernel_y=K, **options), expected)


def test_random_permutations_are_among_those_that_strata_allow(rng):
    x, y = rng.normal(size=(2, 7))
    options = {"kernel_x": K, "kernel_y": K, "strata": list("abababa")}
    allowed = bk.hsic_test(x, y, **options).null
    drawn = bk.hsic_test(x, y, permutations=99, **options).null
    assert len(allowed) == 24 * 6 and len(np.unique(drawn)) > 50
    assert np.abs(drawn[:, None] - allowed).min(axis=1).max() < 1e-12


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
def test_strata_named_by_column_remove_a_confounder(frame, rng):
    site = np.repeat([0, 1, 0, 1], [24, 6, 6, 24])
    x, y = 4 * site + rng.normal(size=(2, 60))
    first, second = (frame({"x": x[part], "site": site[part]}) for part in np.s_[:30, 30:])
    test = bk.mmd_test(first, second, strata="site")
    assert bk.mmd_test(x[:30], x[30:]).pvalue < 0.01 < test.pvalue
    assert_array_equal(test.null, bk.mmd_test(x[:30], x[30:], strata=site).null)
    within = bk.hsic_test(frame({"x": x, "site": site}), y, strata="site", permutations=199)
    assert bk.hsic_test(x, y, permutations=199).pvalue < 0.01 < within.pvalue


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"strata": [0, 1, 0]}, "strata has 3 labels"),
        ({"strata": "site"}, "not a column of X and Y"),
        ({"strata": [0] * 4 + [1] * 4}, "no rows can trade places"),
        ({"strata": [0, 1, None, 1, 0, 1, 0, 1]}, "strata.*row 2"),
        ({"clusters": [0, 0, 1, 1, 2, 2, 3, 3], "strata": [0, 1] * 4}, "more than one stratum"),
    ],
)
def test_an_impossible_design_is_refused(options, words):
    with pytest.raises(bk.InputError, match=words):
        bk.mmd_test([1, 2, 3, 4], [5, 6, 7, 8], **options)


def test_a_design_that_cannot_reject_warns():
    with pytest.warns(bk.BayesKMEWarning, match="only 6 arrangements"):
        bk.mmd_test([1, 2, 3, 4], [5, 6, 7, 8], block_length=2)


def assert_calibrated(pvalues):
    """By their whole lower half, of which a few dozen say more than of their tail."""
    assert np.mean(np.array(pvalues) <= 0.05) <= 0.15 and 0.38 < np.mean(pvalues) < 0.65


def treated(rng, rows=400, effect=0.0):
    x = rng.normal(size=(rows, 2))
    chance = expit(2 * x[:, 0])
    arm = rng.random(rows) < chance
    table = pd.DataFrame(x + np.outer(arm, [0, effect]), columns=["age", "cost"])
    table["weight"] = 1 / np.where(arm, chance, 1 - chance)
    return table[arm], table[~arm]


@pytest.mark.slow
def test_propensity_weights_undo_the_selection_and_leave_the_effect(rng):
    assert_calibrated(
        [bk.mmd_test(*treated(rng), weights="weight", **FEW).pvalue for _ in range(40)]
    )
    test = bk.mmd_test(*treated(rng, effect=0.8), weights="weight", **FEW)
    assert test.pvalue == 0.01 and test.by_column()["change"].to_dict()["cost"] == "lower"


def wells(rng, sizes, level=0.0):
    well = np.repeat(np.arange(len(sizes)), sizes)
    rows = level + 0.6 * rng.normal(size=(len(sizes), 2))[well] + rng.normal(size=(len(well), 2))
    return pd.DataFrame(rows, columns=["size", "glow"]).assign(well=rng.random(len(sizes))[well])


@pytest.mark.slow
def test_small_clusters_are_not_told_from_large_ones_and_no_row_is_cut(rng):
    def test(level=0.0):
        X, Y = wells(rng, rng.integers(2, 5, 10)), wells(rng, [30] * 10, level)
        return X, Y, bk.mmd_test(X, Y, clusters="well", **FEW)

    assert_calibrated([test()[2].pvalue for _ in range(40)])
    X, Y, found = test(1.5)
    assert found.pvalue == 0.01
    for row in range(0, 30, 7):
        changed = Y.assign(size=Y["size"].mask(Y.index == row, -9))
        assert bk.mmd_test(X, changed, clusters="well", **FEW).statistic != found.statistic


@pytest.mark.slow
def test_clusters_with_rows_in_both_samples_are_their_own_controls(rng):
    def test(level):
        rows = wells(rng, rng.integers(6, 20, 16))
        is_later = rng.random(len(rows)) < 0.5
        later = rows[is_later].assign(glow=lambda table: table["glow"] + level)
        return bk.mmd_test(rows[~is_later], later, clusters="well", **FEW)

    assert_calibrated([test(0).pvalue for _ in range(30)])
    assert test(1.5).by_column()["change"].to_dict() == {"glow": "higher", "size": "none"}


@pytest.mark.slow
def test_the_rows_of_unequal_clusters_are_not_taken_for_independent(rng):
    def pair():
        X = wells(rng, sizes := rng.integers(3, 25, 16))
        return X, wells(rng, sizes)["size"]

    assert_calibrated([bk.hsic_test(*pair(), clusters="well", **FEW).pvalue for _ in range(20)])
    X, Y = pair()
    assert bk.hsic_test(X, Y + X["glow"], clusters="well", **FEW).pvalue <= 0.02


@pytest.mark.parametrize(
    "names",
    list(itertools.combinations(["weights", "strata", "clusters", "block_length", "given"], 2)),
    ids="-".join,
)
def test_any_two_designs_combine_in_every_call_and_name_the_same_change(names, rng):
    X, Y = (wells(rng, rng.integers(4, 8, 30)).assign(arm=arm) for arm in (0, 1))
    table = pd.concat([X, Y], ignore_index=True)
    table = table.assign(glow=table["glow"] + 3 * table["arm"], age=rng.normal(size=len(table)))
    table = table.assign(plate=table["well"] > 0.5, weight=rng.uniform(1, 3, len(table)))
    named = {"weights": "weight", "strata": "plate", "clusters": "well", "given": "age"}
    table = table[["size", "glow", "arm", *(named[name] for name in names if name in named)]]
    options = {name: (named | {"block_length": 6})[name] for name in names}
    rows, arm = table.drop(columns="arm"), table["arm"]
    X, Y = rows[arm == 0], rows[arm == 1]
    tables = [
        bk.mmd_test(X, Y, **options, **FEW).by_column(),
        bk.k_sample_test(table, "arm", **options, **FEW).by_column(),
        bk.hsic_test(rows, arm, **options, **FEW).by_column(of="X"),
        bk.mmd(X, Y, **options).by_column(**FEW),
        bk.hsic(rows, arm, **options).by_column(of="X", **FEW),
    ]
    for found in tables:
        assert list(found)[:7] == list(tables[0])
        assert found.index.tolist() == ["glow", "size"] and found["change"].iloc[0] == "higher"


def test_gaps_are_named_alike_by_the_test_and_the_effect(rng):
    X, Y = (pd.DataFrame(each, columns=["a", "b"]) for each in rng.normal(size=(2, 150, 2)))
    Y.loc[:59, "b"] = np.nan
    for result in (bk.mmd_test(X, Y, missing="keep"), bk.mmd(X, Y, missing="keep")):
        assert result.by_column().loc["b", ["cause", "change"]].tolist() == ["gaps", "more gaps"]


def test_too_many_permutations_are_refused_before_any_is_drawn(rng):
    x, y, z = rng.normal(size=(3, 200))
    for options in ({}, {"given": z}, {"weights": np.exp(z)}):
        with pytest.raises(bk.InputError, match="permutations is too large"):
            bk.hsic_test(x, y, permutations=10**8, **options)
