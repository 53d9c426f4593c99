import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import bayeskme as bk
from bayeskme.monitoring.baseline import Baseline, Window


def orders(rng, rows):
    return pd.DataFrame(
        {
            "price $a$": rng.lognormal(size=rows),
            "age": np.where(rng.random(rows) < 0.05, np.nan, rng.normal(40, 10, size=rows)),
            "shop": rng.choice(["north", "south", "web"], size=rows),
            "fee": np.full(rows, 0.1),
        }
    )


@pytest.fixture(scope="module")
def monitor():
    reference = orders(np.random.default_rng(1), 400)
    return bk.Monitor(reference, false_alarm_every=100, missing="keep", history_length=30)


def fed(monitor, batches):
    for batch in batches:
        monitor = monitor.update(batch)
    return monitor


@pytest.mark.parametrize("correlation", [0, 0.6])
def test_a_window_is_a_fading_sum_in_its_own_deviations(correlation, rng):
    zero, sizes, decay = np.zeros(1), np.array([4, 9, 2, 30]), 0.7
    baseline = Baseline(zero, zero + 1, zero + 0.2, zero, zero, zero, 100, 20, zero + correlation)
    deviations, window = rng.normal(size=4), Window.empty()
    for deviation, size in zip(deviations, sizes, strict=True):
        window = window.followed_by(zero + deviation, size, baseline, decay)
    spreads, steps = np.sqrt(0.2 + 1 / sizes), np.arange(4)
    covariance = np.outer(spreads, spreads) * correlation ** np.abs(steps[:, None] - steps)
    weights = decay ** steps[::-1] / spreads**2
    expected = (weights @ deviations) ** 2 / (weights @ covariance @ weights)
    assert_allclose(window.squared_scores(baseline), expected)


def alarms_in(monitor, batches):
    alarms = 0
    for batch in batches:
        monitor = monitor.update(batch)
        if monitor.alarm:
            alarms, monitor = alarms + 1, monitor.reset()
    return alarms


def periods(rng, levels, labels, rows=40):
    return [
        pd.DataFrame({"x": rng.normal(level, size=rows), "when": label})
        for level, label in zip(levels, labels, strict=True)
    ]


def test_a_hundred_shops_are_no_drift(rng):
    shops = [
        pd.DataFrame({"shop": own.astype(str)}).radd("s")
        for own in rng.integers(100, size=(105, 100))
    ]
    assert alarms_in(bk.Monitor(pd.concat(shops[:5])), shops[5:]) <= 2


def test_a_new_shop_that_takes_over_the_rare_ones_is_named_at_once(rng):
    chances = 1 / np.arange(1, 201)
    rank = rng.choice(200, 2100, p=chances / chances.sum())
    table = pd.DataFrame({"shop": [f"shop {each}" for each in rank]})
    drifted = bk.Monitor(table[:2000]).update(table[2000:].mask(rank[2000:, None] >= 40, "new"))
    assert drifted.alarm and drifted.by_column()["change"].item() == "more new"


@pytest.mark.slow
def test_days_that_persist_are_no_drift(rng):
    levels = signal.lfilter([0.3], [1, -0.7], rng.normal(size=350))
    days = periods(rng, levels, range(350))
    monitor = bk.Monitor(pd.concat(days[:150]), by="when")
    assert alarms_in(monitor, days[150:]) <= 3 and "autocorrelation" in repr(monitor)
    assert fed(monitor, periods(rng, [3] * 6, range(150, 156))).alarm


def test_a_season_is_expected_and_summer_in_winter_is_not(rng):
    weeks = pd.date_range("2019-01-07", periods=260, freq="7D")
    wave = np.cos(2 * np.pi * weeks.day_of_year / 365)
    batches = periods(rng, wave, weeks)
    monitor = bk.Monitor(pd.concat(batches[:156]), by="when", false_alarm_every=100)
    assert alarms_in(monitor, batches[156:]) <= 3 and "season of 365" in repr(monitor)
    drifted = fed(monitor, periods(rng, -wave[156:158], weeks[156:158]))
    assert drifted.alarm and drifted.by_column()["change"].item() == "lower"


def test_a_change_in_what_is_given_is_no_drift_but_one_beyond_it_is(rng):
    def sales(rows, online, dearer=0.0):
        is_online = rng.random(rows) < online
        price = rng.normal(2 * is_online + dearer)
        return pd.DataFrame({"price": price, "channel": np.where(is_online, "web", "shop")})

    reference, later = sales(1000, 0.3), [sales(50, 0.9) for _ in range(10)]
    assert fed(bk.Monitor(reference[["price"]]), [each[["price"]] for each in later]).alarm
    monitor = bk.Monitor(reference, given="channel")
    assert not alarms_in(monitor, later) and monitor.update(sales(50, 0.9, 1)).alarm


def test_text_in_an_empty_column_is_a_drift_and_no_other_column_is_blamed(rng):
    reference = orders(rng, 300).assign(note=np.nan)
    drifted = bk.Monitor(reference, missing="keep").update(orders(rng, 40).assign(note="late"))
    changes = drifted.by_column()["change"]
    assert drifted.alarm and changes[changes != "none"].to_dict() == {"note": "fewer gaps"}


def test_a_running_number_is_refused(rng):
    with pytest.raises(bk.InputError, match="'order'"):
        bk.Monitor(orders(rng, 100).assign(order=np.arange(100) + 7000), missing="keep")


def test_its_file_holds_no_rare_label_of_the_reference(rng):
    table = pd.DataFrame({"who": [f"person{each}@" for each in range(3000)] + ["staff"] * 1000})
    stored = pickle.dumps(bk.Monitor(table.sample(frac=1, random_state=0)))
    assert b"staff" in stored and b"person" not in stored


@pytest.mark.slow
def test_false_alarms_come_about_as_often_as_asked(rng):
    alarms = 0
    for _ in range(4):
        watching = bk.Monitor(rng.exponential(size=(300, 2)), false_alarm_every=20)
        for batch in rng.exponential(size=(400, 3, 2)):
            watching = watching.update(batch)
            if watching.alarm:
                alarms, watching = alarms + 1, watching.reset()
    assert 0.8 < 1600 / alarms / 20 < 2


@pytest.mark.parametrize(
    ("column", "change", "words"),
    [
        ("price $a$", lambda cells: 3 * cells, "higher"),
        ("age", lambda cells: cells - 10, "lower"),
        ("age", lambda cells: 40 + 2.5 * (cells - 40), "wider"),
        ("age", lambda cells: cells.mask(cells.index % 3 == 0), "more gaps"),
        ("shop", lambda cells: cells.mask(cells.index % 3 == 0, "new"), "more new"),
        ("fee", lambda cells: cells + 1e-4 * (cells.index % 2), "higher"),
    ],
)
def test_a_drift_is_found_named_and_dated(monitor, rng, column, change, words):
    quiet = fed(monitor, [orders(rng, 20) for _ in range(6)])
    batches = [orders(rng, 20) for _ in range(5)]
    drifted = fed(quiet, [rows.assign(**{column: change(rows[column])}) for rows in batches])
    assert drifted.alarm and not quiet.alarm and quiet.change_began is None
    assert drifted.by_column()["change"].head(1).to_dict() == {column: words}
    assert abs(drifted.change_began - 7) <= 1
    assert f"{column!r} ({words})" in repr(drifted)


def test_single_rows_gather_evidence_that_none_has_alone(monitor, rng):
    rows = orders(rng, 60).assign(age=lambda table: table.age + 10)
    each_row = [row for _, row in rows.iterrows()]
    assert fed(monitor, each_row).alarm
    assert sum(monitor.update(row).alarm for row in each_row) <= 3


def test_a_row_is_read_alike_in_every_form(monitor, rng):
    row = orders(rng, 1)
    forms = [row, row.iloc[0], row.iloc[0].to_dict(), row.iloc[0].tolist(), row.iloc[:, ::-1]]
    forms += [pl.DataFrame(row.to_dict("list"))]
    assert len({monitor.update(form).history["evidence"].item() for form in forms}) == 1


def test_single_precision_and_one_sentinel_are_no_drift(monitor, rng):
    batch = orders(rng, 200).astype({"fee": "float32"})
    batch.loc[0, "price $a$"] = 1e300
    assert not monitor.update(batch).alarm


def test_changed_relations_are_found_though_no_column_changed(rng):
    reference, later = rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], size=(2, 300))
    later[:, 1] = rng.permutation(later[:, 1])
    drifted = bk.Monitor(reference, false_alarm_every=20).update(later[:40])
    assert drifted.alarm and drifted.by_column()["evidence"].max() < 2


def test_top_rows_are_the_odd_ones_under_their_own_index(monitor, rng):
    batch = orders(rng, 500).set_axis([f"order {number}" for number in range(500)])
    batch.iloc[::5, 2] = "new"
    top = monitor.update(batch, label="Monday").top_rows(8)
    assert (top["shop"] == "new").all() and (top["update"] == "Monday").all()
    assert_allclose(top["price $a$"], batch.loc[top.index, "price $a$"])


def test_by_tolerates_ordinary_days_and_still_finds_a_shock(rng):
    def day(number, level):
        return pd.DataFrame({"x": rng.normal(level, size=60), "day": pd.Timestamp(2020, 1, number)})

    reference = pd.concat(day(number, rng.normal(0, 0.4)) for number in range(1, 31))
    later = [day(number, rng.normal(0, 0.4)) for number in range(1, 21)]
    naive = bk.Monitor(reference[["x"]].sample(frac=1, random_state=0), false_alarm_every=50)
    aware = bk.Monitor(reference, by="day", false_alarm_every=50)
    assert sum(naive.update(rows[["x"]]).alarm for rows in later) >= 4
    assert sum(aware.update(rows).alarm for rows in later) <= 1
    shocked = fed(aware, [*later[:3], day(25, 2.5)])
    assert shocked.alarm and shocked.change_began == pd.Timestamp(2020, 1, 25)


@pytest.mark.parametrize("way", ["file", "pickle"])
def test_a_stored_monitor_carries_on_with_the_same_results(monitor, rng, tmp_path, way):
    before, after = ([orders(rng, 5) for _ in range(4)] for _ in range(2))
    for first in (monitor, fed(monitor, before)):
        first.save(tmp_path / "m.bkme")
        second = (
            bk.load(tmp_path / "m.bkme") if way == "file" else pickle.loads(pickle.dumps(first))
        )
        first, second = fed(first, after), fed(second, after)
        pd.testing.assert_frame_equal(first.history, second.history, check_exact=True)
        pd.testing.assert_frame_equal(first.top_rows(), second.top_rows())


def test_reset_goes_on_as_a_new_monitor_would(monitor, rng):
    batch = orders(rng, 10)
    restarted = monitor.update(orders(rng, 50).assign(age=90.0)).reset()
    assert not restarted.alarm
    history = restarted.update(batch).history
    assert history["alarm"].tolist() == [True, False]
    assert history["evidence"].iloc[-1] == monitor.update(batch).history["evidence"].item()


def test_memory_stops_growing_even_when_every_category_is_new(monitor, rng):
    def batches():
        for _ in range(70):
            rows = orders(rng, 100)
            names = [f"shop {each}" for each in rng.integers(10**12, size=50)]
            yield rows.assign(shop=pd.Categorical(2 * names))

    early = fed(monitor, batches())
    late = fed(early, batches())
    assert len(late.history) == 30 and late.history.index[-1] == 140
    assert len(pickle.dumps(late)) < 1.15 * len(pickle.dumps(early))


def test_a_bad_batch_is_refused_and_changes_nothing(monitor, rng):
    started, batch = monitor.update(orders(rng, 5)), orders(rng, 5)
    before = pickle.dumps(started)
    for bad, message in [
        (batch.drop(columns="age"), "batch lacks the columns"),
        (batch.assign(age=np.inf), "batch: column 'age'"),
        (batch.assign(age="old"), "batch: column 'age'"),
        (batch[:0], "batch has no rows"),
    ]:
        with pytest.raises(bk.InputError, match=message):
            started.update(bad)
    assert pickle.dumps(started) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"false_alarm_every": 0.01}, "at least 2"),
        ({"by": [0, 1] * 30}, "it takes 3"),
        ({"given": "weekday"}, "pass dates as by="),
        ({"by": "day"}, "reference has no column names"),
    ],
)
def test_bad_options_name_their_remedy(rng, options, message):
    with pytest.raises(bk.InputError, match=message):
        bk.Monitor(rng.normal(size=(60, 2)), **options)


def test_the_page_draws_the_evidence_and_names_the_columns_as_typed(monitor, rng):
    with pytest.raises(bk.InputError, match="update"):
        monitor.plot()
    drifted = fed(monitor, [orders(rng, 30), orders(rng, 30).assign(**{"price $a$": 50.0})])
    timeline, columns, _ = drifted.plot().axes
    assert_allclose(timeline.lines[0].get_ydata(), drifted.history["evidence"])
    first = columns.get_yticklabels()[0]
    assert first.get_text() == "price $a$" and not first.get_parse_math()


def test_constant_and_rare_columns_of_independent_rows_show_no_persistence(rng):
    rows = np.column_stack(
        [rng.normal(size=(500, 3)), rng.random((500, 20)) < 0.006, np.full(500, 0.1)]
    )
    assert "autocorrelation" not in repr(bk.Monitor(rows, false_alarm_every=10))


def test_the_column_that_raised_a_faint_alarm_is_described(rng):
    monitor = bk.Monitor(rng.normal(size=(300, 8)), false_alarm_every=5)
    faint = 0
    for batch in rng.normal(size=(40, 20, 8)) + np.eye(8)[0] / 2:
        alarmed = monitor.update(batch)
        first = alarmed.by_column().iloc[0]
        if alarmed.alarm and first["adjusted_pvalue"] > 0.1 and "a change in" not in str(alarmed):
            faint += 1
            assert first["change"] != "none" and f"({first['change']})" in str(alarmed)
    assert faint
