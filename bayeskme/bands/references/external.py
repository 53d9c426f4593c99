"""Bands around a reference's centre, in an eigenbasis that is the reference's too.

Functions here are vectors in a `Frame`. The leading principal components of the anchors are grouped
into bands, and all that is orthogonal to them is the last band, the tail.
"""

import numpy as np
import scipy.linalg

from bayeskme.bands.constants import (
    LEAST_NOISE_SHARE,
    LEVEL_SCALE,
    MOST_DIRECTIONS,
    MOST_DOF,
    NEGLIGIBLE_SHARE,
    ROWS_PROBED,
)
from bayeskme.bands.decomposition import (
    band_eigenvalues,
    count_directions,
    degrees_of_freedom,
    group_directions,
)
from bayeskme.bands.likelihood import Bands
from bayeskme.bands.references.frame import Frame, Jackknife, Reference
from bayeskme.compute.linalg import NEGLIGIBLE, centre_gram
from bayeskme.data.splits import subsample
from bayeskme.embedding.problem import Problem
from bayeskme.embedding.spread import Spread
from bayeskme.gram.matrices import HeldGram
from bayeskme.gram.pca import principal_components

_PROJECTION_RIDGE = 1e-8  # The frame's functions can be nearly dependent.


class ExternalDecomposition:
    """A `Decomposition` around a `Reference`."""

    def __init__(
        self,
        problem: Problem,
        reference: Reference,
        frame: Frame,
        total_noise: float,
        band_ratio: float,
    ) -> None:
        self.description, self.atoms = reference.description, frame.atoms
        self.centre_kind, self.total_noise = reference.kind, total_noise
        self._frame, least = frame, NEGLIGIBLE_SHARE * total_noise
        self._jackknife = jackknife = Jackknife(problem, reference, frame, total_noise, least)
        eigenvalue = self._find_basis(reference.anchor_weights, band_ratio)

        offset = (frame.plain - frame.centre)[:, None]
        self._signal, self._signal_tail = self._split(offset)
        parts = self._basis @ (self._signal * self._member)
        parts[:, -1] = self._signal_tail[:, 0]
        self.plain, self.centre = frame.matrix @ frame.plain, frame.matrix @ frame.centre
        self.parts, self.height_shape = frame.matrix @ parts, frame.height_shape

        energy = np.maximum(self._by_band(offset, frame.gram @ offset), least)
        own_noise = self._by_band(jackknife.noise, frame.gram @ jackknife.noise)
        self._own_noise = np.maximum(own_noise, least)
        # Noise that a fitted centre follows is in the centre too, so shrinking cannot remove it.
        followed = self._by_band(jackknife.noise, jackknife.centre_noise_products)
        noise = np.maximum(self._own_noise - followed, LEAST_NOISE_SHARE * self._own_noise)

        rows, shares = subsample(problem.sample, problem.weights, ROWS_PROBED, problem.seed)
        at_probes = self.atoms.values(problem.kernel, self.atoms.rows.take(rows), frame.matrix)
        probes_gram = problem.gram.take(rows).matrix()
        dof = self._degrees_of_freedom(probes_gram, at_probes @ self._basis, shares)
        self.bands = Bands(eigenvalue, energy, noise, dof, LEVEL_SCALE)
        folds = np.eye(len(frame), frame.fold_count)
        self.held_out = self._by_band(folds, jackknife.offset_products)

    def spread(self, factors: np.ndarray) -> Spread:
        """The directions are the basis, then the tails of the signal, of ε and of η, then more."""
        count, kept = self._frame.fold_count, len(self._band)
        sample_noise, sample_tail = self._split(self._jackknife.noise)
        centre_noise, centre_tail = self._split(self._centre_noise())
        # The prior spreads the tail over the reference's remaining directions, or over those of
        # the sample if the reference has none left.
        rest, rest_shares = self._rest, self._rest_eigenvalues / self._rest_eigenvalues.sum()
        if not len(rest_shares):
            rest, rest_shares = sample_tail, np.full(count, 1 / self._own_noise[-1])
        directions = np.hstack([self._basis, self._signal_tail, sample_tail, centre_tail, rest])
        size = directions.shape[1]

        def in_directions(coordinates: np.ndarray, tail_start: int) -> np.ndarray:
            padded = np.eye(size, coordinates.shape[1], k=-tail_start)
            padded[:kept] = coordinates
            return padded

        noise = self.bands.noise
        share_of_band = self._eigenvalues / (self._eigenvalues @ self._member)[self._band]
        prior_variance = np.concatenate(
            [noise[self._band] * share_of_band, np.zeros(1 + 2 * count), noise[-1] * rest_shares]
        )
        return Spread(
            group=self._frame.group,
            loading=self._frame.loading,
            directions=directions,
            band=np.append(self._band, np.full(size - kept, len(noise) - 1)),
            factors=factors,
            signal=in_directions(self._signal, kept)[:, 0],
            sample_noise=in_directions(sample_noise, kept + 1),
            centre_noise=in_directions(centre_noise, kept + 1 + count),
            prior_scale=np.sqrt(prior_variance),
            fixed_scale=np.zeros(size),
        )

    def _find_basis(self, anchor_weights: np.ndarray, band_ratio: float) -> np.ndarray:
        """Group the anchors' leading principal components, and give each band's eigenvalue."""
        anchors = self._frame.anchors
        gram = HeldGram(self._frame.gram[anchors, anchors])
        components = principal_components(gram, anchor_weights, floor=NEGLIGIBLE)
        values = components.values
        functions = np.zeros((len(self._frame), len(values)))
        functions[anchors] = components.functions
        kept = min(MOST_DIRECTIONS, count_directions(values, band_ratio))
        self._basis, self._rest = functions[:, :kept], functions[:, kept:]
        self._eigenvalues, self._rest_eigenvalues = values[:kept], values[kept:]
        self._band = group_directions(values[:kept], band_ratio)
        eigenvalue = band_eigenvalues(values, self._band)
        self._member = np.eye(len(eigenvalue))[self._band]  # (directions, bands)
        return eigenvalue

    def _split(self, functions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coordinates in the basis, and what is left in the tail."""
        coordinates = self._basis.T @ (self._frame.gram @ functions)
        return coordinates, functions - self._basis @ coordinates

    def _by_band(self, first: np.ndarray, products: np.ndarray) -> np.ndarray:
        """Σ over columns of ⟨P_b first, P_b second⟩, from the frame's products with the second."""
        in_basis = (self._basis.T @ (self._frame.gram @ first)) * (self._basis.T @ products)
        sums = in_basis.sum(axis=1) @ self._member
        sums[-1] = (first * products).sum() - sums.sum()
        return sums

    def _degrees_of_freedom(
        self, gram: np.ndarray, coordinates: np.ndarray, shares: np.ndarray
    ) -> np.ndarray:
        """From some rows' Gram matrix, their coordinates in the basis, and their weights."""
        centred = np.sqrt(shares)[:, None] * (coordinates - shares @ coordinates)
        size = max(1 / (shares @ shares), 2.01)  # The unbiased formula divides by size − 2.
        blocks = [centred[:, self._band == band] for band in range(self._member.shape[1] - 1)]
        dof = [degrees_of_freedom(block.T @ block, size, block.shape[1]) for block in blocks]
        tail = centre_gram(gram, shares) - centred @ centred.T
        return np.array([*dof, degrees_of_freedom(tail, size, MOST_DOF)])

    def _centre_noise(self) -> np.ndarray:
        """η, projected on the folds and anchors, so that draws need no refitted centres."""
        projection = np.zeros_like(self._jackknife.noise)
        if self._jackknife.is_refitted:
            gram = self._frame.gram[:-1, :-1]
            length = np.sqrt(np.maximum(gram.diagonal(), 1e-300))[:, None]
            cosines = gram / length / length.T + _PROJECTION_RIDGE * np.eye(len(gram))
            products = self._jackknife.centre_noise_products[:-1] / length
            solved = scipy.linalg.lu_solve(scipy.linalg.lu_factor(cosines), products)
            projection[:-1] = solved / length
        return projection
