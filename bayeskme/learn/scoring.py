"""HSIC between a target and a set of columns, exactly or on random features.

A set of d columns has the Gaussian kernel with σ² = scale² · d/2. Its squared distances are sums
over the columns, and so are the phases of its random Fourier features.
"""

from typing import NamedTuple

import numpy as np

from bayeskme.data.sample import Sample
from bayeskme.effects.effect_sizes import hsic
from bayeskme.effects.summaries import of_dependence
from bayeskme.errors import InputError, collect_warnings
from bayeskme.estimators.base import EstimatorBase
from bayeskme.gram.matrices import HeldGram, TiledGram
from bayeskme.gram.pca import principal_components
from bayeskme.gram.ridge import target_features
from bayeskme.kernels.custom import Precomputed
from bayeskme.kernels.scales import column_units, deviations, medians, tamed

_GAP_MISMATCH = 2.0  # A gap is as unlike a number as two numbers typically are.


class ScaledColumns(NamedTuple):
    """Columns whose squared distances have a mean of about 2 each, or 0 if they are constant.

    Each is `numbers`, (d, n), and `codes`, (d, n), two of which are at the squared distance
    `mismatch`, (d,), if they differ. The codes are a column's categories, or else mark its gaps.
    """

    numbers: np.ndarray
    codes: np.ndarray
    mismatch: np.ndarray

    @classmethod
    def of(cls, sample: Sample) -> "ScaledColumns":
        is_numeric = np.array([column.is_numeric for column in sample.columns])
        numbers, codes = np.zeros(sample.values.T.shape), np.isnan(sample.values.T).astype(np.int32)
        mismatch = _GAP_MISMATCH * (np.ptp(codes, axis=1) > 0)
        if is_numeric.any():
            raw = sample.values[:, is_numeric]
            units, values = column_units(raw), tamed(raw)
            scaled = (values - medians(values)) / units * (deviations(values) > 0)
            numbers[is_numeric] = np.nan_to_num(scaled).T
        for j in np.flatnonzero(~is_numeric):
            _, codes[j], counts = np.unique(
                sample.values[:, j], return_inverse=True, return_counts=True
            )
            unequal = 1 - np.sum((counts / len(sample)) ** 2)
            mismatch[j] = unequal and 2 / unequal
        return cls(numbers, codes, mismatch)

    @property
    def varies(self) -> np.ndarray:
        return self.numbers.any(axis=1) | (self.mismatch > 0)


class ExactScorer(NamedTuple):
    """The `estimate` of `bk.hsic`, from whole Gram matrices."""

    columns: ScaledColumns
    target: HeldGram
    scale: float
    estimator: EstimatorBase
    seed: int

    @property
    def varies(self) -> np.ndarray:
        return self.columns.varies

    def part(self, column: int) -> np.ndarray:
        """The squared distances between the rows, (n, n)."""
        numbers, codes, mismatch = (each[column] for each in self.columns)
        squares = np.subtract.outer(numbers, numbers)
        np.square(squares, out=squares)
        if mismatch:
            squares += mismatch * np.not_equal.outer(codes, codes)
        return squares

    def score(self, total: np.ndarray, size: int) -> tuple[float, float]:
        # In place, as these matrices are what limits the number of rows.
        np.maximum(total, 0, out=total)
        total /= -(self.scale**2) * size
        gram = np.exp(total, out=total)
        if not needs_only_sums(self.estimator):
            return self._from_a_fit(gram)
        found = of_dependence(HeldGram(gram), self.target)
        return found.plugin if self.estimator.is_plain else found.estimate, found.unbiased

    def _from_a_fit(self, gram: np.ndarray) -> tuple[float, float]:
        # These are Gram matrices already, so the constructor's cubic check is skipped.
        grams, rows = (gram, self.target.matrix()), np.arange(len(gram))
        k_x, k_y = (Precomputed(np.eye(1)).replace(gram=each) for each in grams)
        with collect_warnings():
            effect = hsic(
                rows, rows, kernel_x=k_x, kernel_y=k_y, estimator=self.estimator, seed=self.seed
            )
        return effect.estimate, effect.unbiased or 0.0


class RandomFeatureScorer(NamedTuple):
    """HSIC between random Fourier features of the columns, and the `target`'s features, (n, q).

    Every set of columns uses the same random frequencies, so their noise mostly cancels from a
    comparison.
    """

    columns: ScaledColumns
    target: np.ndarray
    scale: float
    is_plain: bool
    offsets: np.ndarray
    seed: int

    @classmethod
    def of(
        cls,
        columns: ScaledColumns,
        target: TiledGram,
        scale: float,
        estimator: EstimatorBase,
        seed: int,
        rank: int,
    ) -> "RandomFeatureScorer":
        if not needs_only_sums(estimator):
            raise InputError(
                f"estimator is {estimator.name}, which needs whole Gram matrices and cannot be "
                "combined with rank. Leave one of the two out."
            )
        features = target_features(principal_components(target.centred().low_rank(rank, seed)))
        offsets = np.random.default_rng(seed).uniform(0, 2 * np.pi, rank).astype(np.float32)
        return cls(columns, features.astype(np.float32), scale, estimator.is_plain, offsets, seed)

    @property
    def varies(self) -> np.ndarray:
        return self.columns.varies

    def part(self, column: int) -> np.ndarray:
        """The rows' phases, (n, rank). Single precision is ample beside their randomness."""
        numbers, codes, mismatch = (each[column] for each in self.columns)
        generator, rank = np.random.default_rng([self.seed, column]), len(self.offsets)
        phases = np.outer(numbers.astype(np.float32), generator.standard_normal(rank, np.float32))
        if mismatch:
            places = generator.standard_normal((codes.max() + 1, rank), np.float32)
            phases += (places * float(np.sqrt(mismatch / 2)))[codes]
        return phases

    def score(self, total: np.ndarray, size: int) -> tuple[float, float]:
        rows, rank = total.shape
        total /= float(self.scale * np.sqrt(size / 2))
        total += self.offsets
        features = np.cos(total, out=total)
        features -= features.mean(axis=0)
        all_pairs = np.sum(np.square(features.T @ self.target, dtype=float))
        own_x, own_y = (np.einsum("ij,ij->i", each, each) for each in (features, self.target))
        unbiased = 2 / rank * float(all_pairs - own_x @ own_y) / (rows * (rows - 1))
        plugin = 2 / rank * float(all_pairs) / rows**2
        return plugin if self.is_plain else max(0.0, unbiased), unbiased


def needs_only_sums(estimator: EstimatorBase) -> bool:
    return estimator.is_plain or estimator.band_model is not None
