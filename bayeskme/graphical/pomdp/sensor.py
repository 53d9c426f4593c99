"""What an observation says about the state, after one action."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeskme.data.record import Record
from bayeskme.data.sample import Sample
from bayeskme.gram.landmarks import scatter
from bayeskme.graphical.smoother import Smoother, excess
from bayeskme.graphical.training import TrainingRows

_MOST_CLASSES = 16
# No state is ever ruled out, so a belief that went wrong can recover.
_FLOOR = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class Sensor(Record):
    """p(o | s)/p(o) at m landmarks s is `offsets` + `slopes` @ c(o), clipped below.

    `states` has the state behind each recorded observation, if it is known.
    """

    smoother: Smoother
    slopes: np.ndarray
    offsets: np.ndarray
    states: Sample | None = None

    @classmethod
    def learn(
        cls,
        states: TrainingRows,
        observations: TrainingRows,
        landmarks: Sample,
        penalty: float | None,
    ) -> "Sensor":
        on_state = states.smoother(observations.features(), penalty)
        smoother = observations.smoother(states.features(), penalty)
        slopes = on_state.expect(on_state.coordinates(landmarks)[0], smoother.functions)
        offsets = 1 - excess(1 + smoother.own_coordinates @ slopes.T)
        return cls(smoother, slopes, offsets, states.rows)

    def likelihoods(self, coordinates: np.ndarray) -> np.ndarray:
        """(k, m), from c(o) for k observations."""
        return np.maximum(self.offsets + coordinates @ self.slopes.T, _FLOOR)

    @cached_property
    def emissions(self) -> np.ndarray:
        """The probability of each class of observations that say much the same, (c, m)."""
        _, first, counts = np.unique(
            self.smoother.rows.comparable, axis=0, return_index=True, return_counts=True
        )
        likelihoods = self.likelihoods(self.smoother.own_coordinates[first])
        roots = np.sqrt(likelihoods / likelihoods.sum(axis=1, keepdims=True))
        rng = np.random.default_rng(0)
        picks, nearest = scatter(
            lambda i: np.sum((roots - roots[i]) ** 2, axis=1), counts, _MOST_CLASSES, rng
        )
        totals = (np.eye(len(picks))[nearest].T * counts) @ likelihoods
        return totals / totals.sum(axis=0)
