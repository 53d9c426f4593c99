"""The unbiased MMD² between any number of samples, from sums over the pairs within each.

For samples of total weights M_g, it is the mean of the MMD² of all pairs of samples, each counted
M_g·M_h times. Only pairs of different units enter, so it is unbiased for clustered rows too.
"""

from collections.abc import Callable

import numpy as np

from bayeskme.evidence.design import summing

# From 0/1 marks of some units, (units, T), to Σ ⟨s_a, s_b⟩ over pairs of them with a ≠ b, (T,).
PairSums = Callable[[np.ndarray], np.ndarray]


def chunks_of(arrangements: int, units: int) -> list[slice]:
    step = max(256, 2**23 // units)
    return [slice(start, start + step) for start in range(0, arrangements, step)]


def _combined(
    within: np.ndarray, own: np.ndarray, squares: np.ndarray, total: np.ndarray
) -> np.ndarray:
    """From each sample's sum over its pairs, its mass and its units' squared masses,
    (samples, ...), and the `total` over all pairs of units."""
    pairs, across = own**2 - squares, own * (own.sum(axis=0) - own)
    # A sample that is left with one unit has no pairs of its own.
    factors = 1 + across / np.where(pairs > 1e-12 * own**2, pairs, np.inf)
    return 2 * (np.sum(within * factors, axis=0) - total) / across.sum(axis=0)


def arranged(labels: np.ndarray, mass: np.ndarray, pair_sums: PairSums, total: float) -> np.ndarray:
    """The statistic, (T,), for each unit's sample in each arrangement, (T, units).

    s_a is the sum of unit a's features, and `mass` its number of rows.
    """
    found = []
    for chunk in chunks_of(*labels.shape):
        samples = range(int(labels[0].max()) + 1)
        marks = (np.ascontiguousarray(g == labels[chunk].T, dtype=np.float64) for g in samples)
        each = np.array([[pair_sums(own), mass @ own, mass**2 @ own] for own in marks])
        found.append(_combined(each[:, 0], each[:, 1], each[:, 2], np.array(total)))
    return np.concatenate(found)


def of_features(sample: np.ndarray, mass: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Each feature's own statistic, (r,), from the units' `sums`. A kernel's is their sum."""
    sums, by_sample = about_mean(sums, mass), summing(sample)
    squares = by_sample @ sums**2
    own, of_squares = (by_sample @ each[:, None] for each in (mass, mass**2))
    return _combined((by_sample @ sums) ** 2 - squares, own, of_squares, -squares.sum(axis=0))


def of_gram(sample: np.ndarray, mass: np.ndarray, gram: np.ndarray) -> float:
    """The same from the inner products of the units' sums."""
    others, by_sample = about_mean(about_mean(gram, mass).T, mass), summing(sample)
    np.fill_diagonal(others, 0)
    within = by_sample @ (by_sample @ others)[sample, np.arange(len(sample))]
    return float(_combined(within, by_sample @ mass, by_sample @ mass**2, others.sum()))


def about_mean(sums: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """The units' sums of features, (units, r), about the features' mean."""
    return sums - np.outer(mass, sums.sum(axis=0) / mass.sum())
