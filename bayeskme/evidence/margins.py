"""Each column on its own, as one of a few cells: a normal score, a category, or a gap.

A number's normal score is Φ⁻¹(rank/(n + 1)) (van der Waerden 1952), rounded to a grid. Scores
ignore units, long tails and wild cells. On a grid, one small table holds every column's features.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from bayeskme.compute.linalg import positive_eigenpairs
from bayeskme.data.labels import GAP_CODE
from bayeskme.data.record import Record
from bayeskme.data.sample import Name, Sample

_STEP, _LARGEST_SCORE = 1 / 8, 3.5
GRID = np.arange(-_LARGEST_SCORE, _LARGEST_SCORE + _STEP / 2, _STEP)
GAP = -1  # A gap's cell is the last row of any table.
BANDWIDTH = 1.5**0.5  # in normal scores

_MOST_LEVELS, _LEAST_AMONG_SPARE = 32, 4
_ROWS_PER_BUCKET = 8
_LEAST_VARIANCE = 1 / 300  # of a column's first direction
_WORDS = {"date": ("later", "earlier"), "duration": ("longer", "shorter")}


@cache
def gaussian_table() -> np.ndarray:
    """The features, (cells, r), of the Gaussian kernel on the grid of scores."""
    values, vectors = positive_eigenpairs(np.exp(-(((GRID[:, None] - GRID) / BANDWIDTH) ** 2) / 2))
    kept = values > 1e-4 * values[0]
    return vectors[:, kept] * np.sqrt(values[kept])


@cache
def _score_table() -> np.ndarray:
    """Two unbounded terms make the first two directions a level and a spread, even far out."""
    return np.column_stack([0.45 * GRID, 0.7 * np.hypot(1, GRID), gaussian_table()])


def principal_table(table: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The principal components of cells with these features and `shares`, and their variances."""
    centred = table - shares @ table
    values, axes = np.linalg.eigh(centred.T * shares @ centred)
    kept = np.flatnonzero(values > max(_LEAST_VARIANCE * values[-1], 1e-12))[::-1]
    return centred @ axes[:, kept], values[kept]


def nearest_cells(scores: np.ndarray) -> np.ndarray:
    """The place on the grid of each score."""
    within = np.clip(scores, -_LARGEST_SCORE, _LARGEST_SCORE)
    return np.rint((within + _LARGEST_SCORE) / _STEP).astype(np.int8)


def cells_of(values: np.ndarray, knots: np.ndarray, buckets: np.ndarray) -> np.ndarray:
    """The cells, (d, n), of encoded rows, (n, d). `Margins` says what the other two are."""
    cells = np.empty(values.shape[::-1], dtype=np.int8)
    for j, (column, own, count) in enumerate(zip(values.T, knots, buckets.tolist(), strict=True)):
        if not count:
            cells[j] = own.searchsorted(column, side="right")
            continue
        place = np.minimum(own.searchsorted(column), len(own) - 1)
        # Feature hashing (Weinberger et al. 2009), by Knuth's multiplier.
        mixed = (column + 0.0).view(np.uint64) % np.uint64(2**31 - 1) * np.uint64(2654435761)
        bucket = (mixed >> np.uint64(16)).astype(int) % count
        cells[j] = np.where(own[place] == column, place, len(own) - bucket)
    cells[(np.isnan(values) | (values == GAP_CODE)).T] = GAP
    return cells


class Changes(NamedTuple):
    """How the values and the gaps of each column changed, (..., columns, 2).

    `sizes` are in standard deviations of a row.
    """

    words: np.ndarray
    sizes: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Margins(Record):
    """How the cells of d columns are found, and each cell's features.

    A numeric column has no `buckets`, and its `knots` are the values at which a new cell begins.
    Another column's are the sorted codes of the categories that have a cell of their own, and then
    infinities. Its rare and new categories are hashed to the last `buckets` cells.

    `table` is (cells, features). Column j has `widths[j]` directions of its values, and then a flag
    if it `has_gaps`. A number's first direction is its level and its second its spread. The prior
    follows `variances`. `by_name` says whether the columns are a frame's.
    """

    names: tuple[Name, ...]
    by_name: bool
    knots: np.ndarray
    buckets: np.ndarray
    table: np.ndarray
    variances: np.ndarray
    widths: np.ndarray
    has_gaps: np.ndarray

    @classmethod
    def of(
        cls, rows: Sample, *, most: tuple[int, int] = (6, len(GRID)), spare: Sample | None = None
    ) -> "Margins":
        """With at `most` so many directions of a number, and of a category.

        Pass `spare` rows if new rows will be compared with the others. Of many categories, the
        common ones are then theirs, since whatever is picked for being common is rarer next time.
        One more row is spread over the cells, so that a cell never seen still has features.
        """
        knots = np.full((len(rows.columns), len(GRID) - 1), np.inf)
        buckets, gaps = np.zeros(len(knots), dtype=int), rows.gaps
        for j, column in enumerate(rows.columns):
            present = rows.values[~gaps[:, j], j]
            if column.is_numeric:
                own = _score_knots(present)
            else:
                own = _common_codes(present, 2)
                if spare is not None and len(np.unique(present)) > _MOST_LEVELS:
                    own = _common_codes(spare.values[:, j], _LEAST_AMONG_SPARE)
                rare = present[~np.isin(present, own)]
                wanted = min(len(rare) // _ROWS_PER_BUCKET, len(np.unique(rare)))
                buckets[j] = np.clip(wanted, 1, len(GRID) - _MOST_LEVELS)
            knots[j, : len(own)] = own
        is_open = spare is not None
        has_gaps = np.asarray(gaps.any(axis=0) | (is_open and rows.missing == "keep"))
        tables, variances, widths = [], [], []
        for j, cells in enumerate(cells_of(rows.values, knots, buckets)):
            counts = np.bincount(cells + 1, minlength=len(GRID) + 1)[1:]
            table, own = _directions(counts, knots[j], buckets[j], is_open=is_open)
            widths.append(width := min(len(own), most[1] if buckets[j] else most[0]))
            # A gap has the values' mean features, so that more gaps alone change nothing there.
            tables.append(np.zeros((len(GRID) + 1, width + has_gaps[j])))
            tables[-1][:GAP, :width], tables[-1][GAP, width:] = table[:, :width], 1
            share = np.clip(gaps[:, j].mean(), 1 / len(rows), 1 - 1 / len(rows))
            variances += [own[:width], np.full(int(has_gaps[j]), share * (1 - share))]
        parts = np.hstack(tables), np.concatenate(variances), np.array(widths), has_gaps
        return cls(tuple(rows.names), rows.layout == "frame", knots, buckets, *parts)

    @cached_property
    def starts(self) -> np.ndarray:
        """The place of each column's first feature, and then the number of features."""
        return np.append(0, np.cumsum(self.widths + self.has_gaps))

    @cached_property
    def _tables(self) -> list[np.ndarray]:
        return [own.copy() for own in np.split(self.table, self.starts[1:-1], axis=1)]

    def cells(self, values: np.ndarray, columns: slice = slice(None)) -> np.ndarray:
        return cells_of(values[:, columns], self.knots[columns], self.buckets[columns])

    def features(self, rows: Sample, columns: slice = slice(None)) -> np.ndarray:
        """(n, features), of all the columns or of a run of them."""
        pairs = zip(self._tables[columns], self.cells(rows.values, columns), strict=True)
        return np.concatenate([table.take(cells, axis=0) for table, cells in pairs], axis=1)

    @cached_property
    def leading(self) -> np.ndarray:
        """The places of a number's level, a category's first three directions, and the flags."""
        places: list[int] = []
        for j, (start, width) in enumerate(zip(self.starts, self.widths, strict=False)):
            places += range(start, start + min(width, 3 if self.buckets[j] else 1))
            places += [start + width] * int(self.has_gaps[j])
        return np.array(places, dtype=int)

    def changes(
        self, differences: np.ndarray, rows: Sample, deviations: np.ndarray | None = None
    ) -> Changes:
        """What `differences` of mean features, (k, features), say of each column.

        `rows` give the columns' kinds and labels. `deviations` are those of a row's features.
        """
        deviations = np.sqrt(self.variances) if deviations is None else deviations
        standard = differences / np.where(deviations > 0, deviations, np.inf)
        words = np.full((len(standard), len(self.names), 2), "none", dtype=object)
        sizes = np.zeros(words.shape)
        for j, (start, width) in enumerate(zip(self.starts, self.widths, strict=False)):
            own = slice(start, start + width)
            if width and self.buckets[j]:
                found = self._of_categories(j, differences[:, own], deviations[own], rows)
                words[:, j, 0], sizes[:, j, 0] = found
            elif width:
                words[:, j, 0], sizes[:, j, 0] = changes_of_numbers(
                    standard[:, own], rows.columns[j].kind
                )
            if self.has_gaps[j]:
                words[:, j, 1] = np.where(standard[:, own.stop] > 0, "more gaps", "fewer gaps")
                sizes[:, j, 1] = np.abs(standard[:, own.stop])
        return Changes(np.where(sizes > 0, words, "none"), sizes)

    def _of_categories(
        self, j: int, differences: np.ndarray, deviations: np.ndarray, rows: Sample
    ) -> tuple[np.ndarray, np.ndarray]:
        """The category whose share moved most. Of two that mirror each other, the one that rose."""
        cells, seen = _category_cells(self.knots[j], self.buckets[j]), rows.values[:, j]
        table = self._tables[j][cells, : self.widths[j]]
        indicators = np.linalg.pinv(np.column_stack([table, np.ones(len(table))]))[:-1]
        spreads = np.linalg.norm(deviations[:, None] * indicators, axis=0)
        moves = differences @ indicators / np.where(spreads > 1e-9, spreads, np.inf)
        own_cells = self.cells(rows.values, slice(j, j + 1))[0]
        # A bucket that holds no row mirrors the others, but names nothing.
        moves *= (cells < len(self.knots[j]) + 1 - self.buckets[j]) | np.isin(cells, own_cells)
        picks = np.argmax(np.abs(moves) + 0.1 * moves, axis=1)
        moves, names = moves[np.arange(len(moves)), picks], np.empty(len(cells), dtype=object)
        column = rows.columns[j]
        for pick in np.unique(picks):
            is_own = pick < np.isfinite(self.knots[j]).sum()
            held = self.knots[j, [pick]] if is_own else seen[own_cells == cells[pick]]
            codes, counts = np.unique(held, return_counts=True)
            names[pick] = "of the rare labels"
            if 2 * counts.max(initial=0) > max(len(held), not is_own):
                code = codes[counts.argmax()]
                names[pick] = str(bool(code) if column.kind == "boolean" else column.labels[code])
        return np.where(moves > 0, "more ", "less ").astype(object) + names[picks], np.abs(moves)


def changes_of_numbers(standard: np.ndarray, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """Words and sizes, from the moves of a level, a spread and any shapes, (k, directions)."""
    level, spread, shape = np.zeros((3, len(standard)))
    level += standard[:, 0]
    spread += standard[:, 1:2].sum(axis=1)
    shape += np.abs(standard[:, 2:]).max(axis=1, initial=0)
    # A large shift also puts values far from the centre, and there are many ways to change shape.
    strengths = [
        np.where(np.abs(level) > 1, np.inf, np.abs(level)),
        0.9 * np.abs(spread),
        shape / 2,
    ]
    choice, (rise, fall) = np.argmax(strengths, axis=0), _WORDS.get(kind, ("higher", "lower"))
    words = (
        np.where(level > 0, rise, fall),
        np.where(spread > 0, "wider", "narrower"),
        np.array("other shape"),
    )
    return np.choose(choice, words), np.abs(np.choose(choice, [level, spread, shape]))


def _score_knots(values: np.ndarray) -> np.ndarray:
    """Each value is as wide as single precision's rounding, so a tie stays one after a cast."""
    distinct, counts = np.unique(values, return_counts=True)
    if not len(distinct):
        return distinct
    ends = np.cumsum(counts)
    ranks = np.column_stack([ends - (counts - 1) / 2, ends + 0.5]).ravel()
    # The k-th cell begins where the rank passes the k-th boundary of the grid.
    boundaries = special.ndtr(GRID[1:] - _STEP / 2) * (len(values) + 1)
    places = np.minimum(ranks.searchsorted(boundaries), len(ranks) - 1)
    own, is_after = np.divmod(places, 2)
    room = np.diff(distinct).min(initial=np.inf) / 4
    rounding = np.minimum(np.finfo(np.float32).eps * np.abs(distinct[own]), room)
    after = np.nextafter(distinct[own] + rounding, np.inf)
    return np.where(is_after, after, distinct[own] - rounding)


def _common_codes(codes: np.ndarray, least: int) -> np.ndarray:
    distinct, counts = np.unique(codes[codes != GAP_CODE], return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
    return np.sort(distinct[commonest[counts[commonest] >= least]])


def _category_cells(knots: np.ndarray, buckets: int) -> np.ndarray:
    return np.append(np.flatnonzero(np.isfinite(knots)), len(knots) - np.arange(buckets))


def _directions(
    counts: np.ndarray, knots: np.ndarray, buckets: int, *, is_open: bool
) -> tuple[np.ndarray, np.ndarray]:
    """One column's table, (cells, r), and the variances of its directions."""
    if not counts.any():
        return np.empty((len(counts), 0)), np.empty(0)
    if buckets:
        cells = _category_cells(knots, buckets)
        base = np.eye(len(GRID))[:, cells]
        unseen = base.mean(axis=1)
    else:
        base = _score_table()
        unseen = np.isin(np.arange(len(GRID)), [0, len(GRID) - 1, *np.flatnonzero(counts)])
    shares = counts + is_open * unseen / unseen.sum()
    shares = shares / shares.sum()
    if buckets and is_open:
        # Their eigenvalues would say that a rare or new category is the least likely to change.
        roots = np.sqrt(shares[cells])
        axes = np.linalg.eigh(np.diag(roots**2) - np.outer(roots**2, roots**2))[1][:, :0:-1]
        return (base - shares @ base) @ axes, np.ones(len(cells) - 1)
    if is_open and np.count_nonzero(counts) == 1:
        # A constant's two principal components have one variance, so rounding would mix them.
        side = np.sign(np.arange(len(GRID)) - np.argmax(counts))
        table = np.column_stack([side - shares @ side, side**2 - shares @ side**2])
        return table, shares @ table**2
    table, variances = principal_table(base, shares)
    # The level rises with the value, the spread with its size, and a category with its commonest.
    leanings = np.tile(
        (counts == counts.max())[:, None] if buckets else GRID[:, None], len(variances)
    )
    leanings = leanings if buckets else leanings ** np.arange(1, len(variances) + 1)
    return table * np.where(shares @ (table * leanings) < 0, -1, 1), variances
