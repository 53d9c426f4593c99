"""The views of one table: which there are, their features, their names and their kernels.

A view is one kernel. All are chosen without the labels, so none depends on how the rows are
arranged, and each can be applied to new rows.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import numpy as np

from bayeskme.data.record import Record
from bayeskme.data.sample import Missing, Sample
from bayeskme.data.splits import shuffled_order
from bayeskme.evidence.joint import Relations, Whitened, coordinates_of, log_spread, normal_table
from bayeskme.evidence.ladder import SCALES, Components
from bayeskme.evidence.margins import BANDWIDTH, Margins, cells_of, gaussian_table, nearest_cells
from bayeskme.kernels.base import Kernel, Reads

NO_COLUMN = -1
PILOT_ROWS = 4096
FEATURES_AT_ONCE = 256

_OF_ALL_COLUMNS = {
    "spread": "the spread of all columns",
    "shift": "the levels of all columns",
    "whitened": "the levels of all columns, against their correlations",
    "unusual": "how unusual the rows are",
    "curved": "how all columns go together",
}


def pilot_of(rows: Sample, seed: int) -> Sample:
    """Some of the rows, shuffled. They are the same however the rows are arranged."""
    return rows.take(shuffled_order(rows, seed)[:PILOT_ROWS])


class View(NamedTuple):
    """A view's `kind`, its `number` among those of that kind, and the `column` that it is about."""

    kind: str
    number: int
    column: int = NO_COLUMN


class Block(NamedTuple):
    """Some `views`, by their numbers, and a function that gives `width` features for them.

    Each view has its `directions` among those features, which are nearly uncorrelated, and the
    `variances` that its prior follows.
    """

    views: list[int]
    directions: list[np.ndarray]
    variances: list[np.ndarray]
    width: int
    features: Callable[[Any], np.ndarray]

    @classmethod
    def single(cls, view: int, variances: np.ndarray, features: Callable[[Any], Any]) -> "Block":
        return cls([view], [np.arange(len(variances))], [variances], len(variances), features)

    @classmethod
    def joined(cls, blocks: Sequence["Block"]) -> "Block":
        if len(blocks) == 1:
            return blocks[0]
        starts = np.cumsum([0] + [block.width for block in blocks])
        return cls(
            [view for block in blocks for view in block.views],
            [
                own + at
                for block, at in zip(blocks, starts, strict=False)
                for own in block.directions
            ],
            [own for block in blocks for own in block.variances],
            int(starts[-1]),
            partial(_side_by_side, [block.features for block in blocks]),
        )


def _side_by_side(functions: list[Callable[[Any], np.ndarray]], rows: Any) -> np.ndarray:
    return np.hstack([features(rows) for features in functions])


def packed(blocks: Iterable[Block]) -> list[Block]:
    """The blocks, joined as far as they fit, so that memory does not grow with the columns."""
    lots: list[list[Block]] = []
    for block in blocks:
        if not lots or sum(each.width for each in lots[-1]) + block.width > FEATURES_AT_ONCE:
            lots.append([])
        lots[-1].append(block)
    return [Block.joined(lot) for lot in lots]


@dataclass(frozen=True, eq=False, repr=False)
class Views(Record):
    """In order: the `ladder`'s kernels; each column's values; their gaps; the views of `relations`
    and of `whitened`, if any; and the `extras`. The extra "level" is each number's first direction
    alone. Any other is a view of each column, whose features its test makes."""

    ladder: tuple[Kernel, ...]
    margins: Margins
    relations: Relations | None = None
    missing: Missing = "raise"
    whitened: Whitened | None = None
    extras: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.each)

    @cached_property
    def each(self) -> list[View]:
        margins = self.margins
        views = [View("joint", rung) for rung in range(len(self.ladder))]
        views += [View("values", j, j) for j in range(len(margins.names))]
        views += [View("gaps", j, j) for j in np.flatnonzero(margins.has_gaps).tolist()]
        if (relations := self.relations) is not None:
            whitened = relations.sources[: len(relations.loadings)].tolist()
            views += [View("residual", i, j) for i, j in enumerate(whitened)]
            views += [View("spread", 0)] if relations.spread.size else []
            views += [View("pair", i) for i in range(len(relations.pairs))]
        if self.whitened is not None:
            views += [View(kind, 0) for kind in ("shift", "whitened", "unusual", "curved")]
        is_curved = (margins.buckets == 0) & (margins.widths > 1)
        for kind in self.extras:
            columns = np.flatnonzero(is_curved | (kind != "level")).tolist()
            views += [View(kind, j, j) for j in columns]
        return views

    @cached_property
    def kinds(self) -> np.ndarray:
        return np.array([view.kind for view in self.each])

    @cached_property
    def own_columns(self) -> np.ndarray:
        """For each view, the column that it looks at alone, or `NO_COLUMN`."""
        if len(self.margins.names) == 1:
            return np.zeros(len(self), dtype=int)
        columns = np.array([view.column for view in self.each])
        return np.where(self.kinds == "residual", NO_COLUMN, columns)

    def weights(self, of_kinds: Mapping[str, float], of_rungs: Sequence[float] = ()) -> np.ndarray:
        """Prior weights that sum to one. The views of a kind share its weight equally.

        A column's gaps count as much as its values. The last of the rungs' weights is repeated.
        """
        counts = Counter(self.kinds.tolist())
        shares = {kind: weight / max(counts[kind], 1) for kind, weight in of_kinds.items()}
        shares["gaps"] = shares["values"]
        weights = [
            of_rungs[min(number, len(of_rungs) - 1)] if kind == "joint" else shares[kind]
            for kind, number, _ in self.each
        ]
        return np.array(weights) / sum(weights)

    def blocks(self, rungs: Sequence[Components] = ()) -> Iterator[Block]:
        """The features of every view. The ladder has some only if its `rungs` are given."""
        for number, rung in enumerate(rungs):
            yield Block.single(number, rung.variances, rung.features)
        ends = self.margins.starts[1:] // FEATURES_AT_ONCE
        for run in np.split(np.arange(len(ends)), np.flatnonzero(np.diff(ends)) + 1):
            yield self.of_columns(slice(run[0], run[-1] + 1))
        if self.relations is not None:
            yield self._of_relations(self.relations)
        if self.whitened is not None:
            yield self._of_whitened(self.whitened)

    @cached_property
    def whole(self) -> Block:
        """Every view but the ladder's, in one block."""
        block = Block.joined(list(self.blocks()))
        if self.relations is not None or (whitened := self.whitened) is None:
            return block

        def features(rows: Sample) -> np.ndarray:
            own = self.margins.features(rows)
            return np.hstack([own, whitened.features(own)])

        return block._replace(features=features)

    @cached_property
    def _numbers(self) -> dict[tuple[str, int], int]:
        return {view[:2]: place for place, view in enumerate(self.each)}

    def of_columns(self, columns: slice = slice(None)) -> Block:
        margins, views, directions = self.margins, [], []
        run = range(len(margins.names))[columns]
        first, last = margins.starts[[run.start, run.stop]]
        for j in run:
            own = np.arange(margins.starts[j], margins.starts[j + 1]) - first
            parts = own[: margins.widths[j]], own[margins.widths[j] :], own[:1]
            for kind, part in zip(("values", "gaps", "level"), parts, strict=True):
                if (kind, j) in self._numbers:
                    views.append(self._numbers[kind, j])
                    directions.append(part)
        variances = [margins.variances[first + own] for own in directions]
        features = partial(margins.features, columns=columns)
        return Block(views, directions, variances, int(last - first), features)

    def _of_relations(self, relations: Relations) -> Block:
        views = np.flatnonzero(np.isin(self.kinds, ("residual", "spread", "pair"))).tolist()
        variances = [np.ones(1) if self.kinds[v] == "pair" else normal_table()[1] for v in views]
        ends = np.cumsum([len(own) for own in variances])
        directions = np.split(np.arange(ends[-1]), ends[:-1])
        features = partial(relations.features, self.margins)
        return Block(views, directions, variances, int(ends[-1]), features)

    def _of_whitened(self, whitened: Whitened) -> Block:
        count, first = len(whitened.axis_variances), self._numbers["shift", 0]
        axes, curved = np.arange(count), count + 1 + np.arange(len(whitened.kernel_variances))
        return Block(
            list(range(first, first + 4)),
            [axes, axes, np.array([count]), curved],
            [whitened.axis_variances, np.ones(count), np.ones(1), whitened.kernel_variances],
            count + 1 + len(curved),
            lambda rows: whitened.features(self.margins.features(rows)),
        )

    def words(self, index: int, variable: str = "") -> str:
        """What a view looks at, in the table of this name if there are two."""
        kind, number, column = self.each[index]
        names, of_variable = self.margins.names, f" of {variable}" * bool(variable)
        one = f"column {names[column]!r}{of_variable}"
        whole = f"all of {variable}" if variable else "all columns"
        if len(names) == 1:
            one = whole = (variable or "the column") if names[0] == 0 else one
        if kind == "joint":
            scale = Fraction(SCALES[number])
            width = "the median bandwidth" if scale == 1 else f"{scale} × the median bandwidth"
            return f"{whole} at {width}"
        if kind == "pair":
            assert self.relations is not None
            first, second = self.relations.sources[self.relations.pairs[number]]
            return f"how columns {names[first]!r} and {names[second]!r} go together"
        if kind in _OF_ALL_COLUMNS:
            return _OF_ALL_COLUMNS[kind].replace("all columns", f"all columns{of_variable}")
        return {
            "values": one,
            "level": f"the level of {one}",
            "varying": f"{one}, varying with given",
            "gaps": f"the gaps in {one}",
            "residual": f"{one} given the others",
        }[kind]

    def kernel(self, index: int) -> Kernel:
        """Of any view but those of `whitened`."""
        kind, number, _ = self.each[index]
        if kind == "joint":
            return self.ladder[number]
        margins, (sources, tables) = self.margins, self._coordinates(index)
        read, sources = np.unique(sources, return_inverse=True)
        spread = self.relations.spread if self.relations and kind == "spread" else np.empty(0)
        kernel: Kernel = ScoreKernel(
            kind, margins.knots[read], margins.buckets[read], sources, tables, spread
        )
        if len(margins.names) > 1:
            kernel = kernel.on([margins.names[j] if margins.by_name else j for j in read])
        return kernel.keeping_gaps() if self.missing == "keep" else kernel

    def _coordinates(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """The sources and tables from which a `ScoreKernel` makes this view's features."""
        (kind, number, column), margins, relations = self.each[index], self.margins, self.relations
        if kind in ("values", "gaps", "level"):
            block = self.of_columns(slice(column, column + 1))
            own = margins.starts[column] + block.directions[block.views.index(index)]
            # A constant column has no direction, but a kernel needs one.
            tables = margins.table[:, own].T if len(own) else np.zeros((1, len(margins.table)))
            return np.full(len(tables), column), tables
        assert relations is not None
        if kind == "residual":
            return relations.sources, relations.loadings[number, :, None] * relations.tables
        used = relations.pairs[number] if kind == "pair" else np.arange(relations.scores)
        return relations.sources[used], relations.tables[used]


@dataclass(frozen=True, eq=False, repr=False)
class PairedViews(Record):
    """The views of two variables, and the numbers of those that were `tested` together, (k, 2)."""

    x: Views
    y: Views
    tested: np.ndarray

    def words(self, index: int) -> str:
        first, second = self.tested[index]
        return f"{self.x.words(first, 'X')} with {self.y.words(second, 'Y')}"

    def kernel(self, index: int) -> tuple[Kernel, Kernel]:
        first, second = self.tested[index]
        return self.x.kernel(first), self.y.kernel(second)


class ScoreKernel(Kernel):
    """A kernel of the ranks that rows would have had among a test's pooled rows.

    `knots` and `buckets` give each column's cell, and `sources` and `tables` turn cells into
    coordinates. The features are made from those as `view` says.
    """

    reads: ClassVar[Reads] = "labels"

    view: str = eqx.field(static=True)
    knots: np.ndarray = eqx.field(repr=False)
    buckets: np.ndarray = eqx.field(repr=False)
    sources: np.ndarray = eqx.field(repr=False)
    tables: np.ndarray = eqx.field(repr=False)
    spread: np.ndarray = eqx.field(repr=False)

    @property
    def bandwidth(self) -> float:
        """That of the Gaussian kernel on a column, a residual or the spread, in normal scores."""
        return float(BANDWIDTH)

    def coordinates(self, x: Any) -> Any:
        """The features, (n, r)."""
        cells = cells_of(np.asarray(x), self.knots, self.buckets)
        found = coordinates_of(cells, self.sources, self.tables)
        if self.view == "pair":
            return found.prod(axis=0)[:, None]
        if self.view == "residual":
            return gaussian_table()[nearest_cells(found.sum(axis=0))]
        if self.view == "spread":
            mean, deviation = self.spread
            return gaussian_table()[nearest_cells((log_spread(found) - mean) / deviation)]
        return found.T

    def pairwise(self, x: Any, y: Any) -> Any:
        return x @ y.T
