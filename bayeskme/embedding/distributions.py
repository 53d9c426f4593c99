"""Embeddings of NumPyro distributions: exact where that is possible, and otherwise from rows."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import numpyro.distributions as dists
from scipy.linalg import block_diag

from bayeskme.compute.devices import float64
from bayeskme.compute.underflow import allowing_underflow
from bayeskme.data.sample import Column, Sample
from bayeskme.data.tracers import refuse_traced
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.component import Component
from bayeskme.embedding.drawn_rows import even_rows, whole_support
from bayeskme.embedding.embedding import Embedding
from bayeskme.errors import InputError
from bayeskme.gram.matrices import bind
from bayeskme.kernels.base import Kernel, check_kernel
from bayeskme.kernels.expansion import expand

# The rows come in independent sets, whose scatter tells the error of their mean.
_SETS = 8
_ROWS_PER_SET = 1024
_ROWS_PER_SET_IN_PYTHON = 64  # for a kernel that calls a function on each pair
_LARGEST_LOST_MASS = 0.01


@allowing_underflow
def embed_distribution(dist: dists.Distribution, *, kernel: Kernel) -> Embedding:
    """The embedding E k(X, ·) of a NumPyro distribution.

    It is exact for a distribution whose few values NumPyro can list, and for normals and their
    mixtures under a radial, linear or polynomial kernel. Any other is made of 8,192 evenly spread
    rows, or 512 under `Custom`, and states its `approximation_error`.

    Under a Gaussian kernel of bandwidth h, N(m, S) has the embedding
    μ(x) = det(I + S/h²)^(−½) exp(−½ (x − m)ᵀ(S + h²I)⁻¹(x − m)).

    Parameters
    ----------
    dist : NumPyro distribution
        Any that can be sampled. One draw is one row: a batch counts as independent columns, and a
        matrix is read row by row.
    kernel : Kernel
        With all its bandwidths given.

    Returns
    -------
    Embedding

    Examples
    --------
    >>> from numpyro.distributions import Normal
    >>> bk.embed_distribution(Normal(0.0, 1.0), kernel=bk.kernels.Gaussian(1.0))([0.0]).round(4)
    array([0.7071])
    >>> from numpyro.distributions import Uniform
    >>> uniform = bk.embed_distribution(Uniform(0.0, 1.0), kernel=bk.kernels.Gaussian(1.0))
    >>> uniform([0.5]).round(2), uniform.approximation_error < 0.002
    (array([0.96]), True)
    """
    refuse_traced(check_kernel(kernel), "kernel")
    if exact := _exact_mixture(dist, "dist"):
        return embed_mixture(*exact, kernel)
    return _by_sets_of_rows(partial(_even_sample, dist, "dist"), kernel)


def read_mixture(dist: Any, argument: str) -> tuple[Atoms, np.ndarray]:
    """Atoms and their probabilities: the distribution itself, or else rows that stand in for it."""
    if exact := _exact_mixture(dist, argument):
        return exact
    rows, weights = _even_sample(dist, argument, _SETS * _ROWS_PER_SET, 0)
    return Atoms.of(rows, observed=False).merged(weights)


def embed_mixture(atoms: Atoms, probabilities: np.ndarray, kernel: Kernel) -> Embedding:
    bound = bind(kernel, atoms.rows).bound
    has_closed_form = expand(bound) is not None and not any(leaf.constants for leaf in bound.leaves)
    if has_closed_form or not atoms.components:
        return Embedding(kernel, atoms, probabilities)
    return _by_sets_of_rows(partial(_quasi_random_sample, atoms, probabilities), kernel)


def _by_sets_of_rows(draw: Callable[[int, int], tuple[Sample, Any]], kernel: Kernel) -> Embedding:
    """The mean of independent sets from `draw(size, seed)`, with its standard error."""
    is_slow = any(leaf.reads == "objects" for leaf in kernel.leaves)
    sets = [draw(_ROWS_PER_SET_IN_PYTHON if is_slow else _ROWS_PER_SET, i) for i in range(_SETS)]
    rows = sets[0][0].with_values(np.concatenate([rows.values for rows, _ in sets]))
    by_set = block_diag(*(weights[:, None] for _, weights in sets))
    atoms, by_set = Atoms.of(rows, observed=False).merged(by_set)
    mean = by_set.mean(axis=1)
    deviations = by_set - mean[:, None]
    scatter = np.trace(atoms.inner(kernel, deviations, atoms, deviations))
    error = math.sqrt(max(scatter, 0) / (_SETS * (_SETS - 1)))
    return Embedding(kernel, atoms, mean, approximation_error=error)


def _quasi_random_sample(
    atoms: Atoms, probabilities: np.ndarray, size: int, seed: int
) -> tuple[Sample, np.ndarray]:
    # Each component takes a seed of its own, counting up from this one.
    return atoms.as_points(probabilities, size, seed * len(atoms))


def _even_sample(dist: Any, argument: str, size: int, seed: int) -> tuple[Sample, np.ndarray]:
    return _as_sample(dist, even_rows(dist, size, seed, argument)), np.full(size, 1 / size)


def _as_sample(dist: Any, values: np.ndarray) -> Sample:
    columns = tuple(map(Column, range(values.shape[1])))
    return Sample(values, columns, "matrix" if dist.shape() else "vector")


def _exact_mixture(dist: Any, argument: str) -> tuple[Atoms, np.ndarray] | None:
    """One atom for each of its normals or of its few values, and their probabilities."""
    refuse_traced(dist, argument)
    if not isinstance(dist, dists.Distribution):
        raise InputError(
            f"{argument} is a {type(dist).__name__}. Pass a NumPyro distribution, such as "
            "numpyro.distributions.Normal(0, 1), or embed rows from it with bk.embed."
        )
    if not math.prod(dist.shape()):
        raise InputError(f"{argument} has the shape {dist.shape()}. Pass at least one column.")
    columns = dist
    while isinstance(columns, dists.Independent):
        columns = columns.base_dist
    if listed := whole_support(columns, _SETS * _ROWS_PER_SET):
        values, shares = listed
        if not math.isclose(shares.sum(), 1, abs_tol=_LARGEST_LOST_MASS):
            raise InputError(f"{argument}'s probabilities sum to {shares.sum():g}. Make that one.")
        rows = _as_sample(dist, values[shares > 0])
        return Atoms.of(rows, observed=False), shares[shares > 0] / shares.sum()
    with float64():
        normals = _weighted_normals(dist)
    if not normals:
        return None
    weights, components = zip(*normals, strict=True)
    for part in components:
        numbers = (part.locations, part.factor, part.variance, np.array(weights))
        if not all(np.isfinite(array).all() for array in numbers) or min(weights) < 0:
            raise InputError(
                f"{argument} has NaN, infinite or negative parameters. Check that its covariance "
                "is positive definite."
            )
    like = _as_sample(dist, components[0].locations)
    return Atoms.of_components(like, *components), np.array(weights) / sum(weights)


def _weighted_normals(dist: Any) -> list[tuple[float, Component]]:
    """Empty unless the distribution is a normal, or a mixture of nothing else."""
    if isinstance(dist, dists.MixtureSameFamily | dists.MixtureGeneral) and not dist.batch_shape:
        if isinstance(dist, dists.MixtureSameFamily):
            parts = [[(1.0, normal)] for normal in _normals(dist.component_distribution)]
        else:
            parts = [_weighted_normals(part) for part in dist.component_distributions]
        if not parts or not all(parts):
            return []
        weights = np.asarray(dist.mixing_distribution.probs, dtype=np.float64).tolist()
        both = zip(weights, parts, strict=True)
        return [(weight * share, normal) for weight, part in both for share, normal in part]
    return [(1.0, normal) for normal in _normals(dist.to_event())]


def _normals(dist: Any) -> list[Component]:
    """One component for each member of the distribution's batch, if they are normal."""
    base = dist
    while isinstance(base, dists.Independent | dists.ExpandedDistribution):
        base = base.base_dist
    is_joint = isinstance(base, dists.MultivariateNormal | dists.LowRankMultivariateNormal)
    if not (isinstance(base, dists.Normal) or (is_joint and len(dist.event_shape) == 1)):
        return []
    width = math.prod(dist.event_shape)

    def each(parameter: Any, *trailing: int) -> np.ndarray:
        array = np.broadcast_to(np.asarray(parameter, dtype=np.float64), dist.shape() + trailing)
        return array.reshape(-1, width, *trailing).copy()

    means = each(base.loc)
    factors = each(base.scale_tril, width) if is_joint else np.zeros((*means.shape, 0))
    variances = np.zeros(means.shape) if is_joint else each(base.scale) ** 2
    parameters = zip(means, factors, variances, strict=True)
    return [Component(mean[None], factor, variance) for mean, factor, variance in parameters]
