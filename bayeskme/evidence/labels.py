"""Contrasts between samples: each direction's z², as observed and under the null.

Exchangeable units trade labels. Weighted units cannot, so they are dealt to the samples anew.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import scipy.sparse

from bayeskme.compute.cholesky import gram_factor
from bayeskme.compute.limits import MOST_ARRANGED_ROWS
from bayeskme.compute.linalg import principal_axes
from bayeskme.errors import InputError
from bayeskme.evidence.adjustment import best_filters
from bayeskme.evidence.design import (
    Design,
    allowance_for,
    centred,
    centred_chunks,
    chunks,
    members_of,
    numbered,
    summing,
)
from bayeskme.evidence.mixture import Prior, by_width
from bayeskme.evidence.null import Null, picking
from bayeskme.evidence.views import Block

SIGNALS = (1.0, 2.0, 4.0, 8.0)

_MOST_SAMPLES_DENSE = 16
_MOST_DENSE_ENTRIES = 2**25
_MOST_UNITS_DEALT_WHOLE = 2048
_PARTS, _DEALS_OF_A_PART = 32, 16
_MOST_UNITS_FITTED, _FEWEST_FOR_A_LINK = 2048, 30
_ROUNDING = 1e-12


def principal_directions(block: Block, values: np.ndarray) -> tuple[Block, np.ndarray]:
    """Each view's orthonormal eigenvectors among the units, from their centred features."""
    directions, variances = list(block.directions), list(block.variances)
    vectors, width = [np.empty((len(values), 0))], 0
    for views, places in by_width(block.directions):
        stacked = values.T[places]
        eigenvalues, axes = np.linalg.eigh(stacked @ stacked.swapaxes(1, 2))
        is_real = eigenvalues > _ROUNDING * eigenvalues[:, -1:]
        own = (axes.swapaxes(1, 2) @ stacked)[is_real] / np.sqrt(eigenvalues[is_real])[:, None]
        vectors.append(own.T)
        for view, found, real in zip(views, eigenvalues, is_real, strict=True):
            variances[view] = found[real]
            directions[view] = np.arange(width, width := width + len(variances[view]))
    return block._replace(directions=directions, variances=variances, width=width), np.hstack(
        vectors
    )


class Relabelling:
    """The units of each stratum trade their labels, which is exact if they are exchangeable.

    `design` has the units as its rows. Where their features have been brought to one noise, `scale`
    says how much of a shift each then shows, and the contrast is that of weighted least squares.
    """

    def __init__(
        self, design: Design, sample: np.ndarray, null: Null, scale: np.ndarray | None = None
    ) -> None:
        labels, self.exact = null.splits(design, sample)
        self.arrangements, self.samples = len(labels), int(sample.max()) + 1
        self.stratum, self.scale = design.stratum, np.ones(len(sample)) if scale is None else scale
        # The second of two samples is what the first leaves, so one of them is enough.
        self.marked = 1 if self.samples == 2 else self.samples
        counts = self._totals(labels[:1], np.ones(len(sample)))[0]
        mix = counts / counts.sum(axis=1, keepdims=True)
        # How much a label varies in each stratum: not at all, where only one sample has units.
        self.spread = np.sqrt(np.sum(mix * (1 - mix), axis=1))
        self.dof = float(np.sum(counts.sum(axis=1)[self.spread > 0] - 1))
        is_dense = self.marked <= _MOST_SAMPLES_DENSE
        is_dense &= self.marked * labels.size <= _MOST_DENSE_ENTRIES
        step = max(1, 2**14 // self.marked)
        self.marks = [
            self._marks(labels[start : start + step], is_dense, is_scaled=scale is not None)
            for start in range(0, len(labels), step)
        ]

    def _totals(self, labels: np.ndarray, mass: np.ndarray) -> np.ndarray:
        """(T, strata, samples)."""
        shape = len(labels), self.stratum.max() + 1, self.samples
        cell = (np.arange(len(labels))[:, None] * shape[1] + self.stratum) * self.samples + labels
        return np.bincount(cell.ravel(), np.tile(mass, len(labels)), np.prod(shape)).reshape(shape)

    def _marks(self, labels: np.ndarray, is_dense: bool, *, is_scaled: bool) -> Any:
        """A row for each marked sample in each arrangement, (T · samples, units).

        Labels are divided by their spread, so that they point in all directions alike. Those of one
        arrangement have a total squared length of `dof`, once centred.
        """
        inverse = (self.spread > 0) / np.where(self.spread > 0, self.spread, 1)
        totals = self._totals(labels if is_scaled else labels[:1], self.scale**2)
        sizes = totals.sum(axis=1)[:, : self.marked]
        lengths = inverse**2 @ (totals * (1 - totals / totals.sum(axis=2, keepdims=True)))
        whole = np.sum(lengths[:, : self.marked] / sizes, axis=1, keepdims=True)
        of_sample = np.broadcast_to(np.sqrt(self.dof / sizes / whole), (len(labels), self.marked))
        of_unit = self.scale * inverse[self.stratum]
        if is_dense:
            marks = (labels[:, None] == np.arange(self.marked)[:, None]) * of_sample[..., None]
            return marks.reshape(-1, len(of_unit)) * of_unit
        counts = np.bincount(labels[0])[: self.marked]
        units = np.argsort(labels, axis=1, kind="stable")[:, : counts.sum()].ravel()
        counts = np.tile(counts, len(labels))
        entries = (np.repeat(of_sample.ravel(), counts) * of_unit[units]).astype(np.float32)
        starts = np.append(0, np.cumsum(counts)).astype(np.int32)
        return scipy.sparse.csr_array(
            (entries, units.astype(np.int32), starts), (len(counts), len(of_unit))
        )

    def _centred(self, sums: np.ndarray) -> np.ndarray:
        scale = self.scale[:, None]
        residuals = centred(sums / scale, self.stratum, self.scale**2)
        return residuals * (scale * self.spread[self.stratum, None])

    def of_features(self, block: Block, sums: np.ndarray) -> np.ndarray:
        """The log Bayes factors, (views, T), from the units' sums of a block's features."""
        return self._scored(*principal_directions(block, self._centred(sums)))

    def of_gram(self, gram: np.ndarray) -> np.ndarray:
        """The same, (1, T), from the inner products of those sums under one kernel."""
        both = self._centred(self._centred(gram).T)
        tolerance = max(_ROUNDING * gram.diagonal().max(), 1e-4 * both.diagonal().mean())
        values, vectors = principal_axes(gram_factor(both, tolerance))
        return self._scored(Block.single(0, values, np.asarray), vectors)

    def _scored(self, block: Block, vectors: np.ndarray) -> np.ndarray:
        prior = Prior.of(
            block.directions, block.variances, block.width, SIGNALS, self.dof, self.samples - 1
        )
        # The vectors sum to zero in each stratum, so the labels need no centring.
        vectors, squares = np.ascontiguousarray(vectors, self.marks[0].dtype), []
        for marks in self.marks:
            sums = (marks @ vectors).reshape(marks.shape[0] // self.marked, self.marked, -1)
            squares.append(np.einsum("tgr,tgr->rt", sums, sums, dtype=float))
        return prior.log_factors(np.hstack(squares))


class Redealing:
    """The null for weighted units, whose weights may depend on their values.

    If the weighted samples agree, a unit lies in a sample with odds inverse to the weight that it
    would have there. So each sample's log weights are regressed on the `covariates`, and the units
    are dealt out again with those odds, as in the conditional permutation test of Berrett et al.
    (2020). Each then gets its fitted weight, times a resampled residual.

    A direction's noise is the largest of three estimates. That from the units as they were dealt
    is right if the weights go with the values, and that from the pooled units where a sample has
    none in a rare direction. That which the regression `expected` is right where a sample has
    missed its few heavy units, which is when the other two would let it be rejected.

    A cluster's weight is that of its rows, and counts as many times as its `sizes` says.
    Weights are multiplied by a factor that is `known` for each unit in each sample.
    """

    def __init__(
        self,
        stratum: np.ndarray,
        sample: np.ndarray,
        weights: np.ndarray,
        covariates: Callable[[np.ndarray], np.ndarray],
        generator: np.random.Generator,
        sizes: np.ndarray | int = 1,
        known: np.ndarray | float = 1.0,
    ) -> None:
        self.stratum, self.sample, self.samples = stratum, sample, int(sample.max()) + 1
        self.marked = 1 if self.samples == 2 else self.samples
        logs, known = np.log(weights / sizes), known * np.ones((len(sample), self.samples))
        weights = weights * known[np.arange(len(sample)), sample]
        cell, cells = stratum * self.samples + sample, (stratum.max() + 1) * self.samples
        shares = weights / np.bincount(cell, weights)[cell]
        squares = np.bincount(cell, shares**2, cells)
        counts = np.bincount(cell, minlength=cells).reshape(-1, self.samples)
        effective = np.divide(1, squares, out=np.zeros(cells), where=squares > 0)
        # A stratum's own effective size is largest where it has missed its heavy units, and so is
        # most wrong. Each therefore gets its share of the whole sample's.
        self.mass = (
            counts * effective.reshape(counts.shape).sum(axis=0) / counts.sum(axis=0)
        ).ravel()
        self.weights = shares * self.mass[cell]
        members = members_of(sample)
        fits = [_log_weights(own, logs, stratum, covariates, generator) for own in members]
        self.fitted = np.column_stack([fitted for fitted, _ in fits]) + np.log(known)
        self.residuals = np.concatenate([residuals for _, residuals in fits])
        self.pools = np.append(0, np.cumsum([len(residuals) for _, residuals in fits]))
        chances, strata = (
            np.exp(self.fitted.min(axis=1, keepdims=True) - self.fitted),
            summing(stratum),
        )
        # Iterative proportional fitting keeps each sample's expected size in each stratum.
        for _ in range(20):
            chances *= (counts / np.maximum(strata @ chances, 1e-300))[stratum]
            chances /= chances.sum(axis=1, keepdims=True)
        self.cumulative = chances.cumsum(axis=1)[:, :-1]
        self.fitted += np.log(sizes * np.ones(len(sample)))[:, None]
        mass, typical = self.mass.reshape(-1, self.samples), np.exp(self.fitted)
        typical *= (mass / np.maximum(strata @ (typical * chances), 1e-300))[stratum]
        spread = [np.mean(np.exp(2 * own)) / np.mean(np.exp(own)) ** 2 for _, own in fits]
        squares = chances * typical**2 * spread
        mix = (mass / mass.sum(axis=1, keepdims=True))[stratum]
        # Each unit's mean squared coefficient in each marked sample's contrast, (marked, units).
        expected = squares * (1 - 2 * mix) + mix**2 * squares.sum(axis=1, keepdims=True)
        self.expected = expected.T[: self.marked].astype(np.float32)

    def observed(self) -> np.ndarray:
        """Each unit's coefficient in each marked sample's contrast, (1, marked, units)."""
        return self._coefficients(self.sample[None], self.weights[None])

    def dealt(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """The same for `count` new deals."""
        lots, picks = generator.random((2, count, len(self.sample)))
        labels = np.zeros(lots.shape, dtype=int)
        for bound in self.cumulative.T:
            labels += lots > bound
        picks = self.pools[labels] + (picks * np.diff(self.pools)[labels]).astype(int)
        logs = self.fitted[np.arange(len(self.sample)), labels] + self.residuals[picks]
        return self._coefficients(labels, np.exp(logs))

    def _coefficients(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        count, cells = len(labels), len(self.mass)
        cell = np.arange(count)[:, None] * cells + self.stratum * self.samples + labels
        totals = np.bincount(cell.ravel(), weights.ravel(), count * cells)
        mass = np.tile(self.mass, count) * (totals > 0)
        weights = weights * (mass / np.where(totals > 0, totals, 1))[cell]
        mix = mass.reshape(count, -1, self.samples)
        mix = (mix / np.maximum(mix.sum(axis=2, keepdims=True), 1e-300))[..., : self.marked]
        marks = labels[:, None] == np.arange(self.marked)[:, None]
        return ((marks - mix.swapaxes(1, 2)[..., self.stratum]) * weights[:, None]).astype(
            np.float32
        )

    @staticmethod
    def standardised(sums: np.ndarray, *noises: np.ndarray) -> np.ndarray:
        """z, from the contrasts and the estimates of their variance."""
        noise = reduce(np.maximum, noises)
        return sums / np.sqrt(np.where(noise > 0, noise, 1))


def _log_weights(
    members: np.ndarray,
    logs: np.ndarray,
    stratum: np.ndarray,
    covariates: Callable[[np.ndarray], np.ndarray],
    generator: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Every unit's fitted log weight in the sample of these `members`, and their own residuals."""
    share = (np.bincount(stratum[members], minlength=stratum.max() + 1) / np.bincount(stratum))[
        stratum
    ]
    members = generator.permutation(members)[:_MOST_UNITS_FITTED]
    cell = numbered(stratum[members])
    target, own = centred(logs[members, None], cell), centred(covariates(members), cell)
    values, vectors = principal_axes(own)
    scores, spare = vectors.T @ target, len(members) - cell.max() - 1
    if not (len(values) and target.any()):
        return np.zeros(len(logs)), target[:, 0]
    ratios = best_filters(values, scores, np.sum(target**2, axis=0), spare)
    shrunk = (ratios / (1 + ratios))[:, 0]
    slopes = own.T @ (vectors @ (shrunk * scores[:, 0] / values))
    units = np.arange(len(logs))
    fitted = np.concatenate([covariates(units[i]) @ slopes for i in chunks(len(logs), len(slopes))])
    residuals = (target[:, 0] - own @ slopes) / np.sqrt(np.maximum(1 - vectors**2 @ shrunk, 0.05))
    fitted -= fitted[members].mean()
    if spare >= _FEWEST_FOR_A_LINK:
        # The logarithm of an inverse chance bends, so the fit gets a link of its own.
        link = np.c_[fitted, np.clip(fitted, fitted[members].min(), fitted[members].max()) ** 2]
        if cell.any():
            # It is flatter in a stratum where the chance is higher.
            link = np.c_[link, fitted * (share - share[members].mean())]
        slopes = np.linalg.lstsq(own := centred(link[members], cell), residuals)[0]
        fitted, residuals = fitted + link @ slopes, residuals - own @ slopes
    return np.clip(fitted - fitted[members].mean(), -30, 30), residuals


class Redealt:
    """A test's deals. Many units are split in parts, each with a few deals that are mixed anew."""

    exact = False

    def __init__(self, dealing: Redealing, null: Null) -> None:
        self.dealing, self.arrangements = dealing, null.arrangements
        generator, units = np.random.default_rng(null.seed), len(dealing.sample)
        self.is_whole = units * dealing.marked <= _MOST_UNITS_DEALT_WHOLE
        parts, deals = (1, null.arrangements) if self.is_whole else (_PARTS, _DEALS_OF_A_PART)
        null.check(units * dealing.marked if self.is_whole else parts)
        if deals * units * dealing.marked > MOST_ARRANGED_ROWS:
            raise InputError(
                f"weights: {units:,} units in {dealing.samples:,} samples are too many to deal out "
                f"again, and the limit for their product is {MOST_ARRANGED_ROWS // deals:,}. "
                "Compare fewer samples at once, or a subsample of the rows."
            )
        steps = chunks(deals - 1, 8 * units * dealing.marked, least=1)
        dealt = [dealing.dealt(len(range(deals - 1)[step]), generator) for step in steps]
        self.coefficients = np.concatenate([dealing.observed(), *dealt]).reshape(-1, units)
        self.parts: Sequence[np.ndarray] = members_of(generator.permutation(units) % parts)
        choices = np.arange(deals)[:, None]
        if not self.is_whole:
            choices = generator.integers(deals, size=(null.arrangements, parts))
            choices[0] = 0
        self.chosen = picking(choices, deals)
        others = 1 - np.bincount(dealing.sample)[: dealing.marked] / units
        self.shares = others / others.sum()

    def of_features(self, block: Block) -> np.ndarray:
        """The log Bayes factors, (views, T), of a block whose features are those of some units."""
        dealing = self.dealing
        pieces = [
            (p, part[i])
            for p, part in enumerate(self.parts)
            for i in chunks(len(part), block.width)
        ]
        indices = [index for _, index in pieces]
        features = centred_chunks(block.features, indices, dealing.stratum, dealing.weights)
        if self.is_whole:
            block, vectors = principal_directions(block, np.vstack(list(features)))
            features = iter(np.split(vectors, np.cumsum([len(index) for index in indices])[:-1]))
        # The last column sums the squared coefficients, for the pooled estimate of the noise.
        sums, noise = np.zeros((2, len(self.parts), len(self.coefficients), block.width + 1))
        variances, expected = np.zeros(block.width), np.zeros((dealing.marked, block.width))
        for (part, index), values in zip(pieces, features, strict=True):
            expected += dealing.expected[:, index] @ values**2
            variances += dealing.weights[index] @ values**2 / dealing.weights.sum()
            own, values = self.coefficients[:, index], np.c_[values, np.ones(len(index))]
            sums[part] += own @ values
            noise[part] += own**2 @ values**2
        shape = self.arrangements, dealing.marked, -1
        sums, noise = (
            (self.chosen @ each.reshape(self.chosen.shape[1], -1)).reshape(shape)
            for each in (sums, noise)
        )
        pooled = noise[..., -1:] * variances
        z = dealing.standardised(sums[..., :-1], noise[..., :-1], pooled, expected)
        z[0] /= np.sqrt(allowance_for(dealing.weights))
        contrasts = dealing.samples - 1
        prior = Prior.of(
            block.directions, block.variances, block.width, SIGNALS, contrasts=contrasts
        )
        return prior.log_factors(np.einsum("g,tgr->rt", self.shares, z**2))
