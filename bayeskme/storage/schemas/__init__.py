"""The fixed table of everything that a file may ask to be built."""

import inspect

from bayeskme.storage.schema import Schema
from bayeskme.storage.schemas import (
    data,
    effects,
    embedding,
    estimators,
    graphical,
    groups,
    kernels,
    learn,
    mixed,
    monitoring,
    operators,
    posterior,
    shift,
    study,
    tests,
)

_AREAS = (
    data,
    effects,
    embedding,
    estimators,
    graphical,
    groups,
    kernels,
    learn,
    mixed,
    monitoring,
    operators,
    posterior,
    shift,
    study,
    tests,
)
BY_TAG: dict[str, Schema] = {schema.tag: schema for area in _AREAS for schema in area.SCHEMAS}
_BY_HOME = {f"bayeskme.{schema.home}": schema for schema in BY_TAG.values()}


def schema_of(kind: type) -> Schema | None:
    """A subclass that adds nothing is stored as its parent, and others if a schema covers them."""
    is_unchanged = True
    for ancestor in kind.__mro__:
        schema = _BY_HOME.get(f"{ancestor.__module__}:{ancestor.__qualname__}")
        if schema is not None and (is_unchanged or schema.covers_subclasses):
            return schema
        is_unchanged = is_unchanged and _adds_nothing(ancestor)
    return None


def _adds_nothing(kind: type) -> bool:
    """Python and dataclasses put underscored entries even in an empty class."""
    has_members = any(not name.startswith(("__", "_abc_", "_is_protocol")) for name in vars(kind))
    return not has_members and "__call__" not in vars(kind) and not inspect.get_annotations(kind)
