"""A filter's two steps, on weights over its n training states."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayeskme.data.record import Record
from bayeskme.data.sample import Sample
from bayeskme.graphical.filtering.link import Link
from bayeskme.operators.outputs import LinearMap
from bayeskme.operators.tilting import tilt

_TOLERANCE = 1e-4
_ROUNDING = 1e-11


@dataclass(frozen=True, eq=False)
class Safeguards(Record):
    """What keeps each step from trusting the few training rows that a narrow belief leaves.

    `slack` is how loosely a prediction's weights match its embedding. `floor` is the share of them
    that an observation may move to any state, so that a lost filter recovers. `pooled` is how many
    rows' worth of the sensor's noise is read from all states. `penalty` is that of Bayes' rule.
    """

    slack: float
    floor: float
    pooled: float
    penalty: float


class Dynamics(NamedTuple):
    """The states' `features`, (n, r), and their expected values one step later, (n, r)."""

    features: np.ndarray
    successors: np.ndarray

    @classmethod
    def of(cls, transition: Link, states: Sample) -> "Dynamics":
        return cls(transition.features(states), transition(states))

    def weights(self, expected: np.ndarray, tuning: Safeguards) -> np.ndarray:
        """Positive weights, (n,), under which the features have about the `expected` mean, (r,)."""
        even, slack = np.full(len(self.features), 1 / len(self.features)), tuning.slack + _ROUNDING
        return tilt(even, self.features, expected, slack, min(_TOLERANCE, slack))


class Correction(NamedTuple):
    """The observations' `features`, (n, s), and those `expected` given each state, (n, s)."""

    features: np.ndarray
    expected: np.ndarray

    @classmethod
    def of(cls, sensor: Link, states: Sample) -> "Correction":
        return cls(sensor.features(sensor.outputs), sensor(states))

    def posteriors(
        self, prior: np.ndarray, seen: np.ndarray, tunings: Sequence[Safeguards]
    ) -> np.ndarray:
        """Signed weights, (tunings, n), given the features `seen`. Only penalties may differ."""
        prior, surprise, ridged, slopes = self._regression(prior, seen, tunings)
        weights = prior + (surprise / ridged) @ slopes
        return weights / weights.sum(axis=1, keepdims=True)

    def at_own_rows(self, prior: np.ndarray, tuning: Safeguards) -> LinearMap:
        """The posterior means of any values, if each training observation had been the one seen."""
        prior, surprises, ridged, slopes = self._regression(prior, self.features, [tuning])
        return lambda values: prior @ values + (surprises / ridged) @ (slopes @ values)

    def _regression(
        self, prior: np.ndarray, seen: np.ndarray, tunings: Sequence[Safeguards]
    ) -> tuple[np.ndarray, ...]:
        """Bayes' rule regresses the state on the observation's features, under the prior.

        The sensor's noise is known to be uncorrelated with the state, so that is not estimated.
        This gives the prior with its floor, and on the features' principal axes: what was `seen`,
        their variances plus each penalty, and their covariances with each row's indicator.
        """
        rows, floor, pooled = len(prior), tunings[0].floor, tunings[0].pooled
        prior = (1 - floor) * prior + floor / rows
        size, mean = 1 / (prior @ prior), prior @ self.expected
        deviations = self.expected - mean
        shares = (size * prior + pooled / rows) / (size + pooled)
        signal = deviations * np.sqrt(prior)[:, None]
        noise = (self.features - self.expected) * np.sqrt(shares)[:, None]
        values, vectors = np.linalg.eigh(signal.T @ signal + noise.T @ noise)
        ridges = np.array([[tuning.penalty * rows / size + _ROUNDING] for tuning in tunings])
        slopes = (deviations @ vectors).T * prior
        return prior, (seen - mean) @ vectors, np.maximum(values, 0) + ridges, slopes
