import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayeskme as bk
from bayeskme.evidence.mixture import spikes
from bayeskme.evidence.sequential import qvalues
from bayeskme.screening.comparisons import CONTROL, Comparisons, Contrasts


def cells(groups=40, rows=10, controls=200, seed=0):
    rng = np.random.default_rng(seed)
    gene = np.append(np.repeat(np.arange(groups), rows), np.full(controls, -1))
    table = pd.DataFrame(rng.normal(size=(len(gene), 3)), columns=["size", "glow", "shape"])
    return table.assign(kind=rng.choice(["flat", "round"], len(gene), p=[0.8, 0.2]), gene=gene)


@pytest.fixture(scope="module")
def changed():
    table = cells(rows=20)
    table.loc[table["gene"] == 0, "size"] -= 2
    table.loc[table["gene"] == 1, "glow"] *= 6
    table.loc[table["gene"] == 2, "kind"] = "round"
    table.loc[table["gene"] == 3, "shape"] = np.nan
    table.loc[::17, "shape"] = np.nan
    table.loc[500, "size"] = 9999
    return table, bk.screen(table, "gene", control=-1, missing="keep")


def test_each_kind_of_change_is_found_and_named_despite_a_wild_cell(changed):
    found = changed[1]
    table = found.table
    assert table["flagged"][:4].all() and table["flagged"].sum() <= 7 and -1 not in table.index
    assert table["top_column"][:4].tolist() == ["size", "glow", "kind", "shape"]
    assert table["change"][:4].tolist() == ["lower", "wider", "more round", "more gaps"]
    columns = found.by_column(1)
    assert columns.index[0] == "glow" and set(columns.index) == {"size", "glow", "shape", "kind"}
    assert columns["pvalue"].iloc[0] < 0.01 < columns["pvalue"].iloc[1]
    assert found.missing == "keep" and "size: lower" in repr(found)


def test_the_flags_are_benjamini_and_hochbergs_and_only_they_exclude_zero(changed):
    table = changed[1].table
    assert_allclose(table["qvalue"], stats.false_discovery_control(table["pvalue"]))
    assert table["flagged"].equals(table["qvalue"] <= 0.1)
    assert table["flagged"].equals(table["lower"] > 0)
    assert table.eval("lower <= effect <= upper").all()
    assert_allclose(qvalues(np.array([0.03, 0.01, 0.9])), [0.045, 0.03, 0.9])


def test_a_screen_is_saved_whole(changed, tmp_path):
    found = changed[1]
    found.save(tmp_path / "screen.bkme")
    for copy in (bk.load(tmp_path / "screen.bkme"), pickle.loads(pickle.dumps(found))):
        pd.testing.assert_frame_equal(copy.table, found.table)
        pd.testing.assert_frame_equal(copy.by_column(2), found.by_column(2))


def test_the_order_of_rows_and_the_kind_of_frame_do_not_matter():
    table = cells(groups=5, controls=40)
    other = pl.DataFrame(table[::-1].to_dict("list"))
    pd.testing.assert_frame_equal(bk.screen(table, "gene").table, bk.screen(other, "gene").table)


@pytest.mark.parametrize("is_reference", [[1, 1, 0, 0], [1, 1, 1, 1]], ids=["control", "rest"])
def test_permutations_are_the_subsets_of_each_stratums_pool_with_equal_chances(is_reference):
    # The group is the smaller side of its pool in one stratum, and the larger in the other.
    sizes, groups, strata = [3, 1, 2, 3], [CONTROL, CONTROL, 0, 0], [0, 1, 0, 1]
    comparisons = Comparisons(*map(np.array, (sizes, groups, strata)), np.array(is_reference, bool))
    values = 2.0 ** np.arange(9)
    first, second = values[[0, 1, 2, 4, 5]], values[[3, 6, 7, 8]]
    scale, expected = np.sqrt(2 * 3 / 5 + 3 * 1 / 4), 2 * first.mean() + 3 * second.mean()
    sums = itertools.product(itertools.combinations(first, 2), itertools.combinations(second, 3))
    contrasts = Contrasts(comparisons, values[:, None])
    assert_allclose(contrasts.observed * scale + expected, values[4:].sum())
    drawn = contrasts.permuted(np.zeros(8000, int), np.random.default_rng(0)) * scale + expected
    seen, counts = np.unique(drawn.round(6), return_counts=True)
    assert seen.tolist() == sorted(sum(a) + sum(b) for a, b in sums)
    assert stats.chisquare(counts).pvalue > 0.001


@pytest.mark.slow
def test_unchanged_groups_have_uniform_pvalues_whatever_their_size_and_batch():
    rng = np.random.default_rng(0)
    gene = np.append(np.repeat(np.arange(300), rng.integers(1, 8, 300)), np.full(600, -1))
    plate = np.where(gene < 0, rng.integers(3, size=len(gene)), gene % 3)
    rows = rng.standard_t(3, (len(gene), 2)) + 3 * plate[:, None]
    for control in (-1, None):
        table = bk.screen(rows, gene, control=control, strata=plate).table
        assert table["flagged"].sum() <= 1
        assert (
            np.mean(table["pvalue"] <= 0.1) < 0.15 and 0.42 < np.mean(table["pvalue"] <= 0.5) < 0.58
        )
    assert bk.screen(rows, gene, control=-1).table["flagged"].mean() > 0.3


def test_the_other_groups_teach_where_to_look():
    rng = np.random.default_rng(0)
    gene = np.append(np.repeat(np.arange(150), 10), np.full(400, -1))
    noise, directions = rng.normal(size=(len(gene), 25)), np.linalg.qr(rng.normal(size=(25, 25)))[0]
    is_changed = (gene >= 0) & (gene < 50)
    shared, unrelated = (
        bk.screen(noise + 1.1 * is_changed[:, None] * shifts, gene, control=-1).table["flagged"]
        for shifts in (directions[0], directions[gene % 25])
    )
    assert shared[:50].mean() > max(0.7, 2 * unrelated[:50].mean()) and shared[50:].sum() < 12


def test_a_spike_is_found_with_its_strength_and_noise_has_none(rng):
    noise = rng.normal(size=(2000, 20))
    assert spikes(noise)[1].sum() < 0.05
    axes, signals = spikes(noise * np.r_[2, np.ones(19)])
    assert abs(axes[0, -1]) > 0.99 and signals[-1] == pytest.approx(3, rel=0.15)


def test_changed_groups_do_not_make_the_rest_look_changed():
    table = cells(groups=30, rows=60, controls=0)
    table.loc[table["gene"] < 10, "size"] += 4
    flagged = bk.screen(table, "gene").table["flagged"]
    assert flagged[:10].all() and flagged[10:].sum() <= 3


def test_the_effect_is_the_distance_between_the_distributions(rng):
    shifts, gene = np.linspace(0.5, 2, 6), np.repeat(np.arange(7), [300] * 6 + [1500])
    rows = rng.normal(size=len(gene)) + np.append(shifts, 0)[gene]
    table = bk.screen(rows, gene, control=6, kernel=bk.kernels.Gaussian(1.0), prob=0.99).table
    truth = np.sqrt(2 / np.sqrt(3) * (1 - np.exp(-(shifts**2) / 6)))
    assert (table["lower"] < truth).all() and (truth < table["upper"]).all()
    assert (table["upper"] - table["lower"]).max() < 0.25


def test_no_pvalue_is_smaller_than_the_arrangements_allow():
    table = bk.screen([0.0, 1, 2, 3, 4, 50, 51], by=list("cccccxx"), control="c", fdr=0.5).table
    assert 0.999 / 21 < table.loc["x", "pvalue"] < 0.12


@pytest.mark.slow
def test_one_changed_group_among_two_thousand_is_resolved(rng):
    gene = np.append(np.repeat(np.arange(2000), 5), np.full(500, -1))
    rows = rng.normal(size=(len(gene), 2)) + 3 * (gene == 7)[:, None]
    table = bk.screen(rows, gene, control=-1).table
    assert table.loc[7, "pvalue"] < 0.1 / 2000 and table["flagged"].sum() <= 2


def test_several_labels_can_be_the_control_and_names_stay_text(rng):
    labels = np.repeat(["c1", "c2", "$x_1$", "b"], 20)
    found = bk.screen(rng.normal(size=80) + 5 * (labels == "$x_1$"), labels, control=["c1", "c2"])
    assert found.table.index.tolist() == ["$x_1$", "b"]
    name = found.plot().texts[0]
    assert name.get_text().startswith("$x_1$") and not name.get_parse_math()
    assert found.plot(kind="forest").get_yticklabels()[0].get_text() == "$x_1$ (20)"


def test_bad_arguments_are_refused(changed):
    table = cells(groups=3, controls=20)
    for options, words in (
        ({"control": "-1"}, r"control holds '-1'.*\[-1"),
        ({"control": [-1, 0, 1, 2]}, "no group can be compared"),
        ({"fdr": 10}, "fdr is 10"),
        ({"strata": "plate"}, "strata is 'plate'"),
        ({"control": -1, "strata": (table["gene"] == 2).to_numpy()}, "such as 2, in no stratum"),
    ):
        with pytest.raises(bk.InputError, match=words):
            bk.screen(table, "gene", **options)
    with pytest.raises(bk.InputError, match="keep"):
        bk.screen(changed[0], "gene")
    with pytest.raises(bk.InputError, match="not one of the screened"):
        changed[1].by_column(-1)
    with pytest.warns(UserWarning, match="compared with nothing"):
        bk.screen(table, "gene", control=-1, strata=np.arange(len(table)) < 2)


@pytest.mark.parametrize("controls", [3, 24])
def test_wells_are_the_replicates(controls, rng):
    drug = np.append(np.repeat(np.arange(20), 3), np.full(controls, -1))
    well = np.repeat(np.arange(len(drug)), 40)
    levels = 0.3 * rng.normal(size=(len(drug), 2)) + np.outer(drug == 4, [0, 2.5])
    table = pd.DataFrame(levels[well] + rng.normal(size=(len(well), 2))).assign(drug=drug[well])
    assert bk.screen(table, "drug", control=-1).table["flagged"].sum() >= 5
    found = bk.screen(
        table.assign(well=well % 3 if controls == 3 else well), "drug", control=-1, clusters="well"
    ).table
    assert found["flagged"][4] and found["flagged"].sum() <= 2 and found["change"][4] == "higher"


def test_weights_undo_a_selection_that_differs_between_groups(rng):
    table = cells(groups=12, rows=300, controls=600).drop(columns="kind")
    chance = special.expit(np.where(table["gene"] % 2, 1, -1) * table["size"])
    table = table.assign(weight=1 / chance, glow=table["glow"] + (table["gene"] == 3))
    table = table[rng.random(len(table)) < chance]
    assert bk.screen(table.drop(columns="weight"), "gene", control=-1).table["flagged"].sum() >= 6
    flagged = bk.screen(table, "gene", control=-1, weights="weight").table["flagged"]
    assert flagged[3] and flagged.sum() <= 2


def test_tiny_groups_that_moved_far_are_higher_and_lower():
    table = cells(groups=10, rows=3)
    table["size"] += table["gene"].map({0: 10, 1: -8}).fillna(0)
    assert bk.screen(table, "gene", control=-1).table["change"][:2].tolist() == ["higher", "lower"]


def test_row_numbers_and_a_table_past_the_limit_are_refused():
    with pytest.raises(bk.InputError, match="'index'"):
        bk.screen(cells().reset_index(), "gene")
    with pytest.raises(bk.InputError, match="the limit is"):
        bk.screen(np.broadcast_to(0.0, (10**8, 4)), np.broadcast_to(0, 10**8))
