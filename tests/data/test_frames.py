import datetime
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import bayeskme as bk
from bayeskme.kernels import Delta, Gaussian


def test_columns_are_matched_by_name(penguins):
    post, reversed_columns = bk.embed(penguins), penguins.iloc[:, ::-1]
    assert_allclose(post(reversed_columns), post(penguins))
    assert_allclose(post.kernel(penguins, reversed_columns), post.kernel(reversed_columns))
    assert bk.embed(reversed_columns).distance(post) < 1e-6
    assert bk.kernels.choose(penguins, reversed_columns) == bk.kernels.choose(penguins, penguins)


def test_a_bandwidth_for_each_column_follows_the_names(X):
    frame = pd.DataFrame(X, columns=["b", "a"])
    first = bk.embed(frame, kernel=Gaussian([1, 3]))
    assert bk.embed(frame[["a", "b"]], kernel=first.kernel).distance(first) < 1e-6
    assert_allclose(first.kernel(X), Gaussian([1, 3])(X))


def test_a_missing_or_extra_column_is_named(penguins):
    post = bk.embed(penguins)
    with pytest.raises(bk.InputError, match=r"lacks the columns \['sex'\]"):
        post(penguins.drop(columns="sex"))
    with pytest.raises(bk.InputError, match=r"extra columns \['nest'\]"):
        post(penguins.assign(nest=1))
    with pytest.raises(bk.InputError, match="kernel reads the column 'sex'"):
        bk.embed(penguins.drop(columns="sex"), kernel=post.kernel)


def test_polars_and_pandas_agree_on_every_kind():
    start = datetime.datetime(2020, 1, 1)
    columns = {
        "x": [0.5, 1.5, 2.0, 4.0, 3.0],
        "text": ["a", "b", "a", "c", "b"],
        "flag": [True, False, True, True, False],
        "when": [start + datetime.timedelta(days=day) for day in (0, 3, 4, 9, 20)],
        "day": [datetime.date(2021, month, 1) for month in (1, 2, 3, 5, 8)],
        "span": [datetime.timedelta(hours=hours) for hours in (1, 2, 3, 5, 8)],
    }
    ours, theirs = pd.DataFrame(columns), pl.DataFrame(columns)
    post = bk.embed(theirs.with_columns(pl.col("text").cast(pl.Categorical)))
    kinds = ["number", "category", "boolean", "date", "date", "duration"]
    assert post.columns == dict(zip(columns, kinds, strict=True))
    assert post.distance(bk.embed(ours)) < 1e-7
    assert_allclose(post(ours), post(theirs))


@pytest.mark.parametrize("cells", [[1, None], [1.5, None], ["a", None], [True, None]])
@pytest.mark.parametrize("build", [pl.DataFrame, lambda c: pd.DataFrame(c).convert_dtypes()])
def test_nullable_gaps_are_found(build, cells):
    with pytest.raises(bk.InputError, match="column 'c' has a missing .* row 1"):
        bk.embed(build({"c": cells}))


def test_categories_match_by_value_and_unseen_ones_are_unlike_all():
    def coded(order):
        return pd.DataFrame({"c": pd.Categorical(list("aabc"), categories=list(order))})

    embedding = bk.embed(coded("abc"), kernel=Delta(), estimator="empirical")
    assert_allclose(embedding(coded("cbaz")), [0.5, 0.5, 0.25, 0.25])
    assert_allclose(embedding(pd.DataFrame({"c": ["new", "a"]})), [0, 0.5])


def test_numbered_categories_match_plain_numbers():
    frame = pd.DataFrame({"c": pd.Categorical([4, 4, 6, 8])})
    embedding = bk.embed(frame, kernel=Delta(), estimator="empirical")
    assert_allclose(embedding(pd.DataFrame({"c": [4, 6, 5]})), [0.5, 0.25, 0])


def test_dates_are_one_scale_whatever_their_zone_or_unit():
    naive = pd.Series(pd.to_datetime(["2020-01-01", "2020-03-29", "2020-07-01", "2021-01-01"]))
    aware = naive.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    post = bk.embed(aware.to_frame("t"), estimator="empirical")
    for same in (naive, naive.dt.as_unit("s"), naive.dt.as_unit("ns"), naive.dt.date):
        assert_allclose(post(same.to_frame("t")), post(aware.to_frame("t")))
    assert post.expect()["t"] == aware.mean()
    assert post.to_points()[0]["t"].tolist() == aware.tolist()
    hours = pd.to_timedelta([0, 1], unit="h")
    assert Gaussian(3600)(hours)[0, 1] == pytest.approx(np.exp(-0.5))


def test_a_column_that_changes_kind_is_refused(penguins):
    post = bk.embed(penguins)
    with pytest.raises(bk.InputError, match="'sex' holds number values"):
        post(penguins.assign(sex=1))
    with pytest.raises(bk.InputError, match="'year' holds date values"):
        post(penguins.assign(year=pd.Timestamp("2008")))


@pytest.mark.parametrize(
    ("cells", "culprit"),
    [
        (["1,5", "2,5", "3"], "1,5"),
        (["900", "1 200", "1 300"], "1 200"),
        (["3%", "4%", "3%"], "3%"),
        (["1.5", "n/a", "2"], "n/a"),
        ([1.5, "n/a", 2], "n/a"),
        (["1.5", "mass", "2"], "mass"),
        (["3 kg", "4 kg", "3 kg"], "3 kg"),
        (["1", "2", "1"], "1"),
    ],
)
def test_numbers_as_text_are_never_silently_categories(cells, culprit):
    frame = pd.DataFrame({"mass": cells, "x": [1.0, 2.0, 4.0]})
    with pytest.raises(bk.InputError, match=f"column 'mass' .*'{culprit}'.*astype..category"):
        bk.embed(frame)
    assert bk.embed(frame.astype({"mass": "category"})).columns["mass"] == "category"


def test_categories_that_differ_in_case_or_spaces_warn():
    with pytest.warns(bk.BayesKMEWarning, match=r"\['Male', 'male', 'male '\]") as caught:
        bk.embed(pd.DataFrame({"sex": ["male", "Male", "male ", "female", "female"]}))
    assert caught[0].filename == __file__


def test_new_rows_in_another_case_warn(penguins):
    with pytest.warns(bk.BayesKMEWarning, match="'MALE', 'male'"):
        bk.embed(penguins)(penguins.assign(sex="MALE"))


def test_an_identifier_column_warns(penguins):
    with pytest.warns(bk.BayesKMEWarning, match="'tag' looks like an identifier"):
        bk.embed(penguins.assign(tag=[f"bird-{i}" for i in range(30)]))


def test_repeated_column_names_are_refused(X):
    with pytest.raises(bk.InputError, match="repeats the column names"):
        bk.embed(pd.DataFrame(X, columns=["a", "a"]))


def csv(frame, **options):
    return frame.to_csv(index=False, **options)


def reread(text):
    return pd.read_csv(io.StringIO(text))


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda f: csv(f, sep=";"), "sep=';'"),
        (
            lambda f: csv(f.assign(bill_depth_mm=1.5, bill_length_mm=2.5), sep=";", decimal=","),
            "sep=';'",
        ),
        (lambda f: csv(f, sep="\t"), "separated by"),
        (lambda f: csv(f, decimal=","), "'bill_length_mm' holds numbers as text"),
        (lambda f: "Penguins\n" + csv(f), "skiprows"),
        (lambda f: "Penguins\n" + csv(f.drop(columns="year")), "skiprows"),
        (lambda f: "sep=,\n" + csv(f), "skiprows=1"),
        (lambda f: "Penguins,,,,,,,\n" + csv(f), "skiprows"),
        (lambda f: csv(f) + ",,,,,,,\n", "whole row is empty"),
        (lambda f: csv(f) + csv(f), "header is repeated"),
    ],
)
def test_a_misread_file_gets_its_cause(penguins, save, message):
    with pytest.raises(bk.InputError, match=message):
        bk.embed(reread(save(penguins)))


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%c"],
)
def test_dates_as_text_are_never_silently_categories(penguins, spelling):
    dates = pd.to_datetime(penguins["year"].astype(str) + "-11-09").dt.strftime(spelling)
    with pytest.raises(bk.InputError, match="'year' holds dates .*to_datetime"):
        bk.embed(reread(csv(penguins.assign(year=dates))))


@pytest.mark.parametrize(
    "save", [lambda f: csv(f).upper(), lambda f: csv(f).replace("\n", "\r\n\r\n")]
)
def test_letter_case_and_blank_lines_give_the_clean_result(penguins, save):
    frame = reread(save(penguins))
    assert_allclose(bk.embed(frame)(frame), bk.embed(penguins)(penguins), rtol=1e-7)


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda f: f.to_csv(), "index_col=0"),
        (lambda f: csv(f, header=False), "header=None"),
        (lambda f: csv(f).replace("female", "?", 1), "may mark a gap"),
    ],
)
def test_a_doubtful_file_warns(penguins, save, message):
    with pytest.warns(bk.BayesKMEWarning, match=message):
        bk.embed(reread(save(penguins)))


def test_rows_that_a_spreadsheet_adds_are_named_when_gaps_are_kept(penguins):
    totals = penguins.select_dtypes("number").sum().to_frame().T.assign(species="Total")
    with pytest.warns(bk.BayesKMEWarning, match="last row holds the sums"):
        bk.kernels.choose(pd.concat([penguins, totals]), missing="keep")
    with pytest.warns(bk.BayesKMEWarning, match="row 30 is wholly empty"):
        bk.kernels.choose(reread(csv(penguins) + ",,,,,,,\n"), missing="keep")


@pytest.mark.parametrize(
    "twin",
    ["Cafe\u0301", "Ｃａｆé", "Café.", "Ca\u200bfé", "<b>Café</b>", "**Café**", "\x1b[1mCafé"],
)
def test_categories_that_only_look_alike_are_named(twin):
    with pytest.warns(bk.BayesKMEWarning, match="Café.*merge"):
        bk.embed(pd.DataFrame({"place": ["Café", twin, "Bar"] * 3}))


def test_signs_that_carry_meaning_keep_categories_apart():
    grades = ["A", "A+", "A-", "A*", "C", "C++", "5", "<5"]
    assert len(bk.embed(pd.DataFrame({"grade": pd.Categorical(grades * 2)})).expect()) == 8


def test_dates_packed_into_integers_are_named_until_they_are_floats():
    days = pd.DataFrame({"day": [20240129, 20240130, 20240131, 20240201, 20240202]})
    with pytest.warns(bk.BayesKMEWarning, match="'day' looks like dates"):
        bk.embed(days)
    bk.embed(days.astype(float))
    bk.embed(days + 50)


@pytest.mark.parametrize(
    "levels",
    [
        ["<=50K", ">50K"],
        ["0", "1", "2", "3+"],
        ["<5", "5-10", ">10"],
        ["2", "4", "more"],
        ["1", "2", "3 or more"],
        ["≤0.5", "1", "2", "≥4"],
    ],
)
@pytest.mark.parametrize("repeats", [1, 5])
def test_the_steps_of_a_scale_are_categories(levels, repeats):
    shares = bk.embed(levels * repeats, estimator="empirical").expect()
    assert shares.to_dict() == pytest.approx(dict.fromkeys(levels, 1 / len(levels)))


@pytest.mark.parametrize(
    "cells",
    [["<0.1", "0.4", "1.3", "0.7"], [*map(str, range(18, 90)), "90+"] * 3, ["1e-3", "2e+3"] * 5],
)
def test_measurements_with_a_limit_are_still_numbers_as_text(cells):
    with pytest.raises(bk.InputError, match="numbers as text"):
        bk.embed(cells)


@pytest.mark.parametrize(
    "cells",
    [
        [datetime.date(1, 1, 1), datetime.date(2020, 1, 1), datetime.date(9999, 12, 31)],
        [datetime.datetime(2020, 1, 1), datetime.datetime(2021, 1, 1), datetime.datetime.max],
        [datetime.timedelta(days=days) for days in (1, 2, 200_000)],
    ],
)
@pytest.mark.parametrize("build", [list, pl.Series])
def test_times_beyond_the_range_of_nanoseconds_are_read(build, cells):
    rows = bk.embed(build(cells), estimator="empirical").to_points()[0]
    assert (rows == np.array(cells, dtype=rows.dtype)).all()


def test_a_period_is_its_first_moment_in_any_year():
    periods = [pd.Period(month, "M") for month in ("2020-03", "9999-12")]
    starts = [datetime.date(2020, 3, 1), datetime.date(9999, 12, 1)]
    assert_allclose(Gaussian(1.0)(periods, starts), np.eye(2))


def test_the_last_date_can_be_plotted():
    days = [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1), datetime.date.max]
    bk.embed(days, estimator="empirical").plot().figure.canvas.draw()


ODD_NAMES = [[0.5, 1.5], [("a", 1), ("a", 2)]]


@pytest.mark.parametrize("names", ODD_NAMES)
def test_a_float_or_a_tuple_names_the_column_of_labels(names, rng):
    frame = pd.DataFrame(np.c_[rng.normal(size=60), np.arange(60) // 3], columns=pd.Index(names))
    monitor = bk.Monitor(frame, by=names[1], false_alarm_every=10)
    assert monitor.update(frame[-3:]).history.index.tolist() == [19]
    groups = bk.embed_groups(frame[:9], by=names[1], estimator="empirical")
    assert groups.embed(frame[:3]).distance(groups[0]) < 1e-6


@pytest.mark.parametrize("names", ODD_NAMES)
def test_a_float_or_a_tuple_names_a_column_of_a_result(names, X):
    frame = pd.DataFrame(X, columns=pd.Index(names))
    fit = bk.embed(frame, estimator="empirical")
    assert_allclose(fit.to_jax()(frame.iloc[:, ::-1]), fit(frame), rtol=1e-5)
    assert fit.plot(column=names[1]).get_xlabel().startswith(str(names[1]))
    groups = bk.embed_groups(frame, by=np.arange(15) % 3, estimator="empirical")
    assert groups.expect(names[1]).equals(groups.expect(str(names[1])))


def test_an_html_entity_does_not_hide_a_twin():
    with pytest.warns(bk.BayesKMEWarning, match="Oslo.*merge"):
        bk.kernels.choose(["Oslo", "<b>Oslo</b>&nbsp;", "Bonn"] * 2)


def test_amounts_that_look_like_years_are_not_called_dates():
    with pytest.raises(bk.InputError, match="numbers as text; see '#DIV/0!'"):
        bk.embed(["1911.55", "2383.35", "#DIV/0!", "2010.12"])
