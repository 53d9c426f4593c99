"""A plain difference and its noise, as a few combinations of its atoms.

The independent units are dealt into folds. A fold's sum, less what its weight leads one to expect,
is one draw of the noise, so standard normal multiples of these residuals have the noise's
covariance. In survey sampling this is the method of random groups.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse

from bayeskme.effects.sampling import Sampling
from bayeskme.embedding.spread import Spread, frame_matrix
from bayeskme.evidence.design import numbered, ranks_within

_FOLDS = 256  # Their randomness adds one part in this many to the variance of an effect.
_FEWEST_FOLDS_EACH = 8
_MOST_STRATA = 32  # More than this are enough to serve as the units themselves.
# In effective units, by the number of sides. Each of two samples has a mean, which takes up one
# unit. Paired rows have two means.
FEWEST_UNITS = {2: 1.5, 1: 2.5}


class NoisyDifference(NamedTuple):
    """A plain difference of `rows` rows and its noise, as `directions` in a `Spread`'s frame.

    The first direction is the difference. Standard normal multiples of the others are the noise.
    `units` is the effective number of independent units behind the noisier sample, and `fold` has
    each row's fold.
    """

    group: np.ndarray
    loading: np.ndarray
    directions: np.ndarray
    rows: int
    units: float
    fold: np.ndarray | None = None

    @classmethod
    def of_samples(cls, sampling: Sampling) -> "NoisyDifference":
        """X's average less Y's, on the features of the pooled rows."""
        is_small = sampling.effective_units.min(axis=1) < FEWEST_UNITS[sampling.sides]
        signs = 1 - 2 * sampling.side
        return _by_folds(sampling, signs * sampling.shares, is_small, np.ones(sampling.strata))

    @classmethod
    def of_pairs(cls, sampling: Sampling) -> "NoisyDifference":
        """The covariance operator, on the products of features centred within their strata."""
        units = sampling.effective_units[:, 0]
        is_small = units < FEWEST_UNITS[sampling.sides]
        # Centring both variables has used up one more unit than the residuals allow for.
        widening = np.sqrt(np.abs(units - 1) / np.where(is_small, np.inf, units - 2))
        # A covariance within a few rows is too small. Restore each to the whole sample's scale.
        kept = 1 - sampling.by_cell(sampling.within_cell**2)[sampling.stratum, 0]
        restored = np.divide(sampling.shares, kept, out=np.zeros_like(kept), where=kept > 1e-12)
        return _by_folds(sampling, restored * kept_by_centring(sampling), is_small, widening)

    @property
    def frame(self) -> scipy.sparse.csr_array:
        return frame_matrix(self.group, self.loading)

    @property
    def coefficients(self) -> np.ndarray:
        """The plain difference, with one coefficient for each atom."""
        return self.frame @ self.directions[:, 0]

    def spread(self, factors: np.ndarray) -> Spread:
        """The posterior's (f − mean f)·difference + √(mean f)·noise, for draws of f, (T, 1)."""
        is_noise = np.arange(self.directions.shape[1]) > 0
        return replace(
            Spread.gaussian(self.directions, len(factors)),
            group=self.group,
            loading=self.loading,
            factors=factors,
            signal=1.0 * ~is_noise,
            fixed_scale=is_noise * np.sqrt(factors.mean()),
        )


def kept_by_centring(sampling: Sampling) -> float:
    """The share of a covariance that its plain estimate keeps: (n − 1)/n, if unweighted."""
    shares = sampling.shares
    return float(1 - shares @ shares)


def _by_folds(
    sampling: Sampling, plain: np.ndarray, is_small: np.ndarray, widening: np.ndarray
) -> NoisyDifference:
    """`is_small` marks the strata that cannot show their own noise, and `widening` scales the rest.

    A small stratum, such as a matched pair, is one unit, and is compared with the whole sample.
    """
    is_whole = (is_small | (sampling.strata > _MOST_STRATA))[sampling.stratum]
    unit = numbered(is_whole, np.where(is_whole, sampling.stratum, sampling.unit))
    if numbered(sampling.unit, sampling.stratum).max() > sampling.unit.max():
        # Strata of matched rows cut across the clusters, which remain what is independent.
        is_whole, unit = np.full(len(unit), True), sampling.unit
    stratum = np.where(is_whole, -1, sampling.stratum)
    fold = _deal(unit, stratum, sampling.side, sampling.order)

    # A piece is the rows of one fold on one side. Its peers are those whose mean it is held to.
    piece = numbered(fold, sampling.side)
    first = np.unique(piece, return_index=True)[1]
    side, own_stratum = sampling.side[first, None], stratum[first, None]
    peers = (side == side.T) & ((own_stratum == own_stratum.T) | (own_stratum.T < 0))
    mass, squares = np.bincount(piece, np.abs(plain)), np.bincount(piece, plain**2)
    share = mass / np.maximum(mass @ peers, np.finfo(float).tiny)
    residuals = np.eye(len(first)) - peers * share

    # A residual is smaller than the noise, since the mean has moved toward its piece.
    left = squares * (1 - 2 * share) + share**2 * (squares @ peers)
    scale = np.sqrt(np.divide(squares, left, out=np.zeros_like(left), where=left > 1e-12 * squares))
    scale *= np.where(is_whole[first], 1, widening[sampling.stratum[first]])
    noise = (residuals * scale) @ np.eye(fold.max() + 1)[fold[first]]
    directions = np.column_stack([np.ones(len(first)), noise])
    units = _fewest_units(sampling, unit)
    return NoisyDifference(piece, plain, directions, len(plain), units, fold)


def _deal(unit: np.ndarray, stratum: np.ndarray, side: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Each row's fold. A fold holds whole units of one stratum, which are on the same sides."""
    has_x, has_y = (np.bincount(unit, side == each) > 0 for each in (0, 1))
    first = order[np.sort(np.unique(unit[order], return_index=True)[1])]
    pool = numbered(stratum[first], has_x[unit[first]], has_y[unit[first]])
    folds_each = max(_FEWEST_FOLDS_EACH, _FOLDS // (pool.max() + 1))
    fold = np.empty(len(first), dtype=int)
    fold[unit[first]] = numbered(pool, ranks_within(pool) % folds_each)
    return fold[unit]


def _fewest_units(sampling: Sampling, unit: np.ndarray) -> float:
    shares = sampling.shares
    totals = (np.bincount(unit, shares * (sampling.side == s)) for s in range(sampling.sides))
    return min(1 / float(total @ total) if total.any() else 0.0 for total in totals)
