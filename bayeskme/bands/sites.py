"""Running a model's sites through NumPyro's handlers, apart from any other thread's models.

NumPyro keeps one stack of handlers for the whole process. Our own models use `sample`,
`deterministic` and `factor` from here, which never touch it. A user's prior calls NumPyro's, so
one handler of ours stands on that stack while the prior runs, and heeds only its own thread.
"""

import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import jax.numpy as jnp
from numpyro.distributions import Distribution, Unit
from numpyro.primitives import Messenger, default_process_message

from bayeskme.errors import InputError

Site = dict[str, Any]

# Handlers must leave NumPyro's stack in the order opposite to that in which they came.
_ON_NUMPYROS_STACK = threading.RLock()


class _Run(Messenger):
    """Passes this thread's sites to `handlers` and to no outer model, and records them."""

    def __init__(self, handlers: tuple[Messenger, ...]) -> None:
        super().__init__()
        self.handlers, self.thread = handlers, threading.get_ident()
        self.sites: dict[str, Site] = {}

    def process_message(self, msg: Site) -> None:
        if threading.get_ident() == self.thread:
            for handler in self.handlers:
                handler.process_message(msg)
            msg["stop"] = True

    def postprocess_message(self, msg: Site) -> None:
        if threading.get_ident() == self.thread and msg["type"] in ("sample", "deterministic"):
            if msg["name"] in self.sites:
                raise InputError(f"prior has two sites named {msg['name']!r}. Rename one.")
            self.sites[msg["name"]] = msg.copy()

    def send(self, site: Site) -> Any:
        self.process_message(site)
        default_process_message(site)
        self.postprocess_message(site)
        return site["value"]


_current: ContextVar[_Run] = ContextVar("run")


def run(
    model: Callable[..., Any], arguments: tuple[Any, ...], *handlers: Messenger
) -> dict[str, Site]:
    """The model's sites, by name. The `handlers`, innermost first, give the samples values."""
    token = _current.set(_Run(handlers))
    try:
        model(*arguments)
        return _current.get().sites
    finally:
        _current.reset(token)


def hearing_numpyro(model: Callable[..., Any]) -> Callable[..., Any]:
    """The model, for `run`, if any of its sites are NumPyro's own."""

    def heard(*arguments: Any) -> Any:
        with _ON_NUMPYROS_STACK, _current.get():
            return model(*arguments)

    return heard


def sample(name: str, distribution: Distribution, observed: Any = None) -> Any:
    site = {"type": "sample", "name": name, "fn": distribution, "value": observed, "scale": None}
    call = {"args": (), "kwargs": {"rng_key": None, "sample_shape": ()}}
    return _current.get().send(site | call | {"is_observed": observed is not None})


def deterministic(name: str, value: Any) -> Any:
    return _current.get().send({"type": "deterministic", "name": name, "value": value})


def factor(name: str, log_factor: Any) -> None:
    sample(name, Unit(log_factor), jnp.empty((*jnp.shape(log_factor), 0)))
