"""MMD² and HSIC as differentiable functions."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayeskme.compute.devices import refuse_fork
from bayeskme.data.options import check_flag
from bayeskme.data.tracers import is_traced
from bayeskme.errors import InputError
from bayeskme.gram.sums import u_centred_product
from bayeskme.jax import arguments, sweeps
from bayeskme.jax.arguments import Table, float_type, pure, working
from bayeskme.jax.kernel_mean import (
    KernelMean,
    check_same_columns,
    inner,
    over_draws,
    squared_norm,
)
from bayeskme.jax.rounding import Remainders, near_zero, remainders_of
from bayeskme.jax.sweeps import Tiles
from bayeskme.jax.totals import quadratic_form
from bayeskme.kernels.base import Kernel, check_kernel

_ROWS_FOR_OFFSET = 16


def mmd_squared(
    x: Any, y: Any, kernel: Kernel | None = None, weights: Any = None, unbiased: bool = True
) -> jax.Array:
    """The squared maximum mean discrepancy, ‖μ_x − μ_y‖².

    With weights a and b that sum to one, the unbiased estimate is

        Σ_{i≠j} aᵢaⱼ k(xᵢ, xⱼ) / (1 − Σ aᵢ²) + Σ_{i≠j} bᵢbⱼ k(yᵢ, yⱼ) / (1 − Σ bᵢ²)
        − 2 Σ aᵢbⱼ k(xᵢ, yⱼ).

    It is differentiable in the rows, the weights and the kernel's parameters.

    Parameters
    ----------
    x : array of shape (m, d) or (m,), or data frame
    y : array of shape (n, d) or (n,), data frame, or KernelMean
        A `KernelMean` is taken as known, so its own term is its squared norm. `x` may be one too.
    kernel : Kernel
        With all its bandwidths given. It may be left out beside a `KernelMean`. If it is given,
        that mean's points and distributions are embedded under it.
    weights : pair of arrays, optional
        (x's, y's), of which either may be `None`; a single array is x's. They are non-negative and
        relative.
    unbiased : bool, default True
        If false, the terms with i = j stay in: the squared distance between the plain averages.

    Returns
    -------
    scalar array
        In the rows' dtype. The unbiased estimate can be negative. For a `KernelMean` with draws it
        has shape (draws,).

    Examples
    --------
    >>> import jax
    >>> y, kernel = np.array([1.0, 3.0]), bk.kernels.Linear()
    >>> loss = lambda shift: bk.jax.mmd_squared(y + shift, y, kernel, unbiased=False)
    >>> [float(each) for each in jax.value_and_grad(loss)(3.0)]
    [9.0, 6.0]
    """
    refuse_fork()
    unbiased = check_flag(unbiased, "unbiased")
    known = [side for side in (x, y) if isinstance(side, KernelMean)]
    if kernel is None and not known:
        raise InputError("kernel is missing. Pass one, such as bk.kernels.choose(x, y).")
    if len(known) == 2:
        check_same_columns(x, y, "y")
    # A mean's own kernel is bound already, and belongs to each of its draws.
    is_own = kernel is None or any(kernel is mean.kernel for mean in known)
    reader = known[0].kernel if is_own else check_kernel(kernel)
    names = known[0].names if known else arguments.names_of(x) or arguments.names_of(y)
    width: Any = known[0].points.shape[-1] if known else None
    sides = {"x": x, "y": y}
    for name, side in sides.items():
        if not isinstance(side, KernelMean):
            sides[name] = arguments.as_table(side, name, reader, names, width)
            width = sides[name].values.shape[1]
    bound = reader if is_own else arguments.bound_to(kernel, width, names)

    first, second = (
        _side(side, shares, name, bound, unbiased)
        for (name, side), shares in zip(sides.items(), _as_pair(weights), strict=True)
    )
    sampled = [mean for mean, side in ((first, x), (second, y)) if mean is not side]
    dtype = float_type(*(mean.points for mean in sampled or known))
    are_known = tuple(isinstance(side, KernelMean) for side in (x, y))

    def between(a: KernelMean, b: KernelMean) -> jax.Array:
        owner = a if first is x else b
        chosen = (owner.kernel, owner.remainders) if is_own else (bound, remainders_of(bound))
        return _mmd_squared(*chosen, a, b, are_known, unbiased, dtype)

    return over_draws(between, first, second).astype(dtype)


def hsic(x: Any, y: Any, kernel_x: Kernel, kernel_y: Kernel, unbiased: bool = True) -> jax.Array:
    """The Hilbert–Schmidt independence criterion of paired rows, ‖C_yx‖².

    With K and L the Gram matrices without their diagonals, the unbiased estimate is

        [Σ KᵢⱼLᵢⱼ − 2·(K1)ᵀ(L1)/(n − 2) + (1ᵀK1)(1ᵀL1)/((n − 1)(n − 2))] / (n(n − 3)).

    It is differentiable in the rows and the kernels' parameters.

    Parameters
    ----------
    x, y : arrays of shapes (n, d) and (n, e), or (n,); or data frames
    kernel_x, kernel_y : Kernel
        With all their bandwidths given.
    unbiased : bool, default True
        It needs four rows, and can be negative. If false, the plug-in value tr(KHLH)/n².

    Returns
    -------
    scalar array, in the rows' dtype

    Examples
    --------
    >>> x, linear = np.array([-1.0, 1.0]), bk.kernels.Linear()
    >>> float(bk.jax.hsic(x, 3 * x, linear, linear, unbiased=False))
    9.0
    """
    refuse_fork()
    unbiased, means = check_flag(unbiased, "unbiased"), []
    for name, data, kernel in (("x", x, kernel_x), ("y", y, kernel_y)):
        table = arguments.as_table(data, name, check_kernel(kernel, f"kernel_{name}"))
        size, width = table.values.shape
        bound = arguments.bound_to(kernel, width, arguments.names_of(data), f"kernel_{name}")
        rows, remainders = arguments.as_points(table, bound, name)
        remainders |= remainders_of(bound)
        means.append(KernelMean(bound, rows, jnp.ones(size), remainders=remainders))
    m, n = (len(mean.points) for mean in means)
    if m != n:
        raise InputError(f"x has {m} rows and y has {n}. They are paired, so pass as many of each.")
    _require_rows(n, 4 if unbiased else 1, "x")
    dtype = float_type(*(mean.points for mean in means))
    return _hsic(means, unbiased, dtype).astype(dtype)


def _as_pair(weights: Any) -> tuple[Any, Any]:
    is_pair = isinstance(weights, tuple | list) and len(weights) == 2
    if is_pair and all(each is None or np.ndim(each) for each in weights):
        return weights[0], weights[1]
    return weights, None


def _side(
    data: Table | KernelMean, weights: Any, argument: str, bound: Kernel, unbiased: bool
) -> KernelMean:
    """The plain average of one side. Its own kernel is never read."""
    if isinstance(data, KernelMean):
        if weights is not None:
            raise InputError(f"weights: {argument} is a KernelMean, which has its own. Pass None.")
        return data
    rows, remainders = arguments.as_points(data, bound, argument)
    fewest = 2 if unbiased else 1
    _require_rows(len(rows), fewest, argument)
    name = f"weights of {argument}"
    shares = arguments.as_weights(
        np.ones(len(rows)) if weights is None else weights, len(rows), name
    )
    if not is_traced(shares) and (np.min(shares) < 0 or np.count_nonzero(shares) < fewest):
        raise InputError(f"{name} must be non-negative, and at least {fewest} of them above zero.")
    # NumPy's weights are divided before they round, since their unit may be out of float32's range.
    shares = shares.astype(float)
    shares = jnp.asarray(shares / shares.sum())
    return KernelMean(None, rows, shares, remainders=remainders)  # type: ignore[arg-type]


def _require_rows(rows: int, fewest: int, argument: str) -> None:
    if rows < fewest:
        raise InputError(
            f"{argument} has {rows} row(s), but the unbiased estimate needs {fewest}. Pass more "
            "rows, or unbiased=False."
        )


@pure
def _mmd_squared(
    kernel: Kernel,
    remainders: Remainders,
    first: KernelMean,
    second: KernelMean,
    are_known: tuple[bool, bool],
    unbiased: bool,
    dtype: np.dtype,
) -> jax.Array:
    # The origin is the second side's, which is the data when the first is a model that may stray.
    small = near_zero(kernel, remainders, [second, first], is_centred=not any(are_known))
    kernel, (second, first) = working(small, dtype)
    total = -2 * inner(kernel, first, second)
    for mean, is_known in zip((first, second), are_known, strict=True):
        if unbiased and not is_known:
            pairs = quadratic_form(kernel.block, mean.points, mean.weights, diagonal=False)
            total += pairs / (1 - mean.weights @ mean.weights)
        else:
            total += squared_norm(kernel, mean)
    return total


@pure
def _hsic(means: list[KernelMean], unbiased: bool, dtype: np.dtype) -> jax.Array:
    small = [near_zero(mean.kernel, mean.remainders, [mean], is_centred=True) for mean in means]
    kernels = working([kernel for kernel, _ in small], dtype)
    rows = working([mean.points for _, (mean,) in small], dtype)
    ones = working(means[0].weights, dtype)
    # A constant added to a matrix changes nothing. Sums around a typical entry cancel less.
    offsets = [
        jax.lax.stop_gradient(kernel.block(own[:_ROWS_FOR_OFFSET], own[-_ROWS_FOR_OFFSET:]).mean())
        for kernel, own in zip(kernels, rows, strict=True)
    ]

    def reduce(a: Tiles, b: Tiles, counts: jax.Array) -> tuple[Any, Any, jax.Array]:
        counts &= (a.weights[:, None] * b.weights) > 0
        both = [
            jnp.where(counts, kernel.block(down, across) - offset, 0).astype(ones.dtype)
            for kernel, down, across, offset in zip(kernels, a.rows, b.rows, offsets, strict=True)
        ]
        by_row, by_column = [tile @ b.weights for tile in both], [a.weights @ tile for tile in both]
        return by_row, by_column, a.weights @ ((both[0] * both[1]) @ b.weights)

    n = len(ones)
    by_row, entrywise = sweeps.symmetric_sums(reduce, Tiles.of(rows, ones), diagonal=not unbiased)
    first, second = (sums.ravel()[:n] for sums in by_row)
    if unbiased:
        return u_centred_product(entrywise, first, second)
    return (entrywise - 2 * first @ second / n + first.mean() * second.mean()) / n / n
