"""Taking out of any feature what the given columns predict of it.

This is kernel ridge regression in the eigenbasis of one kernel on the given columns. A test
regresses dozens of features, some nearly linear in those columns and some far from it, so each gets
its own filter.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from bayeskme.compute.limits import check_features
from bayeskme.data.sample import Sample
from bayeskme.errors import InputError
from bayeskme.evidence.covariates import (
    MOST_DIRECTIONS_PER_ROW,
    Covariates,
    gaussianised,
    indicators,
    leading_axes,
)
from bayeskme.evidence.design import Design, centred, members_of, numbered, summing

_PENALTIES = 10 ** np.arange(-7, 1.1, 0.5)
# What both regressions miss passes for dependence, while the noise that they fit only costs rows.
# So each fits as if its signal were this many times stronger than predicts best.
_UNDERSMOOTHING = 4.0
_NOTHING_LEFT = 1e-3  # of a column's variance
_MOST_ROWS_CHECKED = 4096
_CLEAR_LIKENESS = 3.5  # standard errors


def best_filters(
    values: np.ndarray,
    scores: np.ndarray,
    energies: np.ndarray,
    dof: float,
    noise: np.ndarray | float = 1.0,
) -> np.ndarray:
    """Each target's signal-to-noise ratio in each direction, (r, q), by generalised
    cross-validation (Craven and Wahba 1979).

    The targets have `scores`, (r, q), on directions with these eigenvalues, and total `energies`.
    Where rows are alike, a score's `noise`, (r, q), is more than a single row's.
    """
    # The second power suits functions that are smoother than the kernel.
    relative = values / values[:1] / _PENALTIES[:, None]
    ratios = np.vstack([0 * relative[:1], relative, relative**2])
    kept = 1 / (1 + ratios)
    errors = np.maximum(energies - (1 - kept**2) @ scores**2, 1e-12 * energies)
    spare = dof - (1 - kept) @ np.broadcast_to(noise, scores.shape)
    risks = np.where(spare > 0.2 * dof, errors / np.maximum(spare, 1e-9) ** 2, np.inf)
    return ratios[risks.argmin(axis=0)].T


class Adjusted(NamedTuple):
    """The `residuals` of some features, (n, q), and the share of each direction `kept`, (r, q)."""

    residuals: np.ndarray
    kept: np.ndarray


class Remainders(NamedTuple):
    """What the given columns leave of a table.

    In `rows` a number is replaced by its residual, since its own features would mostly be functions
    of the given columns. `leading` has each column's residual, or its commonest category's, and
    `fitted` what was taken out of that, (n, d).
    """

    rows: Sample
    leading: Adjusted
    fitted: np.ndarray


@dataclass(frozen=True, eq=False)
class Adjustment:
    """The given columns' `coordinates`, (n, c), and their kernel's eigenpairs, (r,) and (n, r).

    The eigenvectors are those of the rows centred in their strata, times their weights' roots.
    """

    design: Design
    coordinates: np.ndarray
    values: np.ndarray
    vectors: np.ndarray

    @classmethod
    def of(cls, design: Design, rank: int | None, seed: int) -> "Adjustment":
        assert design.given is not None
        rows, stratum = len(design.unit), design.row_stratum
        covariates = Covariates.of(design.given, "given", seed, stratum=stratum, rank=rank)
        if covariates is None:
            return cls(design, np.zeros((rows, 0)), np.zeros(0), np.zeros((rows, 0)))
        check_features(rows, covariates.width, "given")
        features = covariates.features(slice(None))
        features = centred(features, design.row_stratum, design.row_weights)
        features *= np.sqrt(design.row_weights / rows)[:, None]
        most = int(MOST_DIRECTIONS_PER_ROW * (rows - design.stratum.max()))
        return cls(design, covariates.points.values, *leading_axes(features, most))

    @cached_property
    def _roots(self) -> np.ndarray:
        return np.sqrt(self.design.row_weights)[:, None]

    def adjusted(self, features: np.ndarray, made_from: Adjusted | None = None) -> Adjusted:
        """The residuals of (n, q) features, which may be `made_from` earlier residuals."""
        design = self.design
        scaled = centred(features, design.row_stratum, design.row_weights) * self._roots
        scores, energies = self.vectors.T @ scaled, np.sum(scaled**2, axis=0)
        dof = len(scaled) - design.stratum.max() - 1
        ratios = best_filters(self.values, scores, energies, dof, self._noise(scaled, energies))
        kept = 1 / (1 + _UNDERSMOOTHING * ratios)
        residuals = (scaled - self.vectors @ ((1 - kept) * scores)) / self._roots
        residuals[:, np.sum((residuals * self._roots) ** 2, axis=0) <= 1e-10 * energies] = 0
        if made_from is not None:
            # So far as a feature is linear in those residuals, it was adjusted twice.
            shares = (_unit(made_from.residuals).T @ _unit(scaled / self._roots)) ** 2
            kept *= 1 - (1 - made_from.kept) @ (shares / np.maximum(1, shares.sum(axis=0)))
        return Adjusted(residuals, kept)

    def _noise(self, scaled: np.ndarray, energies: np.ndarray) -> np.ndarray | float:
        """The design effect (Kish 1965) of each direction, for each feature."""
        design, weights = self.design, self.design.row_weights
        if design.moves_rows:
            return 1.0 if design.weights is None else (weights @ self.vectors**2)[:, None]
        by_unit = summing(design.unit, self._roots[:, 0])
        between = (1 / np.bincount(design.unit, weights)) @ (by_unit @ scaled) ** 2
        share, chance = between / np.maximum(energies, 1e-300), design.units / len(scaled)
        likeness = np.clip((share - chance) / (1 - chance), 0, 1)
        alone, whole = weights @ self.vectors**2, np.sum((by_unit @ self.vectors) ** 2, axis=0)
        return alone[:, None] + np.maximum(whole - alone, 0)[:, None] * likeness

    def remainders(self, rows: Sample) -> Remainders:
        """A column that the given ones all but determine becomes constant."""
        is_numeric = np.array([column.is_numeric for column in rows.columns])
        gaps, tame = rows.gaps & is_numeric, np.empty(rows.values.shape)
        for j, values in enumerate(rows.values.T):
            tame[:, j] = gaussianised(values if is_numeric[j] else indicators(values, 1)[:, 0])
        leading = self.adjusted(tame)
        for _ in range(3 * gaps.any()):
            tame = np.where(gaps, tame - leading.residuals, tame)
            leading = self.adjusted(tame)
        values = rows.values.copy()
        for j, residuals in enumerate(leading.residuals.T):
            levels = len(np.unique(rows.comparable[:, j]))
            if is_numeric[j] and levels > 2:
                values[~gaps[:, j], j] = residuals[~gaps[:, j]]
            if residuals.var() < _NOTHING_LEFT and (is_numeric[j] or levels <= 2):
                values[~gaps[:, j], j] = values[np.argmin(gaps[:, j]), j]
        return Remainders(rows.with_values(values), leading, tame - leading.residuals)

    def inflation(self, x: Adjusted, y: Adjusted) -> np.ndarray:
        """The variance of Σ rᵢsᵢ over the sum of its units' squared terms, for each r and s.

        It exceeds one, since the regressions make different units' residuals correlate. It is
        worked out for each side as noise against the other as it is, and the larger is taken.
        """
        return np.maximum(self._inflation(x.kept, y), self._inflation(y.kept, x).T)

    def _inflation(self, kept: np.ndarray, other: Adjusted) -> np.ndarray:
        vectors, fixed = self.vectors, _unit(other.residuals * self._roots)
        taken, scores = (1 - kept).T, vectors.T @ fixed
        if not self.design.moves_rows:
            by_unit = sum((vectors[i].T @ fixed[i]) ** 2 for i in members_of(self.design.unit))
            taken *= 2 - taken
            return (1 - taken @ scores**2) / np.maximum(1 - taken @ by_unit, 1e-6)
        # Scaled by the root of its weight, a row's noise has that weight for its variance.
        noise = self._roots**2
        whole, twice = (
            np.sum(noise * fixed**2, axis=0),
            taken**2 * np.sum(noise * vectors**2, axis=0),
        )
        of_sum = whole - 2 * taken @ (scores * (vectors.T @ (noise * fixed))) + twice @ scores**2
        of_terms = whole - 2 * taken @ (vectors.T**2 @ (noise * fixed**2))
        return np.maximum(of_sum, 1e-6) / np.maximum(
            of_terms + twice @ (vectors.T**2 @ fixed**2), 1e-6
        )

    def check(self, x: Remainders, y: Remainders, seed: int) -> None:
        """Refuse if what the regressions missed could account for a dependence between the sides.

        Residuals that are alike at neighbouring values of the given columns show such a miss, as
        in the tests of Durbin and Watson (1950) and of Moran (1950). It must be on both sides.
        """
        first, second = (_unit(side.leading.residuals) for side in (x, y))
        noise = 1 / np.sqrt(len(first))
        correlations = np.abs(first.T @ second)
        for pairs in self._neighbours(np.random.default_rng(seed)):
            pairs = pairs[:, self.design.unit[pairs[0]] != self.design.unit[pairs[1]]]
            missed = np.sqrt(np.outer(_likeness(first, pairs), _likeness(second, pairs)))
            could_be = (correlations > 2 * noise) & (
                2 * missed > np.maximum(correlations - 3 * noise, 0)
            )
            for j, _ in np.argwhere(could_be)[:1]:
                raise InputError(
                    "given: the adjustment failed. Rows that are alike in given are still alike "
                    f"in column {x.rows.names[j]!r} and in what it is tested against, which would "
                    "pass for a dependence. For a time series pass block_length=, and for rows "
                    "that belong together clusters=. Or add to given what both follow, such as "
                    "holidays."
                )

    def _neighbours(self, generator: np.random.Generator) -> Iterator[np.ndarray]:
        """Pairs of rows, (2, m): along each given column, and nearest in all of them."""
        given, order = self.design.given, generator.permutation(len(self.coordinates))
        assert given is not None
        for values in given.comparable[order].T:
            along = order[np.argsort(values, kind="stable")]
            yield np.array([along[:-1], along[1:]])
        if self.coordinates.shape[1] > 1:
            some = order[:_MOST_ROWS_CHECKED]
            points = self.coordinates[some] + 1e-6 * generator.random((len(some), 1))
            nearest = scipy.spatial.KDTree(points).query(points, [2], eps=1)[1][:, 0]
            pairs = np.unique(np.sort([np.arange(len(some)), nearest], axis=0), axis=1)
            yield some[pairs]

    def overlap_weights(self, sample: np.ndarray) -> np.ndarray:
        """Each row's weight in each sample, (n, samples), under which all are alike in given.

        Of two, it is the row's chance of being in the other (Li and Li 2019).
        """
        last = sample.max()
        chances = np.column_stack(
            [self._chances(sample == k) for k in range(int(last == 1), last + 1)]
        )
        inverses = 1 / (np.c_[1 - chances, chances] if last == 1 else chances)
        return inverses / inverses.sum(axis=1, keepdims=True)

    def _chances(self, is_in: np.ndarray) -> np.ndarray:
        """By a logistic regression, with the filter that suits the linear one."""
        kept, weights = self.adjusted(is_in[:, None] * 1.0).kept[:, 0], self.design.row_weights
        stratum, used = self.design.row_stratum, kept < 0.99
        basis, share = self.vectors[:, used] / self._roots, np.average(is_in, weights=weights)
        penalties = share * (1 - share) * kept[used] / (1 - kept[used]) + 1e-8
        slopes, offsets = np.zeros(used.sum()), np.zeros(stratum.max() + 1)
        for _ in range(25):
            chances = scipy.special.expit(np.clip(offsets[stratum] + basis @ slopes, -15, 15))
            errors, curvature = weights * (is_in - chances), weights * chances * (1 - chances)
            within = centred(basis, stratum, curvature)
            hessian = within.T * curvature @ within + np.diag(penalties)
            step = np.linalg.solve(hessian, within.T @ errors - penalties * slopes)
            moved = np.bincount(stratum, errors - curvature * (basis @ step))
            offsets += np.clip(moved / np.bincount(stratum, curvature), -2, 2)
            slopes += step
        return chances


def matched_strata(scores: np.ndarray, stratum: np.ndarray) -> np.ndarray:
    """Strata of a few rows that are alike in their `scores`, (n, q), within the present ones.

    This is subclassification on prognostic scores (Hansen 2008). Each stratum is halved at the mean
    of its most varied score, which keeps ties together, for as long as it has eight rows.
    """
    for _ in range(64):
        residuals, sizes = centred(scores, stratum), np.bincount(stratum)
        spreads = summing(stratum) @ residuals**2
        widest = residuals[np.arange(len(scores)), spreads.argmax(axis=1)[stratum]]
        finer = numbered(stratum, (widest > 1e-9) & (sizes >= 8)[stratum])
        if finer.max() == stratum.max():
            break
        stratum = finer
    return stratum


def _unit(columns: np.ndarray) -> np.ndarray:
    return columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-300)


def _likeness(residuals: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Each column's correlation between neighbours, or zero if it is not clearly above zero."""
    products = residuals[pairs[0]] * residuals[pairs[1]]
    is_clear = products.sum(axis=0) > _CLEAR_LIKENESS * np.linalg.norm(products, axis=0)
    return is_clear * products.sum(axis=0) * len(residuals) / max(len(products), 1)
