"""A label is its value, in whatever form it comes, and a file gives it back."""

import datetime
import fractions
import uuid
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import bayeskme as bk
from bayeskme.data.reading import read

DAYS = pd.Series(pd.date_range("2020", periods=3, tz="UTC").repeat([2, 3, 5]))
TOKYO = DAYS.dt.tz_convert("Asia/Tokyo")


def reopened(result, folder):
    result.save(folder / "result.bkme")
    return bk.load(folder / "result.bkme")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (DAYS, TOKYO),
        (TOKYO, DAYS.dt.tz_localize(None)),
        (DAYS.dt.date, TOKYO),
        (pd.cut(DAYS.dt.day, [0, 1, 5]), pd.cut(DAYS.dt.day, [0.0, 1.0, 5.0])),
        (DAYS.map(lambda day: (day, 1)), TOKYO.map(lambda day: (day, 1.0))),
    ],
)
def test_equal_values_are_one_category(first, second):
    X, Y = first.astype("category"), second.astype("category")
    assert bk.mmd_test(X, Y, permutations=19).pvalue == 1
    assert_allclose(read(X, "X").values, read(Y, "Y").values, rtol=0)


def test_labels_keep_the_codes_that_a_file_gave_them():
    rows = read(TOKYO.astype("category"), "X")
    labels = {code + 1: label for code, label in rows.columns[0].labels.items()}
    stored = replace(
        rows, values=rows.values + 1, columns=(replace(rows.columns[0], labels=labels),)
    )
    old, new = (bk.embed(each) for each in (stored, rows))
    assert_allclose(old(DAYS.astype("category")), new(rows))
    assert old.distance(new) < 1e-6 and new.distance(old) < 1e-6


LABELS = {
    "period": list(pd.period_range("2020-01", periods=2, freq="W")),
    "uuid": [uuid.UUID(int=1), uuid.UUID(int=2)],
    "time": [datetime.time(9), datetime.time(17, 30)],
    "fraction": [fractions.Fraction(1, 3), fractions.Fraction(2, 3)],
    "timestamp": [TOKYO[0], TOKYO[9]],
    "tuple": [(pd.Period("2020Q1"), "a"), (pd.Period("2020Q2"), "a")],
}


@pytest.fixture(scope="module")
def monitor():
    return bk.Monitor(np.sin(np.arange(60)), false_alarm_every=10)


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_labels_of_groups_samples_and_updates_are_saved(labels, monitor, tmp_path):
    rows, by = np.arange(8.0), labels * 4
    groups = reopened(bk.embed_groups(rows, by=by, estimator="empirical"), tmp_path)
    assert groups[labels[1]].expect() == pytest.approx(4)
    test = bk.k_sample_test(rows, by=by, kernel=bk.kernels.Gaussian(1.0), permutations=19)
    assert list(reopened(test, tmp_path).labels) == labels
    batch = pd.Series([3.0, 3.0], index=pd.Index(labels, tupleize_cols=False))
    watched = reopened(monitor.update(batch, label=labels[0]), tmp_path)
    assert watched.history.index.tolist() == labels[:1]
    assert set(watched.top_rows().index) == set(labels)


def test_no_label_keeps_a_monitor_from_being_saved(monitor, tmp_path):
    batch = pd.Series([3.0], index=[tmp_path])
    watched = reopened(monitor.update(batch, label=tmp_path), tmp_path)
    assert watched.history.index.tolist() == watched.top_rows().index.tolist() == [str(tmp_path)]


SIZES = pl.DataFrame(
    {"size": ["mid", "high", "low", "low"] * 2, "x": np.arange(8.0)},
    schema_overrides={"size": pl.Enum(["low", "mid", "high", "huge"])},
)

# An old Polars drops the order in `to_pandas`.
SIZES_IN_PANDAS = pd.DataFrame(SIZES.to_dict(as_series=False)).astype(
    {"size": pd.CategoricalDtype(["low", "mid", "high", "huge"], ordered=True)}
)


@pytest.mark.parametrize("table", [SIZES, SIZES_IN_PANDAS, pa.table(SIZES_IN_PANDAS)])
def test_ordered_categories_keep_their_order(table, tmp_path):
    fit = reopened(bk.embed(table, estimator="empirical"), tmp_path)
    assert fit.to_points()[0]["size"].cat.categories.tolist() == ["low", "mid", "high", "huge"]
    assert fit.expect(lambda rows: rows["size"] >= "mid") == pytest.approx(0.5)
    groups = reopened(bk.embed_groups(table, by="size", estimator="empirical"), tmp_path)
    assert groups.expect().index.tolist() == ["low", "mid", "high"]
    assert fit.expect().index.tolist() == ["size=low", "size=mid", "size=high", "x"]
    ticks = fit.plot(column="size").get_xticklabels()
    assert [tick.get_text() for tick in ticks] == ["low", "mid", "high"]
