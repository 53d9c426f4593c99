"""A learned decision problem with its plans, and the beliefs and actions that it gives."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bayeskme.data.reading import Missing
from bayeskme.data.rows import is_blank, read_row
from bayeskme.data.sample import Sample
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.embedding import Embedding
from bayeskme.embedding.implied import Answers
from bayeskme.errors import InputError, warn
from bayeskme.gram.nystrom import kernel_note
from bayeskme.graphical.pomdp import planning
from bayeskme.graphical.pomdp.sensor import Sensor
from bayeskme.graphical.pomdp.simplex import Simplex
from bayeskme.graphical.pomdp.transitions import labels_of
from bayeskme.graphical.settings import check_belief
from bayeskme.kernels.base import Kernel
from bayeskme.operators.outputs import Outputs
from bayeskme.operators.predictive import Predictive
from bayeskme.storage.archive import Result


@dataclass(frozen=True, eq=False, repr=False)
class FittedKernelPOMDP(Result):
    """What `KernelPOMDP.fit` returns. `prior` is the embedding of the recorded states.

    Examples
    --------
    >>> door, guess = list("llrr") * 3, list("lrlr") * 3
    >>> reward = np.equal(door, guess)
    >>> agent = bk.graphical.KernelPOMDP(0.5).fit(door, guess, reward, door, door)
    >>> agent.prior.expect().round(2).tolist()
    [0.5, 0.5]
    """

    prior: Embedding
    choices: Sample
    rewards: np.ndarray
    transitions: np.ndarray
    sensors: tuple[Sensor | None, ...]
    discount: float
    plans: np.ndarray

    @property
    def kernel_state(self) -> Kernel:
        return self.prior.kernel

    @cached_property
    def actions(self) -> tuple[Any, ...]:
        return tuple(labels_of(self.choices))

    @property
    def missing(self) -> Missing:
        """Whether gaps are kept."""
        return self.prior.atoms.rows.missing

    def act(self, belief: Embedding) -> Any:
        """The action with the highest value.

        Parameters
        ----------
        belief : Embedding
            Of the state.

        Returns
        -------
        object
            One of `actions`.

        Examples
        --------
        >>> door, guess = list("llrr") * 3, list("lrlr") * 3
        >>> reward = np.equal(door, guess)
        >>> agent = bk.graphical.KernelPOMDP(0.5).fit(door, guess, reward, door, door)
        >>> agent.act(bk.Embedding.from_points(["l"], kernel=agent.kernel_state))
        'l'
        """
        return self.actions[int(self._values(belief).argmax())]

    def action_values(self, belief: Embedding) -> pd.Series:
        """The discounted return that the model expects from each action, acting well after it.

        Parameters
        ----------
        belief : Embedding
            Of the state.

        Returns
        -------
        pandas.Series
            By action.

        Examples
        --------
        >>> door, guess = list("llrr") * 3, list("lrlr") * 3
        >>> reward = np.equal(door, guess)
        >>> agent = bk.graphical.KernelPOMDP(0.5).fit(door, guess, reward, door, door)
        >>> agent.action_values(agent.prior).round(1).tolist()
        [1.5, 1.5]
        """
        return pd.Series(self._values(belief), index=list(self.actions), name="value")

    def update(self, belief: Embedding, action: Any, observation: Any) -> Embedding:
        """The belief after taking `action` and then seeing `observation`; `None` or NaN is none.

        Parameters
        ----------
        belief : Embedding
            Of the state before the action.
        action : object
            One of `actions`.
        observation : value, list, dict, or row of a frame
            Made after the action.

        Returns
        -------
        Embedding

        Examples
        --------
        >>> door, guess = list("llrr") * 3, list("lrlr") * 3
        >>> reward = np.equal(door, guess)
        >>> agent = bk.graphical.KernelPOMDP(0.5).fit(door, guess, reward, door, door)
        >>> agent.update(agent.prior, "l", "r").expect().idxmax()
        'r'
        """
        if np.ndim(action) or action not in self.actions:
            raise InputError(f"action is {action!r}. Pass one of {list(self.actions)}.")
        number = self.actions.index(action)
        weights, sensor = self._weights(belief) @ self.transitions[number], self.sensors[number]
        if sensor is None or not weights.any():
            raise InputError(
                f"action {action!r} ends the episode from this belief, so no belief follows it. "
                "Start the next episode from .prior."
            )
        before = self.prior.with_coefficients(weights / weights.sum())
        if is_blank(observation):
            return before
        smoother = sensor.smoother
        row = read_row(observation, "observation", smoother.rows, smoother.kernel.hints)
        coordinates, is_strange = smoother.coordinates(row)
        if is_strange[0]:
            warn(
                f"observation is unlike all that were recorded after {action!r}, so the "
                "belief is a guess. Check its units or spelling."
            )
        weights = weights * sensor.likelihoods(coordinates)[0]
        after = self.prior.with_coefficients(weights / weights.sum())
        if (states := self._states_seen[number]) is None:
            return after
        ratios = smoother.ratios(coordinates)[:, 0]
        return replace(after, answers=Answers(partial(_sharper, before, after, states, ratios)))

    def _lines(self) -> list[str]:
        return [
            f"Kernel POMDP with the actions {list(self.actions)}, on {len(self.prior.atoms)} "
            f"states, at discount {self.discount:g}",
            f"value of the prior: {self._values(self.prior).max():.4g}",
            f"kernel_state: {self.kernel_state!r}",
            *kernel_note(max((s.smoother.missed for s in self.sensors if s), default=0)),
        ]

    @cached_property
    def _model(self) -> planning.FiniteModel:
        return finite_model(self.rewards, self.transitions, self.sensors, self.discount)

    @cached_property
    def _states_seen(self) -> list[Predictive | None]:
        """For each action, the state given the observation alone, where that could be narrow."""
        has_numbers = any(column.is_numeric for column in self.prior.atoms.rows.columns)
        return [
            Predictive(sensor.smoother, Outputs(self.kernel_state, sensor.states))
            if has_numbers and sensor and sensor.states is not None and sensor.smoother.smooths
            else None
            for sensor in self.sensors
        ]

    @cached_property
    def _simplex(self) -> Simplex:
        return Simplex.of(self.kernel_state, self.prior.atoms.rows)

    def _values(self, belief: Embedding) -> np.ndarray:
        return planning.look_ahead(self._model, self.plans, self._weights(belief)[None])[0][0]

    def _weights(self, belief: Embedding) -> np.ndarray:
        """Any belief, as probabilities of the landmarks."""
        check_belief(belief, "belief")
        _, mine, theirs = self.prior.in_common(belief, "belief")
        weights = belief.coefficients / belief.nonzero_mass()
        on_landmarks = np.array_equal(mine.rows.values, theirs.rows.values, equal_nan=True)
        if on_landmarks and not theirs.components and weights.min() >= 0:
            return weights
        values = theirs.values(self.kernel_state, mine.rows, weights[:, None])
        return self._simplex.nearest(values.T)[0]


def _sharper(
    before: Embedding, after: Embedding, states: Predictive, ratios: np.ndarray
) -> tuple[Sample, np.ndarray]:
    """The narrower of two forms of the belief `after` an observation, since blur only widens.

    The landmarks' likelihoods blur a precise sensor. The other form is the observation's analogues,
    times the belief `before` it over the recorded states' density, which blurs a narrow belief.
    """
    rows, weights = states.analogues.points(ratios)
    recorded = Embedding(before.kernel, Atoms.of(states.outputs.rows), np.ones(len(ratios)))
    weights = weights * np.maximum(before(rows), 0) / np.maximum(recorded(rows), 1e-300)
    forms = [(after.atoms.rows, after.coefficients)]
    forms += [(rows, weights / weights.sum())] if weights.any() else []
    norms = [Embedding(after.kernel, Atoms.of(rows), weights).norm() for rows, weights in forms]
    return forms[int(np.argmax(norms))]


def finite_model(
    rewards: np.ndarray,
    transitions: np.ndarray,
    sensors: tuple[Sensor | None, ...],
    discount: float,
) -> planning.FiniteModel:
    """The problem on the landmarks, with every action's classes of observation padded alike."""
    tables = [np.ones((1, rewards.shape[1])) if s is None else s.emissions for s in sensors]
    most = max(map(len, tables))
    emissions = np.array([np.pad(table, ((0, most - len(table)), (0, 0))) for table in tables])
    return planning.FiniteModel(rewards, transitions, emissions, discount)
