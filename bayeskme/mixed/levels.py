"""The effects of the finest random term's levels, where one normal prior and one noise fall short.

A level's offset is its rows' mean less all other effects. The linear predictor keeps the share
k = ns/(ns + 1) of it. Three things change that, and none does under the normal model:

- Levels differ in their noise, so each gets its own, moderated as in Smyth (2004).
- Levels come in kinds, so each moves toward those that it cannot be told from (Marienwald,
  Fermanian and Blanchard 2021), as far as the linear predictor has not done so already.
- A level may be unlike all others, so its estimate never strays far from its own mean, as with
  Efron and Morris's (1972) limited translation.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, polygamma

from bayeskme.data.record import Record

_MOST_PEERS = 512
_PEER_WIDTH, _PEER_WEIGHT = 2.6, 0.8  # The width is a variance, over that of noise.
_HEAVY_TAILS = 3.0  # A variance of real rows varies this much more than one of normal rows.
_POOLED_ROWS = 2.0  # The pooled variance counts as so many of a level's rows.
_FARTHEST = 12.0  # a squared distance, in deviations of that of noise


class Offsets(NamedTuple):
    """Some levels' `means`, (L, R), effective `sizes`, and variances `within`, (L, bands)."""

    means: np.ndarray
    sizes: np.ndarray
    within: np.ndarray

    def take(self, levels: np.ndarray) -> "Offsets":
        return Offsets(*(part[levels] for part in self))


class Effects(NamedTuple):
    """The `means`, (L, R), their `variances` and a row's `noise`, both over the pooled noise.

    `unlike` is the share of its own mean that a level keeps for being far from the rest.
    """

    means: np.ndarray
    variances: np.ndarray
    noise: np.ndarray
    unlike: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Levels(Record):
    """The levels' `columns` in the design, and their `offsets`.

    Each feature has the term's ratio in `ratios`, a row's variance in `noise`, its squared length
    in `lengths`, and its shares of the bands in `loadings`. Each band has its `dof`. The first
    features tell the levels apart, and `slopes` has the linear part of their move toward peers.
    """

    columns: np.ndarray
    offsets: Offsets
    ratios: np.ndarray
    noise: np.ndarray
    lengths: np.ndarray
    loadings: np.ndarray
    dof: np.ndarray
    slopes: np.ndarray

    def with_slopes(self, count: int) -> "Levels":
        """Fitted on the peers, for so many leading features."""
        unfitted, peers = replace(self, slopes=np.zeros(count)), self._peers
        own = self.offsets.take(peers)
        linear = _kept(own.sizes[:, None] * self.ratios) * own.means
        moves = (unfitted._among_peers(own, peers) - linear)[:, :count]
        squares = np.sum(linear[:, :count] ** 2, axis=0) + 1e-300
        return replace(self, slopes=np.sum(moves * linear[:, :count], axis=0) / squares)

    def effects(self, own: Offsets, numbers: np.ndarray) -> Effects:
        """Of levels with these `numbers`, which are −1 for new ones."""
        sizes, noise = own.sizes[:, None], self._noise(own) @ self.loadings.T
        linear = _kept(sizes * self.ratios) * own.means
        moves = self._among_peers(own, numbers) - linear
        moves[:, : len(self.slopes)] -= self.slopes * linear[:, : len(self.slopes)]
        kept = _kept(sizes * self.ratios / noise)
        parts = self.noise * self.lengths / (self.noise @ self.lengths + 1e-300)
        # Kinds show in how the features go together, which one feature alone cannot do.
        dof = 1 / max(parts @ parts, 1e-3)
        means = kept * own.means + _PEER_WEIGHT * (1 - 1 / dof) * moves

        lead, left = slice(len(self.slopes)), own.means - means
        clear = _FARTHEST * np.maximum(noise, 1) * self.noise / sizes / (left**2 + 1e-300)
        means[:, lead] += (np.maximum(1 - clear, 0) * left)[:, lead]

        pooled = self._pooled
        seen = ((sizes - 1) * own.within / pooled + _POOLED_ROWS) / (sizes - 1 + _POOLED_ROWS)
        by_chance = seen @ (self.loadings.T @ (self.noise * self.lengths)) / own.sizes
        distance = (own.means - means) ** 2 @ self.lengths
        unlike = np.maximum(
            1 - (1 + _FARTHEST / np.sqrt(dof)) * by_chance / (distance + 1e-300), 0
        )[:, None]
        variances = (kept + unlike * (1 - kept)) * noise / sizes
        return Effects(means + unlike * (own.means - means), variances, noise, unlike[:, 0])

    @property
    def _peers(self) -> np.ndarray:
        """Evenly spread along the first feature, and so whatever their labels."""
        order = np.argsort(self.offsets.means[:, :1].sum(axis=1), kind="stable")
        return order[np.linspace(0, len(order) - 1, min(len(order), _MOST_PEERS)).astype(int)]

    @property
    def _pooled(self) -> np.ndarray:
        spare = self.offsets.sizes - 1
        return spare @ self.offsets.within / max(spare.sum(), 1e-9) + 1e-150

    def _among_peers(self, own: Offsets, numbers: np.ndarray) -> np.ndarray:
        """The linear predictor from each level's rows together with its look-alikes'."""
        peers, count, sizes = self.offsets.take(self._peers), len(self.slopes), own.sizes[:, None]
        # A feature counts in the distance as far as it holds signal.
        scale = np.sqrt(_kept(np.median(peers.sizes) * self.ratios) / self.noise)[:count]
        ours, theirs = own.means[:, :count] * scale, peers.means[:, :count] * scale
        squares = np.sum(ours**2, axis=1)[:, None] + np.sum(theirs**2, axis=1) - 2 * ours @ theirs.T
        alike = np.exp(-np.clip(squares / (_PEER_WIDTH * (1 / sizes + 1 / peers.sizes)), 0, 300))
        alike *= numbers[:, None] != self._peers
        total = sizes + alike @ peers.sizes[:, None]
        effective = total**2 / (sizes + alike**2 @ peers.sizes[:, None])
        pooled = (sizes * own.means + (alike * peers.sizes) @ peers.means) / total
        return _kept(effective * self.ratios) * pooled

    def _noise(self, own: Offsets) -> np.ndarray:
        """Each level's variance over the pooled one, in each band."""

        def doubt(levels: Offsets) -> tuple[np.ndarray, np.ndarray]:
            """The bias and the variance of the logarithm of a sample variance."""
            half = np.maximum(levels.sizes[:, None] - 1, 1e-3) * self.dof / 2
            return digamma(half) - np.log(half), _HEAVY_TAILS * polygamma(1, half)

        bias, errors = doubt(self.offsets)
        logs = np.log(self.offsets.within / self._pooled + 1e-3) - bias
        weights = (1 / errors) / np.sum(1 / errors, axis=0)
        squares = (logs - np.sum(weights * logs, axis=0)) ** 2
        between = np.maximum(np.sum(weights * (squares - errors), axis=0), 0)
        trust = between / (between + doubt(own)[1])
        return 1 + trust * (own.within / self._pooled - 1)


def _kept(signal: np.ndarray) -> np.ndarray:
    return signal / (1 + signal)
