"""What one pass over the rows shows of the predictors: their levels, ranges and groupings.

Each predictor has a *basis* that spans the constant: a factor's indicators, a number's [1, x], or
B-splines.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy
import scipy.sparse

from bayeskme.data.record import Record
from bayeskme.data.sample import Sample
from bayeskme.errors import InputError
from bayeskme.regression.formula import Predictor
from bayeskme.regression.table import Rows

MOST_SHARED_COLUMNS = 2000


@dataclass(frozen=True)
class Census:
    """The distinct combinations of the factors, each with its rows' count, `weight` and `square`d
    weights, and each predictor's least and greatest value. `like` has every label."""

    cells: pd.DataFrame
    like: Sample

    @classmethod
    def of(cls, factors: list[int], rows: Rows, part: int) -> "Census":
        values, weights = rows.predictors.values, rows.weights
        columns = {"rows": 1, "weight": weights, "square": weights**2}
        columns |= {f"{end} {j}": own for end in ("min", "max") for j, own in enumerate(values.T)}
        keys = pd.MultiIndex.from_arrays([np.zeros(len(rows)), *values.T[factors]])
        return cls(_merged(pd.DataFrame(columns, keys)), rows.predictors.take(slice(0)))

    def __add__(self, other: "Census") -> "Census":
        return Census(
            _merged(pd.concat([self.cells, other.cells])), self.like.followed_by(other.like, "data")
        )

    def ends(self, end: str) -> np.ndarray:
        return self.cells.filter(like=end).to_numpy()


def _merged(cells: pd.DataFrame) -> pd.DataFrame:
    how = {name: name[:3] if " " in name else "sum" for name in cells}
    return cells.groupby(level=list(range(cells.index.nlevels))).agg(how)


@dataclass(frozen=True, eq=False, repr=False)
class Basis(Record):
    """Of one predictor, which is a `function` of the predictors' `column`.

    `grid` has a factor's codes in order, a number's mean and deviation, or a spline's knots.
    `centred` is its coding.
    """

    text: str
    column: int
    function: str
    grid: np.ndarray
    degree: int
    centred: np.ndarray

    @classmethod
    def of(cls, predictor: Predictor, census: Census, pilot: Rows) -> "Basis":
        j = census.like.names.index(predictor.column)
        column, function, text = census.like.columns[j], predictor.function, predictor.text
        low, high = census.ends("min")[:, j], census.ends("max")[:, j]
        if low.min() == high.max():
            raise InputError(
                f"formula: {text!r} has one value in all the rows, so it is confounded with the "
                "mean. Drop it."
            )
        if not column.is_numeric and function not in ("", "factor"):
            raise InputError(
                f"formula: the term {text!r} needs numbers, but its column holds {column.kind} "
                "values."
            )
        if function == "factor" or not column.is_numeric:
            codes = in_order(census.like, j, np.unique(low))
            check_size(text, len(codes))
            shares = np.bincount(pd.Index(codes).get_indexer(low), census.cells["weight"])
            contrasts = scipy.linalg.helmert(len(codes)).T
            return cls(text, j, "factor", codes, 0, contrasts - shares @ contrasts / shares.sum())
        basis, weights = (
            cls(text, j, function, np.array([0.0, 1.0]), 0, np.array([[0.0], [1.0]])),
            pilot.weights / pilot.weights.sum(),
        )
        ends = np.array([low.min(), high.max()])
        if function not in ("spline", "poly"):
            values, extent = (
                basis.numbers(pilot.predictors.values[:, j]),
                np.ptp(basis.numbers(ends)),
            )
            deviation = np.sqrt(weights @ (values - weights @ values) ** 2)
            return replace(basis, grid=np.array([weights @ values, deviation or extent]))
        degree = predictor.size if function == "poly" else min(3, predictor.size)
        inner = np.quantile(
            np.unique(pilot.predictors.values[:, j]),
            np.linspace(0, 1, predictor.size - degree + 2)[1:-1],
        )
        inner = np.unique(inner[(ends[0] < inner) & (inner < ends[1])])
        basis = replace(
            basis,
            grid=np.r_[[ends[0]] * (degree + 1), inner, [ends[1]] * (degree + 1)],
            degree=degree,
        )
        # Neighbouring coefficients differ by independent steps (Eilers and Marx 1996).
        raw = basis.raw(pilot.predictors.values)
        steps = np.tri(raw.shape[1], raw.shape[1] - 1, k=-1)
        steps -= weights @ raw @ steps
        return replace(
            basis, centred=steps / (np.sqrt(weights @ np.sum((raw @ steps) ** 2, axis=1)) or 1)
        )

    @property
    def is_factor(self) -> bool:
        return self.function == "factor"

    @property
    def constant(self) -> np.ndarray:
        """The combination of the raw columns that is one."""
        return np.ones(len(self.centred)) if self.is_factor or self.degree else np.array([1.0, 0.0])

    def numbers(self, values: np.ndarray) -> np.ndarray:
        if self.function in ("log", "sqrt") and (
            values.min() < 0 or (self.function == "log" and values.min() == 0)
        ):
            raise InputError(
                f"formula: the term {self.text!r} is not defined at {values.min():g}. Shift the "
                "column first."
            )
        return getattr(np, self.function)(values) if self.function in ("log", "sqrt") else values

    def raw(self, predictors: np.ndarray) -> scipy.sparse.csr_array:
        values = predictors[:, self.column]
        if self.is_factor:
            return indicators(pd.Index(self.grid).get_indexer(values), len(self.grid))
        if not self.degree:
            standard = (self.numbers(values) - self.grid[0]) / self.grid[1]
            return scipy.sparse.csr_array(np.column_stack([np.ones(len(values)), standard]))
        if values.min() < self.grid[0] or values.max() > self.grid[-1]:
            raise InputError(
                f"The term {self.text!r} was fitted from {self.grid[0]:g} to {self.grid[-1]:g}, "
                "and says nothing beyond. Stay within that range."
            )
        return scipy.sparse.csr_array(
            scipy.interpolate.BSpline.design_matrix(values, self.grid, self.degree)
        )


@dataclass(frozen=True, eq=False, repr=False)
class Grouping(Record):
    """The levels that some `columns` of the predictors make together.

    `values`, (levels, predictors), has each level's value of every predictor that is constant
    within all levels, and NaN for the others.
    """

    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, columns: list[int], census: Census) -> "Grouping":
        keys = [np.zeros(len(census.cells)), *census.ends("min").T[columns]]
        low, high = (
            pd.DataFrame(census.ends(end)).groupby(keys).agg(end).to_numpy()
            for end in ("min", "max")
        )
        return cls(np.array(columns, dtype=int), np.where((low == high).all(axis=0), low, np.nan))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def implies(self) -> np.ndarray:
        """Which predictors a level fixes."""
        return ~np.isnan(self.values[0])

    def nests_in(self, other: "Grouping") -> bool:
        return bool(self.implies[other.columns].all())

    def level(self, predictors: np.ndarray) -> np.ndarray:
        """Each row's number among the levels, or −1."""
        return self._index.get_indexer(self._keys(predictors))

    @property
    def _index(self) -> pd.MultiIndex:
        # Made anew each time: pandas fills an index's tables lazily, which Dask's threads would
        # race to do.
        return self._keys(self.values)

    def _keys(self, predictors: np.ndarray) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([np.zeros(len(predictors)), *predictors.T[self.columns]])


def in_order(like: Sample, column: int, codes: np.ndarray) -> np.ndarray:
    """Distinct codes in the order of their categories, or else of their labels."""
    own = like.columns[column]
    if own.kind not in ("category", "object"):
        return codes
    labels = [own.labels[code] for code in codes.tolist()]
    keys = [
        (own.place_of(code), (0, x, "") if isinstance(x, int | float) else (1, 0, str(x)))
        for code, x in zip(codes.tolist(), labels, strict=True)
    ]
    return codes[sorted(range(len(codes)), key=keys.__getitem__)]


def check_size(name: str, columns: float) -> None:
    if columns > MOST_SHARED_COLUMNS:
        raise InputError(
            f"formula: the term {name!r} has {columns:,.0f} levels, and the limit for a fixed term "
            f"is {MOST_SHARED_COLUMNS:,}. If they are a sample of clusters, write (1 | {name})."
        )


def indicators(level: np.ndarray, count: int) -> scipy.sparse.csr_array:
    """A row for each of the levels' numbers, which is empty for −1."""
    is_seen = level >= 0
    entries = np.ones(is_seen.sum()), level[is_seen], np.append(0, np.cumsum(is_seen))
    return scipy.sparse.csr_array(entries, (len(level), count))
