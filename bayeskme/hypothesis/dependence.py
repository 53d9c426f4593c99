"""Tests of independence by Bayes factors: that of pairs of views, in every arrangement.

With directions j of X's view and k of Y's, z_jk is the sum of their coordinates' products over its
noise. The prior is that of the product kernel, whose eigenvalues are the products dⱼeₖ.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayeskme.compute import blas
from bayeskme.data.sample import Sample
from bayeskme.evidence.design import Design
from bayeskme.evidence.ladder import Components, fitted_kernel, ladder_of
from bayeskme.evidence.margins import Changes, Margins
from bayeskme.evidence.mixture import Prior
from bayeskme.evidence.null import Null
from bayeskme.evidence.products import MOST_ROWS_REORDERED, Crossing, Moments, crossing_of
from bayeskme.evidence.views import NO_COLUMN, Block, PairedViews, Views, packed, pilot_of
from bayeskme.gram.matrices import bind
from bayeskme.hypothesis.findings import Findings
from bayeskme.hypothesis.reading import PairedRows
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.variable import Variable
from bayeskme.report.progress import Advance, share_bar

DEFAULT_RANK = 128

_SIGNALS = (2.0, 4.0, 8.0)
# The prior weights of one variable's views. A pair of views has the product of their weights.
_OF_RUNGS = (0.3, 1.0, 0.5)
_OF_KINDS = {"values": 1.0, "level": 0.5}

_MOST_DIRECTIONS, _LEAST_VARIANCE = 64, 1 / 50
_LADDER_DIRECTIONS, _MOST_RUNGS = 100, 6
_MOST_PAIRS_OF_COLUMNS, _FEW_COLUMNS = 1024, 4
_MOST_SUMS_AT_ONCE = 2**19


class Side(NamedTuple):
    """One variable: its `views`, the `blocks` of those that are tested, their prior `weights`, what
    a low rank `missed` of each, and some of its rows."""

    views: Views
    blocks: list[Block]
    weights: np.ndarray
    missed: np.ndarray
    pilot: Sample

    @classmethod
    def of(
        cls,
        rows: Sample,
        argument: str,
        rank: int | None,
        seed: int,
        kernels: tuple[Kernel, ...] | None = None,
        *,
        ladder_alone: bool = False,
    ) -> "Side":
        """With the `kernels` in place of the default ladder. Nothing depends on the rows' order."""
        pilot, least = pilot_of(rows, seed), _LEAST_VARIANCE / (20 if ladder_alone else 1)
        if kernels is None:
            kernel = fitted_kernel(
                Variable(None, None, argument, f"kernel_{argument.lower()}"), pilot
            )
            kernels = ladder_of(kernel, pilot, _LADDER_DIRECTIONS)[:_MOST_RUNGS]
        options = rank or DEFAULT_RANK, _MOST_DIRECTIONS, least, seed
        with blas.one_thread():
            rungs = [Components.of(bind(kernel, pilot).centred(), *options) for kernel in kernels]
        views = Views(kernels, Margins.of(rows), None, rows.missing, extras=("level",))
        blocks, missed = list(views.blocks(rungs)), np.zeros(len(views))
        missed[: len(rungs)] = [each.missed * (rank is not None or ladder_alone) for each in rungs]
        blocks = packed(blocks[: len(rungs)] if ladder_alone else blocks)
        return cls(views, blocks, views.weights(_OF_KINDS, _OF_RUNGS), missed, pilot)

    @property
    def tested(self) -> np.ndarray:
        return np.sort([view for block in self.blocks for view in block.views])


def on_rows(block: Block, rows: Sample) -> Block:
    """The block, whose features are then asked for by the numbers of these rows."""
    if len(rows) * block.width <= 2**22:
        return block._replace(features=block.features(rows).__getitem__)
    return block._replace(features=lambda index: block.features(rows.take(index)))


def weighing_clusters(design: Design, x: Block, y: Block) -> Design:
    """The design, in which a large cluster's rows count for less if they are alike.

    A cluster's products have about the product of both sides' intraclass correlations, ρ, and so n
    of them are worth n/(1 + (n − 1)ρ) independent ones. The user's weights say what a row stands
    for, and are left as they are.
    """
    if design.weights is not None or not design.has_unequal_clusters:
        return design
    sizes = design.unit_sizes
    each = [design.unit_moments(side.features, side.width).correlation(sizes) for side in (x, y)]
    return replace(design, weights=1 / (1 + (sizes - 1) * np.prod(each))[design.unit])


def in_memory(pairs: PairedRows, x: Side, y: Side, null: Null) -> tuple[PairedViews, Findings]:
    design = pairs.design
    if design.has_unequal_clusters:
        columns = on_rows(x.views.of_columns(), pairs.x), on_rows(y.views.of_columns(), pairs.y)
        design = weighing_clusters(design, *columns)
    x, y = (
        side._replace(blocks=[on_rows(block, rows) for block in side.blocks])
        for side, rows in ((x, pairs.x), (y, pairs.y))
    )
    return dependence(x, y, crossing_of(design, null), null)


def dependence(x: Side, y: Side, crossing: Crossing, null: Null) -> tuple[PairedViews, Findings]:
    tested = pairs_tested(x, y, _MOST_PAIRS_OF_COLUMNS)
    null.check(len(tested))
    with share_bar(null.title, null.progress) as advance:
        found = scored(x.blocks, y.blocks, tested, crossing, advance)
    first, second = tested.T
    weights, missed = (
        x.weights[first] * y.weights[second],
        np.maximum(x.missed[first], y.missed[second]),
    )
    changes = found.changes(x, y, tested, 0), found.changes(y, x, tested, 1)
    return PairedViews(x.views, y.views, tested), Findings.averaged(
        found.scores,
        found.unbiased,
        weights / weights.sum(),
        missed,
        crossing.exact,
        crossing.words,
        changes,
    )


def pairs_tested(x: Side, y: Side, most: int) -> np.ndarray:
    """The views' numbers, (pairs, 2). Between two wide tables, a column meets no single column."""
    pairs = np.array(list(itertools.product(x.tested, y.tested)))
    widths = len(x.views.margins.names), len(y.views.margins.names)
    if min(widths) <= _FEW_COLUMNS or np.prod(widths) <= most:
        return pairs
    columns = np.array([x.views.own_columns[pairs[:, 0]], y.views.own_columns[pairs[:, 1]]])
    is_joint = (columns == NO_COLUMN).any(axis=0)
    return pairs[is_joint] if is_joint.any() else pairs


class Scored(NamedTuple):
    """For each pair of views: its log Bayes factors, (pairs, T), the unbiased HSIC of its
    directions, and each side's `correlations` with the other's first direction."""

    scores: np.ndarray
    unbiased: np.ndarray
    correlations: dict[int, tuple[np.ndarray, np.ndarray]]
    rows: float

    def changes(self, own: Side, other: Side, tested: np.ndarray, side: int) -> Changes:
        """How each column moves as the other variable's column that it goes with most rises."""
        margins, block = own.views.margins, own.views.of_columns()
        places, found = dict(zip(block.views, block.directions, strict=True)), np.zeros(block.width)
        is_single = np.isin(other.views.kinds[tested[:, 1 - side]], ("values", "gaps"))
        is_single &= np.isin(own.views.kinds[tested[:, side]], ("values", "gaps"))
        for pair in np.argsort(self.scores[:, 0], kind="stable").tolist():
            if is_single[pair] and pair in self.correlations:
                found[places[tested[pair, side]]] = self.correlations[pair][side]
        words, sizes = margins.changes(found[None] * np.sqrt(margins.variances), own.pilot)
        # What links them then shows in neither's level, as along a ring.
        words[0, sizes[0, :, 0] ** 2 * self.rows < 4, 0] = "other shape"
        return Changes(words[0], sizes[0])


def scored(
    of_x: Sequence[Block],
    of_y: Sequence[Block],
    tested: np.ndarray,
    crossing: Crossing,
    advance: Advance = lambda share: None,
    inflation: Callable[[int, int], np.ndarray] | None = None,
) -> Scored:
    """`inflation` gives, for two blocks' numbers, by how much each observed z² is too large."""
    scores, unbiased = np.zeros((len(tested), crossing.arrangements)), np.zeros(len(tested))
    correlations, rows = {}, 0.0
    for (i, x), (j, y) in itertools.product(enumerate(of_x), enumerate(of_y)):
        pairs = np.flatnonzero(np.isin(tested[:, 0], x.views) & np.isin(tested[:, 1], y.views))
        if not (len(pairs) and x.width and y.width):
            continue
        crossed = crossing(x.features, y.features)
        moments, rows = crossed.moments, crossed.moments.rows
        sides = [_directions(block, squares) for block, squares in ((x, moments.x), (y, moments.y))]
        standard = moments.products / np.sqrt(np.maximum(np.outer(moments.x, moments.y), 1e-300))
        directions, variances = [], []
        for pair in pairs.tolist():
            (a, d), (b, e) = sides[0][tested[pair, 0]], sides[1][tested[pair, 1]]
            directions.append((a[:, None] * y.width + b).ravel())
            variances.append(np.outer(d, e).ravel())
            if len(a) and len(b):
                unbiased[pair] = unbiased_hsic(moments, a, b)
                correlations[pair] = standard[a, b[0]], standard[a[0], b]
        prior = Prior.of(directions, variances, x.width * y.width, _SIGNALS)
        step = max(8, _MOST_SUMS_AT_ONCE // max(x.width * y.width, MOST_ROWS_REORDERED * y.width))
        for start in range(0, crossing.arrangements, step):
            squares = crossed.squares(chunk := slice(start, start + step))
            if inflation is not None and start == 0:
                squares[0] /= inflation(i, j).ravel()
            scores[pairs, chunk] = prior.log_factors(squares.T)
            advance(len(squares) / crossing.arrangements * len(pairs) / len(tested))
    return Scored(scores, unbiased, correlations, rows)


def _directions(block: Block, squares: np.ndarray) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """Each view's directions and their variances. One that the rows leave constant has none."""
    each = zip(block.views, block.directions, block.variances, strict=True)
    return {view: (own, variances * (squares[own] > 0)) for view, own, variances in each}


def unbiased_hsic(moments: Moments, rows: np.ndarray, columns: np.ndarray) -> float:
    """The U-statistic of Song et al. (2012). For centred features F and G, with squared norms f
    and g, it is [‖FᵀG‖² − n/(n − 2) Σ fᵢgᵢ + Σ f Σ g/((n − 1)(n − 2))] / (n(n − 3))."""
    n, place = max(moments.rows, 4), (rows[:, None], columns)
    diagonal = moments.squared_products[place].sum() * n / (n - 2)
    grand = moments.x[rows].sum() * moments.y[columns].sum() / ((n - 1) * (n - 2))
    return float(np.sum(moments.products[place] ** 2) - diagonal + grand) / (n * (n - 3))
