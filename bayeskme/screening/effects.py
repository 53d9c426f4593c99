"""Each group's distance from its reference, shrunk by a prior that all the groups estimate.

The difference δ of the two embeddings has a mixture of Gaussian priors: a few shapes, each at many
scales. One follows the kernel's eigenvalues, and the others add the directions in which the groups
differ. The weights are fitted to the changed groups, and ‖δ‖ is summarised under each posterior.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize.elementwise import find_root
from scipy.special import ndtr, ndtri, softmax

from bayeskme.bands.likelihood import log_likelihood
from bayeskme.evidence.mixture import mixture_weights, spikes
from bayeskme.gram.matrices import TiledGram
from bayeskme.screening.comparisons import CONTROL, Comparisons, Contrasts

_SCALE_STEP = 3.0
_SMALLEST_SIGNAL = 0.02  # of the noise, in the best measured group
_SHARES_OF_LEARNT = (0.5, 0.9)
_POOLED_VARIANCE_ROWS = 5.0
_ORDINARY_ENERGY = 1.5  # times the noise
_CELLS_PROBED, _OWN_ROWS, _REFERENCE_ROWS = 100, 64, 128
_LARGEST_MULTIPLE = 10.0


class _Differences(NamedTuple):
    """In coordinates that are white within the cells, where ‖δ‖² is δᵀ·`metric`·δ.

    `observed` is (groups, r), and `residuals` has each row less its cell's mean.
    """

    comparisons: Comparisons
    observed: np.ndarray
    residuals: np.ndarray
    metric: np.ndarray

    @classmethod
    def of(
        cls, comparisons: Comparisons, coordinates: np.ndarray, variances: np.ndarray
    ) -> "_Differences":
        sizes, cells, width = comparisons.sizes, comparisons.cell_of_row, len(variances)
        sums = np.add.reduceat(coordinates, np.cumsum(sizes) - sizes)
        residuals = coordinates - (sums / sizes[:, None]).astype(np.float32)[cells]
        scatter, spare_rows = (residuals.T @ residuals).astype(float), len(cells) - len(sizes)
        # Few rows leave some directions unseen, so each direction adds one row of white noise.
        typical = max(np.trace(scatter) / width / spare_rows, 1e-6) if spare_rows else 1.0
        root = np.linalg.cholesky(
            (scatter + width * typical * np.eye(width)) / (spare_rows + width)
        )
        whitening = np.linalg.inv(root).T
        contrasts = Contrasts(comparisons, coordinates).observed
        observed = contrasts @ whitening / np.sqrt(comparisons.information)[:, None]
        residuals = residuals @ whitening.astype(np.float32)
        return cls(comparisons, observed, residuals, root.T * variances @ root)

    def noise(self, squares: np.ndarray) -> np.ndarray:
        """The variance of each group's difference along some directions, on average over them.

        `squares` has each row's mean squared residual along those.
        """
        comparisons, sizes = self.comparisons, self.comparisons.sizes
        own_variance = comparisons.summing() @ squares + _POOLED_VARIANCE_ROWS
        own_variance /= comparisons.by_group(sizes - 1) + _POOLED_VARIANCE_ROWS
        # The group's own rows bring this share of the noise, and the reference brings the rest.
        own_share = comparisons.by_group(sizes * (comparisons.others / comparisons.pool_sizes) ** 2)
        own_share /= comparisons.information
        return (own_share * own_variance + 1 - own_share) / comparisons.information

    def variance_of_norm(self, means: np.ndarray) -> np.ndarray:
        """The sampling variance of each group's difference along its estimate, a row of `means`."""
        gradients = means @ self.metric
        lengths = np.linalg.norm(gradients, axis=1) + 1e-100
        groups = self.comparisons.group[self.comparisons.cell_of_row]
        directions = (gradients / lengths[:, None]).astype(np.float32)
        along = np.einsum("ij,ij->i", self.residuals, directions[groups]) * (groups != CONTROL)
        return self.noise(along**2) * lengths**2 / ((gradients * means).sum(axis=1) + 1e-200)


class _Shape(NamedTuple):
    """The priors N(0, scale × shape), in the shape's eigenbasis."""

    eigenvalues: np.ndarray
    axes: np.ndarray
    observed: np.ndarray
    metric: np.ndarray

    @classmethod
    def of(cls, shape: np.ndarray, differences: _Differences) -> "_Shape":
        eigenvalues, axes = np.linalg.eigh(shape)
        metric = axes.T @ differences.metric @ axes
        return cls(np.maximum(eigenvalues, 0), axes, differences.observed @ axes, metric)

    def factors(self, scale: float, noise: np.ndarray) -> np.ndarray:
        return scale * self.eigenvalues / (scale * self.eigenvalues + noise[:, None])

    def log_likelihood(self, scale: float, noise: np.ndarray) -> np.ndarray:
        variances = scale * self.eigenvalues + noise[:, None]
        return log_likelihood(self.observed**2, variances, 1).sum(axis=1)

    def squared_norm(self, scale: float, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The posterior mean and variance of ‖δ‖²."""
        factors = self.factors(scale, noise)
        mean, variance = factors * self.observed, factors * noise[:, None]
        gradient = mean @ self.metric
        expected = (gradient * mean).sum(axis=1) + variance @ self.metric.diagonal()
        return expected, (variance * (4 * gradient**2 + 2 * variance @ self.metric**2)).sum(axis=1)


def effect_intervals(
    comparisons: Comparisons,
    coordinates: np.ndarray,
    variances: np.ndarray,
    changed: np.ndarray,
    prob: float,
) -> np.ndarray:
    """The median of ‖δ‖ if the group has changed, and the ends of its interval: (3, groups).

    `coordinates` are the rows' on the kernel's principal components, over the roots of `variances`.
    `changed` has each group's probability of a change, which is how much it counts in the prior.
    """
    if not len(variances):
        return np.zeros((3, len(comparisons)))
    differences = _Differences.of(comparisons, coordinates, variances)
    noise = differences.noise((differences.residuals**2).mean(axis=1))
    # A large difference that the test does not believe comes from odd rows, and so is noise.
    energy = (differences.observed**2).mean(axis=1)
    noise += (1 - changed) * np.maximum(energy - _ORDINARY_ENERGY * noise, 0)
    smallest, largest = _SMALLEST_SIGNAL * noise.min(), (differences.observed**2).sum(axis=1).max()
    steps = np.log(max(largest / smallest, 1)) / np.log(_SCALE_STEP)
    scales = smallest * _SCALE_STEP ** np.arange(steps + 2)
    priors = [(shape, scale) for shape in _shapes(differences, noise) for scale in scales]

    logs = np.array([shape.log_likelihood(scale, noise) for shape, scale in priors])
    logs += np.log(mixture_weights(logs, np.full(len(priors), 1 / len(priors)), changed))[:, None]
    posterior = softmax(np.maximum(logs - logs.max(axis=0), -300), axis=0)
    moments = np.array([shape.squared_norm(scale, noise) for shape, scale in priors])
    levels = 0.5, (1 - prob) / 2, (1 + prob) / 2
    median, lower, upper = (
        np.sqrt(_quantile(moments[:, 0], moments[:, 1], posterior, level)) for level in levels
    )

    # A change in a few of a group's rows is noisier than one in all, which the prior does not know.
    # So the interval is never narrower than the group's own noise along its change allows.
    means = sum(
        weights[:, None] * (shape.factors(scale, noise) * shape.observed) @ shape.axes.T
        for weights, (shape, scale) in zip(posterior, priors, strict=True)
    )
    reach = ndtri(levels[2]) * np.sqrt(differences.variance_of_norm(np.asarray(means)))
    return np.array([median, np.clip(median - reach, 0, lower), np.maximum(upper, median + reach)])


def _shapes(differences: _Differences, noise: np.ndarray) -> list[_Shape]:
    """Covariances of trace one."""
    shapes = [differences.metric / np.trace(differences.metric)]
    # The reference's noise is common to all groups, and would pass for a direction of change.
    centre = np.average(differences.observed, axis=0, weights=1 / noise)
    axes, signals = spikes((differences.observed - centre) / np.sqrt(noise)[:, None])
    if signals.sum() > 0:
        learnt = axes * signals @ axes.T / signals.sum()
        shapes += [share * learnt + (1 - share) * shapes[0] for share in _SHARES_OF_LEARNT]
    return [_Shape.of(shape, differences) for shape in shapes]


def _quantile(
    means: np.ndarray, variances: np.ndarray, posterior: np.ndarray, level: float
) -> np.ndarray:
    """Of ‖δ‖², from (priors, groups). Under each prior its cube root is taken as normal."""
    dispersion, roots = variances / (9 * means**2), np.cbrt(means)
    centres, deviations = roots * (1 - dispersion), roots * np.sqrt(dispersion)

    def excess(root: np.ndarray, group: np.ndarray) -> np.ndarray:
        below = ndtr(np.maximum((root - centres[:, group]) / deviations[:, group], -10))
        return np.sum(posterior[:, group] * below, axis=0) - level

    ends = (centres - 6 * deviations).min(axis=0), (centres + 6 * deviations).max(axis=0)
    found = find_root(
        excess, ends, args=(np.arange(posterior.shape[1]),), tolerances={"xrtol": 1e-6}
    )
    return np.maximum(found.x, 0) ** 3


def whole_over_leading(
    gram: TiledGram,
    comparisons: Comparisons,
    coordinates: np.ndarray,
    changed: np.ndarray,
    effects: np.ndarray,
    generator: np.random.Generator,
) -> float:
    """An effect's ratio to its part along the directions of the rows' `coordinates`.

    `effects` has those parts, and `changed` each group's probability of having any. With a hundred
    columns or more, most of an effect can lie beyond them. One small group says little about that,
    so it is taken to be the same multiple in every group. `gram` has one row of each unit.
    """
    sizes, cells = comparisons.sizes, comparisons.cell_of_row
    can_tell = (comparisons.group != CONTROL) & (sizes > 1) & (comparisons.others > 1)
    # An unbiased MMD² from n rows has a variance of about 1/n² while it is small.
    weights = can_tell * changed[comparisons.group] * np.minimum(sizes, _OWN_ROWS) ** 2.0
    probed = np.argsort(-weights, kind="stable")[: min(_CELLS_PROBED, can_tell.sum())]
    reference = np.flatnonzero(comparisons.is_reference[cells])
    reference_strata, starts = comparisons.stratum[cells[reference]], np.cumsum(sizes) - sizes
    beyond = np.zeros(len(probed))
    for number, cell in enumerate(probed[weights[probed] > 0]):
        own = starts[cell] + np.arange(min(sizes[cell], _OWN_ROWS))
        pool = reference[reference_strata == comparisons.stratum[cell]]
        pool = pool[cells[pool] != cell]
        rows = np.append(
            own, generator.choice(pool, min(len(pool), _REFERENCE_ROWS), replace=False)
        )
        leading = coordinates[rows].astype(float) @ coordinates[rows].T
        beyond[number] = _unbiased_square(gram.take(rows).matrix() - leading, len(own))
    seen = weights[probed] @ effects[comparisons.group[probed]] ** 2
    ratio = 1 + weights[probed] @ beyond / seen if seen > 0 else 1.0
    return float(np.sqrt(np.clip(ratio, 1, _LARGEST_MULTIPLE)))


def _unbiased_square(matrix: np.ndarray, n: int) -> float:
    """The unbiased MMD² between the first n rows of a Gram matrix and the others."""
    within = [
        (block.sum() - block.trace()) / (len(block) * (len(block) - 1))
        for block in (matrix[:n, :n], matrix[n:, n:])
    ]
    return float(sum(within) - 2 * matrix[:n, n:].mean())
