"""The kernel on the columns that are adjusted for, as features of their rows.

It is a sum of a linear part, smooth and rough functions of each column, a date's calendar, the
categories' interactions, and smooth functions of all together.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from bayeskme.compute.limits import MOST_RANK, check_features
from bayeskme.compute.linalg import principal_axes
from bayeskme.data.reading import read
from bayeskme.data.sample import Column, Name, Sample
from bayeskme.errors import InputError
from bayeskme.gram.nystrom import Nystrom
from bayeskme.kernels.radial import Gaussian

YEAR = 365.2425  # days

# Each part's share of the kernel. The joint one reads columns whose total variance is one.
_SMOOTH_SHARE, _ROUGH_SHARE, _INTERACTION_SHARE = 0.3, 0.03, 0.3
_JOINT_KERNEL = 0.3 * Gaussian(2**0.5) + 0.03 * Gaussian(2**-0.5) + 0.003 * Gaussian(8**-0.5)
_MOST_WAVES, _MOST_JOINT_LEVELS, _MOST_INTERACTIONS = 200, 32, 1024
MOST_DIRECTIONS_PER_ROW = 0.75
_MOST_RANKED = 512  # features, in judging the columns' relevance
_NEARLY_NORMAL = 0.97  # a correlation with the normal scores


class _Part(NamedTuple):
    """One given variable's features: `alone`, in interactions, and in the joint kernel."""

    alone: np.ndarray
    leading: np.ndarray
    coordinates: np.ndarray
    is_category: bool = False

    def weighted(self, weight: float) -> "_Part":
        root = np.sqrt(weight)
        scaled = self.alone * root, self.leading * min(root, 1), self.coordinates * root
        return _Part(*scaled, self.is_category)


class Covariates(NamedTuple):
    """The `parts` of each column, those that are `crossed`, which may include the strata, and the
    `points` on which the `joint` kernel is evaluated."""

    parts: list[_Part]
    crossed: list[_Part]
    points: Sample
    joint: Nystrom

    @classmethod
    def of(
        cls,
        given: Sample,
        argument: str,
        seed: int,
        *,
        stratum: np.ndarray | None = None,
        rank: int | None = None,
        resolution: int | None = None,
        predicting: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> "Covariates | None":
        """`None` if no column varies. The rough parts are as fine as `resolution` rows can show.

        With the numbers of some rows and values to be `predicting` there, (m, q), each column
        counts by its relevance to those.
        """
        parts = list(_parts(given, argument, resolution or len(given)))
        if not parts:
            return None
        if predicting is not None:
            for number, weight in enumerate(_relevance(parts, *predicting)):
                parts[number] = parts[number].weighted(weight)
        crossed = parts
        if stratum is not None and 1 < stratum.max() + 1 <= _MOST_JOINT_LEVELS:
            crossed = [*parts, _of_labels(stratum, "strata", argument)]
        coordinates = np.hstack([part.coordinates for part in crossed]) / np.sqrt(len(parts))
        points = read(coordinates[:, coordinates.any(axis=0)], argument)
        rank = rank or (128 if len(given) <= 1000 else 256)
        return cls(parts, crossed, points, Nystrom.from_rows(_JOINT_KERNEL, points, rank, seed))

    @property
    def width(self) -> int:
        """Without the interactions."""
        return self.joint.rank + sum(part.alone.shape[1] for part in self.parts)

    def features(self, rows: Any) -> np.ndarray:
        """Of the rows with these numbers."""
        additive = [part.alone[rows] for part in self.parts]
        found = np.hstack([*additive, *_interactions(self.crossed, rows)])
        found /= np.sqrt(len(self.parts))
        return np.hstack([self.joint.features(self.points.take(rows)), found])


def _relevance(parts: list[_Part], rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Weights with a mean of one, which grow with each part's share of an additive regression.

    Its prior variances come from MacKay's (1992) updates for automatic relevance determination.
    """
    part = np.repeat(np.arange(len(parts)), [each.alone.shape[1] for each in parts])
    features = np.hstack([each.alone[rows] for each in parts])
    spreads = features.var(axis=0).astype(np.float32)
    used = np.argsort(-spreads, kind="stable")[: min(_MOST_RANKED, np.sum(spreads > 1e-3))]
    features, part = features[:, used] - features[:, used].mean(axis=0), part[used]
    gram, products, total = features.T @ features, features.T @ values, np.sum(values**2)
    if not (len(used) and total):
        return np.ones(len(parts))
    penalties = np.full(len(parts), float(len(parts)))
    for _ in range(4):
        inverse = np.linalg.inv(gram + np.diag(penalties[part]))
        slopes = inverse @ products
        dof = np.bincount(part, 1 - inverse.diagonal() * penalties[part], len(parts))
        noise = np.sum((values - features @ slopes) ** 2) / max(len(rows) - dof.sum(), 1)
        squares = np.bincount(part, np.sum(slopes**2, axis=1), len(parts))
        penalties = np.clip(noise * dof / (squares + 1e-300), 1e-3, 1e8)
    own = np.sum(slopes * (gram * (part[:, None] == part) @ slopes), axis=1)
    shares = np.bincount(part, own, len(parts))
    # The root and the floor keep a column in play whose part is only in interactions.
    weights = np.sqrt(shares / (shares.mean() or 1) + 0.05)
    return weights / weights.mean()


def _parts(given: Sample, argument: str, resolution: int) -> Iterator[_Part]:
    varying = np.flatnonzero(given.varies)
    for j in varying:
        column, values = given.columns[j], given.values[:, j]
        if not column.is_numeric:
            yield _of_labels(values, column.name, argument)
            continue
        # The rough part resolves finer as rows are added, so that a jump's bias stays small.
        yield _of_numbers(values, int(min(_MOST_WAVES, 2 * np.sqrt(resolution) / len(varying))))
        if column.kind == "date":
            yield from _of_calendar(local_days(column, values), column.name, argument)


def local_days(column: Column, values: np.ndarray) -> np.ndarray:
    """Dates as days since 1970 on the clock of their own time zone."""
    if column.zone is None:
        return values / 86400
    local = pd.DatetimeIndex(replace(column, missing="keep").decode(values)).tz_localize(None)
    return np.asarray((local - pd.Timestamp(0)) / pd.Timedelta(days=1))


def harmonics(times: np.ndarray, period: float, count: int) -> np.ndarray:
    """Cosines and sines, (n, 2·count), whose amplitudes fall as 1/k."""
    numbers = np.repeat(np.arange(1, count + 1), 2)
    phases = 2 * np.pi * np.outer(times % period / period, numbers)
    return np.cos(phases - np.pi / 2 * (np.arange(2 * count) % 2)) / numbers


def _of_calendar(days: np.ndarray, name: Name, argument: str) -> Iterator[_Part]:
    """The weekday, the time of day and the time of year, where the dates go round them."""
    is_known = ~np.isnan(days)
    span, days = np.ptp(days[is_known]) if is_known.any() else 0, np.nan_to_num(days)
    if span > 7 and np.ptp(weekday := np.where(is_known, np.floor(days) % 7, 7)):
        yield _of_labels(weekday, name, argument)
    for period in (1, YEAR):
        waves = harmonics(days, period, 6) * is_known[:, None]
        if span > period and np.ptp(waves[is_known], axis=0).max() > 0.1:
            yield _Part(waves, waves[:, :2], waves[:, :2])


def _of_numbers(values: np.ndarray, waves: int) -> _Part:
    """Linear, smooth and rough functions of a column, which are zero at its gaps; and the gaps."""
    is_gap, tame = np.isnan(values)[:, None], gaussianised(values)
    series = gaussian_series(tame)
    variances, axes = leading_axes((series - series.mean(axis=0)) / np.sqrt(len(values)), 8)
    smooth = np.c_[tame, axes * np.sqrt(_SMOOTH_SHARE * variances * len(values))] * ~is_gap
    # Waves along the ranks, with amplitudes of 1/k, are a Brownian motion: it can follow a jump.
    places = (scipy.stats.rankdata(tame) - 0.5) / len(values)
    numbers = np.arange(1, min(waves + 1, len(np.unique(tame))))
    rough = np.sqrt(_ROUGH_SHARE) * np.cos(np.pi * np.outer(places, numbers)) / numbers
    alone = np.c_[smooth, rough * ~is_gap, is_gap]
    return _Part(alone, alone[:, : min(3, smooth.shape[1])], np.c_[tame, 2 * is_gap])


def _of_labels(codes: np.ndarray, name: Name, argument: str) -> _Part:
    count = len(np.unique(codes))
    if count > min(MOST_RANK, MOST_DIRECTIONS_PER_ROW * len(codes)):
        raise InputError(
            f"{argument}: column {name!r} has {count:,} different values in {len(codes):,} rows, "
            "which is too many to adjust for. Merge or drop the rare ones"
            + (
                ", or pass that column as strata= in place of given=."
                if argument == "given"
                else "."
            )
        )
    check_features(len(codes), count, argument)
    levels = indicators(codes, count)
    return _Part(levels, levels, levels[:, :_MOST_JOINT_LEVELS], is_category=True)


def _interactions(parts: list[_Part], rows: Any) -> Iterator[np.ndarray]:
    """Each category's own curve in every other column, the smallest sets first, while they fit."""
    pairs = [(a, b) for a, b in itertools.combinations(parts, 2) if a.is_category or b.is_category]
    room = _MOST_INTERACTIONS
    for a, b in sorted(pairs, key=lambda pair: pair[0].leading.shape[1] * pair[1].leading.shape[1]):
        if (room := room - a.leading.shape[1] * b.leading.shape[1]) >= 0:
            products = a.leading[rows][:, :, None] * b.leading[rows][:, None]
            yield np.sqrt(_INTERACTION_SHARE) * products.reshape(len(products), -1)


def gaussianised(values: np.ndarray) -> np.ndarray:
    """A column with mean zero and variance one: itself if nearly normal, or else its normal scores.

    Scores tame outliers and heavy tails. But they bend a straight relation, and make it rough, so
    they are used only where needed, and never rounded to a grid. Gaps become zero.
    """
    is_present = ~np.isnan(values)
    present, result = values[is_present], np.zeros(len(values))
    if len(present) and np.ptp(present):
        ranks = scipy.stats.rankdata(present) / (len(present) + 1)
        both = np.array([scipy.special.ndtri(ranks), (present - present.min()) / np.ptp(present)])
        scores, plain = (both - both.mean(axis=1, keepdims=True)) / both.std(axis=1, keepdims=True)
        result[is_present] = plain if np.mean(plain * scores) > _NEARLY_NORMAL else scores
    return result


def indicators(codes: np.ndarray, most: int) -> np.ndarray:
    """A column of zeros and ones for each of the `most` commonest values, (n, at most `most`)."""
    levels, counts = np.unique(codes, return_counts=True)
    return (codes[:, None] == levels[np.argsort(-counts, kind="stable")[:most]]).astype(float)


def gaussian_series(values: np.ndarray) -> np.ndarray:
    """The features exp(−t²/2) tᵏ/√k! of the Gaussian kernel, which would fade beyond |t| = 3."""
    within = np.clip(values, -3, 3)[:, None]
    steps = np.hstack([np.exp(-(within**2) / 2), within / np.sqrt(np.arange(1, 20))])
    return np.cumprod(steps, axis=1)


def leading_axes(features: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues of F Fᵀ, for centred features over √n, and their eigenvectors."""
    variances, axes = principal_axes(features)
    # The features are of order one, so a variance that is tiny in itself is rounding too.
    count = min(most, np.sum(variances > 1e-9 * variances.max(initial=1e-6)))
    return variances[:count], axes[:, :count]
