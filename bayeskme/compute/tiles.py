"""The one evaluator of pairwise functions: a matrix that is computed tile by tile.

Small work runs in NumPy, which compiles nothing. For XLA, tiles are padded to a few sizes, so the
number of compilations does not grow with the number of different row counts.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from bayeskme.compute import context, devices, threads
from bayeskme.compute.devices import float64
from bayeskme.compute.limits import check_pairs
from bayeskme.errors import InputError

TILE_SIZES = (64, 256)
LARGE = 2**23  # From so many entries on, threads and a compilation are worth their cost.
_TILES_PER_TASK = 16
_ALIGNMENT = 64  # bytes

Weights = Any  # (n, c): a NumPy array or a SciPy sparse array
Rows = Any  # an array with one entry for each row along its first axis, or a pytree of such arrays
Tile = tuple[slice, slice, np.ndarray]


class Pairwise(Protocol):
    """A pytree that maps m rows and n rows to (m, n). Python code is not `traceable`."""

    @property
    def traceable(self) -> bool: ...

    def block(self, x: Rows, y: Rows) -> Any: ...


class Exceptions(NamedTuple):
    """Where a fast function would lose digits: between a row of `x` and one of `y`, two masks.

    `careful` is the same matrix by a slower function, which those pairs go through.
    """

    x: np.ndarray
    y: np.ndarray
    careful: "Pairs"


@dataclass(frozen=True, eq=False)
class Pairs:
    """The matrix of `function` between the rows `x` and `y`. If `x is y`, it is symmetric.

    With `in_numpy`, the function gives NumPy for NumPy rows. `cost` is the rough time of one entry
    on one core, in nanoseconds.
    """

    function: Pairwise
    x: Rows
    y: Rows
    in_numpy: bool = False
    exceptions: Exceptions | None = None
    cost: float = 2.0

    @cached_property
    def shape(self) -> tuple[int, int]:
        return count_rows(self.x), count_rows(self.y)

    @property
    def is_symmetric(self) -> bool:
        return self.x is self.y

    @property
    def entries(self) -> int:
        """About how many entries a sweep computes."""
        m, n = self.shape
        return m * (n + min(n, TILE_SIZES[-1])) // 2 if self.is_symmetric else m * n

    @property
    def is_large(self) -> bool:
        """Whether to compile and use threads. Few rows on one side would leave tiles half empty."""
        m, n = self.shape
        return self.function.traceable and m * n >= LARGE and min(m, n) > TILE_SIZES[-1] // 2

    def take(self, rows: Any, columns: Any) -> "Pairs":
        """A submatrix. It is symmetric only if this one is, and `rows is columns`."""
        x = take_rows(self.x, rows)
        y = x if self.is_symmetric and rows is columns else take_rows(self.y, columns)
        exceptions = None
        if self.exceptions is not None:
            down, across, careful = self.exceptions
            if down[rows].any() and across[columns].any():
                exceptions = Exceptions(down[rows], across[columns], careful.take(rows, columns))
        return Pairs(self.function, x, y, self.in_numpy, exceptions, self.cost)

    def excepted(self) -> tuple[np.ndarray, np.ndarray, "Pairs"]:
        """The numbers of the exceptions' rows and columns, and the careful matrix between them."""
        assert self.exceptions is not None
        rows = np.flatnonzero(self.exceptions.x)
        columns = rows if self.is_symmetric else np.flatnonzero(self.exceptions.y)
        return rows, columns, self.exceptions.careful.take(rows, columns)

    def tile(self, rows: slice, columns: slice) -> np.ndarray:
        """The entries of one tile, in float64."""
        part = self.take(rows, columns)
        if self.in_numpy and not self.is_large:
            with np.errstate(all="ignore"):
                values = np.asarray(self.function.block(part.x, part.y), dtype=np.float64)
        else:
            values = _padded_tile(self.function, part.x, part.y)
        if part.exceptions is not None:
            down, across, careful = part.excepted()
            values = values.copy()
            values[np.ix_(down, across)] = careful.matrix()
        return values

    def corner(self) -> np.ndarray:
        """The entries between the first few rows, which show their typical size."""
        first = slice(TILE_SIZES[0])
        return finite(self.take(first, first).tile(first, first))

    def tiles(self) -> Iterator[Tile]:
        """(rows, columns, values); if symmetric, only for the tiles on and above the diagonal."""
        (m, n), side = self.shape, TILE_SIZES[-1]
        if self.in_numpy and 0 < min(m, n) <= side // 2:
            # NumPy takes any shape, so a narrow tile is made longer, to spare Python's steps.
            side = side * side // min(m, n)
        down, across = slices(m, side), slices(n, side)
        places = (
            (rows, columns)
            for number, rows in enumerate(down)
            for columns in across[number if self.is_symmetric else 0 :]
        )
        threaded, count = self.is_large, context.count.get()
        tasks = iter(lambda: list(islice(places, _TILES_PER_TASK if threaded else 1)), [])

        def evaluate(task: list[tuple[slice, slice]]) -> list[Tile]:
            return [(rows, columns, self.tile(rows, columns)) for rows, columns in task]

        for found in threads.in_order(evaluate, tasks, threaded=threaded):
            count(sum(values.size for _, _, values in found))
            yield from found

    def matrix(self) -> np.ndarray:
        """All the entries, (m, n)."""
        check_pairs(*self.shape, stored=True)
        result = np.empty(self.shape)
        for rows, columns, values in self.tiles():
            result[rows, columns] = values
            if self.is_symmetric and rows != columns:
                result[columns, rows] = values.T
        return finite(result)

    def diagonal(self) -> np.ndarray:
        """The diagonal of a symmetric matrix, (n,)."""
        # Each small tile is computed whole, which Python code cannot afford for many rows.
        step = TILE_SIZES[0] if self.function.traceable else 8
        result = np.empty(self.shape[0])
        for start in range(0, len(result), step):
            part = slice(start, start + step)
            result[part] = self.take(part, part).tile(slice(None), slice(None)).diagonal()
        return finite(result)


def count_rows(rows: Rows) -> int:
    return len(jax.tree.leaves(rows)[0])


def take_rows(rows: Rows, index: Any) -> Rows:
    return jax.tree.map(lambda array: array[index], rows)


def padded_rows(rows: Rows, size: int) -> Rows:
    """With copies of the first row up to `size` rows, so that the padding is valid input."""

    def pad(array: np.ndarray) -> np.ndarray:
        padded = aligned_empty((size, *array.shape[1:]), array.dtype)
        padded[: len(array)], padded[len(array) :] = array, array[:1]
        return padded

    return rows if count_rows(rows) == size else jax.tree.map(pad, rows)


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Like `np.empty`, at an address where XLA on a CPU reads the array without copying it."""
    size, width = math.prod(shape), np.dtype(dtype).itemsize
    room = np.empty(size + _ALIGNMENT // width, dtype)
    start = -room.ctypes.data % _ALIGNMENT // width
    return room[start : start + size].reshape(shape)


def slices(length: int, step: int | None = None) -> list[slice]:
    """The rows of each tile in turn; the last may have fewer."""
    step = step or TILE_SIZES[-1]
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def finite(result: np.ndarray) -> np.ndarray:
    if not np.isfinite(result).all():
        raise InputError(
            "kernel gave NaN or infinite values on these rows. Rescale the data, lower a "
            "polynomial's degree, or check what a custom function returns."
        )
    return result


def _padded_tile(function: Pairwise, x: Rows, y: Rows) -> np.ndarray:
    m, n = count_rows(x), count_rows(y)
    x, y = (
        padded_rows(rows, next(size for size in TILE_SIZES if size >= count))
        for rows, count in ((x, m), (y, n))
    )
    with float64():
        if function.traceable:
            values = _compiled_block(function, x, y, context.dtype.get())
        else:
            values = function.block(x, y)
        return np.asarray(values, dtype=np.float64)[:m, :n]


@partial(devices.compiled, static_argnames="dtype")
def _compiled_block(function: Pairwise, x: Rows, y: Rows, dtype: str) -> jax.Array:
    """The function reads `dtype` from the context. It is passed so that each compiles anew."""
    with devices.exact_products(dtype):
        return function.block(x, y).astype(np.float64)


def matrix(function: Pairwise, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The matrix of a function that takes the rows as they are, (m, n)."""
    return Pairs(function, x, y).matrix()
