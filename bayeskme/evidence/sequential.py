"""Many tests at once, each permuted only until its verdict is settled.

A test stops at its h-th permutation that reaches its own statistic. If that is the t-th of all, h/t
is an exact p-value (Besag and Clifford 1991). Before then, with L reached so far, h/(t + h − L) is
the largest that this p-value can still become, so it is valid whenever one stops. A test therefore
also stops once the rule of Benjamini and Hochberg (1995) flags it on that bound. A true null takes
some 150 permutations, and all the flagged ones together about h/fdr times the number of tests.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

_REACHED = 20  # h
_FEWEST_IN_ROUND, _MOST_IN_ROUND = 32, 8192
_FEWEST_IF_FLAGGED = 250
_TIE = 1e-4  # Single precision can put equal statistics this far apart.


class Verdicts(NamedTuple):
    """For each test. Benjamini–Hochberg on the `pvalues` flags the same ones as `flagged`."""

    statistics: np.ndarray
    pvalues: np.ndarray
    flagged: np.ndarray


def qvalues(pvalues: np.ndarray) -> np.ndarray:
    """The least false discovery rate at which each test is flagged."""
    return np.atleast_1d(scipy.stats.false_discovery_control(pvalues))


def settle(
    statistics: np.ndarray,
    least: np.ndarray,
    draw: Callable[[np.ndarray, int], np.ndarray],
    log_arrangements: np.ndarray,
    fdr: float,
    advance: Callable[[int], object],
) -> Verdicts:
    """`draw` gives so many permuted statistics of some tests, (tests, count).

    `least` has the value of each statistic at no difference at all. `advance` is told how many
    tests were settled.
    """
    thresholds, tests = statistics - _TIE * (1 + np.abs(statistics)), len(statistics)
    pvalues, reached, tried = np.ones(tests), *np.zeros((2, tests), dtype=int)
    largest, active = np.full((tests, _REACHED), -np.inf), np.arange(tests)
    while len(active):
        before = int(tried[active[0]])
        count = int(np.clip(before // 2, _FEWEST_IN_ROUND, _MOST_IN_ROUND))
        permuted = draw(active, count)
        running = reached[active, None] + np.cumsum(permuted >= thresholds[active, None], axis=1)
        reached[active], tried[active] = running[:, -1], before + count
        has_stopped = reached[active] >= _REACHED
        stopped_at = before + 1 + np.argmax(running >= _REACHED, axis=1)
        earliest_stop = tried[active] + _REACHED - reached[active]
        pvalues[active] = _REACHED / np.where(has_stopped, stopped_at, earliest_stop)
        both = np.hstack([largest[active], permuted])
        largest[active] = np.partition(both, -_REACHED, axis=1)[:, -_REACHED:]

        is_flagged = (qvalues(pvalues)[active] <= fdr) & (tried[active] >= _FEWEST_IF_FLAGGED)
        is_settled = has_stopped | is_flagged
        advance(int(is_settled.sum()))
        active = active[~is_settled]

    # The flags rest on the bounds alone. Closer p-values for the flagged groups change none.
    flagged = qvalues(pvalues) <= fdr
    closer = (1 + reached) / (1 + tried)
    beyond = flagged & (reached == 0)
    in_tail = _tail_share(statistics[beyond], largest[beyond], least[beyond])
    closer[beyond] = np.minimum(closer[beyond], in_tail * _REACHED / tried[beyond])
    closer = np.maximum(closer, np.exp(-np.minimum(log_arrangements, 700)))
    is_early = flagged & (reached < _REACHED)
    return Verdicts(statistics, np.where(is_early, np.minimum(pvalues, closer), pvalues), flagged)


def _tail_share(statistics: np.ndarray, largest: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Of the tail that starts at the smallest of the `largest`, the share beyond each statistic.

    Above its `least` value the statistic grows as a square, and its root has about an exponential
    tail. The formula is that tail's, averaged over the uncertainty of its scale.
    """
    roots = np.sqrt(np.maximum(np.column_stack([statistics, largest]) - least[:, None], 0))
    excesses = roots - roots[:, 1:].min(axis=1, keepdims=True)
    total = excesses[:, 1:].sum(axis=1)
    shares = (total + 1e-9) / (total + 1e-9 + excesses[:, 0])
    return shares ** (_REACHED - 1)
