"""A bound kernel and its rows, rewritten once so that each tile has the least left to do.

Picking columns, filling gaps, centring, scaling and taking norms are linear in the rows, and are
done here. What remains for a pair is one of the `forms`: a product of two matrices or a few
comparisons, and the kernel's profile. A part of the kernel with no such form keeps its own `block`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayeskme.compute import context, forms
from bayeskme.compute.distances import FARTHEST, FEW_COLUMNS, LARGEST_SAFE_NORM
from bayeskme.compute.tiles import Exceptions, Pairs, Pairwise, Rows, aligned_empty
from bayeskme.kernels.base import Constant, Kernel, Pair, Sum
from bayeskme.kernels.delta import Delta
from bayeskme.kernels.dot import Energy, Linear, Polynomial
from bayeskme.kernels.origins import About
from bayeskme.kernels.radial import Gaussian, Laplace, Matern, Radial, RationalQuadratic

_RADIAL = (Gaussian, Laplace, Matern, RationalQuadratic)  # A subclass may not work in NumPy.
_GAUSSIAN = Gaussian()
_MOST_COLUMNS_COMPARED = 32  # Each is one more line for XLA to compile.
_ROWS_FOR_CENTRE = 127
_NANOSECONDS_PER_ENTRY = 1.5
_NANOSECONDS_PER_COLUMN = 0.04
_NANOSECONDS_PER_USERS_ENTRY = 10.0
_NANOSECONDS_PER_PYTHON_CALL = 1000.0


def pairs_of(bound: Kernel, x: np.ndarray, y: np.ndarray) -> Pairs:
    """The kernel's matrix between encoded rows, (m, d) and (n, d). It is symmetric if `x is y`."""
    careful = Pairs(bound, x, y, cost=entry_cost(bound, x.shape[1]))
    if not (len(x) and len(y)):
        return careful
    with np.errstate(all="ignore"):
        function, rows, in_numpy, far = _prepared(bound, [x] if x is y else [x, y])
    exceptions = None
    if far and far[0].any() and far[-1].any():
        if far[0].mean() * far[-1].mean() > 0.5:
            return careful
        exceptions = Exceptions(far[0], far[-1], careful)
    return Pairs(function, rows[0], rows[-1], in_numpy, exceptions, careful.cost)


def diagonal_of(bound: Kernel, x: np.ndarray) -> np.ndarray:
    """k(xᵢ, xᵢ), (n,)."""
    if all(type(leaf) in (*_RADIAL, Delta, Constant) for leaf in bound.leaves):
        # These depend on differences alone, so any row gives the value of all.
        first = x[:1]
        return np.repeat(pairs_of(bound, first, first).diagonal(), len(x))
    return pairs_of(bound, x, x).diagonal()


def entry_cost(bound: Kernel, columns: int) -> float:
    """The rough time of one kernel value on one core, in nanoseconds."""
    if any(leaf.reads == "objects" for leaf in bound.leaves):
        return _NANOSECONDS_PER_PYTHON_CALL
    entry = _NANOSECONDS_PER_ENTRY if bound.traceable else _NANOSECONDS_PER_USERS_ENTRY
    return entry + _NANOSECONDS_PER_COLUMN * columns


class _Prepared(NamedTuple):
    """A function, and for each sample the `rows` that it takes.

    `far` is empty, or marks in each sample the rows between which the function loses digits.
    """

    function: Pairwise
    rows: list[Rows]
    in_numpy: bool = True
    far: tuple[np.ndarray, ...] = ()


def _prepared(kernel: Kernel, samples: list[np.ndarray]) -> _Prepared:
    if isinstance(kernel, Pair):
        left, right = _prepared(kernel.left, samples), _prepared(kernel.right, samples)
        return _combined(left, right, is_sum=isinstance(kernel, Sum))
    if isinstance(kernel, About):
        return _prepared(kernel.inner, [rows - kernel.origin for rows in samples])
    if isinstance(kernel, Constant):
        rowless = [np.empty((len(rows), 0)) for rows in samples]
        return _Prepared(forms.Uniform(_rounded(kernel.value)), rowless)

    is_compared = type(kernel) is Delta and len(kernel.columns or ()) <= _MOST_COLUMNS_COMPARED
    if not (is_compared or type(kernel) in (*_RADIAL, Linear, Polynomial, Energy)):
        return _Prepared(kernel, list(samples), in_numpy=False)
    own = [kernel.own_columns(rows) for rows in samples]
    coordinates = [kernel.coordinates(rows) for rows in own]
    if isinstance(kernel, Delta):
        function = forms.Comparisons(_rounded(kernel.similarity))
        return _Prepared(function, [_apart(rows) for rows in coordinates])
    if isinstance(kernel, Radial):
        return _radial(kernel, own, coordinates)
    if isinstance(kernel, Energy):
        return _energy(kernel.exponent, coordinates)
    dots = forms.Dots(1.0, 0.0, 1)
    if isinstance(kernel, Polynomial):
        dots = forms.Dots(kernel.gamma_for(own[0].shape[1]), kernel.offset, kernel.degree)
    return _Prepared(dots, coordinates)


def _combined(left: _Prepared, right: _Prepared, *, is_sum: bool) -> _Prepared:
    far = left.far or right.far
    if left.far and right.far:
        far = tuple(a | b for a, b in zip(left.far, right.far, strict=True))
    rows = list(zip(left.rows, right.rows, strict=True))
    function = forms.Combination(left.function, right.function, is_sum)
    return _Prepared(function, rows, left.in_numpy and right.in_numpy, far)


def _radial(leaf: Radial, own: list[np.ndarray], coordinates: list[np.ndarray]) -> _Prepared:
    """Gaps, and departures from a constant, multiply it by a Gaussian of their indicators."""
    # Without its columns and bandwidth, one compiled profile serves every kernel of the type.
    shape = leaf.replace(columns=None, bandwidth=None, gaps=None, constants=None, warp=None)
    units = np.broadcast_to(leaf.bandwidth, coordinates[0].shape[1])
    marks = [leaf.indicators(rows) for rows in own] if leaf.has_indicators else []
    used = np.any([each.any(axis=0) for each in marks], axis=0)
    if not used.any():
        return _of_distance(shape, units, coordinates)
    marks, ones = [each[:, used] for each in marks], np.ones(used.sum())
    if isinstance(leaf, Gaussian):
        joined = [np.hstack(both) for both in zip(coordinates, marks, strict=True)]
        return _of_distance(shape, np.append(units, ones), joined)
    factors = _of_distance(shape, units, coordinates), _of_distance(_GAUSSIAN, ones, marks)
    return _combined(*factors, is_sum=False)


def _energy(exponent: float, coordinates: list[np.ndarray]) -> _Prepared:
    norms = [np.linalg.norm(rows, axis=1) ** exponent for rows in coordinates]
    # Distances are taken in a unit of the rows' own size, so that few of them count as far.
    some = _some_rows(coordinates)
    reach = np.linalg.norm(some - _median_row(some), axis=1)
    unit = float(np.median(reach[reach > 0])) if reach.any() else 1.0
    units = np.full(some.shape[1], unit)
    between = _of_distance(forms.Power(-(unit**exponent), exponent), units, coordinates)
    return _combined(_Prepared(forms.RowSums(), norms), between, is_sum=True)


def _of_distance(shape: forms.Profile, units: np.ndarray, samples: list[np.ndarray]) -> _Prepared:
    dtype = context.dtype.get()
    if len(units) <= FEW_COLUMNS:
        function = forms.Differences(shape, 1 / units, dtype)
        return _Prepared(function, [_apart(rows) for rows in samples])
    # A median, since one wild row must not carry the centre away from the others.
    centre = _median_row(_some_rows(samples))
    rows, far = [], []
    for values in samples:
        scaled = np.subtract(values, centre, out=aligned_empty(values.shape, np.float64))
        scaled *= math.sqrt(2) / units
        norms = np.einsum("ij,ij->i", scaled, scaled) / 2
        if (is_endless := ~(norms < FARTHEST)).any():
            scaled[is_endless], norms[is_endless] = 0, FARTHEST
        rows.append((_rounded(scaled), _rounded(norms)))
        far.append(norms >= LARGEST_SAFE_NORM[dtype])
    return _Prepared(forms.Products(shape), rows, far=tuple(far))


def _some_rows(samples: list[np.ndarray]) -> np.ndarray:
    longest = max(samples, key=len)
    return longest[:: math.ceil(len(longest) / _ROWS_FOR_CENTRE)]


def _median_row(rows: np.ndarray) -> np.ndarray:
    """Each column's middle cell, so that a constant column centres to exactly zero."""
    return np.partition(rows, len(rows) // 2, axis=0)[len(rows) // 2]


def _apart(rows: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(np.ascontiguousarray(rows.T))


def _rounded(values: Any) -> np.ndarray:
    return np.asarray(values, dtype=context.dtype.get())
