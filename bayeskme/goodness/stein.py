"""Stein features: functions of the rows whose mean is zero under the model.

With s the model's score, any vector field g gives one, s·g + div g (Stein 1972; Gorham and Mackey
2015). The views are those of a two-sample test: each column, each column given the others, pairs,
the spread of all, and kernels on all.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayeskme.compute.linalg import positive_eigenpairs
from bayeskme.data.sample import Name
from bayeskme.evidence.views import FEATURES_AT_ONCE, NO_COLUMN, PILOT_ROWS, Block

# Each kind of view's relative prior weight. `benchmarks/fit.py ablation` measures their worth.
# The wide kernel lowers the mean power, but without it a shift of all means is seen less well than
# by the usual Stein test.
OF_KINDS = {
    "values": 0.2,
    "residual": 0.05,
    "pair": 0.13,
    "spread": 0.07,
    "narrow": 0.9,
    "wide": 0.2,
}

_KNOTS, _FLATTENING = np.arange(-2.0, 2.1), 0.25
_SOFT_LIMIT = 3.0  # deviations, beyond which a linear field levels off
_SQUARED_BANDWIDTHS = {"narrow": 1 / 16, "wide": 8}  # for each column
_LANDMARKS = 128
_MOST_PAIRS, _MOST_CONTROLS, _ROWS_PER_CONTROL = 5000, 256, 10


class Look(NamedTuple):
    """A view's `kind`, its `words`, and the `column` that it is about alone."""

    kind: str
    words: str
    column: int = NO_COLUMN

    def by_score(self, keeps_column: bool) -> "Look":
        """Beside views of the rows themselves, whose columns may not be the free coordinates."""
        words = self.words + ", by its score" * (self.column != NO_COLUMN)
        return Look(self.kind, words, self.column if keeps_column else NO_COLUMN)


class Stein(NamedTuple):
    """Standardised coordinates `z` and their `scores`, (n, d). Blocks take numbers of rows."""

    z: np.ndarray
    scores: np.ndarray
    names: list[Name]

    @classmethod
    def of(cls, free: np.ndarray, scores: np.ndarray, names: list[Name]) -> "Stein":
        low, centre, high = np.quantile(free, [0.16, 0.5, 0.84], axis=0)
        scale = np.where(high > low, (high - low) / 2, np.where(free.std(0) > 0, free.std(0), 1))
        return cls((free - centre) / scale, scores * scale, names)

    def views(
        self, marginal: np.ndarray | None, generator: np.random.Generator
    ) -> Iterator[tuple[list[Look], Block]]:
        """Each block numbers its own views. Columns on their own need their `marginal` scores."""
        count, step = len(self.names), FEATURES_AT_ONCE // (len(_KNOTS) + 2)
        kinds = {} if marginal is None else {"values": marginal}
        kinds |= {"residual": self.scores} if count > 1 or marginal is None else {}
        for kind, scores in kinds.items():
            for start in range(0, count, step):
                own = range(count)[start : start + step]
                looks = [self._look(kind, j) for j in own]
                yield looks, self._of_columns(scores, slice(own.start, own.stop))
        pairs = np.argwhere(np.tri(count, k=-1).T)
        pairs = pairs[np.argsort(pairs[:, 1] - pairs[:, 0], kind="stable")[:_MOST_PAIRS]]
        for some in np.array_split(pairs, -(-len(pairs) // 1024)) if count > 1 else ():
            words = "how {!r} and {!r} go together"
            looks = [Look("pair", words.format(self.names[i], self.names[j])) for i, j in some]
            yield looks, _even(len(some), 1, partial(self._of_pairs, some))
        if count > 1:
            yield [Look("spread", "the spread of all columns")], _even(1, 1, self._of_spread)
        landmarks = generator.permutation(len(self.z))[:_LANDMARKS]
        for width, square in _SQUARED_BANDWIDTHS.items():
            kernel = partial(self._kernel, square * count, landmarks)
            values, vectors = positive_eigenpairs(kernel(landmarks))
            kept = values > 1e-6 * values[:1]
            features = partial(_whitened, kernel, vectors[:, kept] / np.sqrt(values[kept]))
            look = Look(width, f"all columns, under a {width} Stein kernel")
            yield [look], _even(1, int(kept.sum()), features)

    def steepness(self) -> float:
        """The scores' mean squared skewness, as far as their linear part does not explain it.

        Where a density falls off steeply, a few large scores balance all the others. A sample
        that lacks them is both off and too sure, which no choice of signs shows.
        """
        some = slice(None, None, -(-len(self.z) // PILOT_ROWS))
        z, scores = (own[some] - own[some].mean(axis=0) for own in (self.z, self.scores))
        both = np.array([z @ np.linalg.lstsq(z, scores)[0], scores])
        linear, own = np.mean(both**3, axis=1) / (np.mean(both**2, axis=1) + 1e-100) ** 1.5
        return float(np.mean(np.minimum(own**2, (own - linear) ** 2)))

    def _look(self, kind: str, j: int) -> Look:
        if kind == "values":
            return Look(kind, f"column {self.names[j]!r}", j)
        return Look(kind, f"column {self.names[j]!r}" + " given the others" * (len(self.names) > 1))

    def of_fields(self, scores: np.ndarray, columns: slice, rows: Any) -> np.ndarray:
        """The features of each column's own fields, (columns, n, fields)."""
        fields, slopes = _fields(self.z[rows, columns].T)
        return fields * scores[rows, columns].T[..., None] + slopes

    def _of_columns(self, scores: np.ndarray, columns: slice) -> Block:
        """Features whose `variances` are those that the model expects, E g′² + E s² E g².

        Their own squares would mislead: some sum of them is all but constant at the rows that were
        seen, and is balanced only in the tails that were not.
        """
        some = slice(None, None, -(-len(self.z) // PILOT_ROWS))
        fields, slopes = _fields(self.z[some, columns].T)
        information = np.mean(scores[some, columns] ** 2, axis=0)[:, None, None]
        values, axes = np.linalg.eigh(slopes.mT @ slopes + information * (fields.mT @ fields))
        values = np.maximum(values, 1e-9 * values[:, -1:]) / fields.shape[1]
        # A skew or a second mode lies in the fainter directions, so the prior is nearly flat.
        variances = values**_FLATTENING
        axes *= np.sqrt(variances / values)[:, None]

        def features(rows: Any) -> np.ndarray:
            return np.hstack(self.of_fields(scores, columns, rows) @ axes)

        return _even(len(values), values.shape[1], features)._replace(variances=list(variances))

    def _of_pairs(self, pairs: np.ndarray, rows: Any) -> np.ndarray:
        linear, s = _levelled(self.z[rows].T)[0], self.scores[rows].T.copy()
        return (s[pairs[:, 0]] * linear[pairs[:, 1]] + s[pairs[:, 1]] * linear[pairs[:, 0]]).T

    def _of_spread(self, rows: Any) -> np.ndarray:
        linear, slope = _levelled(self.z[rows])
        return np.sum(self.scores[rows] * linear + slope, axis=1, keepdims=True)

    def _kernel(self, square: float, landmarks: np.ndarray, rows: Any) -> np.ndarray:
        """The inverse multiquadric Stein kernel (Gorham and Mackey 2017), at a bandwidth²."""
        (z, s), (y, t) = ((self.z[own], self.scores[own]) for own in (rows, landmarks))
        squares = np.maximum(np.sum(z * z, 1)[:, None] + np.sum(y * y, 1) - 2 * z @ y.T, 0)
        crossed = np.sum(s * z, 1)[:, None] + np.sum(t * y, 1) - s @ y.T - z @ t.T + z.shape[1]
        inverse = 1 / (square + squares)
        return np.sqrt(inverse) * (s @ t.T + inverse * (crossed - 3 * squares * inverse))

    def marginal_scores(self, half: np.ndarray) -> tuple[np.ndarray, float]:
        """Each column's score, less what the other columns' Stein features predict of it.

        Those have mean zero at any value of the column, so what is left still estimates its own
        margin's score, with far less noise: they are the control variates of Mira, Solgi and
        Imparato (2013). Each `half` of the rows gets the coefficients of the other, which ties
        the halves together. So the factor by which that raises a sum's variance is given too.
        """
        count, found = len(self.names), self.scores.copy()
        most = min(_MOST_CONTROLS, np.bincount(half, minlength=2).min() // _ROWS_PER_CONTROL)
        every = np.argwhere(np.ones((count, count + 1)))
        # Nested sets: the scores, then times their own columns, then times every column.
        tier = np.where(every[:, 1] == count, 0, np.where(every[:, 0] == every[:, 1], 1, 2))
        tiers = [k for k in range(3) if np.sum(tier <= k) <= most]
        if not tiers or count == 1:
            return found, 1.0
        used, tier, largest = every[tier <= tiers[-1]], tier[tier <= tiers[-1]], 0
        moved, factor = used.T

        def controls(rows: np.ndarray) -> np.ndarray:
            fields = np.column_stack([self.z[rows], np.ones(len(rows))])
            return self.scores[rows][:, moved] * fields[:, factor] + (moved == factor)

        for side in (0, 1):
            others = np.flatnonzero(half != side)
            others = others[:: -(-len(others) // PILOT_ROWS)]
            # A column's own value is in its regression too, lest a control stand in for it.
            values = np.hstack([controls(others), self.z[others]])
            values -= values.mean(axis=0)
            gram, products = values.T @ values, values.T @ self.scores[others]
            gram += np.diag(1e-8 * gram.diagonal() + 1e-300)
            slopes, size = np.zeros((len(used), count)), len(others)
            for j, total in enumerate(size * self.scores[others].var(axis=0) + 1e-300):
                # By Schwarz's criterion, since idle controls pass on the other columns' misfits.
                least = np.inf
                for k in (-1, *tiers):
                    own = np.flatnonzero((moved != j) & (factor != j) & (tier <= k))
                    both = np.append(own, len(used) + j)
                    fitted = np.linalg.solve(gram[np.ix_(both, both)], products[both, j])
                    left = max(1 - fitted @ products[both, j] / total, 1e-4)
                    if (score := size * np.log(left) + len(own) * np.log(size)) < least:
                        least, slopes[own, j], largest = score, fitted[:-1], max(largest, len(own))
            for rows in np.array_split(np.flatnonzero(half == side), 1 + len(half) // 2**15):
                found[rows] -= controls(rows) @ slopes
        return found, 1 + 4 * largest / min(len(half), 2 * PILOT_ROWS)


def _fields(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A constant, a line and some bumps, along a new last axis; and their slopes."""
    z = z[..., None]
    (linear, slope), offsets = _levelled(z), z - _KNOTS
    bumps = 1 / np.sqrt(1 + offsets**2)
    slopes = [0 * z, slope, -offsets * bumps * bumps * bumps]
    return np.concatenate([1 + 0 * z, linear, bumps], axis=-1), np.concatenate(slopes, axis=-1)


def _levelled(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A field that is linear near the centre, and its slope. A far row then cannot outweigh all."""
    factor = 1 / np.sqrt(1 + (z / _SOFT_LIMIT) ** 2)
    return z * factor, factor * factor * factor


def _whitened(kernel: Any, whitening: np.ndarray, rows: Any) -> np.ndarray:
    return kernel(rows) @ whitening


def _even(views: int, width: int, features: Any) -> Block:
    directions = list(np.arange(views * width).reshape(views, width))
    return Block(list(range(views)), directions, [np.ones(width)] * views, views * width, features)
