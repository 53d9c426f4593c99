"""An embedding as a pytree."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from bayeskme.compute.devices import refuse_fork
from bayeskme.data.sample import Sample
from bayeskme.data.tracers import is_traced
from bayeskme.errors import InputError
from bayeskme.jax import arguments, sweeps
from bayeskme.jax.arguments import Names, float_type, pure, working
from bayeskme.jax.rounding import Remainders, near_zero, remainders_of
from bayeskme.jax.totals import bilinear_form, quadratic_form
from bayeskme.kernels.base import Kernel, check_kernel
from bayeskme.kernels.closed_form import Shapes, mean_kernel
from bayeskme.kernels.expansion import expand


class KernelMean(eqx.Module):
    """μ = Σ wᵢ k(xᵢ, ·) + Σ vⱼ E k(Zⱼ, ·), as a pytree that JAX can trace and differentiate.

    Get one from `Embedding.to_jax`, `Posterior.to_jax` or `KernelMean.from_points`. The Zⱼ are
    distributions in closed form, such as a fitted centre, and their terms are exact.

    With posterior draws, every array has a leading axis of draws, so `jax.vmap` maps over them.
    The methods then give one result for each draw, and `mean[i]` is draw i.

    Attributes
    ----------
    kernel : Kernel
        It reads the columns by position.
    points : array of shape (n, d)
        The xᵢ. A category is a numeric code, and a date is in seconds.
    weights : array of shape (n,)
    shapes, shape_weights : tuple
        The Zⱼ in families that share a covariance, and each family's vⱼ.
    names : tuple or None
        The columns' names, if the rows came from a frame.
    remainders : dict
        What rounding to float32 took from the points and the like, which the results make up for.

    Examples
    --------
    >>> import jax
    >>> from numpyro.distributions import Normal
    >>> mean = bk.embed_distribution(Normal(), kernel=bk.kernels.Gaussian(1.0)).to_jax()
    >>> round(float(jax.grad(lambda x: mean(x[None])[0])(1.0)), 3)
    -0.275
    """

    kernel: Kernel
    points: jax.Array
    weights: jax.Array
    shapes: tuple[Shapes, ...] = ()
    shape_weights: tuple[jax.Array, ...] = ()
    names: Names = eqx.field(static=True, default=None)
    remainders: Remainders = eqx.field(default_factory=dict, kw_only=True)

    @staticmethod
    def from_points(points: Any, weights: Any = None, *, kernel: Kernel) -> "KernelMean":
        """Σ wᵢ k(xᵢ, ·), from arrays that may be traced.

        Parameters
        ----------
        points : array of shape (n, d) or (n,), or data frame
        weights : array of shape (n,), optional
            They may be signed, and are kept as given. The default is 1/n.
        kernel : Kernel
            With all its bandwidths given.

        Returns
        -------
        KernelMean

        Examples
        --------
        >>> mean = bk.jax.KernelMean.from_points([0.0, 2.0], kernel=bk.kernels.Linear())
        >>> mean([3.0]).tolist()
        [3.0]
        """
        refuse_fork()
        table = arguments.as_table(points, "points", check_kernel(kernel))
        names = arguments.names_of(points)
        bound = arguments.bound_to(kernel, table.values.shape[1], names)
        rows, remainders = arguments.as_points(table, bound, "points")
        if weights is None:
            weights = jnp.full(len(rows), 1 / len(rows), float_type(rows))
        weights = arguments.as_weights(weights, len(rows), "weights")
        weights = jnp.asarray(weights, float_type(rows, weights))
        remainders |= remainders_of(bound)
        return KernelMean(bound, rows, weights, names=names, remainders=remainders)

    def __call__(self, x: Any) -> jax.Array:
        """μ(x) at each row.

        Parameters
        ----------
        x : array of shape (m, d), or (m,) for one column; or data frame

        Returns
        -------
        array of shape (m,), or (draws, m)

        Examples
        --------
        >>> mean = bk.jax.KernelMean.from_points([0.0], kernel=bk.kernels.Laplace(1.0))
        >>> np.asarray(mean([0.0, 1.0]), float).round(3).tolist()
        [1.0, 0.368]
        """
        refuse_fork()
        if self.has_draws:
            return jax.vmap(lambda draw: draw(x))(self)
        table = arguments.as_table(x, "x", self.kernel, self.names, self.points.shape[1])
        rows, remainders = arguments.as_points(table, self.kernel, "x")
        dtype = float_type(rows) if jnp.issubdtype(rows.dtype, jnp.floating) else self.weights.dtype
        at = KernelMean(None, rows, None, remainders=remainders)  # type: ignore[arg-type]
        return _values(self, at, dtype).astype(dtype)

    def inner(self, other: "KernelMean") -> jax.Array:
        """⟨μ, other⟩.

        Parameters
        ----------
        other : KernelMean
            Of the same kernel. Traced parameters cannot be compared, and this one's are used.

        Returns
        -------
        scalar array, or one of shape (draws,)

        Examples
        --------
        >>> a = bk.jax.KernelMean.from_points([2.0], kernel=bk.kernels.Linear())
        >>> float(a.inner(a))
        4.0
        """
        return self._with_other(_inner_of_means, other)

    def squared_distance(self, other: "KernelMean") -> jax.Array:
        """‖μ − other‖² = ⟨μ, μ⟩ − 2⟨μ, other⟩ + ⟨other, other⟩.

        Parameters
        ----------
        other : KernelMean
            As for `inner`.

        Returns
        -------
        scalar array, or one of shape (draws,)
            Rounding can leave it just below zero.

        Examples
        --------
        >>> kernel = bk.kernels.Linear()
        >>> a, b = (bk.jax.KernelMean.from_points([x], kernel=kernel) for x in (1.0, 4.0))
        >>> float(a.squared_distance(b))
        9.0
        """
        return self._with_other(_squared_distance, other)

    def __getitem__(self, draw: Any) -> "KernelMean":
        refuse_fork()
        if not self.has_draws:
            raise InputError("This KernelMean has no draws. Get them by posterior.to_jax(draws=).")
        if isinstance(draw, int) and not -len(self.weights) <= draw < len(self.weights):
            raise IndexError(f"There are {len(self.weights)} draws, so none has the number {draw}.")
        return jax.tree.map(lambda array: array[draw], self)

    def __repr__(self) -> str:
        *draws, rows, width = self.points.shape
        closed = sum(each.shape[-1] for each in self.shape_weights)
        return (
            f"KernelMean of {rows} weighted rows and {closed} distribution(s) in closed form, "
            f"{width} column(s)" + "".join(f", {count} draws" for count in draws)
        )

    @property
    def has_draws(self) -> bool:
        """Whether the arrays have a leading axis of posterior draws."""
        return self.weights.ndim > 1

    def _with_other(self, function: Callable[..., jax.Array], other: Any) -> jax.Array:
        refuse_fork()
        if not isinstance(other, KernelMean):
            raise InputError(
                f"other is a {type(other).__name__}, not a KernelMean. Pass embedding.to_jax(), or "
                "KernelMean.from_points(rows, kernel=...)."
            )
        _check_comparable(self, other)
        dtype = float_type(self.weights, other.weights)
        return over_draws(lambda a, b: function(a, b, dtype), self, other).astype(dtype)


def from_atoms(
    kernel: Kernel, rows: Sample, components: Sequence[Any], coefficients: np.ndarray
) -> KernelMean:
    """An embedding's parts, in JAX's default float type.

    `coefficients`, (atoms,) or (draws, atoms), weigh the rows, and then each location of each of
    the `components` in turn.
    """
    refuse_fork()
    arguments.check_traceable(kernel)
    ends = np.cumsum([len(rows), *(len(each.locations) for each in components)])
    weights, *shape_weights, _ = map(jnp.asarray, np.split(coefficients, ends, axis=-1))

    def for_each_draw(leaf: Any) -> jax.Array:
        return jnp.broadcast_to(jnp.asarray(leaf), coefficients.shape[:-1] + np.shape(leaf))

    shared = kernel.bind(rows), rows.values, tuple(map(Shapes.of, components))
    bound, points, shapes, left = jax.tree.map(for_each_draw, (*shared, remainders_of(*shared)))
    names = tuple(rows.names) if rows.layout == "frame" else None
    return KernelMean(bound, points, weights, shapes, tuple(shape_weights), names, remainders=left)


def over_draws(function: Callable[..., jax.Array], *means: KernelMean) -> jax.Array:
    """`function` of the means, and of each draw in turn if some of them have draws."""
    counts = {len(mean.weights) for mean in means if mean.has_draws}
    if len(counts) > 1:
        raise InputError(f"The two means have {sorted(counts)} draws. Pass the same number.")
    if not counts:
        return function(*means)
    return jax.vmap(function, [0 if mean.has_draws else None for mean in means])(*means)


def inner(kernel: Kernel, first: KernelMean, second: KernelMean) -> jax.Array:
    """The inner product of the two means' distributions under `kernel`."""
    total = jnp.zeros((), first.weights.dtype)
    if len(first.points):
        closed = _closed(second)
        total += first.weights @ _closed_form_values(kernel, _as_shapes(first.points), closed)
    if len(first.points) and len(second.points):
        rows = first.points, first.weights, second.points, second.weights
        total += bilinear_form(kernel.block, *rows)
    for shapes, weights in _closed(first):
        total += weights @ _closed_form_values(kernel, shapes, _families(second))
    return total


def squared_norm(kernel: Kernel, mean: KernelMean) -> jax.Array:
    """`inner` of a mean with itself, from half of the pairs of its rows."""
    total = jnp.zeros((), mean.weights.dtype)
    closed = _closed(mean)
    if len(mean.points):
        total += quadratic_form(kernel.block, mean.points, mean.weights, diagonal=True)
        total += 2 * mean.weights @ _closed_form_values(kernel, _as_shapes(mean.points), closed)
    for shapes, weights in closed:
        total += weights @ _closed_form_values(kernel, shapes, closed)
    return total


@pure
def _values(mean: KernelMean, at: KernelMean, dtype: np.dtype) -> jax.Array:
    kernel, mean, at = _in_small_numbers(mean, at, dtype)
    x = at.points
    total = _closed_form_values(kernel, _as_shapes(x), _closed(mean)).astype(mean.weights.dtype)
    if len(mean.points):
        total += sweeps.values(kernel.block, x, mean.points, mean.weights)
    return total


@pure
def _inner_of_means(first: KernelMean, second: KernelMean, dtype: np.dtype) -> jax.Array:
    return inner(*_in_small_numbers(first, second, dtype))


@pure
def _squared_distance(first: KernelMean, second: KernelMean, dtype: np.dtype) -> jax.Array:
    kernel, first, second = _in_small_numbers(first, second, dtype)
    norms = squared_norm(kernel, first) + squared_norm(kernel, second)
    return norms - 2 * inner(kernel, first, second)


def _in_small_numbers(
    first: KernelMean, second: KernelMean, dtype: np.dtype
) -> tuple[Kernel, KernelMean, KernelMean]:
    """The first mean's kernel and both means, ready to compute with."""
    kernel, means = working(near_zero(first.kernel, first.remainders, [first, second]), dtype)
    return kernel, *means


def _closed(mean: KernelMean) -> list[tuple[Shapes, jax.Array]]:
    return list(zip(mean.shapes, mean.shape_weights, strict=True))


def _families(mean: KernelMean) -> list[tuple[Shapes, jax.Array]]:
    """All of a mean's atoms as distributions, with their weights: a row is one with no spread."""
    rows = [(_as_shapes(mean.points), mean.weights)] if len(mean.points) else []
    return [*rows, *_closed(mean)]


def _as_shapes(points: jax.Array) -> Shapes:
    return Shapes.at_points(points.astype(float_type(points)))


def _closed_form_values(
    kernel: Kernel, at: Shapes, families: list[tuple[Shapes, jax.Array]]
) -> jax.Array:
    """E μ(X) for each X of `at`, where μ is the weighted sum of the families' embeddings."""
    total = jnp.zeros(len(at.locations), at.locations.dtype)
    if families and (terms := expand(kernel)) is None:
        raise InputError(
            f"kernel {kernel!r} has no closed form, which the KernelMean's distributions need. "
            "Pass its own kernel, or make a KernelMean of the rows of embedding.to_points()."
        )

    def block(family: Shapes, x: jax.Array, y: jax.Array) -> jax.Array:
        return mean_kernel(terms or [], at._replace(locations=x), family._replace(locations=y))

    for family, weights in families:
        total += sweeps.values(partial(block, family), at.locations, family.locations, weights)
    return total


def check_same_columns(first: KernelMean, second: KernelMean, argument: str) -> None:
    widths = first.points.shape[-1], second.points.shape[-1]
    if widths[0] != widths[1] or (first.names and second.names and first.names != second.names):
        ours, theirs = (mean.names or mean.points.shape[-1] for mean in (first, second))
        raise InputError(
            f"{argument} has the columns {theirs}, and not {ours}. Embed the same columns, in the "
            "same order."
        )


def _check_comparable(first: KernelMean, second: KernelMean) -> None:
    check_same_columns(first, second, "other")
    if is_traced(first.kernel, second.kernel):
        is_same = list(map(type, first.kernel.leaves)) == list(map(type, second.kernel.leaves))
    else:
        # One of them may have been through float32.
        kernels = [(mean[0] if mean.has_draws else mean).kernel for mean in (first, second)]
        ours, theirs = jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), kernels)
        is_same = ours == theirs
    if not is_same:
        raise InputError(
            f"other has the kernel {second.kernel!r}, which is not {first.kernel!r}. Embed both "
            "with one kernel, such as bk.kernels.choose(X, Y)."
        )
