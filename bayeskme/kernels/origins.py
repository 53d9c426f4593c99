"""Moving the origin of the rows, where that changes no result and saves digits."""

from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np

from bayeskme.data.sample import Sample
from bayeskme.kernels.adjustments import namespace
from bayeskme.kernels.base import Compiled, Constant, Kernel, Leaf, Pair, Sum
from bayeskme.kernels.dot import Energy, Linear, Polynomial
from bayeskme.kernels.parameters import copy_with
from bayeskme.kernels.scales import medians


class About(Compiled):
    """`inner`, on rows less `origin`, which has an entry for each of the table's columns."""

    inner: Leaf
    origin: np.ndarray

    def bound_to(self, sample: Sample, positions: tuple[int, ...], argument: str) -> Leaf:
        return self.replace(inner=self.inner.bound_to(sample, positions, argument))

    def block(self, x: Any, y: Any) -> Any:
        return self.inner.block(x - self.origin, y - self.origin)


def without_offset(kernel: Kernel, rows: Sample) -> Kernel:
    """The kernel with its linear and energy terms taken about the rows' medians; else itself.

    That changes K only by f(xᵢ) + f(xⱼ), which centring removes. But x·y of rows far from zero has
    already lost the digits that centring would leave.
    """

    def moved(part: Kernel) -> Kernel:
        if isinstance(part, Pair) and _is_additive(part):
            left, right = moved(part.left), moved(part.right)
            is_same = left is part.left and right is part.right
            return part if is_same else part.replace(left=left, right=right)
        if _centring_removes_origin(part):
            return _about_medians(part, np.array(kernel.positions(part, rows)), rows)
        return part

    return moved(kernel)


def needing_origin(kernel: Kernel, *, is_centred: bool) -> list[Leaf]:
    """The leaves whose columns must keep their origin, for K itself or for the centred matrix."""
    if isinstance(kernel, Pair):
        is_centred = is_centred and _is_additive(kernel)
        parts = (kernel.left, kernel.right)
        return [leaf for part in parts for leaf in needing_origin(part, is_centred=is_centred)]
    is_free = kernel.is_stationary or kernel.reads in ("labels", "nothing")
    return [] if is_free or (is_centred and _centring_removes_origin(kernel)) else [kernel]


def with_positions(kernel: Kernel, change: Callable[[str, Any, np.ndarray], Any]) -> Kernel:
    """A bound kernel, with the numbers changed that must move with the origin of their columns.

    `change` gets a name for each array of them, the array, and its columns in the table.
    """
    numbers = count()

    def moved(leaf: Leaf) -> Leaf:
        number, columns, parts = next(numbers), np.array(leaf.columns), {}
        for name, field in (("gaps", "centres"), ("constants", "values"), ("warp", "centres")):
            if (part := getattr(leaf, name)) and leaf.reads == "numbers":
                own = columns if name == "gaps" else columns[list(part.columns)]
                values = getattr(part, field)
                values = namespace(values).broadcast_to(values, own.shape)
                parts[name] = copy_with(part, **{field: change(f"{name} {number}", values, own)})
        return leaf.replace(**parts) if parts else leaf

    return kernel.map_leaves(moved)


def _is_additive(pair: Pair) -> bool:
    """Whether it is a sum or a multiple, through which a term f(x) + f(y) keeps that form."""
    return isinstance(pair, Sum) or Constant in (type(pair.left), type(pair.right))


def _centring_removes_origin(leaf: Kernel) -> bool:
    return type(leaf) in (Linear, Energy) or (type(leaf) is Polynomial and leaf.degree == 1)


def _about_medians(leaf: Leaf, positions: np.ndarray, rows: Sample) -> About:
    origin, columns = medians(rows.values), leaf.columns
    if leaf.gaps:
        centres = leaf.gaps.centres - origin[positions]
        leaf = leaf.replace(gaps=copy_with(leaf.gaps, centres=centres))
    return About(leaf, origin, columns=columns)
