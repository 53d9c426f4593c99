"""From statistics under every arrangement to p-values, alone and over several at once.

The arrangements run along the last axis, with the observed one first. Each function treats all of
them alike, the observed one included, which keeps the level exact.
"""

import numpy as np
import scipy

LOG_TIE = 1e-7  # Log Bayes factors that are this close differ only by rounding.

_TAIL_SPACINGS = 9
_THINNEST_TAIL = 0.3  # in standard deviations; a normal's is a little more near its 99th percentile
_SMALLEST_TAIL = 1e-3  # for a statistic that is the same under all arrangements but one
_TIE_BREAK = 1e-6


def tied(values: np.ndarray, tolerance: float) -> np.ndarray:
    """The values, with those that only rounding keeps apart made equal."""
    order = np.argsort(values)
    ordered = values[order]
    is_new = np.diff(ordered, prepend=-np.inf) > tolerance
    result = np.empty(len(values))
    result[order] = ordered[is_new][np.cumsum(is_new) - 1]
    return result


def pvalues(values: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """The share of `values`, (..., T), that reach `observed`, (...)."""
    return (values >= observed[..., None]).mean(axis=-1)


def _standardised(values: np.ndarray) -> np.ndarray:
    """Each row of (k, T) in its own standard deviations. A constant row is zero."""
    extent = np.ptp(values, axis=1, keepdims=True)
    scaled = (values - values.min(axis=1, keepdims=True)) / np.where(extent, extent, 1)
    deviation = np.where(extent, scaled.std(axis=1, keepdims=True), 1)
    return (scaled - scaled.mean(axis=1, keepdims=True)) / deviation


def surprises(values: np.ndarray) -> np.ndarray:
    """−log p of each arrangement under each kernel, (k, T), continued beyond p = 1/T.

    Ranks put kernels with unlike null distributions on one scale, but cannot tell a narrow first
    place from an overwhelming one. So the leader gains its lead over the runner-up, in units of
    an exponential tail fitted to the next few.
    """
    scores = _standardised(values)
    ranks = scipy.stats.rankdata(-values, method="max", axis=1)
    descending = -np.sort(-scores, axis=1)
    gaps = -np.diff(descending[:, : _TAIL_SPACINGS + 2], axis=1)
    # Under an exponential tail, j times the gap below the j-th largest value estimates its scale.
    spacings = gaps[:, 1:] * np.arange(2, gaps.shape[1] + 1)
    thinnest = _THINNEST_TAIL * descending[:, 1:].std(axis=1)
    tail = np.maximum(spacings.sum(axis=1) / _TAIL_SPACINGS, thinnest)
    lead = gaps[:, 0] / np.maximum(tail, _SMALLEST_TAIL)
    return np.log(values.shape[1] / ranks) + (ranks == 1) * lead[:, None] + _TIE_BREAK * scores


def stepped_down(scores: np.ndarray) -> np.ndarray:
    """Westfall and Young's (1993) step-down p-values, for k hypotheses whose `scores` are (k, T).

    Each is compared with the best of itself and the weaker ones, and may not beat a stronger one.
    """
    order = np.argsort(-scores[:, 0], kind="stable")
    remaining_best = np.maximum.accumulate(scores[order[::-1]], axis=0)[::-1]
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(pvalues(remaining_best, scores[order, 0]))
    return adjusted
