"""The rows that a test or an effect size works on, read once, with their design."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeskme.data.grouping import read_group_numbers, read_labels, split_off, take_out
from bayeskme.data.options import check_count
from bayeskme.data.pairs import read_pairs, read_pooled
from bayeskme.data.partitions import is_dask
from bayeskme.data.record import Record
from bayeskme.data.sample import Missing, Sample
from bayeskme.data.tables import as_frame, as_pandas, count_rows, index_of
from bayeskme.data.ties import merge_ties
from bayeskme.data.weights import effective_size, read_weights
from bayeskme.errors import InputError
from bayeskme.evidence.design import Design, numbered
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.variable import Variable

_FEWEST_GIVEN, _FEWEST_IN_A_SAMPLE_GIVEN = 20, 5


@dataclass(frozen=True, eq=False, repr=False)
class Samples(Record):
    """Samples of one table, stacked in `rows`: the first `sizes[0]` are X, and the next are Y.

    The design's weights, if there are any, sum to one within each sample. If rows were dropped or
    reordered in reading, `positions` has each row's place among the user's rows.
    """

    rows: Sample
    sizes: tuple[int, ...]
    design: Design
    positions: np.ndarray | None = None

    @property
    def sample(self) -> np.ndarray:
        """The number of each row's sample."""
        return _sample_numbers(self.sizes)

    @property
    def x(self) -> Sample:
        return self.rows.take(slice(self.sizes[0]))

    @property
    def y(self) -> Sample:
        return self.rows.take(slice(self.sizes[0], None))

    def for_testing(self) -> "Samples":
        """Without weights that change nothing. A sample that a few rows outweigh is refused."""
        design = self.design.without_equal_weights(self.sample)
        if design.weights is not None:
            _check_effective_rows(np.split(design.weights, np.cumsum(self.sizes)[:-1]), 2)
        return replace(self, design=design)


@dataclass(frozen=True, eq=False, repr=False)
class PairedRows(Record):
    """Two variables of the same observations: row i of `x` belongs with row i of `y`."""

    x: Sample
    y: Sample
    design: Design

    def for_testing(self) -> "PairedRows":
        design = self.design.without_equal_weights(np.zeros(len(self.x), dtype=int))
        if design.weights is not None:
            _check_effective_rows([design.weights], 4)
        return replace(self, design=design)


class DesignOptions(NamedTuple):
    """What a call was told of its rows, as it was told."""

    weights: Any = None
    given: Any = None
    strata: Any = None
    clusters: Any = None
    block_length: Any = None

    @property
    def used(self) -> list[str]:
        return [name for name, value in self._asdict().items() if value is not None]

    def without_names(
        self, tables: dict[str, Any], *, paired: bool
    ) -> tuple[list[Any], "DesignOptions"]:
        """The tables without the columns that weights, strata and clusters name, and those."""
        named = {"weights": self.weights, "strata": self.strata, "clusters": self.clusters}
        rest, named = take_out(tables, named, paired=paired)
        return rest, self._replace(**named)

    def design(
        self,
        tables: list[Any],
        sizes: Sequence[int],
        sample: np.ndarray,
        kept: np.ndarray,
        weights: np.ndarray | None,
        given: Sample | None,
    ) -> Design:
        """Of the rows that are `kept`, in that order, from tables of these `sizes`."""
        labels = (
            read_group_numbers(getattr(self, name), name, tables, sizes)
            for name in ("strata", "clusters")
        )
        strata, clusters = (None if own is None else numbered(own[kept]) for own in labels)
        length = (
            None if self.block_length is None else check_count(self.block_length, "block_length")
        )
        if given is not None:
            given = given.take(kept)
            _check_enough_to_adjust(np.bincount(sample[kept]))
        weights = None if weights is None else weights[kept]
        return Design.of(sample[kept], strata, clusters, length, weights=weights, given=given)


def read_two_samples(
    X: Any,
    Y: Any,
    kernel: Kernel | None,
    options: DesignOptions,
    missing: Missing,
    arguments: tuple[str, str] = ("X", "Y"),
) -> Samples:
    """X and Y as `kernel` reads them, less the columns that the options name.

    `weights` is a pair, of which either may be `None`, or the name of a column of both. Rows of
    weight zero are left out.
    """
    (X, Y), options = options.without_names(dict(zip(arguments, (X, Y), strict=True)), paired=False)
    given, adjusted = options.given, None
    if given is not None:
        names = "given[0]", "given[1]"
        if not (isinstance(given, tuple) and len(given) == 2 and not any(map(np.isscalar, given))):
            (X, first), (Y, second) = _split(X, given, "X"), _split(Y, given, "Y")
            given, names = (first, second), ("X", "Y")
        adjusted = read_pooled(*(Variable(given[i], None, names[i], "", missing) for i in (0, 1)))
    pooled = read_pooled(
        *(
            Variable(z, kernel, name, "kernel", missing)
            for z, name in zip((X, Y), arguments, strict=True)
        )
    )
    if adjusted is not None and adjusted.sizes != pooled.sizes:
        raise InputError(
            f"given has {adjusted.sizes[0]} and {adjusted.sizes[1]} rows, but X and Y have "
            f"{pooled.sizes[0]} and {pooled.sizes[1]}. Pass a row of it for each of theirs."
        )
    weights = _read_pair_of_weights(options.weights, [X, Y], pooled.sizes, arguments)
    sample, given = _sample_numbers(pooled.sizes), None if adjusted is None else adjusted.rows
    return _samples(pooled.rows, sample, options, [X, Y], pooled.sizes, weights, given)


def read_labelled_samples(
    data: Any, by: Any, kernel: Kernel | None, options: DesignOptions, missing: Missing
) -> tuple[Samples, tuple[Any, ...]]:
    """The samples into which `by` divides the rows of one table, and their labels."""
    (data,), options = options.without_names({"data": data}, paired=True)
    data, by, _ = split_off(data, by)
    (data,), given = _take_given({"data": data}, options.given)
    variable = Variable(data, kernel, "data", "kernel", missing)
    rows = merge_ties(variable.read())
    names, sample = read_labels(by, data, len(rows), "by")
    weights = None if options.weights is None else read_weights(options.weights, data, len(rows))
    if weights is not None and not (totals := np.bincount(sample, weights)).all():
        raise InputError(
            f"weights are all zero where by is {names[np.argmin(totals)]!r}. Drop those rows."
        )
    given = _read_given(variable, given)
    return _samples(rows, sample, options, [data], [len(rows)], weights, given), tuple(names)


def read_paired_rows(first: Variable, second: Variable, options: DesignOptions) -> PairedRows:
    """Both variables, less the columns that the options name in either, and rows of weight zero."""
    names = first.argument, second.argument
    tables, options = options.without_names(
        dict(zip(names, (first.data, second.data), strict=True)), paired=True
    )
    (X, Y), given = _take_given(dict(zip(names, tables, strict=True)), options.given)
    first, second = first._replace(data=X), second._replace(data=Y)
    x, y, _ = read_pairs(first, second)
    indexed, count = second if index_of(X) is None else first, len(x)
    weights = (
        None if options.weights is None else read_weights(options.weights, indexed.data, count)
    )
    kept = np.arange(count) if weights is None else np.flatnonzero(weights)
    series, given = np.zeros(count, dtype=int), _read_given(indexed, given)
    design = options.design([indexed.data], [count], series, kept, weights, given)
    return (
        PairedRows(x, y, design)
        if len(kept) == count
        else PairedRows(x.take(kept), y.take(kept), design)
    )


def _samples(
    rows: Sample,
    sample: np.ndarray,
    options: DesignOptions,
    tables: list[Any],
    sizes: Sequence[int],
    weights: np.ndarray | None,
    given: Sample | None,
) -> Samples:
    kept = np.argsort(sample, kind="stable")
    if weights is not None:
        kept, weights = kept[weights[kept] > 0], weights / np.bincount(sample, weights)[sample]
    design = options.design(tables, sizes, sample, kept, weights, given)
    counts = tuple(np.bincount(sample[kept]).tolist())
    if np.array_equal(kept, np.arange(len(rows))):
        return Samples(rows, counts, design)
    return Samples(rows.take(kept), counts, design, kept)


def _sample_numbers(sizes: tuple[int, ...]) -> np.ndarray:
    return np.repeat(np.arange(len(sizes)), sizes)


def _read_pair_of_weights(
    weights: Any, tables: list[Any], sizes: tuple[int, int], names: tuple[str, str]
) -> np.ndarray | None:
    if weights is None:
        return None
    if not isinstance(weights, tuple | list) or len(weights) != 2:
        raise InputError(
            f"weights is a {type(weights).__name__}, not a pair. Pass ({names[0]}'s weights, "
            f"{names[1]}'s weights), where either may be None, or the name of a column of both."
        )
    if all(each is None for each in weights):
        return None
    sides = zip(weights, tables, sizes, names, strict=True)
    return np.concatenate(
        [read_weights(own, table, size, f"weights of {name}") for own, table, size, name in sides]
    )


def _read_given(beside: Variable, given: Any) -> Sample | None:
    if given is None:
        return None
    return read_pairs(beside, Variable(given, None, "given", "", beside.missing))[1]


def _take_given(tables: dict[str, Any], given: Any) -> tuple[list[Any], Any]:
    """The paired tables without the columns that `given` names, if it names any, and its rows."""
    if is_dask(given):
        raise InputError("given needs the rows in memory. Call .compute() on it.")
    names = [given] if isinstance(given, str) else given
    # Text as long as the table is a column of categories.
    is_text = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    if not is_text or len(names) == count_rows(next(iter(tables.values()))):
        return list(tables.values()), given
    rest = []
    found: dict[str, Any] = {}
    for argument, data in tables.items():
        table = as_frame(data, argument)
        own = [] if table is None else [name for name in names if name in table.columns]
        found |= {name: table.get_column(name).to_native() for name in own}
        rest.append(_split(data, own, argument)[0] if own else data)
    if absent := [name for name in names if name not in found]:
        lacking = "neither X nor Y has" if len(tables) > 1 else "data lacks"
        raise InputError(
            f"given names {absent}, which {lacking}. Pass the names of columns, or the rows to "
            "adjust for."
        )
    return rest, found


def _split(data: Any, given: Any, argument: str) -> tuple[Any, Any]:
    """A table without the columns that `given` names, and those columns."""
    names = [given] if np.isscalar(given) else given
    if (
        not isinstance(names, list | tuple | pd.Index)
        or not len(names)
        or not all(map(np.isscalar, names))
    ):
        raise InputError(
            f"given is a {type(given).__name__} that names no columns. Pass a list of the columns "
            "to adjust for, or a tuple (X's rows of them, Y's rows of them)."
        )
    names = list(dict.fromkeys(names))
    table = as_pandas(data, argument)
    if absent := [name for name in names if name not in table.columns]:
        raise InputError(
            f"given names {absent[:5]}, but {argument} has only the columns {list(table.columns)}. "
            "Pass some of those, or a tuple (X's rows to adjust for, Y's)."
        )
    if len(names) == table.shape[1]:
        raise InputError(
            f"given names every column of {argument}, so none is left to test. Name only those to "
            "adjust for."
        )
    return table.drop(columns=names), table[names]


def _check_enough_to_adjust(sizes: np.ndarray) -> None:
    if sizes.sum() < _FEWEST_GIVEN:
        raise InputError(
            f"given: there are {sizes.sum()} row(s), but it takes at least {_FEWEST_GIVEN} to "
            "adjust for anything. Pass more rows, or categories as strata=, which is exact."
        )
    if sizes.min() < _FEWEST_IN_A_SAMPLE_GIVEN:
        raise InputError(
            f"given: a sample has {sizes.min()} row(s), but it takes at least "
            f"{_FEWEST_IN_A_SAMPLE_GIVEN} in each sample to adjust for anything. Pass more rows."
        )


def _check_effective_rows(weights: Sequence[np.ndarray], least: int) -> None:
    if (fewest := min(map(effective_size, weights))) < least - 1e-9:
        raise InputError(
            f"weights are so uneven that a sample counts as only {fewest:.1f} rows, and the test "
            f"needs at least {least}. Trim the largest weights, or pass more rows."
        )


def require_rows(sizes: Sequence[int], least: int, needing: str, remedy: str = "") -> None:
    for argument, size in zip("XY", sizes, strict=False):
        if size < least:
            raise InputError(
                f"{argument} has {size} row(s), but {needing} needs at least {least}. Pass more "
                f"rows{remedy}."
            )


def refuse_on_dask(options: Sequence[str]) -> None:
    for name in options:
        raise InputError(
            f"{name} needs the rows in memory, but they are on Dask. Call .compute() on X and Y, "
            f"or leave {name} out."
        )


def listed(kernels: Any, argument: str) -> list[Any]:
    """A test's kernel argument as a list, which holds `None` if the choice is left to the data."""
    if not isinstance(kernels, list | tuple):
        return [kernels]
    if not kernels or any(kernel is None for kernel in kernels):
        raise InputError(
            f"{argument} is {kernels!r}. Pass a list of one or more kernels, or None on its own."
        )
    return list(kernels)
