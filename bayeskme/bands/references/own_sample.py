"""Bands in the sample's own eigenbasis, around zero. This needs nothing but a Gram matrix."""

from dataclasses import replace

import numpy as np

from bayeskme.bands.constants import (
    LEVEL_SCALE_AROUND_ZERO,
    MOST_DOF,
    MOST_NOISE_DIRECTIONS,
    NEGLIGIBLE_SHARE,
)
from bayeskme.bands.decomposition import (
    band_eigenvalues,
    count_directions,
    degrees_of_freedom,
    group_directions,
)
from bayeskme.bands.likelihood import Bands
from bayeskme.compute.linalg import centre_gram
from bayeskme.data.splits import assign_folds
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.fit_report import CentreKind
from bayeskme.embedding.problem import Problem
from bayeskme.embedding.spread import Spread
from bayeskme.gram.sample_eigenbasis import SampleEigenbasis


class SampleDecomposition:
    """A `Decomposition`, from the problem's Gram matrix.

    The basis was fitted to the noise, so each band's signal is read from pairs of different rows.
    With `held_out_noise` off, the noise is the sample's variance in that basis, which is too low
    wherever the energy is.
    """

    description = "zero"
    centre_kind: CentreKind = "zero"
    height_shape: np.ndarray | None = None

    def __init__(
        self,
        problem: Problem,
        gram: np.ndarray,
        total_noise: float,
        band_ratio: float,
        held_out_noise: bool,
    ) -> None:
        self._problem, self._gram, self.total_noise = problem, gram, total_noise
        weights = problem.weights
        basis = SampleEigenbasis.of(gram, weights)
        eigenvalue, member = _grouped(basis.values, band_ratio)

        self.atoms, self.plain = Atoms.of(problem.sample), weights
        self.centre, self.parts = np.zeros(len(weights)), basis.filtered(member.T).T
        self.parts[:, -1] = weights - self.parts[:, :-1].sum(axis=1)
        energy = (basis.values * basis.loadings**2) @ member
        # Each band of the plain average at each row, without that row's own contribution.
        own_shares = (basis.vectors**2 * basis.values) @ member
        from_others = (gram @ self.parts - own_shares) / (1 - weights[:, None])
        self.held_out = weights @ from_others
        if held_out_noise:
            noise = energy - from_others.sum(axis=1) @ self.parts
        else:
            noise = (basis.values @ member - energy) / (problem.size - 1)
        least = NEGLIGIBLE_SHARE * total_noise
        energy, noise = np.maximum(energy, least), np.maximum(noise, least)
        total_dof = degrees_of_freedom(centre_gram(gram, weights), problem.size, MOST_DOF)
        dof = total_dof * noise / noise.sum()
        self.bands = Bands(eigenvalue, energy, noise, dof, LEVEL_SCALE_AROUND_ZERO)

    def spread(self, factors: np.ndarray) -> Spread:
        """Each band's factor varies, and a Gaussian bootstrap adds the noise that is kept."""
        sample, _, weights, seed = self._problem
        folds = assign_folds(sample, weights, MOST_NOISE_DIRECTIONS, seed)
        sums = np.eye(folds.max() + 1)[folds] * weights[:, None]
        noise = sums - np.outer(weights, sums.sum(axis=0))
        noise_present = np.sum(noise * (self._gram @ noise))
        noise_present = max(noise_present, NEGLIGIBLE_SHARE * self.total_noise)
        share_kept = factors.mean(axis=0) @ self.bands.noise / self.bands.noise.sum()
        is_part = np.arange(factors.shape[1] + noise.shape[1]) < factors.shape[1]
        return replace(
            Spread.gaussian(np.hstack([self.parts, noise]), len(factors)),
            band=np.arange(len(is_part)) * is_part,
            factors=factors,
            signal=is_part.astype(float),
            fixed_scale=~is_part * np.sqrt(share_kept * self.total_noise / noise_present),
        )


def _grouped(values: np.ndarray, band_ratio: float) -> tuple[np.ndarray, np.ndarray]:
    """Each band's eigenvalue, and which band each direction is in, as (directions, bands)."""
    kept = count_directions(values, band_ratio)
    band = group_directions(values[:kept], band_ratio)
    eigenvalue = band_eigenvalues(values, band)
    if kept == len(values):
        eigenvalue = eigenvalue[:-1]  # No direction is left for a tail.
    band = np.append(band, np.full(len(values) - kept, len(eigenvalue) - 1))
    return eigenvalue, np.eye(len(eigenvalue))[band]
