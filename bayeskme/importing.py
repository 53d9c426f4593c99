"""Loading our dependencies without the side effects that their imports have."""

import contextlib
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np


@contextlib.contextmanager
def importing_dependencies() -> Iterator[None]:
    """Undo the warning filters that they install, and keep JAX from NumPy's global generator."""
    with warnings.catch_warnings(), _own_random_numbers():
        import numpyro

        # ArviZ 1.x leaves a lazy stand-in for NumPyro. Unless an attribute wakes it first,
        # importing a subpackage runs that subpackage twice and loses its attributes.
        numpyro.sample  # noqa: B018
        yield


@contextlib.contextmanager
def _own_random_numbers() -> Iterator[None]:
    """JAX calls `numpy.random.rand` as it loads, which in this thread now draws from elsewhere.

    Putting the generator's state back afterwards would rewind the draws of other threads too.
    """
    shared, importer = np.random.rand, threading.get_ident()  # noqa: NPY002

    def rand(*shape: int) -> Any:
        is_importer = threading.get_ident() == importer
        return (np.random.RandomState().rand if is_importer else shared)(*shape)

    np.random.rand = rand  # type: ignore[assignment]  # noqa: NPY002
    try:
        yield
    finally:
        np.random.rand = shared  # noqa: NPY002
