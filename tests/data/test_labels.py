"""A label is its value, in whatever form it comes, and a file gives it back."""

from dataclasses import replace

import pandas as pd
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
