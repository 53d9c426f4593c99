"""A few functions that span everything a fit needs, so that the rows are passed over only once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayeskme.bands.constants import JACKKNIFE_FOLDS
from bayeskme.data.sample import Sample
from bayeskme.data.splits import assign_folds
from bayeskme.embedding.atoms import Atoms, join
from bayeskme.embedding.embedding import Embedding
from bayeskme.embedding.fit_report import CentreKind
from bayeskme.embedding.problem import Problem
from bayeskme.embedding.spread import frame_matrix

Refit = Callable[[list[np.ndarray], Sample], np.ndarray]


class Reference(NamedTuple):
    """A centre, and weighted anchors whose covariance gives the eigenbasis.

    If the centre was fitted to the sample, `refit(weights, at)` gives the values at some rows of
    the centres that G other sets of sample weights would have given, (rows, G). `broad` is a
    wider distribution around the same rows, which shapes the error in the embedding's height.
    """

    description: str
    kind: CentreKind
    centre: Embedding
    anchors: Sample
    anchor_weights: np.ndarray
    refit: Refit | None
    broad: Embedding | None = None


class Frame:
    """F functions: the weighted sum of each fold of the sample, each anchor's feature, the centre.

    A function in their span is a vector of F numbers, and `gram`, (F, F), gives inner products.
    `matrix`, (atoms, F), turns such a vector into coefficients on `atoms`. `folds` has each row's
    fold, and `plain` and `centre` are μ̂ and μ₀ as vectors. `height_shape` has the coefficients of
    the reference's broad function, which is among the atoms and not in the span.
    """

    def __init__(self, problem: Problem, reference: Reference) -> None:
        sample, kernel, weights, seed = problem
        self.folds = assign_folds(sample, weights, JACKKNIFE_FOLDS, seed)
        self.fold_count = int(self.folds.max()) + 1
        self.anchors = slice(self.fold_count, self.fold_count + len(reference.anchors))

        given = reference.centre.atoms.aligned_to(sample, "reference")
        centre_atoms = Atoms(given.rows, np.zeros(len(given.rows), dtype=bool), given.components)
        parts = [Atoms.of(sample), Atoms.of(reference.anchors, observed=False), centre_atoms]
        parts += [] if reference.broad is None else [reference.broad.atoms]
        self.atoms, (at_rows, at_anchors, at_centre, *at_broad) = join(parts)
        self.group = np.full(len(self.atoms), self.anchors.stop)
        self.group[at_rows] = self.folds
        self.group[at_anchors] = np.arange(self.anchors.start, self.anchors.stop)
        self.loading = np.zeros(len(self.atoms))
        self.loading[at_rows], self.loading[at_anchors] = weights, 1
        self.loading[at_centre] = reference.centre.coefficients
        self.height_shape: np.ndarray | None = None
        if reference.broad is not None:
            self.height_shape = np.zeros(len(self.atoms))
            self.height_shape[at_broad[0]] = reference.broad.coefficients
        self.matrix = frame_matrix(self.group, self.loading)
        self.gram = self.atoms.inner(kernel, self.matrix, self.atoms, self.matrix)

        self.plain, self.centre = np.zeros((2, len(self)))
        self.plain[: self.fold_count] = 1
        self.centre[-1] = 1

    def __len__(self) -> int:
        return len(self.gram)

    @property
    def plain_squared_norm(self) -> float:
        return max(0.0, float(self.plain @ self.gram @ self.plain))


class Jackknife:
    """The plain average and the centre without each of the G folds, and how they vary.

    - `is_refitted`: whether the centre depends on the sample.
    - `offset_products`, (F, G): the frame's products with μ̂ − μ₀, fitted without each fold.
    - `noise`, (F, G): ε, scaled so that Σ εε′ estimates the plain average's covariance.
    - `centre_noise_products`, (F, G): the frame's products with η, the same for the centre.
    """

    def __init__(
        self, problem: Problem, reference: Reference, frame: Frame, total_noise: float, least: float
    ) -> None:
        count, weights = frame.fold_count, problem.weights
        averages = np.zeros((len(frame), count))
        averages[:count] = (1 - np.eye(count)) / (1 - np.bincount(frame.folds, weights))
        self.is_refitted = reference.refit is not None
        centre_products = np.repeat(frame.gram[:, -1:], count, axis=1)
        if reference.refit is not None:
            points = frame.atoms.rows.take(slice(len(weights) + len(reference.anchors)))
            left_out = [np.where(frame.folds == fold, 0, weights) for fold in range(count)]
            centre_products = frame.matrix[: len(points)].T @ reference.refit(left_out, points)
        self.offset_products = frame.gram @ averages - centre_products
        deviations = _centred(averages)
        # With one row a fold this is the usual √((G − 1)/G). With more, or with weights, it
        # makes the total the exact estimate, and leaves the folds only to share it out.
        scale = np.sqrt(total_noise / max(np.sum(deviations * (frame.gram @ deviations)), least))
        self.noise = scale * deviations
        self.centre_noise_products = scale * _centred(centre_products)


def _centred(columns: np.ndarray) -> np.ndarray:
    return columns - columns.mean(axis=1, keepdims=True)
