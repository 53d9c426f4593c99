"""The tests with `given=`: their level, and their power and speed beside causal-learn's KCI.

`rival` and `speed` need `pip install causal-learn`.
"""

import conditional_problems as problems
import numpy as np
import pandas as pd
import peers
from parts import averaged, main, timed

import bayeskme as bk

LEVEL = 0.05
# The level does not depend on their number, and the default 999 would double the running time.
PERMUTATIONS = 199


def our_pvalue(x, y, z, permutations=PERMUTATIONS):
    return bk.hsic_test(x, y, given=z, permutations=permutations, missing="keep").pvalue


def kci_pvalue(x, y, z):
    from causallearn.utils.cit import CIT

    rows = np.column_stack([x, y, z])
    return CIT(rows, "kci")(0, 1, list(range(2, rows.shape[1])))


@averaged(2000)
def level(rng):
    """The share of true nulls that are rejected at 0.05. All but the last have 200 rows."""
    pvalues = {
        "continuous": our_pvalue(*problems.continuous_null(rng)),
        "tied": our_pvalue(*problems.tied_null(rng)),
        "mixed, with gaps": our_pvalue(*problems.mixed_null(rng)),
        "two samples, 300 against 20": bk.mmd_test(
            *problems.two_samples(rng, (300, 20)), given="age", permutations=PERMUTATIONS
        ).pvalue,
    }
    for rows, pvalue in pvalues.items():
        yield {"rows": rows}, {"rejected": pvalue <= LEVEL}


def rejections(columns, name, test, repeats, seed):
    """The shares rejected under a problem's null and under its alternative."""
    number = [each.__name__ for each in problems.PROBLEMS].index(name)
    problem, shares = problems.PROBLEMS[number], []
    for strength in (0, 1):
        seeds = ([seed, columns, number, strength, r] for r in range(repeats))
        samples = (problem(np.random.default_rng(s), 200, columns, strength) for s in seeds)
        shares.append(np.mean([globals()[test](*each) <= LEVEL for each in samples]))
    return shares


def all_rejections(test, repeats, seed):
    names = [each.__name__ for each in problems.PROBLEMS]
    return [[d, name, *rejections(d, name, test, repeats, seed)] for d in (1, 3) for name in names]


def _table(found, name, repeats):
    table = pd.DataFrame(
        found, columns=["columns_given", "problem", f"{name}_level", f"{name}_power"]
    )
    return table.assign(problem=table["problem"].str.replace("_", " "), repeats=repeats)


def power(repeats=50, seed=0):
    """Rejections at 0.05 on the same 200 rows, under each problem's null and its alternative."""
    old = peers.released("0.2", "conditional_tests.all_rejections", "our_pvalue", repeats, seed)
    ours = all_rejections("our_pvalue", repeats, seed)
    return _table(ours, "our", repeats).merge(_table(old, "version_0.2", repeats))


def rival(repeats=50, seed=0):
    """The same for KCI."""
    return _table(all_rejections("kci_pvalue", repeats, seed), "KCI", repeats)


def speed(repeats=1, seed=0):
    """Processor seconds for 2,000 rows, each test with its defaults, after a first call."""
    rng, table = np.random.default_rng(seed), []
    for columns in (1, 3):
        sample = problems.waves(rng, 2000, columns, 1)
        our_pvalue(*sample)
        kci_pvalue(*(part[:100] for part in sample))
        ours = np.mean([timed(our_pvalue, *sample, 999)[1] for _ in range(repeats)])
        theirs = np.mean([timed(kci_pvalue, *sample)[1] for _ in range(repeats)])
        row = {"columns_given": columns, "our_seconds": ours, "KCI_seconds": theirs}
        table.append(row | {"times_faster": theirs / ours, "repeats": repeats})
    return pd.DataFrame(table)


if __name__ == "__main__":
    main("conditional", [level, power, rival, speed])
