"""The distribution of an output, at the resolution of its noise, from a regression's prediction.

A regression predicts an embedding Σ βᵢ l(yᵢ, ·). That is accurate in the kernel's norm, and so is
its mean Σ βᵢ yᵢ. But the βᵢ are signed and spread over many rows, so they give a blurred mass to
any set that is narrower than the kernel, and can give a negative variance.

So questions about values are answered by *analogues*: the training rows whose own predictions were
nearest to this one, with positive weights. Where that predicts better, each is moved by the
difference between the two predicted means, and so contributes only its residual. This is predictive
mean matching (Little 1988) with the mean adjustment of Hyndman, Bashtannyk and Grunwald (1996).
Leave-one-out chooses how many analogues there are, and which columns move. Last, the analogues are
given the regression's own means and category shares.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from bayeskme.data.sample import Sample
from bayeskme.data.splits import subsample
from bayeskme.data.weights import effective_size
from bayeskme.embedding.margins import has_frequent_value
from bayeskme.embedding.simplex import onto_simplex
from bayeskme.gram.matrices import bind
from bayeskme.gram.pca import principal_components
from bayeskme.kernels.base import Kernel
from bayeskme.operators.error_model import unknown_share

LinearMap = Callable[[np.ndarray], np.ndarray]
"""From any values at the n training rows, (n, q), to their predictions at those rows, (n, q)."""

_RANK, _FEATURES = 32, 8  # Predictions are compared on so many principal components of the output.
_NEIGHBOURS = 2.0 ** np.arange(2, 12)
_PROBES, _FEWEST_PROBES, _MOST_ENTRIES = 400, 64, 2**20
_BIN_WIDTHS = (2.0, 0.5, 0.125)  # in median residuals, so that both coarse and fine shape count
_DISTINCT = 0.95  # A column with this share of distinct values, and fractions, lies on no grid.
_MOST_REWEIGHTED = 0.25  # More would narrow the distribution, so the values move instead.
_ALIKE = 1e-3  # Predictions nearer than this share of the features' variance are never strange.
_SWEEPS = 4
_NEGLIGIBLE = 1e-12


class Numbers(NamedTuple):
    """One numeric column, at the position `j`, with NaN for a gap.

    It `can_move` unless it has a frequent value, such as a zero. Moved values go to the nearest of
    those `held`, or if the column `is_continuous`, keep only its sign.
    """

    j: int
    values: np.ndarray
    held: np.ndarray
    can_move: bool
    is_continuous: bool

    @classmethod
    def of(cls, rows: Sample, j: int) -> "Numbers":
        values = rows.values[:, j]
        held, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        can_move = len(held) > 1 and not has_frequent_value(counts / counts.sum(), counts.sum())
        is_off_grid = len(held) >= _DISTINCT * counts.sum() and (held != held.round()).any()
        return cls(j, values, held, can_move, bool(can_move and is_off_grid))

    def mean(self, predict: LinearMap) -> np.ndarray:
        """The predicted mean among rows without a gap."""
        # Values may be time stamps, whose origin would take up the digits.
        origin, is_known = self.held[len(self.held) // 2], ~np.isnan(self.values)
        totals, shares = predict(np.c_[np.where(is_known, self.values - origin, 0), is_known]).T
        return origin + np.divide(totals, shares, out=np.zeros(len(totals)), where=shares > 0)

    @property
    def rounding(self) -> float:
        """A difference in a mean that is too small to act on."""
        lower, upper = self.held[[len(self.held) // 4, -1 - len(self.held) // 4]]
        return max(_NEGLIGIBLE * abs(upper - lower), 8 * np.spacing(abs(upper)))

    def is_off(self, offsets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Which of m distributions give their `offsets`, (m, n), a mean other than zero."""
        return np.abs(_mean_of(offsets, weights)) > self.rounding

    def possible(self, values: np.ndarray) -> np.ndarray:
        """Within the column's range, or for a continuous one, on its side of zero."""
        least, most = self.held[[0, -1]]
        if self.is_continuous:
            least, most = (0 if least >= 0 else -np.inf), (0 if most <= 0 else np.inf)
        return np.clip(values, least, most)

    def placed(self, moved: np.ndarray) -> np.ndarray:
        if self.is_continuous:
            return self.possible(moved)
        nearest = np.searchsorted(self.held[:-1] + np.diff(self.held) / 2, moved)
        return np.where(np.isnan(moved), np.nan, self.held[nearest])

    def recentred(self, values: np.ndarray, weights: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Continuous values, (m, n), moved so that their weighted means are `mean`, (m,)."""
        wanted = values - _mean_of(values - mean[:, None], weights)[:, None]
        values = self.possible(wanted)
        # Stopping at zero has raised the mean's size, and a factor lowers it within the same sign.
        reached = _mean_of(values, weights)
        is_cut = (np.abs(values - wanted) > 0).any(axis=1) & (reached != 0)
        return values * np.divide(mean, reached, out=np.ones(len(mean)), where=is_cut)[:, None]


@dataclass(frozen=True, eq=False)
class Outputs:
    """A regression's training outputs, and what is the same for all predictions of them."""

    kernel: Kernel
    rows: Sample

    @cached_property
    def numbers(self) -> list[Numbers]:
        is_numeric = [column.is_numeric for column in self.rows.columns]
        has_values = is_numeric & ~np.isnan(self.rows.values).all(axis=0)
        return [Numbers.of(self.rows, int(j)) for j in np.flatnonzero(has_values)]

    @cached_property
    def labels(self) -> list[np.ndarray]:
        """Each row's level in each category column, and in each numeric one that has gaps."""
        values, columns = self.rows.values.T, self.rows.columns
        cells = [np.isnan(v) if c.is_numeric else v for v, c in zip(values, columns, strict=True)]
        levels = [np.unique(each, return_inverse=True)[1] for each in cells]
        return [each for each in levels if each.any()]

    @cached_property
    def features(self) -> np.ndarray:
        """(n, q), with a total variance of one."""
        components = principal_components(bind(self.kernel, self.rows).low_rank(_RANK))
        kept = components.leading(_FEATURES)
        return kept.coordinates / np.sqrt(kept.values.sum() or 1)

    @property
    def is_one_label(self) -> bool:
        """Whether the predicted shares of the levels are the whole distribution."""
        return len(self.rows.columns) == 1 and not self.numbers

    @cached_property
    def keeps_means(self) -> bool:
        """Whether analogues always have the regression's means, which then need none."""
        is_continuous = sum(column.is_continuous for column in self.numbers)
        return self.is_one_label or (is_continuous == len(self.rows.columns) and not self.labels)


class Predicted(NamedTuple):
    """m distributions on the training rows, with `weights`, (m, n).

    `moved` has the values, (m, n), of the columns at these positions. The others keep their own.
    """

    rows: Sample
    weights: np.ndarray
    moved: dict[int, np.ndarray]

    def at(self, distribution: np.ndarray, row: np.ndarray) -> Sample:
        """These rows, as these distributions have them."""
        values = self.rows.values[row]
        for j, moved in self.moved.items():
            values[:, j] = moved[distribution, row]
        return self.rows.with_values(values)

    def points(self) -> tuple[np.ndarray, Sample, np.ndarray]:
        """All rows that have any weight: each one's distribution, its values and its weight."""
        distribution, row = np.nonzero(self.weights)
        return distribution, self.at(distribution, row), self.weights[distribution, row]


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
        movable = [column for column in outputs.numbers if column.can_move]
        residuals = {column.j: column.values - column.mean(held_out) for column in movable}
        found = cls(outputs, weights, fitted(outputs.features), residuals, resolution)
        return found._replace(resolution=resolution or _best_resolution(found))

    def chunks(self, count: int) -> Iterator[slice]:
        """Of `count` predictions, so that each chunk's arrays stay small."""
        step = max(1, _MOST_ENTRIES // len(self.weights))
        return (slice(start, start + step) for start in range(0, count, step))

    def predicted(self, coefficients: np.ndarray, unknown: Any = 0.0) -> Predicted:
        """For the predictions whose β are these rows, (m, n), each of which sums to one.

        Far from the data, at least the share `unknown`, (m,), goes to all rows as they are.
        """
        outputs, moved, unknown = self.outputs, {}, np.reshape(unknown, (-1, 1))
        if self.resolution is None:
            weights = np.array([onto_simplex(each) for each in coefficients])
        else:
            places = coefficients @ outputs.features
            nearness = _Nearness.of(self, places)
            offsets = places - self.weights @ outputs.features
            unknown = np.maximum(unknown, nearness.unknown(offsets))
            weights = nearness.weights(self.resolution.neighbours)
            weights += unknown * (self.weights - weights)
        columns = [(c, c.possible(c.mean(coefficients.dot))[:, None]) for c in outputs.numbers]
        shares = [np.maximum(coefficients @ _indicators(each), 0) for each in outputs.labels]

        def raked(weights: np.ndarray) -> np.ndarray:
            for levels, wanted in zip(outputs.labels, shares, strict=True):
                weights = _with_shares(weights, levels, wanted, self.weights)
            return weights

        # A column that stays in place has its mean mended by a little reweighting, if that will do.
        weights, move = raked(weights), self.resolution.move if self.resolution else frozenset()
        for column, mean in columns:
            if column.can_move and column.j not in move:
                weights = _with_mean(weights, column.values - mean, column, _MOST_REWEIGHTED)
        for column, mean in columns:
            residuals = self.residuals[column.j] if column.j in move else column.values - mean
            if column.j in move or (column.can_move and column.is_off(residuals, weights).any()):
                values = mean + _about_zero(residuals, weights)
                share = unknown * (column.j in move)
                moved[column.j] = column.placed(values + share * (column.values - values))

        # What is left is matched exactly. One column upsets the others, so they take turns.
        on_grid = [(column, mean) for column, mean in columns if not column.is_continuous]
        for _ in range(_SWEEPS if len(shares) + len(on_grid) > 1 else 1):
            for column, mean in on_grid:
                offsets = moved.get(column.j, column.values) - mean
                weights = _with_mean(weights, offsets, column, 1.0, self.weights)
            weights = raked(weights)
        for column, mean in columns:
            values = np.broadcast_to(moved.get(column.j, column.values), weights.shape)
            if column.is_continuous and column.is_off(values - mean, weights).any():
                moved[column.j] = column.recentred(values, weights, mean[:, 0])
        return Predicted(outputs.rows, weights, moved)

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
            weights = weights * np.maximum(radius + _NEGLIGIBLE - self.distances, 0)
        return _normalised(weights)


def _best_resolution(analogues: Analogues) -> Resolution:
    """The most neighbours whose held-out Brier score is within a standard error of the best."""
    outputs, weights = analogues.outputs, analogues.weights
    cases = np.flatnonzero(weights)
    count = int(np.clip(_MOST_ENTRIES // len(weights), _FEWEST_PROBES, _PROBES))
    probes, shares = subsample(outputs.rows.take(cases), weights[cases], count, 0)
    probes, size = cases[probes], effective_size(weights)
    if size < _NEIGHBOURS[0]:
        return Resolution()
    nearness = _Nearness.of(analogues, analogues.places[probes], left_out=probes)
    # From the most to the fewest. The first count that reaches all the rows leaves them unweighted.
    candidates = np.unique(np.where(size > _NEIGHBOURS, _NEIGHBOURS, np.inf))[::-1]
    binned = {c.j: _binned(c, analogues.residuals.get(c.j), probes) for c in outputs.numbers}

    scores, moves = np.zeros((len(candidates), len(probes))), []
    for total, neighbours in zip(scores, candidates, strict=True):
        near, move = nearness.weights(neighbours), set()
        total += _brier(near, outputs.labels, probes)
        for j, forms in binned.items():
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
    forms = [column.values - column.held[0]] + ([] if residuals is None else [residuals])
    seen = forms[-1][probes][~np.isnan(forms[-1][probes])]
    if len(column.held) < 2 or not len(seen):
        return [[]]
    deviations = np.abs(seen - np.median(seen))
    typical = np.median(deviations) or deviations.mean()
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
        shares = weights @ _indicators(levels)
        total += (shares**2).sum(axis=1) - 2 * shares[np.arange(len(probes)), levels[probes]]
    return total


def _about_zero(residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Residuals with a mean of zero under each row of `weights`, and the same mean square.

    A mean that is left in them is the regression's bias there, which the spread must allow for.
    """
    unit = np.nanmax(np.abs(residuals)) or 1.0
    scaled = np.broadcast_to(residuals / unit, weights.shape)
    centred = scaled - _mean_of(scaled, weights)[:, None]
    variance, square = _mean_of(centred**2, weights), _mean_of(scaled**2, weights)
    stretch = np.divide(
        square, variance, out=np.ones(len(square)), where=variance > _NEGLIGIBLE * square
    )
    return unit * np.sqrt(stretch)[:, None] * centred


def _with_mean(
    weights: np.ndarray,
    offsets: np.ndarray,
    column: Numbers,
    most: float,
    everywhere: np.ndarray | None = None,
) -> np.ndarray:
    """Weights under which `offsets`, (m, n), have mean zero: a share goes to rows on the far side.

    That share is at `most` this. If no analogue is there, the weights `everywhere` may serve.
    """
    is_known, offsets = ~np.isnan(offsets), np.nan_to_num(offsets)
    excess = (weights * offsets).sum(axis=1, keepdims=True)
    is_beyond = is_known & (offsets * excess <= 0)
    beyond = weights * is_beyond
    if everywhere is not None:
        beyond = np.where(beyond.any(axis=1, keepdims=True), beyond, everywhere * is_beyond)
    beyond = _normalised(beyond)
    span = excess - (beyond * offsets).sum(axis=1, keepdims=True)
    is_needed = (np.abs(excess) > column.rounding) & beyond.any(axis=1, keepdims=True)
    share = np.divide(excess, span, out=np.zeros(excess.shape), where=is_needed)
    share = np.minimum(share, most)
    return (1 - share) * weights + share * beyond


def _with_shares(
    weights: np.ndarray, levels: np.ndarray, wanted: np.ndarray, everywhere: np.ndarray
) -> np.ndarray:
    """Raked to the `wanted` shares, (m, levels). A level with no analogue has all its rows."""
    indicators = _indicators(levels)
    weights = np.where((weights @ indicators > 0)[:, levels], weights, everywhere)
    present = weights @ indicators
    factors = np.divide(wanted, present, out=np.zeros(wanted.shape), where=present > 0)
    return _normalised(weights * factors[:, levels])


def _indicators(levels: np.ndarray) -> scipy.sparse.csr_array:
    return scipy.sparse.csr_array((np.ones(len(levels)), levels, np.arange(len(levels) + 1)))


def _normalised(weights: np.ndarray) -> np.ndarray:
    totals = weights.sum(axis=1, keepdims=True)
    return weights / np.where(totals > 0, totals, 1)


def _mean_of(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of each row of (m, n), leaving gaps out."""
    if np.isnan(values).any():
        values, weights = np.nan_to_num(values), _normalised(weights * ~np.isnan(values))
    return np.einsum("mn,mn->m", values, weights)
