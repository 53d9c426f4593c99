"""Ridge regression of any values on the covariates' features, with each row predicted by a fit
that has not seen its unit: the cross-fitting of Chernozhukov et al. (2018)."""

from typing import NamedTuple

import numpy as np

from bayeskme.data.sample import Sample
from bayeskme.data.splits import shuffled_order
from bayeskme.evidence.design import ranks_within

FOLDS = 5
_PENALTIES = 10 ** np.arange(-6, 1.6, 0.5)  # relative to the largest eigenvalue


def folds_of(rows: Sample, unit: np.ndarray, kind: np.ndarray, seed: int) -> np.ndarray:
    """Each row's fold. A unit stays whole, and each `kind` of row is spread evenly."""
    order = shuffled_order(rows, seed)
    leading = order[np.sort(np.unique(unit[order], return_index=True)[1])]
    fold = np.empty(len(leading), dtype=int)
    fold[unit[leading]] = ranks_within(kind[leading]) % FOLDS
    return fold[unit]


class _Fold(NamedTuple):
    """The `rows` that it predicts, and the other folds' share of the weight, mean features and
    covariance's eigenpairs. `held_out` is the second moment of its own rows on those axes."""

    rows: np.ndarray
    mass: float
    mean: np.ndarray
    values: np.ndarray
    axes: np.ndarray
    held_out: np.ndarray


class CrossFit(NamedTuple):
    """It learns from the rows that have `weights`, and predicts at all rows, (N, r).

    A `mixture` has a probability for each penalty. Given one, the predictions are linear in the
    values, and reproduce a constant.
    """

    features: np.ndarray
    weights: np.ndarray
    folds: list[_Fold]
    penalties: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, weights: np.ndarray, fold: np.ndarray) -> "CrossFit":
        members, masses = [np.flatnonzero(fold == k) for k in range(FOLDS)], []
        sums, squares = [], []
        for rows in members:
            used = rows[weights[rows] > 0]
            scaled = features[used] * np.sqrt(weights[used])[:, None]
            masses.append(weights[used].sum())
            sums.append(np.sqrt(weights[used]) @ scaled)
            squares.append(scaled.T @ scaled)
        folds = []
        for k, rows in enumerate(members):
            mass = sum(masses) - masses[k]
            mean = (sum(sums) - sums[k]) / mass
            values, axes = np.linalg.eigh((sum(squares) - squares[k]) / mass - np.outer(mean, mean))
            cross = np.outer(sums[k] - masses[k] * mean / 2, mean)
            held_out = axes.T @ (squares[k] - cross - cross.T) @ axes
            folds.append(_Fold(rows, mass, mean, np.maximum(values, 0), axes, held_out))
        largest = max(each.values.max(initial=1e-12) for each in folds)
        return cls(features, weights, folds, largest * _PENALTIES)

    def tuned(self, values: np.ndarray, units: float) -> np.ndarray:
        """The mixture for `values`, (N, q): each penalty's held-out likelihood, from so many units.

        An average over the penalties is steadier than the best one, where the signal is weak.
        """
        values = values - self.weights @ values
        errors = np.zeros((len(self.penalties), values.shape[1]))
        for fold, (centre, scores, own) in zip(self.folds, self._scores(values), strict=True):
            errors += self.weights[fold.rows] @ (values[fold.rows] - centre) ** 2
            for error, penalty in zip(errors, self.penalties, strict=True):
                slopes = scores / (fold.values + penalty)[:, None]
                error += np.sum(slopes * (fold.held_out @ slopes - 2 * own), axis=0)
        varies = errors[-1] > 0
        logs = np.log(np.maximum(errors[:, varies] / errors[-1, varies], 1e-9))
        logs = logs.sum(axis=1) / max(varies.sum(), 1)
        mixture = np.exp(-units / 2 * (logs - logs.min()))
        return mixture / mixture.sum()

    def slopes(
        self, values: np.ndarray, mixture: np.ndarray
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each fold's slopes, (r, q), and intercepts, (q,)."""
        found = []
        for fold, (centre, scores, _) in zip(self.folds, self._scores(values), strict=True):
            slopes = fold.axes @ (self._gains(fold, mixture) * scores)
            found.append((slopes, centre - fold.mean @ slopes))
        return found

    def predicted(self, values: np.ndarray, mixture: np.ndarray) -> np.ndarray:
        """(N, q)."""
        found = np.empty(values.shape)
        for fold, (slopes, intercept) in zip(self.folds, self.slopes(values, mixture), strict=True):
            found[fold.rows] = self.features[fold.rows] @ slopes + intercept
        return found

    def transposed(self, loads: np.ndarray, mixture: np.ndarray) -> np.ndarray:
        """The weights on the values, (N, K), that give the sums `loads`ᵀ `predicted`."""
        slopes, intercepts = [], []
        for fold in self.folds:
            total = loads[fold.rows].sum(axis=0)
            offsets = self.features[fold.rows].T @ loads[fold.rows] - np.outer(fold.mean, total)
            own = fold.axes @ (self._gains(fold, mixture) * (fold.axes.T @ offsets))
            slopes.append(own / fold.mass)
            intercepts.append((total - fold.mean @ own) / fold.mass)
        found = np.empty(loads.shape)
        for k, fold in enumerate(self.folds):
            of_others = self.features[fold.rows] @ (sum(slopes) - slopes[k])
            found[fold.rows] = of_others + sum(intercepts) - intercepts[k]
        return found * self.weights[:, None]

    def _gains(self, fold: _Fold, mixture: np.ndarray) -> np.ndarray:
        return (1 / (fold.values[:, None] + self.penalties) @ mixture)[:, None]

    def _scores(self, values: np.ndarray) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each fold: the others' mean values, their covariance with its axes, and its own
        rows' sum of products with those."""
        totals, sums, of_features = [], [], []
        for fold in self.folds:
            used = fold.rows[self.weights[fold.rows] > 0]
            weighted, features = self.weights[used, None] * values[used], self.features[used]
            totals.append(weighted.sum(axis=0))
            sums.append(features.T @ weighted)
            of_features.append(self.weights[used] @ features - (1 - fold.mass) * fold.mean)
        found = []
        for k, fold in enumerate(self.folds):
            centre = (sum(totals) - totals[k]) / fold.mass
            others = (sum(sums) - sums[k]) / fold.mass - np.outer(fold.mean, centre)
            own = sums[k] - np.outer(fold.mean, totals[k]) - np.outer(of_features[k], centre)
            found.append((centre, fold.axes.T @ others, fold.axes.T @ own))
        return found
