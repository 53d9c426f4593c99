"""The distribution of an output, at the resolution of its noise, from a regression's prediction.

A regression predicts an embedding Σ βᵢ l(yᵢ, ·). That is accurate in the kernel's norm, and so is
its mean Σ βᵢ yᵢ. But the βᵢ are signed and spread over many rows, so they give a blurred mass to
any set that is narrower than the kernel, and can give a negative variance.

So questions about values are answered by *analogues*: the training rows whose own predictions were
nearest to this one, with positive weights. Where that predicts better, each is moved by the
difference between the two predicted means, and so contributes only its residual. This is predictive
mean matching (Little 1988) with the mean adjustment of Hyndman, Bashtannyk and Grunwald (1996).
Leave-one-out chooses how many analogues there are, and which columns move. Last, the analogues are
given the regression's own means and category shares, as `outputs.py` describes.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bayeskme.data.sample import Sample
from bayeskme.data.splits import subsample
from bayeskme.data.weights import effective_size
from bayeskme.embedding.simplex import onto_simplex
from bayeskme.operators.error_model import unknown_share
from bayeskme.operators.outputs import (
    NEGLIGIBLE,
    LinearMap,
    Numbers,
    Outputs,
    Predicted,
    about_zero,
    indicators,
    normalised,
)

_NEIGHBOURS = 2.0 ** np.arange(2, 12)
_PROBES, _FEWEST_PROBES, _MOST_ENTRIES = 400, 64, 2**20
_BIN_WIDTHS = (2.0, 0.5, 0.125)  # in median residuals, so that both coarse and fine shape count
_MOST_OUTSIDE = 0.02  # A column stays in place if moving would take more of it past its bounds.
_ALIKE = 1e-3  # Predictions nearer than this share of the features' variance are never strange.


class Resolution(NamedTuple):
    """How many effective rows are a prediction's `neighbours`, and which columns they `move`."""

    neighbours: float = np.inf
    move: frozenset[int] = frozenset()


class Analogues(NamedTuple):
    """The training rows, with their `weights`, and what was predicted for each.

    That is `places`, (n, q), among the outputs' features, and `residuals`, by a column's position.
    Without a `resolution` the regression does not smooth, and its own weights are the answer.
    """

    outputs: Outputs
    weights: np.ndarray
    places: np.ndarray
    residuals: dict[int, np.ndarray]
    resolution: Resolution | None

    @classmethod
    def unsmoothed(cls, outputs: Outputs, weights: np.ndarray) -> "Analogues":
        return cls(outputs, weights, np.zeros((len(weights), 0)), {}, None)

    @classmethod
    def learn(
        cls,
        outputs: Outputs,
        weights: np.ndarray,
        fitted: LinearMap,
        held_out: LinearMap,
        resolution: Resolution | None = None,
    ) -> "Analogues":
        """Rows of weight zero are no one's analogues. The `resolution` is chosen if not given.

        Places are `fitted` with all rows: held out, rows of like outputs would seem alike.
        """
        if outputs.is_one_label:
            return cls.unsmoothed(outputs, weights)
        movable = [column for column in outputs.numbers if column.can_move and outputs.can_move]
        residuals = {column.j: column.values - column.mean(held_out) for column in movable}
        found = cls(outputs, weights, fitted(outputs.features), residuals, resolution)
        resolution = resolution or _best_resolution(found, held_out(outputs.features))
        return found._replace(resolution=resolution)

    def chunks(self, count: int) -> Iterator[slice]:
        """Of `count` predictions, so that each chunk's arrays stay small."""
        step = max(1, _MOST_ENTRIES // len(self.weights))
        return (slice(start, start + step) for start in range(0, count, step))

    def predicted(self, coefficients: np.ndarray, unknown: Any = 0.0) -> Predicted:
        """For the predictions whose β are these rows, (m, n), each of which sums to one.

        Far from the data, at least the share `unknown`, (m,), goes to all rows as they are.
        """
        outputs, moved = self.outputs, {}
        if self.resolution is None:
            weights = np.array([onto_simplex(each) for each in coefficients])
            return outputs.matched(Predicted(outputs.rows, weights, {}), coefficients)
        places = coefficients @ outputs.features
        nearness = _Nearness.of(self, places)
        strange = nearness.unknown(places - self.weights @ outputs.features)
        unknown = np.maximum(np.reshape(unknown, (-1, 1)), strange)
        weights = nearness.weights(self.resolution.neighbours)
        weights += unknown * (self.weights - weights)
        for column in outputs.numbers:
            if column.j in self.resolution.move:
                mean = column.mean(coefficients.dot)[:, None]
                residuals = self.residuals[column.j]
                residuals = residuals + unknown * (column.values - mean - residuals)
                moved[column.j], weights = column.placed(
                    mean + about_zero(residuals, weights), weights
                )
        return outputs.matched(Predicted(outputs.rows, weights, moved), coefficients)

    @property
    def keep_means(self) -> bool:
        """Whether they always have the regression's means, which can then be had without them."""

        def is_free(column: Numbers) -> bool:
            if not (self.resolution and column.j in self.resolution.move and column.is_continuous):
                return False
            room = np.abs(column.held[[0, -1]] - column.bounds).min()
            return bool(room > 2 * np.abs(self.residuals[column.j]).max())

        outputs = self.outputs
        return outputs.is_one_label or sum(map(is_free, outputs.numbers)) == len(
            outputs.rows.columns
        )

    def points(self, coefficients: np.ndarray, unknown: float = 0.0) -> tuple[Sample, np.ndarray]:
        """The distribution of one prediction, as rows and their probabilities."""
        return self.predicted(coefficients[None] / coefficients.sum(), unknown).points()[1:]


class _Nearness(NamedTuple):
    """Squared `distances` from m predictions to the rows' own, (m, n), and the rows' `own` weights.

    `ascending` sorts each prediction's distances, and `reach` counts effective rows along them.
    """

    distances: np.ndarray
    own: np.ndarray
    ascending: np.ndarray
    reach: np.ndarray

    @classmethod
    def of(
        cls, analogues: Analogues, places: np.ndarray, left_out: np.ndarray | None = None
    ) -> "_Nearness":
        theirs = analogues.places
        distances = (places**2).sum(axis=1)[:, None] - 2 * places @ theirs.T + (theirs**2).sum(1)
        own = np.tile(analogues.weights, (len(places), 1))
        if left_out is not None:
            own[np.arange(len(places)), left_out] = 0
        order = np.argsort(distances, axis=1)
        reach = np.take_along_axis(own, order, 1).cumsum(axis=1) * effective_size(analogues.weights)
        return cls(distances, own, np.take_along_axis(distances, order, 1), reach)

    def unknown(self, offsets: np.ndarray) -> np.ndarray:
        """The unknown share, (m, 1), of predictions with these `offsets` from the outputs' mean.

        Far from the data a prediction returns to that mean, which no row's own prediction is like.
        """
        nearest = np.where(self.own > 0, self.distances, np.inf).min(axis=1)
        return unknown_share(nearest / (nearest + (offsets**2).sum(axis=1) + _ALIKE))[:, None]

    def weights(self, neighbours: float) -> np.ndarray:
        """Epanechnikov's, out to the last of so many neighbours. Rows that tie count alike."""
        weights = self.own
        if np.isfinite(neighbours):
            last = (self.reach < np.minimum(neighbours, self.reach[:, -1:]) - 1e-6).sum(axis=1)
            radius = self.ascending[np.arange(len(last)), last, None]
            weights = weights * np.maximum(radius + NEGLIGIBLE - self.distances, 0)
        return normalised(weights)


def _best_resolution(analogues: Analogues, held_out: np.ndarray) -> Resolution:
    """The most neighbours whose held-out Brier score is within a standard error of the best.

    Each probe is looked up at its `held_out` place, where a new row like it would be predicted.
    """
    outputs, weights = analogues.outputs, analogues.weights
    cases = np.flatnonzero(weights)
    count = int(np.clip(_MOST_ENTRIES // len(weights), _FEWEST_PROBES, _PROBES))
    probes, shares = subsample(outputs.rows.take(cases), weights[cases], count, 0)
    probes, size = cases[probes], effective_size(weights)
    if size < _NEIGHBOURS[0]:
        return Resolution()
    nearness = _Nearness.of(analogues, held_out[probes], left_out=probes)
    # From the most to the fewest. The first count that reaches all the rows leaves them unweighted.
    candidates = np.unique(np.where(size > _NEIGHBOURS, _NEIGHBOURS, np.inf))[::-1]
    binned = {c.j: _binned(c, analogues.residuals.get(c.j), probes) for c in outputs.numbers}
    outside = {
        c.j: c.is_outside(
            (c.values - analogues.residuals[c.j])[probes, None] + analogues.residuals[c.j]
        )
        for c in outputs.numbers
        if c.j in analogues.residuals
    }

    scores, moves = np.zeros((len(candidates), len(probes))), []
    for total, neighbours in zip(scores, candidates, strict=True):
        near, move = nearness.weights(neighbours), set()
        total += _brier(near, outputs.labels, probes)
        if outputs.levels:
            # Rare levels, and objects, are alike only through the kernel.
            total += ((near @ outputs.features - outputs.features[probes]) ** 2).sum(axis=1)
        for j, forms in binned.items():
            if j in outside and shares @ (near * outside[j]).sum(axis=1) > _MOST_OUTSIDE:
                forms = forms[:1]
            each = np.array([_brier(near, bins, probes) for bins in forms])
            total += each[best := np.argmin(each @ shares)]
            move |= {j} if best else set()
        moves.append(frozenset(move))
    gaps = scores - scores[np.argmin(scores @ shares)]
    errors = np.sqrt((gaps - (gaps @ shares)[:, None]) ** 2 @ shares**2)
    chosen = int(np.argmax(gaps @ shares <= errors))
    return Resolution(float(candidates[chosen]), moves[chosen])


def _binned(
    column: Numbers, residuals: np.ndarray | None, probes: np.ndarray
) -> list[list[np.ndarray]]:
    """Each row's bins at a few widths: of its value, and then of its residual if it has one."""
    forms = [column.values - np.median(column.held)] + ([] if residuals is None else [residuals])
    seen = np.array(forms)[:, probes[~np.isnan(column.values[probes])]]
    if not seen.size:
        return [[]]
    deviations = np.abs(seen - np.median(seen, axis=1, keepdims=True))
    typical = min(np.median(each) or each.mean() for each in deviations)
    # Finer than its grid, a column's own values would seem sharper than its residuals.
    least = column.rounding if column.is_continuous else np.median(np.diff(column.held))
    widths = np.maximum(typical * np.array(_BIN_WIDTHS), least)
    return [
        [np.unique(np.round(values / width), return_inverse=True)[1] for width in widths]
        for values in forms
    ]


def _brier(weights: np.ndarray, binnings: list[np.ndarray], probes: np.ndarray) -> np.ndarray:
    """For each probe, the squared error of the predicted shares of the bins, less a constant."""
    total = np.zeros(len(probes))
    for levels in binnings:
        shares = weights @ indicators(levels)
        total += (shares**2).sum(axis=1) - 2 * shares[np.arange(len(probes)), levels[probes]]
    return total
