"""Checking what can be checked of arrays that may be traced, and binding a kernel to them."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from bayeskme.compute import devices
from bayeskme.data.reading import read
from bayeskme.data.sample import Column, Name, Sample, as_name
from bayeskme.data.tables import as_frame
from bayeskme.data.tracers import is_traced
from bayeskme.errors import InputError
from bayeskme.jax.rounding import Remainders, remainders_of
from bayeskme.kernels.base import Kernel, check_kernel
from bayeskme.kernels.tracing import unsharded

Names = tuple[Name, ...] | None


def names_of(data: Any) -> Names:
    """A frame's column names."""
    table = as_frame(data, "data") if hasattr(data, "columns") else None
    return None if table is None else tuple(map(as_name, table.columns))


class Table(NamedTuple):
    """`values`, (n, d), are still in NumPy if they came so, and have lost no digit."""

    values: Any
    columns: tuple[Column, ...]


def as_table(
    data: Any, argument: str, kernel: Kernel, names: Names = None, width: int | None = None
) -> Table:
    """A frame's columns are put in the order of `names`. Categories and dates become numbers."""
    if names is not None and (own := names_of(data)) is not None:
        if set(own) != set(names):
            raise InputError(f"{argument} has the columns {list(own)}. Pass {list(names)}.")
        data = as_frame(data, argument)[:, [own.index(name) for name in names]].to_native()
    rows, columns = _as_array(data, argument), None
    if not _is_real(rows):
        sample = read(data, argument, hints=kernel.hints)
        rows, columns = sample.values, sample.columns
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
    return Table(rows, columns or tuple(map(Column, range(rows.shape[1]))))


def as_points(table: Table, bound: Kernel, argument: str) -> tuple[jax.Array, Remainders]:
    """The checked rows in JAX, and their remainders. Integers stay integers if they fit.

    Traced cells cannot be looked at. A NaN among them gives NaN, as anywhere in JAX.
    """
    rows = table.values
    like = Sample(np.empty((0, rows.shape[1])), table.columns, "matrix")
    for leaf in bound.leaves:
        leaf.check_kinds(like, leaf.columns or (), "kernel")  # type: ignore[arg-type]
    if not is_traced(rows):
        cells = np.asarray(rows)
        if np.isinf(cells).any() or (bound.missing != "keep" and np.isnan(cells).any()):
            raise InputError(
                f"{argument} holds NaN or infinite values. To keep gaps, pass a kernel from "
                "bk.kernels.choose(rows, missing='keep'); infinite cells must be mended."
            )
        if np.nanmax(abs(cells), initial=0) > np.float64(jnp.finfo(float_type()).max):
            raise InputError(f"{argument} holds numbers too large for float32. Use larger units.")
        if cells.dtype.kind in "iu" and (cells.astype(jnp.result_type(cells)) != cells).any():
            return jnp.asarray(cells.astype(float_type())), remainders_of(None, cells)
    return jnp.asarray(rows), remainders_of(None, rows)


def as_weights(weights: Any, rows: int, argument: str) -> Any:
    """Checked, and still in NumPy if they came so."""
    values = _as_array(weights, argument)
    if not _is_real(values):
        raise InputError(f"{argument} holds {values.dtype} values. Pass real numbers.")
    if values.shape != (rows,):
        raise InputError(f"{argument} has shape {values.shape}. Pass one for each of {rows} rows.")
    if not is_traced(values) and not np.isfinite(values).all():
        raise InputError(f"{argument} holds NaN or infinite values. Pass finite numbers.")
    return values


def _as_array(data: Any, argument: str) -> Any:
    if isinstance(data, jax.Array) or (isinstance(data, list | tuple) and is_traced(data)):
        return unsharded(data)
    try:
        return np.asarray(data)
    except ValueError as error:
        raise InputError(f"{argument} is ragged. Pass rows of equal length.") from error


def _is_real(values: Any) -> bool:
    is_duration = values.dtype.kind == "m"  # NumPy counts it among the integers.
    kinds = (jnp.floating, jnp.integer, bool)
    return any(jnp.issubdtype(values.dtype, kind) for kind in kinds) and not is_duration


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
