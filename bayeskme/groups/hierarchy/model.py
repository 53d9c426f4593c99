"""The fitted hierarchical model, and the estimate that it gives for a group."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse

from bayeskme.data.record import Record
from bayeskme.data.sample import Sample
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.fit_report import FitReport
from bayeskme.gram.matrices import bind
from bayeskme.groups.batch import Batch
from bayeskme.groups.hierarchy.basis import GroupBasis
from bayeskme.groups.hierarchy.between import between_variance
from bayeskme.groups.hierarchy.kinds import BandFilter, GroupBands
from bayeskme.groups.hierarchy.noise import PooledNoise
from bayeskme.groups.hierarchy.projections import Projections, project
from bayeskme.groups.refinements import blending
from bayeskme.groups.refinements.averages import Averages
from bayeskme.groups.refinements.coupling import Coupling
from bayeskme.groups.refinements.peers import Peers
from bayeskme.groups.refinements.shared_shape import SharedShape
from bayeskme.groups.stack import Block, Stack, blocks_of
from bayeskme.kernels.base import Kernel

NEW_GROUP = -1  # in place of a fitted group's number
_LEAST_RISK_LEFT = 0.15


class Estimates(NamedTuple):
    """G estimates: `own_weight` times the plain average, plus `on_landmarks`, (G, M).

    `stranger_factor` is the James–Stein factor that a stranger keeps in every band. `factor` and
    `noise`, (G, bands), are averaged over the kinds of group. `risk_left` is the share of the band
    filter's risk that the refinements leave.
    """

    folds: np.ndarray
    projections: Projections
    bands: GroupBands
    kinds: np.ndarray
    stranger_factor: np.ndarray
    factor: np.ndarray
    noise: np.ndarray
    risk_left: np.ndarray
    on_landmarks: np.ndarray

    @property
    def own_weight(self) -> np.ndarray:
        """The tail's factor, since only the group's own rows say anything about the tail."""
        return self.factor[:, -1]

    @property
    def stranger(self) -> np.ndarray:
        """Each group's probability of being a stranger."""
        return self.kinds[-1]

    @property
    def variance(self) -> np.ndarray:
        """Each estimate's expected squared error in each band."""
        return self.risk_left[:, None] * self.factor * self.noise

    @property
    def gain(self) -> float:
        """The share of the plain averages' squared error that the model expects to remove."""
        return min(0.99, float(1 - self.variance.sum() / self.noise.sum()))


@dataclass(frozen=True, eq=False, repr=False)
class Hierarchy(Record):
    """Group g of `batch` is estimated in `bases[folds[g]]`, which was learnt without it.

    The last basis was learnt from all the groups, and serves new ones. `report` holds the pooled
    bands. `peers`, `shape` and `coupling` are the refinements, which have these `precisions`, and
    a unit of weight on them removes the share `saving` of a group's risk. `shape_centres` has, for
    each basis, the coordinates of its groups' average shape.
    """

    kernel: Kernel
    batch: Batch
    folds: np.ndarray
    landmarks: Sample
    bases: tuple[GroupBasis, ...]
    noise: PooledNoise
    report: FitReport
    peers: Peers
    shape: SharedShape | None
    shape_centres: np.ndarray
    coupling: Coupling | None
    precisions: np.ndarray
    saving: float
    seed: int

    @cached_property
    def between(self) -> np.ndarray:
        """Each band's variance between groups."""
        return between_variance(self.report, self.report.bands["factor"])

    @cached_property
    def between_draws(self) -> np.ndarray:
        """Posterior draws of `between`, (chains, draws, bands)."""
        return between_variance(self.report, self.report.draws["factor"])

    @cached_property
    def fitted(self) -> Estimates:
        return self.estimate(self.batch, np.arange(len(self.batch)))

    def estimate(self, batch: Batch, groups: np.ndarray | None = None) -> Estimates:
        """Estimate new groups, or the fitted ones with these numbers."""
        groups = np.full(len(batch), NEW_GROUP) if groups is None else groups
        folds = np.where(groups == NEW_GROUP, len(self.bases) - 1, self.folds[groups])
        gram = bind(self.kernel, batch.rows)
        projections = project(gram, batch, self.landmarks, self.bases, folds)
        band_filter = self.band_filter(projections, folds)
        averages = self.averages(batch, projections, band_filter, groups)
        weights = blending.blend_weights(self.precisions, band_filter.risk)
        steps = self.steps(averages, folds, wanted=self.precisions > 0)
        coordinates = averages.filtered + np.einsum("ga,gaj->gj", weights, steps)

        # The plain average comes in with the tail's factor, and the landmarks supply the rest.
        tail_factor = band_filter.factor[:, -1]
        beyond_tail = coordinates - tail_factor[:, None] * projections.offsets
        on_landmarks = np.empty((len(batch), len(self.landmarks)))
        for fold in np.unique(folds):
            basis, inside = self.bases[fold], folds == fold
            on_landmarks[inside] = np.outer(1 - tail_factor[inside], basis.centre)
            on_landmarks[inside] += beyond_tail[inside] @ basis.directions.T

        plain_risk = projections.variances.sum(axis=1) / projections.sizes
        stranger_factor = np.maximum(
            0, 1 - plain_risk / np.maximum(projections.squared_norms, 1e-300)
        )
        bands, stranger = band_filter.bands, band_filter.stranger[:, None]
        member = 1 - stranger
        risk_left = 1 - self.saving * member[:, 0] * weights.sum(axis=1)
        return Estimates(
            folds=folds,
            projections=projections,
            bands=bands,
            kinds=band_filter.kinds,
            stranger_factor=stranger_factor,
            factor=member * band_filter.factor + stranger * stranger_factor[:, None],
            noise=member * bands.noise + stranger * bands.own_noise,
            risk_left=np.maximum(risk_left, _LEAST_RISK_LEFT),
            on_landmarks=member * on_landmarks,
        )

    def band_filter(self, projections: Projections, folds: np.ndarray) -> BandFilter:
        centre_rows = np.array([basis.centre_rows for basis in self.bases])[folds]
        return BandFilter.of(self.noise.group_bands(projections, centre_rows), self.between)

    def averages(
        self, batch: Batch, projections: Projections, band_filter: BandFilter, groups: np.ndarray
    ) -> Averages:
        factors = band_filter.factor[:, self.noise.band[:-1]]
        mean_offsets = batch.means(self.shape_offsets(batch.rows.values))
        return Averages(projections.offsets, factors, mean_offsets, projections.sizes, groups)

    def shape_offsets(self, rows: np.ndarray) -> np.ndarray:
        """The rows' offsets from the shared shape, in the columns that it moves."""
        return np.empty((len(rows), 0)) if self.shape is None else self.shape.offsets(rows)

    def steps(self, averages: Averages, folds: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """From the filter's estimate to that of each `wanted` refinement: (Q, refinements, J)."""
        steps = np.zeros((len(folds), len(blending.REFINEMENTS), averages.offsets.shape[1]))
        for fold in np.unique(folds):
            inside = folds == fold
            some = averages.take(inside)
            for refinement, estimate in self._refined(some, fold, wanted).items():
                leading = slice(estimate.shape[1])
                steps[inside, refinement, leading] = estimate - some.filtered[:, leading]
        return steps

    def stack(self, batch: Batch | None = None) -> Stack:
        """The estimates of the fitted groups, or of new ones."""
        estimates = self.fitted if batch is None else self.estimate(batch)
        batch, blocks = self.batch if batch is None else batch, []
        for run in blocks_of(batch.sizes):
            part = batch.take(run)
            rows = part.rows.with_values(np.vstack([part.rows.values, self.landmarks.values]))
            weights = [
                part.averaging * estimates.own_weight[run],
                scipy.sparse.csr_array(estimates.on_landmarks[run].T),
            ]
            blocks.append(Block(Atoms.of(rows), scipy.sparse.vstack(weights, format="csr")))
        return Stack(self.kernel, tuple(blocks))

    def in_words(self) -> list[str]:
        lines = [
            f"Hierarchical {self.report.method}. Expected gain: about {self.fitted.gain:.0%} less "
            "squared error than the plain averages."
        ]
        if strangers := int(np.sum(self.fitted.stranger > 0.5)):
            lines.append(f"{strangers} group(s) are unlike the rest, and borrow little.")
        if checks := self.report.diagnostics:
            lines.append(
                f"Sampler: R-hat {checks['r_hat']:.3f}, bulk ESS {checks['ess_bulk']:.0f}, "
                f"{checks['divergences']} divergences."
            )
        return lines

    def _refined(self, averages: Averages, fold: int, wanted: np.ndarray) -> dict[int, np.ndarray]:
        """Each wanted refinement's coordinates in this fold's basis, or its leading ones."""
        basis, refined = self.bases[fold], {}
        if wanted[blending.PEERS]:
            offsets = self.peers.values @ basis.directions - basis.centre_coordinates
            refined[blending.PEERS] = self.peers.estimate(averages, offsets, self.noise.within[:-1])
        if wanted[blending.SHARED_SHAPE] and self.shape is not None:
            values = self.shape.values(self.kernel, averages, self.landmarks)
            refined[blending.SHARED_SHAPE] = values @ basis.directions - self.shape_centres[fold]
        if wanted[blending.COUPLING] and self.coupling is not None:
            refined[blending.COUPLING] = self.coupling.estimate(averages, fold)
        return refined
