"""A kernel's matrix with each column ignored in turn.

A distance is a sum over the columns, so one column's term can be taken off the total. That makes
the work linear in the columns. Any other kernel is computed anew, on rows that no longer differ in
that column.
"""

from collections.abc import Callable, Iterator

import numpy as np

from bayeskme.gram.matrices import TiledGram, bind
from bayeskme.kernels.base import Kernel, Leaf, Product, Sum
from bayeskme.kernels.delta import Delta
from bayeskme.kernels.radial import Radial

_FARTHEST = 1e6  # in squared bandwidths. A wilder term would take the others' digits with it.

Without = Callable[[int], np.ndarray]


def matrices_without(gram: TiledGram, columns: list[int]) -> Iterator[np.ndarray]:
    """The matrix, (n, n), without each of these columns."""
    return map(_without(gram.kernel, gram.bound, gram), columns)


def with_constant_column(gram: TiledGram, j: int) -> TiledGram:
    """The same kernel, on rows that no longer differ in column j."""
    values = gram.rows.values.copy()
    values[:, j] = values[np.argmin(gram.rows.comparable[:, j]), j]
    return gram.on(values)


def _without(kernel: Kernel, bound: Kernel, gram: TiledGram) -> Without:
    if isinstance(kernel, Sum | Product) and isinstance(bound, Sum | Product):
        left = _without(kernel.left, bound.left, gram)
        right = _without(kernel.right, bound.right, gram)
        combine = np.add if isinstance(kernel, Sum) else np.multiply
        return lambda j: combine(left(j), right(j))
    leaf = bind(kernel, gram.rows)
    whole = leaf.matrix()
    if not isinstance(bound, Radial | Delta):
        read = () if kernel.reads == "nothing" else kernel.positions(kernel, gram.rows)
        return lambda j: with_constant_column(leaf, j).matrix() if j in read else whole
    # These two count the columns from the first of their own.
    values = bound.own_columns(gram.rows.values)
    without_own = _radial(bound, values) if isinstance(bound, Radial) else _delta(bound, values)
    place = {j: own for own, j in enumerate(bound.columns or ())}
    return lambda j: without_own(place[j]) if j in place else whole


def _radial(leaf: Radial, values: np.ndarray) -> Without:
    coordinates, indicators = leaf.coordinates(values) / leaf.bandwidth, leaf.indicators(values)
    owners, marked = _indicator_owners(leaf, values.shape[1]), np.ptp(indicators, axis=0) > 0

    def squares(own: int) -> np.ndarray:
        return _squared_differences(coordinates[:, own])

    def marks(numbers: np.ndarray) -> np.ndarray | int:
        return sum(_squared_differences(indicators[:, each]) for each in np.flatnonzero(numbers))

    all_squares, all_marks = sum(map(squares, range(values.shape[1]))), marks(marked)

    def without(own: int) -> np.ndarray:
        profile = leaf.profile(np.maximum(all_squares - squares(own), 0))
        return profile * np.exp((marks(marked & (owners == own)) - all_marks) / 2)

    return without


def _indicator_owners(leaf: Leaf, width: int) -> np.ndarray:
    """The column that each of the leaf's indicators is about."""
    of_gaps = list(range(width)) if leaf.gaps else []
    return np.array(of_gaps + list(leaf.constants.columns if leaf.constants else ()), dtype=int)


def _squared_differences(values: np.ndarray) -> np.ndarray:
    return np.minimum(np.abs(values[:, None] - values), _FARTHEST**0.5) ** 2


def _delta(leaf: Delta, values: np.ndarray) -> Without:
    codes = leaf.coordinates(values).T
    differing = sum((own[:, None] != own).astype(int) for own in codes)
    powers = float(leaf.similarity) ** np.arange(len(codes) + 1)
    return lambda own: powers[differing - (codes[own, :, None] != codes[own])]
