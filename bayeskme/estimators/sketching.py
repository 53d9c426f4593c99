"""When rows are sketched, and how: one pass to choose the landmarks, and one to sum on them."""

from typing import Any

import numpy as np

from bayeskme.compute.devices import carrying_device
from bayeskme.data import partitions
from bayeskme.data.reading import Missing
from bayeskme.data.sample import Sample
from bayeskme.data.sources import Survey
from bayeskme.data.tables import count_columns, count_rows
from bayeskme.data.weights import read_weights
from bayeskme.embedding.embedding import Embedding
from bayeskme.embedding.estimate import as_estimate
from bayeskme.embedding.problem import read_problem, read_problem_with_positions
from bayeskme.embedding.sketch import Sketch
from bayeskme.estimators.base import EstimatorBase
from bayeskme.estimators.james_stein import JamesStein
from bayeskme.estimators.sketched import from_sketch
from bayeskme.gram import costs
from bayeskme.gram.nystrom import Nystrom, rows_for
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.choice import hints_of
from bayeskme.kernels.radial import Radial

_DASK_RANK = 512


def rank_for(data: list[Any], rank: int | None) -> int | None:
    """`None` for the exact path, which is also the cheaper one if a sketch would keep every row."""
    if any(map(partitions.is_dask, data)):
        return rank or _DASK_RANK
    return rank if rank is not None and max(map(count_rows, data)) > rows_for(rank) else None


def rank_for_differences(
    data: list[Any], kernel: Kernel | None, rank: int | None, *, by_folds: bool = False
) -> int | None:
    """`rank_for`, for the effects between the first sample and each of the others."""
    rank = rank_for(data, rank)
    if rank is None or any(map(partitions.is_dask, data)):
        return rank
    sizes, columns = [count_rows(rows) for rows in data], count_columns(data[0])
    if by_folds:
        found = costs.of_difference_by_folds(sum(sizes), columns, rank)
    else:
        found = costs.of_differences(sizes, columns, rank)
    return None if found.favour_exact(kernel) else rank


def survey_for(
    data: dict[str, Any],
    kernel: Kernel | None,
    rank: int,
    seed: int,
    weights: Any = None,
    missing: Missing = "raise",
) -> Survey:
    """The first pass. `data` holds each argument's rows under its name."""
    return Survey.of(data, hints_of(kernel), rows_for(rank), seed, weights, missing)


def sketches_of(survey: Survey, kernel: Kernel, rank: int, seed: int) -> list[Sketch]:
    """The second pass: a sketch of each source, all on the same landmarks from the pilot rows."""
    landmarks = Nystrom.of(kernel, survey.pilot, rank, seed).landmarks
    empty = Sketch(kernel, rank, landmarks=landmarks, seed=seed)

    def sketch(rows: Sample, weights: np.ndarray, number: int) -> Sketch:
        return empty.with_rows(rows, weights)

    return [source.fold(carrying_device(sketch), quietly=True) for source in survey.sources]


def embed_at_low_rank(
    X: Any,
    kernel: Kernel | None,
    estimator: EstimatorBase,
    weights: Any,
    rank: int,
    missing: Missing,
    seed: int,
) -> Embedding:
    """`bk.embed` of many rows in memory, or of rows on Dask."""
    if _is_faster_exact(X, kernel, estimator, rank):
        problem, positions = read_problem_with_positions(X, kernel, weights, seed, missing)
        return as_estimate(estimator.solve(problem), problem.sample, positions)
    survey = survey_for({"X": X}, kernel, rank, seed, weights, missing)
    kernel = read_problem(survey.pilot, kernel, None, seed).kernel
    (sketch,) = sketches_of(survey, kernel, rank, seed)
    fit = from_sketch(sketch, estimator, seed)
    if partitions.is_dask(X):
        return fit
    values = np.vstack([part.values for part, _ in survey.sources[0].parts])
    positions = np.flatnonzero(read_weights(weights, X, count_rows(X)))
    return as_estimate(fit, survey.pilot.with_values(values), positions)


def _is_faster_exact(X: Any, kernel: Kernel | None, estimator: EstimatorBase, rank: int) -> bool:
    """Never for a fit that may decompose the Gram matrix, or that runs the user's code."""
    model = estimator.band_model
    if model is None:
        only_sums = estimator.is_plain or estimator.estimates_as(JamesStein)
    else:
        is_radial = kernel is None or isinstance(kernel, Radial)
        only_sums = is_radial and model.reference_name != "sample"
    if partitions.is_dask(X) or not only_sums:
        return False
    found = costs.of_fit(count_rows(X), count_columns(X), rank, has_bands=model is not None)
    return found.favour_exact(kernel)
