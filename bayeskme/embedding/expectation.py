"""The mean of an ordinary function, or of the rows themselves, under each atom."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeskme.data.labels import GAP_CODE
from bayeskme.data.sample import Name, Sample
from bayeskme.embedding.atoms import Atoms
from bayeskme.errors import InputError, warn

_POINTS_PER_COMPONENT = 4096
_POINTS_PER_LOCATION = 256

Function = Callable[[Any], Any]


class AtomMeans(NamedTuple):
    """`values` is (atoms, q). `present` turns q numbers into what the user expects back.

    Where a gap leaves a value undefined, `known` is zero and `values` has the mean of the others;
    `known` is `None` if there is none. Each of `categories` spans one column's probabilities.
    """

    values: np.ndarray
    present: Callable[[np.ndarray], Any]
    known: np.ndarray | None = None
    categories: tuple[slice, ...] = ()

    @classmethod
    def of_being_below(cls, values: np.ndarray, thresholds: np.ndarray) -> "AtomMeans":
        """Whether a column's values, (atoms,), are below each threshold. A gap is neither."""
        known = np.repeat(1.0 * ~np.isnan(values)[:, None], len(thresholds), axis=1)
        return cls(1.0 * (values[:, None] < thresholds), np.asarray, known)

    @property
    def is_rate(self) -> np.ndarray:
        """Which of the functions are only ever 0 or 1, (q,)."""
        return np.all(np.isin(self.values, (0, 1)), axis=0)

    def average(self, weights: np.ndarray) -> np.ndarray:
        """The means over what is known, under weights of mass one: (..., atoms) to (..., q)."""
        if self.known is None:
            return weights @ self.values
        totals, shares = weights @ (self.values * self.known), weights @ self.known
        if not shares.all():
            warn("A column, or f, is missing in every row, so its expectation is NaN.")
        return np.divide(totals, shares, out=np.full(totals.shape, np.nan), where=shares != 0)

    def possible_range(self) -> tuple[np.ndarray, np.ndarray]:
        """Bounds that the values keep to and that are no accident: a sign, or a rate's 0 and 1."""
        least = np.where((self.values >= 0).all(axis=0), 0, -np.inf)
        most = np.where(self.is_rate, 1, np.where((self.values <= 0).all(axis=0), 0, np.inf))
        return least, most

    def made_possible(self, means: np.ndarray) -> np.ndarray:
        """Means under signed weights, (..., q), with no negative price or probability left."""
        means = np.clip(means, *self.possible_range())
        for column in self.categories:
            means[..., column] /= means[..., column].sum(axis=-1, keepdims=True)
        return means

    def take(self, atoms: np.ndarray | slice) -> "AtomMeans":
        known = None if self.known is None else self.known[atoms]
        return self._replace(values=self.values[atoms], known=known)


def plain_atom_means(atoms: Atoms, f: Function | None) -> AtomMeans:
    means = _row_means(atoms) if f is None else _function_means(atoms, f)
    is_known = ~np.isnan(means.values)
    if is_known.all():
        return means
    filling = np.nansum(means.values, axis=0) / np.maximum(is_known.sum(axis=0), 1)
    values = np.where(is_known, means.values, filling)
    # A rate stays recognisable as one if its gaps are filled with 0 or 1.
    is_rate = (np.isin(values, (0, 1)) | ~is_known).all(axis=0)
    return means._replace(values=np.where(is_rate, values.round(), values), known=1.0 * is_known)


def _function_means(atoms: Atoms, f: Function) -> AtomMeans:
    counts = [
        len(part) * max(_POINTS_PER_COMPONENT // len(part), _POINTS_PER_LOCATION)
        for part in atoms.components
    ]
    drawn = [
        part.sample(count, 0, atoms.rows.column_order)
        for part, count in zip(atoms.components, counts, strict=True)
    ]
    rows = atoms.rows.with_values(np.concatenate([atoms.rows.values, *drawn]))
    values, present = function_values(f, rows)
    is_undefined = np.isnan(values) & ~rows.gaps.any(axis=1, keepdims=True)
    if (faulty := (np.isinf(values) | is_undefined).any(axis=1)).any():
        where = "of the data" if faulty[: len(atoms.rows)].any() else "drawn from a normal"
        raise InputError(
            f"f returned NaN or infinite values at {faulty.sum()} row(s) {where}. It must be "
            "defined wherever this embedding has mass: clip its input, or mask those rows."
        )
    own, *rest = np.split(values, np.cumsum([len(atoms.rows), *counts])[:-1])
    means = [
        chunk.reshape(-1, len(part), values.shape[1]).mean(axis=0)
        for chunk, part in zip(rest, atoms.components, strict=True)
    ]
    return AtomMeans(np.concatenate([own, *means]), present)


def function_values(f: Function, rows: Sample) -> tuple[np.ndarray, Callable[[np.ndarray], Any]]:
    """f at the rows, (n, q), and the function that gives q numbers the shape of one entry."""
    if not callable(f):
        raise InputError(
            f"f is a {type(f).__name__}. Pass a function of the rows, or an Embedding."
        )
    result = f(rows.to_user())
    try:
        values = np.asarray(result, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"f must return numbers, one entry for each row ({error}).") from error
    if values.ndim == 0 and np.array_equal(f(rows.take([0]).to_user()), result):
        values = np.full(len(rows), values)
    if values.shape[:1] != (len(rows),):
        raise InputError(
            f"f returned shape {values.shape} for {len(rows)} rows. It gets all rows at once, and "
            "must return one entry for each."
        )

    def present(numbers: np.ndarray) -> Any:
        if isinstance(result, pd.DataFrame):
            return pd.Series(numbers, index=result.columns)
        return numbers.reshape(values.shape[1:]) if values.ndim > 1 else float(numbers[0])

    return values.reshape(len(rows), -1), present


def row_quantities(rows: Sample) -> list[tuple[Name, int, float | None]]:
    """The name and column of each number's mean, and of each category's share, with its code."""
    found: list[tuple[Name, int, float | None]] = []
    for j, column in enumerate(rows.columns):
        if column.kind == "object":
            raise InputError(f"Column {column.name!r} holds objects, which have no mean. Pass f.")
        if column.kind != "category":
            found.append((column.name, j, None))
            continue
        labels = {
            code: "(missing)" if code == GAP_CODE else str(label)
            for code, label in column.labels.items()
        }
        codes = sorted(labels, key=lambda code: (column.place_of(code), labels[code]))
        prefix = f"{column.name}=" if len(rows.columns) > 1 or column.name != 0 else ""
        found += [(prefix + labels[code], j, code) for code in codes]
    return found


def _row_means(atoms: Atoms) -> AtomMeans:
    """Exact: the mean of each numeric column, and the probability of each category."""
    listed = row_quantities(atoms.rows)
    names, sources = [name for name, _, _ in listed], [atoms.rows.columns[j] for _, j, _ in listed]
    means, categories, start = [], [], 0
    for j, own in itertools.groupby(listed, key=lambda quantity: quantity[1]):
        codes = [code for _, _, code in own if code is not None]
        categories += [slice(start, start + len(codes))] * bool(codes)
        means.append(_column_means(atoms, j, codes))
        start += max(1, len(codes))

    def present(numbers: np.ndarray) -> Any:
        entries = [
            pd.Series(column.decode(np.array([number])))[0]
            if column.kind in ("date", "duration")
            else number
            for number, column in zip(numbers.tolist(), sources, strict=True)
        ]
        if atoms.rows.layout == "frame" or categories:
            return pd.Series(entries, index=names)
        return entries[0] if atoms.rows.layout == "vector" else np.array(entries)

    return AtomMeans(np.hstack(means), present, categories=tuple(categories))


def _column_means(atoms: Atoms, j: int, codes: list[float]) -> np.ndarray:
    """Under each atom, the mean of column j, or the probability of each of its `codes`."""

    def features(values: np.ndarray) -> np.ndarray:
        if codes:
            return (values[:, None] == np.array(codes)).astype(float)
        return values[:, None]

    parts = [features(atoms.rows.values[:, j])]
    for part in atoms.components:
        if j in part.tables:
            values, probabilities = part.tables[j]
            table = np.ma.masked_invalid(features(values))
            mean = np.ma.filled(np.ma.average(table, axis=0, weights=probabilities), np.nan)
            parts.append(np.tile(mean, (len(part), 1)))
        else:
            parts.append(features(part.locations[:, j]))
    return np.concatenate(parts)
