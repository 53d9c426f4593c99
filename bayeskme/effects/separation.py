"""How well the witness tells rows apart that it has not seen: the area under its ROC curve."""

import numpy as np

from bayeskme.effects.centring import Centring
from bayeskme.effects.measures import Dependence, Measure
from bayeskme.effects.sampling import Sampling
from bayeskme.gram.matrices import TiledGram

_MOST_ROWS = 1200
_PARTS = 5
_TIE = 1e-10  # relative to the largest score

Scored = tuple[np.ndarray, np.ndarray]  # Scores, and their weights.


def held_out_auc(measure: Measure, gram: TiledGram) -> float | None:
    """Each fifth of the units is scored by the witness of the rest. `None` if they are too few."""
    ((index, sampling),) = measure.sampling.subsamples(_MOST_ROWS // measure.sampling.sides)
    measure, matrix = measure.among(index, sampling), gram.take(index).centred().matrix()
    other = measure.other.centred().matrix() if isinstance(measure, Dependence) else None
    fold = measure.noisy().fold
    assert fold is not None
    areas, sizes = [], []
    for part in np.unique(fold % _PARTS):
        test, train = np.flatnonzero(fold % _PARTS == part), np.flatnonzero(fold % _PARTS != part)
        if any(len(np.unique(sampling.side[rows])) < sampling.sides for rows in (test, train)):
            continue
        if other is None:
            high, low = _score_samples(matrix, sampling, train, test)
        else:
            high, low = _score_pairs((matrix, other), sampling, train, test)
        if high[1].any() and low[1].any():
            areas.append(_area(high, low))
            sizes.append(len(test))
    return float(np.average(areas, weights=sizes)) if areas else None


def _score_samples(
    matrix: np.ndarray, sampling: Sampling, train: np.ndarray, test: np.ndarray
) -> tuple[Scored, Scored]:
    """The witness at X's held-out rows, and at Y's."""
    coefficients = sampling.take(train).shares * (1 - 2 * sampling.side[train])
    scores, weights = matrix[np.ix_(test, train)] @ coefficients, sampling.take(test).shares
    in_x = sampling.side[test] == 0
    return (scores[in_x], weights[in_x]), (scores[~in_x], weights[~in_x])


def _score_pairs(
    matrices: tuple[np.ndarray, np.ndarray], sampling: Sampling, train: np.ndarray, test: np.ndarray
) -> tuple[Scored, Scored]:
    """The witness at held-out pairs, and at their rows paired otherwise within a stratum."""
    seen, unseen = sampling.take(train), sampling.take(test)
    centring, shares = Centring(seen.stratum, seen.within_cell), seen.shares
    first, second = (
        centring.centred(k[np.ix_(train, test)] - (k[np.ix_(train, train)] @ shares)[:, None])
        for k in matrices
    )
    scores = (first.T * shares) @ second
    partners = (unseen.stratum[:, None] == unseen.stratum) * unseen.within_cell
    np.fill_diagonal(partners, 0)
    partners *= (unseen.shares / np.maximum(partners.sum(axis=1), np.finfo(float).tiny))[:, None]
    return (scores.diagonal(), unseen.shares), (scores.ravel(), partners.ravel())


def _area(high: Scored, low: Scored) -> float:
    """The chance that a score from `high` exceeds one from `low`, with ties counting a half."""
    (scores, weights), order = high, np.argsort(low[0])
    lows, below = low[0][order], np.append(0, np.cumsum(low[1][order])) / low[1].sum()
    tie = _TIE * max(np.abs(scores).max(), np.abs(lows).max())
    beaten = below[np.searchsorted(lows, scores - tie, side="left")]
    reached = below[np.searchsorted(lows, scores + tie, side="right")]
    return float(np.average((beaten + reached) / 2, weights=weights))
