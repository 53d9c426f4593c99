"""Calls that the releases have too, so that any version can run them."""

from functools import reduce

import numpy as np
import power_problems
from clock import in_turns

import bayeskme as bk


def tests(family, repeats, seed):
    test = bk.hsic_test if family == "INDEPENDENCE" else bk.mmd_test
    draws = getattr(power_problems, family)
    if family == "PUBLISHED":
        draws = {name: each[0] for name, each in draws.items()}
    for name, pairs in power_problems.samples_of(draws, repeats, seed):
        yield name, [test(*pair, seed=number) for number, pair in enumerate(pairs)]


def pvalues(family, repeats, seed):
    return {name: [test.pvalue for test in own] for name, own in tests(family, repeats, seed)}


def seconds(repeats, seed):
    """The median of each call after its first. Rows have ten columns unless stated."""
    X, Y = np.random.default_rng(seed).normal(size=(2, 100_000, 10))
    kernel, x, y = bk.kernels.Gaussian(20**0.5), X[:1000], Y[:1000]
    wide = np.random.default_rng(seed).normal(size=(2, 3000, 512))
    weights, cluster, monitor = (
        np.exp(Y[-1000:, 0] / 2),
        np.sqrt(10 * np.arange(1000)) // 1,
        bk.Monitor(x),
    )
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
        "mmd_test, default, 50 a side": lambda: bk.mmd_test(X[:50], Y[:50]),
        "mmd_test, default, 50,000 a side": lambda: bk.mmd_test(X[:50_000], Y[:50_000]),
        "mmd_test, weights": lambda: bk.mmd_test(x, y, weights=(weights, weights)),
        "mmd_test, unequal clusters": lambda: bk.mmd_test(x, y, clusters=(cluster, cluster + 100)),
        "mmd_test, given": lambda: bk.mmd_test(x, y, given=[0, 1]),
        "k_sample_test, 10 samples": lambda: bk.k_sample_test(X[:2000], np.arange(2000) % 10),
        "hsic_test, default, 100 rows": lambda: bk.hsic_test(X[:100], Y[:100]),
        "hsic_test, weights": lambda: bk.hsic_test(x, y, weights=weights),
        "hsic_test, given": lambda: bk.hsic_test(x[:, :2], y[:, :2], given=x[:, 2:5]),
        "screen, 200 groups of 20": lambda: bk.screen(X[:4000], np.arange(4000) // 20).table,
        "Monitor, 1,000 rows": lambda: bk.Monitor(x),
        "100 updates of 10 rows": lambda: reduce(bk.Monitor.update, np.split(y, 100), monitor),
        "200 groups of 20, and their summary": lambda: bk.embed_groups(
            X[:4000], np.arange(4000) // 20
        ).summary(),
        "covariance, 300 rows": lambda: bk.covariance(X[:300], Y[:300]),
        "conditional, 300 rows": lambda: bk.conditional(X[:300], Y[:300]),
    }
    in_turns(jobs, 1)
    return in_turns(jobs, repeats)
