"""The rows on a scale without bounds, and a density's score there: the gradient of its logarithm.

Stein's identity fails at a bound where the density is not zero, so each constrained value is
transformed as NumPyro does for its samplers.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from numpyro import handlers
from numpyro.distributions import Distribution, biject_to

from bayeskme.bands import sites
from bayeskme.bands.chains import KeyedModel, is_free, key_of, potential_at
from bayeskme.compute.devices import at_once, float64
from bayeskme.data.sample import Column, Sample
from bayeskme.errors import InputError
from bayeskme.goodness.draws import Draws
from bayeskme.report.convergence import scalar_draws

_NUMBERS_AT_ONCE, _LARGEST_LOT = 2**22, 1024
_COARSEST = 0.01  # of a column's deviation
_PROBES = 4.0 ** np.arange(-3, 3)  # in widths of the sample's range
_HALVINGS = 40


class Scored(NamedTuple):
    """The `free` coordinates and their `scores`, (n, d). `rows` has the same in the data's units,
    or where a constraint ties several values together, the coordinates themselves."""

    rows: Sample
    free: np.ndarray
    scores: np.ndarray

    def take(self, index: np.ndarray) -> "Scored":
        return Scored(self.rows.take(index), self.free[index], self.scores[index])


class _AtRows:
    """A JAX function of one row like those of `values`, compiled for lots of them."""

    def __init__(self, function: Callable[[Any], Any], values: np.ndarray) -> None:
        program, outputs = jax.make_jaxpr(function, return_shape=True)(values[0])
        sizes = [getattr(out.aval, "size", 1) for step in program.eqns for out in step.outvars]
        most = max(1, _NUMBERS_AT_ONCE // max(values.shape[1], *sizes))
        self.lot = min(most, 2 ** math.ceil(math.log2(len(values))), _LARGEST_LOT)
        self.compiled = _compiled(
            KeyedModel(function, (key_of(program), jax.tree.structure(outputs)))
        )

    def __call__(self, values: np.ndarray) -> Any:
        padded = np.pad(values, ((0, -len(values) % self.lot), (0, 0)), mode="edge")
        lots = padded.reshape(-1, self.lot, values.shape[1])
        found = [jax.device_get(self.compiled(some)) for some in lots]
        return jax.tree.map(lambda *own: np.concatenate(own, dtype=float)[: len(values)], *found)


@functools.lru_cache(maxsize=8)
def _compiled(model: KeyedModel) -> Any:
    return jax.jit(jax.vmap(model.function))


def _check_precision(rows: Sample) -> None:
    spacing = np.finfo(jnp.result_type(float)).eps * np.abs(rows.values).mean(axis=0)
    spreads = rows.values.std(axis=0)
    for j in np.flatnonzero((spreads > 0) & (spacing > _COARSEST * spreads)):
        raise InputError(
            f"X: column {rows.names[j]!r} lies so far from zero that JAX's precision cannot tell "
            "its values apart. Centre it, or call numpyro.enable_x64() before making the model."
        )


def _require(holds: Any, rows: Sample, fault: str, remedy: str) -> None:
    """`holds` has an entry for each of the rows, and may have more."""
    if (faulty := np.flatnonzero(~holds[: len(rows)])).size:
        shown = np.array2string(rows.values[faulty[0]], threshold=8, precision=4)
        raise InputError(
            f"X: row {faulty[0]}, {shown}, {fault}; {len(faulty)} of {len(rows)} rows do. {remedy}"
        )


def _require_support(holds: Any, rows: Sample) -> None:
    remedy = "The model cannot have made them. Check their units and the order of the columns."
    _require(holds, rows, "lies outside the model's support", remedy)


def _scores(gradient: _AtRows, free: np.ndarray, rows: Sample) -> np.ndarray:
    """`gradient` gives the log density too."""
    remedy = "Move them inside it by a rounding error, or pass replicates=."
    _require(np.isfinite(free).all(axis=1), rows, "lies on a bound of the support", remedy)
    values, scores = gradient(free)
    remedy = "Check the density there, and the rows' units."
    _require(np.isfinite(values), rows, "has a log density that is not finite", remedy)
    remedy = "Guard a function's input, not its output, or pass replicates=."
    _require(np.isfinite(scores).all(axis=1), rows, "has a density with no finite gradient", remedy)
    return scores


def require_numbers(rows: Sample, kinds: tuple[str, ...] = ("number",)) -> None:
    for column, gaps in zip(rows.columns, rows.gaps.T, strict=True):
        if column.kind not in kinds or gaps.any():
            held = "gaps" if gaps.any() else f"{column.kind} values"
            raise InputError(
                f"X: column {column.name!r} holds {held}, which a density does not take. Turn them "
                "into numbers, or pass replicates=."
            )


def of_distribution(dist: Distribution, rows: Sample, more: np.ndarray) -> Scored | None:
    """At the rows and then at `more`, which are its own draws. `None` if it has no scores."""
    values, shape = np.vstack([rows.values, more]), dist.shape()
    with float64():
        shaped = rows.values.reshape(-1, *shape)
        _require_support(np.asarray(dist.support(shaped)).reshape(len(rows), -1).all(axis=1), rows)
        try:
            if dist.support.is_discrete:
                found = np.asarray(dist.log_prob(shaped.astype(int))).reshape(len(rows), -1)
                _require_support(np.isfinite(found).all(axis=1), rows)
                return None
            transform = biject_to(dist.support)
            free_shape = transform.inverse_shape(shape)

            def log_density(position: Any) -> Any:
                position = position.reshape(free_shape)
                value = transform(position)
                jacobian = transform.log_abs_det_jacobian(position, value)
                return dist.log_prob(value).sum() + jacobian.sum()

            free = np.array(transform.inv(values.reshape(-1, *shape))).reshape(len(values), -1)
            if len(more):
                # Beside samples the test is exact under any features, so a bound does no harm.
                inside = np.where(np.isfinite(free), free, np.nan)
                free = np.clip(free, np.nanmin(inside, axis=0), np.nanmax(inside, axis=0))
            gradient = _AtRows(jax.value_and_grad(log_density), free)
            scores = np.nan_to_num(_scores(gradient, free, rows), posinf=0, neginf=0)
        except NotImplementedError:
            return None
    if free.shape == values.shape:
        return Scored(rows.with_values(values), free, scores)
    columns = tuple(Column(f"free coordinate {j}") for j in range(free.shape[1]))
    return Scored(Sample(free, columns, "frame"), free, scores)


def of_model(model: Callable[..., Any], draws: Draws) -> Scored:
    """Of a NumPyro model without arguments. Sites that it does not sample are left out."""
    given = draws.sites or dict(zip(map(str, draws.rows.names), draws.rows.values.T, strict=True))
    model = sites.hearing_numpyro(model)
    _check_precision(draws.rows)

    def trace(values: dict[str, Any]) -> dict[str, sites.Site]:
        def value_of(site: sites.Site) -> Any:
            if is_free(site) and (site["name"] not in values or site["fn"].support.is_discrete):
                raise InputError(
                    f"model samples {site['name']!r}, which is discrete or has no draws in X. If "
                    "it is observed, pass the data in model_args= or model_kwargs=. A discrete "
                    "site must be summed out."
                )
            return values[site["name"]] if is_free(site) else None

        found = sites.run(model, (), handlers.substitute(substitute_fn=value_of))
        return {name: site for name, site in found.items() if is_free(site)}

    def unconstrained(row: Any) -> tuple[dict[str, Any], Any]:
        found = trace(unravel(row)).items()
        free = {name: biject_to(site["fn"].support).inv(site["value"]) for name, site in found}
        return free, jnp.stack([site["fn"].support(site["value"]).all() for _, site in found]).all()

    with at_once():
        first = {name: jnp.asarray(own[0], float) for name, own in given.items()}
        used = {name: np.asarray(given[name], float) for name in sorted(trace(first))}
        if not used:
            raise InputError("model samples nothing. For a function of a row, pass log_density=.")
        unravel = ravel_pytree({name: first[name] for name in used})[1]
        free, is_inside = _AtRows(unconstrained, _flat(used))(_flat(used))
        _require_support(is_inside > 0, draws.rows)
        position = ravel_pytree({name: own[0] for name, own in free.items()})[1]
        gradient = jax.value_and_grad(lambda row: -potential_at(model, (), position(row))[0])
        scores = _scores(_AtRows(gradient, _flat(free)), _flat(free), draws.rows)
    shown = dict(
        (name, own) if own.shape == free[name].shape else (f"{name} (free)", free[name])
        for name, own in used.items()
    )
    names = [name for name, _ in scalar_draws({name: own[None] for name, own in shown.items()})]
    return Scored(Sample(_flat(shown), tuple(map(Column, names)), "frame"), _flat(free), scores)


def _flat(values: dict[str, np.ndarray]) -> np.ndarray:
    return np.hstack([own.reshape(len(own), -1) for own in values.values()])


def of_function(f: Any, draws: Draws) -> Scored:
    """Of a log density whose support is not declared.

    Rows that all have one sign, or all lie between 0 and 1, are taken to be bounded there. If they
    need not be, the test is of the density within those bounds, and keeps its level. Other bounds
    are found where the density stops being finite.
    """
    rows = draws.rows
    require_numbers(rows)
    for name, values in zip(rows.names, rows.values.T, strict=True):
        if np.array_equal(values, values.round()) and 2 * len(np.unique(values)) <= len(values):
            raise InputError(
                f"X: column {name!r} holds counts or codes, which have no gradient. Pass a NumPyro "
                "distribution or replicates=; or, if the values were rounded, add that noise back."
            )
    _check_precision(rows)
    with at_once():
        gradient = _AtRows(jax.value_and_grad(_of_a_row(f, draws)), rows.values)
        scores = _scores(gradient, rows.values, rows)
        low, high = _bounds(gradient, rows.values)
        has_low, has_high = np.isfinite(low), np.isfinite(high)
        low, high = np.where(has_low, low, 0), np.where(has_high, high, 0)
        above = np.where(has_low, rows.values - low, 1)
        below = np.where(has_high, high - rows.values, 1)
        remedy = "Move them inside it by a rounding error, or pass replicates=."
        _require((above * below > 0).all(axis=1), rows, "lies on a bound of the support", remedy)
    # The chain rule for u = log(x − low) − log(high − x), with either term left out if unbounded.
    is_free_already, span = ~(has_low | has_high), np.where(has_low & has_high, high - low, 1)
    free = np.where(is_free_already, rows.values, np.log(above / below))
    jacobian = (has_low * below - has_high * above) / span
    return Scored(rows, free, scores * above * below / span + jacobian)


def _of_a_row(f: Callable[[Any], Any], draws: Draws) -> Callable[[Any], Any]:
    """`f` may take a row as an array, or as a dict of its columns or sites."""
    if not callable(f):
        raise InputError(f"log_density is a {type(f).__name__}. Pass a JAX function of one row.")
    rows, faults = draws.rows, []
    shapes: dict[Any, tuple[int, ...]] = dict.fromkeys(rows.names, ())
    if draws.sites is not None:
        shapes = {name: own.shape[1:] for name, own in draws.sites.items()}
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()])

    def named(row: Any) -> Any:
        parts = zip(shapes.items(), jnp.split(row, ends[:-1]), strict=True)
        return {name: own.reshape(shape) for (name, shape), own in parts}

    forms = [named] * (rows.layout == "frame")
    if len(shapes) == 1 and rows.layout != "matrix":
        forms.append(lambda row: row.reshape(*shapes.values()))
    forms += [lambda row: row] * (draws.sites is None or len(shapes) == 1)
    for form in forms:
        try:
            found = jax.eval_shape(lambda row, form=form: f(form(row)), rows.values[0])
        except (TypeError, KeyError, IndexError, AttributeError, ValueError) as error:
            faults.append(f"{type(error).__name__}: {str(error).splitlines()[0]}")
            continue
        if getattr(found, "size", 0) == 1:
            return lambda row: jnp.reshape(f(form(row)), ())
        faults.append(f"it gave {found}")
    raise InputError(
        f"log_density failed on a row ({'; '.join(faults)}). It must be written in jax.numpy, and "
        "give one number for "
        f"{'a dict of the sites' if draws.sites else 'an array of the columns'}."
    )


def _bounds(gradient: _AtRows, values: np.ndarray) -> np.ndarray:
    """Each column's lower and upper bound, (2, d), which may be infinite."""
    (least, most), count = (values.min(axis=0), values.max(axis=0)), values.shape[1]
    starts = values[np.append(values.argmin(axis=0), values.argmax(axis=0))]
    steps = np.vstack([-np.eye(count), np.eye(count)]) * (most - least)

    def is_inside(distances: np.ndarray) -> np.ndarray:
        return np.isfinite(gradient(starts + distances[:, None] * steps)[0])

    near, far = np.zeros(2 * count), np.full(2 * count, np.inf)
    for distance in _PROBES[::-1]:
        far[~is_inside(np.full(2 * count, distance))] = distance
    is_bounded = np.isfinite(far)
    far[~is_bounded] = 0
    for _ in range(_HALVINGS * is_bounded.any()):
        middle = (near + far) / 2
        near, far = np.where(is_inside(middle), (middle, far), (near, middle))
    moved = np.where(is_bounded, far, np.inf).reshape(2, -1) * (most - least)
    low = np.maximum(least - moved[0], np.where(least > 0, 0, -np.inf))
    natural = np.where(most < 0, 0, np.where((least > 0) & (most < 1), 1, np.inf))
    return np.array([low, np.minimum(most + moved[1], natural)])
