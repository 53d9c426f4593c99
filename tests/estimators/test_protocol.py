"""No call looks at an estimator's type: a subclass is its parent, until it overrides `fit`."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayeskme as bk
from bayeskme import learn

KERNEL = bk.kernels.Gaussian(1.0)
X = np.random.default_rng(0).normal(size=(24, 2))
Y = X[:, :1] + np.random.default_rng(1).normal(size=(24, 1))
LONG = np.random.default_rng(2).normal(size=(1100, 2))
GROUP = np.arange(24) // 6
BAGS = np.split(X, 4)


def reloaded_groups(estimator):
    bk.embed_groups(X, GROUP, kernel=KERNEL, estimator=estimator).save("groups.bkme")
    return bk.load("groups.bkme")[0](X)


CALLS = {
    "embed": lambda e: bk.embed(X, estimator=e)(X),
    "low rank": lambda e: bk.embed(LONG, estimator=e, rank=8)(X),
    "groups": reloaded_groups,
    "mmd": lambda e: bk.mmd(X, X[:12] + 1, estimator=e).estimate,
    "hsic": lambda e: bk.hsic(X, Y, estimator=e).estimate,
    "covariance": lambda e: bk.covariance(X, Y, estimator=e).norm(),
    "compare": lambda e: bk.compare(X[:5], estimators={"it": e}).scores["it"],
    "risk_study": lambda e: bk.risk_study(
        X, n=5, estimators={"it": e}, repeats=2, yardsticks=False
    ).samples["loss"],
    "bags": lambda e: (
        learn.DistributionRegressor(estimator=e, scale=1.0, penalty=0.1)
        .fit(BAGS, [0.0, 1.0, 3.0, 2.0])
        .predict([bag + 0.5 for bag in BAGS])
    ),
    "selector": lambda e: learn.HSICSelector(1, estimator=e).fit(X, Y[:, 0]).ranking_,
}


@pytest.fixture(params=CALLS.values(), ids=CALLS)
def call(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return request.param


@pytest.mark.parametrize("parent", [bk.Empirical, bk.EmpiricalBayes])
@pytest.mark.usefixtures("low_rank_path")
def test_an_empty_subclass_behaves_as_its_parent(call, parent):
    class Empty(parent):
        pass

    assert_allclose(call(Empty()), call(parent()), rtol=1e-12)


@pytest.mark.parametrize("parent", [bk.Empirical, bk.Bayes])
def test_an_overridden_fit_is_honoured(call, parent):
    seen = []

    @dataclass
    class Halved:
        def fit(self, X, kernel, *, weights, seed):
            seen.append(type(self).__name__)
            return bk.Embedding.from_points(X, weights / 2, kernel=kernel)

    class Overriding(parent):
        fit = Halved.fit

    assert_allclose(call(Overriding()), call(Halved()), rtol=1e-12)
    assert "Overriding" in seen


def test_a_subclass_of_bayes_keeps_the_sampler_and_the_fast_refits():
    class Empty(bk.Bayes):
        pass

    assert Empty(chains=3).band_model == bk.Bayes(chains=3).band_model
    assert Empty().for_refits() == bk.Bayes().for_refits() != bk.Bayes()
