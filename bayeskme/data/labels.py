"""Categories and objects as numbers that depend on their value alone.

No vocabulary has to be shared: two frames agree on a category's code however they order their
categories, and one never seen before is simply unlike the rest.
"""

import datetime
import decimal
import fractions
import hashlib
import io
import json
import numbers
import pickle
import uuid
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayeskme.errors import warn

_EXACT_INTEGERS = 2**53
# The code of a gap among labels. It is no label's own: numbers so large are hashed, to above zero.
GAP_CODE = -float(_EXACT_INTEGERS)
# The types of label in which one value has several forms.
MANY_FORMED = (datetime.date, np.datetime64, pd.Interval, tuple)
_COLLECTIONS: dict[str, type] = {"tuple": tuple, "list": list, "set": set, "frozenset": frozenset}


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real | decimal.Decimal | np.bool_) and not isinstance(
        value, np.timedelta64
    )


def code_of(label: Any) -> float:
    """A number stands for itself, and anything else for a 52-bit hash that float64 holds."""
    if is_number(label) and abs(label) < _EXACT_INTEGERS:
        return float(label)
    digest = hashlib.blake2b(_fingerprint(_standard(label)), digest_size=8).digest()
    return float(2**52 + int.from_bytes(digest, "big") % 2**52)


def _standard(label: Any) -> Any:
    """One of the forms of a value: an instant in UTC without a zone, and 1 for 1.0."""
    if isinstance(label, datetime.date | np.datetime64):
        moment = pd.Timestamp(label)
        return moment if moment.tzinfo is None else moment.tz_convert(None)
    if isinstance(label, pd.Interval):
        return pd.Interval(_standard(label.left), _standard(label.right), label.closed)
    if type(label) is tuple:
        return tuple(map(_standard, label))
    is_whole = isinstance(label, float) and abs(label) < _EXACT_INTEGERS and label.is_integer()
    return int(label) if is_whole else label


def warn_of_mixed_types(labels: Collection[Any], name: str | int, argument: str) -> None:
    """Warn if one category is there both as text and as a number, a date or bytes."""
    others = [x for x in labels if is_number(x) or isinstance(x, bytes | datetime.date)]
    texts = [label for label in labels if isinstance(label, str)] if others else []
    by_spelling = {_spelling(label): label for label in others} if texts else {}
    twins = [(by_spelling[key], text) for text in texts if (key := _spelling(text)) in by_spelling]
    if twins:
        warn(
            f"{argument}: column {name!r} has categories that look the same but differ in type, "
            f"and so count as different, such as {twins[0][0]!r} and {twins[0][1]!r}. Give them "
            "one type in all the data, as with column.astype(str).astype('category')."
        )


def _spelling(label: Any) -> str | float:
    text = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
    text = text.strip().casefold().removesuffix(" 00:00:00")
    try:
        return float({"false": "0", "true": "1"}.get(text, text))
    except ValueError:
        return text


def _fingerprint(label: Any) -> bytes:
    try:
        return json.dumps(to_json(label)).encode()
    except (TypeError, RecursionError):
        pass
    # Pickle only identifies the object here, and is never read back. Without its memo, equal
    # objects give equal bytes; with it, cyclic objects can be written at all.
    for without_memo in (True, False):
        stream = io.BytesIO()
        pickler = pickle.Pickler(stream, protocol=5)
        pickler.fast = without_memo
        try:
            pickler.dump(label)
        except (pickle.PicklingError, TypeError, AttributeError, ValueError, RecursionError):
            continue
        return stream.getvalue()
    return str(id(label)).encode()


def to_json(label: Any) -> Any:
    """A label as JSON that keeps its type. Raises `TypeError` for types with no such form."""
    if isinstance(label, datetime.datetime | np.datetime64):
        return {"timestamp": pd.Timestamp(label).isoformat()}
    if isinstance(label, datetime.timedelta | np.timedelta64):
        return {"timedelta": pd.Timedelta(label).isoformat()}
    if isinstance(label, np.generic):
        label = label.item()
    if label is None or isinstance(label, str | int | float):
        return label
    if type(label) in _COLLECTIONS.values():
        items = [to_json(item) for item in label]
        ordered = isinstance(label, tuple | list)
        return {type(label).__name__: items if ordered else sorted(items, key=json.dumps)}
    if type(label) is dict:
        return {"dict": [[to_json(key), to_json(value)] for key, value in label.items()]}
    if isinstance(label, np.ndarray) and label.dtype.kind in "biufU":
        return {"ndarray": [label.dtype.str, label.tolist()]}
    if isinstance(label, bytes):
        return {"bytes": label.hex()}
    if isinstance(label, datetime.date):
        return {"date": label.isoformat()}
    if isinstance(label, decimal.Decimal):
        return {"decimal": str(label)}
    if isinstance(label, pd.Interval):
        return {"interval": [to_json(label.left), to_json(label.right), label.closed]}
    if isinstance(label, pd.Period):
        return {"period": [label.ordinal, label.freqstr]}
    if isinstance(label, uuid.UUID):
        return {"uuid": str(label)}
    if isinstance(label, datetime.time):
        return {"time": label.isoformat()}
    if isinstance(label, fractions.Fraction):
        return {"fraction": str(label)}
    raise TypeError(type(label).__name__)


def storable(names: Iterable[Any]) -> list[Any]:
    """Labels that are only ever shown, each as its text if a file could not hold it."""

    def one(name: Any) -> Any:
        try:
            to_json(name)
        except (TypeError, RecursionError):
            return str(name)
        return name

    return list(map(one, names))


def from_json(node: Any) -> Any:
    """The inverse of `to_json`."""
    if not isinstance(node, dict):
        return node
    ((kind, body),) = node.items()
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](from_json(item) for item in body)
    readers: dict[str, Any] = {
        "timestamp": pd.Timestamp,
        "timedelta": pd.Timedelta,
        "dict": lambda pairs: {from_json(key): from_json(value) for key, value in pairs},
        "ndarray": lambda parts: np.array(parts[1], dtype=parts[0]),
        "bytes": bytes.fromhex,
        "date": datetime.date.fromisoformat,
        "decimal": decimal.Decimal,
        "period": lambda parts: pd.Period(ordinal=parts[0], freq=parts[1]),
        "uuid": uuid.UUID,
        "time": datetime.time.fromisoformat,
        "fraction": fractions.Fraction,
        "interval": lambda parts: pd.Interval(from_json(parts[0]), from_json(parts[1]), parts[2]),
    }
    return readers[kind](body)
