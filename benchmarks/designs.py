"""Each test under each design, on real tables: its level, and its power with unequal clusters."""

import warnings

import design_problems as problems
import numpy as np
import pandas as pd
import peers
from parts import main

import bayeskme as bk

LEVEL = 0.05


def _rejected(pvalues):
    """The share among the calls that answer, or nothing if most refuse."""
    answers = [each for each in pvalues if each is not None]
    return np.mean(np.array(answers) <= LEVEL) if 2 * len(answers) > len(pvalues) else np.nan


def _table(family, repeats, seed, released=False):
    table = []
    for test, design in getattr(problems, family):
        arguments = family, test, design, repeats, seed
        if released:
            pvalues = peers.released("0.2", "design_problems.pvalues", *arguments)
        else:
            pvalues = problems.pvalues(*arguments)
        row = {"test": test, "design": design, "rejected": _rejected(pvalues)}
        table.append(row | {"refused": pvalues.count(None) / repeats, "repeats": repeats})
    return pd.DataFrame(table)


def level(repeats=1000, seed=0):
    """The share of true nulls that is rejected at 0.05."""
    return _table("NULLS", repeats, seed)


def level_of_release(repeats=40, seed=0):
    """The same for version 0.2, on the first of those samples."""
    return _table("NULLS", repeats, seed, released=True)


def power(repeats=200, seed=0):
    """With unequal clusters, beside version 0.2."""
    ours, old = (_table("EFFECTS", repeats, seed, released) for released in (False, True))
    return pd.DataFrame(
        {"problem": ours["design"], "default": ours["rejected"], "version 0.2": old["rejected"]}
    ).assign(repeats=repeats)


if __name__ == "__main__":
    warnings.simplefilter("ignore", bk.BayesKMEWarning)
    main("designs", [level, level_of_release, power])
