"""The power of the default tests at 0.05, beside rivals that see the same samples."""

import numpy as np
import pandas as pd
import peers
import power_problems as problems
import rival_tests
from parts import main
from real_tables import as_numbers
from scipy.special import logsumexp

import bayeskme as bk

LEVEL = 0.05
ABLATIONS = {
    "joint kernels alone": ["values", "gaps", "residual", "spread", "pair"],
    "without the joint kernels": ["joint"],
    "without single columns": ["values", "gaps"],
    "without columns given the others": ["residual"],
    "without the spread": ["spread"],
    "without pairs": ["pair"],
}


def rejected(pvalues):
    return np.mean(np.array(list(pvalues)) <= LEVEL)


def without(test, kinds):
    """The p-value if these kinds of kernel had no weight."""
    kept = ~np.isin(test.views.kinds, kinds)
    statistics = logsumexp(test.scores[kept], b=test.weights[kept, None], axis=0)
    return np.mean(statistics >= statistics[0])


def pooled(X, Y):
    rows = as_numbers(pd.concat([pd.DataFrame(X), pd.DataFrame(Y)], ignore_index=True))
    return rows, np.arange(len(rows)) < len(X)


def first_release(family, repeats, seed):
    found = peers.call("our_pvalues", release="0.1", family=family, repeats=repeats, seed=seed)[
        "value"
    ]
    return {name: rejected(pvalues) for name, pvalues in found.items()}


def two_samples(repeats=60, seed=0):
    """`mmd_test`, its rivals, and the same test without some of its kernels."""
    rng, table = np.random.default_rng(seed), []
    released = first_release("TWO_SAMPLES", repeats, seed) | first_release("NULLS", repeats, seed)
    for name, pairs in problems.samples_of(problems.TWO_SAMPLES | problems.NULLS, repeats, seed):
        tests = [bk.mmd_test(*pair, seed=rng) for pair in pairs]
        row = {"problem": name, "default": rejected(test.pvalue for test in tests)}
        row["version 0.1"] = released[name]
        numbers = [pooled(*pair) for pair in pairs]
        for rival, pvalue in rival_tests.RIVALS.items():
            row[rival] = rejected(pvalue(*each, rng) for each in numbers)
        for label, kinds in ABLATIONS.items():
            row[label] = rejected(without(test, kinds) for test in tests)
        table.append(row | {"repeats": repeats})
    return pd.DataFrame(table)


def published(repeats=100, seed=0):
    """The MMD-FUSE paper's problems. Our versions of its tests see a third of the samples."""
    rng, table = np.random.default_rng(seed), []
    draws = {name: each[0] for name, each in problems.PUBLISHED.items()}
    for name, pairs in problems.samples_of(draws, repeats, seed):
        row = {
            "problem": name,
            "default": rejected(bk.mmd_test(*p, seed=rng).pvalue for p in pairs),
        }
        for rival, reported in zip(
            ("MMD-FUSE", "MMDAgg"), problems.PUBLISHED[name][1:], strict=True
        ):
            raw = ((np.vstack(pair), np.arange(1000) < 500) for pair in pairs[: -(-repeats // 3)])
            row[f"{rival}, published"] = reported
            row[f"{rival}, here"] = rejected(rival_tests.RIVALS[rival](*each, rng) for each in raw)
        table.append(row | {"repeats": repeats})
    return pd.DataFrame(table)


def independence(repeats=60, seed=0):
    """`hsic_test`, beside hyppo's tests with their defaults."""
    rng, table, arrays = np.random.default_rng(seed), [], {}
    released = first_release("INDEPENDENCE", repeats, seed)
    for number, (name, pairs) in enumerate(
        problems.samples_of(problems.INDEPENDENCE, repeats, seed)
    ):
        ours = rejected(bk.hsic_test(*pair, seed=rng).pvalue for pair in pairs)
        table.append({"problem": name, "default": ours, "version 0.1": released[name]})
        for repeat, (X, Y) in enumerate(pairs):
            arrays |= {f"x{number}_{repeat}": as_numbers(X), f"y{number}_{repeat}": as_numbers(Y)}
    table = pd.DataFrame(table)
    for test, pvalues in peers.call("hyppo_pvalues", **arrays)["value"].items():
        table[f"hyppo's {test}"] = [rejected(own) for own in np.reshape(pvalues, (-1, repeats))]
    return table.assign(repeats=repeats)


if __name__ == "__main__":
    main("power", [two_samples, published, independence])
