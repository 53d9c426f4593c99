"""Weights under which one sample's covariates follow another population's, and their limits.

The log of the density ratio gets a Gaussian-measure prior in the eigenbasis of the covariates'
kernel. Its posterior mode is an exponential tilt whose slack is the noise over the prior's scale,
so a direction is balanced as far as its imbalance stands out from the noise. Without slack this
is the entropy balancing of Hainmueller (2012).
"""

from typing import NamedTuple

import numpy as np

from bayeskme.bands.likelihood import log_bayes_factor_terms
from bayeskme.compute.limits import check_features
from bayeskme.compute.linalg import positive_eigenpairs
from bayeskme.data.sample import Name, Sample
from bayeskme.data.splits import shuffled_order
from bayeskme.data.weights import effective_size
from bayeskme.evidence.covariates import Covariates
from bayeskme.evidence.design import chunks, summing
from bayeskme.evidence.mixture import evidence_shares
from bayeskme.evidence.views import PILOT_ROWS
from bayeskme.operators.tilting import tilt
from bayeskme.shift.cross_fitting import CrossFit

_MOST_DIRECTIONS = 192
_SLACKS = 10 ** np.arange(-6, 2.1, 0.25)  # relative to the largest eigenvalue
_LEANING = 3.0
_LEADING = 16  # directions, in which the noise is measured


def principal_features(
    rows: Sample, argument: str, seed: int, predicted: np.ndarray | None = None
) -> np.ndarray:
    """The rows on the leading axes of the kernel that `given=` uses, (N, r), centred.

    Columns count by their relevance to any values that are to be `predicted`, (N, q).
    """
    check_features(len(rows), _MOST_DIRECTIONS, argument)
    picked = shuffled_order(rows, seed)[:PILOT_ROWS]
    predicting = None if predicted is None else (picked, predicted[picked])
    covariates = Covariates.of(rows, argument, seed, resolution=len(picked), predicting=predicting)
    if covariates is None:
        return np.zeros((len(rows), 0))
    pilot = covariates.features(picked)
    width, variances = pilot.shape[1], pilot.var(axis=0).astype(np.float32)
    # The faintest features add nothing to the leading axes but the time to find them.
    used = np.argsort(-variances, kind="stable")[: 2 * _MOST_DIRECTIONS]
    centre = pilot[:, used].mean(axis=0)
    pilot = (pilot[:, used] - centre) / np.sqrt(len(pilot))
    axes = positive_eigenpairs(pilot.T @ pilot, floor=1e-9)[1][:, :_MOST_DIRECTIONS]
    found = np.empty((len(rows), axes.shape[1]))
    for some in chunks(len(rows), width):
        found[some] = (covariates.features(some)[:, used] - centre) @ axes
    return found


def balancing_weights(
    features: np.ndarray, own: np.ndarray, target: np.ndarray, unit: np.ndarray, tightness: float
) -> np.ndarray:
    """Weights on the rows that have `own` weight, whose mean features are near the `target`'s.

    All three are (N,) and sum to one. The slack is the posterior's, over the `tightness`.
    """
    contrast, variances = target - own, np.einsum("ij,ij->j", features, features) / len(own)
    of_units = summing(unit, contrast) @ features[:, :_LEADING]
    if not of_units.any():
        return own
    noise = np.sum(of_units**2) / variances[:_LEADING].sum()
    slacks = _SLACKS * variances.max()
    slopes, intercepts = log_bayes_factor_terms(variances / slacks[:, None])
    evidence = slopes @ ((contrast @ features) ** 2 / (noise * variances)) + intercepts.sum(axis=1)
    slack = np.exp(evidence_shares(evidence) @ np.log(slacks)) / tightness
    weights, used = np.zeros(len(own)), own > 0
    weights[used] = tilt(own[used], features[used], target @ features, slack, 1e-8)
    return weights


def separating_scores(
    features: np.ndarray, first: np.ndarray, second: np.ndarray, fold: np.ndarray
) -> np.ndarray:
    """A held-out score for each row, which is higher where the `second` sample has its weight."""
    both = (first + second) / 2
    fit, labels = CrossFit.of(features, both, fold), 1.0 * (second > 0)[:, None]
    return fit.predicted(labels, fit.tuned(labels, effective_size(both)))[:, 0]


class Outside(NamedTuple):
    """The target's `rows` that lie beyond the source, their `share` less what chance would give,
    and the `columns` in which they do, worst first."""

    rows: np.ndarray
    share: float
    columns: tuple[Name, ...]

    @classmethod
    def of(
        cls, rows: Sample, scores: np.ndarray, is_source: np.ndarray, target: np.ndarray, units: int
    ) -> "Outside":
        """A row is beyond if it passes all of the source's in a column or in its score, or has a
        label or a gap that none of them has."""
        found, size = [], is_source.sum()
        # Past the largest of n units lies an exponential share of their population, with mean 1/n,
        # and more of a population that leans that way.
        chance = _LEANING * (1 + np.log(len(rows.columns) + 1)) / units
        for column, values in zip([*rows.columns, None], [*rows.values.T, scores], strict=True):
            own, unseen = values[is_source], 0.0
            if column is None:
                is_beyond = values > own.max()
            elif column.is_numeric:
                known = own[~np.isnan(own)]
                is_beyond = (values < known.min(initial=np.inf)) | (
                    values > known.max(initial=-np.inf)
                )
                is_beyond |= np.isnan(values) & (len(known) == size)
            else:
                codes, counts = np.unique(own, return_counts=True)
                # Labels seen once say how many more there are to see (Good 1953).
                is_beyond, unseen = ~np.isin(values, codes), np.sum(counts == 1) / size
            if (beyond := target @ is_beyond - unseen) > chance:
                allowed = chance**2 / beyond
                found.append((beyond - allowed, allowed + unseen, is_beyond, column))
        if not found:
            return cls(np.zeros(len(rows), dtype=bool), 0.0, ())
        found.sort(key=lambda each: -each[0])
        excesses, allowances, marks, columns = zip(*found, strict=True)
        is_beyond = np.any(marks, axis=0)
        share = max(target @ is_beyond - sum(allowances), excesses[0])
        named = [
            column.name
            for column, excess in zip(columns, excesses, strict=True)
            if column is not None and excess > share / 4
        ]
        return cls(is_beyond, float(share), tuple(named))

    def in_words(self) -> str:
        names = ", ".join(map(repr, self.columns[:6]))
        return f"in the column(s) {names}" if names else "in how the columns go together"
