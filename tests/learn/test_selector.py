import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.datasets import load_diabetes
from sklearn.utils.estimator_checks import check_estimator

import bayeskme as bk
from bayeskme.learn import HSICSelector


def test_it_passes_scikit_learns_checks():
    results = check_estimator(HSICSelector(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 30


def test_backward_elimination_finds_xor_among_noise_and_constants(rng):
    X = np.c_[rng.normal(size=(200, 22)), np.ones((200, 2))]
    selector = HSICSelector(2).fit(X, X[:, 5] * X[:, 17] > 0)
    assert selector.get_support(indices=True).tolist() == [5, 17]
    assert sorted(selector.ranking_) == [1, *range(1, 24)] and selector.ranking_[22:].min() == 22


@pytest.mark.parametrize("direction", ["backward", "forward"])
def test_a_mixed_frame_keeps_its_names_whatever_its_units(direction, rng):
    frame = pd.DataFrame(rng.normal(size=(100, 3)) * [1e6, 1e-6, 1], columns=["a", "größe", "c"])
    frame["kind"], frame["other"] = rng.choice(["u", "v", "w"], (2, 100))
    y = 1e6 * frame["größe"] + 3 * (frame["kind"] == "v")
    selector = HSICSelector(2, direction=direction).set_output(transform="pandas")
    pd.testing.assert_frame_equal(selector.fit_transform(frame, y), frame[["größe", "kind"]])
    assert clone(selector).fit(frame, y).get_feature_names_out().tolist() == ["größe", "kind"]


@pytest.mark.parametrize("estimator", ["empirical_bayes", "empirical", "james_stein", "rkme"])
def test_the_score_is_that_of_hsic_on_the_kept_columns(estimator, rng):
    X = rng.normal(size=(40, 3))
    y = X[:, 0] + X[:, 2]
    selector = HSICSelector(2, estimator=estimator).fit(X, y)
    kernel = bk.kernels.Gaussian(X[:, [0, 2]].std(axis=0))
    expected = bk.hsic(X[:, [0, 2]], y, kernel_x=kernel, estimator=estimator)
    assert selector.hsic_ == pytest.approx(expected.estimate, rel=1e-4)


def test_whole_numbers_are_classes_only_if_they_are_few():
    X, y = (part[:60] for part in load_diabetes(return_X_y=True))
    assert isinstance(HSICSelector(9).fit(X, y).kernel_y_, bk.kernels.Gaussian)
    assert HSICSelector(9).fit(X, y // 100).kernel_y_ == bk.kernels.Delta()
    assert HSICSelector(9, kernel_y=bk.kernels.Gaussian()).fit(X, y // 100).kernel_y_.bandwidth == 1


@pytest.mark.parametrize(
    "options", [{"n_features": 3}, {"n_features": 0.5}, {"direction": "up"}, {"step": 2}]
)
def test_bad_options_are_refused(options, X):
    with pytest.raises(bk.InputError, match=f"^{next(iter(options))} is"):
        HSICSelector(**options).fit(X, X[:, 0])


def test_bad_data_is_refused(X):
    for rows, y, words in (
        (X, np.ones(15), "one class"),
        (X, X[1:, 0], "y has 14"),
        (X[:, 0], X[:, 1], "dense table"),
        (np.ma.masked_less(X, -2), X[:, 0], "column 0.*row 6"),
    ):
        with pytest.raises(bk.InputError, match=words):
            HSICSelector().fit(rows, y)


def test_a_low_rank_finds_xor_and_about_the_exact_score(rng):
    X = pd.DataFrame(rng.normal(size=(400, 8))).add_prefix("x")
    X["x1"] = np.where(X["x1"] > 0, "u", "v")
    y = (X["x1"] == "u") == (X["x5"] > 0)
    exact, low = (HSICSelector(2, rank=rank).fit(X, y) for rank in (None, 256))
    assert low.get_feature_names_out().tolist() == ["x1", "x5"]
    assert low.hsic_ == pytest.approx(exact.hsic_, rel=0.25)
    with pytest.raises(bk.InputError, match="cannot be combined with rank"):
        HSICSelector(rank=16, estimator="rkme").fit(X, y)


def test_too_many_rows_for_an_exact_search_get_random_features(rng):
    X = rng.normal(size=(10_001, 3))
    y = X[:, 0] * X[:, 2] > 0
    selector = HSICSelector(2).fit(X, y)
    assert selector.approximate_ and selector.get_support(indices=True).tolist() == [0, 2]
    assert not HSICSelector(2).fit(X[:50], y[:50]).approximate_


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_with_dates_and_text_give_the_chosen_columns(library, rng):
    days = np.datetime64("2024-01-01", "us") + np.arange(40).astype("timedelta64[D]")
    columns = {"noise": rng.normal(size=40), "day": days, "kind": ["u", "v"] * 20}
    frame = library.DataFrame(columns)
    selector = HSICSelector(2).fit(frame, np.arange(40) + 20.5 * (np.arange(40) % 2))
    assert selector.transform(frame).equals(frame[["day", "kind"]])
    assert selector.transform(frame[["kind", "day", "noise"]]).equals(frame[["day", "kind"]])
    with pytest.raises(bk.InputError, match=r"lacks the columns \['day'\]"):
        selector.transform(frame[["noise", "kind"]])


@pytest.mark.parametrize(
    "build",
    [pd.DataFrame, pl.DataFrame, pa.record_batch, lambda c: pd.DataFrame(c).rename(columns=ord)],
)
def test_reordered_columns_give_the_chosen_ones(build, X):
    selector = HSICSelector(1).fit(build({"a": X[:, 0], "b": X[:, 1]}), X[:, 0])
    swapped = build({"b": X[:, 1], "a": X[:, 0]})
    assert selector.transform(swapped).tolist() == X[:, :1].tolist()
    as_frame = selector.set_output(transform="polars").transform(swapped)
    assert isinstance(as_frame, pl.DataFrame) and as_frame.to_numpy().tolist() == X[:, :1].tolist()


def test_an_arrow_table_with_text_stays_one(X):
    table = pa.table({"kind": ["u", "v", "w"] * 5, "a": X[:, 0]})
    assert HSICSelector(1).fit_transform(table, X[:, 0]).equals(table.select(["a"]))
