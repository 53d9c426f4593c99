"""`bk.rank_samples`: which of several samples is closest to a target."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bayeskme.compute.underflow import allowing_underflow
from bayeskme.data.options import Seed, as_seed
from bayeskme.data.reading import Missing
from bayeskme.data.ties import merge_ties
from bayeskme.effects import squared_effect
from bayeskme.effects.arguments import one_kernel
from bayeskme.effects.ranking_result import Ranking
from bayeskme.effects.sketched import compare_averages, sketch_samples
from bayeskme.effects.summaries import Evidence, of_difference
from bayeskme.embedding.sketch import Sketch
from bayeskme.embedding.sketch_average import sketch_average
from bayeskme.errors import InputError
from bayeskme.estimators.sketching import rank_for_differences, survey_for
from bayeskme.gram.matrices import bind
from bayeskme.gram.nystrom import check_rank
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.evaluation_options import kernel_work
from bayeskme.kernels.variable import Variable

_FEWEST_ROWS = 4  # With fewer, the variance of an MMD² cannot be estimated.


class _Comparisons(NamedTuple):
    """The evidence of each sample against the target. `sizes` has the target's first.

    The first `shared` projections of each are on the same parts of the target's noise.
    """

    kernel: Kernel
    sizes: list[int]
    evidence: list[Evidence]
    shared: int
    approximation_error: float


@allowing_underflow
def rank_samples(
    target: Any,
    samples: Mapping[Any, Any],
    *,
    kernel: Kernel | None = None,
    missing: Missing = "raise",
    rank: int | None = None,
    seed: Seed = 0,
    progress: bool | None = None,
) -> Ranking:
    """Rank samples, such as those of several generators, by their distance from a target.

    Sample k scores θₖ = MMD²(target, sample k). All the scores share the target's noise, which
    largely cancels in θₐ − θᵦ. So their joint distribution can tell apart two samples whose own
    intervals overlap. It is taken as normal, with the jackknife's covariance.

    Parameters
    ----------
    target : array, data frame, Dask collection or Sketch
        The real rows. Use rows that no generator was trained on, or one that copies them wins.
    samples : dict
        Two or more samples by name, independent of each other, with the target's columns.
    kernel : Kernel, optional
        By default, and for open bandwidths, it is chosen from the target alone. So a score does not
        depend on the other samples. `Polynomial(3, gamma="auto")` gives the kernel inception
        distance, and `Energy()` the energy distance.
    missing, rank, seed, progress
        As in `bk.mmd`.

    Returns
    -------
    Ranking
        With `table`, `prob_closer` and `plot`.

    Examples
    --------
    >>> real, near, far = np.random.default_rng(0).normal([[[0]], [[0.2]], [[2]]], size=(3, 50, 1))
    >>> bk.rank_samples(real, {"far": far, "near": near}).table.index.tolist()
    ['near', 'far']
    """
    kernel, rank, seed = one_kernel(kernel, "kernel"), check_rank(rank), as_seed(seed)
    if not isinstance(samples, Mapping) or len(samples) < 2:
        found = len(samples) if isinstance(samples, Mapping) else f"a {type(samples).__name__}"
        raise InputError(
            f"samples must be a dict of two or more samples by name, and is {found}"
            f"{' long' * isinstance(found, int)}. For one sample, use bk.mmd(target, sample)."
        )
    data = {"target": target} | {f"samples[{name!r}]": rows for name, rows in samples.items()}
    has_sketch = any(isinstance(rows, Sketch) for rows in data.values())
    rank = rank if has_sketch else rank_for_differences(list(data.values()), kernel, rank)
    with kernel_work("rank_samples", progress):
        if has_sketch or rank is not None:
            compared = _compare_sketches(data, kernel, missing, rank, seed)
        else:
            compared = _compare_rows(data, kernel, missing)

    evidence = compared.evidence
    # An error ε in the plain difference δ moves its squared norm by 2⟨δ, ε⟩.
    shared = 2 * np.array([each.projections[: compared.shared] for each in evidence])
    own = [4 * np.sum(each.projections[compared.shared :] ** 2) for each in evidence]
    mixtures = map(squared_effect.posterior_mixture, evidence)
    return Ranking(
        labels=tuple(samples),
        unbiased=np.array([each.unbiased for each in evidence]),
        covariance=shared @ shared.T + np.diag(own),
        draws=np.array([squared_effect.quantile_draws(each, seed).ravel() for each in mixtures]),
        baselines=np.array([each.baseline for each in evidence]),
        kernel=compared.kernel,
        sizes=tuple(compared.sizes),
        seed=seed,
        approximation_error=compared.approximation_error,
    )


def _compare_rows(data: dict[str, Any], kernel: Kernel | None, missing: Missing) -> _Comparisons:
    first, *others = (
        Variable(rows, kernel, name, "kernel", missing) for name, rows in data.items()
    )
    pooled = first.read()
    sizes = [len(pooled)]
    for variable in others:
        rows = variable.read(like=pooled)
        pooled = pooled.followed_by(rows, variable.argument)
        sizes.append(len(rows))
    _check_sizes(data, sizes)
    pooled = merge_ties(pooled)
    kernel = first.choose_kernel(pooled.take(slice(sizes[0])))
    gram, ends = bind(kernel, pooled).centred(), np.cumsum(sizes)
    target, *rest = (gram.take(slice(end - n, end)) for n, end in zip(sizes, ends, strict=True))
    evidence = [of_difference(target, sample) for sample in rest]
    return _Comparisons(kernel, sizes, evidence, sizes[0], 0.0)


def _compare_sketches(
    data: dict[str, Any], kernel: Kernel | None, missing: Missing, rank: int | None, seed: int
) -> _Comparisons:
    if rank is not None and not isinstance(data["target"], Sketch):
        survey = survey_for({"target": data["target"]}, kernel, rank, seed, missing=missing)
        kernel = Variable(None, kernel, "target", "kernel").choose_kernel(survey.pilot)
    sketches = sketch_samples(data, kernel, rank, seed, missing)
    kernel, sizes = sketches[0].kernel, [sketch.rows for sketch in sketches]
    _check_sizes(data, sizes)
    target, *rest = map(sketch_average, sketches, data)
    found = [
        compare_averages(kernel, target, sample, (sizes[0], size))
        for sample, size in zip(rest, sizes[1:], strict=True)
    ]
    evidence, error = [each.evidence for each in found], max(each.error for each in found)
    return _Comparisons(kernel, sizes, evidence, target.directions.shape[1], error)


def _check_sizes(data: dict[str, Any], sizes: list[int]) -> None:
    for argument, size in zip(data, sizes, strict=True):
        if size < _FEWEST_ROWS:
            raise InputError(
                f"{argument} has {size} row(s), but a ranking needs at least {_FEWEST_ROWS} to "
                "estimate the noise. Pass more rows."
            )
