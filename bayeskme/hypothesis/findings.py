"""What a test has found under each of its kernels, in the form that its result keeps."""

from typing import Any, NamedTuple

import numpy as np

from bayeskme.evidence.margins import Changes
from bayeskme.evidence.mixture import deflated
from bayeskme.evidence.pvalues import LOG_TIE, surprises, tied


class Findings(NamedTuple):
    """The fields that the permutation tests share. `PermutationTest` says what they are."""

    unbiased: np.ndarray
    scores: np.ndarray
    weights: np.ndarray
    exact: bool
    design: str
    kernel_error: float
    changes: tuple[Changes, ...] = ()

    @classmethod
    def averaged(
        cls,
        log_factors: np.ndarray,
        unbiased: np.ndarray,
        weights: np.ndarray,
        missed: np.ndarray,
        exact: bool,
        design: str,
        changes: tuple[Changes, ...],
    ) -> "Findings":
        """Of the default test, from each view's log Bayes factors, (views, T)."""
        scores = deflated(log_factors)
        best = np.argmax(scores[:, 0] + np.log(weights))
        return cls(unbiased, scores, weights, exact, design, float(missed[best]), changes)

    @classmethod
    def of_given(
        cls, values: np.ndarray, unbiased: np.ndarray, missed: Any, exact: bool, design: str
    ) -> "Findings":
        """Of given kernels, from their statistics, (kernels, T), and their errors at low rank."""
        weights = np.full(len(values), 1 / len(values))
        scores = values if len(values) == 1 else surprises(values) + np.log(weights)[:, None]
        error = np.broadcast_to(missed, len(values))[np.argmax(scores[:, 0])]
        return cls(unbiased.copy(), scores, weights, exact, design, float(error))

    def of_first(self, count: int) -> "Findings":
        """The first views' Bayes factors, as the statistics of given kernels."""
        values = np.array([tied(own, LOG_TIE) for own in self.scores[:count]])
        return self.of_given(
            values, self.unbiased[:count], self.kernel_error, self.exact, self.design
        )

    @property
    def fields(self) -> dict[str, Any]:
        return self._asdict()
