"""The three nulls of a test of fit, under which each view gets its Bayes factors.

Stein features have mean zero, so their units get random signs. Rows beside a distribution's own
draws trade places with those. A table among its replicates is one more of them.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.special import betaincinv

from bayeskme.data.sample import Sample
from bayeskme.data.weights import effective_size
from bayeskme.effects.shares import bars_of
from bayeskme.evidence.bins import units_of
from bayeskme.evidence.design import Design, allowance_for, chunks, numbered, summing
from bayeskme.evidence.joint import normal_table
from bayeskme.evidence.labels import SIGNALS, Relabelling, principal_directions
from bayeskme.evidence.margins import Changes, changes_of_numbers, nearest_cells
from bayeskme.evidence.mixture import Prior, deflated, log_average, prior_ratios
from bayeskme.evidence.null import Null
from bayeskme.evidence.pvalues import pvalues
from bayeskme.evidence.views import Block, Views, packed, pilot_of
from bayeskme.goodness.densities import Scored
from bayeskme.goodness.draws import longest_memory
from bayeskme.goodness.stein import OF_KINDS, Look, Stein
from bayeskme.hypothesis import differences
from bayeskme.hypothesis.dependence import on_rows
from bayeskme.kernels.variable import Variable

_MOST_SIGNS, _FEWEST_BLOCKS = 256, 32
_MEMORIES_PER_BLOCK = 4
# In rows: by how much a small sample's sums stray further than signs make them, and how much of a
# kernel's leading variance the rows that were not seen may add to any direction.
_SKEWED, _UNSEEN = 8.0, 20.0
# In rows too, for each unit of `Stein.steepness`. `benchmarks/fit.py level` has such a density.
_STEEP = 5.0
# Stronger priors would whiten a kernel's features by the rows' own covariance, which biases their
# sums in a way that signs do not show.
_SIGNALS_OF_A_KERNEL = (0.5, 1.0, 2.0, 4.0)
_OF_SHAPES = 0.5  # beside the views of a two-sample test, whose weights sum to one
# Beside samples: the weight of the views under signs, the draws for each row that it takes to check
# them, and the p-value at which those draws fail. `benchmarks/fit.py power` measures the gain.
_OF_SIGNS, _DRAWS_TO_CHECK, _FAILED = 0.75, 3, 0.05
_FEWEST_FOR_SIGNS = 24
_BAND = np.array([0.05, 0.95])


class Bars(NamedTuple):
    """One column's ranges or categories: their `labels`, their `observed` and `expected` shares of
    the rows, and the `band`, (2, bars), that holds 90% of a model's own tables, or NaN."""

    labels: tuple[str, ...]
    observed: np.ndarray
    expected: np.ndarray
    band: np.ndarray


class Found(NamedTuple):
    """The views' log Bayes factors, (views, T), their `looks` and prior `weights`; each column's
    `changes` from the model to the rows, and its `bars`; and the null in `words`."""

    scores: np.ndarray
    looks: list[Look]
    weights: np.ndarray
    changes: Changes
    bars: tuple[Bars, ...]
    exact: bool
    words: str


def _sums(block: Block, adding: scipy.sparse.csc_array) -> np.ndarray:
    """The features' sums, (units, r), by a matrix with a column for each row."""
    found = np.zeros((adding.shape[0], block.width))
    for rows in chunks(adding.shape[1], 16 * block.width):
        found += adding[:, rows] @ block.features(rows)
    return found


def _stein_weights(looks: list[Look]) -> np.ndarray:
    counts = Counter(look.kind for look in looks)
    weights = np.array([OF_KINDS[look.kind] / counts[look.kind] for look in looks])
    return weights / weights.sum()


class _Flips(NamedTuple):
    """The `signs` of the units that `adding` sums the rows into.

    If a unit's rows `are_dependent`, their design effect is measured, up to the `longest`. Each
    method gives z², (directions, T), and its prior.
    """

    signs: np.ndarray
    adding: scipy.sparse.csc_array
    are_dependent: bool
    longest: float

    def of_columns(self, block: Block, effective: float) -> tuple[np.ndarray, Prior]:
        """The observed sums are divided by the noise that the model expects, as in a score test."""
        sums, mass = _sums(block, self.adding), self.adding.sum(axis=1)
        total, count = sums.sum(axis=0), len(sums)
        noise = np.concatenate(block.variances) * np.sum(self.adding.data**2)
        # The nearest orthonormal directions give the null.
        stacked = (sums / np.sqrt(noise)).T.reshape(len(block.views), -1, count)
        left, _, right = np.linalg.svd(stacked, full_matrices=False)
        squares = ((left @ right).reshape(-1, count) @ self.signs.T) ** 2
        if self.are_dependent:
            mean = total / mass.sum()
            of_rows = block._replace(features=lambda rows: (block.features(rows) - mean) ** 2)
            centred = sums - np.outer(mass, mean)
            between = np.sum(centred**2, axis=0) * count / (count - 1)
            effect = between / (_sums(of_rows, self.adding**2).sum(axis=0) + 1e-300) + 1e-300
            effect = np.minimum(effect, self.longest)
            noise *= effect
            # The noise is now measured about the mean, as Student's is.
            squares *= (count - 1) / np.maximum(count - squares, 1e-3)
        squares[:, 0] = total**2 / noise / (1 + _SKEWED / effective)
        return squares, Prior.of(block.directions, block.variances, block.width, SIGNALS)

    def of_others(self, block: Block, effective: float) -> tuple[np.ndarray, Prior]:
        """A kernel's faint directions are left faint, since their squares miss the unseen rows."""
        block, vectors = principal_directions(block, _sums(block, self.adding))
        squares = (self.signs @ vectors).T ** 2
        if len(block.views) > 1 or block.width < 2:
            return squares, Prior.of(block.directions, block.variances, block.width, SIGNALS)
        (values,), count = block.variances, len(vectors)
        most = effective / _UNSEEN * values / values.max()
        ratios = np.minimum(prior_ratios(values, _SIGNALS_OF_A_KERNEL), most)
        prior = Prior.with_ratios(block.directions, [ratios], block.width)
        return squares, prior._replace(dof=count)


def by_signs(scored: Scored, design: Design, memory: float, null: Null) -> Found:
    """The wild bootstrap of Chwialkowski, Strathmann and Gretton (2016), on blocks of a chain.

    `memory` is the chain's autocorrelation time, or zero for independent units.
    """
    rows, generator, count = scored.rows, null.generator(), len(scored.rows)
    longest = longest_memory(count) if memory else np.inf
    memory = min(memory, longest)
    if memory:
        blocks = int(np.clip(count / memory / _MEMORIES_PER_BLOCK, _FEWEST_BLOCKS, _MOST_SIGNS))
        unit = numbered(np.arange(count) * blocks // count)
        half, words = 1 * (2 * unit > unit.max()), f"the signs of {unit.max() + 1} blocks of draws"
    else:
        unit = generator.permutation(design.units)[design.unit] % _MOST_SIGNS
        half, words = unit % 2, f"the signs of {design.words}"
    signs, exact = null.signs(design.of_units(np.zeros(unit.max() + 1, dtype=int)))
    stein = Stein.of(scored.free, scored.scores, rows.names)
    (marginal, tied), weights = stein.marginal_scores(half), design.row_weights
    allowance = allowance_for(np.bincount(design.unit, weights))
    allowance *= _carried_over(memory, count / len(signs[0])) if memory else 1
    flips = _Flips(signs, summing(unit, weights), bool(memory) or not design.moves_rows, longest)
    effective = count / memory if memory else effective_size(np.bincount(design.unit, weights))
    allowance *= 1 + _STEEP * stein.steepness() / effective
    looks, scores = [], []
    for own, block in stein.views(marginal, generator):
        is_of_columns = own[0].kind in ("values", "residual")
        squares, prior = (flips.of_columns if is_of_columns else flips.of_others)(block, effective)
        squares[:, 0] /= allowance * (tied if own[0].kind == "values" else 1)
        looks += own
        scores.append(prior.log_factors(squares))
    words_and_sizes, bars = [], []
    for j, column in enumerate(rows.columns):
        values = stein.of_fields(marginal, slice(j, j + 1), slice(None))[0]
        # Rows that lie too high have a negative score on average, and so do rows that lie too wide.
        moves = -weights @ values / np.sqrt(count * weights @ values**2 + 1e-300)
        order = np.argsort(stein.z[:, j], kind="stable")
        moves[0] *= np.sign(rows.values[order[-1], j] - rows.values[order[0], j])
        words_and_sizes.append(changes_of_numbers(moves[None], column.kind))
        bar, labels = bars_of(rows, j)
        implied = _implied_masses(stein.z[order, j], marginal[order, j])
        shares = (
            np.bincount(bar, weights / count, len(labels)),
            np.bincount(bar[order], implied, len(labels)),
        )
        bars.append(Bars(tuple(labels), *shares, np.full((2, len(labels)), np.nan)))
    changes = Changes(*(np.tile(each, 2) for each in zip(*words_and_sizes, strict=True)))
    return Found(
        np.vstack(scores), looks, _stein_weights(looks), changes, tuple(bars), exact, words
    )


def _carried_over(memory: float, length: float) -> float:
    """By how much an autoregression's variance exceeds that of its blocks of this length."""
    ratio = memory / length / 2
    return 1 / (1 + ratio * np.expm1(-1 / ratio))


def _implied_masses(z: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The model's mass around each of some sorted values, from integrating its margin's score."""
    logs = np.append(0, np.cumsum(np.diff(z) * (scores[1:] + scores[:-1]) / 2))
    masses = np.exp(logs - logs.max()) * np.gradient(z) + 1e-300
    return masses / masses.sum()


def _default_views(rows: Sample, size: int, seed: int) -> tuple[Views, Iterable[Block], list[Look]]:
    """Those of a two-sample test, for tables of this `size`. The blocks take numbers of rows."""
    pilot, variable = pilot_of(rows, seed), Variable(None, None, "X", "kernel")
    resolution = min(size // 4, differences.MOST_DIRECTIONS)
    views = differences.default_views(rows, pilot, variable, resolution)
    rungs = [differences.rung_of(kernel, pilot, None, seed) for kernel in views.ladder]
    columns = views.own_columns.tolist()
    looks = [Look(view.kind, views.words(k), columns[k]) for k, view in enumerate(views.each)]
    return views, (on_rows(block, rows) for block in packed(views.blocks(rungs))), looks


def _changes(views: Views, rows: Sample, size: int) -> Changes:
    """From the other rows to the first so many."""
    contrast = np.where(np.arange(len(rows)) < size, 1 / size, -1 / (len(rows) - size))
    adding = summing(np.zeros(len(rows), dtype=int), contrast)
    moved = _sums(on_rows(views.of_columns(), rows), adding)
    return Changes(*(each[0] for each in views.margins.changes(moved, rows)))


def share_of_signs(size: int, draws: int) -> float:
    """The prior weight of Stein features under signs, which is more powerful than trading places.

    They need Stein's identity, which fails at a jump or an undeclared bound. The distribution's own
    `draws` show such a fault sooner than the rows do, as long as they are several times as many.
    """
    share = np.clip(1 - (_DRAWS_TO_CHECK * size / draws) ** 2, 0, _OF_SIGNS)
    return float(share) * (size >= _FEWEST_FOR_SIGNS)


def _evidence(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return log_average(deflated(scores.copy()), weights)


def _passes(draws: Scored, null: Null) -> bool:
    found = by_signs(draws, Design.plain(len(draws.rows)), 0, null._replace(permutations=199))
    evidence = _evidence(found.scores, found.weights)
    return bool(pvalues(evidence, evidence[0]) > _FAILED)


def by_samples(rows: Sample, size: int, scored: Scored | None, null: Null) -> Found:
    """The first `size` of the rows are tested, and the rest are the distribution's own draws.

    `scored` has the same, and then any spare draws on which to check the test by signs.
    """
    sample, generator = 1 * (np.arange(len(rows)) >= size), null.generator()
    units, placement = units_of(Design.plain(len(rows)), sample, generator)
    adding = summing(placement.unit + 1, count=placement.units + 1)[1:]
    contrast = Relabelling(units.design, units.sample, null)
    views, blocks, looks = _default_views(rows, size, null.seed)
    scores, weights = (
        np.zeros((len(views), contrast.arrangements)),
        differences.view_weights(views, size),
    )
    for block in blocks:
        scores[block.views] = contrast.of_features(block, _sums(block, adding))
    spare = np.arange(len(rows), len(scored.rows) if scored else 0)
    if scored and len(spare) and _passes(scored.take(spare), null):
        signed = by_signs(scored.take(np.arange(size)), Design.plain(size), 0, null)
        # As observed, both kinds of view see the same rows. So their nulls must rise together too.
        ranks = _evidence(scores, weights)[1:].argsort().argsort()
        order = 1 + _evidence(signed.scores, signed.weights)[1:].argsort()[ranks]
        scores, share = (
            np.vstack([scores, signed.scores[:, np.r_[0, order]]]),
            share_of_signs(size, len(spare)),
        )
        looks += [look.by_score(scored.rows.names == rows.names) for look in signed.looks]
        weights = np.append((1 - share) * weights, share * signed.weights)
    elif scored:
        scored = scored.take(np.arange(len(rows)))
        stein, added = Stein.of(scored.free, scored.scores, scored.rows.names), []
        for own, block in stein.views(None, generator):
            added += own
            scores = np.vstack([scores, contrast.of_features(block, _sums(block, adding))])
        looks, weights = looks + added, np.append(weights, _stein_weights(added)) / 2
    bars = []
    for j in range(len(rows.columns)):
        bar, labels = bars_of(rows, j)
        observed, expected = (
            np.bincount(own, minlength=len(labels)) / len(own) for own in np.split(bar, [size])
        )
        band = betaincinv(size * expected + 0.5, size * (1 - expected) + 0.5, _BAND[:, None])
        bars.append(Bars(tuple(labels), observed, expected, band))
    words = f"the rows among {len(rows) - size:,} of the model's own"
    return Found(scores, looks, weights, _changes(views, rows, size), tuple(bars), False, words)


def by_replicates(rows: Sample, sizes: np.ndarray, seed: int) -> Found:
    """The rows are those of the tested table and then of each replicate, with these `sizes`.

    Each feature's noise is its variance between whole tables, which share more than their rows.
    """
    table, count = np.repeat(np.arange(len(sizes)), sizes), len(sizes)
    views, blocks, looks = _default_views(rows, sizes[0], seed)
    scores, averaging = np.zeros((len(views), count)), summing(table, 1 / sizes[table])
    for block in blocks:
        scores[block.views] = _among_tables(block, _sums(block, averaging))
    shaped = [j for j, column in enumerate(rows.columns) if column.is_numeric]
    scores = np.vstack([scores, *(_of_shape(rows.values[:, j], table) for j in shaped)])
    looks += [Look("shape", f"the spread and shape of column {rows.names[j]!r}", j) for j in shaped]
    weights = np.append(
        differences.view_weights(views, sizes[0]),
        np.full(len(shaped), _OF_SHAPES / max(len(shaped), 1)),
    )
    bars = []
    for j in range(len(rows.columns)):
        bar, labels = bars_of(rows, j)
        shares = (averaging @ summing(bar, count=len(labels)).T).toarray()
        band = np.quantile(shares[1:], _BAND, axis=0)
        bars.append(Bars(tuple(labels), shares[0], shares[1:].mean(axis=0), band))
    changes, words = _changes(views, rows, sizes[0]), "the model's tables"
    return Found(scores, looks, weights / weights.sum(), changes, tuple(bars), False, words)


def _among_tables(block: Block, means: np.ndarray) -> np.ndarray:
    """The views' log Bayes factors, from each table's mean features."""
    squares = (means - means.mean(axis=0)) ** 2
    # What rounding leaves of a column that all tables share must not pass for a difference.
    squares /= np.maximum(squares.mean(axis=0), 1e-16)
    return Prior.of(block.directions, block.variances, block.width, SIGNALS).log_factors(squares.T)


def _of_shape(values: np.ndarray, table: np.ndarray) -> np.ndarray:
    """The same for a column in each table's own units.

    Where tables differ much in level, a wider one would lie in the midst of their mean features.
    """
    is_known = ~np.isnan(values)
    count, values, table = table[-1] + 1, values[is_known], table[is_known]
    averaging = summing(table, 1 / np.bincount(table)[table], count)
    values = values - (averaging @ values)[table]
    variances = averaging @ values**2
    variances += 1e-9 * variances.mean() + 1e-300
    shapes = normal_table()[0][nearest_cells(values / np.sqrt(variances)[table])]
    means = np.column_stack([np.log(variances), averaging @ shapes])
    return _among_tables(Block.single(0, np.ones(means.shape[1]), np.asarray), means)
