"""Cells' means of any function f of the rows, with intervals and ranks.

At the stand-in points, f is regressed on the features. A cell's mean of that part follows from its
features' posterior. What is left of f is treated as the features' tail is: the cell's own rows give
it, as far as the model trusts them. So a cell can answer from its own rows and the points alone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.special import betaincinv, log_ndtr, stdtrit

from bayeskme.data.record import Record
from bayeskme.data.sample import Name, Sample, as_name
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.expectation import AtomMeans, plain_atom_means
from bayeskme.embedding.uncertainty import wilson
from bayeskme.errors import InputError
from bayeskme.mixed.frame import Frame
from bayeskme.mixed.model import Cells

Quantity = Callable[[Any], Any] | Name | None

_POOLED_ROWS = 3.0  # The model's variance of f in a cell counts as so many of the cell's rows.
# The degrees of freedom that a cell borrows, and the further ones of a cell that borrows all.
_BORROWED_DOF, _POOLED_DOF = 6.0, 30.0
_POINTS_WORTH = 500.0  # rows, for the mean of what the features leave of f
_FOLLOWS_NOISE = (
    0.75  # Where f varies more within cells, it varies more between them, by this power.
)
_SKEWNESS = (
    0.25  # For skewed values the deviation grows with the mean, by this much of the skewness.
)
_RANK_DRAWS = 1000
_CLEAR = 4.0  # standard errors


class Means(NamedTuple):
    """The `mean` and `variance`, (C, q), of functions that lie between `low` and `high`, (q,).

    One `is_rate` if it takes no other values. `only` is −1 where a cell has shown none but the
    lower one, and 1 for the higher. Such an outcome is as sure as `rows` make it, (C, 1).
    """

    mean: np.ndarray
    variance: np.ndarray
    dof: np.ndarray
    low: np.ndarray
    high: np.ndarray
    is_rate: np.ndarray
    rows: np.ndarray
    only: np.ndarray
    skew: np.ndarray | float = 0.0

    def interval(self, prob: float) -> tuple[np.ndarray, np.ndarray]:
        """The central one, of a Beta distribution for a rate and a Student one otherwise."""
        levels = np.array([1 - prob, 1 + prob])[:, None, None] / 2
        multiples = stdtrit(self.dof, levels)
        ends = self.mean + np.sqrt(self.variance) * multiples * np.exp(
            np.clip(multiples * self.skew, -1, 1)
        )
        if (rates := self.is_rate).any():
            rate, shapes = self._as_rates()
            shares = betaincinv(*shapes, levels)
            # An outcome that was never seen shows no spread.
            unseen = np.clip(wilson(rate.round(), self.rows, prob), 0, 1)
            shares = np.where(np.minimum(rate, 1 - rate) < 1e-6, unseen, shares)
            # A rate may be exactly zero or one, which no Beta distribution allows.
            reach = (
                np.sqrt(self.variance[:, rates])
                * stdtrit(self.dof, levels[1])
                / (self.high - self.low)[rates]
            )
            shares[0][(rate < reach) | (self.only[:, rates] < 0)] = 0
            shares[1][(1 - rate < reach) | (self.only[:, rates] > 0)] = 1
            ends[..., rates] = self.low[rates] + (self.high - self.low)[rates] * shares
        lower, upper = np.clip(ends, self.low, self.high)
        return np.minimum(lower, self.mean), np.maximum(upper, self.mean)

    def rank_interval(self, prob: float, seed: int) -> np.ndarray:
        """For one function, that of each cell's rank, counted from one for the lowest mean."""
        generator, count = np.random.default_rng(seed), len(self.mean)
        ranks, shapes = np.empty((_RANK_DRAWS, count), dtype=np.int32), self._as_rates()[1]
        for draw in ranks:
            if self.is_rate[0]:
                values = generator.beta(*shapes)
            else:
                values = self.mean + np.sqrt(self.variance) * generator.standard_t(self.dof)
            # Shuffled first, so that cells that are certainly equal share their places.
            order = generator.permutation(count)
            draw[order[np.argsort(values[order, 0])]] = np.arange(1, count + 1)
        levels = [(1 - prob) / 2, (1 + prob) / 2]
        return np.quantile(ranks, levels, axis=0, method="inverted_cdf").astype(int)

    def _as_rates(self) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
        """The rates from 0 to 1, and the shapes of their Beta distributions."""
        own = self.is_rate
        extent = self.high[own] - self.low[own]
        rate = np.clip((self.mean[:, own] - self.low[own]) / extent, 1e-9, 1 - 1e-9)
        total = np.clip(
            rate * (1 - rate) / (self.variance[:, own] / extent**2 + 1e-30) - 1, 1, 1e12
        )
        return rate, (rate * total, (1 - rate) * total)


@dataclass(frozen=True, eq=False, repr=False)
class Answerer(Record):
    """Some `cells` in the features of `frame` times `turn`, and their own `rows`.

    `noise` has the features' pooled variances. `shares`, (C, rows), gives the plain averages, and
    `kept` is each row's weight in its cell's tail. So many rows were `fitted`. If the cells
    `are_whole`, nothing was averaged over, and their rows are a sample of them.
    """

    frame: Frame
    turn: np.ndarray
    noise: np.ndarray
    cells: Cells
    rows: Sample
    shares: scipy.sparse.csr_array
    kept: scipy.sparse.csr_array
    fitted: float
    are_whole: bool

    @cached_property
    def everything(self) -> Sample:
        """The own rows, and then the points."""
        return self.rows.followed_by(self.frame.points, "points")

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each cell's effective number of rows."""
        squares = (self.shares**2).sum(axis=1)
        return np.divide(1, squares, out=np.zeros(len(squares)), where=squares > 0)

    @cached_property
    def _offsets(self) -> np.ndarray:
        """What the points must add to the features of the rows that are kept, (C, R)."""
        own = np.linalg.solve(self.turn.T, self.cells.means.T).T
        own -= (1 - self.kept.sum(axis=1))[:, None] * self.frame.point_features.mean(axis=0)
        for start in range(0, len(self.rows), 8192):
            some = slice(start, start + 8192)
            own -= self.kept[:, some] @ self.frame.features(self.rows.take(some))
        return own

    def weights(self) -> np.ndarray:
        """Of the first cell, on `everything`. They sum to one, and some may be negative."""
        kept = self.kept[[0]].toarray()[0]
        on_points = (1 - kept.sum()) / len(self.frame.points) + self._offsets[
            0
        ] @ self.frame.regression
        return np.append(kept, on_points)

    def weight_noise(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """Posterior deviations of those weights, (count, everything)."""
        normal = generator.standard_normal((count, len(self.turn))) * np.sqrt(
            self.cells.variances[0]
        )
        on_points = np.linalg.solve(self.turn.T, normal.T).T @ self.frame.regression
        return np.pad(on_points, ((0, 0), (len(self.rows), 0)))

    def means(self, found: AtomMeans) -> Means:
        """From the functions' values at `everything`."""
        values, count = found.values, len(self.rows)
        low, high = values[count:].min(axis=0), values[count:].max(axis=0)
        is_rate = found.is_rate | (
            (low < high) & np.all((values == low) | (values == high), axis=0)
        )
        low, high = np.where(is_rate & ~found.is_rate, (low, high), found.possible_range())
        known = np.ones(values.shape) if found.known is None else found.known
        counted = known[count:].sum(axis=0)
        centre = np.sum((known * values)[count:], axis=0) / np.maximum(counted, 1)
        centred = known * (values - centre) * (np.ptp(values, axis=0) > 0)
        share = 1.0 if found.known is None else self._estimates(known)
        # A cell whose values are all missing is like any other.
        share = np.maximum(share, np.maximum(counted, 1) / len(self.frame.points) / 2)

        at_points, features = centred[count:], self.frame.point_features
        slopes = self.frame.regression @ at_points
        left = at_points - (features - features.mean(axis=0)) @ slopes
        leverage = np.einsum("pj,jp->", features, self.frame.regression) / len(features)
        left = np.var(left, axis=0) / (1 - leverage) ** 2
        variance, dof = self._variance(centred, self.shares @ known[:count], slopes, left)
        estimate = self._estimates(centred)
        moved, added = self._beyond(centred, estimate, slopes, left)
        mean = centre + (estimate + moved) / share
        # Its own gaps leave a cell less sure than the model's share of them would.
        own = (self.sizes[:, None] * (self.shares @ known[:count]) + _POOLED_ROWS * share) / (
            self.sizes[:, None] + _POOLED_ROWS
        )
        variance = (variance + added) / (share * np.clip(own, share / 2, share))
        mean = np.clip(np.where(is_rate, _within(mean, variance, low, high), mean), low, high)

        second = np.mean(at_points**2, axis=0) + 1e-150
        skew = np.mean(at_points**3, axis=0) / second**2 * np.sqrt(np.minimum(variance, second))
        only = one_sided(values[:count], known[:count], self.shares, low)
        rows = np.minimum(1 / (self.cells.tail[:, None] + 1e-300), self.fitted)
        return Means(mean, variance, dof, low, high, is_rate, rows, only, _SKEWNESS * skew)

    def _variance(
        self, values: np.ndarray, known: np.ndarray, slopes: np.ndarray, left: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """And its degrees of freedom. f is `known` in this share of each cell's rows, and the
        features' `slopes` leave the variance `left` of it."""
        cells, sizes, own = self.cells, self.sizes[:, None], values[: len(self.rows)]
        sizes = sizes * known
        squares = np.linalg.solve(self.turn, slopes) ** 2
        # The points' own mean of what is left is not exactly the rows'.
        tail = cells.tail + (1 - self.kept.sum(axis=1)) ** 2 / _POINTS_WORTH
        variance = cells.variances @ squares + np.outer(tail, left)
        modelled = cells.noise @ squares + left + 1e-150
        # That variance is for the model's noise, and f may vary more in this cell, or less.
        expected = np.maximum(
            self._estimates(values**2) - self._estimates(values) ** 2, modelled / 4
        )
        seen, spare = (
            np.maximum(self.shares @ own**2 - (self.shares @ own) ** 2, 0),
            np.maximum(sizes - 1, 0),
        )
        within = (sizes * seen + _POOLED_ROWS * expected) / (spare + _POOLED_ROWS)
        trust = np.minimum(sizes * variance / modelled, 1)
        pooled = np.minimum(modelled, self.noise @ squares + left + 1e-150)
        between = (np.maximum(expected, within) / pooled) ** _FOLLOWS_NOISE
        variance = variance * (trust * within / modelled + (1 - trust) * between)
        # Where only the cell's own rows show that f varies, they are all there is to go by.
        variance = np.where(modelled > 1e-149, variance, seen / np.maximum(spare, 1))
        return variance, dof_of(sizes, 1 - trust.mean(axis=1, keepdims=True))

    def _beyond(
        self, values: np.ndarray, estimate: np.ndarray, slopes: np.ndarray, left: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """What to add to means and variances where a cell's own rows clearly say otherwise.

        Unless the cells are whole, their rows can speak only of what the features leave of f.
        """
        sizes, own = np.maximum(self.sizes[:, None], 1), values[: len(self.rows)]
        if self.are_whole:
            left = left + self.noise @ np.linalg.solve(self.turn, slopes) ** 2
        else:
            at_points = values[len(own) :] - self.frame.point_features @ slopes
            own = own - self.frame.features(self.rows, slopes) - at_points.mean(axis=0)
            estimate = self.kept @ own
        mean = self.shares @ own
        squares = sizes * np.maximum(self.shares @ own**2 - mean**2, 0)
        noise = (squares + _POOLED_ROWS * left) / (sizes - 1 + _POOLED_ROWS) / sizes
        share = np.maximum(1 - _CLEAR**2 * noise / ((mean - estimate) ** 2 + 1e-300), 0) * (
            sizes > 1.5
        )
        return share * (mean - estimate), share * noise

    def _estimates(self, values: np.ndarray) -> np.ndarray:
        own, at_points = values[: len(self.rows)], values[len(self.rows) :]
        borrowed = np.outer(1 - self.kept.sum(axis=1), at_points.mean(axis=0))
        return self.kept @ own + borrowed + self._offsets @ (self.frame.regression @ at_points)

    def table(self, f: Quantity, prob: float, seed: int) -> pd.DataFrame:
        """Each cell's mean of one quantity, and its rank."""
        found = read_quantity(f, self.everything)
        return mean_table(
            self.means(found), found.take(slice(len(self.rows))), self.shares, prob, seed
        )


def dof_of(rows: Any, borrowed: Any) -> Any:
    """Of a cell's Student tails, from its effective rows and the share that it has borrowed."""
    return np.maximum(rows - 1, 0) + _BORROWED_DOF + _POOLED_DOF * borrowed**2


def one_sided(values: np.ndarray, known: np.ndarray, shares: Any, low: np.ndarray) -> np.ndarray:
    """The `only` of `Means`, from the cells' own rows."""
    return 1 * (shares @ (known * (values > low)) > 0) - (shares @ (known * (values <= low)) > 0)


def _within(
    mean: np.ndarray, variance: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """The mean of a normal that is cut off at the nearer bound."""
    deviation = np.sqrt(variance) + 1e-150
    sign = np.where(mean - low < high - mean, 1, -1)
    room = np.clip(np.minimum(mean - low, high - mean) / deviation, -30, 30)
    return mean + sign * deviation * np.exp(-(room**2) / 2 - log_ndtr(room)) / np.sqrt(2 * np.pi)


def mean_table(means: Means, own: AtomMeans, shares: Any, prob: float, seed: int) -> pd.DataFrame:
    """`own` has the quantity at the cells' own rows, whose plain averages `shares` gives."""
    known = np.ones(len(own.values)) if own.known is None else own.known[:, 0]
    total, (lower, upper) = shares @ known, means.interval(prob)
    plain = np.divide(
        shares @ (known * own.values[:, 0]), total, out=np.full(len(total), np.nan), where=total > 0
    )
    rank = pd.Series(means.mean[:, 0]).rank(method="min").to_numpy(int)
    rank_lower, rank_upper = means.rank_interval(prob, seed)
    return pd.DataFrame(
        {
            "estimate": means.mean[:, 0],
            "lower": lower[:, 0],
            "upper": upper[:, 0],
            "plain": plain,
            "rows": ((shares != 0) @ known).round().astype(int),
            "rank": rank,
            "rank_lower": np.minimum(rank_lower, rank),
            "rank_upper": np.maximum(rank_upper, rank),
        }
    )


def read_quantity(f: Quantity, rows: Sample) -> AtomMeans:
    """One number for each row, from a user's function or column."""
    if not callable(f):
        column = rows.values[:, _position_of(f, rows)]
        return read_quantity(lambda _: column, rows)
    found = plain_atom_means(Atoms.of(rows), f)
    if found.values.shape[1] != 1:
        raise InputError(
            f"f returned {found.values.shape[1]} numbers for each row, but cells are ranked by "
            "one. Call expect once for each."
        )
    if found.known is not None and not found.known.any():
        raise InputError("f is missing in every row, so it has no mean. Choose another column.")
    return found


def _position_of(name: Any, rows: Sample) -> int:
    is_only_column = name is None and len(rows.columns) == 1
    is_name = np.isscalar(name) or isinstance(name, tuple)
    if not (is_only_column or (is_name and as_name(name) in rows.names)):
        shown = repr(name) if name is None or is_name else f"a {type(name).__name__}"
        raise InputError(
            f"f is {shown}. Pass a function that gives a number for each row, or one of the "
            f"columns {rows.names}."
        )
    position = 0 if is_only_column else rows.names.index(as_name(name))
    column = rows.columns[position]
    if column.kind not in ("number", "boolean"):
        raise InputError(
            f"f names {column.name!r}, which holds {column.kind} values. Pass a function that "
            f"turns them into numbers, such as lambda rows: rows[{column.name!r}] == value."
        )
    return position


def quantity_in_words(f: Quantity) -> str:
    name = getattr(f, "__name__", "f") if callable(f) else f
    return f"mean of {'f' if name == '<lambda>' else name}"
