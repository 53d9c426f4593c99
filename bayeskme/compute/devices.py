"""Where and how JAX computes for us: its settings, the device, and the blocks that suit it.

JAX's settings and its default device belong to a thread, so they are set around each computation,
and passed by hand to other threads and to Dask's workers.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import jax

from bayeskme.errors import InputError

# XLA keeps to 256-bit vectors unless asked. Where wider ones exist, they save a third of the time.
compiled = partial(jax.jit, compiler_options={"xla_cpu_prefer_vector_width": 512})

_first_process: int | None = None  # the one in which we first used JAX, which a fork inherits


class Blocks(NamedTuple):
    """The rows on each side of a `tile`, and in a `strip`, which one compiled call sweeps."""

    tile: int
    strip: int


# A CPU's tile stays in its cache. An accelerator's must be large enough to keep it busy.
CPU_BLOCKS = Blocks(tile=256, strip=4096)
ACCELERATOR_BLOCKS = Blocks(tile=2048, strip=16384)


def refuse_fork() -> None:
    """Call this before anything that makes a JAX array."""
    if _note_process() != os.getpid():
        raise InputError(
            "This process was forked after JAX had started, and JAX would hang in it. Start "
            'workers afresh, as in multiprocessing.get_context("spawn").Pool().'
        )


@contextmanager
def float64() -> Iterator[None]:
    """Compute at once and in double precision, whatever the user's settings, even inside `jit`.

    What leaves must be NumPy, since a float64 JAX array would drop to float32 outside.
    """
    with jax.enable_x64(True), at_once():
        yield


@contextmanager
def at_once() -> Iterator[None]:
    """The same in the user's own precision, for their functions.

    JAX remembers in which precision it has seen each NumPy array that a function closes over, and
    fails if it meets one in the other.
    """
    refuse_fork()
    with jax.core.eval_context(), jax.transfer_guard_host_to_device("allow"), broadcasting():
        yield


@contextmanager
def broadcasting() -> Iterator[None]:
    """NumPy's rules for shapes and types, on which kernels rely, even if the user's are strict."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


def exact_products(dtype: Any) -> Any:
    """A context without a GPU's three-digit float32 products. In float64 it would only slow XLA."""
    return jax.default_matmul_precision("highest" if dtype == "float32" else None)


def current() -> Any:
    """The device that `jax.default_device` names in this thread, or else JAX's first."""
    _note_process()
    chosen = jax.default_device.value
    return jax.local_devices(backend=chosen)[0] if isinstance(chosen, str | None) else chosen


def is_accelerator() -> bool:
    return bool(current().platform != "cpu")


def blocks() -> Blocks:
    return ACCELERATOR_BLOCKS if is_accelerator() else CPU_BLOCKS


def accelerator_bytes() -> int:
    """The memory that JAX may use on the device; zero on a CPU."""
    return int((current().memory_stats() or {}).get("bytes_limit", 0)) if is_accelerator() else 0


def carrying_device(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, to run under this thread's default device in another thread or process."""
    chosen = jax.default_device.value
    if chosen is None:
        return function
    # A device cannot be pickled, so its platform and its place there stand for it.
    device = current()
    place = jax.local_devices(backend=device.platform).index(device)
    return partial(_call_on, device.platform, place, function)


def _call_on(platform: str, place: int, function: Callable[..., Any], *arguments: Any) -> Any:
    # A worker may have fewer devices than the client.
    devices = jax.local_devices(backend=platform)
    with jax.default_device(devices[place % len(devices)]):
        return function(*arguments)


def _note_process() -> int:
    global _first_process
    _first_process = _first_process or os.getpid()
    return _first_process
