"""What a sample says about a squared effect θ = ‖δ‖², in a few numbers.

The plain estimate of δ is δ + noise, and the noise has the covariance Σ.
"""

from typing import NamedTuple

import numpy as np

from bayeskme.gram.matrices import Gram, TiledGram
from bayeskme.gram.sums import Sums, u_centred_product

FEWEST_PAIRS = 4  # The unbiased HSIC is an average over sets of four rows.
_UNSEEN_ROWS = 0.25


class Evidence(NamedTuple):
    """`noise` estimates tr Σ, and `concentration` tr Σ².

    `projections` are the plain estimate's inner products with independent parts of the noise, X's
    first. Their squares sum to an estimate of δᵀΣδ + tr Σ², and `unseen` is what a little more
    data, as unusual as any seen, would add to that sum. `baseline` is what the effect is normalised
    by, and `size` is the smaller sample's effective number of independent rows.
    """

    unbiased: float
    plugin: float
    noise: float
    concentration: float
    projections: np.ndarray
    unseen: float
    baseline: float
    size: float
    has_unbiased: bool = True

    @property
    def estimate(self) -> float:
        """The unbiased value, but never below zero. So it is never further from the truth."""
        return max(0.0, self.unbiased)

    @property
    def noise_along_effect(self) -> float:
        """δᵀΣδ/θ. As θ falls into the noise, it becomes √(tr Σ²)/2."""
        # The projections count tr Σ² in full, and the effect's variance has half as much of it.
        spread = max(self.projections @ self.projections + self.unseen, self.concentration)
        spread -= self.concentration / 2
        size = self.estimate + np.sqrt(self.concentration)
        return float(spread / size) if size else 0.0


def bounded(concentration: float, noise: float, largest_part: float) -> float:
    """Keep an estimate of tr Σ² below (tr Σ)², and above what one row or fold alone shows of it.

    An unbiased estimate needs two rows in the same direction, so it misses a value seen only once.
    """
    return float(min(max(concentration, largest_part**2), noise**2))


def of_difference(x: TiledGram, y: TiledGram) -> Evidence:
    """For δ = μ_X − μ_Y of independent rows. Both are parts of one matrix on the pooled rows."""
    m, n, within_x, within_y = len(x), len(y), x.sums, y.sums
    across, down, crossed = x.cross_sums(y)
    # The plain difference, at each sample's rows.
    at_x, at_y = within_x.row_means - across, down - within_y.row_means
    plugin = max(0.0, float(at_x.mean() - at_y.mean()))
    noise = within_x.variance / m + within_y.variance / n
    pairs_x, pairs_y = max(1, m * (m - 1)), max(1, n * (n - 1))
    concentration = within_x.concentration / pairs_x + within_y.concentration / pairs_y
    concentration += 2 * crossed / (pairs_x * pairs_y)
    largest = max(_largest_row(within_x) / pairs_x, _largest_row(within_y) / pairs_y)
    deviations = (at_x - at_x.mean()) / np.sqrt(pairs_x), (at_y.mean() - at_y) / np.sqrt(pairs_y)
    extent = float(np.ptp(np.append(at_x, at_y)))
    return Evidence(
        unbiased=plugin - noise,
        plugin=plugin,
        noise=noise,
        concentration=bounded(concentration, noise, largest),
        projections=np.concatenate(deviations),
        unseen=_UNSEEN_ROWS * extent**2 * (1 / m**2 + 1 / n**2),
        baseline=2 * (within_x.variance + within_y.variance),
        size=min(m, n),
        has_unbiased=min(m, n) >= 2,
    )


def of_dependence(x: Gram, y: Gram) -> Evidence:
    """For δ = C_YX of independent pairs: the mean of features whose Gram matrix is HKH ∘ HLH."""
    n, of_x, of_y = len(x), x.sums, y.sums
    joint = x.joint_sums(y)
    at_pairs = joint.row_means
    plugin = max(0.0, float(at_pairs.mean()))
    own_x, own_y = (
        bounded(each.concentration, each.variance, _largest_row(each) / n) for each in (of_x, of_y)
    )
    baseline = float(np.sqrt(own_x * own_y))
    if n < FEWEST_PAIRS or not baseline:
        return Evidence(0.0, plugin, 0.0, 0.0, np.zeros(n), 0.0, baseline, n, n >= FEWEST_PAIRS)
    # A centred row sums to zero, so without its diagonal entry it sums to minus that entry.
    entrywise = joint.rows.sum() + joint.offset * n * (n - 1)
    unbiased = u_centred_product(entrywise, -of_x.centred_diagonal, -of_y.centred_diagonal)
    # Centring by the sample's own means has shrunk each of the two matrices by (n − 1)/n.
    restored = (n / (n - 1)) ** 2
    noise = restored * joint.variance / n
    concentration = restored**2 * joint.concentration / (n * (n - 3))
    return Evidence(
        unbiased=unbiased,
        plugin=plugin,
        noise=noise,
        concentration=bounded(concentration, noise, restored * _largest_row(joint) / n**2),
        projections=restored * (at_pairs - at_pairs.mean()) / np.sqrt(n * (n - 1)),
        unseen=_UNSEEN_ROWS * (float(np.ptp(at_pairs)) / n) ** 2,
        baseline=baseline,
        size=n,
    )


def of_directions(products: np.ndarray, baseline: float, size: float) -> Evidence:
    """From the inner products of the plain estimate, first, and independent parts of its noise."""
    plugin, projections, among = max(0.0, float(products[0, 0])), products[0, 1:], products[1:, 1:]
    parts = np.maximum(among.diagonal(), 0)
    noise = float(parts.sum())
    # The parts are random, so a part's product with itself would overstate tr Σ².
    concentration = float(np.vdot(among, among) - parts @ parts)
    return Evidence(
        unbiased=plugin - noise,
        plugin=plugin,
        noise=noise,
        concentration=bounded(concentration, noise, parts.max()),
        projections=projections,
        # One more unit could be like the most unusual fold, or like the other sample.
        unseen=float(max(np.abs(projections).max(), plugin / max(size, 1)) ** 2),
        baseline=baseline,
        size=size,
    )


def _largest_row(sums: Sums) -> float:
    """The greatest squared distance from a row's feature to their mean."""
    return float(sums.centred_diagonal.max())
