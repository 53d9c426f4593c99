import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeskme as bk

COUNT, ROWS, SPREAD = 150, 8, 0.5


def fails(rows):
    return rows["score"] < -1


@pytest.fixture(scope="module")
def schools():
    rng = np.random.default_rng(0)
    means, school = rng.normal(0, SPREAD, COUNT), np.repeat(np.arange(COUNT), ROWS)
    table = pd.DataFrame({"score": means[school] + rng.normal(size=len(school)), "school": school})
    table["age"] = rng.normal(size=len(school))
    return table, bk.embed_groups(table, "school"), means


def covered(table, truth, ends=("lower", "upper")):
    return np.mean((table[ends[0]] <= truth) & (truth <= table[ends[1]]))


def test_means_agree_with_the_normal_model_that_made_the_data(schools):
    rows, groups, means = schools
    table, kept = groups.expect("score"), SPREAD**2 / (SPREAD**2 + 1 / ROWS)
    assert_allclose(table["plain"], rows.groupby("school")["score"].mean())
    assert np.sqrt(np.mean((table["estimate"] - kept * table["plain"]) ** 2)) < 0.05
    width = 2 * stats.norm.ppf(0.95) * np.sqrt(kept / ROWS)
    assert (table["upper"] - table["lower"]).mean() == pytest.approx(width, rel=0.07)
    assert 0.84 < covered(table, means) < 0.96
    assert 0.84 < covered(table, stats.rankdata(means), ("rank_lower", "rank_upper")) < 0.97
    assert table["rank"].tolist() == stats.rankdata(table["estimate"]).tolist()


def test_a_rate_learns_from_the_scores_and_stays_a_rate(schools):
    _, groups, means = schools
    table, truth = groups.expect(fails), stats.norm.cdf(-1 - means)
    best_line = np.polyval(np.polyfit(table["plain"], truth, 1), table["plain"])
    assert np.mean((table["estimate"] - truth) ** 2) < 0.9 * np.mean((best_line - truth) ** 2)
    assert table.eval("0 <= lower < estimate < upper <= 1").all() and covered(table, truth) > 0.85
    assert_allclose(groups.expect(lambda rows: 100 * fails(rows))["upper"], 100 * table["upper"])


def test_one_wild_cell_moves_no_other_group_much(schools):
    rows, groups, _ = schools
    dirty = bk.embed_groups(rows.assign(score=rows["score"].mask(rows.index == 0, 9999)), "school")
    clean, table = groups.expect("score"), dirty.expect("score")
    assert (table - clean)[["estimate", "lower", "upper"]][1:].abs().max(axis=None) < 0.08
    assert table.loc[0, "lower"] < 0 and table.loc[0, "estimate"] < table.loc[0, "plain"] / 10
    before, after = groups.summary(), dirty.summary()
    assert (after - before)["distance"][1:].abs().quantile(0.95) < 0.03
    assert after["borrowed"].mean() == pytest.approx(before["borrowed"].mean(), abs=0.05)


def test_a_group_that_really_lies_far_out_is_left_there(schools):
    rows = schools[0][: 30 * ROWS]
    far = rows.assign(score=rows["score"] + 100 * (rows["school"] == 0))
    table = bk.embed_groups(far, "school").expect("score")
    assert table.loc[0, "estimate"] == pytest.approx(table.loc[0, "plain"], abs=0.3)
    assert table["estimate"][1:].std() < 0.9 * table["plain"][1:].std()


def test_rows_without_a_value_are_left_out(schools):
    rows = schools[0][: 30 * ROWS]
    gappy = rows.assign(score=rows["score"].mask((rows.index % 4 == 0) | (rows["school"] == 3)))
    groups = bk.embed_groups(gappy, "school", missing="keep")
    table = groups.expect("score")
    assert_allclose(table["plain"], gappy.groupby("school")["score"].mean())
    assert table["rows"][2:5].tolist() == [6, 0, 6] and table.drop(columns="plain").notna().all(
        axis=None
    )
    widths = table["upper"] - table["lower"]
    assert widths[3] > 1.2 * widths.median()
    gaps = groups.expect(lambda rows: rows["score"].isna())["estimate"]
    assert gaps.idxmax() == 3 and gaps[3] > 0.5
    assert groups.missing == "keep" and groups.embed(gappy[:ROWS]).radius() > 0


def test_groups_estimated_alone_get_t_intervals(schools):
    rows = schools[0][: 3 * ROWS]
    table = bk.embed_groups(rows, "school", estimator="empirical").expect("score")
    interval = stats.ttest_1samp(rows["score"][:ROWS], 0).confidence_interval(0.9)
    assert_allclose(table.loc[0, ["lower", "upper"]], interval)


def test_a_constant_has_no_width_and_no_order(schools):
    table = schools[1].expect(lambda rows: 0 * rows["age"] + 3, prob=0.5)
    assert (table[["estimate", "lower", "upper"]] == 3).all(axis=None)
    assert (table["rank_upper"] > COUNT / 2).all()


def test_the_plots_name_the_extremes_and_the_direction(schools):
    groups = schools[1]
    estimates = groups.expect(fails)["estimate"]
    ax = groups.plot(f=fails)
    names = [text.get_text() for text in ax.texts]
    assert f"{estimates.idxmax()} (8)" in names and f"{estimates.idxmin()} (8)" in names
    assert ax.get_xlabel() == "mean of fails" and "score: " in groups.plot().get_xlabel()
    farthest = groups.summary()["distance"].idxmax()
    direction = "higher" if groups.expect("score").loc[farthest, "estimate"] > 0 else "lower"
    assert groups.plot(kind="forest").texts[0].get_text().endswith(f"score: {direction}")


def test_bad_quantities_are_refused(schools):
    for f, words in (
        ("grade", "one of the columns"),
        (None, "f is None"),
        (lambda rows: rows, "2 numbers for each row"),
        (lambda rows: rows["score"].where(rows["score"] > 0), "NaN"),
    ):
        with pytest.raises(bk.InputError, match=words):
            schools[1].expect(f)


def test_a_group_gives_the_tables_answers(schools):
    groups = schools[1]
    for f in (fails, lambda rows: rows["score"]):
        own = [groups[7].expect(f), *groups[7].expect_interval(f)]
        assert_allclose(own, groups.expect(f).loc[7, ["estimate", "lower", "upper"]], rtol=1e-6)


def test_medians_are_covered(schools):
    _, groups, means = schools
    ends = np.array([groups[g].quantile_interval(0.5, "score") for g in range(40)])
    assert np.mean((ends[:, 0] <= means[:40]) & (means[:40] <= ends[:, 1])) >= 0.85
    assert np.mean(ends[:, 1] - ends[:, 0]) < 1.3


def test_noisy_and_quiet_groups_are_both_covered(rng):
    group, deviations = np.repeat(np.arange(360), 8), np.tile([5, 0.5, 0.5, 0.5, 0.5, 0.5], 60)
    means = rng.normal(size=360)
    table = bk.embed_groups(rng.normal(means[group], deviations[group]), group).expect()
    for own in (deviations > 1, deviations < 1):
        assert 0.82 < covered(table[own], means[own]) < 0.97
