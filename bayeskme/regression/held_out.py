"""Each row's or cluster's log density when it is left out of the fit, for `az.loo`.

Given the ratios, the effects are normal, so they are integrated out exactly (Bürkner, Gabry and
Vehtari 2021). Importance sampling then has only the ratios to correct. The features do not depend
on the formula, so these densities can be compared between formulas.
"""

from typing import Any

import numpy as np
import scipy.sparse

from bayeskme.errors import InputError
from bayeskme.evidence.design import members_of, summing
from bayeskme.mixed.equations import Factor, Sums
from bayeskme.mixed.model import MixedModel, bands_of

_MOST_WORK = 2e11


def log_densities(
    model: MixedModel,
    design: Any,
    features: np.ndarray,
    weights: np.ndarray,
    draws: np.ndarray,
    cluster: np.ndarray | None,
) -> np.ndarray:
    """(draws, rows or clusters), at `draws` of the log ratios, (draws, bands, terms)."""
    design, features = (
        scipy.sparse.csr_array(design * np.sqrt(weights)[:, None]),
        features * np.sqrt(weights)[:, None],
    )
    sums = Sums(model.gram, design.T @ features, features.T @ features, np.empty(0), 0.0)
    left_out = _Rows(design) if cluster is None else _Clusters(design, cluster)
    found = np.zeros((len(draws), left_out.count))
    for number, band in enumerate(bands_of(model.frame, sums)):
        own = features[:, model.frame.band == number]
        for draw, log_ratios in zip(found, draws[:, number], strict=True):
            factor = model.equations.factor(log_ratios)
            variance = model.equations.left(band, factor) / (model.rows - 1)
            squares, log_determinant, rows = left_out.terms(
                factor, own - design @ factor.effects(band.cross)
            )
            draw -= (
                band.dof
                / 2
                * (squares / variance + rows * np.log(2 * np.pi * variance) - log_determinant)
            )
    return found


class _Rows:
    def __init__(self, design: Any) -> None:
        self.design, self.count = design, design.shape[0]

    def terms(self, factor: Factor, residuals: np.ndarray) -> tuple[Any, Any, Any]:
        """For the hat matrix H: eᵀ(I − H)⁻¹e, log|I − H|, and the number of rows."""
        left = np.maximum(1 - factor.forms(self.design, self.design), 1e-12)
        return np.einsum("ij,ij->i", residuals, residuals) / left, np.log(left), 1


class _Clusters:
    """A cluster's rows touch few of the design's columns, and its terms are worked out in those."""

    def __init__(self, design: Any, cluster: np.ndarray) -> None:
        members, (rows, width) = members_of(cluster), design.shape
        used = [np.unique(design[own].indices) for own in members]
        self.count, self.cluster, self.sizes = len(members), cluster, np.bincount(cluster)
        most = max(map(len, used))
        if 2e3 * (self.count * most**3 + width**2 * most) > _MOST_WORK * 10:
            raise InputError(
                f"log_likelihood: {self.count:,} clusters, each with up to {most:,} of {width:,} "
                "effects, are too many to leave out in turn. Pass True, for rows, or fit a "
                "subsample."
            )
        self.columns, local = np.zeros((self.count, most), dtype=int), np.zeros((rows, most))
        for number, (own, columns) in enumerate(zip(members, used, strict=True)):
            self.columns[number, : len(columns)] = columns
            local[own, : len(columns)] = design[own][:, columns].toarray()
        places = cluster[:, None] * most + np.arange(most)
        entries = local.ravel(), places.ravel(), most * np.arange(rows + 1)
        self.summing = scipy.sparse.csr_array(entries, (rows, self.count * most)).T.tocsr()
        self.grams = (self.summing @ local).reshape(self.count, most, most)

    def terms(self, factor: Factor, residuals: np.ndarray) -> tuple[Any, Any, Any]:
        covariance = factor.effects(np.eye(len(factor.scale)))[
            self.columns[:, :, None], self.columns[:, None]
        ]
        left = np.eye(self.columns.shape[1]) - covariance @ self.grams
        sums = (self.summing @ residuals).reshape(*self.columns.shape, -1)
        squares = summing(self.cluster) @ np.einsum("ij,ij->i", residuals, residuals)
        squares += np.sum(sums * np.linalg.solve(left, covariance @ sums), axis=(1, 2))
        return squares, np.linalg.slogdet(left)[1], self.sizes
