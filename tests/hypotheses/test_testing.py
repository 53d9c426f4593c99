import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import cdist

import bayeskme as bk
from bayeskme.compute import tiles

G = bk.kernels.Gaussian


def gram(x, y):
    return np.exp(-cdist(np.c_[x], np.c_[y], "sqeuclidean") / 2)


def brute_mmd(x, y):
    within = sum((gram(s, s).sum() - len(s)) / (len(s) * (len(s) - 1)) for s in (x, y))
    return within - 2 * gram(x, y).mean()


def brute_hsic(x, y):
    K, L = gram(x, x), gram(y, y)
    i, j, q, r = np.array(list(itertools.permutations(range(len(x)), 4))).T
    return np.mean(K[i, j] * (L[i, j] + L[q, r] - 2 * L[i, q]))


def test_the_exact_mmd_test_is_scipys_on_a_brute_force_statistic(rng):
    x, y = rng.normal(size=6), rng.normal(1, size=3)
    test = bk.mmd_test(x, y, kernel=G(1))
    theirs = stats.permutation_test((x, y), brute_mmd, alternative="greater")
    assert test.exact and test.pvalue == pytest.approx(theirs.pvalue)
    assert test.statistic == pytest.approx(theirs.statistic, abs=1e-12)
    assert_allclose(np.sort(test.null), np.sort(theirs.null_distribution), atol=1e-12)


def test_the_exact_hsic_test_enumerates_a_brute_force_statistic(rng):
    x, y = rng.normal(size=5), np.array([0, 1, 1, 2.5, 3])
    null = np.array([brute_hsic(x, np.array(order)) for order in itertools.permutations(y)])
    for test in (bk.hsic_test(*pair, kernel_x=G(1), kernel_y=G(1)) for pair in ((x, y), (y, x))):
        assert test.exact and test.statistic == pytest.approx(null[0], abs=1e-12)
        assert_allclose(np.sort(test.null), np.sort(null), atol=1e-12)
        assert test.pvalue == np.mean(null >= null[0] - 1e-12)


@pytest.mark.parametrize("kernel", [None, G(1), G(), [G(0.5), G(2)]])
def test_known_p_values(kernel, rng):
    far = bk.mmd_test(rng.random(20), rng.random(20) + 50, kernel=kernel, permutations=199)
    assert far.pvalue == 1 / 200 and len(far.null) == 199 and "least possible" in repr(far)
    assert bk.mmd_test([3] * 5, [3] * 5, kernel=kernel).pvalue == 1
    few = bk.mmd_test([0, 0.1, 0.2], [9, 9.1, 9.2], kernel=kernel)
    assert few.exact and len(few.null) == 20 and few.pvalue == 0.1


def test_rounding_does_not_break_ties():
    x, y = [0.1] * 9 + [0.7] * 3, [0.1] * 4 + [0.7] * 8
    test = bk.mmd_test(x, y, permutations=9999)
    assert len(np.unique(test.null)) <= 6
    assert test.pvalue == pytest.approx(stats.fisher_exact([[9, 3], [4, 8]]).pvalue, abs=0.01)
    paired = bk.hsic_test(x + y, ["x"] * 12 + ["y"] * 12, permutations=1999)
    assert len(np.unique(paired.null)) <= 6
    assert paired.pvalue == pytest.approx(test.pvalue, abs=0.025)


@pytest.mark.parametrize("constant", [[0.3] * 15, ["a"] * 15])
def test_a_constant_variable_is_independent_of_anything(X, constant):
    for pair in ((X, constant), (constant, X)):
        test = bk.hsic_test(*pair, permutations=19)
        assert test.pvalue == 1 and not test.unbiased.any()
        effect = bk.hsic(*pair)
        assert effect.estimate == effect.unbiased == effect.plugin == effect.normalized == 0
        assert effect.interval() == (0, 0)


def test_the_default_has_exactly_the_right_level_over_all_splits(rng):
    rows = rng.normal(size=8)
    splits = [np.isin(range(8), chosen) for chosen in itertools.combinations(range(8), 3)]
    found = np.sort([bk.mmd_test(rows[split], rows[~split]).pvalue for split in splits])
    assert_allclose(found, np.arange(1, 57) / 56)


def test_the_level_holds_for_300_rows_against_20(rng):
    found = [
        bk.mmd_test(rng.normal(size=300), rng.normal(size=20), kernel=G(1), permutations=19).pvalue
        for _ in range(60)
    ]
    assert stats.kstest(np.array(found) - 0.025, "uniform").pvalue > 0.01


def test_the_default_sees_fine_structure_that_the_median_misses(rng):
    x = 10 * rng.integers(6, size=32) + rng.normal(0, 0.1, 32)
    test = bk.mmd_test(x, x + 2)
    assert test.pvalue < 0.01 and bk.mmd_test(x, x + 2, kernel=G()).pvalue > 0.2
    assert test.kernel.bandwidth < test.kernels[0].bandwidth / 4
    assert test.table["adjusted_pvalue"].min() == test.pvalue
    assert (test.table["adjusted_pvalue"] >= test.table["pvalue"]).all()
    angle = rng.uniform(0, 8 * np.pi, 64)
    wave = bk.hsic_test(angle, np.sin(angle), permutations=199)
    assert wave.pvalue <= 0.01 and len(wave.kernels) == len(wave.table)
    again = bk.hsic(angle, np.sin(angle), kernel_x=wave.kernel_x, kernel_y=wave.kernel_y)
    assert np.isclose(wave.unbiased, again.unbiased).any()


def test_any_tile_size_gives_the_same_result(rng, monkeypatch):
    x, y = rng.normal(size=(2, 150))

    def results():
        mmd, hsic = bk.mmd(x, y[:70], kernel=G(1)), bk.hsic(x, y, kernel_x=G(1), kernel_y=G(1))
        return np.r_[
            bk.mmd_test(x, y[:70], kernel=G(1), permutations=9).null,
            bk.hsic_test(x, y, kernel_x=G(1), kernel_y=G(1), permutations=9).null,
            [mmd.unbiased, *mmd.interval(), hsic.unbiased, *hsic.interval()],
        ]

    whole = results()
    monkeypatch.setattr(tiles, "TILE_SIZES", (64,))
    assert_allclose(results(), whole, rtol=1e-7)
    assert whole[18] == pytest.approx(brute_mmd(x, y[:70]), abs=1e-12)


def test_the_form_units_and_origin_of_the_data_do_not_matter(X, rng):
    Y = rng.normal(size=(15, 2))
    for call in (bk.mmd_test, bk.hsic_test):
        expected = call(X, Y, permutations=49)
        moved = call(X * [1000, 1] + [1.7e12, 0], Y * [1000, 1] + [1.7e12, 0], permutations=49)
        assert_allclose(moved.unbiased, expected.unbiased, atol=1e-6)
        assert moved.pvalue == call(X.tolist(), pd.DataFrame(Y), permutations=49).pvalue
        assert not np.array_equal(call(X, Y, permutations=49, seed=1).null, expected.null)


def test_frames_are_matched_by_name_and_categories_by_value(penguins):
    first, second = penguins[:15], penguins[15:]
    recoded = second.astype({"sex": pd.CategoricalDtype(["male", "female"])}).iloc[:, ::-1]
    assert_array_equal(bk.mmd_test(first, recoded).null, bk.mmd_test(first, second).null)
    with pytest.raises(bk.InputError, match="Y lacks the columns.*sex"):
        bk.mmd_test(first, second.drop(columns="sex"))


def test_objects_are_tested_with_a_custom_kernel():
    kernel = bk.kernels.Custom(lambda a, b: len(set(a) & set(b)))
    assert bk.mmd_test(["ab", "abc", "ba"], ["xy", "yx", "xyz"], kernel=kernel).pvalue == 0.1


@pytest.mark.parametrize("call", [bk.mmd_test, bk.hsic_test])
def test_a_result_saves_pickles_and_plots(call, X, tmp_path):
    test = call(X, X**2, permutations=49)
    test.save(tmp_path / "test.bkme")
    for copy in (bk.load(tmp_path / "test.bkme"), pickle.loads(pickle.dumps(test))):
        assert repr(copy) == repr(test) and copy.kernels == test.kernels
        assert_array_equal(copy.null, test.null)
    assert test.plot().lines[0].get_xdata()[0] == test.statistic
    with pytest.raises(ValueError, match="read-only"):
        test.scores[0] = 0


@pytest.mark.parametrize("call", [bk.mmd_test, bk.hsic_test, bk.mmd, bk.hsic])
def test_bad_rows_are_refused_by_every_call(call, X):
    with pytest.raises(bk.InputError, match="Y: column 1 .* row 3"):
        call(X, np.where(np.arange(30).reshape(15, 2) == 7, np.nan, X))
    with pytest.raises(bk.InputError, match="X has no rows"):
        call([], X)
    with pytest.raises(bk.InputError, match="X has 1 row.* at least [24]"):
        call([1.0], [2.0])
    with pytest.raises(bk.InputError, match="1,5"):
        call(pd.DataFrame({"a": [1, 2, 3, 4]}), pd.DataFrame({"a": ["1,5", "2", "3", "4"]}))
    name = "kernel" if "mmd" in call.__name__ else "kernel_y"
    for bandwidth, words in ((1e-9, "identity"), (1e9, "all ones")):
        with pytest.warns(bk.BayesKMEWarning, match=f"{name}'s .*{words}"):
            assert "nan" not in repr(call(X, X + 1, **{name: G(bandwidth)}))


@pytest.mark.parametrize("call", [bk.hsic_test, bk.hsic])
def test_rows_that_may_not_be_paired_are_refused(call, X):
    with pytest.raises(bk.InputError, match="15 rows and Y has 14"):
        call(X, X[1:])
    with pytest.raises(bk.InputError, match="another index"):
        call(pd.DataFrame(X), pd.DataFrame(X)[::-1])


def test_bad_options_and_oversized_jobs_are_refused(X):
    for options in ({"permutations": 0}, {"kernel": []}, {"kernel": "rbf"}, {"block_length": 2.5}):
        with pytest.raises(bk.InputError, match=f"^{next(iter(options))} is"):
            bk.mmd_test(X, X, **options)
    rows = np.arange(120_000.0)
    for call, options in ((bk.mmd_test, {"kernel": G(1)}), (bk.hsic_test, {"kernel_x": G(1)})):
        with pytest.raises(bk.InputError, match="limit is.*rank=256, or give no kernel"):
            call(rows, rows, **options)
