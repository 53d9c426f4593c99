"""Contrasts between two variables: the sums Σ xᵢyᵢᵀ of their centred features, under the null.

Few rows are simply reordered. Many are dealt into bins: the product of every pair of bins is made
once, and each arrangement adds up its own. Units that cannot trade partners, being weighted or of
unequal sizes, have their terms given random signs instead.
"""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple, Protocol

import numpy as np

from bayeskme.data import partitions
from bayeskme.data.reading import read_part
from bayeskme.data.sample import Sample
from bayeskme.data.sources import Source
from bayeskme.data.tables import check_aligned
from bayeskme.errors import InputError, collect_warnings
from bayeskme.evidence.design import (
    Design,
    allowance_for,
    centred,
    centred_chunks,
    members_of,
    numbered,
    random_ranks,
    ranks_within,
)
from bayeskme.evidence.null import Null, picking

# From the numbers of some rows in memory, or from the rows of a partition, to their features.
Features = Callable[[Any], np.ndarray]
# A bundle's number, and some of its rows, (places, bins).
Piece = tuple[int, np.ndarray]

MOST_ROWS_REORDERED = 256

_ROWS_AT_ONCE = 2**15
_MOST_SIGNS = 128
_LONGEST = 16
_ENOUGH_BITS = 32  # of arrangements, among the bundles of one length
_PARTITIONS_MIXED = 8


@dataclass(frozen=True)
class Moments:
    """Sums over the rows as they were observed: of x², y², x·y and x²·y², for each feature or pair.

    `dof` is the number of `rows`, less one for each mean that was taken out.
    """

    x: np.ndarray
    y: np.ndarray
    products: np.ndarray
    squared_products: np.ndarray
    rows: float
    dof: float

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, rows: float, means: float) -> "Moments":
        squares_x, squares_y = x**2, y**2
        sums = squares_x.sum(axis=0), squares_y.sum(axis=0), x.T @ y, squares_x.T @ squares_y
        return cls(*sums, rows, rows - means)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(*map(operator.add, vars(self).values(), vars(other).values()))

    @property
    def variances(self) -> np.ndarray:
        """Of each sum of products, if the rows are exchangeable and the variables independent."""
        return np.outer(self.x, self.y).ravel() / max(self.dof, 1)


class Crossed(NamedTuple):
    """For some arrangements, `sums` gives the products' sums, (t, r·s), and `noise` theirs."""

    moments: Moments
    sums: Callable[[slice], np.ndarray]
    noise: Callable[[slice], np.ndarray]

    def squares(self, chunk: slice) -> np.ndarray:
        """z², (t, r·s)."""
        squares, noise = self.sums(chunk), self.noise(chunk)
        squares *= squares
        squares *= 1 / np.where(noise > 0, noise, np.inf)
        return squares


class Crossing(Protocol):
    """One way to rearrange paired rows. `words` describes it."""

    arrangements: int
    exact: bool
    words: str

    def __call__(self, of_x: Features, of_y: Features) -> Crossed: ...


def crossing_of(design: Design, null: Null) -> Crossing:
    """For rows in memory."""
    if not design.is_exchangeable and (design.weights is not None or not design.moves_rows):
        return Flipping(design, null)
    is_few = design.moves_rows and design.units <= MOST_ROWS_REORDERED
    return Reordering(design, null) if is_few else Bundling(design, null)


class Reordering:
    """Each row gets another partner from its stratum.

    Residuals on given columns are not exchangeable, since their noise may vary with those. So each
    arrangement is divided by its own Σ x²y², as in the generalised covariance measure of Shah and
    Peters (2020) and the studentised permutations of DiCiccio and Romano (2017).
    """

    def __init__(self, design: Design, null: Null) -> None:
        self.design, self.words = design, design.words
        self.partners, is_all = null.pairings(design)
        self.arrangements, self.exact = len(self.partners), is_all and design.given is None

    def __call__(self, of_x: Features, of_y: Features) -> Crossed:
        rows, stratum = self.design.unit, self.design.stratum
        x, y = (centred(of(np.arange(len(rows))), stratum[rows]) for of in (of_x, of_y))
        moments = Moments.of(x, y, len(x), stratum.max() + 1)

        def sums(x: np.ndarray, y: np.ndarray, chunk: slice) -> np.ndarray:
            return (x.T @ y[self.partners[chunk]]).reshape(-1, x.shape[1] * y.shape[1])

        if self.design.given is None:
            return Crossed(moments, partial(sums, x, y), lambda _: moments.variances)
        return Crossed(moments, partial(sums, x, y), partial(sums, x**2, y**2))


class Flipping:
    """Each unit's term gets a random sign: the wild cluster bootstrap of Cameron et al. (2008).

    If the weighted variables are independent, each term has mean zero, and changing its sign leaves
    the sum's variance as it is. The level is approximate. Many units share a sign in random bins.
    """

    def __init__(self, design: Design, null: Null) -> None:
        self.design, count = design, min(design.units, _MOST_SIGNS)
        self.weights = design.row_weights / np.mean(design.row_weights**2)
        place = numbered(design.stratum, random_ranks(design.stratum, null.generator()))
        self.bin = place[design.unit] % count
        self.signs, self.exact = null.signs(design.of_units(np.zeros(count, dtype=int)))
        self.arrangements, self.words = len(self.signs), f"the signs of {design.words}"
        # Centring has shrunk the single terms by more than it has shrunk their sum.
        cell = numbered(self.bin, design.row_stratum)
        mass, stratum = np.bincount(cell, self.weights), np.zeros(cell.max() + 1, dtype=int)
        stratum[cell] = design.row_stratum
        share = mass / np.bincount(stratum, mass)[stratum]
        kept = np.maximum(1 - 2 * share + np.bincount(stratum, share**2)[stratum], 1e-12)
        self.restored = (mass**2 @ kept) / (mass**2 @ kept**2) if kept.max() > 1e-9 else 1.0
        self.signs[1:] *= np.sqrt(self.restored)

    def __call__(self, of_x: Features, of_y: Features) -> Crossed:
        order, weights = np.argsort(self.bin, kind="stable"), self.weights
        parts = np.array_split(order, -(-len(order) // _ROWS_AT_ONCE))
        sides = (centred_chunks(of, parts, self.design.row_stratum, weights) for of in (of_x, of_y))
        found, heavy = [], []
        terms: Any = None
        for rows, x, y in zip(parts, *sides, strict=True):
            x, y = (each * np.sqrt(weights[rows, None]) for each in (x, y))
            heavy.append(weights[rows] @ np.c_[x, y] ** 2)
            share = weights[rows].sum() / weights.sum()
            found.append(
                Moments.of(x, y, weights[rows].sum(), share * (self.design.stratum.max() + 1))
            )
            terms = (
                np.zeros((self.signs.shape[1], x.shape[1] * y.shape[1])) if terms is None else terms
            )
            for term, members in zip(terms, members_of(self.bin[rows]), strict=False):
                term += (x[members].T @ y[members]).ravel()
        moments = reduce(operator.add, found)
        # A rare direction can have no heavy row by chance, so its noise has a floor.
        floor = np.outer(moments.x, moments.y).ravel() / moments.rows
        noise = self.restored * np.maximum(np.einsum("ij,ij->j", terms, terms), floor)
        # Signs cannot stand in for heavy rows that were never drawn, so the observed sum is also
        # held to the noise that each side's own heavy rows imply.
        implied = np.outer(*np.split(np.sum(heavy, axis=0), [len(moments.x)])).ravel()
        observed = np.maximum(noise, self.restored * implied / (weights @ weights))
        observed *= allowance_for(weights[self.design.first_rows])

        # Among many signs no two arrangements tie, so single precision is enough, and is faster.
        terms = terms.astype(np.float32 if len(terms) > 32 else float)

        def sums(chunk: slice) -> np.ndarray:
            flipped = self.signs[chunk].astype(terms.dtype) @ terms
            if not chunk.start:
                flipped[0] *= np.sqrt(noise / np.where(observed > 0, observed, 1))
            return flipped

        return Crossed(moments, sums, lambda _: noise)


@dataclass(frozen=True)
class _Sums:
    """The rows' moments, and the product of every pair of bins in each bundle, (bins², r·s).

    `squared` has the same for the features' squares, if they are wanted.
    """

    moments: Moments
    products: dict[int, np.ndarray]
    squared: dict[int, np.ndarray]

    @classmethod
    def of(
        cls, x: np.ndarray, y: np.ndarray, stratum: np.ndarray, pieces: list[Piece], squared: bool
    ) -> "_Sums":
        """`x` and `y` hold the pieces' rows, one after another."""
        x, y = centred(x, stratum), centred(y, stratum)
        moments, products = Moments.of(x, y, len(x), stratum.max() + 1), _products(x, y, pieces)
        return cls(moments, products, _products(x**2, y**2, pieces) if squared else {})

    def __add__(self, other: "_Sums") -> "_Sums":
        def added(a: dict[int, np.ndarray], b: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
            return a | b | {bundle: a[bundle] + b[bundle] for bundle in a.keys() & b.keys()}

        both = added(self.products, other.products), added(self.squared, other.squared)
        return _Sums(self.moments + other.moments, *both)


def _products(x: np.ndarray, y: np.ndarray, pieces: list[Piece]) -> dict[int, np.ndarray]:
    products, start = {}, 0
    for bundle, members in pieces:
        own, (places, bins) = slice(start, start := start + members.size), members.shape
        found = x[own].reshape(places, -1).T @ y[own].reshape(places, -1)
        products[bundle] = (
            found.reshape(bins, x.shape[1], bins, -1).swapaxes(1, 2).reshape(bins**2, -1)
        )
    return products


class _Bundled:
    """Bundles with these numbers of bins, which are rearranged independently of each other.

    Each stratum is dealt into random sets of at most `_LONGEST` units. Sets of one length are
    bundled and rearranged alike, so a bin holds one place of each set. These are some of the
    rearrangements that the design allows, and they form a group, so the level stays exact.
    """

    def __init__(self, lengths: list[int], design: Design, note: str, null: Null) -> None:
        bundle = np.repeat(np.arange(len(lengths)), lengths)
        partners, is_all = null.pairings(design.of_units(bundle))
        by_bundle = np.split(ranks_within(bundle)[partners], np.cumsum(lengths)[:-1], axis=1)
        self.chosen = [picking(own, own.shape[1]) for own in by_bundle]
        self.lengths, self.arrangements, self.words = lengths, len(partners), design.words + note
        self.exact = is_all and not note and design.given is None

    def _crossed(self, found: _Sums, *, moves_rows: bool) -> Crossed:
        def sums(products: dict[int, np.ndarray], chunk: slice) -> np.ndarray:
            return reduce(
                operator.iadd, (self.chosen[b][chunk] @ own for b, own in products.items())
            )

        if found.squared:
            return Crossed(
                found.moments, partial(sums, found.products), partial(sums, found.squared)
            )
        noise = found.moments.variances
        if not moves_rows:
            # The rows of a cluster or a block are alike, which adds to the noise.
            each = (np.sum(own**2, axis=0) / self.lengths[b] for b, own in found.products.items())
            noise = reduce(operator.add, each)
        return Crossed(found.moments, partial(sums, found.products), lambda _: noise)


class Bundling(_Bundled):
    """For rows in memory, in units that are of one size within each stratum."""

    def __init__(self, design: Design, null: Null) -> None:
        self.design = design.as_permuted()
        self.bundles, is_binned = _bundles(self.design, null.generator())
        lengths = [members.shape[1] for members in self.bundles]
        super().__init__(lengths, design, ", in random bins" * is_binned, null)

    def __call__(self, of_x: Features, of_y: Features) -> Crossed:
        design = self.design

        def sums(pieces: list[Piece]) -> _Sums:
            rows = np.concatenate([own.ravel() for _, own in pieces])
            stratum = numbered(design.stratum[design.unit[rows]])
            return _Sums.of(of_x(rows), of_y(rows), stratum, pieces, design.given is not None)

        found = reduce(operator.add, map(sums, _lots(self.bundles)))
        return self._crossed(found, moves_rows=design.moves_rows)


def _bundles(design: Design, generator: np.random.Generator) -> tuple[list[np.ndarray], bool]:
    """Each bundle's rows, (places, bins), and whether units lost any of their freedom to move."""
    stratum, unit = design.stratum, design.unit
    sets = -(-np.bincount(stratum) // _LONGEST)
    own_bin, own_set = np.divmod(random_ranks(stratum, generator), sets[stratum])
    own_set = numbered(stratum, own_set)
    length = np.bincount(own_set)
    bits = [math.log2(math.factorial(each)) or _ENOUGH_BITS for each in range(_LONGEST + 1)]
    wanted = np.ceil(_ENOUGH_BITS / np.array(bits)).astype(int)
    bundle = numbered(length, ranks_within(length) % wanted[length])[own_set]
    order = np.lexsort([own_bin[unit], ranks_within(unit), own_set[unit]])
    members = (order[places] for places in members_of(bundle[unit[order]]))
    bundles = [own.reshape(-1, length[own_set[unit[own[0]]]]) for own in members]
    movable = np.sum(length > 1)
    return bundles, bool(sets.max() > 1 or sum(own.shape[1] > 1 for own in bundles) < movable)


def _lots(bundles: list[np.ndarray]) -> Iterator[list[Piece]]:
    """The bundles in lots of about `_ROWS_AT_ONCE` rows."""
    pieces: list[Piece] = []
    for number, members in enumerate(bundles):
        for part in np.array_split(members, -(-members.size // _ROWS_AT_ONCE)):
            if pieces and part.size + sum(own.size for _, own in pieces) > _ROWS_AT_ONCE:
                yield pieces
                pieces = []
            if pieces and pieces[-1][0] == number:
                part = np.vstack([pieces.pop()[1], part])
            pieces += [(number, part)] if part.size else []
    yield pieces


class PartitionBundling(_Bundled):
    """For rows on a cluster, as one bundle. Only sums leave the workers.

    Rows are dealt within lots of a few partitions, which are taken from all along the data in case
    it is sorted. The last few rows of a lot, too few for one in each bin, are left out.
    """

    def __init__(self, x: Source, y: Source, lengths: dict[int, int], null: Null) -> None:
        """`lengths` has the number of rows in each partition that has any."""
        count = -(-len(lengths) // _PARTITIONS_MIXED)
        lots = [sorted(lengths)[start::count] for start in range(count)]
        self.lots = [
            [(number, x.parts[number], y.parts[number]) for number in lot]
            for lot in lots
            if sum(lengths[number] for number in lot) >= _LONGEST
        ]
        if not self.lots:
            raise InputError("X has too few rows in its partitions. Call .compute() on X and Y.")
        self.sources, self.seed = [x._replace(parts=[]), y._replace(parts=[])], null.seed
        super().__init__([_LONGEST], Design.plain(1), ", in random bins", null)

    def __call__(self, of_x: Features, of_y: Features) -> Crossed:
        on_worker = partial(_lot_sums, self.sources, (of_x, of_y), self.seed)
        return self._crossed(partitions.fold(self.lots, on_worker, operator.add), moves_rows=True)


def _lot_sums(
    sources: Sequence[Source], features: Sequence[Features], seed: int, lot: list[Any], number: int
) -> _Sums:
    for _, x, y in lot:
        check_aligned(sources[1].argument, y, sources[0].argument, x)
    variables = [
        _joined(source, [(part[0], part[1 + side]) for part in lot])
        for side, source in enumerate(sources)
    ]
    rows = len(variables[0])
    order = np.random.default_rng([seed, 8, number]).permutation(rows)

    def sums(pieces: list[Piece]) -> _Sums:
        members = pieces[0][1].ravel()
        x, y = (of(z.take(members)) for of, z in zip(features, variables, strict=True))
        return _Sums.of(x, y, np.zeros(len(members), dtype=int), pieces, False)

    bundle = order[: rows - rows % _LONGEST].reshape(-1, _LONGEST)
    return reduce(operator.add, map(sums, _lots([bundle])))


def _joined(source: Source, parts: list[tuple[int, Any]]) -> Sample:
    # The survey has read these rows before, and has given their warnings.
    with collect_warnings():
        read = [
            read_part(part, source.argument, number, source.like, source.hints, source.missing)[0]
            for number, part in parts
        ]
    return reduce(lambda first, second: first.followed_by(second, source.argument), read)
