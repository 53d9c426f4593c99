"""How the columns go together, as functions of their normal scores, categories and gaps."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy

from bayeskme.compute.linalg import principal_axes
from bayeskme.data.record import Record
from bayeskme.data.sample import Sample
from bayeskme.evidence.margins import (
    GAP,
    GRID,
    Margins,
    gaussian_table,
    nearest_cells,
    principal_table,
)
from bayeskme.gram.matrices import HeldGram
from bayeskme.gram.pca import principal_components

RIDGE = 0.02  # It is added to the correlations' eigenvalues before they are inverted.

_MOST_COORDINATES = 256
_MOST_PAIRS = 512
_SMALLEST_SPREAD = 0.05  # Tied rows can lie at the very centre, where the logarithm has no value.
_MOST_AXES = 64
_KERNEL_DIRECTIONS = 48
# A fainter direction is a bump around a landmark or two, and its tails would drown the others.
_LEAST_KERNEL_VARIANCE = 0.05


def coordinates_of(cells: np.ndarray, sources: np.ndarray, tables: np.ndarray) -> np.ndarray:
    """(q, n). Coordinate i is the entry of `tables[i]` at the cell of the column `sources[i]`."""
    return np.array([table[cells[j]] for j, table in zip(sources, tables, strict=True)])


def log_spread(scores: np.ndarray) -> np.ndarray:
    """How far each row lies from the centre, from its scores, (q, n)."""
    return np.log(np.mean(scores**2, axis=0) + _SMALLEST_SPREAD)


@cache
def normal_table() -> tuple[np.ndarray, np.ndarray]:
    """The Gaussian kernel's directions for a standard normal variable, and their variances."""
    return principal_table(gaussian_table(), scipy.special.softmax(-(GRID**2) / 2))


@dataclass(frozen=True, eq=False, repr=False)
class Relations(Record):
    """Each column given the others, the spread of all, and products of two.

    `sources` and `tables` give coordinates of mean zero and variance one, of which the first
    `scores` are normal scores. Row i of `loadings` gives score i's residual on all the others.
    `spread` is the mean and deviation of `log_spread`, or empty if there is no such view. Each row
    of `pairs` holds two coordinates whose product is a feature.
    """

    sources: np.ndarray
    tables: np.ndarray
    scores: int
    loadings: np.ndarray
    spread: np.ndarray
    pairs: np.ndarray

    @classmethod
    def of(cls, margins: Margins, pilot: Sample) -> "Relations | None":
        """From some of the rows. A table of one column, or of hundreds, has none."""
        if len(pilot.columns) > _MOST_COORDINATES:
            return None
        cells = margins.cells(pilot.values)
        sources, tables, scores = _standard_coordinates(margins, cells)
        if len(set(sources.tolist())) < 2 or len(sources) > _MOST_COORDINATES:
            return None
        coordinates = coordinates_of(cells, sources, tables)
        count, rows = coordinates.shape
        correlations = coordinates @ coordinates.T / rows
        # With few rows for each coordinate, a residual is mostly the noise of its own fit.
        whitened = scores if 2 * count <= rows else 0
        loadings = np.linalg.inv(correlations + RIDGE * np.eye(count))[:whitened]
        loadings /= (loadings @ coordinates).std(axis=1, keepdims=True)
        spread = np.empty(0)
        if scores > 1 and np.ptp(logs := log_spread(coordinates[:scores])) > _SMALLEST_SPREAD:
            spread = np.array([logs.mean(), logs.std()])
        return cls(sources, tables, scores, loadings, spread, _pairs(sources, correlations))

    def features(self, margins: Margins, rows: Sample) -> np.ndarray:
        """The directions of each residual and of the spread, and then the products."""
        coordinates = coordinates_of(margins.cells(rows.values), self.sources, self.tables)
        curved = self.loadings @ coordinates
        if self.spread.size:
            mean, deviation = self.spread
            curved = np.vstack(
                [curved, (log_spread(coordinates[: self.scores]) - mean) / deviation]
            )
        directions = normal_table()[0].take(nearest_cells(curved).T, axis=0).reshape(len(rows), -1)
        products = coordinates[self.pairs[:, 0]] * coordinates[self.pairs[:, 1]]
        return np.hstack([directions, products.T])


def _standard_coordinates(
    margins: Margins, cells: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """The sources and tables of the coordinates that vary, and how many of them are scores."""
    indicator = np.eye(len(GRID) + 1)
    candidates = [(j, np.append(GRID, np.nan)) for j in np.flatnonzero(margins.buckets == 0)]
    numeric = len(candidates)
    for j in np.flatnonzero(margins.buckets):
        counts = np.bincount(cells[j, cells[j] != GAP])
        # The last category is what the others leave.
        count = min(3, max(0, np.count_nonzero(counts) - 1))
        candidates += [(j, indicator[cell]) for cell in np.argsort(-counts, kind="stable")[:count]]
    candidates += [(j, indicator[GAP]) for j in np.flatnonzero(margins.has_gaps)]
    sources, tables, scores = [], [], 0
    for number, (j, table) in enumerate(candidates):
        values = table[cells[j]]
        present = values[~np.isnan(values)]
        if present.size and np.ptp(present):
            # A gap stands at the mean score.
            centred = np.nan_to_num(table - present.mean())
            sources.append(j)
            tables.append(centred / centred[cells[j]].std())
            scores += number < numeric
    return np.array(sources, dtype=int), np.array(tables), scores


def _pairs(sources: np.ndarray, correlations: np.ndarray) -> np.ndarray:
    """Pairs of coordinates from different columns: all, or the most correlated of too many."""
    pairs = np.argwhere(sources[:, None] < sources)
    strengths = np.abs(correlations[pairs[:, 0], pairs[:, 1]]).round(12)
    return pairs[np.sort(np.argsort(-strengths, kind="stable")[:_MOST_PAIRS])]


@dataclass(frozen=True, eq=False, repr=False)
class Whitened(Record):
    """A row's whitened levels, their length, and a Gaussian kernel's directions on them.

    The levels are the margins' features at `places`. This holds no row's values or labels, and
    needs no compiled kernel, so it suits a stream.
    """

    places: np.ndarray
    centre: np.ndarray
    whitening: np.ndarray
    axis_variances: np.ndarray
    landmarks: np.ndarray
    loadings: np.ndarray
    kernel_centre: np.ndarray
    kernel_variances: np.ndarray

    @classmethod
    def of(cls, margins: Margins, pilot: Sample, landmarks: int) -> "Whitened | None":
        """From shuffled rows, of which the first are `landmarks`. One column has none."""
        levels = margins.features(pilot)[:, margins.leading]
        if len(pilot.columns) == 1 or not np.ptp(levels, axis=0).any():
            return None
        centre = levels.mean(axis=0)
        variances, axes = principal_axes((levels - centre).T / np.sqrt(len(levels)))
        variances, axes = variances[:_MOST_AXES], axes[:, :_MOST_AXES]
        whitening = axes / np.sqrt(variances + RIDGE * variances.mean())
        points = (levels[:landmarks] - centre) @ whitening
        components = principal_components(HeldGram(_similarities(points, points)))
        components = components.leading(_KERNEL_DIRECTIONS).above(_LEAST_KERNEL_VARIANCE)
        loadings = components.functions / np.sqrt(components.values)
        of_kernel = points, loadings, components.means @ loadings, components.values
        return cls(margins.leading, centre, whitening, variances, *of_kernel)

    def features(self, of_margins: np.ndarray) -> np.ndarray:
        whitened = (of_margins[:, self.places] - self.centre) @ self.whitening
        curved = _similarities(whitened, self.landmarks) @ self.loadings - self.kernel_centre
        length = np.sqrt((whitened * whitened).sum(axis=1, keepdims=True))
        return np.hstack([pulled_in(whitened), length, pulled_in(curved)])


def pulled_in(standardised: np.ndarray, largest: float = 1.0) -> np.ndarray:
    """The rows, each with a mean square of at most `largest`.

    A row that is far out along many directions at once is one event, and must count as one.
    """
    squares = (standardised * standardised).sum(axis=1, keepdims=True)
    return standardised / np.sqrt(np.maximum(1, squares / (largest * standardised.shape[1] or 1)))


def _similarities(whitened: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """A Gaussian kernel whose bandwidth is the typical length of a whitened row."""
    squares = scipy.spatial.distance.cdist(whitened, landmarks, "sqeuclidean")
    return np.exp(-np.minimum(squares / (2 * landmarks.shape[1]), 100))
