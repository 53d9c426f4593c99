"""Dense algebra. NumPy compiles nothing for a new shape, so only large matrices go to a GPU."""

import jax
import jax.numpy as jnp
import numpy as np

from bayeskme.compute import devices

NEGLIGIBLE = 1e-12
_MANY_ROWS = 2048


def positive_eigenpairs(matrix: np.ndarray, *, floor: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues of a symmetric matrix that exceed rounding, largest first, and vectors."""
    values, vectors = _eigh(matrix)
    kept = np.flatnonzero(values > max(floor, NEGLIGIBLE * values.max(initial=0)))[::-1]
    return values[kept], signed(vectors[:, kept])


def is_for_accelerator(rows: int) -> bool:
    """Whether a matrix of so many rows is decomposed on the device."""
    return rows >= _MANY_ROWS and devices.is_accelerator()


def _eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if not is_for_accelerator(len(matrix)):
        values, vectors = np.linalg.eigh(matrix)
        return values, vectors
    with devices.float64():
        return jax.device_get(jnp.linalg.eigh(jax.device_put(matrix)))


def signed(vectors: np.ndarray) -> np.ndarray:
    """Eigenvectors with fixed signs, so that seeded draws do not depend on the BLAS library."""
    irregular = np.cos(np.arange(len(vectors)))
    return vectors * np.where(irregular @ vectors < 0, -1, 1)


def principal_axes(factor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positive eigenpairs of A Aᵀ for A of shape (d, r), at the cost of the smaller side."""
    if factor.shape[0] <= factor.shape[1]:
        return positive_eigenpairs(factor @ factor.T)
    values, vectors = positive_eigenpairs(factor.T @ factor)
    return values, factor @ (vectors / np.sqrt(values))


def centre_gram(gram: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The Gram matrix of √wᵢ (φᵢ − Σ wφ), whose eigenvalues are those of the covariance."""
    means = gram @ weights
    roots = np.sqrt(weights)
    return roots[:, None] * (gram - means[:, None] - means + weights @ means) * roots


def indefiniteness(gram: np.ndarray) -> str | None:
    """What stops a matrix from being a Gram matrix beyond rounding, or `None`."""
    size = np.abs(gram).max()
    if size == 0:
        return None
    # Loose enough for a matrix that was computed in float32.
    if np.abs(gram - gram.T).max() > 1e-5 * size:
        return "not symmetric"
    try:
        np.linalg.cholesky(gram / size + 1e-6 * np.sqrt(len(gram)) * np.eye(len(gram)))
    except np.linalg.LinAlgError:
        return "not positive semi-definite"
    return None
