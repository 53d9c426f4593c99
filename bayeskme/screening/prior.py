"""A group's statistic: its Bayes factor under a mixture of priors, learnt from other groups.

Four broad families expect a change in the kernel's features, in the whitened columns, in the plain
ones, or in one column. Up to four more expect it along the few directions in which the other groups
vary beyond their noise. The other groups also set the mixture's weights. Neither they nor the
directions depend on which of the permuted rows are the group's own, so the p-value stays exact.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bayeskme.evidence.mixture import Prior, log_average, mixture_weights, prior_ratios, spikes
from bayeskme.evidence.views import Block
from bayeskme.screening.features import BROAD

FOLDS = 5
SIGNALS_OF_A_COLUMN = (6.0, 12.0, 24.0)

_SIGNALS = (2.0, 4.0, 8.0)
# A learnt variance is an average over changed and unchanged groups, so a changed one has more.
_MULTIPLES_OF_LEARNT = np.array([1.0, 3.0, 9.0])
_LARGEST_LEARNT_RATIO = 30.0
# A faint change stands out sooner among fewer directions, so the leading ones are searched apart.
_LEADING_DIRECTIONS, _LEADING_PLAIN = 24, 4
_FEWEST_DONORS = 6
# How many groups the first, equal weights are worth.
_PRIOR_CHANGED, _PRIOR_UNCHANGED = 2.0, 8.0


class Mixture(NamedTuple):
    """The views of `prior` are some `families`, and then the single columns, which are one more.

    Learnt families lie along `axes`, (R, q), whose coordinates follow the R features. `weights` has
    an entry for each signal of each family, and sums to one.
    """

    prior: Prior
    axes: np.ndarray
    families: int
    weights: np.ndarray

    @classmethod
    def of(
        cls, spaces: Block, broad: list[np.ndarray], learnt: list[tuple[np.ndarray, np.ndarray]]
    ) -> "Mixture":
        """From the ratios of each of the spaces' views, and the learnt axes with their ratios."""
        axes = np.hstack([np.empty((spaces.width, 0)), *(own for own, _ in learnt)])
        ends = spaces.width + np.cumsum([0] + [own.shape[1] for own, _ in learnt])
        along = [np.arange(start, end) for start, end in zip(ends, ends[1:], strict=False)]
        directions = [*spaces.directions[:BROAD], *along, *spaces.directions[BROAD:]]
        ratios = [*broad[:BROAD], *(own for _, own in learnt), *broad[BROAD:]]
        prior = Prior.with_ratios(directions, ratios, ends[-1]).astype(np.float32)
        count = (BROAD + len(learnt) + (len(broad) > BROAD)) * len(_SIGNALS)
        return cls(prior, axes.astype(np.float32), BROAD + len(learnt), np.full(count, 1 / count))

    def components(self, z: np.ndarray) -> np.ndarray:
        """From contrasts, (T, R), to log Bayes factors, (signals × families, T)."""
        squares = np.vstack([z.T, self.axes.T @ z.T])
        found = self.prior.by_signal(np.square(squares, out=squares))
        if found.shape[1] > self.families:
            found[:, self.families] = log_average(found[:, self.families :].swapaxes(0, 1))
        return found[:, : self.families + 1].reshape(len(self.weights), len(z))

    def log_factor(self, z: np.ndarray) -> np.ndarray:
        """The statistic, (T,)."""
        return log_average(self.components(z), self.weights)


def learn_mixtures(
    spaces: Block, means: np.ndarray, sizes: np.ndarray, folds: np.ndarray
) -> list[Mixture]:
    """For each fold, a mixture from the other folds' groups, which have these mean features."""
    broad = [
        prior_ratios(own, _SIGNALS if view < BROAD else SIGNALS_OF_A_COLUMN)
        if len(own)
        else np.empty((3, 0))
        for view, own in enumerate(spaces.variances)
    ]
    others = (folds != fold for fold in range(FOLDS))
    return [_learn(spaces, broad, means[own], sizes[own], folds[own]) for own in others]


def chance_of_change(statistics: np.ndarray, pvalues: np.ndarray) -> np.ndarray:
    """Each group's posterior probability of a change, with the share of changed groups fitted.

    One odd row can give a small group a huge statistic, so the odds are held to 1/(−e·p·log p),
    the most that any density a·p^(a − 1) makes of its p-value (Sellke, Bayarri and Berger 2001).
    """
    capped = np.minimum(pvalues, 1 / math.e)
    log_factors = np.minimum(statistics, -np.log(-math.e * capped * np.log(capped)))
    both = np.array([np.zeros(len(log_factors)), log_factors])
    unchanged, changed = mixture_weights(both, np.array([_PRIOR_UNCHANGED, _PRIOR_CHANGED]))
    return expit(np.maximum(log_factors, -300) + np.log(changed / unchanged))


def _learnt(space: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    found, signals = spikes(z[:, space])
    axes = np.zeros((z.shape[1], len(signals)))
    axes[space] = found
    return axes, np.outer(_MULTIPLES_OF_LEARNT, np.minimum(signals, _LARGEST_LEARNT_RATIO))


def _learn(
    spaces: Block, broad: list[np.ndarray], means: np.ndarray, sizes: np.ndarray, folds: np.ndarray
) -> Mixture:
    if len(sizes) < _FEWEST_DONORS:
        return Mixture.of(spaces, broad, [])
    # Centred on their own mean, since the control's rows are among those that are permuted.
    z = np.sqrt(sizes)[:, None] * (means - sizes @ means / sizes.sum())
    kernel, even, plain = spaces.directions[:BROAD]
    searched = [kernel, even, plain[:_LEADING_PLAIN]]
    if len(kernel) > _LEADING_DIRECTIONS:
        searched.append(kernel[:_LEADING_DIRECTIONS])
    found = [(space, own) for space in searched if (own := _learnt(space, z))[1].size]
    mixture = Mixture.of(spaces, broad, [own for _, own in found])
    # Directions flatter the groups that they came from, so each fold is scored on the others'.
    log_factors = np.zeros((1 + len(mixture.weights), len(z)))
    for fold in np.unique(folds):
        held_out = folds == fold
        relearnt = Mixture.of(spaces, broad, [_learnt(space, z[~held_out]) for space, _ in found])
        log_factors[1:, held_out] = relearnt.components(z[held_out])
    pseudo_counts = np.append(_PRIOR_UNCHANGED, _PRIOR_CHANGED * mixture.weights)
    weights = mixture_weights(log_factors, pseudo_counts)[1:]
    return mixture._replace(weights=weights / weights.sum())
