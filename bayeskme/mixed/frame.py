"""The features that the mixed model is fitted to, and the functions that they stand for.

The first features are the numeric columns themselves, whitened. The others are the principal
components of what those leave of the kernel's features, within the span of some anchor points. A
cell's mean shows far more clearly in the columns than under a narrow kernel, and through them it
moves the whole embedding.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.linalg

from bayeskme.bands.constants import BAND_RATIO
from bayeskme.bands.decomposition import group_directions
from bayeskme.compute.linalg import NEGLIGIBLE, positive_eigenpairs, signed
from bayeskme.data.record import Record
from bayeskme.data.sample import Sample
from bayeskme.data.splits import subsample
from bayeskme.gram.matrices import bind
from bayeskme.gram.nystrom import Nystrom
from bayeskme.kernels.base import Kernel
from bayeskme.mixed.stand_ins import POINTS, can_stand_in, stand_ins

DEFAULT_RANK = 256

_MOST_COLUMNS = 8
_SMALLEST_EIGENVALUE = 1e-5  # relative to the largest
_RIDGE = 1e-3  # relative to the largest eigenvalue


@dataclass(frozen=True, eq=False, repr=False)
class Frame(Record):
    """A row's R features are k(row, anchors) @ `on_anchors` + numbers @ `on_numbers` − `origin`.

    The anchors are the first of the `points`, whose mean features are zero. The numbers are the
    row's cells within `bounds`, (2, columns), as shares of that range. Features x stand for the
    function `centre` + `functions` @ x, as weights on the anchors, and `metric`, (R, R), has the
    inner products of those functions. Each feature has its variance in `eigenvalues`, and a `band`.
    If no points can be made up for the kernel, they `are_rows`.
    """

    kernel: Kernel
    points: Sample
    are_rows: bool
    bounds: np.ndarray
    on_anchors: np.ndarray
    on_numbers: np.ndarray
    origin: np.ndarray
    centre: np.ndarray
    functions: np.ndarray
    eigenvalues: np.ndarray
    band: np.ndarray

    @classmethod
    def of(
        cls,
        kernel: Kernel,
        rows: Sample,
        weights: np.ndarray,
        rank: int | None,
        seed: int,
        owners: np.ndarray | None = None,
    ) -> "Frame":
        """From weighted rows. `owners` is as in `stand_ins`."""
        points, are_rows = (
            stand_ins(kernel, rows, weights, seed, owners),
            not can_stand_in(kernel, rows),
        )
        span = Nystrom.of(kernel, points, rank or DEFAULT_RANK, seed)
        points = points.take(np.append(span.pivots, np.delete(np.arange(len(points)), span.pivots)))
        picked, shares = subsample(rows, weights, 2 * POINTS, seed)
        pilot, roots = rows.take(picked), np.sqrt(shares)[:, None]
        is_number = np.array([column.is_numeric and not are_rows for column in rows.columns])
        low, high = np.nan_to_num([np.fmin.reduce(points.values), np.fmax.reduce(points.values)])
        bounds = np.array([2 * low - high, 2 * high - low]) * is_number

        numbers, features = _numbers(pilot, bounds), span.features(pilot)
        floor = NEGLIGIBLE * shares @ np.sum(features**2, axis=1)
        numbers, features = (roots * (each - shares @ each) for each in (numbers, features))
        lengths = np.linalg.norm(numbers, axis=0)
        units = np.divide(1, lengths, out=np.zeros(len(lengths)), where=lengths > 1e-9)[:, None]
        _, spreads, axes = np.linalg.svd(numbers * units.T, full_matrices=False)
        count = min(_MOST_COLUMNS, int(np.sum(spreads > 1e-4)))
        whitening = units * signed(axes[:count].T) / spreads[:count]
        slopes = (numbers @ whitening).T @ features
        largest = np.sum(features**2) or 1.0
        features = features - numbers @ whitening @ slopes
        values, axes = positive_eigenpairs(
            features.T @ features, floor=max(floor, _SMALLEST_EIGENVALUE * largest / 10)
        )
        if len(values):
            # Far from the rows a slope's function is wrong, and the others must be able to undo it.
            rest = scipy.linalg.orth(slopes.T - axes @ (axes.T @ slopes.T), 1e-6)
            rest = rest[:, np.linalg.norm(slopes @ rest, axis=0) > 1e-7 * np.sqrt(largest)]
            values, axes = np.pad(values, (0, rest.shape[1]), "edge"), np.hstack([axes, rest])
        # The columns get the kernel's own scale, so that one ridge suits all features.
        scale = np.sqrt(largest)
        on_anchors = np.pad(span.whitening @ axes, ((0, 0), (count, 0)))
        on_numbers = whitening @ np.hstack([scale * np.eye(count), -slopes @ axes])
        own = span.features(points).mean(axis=0)
        origin = np.append(np.zeros(count), own @ axes)
        origin += _numbers(points, bounds).mean(axis=0) @ on_numbers
        return cls(
            kernel,
            points,
            are_rows,
            bounds,
            on_anchors,
            on_numbers,
            origin,
            centre=span.whitening @ own,
            functions=span.whitening @ np.hstack([slopes.T / scale, axes]),
            eigenvalues=np.append(np.full(count, largest), values),
            band=np.append(
                np.zeros(count, int), (count > 0) + group_directions(values, BAND_RATIO)
            ),
        )

    def __len__(self) -> int:
        return len(self.origin)

    @cached_property
    def anchors(self) -> Sample:
        return self.points.take(slice(len(self.centre)))

    @cached_property
    def _anchor_gram(self) -> np.ndarray:
        return bind(self.kernel, self.anchors).matrix()

    @cached_property
    def metric(self) -> np.ndarray:
        return self.functions.T @ self._anchor_gram @ self.functions

    @property
    def squared_norm(self) -> float:
        """The centre's."""
        return float(self.centre @ self._anchor_gram @ self.centre)

    @cached_property
    def of_bands(self) -> np.ndarray:
        """Which features each band has, (R, bands)."""
        return np.eye(self.band.max(initial=-1) + 1)[self.band]

    def turned(self, turn: np.ndarray) -> "Frame":
        """With the features x @ `turn`. Their bands and eigenvalues no longer mean anything."""
        return replace(
            self,
            on_anchors=self.on_anchors @ turn,
            on_numbers=self.on_numbers @ turn,
            origin=self.origin @ turn,
            functions=np.linalg.solve(turn, self.functions.T).T,
        )

    def with_points(self, points: Sample) -> "Frame":
        """With some labels withheld. The points keep their features if no label has changed."""
        other = replace(self, points=points)
        if np.array_equal(points.values, self.points.values, equal_nan=True):
            vars(other).update(point_features=self.point_features, regression=self.regression)
        return other

    def projected(self, at_anchors: np.ndarray) -> np.ndarray:
        """Functions' projections on the anchors' span: from values to weights, (c, anchors)."""
        return at_anchors @ self._whitening @ self._whitening.T

    def features(self, rows: Sample, combinations: np.ndarray | None = None) -> np.ndarray:
        """(n, R), or some `combinations` of them, (R, c)."""
        parts = [self.on_anchors, self.on_numbers, self.origin]
        if combinations is not None:
            parts = [each @ combinations for each in parts]
        found = _numbers(rows, self.bounds) @ parts[1] - parts[2]
        if len(rows) and found.shape[1] and len(self.centre):
            found += bind(self.kernel, self.anchors).values(rows, parts[0])
        return found

    def coordinates(self, rows: Sample) -> np.ndarray:
        """On orthonormal functions that span the anchors' features."""
        if not len(self.centre):
            return np.empty((len(rows), 0))
        return bind(self.kernel, self.anchors).values(rows, self._whitening)

    def features_and_tails(self, rows: Sample) -> tuple[np.ndarray, np.ndarray]:
        """The features, and what the anchors' span leaves of each row's ‖φ‖²."""
        coordinates = self.coordinates(rows)
        features = coordinates @ self._on_coordinates
        features += _numbers(rows, self.bounds) @ self.on_numbers - self.origin
        tails = bind(self.kernel, rows).diagonal() - np.einsum("ij,ij->i", coordinates, coordinates)
        return features, np.maximum(tails, 0)

    @cached_property
    def _span(self) -> tuple[np.ndarray, np.ndarray]:
        return positive_eigenpairs(self._anchor_gram, floor=1e-300)

    @cached_property
    def _whitening(self) -> np.ndarray:
        return self._span[1] / np.sqrt(self._span[0])

    @cached_property
    def _on_coordinates(self) -> np.ndarray:
        return (self._span[1] * np.sqrt(self._span[0])).T @ self.on_anchors

    @cached_property
    def point_features(self) -> np.ndarray:
        return self.features(self.points)

    @cached_property
    def regression(self) -> np.ndarray:
        """From a function's values at the points to its slopes on the features: (R, points)."""
        centred = self.point_features - self.point_features.mean(axis=0)
        covariance = centred.T @ centred / len(centred)
        is_column = ~self.on_anchors.any(axis=0)
        ridge = np.where(is_column, 1e-9, _RIDGE) * self.eigenvalues.max(initial=0)
        return np.linalg.solve(covariance + np.diag(ridge), centred.T / len(centred))


def _numbers(rows: Sample, bounds: np.ndarray) -> np.ndarray:
    """A gap stands in the middle of the range."""
    extent = np.where(bounds[1] > bounds[0], bounds[1] - bounds[0], 1)
    return np.nan_to_num((np.clip(rows.values, *bounds) - bounds.mean(axis=0)) / extent)
