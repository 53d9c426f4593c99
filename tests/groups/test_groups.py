import pickle
import zipfile

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import bayeskme as bk
from bayeskme.groups import geometry
from bayeskme.kernels import Custom, Delta, Gaussian, Linear

KERNEL = Gaussian(1.5)
BOTH = ("empirical_bayes", "empirical")


def simulate(sizes, spread=0.5, seed=0):
    rng = np.random.default_rng(seed)
    means, labels = rng.normal(0, spread, (len(sizes), 3)), np.repeat(range(len(sizes)), sizes)
    truths = [bk.embed_distribution(dist.Normal(m, np.ones(3)), kernel=KERNEL) for m in means]
    return means[labels] + rng.normal(size=(len(labels), 3)), labels, truths


def errors(groups, truths):
    return np.array(
        [fit.distance(truth) for fit, truth in zip(groups.values(), truths, strict=True)]
    )


@pytest.fixture(scope="module")
def study():
    rows, labels, truths = simulate([1, 2, 40] + [6] * 37)
    fits = [bk.embed_groups(rows, labels, kernel=KERNEL, estimator=name) for name in BOTH]
    return *fits, truths, rows, labels


@pytest.mark.slow
def test_borrowing_lowers_the_error_and_the_balls_cover(study):
    groups, plain, truths, *_ = study
    ours = errors(groups, truths)
    assert np.sum(ours**2) < 0.55 * np.sum(errors(plain, truths) ** 2)
    assert 0.8 <= np.mean(ours <= [post.radius() for post in groups.values()]) < 1


def test_smaller_groups_borrow_more_and_are_less_sure(study):
    groups = study[0]
    table = groups.summary()
    assert table["rows"].tolist()[:3] == [1, 2, 40]
    assert table["borrowed"][0] > table["borrowed"][3:].mean() > table["borrowed"][2]
    assert groups[0].radius() > groups[2].radius()
    assert (table["lower"] <= table["distance"]).all() and (
        table["distance"] <= table["upper"]
    ).all()
    assert np.isfinite(groups[0].expect_interval()).all()


def test_the_gram_matrix_holds_the_estimates_inner_products(study):
    groups, plain, *_ = study
    for fit in (groups, plain):
        assert fit.gram().loc[0, 5] == pytest.approx(fit[0].inner(fit[5]))
        assert np.linalg.eigvalsh(fit.gram()).min() > -1e-12
    assert plain.distances().loc[1, 7] == pytest.approx(plain[1].distance(plain[7]))
    assert groups.gram().loc[0, 0] > groups[0].norm() ** 2


def test_groups_of_one_row_do_not_look_far_from_all_others():
    rows, labels, truths = simulate([1] * 12 + [10] * 20)
    truth = np.mean([small.distance(other) for small in truths[:12] for other in truths[12::2]])
    fits = (bk.embed_groups(rows, labels, kernel=KERNEL, estimator=name) for name in BOTH)
    ours, plain = (fit.distances().to_numpy()[:12, 12::2].mean() for fit in fits)
    assert plain > 2 * truth and ours == pytest.approx(truth, rel=0.4)


def test_a_new_group_borrows_and_changes_nothing(study):
    groups, before = study[0], study[0].gram()
    rows, labels, truths = simulate([3] * 12, seed=1)
    plain = bk.embed_groups(rows, labels, kernel=KERNEL, estimator="empirical")
    placed = {g: groups.embed(rows[labels == g]) for g in range(12)}
    assert np.sum(errors(placed, truths) ** 2) < 0.5 * np.sum(errors(plain, truths) ** 2)
    pd.testing.assert_frame_equal(groups.gram(), before)


def test_groups_far_apart_lose_nothing():
    rows, labels, truths = simulate([10] * 12, spread=15)
    ours, plain = (
        np.sum(errors(bk.embed_groups(rows, labels, kernel=KERNEL, estimator=name), truths) ** 2)
        for name in BOTH
    )
    assert ours < 1.05 * plain


def test_an_outlying_group_is_found_and_left_alone():
    rows, labels, _ = simulate([10] * 20, spread=0.1)
    rows[labels == 4] += 6
    groups = bk.embed_groups(rows, labels, kernel=KERNEL)
    assert groups.summary().query("unlike > 0.5").index.tolist() == [4]
    alone = bk.embed(rows[labels == 4], kernel=KERNEL, estimator="empirical")
    truth = bk.embed_distribution(dist.Normal(np.full(3, 6.0), 1.0), kernel=KERNEL)
    assert groups[4].distance(truth) < 1.2 * alone.distance(truth)


@pytest.mark.slow
def test_nuts_agrees_with_empirical_bayes(study):
    groups, _, _, rows, labels = study
    sampled = bk.embed_groups(rows, labels, kernel=KERNEL, estimator="bayes")
    assert sampled[3].distance(groups[3]) < 0.15 * groups[3].radius()
    assert sampled.summary()["r_hat"].max() <= 1.01
    assert sampled.to_arviz().posterior["distance"].shape == (4, 1000, 40)


def test_row_order_units_and_the_kind_of_frame_do_not_matter(penguins):
    groups = bk.embed_groups(penguins, "island")
    other = penguins[::-1].assign(body_mass_g=penguins["body_mass_g"] / 1000)
    assert (
        list(groups) == ["Biscoe", "Dream", "Torgersen"] and "island" not in groups.pooled.columns
    )
    for frame in (other, pl.DataFrame(other.to_dict("list"))):
        assert_allclose(bk.embed_groups(frame, "island").gram(), groups.gram(), rtol=1e-5)


@pytest.mark.parametrize("name", ["empirical", "james_stein", "rkme"])
def test_other_estimators_work_group_by_group(name, X):
    groups = bk.embed_groups(X, np.arange(15) % 3, kernel=KERNEL, estimator=name)
    assert groups[1].distance(bk.embed(X[1::3], kernel=KERNEL, estimator=name)) < 1e-7
    assert groups.embed(X[1::3]).distance(groups[1]) < 1e-7
    assert groups.pooled.distance(bk.Embedding.from_points(X, kernel=KERNEL)) < 1e-7
    with pytest.raises(bk.InputError, match="hierarchical"):
        groups.to_arviz()


@pytest.mark.parametrize("kernel", [Delta(), Linear(), Custom(lambda a, b: min(a, b))], ids=repr)
def test_any_kernel_gives_finite_posteriors(kernel, rng):
    groups = bk.embed_groups(rng.integers(1, 5, 40), np.arange(40) % 8, kernel=kernel)
    assert np.isfinite(groups.summary()).all(axis=None) and groups[0].radius() > 0


@pytest.mark.parametrize("estimator", ["empirical_bayes", "james_stein"])
def test_groups_are_saved_whole_and_their_labels_stay_text(estimator, X, tmp_path):
    labels = ["$x_1$", "a/b", "größe"]
    groups = bk.embed_groups(X, labels * 5, estimator=estimator)
    groups.save(tmp_path / "groups.bkme")
    groups["a/b"].save(tmp_path / "one.bkme")
    assert bk.load(tmp_path / "one.bkme").distance(groups["a/b"]) < 1e-7
    for copy in (bk.load(tmp_path / "groups.bkme"), pickle.loads(pickle.dumps(groups))):
        pd.testing.assert_frame_equal(copy.summary(), groups.summary())
        assert_allclose(copy.embed(X[:4])(X), groups.embed(X[:4])(X))
    texts = groups.plot().texts
    assert sorted(t.get_text() for t in texts) == labels and not texts[0].get_parse_math()
    assert "$x_1$ (5)" in [t.get_text() for t in groups.plot(kind="forest").get_yticklabels()]


def test_arviz_gets_the_labels_and_the_values_at_rows(X):
    groups = bk.embed_groups(X, list("abc") * 5)
    draws = groups.to_arviz(at=X[:2]).posterior["embedding"].sel(group="b")
    own = groups["b"].sample_values(X[:2], 2000)
    ends = draws.quantile([0.1, 0.9], ("chain", "draw"))
    assert_allclose(ends, np.quantile(own, [0.1, 0.9], axis=0), atol=0.3 * own.std(axis=0).max())


def test_bad_labels_are_refused(X, penguins):
    for data, by, options, words in (
        (penguins, "site", {}, "only the columns"),
        (X, "site", {}, "no column names"),
        (X, [0, 1], {}, "2 labels for 15 rows"),
        (X, [None, *"ab" * 7], {}, "missing label in row 0"),
        (X, range(15), {}, "one row, and so has every other"),
        (X, [0] + [1] * 14, {"estimator": "rkme"}, "group 0 has 1 row"),
        (penguins, penguins["sex"].reset_index(drop=True), {}, "another index"),
    ):
        with pytest.raises(bk.InputError, match=words):
            bk.embed_groups(data, by, **options)


def test_an_empty_subclass_of_the_estimator_borrows_as_its_parent_does(study):
    class Mine(bk.EmpiricalBayes):
        pass

    groups, _, _, rows, labels = study
    assert (
        bk.embed_groups(rows, labels, kernel=KERNEL, estimator=Mine())[0].distance(groups[0]) < 1e-7
    )


def test_with_shuffled_labels_the_summary_claims_no_differences(study):
    groups, _, _, rows, labels = study
    shuffled = bk.embed_groups(rows, np.random.default_rng(0).permutation(labels), kernel=KERNEL)
    assert np.mean(shuffled.summary()["lower"] > 0) <= 0.05 < np.mean(groups.summary()["lower"] > 0)


def test_different_groups_draws_are_independent_even_for_equal_rows(study):
    rows, labels = study[3:]
    rows = np.where((labels == 4)[:, None], np.roll(rows, 6, axis=0), rows)
    groups = bk.embed_groups(rows, labels, kernel=KERNEL)
    posterior = groups.to_arviz().posterior["distance"].sel(group=[3, 4]).values.reshape(-1, 2)
    values = [groups[g].sample_values(rows[:1], 2000)[:, 0] for g in (3, 4)]
    assert abs(np.corrcoef(posterior.T)[0, 1]) < 0.2 and abs(np.corrcoef(values)[0, 1]) < 0.1


@pytest.mark.slow
def test_weights_undo_a_biased_sample_and_count_as_fewer_rows():
    rows, labels, truths = simulate([12] * 30)
    rng = np.random.default_rng(0)
    means = rng.normal(0, 0.5, (30, 3))[labels]
    # Rows drawn half a deviation too high, with the ratio of the two densities as their weight.
    offsets = rows - means + [0.5, 0, 0]
    rows, weights = means + offsets, np.exp(-0.5 * offsets[:, 0])
    weighted, unweighted = (
        bk.embed_groups(rows, labels, kernel=KERNEL, weights=each) for each in (weights, None)
    )
    ours = errors(weighted, truths)
    assert np.sum(ours**2) < np.sum(errors(unweighted, truths) ** 2)
    biases = [
        np.mean([post.expect()[0] for post in fit.values()]) - means[:, 0].mean()
        for fit in (weighted, unweighted)
    ]
    assert abs(biases[0]) < 0.5 * biases[1] and biases[1] > 0.25
    assert np.mean(ours <= [post.radius() for post in weighted.values()]) >= 0.8
    own = weights[:12]
    assert weighted[0].report.effective_rows == pytest.approx(own.sum() ** 2 / (own @ own))
    plain = weighted.expect(0)["plain"][0]
    assert plain == pytest.approx(np.average(rows[:12, 0], weights=own))


def test_only_the_weights_within_a_group_matter_and_zero_drops_a_row(study):
    groups, _, _, rows, labels = study
    table = pd.DataFrame(np.vstack([rows, [50, 50, 50]]), columns=list("xyz"))
    table = table.assign(site=np.append(labels, 5), w=np.append(1.0 + labels, 0))
    weighted = bk.embed_groups(table, "site", kernel=KERNEL, weights="w")
    assert_allclose(weighted.gram(), groups.gram(), rtol=1e-6)
    new = table.query("site == 2").assign(w=np.arange(40.0))
    alone = bk.embed_groups(table, "site", kernel=KERNEL, weights="w", estimator="empirical")
    assert_allclose(
        alone.embed(new, weights="w").expect(), np.average(new.iloc[:, :3], 0, new["w"])
    )
    with pytest.raises(bk.InputError, match="group 0 has weights that are all zero"):
        bk.embed_groups(rows, labels, weights=labels)


def test_the_stand_ins_for_many_groups_agree_with_the_exact_answers(study, monkeypatch):
    model = study[0].model
    exact = geometry.Geometry(model)
    squares, exact_map = exact.squares_from_pooled, exact.map()
    for name, limit in {"_MOST_ROWS_POOLED": 0, "_MOST_GROUPS_MAPPED": 0}.items():
        monkeypatch.setattr(geometry, name, limit)
    monkeypatch.setattr(geometry, "_ROWS_STANDING_IN", 60)
    monkeypatch.setattr(geometry, "_LANDMARKS", 100)
    rough = geometry.Geometry(model)
    assert_allclose(rough.squares_from_pooled, squares, atol=3e-4)
    assert_allclose(np.abs(rough.map().positions), np.abs(exact_map.positions), atol=3e-3)


def test_a_groups_own_answers_are_values_that_its_columns_can_hold(rng):
    labels = np.repeat(np.arange(30), 4)
    counts = rng.poisson(rng.gamma(2, 0.3, 30)[labels][:, None], (120, 2)).astype(float)
    counts[0, 1] = 9999
    groups = bk.embed_groups(counts, labels)
    for post in (groups[g] for g in range(1, 30, 4)):
        lower, upper = post.expect_interval(lambda x: x[:, 0] == 0)
        assert 0 <= lower <= post.expect(lambda x: x[:, 0] == 0) <= upper <= 1
        assert post.expect().min() >= 0 and post.expect().max() < 4
        assert np.isin(post.quantile([0.1, 0.5, 0.9], 0), counts).all()
        assert np.isin(post.sample(20), counts).all()
    rows, index = groups[5].herd(2, return_index=True)
    assert (labels[index] == 5).all() and (counts[index] == rows).all()


@pytest.mark.parametrize("call", ["empirical_bayes", "james_stein", "regress"])
def test_one_groups_file_holds_nothing_of_anothers(call, rng, tmp_path):
    site = np.repeat(np.arange(20), 5)
    table = pd.DataFrame(
        {"pay": rng.lognormal(size=100), "age": rng.normal(size=100), "site": site}
    )
    table["mail"] = pd.Categorical([f"person{n}@example.org" for n in range(100)], ordered=True)
    table = table.assign(doctor=[f"doctor {chr(65 + n)}" for n in site], sex=list("fm") * 50)
    if call == "regress":
        post = bk.regress(". ~ (1 | site)", table, permutations=1).at({"site": 0})
    else:
        post = bk.embed_groups(table, "site", estimator=call)[0]
    post.save(tmp_path / "one.bkme")
    with zipfile.ZipFile(tmp_path / "one.bkme") as archive:
        stored = b"".join(map(archive.read, archive.namelist()))
    others = table[site != 0]
    secrets = [text.encode() for text in (*others["mail"], *others["doctor"])]
    secrets += [number.tobytes() for number in others[["pay", "age"]].to_numpy().ravel()]
    for content in (stored, pickle.dumps(post)):
        # The kernel's own scales may be values of the data, such as a median.
        assert sum(secret in content for secret in secrets) <= 1 and b"person1@" in content
        assert not any(secret in content for secret in secrets[:190])
    for rows in (post.to_points()[0], post.to_points(exact=True)[0], post.sample(200)):
        assert not any(rows[name].isin(others[name]).any() for name in ("pay", "mail", "doctor"))
    assert_allclose(bk.load(tmp_path / "one.bkme").expect(), post.expect())


def test_a_group_that_borrows_others_own_objects_cannot_leave_the_fit(tmp_path):
    kernel = Custom(lambda a, b: len(set(a) & set(b)))
    post = bk.embed_groups(["ab", "bc", "cd", "de", "ea", "ac"], list("xxyyzz"), kernel=kernel)["x"]
    for leave in (
        lambda: post.save(tmp_path / "x.bkme"),
        lambda: pickle.dumps(post),
        post.to_points,
    ):
        with pytest.raises(bk.InputError, match="other groups' rows"):
            leave()


def test_a_group_beyond_all_the_others_keeps_its_own_embedding(study):
    groups, _, _, rows, labels = study
    far = rows[labels == 5] + 1000
    plain = bk.Embedding.from_points(far, kernel=KERNEL)
    fitted = bk.embed_groups(np.vstack([rows, far]), np.append(labels, [99] * 6), kernel=KERNEL)[99]
    for post in (fitted, groups.embed(far)):
        assert post.distance(plain) < 0.6 * plain.norm()
        assert_allclose(post.expect(), far.mean(axis=0), atol=1.2)
