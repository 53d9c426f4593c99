"""The classes' shares in a target whose embedding is a mixture of theirs.

Matching the embeddings in the kernel's norm wastes the few directions that tell the classes apart.
So each row is reduced to its held-out chances of being in each class, whose mean in the target is
Σ πₖmₖ, as in the black-box shift estimate of Lipton, Wang and Smola (2018). Chances under the
target's own shares are the likelihood's score, and so the most precise. The mean's error is normal,
with covariance Σ (πₖ/m + πₖ²/nₖ) Sₖ, and the prior on π is flat.
"""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, log_softmax, ndtri_exp, softmax

from bayeskme.data.weights import effective_size
from bayeskme.embedding.expectation import AtomMeans
from bayeskme.evidence.design import summing
from bayeskme.shift.cross_fitting import CrossFit, folds_of
from bayeskme.shift.intervals import Estimates, ranges_of
from bayeskme.shift.populations import Pooled

_SHARPNESSES = 2 ** np.arange(-1, 6, 0.25)
_ROUNDS = 3
_MOST_SPLITS, _ROWS_IN_ALL_SPLITS = 4, 1000
_TEMPER = 0.3  # of the held-out likelihood, since squared errors of labels are far from normal
_CHAINS, _SWEEPS, _KEPT = 200, 30, 10
_PSEUDO_ROWS = 0.5
_LEAST = 0.25  # of an even share, which every class keeps in the chances


class Classes(NamedTuple):
    """Each source row's class, the weights that give the classes' means, (C, n), and how many
    independent `rows` each is worth. The target is worth `target_rows`."""

    label: np.ndarray
    averaging: np.ndarray
    rows: np.ndarray
    target_rows: float

    @classmethod
    def of(
        cls, label: np.ndarray, own: np.ndarray, unit: np.ndarray, values: np.ndarray
    ) -> "Classes":
        """`values`, (n, q), show how alike the rows of a unit are, within their classes."""
        size = len(label)
        averaging = summing(label, own[0, :size] / np.bincount(label, own[0, :size])[label]).tocsr()
        residuals = values - (averaging @ values)[label]
        pairs = np.sum(np.bincount(unit[:size]) ** 2) - size
        shared = np.sum((summing(unit[:size]) @ residuals) ** 2) - np.sum(residuals**2)
        likeness = np.clip(shared / max(pairs, 1) / (np.sum(residuals**2) / size + 1e-300), 0, 1)
        of_units = averaging @ summing(unit[:size]).T
        squares = [(each**2).sum(axis=1) for each in (averaging, of_units)]
        of_target = [1 / effective_size(each) for each in (own[1], np.bincount(unit, own[1]))]
        mix = np.array([1 - likeness, likeness])
        return cls(label, averaging, 1 / (mix @ squares), 1 / (mix @ of_target))

    def noise(self, shares: np.ndarray) -> np.ndarray:
        """What each class's variance is multiplied by in the error of the target's mean, (C,)."""
        return shares / self.target_rows + shares**2 / self.rows


class Shares(NamedTuple):
    """The classes' `names`; each source row's `label`; both samples' `own` weights, (2, N);
    each row's `unit`; `draws` of the shares, (T, C); and the `influence` on those, (n, C), of a
    target row like each of the source's."""

    names: tuple[Any, ...]
    label: np.ndarray
    own: np.ndarray
    unit: np.ndarray
    draws: np.ndarray
    influence: np.ndarray

    @classmethod
    def of(cls, pooled: Pooled, names: tuple[Any, ...], label: np.ndarray, seed: int) -> "Shares":
        return cls(names, label, pooled.own, pooled.unit, *_share_draws(pooled, label, seed))

    @property
    def source(self) -> np.ndarray:
        return np.bincount(self.label, self.own[0, : len(self.label)])

    @property
    def estimate(self) -> np.ndarray:
        return self.draws.mean(axis=0)

    @property
    def ratios(self) -> np.ndarray:
        return self.estimate / self.source

    def table(self, prob: float, outside: float) -> pd.DataFrame:
        """The share of the target that lies `outside` the source may be of any class."""
        estimate = self.estimate
        ends = np.quantile(self.draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
        unknown = prob * outside * np.array([estimate, 1 - estimate])
        lower, upper = estimate + np.array([[-1], [1]]) * np.hypot(ends - estimate, unknown)
        # No draw is exactly zero, but a class may well be absent.
        lower = np.where(2 * lower < np.median(self.draws, axis=0) * (1 - prob) * 3, 0, lower)
        columns = {"source": self.source, "estimate": estimate, "lower": lower, "upper": upper}
        index = pd.Index(list(self.names), name="class", tupleize_cols=False)
        return pd.DataFrame(columns, index).clip(0, 1)

    def estimates(self, means: AtomMeans, outside: float) -> Estimates:
        """Of the target's means of values that the source's rows have. Gaps are left out."""
        values, shares = means.values, self.estimate
        known = np.ones(values.shape) if means.known is None else means.known
        classes = Classes.of(self.label, self.own, self.unit, values)
        weights = shares @ classes.averaging
        mean = means.average(weights)
        values = known * (values - mean) / np.maximum(weights @ known, 1e-300)
        of_classes = classes.averaging @ values
        spreads = np.maximum(classes.averaging @ values**2 - of_classes**2, 0)
        factors = classes.noise(shares) * classes.rows / np.maximum(classes.rows - 1, 1)
        # Rows that are easy to classify by chance move the shares, and often the values too.
        shared = factors @ (classes.averaging @ (values * (self.influence @ of_classes)))
        variance = factors @ spreads + np.var(self.draws @ of_classes, axis=0) - 2 * shared
        deviation = np.sqrt(np.maximum(variance, 0))
        rows = np.full(len(mean), 1 / factors.sum())
        return Estimates(
            means=mean[None],
            deviations=deviation[None],
            deviation=deviation,
            dof=np.maximum(rows - 1, 1),
            skewness=weights**3 @ values**3 / (deviation**3 + 1e-300),
            is_rate=means.is_rate,
            rows=rows[None],
            ranges=ranges_of(means),
            outside=np.array([outside]),
            loadings=np.zeros((len(mean), 0)),
        )


def _share_draws(pooled: Pooled, label: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Of the shares among the target's own rows, with the influence. The source's come first."""
    size, count = len(label), int(label.max()) + 1
    own, target = pooled.own[0, :size], pooled.own[1, size:]
    even = np.pad(own / np.bincount(label, own)[label] / count, (0, len(target)))
    marks = np.pad(np.eye(count)[label], ((0, len(target)), (0, 0)))
    # With few rows, the luck of one split into folds is a good part of the error.
    kinds = np.pad(label + 1, (0, len(target)))
    splits = [
        folds_of(pooled.rows, pooled.unit, kinds, seed + k)
        for k in range(np.clip(_ROWS_IN_ALL_SPLITS // size, 1, _MOST_SPLITS))
    ]
    regressions = [CrossFit.of(pooled.features, even, fold) for fold in splits]
    mixture = np.mean(
        [each.tuned(marks, _TEMPER * effective_size(even)) for each in regressions], 0
    )
    scores = np.mean([each.predicted(marks, mixture)[:size] for each in regressions], axis=0)
    lines = [[np.vstack(line) for line in each.slopes(marks, mixture)] for each in regressions]
    of_target = [pooled.features[size:] @ line[:-1] + line[-1] for line in np.mean(lines, axis=0)]
    fits = [
        even[:size] @ log_softmax(c * scores, axis=1)[np.arange(size), label] for c in _SHARPNESSES
    ]
    sharpness = _SHARPNESSES[np.argmax(fits)]
    classes = Classes.of(label, pooled.own, pooled.unit, softmax(sharpness * scores, axis=1))

    generator = np.random.default_rng(seed)
    draws = generator.dirichlet(np.ones(count), _CHAINS)
    shares = np.full(count, 1 / count)
    for _ in range(_ROUNDS):
        logs = np.log(shares + _LEAST / count)
        chances = softmax(sharpness * scores + logs, axis=1)
        seen = np.mean([target @ softmax(sharpness * each + logs, axis=1) for each in of_target], 0)
        means = classes.averaging @ chances
        residuals, factors = chances - means[label], classes.noise(shares)
        rows = classes.rows
        weights = (factors / np.maximum(rows - 1 + _PSEUDO_ROWS, 1) * rows)[
            label
        ] * classes.averaging.sum(axis=0)
        covariance = residuals.T * weights @ residuals
        # A class whose rows were all told apart may still have some that would not be.
        for k, mean in enumerate(means):
            apart = means - mean
            covariance += (
                factors[k] * _PSEUDO_ROWS / (rows[k] + _PSEUDO_ROWS) * apart.T @ apart / count
            )
        precision = np.linalg.pinv(covariance, 1e-10, hermitian=True)
        draws = _on_simplex(
            means @ precision @ means.T, means @ precision @ seen, draws[-_CHAINS:], generator
        )
        shares = draws.mean(axis=0)
    return draws, residuals @ precision @ means.T @ np.cov(draws.T)


def _on_simplex(
    precision: np.ndarray, pull: np.ndarray, start: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Draws with the density exp(pull·π − π·precision·π/2) on the simplex, by Gibbs sampling.

    The moves are along the normal's own axes, and between two classes, which free a corner.
    """
    count = len(pull)
    centring, corners = np.eye(count) - 1 / count, np.eye(count)
    axes = centring @ np.linalg.eigh(centring @ precision @ centring - 1)[1][:, 1:]
    pairs, state, kept = list(combinations(range(count), 2)), start.copy(), []
    for sweep in range(_SWEEPS):
        picks = generator.permutation(len(pairs))[: count * (count > 2)]
        for move in [*axes.T, *(corners[pairs[k][0]] - corners[pairs[k][1]] for k in picks)]:
            curvature = max(move @ precision @ move, 1e-6)
            centre = (pull @ move - state @ (precision @ move)) / curvature
            up, down = move > 1e-12, move < -1e-12
            ends = np.array(
                [(-state[:, up] / move[up]).max(1), (-state[:, down] / move[down]).min(1)]
            )
            steps = (
                centre + _cut_normal((ends - centre) * curvature**0.5, generator) / curvature**0.5
            )
            state = np.maximum(state + np.outer(np.clip(steps, *ends), move), 0)
        if sweep >= _SWEEPS - _KEPT:
            kept.append(state / state.sum(axis=1, keepdims=True))
    return np.vstack(kept)


def _cut_normal(ends: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Standard normal draws between `ends`, (2, T), which may lie far out in a tail."""
    sign = np.where(ends.sum(axis=0) > 0, -1, 1)
    low, high = log_ndtr(np.sort(sign * ends, axis=0))
    uniform = 1 - generator.random(len(sign))
    return sign * ndtri_exp(high + np.log(uniform + (1 - uniform) * np.exp(low - high)))
