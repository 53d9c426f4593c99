import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import bayeskme as bk

G = bk.kernels.Gaussian(1.0)


def test_each_score_is_the_effect_under_the_targets_kernel(X):
    samples = {"far": X + 2, "wide": 2 * X, 7: X[::-1] + 0.3}
    ranking = bk.rank_samples(X, samples)
    assert ranking.kernel == bk.kernels.choose(X)
    assert ranking.table.index.tolist() == [7, "wide", "far"]
    assert ranking.table["prob_closest"].sum() == pytest.approx(1)
    for label, rows in samples.items():
        effect = bk.mmd(X, rows, kernel=ranking.kernel)
        own = ranking.table.loc[label, ["estimate", "lower", "upper", "normalized"]]
        assert_allclose(own, [effect.estimate, *effect.interval(), effect.normalized])


def test_the_energy_distance_and_kid_match_their_definitions(rng):
    target, a, b = rng.normal(size=(3, 12, 4))

    def unbiased(function):
        within = [function(z, z)[~np.eye(12, dtype=bool)].mean() for z in (target, a)]
        return sum(within) - 2 * function(target, a).mean()

    for kernel, function in (
        (bk.kernels.Energy(), lambda x, y: -cdist(x, y)),
        (bk.kernels.Polynomial(3, gamma="auto"), lambda x, y: (x @ y.T / 4 + 1) ** 3),
    ):
        ranking = bk.rank_samples(target, {"a": a, "b": b}, kernel=kernel)
        assert ranking.unbiased[0] == pytest.approx(unbiased(function))


def test_the_paired_error_is_the_real_one_and_beats_separate_intervals(rng):
    def ranked():
        near, far = rng.normal([[1.0], [1.3]], size=(2, 200))
        return bk.rank_samples(rng.normal(size=25), {"near": near, "far": far}, kernel=G)

    rankings = [ranked() for _ in range(60)]
    gaps = [ranking.unbiased[1] - ranking.unbiased[0] for ranking in rankings]
    errors = [np.sqrt([1, -1] @ ranking.covariance @ [1, -1]) for ranking in rankings]
    assert np.mean(errors) == pytest.approx(np.std(gaps), rel=0.25)
    assert np.mean([ranking.prob_closer("near", "far") > 0.95 for ranking in rankings]) > 0.6
    table = rankings[0].table
    assert table["upper"].iloc[0] > table["lower"].iloc[1]
    assert table["prob_closest"]["near"] == pytest.approx(
        1 - rankings[0].prob_closer("far", "near"), abs=0.01
    )


@pytest.mark.usefixtures("low_rank_path")
def test_low_rank_agrees_with_the_exact_ranking(rng):
    target, near, far = rng.normal([[[0]], [[0.5]], [[0.6]]], size=(3, 1500, 2))
    exact, rough = (
        bk.rank_samples(target, {"near": near, "far": far}, kernel=G, rank=r) for r in (None, 64)
    )
    assert_allclose(rough.unbiased, exact.unbiased, rtol=0.02)
    assert_allclose(rough.table["behind_se"], exact.table["behind_se"], rtol=0.25)


def test_a_ranking_of_mixed_tables_prints_plots_and_saves(penguins, tmp_path):
    gappy = penguins.assign(body_mass_g=penguins["body_mass_g"].mask(np.arange(30) < 15))
    samples = {"$gappy$": gappy, ("copy", 1): penguins[penguins.columns[::-1]]}
    ranking = bk.rank_samples(penguins, samples, missing="keep")
    ranking.save(tmp_path / "ranking")
    for copy in (bk.load(tmp_path / "ranking"), pickle.loads(pickle.dumps(ranking))):
        pd.testing.assert_frame_equal(copy.table, ranking.table)
        assert copy.missing == "keep" and "('copy', 1) is closer than '$gappy$'" in repr(copy)
    ax = ranking.plot()
    ax.figure.canvas.draw()
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["('copy', 1)", "$gappy$"]


def test_bad_input_names_the_sample(X):
    for call, words in (
        (lambda: bk.rank_samples(X, [X, X]), "dict of two or more"),
        (lambda: bk.rank_samples(X, {"a": X}), "bk.mmd"),
        (lambda: bk.rank_samples(X, {"a": X, "b": X[:, :1]}), r"samples\['b'\] has 1 column"),
        (lambda: bk.rank_samples(X, {"a": X[:3], "b": X}), r"samples\['a'\] has 3 row"),
        (lambda: bk.rank_samples(X, {"a": X, "b": X}).prob_closer("a", "c"), "second is 'c'"),
    ):
        with pytest.raises(bk.InputError, match=words):
            call()
