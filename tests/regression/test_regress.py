import pickle

import arviz as az
import dask.dataframe as dd
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist, squareform

import bayeskme as bk
from bayeskme.kernels import Gaussian, Linear
from bayeskme.regression import looks

FORMULA = "size + glow ~ drug * sex + age + (1 | animal)"


def animals(seed=0, count=20, rows=10, effect=1.5):
    """`drug` raises `size`, `age` raises `glow`, and `sex` does nothing."""
    rng, animal = np.random.default_rng(seed), np.repeat(np.arange(count), rows)
    table = pd.DataFrame({"animal": animal, "age": rng.normal(size=len(animal))})
    table["drug"], table["sex"] = (
        np.array(["a", "b"])[animal % 2],
        np.array(["f", "m"])[animal // 2 % 2],
    )
    noise = rng.normal(size=(2, len(animal)))
    table["size"] = effect * (animal % 2) + rng.normal(0, 0.6, count)[animal] + noise[0]
    return table.assign(glow=0.6 * table["age"] + noise[1])


def quick(formula, data, **options):
    return bk.regress(formula, data, **({"permutations": 99, "rank": 32} | options))


@pytest.fixture(scope="module")
def study():
    table = animals()
    return table, bk.regress(FORMULA, table)


def test_the_table_finds_the_active_terms_and_their_replicates(study):
    fit = study[1]
    table = fit.table
    assert table["unit"].tolist() == ["animal", "animal", "row", "animal", "row"]
    assert table["df"].tolist() == [1, 1, 1, 1, 16]
    assert (table["pvalue"] < 0.01).tolist() == [True, False, True, False, True]
    assert (table["lower"] > 0).tolist()[:4] == [True, False, True, False]
    assert table.eval("lower <= share <= upper").all() and fit.summary()[
        "share"
    ].sum() == pytest.approx(1)
    assert fit.test("drug").by_column()["change"].to_dict() == {"size": "higher", "glow": "none"}
    assert fit.test("age").by_column()["change"].to_dict() == {"glow": "higher", "size": "none"}
    assert fit.test("sex : drug") is fit.test("drug:sex") and fit.test("(1|animal)") is fit.test(
        "animal"
    )


@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_plain_is_the_marginal_r_squared(study, metric):
    table = study[0][:73]
    distances = pdist(table[["size", "glow"]], metric)
    centring = np.eye(73) - 1 / 73
    gower = -centring @ squareform(distances) ** 2 @ centring / 2

    def explained(*names):
        design = pd.get_dummies(table[list(names)]).assign(one=1).to_numpy(float)
        return np.trace(design @ np.linalg.pinv(design) @ gower) / np.trace(gower)

    names = ["drug", "sex", "age"]
    expected = [explained(*names) - explained(*set(names) - {name}) for name in names]
    assert_allclose(
        quick("~ drug + sex + age", table, distances=distances).table["plain"], expected, rtol=1e-5
    )


def test_a_linear_kernel_gives_the_analysis_of_variance_and_its_predictions():
    table = animals(count=120, rows=6)
    fit = quick("size ~ drug + (1 | animal)", table, kernel=Linear())
    by_animal = table.groupby("animal")["size"]
    means, within = by_animal.mean(), by_animal.var().mean()
    arms = means.groupby(means.index % 2).transform("mean")
    between = np.sum((means - arms) ** 2) / 118 - within / 6
    assert_allclose(fit.summary()["variance"][1:], [between, within], rtol=0.02)
    best = arms + between / (between + within / 6) * (means - arms)
    assert_allclose(fit.expect(by="animal")["estimate"], best, atol=0.03)


def test_a_cell_agrees_with_the_table_and_a_new_animal_is_less_sure(study):
    table, fit = study
    means = fit.expect("size", by=["drug", "sex"])
    post = fit.at({"drug": "b", "sex": "f"})
    own = [post.expect()["size"], *(end["size"] for end in post.expect_interval())]
    assert_allclose(own, means.loc[("b", "f"), ["estimate", "lower", "upper"]], rtol=1e-6)
    assert_allclose(means["plain"], table.groupby(["drug", "sex"])["size"].mean())
    assert fit.at({"animal": 3}).distance(fit.at({"animal": 3, "drug": "b", "sex": "m"})) < 1e-6
    radii = [
        fit.at({"drug": "b", "sex": "m", **more}).radius()
        for more in ({}, {"animal": 3}, {"animal": "new"})
    ]
    assert radii[0] < radii[1] < radii[2]
    assert_allclose(fit.at().expect(), table[["size", "glow"]].mean(), atol=0.02)


def test_an_empty_cell_is_predicted_from_its_row_and_column(rng):
    table = pd.DataFrame({"a": np.repeat(list("pqrs"), 40), "b": np.tile(list("wxyz"), 40)})
    means = np.c_[np.arange(160) // 40, np.arange(160) % 4]
    rows, seen, kernel = means + rng.normal(size=(160, 2)), means.sum(axis=1) < 6, Gaussian(3.0)
    fit = quick("~ a * b", table[seen], outcome=rows[seen], kernel=kernel)
    truth = bk.embed_distribution(dist.Normal(np.full(2, 3.0), 1.0), kernel=kernel)
    post, pooled = fit.at({"a": "s", "b": "z"}), bk.embed(rows[seen], kernel=kernel)
    assert post.distance(truth) < 0.5 * pooled.distance(truth) and post.sample(3).shape == (3, 2)
    assert fit.expect(0, by=["a", "b"]).loc[("s", "z"), "rows"] == 0
    assert post.plot().get_ylabel() == "μ(x)"


def test_a_spline_follows_a_curve_and_slopes_are_the_replicates(rng):
    x, unit = rng.uniform(-3, 3, 400), np.arange(400) % 20
    table = pd.DataFrame({"x": x, "unit": unit, "y": np.sin(x) + 0.3 * rng.normal(size=400)})
    grid = np.linspace(-2.5, 2.5, 7)
    fit = quick("y ~ bs(x, df=8)", table)
    assert_allclose(fit.expect(by={"x": grid})["estimate"], np.sin(grid), atol=0.15)
    with pytest.raises(bk.InputError, match="'bs\\(x\\)' was fitted from"):
        fit.at({"x": 9})
    slopes = rng.normal(size=10)
    table["y"] = np.r_[slopes, -slopes][unit] * x + rng.normal(size=400)
    found = quick("y ~ x + (x | unit)", table, kernel=Linear()).table
    assert (
        found.loc["x", "unit"] == "unit"
        and found.loc["x", "pvalue"] > 0.2 > 0.02 > found.loc["x | unit", "pvalue"]
    )


@pytest.mark.slow
def test_nesting_keeps_the_level_where_rows_would_not():
    tables = [animals(seed, 10, 8, effect=0) for seed in range(16)]
    nested, naive = (
        np.mean(
            [
                quick(f"size ~ drug{more}", table, rank=8).test("drug").pvalue <= 0.1
                for table in tables
            ]
        )
        for more in (" + (1 | animal)", "")
    )
    assert nested <= 0.2 < naive


def test_animals_within_litters_need_both_labels_only_if_theirs_recur(study):
    table = study[0].assign(litter=study[0]["animal"] // 2, pup=study[0]["animal"] % 2)
    unique, recurring = (
        quick(f"size ~ sex + (1 | litter/{name})", table) for name in ("animal", "pup")
    )
    assert unique.table["unit"].tolist() == ["litter", "litter:animal", "row"]
    assert unique.at({"animal": 7}).distance(recurring.at({"litter": 3, "pup": 1})) < 1e-6
    with pytest.raises(bk.InputError, match=r"'1 \| litter:pup' needs \['litter'\]"):
        recurring.at({"pup": 1})


def test_weights_undo_a_biased_sample_of_rows_or_of_clusters(rng):
    unit = np.repeat(np.arange(150), 6)
    effects, noise = rng.normal(0.7, 1, 150)[unit], rng.normal(0.7, 1, 900)
    for y, tilted in ((effects + noise - 0.7, effects), (0.2 * (effects - 0.7) + noise, noise)):
        table = pd.DataFrame({"y": y, "unit": unit, "w": np.exp(-0.7 * tilted)})
        found = quick("y ~ (1 | unit)", table, weights="w").expect().iloc[0]
        assert found["lower"] < np.average(y, weights=table["w"]) < found["upper"] < y.mean()


def test_every_kind_of_table_gives_one_fit(study, monkeypatch):
    table, fit = study
    columns = ["share", "plain"]
    for other in (pl.DataFrame(table.to_dict("list")), table[::-1]):
        assert_allclose(
            bk.regress(FORMULA, other, permutations=1).table[columns], fit.table[columns], rtol=1e-4
        )
    monkeypatch.setattr(looks, "_MOST_BINS", 80)
    parts = bk.regress(FORMULA, dd.from_pandas(table, npartitions=3), permutations=199)
    assert_allclose(parts.table[columns], fit.table[columns], atol=0.003)
    assert (parts.table["pvalue"] <= 0.01).equals(fit.table["pvalue"] <= 0.01)
    means = [each.expect("size", by="animal")["estimate"] for each in (parts, fit)]
    assert_allclose(*means, atol=0.05)


def test_gaps_in_outcomes_are_kept_on_request(study):
    table = study[0].assign(
        glow=study[0]["glow"].mask((study[0]["sex"] == "m") & (study[0].index % 2 == 0))
    )
    with pytest.raises(bk.InputError, match="missing"):
        quick(FORMULA, table)
    fit = quick(FORMULA, table, missing="keep")
    assert fit.test("sex").by_column()["change"]["glow"] == "more gaps"
    rates = fit.expect(lambda rows: rows["glow"].isna(), by="sex")["estimate"]
    assert_allclose(rates, [0, 0.5], atol=0.08)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("size ~ drug + twin", "'drug' is confounded with 'twin'"),
        ("size ~ drug + C(animal)", "'drug' is confounded with 'C\\(animal\\)'"),
        ("size ~ drug + (1 | twin)", "'drug' has no replicates"),
        ("size ~ (1 | row)", "'1 \\| row' has no replicates"),
        ("size ~ drug + one", "'one' has one value"),
        ("size ~ gappy", "of the term 'gappy', is missing"),
        ("size ~ log(age)", "'log\\(age\\)' is not defined"),
        ("size ~ bs(drug)", "needs numbers"),
        ("~ drug", "outcomes must come from one place"),
    ],
)
def test_a_term_that_the_data_cannot_answer_for_is_named(study, formula, words):
    table = study[0].assign(
        twin=study[0]["drug"] + "x", row=range(200), one=1.0, gappy=study[0]["age"].shift()
    )
    with pytest.raises(bk.InputError, match=words):
        quick(formula, table)


def test_bad_questions_are_refused(study):
    fit = study[1]
    for ask, words in (
        (lambda: fit.at({"drug": "c"}), "'drug' has not seen"),
        (lambda: fit.at({"dose": 1}), "right side has only"),
        (lambda: fit.test("dose"), "formula has only"),
        (lambda: fit.expect("size", by="age"), "many values"),
        (lambda: quick("~ drug", study[0], distances=np.ones((200, 200))), "zero on the diagonal"),
        (lambda: quick(FORMULA, study[0], estimator="rkme"), "empirical_bayes"),
    ):
        with pytest.raises(bk.InputError, match=words):
            ask()


def test_a_fit_is_saved_whole_and_its_labels_stay_text(study, tmp_path):
    table = study[0].replace({"drug": {"a": "$a_1$", "b": "_b"}})
    fit = quick("size + sex ~ drug + (1 | animal)", table)
    fit.save(tmp_path / "fit.bkme")
    for copy in (bk.load(tmp_path / "fit.bkme"), pickle.loads(pickle.dumps(fit))):
        assert (
            repr(copy) == repr(fit)
            and copy.at({"animal": 2}).radius() == fit.at({"animal": 2}).radius()
        )
    for column in ("size", "sex"):
        texts = fit.plot(column=column, by="drug").get_legend().get_texts()
        assert [text.get_text() for text in texts] == ["$a_1$", "_b"] and not texts[
            0
        ].get_parse_math()
    assert [each.get_text() for each in fit.plot().get_yticklabels()] == ["drug", "1 | animal"]


@pytest.mark.filterwarnings("ignore:Estimated shape")
@pytest.mark.slow
def test_arviz_prefers_the_formula_with_the_active_term(study):
    fits = {right: quick(f"size ~ {right}", study[0], rank=4) for right in ("drug", "sex")}
    assert (
        az.compare({name: fit.to_arviz(log_likelihood=True) for name, fit in fits.items()}).index[0]
        == "drug"
    )
    by_animal = fits["drug"].to_arviz(log_likelihood=study[0]["animal"])
    assert by_animal.log_likelihood["outcome"].shape[2] == 20


@pytest.mark.slow
def test_nuts_agrees_with_empirical_bayes_and_heeds_a_users_prior(study):
    def no_drug(bands):
        return numpyro.sample("level", dist.Normal(-20.0 if bands.term == "drug" else 0.0, 1.0))

    options = "size ~ drug + (1 | animal)", study[0]
    plain, sampled, own = (
        quick(*options, rank=8, estimator=each)
        for each in ("empirical_bayes", "bayes", bk.Bayes(prior=no_drug))
    )
    assert_allclose(sampled.table["share"], plain.table["share"], atol=0.02)
    assert sampled.summary()["divergences"].max() == 0 and sampled.summary()["r_hat"].max() < 1.02
    assert own.table.loc["drug", "share"] < 1e-6 < plain.table.loc["drug", "share"]
    assert own.to_arviz().posterior["drug.level"].mean() < -19


@pytest.mark.parametrize("outer, inner", [(8, 3), (6, 2), (12, 5)])
def test_twice_nested_terms_have_the_degrees_of_freedom_of_the_anova_table(rng, outer, inner):
    table = pd.DataFrame(np.indices((outer, inner, 3)).reshape(3, -1).T, columns=["g", "h", "b"])
    table = table.assign(a=table["g"] < outer // 2, y=rng.normal(size=len(table)))
    fit = quick("y ~ a + C(b) + (1 | g/h)", table)
    assert fit.table["df"].tolist() == [1, 2, outer - 2, outer * (inner - 1)]
