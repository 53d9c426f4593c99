"""Kernel ridge regression with an unpenalised constant, and its exact leave-one-out error.

With weights w that sum to one, it minimises Σ wᵢ ‖targetᵢ − c − g(xᵢ)‖² + λ‖g‖². The prediction at
x is Σ βᵢ(x) targetᵢ whatever the targets are, and the constant makes the βᵢ(x) sum to one.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from bayeskme.gram.pca import PrincipalComponents

_LEAST_FREEDOM = 1e-9  # A row whose leverage is nearer to one decides its own prediction.
_PENALTIES = 10 ** np.arange(-7, 2.1, 0.5)  # relative to the largest eigenvalue
_REFINEMENTS = 10 ** np.array([-1 / 3, -1 / 6, 0, 1 / 6, 1 / 3])
_MOST_TARGETS = 64
_LEAST_TARGET_VARIANCE = 1e-6  # relative to the first component's


class Ridge(NamedTuple):
    """The regression at one penalty λ. With equal weights, nλ is added to K's eigenvalues."""

    components: PrincipalComponents
    penalty: float

    def coefficients(self, similarities: np.ndarray, mass: Any = 1.0) -> np.ndarray:
        """β(x), (n, m), from k(xᵢ, x), (n, m).

        From an embedding's values μ(xᵢ) and its total `mass`, it gives the mean of β(X) under it.
        """
        inputs = self.components
        solved = inputs.scores(similarities, mass) / (inputs.values + self.penalty)[:, None]
        change = inputs.roots * (inputs.vectors @ solved)
        return change + inputs.weights[:, None] * (mass - change.sum(axis=0))

    def dual_weights(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A and c, for which k(x, rows) @ A + c predicts `targets`, (n, q).

        At low rank, A is on the landmarks.
        """
        inputs = self.components
        gains = np.sqrt(inputs.values) / (inputs.values + self.penalty)
        slopes = gains[:, None] * (inputs.vectors.T @ inputs.standardised(targets))
        weights = inputs.functions @ slopes
        means = inputs.means if inputs.nystrom is None else inputs.means[inputs.nystrom.pivots]
        return weights, inputs.weights @ targets - means @ weights

    def unexplained(self, similarities: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
        """‖k(x, ·) − Σ βᵢ(x) k(xᵢ, ·)‖², (m,): the squared bias for a function of unit norm."""
        inputs = self.components
        centred = diagonal - 2 * inputs.weights @ similarities + inputs.weights @ inputs.means
        gains = (inputs.values + 2 * self.penalty) / (inputs.values + self.penalty) ** 2
        return np.maximum(centred - gains @ inputs.scores(similarities) ** 2, 0)

    def fitted(self, targets: np.ndarray) -> np.ndarray:
        """The predictions of `targets`, (n, q), at the training rows."""
        inputs = self.components
        factors = (inputs.values / (inputs.values + self.penalty))[:, None]
        change = inputs.vectors @ (factors * (inputs.vectors.T @ inputs.standardised(targets)))
        return inputs.weights @ targets + change / inputs.roots

    def held_out_residuals(self, targets: np.ndarray) -> np.ndarray:
        """Each target less its prediction from the other rows, (n, q)."""
        return next(_held_out(self.components, targets, [self.penalty])) / self.components.roots


def leave_one_out(
    inputs: PrincipalComponents, targets: np.ndarray, penalties: Iterable[float]
) -> np.ndarray:
    """Each row's share of the leave-one-out error at each penalty, (len(penalties), n)."""
    return np.array([np.einsum("iq,iq->i", r, r) for r in _held_out(inputs, targets, penalties)])


def best_penalty(inputs: PrincipalComponents, targets: np.ndarray) -> tuple[float, np.ndarray]:
    """The penalty with the least leave-one-out error, and each row's share of that error."""
    coarse = _PENALTIES * (inputs.values[0] if len(inputs.values) else 1.0)
    errors = leave_one_out(inputs, targets, coarse)
    fine = coarse[_last_least(errors.sum(axis=1))] * _REFINEMENTS
    errors = leave_one_out(inputs, targets, fine)
    best = _last_least(errors.sum(axis=1))
    return float(fine[best]), errors[best]


def target_features(outputs: PrincipalComponents) -> np.ndarray:
    """The outputs' features as regression targets: their leading principal components, (n, q)."""
    return outputs.above(_LEAST_TARGET_VARIANCE).leading(_MOST_TARGETS).coordinates


def _held_out(
    inputs: PrincipalComponents, targets: np.ndarray, penalties: Iterable[float]
) -> Iterator[np.ndarray]:
    """For each penalty, √w times the leave-one-out residuals: the fit's, over 1 − leverage."""
    standardised = inputs.standardised(targets)
    scores, squares = inputs.vectors.T @ standardised, inputs.vectors**2
    for penalty in penalties:
        factors = inputs.values / (inputs.values + penalty)
        freedom = (1 - inputs.weights - squares @ factors)[:, None]
        residuals = standardised - inputs.vectors @ (factors[:, None] * scores)
        # A row that alone decides its own prediction leaves the others only their mean to offer.
        alone = freedom < _LEAST_FREEDOM
        yield np.where(alone, standardised, residuals / np.where(alone, 1, freedom))


def _last_least(errors: np.ndarray) -> int:
    """Of errors that tie to rounding, the last, which is that of the smoothest fit."""
    return int(np.flatnonzero(errors <= errors.min() * (1 + 1e-9))[-1])
