"""How the mean features of a batch vary when nothing has drifted, and so how their sums do."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from bayeskme.data.record import Record
from bayeskme.evidence.design import Design, centred

# A batch's deviation is taken as Student's with these degrees of freedom, since real days
# have far heavier tails than a normal.
_BATCH_DOF = 5
_CORRELATIONS = np.tanh(np.linspace(0, 3, 61))
_CLEAR_PERSISTENCE = 3.0  # standard errors
_CHANCE_OF_FALSE_PERSISTENCE = 0.01


def variance_factor(correlation: np.ndarray, steps: Any) -> np.ndarray:
    """The variance of a sum over consecutive steps of an AR(1), over that of independent ones."""
    edges = 2 * correlation * (1 - correlation**steps) / (steps * (1 - correlation) ** 2)
    return (1 + correlation) / (1 - correlation) - edges


@dataclass(frozen=True, eq=False, repr=False)
class Baseline(Record):
    """Features less `centre`, over `scale`, have variance one within a batch.

    In those units, a batch of m independent rows has a mean of variance `between` + 1/m, and the
    centre is itself uncertain by `centre_variance`. `skew_up` and `skew_down` bound a row's third
    moment in each direction. `batches` counts the reference's own batches, and is zero if it has
    none. `correlation` is that of an AR(1) from one batch to the next, or else from row to row.
    """

    centre: np.ndarray
    scale: np.ndarray
    between: np.ndarray
    centre_variance: np.ndarray
    skew_up: np.ndarray
    skew_down: np.ndarray
    rows: int
    batches: int
    correlation: np.ndarray

    def standardised(self, features: np.ndarray) -> np.ndarray:
        return (features - self.centre) / self.scale

    @cached_property
    def is_persistent(self) -> bool:
        return bool(self.correlation.any())

    def variance(self, size: Any) -> np.ndarray:
        """Of the standardised mean of a batch with this many rows."""
        if self.batches or not self.is_persistent:
            return self.between + 1 / size
        return variance_factor(self.correlation, size) / size

    def link(self, size: Any) -> np.ndarray:
        """The correlation from one such batch to the next that gives long sums their variance."""
        if self.batches or not self.is_persistent:
            return self.correlation
        ratio = variance_factor(self.correlation, np.inf) / variance_factor(self.correlation, size)
        return (ratio - 1) / (ratio + 1)

    def lightened(self, deviation: np.ndarray, size: np.ndarray | int) -> np.ndarray:
        """A batch's deviation, moved in to where a normal would be about as surprised by it."""
        if not self.batches:
            return deviation
        spread = _BATCH_DOF * self.variance(size)
        return np.sign(deviation) * np.sqrt(spread * np.log1p(deviation**2 / spread))

    def as_seen(self, lightened: np.ndarray, size: int) -> np.ndarray:
        """The inverse of `lightened`."""
        if not self.batches:
            return lightened
        spread = _BATCH_DOF * self.variance(size)
        return np.sign(lightened) * np.sqrt(spread * np.expm1(lightened**2 / spread))

    def persisting(self, series: np.ndarray) -> "Baseline":
        """With the correlation that a `series` of the reference's batches or rows shows.

        It is the least at which an AR(1) gives sums as much variance as the series' own have, at
        every length where that is clearly more than independence would give. This is the variance
        ratio of Lo and MacKinlay (1988). One lag alone would miss a faint, slow wander. Once any
        feature persists, the others' short sums are taken as they are.
        """
        (count, width), residuals = series.shape, centred(series, np.zeros(len(series), dtype=int))
        residuals /= np.where(residuals.any(axis=0), residuals.std(axis=0, ddof=1), 1)
        totals = np.cumsum(np.vstack([np.zeros(width), residuals]), axis=0)
        # Two rare values that happen to be neighbours are one event, and no sign of persistence.
        together = (
            scipy.signal.fftconvolve(residuals**2, residuals[::-1] ** 2, axes=0)[count:] / count
        )
        correlation, strongest = np.zeros(width), 0.0
        for length in 2 ** np.arange(1, int(np.log2(count / 4))):
            sums = np.mean((totals[length:] - totals[:-length]) ** 2, axis=0)
            ratio, lags = (
                sums / (length * (1 - length / count)),
                (2 - 2 * np.arange(1, length) / length) ** 2,
            )
            error = np.sqrt(np.maximum(lags @ together[: length - 1], lags.sum()) / count)
            # The cube root of a variance is nearly normal.
            z = 3 * (np.cbrt(ratio) - 1) / error
            own = np.interp(ratio, variance_factor(_CORRELATIONS, length), _CORRELATIONS)
            correlation = np.maximum(correlation, own * ((z > _CLEAR_PERSISTENCE) | (length <= 4)))
            strongest = z.max(initial=strongest)
        if width * scipy.special.ndtr(-strongest) > _CHANCE_OF_FALSE_PERSISTENCE or not width:
            return self
        # An estimate of a correlation is too low by about this much (Kendall 1954).
        correlation += (correlation > 0) * (1 + 3 * correlation) / count
        correlation = np.minimum(correlation, _CORRELATIONS[-1])
        centre_variance = np.minimum(
            self.centre_variance * variance_factor(correlation, count), 1 + self.between
        )
        return replace(self, correlation=correlation, centre_variance=centre_variance)


class Window(NamedTuple):
    """Weighted sums over some updates. Features are on the last axis.

    Each batch's deviation is weighted by its precision. `total` sums those, `weight` sums the
    weights, and `variance` and `skew` are the total's second cumulant and the factor of its third.
    `echo` is the total's covariance with the next batch's deviation, in that one's own deviations.
    """

    total: np.ndarray
    weight: np.ndarray
    variance: np.ndarray
    skew: np.ndarray
    echo: np.ndarray

    @classmethod
    def empty(cls, dtype: type = np.float64) -> "Window":
        return cls(*np.zeros((5, 1), dtype=dtype))

    def followed_by(
        self, deviation: np.ndarray, size: int, baseline: Baseline, decay: np.ndarray | float
    ) -> "Window":
        """What came before fades by the factor `decay`."""
        precision = 1 / baseline.variance(size).astype(deviation.dtype)
        variance, echo = decay**2 * self.variance + precision, self.echo
        if baseline.is_persistent:
            root, echo = np.sqrt(precision), decay * echo
            variance += 2 * root * echo
            echo = (echo + root) * baseline.link(size).astype(deviation.dtype)
        return Window(
            decay * self.total + deviation * precision,
            decay * self.weight + precision,
            variance,
            decay**3 * self.skew + precision**3 / size**2,
            echo,
        )

    def squared_scores(self, baseline: Baseline) -> np.ndarray:
        """z² for each feature, with Bernstein's allowance for a long tail on the total's side."""
        dtype = self.total.dtype
        # The centre's error is the same at every update, so it never averages out.
        centre_error = self.weight**2 * baseline.centre_variance
        variance = (self.variance + centre_error).astype(dtype)
        # A reference that lacks some of a long tail also understates its own error.
        lean = self.skew / (3 * self.variance) + 2 * self.weight / (3 * baseline.rows)
        upward = (lean * baseline.skew_up).astype(dtype) * self.total
        downward = (-lean * baseline.skew_down).astype(dtype) * self.total
        return self.total**2 / (variance + np.maximum(upward, downward))


def of_independent_rows(features: np.ndarray, extremes: np.ndarray) -> tuple[Baseline, np.ndarray]:
    """The baseline, and each row's standardised deviation as a new row would have had it."""
    (rows, count), centre = features.shape, features.mean(axis=0)
    scale, up, down = _scale_and_skews(features - centre, rows - 1, extremes - centre)
    zeros = np.zeros(count)
    baseline = Baseline(centre, scale, zeros, np.full(count, 1 / rows), up, down, rows, 0, zeros)
    return baseline, baseline.standardised(features)


def of_batches(
    features: np.ndarray, extremes: np.ndarray, batch: np.ndarray
) -> tuple[Baseline, np.ndarray]:
    """The baseline, and each batch's deviation in the spread that the other batches have.

    Batches of about one row cannot tell the variance within them from that between them.
    """
    design = Design(batch, np.zeros(batch.max() + 1, dtype=int))
    rows, batches, sizes = len(batch), design.units, design.unit_sizes
    moments = design.unit_moments(features.__getitem__, features.shape[1])
    means, mean = moments.means + features[0], features.mean(axis=0)
    within, dof = (
        (features - means[batch], rows - batches)
        if rows >= 1.5 * batches
        else (features - mean, rows - 1)
    )
    scale, up, down = _scale_and_skews(within, dof, extremes - mean)
    noise = np.broadcast_to(1 / sizes[:, None], means.shape)
    moments = moments._replace(means=means / scale, noise=noise)
    excess, weights = moments.excess()
    total, mass = np.sum(weights * excess, axis=0), weights.sum(axis=0)
    between = _pooled(total / mass, batches)
    without_each = _pooled((total - weights * excess) / (mass - weights), batches - 1)
    (residuals, kept), precision = moments.residuals(between), moments.precision(between)
    centre, zeros = (moments.means - residuals)[0] * scale, np.zeros(len(scale))
    baseline = Baseline(
        centre, scale, between, 1 / precision.sum(axis=0), up, down, rows, batches, zeros
    )
    return baseline, residuals / np.sqrt(kept * (without_each + noise))


def _pooled(between: np.ndarray, batches: int) -> np.ndarray:
    """A few batches say little of one feature, so the typical feature counts as one batch more."""
    between = np.maximum(between, 0)
    typical = np.median(between, axis=-1, keepdims=True)
    return ((batches - 1) * between + typical) / batches


def _scale_and_skews(
    residuals: np.ndarray, dof: int, extremes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One imagined row at a feature's extreme joins the real ones.

    Otherwise a value that the reference happens to lack, such as a rare category, would count as
    infinitely surprising.
    """
    lowest = np.fmin(extremes[0], residuals.min(axis=0))
    highest = np.fmax(extremes[1], residuals.max(axis=0))
    imagined = np.maximum(lowest**2, highest**2)
    variance = ((residuals**2).sum(axis=0) + imagined) / (dof + 1)
    scale = np.sqrt(np.where(variance > 0, variance, 1))
    cubes = (residuals**2 * residuals).sum(axis=0)
    up = np.maximum(cubes + highest**3, 0) / (dof + 1) / scale**3
    down = np.maximum(-cubes - lowest**3, 0) / (dof + 1) / scale**3
    return scale, up, down
