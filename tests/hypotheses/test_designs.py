import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayeskme as bk

K = bk.kernels.Gaussian(1.0)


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


def test_clusters_of_any_size_and_blocks_change_sample_whole(rng):
    rows = rng.normal(size=12)
    uneven, even = np.repeat(range(6), [1, 2, 3, 1, 1, 4]), np.arange(12) // 2
    for unit, options in ((uneven, {"clusters": uneven}), (even, {"block_length": 2})):
        splits = [np.isin(unit, chosen) for chosen in itertools.combinations(range(6), 3)]
        test = bk.mmd_test(rows[:6], rows[6:], kernel=K, **options)
        assert_enumerates(test, [mmd(rows[split], rows[~split]) for split in splits])


def test_hsic_moves_clusters_and_blocks_in_their_order(rng):
    x, y = rng.normal(size=(2, 8))
    expected = [hsic(x, order) for order in itertools.permutations(y.reshape(4, 2))]
    for options in ({"clusters": list("aabbccdd")}, {"block_length": 2}):
        assert_enumerates(bk.hsic_test(x, y, kernel_x=K, kernel_y=K, **options), expected)


def test_a_variable_of_whole_clusters_moves_between_unequal_ones(rng):
    x, y, cluster = rng.normal(size=8), rng.normal(size=4), np.array([0, 1, 1, 2, 2, 2, 3, 3])
    expected = [hsic(x, np.array(order)[cluster]) for order in itertools.permutations(y)]
    for pair in ((x, y[cluster]), (y[cluster], x)):
        assert_enumerates(bk.hsic_test(*pair, kernel_x=K, kernel_y=K, clusters=cluster), expected)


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
        ({"clusters": [0, 1, 2, 3] * 2}, "both samples"),
        ({"clusters": [0, 0, 1, 1, 2, 2, 3, 3], "strata": [0, 1] * 4}, "more than one stratum"),
        ({"clusters": range(8), "block_length": 2}, "both given"),
    ],
)
def test_an_impossible_design_is_refused(options, words):
    with pytest.raises(bk.InputError, match=words):
        bk.mmd_test([1, 2, 3, 4], [5, 6, 7, 8], **options)


def test_a_design_that_cannot_reject_warns():
    with pytest.warns(bk.BayesKMEWarning, match="only 6 arrangements"):
        bk.mmd_test([1, 2, 3, 4], [5, 6, 7, 8], block_length=2)
