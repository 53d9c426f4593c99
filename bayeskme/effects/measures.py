"""The two questions that an effect answers, each for rows sampled in a given way.

Both take the Gram matrix of the rows under study, so the same code serves the whole effect and
each column's. For dependence, the other variable's matrix is part of the question.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayeskme.compute.tiles import slices
from bayeskme.effects import summaries
from bayeskme.effects.centring import Centring, centred_strips
from bayeskme.effects.noise import NoisyDifference, kept_by_centring
from bayeskme.effects.sampling import Sampling
from bayeskme.effects.summaries import Evidence
from bayeskme.gram.matrices import TiledGram

_ROUNDING = 1e-13  # of a sum of kernel values, relative to the diagonal
_MOST_PRODUCT_ENTRIES = 2**22


class Difference(NamedTuple):
    """How far apart are the two samples?"""

    sampling: Sampling

    @staticmethod
    def normalized(squared: Any, baseline: float) -> Any:
        """The share of the features' variance, in an even mixture, that lies between samples."""
        return squared / (squared + baseline) if baseline else np.sign(squared)

    def noisy(self) -> NoisyDifference:
        return NoisyDifference.of_samples(self.sampling)

    def among(self, index: np.ndarray, sampling: Sampling) -> "Difference":
        """The same question of a subsample."""
        return Difference(sampling)

    def evidence(self, gram: TiledGram) -> Evidence:
        """By exact sums where the rows are independent and alike in weight, or else by folds."""
        if not self.sampling.is_simple:
            return self.evidence_by_folds(gram)
        gram, first = gram.centred(), int(np.sum(self.sampling.side == 0))
        return summaries.of_difference(gram.take(slice(first)), gram.take(slice(first, None)))

    def evidence_by_folds(self, gram: TiledGram) -> Evidence:
        gram, noisy = gram.centred(), self.noisy()
        return self._from_products(noisy, gram.inner(noisy.frame), gram.diagonal())

    def evidence_of_features(self, features: np.ndarray) -> Evidence:
        """The same for the kernel whose Gram matrix is `features @ features.T`."""
        noisy = self.noisy()
        sums = noisy.frame.T @ features
        return self._from_products(noisy, sums @ sums.T, np.einsum("ij,ij->i", features, features))

    def evidence_of_matrices(
        self, noisy: NoisyDifference, matrices: Sequence[np.ndarray]
    ) -> Evidence:
        """The same from the one Gram matrix, held whole."""
        (matrix,), frame = matrices, noisy.frame
        return self._from_products(noisy, frame.T @ (frame.T @ matrix).T, matrix.diagonal())

    def contrast(self) -> np.ndarray:
        """The matrix, (n, n), whose entrywise product with a Gram matrix sums to `unbiased`."""
        side = self.sampling.side
        if not self.sampling.is_simple:
            return _contrast_by_folds(self.noisy())
        size = np.bincount(side)[side]
        result = np.where(side[:, None] == side, 1 / (size - 1), -1 / size) / size[:, None]
        np.fill_diagonal(result, 0)
        return result

    def _from_products(
        self, noisy: NoisyDifference, products: np.ndarray, diagonal: np.ndarray
    ) -> Evidence:
        """`products` are those of the frame's functions with each other."""
        side, shares = self.sampling.side, self.sampling.shares
        rounding, variance = _ROUNDING * diagonal.max(), 0.0
        for each in (0, 1):
            own, pieces = shares * (side == each), np.unique(noisy.group[side == each])
            spread = own @ diagonal - products[np.ix_(pieces, pieces)].sum()
            variance += spread / (1 - own @ own) if spread > rounding else 0.0
        products = noisy.directions.T @ products @ noisy.directions
        if not variance:
            # Each sample is one repeated row, so all but their distance is rounding.
            distance = products[0, 0] * (products[0, 0] > rounding)
            products = np.zeros_like(products)
            products[0, 0] = distance
        return summaries.of_directions(products, 2 * variance, noisy.units)


class Dependence(NamedTuple):
    """How strongly do the rows depend on those of `other`, with which they are paired?"""

    sampling: Sampling
    other: TiledGram

    @staticmethod
    def normalized(squared: Any, baseline: float) -> Any:
        """HSIC(X, Y)/√(HSIC(X, X)·HSIC(Y, Y))."""
        return np.minimum(squared / baseline, 1) if baseline else np.zeros_like(squared)

    @property
    def centring(self) -> Centring:
        return Centring(self.sampling.stratum, self.sampling.within_cell)

    def noisy(self) -> NoisyDifference:
        return NoisyDifference.of_pairs(self.sampling)

    def among(self, index: np.ndarray, sampling: Sampling) -> "Dependence":
        """The same question of a subsample."""
        return Dependence(sampling, self.other.take(index))

    def evidence(self, gram: TiledGram) -> Evidence:
        """By exact sums where the rows are independent and alike in weight, or else by folds."""
        if not self.sampling.is_simple:
            return self.evidence_by_folds(gram)
        return summaries.of_dependence(gram.centred(), self.other.centred())

    def evidence_by_folds(self, gram: TiledGram) -> Evidence:
        noisy, centring, grams = self.noisy(), self.centring, (gram.centred(), self.other.centred())
        frame, weights = noisy.frame, noisy.loading
        products = np.zeros((frame.shape[1], frame.shape[1]))
        squares, diagonals = np.zeros(2), np.zeros((2, len(weights)))
        strips = (centred_strips(each, centring, each, centring) for each in grams)
        for (index, first), (_, second) in zip(*strips, strict=True):
            products += (frame.T @ (first * second)) @ frame[index]
            for number, strip in enumerate((first, second)):
                squares[number] += weights @ strip**2 @ weights[index]
                diagonals[number, index] = strip[index, np.arange(len(index))]
        sizes = [each.diagonal().max() for each in grams]
        return self._from_products(noisy, products, squares, diagonals, sizes)

    def evidence_of_features(self, features: np.ndarray, others: np.ndarray) -> Evidence:
        """The same for kernels whose Gram matrices are each side's features times their own."""
        noisy, sides = self.noisy(), (features, others)
        sizes = [np.einsum("ij,ij->i", each, each).max() for each in sides]
        first, second = centred = [self.centring.centred(each) for each in sides]
        # NumPy computes only half of a matrix times its own transpose.
        weighted = (each * np.sqrt(noisy.loading)[:, None] for each in centred)
        squares = np.array([np.sum((each.T @ each) ** 2) for each in weighted])
        diagonals = np.array([np.einsum("ij,ij->i", each, each) for each in centred])
        products = _products_of_outer_sums(noisy, first, second)
        return self._from_products(noisy, products, squares, diagonals, sizes)

    def evidence_of_matrices(
        self, noisy: NoisyDifference, matrices: Sequence[np.ndarray]
    ) -> Evidence:
        """The same from each side's Gram matrix, held whole. Both are overwritten."""
        (first, second), frame, weights = matrices, noisy.frame, noisy.loading
        sizes, centring = [each.diagonal().max() for each in matrices], self.centring
        for each in matrices:
            _centre(each, centring)
        squares = np.array([weights @ each**2 @ weights for each in matrices])
        diagonals = np.array([each.diagonal() for each in matrices])
        first *= second
        products = frame.T @ (frame.T @ first).T
        return self._from_products(noisy, products, squares, diagonals, sizes)

    def contrast(self) -> np.ndarray:
        """The matrix, (n, n), whose entrywise product with a Gram matrix sums to `unbiased`."""
        matrix, rows = self.other.centred().matrix(), len(self.other)
        if self.sampling.is_simple:
            np.fill_diagonal(matrix, 0)
            halves = matrix.sum(axis=0) / (rows - 2) - matrix.sum() / (2 * (rows - 1) * (rows - 2))
            result = (matrix - halves[:, None] - halves) / (rows * (rows - 3))
            np.fill_diagonal(result, 0)
            return result
        centring = self.centring
        result = _contrast_by_folds(self.noisy()) * centring.centred(centring.centred(matrix).T)
        # Centring the Gram matrix on both sides is the same as doing the transpose to its contrast.
        for _ in range(2):
            totals = Centring(centring.stratum, np.ones(rows)).averaging.T @ result
            result = (result - centring.averaging @ totals).T
        return result / kept_by_centring(self.sampling) ** 2

    def _from_products(
        self,
        noisy: NoisyDifference,
        products: np.ndarray,
        squares: np.ndarray,
        diagonals: np.ndarray,
        sizes: list[float],
    ) -> Evidence:
        """For each variable, `squares` is its plain ‖C‖², `diagonals` has each centred feature's
        squared norm, and `sizes` is its kernel's largest value."""
        kept, own = kept_by_centring(self.sampling), []
        for square, diagonal, size in zip(squares, diagonals, sizes, strict=True):
            parts = noisy.loading * diagonal
            variance = parts.sum() / kept if parts.sum() > _ROUNDING * size else 0.0
            own.append(summaries.bounded((square - parts @ parts) / kept, variance, parts.max()))
        baseline = float(np.sqrt(own[0] * own[1]))
        products = noisy.directions.T @ products @ noisy.directions * (baseline > 0)
        found = summaries.of_directions(products / kept**2, baseline, noisy.units)
        return found._replace(plugin=found.plugin * kept**2)


Measure = Difference | Dependence


def _centre(matrix: np.ndarray, centring: Centring) -> None:
    """Make a Gram matrix that of the features less their strata's means, in place."""
    averaging, stratum = centring.averaging.T, centring.stratum
    means = averaging @ matrix
    halves = means - (averaging @ means.T)[:, stratum] / 2
    matrix -= halves[stratum]
    matrix -= halves.T.take(stratum, axis=1)


def _contrast_by_folds(noisy: NoisyDifference) -> np.ndarray:
    """The plain difference's outer product with itself, less those of the parts of its noise."""
    directions = noisy.frame @ noisy.directions
    plain, noise = directions[:, 0], directions[:, 1:]
    return np.outer(plain, plain) - noise @ noise.T


def _products_of_outer_sums(
    noisy: NoisyDifference, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """The inner products of the frame's functions, each a sum of weighted `first` ⊗ `second`."""
    members = np.split(np.argsort(noisy.group), np.cumsum(np.bincount(noisy.group))[:-1])
    products = np.zeros((len(members), len(members)))
    step = max(1, _MOST_PRODUCT_ENTRIES // (len(members) * second.shape[1]))
    for part in slices(first.shape[1], step):
        sums = np.empty((len(members), part.stop - part.start, second.shape[1]))
        for own, total in zip(members, sums, strict=True):
            np.matmul(first[own, part].T * noisy.loading[own], second[own], out=total)
        flat = sums.reshape(len(members), -1)
        products += flat @ flat.T
    return products
