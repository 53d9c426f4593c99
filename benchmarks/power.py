"""The power of the default tests at 0.05, beside rivals that see the same samples."""

import numpy as np
import pandas as pd
import peers
import power_problems as problems
import release_jobs
import rival_tests
from parts import main
from real_tables import as_numbers
from scipy.special import logsumexp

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


def _beside_release(family, repeats, seed, ablations=()):
    old, table = peers.released("0.2", "release_jobs.pvalues", family, repeats, seed), []
    for name, tests in release_jobs.tests(family, repeats, seed):
        row = {"problem": name, "default": rejected(test.pvalue for test in tests)}
        row["version 0.2"] = rejected(old[name])
        row |= {key: rejected(without(test, ABLATIONS[key]) for test in tests) for key in ablations}
        table.append(row | {"repeats": repeats})
    return pd.DataFrame(table)


def two_samples(repeats=60, seed=0):
    """`mmd_test`, and the same test without some of its views."""
    families = "TWO_SAMPLES", "NULLS"
    return pd.concat(_beside_release(each, repeats, seed, ABLATIONS) for each in families)


def published(repeats=100, seed=0):
    """The MMD-FUSE paper's problems."""
    return _beside_release("PUBLISHED", repeats, seed)


def independence(repeats=60, seed=0):
    """`hsic_test`."""
    return _beside_release("INDEPENDENCE", repeats, seed)


def two_samples_rivals(repeats=60, seed=0):
    """The rivals of `mmd_test`."""
    rng, table = np.random.default_rng(seed), []
    for name, pairs in problems.samples_of(problems.TWO_SAMPLES | problems.NULLS, repeats, seed):
        row, numbers = {"problem": name}, [pooled(*pair) for pair in pairs]
        for rival, pvalue in rival_tests.RIVALS.items():
            row[rival] = rejected(pvalue(*each, rng) for each in numbers)
        table.append(row | {"repeats": repeats})
    return pd.DataFrame(table)


def published_rivals(repeats=100, seed=0):
    """That paper's own figures, and our versions of its tests on a third of the samples."""
    rng, table = np.random.default_rng(seed), []
    draws = {name: each[0] for name, each in problems.PUBLISHED.items()}
    for name, pairs in problems.samples_of(draws, repeats, seed):
        row = {"problem": name}
        for rival, reported in zip(
            ("MMD-FUSE", "MMDAgg"), problems.PUBLISHED[name][1:], strict=True
        ):
            raw = ((np.vstack(pair), np.arange(1000) < 500) for pair in pairs[: -(-repeats // 3)])
            row[f"{rival}, published"] = reported
            row[f"{rival}, here"] = rejected(rival_tests.RIVALS[rival](*each, rng) for each in raw)
        table.append(row | {"repeats": repeats})
    return pd.DataFrame(table)


def independence_rivals(repeats=60, seed=0):
    """hyppo's tests, with their defaults."""
    arrays, samples = {}, problems.samples_of(problems.INDEPENDENCE, repeats, seed)
    for number, (_, pairs) in enumerate(samples):
        for repeat, (X, Y) in enumerate(pairs):
            arrays |= {f"x{number}_{repeat}": as_numbers(X), f"y{number}_{repeat}": as_numbers(Y)}
    table = pd.DataFrame({"problem": list(problems.INDEPENDENCE)})
    for test, pvalues in peers.call("hyppo_pvalues", **arrays)["value"].items():
        table[f"hyppo's {test}"] = [rejected(own) for own in np.reshape(pvalues, (-1, repeats))]
    return table.assign(repeats=repeats)


if __name__ == "__main__":
    rivals = [two_samples_rivals, published_rivals, independence_rivals]
    main("power", [two_samples, published, independence, *rivals])
