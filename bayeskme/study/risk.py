"""Measuring estimators' exact loss over many samples from a known population."""

import importlib
from collections.abc import Generator, Iterable
from contextlib import closing
from typing import Any

import numpy as np
import numpyro.distributions as dists

from bayeskme.compute.devices import carrying_device
from bayeskme.compute.underflow import allowing_underflow
from bayeskme.data.options import (
    Seed,
    as_seed,
    check_choice,
    check_count,
    check_flag,
    check_positive,
    check_probability,
)
from bayeskme.data.reading import Missing
from bayeskme.errors import InputError, warn
from bayeskme.estimators.base import EstimatorBase
from bayeskme.estimators.empirical import Empirical
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.choice import choose
from bayeskme.kernels.health import check_health
from bayeskme.report.progress import progress_bar
from bayeskme.storage.archive import PathLike
from bayeskme.study.checkpoint import Batch, Checkpoint
from bayeskme.study.contestants import labelled_estimators
from bayeskme.study.population import Population
from bayeskme.study.repeats import Measures, Plan, run_repeats
from bayeskme.study.result import PLAIN, RiskStudy
from bayeskme.study.yardsticks import YARDSTICKS

_REPEATS_PER_BATCH = 10
_CALIBRATION_LEVELS = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)

Results = Generator[tuple[Batch, Measures], None, None]


@allowing_underflow
def risk_study(
    population: Any,
    *,
    n: int | Iterable[int] = (10, 40),
    estimators: Any = None,
    kernel: Kernel | None = None,
    kernel_from: str = "population",
    scale: float = 1.0,
    repeats: int = 200,
    prob: float = 0.9,
    yardsticks: bool = True,
    missing: Missing = "raise",
    seed: Seed = 0,
    client: Any = None,
    checkpoint: PathLike | None = None,
    progress: bool | None = None,
) -> RiskStudy:
    """Measure estimators' exact loss ‖estimate − μ‖² on samples from a known population.

    Every estimator is fitted to the same `repeats` samples of each size.

    Parameters
    ----------
    population : data set, NumPyro distribution or function
        A table, sampled with replacement; any NumPyro distribution; or a function from a NumPy
        generator to either, called anew for each repeat. Unless a distribution is a mixture of
        normals or has few values, 8,192 evenly spread rows of it are the population.
    n : int or list of int
        The sample sizes.
    estimators : list or dict, optional
        As in `bk.compare`. The plain average is always among them.
    kernel : Kernel, optional
        It goes to `bk.kernels.choose`, with `scale`.
    kernel_from : {"population", "sample"}
        The rows that the kernel is chosen from. "sample" is what a plain `bk.embed(X)` does.
    scale : float
        It multiplies every bandwidth.
    repeats : int
        The number of samples of each size.
    prob : float
        The level of the intervals.
    yardsticks : bool
        Whether to add "zero", the zero function; "oracle_rkme", RKME at the best penalty for each
        sample; "oracle_multiple", the plain average times the best constant for the population;
        "bayesian_bootstrap", the plain average with its usual uncertainty; and
        "james_stein_to_centre", one factor toward the default estimator's fitted centre. An
        estimator with one of these labels takes that yardstick's place.
    missing : {"raise", "keep"}
        Whether a gap in a table is an error, or a value of its own.
    seed : int, NumPy generator or JAX key
    client : dask.distributed.Client, optional
        It runs the repeats on its cluster, with the same numbers.
    checkpoint : path, optional
        A folder in which finished repeats are kept, so that they are not run again.
    progress : bool, optional
        By default a bar shows on a terminal or in a notebook, once the work is slow.

    Returns
    -------
    RiskStudy

    Examples
    --------
    >>> table = np.random.default_rng(0).normal(size=(100, 10))
    >>> study = bk.risk_study(table, n=5, estimators=["james_stein"], repeats=10, yardsticks=False)
    >>> bool(study.table.set_index("estimator").loc["james_stein", "ratio"] < 1)
    True
    """
    listed = n if isinstance(n, Iterable) and not isinstance(n, str) else [n]
    sizes = tuple(dict.fromkeys(check_count(size, "n") for size in listed))
    if not sizes:
        raise InputError("n is empty. Pass a sample size, or a list of them.")
    repeats, prob = check_count(repeats, "repeats", least=2), check_probability(prob)
    if client is not None and not hasattr(client, "submit"):
        raise InputError(f"client is a {type(client).__name__}. Pass a dask.distributed.Client.")
    check_choice(kernel_from, "kernel_from", ("population", "sample"))
    check_choice(missing, "missing", ("raise", "keep"))
    check_flag(yardsticks, "yardsticks")
    scale, fixed_kernel = check_positive(scale, "scale"), None
    contestants = _contestants(estimators, min(sizes))
    if isinstance(population, dists.Distribution) or not callable(population):
        population = Population.read(population, kernel, missing)
        if kernel_from == "population":
            rows = population.representative_rows()
            fixed_kernel = choose(rows, kernel=kernel, scale=scale)
            check_health(fixed_kernel, rows)
    levels = tuple(sorted({*_CALIBRATION_LEVELS, prob}))
    plan = Plan(
        population=population,
        estimators=contestants,
        yardsticks=tuple(label for label in YARDSTICKS if yardsticks and label not in contestants),
        kernel=kernel,
        fixed_kernel=fixed_kernel,
        kernel_from=kernel_from,
        scale=scale,
        levels=levels,
        missing=missing,
        seed=as_seed(seed),
    )
    measures = _run(plan, sizes, repeats, client, Checkpoint(checkpoint, plan), progress)
    messages = measures.pop("warning")
    if (warned := messages[messages != ""]).size:
        warn(f"{warned.size} of the study's fits warned. The first: {warned[0]}")
    return RiskStudy(fixed_kernel, sizes, tuple(plan.labels), levels, prob, measures, missing)


def _contestants(estimators: Any, smallest: int) -> dict[str, EstimatorBase]:
    contestants: dict[str, EstimatorBase] = {PLAIN: Empirical()} | labelled_estimators(estimators)
    if not contestants[PLAIN].is_plain:
        raise InputError(
            f"estimators uses the label {PLAIN!r}, which the study needs for the plain average. "
            "Choose another label."
        )
    for label, estimator in contestants.items():
        if smallest < estimator.fewest_rows:
            raise InputError(
                f"n is {smallest}, but {label!r} needs at least {estimator.fewest_rows} rows. "
                "Raise n."
            )
    return contestants


def _run(
    plan: Plan,
    sizes: tuple[int, ...],
    repeats: int,
    client: Any,
    store: Checkpoint,
    progress: bool | None,
) -> Measures:
    """Arrays of shape (sizes, repeats, estimators, ...)."""
    starts = range(0, repeats, _REPEATS_PER_BATCH)
    spans = [range(start, min(start + _REPEATS_PER_BATCH, repeats)) for start in starts]
    batches = [(size, span) for size in sizes for span in spans]
    done = {batch: stored for batch in batches if (stored := store.load(batch))}
    pending = [batch for batch in batches if batch not in done]
    results = _locally(plan, pending) if client is None else _on_cluster(plan, pending, client)
    with progress_bar(len(sizes) * repeats, "risk study", progress) as bar, closing(results):
        bar.update(sum(len(span) for _, span in done))
        for batch, measures in results:
            store.save(batch, measures)
            done[batch] = measures
            bar.update(len(batch[1]))
    return {
        name: np.stack([np.concatenate([done[size, s][name] for s in spans]) for size in sizes])
        for name in done[batches[0]]
    }


def _locally(plan: Plan, batches: list[Batch]) -> Results:
    return ((batch, run_repeats(plan, *batch)) for batch in batches)


def _on_cluster(plan: Plan, batches: list[Batch], client: Any) -> Results:
    # Closed over, and not passed: Dask would look inside an argument, and take it apart.
    def task(size: int, start: int, stop: int) -> Measures:
        return run_repeats(plan, size, range(start, stop))

    futures = {
        client.submit(carrying_device(task), size, span.start, span.stop, pure=False): (size, span)
        for size, span in batches
    }
    try:
        distributed = importlib.import_module("distributed")
        for future in distributed.as_completed(futures, loop=client.loop):
            yield futures[future], future.result()
    finally:
        client.cancel([future for future in futures if not future.done()])
