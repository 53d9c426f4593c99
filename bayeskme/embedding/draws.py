"""The one distribution behind a posterior's draws, intervals and ball.

With m the estimate, a draw of the embedding is

    m + t·δ + u·h,

and both added terms have mean zero. δ is a deviation from the posterior's `spread`, and t is a
Student scale, since that spread was estimated from few rows.

u·h is the error in the embedding's *height* over its support. The truth μ is high wherever new rows
fall, so at a new row the estimate falls short by ⟨μ − m, μ⟩ on average, and the posterior mean of
that is the risk E‖μ − m‖². δ shows little of it: it is made of the features of rows that were seen
or drawn, and under a narrow kernel those vanish at a new one. So h is a function that is broad over
the support, and u is a skewed variable. Its deviation there is the risk, and more if the model
understates it, as the shortfall at held-out rows shows.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from bayeskme.data.sample import Sample
from bayeskme.embedding.spread import Deviations

# `benchmarks/risk.py ablation` shows the worth of these.
SHORTFALL_WEIGHT = 2.0
"""At a typical row, the variance of u·h is risk² + (this × the shortfall at held-out rows)²."""

HEIGHT_SHAPE = 0.23
"""u is a centred Gamma variable of this shape: the truth can be far higher, but not far lower."""

MOST_HEIGHT_VARIANCE = 10.0
"""A limit on E‖u·h‖² over the risk. Among many columns, a broad function has a huge norm."""

_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, which mixes bits well


class Height(NamedTuple):
    """The `coefficients` of h times u's deviation, and the `spread_scale` that is left for δ."""

    coefficients: np.ndarray
    spread_scale: float = 1.0

    @classmethod
    def of(
        cls,
        shape: np.ndarray,
        mean: float,
        squared_norm: float,
        risk: float,
        shortfall: float,
        least_spread: float,
    ) -> "Height":
        """For the function with the coefficients `shape`, and this `mean` over the rows."""
        if not (mean > 0 and squared_norm > 0):
            return cls(np.zeros(len(shape)))
        most = np.sqrt(MOST_HEIGHT_VARIANCE * risk) / np.sqrt(squared_norm)
        deviation = np.hypot(risk, SHORTFALL_WEIGHT * max(shortfall, 0))
        size = deviation / max(mean, deviation / most)
        left = max(1 - MOST_HEIGHT_VARIANCE * (size / most) ** 2, least_spread)
        return cls(size * shape, float(np.sqrt(left)))


def whole_deviations(
    spread: Deviations, height: Height | None, tail_dof: float, generator: np.random.Generator
) -> Deviations:
    """t·δ + u·h, from draws of δ."""
    frame, weights = spread
    count = weights.shape[1]
    if np.isfinite(tail_dof):
        weights = weights * np.sqrt(tail_dof / generator.chisquare(tail_dof, count))
    if height is None:
        return Deviations(frame, weights)
    skewed = (generator.gamma(HEIGHT_SHAPE, size=count) - HEIGHT_SHAPE) / np.sqrt(HEIGHT_SHAPE)
    both = [scipy.sparse.csr_array(frame), height.coefficients[:, None]]
    return Deviations(
        scipy.sparse.hstack(both, format="csr"), np.vstack([height.spread_scale * weights, skewed])
    )


def fingerprint(rows: Sample) -> int:
    """A number for these rows, whatever their order, so that other rows get other random draws."""
    cells = np.ascontiguousarray(rows.values + 0.0).view(np.uint64)
    return int(_mixed(_mixed(cells).sum(axis=1)).sum())


def _mixed(bits: np.ndarray) -> np.ndarray:
    return (bits ^ (bits >> np.uint64(32))) * _ODD_MULTIPLIER
