"""One sample's estimate of any mean in a population, and the terms of its error by unit.

With covariates it is doubly robust (Robins, Rotnitzky and Zhao 1994): the population's mean of a
cross-fitted regression, plus the weighted mean of that regression's residuals. It is linear in the
values, so one set of signed weights gives every mean, the quantiles and the embedding.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse

from bayeskme.data.weights import effective_size
from bayeskme.embedding.expectation import AtomMeans
from bayeskme.evidence.design import centred, summing
from bayeskme.shift.cross_fitting import CrossFit
from bayeskme.shift.intervals import Estimates, loadings_of, ranges_of

_MOST_DIRECTIONS = 128


class Carried(NamedTuple):
    """How a sample is carried over to the population with these `target` weights.

    It has the `balancing` weights, the regression's `fit` and `mixture`, and the share of the
    population that lies `outside` the sample. The error may be `of_own_rows`: that for the mean of
    the target's own rows, if it is larger than for their population's.
    """

    target: np.ndarray
    balancing: np.ndarray
    fit: CrossFit
    mixture: np.ndarray
    outside: float
    of_own_rows: bool = False


@dataclass(frozen=True, eq=False)
class Side:
    """Among N pooled rows, the sample's have `own` weights, which sum to one.

    Each row has an independent `unit`. If the sample is not `carried`, a row's error is measured
    from the mean of its `group`, or from the whole sample's if that is −1.
    """

    own: np.ndarray
    unit: np.ndarray
    group: np.ndarray
    carried: Carried | None = None

    @cached_property
    def weights(self) -> np.ndarray:
        """(N,), of any sign."""
        if (carried := self.carried) is None:
            return self.own
        loads = (carried.target - carried.balancing)[:, None]
        return carried.balancing + carried.fit.transposed(loads, carried.mixture)[:, 0]

    @cached_property
    def leverages(self) -> np.ndarray:
        """Each row's unit's share of the mean that its error is measured from."""
        used, found = self.own > 0, np.zeros(len(self.own))
        weights, group = self.own[used], self.group[used] + 1
        whole = np.bincount(group, weights)
        whole[0] = 1
        part = np.unique(self.unit[used] * len(whole) + group, return_inverse=True)[1]
        found[used] = np.bincount(part, weights)[part] / whole[group]
        return np.minimum(found, 0.99)

    def terms(self, values: np.ndarray) -> np.ndarray:
        """Each unit's part of the error, (units, q), for values whose estimated mean is zero."""
        if (carried := self.carried) is None:
            return self._by_unit @ self._within_groups(values)
        predicted = carried.fit.predicted(values, carried.mixture)
        of_target = summing(self.unit, carried.target) @ (predicted - carried.target @ predicted)
        residuals = self._by_unit @ (values - predicted)
        if carried.of_own_rows:
            # The target's rows have residuals of their own, like those of the weighted sample's.
            masses = [np.bincount(self.unit, each) for each in (carried.target, self.weights)]
            ratio = masses[0] @ masses[0] / (masses[1] @ masses[1])
            seen = np.sum(of_target**2, axis=0) / (np.sum(residuals**2, axis=0) + 1e-300)
            residuals *= np.sqrt(1 + np.maximum(ratio - seen, 0))
        return residuals + of_target

    def directions(self, generator: np.random.Generator) -> np.ndarray:
        """Weights on the rows, (N, K), whose standard normal multiples are the weights' error."""
        units = int(self.unit.max()) + 1
        mixing = np.eye(units) if units <= _MOST_DIRECTIONS else _mixing(units, generator)
        found = self._by_unit.T @ mixing
        if (carried := self.carried) is None:
            totals = summing(self.group + 1) @ found
            shares = (
                self.own / np.maximum(np.bincount(self.group + 1, self.own), 1e-300)[self.group + 1]
            )
            found -= (shares * (self.group >= 0))[:, None] * totals[self.group + 1]
        else:
            of_target = carried.target[:, None] * mixing[self.unit]
            of_target -= np.outer(carried.target, of_target.sum(axis=0))
            found += carried.fit.transposed(of_target - found, carried.mixture)
            # The share that lies outside may be like any one of the rows.
            picks = generator.choice(len(self.own), _MOST_DIRECTIONS // 4, p=self.own)
            unknown = np.zeros((len(self.own), len(picks)))
            unknown[picks, np.arange(len(picks))] = carried.outside / np.sqrt(len(picks))
            found = np.hstack([found, unknown])
        return found - np.outer(self.weights, found.sum(axis=0))

    @cached_property
    def _by_unit(self) -> scipy.sparse.csc_array:
        """Residuals from a mean are too small by their leverage (Bell and McCaffrey 2002)."""
        is_held_out = self.carried is not None
        return summing(self.unit, self.weights / np.sqrt(1 - self.leverages * (not is_held_out)))

    def _within_groups(self, values: np.ndarray) -> np.ndarray:
        used = (self.own > 0) & (self.group >= 0)
        if not used.any():
            return values
        values = values.copy()
        group = np.unique(self.group[used], return_inverse=True)[1]
        values[used] = centred(values[used], group, self.own[used])
        return values


def _mixing(units: int, generator: np.random.Generator) -> np.ndarray:
    signs = 1.0 - 2 * generator.integers(2, size=(units, _MOST_DIRECTIONS))
    return signs / np.sqrt(_MOST_DIRECTIONS)


def estimates_of(sides: list[Side], means: AtomMeans, *, jointly: bool = False) -> Estimates:
    """Of one side's means, or of the first's less the second's. Gaps are left out of a mean."""
    values = means.values
    known = np.ones((len(values), 1)) if means.known is None else means.known
    found, variances, rows, shares = [], [], [], []
    terms = np.zeros((int(sides[0].unit.max()) + 1, values.shape[1]))
    for side, sign in zip(sides, (1, -1), strict=False):
        is_own = (side.own[:, None] > 0) & (known > 0)
        share = np.maximum(side.weights @ known, side.own @ known / 4)
        share = np.where(share > 0, share, np.nan)
        origin = values[is_own.argmax(axis=0), np.arange(values.shape[1])]
        mean = origin + side.weights @ (is_own * (values - origin)) / share
        own = side.terms(np.nan_to_num(is_own * (values - mean) / share))
        terms += sign * own
        of_units = np.bincount(side.unit, side.weights)
        found.append(mean)
        variances.append(np.einsum("uq,uq->q", own, own))
        rows.append(effective_size(of_units) * np.broadcast_to(share, mean.shape))
        shares.append(of_units**2 / (of_units @ of_units))
    deviation = np.sqrt(np.einsum("uq,uq->q", terms, terms))
    terms /= np.where(deviation > 0, deviation, 1)
    return Estimates(
        means=np.clip(found, *means.possible_range()),
        deviations=np.sqrt(variances),
        deviation=deviation,
        dof=_degrees_of_freedom(sides, np.array(shares), np.array(variances)),
        skewness=np.einsum("uq,uq,uq->q", terms, terms, terms),
        is_rate=means.is_rate,
        rows=np.array(rows),
        ranges=ranges_of(means),
        outside=np.array([side.carried.outside if side.carried else 0.0 for side in sides]),
        loadings=loadings_of(terms[: len(terms) * jointly]),
    )


def _degrees_of_freedom(sides: list[Side], shares: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Satterthwaite's (1946), if each side's variance comes from its units in these `shares`.

    They are Welch's for independent rows, and Student's for pairs.
    """
    lost = [
        np.average(side.leverages, weights=side.own * share[side.unit])
        for side, share in zip(sides, shares, strict=True)
    ]
    scaled = shares / np.sqrt(1 - np.array(lost))[:, None]
    parts = (variances + 1e-300) / (variances + 1e-300).sum(axis=0)
    return np.maximum(1 / np.einsum("sq,st,tq->q", parts, scaled @ scaled.T, parts), 1)
