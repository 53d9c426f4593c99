"""Rows that stand in for a NumPyro distribution that has no closed form."""

import itertools
import math
from typing import Any

import jax
import numpy as np

from bayeskme.compute.devices import float64
from bayeskme.errors import InputError

_MOST_DRAWS_PER_ROW = 32
_MOST_NUMBERS_DRAWN = 2**20


def whole_support(dist: Any, most: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Every row that it can give, and their probabilities; `None` if there are over `most`."""
    if not dist.has_enumerate_support or dist.event_shape:
        return None
    width = math.prod(dist.batch_shape)
    # NumPyro would list a billion values if asked. A flag's support has no bounds.
    lowest, highest = (
        getattr(dist.support, "lower_bound", 0),
        getattr(dist.support, "upper_bound", 1),
    )
    if (int(np.max(highest)) - int(np.min(lowest)) + 1) ** width > most:
        return None
    with float64():
        try:
            values = dist.enumerate_support()
        except NotImplementedError:  # NumPyro lists only a support that the whole batch shares.
            return None
        shares = np.exp(np.asarray(dist.log_prob(values), np.float64)).reshape(-1, width)
    picks = np.array(list(itertools.product(range(len(values)), repeat=width)))
    rows = np.take_along_axis(np.asarray(values, np.float64).reshape(-1, width), picks, axis=0)
    return rows, np.take_along_axis(shares, picks, axis=0).prod(axis=1)


def even_rows(dist: Any, size: int, seed: int, argument: str) -> np.ndarray:
    """`size` rows, a power of two, whose average of any function is unbiased.

    Many more are drawn, and halved along each column in turn until there is a cell for each row.
    One draw from each cell leaves less error than independent rows, and needs no quantile function.
    """
    width = math.prod(dist.shape())
    per_row = int(np.clip(_MOST_NUMBERS_DRAWN // (size * width), 1, _MOST_DRAWS_PER_ROW))
    try:
        with float64():
            drawn = np.asarray(dist.sample(jax.random.key(seed), (size * per_row,)), np.float64)
    except NotImplementedError as error:
        raise InputError(
            f"{argument} is a {type(dist).__name__}, from which NumPyro cannot draw. Pass a proper "
            "distribution, or embed rows from it with bk.embed."
        ) from error
    cells = drawn.reshape(1, -1, width)
    if not np.isfinite(cells).all():
        raise InputError(f"{argument} gave NaN or infinite draws. Check its parameters.")
    for level in range(size.bit_length() - 1):
        order = np.argsort(cells[..., level % width], axis=1, kind="stable")
        cells = np.take_along_axis(cells, order[..., None], axis=1)
        cells = cells.reshape(2 * len(cells), -1, width)
    return cells[np.arange(size), np.random.default_rng(seed).integers(per_row, size=size)]
