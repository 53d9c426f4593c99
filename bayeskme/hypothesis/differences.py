"""Tests of samples by Bayes factors: every view's, for the labels, in every arrangement."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bayeskme.compute import blas
from bayeskme.compute.limits import check_features
from bayeskme.data.sample import Sample
from bayeskme.data.sources import Survey
from bayeskme.evidence.bins import Bins, Dealer, Placement, Units, units_of
from bayeskme.evidence.design import Design, centred, chunks, numbered, summing
from bayeskme.evidence.joint import Relations
from bayeskme.evidence.labels import Redealing, Redealt, Relabelling
from bayeskme.evidence.ladder import Components, fitted_kernel, ladder_of
from bayeskme.evidence.margins import Changes, Margins
from bayeskme.evidence.null import Null
from bayeskme.evidence.products import Flipping
from bayeskme.evidence.views import Block, Views, packed, pilot_of
from bayeskme.gram.matrices import bind
from bayeskme.gram.nystrom import Nystrom
from bayeskme.hypothesis import between, dependence
from bayeskme.hypothesis.findings import Findings
from bayeskme.hypothesis.reading import Samples
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.variable import Variable
from bayeskme.report.progress import Advance, share_bar

DEFAULT_RANK = 256

# The prior weights of the views. A narrower rung needs rows to see anything, and earns its weight
# with them. `benchmarks/power.py` measures what each kind is worth.
_OF_MEDIAN, _OF_WIDE = 0.1, 1.2
_OF_NARROWER_PER_ROW, _MOST_OF_NARROWER = 1 / 400, 2.5
_OF_KINDS = {"values": 0.3, "residual": 0.3, "spread": 0.15, "pair": 0.5}

_DIRECTIONS_PER_ROW = 3  # A kernel with more than this is all but the identity.
_MOST_ROWS_EXACT, _MOST_UNITS_EXACT = 4096, 1100
# Where single directions are weighed, a kernel has at most so many, of at least this variance.
MOST_DIRECTIONS, _LEAST_VARIANCE = 48, 1 / 200
_MANY_SAMPLES = 16

# From some rows and their units to the units' sums of some features.
Summer = Callable[[Sample, Placement], np.ndarray]


class Placed(NamedTuple):
    """The units that trade labels. `sums` gives what each of some functions makes of their rows."""

    units: Units
    sums: Callable[[Sequence[Summer]], Iterable[np.ndarray]]

    @classmethod
    def in_memory(cls, samples: Samples, null: Null, **binning: int) -> "Placed":
        units, placement = units_of(samples.design, samples.sample, null.generator(), **binning)
        rows, placement = samples.rows.take(used := placement.used), placement.take(used)
        return cls(units, lambda summers: (summer(rows, placement) for summer in summers))

    @classmethod
    def in_parts(cls, survey: Survey, null: Null) -> "Placed":
        """For rows on a cluster, in one pass after the survey's. Only sums leave the workers."""
        sizes = np.array([sum(parts.values()) for parts in survey.sizes])
        bins = Bins.of(sizes)
        mass = np.full(bins.counts.sum(), float(bins.size))

        def sums(summers: Sequence[Summer]) -> list[np.ndarray]:
            found = []
            for side, (source, lengths) in enumerate(
                zip(survey.sources, survey.sizes, strict=True)
            ):
                room = np.full(bins.counts[side], bins.size)
                dealer = Dealer.of(room, lengths, [null.seed, 8, side])
                found.append(source.fold(partial(_part_sums, summers, dealer), quietly=True))
            # One row shows how wide each function's sums are.
            one_row = survey.pilot.take([0]), Placement(np.zeros(1, dtype=int), 1)
            ends = np.cumsum([summer(*one_row).shape[1] for summer in summers])
            return np.split(np.vstack(found), ends[:-1], axis=1)

        return cls(bins.units(Design.plain(1), mass, mass.sum() / sizes.sum()), sums)


def _part_sums(
    summers: Sequence[Summer], dealer: Dealer, rows: Sample, weights: np.ndarray, number: int
) -> np.ndarray | float:
    placement = dealer.placement(number)
    if not len(used := placement.used):
        return 0.0
    return np.hstack([summer(rows.take(used), placement.take(used)) for summer in summers])


def kernel_sums(features: Nystrom, rows: Sample, placement: Placement) -> np.ndarray:
    """Kernel values are summed before they are whitened, so no row's features are ever made."""
    check_features(placement.units, features.rank)
    totals = bind(features.kernel, rows).values(features.landmarks.values, placement.matrix())
    return totals.T @ features.whitening


def _block_sums(block: Block, rows: Sample, placement: Placement) -> np.ndarray:
    sums = np.zeros((placement.units, block.width))
    for chunk in chunks(len(rows), 8 * block.width):
        sums += placement.take(chunk).matrix().T @ block.features(rows.take(chunk))
    return sums


def _gram_of_units(kernel: Kernel, rows: Sample, placement: Placement) -> np.ndarray:
    return bind(kernel, rows).inner(placement.matrix())


class _Scores(NamedTuple):
    """Each view's log Bayes factors, (views, T), its unbiased MMD², and what a rank `missed`."""

    scores: np.ndarray
    unbiased: np.ndarray
    missed: np.ndarray
    advance: Advance

    @classmethod
    def empty(cls, views: Views, arrangements: int, null: Null, advance: Advance) -> "_Scores":
        null.check(len(views))
        unbiased, missed = np.zeros((2, len(views)))
        return cls(np.zeros((len(views), arrangements)), unbiased, missed, advance)

    def add(self, block: Block, scores: np.ndarray, of_features: np.ndarray) -> None:
        self.scores[block.views] = scores
        self.unbiased[block.views] = [of_features[own].sum() for own in block.directions]
        self.advance(len(block.views) / len(self.scores))


def default_views(rows: Sample, pilot: Sample, variable: Variable, resolution: int) -> Views:
    """`resolution` is the most directions that the rows, or the features, can tell apart."""
    ladder = ladder_of(fitted_kernel(variable, pilot), pilot, _DIRECTIONS_PER_ROW * resolution)
    margins = Margins.of(rows)
    return Views(ladder, margins, Relations.of(margins, pilot), rows.missing)


def differences(
    samples: Samples, rank: int | None, null: Null, variable: Variable
) -> tuple[Views, Findings]:
    """The default test, for rows in memory. `variable` names the arguments, for messages."""
    rows, pilot = samples.rows, pilot_of(samples.rows, null.seed)
    if not trade_labels(samples):
        views = default_views(
            rows, pilot, variable, min(samples.design.units // 4, MOST_DIRECTIONS)
        )
        return views, by_directions(samples, views, rank, null)
    placed = Placed.in_memory(samples, null)
    if len(rows) > _MOST_ROWS_EXACT or len(placed.units.sample) > _MOST_UNITS_EXACT:
        rank = rank or (DEFAULT_RANK if len(samples.sizes) <= _MANY_SAMPLES else MOST_DIRECTIONS)
    views = default_views(rows, pilot, variable, min(len(rows), rank or len(rows)))
    return views, _by_units(placed, views, pilot, rank, null)


def differences_in_parts(survey: Survey, rank: int, null: Null) -> tuple[Views, Findings]:
    pilot = pilot_of(survey.pilot, null.seed)
    views = default_views(survey.pilot, pilot, Variable(None, None, "X", "kernel"), rank)
    return views, _by_units(Placed.in_parts(survey, null), views, pilot, rank, null)


def differences_by_column(
    samples: Samples, null: Null, kernels: tuple[Kernel, ...] = ()
) -> tuple[Views, Findings]:
    """The same with the views of single columns alone, and any `kernels`."""
    views = Views(kernels, Margins.of(samples.rows), None, samples.rows.missing)
    if not trade_labels(samples):
        return views, by_directions(samples, views, None, null)
    pilot, rank = pilot_of(samples.rows, null.seed), DEFAULT_RANK * bool(kernels) or None
    return views, _by_units(Placed.in_memory(samples, null), views, pilot, rank, null)


def trade_labels(samples: Samples) -> bool:
    """Whether whole units can simply change sample."""
    return samples.design.is_exchangeable and samples.design.nests_in(samples.sample)


def _by_units(
    placed: Placed, views: Views, pilot: Sample, rank: int | None, null: Null
) -> Findings:
    """For exchangeable units, of which only the sums of features are needed."""
    sample, mass, design = placed.units
    contrast = Relabelling(design, sample, null)
    maps = [Nystrom.from_rows(k, pilot, rank, null.seed) for k in views.ladder] if rank else []
    rungs = [Block.single(k, np.ones(each.rank), each.features) for k, each in enumerate(maps)]
    blocks, summers = list(views.blocks()), [partial(kernel_sums, each) for each in maps]
    summers += [partial(_gram_of_units, kernel) for kernel in views.ladder if not maps]
    sums = iter(placed.sums(summers + [partial(_block_sums, block) for block in blocks]))
    of_columns = []
    with share_bar(null.title, null.progress) as advance, blas.one_thread():
        found = _Scores.empty(views, contrast.arrangements, null, advance)
        found.missed[: len(maps)] = [each.missed for each in maps]
        for rung, gram in zip(range(0 if maps else len(views.ladder)), sums, strict=False):
            unbiased = np.array([between.of_gram(sample, mass, gram)])
            found.add(Block.single(rung, unbiased, np.asarray), contrast.of_gram(gram), unbiased)
        for block, own in zip(rungs + blocks, sums, strict=True):
            found.add(
                block, contrast.of_features(block, own), between.of_features(sample, mass, own)
            )
            if views.kinds[block.views[0]] == "values":
                of_columns.append(shifts(own / mass[:, None], mass, sample, design.stratum))
    changes = changes_of(views.margins, np.hstack(of_columns), pilot, sample)
    return _findings(views, found, int(mass.sum()), contrast.exact, design.words, changes)


def by_directions(
    samples: Samples, views: Views, rank: int | None, null: Null, *, ladder_alone: bool = False
) -> Findings:
    """For units that are not exchangeable. Each direction of each view then has its own noise."""
    rows, design, pilot = samples.rows, samples.design, pilot_of(samples.rows, null.seed)
    with share_bar(null.title, null.progress) as advance, blas.one_thread():
        rungs = [rung_of(kernel, pilot, rank, null.seed) for kernel in views.ladder]
        blocks = list(views.blocks(rungs))[: len(rungs) if ladder_alone else None]
        blocks = [dependence.on_rows(block, rows) for block in packed(blocks)]
        columns = dependence.on_rows(views.of_columns(), rows)
        if not design.nests_in(samples.sample):
            scorer = _within_clusters(samples, columns, null)
        elif design.weights is not None:
            scorer = weighted(design, samples.sample, covariates_of(rows, views, rungs), null)
        else:
            scorer = _unequal_clusters(samples, columns, null)
        found = _Scores.empty(views, scorer.arrangements, null, advance)
        found.missed[: len(rungs)] = [each.missed for each in rungs]
        bins = _bins_of_samples(samples)
        for block in blocks:
            unbiased = between.of_features(bins.sample, bins.mass, bins.sums(block))
            found.add(block, scorer.scores(block), unbiased)
    means = bins.sums(columns) / bins.mass[:, None]
    moved = shifts(means, bins.mass, bins.sample, bins.stratum)
    changes = changes_of(views.margins, moved, pilot, bins.sample)
    return _findings(views, found, design.units, scorer.exact, scorer.words, changes)


def rung_of(kernel: Kernel, pilot: Sample, rank: int | None, seed: int) -> Components:
    """The directions of a kernel that are weighed singly."""
    sizes = rank or 2 * MOST_DIRECTIONS, rank or MOST_DIRECTIONS
    return Components.of(bind(kernel, pilot).centred(), *sizes, _LEAST_VARIANCE, seed)


def view_weights(views: Views, rows: int) -> np.ndarray:
    narrower = min(_OF_NARROWER_PER_ROW * rows, _MOST_OF_NARROWER)
    return views.weights(_OF_KINDS, [_OF_MEDIAN, _OF_WIDE, narrower])


class Scorer(NamedTuple):
    """`scores` gives a block's log Bayes factors under one null, which `words` describes."""

    scores: Callable[[Block], np.ndarray]
    arrangements: int
    exact: bool
    words: str


def _unequal_clusters(samples: Samples, columns: Block, null: Null) -> Scorer:
    """Each cluster's mean is weighted by its precision, and its standardised residual is moved."""
    design = samples.design
    sample, of_clusters = samples.sample[design.first_rows], design.of_units(design.stratum)
    units, placement = units_of(of_clusters, sample, null.generator())
    factors = design.unit_moments(columns.features, columns.width).equalised()[1]
    scale = np.sqrt(np.mean(factors**2, axis=1)) if columns.width else None
    # A bin of many clusters is about as precise as any other.
    contrast = Relabelling(
        units.design, units.sample, null, scale if units.mass.max() == 1 else None
    )
    used = placement.used

    def scores(block: Block) -> np.ndarray:
        residuals = design.unit_moments(block.features, block.width).equalised()[0]
        return contrast.of_features(block, placement.take(used).matrix().T @ residuals[used])

    words = f"{units.design.words}, each weighted by its precision"
    return Scorer(scores, contrast.arrangements, contrast.exact, words)


def covariates_of(rows: Sample, views: Views, rungs: Sequence[Components] = ()) -> Block:
    """What a weight may depend on: the columns, and the widest kernel on all of them."""
    blocks = [Block.single(0, rung.variances, rung.features) for rung in rungs[1:2] or rungs]
    columns, leading = views.of_columns(), views.margins.leading
    if columns.width > 256:
        columns = Block.single(0, leading, lambda rows: views.margins.features(rows)[:, leading])
    return dependence.on_rows(Block.joined([columns, *blocks]), rows)


def weighted(
    design: Design,
    sample: np.ndarray,
    covariates: Block,
    null: Null,
    known: np.ndarray | None = None,
) -> Scorer:
    """For weighted units, each within one sample. The weights may depend on the `covariates`.

    `known` has a further factor for each row in each sample.
    """

    def of_units(block: Block) -> Block:
        if design.moves_rows:
            return block._replace(features=lambda units: block.features(design.first_rows[units]))
        return block._replace(
            features=design.unit_moments(block.features, block.width).means.__getitem__
        )

    sample, weights = sample[design.first_rows], np.bincount(design.unit, design.weights)
    null.count_splits(design, sample)
    of_unit = summing(design.unit, design.weights / weights[design.unit])
    dealing = Redealing(
        design.stratum,
        sample,
        weights,
        of_units(covariates).features,
        null.generator(),
        design.unit_sizes,
        1.0 if known is None else of_unit @ known,
    )
    contrast = Redealt(dealing, null)
    words = f"{design.words}, dealt out again by their weights"
    return Scorer(
        lambda block: contrast.of_features(of_units(block)), null.arrangements, False, words
    )


def _within_clusters(samples: Samples, columns: Block, null: Null) -> Scorer:
    """Clusters with rows in several samples have no one label, so their terms change sign."""
    labels = label_block(samples.sample)
    crossing = Flipping(dependence.weighing_clusters(balanced(samples), columns, labels), null)

    def scores(block: Block) -> np.ndarray:
        tested = np.column_stack([block.views, np.zeros(len(block.views), dtype=int)])
        return dependence.scored([block], [labels], tested, crossing).scores

    return Scorer(scores, crossing.arrangements, False, crossing.words)


def label_block(sample: np.ndarray) -> Block:
    """Which sample a row is in, as one view. Of two samples, the second says all."""
    marked = np.arange(sample.max() + 1)[int(sample.max() == 1) :]
    return Block.single(0, np.ones(len(marked)), lambda rows: 1.0 * (sample[rows, None] == marked))


def balanced(samples: Samples) -> Design:
    """The design, with each sample's weights summing to its effective number of rows."""
    design, sample = samples.design, samples.sample
    if design.weights is None:
        return design
    return replace(design, weights=design.weights / np.bincount(sample, design.weights**2)[sample])


class _SampleBins(NamedTuple):
    """Each row's `bin` and weight, and each bin's `mass`, `sample` and `stratum`."""

    bin: np.ndarray
    weights: np.ndarray
    mass: np.ndarray
    sample: np.ndarray
    stratum: np.ndarray

    def sums(self, block: Block) -> np.ndarray:
        return sum(self._sums(block), np.zeros((len(self.mass), block.width)))

    def _sums(self, block: Block) -> Iterator[np.ndarray]:
        for rows in chunks(len(self.bin), block.width):
            yield summing(self.bin[rows], self.weights[rows], len(self.mass)) @ block.features(rows)


def _bins_of_samples(samples: Samples) -> _SampleBins:
    """Whole units of one sample and stratum, joined where they are thousands."""
    design = balanced(samples)
    own = numbered(design.row_stratum, samples.sample, design.unit % _MOST_ROWS_EXACT)
    first, weights = np.unique(own, return_index=True)[1], design.row_weights
    return _SampleBins(
        own, weights, np.bincount(own, weights), samples.sample[first], design.row_stratum[first]
    )


def shifts(
    means: np.ndarray, mass: np.ndarray, sample: np.ndarray, stratum: np.ndarray
) -> np.ndarray:
    """Each sample's mean features less the others', (samples, r), within strata."""
    cell = numbered(stratum, sample)
    share = np.bincount(cell, mass)[cell] / np.bincount(stratum, mass)[stratum]
    information = np.maximum(np.bincount(sample, mass * (1 - share)), 1e-12)
    return summing(sample, mass) @ centred(means, stratum, mass) / information[:, None]


def changes_of(margins: Margins, moved: np.ndarray, rows: Sample, sample: np.ndarray) -> Changes:
    """From X to Y. Of several samples, each column has the clearest change of any from the rest."""
    if len(moved) <= 2:
        return Changes(*(each[0] for each in margins.changes(moved[-1:], rows)))
    words, sizes = margins.changes(moved, rows)
    clearest = np.argmax(sizes * np.sqrt(np.bincount(sample))[:, None, None], axis=0)[None]
    return Changes(*(np.take_along_axis(each, clearest, axis=0)[0] for each in (words, sizes)))


def _findings(
    views: Views, found: _Scores, rows: int, exact: bool, words: str, changes: Changes
) -> Findings:
    weights = view_weights(views, rows)
    return Findings.averaged(
        found.scores, found.unbiased, weights, found.missed, exact, words, (changes,)
    )
