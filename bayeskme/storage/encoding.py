"""From a result to a JSON document and a list of arrays."""

from typing import Any

import jax
import numpy as np
import scipy.sparse

from bayeskme.data import labels
from bayeskme.data.sample import Column
from bayeskme.errors import InputError
from bayeskme.storage.schema import Schema
from bayeskme.storage.schemas import schema_of


class Encoder:
    """Turns values into the nodes that docs/format.md lists, and gathers their arrays."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._number_of_array: dict[int, int] = {}
        self._user_code: list[Any] = []

    def node(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind not in "Mm":
            value = value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, np.ndarray | jax.Array):
            return self._array(np.asarray(value))
        if schema := schema_of(type(value)):
            return self._typed(value, schema)
        if type(value) in (tuple, list):
            return [self.node(item) for item in value]
        if isinstance(value, dict):
            return {"pairs": [[self.node(key), self.node(item)] for key, item in value.items()]}
        if isinstance(value, scipy.sparse.csr_array):
            return {"sparse": self.node((value.data, value.indices, value.indptr, value.shape))}
        try:
            return {"label": labels.to_json(value)}
        except TypeError:
            raise InputError(
                f"A {type(value).__name__} is not one of bayeskme's own types, so it cannot be "
                "saved without its code. For a kernel of your own, use bk.kernels.Custom; for a "
                "label, text or a number."
            ) from None

    def _array(self, array: np.ndarray) -> Any:
        if array.dtype == object:
            return {"objects": [_label(item, "The result") for item in array]}
        # Results share arrays, such as the rows under every group, and each is written once.
        if id(array) not in self._number_of_array:
            self._number_of_array[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return {"array": f"{self._number_of_array[id(array)]}.npy"}

    def _typed(self, value: Any, schema: Schema) -> Any:
        fields = schema.take_apart(value)
        nodes = {}
        if isinstance(value, Column):
            owner = f"Column {value.name!r}"
            pairs = [[code, _label(label, owner)] for code, label in fields.pop("labels").items()]
            nodes["labels"] = {"labels": pairs}
        if schema.code is not None:
            nodes |= self._in_place_of(getattr(value, schema.code))
        nodes |= {name: self.node(item) for name, item in fields.items()}
        return {"type": schema.tag, "fields": nodes}

    def _in_place_of(self, code: Any) -> dict[str, Any]:
        """The name of a user's code, and its place among those that `bk.load` must be given."""
        if code not in self._user_code:
            self._user_code.append(code)
        name = getattr(code, "__name__", type(code).__name__)
        return {"name": name, "place": self._user_code.index(code)}


def can_store(value: Any) -> bool:
    """Whether a file could hold this value, such as an estimator with its options."""
    try:
        Encoder().node(value)
    except InputError:
        return False
    return True


def _label(label: Any, owner: str) -> Any:
    try:
        return labels.to_json(label)
    except (TypeError, RecursionError) as error:
        raise InputError(
            f"{owner} holds objects ({error}) that cannot be saved without pickle. Describe them "
            "as text, numbers, tuples, lists, sets, dicts or arrays, or embed their row indices "
            "with bk.kernels.Precomputed."
        ) from error
