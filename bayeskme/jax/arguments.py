"""Checking what can be checked of arrays that may be traced, and binding a kernel to them."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from bayeskme.compute import devices
from bayeskme.data.sample import Column, Name, Sample, as_name
from bayeskme.data.tables import as_frame
from bayeskme.data.tracers import is_traced
from bayeskme.errors import InputError
from bayeskme.kernels.base import Kernel, check_kernel
from bayeskme.kernels.tracing import unsharded

Names = tuple[Name, ...] | None


def names_of(data: Any) -> Names:
    """A frame's column names."""
    table = as_frame(data, "data") if hasattr(data, "columns") else None
    return None if table is None else tuple(map(as_name, table.columns))


def as_rows(data: Any, argument: str, names: Names = None, width: int | None = None) -> jax.Array:
    """(n, d). A frame's columns are put in the order of `names`, and integers stay integers."""
    if names is not None and (own := names_of(data)) is not None:
        if set(own) != set(names):
            raise InputError(f"{argument} has the columns {list(own)}. Pass {list(names)}.")
        data = as_frame(data, argument)[:, [own.index(name) for name in names]].to_native()
    rows = _as_numbers(data, argument)
    rows = rows.reshape(-1, 1) if rows.ndim < 2 else rows
    if rows.ndim > 2 or not rows.size:
        raise InputError(
            f"{argument} has shape {rows.shape}. Pass at least one row, as (n, d) or (n,); use "
            "jax.vmap for a batch of tables."
        )
    if width is not None and rows.shape[1] != width:
        raise InputError(
            f"{argument} has {rows.shape[1]} column(s), but {width} are expected. Pass shape "
            f"(n, {width}); a single row is row[None]."
        )
    return rows


def as_weights(weights: Any, rows: int, argument: str) -> jax.Array:
    values = _as_numbers(weights, argument)
    if values.shape != (rows,):
        raise InputError(f"{argument} has shape {values.shape}. Pass one for each of {rows} rows.")
    if not is_traced(values) and not np.isfinite(values).all():
        raise InputError(f"{argument} holds NaN or infinite values. Pass finite numbers.")
    return values


def _as_numbers(data: Any, argument: str) -> jax.Array:
    if isinstance(data, jax.Array | list | tuple) and is_traced(data):
        return unsharded(data)
    try:
        values = data if isinstance(data, jax.Array) else np.asarray(data)
    except ValueError as error:
        raise InputError(f"{argument} is ragged. Pass rows of equal length.") from error
    if not any(jnp.issubdtype(values.dtype, kind) for kind in (jnp.floating, jnp.integer, bool)):
        raise InputError(
            f"{argument} holds {values.dtype} values, but bk.jax takes real numbers. Encode "
            "categories as integers, or use the calls in bk, which read any table."
        )
    return unsharded(values)


def check_cells(rows: jax.Array, kernel: Kernel, argument: str) -> None:
    """Traced cells cannot be looked at. A NaN among them gives NaN, as anywhere in JAX."""
    if is_traced(rows):
        return
    cells = np.asarray(rows)
    if np.isinf(cells).any() or (kernel.missing != "keep" and np.isnan(cells).any()):
        raise InputError(
            f"{argument} holds NaN or infinite values. To keep gaps, pass a kernel from "
            "bk.kernels.choose(rows, missing='keep'); infinite cells must be mended."
        )


def check_traceable(kernel: Any, argument: str = "kernel") -> None:
    for leaf in check_kernel(kernel, argument).leaves:
        if leaf.reads in ("objects", "indices"):
            raise InputError(
                f"{argument} {leaf!r} runs in Python, so JAX cannot trace it. Write it in "
                "jax.numpy, and wrap it in bk.kernels.FromGram."
            )


def bound_to(kernel: Any, width: int, names: Names, argument: str = "kernel") -> Kernel:
    """The kernel, reading by position from `width` columns."""
    check_traceable(kernel, argument)
    columns = tuple(map(Column, names or range(width)))
    like = Sample(np.empty((0, width)), columns, "frame" if names else "matrix")
    return kernel.bind(like, argument)


def float_type(*arrays: Any) -> np.dtype:
    """The type of a result: that of the floating arrays, or JAX's default if there are none."""
    floating = [each for each in arrays if jnp.issubdtype(each.dtype, jnp.floating)]
    with devices.broadcasting():
        return jnp.result_type(*floating) if floating else jnp.result_type(float)


def working(tree: Any, dtype: np.dtype) -> Any:
    """With every floating array in `dtype`, or in float32 if that is finer."""
    wide = np.float64 if dtype == np.float64 else np.float32
    return jax.tree.map(lambda x: jnp.asarray(x, wide) if eqx.is_inexact_array(x) else x, tree)


def pure(function: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    """Compile a function of kernels and arrays, so that a second eager call costs no tracing.

    A user's own kernel is left out of that: `jit` would freeze the globals that it reads.
    """

    @wraps(function)
    def traced(*arguments: Any) -> jax.Array:
        # A float32 product on a GPU would otherwise keep only three digits.
        precision = "highest" if devices.is_accelerator() else None
        with devices.broadcasting(), jax.default_matmul_precision(precision):
            return function(*arguments)

    compiled = eqx.filter_jit(traced)

    def call(*arguments: Any) -> jax.Array:
        parts = jax.tree.leaves(arguments, is_leaf=lambda part: isinstance(part, Kernel))
        is_ours = all(part.traceable for part in parts if isinstance(part, Kernel))
        return (compiled if is_ours else traced)(*arguments)

    return call
