"""The units' coordinates in three spaces. None sees the groups' labels, so all may be permuted.

A unit is a row, or the mean of a cluster's rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayeskme.compute.linalg import positive_eigenpairs, principal_axes
from bayeskme.data.sample import Sample
from bayeskme.evidence.covariates import gaussianised
from bayeskme.evidence.design import Design, centred, chunks
from bayeskme.evidence.joint import RIDGE, pulled_in
from bayeskme.evidence.ladder import leading_coordinates
from bayeskme.evidence.margins import Margins
from bayeskme.evidence.views import Block, Views
from bayeskme.gram.matrices import TiledGram

BROAD = 3  # the views that come before those of single columns

_MOST_DIRECTIONS = 96
_MOST_OF_A_COLUMN = (2, 8)  # directions of a number, and of a category
_MOST_FEATURES_OF_COLUMNS = 512
_FEWEST_COMPONENTS = 8
# Whitening makes an odd row huge, and the permutations would then be ruled by where it falls.
_LARGEST_MEAN_SQUARE, _FARTHEST = 2.0, 4.0


@dataclass(frozen=True, eq=False, repr=False)
class ColumnFeatures:
    """The `views` of single columns of some `rows`, which are compared within their strata."""

    rows: Sample
    design: Design

    @cached_property
    def _within_strata(self) -> Sample:
        """A number's spread is about its own stratum's level."""
        if not self.design.stratum.any():
            return self.rows
        values, stratum = self.rows.values.copy(), self.design.row_stratum
        for own, column in zip(values.T, self.rows.columns, strict=True):
            if column.is_numeric and len(np.unique(own)) > 2:
                is_known = ~np.isnan(own)
                tame = centred(gaussianised(own)[:, None], stratum, is_known + 1e-9)[:, 0]
                own[is_known] = tame[is_known].round(9)
        return self.rows.with_values(values)

    @cached_property
    def views(self) -> Views:
        return Views((), Margins.of(self._within_strata, most=_MOST_OF_A_COLUMN))

    @cached_property
    def of_rows(self) -> np.ndarray:
        margins, rows = self.views.margins, self._within_strata
        parts = (rows.take(some) for some in chunks(len(rows), len(margins.variances)))
        features = np.vstack([margins.features(part).astype(np.float32) for part in parts])
        # A level that is bounded, as the kernel's is, would lose some of a small shift.
        for j in np.flatnonzero((margins.buckets == 0) & (margins.widths > 0)):
            start = margins.starts[j]
            features[:, start] = gaussianised(rows.values[:, j]) * np.sqrt(margins.variances[start])
        return features

    @cached_property
    def covariates(self) -> np.ndarray:
        """What a weight may depend on."""
        return self.standardised * np.sqrt(self.views.margins.variances).astype(np.float32)

    @cached_property
    def standardised(self) -> np.ndarray:
        """The units' features, with variances of about one within the strata."""
        values = centred(exchangeable(self.of_rows, self.design), self.design.stratum)
        deviations = np.sqrt(np.einsum("ij,ij->j", values, values) / len(values))
        values /= np.where(deviations > 0, deviations, 1)
        return np.clip(values, -_FARTHEST, _FARTHEST, out=values)


def exchangeable(values: np.ndarray, design: Design) -> np.ndarray:
    """From the rows' values to the units', with clusters brought to one noise unless weighted."""
    if design.moves_rows:
        return values
    moments = design.unit_moments(lambda rows: values[rows].astype(float), values.shape[1])
    return (moments.equalised()[0] if design.weights is None else moments.means).astype(np.float32)


def unit_means(values: np.ndarray, design: Design, cell: np.ndarray) -> np.ndarray:
    """The units' values, whose plain mean in a `cell` has the weighted one's value and noise."""
    if not design.moves_rows:
        means = design.unit_moments(lambda rows: values[rows].astype(float), values.shape[1]).means
        values = means.astype(np.float32)
    if design.weights is None:
        return values
    mass = np.bincount(design.unit, design.weights)
    relative = mass * (np.bincount(cell) / np.bincount(cell, mass))[cell]
    return values + centred(values, cell, mass) * (relative[:, None] - 1).astype(np.float32)


class Features(NamedTuple):
    """`values`, (units, R), has mean zero in each stratum and variances of about one.

    The views of `spaces` are the kernel's principal components, the columns' levels with their
    correlations removed, the same as they are, and then each feature of a single column.
    `coordinates` are the rows' on those components.
    """

    values: np.ndarray
    spaces: Block
    coordinates: np.ndarray


def features_of(gram: TiledGram, columns: ColumnFeatures, seed: int) -> Features:
    """In single precision, which halves the time of the permutations."""
    design, singles = columns.design, columns.standardised
    coordinates = leading_coordinates(gram, _MOST_DIRECTIONS, seed)
    in_kernel, of_kernel = whitened(exchangeable(coordinates, design), design.stratum)
    margins = columns.views.margins
    firsts = margins.starts[:-1][is_number := (margins.buckets == 0) & (margins.widths > 0)]
    is_level = ~np.isin(np.arange(singles.shape[1]), (firsts + 1)[margins.widths[is_number] > 1])
    natural, levels = margins.variances.copy(), singles[:, is_level]
    natural[firsts] = _importance(columns.rows.values[:, is_number])
    even, of_even = _leading(levels, design, seed)
    plain, of_plain = _leading(levels * np.sqrt(natural[is_level], dtype=np.float32), design, seed)
    parts = [pulled_in(own, _LARGEST_MEAN_SQUARE) for own in (in_kernel, even, plain)]
    # The first two priors reach far into the faint directions, so the third keeps to the strong.
    variances = [of_kernel, of_even / (of_even + RIDGE), of_plain**2]
    if singles.shape[1] <= _MOST_FEATURES_OF_COLUMNS:
        parts, variances = [*parts, singles], [*variances, *np.ones((singles.shape[1], 1))]
    spaces = Block.joined([Block.single(0, own, np.asarray) for own in variances])
    return Features(centred(np.hstack(parts), design.stratum), spaces, coordinates)


def _leading(levels: np.ndarray, design: Design, seed: int) -> tuple[np.ndarray, np.ndarray]:
    if levels.shape[1] > _MOST_DIRECTIONS:
        some = np.random.default_rng(seed).permutation(len(levels))[:2048]
        axes = principal_axes(levels[some].T.astype(float))[1]
        levels = levels @ axes[:, :_MOST_DIRECTIONS].astype(np.float32)
    return whitened(levels, design.stratum)


def _importance(numbers: np.ndarray) -> np.ndarray:
    """Numbers count alike, whatever their units. But a long run of columns that vary less and less
    are principal components, which count by their variance."""
    if numbers.shape[1] < _FEWEST_COMPONENTS:
        return np.ones(numbers.shape[1])
    variances = np.nanvar(numbers / np.nanmax(np.abs(numbers)), axis=0)
    is_falling = (
        np.mean((variances[:, None] > variances)[np.triu_indices(len(variances), 1)]) > 0.85
    )
    return variances / variances.max() if is_falling else np.ones(len(variances))


def whitened(values: np.ndarray, stratum: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Uncorrelated coordinates of variance one within the strata, and the variances they had."""
    residuals = centred(values, stratum)
    covariance = (residuals.T @ residuals).astype(float) / len(values)
    # What is left of a column that the strata explain is rounding.
    rounding = 1e-10 * np.vdot(values, values) / len(values)
    variances, axes = positive_eigenpairs(covariance, floor=float(rounding))
    kept = variances > 1e-5 * variances[:1]
    return residuals @ (axes / np.sqrt(variances))[:, kept].astype(np.float32), variances[kept]
