"""Kernel sums beside what they are measured against, in one process.

Each function gives rows of (work, what it is divided by, our seconds, those seconds).
"""

import jax
import numpy as np
import pandas as pd
from clock import in_turns

import bayeskme as bk

ROWS, SIGMA, TILE = 20_000, 20**0.5, 256
WARM_ROWS = 7000  # enough to compile all that the full size uses


def numpy_values(x, y, weights):
    """K @ weights in tiles that stay in the cache; only half of them if `x is y`."""
    u, v = x / SIGMA, y / SIGMA
    u_halves, v_halves, result = (u**2).sum(axis=1) / 2, (v**2).sum(axis=1) / 2, np.zeros(len(x))
    for top in range(0, len(x), TILE):
        rows = slice(top, top + TILE)
        for left in range(top if x is y else 0, len(y), TILE):
            columns = slice(left, left + TILE)
            tile = u[rows] @ v[columns].T
            tile -= u_halves[rows, None]
            tile -= v_halves[columns]
            result[rows] += np.exp(tile, out=tile) @ weights[columns]
            if x is y and left > top:
                result[columns] += weights[rows] @ tile
    return result


def _timed(jobs_at, repeats):
    in_turns(jobs_at(WARM_ROWS), 1)
    return in_turns(jobs_at(ROWS), repeats)


def algebra(rng, repeats):
    X, Y = rng.normal(size=(2, ROWS, 10))

    def jobs_at(rows):
        x, y, w = X[:rows], Y[:rows], np.full(rows, 1 / rows)
        pooled, signed = np.vstack([x, y]), np.r_[w, -w]
        a, b = (bk.Embedding.from_points(z, kernel=bk.kernels.Gaussian(SIGMA)) for z in (x, y))
        both = {
            "distance": (
                lambda: a.distance(b),
                lambda: np.sqrt(signed @ numpy_values(pooled, pooled, signed)),
            ),
            # A new embedding each time, since one remembers its norm.
            "norm": (lambda: (1.0 * a).norm(), lambda: np.sqrt(w @ numpy_values(x, x, w))),
            "inner": (lambda: a.inner(b), lambda: w @ numpy_values(x, y, w)),
            "values": (lambda: a(y), lambda: numpy_values(y, x, w)),
        }
        if rows == WARM_ROWS:
            for ours, theirs in both.values():
                np.testing.assert_allclose(ours(), theirs(), rtol=1e-9)
        return {(name, side): pair[side] for name, pair in both.items() for side in (0, 1)}

    seconds = _timed(jobs_at, repeats)
    names = dict.fromkeys(name for name, _ in seconds)
    return [(name, "tiled NumPy", seconds[name, 0], seconds[name, 1]) for name in names]


def kernels(rng, repeats):
    X, Y = rng.normal(size=(2, ROWS, 10))
    gaussian = bk.kernels.Gaussian(SIGMA)
    levels = {name: rng.choice(list("abcde"), (2, ROWS)) for name in ("p", "q", "r")}
    mixed = [
        pd.DataFrame(z).add_prefix("x").assign(**{k: v[side] for k, v in levels.items()})
        for side, z in enumerate((X, Y))
    ]
    gappy = [np.where(rng.random(z.shape) < 0.1, np.nan, z) for z in (X, Y)]
    wild = [np.where(rng.random(z.shape) < 0.001, 9999.0, z) for z in (X, Y)]

    def jobs_at(rows):
        def mmd(tables, **options):
            return lambda: bk.mmd(*(table[:rows] for table in tables), **options)

        plain = {"kernel": gaussian, "estimator": "empirical"}
        return {
            "one bandwidth": mmd((X, Y), kernel=gaussian),
            "mmd, default kernel": mmd((X, Y)),
            "mmd, three category columns more": mmd(mixed),
            "mmd, Laplace": mmd((X, Y), kernel=bk.kernels.Laplace(SIGMA)),
            "mmd, a tenth of the cells missing": mmd(gappy, missing="keep"),
            "mmd, 1% of the rows with a cell of 9999": mmd(wild),
            "sum": lambda: bk.embed(X[:rows], **plain).norm(),
            "embed": lambda: bk.embed(X[:rows]),
        }

    seconds = _timed(jobs_at, repeats)
    base, one_sum, embed = (seconds.pop(name) for name in ("one bandwidth", "sum", "embed"))
    table = [(name, "mmd with one bandwidth", own, base) for name, own in seconds.items()]
    return [*table, ("default embed", "the norm of the plain average", embed, one_sum)]


def wide(rng, repeats):
    X, Y = rng.normal(size=(2, 4000, 1024))
    jobs = {
        "default kernel": lambda: bk.mmd(X, Y),
        "one bandwidth": lambda: bk.mmd(X, Y, kernel=bk.kernels.Gaussian(2048**0.5)),
        # NumPy computes only half of a matrix times its own transpose.
        "products": lambda: (X @ Y.T, X @ X.T, Y @ Y.T),
    }
    in_turns(jobs, 1)
    seconds = in_turns(jobs, repeats)
    work, products = "mmd, 4,000 rows a side of 1,024 columns", seconds.pop("products")
    other = "its three matrix products"
    return [(f"{work}, {name}", other, own, products) for name, own in seconds.items()]


def small(rng, repeats):
    X, square = rng.normal(size=(50, 10)), rng.normal(size=(256, 256))
    matrix = square @ square.T
    jobs = {"fit": lambda: bk.embed(X), "eigh": lambda: np.linalg.eigh(matrix)}
    in_turns(jobs, 1)
    seconds = in_turns(jobs, repeats)
    return [("default fit of 50 rows", "one eigh of 256 × 256", seconds["fit"], seconds["eigh"])]


def transfers(rng, rows):
    """How many times one `mmd` reads an array from the device."""
    X, Y = rng.normal(size=(2, rows, 10))
    count, originals = 0, (jax.device_get, np.asarray)

    def counting(function):
        def call(value, *more, **options):
            nonlocal count
            count += sum(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves([value]))
            return function(value, *more, **options)

        return call

    jax.device_get, np.asarray = map(counting, originals)
    try:
        bk.mmd(X, Y)
    finally:
        jax.device_get, np.asarray = originals
    return count
