"""Tests with the user's kernels.

Where the design is exchangeable, a kernel's statistic is its unbiased MMD² or HSIC. Elsewhere each
direction needs its own noise, so it is the kernel's Bayes factor.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayeskme.compute import limits
from bayeskme.data.sample import Sample
from bayeskme.data.sources import Survey
from bayeskme.errors import InputError, collect_warnings, warn
from bayeskme.evidence.design import centred, chunks
from bayeskme.evidence.ladder import fitted_kernel, ladder_of
from bayeskme.evidence.margins import Margins
from bayeskme.evidence.null import Null
from bayeskme.evidence.products import Crossing, crossing_of
from bayeskme.evidence.pvalues import tied
from bayeskme.evidence.views import Views, pilot_of
from bayeskme.gram import costs
from bayeskme.gram.matrices import bind
from bayeskme.gram.nystrom import Nystrom
from bayeskme.hypothesis import between, dependence, differences, permuted
from bayeskme.hypothesis.differences import Placed
from bayeskme.hypothesis.findings import Findings
from bayeskme.hypothesis.reading import PairedRows, Samples
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.evaluation_options import kernel_work
from bayeskme.kernels.variable import Variable
from bayeskme.report.progress import share_bar

Kernels = tuple[Kernel, ...]

_DEFAULT_BANDWIDTHS = 4
_TIE = 1e-10  # Statistics that agree to this share of their scale differ only by rounding.


def fitted_kernels(variable: Variable, kernels: list[Any], rows: Sample) -> Kernels:
    """The kernels given, or else the default one at a few bandwidths."""
    if kernels[0] is None:
        return ladder_of(fitted_kernel(variable, rows), pilot_of(rows, 0), len(rows))[
            :_DEFAULT_BANDWIDTHS
        ]
    found, complaints = [], []
    for given in kernels:
        with collect_warnings() as messages:
            found.append(fitted_kernel(variable._replace(kernel=given), rows))
        complaints.append(messages)
    # A list is meant to reach past the useful bandwidths, so one that sees the data is enough.
    for message in complaints[0] if all(complaints) else []:
        warn(message)
    return tuple(found)


def compare_samples(
    samples: Samples, given: list[Any], variable: Variable, rank: int | None, null: Null
) -> tuple[Kernels, Findings]:
    """For rows in memory. `variable` has the names of the arguments, for messages."""
    rows, design, count = samples.rows, samples.design, len(samples.sizes)
    if rank is None and differences.trade_labels(samples):
        passes = len(given) * (1 if count == 2 else count)
        _check_terms(len(rows), passes, null, limits.MOST_PAIRS_RELABELLED)
    kernels = fitted_kernels(variable, given, rows)
    if not differences.trade_labels(samples):
        views = Views(kernels, Margins.of(rows))
        found = differences.by_directions(samples, views, rank, null, ladder_alone=True)
        return kernels, found.of_first(len(kernels))
    if rank is not None:
        return kernels, _of_features(Placed.in_memory(samples, null), kernels, rows, rank, null)
    grams, sample = [bind(kernel, rows).centred() for kernel in kernels], samples.sample
    if count == 2:
        # The smaller sample is marked. The other's sum comes by subtraction, and that loses the
        # fewest digits if it is the larger sum.
        sample = sample == (1 if samples.sizes[1] < samples.sizes[0] else 0)
    splits, exact = null.splits(design, sample)
    with share_bar(null.title, null.progress) as advance:
        statistics = permuted.mmd_squared if count == 2 else permuted.mmd_of_samples
        values = statistics(grams, splits[:, design.unit], advance)
    return kernels, Findings.of_given(values, values[:, 0], 0.0, exact, design.words)


def compare_parts(
    survey: Survey, given: list[Any], rank: int, null: Null
) -> tuple[Kernels, Findings]:
    """At low rank, for exchangeable rows on a cluster."""
    kernels = fitted_kernels(Variable(None, None, "X", "kernel"), given, survey.pilot)
    return kernels, _of_features(Placed.in_parts(survey, null), kernels, survey.pilot, rank, null)


def _of_features(placed: Placed, kernels: Kernels, rows: Sample, rank: int, null: Null) -> Findings:
    """The landmarks come from the pooled rows, so the level stays exact."""
    (sample, mass, design), maps = placed.units, _feature_maps(kernels, rows, rank, null.seed)
    (labels, exact), values = null.splits(design, sample), []
    with kernel_work(null.title, null.progress):
        for raw in placed.sums([partial(differences.kernel_sums, each) for each in maps]):
            sums = between.about_mean(raw, mass)
            squares = np.sum(sums**2, axis=1)
            found = between.arranged(
                labels, mass, partial(_pair_sums, sums, squares), -squares.sum()
            )
            values.append(
                tied(found, _TIE * (squares.sum() + _TIE * np.vdot(raw, raw)) / mass.sum() ** 2)
            )
    missed, table = np.array([each.missed for each in maps]), np.array(values)
    return Findings.of_given(table, table[:, 0], missed, exact, design.words)


def _pair_sums(sums: np.ndarray, squares: np.ndarray, marks: np.ndarray) -> np.ndarray:
    return np.sum((sums.T @ marks) ** 2, axis=0) - squares @ marks


def relate_pairs(
    pairs: PairedRows, given_x: list[Any], given_y: list[Any], rank: int | None, null: Null
) -> tuple[Kernels, Kernels, Findings]:
    x, y, design = pairs.x, pairs.y, pairs.design
    if rank is not None and design.is_exchangeable:
        most = max(_DEFAULT_BANDWIDTHS, len(given_x), len(given_y))
        expected = costs.of_reordering(len(x), rank, most, null.arrangements)
        rank = None if expected.favour_exact(*given_x, *given_y) else rank
    if rank is None and design.is_exchangeable:
        _check_terms(len(x), max(len(given_x), len(given_y)), null, limits.MOST_PAIRS_REORDERED)
    kernels_x = fitted_kernels(Variable(None, None, "X", "kernel_x"), given_x, x)
    kernels_y = fitted_kernels(Variable(None, None, "Y", "kernel_y"), given_y, y)
    if not design.is_exchangeable:
        first = dependence.Side.of(x, "X", rank, null.seed, kernels_x, ladder_alone=True)
        second = dependence.Side.of(y, "Y", rank, null.seed, kernels_y, ladder_alone=True)
        found = dependence.in_memory(pairs, first, second, null)[1]
        return kernels_x, kernels_y, found.of_first(len(found.scores))
    missed: Any = 0.0
    with share_bar(null.title, null.progress) as advance:
        if rank is None:
            partners, exact = null.pairings(design)
            grams_x, grams_y = (
                [bind(k, z).centred() for k in own] for z, own in ((x, kernels_x), (y, kernels_y))
            )
            # Either may move. The one that does is held whole, so the one that is smaller moves.
            if permuted.entries_held(grams_x) < permuted.entries_held(grams_y):
                values = permuted.hsic(grams_y, grams_x, partners, advance).swapaxes(0, 1)
            else:
                values = permuted.hsic(grams_x, grams_y, partners, advance)
            values, words = values.reshape(-1, len(partners)), design.words
        else:
            maps_x, maps_y = (
                _feature_maps(*own, rank, null.seed) for own in ((kernels_x, x), (kernels_y, y))
            )
            limits.check_features(len(x), rank)
            crossing, each, pooled = crossing_of(design, null), [], np.zeros(len(x), dtype=int)
            for a in maps_x:
                features = centred(a.features(x), pooled)
                for b in maps_y:
                    each.append(_hsic(features, centred(b.features(y), pooled), crossing))
                    advance(1 / (len(maps_x) * len(maps_y)))
            values, exact, words = np.array(each), crossing.exact, crossing.words
            missed = np.array([max(a.missed, b.missed) for a in maps_x for b in maps_y])
    return kernels_x, kernels_y, Findings.of_given(values, values[:, 0], missed, exact, words)


def _hsic(x: np.ndarray, y: np.ndarray, crossing: Crossing) -> np.ndarray:
    """`dependence.unbiased_hsic` of centred features, in every arrangement."""
    n, squares = len(x), np.zeros(crossing.arrangements)
    if not (x.any() and y.any()):
        return squares
    f, g = (np.einsum("ij,ij->i", z, z)[:, None] for z in (x, y))
    for part in chunks(x.shape[1], 64 * y.shape[1], least=1):
        own = x[:, part]
        sums = crossing(own.__getitem__, y.__getitem__).sums
        between_strata = (own.T @ y).ravel() - sums(slice(1))
        for some in chunks(len(squares), 8 * own.shape[1] * y.shape[1], least=1):
            found = sums(some) + between_strata
            squares[some] += np.einsum("ij,ij->i", found, found)
    moved = crossing(f.__getitem__, g.__getitem__).sums(slice(None))[:, 0]
    diagonal, grand = moved - moved[0] + np.vdot(f, g), f.sum() * g.sum() / ((n - 1) * (n - 2))
    return tied((squares - diagonal * n / (n - 2) + grand) / (n * (n - 3)), _TIE * grand / n)


def _check_terms(rows: int, passes: int, null: Null, limit: int) -> None:
    """Refuse at once what exact sums could not finish in so many passes over the matrix."""
    if rows**2 * passes * null.arrangements > limit:
        raise InputError(
            f"X is too large for a given kernel: the test would sum {rows:,} × {rows:,} kernel "
            f"values {passes * null.arrangements:,} times, and the limit is {limit:,} terms. "
            "Pass rank=256, or give no kernel: the default test takes any number of rows."
        )
    null.check(rows)


def kept_samples(samples: Samples, kernels: Kernels) -> Samples | None:
    """What `by_column` needs: the columns that the kernels read, if they can be ranked."""
    rows = columns_ranked(samples.rows, kernels)
    return None if rows is None else replace(samples, rows=rows)


def kept_pairs(pairs: PairedRows, kernels_x: Kernels, kernels_y: Kernels) -> PairedRows | None:
    x, y = columns_ranked(pairs.x, kernels_x), columns_ranked(pairs.y, kernels_y)
    return None if x is None or y is None else replace(pairs, x=x, y=y)


def columns_ranked(rows: Sample, kernels: Kernels) -> Sample | None:
    """The columns that the kernels read, unless any is of objects or indices."""
    leaves = [(k, leaf) for k in kernels for leaf in k.leaves if leaf.reads != "nothing"]
    read = sorted({j for kernel, leaf in leaves for j in kernel.positions(leaf, rows)})
    has_objects = any(rows.columns[j].kind == "object" for j in read)
    if not read or has_objects or any(leaf.reads == "indices" for _, leaf in leaves):
        return None
    if len(read) == len(rows.columns):
        return rows
    return Sample(rows.values[:, read], tuple(rows.columns[j] for j in read), "frame")


def _feature_maps(kernels: Sequence[Kernel], rows: Sample, rank: int, seed: int) -> list[Nystrom]:
    return [Nystrom.from_rows(bind(k, rows).centred().kernel, rows, rank, seed) for k in kernels]
