"""Intervals for a mean, or for the difference of two: of numbers, of rates and of quantiles.

Where each side has an interval of its own shape, the difference's is recovered from the two, by
the method of Zou and Donner (2008).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaincinv, ndtr, ndtri, stdtrit

from bayeskme.compute.linalg import principal_axes
from bayeskme.embedding.expectation import AtomMeans
from bayeskme.embedding.quantiles import weighted_quantiles

FIELDS = ["estimate", "lower", "upper"]

_JOINT_DRAWS = 4000
_GROWTH, _SHORT_SIDE, _CHANCE_SKEW = 0.7, 0.4, 8.0


class Estimates(NamedTuple):
    """The `means` of q functions on each of S sides, (S, q), and their standard `deviations`.

    The estimate is the first side's less the second's, if there is one. Its error has a
    `deviation`, `dof` and `skewness`, (q,), and correlations `loadings` @ `loadings`ᵀ, if those
    were asked for. Each side's mean is worth so many `rows`. A share of its population lies
    `outside` its sample, (S,), and may have any mean within the values' `ranges`, (2, q).
    """

    means: np.ndarray
    deviations: np.ndarray
    deviation: np.ndarray
    dof: np.ndarray
    skewness: np.ndarray
    is_rate: np.ndarray
    rows: np.ndarray
    ranges: np.ndarray
    outside: np.ndarray
    loadings: np.ndarray

    @property
    def estimate(self) -> np.ndarray:
        return self.means[0] - self.means[1:].sum(axis=0)

    @property
    def correlation(self) -> np.ndarray:
        """Of the two sides' errors."""
        product = 2 * self.deviations.prod(axis=0)
        shared = np.sum(self.deviations**2, axis=0) - self.deviation**2
        return np.clip(shared / np.where(product > 0, product, np.inf), -1, 1)

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """The ends, (L, q), that the truth is below with these probabilities, (L, 1) or (L, q)."""
        multiples = stdtrit(self.dof, levels)
        # A sample that missed a long tail has both its mean and its deviation too low. Either
        # sample may have, so the short side grows too. Few normal rows are skewed by chance.
        skewness = self.skewness**3 / (self.skewness**2 + _CHANCE_SKEW / self.dof**2)
        lean = _GROWTH * multiples * skewness
        growth = np.exp(np.minimum(np.maximum(lean, -_SHORT_SIDE * lean), 2))
        reach = np.abs(multiples) * self.deviation * growth
        # Each side errs toward the end that is wanted, the second with its sign changed.
        upward = np.array([multiples > 0, multiples < 0])[: len(self.means)]
        if self.is_rate.any():
            of_rates = _recovered(self._of_rates(levels, upward), self.correlation)
            reach = np.where(self.is_rate, of_rates, reach)
        low, high = self.ranges[:, None, None] - self.means[:, None]
        room = np.maximum(np.where(upward, high, -low), 0)
        unknown = np.tensordot(self.outside, room, 1) * np.abs(2 * levels - 1)
        ends = self.estimate + np.sign(multiples) * np.hypot(reach, unknown)
        return np.where(self.is_rate, np.clip(ends, 1 - len(self.means), 1), ends)

    def table(self, prob: float) -> pd.DataFrame:
        ends = self.quantiles(np.array([[1 - prob], [1 + prob]]) / 2)
        return pd.DataFrame(np.vstack([self.estimate, ends]).T, columns=FIELDS)

    def normal_draws(self, count: int, seed: int) -> np.ndarray:
        """Standard normal errors with the estimates' correlations, (count, q)."""
        generator = np.random.default_rng(seed)
        shared = generator.standard_normal((count, self.loadings.shape[1])) @ self.loadings.T
        rest = np.sqrt(np.maximum(1 - np.sum(self.loadings**2, axis=1), 0))
        return shared + rest * generator.standard_normal(shared.shape)

    def joint_prob(self, prob: float, seed: int) -> float:
        """The probability for each interval, at which all of them hold with probability `prob`."""
        largest = np.abs(self.normal_draws(_JOINT_DRAWS, seed)).max(axis=1)
        return max(prob, float(2 * ndtr(np.quantile(largest, prob)) - 1))

    def _of_rates(self, levels: np.ndarray, upward: np.ndarray) -> np.ndarray:
        """How far each side's Jeffreys interval reaches, (S, L, q), at the number of rows that its
        variance is worth (Korn and Graubard 1998)."""
        rates = np.clip(self.means, 0, 1)
        spread, variances = rates * (1 - rates), self.deviations**2
        is_seen = (spread > 1e-12) & (variances > 1e-9 * spread / self.rows)
        rows = np.where(is_seen, spread / np.where(is_seen, variances, 1), self.rows)
        tail = np.minimum(levels, 1 - levels).clip(max=0.499)
        rows = rows[:, None] * (ndtri(tail) / stdtrit(self.dof, tail)) ** 2
        events, rates = rates[:, None] * rows, rates[:, None]
        ends = betaincinv(events + 0.5, rows - events + 0.5, np.where(upward, 1 - tail, tail))
        return np.maximum(np.where(upward, ends - rates, rates - ends), 0)


def ranges_of(means: AtomMeans) -> np.ndarray:
    return np.where(means.is_rate, [[0], [1]], [means.values.min(0), means.values.max(0)])


def loadings_of(terms: np.ndarray) -> np.ndarray:
    """From errors' independent terms, (units, q), whose squares sum to one."""
    if not terms.any():
        return np.zeros((terms.shape[1], 0))
    eigenvalues, axes = principal_axes(terms.T)
    return axes * np.sqrt(eigenvalues)


def _recovered(reaches: np.ndarray, correlation: np.ndarray) -> np.ndarray:
    """How far a difference reaches, from how far each side does."""
    if len(reaches) == 1:
        return reaches[0]
    is_open = np.isinf(reaches).any(axis=0)
    first, second = np.where(is_open, 0, reaches)
    squares = np.maximum(first**2 + second**2 - 2 * correlation * first * second, 0)
    return np.where(is_open, np.inf, np.sqrt(squares))


def quantile_differences(
    values: np.ndarray,
    weights: np.ndarray,
    levels: np.ndarray,
    prob: float,
    estimates_of: Callable[[AtomMeans], Estimates],
) -> np.ndarray:
    """The estimate and both ends, (levels, 3), for one column under two sides' `weights`, (2, N).

    Each side's interval is that of its share below the quantile, turned into values (Woodruff
    1952). An end that the rows are too few to place is infinite.
    """
    found = np.array([weighted_quantiles(values, own, levels) for own in weights])
    if np.isnan(found).any():
        return np.full((len(levels), 3), np.nan)
    thresholds = []
    for own, quantiles in zip(weights, found, strict=True):
        # Among ties, the step of the distribution function that is nearest to the level.
        steps = np.array([quantiles, np.nextafter(quantiles, np.inf)])
        shares = AtomMeans.of_being_below(values, steps.ravel()).average(own).reshape(2, -1)
        thresholds.append(np.choose(np.abs(shares - levels).argmin(axis=0), steps))
    below = estimates_of(AtomMeans.of_being_below(values, np.concatenate(thresholds)))
    multiple = stdtrit(below.dof.reshape(2, -1).min(axis=0), (1 + prob) / 2)
    reaches = np.empty((2, 2, len(levels)))
    for side, own in enumerate(weights):
        deviation, rows = (
            each[side].reshape(2, -1)[side] for each in (below.deviations, below.rows)
        )
        deviation = np.where(deviation > 1e-9, deviation, np.sqrt(levels * (1 - levels) / rows))
        unknown = below.outside[side] * prob * np.array([1 - levels, levels])
        shares = levels + np.array([[-1], [1]]) * np.hypot(multiple * deviation, unknown)
        ends = weighted_quantiles(values, own, shares.clip(0, 1))
        is_open = (shares <= 0) | (shares >= 1)
        reaches[side] = np.where(is_open, np.inf, np.abs(ends - found[side]))
    correlation = below.correlation.reshape(2, -1).mean(axis=0)
    down, up = _recovered(np.array([reaches[0], reaches[1, ::-1]]), correlation)
    return (found[0] - found[1] + np.array([0 * levels, -down, up])).T


def presented(table: pd.DataFrame, means: AtomMeans) -> Any:
    """A series if the function gave one number for each row, and else a row for each number."""
    like = means.present(np.zeros(len(table)))
    if np.ndim(like) == 0:
        return table.iloc[0].rename(None)
    return table.set_axis(like.index) if isinstance(like, pd.Series) else table
