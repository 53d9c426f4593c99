"""What a reference hands to the model, and how directions are grouped into bands."""

from typing import Protocol

import numpy as np

from bayeskme.bands.constants import SMALLEST_EIGENVALUE
from bayeskme.bands.likelihood import Bands
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.fit_report import CentreKind
from bayeskme.embedding.spread import Spread


class Decomposition(Protocol):
    """μ̂ − μ₀ split into bands. `plain`, `centre` and `parts`, (atoms, B), are coefficients.

    So is `height_shape`, a function that is broad over the support, if the reference has one.
    `held_out`, (B,), has the mean of each band of μ̂ − μ₀ at rows that it was fitted without.
    """

    description: str
    centre_kind: CentreKind
    bands: Bands
    atoms: Atoms
    plain: np.ndarray
    centre: np.ndarray
    parts: np.ndarray
    height_shape: np.ndarray | None
    held_out: np.ndarray
    total_noise: float

    def spread(self, factors: np.ndarray) -> Spread:
        """The posterior's deviations, from draws of the factors, (T, B)."""
        ...


def count_directions(eigenvalues: np.ndarray, ratio: float) -> int:
    """How many leading directions go into bands of their own; the rest form the tail."""
    large = eigenvalues > SMALLEST_EIGENVALUE * eigenvalues[:1]
    return int(large.sum()) if np.isfinite(ratio) else 0


def group_directions(eigenvalues: np.ndarray, ratio: float) -> np.ndarray:
    """Each direction's band, numbered from zero: eigenvalues within a factor of `ratio`."""
    steps = np.floor(np.log(eigenvalues[:1] / eigenvalues) / np.log(ratio) + 1e-9)
    return np.unique(steps, return_inverse=True)[1]


def band_eigenvalues(eigenvalues: np.ndarray, band: np.ndarray) -> np.ndarray:
    """The mean eigenvalue of each band of leading directions, then half the last for the tail."""
    if not len(band):
        return np.array([eigenvalues[0] if len(eigenvalues) else 1.0])
    leading = eigenvalues[: len(band)]
    return np.append(np.bincount(band, leading) / np.bincount(band), leading[-1] / 2)


def degrees_of_freedom(covariance: np.ndarray, size: float, most: float) -> float:
    """(tr C)²/tr C², with the bias of tr S² removed, from a matrix with the eigenvalues of S."""
    trace = np.trace(covariance)
    excess = (covariance**2).sum() - trace**2 / (size - 1)
    trace_of_square = (size - 1) ** 2 / ((size - 2) * (size + 1)) * excess
    if trace_of_square * most <= trace**2:
        return most if trace > 0 else 1.0
    return max(1.0, trace**2 / trace_of_square)
