import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

import bayeskme as bk
from bayeskme.kernels import Custom, Delta, Gaussian, Linear

GRID = np.linspace(-2.5, 2.5, 21)


def wave(rng, n, frequency=2):
    x = rng.uniform(-3, 3, n)
    return x, np.sin(frequency * x) + 0.3 * rng.normal(size=n)


@pytest.fixture
def by_penguin(penguins):
    return bk.conditional(penguins[["bill_length_mm", "sex"]], penguins[["species", "body_mass_g"]])


def test_delta_kernels_give_the_table_of_conditional_frequencies(rng):
    x = pd.Series(rng.choice(list("abc"), 200, p=[0.7, 0.2, 0.1]))
    y = pd.Series(np.where(rng.random(200) < 0.5, x, rng.choice(list("abcd"), 200)))
    table = pd.crosstab(x, y, normalize="index")
    for penalty in (0, 1e-12):
        cond = bk.conditional(x, y, kernel_x=Delta(), kernel_y=Delta(), penalty=penalty)
        assert_allclose(cond.expect(list("abc")), table, atol=1e-9)
        assert_allclose(cond.at("b")(list("abcd")), table.loc["b"], atol=1e-9)


def test_a_linear_kernel_gives_scikit_learns_ridge_regression(X, rng):
    y, weights = X @ [1.0, -2.0] + 5 + rng.normal(size=15), rng.uniform(0.5, 2, 15)
    cond = bk.conditional(X, y, kernel_x=Linear(), penalty=0.1, weights=weights)
    peer = Ridge(alpha=0.1 * weights.sum()).fit(X, y, sample_weight=weights)
    assert_allclose(cond.expect(X / 2), peer.predict(X / 2), rtol=1e-10)


def test_the_bandwidth_follows_the_function_and_a_given_one_stays(rng):
    slow, fast = (wave(rng, 250, frequency) for frequency in (0.5, 8))
    wide, narrow = bk.conditional(*slow), bk.conditional(*fast, kernel_x=Gaussian())
    assert narrow.kernel_x.bandwidth < wide.kernel_x.bandwidth / 3
    assert np.std(narrow.expect(GRID) - np.sin(8 * GRID)) < 0.17
    assert bk.conditional(*fast, kernel_x=Gaussian(2.0)).kernel_x == Gaussian(2.0)


def test_two_modes_are_kept_apart(rng):
    x = rng.uniform(1, 3, 250)
    cond = bk.conditional(x, x * rng.choice([-1, 1], 250) + 0.1 * rng.normal(size=250))
    assert cond.expect([2.0], np.abs) == pytest.approx(2, abs=0.05)
    assert cond.at(2.0).expect(lambda y: np.abs(y) < 1) == pytest.approx(0, abs=0.03)


@pytest.mark.slow
def test_intervals_cover_the_conditional_mean_and_follow_the_noise(rng):
    covered, widths = [], []
    for _ in range(25):
        x = rng.uniform(-3, 3, 120)
        y = np.sin(x) + (0.1 + 0.2 * np.abs(x)) * rng.normal(size=120)
        lower, upper = bk.conditional(x, y).interval(GRID)
        covered.append((lower < np.sin(GRID)) & (np.sin(GRID) < upper))
        widths.append(upper - lower)
    assert 0.85 <= np.mean(covered) <= 0.97
    assert np.mean(widths, axis=0)[0] > 1.5 * np.mean(widths, axis=0)[10]


@pytest.mark.parametrize("slope", [0, 1])
def test_far_from_the_data_there_is_a_warning_and_a_wide_interval(rng, slope):
    x = rng.normal(size=200)
    y = 100 + slope * x + rng.normal(size=200)
    cond = bk.conditional(x, y)
    with pytest.warns(bk.BayesKMEWarning, match="far from all the data in 2 of 3 rows"):
        lower, upper = cond.interval([0, 9, 1e6])
    assert (upper - lower)[0] < 0.6 and (upper - lower)[1:].min() > 3 * y.std()
    with pytest.warns(bk.BayesKMEWarning, match="row is far"):
        assert cond.at(1e6).expect() == pytest.approx((lower[2] + upper[2]) / 2)


def test_an_unseen_category_warns_under_delta():
    cond = bk.conditional(list("aabb"), [1.0, 2, 3, 4], kernel_x=Delta())
    with pytest.warns(bk.BayesKMEWarning, match="far"):
        assert cond.at("c").expect() == pytest.approx(2.5)


def test_order_units_and_offsets_change_nothing(rng):
    x, y = wave(rng, 60)
    X = np.column_stack([x, rng.normal(size=60)])
    expected = bk.conditional(X, y).interval(X[:5])
    order, units = rng.permutation(60), np.array([1000, 1])
    assert_allclose(bk.conditional(X[order], y[order]).interval(X[:5]), expected, atol=1e-6)
    found = bk.conditional(X * units + 1e7, y * 1e3 + 1.7e12).interval(X[:5] * units + 1e7)
    assert_allclose((np.array(found) - 1.7e12) / 1e3, expected, atol=1e-5)


def test_a_row_may_come_in_any_form(by_penguin, penguins):
    rows = penguins[["sex", "bill_length_mm"]]
    cells = rows.iloc[0].to_dict()
    expected = by_penguin.expect(rows)
    assert expected.index.equals(rows.index) and "species=Adelie" in expected
    forms = [rows.iloc[0], rows.iloc[[0]], cells, list(cells.values())[::-1], pl.DataFrame([cells])]
    for row in forms:
        assert_allclose(by_penguin.at(row).expect(), expected.iloc[0])
    with pytest.raises(bk.InputError, match="row has 30 rows"):
        by_penguin.at(rows)
    with pytest.raises(bk.InputError, match=r"lacks the columns \['sex'\]"):
        by_penguin.at({"bill_length_mm": 40.0})


def test_results_have_the_shape_of_what_f_returns(X):
    cond = bk.conditional(X, X**2)
    assert cond.expect(X).shape == (15, 2)
    assert cond.expect(X, lambda y: y[:, :, None] * y[:, None, :]).shape == (15, 2, 2)
    assert_allclose(cond.interval(X, lambda y: np.full(len(y), 7.0)), 7)
    g = bk.Embedding.from_points([[1.0, 1.0]], kernel=cond.kernel_y)
    assert cond.expect(X, g)[3] == pytest.approx(cond.at(X[3]).inner(g))


def test_dates_and_objects_work_on_either_side():
    days = pd.Series(pd.date_range("2024-01-01", periods=30))
    cond = bk.conditional(days, days + pd.Timedelta(days=7))
    assert abs(cond.expect(days)[10] - days[17]) < pd.Timedelta(hours=3)
    assert abs(cond.at(days[10]).expect() - days[17]) < pd.Timedelta(hours=3)
    sets = [{1}, {1, 2}, {2, 3}, {1, 2, 3}, {3}]
    overlap = Custom(lambda a, b: len(a & b))
    cond = bk.conditional(sets, [float(sum(s)) for s in sets], kernel_x=overlap, penalty=0)
    assert cond.at({1, 3}).expect() == pytest.approx(4)


def test_it_saves_pickles_and_prints(by_penguin, penguins, tmp_path):
    rows = penguins[["bill_length_mm", "sex"]]
    by_penguin.save(tmp_path / "cond.bkme")
    for copy in (bk.load(tmp_path / "cond.bkme"), pickle.loads(pickle.dumps(by_penguin))):
        assert_array_equal(copy.interval(rows), by_penguin.interval(rows))
        assert repr(copy) == repr(by_penguin) and "30 rows" in repr(copy)


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        ([1, 2, 3], [1, 2], {}, "X has 3 rows and Y has 2"),
        (pd.Series([1, 2, 3]), pd.Series([1, 2, 3], [2, 1, 0]), {}, "another index"),
        ([1, 2, 3], [1, np.nan, 3], {}, "Y: column 0 has a missing"),
        ([1, 2, 3], [1, 1, 1], {}, "Y has rows that are all equal.*kernel_y="),
        ([1, 2], [1, 2], {}, "at least 3"),
        ([1, 2, 3], [1, 2, 3], {"penalty": -1}, "penalty is -1"),
        ([1, 2, 3], [1, 2, 3], {"kernel_y": "rbf"}, "kernel_y is a str"),
        ([1, 2, 3], [1, 2, 3], {"weights": [1, -1, 1]}, "negative"),
        (np.arange(20_000), np.arange(20_000), {}, "limit for that is 10,000"),
    ],
)
def test_bad_input_is_named(x, y, options, message):
    with pytest.raises(bk.InputError, match=message):
        bk.conditional(x, y, **options)


@pytest.mark.parametrize(("bandwidth", "word"), [(1e-9, "small"), (1e12, "large")])
def test_a_useless_bandwidth_warns_and_stays_finite(X, bandwidth, word):
    with pytest.warns(bk.BayesKMEWarning, match=f"kernel_x's bandwidth is so {word}"):
        cond = bk.conditional(X, X[:, 0], kernel_x=Gaussian(bandwidth))
    assert np.isfinite(cond.interval(X)).all()
