"""From signed weights to the probabilities whose embedding is nearest."""

import numpy as np

from bayeskme.data.sample import Sample
from bayeskme.gram.matrices import bind
from bayeskme.kernels.base import Kernel

_RANK = 256
_STEPS = 300


def nearest_probabilities(kernel: Kernel, rows: Sample, weights: np.ndarray) -> np.ndarray:
    """Minimise ‖Σ (pᵢ − wᵢ) k(xᵢ, ·)‖ over probabilities p, for weights w that sum to one.

    Dropping the negative weights would undo the cancellation that they are there for. This takes
    accelerated projected gradient steps from w, so what the kernel cannot see is left as it was.
    """
    gram = bind(kernel, rows)
    gram = gram.held() if len(rows) <= 4 * _RANK else gram.low_rank(_RANK)  # type: ignore[assignment]
    mean_row = gram.times(np.full((len(rows), 1), 1 / len(rows)))
    # The trace of the centred matrix bounds the curvature along the simplex.
    curvature = gram.diagonal().sum() - mean_row.sum()
    current = ahead = onto_simplex(weights)
    if not curvature > 0:
        return current
    for step in range(_STEPS):
        gradient = gram.times((ahead - weights)[:, None])[:, 0]
        previous, current = current, onto_simplex(ahead - gradient / curvature)
        ahead = current + step / (step + 3) * (current - previous)
    return current


def onto_simplex(vector: np.ndarray) -> np.ndarray:
    """The nearest probabilities in Euclidean distance: lower all entries alike, and stop at 0."""
    descending = np.sort(vector)[::-1]
    shifts = (np.cumsum(descending) - 1) / np.arange(1, len(vector) + 1)
    return np.maximum(vector - shifts.max(), 0)
