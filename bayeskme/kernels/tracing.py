"""Gram matrices under JAX's transformations, where float32 is the rule and must lose no codes."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayeskme.data.sample import Column, Sample
from bayeskme.data.tracers import is_traced
from bayeskme.errors import InputError


def has_traced_rows(*tables: Any) -> bool:
    return is_traced([rows for rows in tables if isinstance(rows, jax.Array | list | tuple)])


def unsharded(rows: Any) -> jax.Array:
    """A JAX array that is whole on each of its devices, since every row meets every other."""
    rows = jnp.asarray(rows)
    sharding = jax.typeof(rows).sharding
    if not any(sharding.spec):
        return rows
    return jax.sharding.reshard(rows, sharding.update(spec=jax.sharding.PartitionSpec()))


def as_matrices(X: Any, Y: Any) -> tuple[jax.Array, jax.Array]:
    """Integers stay integers, since float32 cannot tell 20240101 from 20240100."""
    x, y = unsharded(X), unsharded(Y)
    x, y = (rows.reshape(-1, 1) if rows.ndim < 2 else rows for rows in (x, y))
    if x.ndim != 2 or x.shape[1:] != y.shape[1:]:
        raise InputError(f"X and Y have shapes {x.shape} and {y.shape}. Pass (m, d) and (n, d).")
    return x, y


def numeric_like(rows: Any) -> Sample:
    """A sample without rows, for binding a kernel to the columns of an array."""
    width = rows.shape[1]
    return Sample(np.empty((0, width)), tuple(Column(j) for j in range(width)), "matrix")


def gram(bound: Any, x: Any, y: Any) -> jax.Array:
    for leaf in bound.leaves:
        if leaf.reads in ("objects", "indices") and is_traced(x, y):
            raise InputError(
                f"kernel {leaf!r} runs in Python, so its rows cannot be traced by JAX. For bk.jax, "
                "jit and grad, write it in jax.numpy and wrap it in FromGram."
            )
    if bound.takes_drawn_rows:
        x, y = jnp.asarray(x), jnp.asarray(y)
    with jax.numpy_rank_promotion("allow"):
        return jnp.asarray(bound.block(x, y))


def as_floats(rows: Any) -> Any:
    return rows if jnp.issubdtype(rows.dtype, jnp.floating) else jnp.asarray(rows, dtype=float)


def near_zero(x: Any, y: Any) -> tuple[Any, Any]:
    """Large integers, such as time stamps, less one row: subtracted exactly, before they round."""
    are_wide_integers = [jnp.issubdtype(z.dtype, jnp.integer) and z.itemsize >= 4 for z in (x, y)]
    if not all(are_wide_integers):
        return x, y
    # The half is taken first, so that the difference of any two values fits their type.
    origin = x[:1] // 2
    x, y = (2 * as_floats((z // 2).astype(int) - origin.astype(int)) + z % 2 for z in (x, y))
    return x, y


def narrowed(bound: Any, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Concrete rows, recoded so that a traced kernel gives the same values in float32."""
    rows = np.concatenate([x, y])
    for j in range(rows.shape[1]):
        readers = [leaf for leaf in bound.leaves if leaf.reads != "nothing" and j in leaf.columns]
        if all(leaf.reads == "labels" for leaf in readers):
            rows[:, j] = np.unique(rows[:, j], return_inverse=True)[1]
        elif all(leaf.is_stationary and leaf.is_plain for leaf in readers):
            rows[:, j] -= rows[0, j]
    return rows[: len(x)], rows[len(x) :]
