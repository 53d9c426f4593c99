"""Which columns carry an effect: each one's own effect, and the whole effect without it."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from bayeskme.data.sample import Name, Sample, as_name
from bayeskme.effects.leaving_out import matrices_without
from bayeskme.effects.measures import Measure
from bayeskme.errors import InputError, collect_warnings
from bayeskme.evidence.ladder import fitted_kernel
from bayeskme.gram.matrices import TiledGram, bind
from bayeskme.hypothesis.given_kernels import columns_ranked
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.delta import Delta
from bayeskme.kernels.variable import Variable
from bayeskme.report.progress import share_bar

# Of more rows, a subsample serves. The work is quadratic in these, and is done for every column.
_MOST_ROWS_ALONE = 5000
_MOST_ROWS_WITHOUT = 1500
_SCREENED_ENTRIES = 10**8
_FEWEST_ROWS_SCREENED, _MOST_ROWS_SCREENED = 100, 1000
_FINALISTS = 4
_RANK_BANDWIDTH = 0.3  # The median distance between two uniform ranks is about this.


def columns_read(gram: TiledGram) -> list[int]:
    leaves = [leaf for leaf in gram.bound.leaves if leaf.reads != "nothing"]
    return sorted({int(j) for leaf in leaves for j in leaf.columns or ()})


def for_testing(gram: TiledGram) -> tuple[Sample, tuple[Kernel, ...]]:
    """The columns that the kernel reads; and the kernel, if their ranks would say nothing."""
    ranked = columns_ranked(gram.rows, (gram.kernel,))
    return (gram.rows, (gram.kernel,)) if ranked is None else (ranked, ())


def column_number(rows: Sample, column: Name) -> int:
    if as_name(column) not in rows.names:
        raise InputError(f"column is {column!r}. Pass one of {rows.names}.")
    return rows.names.index(as_name(column))


def column_gram(gram: TiledGram, j: int) -> TiledGram:
    """Column j under the part of the kernel that reads it alone, or else under its own default."""
    sample = gram.rows
    if len(sample.columns) == 1:
        return gram
    column = Sample(sample.values[:, [j]], sample.columns[j : j + 1], "vector")
    for leaf, bound in zip(gram.kernel.leaves, gram.bound.leaves, strict=True):
        if leaf.reads != "nothing" and bound.columns == (j,):
            return bind(leaf.replace(columns=None), column)
    if not column.columns[0].is_numeric:
        return bind(Delta(), column)
    with collect_warnings():
        return bind(fitted_kernel(Variable(column, None, "X", "kernel"), column), column)


def with_effects(
    tested: pd.DataFrame,
    measure: Measure,
    gram: TiledGram,
    unbiased: float | None,
    progress: bool | None,
) -> pd.DataFrame:
    """A test's table of columns, with each one's own effect and the whole one without it."""
    read = columns_read(gram)
    with share_bar("by_column: effects", progress) as advance:
        tick = partial(advance, 0.5 / len(read))
        table = _own_effects(measure, gram, read, tick)
        table["without"] = _effects_without(measure, gram, read, max(0.0, unbiased or 0.0), tick)
    return tested.join(table, how="inner")


def largest_column(measure: Measure, gram: TiledGram) -> tuple[Name, float]:
    """The column with the largest normalised effect of its own, among a quick screen's best."""
    candidates = columns_read(gram)
    if len(candidates) > _FINALISTS:
        candidates = _screen(measure, gram, candidates)[:_FINALISTS]
    normalized = _own_effects(measure, gram, candidates, lambda: None)["normalized"]
    return gram.rows.names[candidates[int(np.argmax(normalized))]], float(normalized.max())


def _subsample(measure: Measure, gram: TiledGram, rows: int) -> tuple[Measure, TiledGram]:
    if len(gram) <= rows:
        return measure, gram
    ((index, sampling),) = measure.sampling.subsamples(rows // measure.sampling.sides)
    return measure.among(index, sampling), gram.take(index)


def _own_effects(
    measure: Measure, gram: TiledGram, columns: list[int], tick: Callable[[], object]
) -> pd.DataFrame:
    measure, gram = _subsample(measure, gram, _MOST_ROWS_ALONE)
    rows = []
    for j in columns:
        found = measure.evidence(column_gram(gram, j))
        rows.append((found.estimate, float(measure.normalized(found.estimate, found.baseline))))
        tick()
    names = gram.rows.names
    index = pd.Index([names[j] for j in columns], name="column")
    return pd.DataFrame(rows, index=index, columns=["estimate", "normalized"])


def _effects_without(
    measure: Measure, gram: TiledGram, columns: list[int], whole: float, tick: Callable[[], object]
) -> np.ndarray:
    part, part_gram = _subsample(measure, gram, _MOST_ROWS_WITHOUT)
    contrast, effects = part.contrast(), np.empty(len(columns))
    for number, matrix in enumerate(matrices_without(part_gram.centred(), columns)):
        effects[number] = max(0.0, np.vdot(matrix, contrast))
        tick()
    if len(part_gram) == len(gram):
        return effects
    # The subsample says what share of the whole effect is left. Where it sees none, all is left.
    seen = part.evidence(part_gram)
    error = np.sqrt(2 * seen.concentration) or np.finfo(float).tiny
    return whole * (effects + error) / (seen.estimate + error)


def _screen(measure: Measure, gram: TiledGram, columns: list[int]) -> list[int]:
    """The columns by a rough effect, largest first, from a kernel that needs no choosing."""
    rows = np.sqrt(_SCREENED_ENTRIES / len(columns))
    rows = np.clip(rows, _FEWEST_ROWS_SCREENED, _MOST_ROWS_SCREENED)
    measure, gram = _subsample(measure, gram, int(rows))
    contrast, values, scores = measure.contrast(), gram.rows.comparable, []
    for j in columns:
        _, level, counts = np.unique(values[:, j], return_inverse=True, return_counts=True)
        if gram.rows.columns[j].is_numeric:
            ranks = (np.cumsum(counts) - counts / 2) / len(level)
            table = np.exp(-(((ranks[:, None] - ranks) / _RANK_BANDWIDTH) ** 2) / 2)
        else:
            table = np.eye(len(counts))
        matrix = table[np.ix_(level, level)]
        scores.append(np.vdot(matrix, contrast) / (1 - matrix.mean()) if len(counts) > 1 else 0.0)
    return [columns[number] for number in np.argsort(-np.array(scores), kind="stable")]
