"""A learned hidden Markov model, and its predictions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from bayeskme.compute.limits import check_pairs
from bayeskme.data.options import check_count
from bayeskme.data.reading import Missing
from bayeskme.data.sequences import read_sequence
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.embedding import Embedding
from bayeskme.embedding.implied import Answers
from bayeskme.errors import warn
from bayeskme.gram.nystrom import kernel_note
from bayeskme.graphical.hmm.observable import ObservableOperators
from bayeskme.graphical.smoother import Smoother
from bayeskme.kernels.base import Kernel
from bayeskme.operators.analogues import Analogues
from bayeskme.operators.outputs import Outputs
from bayeskme.storage.archive import Result

_HORIZONS_KEPT = 32


@dataclass(frozen=True, eq=False, repr=False)
class FittedSpectralHMM(Result):
    """What `SpectralHMM.fit` returns. Its predictions put signed weights on training rows.

    Their masses and quantiles come from the recorded steps that were predicted most alike.

    Examples
    --------
    >>> hmm = bk.graphical.SpectralHMM(2, window=1).fit(["on", "off"] * 15)
    >>> hmm.rank, hmm.window
    (2, 1)
    """

    kernel: Kernel
    window: int
    smoother: Smoother
    past: np.ndarray
    future: np.ndarray

    @property
    def rank(self) -> int:
        return int(self.past.shape[1])

    @property
    def missing(self) -> Missing:
        """Whether gaps are kept."""
        return self.smoother.rows.missing

    def predict(self, observations: Any) -> list[Embedding]:
        """For each step, the embedding of its observation given only the earlier ones.

        A row that is `None` or all NaN is missing: time passes, and nothing is learned.

        Parameters
        ----------
        observations : array or data frame
            Rows in time order.

        Returns
        -------
        list of Embedding

        Examples
        --------
        >>> hmm = bk.graphical.SpectralHMM(2, window=1).fit(["on", "off"] * 15)
        >>> hmm.predict(["on", "off"])[1].expect().idxmax()
        'off'
        """
        states, ahead = self._track(observations)
        return self._embeddings(states[:-1], ahead[:-1])

    def forecast(self, observations: Any, steps: int = 1) -> list[Embedding]:
        """The embeddings of the next `steps` observations after these.

        Parameters
        ----------
        observations : array or data frame
            Rows in time order.
        steps : int
            How far ahead.

        Returns
        -------
        list of Embedding

        Examples
        --------
        >>> hmm = bk.graphical.SpectralHMM(2, window=1).fit(["on", "off"] * 15)
        >>> [each.expect().idxmax() for each in hmm.forecast(["on"], steps=2)]
        ['off', 'on']
        """
        tracked, ahead = self._track(observations)
        states = [tracked[-1]]
        for _ in range(check_count(steps, "steps") - 1):
            states.append(self._operators.mean @ states[-1])
        return self._embeddings(np.array(states), ahead[-1] + np.arange(steps))

    def _lines(self) -> list[str]:
        return [
            f"Spectral hidden Markov model of rank {self.rank}, with windows of {self.window}, "
            f"from {len(self.past)} steps",
            f"kernel: {self.kernel!r}",
            *kernel_note(self.smoother.missed),
        ]

    @cached_property
    def _operators(self) -> ObservableOperators:
        return ObservableOperators.of(self.smoother, self.past, self.future)

    @cached_property
    def _outputs(self) -> Outputs:
        return Outputs(self.kernel, self.smoother.rows)

    @cached_property
    def _replayed(self) -> np.ndarray:
        """The state before each training row."""
        coordinates = self.smoother.own_coordinates
        return self._operators.track(coordinates, np.zeros(len(coordinates), dtype=bool))[:-1]

    @cached_property
    def _analogues(self) -> Callable[[int], Analogues]:
        """The training rows as they would have been predicted from so many steps before."""

        def learn(ahead: int) -> Analogues:
            size = len(self.past)
            if not self.smoother.smooths:
                return Analogues.unsmoothed(self._outputs, np.full(size, 1 / size))
            skipped = min(ahead - 1, size)
            states = np.pad(self._replayed, ((skipped, 0), (0, 0)), mode="edge")[:size]
            states = states @ np.linalg.matrix_power(self._operators.mean, ahead - 1).T

            def fitted(values: np.ndarray) -> np.ndarray:
                return states @ (self.past.T @ values / size)

            return Analogues.learn(self._outputs, np.full(size, 1 / size), fitted, fitted)

        return lru_cache(_HORIZONS_KEPT)(learn)

    def _track(self, observations: Any) -> tuple[np.ndarray, np.ndarray]:
        """The state before each row and after the last, and its steps since a row was seen."""
        like = self.smoother.rows
        rows, is_missing = read_sequence(observations, "observations", like, self.kernel.hints)
        coordinates, is_strange = self.smoother.coordinates(rows)
        is_strange &= ~is_missing
        if is_strange.any():
            warn(
                f"observations is unlike all that were learned from in {is_strange.sum()} of "
                f"{len(rows)} rows, first in row {is_strange.argmax()}, so the next predictions "
                "are a guess. Check the units or spelling."
            )
        # Before any row is seen, the last one lies further back than the record is long.
        seen_at = np.where(is_missing, -len(self.past), np.arange(len(rows)))
        last_seen = np.maximum.accumulate(np.append(-len(self.past), seen_at))
        return self._operators.track(coordinates, is_missing), np.arange(len(rows) + 1) - last_seen

    def _embeddings(self, states: np.ndarray, ahead: np.ndarray) -> list[Embedding]:
        check_pairs(len(states), len(self.past), stored=True)
        atoms = Atoms.of(self.smoother.rows)

        def embedding(weights: np.ndarray, steps: int) -> Embedding:
            answers = Answers(
                lambda: self._analogues(steps).points(weights),
                lambda: self._analogues(steps).keep_means,
            )
            return Embedding(self.kernel, atoms, weights, answers=answers)

        return list(map(embedding, states @ self.past.T / len(self.past), ahead.tolist()))
