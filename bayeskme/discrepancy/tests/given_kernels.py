"""Tests with the user's kernels, whose statistic is the unbiased MMD² or HSIC."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bayeskme.data.sample import Sample
from bayeskme.data.sources import Survey
from bayeskme.discrepancy.arguments import tested_kernels
from bayeskme.discrepancy.samples import PairedRows, Samples
from bayeskme.discrepancy.tests import shuffling
from bayeskme.discrepancy.tests.findings import Findings
from bayeskme.discrepancy.tests.shuffling import Permuted, Shuffles
from bayeskme.discrepancy.tests.weighted import flipped_hsic
from bayeskme.estimators.sketching import survey_for
from bayeskme.gram import costs
from bayeskme.gram.matrices import LowRankGram, bind
from bayeskme.gram.nystrom import Nystrom
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.variable import Variable

Kernels = tuple[Kernel, ...]

_DEFAULT_BANDWIDTHS = 4


def compare_samples(
    samples: Samples, given: list[Any], variable: Variable, rank: int | None, shuffles: Shuffles
) -> tuple[Kernels, Findings]:
    """For rows in memory. `variable` has the names of the arguments, for messages."""
    rows = samples.rows
    is_plain = len(samples.sizes) == 2 and samples.weights is None
    if rank is not None and is_plain and not samples.design.is_restricted:
        survey = survey_for({"X": samples.x, "Y": samples.y}, given[0], rank, shuffles.seed)
        return compare_parts(survey, given, rank, shuffles)
    if rank is None:
        shuffling.check_exact_mmd(len(rows), len(given), shuffles)
    kernels = tested_kernels(variable, given, rows)
    if rank is None:
        found = shuffling.permuted_mmd([bind(k, rows) for k in kernels], samples, shuffles)
        return kernels, _findings(found, [])
    maps = _feature_maps(kernels, rows, rank, shuffles.seed)
    found = shuffling.permuted_mmd_of_features(maps, samples, shuffles)
    return kernels, _findings(found, [each.missed for each in maps])


def compare_parts(
    survey: Survey, given: list[Any], rank: int, shuffles: Shuffles
) -> tuple[Kernels, Findings]:
    """At low rank, for exchangeable rows that may be on a cluster."""
    pilot = survey.pilot
    kernels = tested_kernels(Variable(None, None, "X", "kernel"), given, pilot)
    maps = [Nystrom.of(_centred(k, pilot), pilot, rank, shuffles.seed) for k in kernels]
    found = shuffling.permuted_mmd_in_bins(maps, survey, shuffles)
    return kernels, _findings(found, [each.missed for each in maps])


def relate_pairs(
    pairs: PairedRows, given_x: list[Any], given_y: list[Any], rank: int | None, shuffles: Shuffles
) -> tuple[Kernels, Kernels, Findings]:
    """A variable that is given no kernel gets the default one at four bandwidths."""
    x, y = pairs.x, pairs.y
    if rank is not None and pairs.weights is None:
        most = max(_DEFAULT_BANDWIDTHS, len(given_x), len(given_y))
        in_bins = not pairs.design.is_restricted
        expected = costs.of_reordering(len(x), rank, most, shuffles.arrangements, in_bins=in_bins)
        rank = None if expected.favour_exact(*given_x, *given_y) else rank
    if rank is None and pairs.weights is None:
        shuffling.check_exact_hsic(len(x), 1, shuffles)
    kernels_x = tested_kernels(Variable(None, None, "X", "kernel_x"), given_x, x)
    kernels_y = tested_kernels(Variable(None, None, "Y", "kernel_y"), given_y, y)
    missed = []
    if rank is None:
        grams_x = [bind(kernel, x).centred() for kernel in kernels_x]
        grams_y = [bind(kernel, y).centred() for kernel in kernels_y]
        rearranged = shuffling.permuted_hsic if pairs.weights is None else flipped_hsic
        found = rearranged(grams_x, grams_y, pairs, shuffles)
    else:
        maps_x = _feature_maps(kernels_x, x, rank, shuffles.seed)
        maps_y = _feature_maps(kernels_y, y, rank, shuffles.seed)
        missed = [max(a.missed, b.missed) for a in maps_x for b in maps_y]
        if pairs.weights is None:
            found = shuffling.permuted_hsic_of_features(maps_x, maps_y, pairs, shuffles)
        else:
            low_x, low_y = [LowRankGram(a, x) for a in maps_x], [LowRankGram(b, y) for b in maps_y]
            found = flipped_hsic(low_x, low_y, pairs, shuffles)
    is_listed = max(len(given_x), len(given_y)) > 1
    return kernels_x, kernels_y, _findings(found, missed, favour_first=not is_listed)


def kept_samples(samples: Samples, kernels: Kernels) -> Samples | None:
    """What `by_column` needs: the columns that the kernels read, if they can be ranked."""
    rows = _columns_read(samples.rows, kernels)
    return None if rows is None else replace(samples, rows=rows)


def kept_pairs(pairs: PairedRows, kernels_x: Kernels, kernels_y: Kernels) -> PairedRows | None:
    x, y = _columns_read(pairs.x, kernels_x), _columns_read(pairs.y, kernels_y)
    return None if x is None or y is None else replace(pairs, x=x, y=y)


def _columns_read(rows: Sample, kernels: Kernels) -> Sample | None:
    leaves = [(k, leaf) for k in kernels for leaf in k.leaves if leaf.reads != "nothing"]
    read = sorted({j for kernel, leaf in leaves for j in kernel.positions(leaf, rows)})
    has_objects = any(rows.columns[j].kind == "object" for j in read)
    if not read or has_objects or any(leaf.reads == "indices" for _, leaf in leaves):
        return None
    if len(read) == len(rows.columns):
        return rows
    return Sample(rows.values[:, read], tuple(rows.columns[j] for j in read), "frame")


def _centred(kernel: Kernel, rows: Sample) -> Kernel:
    return bind(kernel, rows).centred().kernel


def _feature_maps(kernels: Sequence[Kernel], rows: Sample, rank: int, seed: int) -> list[Nystrom]:
    return [Nystrom.from_rows(_centred(kernel, rows), rows, rank, seed) for kernel in kernels]


def _findings(found: Permuted, missed: list[float], *, favour_first: bool = False) -> Findings:
    values, exact, design = found
    return Findings.of_given(values, missed, exact, design, favour_first=favour_first)
