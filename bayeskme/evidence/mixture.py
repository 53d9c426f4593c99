"""The Bayes factor of the Gaussian-measure prior against no difference, as a test statistic.

In a kernel's eigenbasis the prior gives direction j a signal whose variance is sⱼ = τdⱼ times the
noise's, where dⱼ is the eigenvalue. With zⱼ the data's coordinate in deviations of its noise,

    log BF = ½ Σ [fⱼzⱼ² − log(1 + sⱼ)],    fⱼ = sⱼ/(1 + sⱼ).

MMD² (Gretton et al. 2012) weights zⱼ² by dⱼ, and so hardly sees a direction of small variance. The
Bayes factor weights it by the shrinkage factor fⱼ, as the regularised discriminant of Harchaoui,
Bach and Moulines (2008) does, and it puts all kernels on one scale, where they can be averaged.

The prior's scale τ is averaged over a few values, which are set by their *signal*: how far the
prior moves the mean of Σ fⱼzⱼ², in that sum's deviations under no difference.

Kernel features are not normal, so these are statistics to calibrate, and not odds to report.
Throughout, the last axis of the data runs over arrangements, or over anything else to be scored.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.special import softmax

from bayeskme.bands.likelihood import log_bayes_factor_terms

# The candidates for the largest ratio s. Signals are interpolated between them.
_LOG_RATIOS = np.log(2.0) * np.arange(-8, 13)
# A term this far below the largest logarithm adds nothing, and a smaller one could underflow.
_NEGLIGIBLE = -60.0
_EM_ROUNDS = 30


def prior_ratios(
    eigenvalues: np.ndarray, signals: Sequence[float] | np.ndarray, dof: float = np.inf
) -> np.ndarray:
    """The ratios s = τd, (..., signals, r), of priors with these signals, from d, (..., r).

    `dof` is the number of directions that share a fixed total energy, as in `Prior`. A signal that
    so few cannot reach gets the strongest prior that is tried.
    """
    largest = eigenvalues.max(axis=-1, keepdims=True)
    shape = (eigenvalues / np.where(largest > 0, largest, 1))[..., None, :]
    ratios = np.exp(_LOG_RATIOS)[:, None] * shape
    factors = ratios / (1 + ratios)
    total_ratio, total_factor = ratios.sum(axis=-1), factors.sum(axis=-1)
    shift = total_ratio / (1 + total_ratio / dof) - total_factor
    variance = 2 * ((factors**2).sum(axis=-1) - total_factor**2 / dof)
    tiny = np.finfo(float).eps
    reached = np.log(np.maximum(shift, tiny) / np.sqrt(np.maximum(variance, tiny)))
    reached = np.maximum.accumulate(reached, axis=-1)[..., None, :]
    # How much of each step between candidates lies below the signal that is wanted.
    steps = (np.log(signals)[:, None] - reached[..., :-1]) / np.maximum(np.diff(reached), tiny)
    return np.exp(_LOG_RATIOS[0] + np.clip(steps, 0, 1) @ np.diff(_LOG_RATIOS))[..., None] * shape


def by_width(arrays: Sequence[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The numbers of the arrays of each length but zero, and those arrays stacked."""
    lengths = np.array([len(each) for each in arrays])
    for length in np.unique(lengths[lengths > 0]):
        numbers = np.flatnonzero(lengths == length)
        yield numbers, np.array([arrays[number] for number in numbers.tolist()])


class Prior(NamedTuple):
    """Each view at each signal has a log Bayes factor that is linear in the z².

    `slopes` is (signals × views, features), and `intercepts` is (signals, views, 1).

    Where z comes from a vector of labels with `dof` free directions, its total energy is fixed. The
    noise's scale is then integrated out, and Σ fz² becomes −dof·log(1 − Σ fz²/dof). Several samples
    have several `contrasts` between them, and give the mean of their z².
    """

    slopes: scipy.sparse.csr_array
    intercepts: np.ndarray
    dof: float = np.inf
    contrasts: int = 1

    @classmethod
    def of(
        cls,
        directions: Sequence[np.ndarray],
        variances: Sequence[np.ndarray],
        width: int,
        signals: Sequence[float],
        dof: float = np.inf,
        contrasts: int = 1,
    ) -> "Prior":
        """For views with these `directions` among `width` features, and these eigenvalues."""
        # These signals in one contrast give the ones that are wanted to the sum over all.
        of_one = np.array(signals) / np.sqrt(contrasts)
        ratios = [np.empty((len(signals), 0))] * len(variances)
        for views, stacked in by_width(variances):
            for view, own in zip(views, prior_ratios(stacked, of_one, dof), strict=True):
                ratios[view] = own
        return cls.with_ratios(directions, ratios, width)._replace(dof=dof, contrasts=contrasts)

    @classmethod
    def with_ratios(
        cls, directions: Sequence[np.ndarray], ratios: Sequence[np.ndarray], width: int
    ) -> "Prior":
        """From each view's signal-to-noise ratios, (signals, r)."""
        slopes, intercepts = log_bayes_factor_terms(np.hstack(ratios))
        count, lengths = len(slopes), np.array([len(own) for own in directions])
        starts = np.append(0, np.cumsum(np.tile(lengths, count)))
        entries = slopes.ravel(), np.tile(np.concatenate(directions), count), starts
        view = np.repeat(np.arange(len(lengths)), lengths)
        totals = np.array([np.bincount(view, own, len(lengths)) for own in intercepts], dtype=float)
        return cls(scipy.sparse.csr_array(entries, (len(starts) - 1, width)), totals[..., None])

    def astype(self, dtype: type) -> "Prior":
        return self._replace(
            slopes=self.slopes.astype(dtype), intercepts=self.intercepts.astype(dtype)
        )

    def by_signal(self, squares: np.ndarray) -> np.ndarray:
        """From z², (features, T), to log Bayes factors, (signals, views, T)."""
        found = (self.slopes @ squares).reshape(*self.intercepts.shape[:2], squares.shape[1])
        if self.dof < np.inf:
            found = -self.dof / 2 * np.log(np.maximum(1 - 2 * found / self.dof, 1e-9))
        found += self.intercepts
        return found if self.contrasts == 1 else self.contrasts * found

    def log_factors(self, squares: np.ndarray) -> np.ndarray:
        """The same, averaged over the signals: (views, T)."""
        return log_average(self.by_signal(squares))


def log_average(log_factors: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The logarithm of the mean of Bayes factors over the first axis. `weights` sum to one."""
    largest = log_factors.max(axis=0)
    relative = log_factors - largest
    np.exp(np.maximum(relative, _NEGLIGIBLE, out=relative), out=relative)
    if weights is None:
        return largest + np.log(relative.sum(axis=0) / len(relative))
    mean = weights.astype(relative.dtype) @ relative.reshape(len(relative), -1)
    return largest + np.log(mean.reshape(largest.shape))


def evidence_shares(log_factors: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """Each prior's share of the weighted mean of the Bayes factors, whose logarithms are (k,)."""
    terms = weights * np.exp(np.maximum(log_factors - log_factors.max(), _NEGLIGIBLE))
    return terms / terms.sum()


def deflated(log_factors: np.ndarray) -> np.ndarray:
    """Log Bayes factors, (views, T), each scaled down in place if it is too large on average.

    With no difference a Bayes factor averages one. That of a rare category, or of clustered rows,
    can average far more, and would then drown the others. The largest hundredth is left out of the
    average, so that a real difference does not scale itself down.
    """
    kept = log_factors.shape[1] - 1 - log_factors.shape[1] // 100
    for some in np.array_split(log_factors, -(-len(log_factors) // 1024)):
        ordinary = np.partition(some, kept - 1, axis=1)[:, :kept]
        some -= np.maximum(log_average(ordinary.T), 0)[:, None]
    return log_factors


def mixture_weights(
    log_likelihoods: np.ndarray, pseudo_counts: np.ndarray, counted: np.ndarray | float = 1.0
) -> np.ndarray:
    """The weights of components with `log_likelihoods`, (components, groups), by EM.

    Each group is `counted` as much as that says. This is empirical Bayes as in Urbut et al. (2019).
    """
    likelihoods = softmax(np.maximum(log_likelihoods - log_likelihoods.max(axis=0), -300), axis=0)
    weights = pseudo_counts / pseudo_counts.sum()
    for _ in range(_EM_ROUNDS):
        counts = weights * (likelihoods @ (counted / (weights @ likelihoods))) + pseudo_counts
        weights = counts / counts.sum()
    return weights


def spikes(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The directions in which rows with white noise have more variance, and the signal along each.

    With c columns for each row, noise alone gives sample eigenvalues up to (1 + √c)². A direction
    with the signal t gives (1 + t)(1 + c/t), and its eigenvector is tilted, which loses some of t
    (Paul 2007).
    """
    c = z.shape[1] / len(z)
    eigenvalues, vectors = np.linalg.eigh(z.T @ z / len(z))
    stands_out = eigenvalues > (1 + np.sqrt(c)) ** 2
    excess = eigenvalues[stands_out] - 1 - c
    t = (excess + np.sqrt(np.maximum(excess**2 - 4 * c, 0))) / 2
    return vectors[:, stands_out], np.maximum(t * (1 - c / t**2) / (1 + c / t), 0)
