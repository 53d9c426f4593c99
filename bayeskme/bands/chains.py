"""Running NUTS on any NumPyro model, compiled once for each model and set of shapes."""

import functools
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal
from jax.flatten_util import ravel_pytree
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer import NUTS, init_to_uniform

from bayeskme.bands import sites
from bayeskme.bands.sites import Site
from bayeskme.errors import InputError

_MODELS_KEPT_COMPILED = 16
_MOST_STARTS = 100
_START_RADIUS = 2


@dataclass(frozen=True)
class KeyedModel:
    """A model for `sites.run`. Two with equal keys are taken to be the same, and compile once."""

    function: Callable[..., Any] = field(compare=False)
    key: Hashable

    @classmethod
    def as_it_is_now(cls, function: Callable[..., Any], arguments: tuple[Any, ...]) -> "KeyedModel":
        """A model with a user's code in it, keyed by the computation that it now describes.

        A compiled function freezes the globals and closures that it read. The user's own function
        may have seen them change since, so its identity says nothing.
        """
        function = sites.hearing_numpyro(function)

        def values(key: jax.Array, arguments: tuple[Any, ...]) -> dict[str, Any]:
            trace = _anywhere(function, arguments, key)
            return {name: (site["value"], log_density(site)) for name, site in trace.items()}

        program, outputs = jax.make_jaxpr(values, return_shape=True)(jax.random.key(0), arguments)
        return cls(function, (key_of(program), tuple(outputs)))


def key_of(program: ClosedJaxpr) -> Hashable:
    """Equal for two traced programs only if they compute the same."""
    return str(program), tuple(_constants(program))


def _constants(part: Any) -> Iterator[bytes]:
    """The values inside a traced program and those nested in it, which its text leaves out."""
    if isinstance(part, tuple | list):
        for each in part:
            yield from _constants(each)
    elif isinstance(part, ClosedJaxpr | Jaxpr):
        closed_over = part.consts if isinstance(part, ClosedJaxpr) else []
        inputs = [each for step in part.eqns for each in step.invars]
        literals = [each.val for each in inputs if isinstance(each, Literal)]
        for value in [*closed_over, *literals]:
            is_key = jnp.issubdtype(jnp.result_type(value), jax.dtypes.prng_key)
            yield np.asarray(jax.random.key_data(value) if is_key else value).tobytes()
        yield from _constants([list(step.params.values()) for step in part.eqns])


def _anywhere(model: Any, arguments: tuple[Any, ...], key: jax.Array) -> dict[str, Site]:
    """The sites at some valid values, even those that cannot be drawn from."""
    started = handlers.substitute(substitute_fn=init_to_uniform)
    return sites.run(model, arguments, handlers.seed(rng_seed=key), started)


def is_free(site: Site) -> bool:
    return site["type"] == "sample" and not site["is_observed"]


def _free_shapes(model: Any, arguments: tuple[Any, ...]) -> dict[str, tuple[int, ...]]:
    """The shape of each sampled variable, on the scale on which it has no constraints."""
    shapes = {}
    for name, site in _anywhere(model, arguments, jax.random.key(0)).items():
        if is_free(site) and site["fn"].support.is_discrete:
            raise InputError(
                f"prior samples {name!r} from a discrete distribution, which NUTS cannot move "
                "through. Sum it out, as with a MixtureSameFamily."
            )
        if is_free(site):
            shapes[name] = biject_to(site["fn"].support).inverse_shape(jnp.shape(site["value"]))
    if not shapes:
        raise InputError("prior samples nothing. Draw its parameters with numpyro.sample.")
    return shapes


def potential_at(
    model: Any, arguments: tuple[Any, ...], free: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """The potential energy and the variables, at a position without constraints."""

    def constrained(site: Site) -> Any:
        return biject_to(site["fn"].support)(free[site["name"]]) if is_free(site) else None

    trace = sites.run(model, arguments, handlers.substitute(substitute_fn=constrained))
    total = sum(map(log_density, trace.values()))
    for name, position in free.items():
        transform = biject_to(trace[name]["fn"].support)
        total += jnp.sum(transform.log_abs_det_jacobian(position, trace[name]["value"]))
    return -total, _variables(trace)


def _variables(trace: dict[str, Site]) -> dict[str, Any]:
    return {name: site["value"] for name, site in trace.items() if not site.get("is_observed")}


def _start(key: jax.Array, shapes: dict[str, Any], potential: Any) -> tuple[Any, Any]:
    """A random position, and whether one was found with a finite energy and gradient."""

    def attempt(state: Any) -> Any:
        count, key, position = state[0], state[1], {}
        for name, shape in shapes.items():
            key, own = jax.random.split(key)
            position[name] = jax.random.uniform(own, shape, float, -_START_RADIUS, _START_RADIUS)
        found = ravel_pytree(jax.value_and_grad(potential)(position))[0]
        return count + 1, key, position, jnp.isfinite(found).all()

    first = 0, key, {name: jnp.zeros(shape) for name, shape in shapes.items()}, False
    return jax.lax.while_loop(lambda s: (s[0] < _MOST_STARTS) & ~s[3], attempt, first)[2:]


def log_density(site: Site) -> Any:
    """What one site of a trace adds to the model's log density."""
    if site["type"] != "sample":
        return 0.0
    scale = 1.0 if site["scale"] is None else site["scale"]
    return jnp.sum(scale * site["fn"].log_prob(site["value"]))


@functools.lru_cache(maxsize=_MODELS_KEPT_COMPILED)
def compiled_chains(
    model: KeyedModel, warmup: int, draws: int, target_accept: float, is_whitened: bool = False
) -> Any:
    """From keys and the model's arguments to its variables, statistics, and whether each started.

    A reused `numpyro.infer.MCMC` compiles on every run, so the loop is written out here. A
    model that `is_whitened` keeps its own units, which a short warm-up would only spoil.
    """

    def chain(key: jax.Array, arguments: tuple[Any, ...]) -> Any:
        shapes = _free_shapes(model.function, arguments)
        # Under `jit` the model's Python runs once, however often NUTS asks for it.
        at = jax.jit(functools.partial(potential_at, model.function, arguments))

        def potential(position: dict[str, Any]) -> jax.Array:
            return at(position)[0]

        position, has_started = _start(jax.random.split(key)[1], shapes, potential)
        together = [tuple(sorted(shapes))]
        mass: Any = {"adapt_mass_matrix": False} if is_whitened else {"dense_mass": together}
        kernel = NUTS(potential_fn=potential, target_accept_prob=target_accept, **mass)
        start = kernel.init(key, warmup, position, (), {})

        def step(state: Any, _: None) -> tuple[Any, Any]:
            state = kernel.sample(state, (), {})
            statistics = {
                "diverging": state.diverging,
                "energy": state.energy,
                "lp": -state.potential_energy,
                "n_steps": state.num_steps,
                "acceptance_rate": state.accept_prob,
                "step_size": state.adapt_state.step_size,
            }
            return state, (state.z, statistics)

        history = jax.lax.scan(step, start, None, length=warmup + draws)[1]
        positions, statistics = jax.tree.map(lambda values: values[warmup:], history)
        return jax.vmap(at)(positions)[1], statistics, has_started

    # Side by side, chains share the loop's overhead: 2.5 times as fast as `lax.map`.
    return jax.jit(jax.vmap(chain, (0, None)))


@functools.lru_cache(maxsize=_MODELS_KEPT_COMPILED)
def compiled_log_densities(model: KeyedModel) -> Any:
    """From variables, (chains, draws, ...), and the arguments to each site's log density."""

    def at_one_draw(variables: dict[str, Any], arguments: tuple[Any, ...]) -> dict[str, Any]:
        trace = sites.run(model.function, arguments, handlers.substitute(data=variables))
        return {name: log_density(site) for name, site in trace.items() if site["type"] == "sample"}

    return jax.jit(jax.vmap(jax.vmap(at_one_draw, (0, None)), (0, None)))


@functools.lru_cache(maxsize=_MODELS_KEPT_COMPILED)
def compiled_prior_draws(model: KeyedModel) -> Any:
    """From keys and the arguments to the variables that are not observed, or `None`.

    That is for a prior with an improper site or a `numpyro.factor`, which running it ignores.
    """

    def one_draw(key: jax.Array, arguments: tuple[Any, ...]) -> dict[str, Any] | None:
        try:
            trace = sites.run(model.function, arguments, handlers.seed(rng_seed=key))
        except NotImplementedError:
            return None
        observed = [site for site in trace.values() if site.get("is_observed")]
        # The band model's likelihood is the one observed site that is expected.
        return None if len(observed) > 1 else _variables(trace)

    return jax.jit(jax.vmap(one_draw, (0, None)))
