"""The user's table as outcomes, predictors and weights, in memory or in Dask's partitions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.spatial.distance

from bayeskme.compute.limits import check_decomposition
from bayeskme.compute.linalg import positive_eigenpairs
from bayeskme.data import partitions
from bayeskme.data.grouping import split_off
from bayeskme.data.reading import Hints, read, read_complete
from bayeskme.data.record import Record
from bayeskme.data.sample import Missing, Sample, as_name
from bayeskme.data.sources import Source, Survey
from bayeskme.data.splits import subsample
from bayeskme.data.tables import as_frame, as_pandas, check_aligned
from bayeskme.data.weights import read_weights
from bayeskme.errors import InputError
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.choice import hints_of
from bayeskme.kernels.custom import Precomputed
from bayeskme.kernels.variable import Variable
from bayeskme.regression.formula import Formula

_PILOT_ROWS = 8192


@dataclass(frozen=True, eq=False, repr=False)
class Rows(Record):
    """`weights` are above zero. `positions` are the rows' numbers in the user's table.

    They are `None` for a subsample of a table that is not in memory.
    """

    outcomes: Sample
    predictors: Sample
    weights: np.ndarray
    positions: np.ndarray | None

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, index: Any) -> "Rows":
        positions = None if self.positions is None else self.positions[index]
        return Rows(
            self.outcomes.take(index), self.predictors.take(index), self.weights[index], positions
        )


class Table(NamedTuple):
    """All the `rows`, or a subsample of those of a `source`.

    A matrix of distances has become the `kernel` on the rows' numbers. `gower` is then its centred
    matrix, and `coordinates` has its positive part.
    """

    formula: Formula
    kernel: Kernel
    rows: Rows
    source: Source | None = None
    gower: np.ndarray | None = None
    coordinates: np.ndarray | None = None

    @classmethod
    def read(
        cls,
        text: Any,
        data: Any,
        outcome: Any,
        distances: Any,
        kernel: Any,
        weights: Any,
        missing: Missing,
        seed: int,
    ) -> "Table":
        is_lazy = partitions.is_dask(data) and hasattr(data, "columns")
        if is_lazy and (
            outcome is not None or distances is not None or not isinstance(weights, str | None)
        ):
            raise InputError(
                "data is a Dask frame, so the outcomes and the weights must be columns of it. "
                "Name them, or compute data first."
            )
        if not is_lazy:
            if as_frame(data, "data") is None:
                raise InputError(
                    f"data is a {type(data).__name__}, which has no named columns. Pass a data "
                    "frame or a dict, and an array of outcomes as outcome=."
                )
            data = as_pandas(data, "data")
            if weights is not None:
                whole = data
                data, weights, _ = split_off(data, weights, option="weights")
                weights = read_weights(weights, whole, len(whole))
        own = {as_name(name): name for name in data.columns}
        if is_lazy and weights is not None and own.pop(weights, None) is None:
            raise InputError(f"weights is {weights!r}, which is not a column of data.")
        formula = Formula.read(text, list(own))
        if bool(formula.outcomes) + (outcome is not None) + (distances is not None) != 1:
            raise InputError(
                "The outcomes must come from one place: the formula's left side, or else "
                "outcome= or distances= with a formula such as '~ a + b'."
            )
        if is_lazy:
            names = [own[name] for name in formula.outcomes + formula.predictors] + [weights] * (
                weights is not None
            )
            return cls._lazy(formula, data[names], kernel, missing, seed)

        factors = formula.factors
        hints = Hints(verbatim=lambda name, position: name in factors)
        predictors = read(
            data[[own[name] for name in formula.predictors]], "data", hints=hints, missing="keep"
        )
        check_complete(formula, predictors, missing)
        gower = coordinates = None
        if distances is not None:
            if kernel is not None:
                raise InputError("kernel cannot go with distances, which take its place. Pass one.")
            gower, coordinates = _gower(distances, data)
            outcome, kernel = np.arange(len(data)), Precomputed(coordinates @ coordinates.T)
        argument = "data" if outcome is None else "outcome"
        outcome = data[[own[name] for name in formula.outcomes]] if outcome is None else outcome
        variable = Variable(outcome, kernel, argument, "kernel", missing)
        outcomes = variable.read()
        if len(outcomes) != len(data):
            raise InputError(
                f"outcome has {len(outcomes)} rows, and data has {len(data)}. Pass one for each."
            )
        check_aligned("outcome", outcome, "data", data)
        rows = Rows(
            outcomes,
            predictors,
            np.ones(len(data)) if weights is None else weights / weights.max(),
            np.arange(len(data)),
        )
        rows = rows if weights is None else rows.take(rows.weights > 1e-12)
        return cls(formula, variable.choose_kernel(rows.outcomes), rows, None, gower, coordinates)

    @classmethod
    def _lazy(
        cls, formula: Formula, data: Any, kernel: Any, missing: Missing, seed: int
    ) -> "Table":
        own, factors, count = hints_of(kernel), formula.factors, len(formula.outcomes)
        hints = own._replace(
            verbatim=lambda name, place: (
                name in factors if place >= count else own.verbatim(name, place)
            )
        )
        survey = Survey.of({"data": data}, hints, _PILOT_ROWS, seed, missing=missing)
        rows = _split(formula, survey.pilot, missing)
        kernel = Variable(None, kernel, "data", "kernel", missing).choose_kernel(rows.outcomes)
        return cls(formula, kernel, rows, survey.sources[0])

    def pilot(self, seed: int) -> Rows:
        return self.rows.take(
            subsample(self.rows.outcomes, np.ones(len(self.rows)), _PILOT_ROWS, seed)[0]
        )

    def fold(self, summarise: Callable[[Rows, int], Any]) -> Any:
        """The sum of `summarise(rows, part's number)` over all the rows."""
        if self.source is None:
            return summarise(self.rows, 0)
        formula, missing = self.formula, self.source.missing
        return self.source.fold(
            lambda part, _, number: summarise(_split(formula, part, missing), number), quietly=True
        )


def _split(formula: Formula, part: Sample, missing: Missing) -> Rows:
    """From the outcomes, the predictors and any weights, side by side."""
    ends = np.cumsum([0, len(formula.outcomes), len(formula.predictors), 1]).tolist()
    outcomes, predictors, weights = (
        replace(part, values=part.values[:, start:end], columns=part.columns[start:end])
        for start, end in zip(ends, ends[1:], strict=False)
    )
    check_complete(formula, predictors, missing)
    values = weights.values[:, 0] if weights.columns else np.ones(len(part))
    if not (values >= 0).all() or any(
        column.kind not in ("number", "boolean") for column in weights.columns
    ):
        raise InputError(
            "weights names a column with text, gaps or negative values. Give each row a number "
            "that is zero or more."
        )
    return Rows(outcomes, predictors, values, None).take(values > 0)


def check_complete(formula: Formula, predictors: Sample, missing: Missing) -> None:
    for column, gaps in zip(predictors.columns, predictors.gaps.T, strict=True):
        if gaps.any() and (column.is_numeric or missing == "raise"):
            remedy = "" if column.is_numeric else ", or pass missing='keep' to make a gap a level"
            raise InputError(
                f"data: column {column.name!r}, of the term {formula.term_with(column.name)!r}, is "
                f"missing in {gaps.sum()} row(s), first in row {np.argmax(gaps)}. Rows are never "
                f"dropped for you: drop them or fill it in{remedy}."
            )


def _gower(distances: Any, data: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The inner products that the distances imply (Gower 1966), and their principal coordinates."""
    count = len(data)
    check_decomposition(count)
    values = read_complete(distances, "distances").values
    if values.shape == (count * (count - 1) // 2, 1):
        values = scipy.spatial.distance.squareform(values[:, 0])
    elif isinstance(distances, pd.DataFrame) and not isinstance(data.index, pd.RangeIndex):
        check_aligned("distances", distances, "data", data)
    if values.shape != (count, count):
        raise InputError(
            f"distances has shape {values.shape}, but data has {count} rows. Pass a square "
            "matrix, or what scipy's pdist gives."
        )
    tolerance = 1e-6 * np.abs(values).max()
    if (
        not tolerance
        or max(np.abs(values - values.T).max(), values.diagonal().max(), -values.min()) > tolerance
    ):
        raise InputError(
            "distances must be symmetric, never negative, zero on the diagonal and not all zero. "
            "If it holds similarities, pass kernel=bk.kernels.Precomputed(matrix) and "
            "outcome=range(n)."
        )
    gower = -((values + values.T) ** 2) / 8
    gower -= gower.mean(axis=0)
    gower -= gower.mean(axis=1, keepdims=True)
    variances, axes = positive_eigenpairs(gower, floor=1e-12 * np.trace(gower))
    return gower, axes * np.sqrt(variances)


def decoded(predictors: Sample, column: int, codes: np.ndarray) -> pd.Index:
    """The levels as the user wrote them."""
    own = predictors.columns[column]
    cells = own.decode(codes)
    is_whole = own.kind == "number" and bool(
        np.all(codes == np.round(codes)) and np.all(np.abs(codes) < 2**53)
    )
    return pd.Index(
        cells.astype(int) if is_whole else cells, name=own.name, tupleize_cols=False
    ).infer_objects()
