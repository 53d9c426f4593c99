"""Finding the columns that a kernel names."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from bayeskme.data.sample import Name, Sample, as_name
from bayeskme.errors import InputError

Names = tuple[Name, ...]


def as_names(columns: Any) -> Names:
    listed: Iterable[Any] = [columns] if np.isscalar(columns) else columns
    names = tuple(map(as_name, listed))
    if not names or len(set(names)) < len(names):
        raise InputError(f"columns is {list(names)}. Name at least one, and each only once.")
    return names


def within(inner: Names, outer: Names) -> Names:
    """What `.on(inner).on(outer)` reads: a position in `inner` counts among the `outer` columns."""
    for name in inner:
        is_among = -len(outer) <= name < len(outer) if isinstance(name, int) else name in outer
        if not is_among:
            raise InputError(
                f"columns is {list(outer)}, but part of the kernel already reads {name!r}. "
                "Call .on(...) on each part before combining them."
            )
    return tuple(outer[name] if isinstance(name, int) else name for name in inner)


def positions_of(names: Names, sample: Sample, argument: str) -> tuple[int, ...]:
    """Where the named columns stand. An integer that names no column is a position."""
    width = len(sample.columns)
    known = {as_name(name): j for j, name in enumerate(sample.names)}
    names = tuple(map(as_name, names))
    for name in names:
        is_position = isinstance(name, int) and -width <= name < width
        if name not in known and not is_position:
            raise InputError(
                f"{argument} reads the column {name!r}, but the data has only {sample.names}. "
                "Pass a frame with that column, or change the kernel's .on(...)."
            )
    return tuple(known[name] if name in known else int(name) % width for name in names)
