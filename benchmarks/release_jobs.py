"""Calls that the releases have too, so that any version can run them."""

import numpy as np
import power_problems
from clock import in_turns

import bayeskme as bk


def pvalues(family, repeats, seed):
    test = bk.hsic_test if family == "INDEPENDENCE" else bk.mmd_test
    draws = getattr(power_problems, family)
    if family == "PUBLISHED":
        draws = {name: each[0] for name, each in draws.items()}
    samples = power_problems.samples_of(draws, repeats, seed)
    return {
        name: [test(*pair, seed=number).pvalue for number, pair in enumerate(pairs)]
        for name, pairs in samples
    }


def seconds(repeats, seed):
    """The median of each call after its first. Rows have ten columns unless stated."""
    X, Y = np.random.default_rng(seed).normal(size=(2, 100_000, 10))
    kernel, x, y = bk.kernels.Gaussian(20**0.5), X[:1000], Y[:1000]
    wide = np.random.default_rng(seed).normal(size=(2, 3000, 512))
    jobs = {
        "embed, 50 rows": lambda: bk.embed(X[:50]),
        "embed and its intervals, 50 rows": lambda: bk.embed(X[:50]).interval(Y[:50]),
        "embed by NUTS, 50 rows": lambda: bk.embed(X[:50], estimator="bayes"),
        "embed, 100,000 rows at rank 512": lambda: bk.embed(X, rank=512),
        "mmd, one bandwidth, 10,000 a side": lambda: bk.mmd(X[:10_000], Y[:10_000], kernel=kernel),
        "mmd, 3,000 a side of 512 columns": lambda: bk.mmd(*wide),
        "mmd, 100,000 a side at rank 128": lambda: bk.mmd(X, Y, rank=128),
        "hsic, 30,000 rows at rank 64": lambda: bk.hsic(X[:30_000], Y[:30_000], rank=64),
        "hsic, 1,000 rows": lambda: bk.hsic(x, y),
        "mmd_test, one bandwidth": lambda: bk.mmd_test(x, y, kernel=kernel),
        "hsic_test, one bandwidth": lambda: bk.hsic_test(x, y, kernel_x=kernel, kernel_y=kernel),
        "mmd_test, default": lambda: bk.mmd_test(x, y),
        "hsic_test, default": lambda: bk.hsic_test(x, y),
        "200 groups of 20, and their summary": lambda: bk.embed_groups(
            X[:4000], np.arange(4000) // 20
        ).summary(),
        "covariance, 300 rows": lambda: bk.covariance(X[:300], Y[:300]),
        "conditional, 300 rows": lambda: bk.conditional(X[:300], Y[:300]),
    }
    in_turns(jobs, 1)
    return in_turns(jobs, repeats)
