"""The variance components: each term's ratio to the noise, in each band.

A band's directions count as ν = (Σd)²/Σd² equal ones, for eigenvalues d. With the effects, the
intercept and the noise's scale integrated out, N rows give the restricted log likelihood

    −(ν/2)·[log|P| + (N − 1)·log Q],

where P is the matrix of `equations`, and Q is the penalised sum of squares that the fit leaves.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import handlers

from bayeskme.bands import sites
from bayeskme.bands.constants import GRID_DRAWS, LEVEL_SCALE
from bayeskme.bands.nuts import Nuts, Variables
from bayeskme.embedding.fit_report import free_name
from bayeskme.errors import InputError
from bayeskme.mixed.equations import INTERCEPT, Arrow, Factor, Layout

# The prior of a term's log ratios: in the first band, and of each step to the next.
_FIRST_MEAN, _FIRST_DEVIATION, _STEP_DEVIATION = -2.0, 3.0, 1.0

_LARGEST_LOG_RATIO = 20.0
_MOST_STEPS, _LONGEST_STEP, _SETTLED = 60, 2.0, 0.02
_SITE = "bayeskme.mixed log ratio"


class Band(NamedTuple):
    """Some directions' `cross`, (q, c), their total sum of `squares`, and their `dof`."""

    cross: Any
    squares: Any
    dof: Any


class Equations(NamedTuple):
    """What all bands share: ZᵀWZ, a `Layout`'s `term` and `weight`, and the number of `rows`."""

    arrow: Arrow
    term: Any
    weight: Any
    rows: Any

    def factor(self, log_ratios: Any) -> Factor:
        xp, is_flat = log_ratios.__array_namespace__(), self.term == INTERCEPT
        ratios = xp.exp(xp.minimum(log_ratios, _LARGEST_LOG_RATIO))[self.term] / self.weight
        return Factor.of(self.arrow, xp.where(is_flat, 1, xp.sqrt(ratios)), 1.0 * ~is_flat)

    def left(self, band: Band, factor: Factor) -> Any:
        """Q, which rounding must not bring to zero."""
        fitted = factor.quadratic(factor.scale[:, None] * band.cross)
        return abs(band.squares - fitted) + 1e-12 * band.squares + 1e-300

    def log_likelihood(self, band: Band, factor: Factor) -> Any:
        """In NumPy or JAX."""
        log = factor.scale.__array_namespace__().log
        return (
            -band.dof
            / 2
            * (factor.log_determinant + (self.rows - 1) * log(self.left(band, factor)))
        )

    def slopes(self, band: Band, log_ratios: np.ndarray, layout: Layout) -> tuple[np.ndarray, ...]:
        """The gradient, and the average information (Gilmour, Thompson and Cullis 1995)."""
        factor = self.factor(log_ratios)
        whitened, left = factor.solve(factor.scale[:, None] * band.cross), self.left(band, factor)
        of_terms, precision = layout.of_terms, (self.rows - 1) / left
        energy = of_terms @ np.sum(whitened**2, axis=1)
        used = of_terms @ (1 - factor.diagonal())
        information = np.diag(energy) - np.outer(energy, energy) / left
        for term, own in enumerate(of_terms):
            information[term] -= of_terms @ np.sum(
                whitened * factor.solve(own[:, None] * whitened), axis=1
            )
        return band.dof / 2 * (precision * energy - used), band.dof / 2 * precision * information


class Prior(NamedTuple):
    """Log ratios are normal with this `mean`, (bands, terms), and each term's `precision`."""

    mean: np.ndarray
    precision: np.ndarray

    @classmethod
    def walk(cls, bands: int, terms: int) -> "Prior":
        steps = np.eye(bands) - np.eye(bands, k=-1)
        steps /= np.where(np.arange(bands), _STEP_DEVIATION, _FIRST_DEVIATION)[:, None]
        return cls(np.full((bands, terms), _FIRST_MEAN), steps.T @ steps)


def most_probable(
    equations: Equations, layout: Layout, bands: list[Band], prior: Prior
) -> tuple[np.ndarray, np.ndarray]:
    """The log ratios' posterior mode, (bands, terms), and Laplace's covariance of them all."""
    (count, terms), found = prior.mean.shape, prior.mean
    precision = np.kron(prior.precision, np.eye(terms))
    limit, last = np.full(found.size, _LONGEST_STEP), np.zeros(found.size)
    for _ in range(_MOST_STEPS):
        gradient, curvature = -precision @ (found - prior.mean).ravel(), precision.copy()
        for number, band in enumerate(bands):
            own = slice(number * terms, (number + 1) * terms)
            slope, information = equations.slopes(band, found[number], layout)
            gradient[own] += slope
            curvature[own, own] += information + np.diag(np.maximum(-slope, 0))
        step = np.linalg.solve(curvature, gradient)
        # A step that undoes the last has overshot, so that ratio's later steps are shorter.
        limit = np.where(
            step * last < 0,
            np.minimum(limit, np.abs(last)) * 0.7,
            np.minimum(1.2 * limit, _LONGEST_STEP),
        )
        last = np.clip(step, -limit, limit)
        found, before = np.minimum(found + last.reshape(count, terms), _LARGEST_LOG_RATIO), found
        if np.abs(found - before).max(initial=0) < _SETTLED:
            break
    return found, np.linalg.inv(curvature)


class Components(NamedTuple):
    """The `log_ratios`, (bands, terms), and their `draws`, (chains, draws, bands, terms).

    After NUTS there are the `sites` of a user's prior, and the `sampler`'s statistics.
    """

    log_ratios: np.ndarray
    draws: np.ndarray
    sites: Variables
    sampler: Variables

    @property
    def covariances(self) -> np.ndarray:
        """Of each band's log ratios, (bands, terms, terms)."""
        centred = self.draws - self.draws.mean(axis=(0, 1))
        return np.einsum("cdbs,cdbt->bst", centred, centred) / np.prod(centred.shape[:2])


class TermBands(NamedTuple):
    """What a user's prior sees: the fields of `PriorBands`, and the name of the `term`."""

    eigenvalue: Any
    noise: Any
    dof: Any
    mask: Any
    level_scale: Any
    term: str


def infer(
    equations: Equations,
    layout: Layout,
    bands: list[Band],
    table: dict[str, np.ndarray],
    sizes: dict[str, float],
    sampler: Nuts | None,
    seed: int,
) -> Components:
    """By Laplace's approximation, or by the `sampler`.

    A user's prior is shown the bands' `table`, and gives each term's ratio to the noise of a mean
    of as many rows as `sizes` has under its name.
    """
    prior = Prior.walk(len(bands), layout.terms)
    mode, covariance = most_probable(equations, layout, bands, prior)
    root = np.linalg.cholesky((covariance + covariance.T) / 2)
    if sampler is None or not bands:
        normal = np.random.default_rng(seed).standard_normal((*GRID_DRAWS, mode.size))
        return Components(mode, mode + (normal @ root.T).reshape(*GRID_DRAWS, *mode.shape), {}, {})
    if sampler.prior is None:
        variables, statistics = sampler.run(
            _own_model, (equations, bands, prior, mode, root), seed, is_whitened=True
        )
        draws = variables[_SITE]
        return Components(draws.mean(axis=(0, 1)), draws, {}, statistics)
    model = functools.partial(_users_model, sampler.prior, sizes)
    variables, statistics = sampler.run(model, (equations, bands, table), seed, has_users_code=True)
    draws = variables.pop(_SITE)
    if not np.isfinite(draws).all():
        raise InputError("prior returned NaN or infinite log ratios. Check its parameters.")
    variables.pop(f"{_SITE} likelihood", None)
    if "factor" in variables:
        variables[free_name("factor_", variables)] = variables.pop("factor")
    return Components(draws.mean(axis=(0, 1)), draws, variables, statistics)


def _observe(equations: Equations, bands: Sequence[Band], log_ratios: jax.Array) -> None:
    sites.deterministic(_SITE, log_ratios)
    factors = jax.vmap(equations.factor)(log_ratios)
    terms = [
        equations.log_likelihood(band, Factor(*(part[number] for part in factors)))
        for number, band in enumerate(bands)
    ]
    sites.factor(f"{_SITE} likelihood", jnp.sum(jnp.array(terms)))


def _own_model(
    equations: Equations, bands: Sequence[Band], prior: Prior, mode: Any, root: Any
) -> None:
    """NUTS moves in the units of Laplace's approximation, where the posterior is nearly round."""
    whitened = sites.sample("whitened", dist.Normal(jnp.zeros(mode.size), 1.0))
    log_ratios = mode + (root @ whitened).reshape(mode.shape)
    offsets = log_ratios - prior.mean
    sites.factor(
        "prior", (whitened @ whitened - jnp.sum(offsets * (prior.precision @ offsets))) / 2
    )
    _observe(equations, bands, log_ratios)


def _users_model(
    prior: Any, sizes: dict[str, float], equations: Equations, bands: Sequence[Band], table: Any
) -> None:
    columns, mask = [], jnp.ones(len(bands), dtype=bool)
    for term, size in sizes.items():
        view = TermBands(
            table["eigenvalue"], table["noise"] / size, table["dof"], mask, LEVEL_SCALE, term
        )
        returned = (handlers.scope(prior, prefix=term) if len(sizes) > 1 else prior)(view)
        if returned is None or jnp.shape(returned) not in ((), (1,), mask.shape):
            raise InputError(
                f"prior returned {'None' if returned is None else jnp.shape(returned)}. It must "
                "return each band's log ratio: one number, or the shape of bands.eigenvalue."
            )
        columns.append(jnp.broadcast_to(returned, mask.shape) - np.log(size))
    _observe(equations, bands, jnp.stack(columns, axis=1))
