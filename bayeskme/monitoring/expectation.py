"""What a monitor expects of a row's features, from the time of its batch and its given columns.

It is one ridge regression for each feature, on waves of the seasons that the reference shows and on
the cells of the given columns. Stretches of the reference are held out in turn. They choose each
penalty, and their residuals are what the monitor learns to find ordinary.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from bayeskme.data.record import Record
from bayeskme.data.sample import Sample
from bayeskme.evidence.covariates import YEAR, harmonics
from bayeskme.evidence.design import chunks
from bayeskme.evidence.margins import Margins

CALENDAR = {"hour": 1.0, "weekday": 7.0, "month": YEAR}  # periods in days

_STRETCHES = 12
_PENALTIES = 10.0 ** np.arange(-1, 7)
_MOST_HARMONICS, _MOST_SEASONS = 6, 3
_CHANCE_OF_A_FALSE_SEASON = 0.001


@dataclass(frozen=True, eq=False, repr=False)
class Expectation(Record):
    """Each of the `periods` has so many `harmonics`. `margins` are those of the given columns.

    `slopes` is (regressors, features).
    """

    periods: np.ndarray
    harmonics: np.ndarray
    margins: Margins | None
    slopes: np.ndarray

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        order: np.ndarray,
        times: np.ndarray,
        given: Sample | None,
        periods: list[float],
        step: float,
    ) -> tuple["Expectation", np.ndarray]:
        """The fit, and the features less what it expects where it has not seen them.

        `order` has each row's place in the stream, and `step` is the usual time between batches.
        """
        counts = np.clip(np.array(periods) / step // 2, 1, _MOST_HARMONICS).astype(int)
        margins = None if given is None else Margins.of(given)
        model, mean = cls(np.array(periods), counts, margins, np.empty(0)), features.mean(axis=0)
        context = times[:, None] if given is None else np.column_stack([times, given.values])
        stretch = order * _STRETCHES // (order.max() + 1)
        members = [np.flatnonzero(stretch == each) for each in np.unique(stretch)]
        grams, sums = [], []
        for rows in members:
            parts = [(model.regressors(context[rows[i]]), rows[i]) for i in chunks(len(rows), 512)]
            grams.append(sum(x.T @ x for x, _ in parts))
            sums.append(sum(x.T @ (features[own] - mean) for x, own in parts))
        whole, total = np.sum(grams, axis=0), np.sum(sums, axis=0)
        held_out = [
            _ridge_path(whole - gram, total - own) for gram, own in zip(grams, sums, strict=True)
        ]
        errors = sum(
            np.sum(slopes * (gram @ slopes - 2 * own), axis=1)
            for slopes, gram, own in zip(held_out, grams, sums, strict=True)
        )
        best = np.argmin(errors, axis=0)[None, None]
        residuals = features.copy()
        for rows, path in zip(members, held_out, strict=True):
            for i in chunks(len(rows), 512):
                slopes = np.take_along_axis(path, best, axis=0)[0]
                residuals[rows[i]] -= model.regressors(context[rows[i]]) @ slopes
        slopes = np.take_along_axis(_ridge_path(whole, total), best, axis=0)[0]
        return replace(model, slopes=slopes), residuals

    def regressors(self, context: np.ndarray) -> np.ndarray:
        """From each row's time and given values, (n, 1 + k). The first is a constant."""
        waves = [
            harmonics(context[:, 0], *each)
            for each in zip(self.periods, self.harmonics, strict=True)
        ]
        # A weekend may matter more in summer.
        both = [a[:, :, None] * b[:, None, :4] / 2 for a, b in itertools.combinations(waves, 2)]
        parts = [np.ones(len(context)), *waves, *(each.reshape(len(context), -1) for each in both)]
        if (margins := self.margins) is not None:
            cells = margins.cells(context[:, 1:])
            for j, own in enumerate(cells):
                table = margins.table[:, margins.starts[j] : margins.starts[j + 1]]
                # Single cells follow what is not smooth, such as a weekend among numbered days.
                parts.append(np.hstack([table, 0.3 * np.eye(len(table))])[own])
        return np.column_stack(parts)

    def __call__(self, context: np.ndarray) -> np.ndarray:
        """What is expected beyond the reference's mean, (n, features)."""
        return self.regressors(context) @ self.slopes


def _ridge_path(gram: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """The slopes at each penalty, (penalties, regressors, features). The constant has none."""
    means = gram[0] / gram[0, 0]
    values, axes = np.linalg.eigh(gram - np.outer(gram[0], means))
    rotated = axes.T @ (sums - np.outer(means, sums[0]))
    slopes = axes @ (rotated / (values + _PENALTIES[:, None])[..., None])
    slopes[:, 0] += sums[0] / gram[0, 0] - means @ slopes
    return slopes


def seasons_of(
    means: np.ndarray, times: np.ndarray, step: float, *, are_dates: bool
) -> list[float]:
    """The periods along which some feature of the batches' `means` clearly rises and falls.

    Dates are tried along the calendar, and other times along any whole number of steps. A wave
    must stand out from what an autoregression of the rest would give at its frequency, as in the
    red-noise test of Gilman, Fuglister and Mitchell (1963).
    """
    span = np.ptp(times) + step
    if are_dates:
        candidates = [
            p
            for p in (1, 7, YEAR / 12, YEAR)
            if 2 * step <= p <= span * (1.01 if p == YEAR else 0.5)
        ]
    else:
        candidates = [
            p * step for p in (*range(2, 61), YEAR / 7, 168, YEAR) if 2 * p * step <= span
        ]
    clear = 2 * np.log(max(len(candidates) * means.shape[1], 1) / _CHANCE_OF_A_FALSE_SEASON)
    found: list[float] = []
    rest = means - means.mean(axis=0)
    while candidates and len(found) < _MOST_SEASONS and len(times) > 12:
        strengths = [_strength(rest, times, period, step) for period in candidates]
        if max(strengths) < clear:
            break
        found.append(candidates.pop(int(np.argmax(strengths))))
        count = int(np.clip(found[-1] / step // 2, 1, _MOST_HARMONICS))
        rest = rest - _fitted(harmonics(times, found[-1], count), rest)
    return sorted(found)


def _fitted(waves: np.ndarray, values: np.ndarray) -> np.ndarray:
    waves = waves - waves.mean(axis=0)
    return waves @ np.linalg.lstsq(waves, values, rcond=1e-6)[0]


def _strength(values: np.ndarray, times: np.ndarray, period: float, step: float) -> float:
    """About χ² with two degrees of freedom for any one feature, if there is no such wave."""
    wave = _fitted(harmonics(times, period, 1), values)
    rest, count = values - wave, len(values)
    variance = np.mean(rest**2, axis=0) + 1e-12
    link = np.clip(np.mean(rest[1:] * rest[:-1], axis=0) / variance, 0, 0.98)
    spectrum = (
        variance * (1 - link**2) / (1 - 2 * link * np.cos(2 * np.pi * step / period) + link**2)
    )
    return float((count - 4) * np.log1p(np.sum(wave**2, axis=0) / spectrum / count).max(initial=0))
