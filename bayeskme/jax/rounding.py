"""Keeping the digits that float32 drops, such as the seconds of a date or the end of a long code.

Each number that is a position in a column comes with its remainder: what rounding took from it.
Before a kernel sees them, a far column's origin moves to its rows, and labels become small codes.
That leaves the kernel's values as they are, and makes room for the remainders.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayeskme.data.labels import GAP_CODE
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.origins import needing_origin, with_positions

Remainders = dict[str, Any]
# From a name, an array of positions and the columns along its last axis, to a new array.
Change = Callable[[str, Any, np.ndarray], Any]

_ROWS_FOR_ORIGIN = 32
_FAR = 8  # median deviations from zero
_LOW_BITS = 2**11  # Without these, a float holds any integer of its own size exactly.


class _Position(NamedTuple):
    rounded: jax.Array
    remainder: jax.Array
    columns: np.ndarray


def remainder_of(values: Any) -> Any:
    """What a NumPy array loses as JAX's default float. A JAX array has nothing more to lose."""
    if isinstance(values, jax.Array):
        return jnp.zeros(values.shape)
    values, dtype = np.asarray(values), jnp.result_type(float)
    rounded = values.astype(dtype)
    return np.nan_to_num(values - rounded).astype(dtype)


def remainders_of(kernel: Kernel | None, points: Any = None, shapes: Any = ()) -> Remainders:
    """Those of every position in a bound kernel and a mean's parts, by name."""
    found: Remainders = {}

    def note(name: str, values: Any, columns: np.ndarray) -> Any:
        found[name] = remainder_of(values)
        return values

    if kernel is not None:
        with_positions(kernel, note)
    if points is not None:
        _with_atoms(points, shapes, note)
    return found


def near_zero(
    kernel: Kernel, remainders: Remainders, means: Sequence[Any], *, is_centred: bool = False
) -> tuple[Kernel, list[Any]]:
    """The kernel and the `KernelMean`s in small numbers, about the rows of the first of them.

    `remainders` are the kernel's. With `is_centred`, the caller's result ignores any f(x) + f(y).
    """
    width = means[0].points.shape[1]
    readers = [leaf for leaf in kernel.leaves if leaf.reads != "nothing"]
    holds_labels = _read_by([leaf for leaf in readers if leaf.reads == "labels"], width)
    holds_numbers = _read_by([leaf for leaf in readers if leaf.reads != "labels"], width)
    may_move = holds_numbers & ~_read_by(needing_origin(kernel, is_centred=is_centred), width)

    def visit(change: Callable[[int], Change]) -> tuple[Kernel, list[Any]]:
        parts = [_with_atoms(mean.points, mean.shapes, change(i)) for i, mean in enumerate(means)]
        return with_positions(kernel, change(len(means))), [
            replace(mean, points=points, shapes=shapes, remainders={})
            for mean, (points, shapes) in zip(means, parts, strict=True)
        ]

    owned = [*(mean.remainders for mean in means), remainders]
    positions: dict[tuple[int, str], _Position] = {}

    def noting(owner: int) -> Change:
        def note(name: str, values: Any, columns: np.ndarray) -> Any:
            rounded, remainder = _in_two_floats(values, owned[owner].get(name))
            # A fraction that is a label must still equal its float32 copy in a traced row.
            is_dropped = holds_labels[columns] & (remainder != jnp.round(remainder))
            positions[owner, name] = _Position(
                rounded, jnp.where(is_dropped, 0, remainder), columns
            )
            return values

        return note

    visit(noting)
    own = [means[0].points, *(family.locations for family in means[0].shapes)]
    origin = jnp.where(may_move, _origin(jnp.concatenate(own)), 0)
    # XLA would otherwise add a constant origin to constant remainders first, and lose them.
    moved = {
        key: jax.lax.optimization_barrier(rounded - origin[columns]) + remainder
        for key, (rounded, remainder, columns) in positions.items()
    }
    for key, (places, codes) in _codes(positions, holds_labels & ~holds_numbers).items():
        moved[key] = moved[key].at[..., places].set(codes)
    return visit(lambda owner: lambda name, values, columns: moved[owner, name])


def _with_atoms(points: Any, shapes: Any, change: Change) -> tuple[Any, tuple[Any, ...]]:
    """A mean's points and distributions, with every position changed."""
    every, families = np.arange(points.shape[1]), []
    for number, family in enumerate(shapes):
        tables = {}
        for column, (values, shares) in family.tables.items():
            values = change(f"table {number} {column}", values[:, None], np.array([column]))
            tables[column] = jnp.stack([values[:, 0], shares])
        locations = change(f"locations {number}", family.locations, every)
        families.append(family._replace(locations=locations, tables=tables))
    return change("points", points, every), tuple(families)


def _read_by(leaves: list[Kernel], width: int) -> np.ndarray:
    return np.isin(np.arange(width), [column for leaf in leaves for column in leaf.columns or ()])


def _in_two_floats(values: Any, remainder: Any) -> tuple[jax.Array, jax.Array]:
    """The nearest default floats, and what is left over."""
    values = jnp.asarray(values)
    if jnp.issubdtype(values.dtype, jnp.integer) and values.itemsize >= 4:
        low = values % _LOW_BITS
        high, low = (values - low).astype(float), low.astype(float)
        rounded = high + low
        return rounded, low - (rounded - high)
    # Points that the user put into a mean, in place of its own, have no remainders.
    if np.shape(remainder) != values.shape or remainder is None:
        remainder = jnp.zeros(values.shape)
    return values.astype(float), jax.lax.stop_gradient(jnp.asarray(remainder, float))


def _origin(rows: jax.Array) -> jax.Array:
    """The median of each column that is far from zero for its spread, and zero for the others."""
    rows = jax.lax.stop_gradient(rows.astype(float))
    # The largest value stands in where the few rows that are looked at have only gaps.
    few = jnp.vstack([rows[:: -(-len(rows) // _ROWS_FOR_ORIGIN)], jnp.nanmax(rows, axis=0)])
    median = jnp.nanquantile(few, 0.5, axis=0, method="lower")
    deviation = jnp.nanquantile(jnp.abs(few - median), 0.5, axis=0, method="lower")
    return jnp.where(jnp.abs(median) > _FAR * deviation, median, 0)


def _codes(positions: dict[Any, _Position], is_label: np.ndarray) -> dict[Any, tuple[Any, Any]]:
    """Where each array has labels, and their ranks among the labels of all the arrays."""
    places = {key: np.flatnonzero(is_label[each.columns]) for key, each in positions.items()}
    labels = {
        key: jnp.stack(positions[key][:2])[..., where]
        for key, where in places.items()
        if len(where)
    }
    if not labels:
        return {}
    flat = [each.reshape(2, each.size // 2) for each in labels.values()]
    # The barrier keeps XLA from sorting constant labels, slowly, as it compiles.
    both = jax.lax.optimization_barrier(jax.lax.stop_gradient(jnp.hstack(flat)))
    order = jnp.lexsort(both[::-1])
    is_new = (both[:, order] != jnp.roll(both[:, order], 1, axis=1)).any(axis=0)
    ranks = jnp.zeros(len(order)).at[order].set(jnp.cumsum(is_new).astype(float))
    ranks = jnp.where(jnp.isnan(both[0]) | (both[0] == GAP_CODE), both[0], ranks)
    parts = jnp.split(ranks, np.cumsum([each.shape[1] for each in flat])[:-1])
    return {
        key: (places[key], part.reshape(each.shape[1:]))
        for (key, each), part in zip(labels.items(), parts, strict=True)
    }
