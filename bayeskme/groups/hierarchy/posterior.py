"""One group's posterior under the hierarchical model."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.draws import fingerprint
from bayeskme.embedding.fit_report import FitReport
from bayeskme.embedding.posterior import Posterior
from bayeskme.embedding.uncertainty import DrawUncertainty, Uncertainty
from bayeskme.groups.batch import Batch
from bayeskme.groups.hierarchy.model import NEW_GROUP, Estimates, Hierarchy
from bayeskme.groups.hierarchy.spread import spread_of
from bayeskme.groups.hierarchy.uncertainty import factor_draws, kind_uniforms, seed_of_group

_BORROWED_DOF = 6


@dataclass(frozen=True, eq=False, repr=False)
class GroupPosterior(Posterior):
    """A posterior that borrows its variance from other groups, and so needs only one row."""

    least_spread: ClassVar[float] = 0.6  # With one sample's, a narrow kernel's ball covers 0.74.

    def row_weights(self) -> np.ndarray | None:
        """All atoms are real rows, so what is borrowed counts in expectations and quantiles."""
        return None

    def uncertainty(self) -> Uncertainty:
        """From the draws, which borrow too. A few rows' own spread would say far less."""
        return DrawUncertainty(self.coefficients, *self.deviations(None, 0))

    @property
    def tail_dof(self) -> float:
        return self.report.effective_rows - 1 + _BORROWED_DOF


def posterior_of(hierarchy: Hierarchy, batch: Batch, group: int = NEW_GROUP) -> GroupPosterior:
    """Of the one group in `batch`, which is new, or else is the fitted one with this number."""
    estimate = hierarchy.estimate(batch, np.array([group]))
    size, landmarks = len(batch.rows), hierarchy.landmarks
    rows = batch.rows.with_values(np.vstack([batch.rows.values, landmarks.values]))
    seed = seed_of_group(hierarchy.seed, fingerprint(batch.rows) if group == NEW_GROUP else group)
    factors = factor_draws(hierarchy, estimate, 0, kind_uniforms(hierarchy, seed))
    centre = (1 - estimate.stranger[0]) * hierarchy.bases[estimate.folds[0]].centre
    return GroupPosterior(
        kernel=hierarchy.kernel,
        atoms=Atoms(rows, np.arange(len(rows)) < size, positions=batch.positions),
        coefficients=np.append(estimate.own_weight[0] * batch.shares, estimate.on_landmarks[0]),
        spread=spread_of(hierarchy, estimate, batch, factors.reshape(-1, factors.shape[-1])),
        report=_report(hierarchy, estimate, size, factors),
        plain_coefficients=np.append(batch.shares, np.zeros(len(landmarks))),
        centre_coefficients=np.append(np.zeros(size), centre),
        risk=float(estimate.variance.sum()),
        shortfall=float(estimate.variance.sum()),  # No rows are held out, so it has its mean.
        seed=seed,
        unshrunk_mass=1.0,
    )


def _report(hierarchy: Hierarchy, estimate: Estimates, rows: int, factors: np.ndarray) -> FitReport:
    pooled, is_stranger = hierarchy.report, estimate.stranger[0] > 0.5
    return FitReport(
        method=f"hierarchical {pooled.method}",
        centre="zero, since it is unlike the other groups" if is_stranger else pooled.centre,
        rows=rows,
        effective_rows=float(estimate.projections.sizes[0]),
        gain=estimate.gain,
        scale=1.0,
        bands={
            "eigenvalue": pooled.bands["eigenvalue"],
            "energy": estimate.bands.energy[0],
            "noise": estimate.noise[0],
            "dof": hierarchy.noise.dof,
            "factor": estimate.factor[0],
        },
        draws=pooled.draws | {"factor": factors},
        sampler=pooled.sampler,
    )
