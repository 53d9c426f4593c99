"""Positive weights under which a sample has the embedding of another distribution.

They minimise KL(weights ‖ the sample's own) + ‖Σ wᵢ k(xᵢ, ·) − μ‖²/2ε, and so have the form
wᵢ ∝ exp⟨θ, k(xᵢ, ·)⟩. To first order in θ they are ridge regression's coefficients at the penalty
ε. Those turn negative where μ has little mass, and clipping them changes every moment.
"""

from typing import NamedTuple

import numpy as np

from bayeskme.gram.pca import PrincipalComponents

_LEAST_SLACK = 1e-12  # relative to the largest eigenvalue
_MOST_STEPS = 200
_MOST_HALVINGS = 50
_UNSEEN = 1e-3  # A direction with an eigenvalue of this times ε barely moves the weights.


class Tilt(NamedTuple):
    """`weights`, (n,), that match a target on the `seen` components, with the `slack` ε."""

    weights: np.ndarray
    seen: PrincipalComponents
    slack: float

    @classmethod
    def to_values(cls, inputs: PrincipalComponents, values: np.ndarray, slack: float) -> "Tilt":
        """For the embedding of mass one that has these `values`, (n,), at the rows."""
        slack = max(slack, _LEAST_SLACK * inputs.values.max(initial=0))
        seen = inputs.leading(int(np.sum(inputs.values > _UNSEEN * slack)))
        untilted = cls(inputs.weights, seen, slack)
        target = untilted.means_of(values[:, None], 1.0)[:, 0]
        return cls(tilt(seen.weights, seen.coordinates, target, slack), seen, slack)

    def means_of(self, values: np.ndarray, mass: float) -> np.ndarray:
        """The components' means, (k, m), under embeddings with these values at the rows, (n, m)."""
        return self.seen.scores(values, mass) / np.sqrt(self.seen.values)[:, None]

    def linearised(self) -> tuple[np.ndarray, np.ndarray]:
        """The centred components, and each log weight's derivative in their target: (n, k) each."""
        features = self.seen.coordinates
        centred = features - self.weights @ features
        curvature = (centred.T * self.weights) @ centred + self.slack * np.eye(centred.shape[1])
        return centred, np.linalg.solve(curvature, centred.T).T


def tilt(
    own: np.ndarray,
    features: np.ndarray,
    target: np.ndarray,
    slack: float,
    tolerance: float = 1e-14,
) -> np.ndarray:
    """Weights, (n,), near `own`, that give `features`, (n, r), the mean `target`; `slack` is ε.

    This is Newton's method on the convex dual.
    """
    own_logs = np.log(own)

    def dual(theta: np.ndarray) -> tuple[float, np.ndarray]:
        logs = own_logs + features @ theta
        powers = np.exp(logs - logs.max())
        value = logs.max() + np.log(powers.sum()) + theta @ (slack * theta / 2 - target)
        return value, powers / powers.sum()

    theta, spread = np.zeros(len(target)), np.empty(features.shape)
    value, weights = dual(theta)
    for _ in range(_MOST_STEPS):
        mean = weights @ features
        gradient = mean - target + slack * theta
        np.subtract(features, mean, out=spread)
        spread *= np.sqrt(weights)[:, None]
        step = np.linalg.solve(spread.T @ spread + slack * np.eye(len(theta)), gradient)
        if gradient @ step <= tolerance:
            lower, better = dual(theta - step)
            return better if lower <= value + tolerance else weights
        for _ in range(_MOST_HALVINGS):
            lower, better = dual(theta - step)
            if lower < value - gradient @ step / 10:
                break
            step = step / 2
        else:
            break  # Rounding hides any further gain.
        theta, value, weights = theta - step, lower, better
    return weights
