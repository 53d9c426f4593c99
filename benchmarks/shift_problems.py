"""Real tables with a class, and samples from them whose shift or treatment is known."""

import functools
from typing import NamedTuple

import numpy as np
import pandas as pd
from real_tables import as_numbers, r_table
from scipy import special, stats
from sklearn.ensemble import HistGradientBoostingClassifier

# The package, the table, its column of classes, and any that are left out.
TABLES = {
    "diamonds": ("ggplot2", "diamonds", "cut", ()),
    "wages": ("AER", "CPS1988", "region", ()),
    "credit": ("modeldata", "credit_data", "Status", ()),
    "churn": ("modeldata", "mlc_churn", "churn", ("state",)),
    "cells": ("modeldata", "cells", "class", ("case",)),
    "spam": ("DAAG", "spam7", "yesno", ()),
    # These were first opened after the methods were fixed.
    "jobs (held out)": ("ISLR", "Wage", "jobclass", ("region", "logwage")),
    "doctors (held out)": ("AER", "NMES1988", "insurance", ()),
}
_MOST_ROWS = 12_000


class Table(NamedTuple):
    """The `rows` as we take them, the same as `numbers` for a peer, and their classes."""

    rows: pd.DataFrame
    numbers: np.ndarray
    label: np.ndarray

    @property
    def scores(self):
        """The normal scores of the numeric columns that have many values, (n, d)."""
        numeric = self.rows.select_dtypes("number")
        numeric = numeric.loc[:, numeric.nunique() > 8]
        return special.ndtri(
            numeric.fillna(numeric.median()).rank() / (len(numeric) + 1)
        ).to_numpy()


@functools.cache
def table(name):
    package, title, label, dropped = TABLES[name]
    whole = r_table(package, title).drop(columns=list(dropped))
    whole = whole.sample(frac=1, random_state=0).groupby(label).head(_MOST_ROWS // 4)
    rows = whole.drop(columns=label).reset_index(drop=True)
    rows = rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category"))
    return Table(rows, as_numbers(rows), pd.factorize(whole[label], sort=True)[0])


def label_shift(name, per_class, rng, size=200):
    """The numbers of a source's and a target's rows. The target's shares are uniformly random."""
    label = table(name).label
    pools = [rng.permutation(np.flatnonzero(label == k)) for k in range(label.max() + 1)]
    counts = rng.multinomial(size, rng.dirichlet(np.ones(len(pools))))
    target = [pool[per_class : per_class + n] for pool, n in zip(pools, counts, strict=True)]
    return np.concatenate([pool[:per_class] for pool in pools]), np.concatenate(target)


@functools.cache
def mistakes(name):
    """The rows that a model was not trained on, and whether it is wrong about each of all rows."""
    _, numbers, label = table(name)
    order = np.random.default_rng(0).permutation(len(label))
    model = HistGradientBoostingClassifier(max_iter=40, random_state=0)
    model.fit(numbers[order[:500]], label[order[:500]])
    return order[500:], model.predict(numbers) != label


def _index(scores, rng, count):
    """A standardised random sum of a few columns."""
    picked = rng.permutation(scores.shape[1])[:count]
    return stats.zscore(scores[:, picked] @ rng.normal(size=len(picked)))


def covariate_shift(name, rng, outside=0.0, size=500):
    """A source and a target among the rows of `mistakes`, and the target population's error.

    Each leans to one end of a random index. The share `outside` of the target comes from the top
    tenth of one column, which the source lacks.
    """
    rows, wrong = mistakes(name)
    scores = table(name).scores[rows]
    lean = special.expit(_index(scores, rng, 2))
    column = scores[:, rng.integers(scores.shape[1])]
    is_far = (column >= np.quantile(column, 0.9)) & (outside > 0)
    of_source, of_target = (each * ~is_far / (each @ ~is_far) for each in (1 - lean, lean))
    of_target = (1 - outside) * of_target + outside * is_far / max(is_far.sum(), 1)
    source, target = (rng.choice(len(rows), size, p=each) for each in (of_source, of_target))
    return rows[source], rows[target], of_target @ wrong[rows]


def treatment(name, rng, size=800):
    """Rows, who is treated, their outcomes, and both outcomes for the whole table, (2, n).

    Outcome and treatment share a linear, a curved, a stepped and an interacting term.
    """
    scores, numbers = table(name).scores, table(name).numbers
    a, b, c, d = (_index(scores, rng, 1) for _ in range(4))
    parts = [_index(scores, rng, 4), np.abs(a), b > 0.5, np.tanh(c) * np.tanh(d)]
    parts.append(np.clip(numbers, -4, 4) @ rng.normal(size=numbers.shape[1]))
    parts = np.column_stack([(each - np.mean(each)) / (np.std(each) or 1) for each in parts])
    effects = rng.normal(size=5) * [1, 0.6, 0.6, 0.5, 0.5]
    lean = stats.zscore(parts @ (effects + 0.5 * rng.normal(size=5)))
    untreated = parts @ effects + rng.normal(size=len(parts))
    both = np.array([untreated + 1 + 0.5 * np.tanh(parts[:, 0]), untreated])
    rows = rng.integers(len(parts), size=size)
    is_treated = rng.random(size) < special.expit(0.9 * lean[rows] - 0.4)
    return rows, is_treated, np.where(is_treated, *both[:, rows]), both
