import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import cdist

import bayeskme as bk
from bayeskme import graphical
from bayeskme.compute import threads
from bayeskme.kernels import Gaussian

KERNEL = Gaussian(1.5)


@pytest.mark.parametrize(("cores", "outlier"), [(1, 0), (3, 0), (3, 1e4)])
@pytest.mark.slow
def test_compiled_and_threaded_sums_equal_brute_force(cores, outlier, rng, monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: cores)
    X, Y = rng.normal(size=(2100, 6)), rng.normal(0.1, size=(4500, 6))
    Y[7] += outlier
    XX, YY, XY = (np.exp(-cdist(*z, "sqeuclidean") / 4.5) for z in ((X, X), (Y, Y), (X, Y)))
    exact = sum((K.sum() - len(K)) / (K.size - len(K)) for K in (XX, YY)) - 2 * XY.mean()
    assert bk.mmd(X, Y, kernel=KERNEL).unbiased == pytest.approx(exact, abs=1e-13)
    assert_allclose(KERNEL(X, Y), XY, atol=1e-13)


def test_single_precision_is_close_and_ends_with_its_call(rng):
    X, Y = 1.7e9 + rng.normal(size=(2, 300, 6))
    exact, single = (bk.mmd(X, Y, kernel=KERNEL, dtype=d).unbiased for d in ("float64", "float32"))
    assert 0 < abs(single - exact) < 1e-6 and bk.mmd(X, Y, kernel=KERNEL).unbiased == exact


@pytest.mark.usefixtures("low_rank_path")
@pytest.mark.slow
def test_a_low_rank_effect_is_near_the_exact_one(rng, tmp_path):
    X, Y = rng.normal(size=(3000, 3)), rng.normal(0.1, size=(2500, 3))
    exact, found = bk.mmd(X, Y, kernel=KERNEL), bk.mmd(X, Y, kernel=KERNEL, rank=128)
    assert found.estimate == pytest.approx(exact.estimate, rel=0.05)
    assert found.interval() == pytest.approx(exact.interval(), rel=0.15)
    assert_allclose(found.witness.interval(X[:3]), exact.witness.interval(X[:3]), atol=0.004)
    found.save(tmp_path / "effect.bkme")
    assert "3000 rows and 2500" in repr(found) == repr(bk.load(tmp_path / "effect.bkme"))
    sketches = [bk.Sketch(KERNEL, 256).update(rows) for rows in (X, Y)]
    point = bk.mmd(*sketches, estimator="empirical")
    assert point.estimate == pytest.approx(exact.plugin, rel=0.1) and point.approximation_error


def test_low_rank_statistics_are_near_the_exact_ones(rng):
    X, Y = rng.normal(size=(1500, 2)), rng.normal(0.3, size=(1301, 2))
    exact = bk.mmd(X, Y, kernel=KERNEL).unbiased
    for design in ({}, {"block_length": 10}):
        test = bk.mmd_test(X, Y, kernel=KERNEL, rank=64, permutations=99, **design)
        assert test.statistic == pytest.approx(exact, rel=0.03) and test.pvalue == 0.01
    assert "Approximate" in repr(test) and 0 < test.kernel_error < 1e-3
    Y, kernels = X[:, 0] ** 2 + 3 * rng.normal(size=1500), {"kernel_x": KERNEL, "kernel_y": KERNEL}
    exact = bk.hsic(X, Y, **kernels).unbiased
    for design in ({}, {"strata": np.arange(1500) % 3}):
        test = bk.hsic_test(X, Y, rank=64, permutations=99, **kernels, **design)
        assert test.statistic == pytest.approx(exact, rel=1e-3) and test.pvalue == 0.01


@pytest.mark.parametrize("test", [bk.mmd_test, bk.hsic_test])
@pytest.mark.slow
def test_low_rank_pvalues_are_uniform_under_the_null(test, rng):
    names = ["kernel"] if test is bk.mmd_test else ["kernel_x", "kernel_y"]
    options, pvalues = dict.fromkeys(names, KERNEL) | {"rank": 4, "permutations": 99}, []
    for _ in range(40):
        X, Y = rng.normal(size=(2, 1100))
        X, Y = np.sort(X), np.sort(Y) if test is bk.mmd_test else Y
        pvalues.append(test(X, Y, seed=rng, **options).pvalue)
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01
    assert test(np.ones(1100), np.ones(1100), rank=4).pvalue == 1


def test_a_low_rank_conditional_agrees_with_the_exact_one(rng, tmp_path):
    x = rng.normal(size=600)
    y, options = np.sin(x) + rng.normal(0, 0.3, 600), {"kernel_x": Gaussian(0.7), "penalty": 1e-3}
    exact, found = bk.conditional(x, y, **options), bk.conditional(x, y, rank=20, **options)
    found.save(tmp_path / "cond.bkme")
    found, at = bk.load(tmp_path / "cond.bkme"), np.linspace(-2, 2, 5)
    assert_allclose(found.interval(at), exact.interval(at), atol=2e-3)
    prior = bk.embed_distribution(dist.Normal(0.5, 0.5), kernel=exact.kernel_x)
    ours, theirs = (bk.bayes_rule(cond, prior, 0.8).expect() for cond in (found, exact))
    assert ours == pytest.approx(theirs, abs=0.01) and exact.kernel_error == 0
    assert "Approximate" in repr(bk.conditional(x, y, rank=3, **options))


@pytest.mark.slow
def test_belief_propagation_goes_past_the_exact_limit(rng):
    a = rng.normal(size=12_000)
    frame = pd.DataFrame({"a": a, "b": a + rng.normal(size=12_000)})
    with pytest.raises(bk.InputError, match="limit.*rank="):
        graphical.BeliefPropagation([("a", "b")]).fit(frame)
    model = graphical.BeliefPropagation([("a", "b")], rank=16).fit(frame)
    assert model.infer({"b": 1.0})["a"].expect() == pytest.approx(0.5, abs=0.06)


@pytest.mark.slow
def test_the_sequence_models_agree_with_their_exact_forms(rng):
    states = np.cumsum(rng.random(200) < 0.15) % 2 * 2.0 + rng.normal(0, 0.2, 200)
    seen, actions = rng.normal(states, 0.4), rng.integers(2, size=199)
    fixed = {"kernel_state": KERNEL, "kernel_observation": KERNEL, "penalty": 1e-3}

    def answers(rank):
        hmm = graphical.SpectralHMM(2, window=1, kernel=KERNEL, kernel_rank=rank).fit(seen)
        tracker = graphical.KernelFilter(rank=rank, **fixed).fit(states, seen)
        record = states[:-1], actions, states[:-1] * actions, states[1:], seen[1:]
        agent = graphical.KernelPOMDP(0.5, rank=rank, **fixed).fit(*record)
        beliefs = hmm.forecast(seen[:9]) + tracker.filter(seen[:9])
        return [belief.expect() for belief in beliefs] + agent.action_values(agent.prior).tolist()

    assert_allclose(answers(8), answers(None), atol=0.02)
