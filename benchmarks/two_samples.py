"""Pairs of samples with and without a difference. Each case is a function of a NumPy generator."""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import datasets


def shifted(rng, n, d, distance):
    return rng.normal(size=(n, d)), rng.normal(distance / d**0.5, size=(n, d))


def widened(rng, n, d, factor):
    return rng.normal(size=(n, d)), factor * rng.normal(size=(n, d))


def blobs(rng, n, correlation=0.85):
    """Unit normals on a 3 × 3 grid of spacing 10. Y's are correlated within each blob."""
    X, Y = rng.normal(size=(2, n, 2))
    Y[:, 1] = correlation * Y[:, 0] + np.sqrt(1 - correlation**2) * Y[:, 1]
    return X + 10 * rng.integers(3, size=(n, 2)), Y + 10 * rng.integers(3, size=(n, 2))


@cache
def _patients():
    table = stats.zscore(datasets.load_diabetes().data)
    rest, is_first = np.delete(table, 1, axis=1), table[:, 1] > 0
    return rest[is_first], rest[~is_first]


def diabetes_by_sex(rng, n):
    return [rng.choice(rows, n, replace=False) for rows in _patients()]


def continuous(rng, n):
    return rng.normal(size=(n, 3))


def tied(rng, n):
    return rng.poisson(0.7, size=(n, 2)) / 10


def mixed(rng, n):
    colour = rng.choice(["red", "green", "blue"], n, p=[0.6, 0.3, 0.1])
    table = pd.DataFrame({"size": rng.lognormal(size=n) + (colour == "red"), "colour": colour})
    return table.mask(rng.random(table.shape) < 0.15)


def independent(rng, rows, sizes=(30, 30)):
    return rows(rng, sizes[0]), rows(rng, sizes[1]), {}


NULLS = {
    "continuous": partial(independent, rows=continuous),
    "tied": partial(independent, rows=tied),
    "mixed, with gaps": partial(independent, rows=mixed),
    "300 against 20": partial(independent, rows=continuous, sizes=(300, 20)),
}
