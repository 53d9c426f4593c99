"""From a JSON document and its arrays to a result. Only the schemas' classes are ever built."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from bayeskme.data import labels
from bayeskme.data.sample import object_array
from bayeskme.errors import InputError
from bayeskme.storage.schema import Fields
from bayeskme.storage.schemas import BY_TAG
from bayeskme.storage.upgrades import REPLACED, RETIRED, upgraded


class UserCode:
    """The users' functions that a file could not hold, handed out as it asks for them."""

    def __init__(self, functions: Sequence[Any]) -> None:
        self._functions = functions
        self._requests = 0
        self._used: set[int] = set()

    @property
    def is_all_used(self) -> bool:
        return len(self._used) == len({id(function) for function in self._functions})

    def take(self, tag: str, name: str, place: int | None) -> Any:
        if place is None:
            # Format 1 has no places. It repeats the whole kernel, so the functions come in turn.
            functions = self._functions
            place = self._requests % max(len(functions), 1)
        else:
            functions = list({id(function): function for function in self._functions}.values())
        if place >= len(functions):
            raise InputError(
                f"kernel is needed: the file was saved with {tag}({name}), and files hold no "
                "code. Call bk.load(path, kernel=...) with that kernel, or with the product of "
                "all your own parts in their order if there are several."
            )
        self._requests += 1
        self._used.add(id(functions[place]))
        return functions[place]


class Decoder:
    def __init__(self, version: int, array: Callable[[str], np.ndarray], code: UserCode) -> None:
        self._version = version
        self._array = array
        self._code = code

    def value(self, node: Any) -> Any:
        match node:
            case list():
                return tuple(self.value(item) for item in node)
            case {"array": member}:
                return self._array(member)
            case {"objects": items}:
                return object_array(labels.from_json(item) for item in items)
            case {"sparse": parts}:
                *arrays, shape = self.value(parts)
                return scipy.sparse.csr_array(tuple(arrays), shape=shape)
            case {"pairs": pairs}:
                return {self.value(key): self.value(item) for key, item in pairs}
            case {"label": item}:
                return labels.from_json(item)
            case {"labels": pairs}:
                return {code: labels.from_json(item) for code, item in pairs}
            case dict():
                fields = {name: self.value(item) for name, item in node["fields"].items()}
                return self._typed(node["type"], fields)
        return node

    def _typed(self, tag: str, fields: Fields) -> Any:
        if tag in RETIRED.get(self._version, ()):
            return fields
        if (tag := REPLACED.get(tag, tag)) not in BY_TAG:
            raise InputError(
                f"path holds a {tag!r}, which this bayeskme does not know. If a newer one wrote "
                "the file, upgrade bayeskme."
            )
        schema = BY_TAG[tag]
        code = {}
        if schema.code is not None:
            code[schema.code] = self._code.take(tag, fields.pop("name"), fields.pop("place", None))
        return schema.put_together(upgraded(tag, fields, self._version), **code)
