"""Tests with `given=`: the independence of what the given columns leave of both sides.

For samples, one side is which sample a row is in.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayeskme.compute import blas
from bayeskme.compute.limits import check_features
from bayeskme.data.sample import Column, Name, Sample
from bayeskme.errors import InputError
from bayeskme.evidence.adjustment import (
    Adjusted,
    Adjustment,
    Remainders,
)
from bayeskme.evidence.columns import WORTH_DESCRIBING, ColumnScores
from bayeskme.evidence.covariates import gaussian_series, leading_axes
from bayeskme.evidence.design import Design
from bayeskme.evidence.joint import Whitened
from bayeskme.evidence.margins import Changes, Margins
from bayeskme.evidence.mixture import evidence_shares, log_average
from bayeskme.evidence.null import Null
from bayeskme.evidence.products import crossing_of
from bayeskme.evidence.pvalues import LOG_TIE, pvalues, tied
from bayeskme.evidence.views import Block, Views, packed, pilot_of
from bayeskme.hypothesis import dependence, differences
from bayeskme.hypothesis.dependence import Side, on_rows
from bayeskme.hypothesis.outcome import ConditionalTest
from bayeskme.hypothesis.reading import PairedRows, Samples
from bayeskme.kernels.base import Kernel
from bayeskme.report.progress import share_bar

# The prior weights of a side's views.
_OF_KINDS = {"level": 0.5, "values": 0.5, "varying": 0.5, "shift": 0.3, "curved": 0.2}
_OF_KINDS |= {"whitened": 0.1, "unusual": 0.05}
_MOST_DIRECTIONS = (4, 16)  # of a number, and of a category
_LANDMARKS, _VARYING_DIRECTIONS = 48, 5
_MOST_PAIRS_OF_COLUMNS = 64
_FEW_ROWS = 1000


class Tested(NamedTuple):
    """One side's rows, and the user's kernels for them if any. The sample labels have no `name`."""

    name: str
    rows: Sample
    kernels: tuple[Kernel, ...] = ()


def of_pairs(
    pairs: PairedRows,
    kernels_x: tuple[Kernel, ...],
    kernels_y: tuple[Kernel, ...],
    rank: int | None,
    null: Null,
) -> ConditionalTest:
    sides = Tested("X", pairs.x, kernels_x), Tested("Y", pairs.y, kernels_y)
    title = f"Conditional independence test of {len(pairs.x)} pairs of rows"
    return _test(title, sides, pairs.design, rank, null)


def of_samples(
    samples: Samples, kernels: tuple[Kernel, ...], rank: int | None, null: Null
) -> ConditionalTest:
    sizes = samples.sizes
    title = f"Conditional two-sample test of {sizes[0]} rows against {sizes[1]}"
    if len(sizes) > 2:
        title = f"Conditional test of {sum(sizes)} rows in {len(sizes)} samples"
    sides = Tested("X", samples.rows, kernels), Tested("", as_rows(samples.sample))
    return _test(title, sides, differences.balanced(samples), rank, null)


def as_rows(sample: np.ndarray) -> Sample:
    labels = {float(number): number for number in range(sample.max() + 1)}
    return Sample(1.0 * sample[:, None], (Column("sample", "category", labels),), "vector")


def remainders_of(tested: Tested, adjustment: Adjustment) -> Remainders:
    """Refuses a side of which nothing is left."""
    remainders = adjustment.remainders(tested.rows)
    if tested.rows.varies.any() and not remainders.rows.varies.any():
        if not tested.name:
            raise InputError(
                "given all but determines which sample a row is in: the samples do not overlap in "
                "those columns, so there is nothing to compare. Adjust for fewer columns."
            )
        raise InputError(
            f"given all but determines {tested.name}, so nothing is left to test. Check that given "
            "holds no copy or direct cause of it."
        )
    return remainders


def _test(
    title: str, tested: Sequence[Tested], design: Design, rank: int | None, null: Null
) -> ConditionalTest:
    assert design.given is not None
    given, rows = design.given, len(design.unit)
    null.check(2 * len(tested[0].rows.columns))
    with share_bar(null.title, null.progress) as advance, blas.one_thread(rows <= _FEW_ROWS):
        labels = None if tested[1].name else tested[1].rows.values[:, 0].astype(int)
        is_redealt = labels is not None and design.weights is not None and design.nests_in(labels)
        if design.has_unequal_clusters:
            columns = (on_rows(Views((), Margins.of(z.rows)).of_columns(), z.rows) for z in tested)
            design = dependence.weighing_clusters(design, *columns)
        adjustment = Adjustment.of(design, rank, null.seed)
        left = [remainders_of(each, adjustment) for each in tested]
        wider = int(len(tested[1].rows.columns) > len(tested[0].rows.columns))
        functions = _functions_of_given(adjustment, left)
        (x, of_x), (y, of_y) = (
            _side(each, left[i], adjustment, functions if i == wider else None, rank, null.seed)
            for i, each in enumerate(tested)
        )
        pairs = dependence.pairs_tested(x, y, _MOST_PAIRS_OF_COLUMNS)
        null.check(len(pairs))
        if is_redealt:
            scorer = _redealing(tested, adjustment, null)
            of_views = np.zeros((len(x.views), null.arrangements))
            for block in x.blocks:
                of_views[block.views] = scorer.scores(block)
            found, words = (
                dependence.Scored(of_views[pairs[:, 0]], np.empty(0), {}, rows),
                scorer.words,
            )
        else:
            crossing = crossing_of(design, null)
            found, words = (
                dependence.scored(
                    x.blocks,
                    y.blocks,
                    pairs,
                    crossing,
                    advance,
                    lambda i, j: adjustment.inflation(of_x[i], of_y[j]),
                ),
                crossing.words,
            )
    weights = x.weights[pairs[:, 0]] * y.weights[pairs[:, 1]]
    weights /= weights.sum()
    scores = tied(log_average(found.scores, weights), LOG_TIE)
    if np.mean(scores >= scores[0]) <= WORTH_DESCRIBING:
        adjustment.check(left[0], left[1], null.seed)
    names: list[Name] = []
    by_column, changes = [], []
    is_ambiguous = bool(tested[1].name and {*tested[0].rows.names} & {*tested[1].rows.names})
    for i, (own, other) in enumerate([(x, y), (y, x)]):
        if tested[i].name and not tested[i].kernels:
            own_names = tested[i].rows.names
            names += [f"{tested[i].name}[{n!r}]" for n in own_names] if is_ambiguous else own_names
            by_column.append(ColumnScores.of(own.views, found.scores, weights, pairs[:, i]))
            is_paired = bool(tested[1].name)
            changes.append(
                found.changes(own, other, pairs, i) if is_paired else _between(x, y, tested[1])
            )
    taken = max(np.sum(1 - each.kept, axis=0).max(initial=0) for each in (*of_x, *of_y))
    return ConditionalTest(
        title=title,
        given=tuple(given.names),
        design=words,
        scores=scores,
        columns=tuple(names),
        width=0 if tested[0].kernels else len(tested[0].rows.columns),
        column_scores=ColumnScores(*map(np.vstack, zip(*by_column, strict=True)))
        if names
        else None,
        changes=Changes(*map(np.vstack, zip(*changes, strict=True))) if names else None,
        views=tuple(_words(tested, (x, y), pair) for pair in pairs),
        weights=weights,
        shares=evidence_shares(found.scores[:, 0], weights),
        view_pvalues=pvalues(found.scores, found.scores[:, 0] - LOG_TIE),
        dof=float(1 + design.stratum.max() + taken),
        missing=given.missing,
    )


def _redealing(tested: Sequence[Tested], adjustment: Adjustment, null: Null) -> differences.Scorer:
    """Weighted samples are weighted for their overlap too, and then dealt out again.

    Random signs would not do: a weight that goes with the values makes the terms skewed.
    """
    design, sample = adjustment.design, tested[1].rows.values[:, 0].astype(int)
    assert design.given is not None
    overlap = adjustment.overlap_weights(sample)
    covariates = [
        differences.covariates_of(rows, Views((), Margins.of(rows)))
        for rows in (tested[0].rows, design.given)
    ]
    return differences.weighted(design, sample, Block.joined(covariates), null, overlap)


def _side(
    tested: Tested,
    left: Remainders,
    adjustment: Adjustment,
    functions: tuple[np.ndarray, np.ndarray] | None,
    rank: int | None,
    seed: int,
) -> tuple[Side, list[Adjusted]]:
    """The side with its features adjusted, and what the regressions did to each of its blocks."""
    rows, made_from = tested.rows, None
    if tested.kernels:
        side = dependence.Side.of(rows, tested.name, rank, seed, tested.kernels, ladder_alone=True)
        side = side._replace(weights=np.ones(len(side.weights)))
    elif not tested.name:
        labels = differences.label_block(rows.values[:, 0].astype(int))
        blocks = [labels._replace(features=lambda _: labels.features(slice(None)))]
        side = Side(Views((), Margins.of(rows)), blocks, np.ones(1), np.zeros(1), rows)
    else:
        rows, made_from, pilot = left.rows, left.leading, pilot_of(left.rows, seed)
        margins = Margins.of(rows, most=_MOST_DIRECTIONS)
        extras = ("level",) + ("varying",) * (functions is not None)
        views = Views(
            (), margins, None, rows.missing, Whitened.of(margins, pilot, _LANDMARKS), extras
        )
        side = Side(
            views, packed(views.blocks()), views.weights(_OF_KINDS), np.zeros(len(views)), pilot
        )
    check_features(len(rows), sum(block.width for block in side.blocks))
    adjusted = [adjustment.adjusted(block.features(rows), made_from) for block in side.blocks]
    blocks = list(side.blocks)
    if functions is not None and made_from is not None:
        # A column's level times functions of the given ones sees a dependence that changes sign.
        (variances, values), leading = functions, made_from
        for j, view in enumerate(np.flatnonzero(side.views.kinds == "varying").tolist()):
            products = leading.residuals[:, [j]] * values * rows.varies[j]
            adjusted.append(Adjusted(products, np.repeat(leading.kept[:, [j]], len(variances), 1)))
            blocks.append(Block.single(view, variances, np.asarray))
    lots = packed(
        b._replace(features=own.__getitem__) for b, own in zip(blocks, adjusted, strict=True)
    )
    adjusted = [Adjusted(lot.features(0), lot.features(1)) for lot in lots]
    blocks = [
        b._replace(features=own.residuals.__getitem__)
        for b, own in zip(lots, adjusted, strict=True)
    ]
    return side._replace(blocks=blocks), adjusted


def _functions_of_given(
    adjustment: Adjustment, left: list[Remainders]
) -> tuple[np.ndarray, np.ndarray] | None:
    """A few variances and functions, of the given columns and of what they predict."""
    if not adjustment.values.size:
        return None
    rows, parts = len(adjustment.vectors), [np.clip(adjustment.coordinates, -2, 2) / 2]
    for side in left:
        variances, axes = leading_axes((side.fitted - side.fitted.mean(axis=0)) / np.sqrt(rows), 1)
        parts.append(gaussian_series(axes @ np.sqrt(np.minimum(variances, 1) * rows)))
    features = np.hstack(parts)
    return leading_axes((features - features.mean(axis=0)) / np.sqrt(rows), _VARYING_DIRECTIONS)


def _between(x: Side, y: Side, labels: Tested) -> Changes:
    """Each sample's shift is the slope of the adjusted features on its adjusted label."""
    residuals, margins = y.blocks[0].features(slice(None)), x.views.margins
    # The columns' features come first in the blocks.
    sums = np.hstack([residuals.T @ block.features(slice(None)) for block in x.blocks])
    moved = (
        sums[:, : len(margins.variances)] / np.maximum(np.sum(residuals**2, axis=0), 1e-12)[:, None]
    )
    return differences.changes_of(margins, moved, x.pilot, labels.rows.values[:, 0].astype(int))


def _words(tested: Sequence[Tested], sides: Sequence[Side], pair: np.ndarray) -> str:
    is_paired = all(each.name for each in tested)
    return " with ".join(
        repr(each.kernels[view]) if each.kernels else side.views.words(view, each.name * is_paired)
        for each, side, view in zip(tested, sides, pair, strict=True)
        if each.name
    )
