"""The entry point for screens."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayeskme.compute.underflow import allowing_underflow
from bayeskme.data.options import Seed, as_float, as_seed, check_probability
from bayeskme.data.sample import Missing
from bayeskme.errors import InputError
from bayeskme.evidence import sequential
from bayeskme.evidence.design import Design, summing
from bayeskme.gram.matrices import TiledGram, bind
from bayeskme.groups.labels import as_column
from bayeskme.kernels.base import Kernel
from bayeskme.report.progress import progress_bar
from bayeskme.screening.arguments import read_screen
from bayeskme.screening.comparisons import Comparisons, contrasts_of
from bayeskme.screening.effects import effect_intervals, whole_over_leading
from bayeskme.screening.features import ColumnFeatures, Features, features_of, unit_means, whitened
from bayeskme.screening.prior import FOLDS, chance_of_change, learn_mixtures
from bayeskme.screening.result import Screen

_SMALLEST_FDR = 0.001
_FEWEST_TO_SPARE_THE_LARGE = 10
_MOST_FEATURES_HELD = 600_000_000
_FEATURES_BESIDE_TRAITS = 200


@allowing_underflow
def screen(
    data: Any,
    by: Any,
    *,
    control: Any = None,
    fdr: float = 0.1,
    strata: Any = None,
    clusters: Any = None,
    weights: Any = None,
    kernel: Kernel | None = None,
    missing: Missing = "raise",
    prob: float = 0.9,
    seed: Seed = 0,
    progress: bool | None = None,
) -> Screen:
    """Find the groups whose rows differ from a control's, or from the rest's.

    A group's statistic is the Bayes factor Σ wₚ Πⱼ exp(½ fₚⱼzⱼ²)/√(1 + sₚⱼ), with f = s/(1 + s) and
    z its standardised difference from the reference. The directions j, their variances s and the
    priors' weights w are learnt from the other groups, since groups that differ tend to do so in
    the same few ways. The p-value comes from permuting the group's rows with the reference's, and
    the Benjamini–Hochberg rule flags the groups.

    Parameters
    ----------
    data : array or data frame
        The rows of all the groups, and of the control. A group may have any number of rows.
    by : column name, list of names, or array
        The columns of `data` that hold the labels, or one label for each row.
    control : label or list of labels, optional
        The rows that each group is compared with. By default that is the rest: all other rows,
        less those of the groups that a first pass flags, and of any that dwarf the others.
    fdr : float
        The share of the flagged groups that may be false discoveries, on average.
    strata : column name, list of names, or array, optional
        Batches, such as plates or days. Rows are compared and permuted within them only.
    clusters : column name, list of names, or array, optional
        The replicates, such as wells or animals, whose rows are alike. They are permuted whole, and
        weighted by their precision. A label may be used again in another group or stratum.
    weights : column name or array, optional
        Survey or propensity weights, which may depend on the rows. The weighted distributions are
        compared, at an approximate level.
    kernel : Kernel, optional
        By default one is chosen from all the rows.
    missing : "raise" or "keep"
        With "keep", a gap is a value of its own, and a change in how often it comes is found.
    prob : float
        The probability of the effects' intervals.
    seed : int, numpy.random.Generator or JAX key
        Fixes the folds and the permutations.
    progress : bool, optional
        Whether to show a progress bar. By default it appears in long screens.

    Returns
    -------
    Screen
        Its `table` has a row for each group but the control.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> cells = pd.DataFrame(rng.normal(size=(200, 2)), columns=["size", "glow"])
    >>> cells["gene"] = ["a", "b", "c", "untreated", "untreated"] * 40
    >>> cells.loc[cells["gene"] == "b", "glow"] += 2
    >>> found = bk.screen(cells, by="gene", control="untreated", fdr=0.05)
    >>> found.table.query("flagged")["top_column"].to_dict()
    {'b': 'glow'}
    """
    if not _SMALLEST_FDR <= as_float(fdr) < 1:
        raise InputError(
            f"fdr is {fdr!r}. Pass a number from {_SMALLEST_FDR} to below 1, such as 0.1 for 10%."
        )
    fdr, prob, seed = float(fdr), check_probability(prob), as_seed(seed)
    options = {"strata": strata, "clusters": clusters, "weights": weights}
    _check_size(data)
    given = read_screen(data, by, control, options, kernel, missing, seed)
    rows, design, comparisons = given.rows, given.design, given.comparisons
    gram, columns = bind(given.kernel, rows), ColumnFeatures(rows, design)
    features = features_of(gram, columns, seed)
    with progress_bar(len(comparisons), "Screening groups", progress) as bar:
        comparisons, verdicts = _test(comparisons, features, columns, fdr, seed, bar)

    results = {"statistic": verdicts.statistics, "pvalue": verdicts.pvalues}
    results |= _effects(gram, design, comparisons, features, verdicts, prob, seed)
    return Screen(
        labels=as_column(given.labels),
        by=given.by,
        against="the rest" if control is None else repr(control),
        kernel=given.kernel,
        rows=rows,
        design=design,
        comparisons=comparisons,
        results=results,
        fdr=fdr,
        prob=prob,
        seed=seed,
    )


def _check_size(data: Any) -> None:
    """From the table's shape, before anything is read."""
    rows, columns = (*getattr(data, "shape", (0,)), 1, 1)[:2]
    most_rows = _MOST_FEATURES_HELD // (2 * columns + _FEATURES_BESIDE_TRAITS)
    if isinstance(rows, int) and rows > most_rows:
        raise InputError(
            f"data has {rows:,} rows, and with {columns:,} columns the limit is {most_rows:,}. "
            "Subsample the control and the largest groups, or pass fewer columns, such as the "
            "leading principal components."
        )


def _test(
    comparisons: Comparisons,
    features: Features,
    columns: ColumnFeatures,
    fdr: float,
    seed: int,
    bar: Any,
) -> tuple[Comparisons, sequential.Verdicts]:
    """The verdicts, and the comparisons that they rest on."""
    generator, design = np.random.default_rng([seed, 1]), columns.design
    folds = generator.permutation(len(comparisons)) % FOLDS
    group = comparisons.group[comparisons.cell_of_row] + 1
    mass = (
        np.ones(len(group)) if design.weights is None else np.bincount(design.unit, design.weights)
    )
    shares = mass / np.bincount(group, mass)[group]
    means = (summing(group, shares.astype(np.float32)) @ features.values)[1:]
    mixtures = learn_mixtures(features.spaces, means, 1 / np.bincount(group, shares**2)[1:], folds)

    def settle(comparisons: Comparisons, advance: Callable[[int], object]) -> sequential.Verdicts:
        contrasts = contrasts_of(
            comparisons, features.values, design, columns.covariates, fdr, seed
        )
        observed = contrasts.observed * comparisons.trust[:, None].astype(np.float32)
        statistics, least = np.empty((2, len(folds)))
        for fold, mixture in enumerate(mixtures):
            statistics[folds == fold] = mixture.log_factor(observed[folds == fold])
            least[folds == fold] = mixture.log_factor(0 * observed[:1])

        def draw(groups: np.ndarray, count: int) -> np.ndarray:
            found = np.empty((len(groups), count))
            for fold, mixture in enumerate(mixtures):
                own = folds[groups] == fold
                found[own] = contrasts.scored(groups[own], count, mixture.log_factor, generator)
            return found

        return sequential.settle(statistics, least, draw, contrasts.log_arrangements, fdr, advance)

    if len(comparisons) >= _FEWEST_TO_SPARE_THE_LARGE:
        # One very large group would be most of the rest, and if it differed, so would all others.
        comparisons = comparisons.without_in_reference(np.flatnonzero(comparisons.trust < 1))
    verdicts = settle(comparisons, bar.update)
    if comparisons.has_control:
        return comparisons, verdicts
    # Changed groups make the rest unlike the unchanged ones too, so they are taken out of it. Most
    # groups stay, or the rest would be no longer what is typical.
    strongest_first = np.argsort(-verdicts.statistics, kind="stable")
    changed = strongest_first[verdicts.flagged[strongest_first]][: (len(comparisons) - 1) // 2]
    if not len(changed):
        return comparisons, verdicts
    bar.reset()
    comparisons = comparisons.without_in_reference(changed)
    return comparisons, settle(comparisons, bar.update)


def _effects(
    gram: TiledGram,
    design: Design,
    comparisons: Comparisons,
    features: Features,
    verdicts: sequential.Verdicts,
    prob: float,
    seed: int,
) -> dict[str, np.ndarray]:
    means, first = (
        unit_means(features.coordinates, design, comparisons.cell_of_row),
        design.first_rows,
    )
    coordinates, variances = whitened(means, design.stratum)
    changed = chance_of_change(verdicts.statistics, verdicts.pvalues)
    leading = effect_intervals(comparisons, coordinates, variances, changed, prob)
    generator = np.random.default_rng([seed, 3])
    median, lower, upper = leading * whole_over_leading(
        gram.take(first), comparisons, features.coordinates[first], changed, leading[0], generator
    )
    effect = changed * median
    # The quantiles suppose a change, and only a flag rules out that there is none.
    lower = np.where(verdicts.flagged, np.minimum(lower, effect), 0)
    return {"effect": effect, "lower": lower, "upper": upper}
