"""Each group's mean of one quantity, by a normal hierarchical model with covariates.

A group's plain mean is y = θ + noise, and θ = a + γ·x + u. The covariates x are the group's
embedding: they tell, say, of a school's failure rate through all its pupils' scores. The variances
of u and of γ are averaged over a grid, so without useful covariates this is the usual model.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, softmax, stdtrit

from bayeskme.compute.linalg import positive_eigenpairs
from bayeskme.embedding.uncertainty import wilson
from bayeskme.groups.batch import Batch

# The variance of u over that of a row. The prior is flat in the deviation while that is small.
_RATIOS = np.exp(np.linspace(-8, 8, 49))
_LOG_PRIOR_OF_RATIOS = np.log(_RATIOS) / 2 - np.log1p(_RATIOS)
# The deviation of each entry of γ, in a row's deviations. The first leaves the covariates out.
_SLOPE_SCALES = np.array([1e-6, 0.03, 0.1, 0.3, 1.0])
_FEWEST_GROUPS_FOR_COVARIATES = 12
_COVARIATE_RIDGE = 0.01  # relative to the features' total variance
# A group's own variance is unreliable for a skewed quantity, so the pooled one counts as this many.
_POOLED_VARIANCE_ROWS = 30.0
_STRANGER_BEYOND = 8.0  # times the distance from the median that nine in ten groups stay within
_NEGLIGIBLE_PROBABILITY = 1e-6
_RANK_DRAWS = 1000


class Means(NamedTuple):
    """For each group: its posterior `mean`, `variance` and Student `dof`, and its `plain` mean.

    All lie between `low` and `high`. The quantity `is_rate` if it takes no other values.
    """

    mean: np.ndarray
    variance: np.ndarray
    dof: np.ndarray
    plain: np.ndarray
    low: float
    high: float
    is_rate: bool

    def interval(self, prob: float) -> tuple[np.ndarray, np.ndarray]:
        """The central one, of a Beta distribution for a rate and a Student one otherwise."""
        levels = np.array([[1 - prob], [1 + prob]]) / 2
        if self.is_rate:
            ends = self.low + (self.high - self.low) * betaincinv(*self._beta_shapes(), levels)
        else:
            ends = self.mean + np.sqrt(self.variance) * stdtrit(self.dof, levels)
        lower, upper = np.clip(ends, self.low, self.high)
        if self.is_rate:
            # Where nothing was borrowed, a mean at either end has no Beta distribution.
            extent = self.high - self.low
            rate, plain = (self.mean - self.low) / extent, (self.plain - self.low) / extent
            alone = self.low + extent * np.clip(wilson(rate, self.dof, prob), 0, 1)
            lower, upper = np.where(np.minimum(rate, 1 - rate) < 1e-9, alone, (lower, upper))
            # A group that has shown one outcome only may have no other.
            lower[plain < 1e-9], upper[plain > 1 - 1e-9] = self.low, self.high
        return np.minimum(lower, self.mean), np.maximum(upper, self.mean)

    def rank_interval(self, prob: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The central interval of each group's rank, counted from one for the lowest mean."""
        generator, count = np.random.default_rng([seed, 5]), len(self.mean)
        ranks = np.empty((_RANK_DRAWS, count), dtype=np.int32)
        shapes = self._beta_shapes() if self.is_rate else None
        for draw in ranks:
            if shapes is None:
                values = self.mean + np.sqrt(self.variance) * generator.standard_t(self.dof)
            else:
                values = generator.beta(*shapes)
            # Shuffled first, so that groups that are certainly equal share their places.
            order = generator.permutation(count)
            draw[order[np.argsort(values[order])]] = np.arange(1, count + 1)
        levels = [(1 - prob) / 2, (1 + prob) / 2]
        lower, upper = np.quantile(ranks, levels, axis=0, method="inverted_cdf").astype(int)
        return lower, upper

    def _beta_shapes(self) -> tuple[np.ndarray, np.ndarray]:
        extent = self.high - self.low
        rate = np.clip((self.mean - self.low) / extent, 1e-9, 1 - 1e-9)
        total = np.maximum(rate * (1 - rate) / (self.variance / extent**2 + 1e-30) - 1, 0.1)
        return rate * total, (1 - rate) * total


class _Observed(NamedTuple):
    """Each group's `plain` mean, effective size and rows' `variance`, in the range of 0 to 1."""

    plain: np.ndarray
    sizes: np.ndarray
    variance: np.ndarray

    def pooled_variance(self, among: np.ndarray) -> float:
        spare_rows = (self.sizes - 1) * among
        return float(spare_rows @ self.variance / max(spare_rows.sum(), 1e-9))


def group_means(batch: Batch, values: np.ndarray, features: np.ndarray | None) -> Means:
    """From a value for each row. Without `features`, (rows, r), the groups borrow nothing."""
    # A flag that was never true, or always, is a rate all the same.
    is_flag = np.isin(values, (0, 1)).all()
    low, high = (0.0, 1.0) if is_flag else (float(values.min()), float(values.max()))
    is_rate = low < high and bool(np.all((values == low) | (values == high)))
    extent = (high - low) or 1.0
    scaled, sizes = (values - low) / extent, batch.effective_sizes
    plain = batch.means(scaled[:, None])[:, 0]
    squares = batch.means((scaled - plain[batch.group])[:, None] ** 2)[:, 0]
    observed = _Observed(plain, sizes, squares * sizes / np.maximum(sizes - 1, 1e-6))

    is_member = np.full(len(batch), True) if is_rate else ~_strangers(plain)
    if features is None or is_member.sum() < 2 or observed.pooled_variance(is_member) < 1e-24:
        mean, variance, dof = _alone(observed, is_rate)
    else:
        covariates = _covariates(batch, scaled, features, is_member)
        mean, variance, dof = _shrunk(observed, covariates, is_member, is_rate)
    mean, plain = (np.clip(low + (high - low) * each, low, high) for each in (mean, plain))
    return Means(mean, (high - low) ** 2 * variance, dof, plain, low, high, is_rate)


def _alone(observed: _Observed, is_rate: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The plain means, their variances, and the degrees of freedom of those."""
    plain, sizes = observed.plain, observed.sizes
    if is_rate:
        smoothed = (sizes * plain + 0.5) / (sizes + 1)
        return plain, smoothed * (1 - smoothed) / (sizes + 1), sizes
    # One row shows no variance, so it gets that of all the groups.
    has_variance = sizes >= 2
    pooled = observed.pooled_variance(has_variance) if has_variance.any() else np.var(plain)
    variance = np.where(has_variance, observed.variance, pooled)
    return (
        plain,
        variance / sizes,
        np.where(has_variance, sizes - 1, max(sizes.sum() - len(sizes), 1)),
    )


def _strangers(plain: np.ndarray) -> np.ndarray:
    """Groups so far out, perhaps by one wild cell, that they would upset the model of the rest."""
    distances = np.abs(plain - np.median(plain))
    usual = np.quantile(distances, 0.9, method="lower")
    return (distances > _STRANGER_BEYOND * usual) & (usual > 0)


def _covariates(
    batch: Batch, values: np.ndarray, features: np.ndarray, is_member: np.ndarray
) -> np.ndarray:
    """(groups, k): what the groups' mean features say beyond their means of the values.

    Both means come from the same rows, so the features first lose their regression on the values
    within groups. The noise that remains is independent of the plain mean's. Then they are shrunk,
    along the directions in which the groups differ by more than that noise.
    """
    sizes, members = batch.effective_sizes, int(is_member.sum())
    if members < _FEWEST_GROUPS_FOR_COVARIATES or not features.shape[1]:
        return np.zeros((len(batch), 0))
    both = np.column_stack([values, features])
    means, row_weights = batch.means(both), batch.shares * (sizes * is_member)[batch.group]
    residuals = both - means[batch.group]
    within = residuals.T * row_weights @ residuals / ((sizes - 1) @ is_member)
    slopes = within[0, 1:] / within[0, 0]
    left = within[1:, 1:] - np.outer(slopes, within[0, 1:])
    means = means[:, 1:] - np.outer(means[:, 0], slopes)

    variances, axes = positive_eigenpairs(left, floor=1e-9 * np.trace(within[1:, 1:]))
    whitening = axes / np.sqrt(variances + _COVARIATE_RIDGE * variances.sum())
    offsets = (means - means[is_member].mean(axis=0)) @ whitening
    noise = np.mean(1 / sizes[is_member])
    scatter = offsets[is_member].T @ offsets[is_member] / (members - 1)
    between, directions = np.linalg.eigh(scatter - noise * whitening.T @ left @ whitening)
    # Noise alone spreads the eigenvalues by about this much.
    between -= noise * np.sqrt(len(between) / members)
    between, directions = between[between > 0], directions[:, between > 0]
    return between / (between + 1 / sizes[:, None]) * (offsets @ directions)


def _shrunk(
    observed: _Observed, covariates: np.ndarray, is_member: np.ndarray, is_rate: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The posterior means and variances, and the degrees of freedom of the variance within."""
    plain, sizes, pooled = observed.plain, observed.sizes, observed.pooled_variance(is_member)
    design = np.column_stack([np.ones(len(plain)), covariates])
    own_weight = np.where(is_member, (sizes - 1) / (sizes - 1 + _POOLED_VARIANCE_ROWS), sizes >= 2)
    own_noise = (own_weight * observed.variance + (1 - own_weight) * pooled) / sizes
    noise = np.where(is_member, pooled / sizes, own_noise)
    # A stranger is as far from the rest as its own noise cannot explain.
    own_offset = np.maximum((plain - np.median(plain)) ** 2 - 2 * own_noise, 0) * ~is_member
    overall = plain[is_member].mean()
    # A regression can predict a rate below zero, and no group's is known to be so low.
    least, most = (overall / 10, 1 - (1 - overall) / 10) if is_rate else (0, 1)

    fits = _Regressions.of(design[is_member], plain[is_member], sizes[is_member], pooled)
    mean, second_moment, total = np.zeros(len(plain)), np.zeros(len(plain)), 0.0
    for at in zip(*np.nonzero(fits.probability > _NEGLIGIBLE_PROBABILITY), strict=True):
        predicted = np.clip(design @ fits.coefficients[at], least, most)
        doubt = ((design @ fits.covariances[at]) * design).sum(axis=1)
        between = _RATIOS[at[0]] * pooled + own_offset
        kept = between / (between + noise)
        estimate = kept * plain + (1 - kept) * predicted
        if is_rate:
            variance = estimate * (1 - estimate) / (sizes + 1 / _RATIOS[at[0]] + 1)
        else:
            variance = kept**2 * own_noise + (1 - kept) ** 2 * between
        probability = fits.probability[at]
        mean += probability * (estimate - plain)
        second_moment += probability * (
            variance + (1 - kept) ** 2 * doubt + (estimate - plain) ** 2
        )
        total += probability
    variance = np.maximum(second_moment / total - (mean / total) ** 2, 0)
    dof = np.where(is_member | (sizes < 2), (sizes - 1) @ is_member, sizes - 1)
    return plain + mean / total, variance, np.maximum(dof, 1)


class _Regressions(NamedTuple):
    """For each ratio and slope scale: its probability, and the posterior of (a, γ) given both."""

    probability: np.ndarray
    coefficients: np.ndarray
    covariances: np.ndarray

    @classmethod
    def of(
        cls, design: np.ndarray, plain: np.ndarray, sizes: np.ndarray, within: float
    ) -> "_Regressions":
        # In deviations of a row, and around their mean, so that the intercept's prior is vague.
        centre, unit = plain.mean(), np.sqrt(within)
        y, precisions = (plain - centre) / unit, 1 / (_RATIOS[:, None] + 1 / sizes)
        prior = np.repeat(_SLOPE_SCALES[:, None] ** -2.0, design.shape[1], axis=1)
        prior[:, 0] = 1e-9
        from_data = np.array([design.T * each @ design for each in precisions])
        precision = from_data[:, None] + prior[..., None] * np.eye(design.shape[1])
        covariances, products = np.linalg.inv(precision), (precisions * y) @ design
        coefficients = np.einsum("rsij,rj->rsi", covariances, products)

        explained = np.einsum("rsi,ri->rs", coefficients, products)
        misfit = (precisions @ y**2 - np.log(precisions).sum(axis=1))[:, None] - explained
        complexity = np.linalg.slogdet(precision)[1] - np.log(prior).sum(axis=1)
        logs = _LOG_PRIOR_OF_RATIOS[:, None] - (misfit + complexity) / 2
        coefficients *= unit
        coefficients[..., 0] += centre
        return cls(softmax(np.maximum(logs - logs.max(), -300)), coefficients, within * covariances)
