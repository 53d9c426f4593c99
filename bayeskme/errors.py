"""The library's one error and one warning."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class InputError(ValueError):
    """An argument cannot be used. The message names it, the cause and the remedy.

    Examples
    --------
    >>> try:
    ...     bk.embed([1.0, np.nan, 2.0])
    ... except bk.InputError as error:
    ...     print("missing='keep'" in str(error))
    True
    """


class BayesKMEWarning(UserWarning):
    """A result was returned, but it may not be what was meant.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=bk.BayesKMEWarning):
    ...     bk.mmd_test([1.0, 2, 3, 4], [3.0, 4, 5, 6], clusters=list("aabbccdd"))
    Traceback (most recent call last):
    bayeskme.errors.BayesKMEWarning: ...
    """


_collected: ContextVar[list[str] | None] = ContextVar("collected_warnings", default=None)


def warn(message: str) -> None:
    """Warn at the line of the user's code that called into the library."""
    collected = _collected.get()
    if collected is not None:
        collected.append(message)
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").split(".")[0] == "bayeskme":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, BayesKMEWarning, stacklevel=level)


@contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Gather our warnings in a list. Unlike `catch_warnings`, this is safe in threads."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)
