"""Rival tests, from their definitions. One of two samples takes pooled rows, and which are X's.

MMD-FUSE (Biggs, Schrab and Gretton 2023) and MMDAgg (Schrab et al. 2023) are not on PyPI. These
have their default kernels and bandwidths, with 999 permutations. `power.py published` compares them
with the powers that their authors report.
"""

import numpy as np
from scipy import stats
from scipy.spatial.distance import pdist, squareform
from scipy.special import logsumexp
from sklearn.ensemble import RandomForestClassifier

PERMUTATIONS, BANDWIDTHS = 999, 10


def _arrangements(is_x, rng):
    """(rows, arrangements), with the observed one first."""
    marks = np.tile(is_x.astype(np.float32), (PERMUTATIONS + 1, 1))
    rng.permuted(marks[1:], axis=1, out=marks[1:])
    return marks.T


def _unbiased_mmd(exponents, marks):
    """Under every arrangement, and the norm of the Gram matrix without its diagonal."""
    # The cap keeps single precision clear of subnormal numbers, which are very slow.
    gram = squareform(np.exp(-np.minimum(exponents, 40).astype(np.float32)))
    m = marks[:, 0].sum()
    n, totals = len(marks) - m, gram.sum(axis=0, dtype=float)
    within_x = np.sum(marks * (gram @ marks), axis=0, dtype=float)
    across = totals @ marks - within_x
    within_y = totals.sum() - within_x - 2 * across
    mmd = within_x / (m * (m - 1)) + within_y / (n * (n - 1)) - 2 * across / (m * n)
    return mmd, np.linalg.norm(gram)


def _pvalue(statistics):
    return np.mean(statistics >= statistics[0])


def fuse(rows, is_x, rng):
    """A soft maximum of normalised MMD², over Laplace and Gaussian kernels."""
    marks, fewer, terms = _arrangements(is_x, rng), min(is_x.sum(), (~is_x).sum()), []
    shapes = {"cityblock": lambda d: 2**0.5 * d, "euclidean": lambda d: d**2 / 2}
    for metric, exponent in shapes.items():
        distances = pdist(rows, metric)
        low, high = np.quantile(distances[distances > 0], [0.05, 0.95])
        for bandwidth in np.linspace(low / 2, 2 * high, BANDWIDTHS):
            mmd, norm = _unbiased_mmd(exponent(distances / bandwidth), marks)
            terms.append((fewer * (fewer - 1)) ** 1.5 * mmd / norm)
    return _pvalue(logsumexp(terms, axis=0))


def aggregated(rows, is_x, rng):
    """The least p-value over Laplace and Gaussian kernels, calibrated by the same permutations."""
    marks, ranks = _arrangements(is_x, rng), []
    for metric, power in {"cityblock": 1, "euclidean": 2}.items():
        distances = pdist(rows, metric)
        across = squareform(distances)[np.ix_(is_x, ~is_x)]
        low = across.min() if across.min() >= 0.1 else max(np.quantile(across, 0.05), 0.1)
        for bandwidth in np.geomspace(low / 2, 2 * max(across.max(), 0.3), BANDWIDTHS):
            ranks.append(stats.rankdata(_unbiased_mmd((distances / bandwidth) ** power, marks)[0]))
    return _pvalue(np.max(ranks, axis=0))


def kolmogorov_smirnov(rows, is_x, rng):
    """Bonferroni over the columns that vary."""
    rows = rows[:, np.ptp(rows, axis=0) > 0]
    return rows.shape[1] * stats.ks_2samp(rows[is_x], rows[~is_x], method="asymp").pvalue.min()


def forest(rows, is_x, rng):
    """A rank test of 100 trees' out-of-bag scores. Its level is approximate."""
    model = RandomForestClassifier(oob_score=True, random_state=rng.integers(2**31))
    scores = model.fit(rows, is_x).oob_decision_function_[:, 1]
    return stats.mannwhitneyu(scores[is_x], scores[~is_x], alternative="greater").pvalue


def _stein_statistics(X, scores, bandwidths, rng):
    """The U-statistic of the inverse multiquadric Stein kernel, under random signs."""
    signs = rng.choice([-1.0, 1.0], (len(X), PERMUTATIONS + 1))
    signs[:, 0] = 1
    squares, products, own = (
        squareform(pdist(X, "sqeuclidean")),
        scores @ X.T,
        np.sum(scores * X, 1),
    )
    crossed = own[:, None] + own - products - products.T + X.shape[1]
    for bandwidth in bandwidths:
        inverse = 1 / (bandwidth**2 + squares)
        gram = np.sqrt(inverse) * (scores @ scores.T + inverse * (crossed - 3 * squares * inverse))
        np.fill_diagonal(gram, 0)
        yield np.sum(signs * (gram @ signs), axis=0)


def stein(X, scores, rng):
    """The kernel Stein test of Liu, Lee and Jordan (2016), at the median bandwidth."""
    return _pvalue(next(_stein_statistics(X, scores, [np.median(pdist(X))], rng)))


def stein_aggregated(X, scores, rng):
    """KSDAgg (Schrab, Guedj and Gretton 2022): the least p-value over ten bandwidths."""
    bandwidths = np.geomspace(1, max(pdist(X).max(), 2), BANDWIDTHS) / X.shape[1]
    ranks = [stats.rankdata(each) for each in _stein_statistics(X, scores, bandwidths, rng)]
    return _pvalue(np.max(ranks, axis=0))


RIVALS = {
    "MMD-FUSE": fuse,
    "MMDAgg": aggregated,
    "KS on each column": kolmogorov_smirnov,
    "random forest": forest,
}
