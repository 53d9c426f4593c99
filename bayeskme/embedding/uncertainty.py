"""Intervals for the mean of any function of the rows, and for a column's quantiles.

The prior says nothing of a function outside the kernel's space. So for a sample these come from the
rows alone. A posterior that is given by draws on real rows has its draws' quantiles instead.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy
from scipy.special import ndtri, stdtrit

from bayeskme.embedding.expectation import AtomMeans
from bayeskme.embedding.quantiles import weighted_quantiles
from bayeskme.errors import warn

_MOST_THRESHOLDS = 512
_ROUNDING = 1e-9
_FEW_EVENTS = 5

Ends = tuple[np.ndarray, np.ndarray]


class Uncertainty(Protocol):
    """Values have one row for each row of the posterior's `Implied` distribution."""

    def of_means(self, means: AtomMeans, prob: float) -> Ends:
        """Lower and upper ends, each (q,)."""
        ...

    def of_quantiles(self, values: np.ndarray, levels: np.ndarray, prob: float) -> Ends:
        """Lower and upper ends for one column, each like `levels`."""
        ...


class RowUncertainty(NamedTuple):
    """That of an average with these `weights`, of `rows` effective rows.

    A sketch's weights only stand in for its stream's. Standard normal multiples of its
    `directions`, (len(weights), K), are then their error.
    """

    weights: np.ndarray
    rows: float
    directions: np.ndarray | None = None

    def of_means(self, means: AtomMeans, prob: float) -> Ends:
        """Wilson's interval for a rate. Otherwise Student's, made longer on a long tail's side."""
        level = (1 + prob) / 2
        mean, deviation, skewness, rows = self._moments(means)
        is_rate = means.is_rate
        if (~is_rate & (deviation == 0)).any():
            warn(
                "A column, or f, has one value in all the rows, so its interval has no width. It "
                "says nothing of values that were not seen."
            )
        # One row says nothing of the spread.
        dof = np.maximum(rows - 1, 1e-3)
        multiple = stdtrit(np.maximum(dof, 1), level) / np.sqrt(dof)
        # For skewed values the deviation grows with the mean, by half the skewness if they are
        # like a gamma's. A sample that missed the tail has both too low.
        growth = np.clip(multiple * skewness / 2, -2, 2)
        lower = mean - multiple * deviation * np.exp(np.maximum(-growth, 0))
        upper = mean + multiple * deviation * np.exp(np.maximum(growth, 0))
        lower, upper = np.where(is_rate, wilson(mean, rows, prob), (lower, upper))
        # Few rows can all have one sign by chance.
        is_sign_sure = is_rate | (rows >= -np.log2(1 - level))
        least, most = np.where(is_sign_sure, means.possible_range(), [[-np.inf], [np.inf]])
        return np.clip(lower, least, most), np.clip(upper, least, most)

    def of_quantiles(self, values: np.ndarray, levels: np.ndarray, prob: float) -> Ends:
        """Between two order statistics, which needs no assumption on the distribution."""
        estimates = weighted_quantiles(values, self.weights, levels)
        is_below = AtomMeans.of_being_below(values, estimates)
        sizes = [max(1, round(size)) for size in self._moments(is_below)[3]]
        ranks = [_order_statistics(n, level, prob) for n, level in zip(sizes, levels, strict=True)]
        shares = (np.transpose(ranks) - 0.5) / sizes
        ends = weighted_quantiles(values, self.weights, shares)
        is_open = ((shares < 0) | (shares > 1)) & ~np.isnan(ends)
        lower, upper = np.where(is_open, np.copysign(np.inf, shares), ends)
        return lower, upper

    def weight_draws(self, num: int, generator: np.random.Generator) -> np.ndarray:
        """(num, len(weights)). For a sample, this is the Bayesian bootstrap."""
        if self.directions is None:
            return generator.dirichlet(self.rows * self.weights, num)
        normal = generator.standard_normal((num, self.directions.shape[1]))
        return self.weights + normal @ self.directions.T

    def _moments(self, means: AtomMeans) -> tuple[np.ndarray, ...]:
        """Each function's mean, deviation and skewness, and the rows that its mean is worth."""
        known = np.ones(means.values.shape) if means.known is None else means.known
        share_known = np.maximum(self.weights @ known, 1e-300)
        mean = self.weights @ (known * means.values) / share_known
        varies = np.ptp(means.values[self.weights != 0], axis=0) > 0
        residuals = varies * known * (means.values - mean)
        positive = np.maximum(self.weights, 0)[:, None] * known
        positive /= np.maximum(positive.sum(axis=0), 1e-300)
        deviation = np.sqrt((positive * residuals**2).sum(axis=0))
        standardised = residuals / np.where(deviation > 0, deviation, 1)
        skewness = (positive * standardised**3).sum(axis=0)
        rows = self.rows * share_known
        if self.directions is not None:
            variance = ((self.directions.T @ standardised / share_known) ** 2).sum(axis=0)
            implied = 1 + 1 / np.maximum(variance, 1e-300)
            rows = np.minimum(rows, np.where(deviation > 0, implied, len(self.weights)))
        return mean, deviation, skewness, np.maximum(rows, 1)


def wilson(rate: np.ndarray, rows: Any, prob: float) -> Ends:
    """The rates p for which (rate − p)² ≤ z² p(1 − p)/rows (Wilson 1927)."""
    rate, added = np.clip(rate, 0, 1), ndtri((1 + prob) / 2) ** 2 / rows
    middle = (rate + added / 2) / (1 + added)
    half_width = np.sqrt(added * rate * (1 - rate) + added**2 / 4) / (1 + added)
    return middle - half_width, middle + half_width


def with_wilson(means: AtomMeans, estimate: np.ndarray, ends: Ends, rows: Any, prob: float) -> Ends:
    """Ends that were read from the data's spread, made possible, and honest about rare events.

    An event that was never seen shows no spread, and one that was seldom seen shows too little. So
    the end of such a rate that faces ½ is at least as far out as Wilson's for so many `rows`.
    """
    least, most = wilson(estimate, rows, prob)
    is_rare = means.is_rate & (np.minimum(estimate, 1 - estimate) * rows < _FEW_EVENTS)
    lower = np.where(is_rare & (estimate > 0.5), np.minimum(ends[0], least), ends[0])
    upper = np.where(is_rare & (estimate < 0.5), np.maximum(ends[1], most), ends[1])
    return np.clip(lower, *means.possible_range()), np.clip(upper, *means.possible_range())


def _order_statistics(size: int, level: float, prob: float) -> tuple[int, int]:
    """The closest ranks, from 1, whose values hold the quantile with probability `prob`.

    The number of rows below the quantile is binomial, and its likeliest values are taken first.
    If the rows' whole range holds it too seldom, the rank 0 or `size` + 1 leaves an end open.
    """
    reach = 10 * np.sqrt(size * level * (1 - level)) + 10
    counts = np.arange(max(0, int(size * level - reach)), min(size, int(size * level + reach)) + 1)
    chances = scipy.stats.binom.pmf(counts, size, level)
    is_inside = (counts > 0) & (counts < size)
    if chances @ is_inside >= prob:
        counts, chances = counts[is_inside], chances[is_inside]
    likeliest = np.argsort(-chances, kind="stable")
    taken = counts[likeliest[: np.searchsorted(np.cumsum(chances[likeliest]), prob) + 1]]
    return int(taken.min()), int(taken.max()) + 1


class DrawUncertainty(NamedTuple):
    """That of draws of the weights, each `coefficients` plus a column of `frame @ mixing`."""

    coefficients: np.ndarray
    frame: Any
    mixing: np.ndarray

    def mean_draws(self, means: AtomMeans) -> np.ndarray:
        """(draws, q)."""
        known = np.ones((len(means.values), 1)) if means.known is None else means.known
        totals, shares = self._sums(means.values * known), self._sums(known)
        return np.divide(totals, shares, out=np.full(totals.shape, np.nan), where=shares != 0)

    def of_means(self, means: AtomMeans, prob: float) -> Ends:
        """The draws' quantiles. They cannot show an event that no row has, which gets Wilson's."""
        ends = np.quantile(self.mean_draws(means), [(1 - prob) / 2, (1 + prob) / 2], axis=0)
        lower, upper = np.clip(ends, *means.possible_range())
        shares = self.coefficients / self.coefficients.sum()
        is_stuck = means.is_rate & ((upper < _ROUNDING) | (lower > 1 - _ROUNDING))
        unseen = wilson(lower.round(), 1 / (shares @ shares), prob)
        lower, upper = np.where(is_stuck, np.clip(unseen, 0, 1), (lower, upper))
        return lower, upper

    def of_quantiles(self, values: np.ndarray, levels: np.ndarray, prob: float) -> Ends:
        thresholds = np.unique(values[~np.isnan(values)])
        if not len(thresholds):
            return np.full(len(levels), np.nan), np.full(len(levels), np.nan)
        if len(thresholds) > _MOST_THRESHOLDS:
            # They are dense where the weights are large.
            grid = np.linspace(0, 1, _MOST_THRESHOLDS)
            spaced = weighted_quantiles(values, np.abs(self.coefficients), grid)
            thresholds = np.unique(np.append(spaced, thresholds[[0, -1]]))
        cumulative = self._sums(1.0 * (values[:, None] <= thresholds))
        shares = cumulative[:, :-1] / cumulative[:, -1:]
        draws = np.array([thresholds[(shares < level).sum(axis=1)] for level in levels])
        tails = [(1 - prob) / 2, (1 + prob) / 2]
        lower, upper = np.quantile(draws, tails, axis=1, method="inverted_cdf")
        return lower, upper

    def _sums(self, values: np.ndarray) -> np.ndarray:
        """Under each draw, the weighted sum of each column: (draws, q)."""
        return self.coefficients @ values + self.mixing.T @ (self.frame.T @ values)
