"""Each call with `rank=` beside the same call without it, on both sides of the cost rule.

Each function gives rows of (work, what it is divided by, our seconds, those seconds).
"""

from functools import partial

import numpy as np
from clock import in_turns

import bayeskme as bk


def _calls(X, Y):
    kernel, weights = bk.kernels.Gaussian((2 * X.shape[1]) ** 0.5), 1 + np.arange(len(X)) % 3
    return {
        "embed": partial(bk.embed, X),
        "mmd": partial(bk.mmd, X, Y),
        "weighted mmd": partial(bk.mmd, X, Y, weights=(weights, weights)),
        "hsic": partial(bk.hsic, X, Y),
        "weighted hsic": partial(bk.hsic, X, Y, weights=weights),
        "rank_samples": partial(bk.rank_samples, X, {"near": Y, "far": Y + 0.1}),
        "covariance": partial(bk.covariance, X, Y),
        "conditional": partial(bk.conditional, X, Y),
        # The default tests have no exact path to compare with.
        "mmd_test": partial(bk.mmd_test, X, Y, kernel=kernel),
        "hsic_test": partial(bk.hsic_test, X, Y, kernel_x=kernel, kernel_y=kernel),
    }


def _compared(names, shapes, rng, repeats, ranks=(32, 256)):
    table = []
    for rows, columns in shapes:
        calls = _calls(*rng.normal(size=(2, rows, columns)))
        for name in names:
            jobs = {rank: partial(calls[name], rank=rank) for rank in (None, *ranks)}
            in_turns(jobs, 1)
            seconds = in_turns(jobs, repeats)
            work = f"{name}, {rows:,} rows of {columns} columns"
            table += [(f"{work}, rank={r}", "exact", seconds[r], seconds[None]) for r in ranks]
    return table


def effects(rng, repeats):
    shapes = (5000, 3), (12_000, 3), (20_000, 3), (3000, 300), (6000, 300)
    return _compared(["mmd", "hsic"], shapes, rng, repeats)


def designs(rng, repeats):
    shapes = (2500, 3), (8000, 3), (4000, 100)
    return _compared(["weighted mmd", "weighted hsic", "rank_samples"], shapes, rng, repeats)


def fits(rng, repeats):
    table = _compared(["embed"], [(2500, 3), (6000, 3), (1500, 300), (4000, 300)], rng, repeats)
    shapes = (300, 3), (900, 3), (900, 30)
    return table + _compared(["covariance", "conditional"], shapes, rng, repeats)


def tests(rng, repeats):
    return _compared(["mmd_test", "hsic_test"], [(1200, 3), (1600, 100)], rng, repeats)
