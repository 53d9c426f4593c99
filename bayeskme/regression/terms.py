"""The design matrix: each term's columns, for rows and for cells that are only partly named.

A term's raw columns are the products of its predictors' bases, and are sparse. Its *coding* turns
them into effects with an exchangeable prior, centred wherever the lower term is in the formula too.
"""

import functools
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy
import scipy.sparse

from bayeskme.data.record import Record
from bayeskme.data.sample import Sample
from bayeskme.errors import InputError
from bayeskme.evidence.design import ranks_within
from bayeskme.mixed.equations import INTERCEPT, Layout
from bayeskme.regression.formula import Formula, Product
from bayeskme.regression.predictors import (
    MOST_SHARED_COLUMNS,
    Basis,
    Census,
    Grouping,
    check_size,
    indicators,
)
from bayeskme.regression.table import Rows, decoded

FIXED = -1  # in place of a grouping's number
_MOST_ENTRIES = 8_000_000


class Term(NamedTuple):
    """The numbers of its `bases`, its `coding`, and its `grouping`'s number or `FIXED`."""

    name: str
    bases: tuple[int, ...]
    coding: np.ndarray
    grouping: int


class Asked(NamedTuple):
    """Cells as `MixedModel.predict` takes them."""

    design: Any
    fresh: np.ndarray
    level: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Terms(Record):
    """A formula's terms, fitted to the predictors, whose columns `like` has.

    `cells` are the combinations of all the factors, and a row's weight is multiplied by its cell's
    `scale`. `place` is where each coded column stands in the `layout`, and `means` has each raw
    column's mean over the rows.
    """

    like: Sample
    bases: tuple[Basis, ...]
    groupings: tuple[Grouping, ...]
    each: tuple[Term, ...]
    cells: Grouping
    scale: np.ndarray
    place: np.ndarray
    layout: Layout
    means: np.ndarray

    @classmethod
    def of(cls, formula: Formula, census: Census, factors: list[int], pilot: Rows) -> "Terms":
        predictors = list(dict.fromkeys(each for term in formula.terms for each in term.predictors))
        bases = tuple(Basis.of(each, census, pilot) for each in predictors)
        named = {frozenset(term.grouping): term.grouping for term in formula.terms if term.grouping}
        groupings = tuple(
            Grouping.of([census.like.names.index(name) for name in own], census)
            for own in named.values()
        )
        keys, terms = {term.key for term in [Product(), *formula.terms]}, []
        for term in formula.terms:
            own = tuple(map(predictors.index, term.predictors))
            check_size(term.name, np.prod([len(bases[each].centred) for each in own], dtype=float))
            codings: list[Any] = [
                bases[number].centred
                if (term.key[0] - {each}, term.key[1]) in keys or not bases[number].is_factor
                else np.eye(len(bases[number].grid))
                for number, each in zip(own, term.predictors, strict=True)
            ]
            grouping = list(named).index(term.key[1]) if term.grouping else FIXED
            if term.grouping and len(groupings[grouping]) < 2:
                raise InputError(
                    f"formula: the term {term.name!r} has one level, so it is confounded with the "
                    "mean. Drop it."
                )
            terms.append(
                Term(term.name, own, functools.reduce(np.kron, codings, np.ones((1, 1))), grouping)
            )
        place, layout = _arranged(terms, groupings)
        cells = Grouping.of(factors, census)
        found = cls(
            census.like,
            bases,
            groupings,
            tuple(terms),
            cells,
            np.ones(len(cells)),
            place,
            layout,
            np.empty(0),
        )
        return found._weighted(census)

    def _weighted(self, census: Census) -> "Terms":
        """Within a level the weights sum to its effective size, and the level has a weight of its
        own, as in the pseudo-likelihood of Rabe-Hesketh and Skrondal (2006)."""
        level = (
            np.arange(len(self.cells))
            if self.finest is None
            else self.groupings[self.each[self.finest].grouping].level(self.cells.values)
        )
        total, squares = (np.bincount(level, census.cells[name]) for name in ("weight", "square"))
        of_level, weight = np.ones(len(total)), np.ones(len(self.layout.term))
        if self.finest is not None:
            of_level = squares / total / np.mean(squares / total)
            weight[self.columns_of(self.finest)] = of_level
        scale = (total / squares * of_level)[level]
        return replace(self, scale=scale, layout=replace(self.layout, weight=weight))

    @property
    def names(self) -> list[str]:
        return [term.name for term in self.each]

    @cached_property
    def finest(self) -> int | None:
        """The number of the random intercept with the most levels."""
        sizes = {n: self.levels_of(term) for n, term in enumerate(self.each) if not term.bases}
        return max(sizes, key=sizes.__getitem__, default=None)

    def levels_of(self, term: Term) -> int:
        return 1 if term.grouping == FIXED else len(self.groupings[term.grouping])

    def columns_of(self, number: int) -> np.ndarray:
        """A term's columns in the layout, level by level, without any padding."""
        return self.place[self._spans(1)[number]]

    def raw_columns_of(self, number: int) -> slice:
        return self._spans(0)[number]

    def _spans(self, axis: int) -> list[slice]:
        ends = np.cumsum(
            [1] + [self.levels_of(term) * term.coding.shape[axis] for term in self.each]
        ).tolist()
        return list(map(slice, ends, ends[1:]))

    @cached_property
    def coding(self) -> scipy.sparse.csr_array:
        """From the raw columns, of which the first is the constant, to those of the layout."""
        parts = [
            scipy.sparse.kron(scipy.sparse.eye_array(self.levels_of(term)), term.coding, "csr")
            for term in self.each
        ]
        coded = scipy.sparse.csr_array(scipy.sparse.block_diag([scipy.sparse.eye_array(1), *parts]))
        return coded @ indicators(self.place, len(self.layout.term))

    def raw(self, predictors: np.ndarray) -> scipy.sparse.csr_array:
        """Of rows of the table."""
        own = [basis.raw(predictors) for basis in self.bases]
        levels = [indicators(each.level(predictors), len(each)) for each in self.groupings]
        parts = [indicators(np.zeros(len(predictors), dtype=int), 1)]
        for term in self.each:
            factors = [own[number] for number in term.bases]
            parts.append(
                functools.reduce(
                    _row_products,
                    factors if term.grouping == FIXED else [levels[term.grouping], *factors],
                )
            )
        return scipy.sparse.hstack(parts, format="csr")

    def weights(self, rows: Rows) -> np.ndarray:
        return rows.weights * self.scale[self.cells.level(rows.predictors.values)]

    def completed(self, cells: np.ndarray, is_given: np.ndarray) -> np.ndarray:
        """Cells' predictors, (C, predictors), with what their levels imply, such as an animal's
        litter and drug. NaN stands for what is left out."""
        cells = np.where(is_given, cells, np.nan)
        for grouping in self.groupings:
            # An animal's label may name it alone, without its litter's.
            named = Grouping(grouping.columns[is_given[grouping.columns]], grouping.values)
            if len(named.columns) and named._index.is_unique:
                level = named.level(cells)
                implied = np.where(level[:, None] < 0, np.nan, grouping.values[level])
                cells = np.where(np.isnan(cells), implied, cells)
        return cells

    def asked(self, cells: np.ndarray) -> Asked:
        """For `completed` cells that all leave out the same predictors.

        Those are averaged over the rows. A random term's level is averaged over its population if
        it is left out, and drawn from it if it is new.
        """
        is_given, count = ~np.isnan(cells[0]), len(cells)
        parts, fresh = (
            [indicators(np.zeros(count, dtype=int), 1)],
            np.zeros((count, len(self.each))),
        )
        finest = np.full(count, -1)
        for number, term in enumerate(self.each):
            own = self._averaged(number, cells, is_given)
            if term.grouping != FIXED:
                grouping = self.groupings[term.grouping]
                is_named = bool(is_given[grouping.columns].all())
                level = grouping.level(cells) if is_named else np.full(count, -1)
                fresh[:, number] = is_named * (level < 0) * np.sum(own**2, axis=1)
                finest = level if number == self.finest else finest
                own = _row_products(indicators(level, len(grouping)), scipy.sparse.csr_array(own))
            parts.append(scipy.sparse.csr_array(own))
        design = scipy.sparse.hstack(parts, format="csr") @ indicators(
            self.place, len(self.layout.term)
        )
        return Asked(design, fresh, finest)

    def _averaged(self, number: int, cells: np.ndarray, is_given: np.ndarray) -> np.ndarray:
        """A term's coded columns within one level, (C, columns)."""
        term, bases = self.each[number], [self.bases[each] for each in self.each[number].bases]
        shape = [len(basis.centred) for basis in bases]
        means = self.means[self.raw_columns_of(number)].reshape(-1, *shape).sum(axis=0)
        raw = indicators(np.zeros(len(cells), dtype=int), 1)
        given: list[int] = []
        for axis, basis in enumerate(bases):
            if is_given[basis.column]:
                own = basis.raw(cells)
                if basis.is_factor and not (is_seen := own.sum(axis=1) > 0).all():
                    labels = decoded(self.like, basis.column, basis.grid).tolist()
                    raise InputError(
                        f"The term {term.name!r} has not seen the level of {basis.text!r} in cell "
                        f"{np.argmin(is_seen)}, only {labels[:12]}. Only a random term, (1 | g), "
                        "can take a new one."
                    )
                raw, given = _row_products(raw, own), [*given, axis]
                means = np.moveaxis(
                    np.tensordot(means, basis.constant, (axis, 0))[..., None], -1, axis
                )
        rest = tuple(axis for axis in range(len(bases)) if axis not in given)
        coding = np.sum(term.coding.reshape(*shape, -1) * np.asarray(means)[..., None], axis=rest)
        return raw @ coding.reshape(raw.shape[1], -1)


def _arranged(terms: list[Term], groupings: tuple[Grouping, ...]) -> tuple[np.ndarray, Layout]:
    """The blocks are the levels of whichever grouping makes the equations cheapest."""
    counts = [
        term.coding.shape[1] * (1 if term.grouping == FIXED else len(groupings[term.grouping]))
        for term in terms
    ]
    of_column, options = np.repeat(np.arange(INTERCEPT, len(terms)), [1, *counts]), []
    for outer in (None, *groupings):
        block = np.full(len(of_column), -1)
        for number, term in enumerate(terms):
            if (
                outer is not None
                and term.grouping != FIXED
                and (own := groupings[term.grouping]).nests_in(outer)
            ):
                block[of_column == number] = np.repeat(
                    outer.level(own.values), term.coding.shape[1]
                )
        sizes = np.bincount(block + 1).astype(float)
        count, width, shared = len(sizes) - 1, sizes[1:].max(initial=1), sizes[0]
        options.append(
            (
                count * width * (width + shared) ** 2 + shared**3,
                count,
                int(width),
                int(shared),
                block,
            )
        )
    _, count, width, shared, block = min(options, key=lambda option: option[0])
    if shared > MOST_SHARED_COLUMNS or count * width * (width + shared) > _MOST_ENTRIES:
        largest = terms[int(np.argmax(np.bincount(of_column[block < 0] + 1, minlength=2)[1:]))].name
        raise InputError(
            f"formula: the term {largest!r} and the others that do not nest in one grouping have "
            f"{shared:,} effects, beside {count * width:,} that do. The limits are "
            f"{MOST_SHARED_COLUMNS:,}, and {_MOST_ENTRIES:,} for their product. Merge rare "
            "levels, or drop a term."
        )
    place = np.where(block < 0, count, block) * width + ranks_within(block + 1)
    owner = np.full(count * width + shared, len(terms) - 1)
    owner[place] = of_column
    return place, Layout(owner, np.ones(len(owner)), count, width)


def _row_products(left: Any, right: Any) -> scipy.sparse.csr_array:
    """The Kronecker product of each row with the same row."""
    row = np.repeat(np.arange(left.shape[0]), np.diff(left.indptr))
    repeated = right[row]
    counts = np.diff(repeated.indptr)
    columns = np.repeat(left.indices.astype(int), counts) * right.shape[1] + repeated.indices
    entries = np.repeat(left.data, counts) * repeated.data, columns, repeated.indptr[left.indptr]
    return scipy.sparse.csr_array(entries, (left.shape[0], left.shape[1] * right.shape[1]))
