"""A learned filter, and the beliefs that it gives."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayeskme.compute.limits import check_pairs
from bayeskme.data.options import check_count
from bayeskme.data.reading import Missing
from bayeskme.data.rows import is_blank, read_row
from bayeskme.data.sample import Sample
from bayeskme.data.sequences import read_sequence
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.embedding import Embedding
from bayeskme.embedding.implied import Answers
from bayeskme.errors import warn
from bayeskme.gram.nystrom import kernel_note
from bayeskme.graphical.filtering.link import Link
from bayeskme.graphical.filtering.recursion import Correction, Dynamics, Safeguards
from bayeskme.graphical.settings import check_belief
from bayeskme.graphical.smoother import Smoother
from bayeskme.kernels.base import Kernel
from bayeskme.operators.analogues import Analogues, Resolution
from bayeskme.operators.outputs import Outputs
from bayeskme.operators.predictive import Predictive
from bayeskme.operators.regression import which_rows
from bayeskme.storage.archive import Result

_POINTS_PER_BELIEF = 256
_MOST_MASS_FAR = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class FittedKernelFilter(Result):
    """What `KernelFilter.fit` returns. `prior` is the embedding of the recorded states.

    A belief puts weights on those states. They sum to one, and some may be negative, so its
    masses and quantiles come from the recorded steps that were most like this one.

    Examples
    --------
    >>> light = ["red", "green"] * 10
    >>> tracker = bk.graphical.KernelFilter().fit(light, light)
    >>> tracker.prior.expect().round(2).tolist()
    [0.5, 0.5]
    """

    prior: Embedding
    kernel_observation: Kernel
    transition: Link
    sensor: Link
    tuning: Safeguards

    @property
    def kernel_state(self) -> Kernel:
        return self.prior.kernel

    @property
    def missing(self) -> Missing:
        """Whether gaps are kept."""
        return self._states.missing

    def filter(self, observations: Any, *, prior: Embedding | None = None) -> list[Embedding]:
        """For each step, the embedding of the state given the observations up to and including it.

        A row that is `None` or all NaN is missing: time passes, and nothing is learned.

        Parameters
        ----------
        observations : array or data frame
            Rows in time order.
        prior : Embedding, optional
            The belief one step before the first row, such as an earlier call's last result.

        Returns
        -------
        list of Embedding

        Examples
        --------
        >>> light = ["red", "green"] * 10
        >>> tracker = bk.graphical.KernelFilter().fit(light, light)
        >>> [belief.expect().idxmax() for belief in tracker.filter(["red", None])]
        ['red', 'green']
        """
        like, hints = self.sensor.outputs, self.kernel_observation.hints
        rows, gaps = read_sequence(observations, "observations", like, hints)
        seen = self._seen(rows, gaps, "observations")
        return self._run(self.prior if prior is None else prior, "prior", seen)

    def update(self, belief: Embedding, observation: Any) -> Embedding:
        """The belief one step later, given that step's `observation`, which may be `None`.

        Parameters
        ----------
        belief : Embedding
            Of the state now.
        observation : value, list, dict, or row of a frame
            Made one step later.

        Returns
        -------
        Embedding

        Examples
        --------
        >>> light = ["red", "green"] * 10
        >>> tracker = bk.graphical.KernelFilter().fit(light, light)
        >>> tracker.update(tracker.prior, "red").expect().idxmax()
        'red'
        """
        seen: list[np.ndarray | None] = [None]
        if not is_blank(observation):
            like, hints = self.sensor.outputs, self.kernel_observation.hints
            row = read_row(observation, "observation", like, hints)
            seen = self._seen(row, np.zeros(1, dtype=bool), "observation")
        return self._run(belief, "belief", seen)[0]

    def forecast(self, belief: Embedding, steps: int = 1) -> list[Embedding]:
        """The embeddings of the state at each of the next `steps` steps.

        Parameters
        ----------
        belief : Embedding
            Of the state now.
        steps : int
            How far ahead.

        Returns
        -------
        list of Embedding

        Examples
        --------
        >>> light = ["red", "green"] * 10
        >>> tracker = bk.graphical.KernelFilter().fit(light, light)
        >>> tracker.forecast(tracker.filter(["red"])[0])[0].expect().idxmax()
        'green'
        """
        check_pairs(check_count(steps, "steps"), len(self._states), stored=True)
        return self._run(belief, "belief", [None] * steps)

    def predict_observation(self, belief: Embedding) -> Embedding:
        """The embedding of the observation at the step that `belief` is about: the sum rule.

        Parameters
        ----------
        belief : Embedding
            Of the state.

        Returns
        -------
        Embedding

        Examples
        --------
        >>> light = ["red", "green"] * 10
        >>> tracker = bk.graphical.KernelFilter().fit(light, light)
        >>> tracker.predict_observation(tracker.prior).expect().round(2).tolist()
        [0.5, 0.5]
        """
        smoother, (rows, weights) = self.sensor.smoother, self._points(belief, "belief")
        ratios = smoother.ratios(weights[None] @ smoother.coordinates(rows)[0])[:, 0]
        atoms = Atoms.of(self.sensor.outputs)
        estimate = Embedding(self.kernel_observation, atoms, ratios / len(ratios))
        return self._observations.answering(belief, estimate)

    def _lines(self) -> list[str]:
        return [
            f"Kernel filter for states of {len(self._states.columns)} column(s) and observations "
            f"of {len(self.sensor.outputs.columns)}, from {len(self._states)} steps",
            f"kernel_state: {self.kernel_state!r}",
            f"kernel_observation: {self.kernel_observation!r}",
            *kernel_note(max(self.transition.smoother.missed, self.sensor.smoother.missed)),
        ]

    @property
    def _states(self) -> Sample:
        return self.prior.atoms.rows

    @cached_property
    def _dynamics(self) -> Dynamics:
        return Dynamics.of(self.transition, self._states)

    @cached_property
    def _correction(self) -> Correction:
        return Correction.of(self.sensor, self._states)

    @cached_property
    def _extents(self) -> tuple[Smoother, Smoother]:
        """They tell which states and observations are strange, at the kernels' plain bandwidths."""
        rank = self.sensor.smoother.rank
        states = Smoother(self.kernel_state, self._states, 1.0, rank)
        return states, Smoother(self.kernel_observation, self.sensor.outputs, 1.0, rank)

    @cached_property
    def _outputs(self) -> Outputs:
        return Outputs(self.kernel_state, self._states)

    @cached_property
    def _overall(self) -> Analogues:
        """Under the prior of all the recorded states. Its resolution serves every step."""
        return self._analogues(self.prior.coefficients, None)

    @cached_property
    def _next_states(self) -> Predictive:
        link = self.transition
        return Predictive(link.smoother, Outputs(self.kernel_state, link.outputs))

    @cached_property
    def _observations(self) -> Predictive:
        link = self.sensor
        return Predictive(link.smoother, Outputs(self.kernel_observation, link.outputs))

    def _analogues(self, prior: np.ndarray, resolution: Resolution | None) -> Analogues:
        """The recorded steps, as they would have been filtered from this `prior`."""
        if not self.sensor.smoother.smooths:
            return Analogues.unsmoothed(self._outputs, prior)
        fitted = self._correction.at_own_rows(prior, self.tuning)
        return Analogues.learn(self._outputs, prior, fitted, fitted, resolution)

    def _corrected(self, prior: np.ndarray, seen: np.ndarray) -> Embedding:
        weights = self._correction.posteriors(prior, seen, [self.tuning])[0]

        def points() -> tuple[Sample, np.ndarray]:
            return self._analogues(prior, self._overall.resolution).points(weights)

        answers = Answers(points, lambda: self._overall.keep_means)
        return replace(self.prior.with_coefficients(weights), answers=answers)

    def _run(
        self, belief: Embedding, argument: str, seen: list[np.ndarray | None]
    ) -> list[Embedding]:
        expected, beliefs = self._next(belief, argument), []
        for features in seen:
            weights = self._dynamics.weights(expected, self.tuning)
            if features is None:
                belief = self._next_states.answering(belief, self.prior.with_coefficients(weights))
            else:
                belief = self._corrected(weights, features)
            beliefs.append(belief)
            expected = belief.coefficients @ self._dynamics.successors
        return beliefs

    def _seen(self, rows: Sample, gaps: np.ndarray, argument: str) -> list[np.ndarray | None]:
        """Each row's features, or `None` if it is missing or nothing can be learned from it."""
        check_pairs(len(rows), len(self._states), stored=True)
        if gaps.all():
            return [None] * len(gaps)
        is_strange = self._extents[1].coordinates(rows)[1] & ~gaps
        if is_strange.any():
            warn(
                f"{argument} is unlike all that were learned from{which_rows(is_strange)}, and is "
                "treated as missing there. Check the units or spelling, or learn from a record "
                "that reaches so far."
            )
        pairs = zip(self.sensor.features(rows), gaps | is_strange, strict=True)
        return [None if is_skipped else features for features, is_skipped in pairs]

    def _next(self, belief: Embedding, argument: str) -> np.ndarray:
        """The mean of the state's features, one step after `belief`."""
        rows, weights = self._points(belief, argument)
        successors = self._dynamics.successors if rows is self._states else self.transition(rows)
        return weights @ successors

    def _points(self, belief: Embedding, argument: str) -> tuple[Sample, np.ndarray]:
        check_belief(belief, argument)
        _, _, atoms = self.prior.in_common(belief, argument, "kernel=model.kernel_state")
        shares = belief.coefficients / belief.nonzero_mass()
        rows, weights = atoms.as_points(shares, _POINTS_PER_BELIEF, 0)
        rows = self._states.align(rows, argument)
        if np.array_equal(rows.values, self._states.values, equal_nan=True):
            return self._states, weights
        is_strange = self._extents[0].coordinates(rows)[1]
        share = np.average(is_strange, weights=np.abs(weights))
        if share > _MOST_MASS_FAR:
            warn(
                f"{argument} has {share:.0%} of its mass far from all the recorded states, so what "
                "follows is a guess. Check its units or spelling."
            )
        return rows, weights
