"""Groups that borrow from each other: the mixed model with one term, a random intercept."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.special import expit

from bayeskme.bands.model import BandModel
from bayeskme.data.record import Record
from bayeskme.data.sample import Sample
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.draws import fingerprint
from bayeskme.embedding.fit_report import FitReport
from bayeskme.gram.matrices import bind
from bayeskme.groups.batch import Batch
from bayeskme.groups.stack import Block, Stack, blocks_of
from bayeskme.kernels.base import Kernel
from bayeskme.mixed.cells import CellPosterior, OwnRows, estimate_of, posterior_of, tails_shown
from bayeskme.mixed.equations import INTERCEPT, Layout, Sums
from bayeskme.mixed.frame import Frame
from bayeskme.mixed.means import Answerer, Quantity
from bayeskme.mixed.model import NO_LEVEL, Cells, MixedModel
from bayeskme.mixed.stand_ins import private_labels
from bayeskme.report.progress import progress_bar
from bayeskme.storage.format_2_groups import StoredRule


class Estimates(NamedTuple):
    """G estimates: `own_weight` times the plain average, plus `on_points`, (G, points)."""

    own_weight: np.ndarray
    points: Sample
    on_points: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Hierarchy(Record):
    """The `mixed` model of the groups in `batch`, their `estimates`, and a typical one's `report`.

    New groups are estimated by the model, or by the `rule` that a file brought with it.
    """

    batch: Batch
    mixed: MixedModel
    estimates: Estimates
    report: FitReport
    rule: StoredRule | None = None

    @classmethod
    def fit(
        cls, kernel: Kernel, batch: Batch, band_model: BandModel, seed: int, progress: bool | None
    ) -> "Hierarchy":
        """Some group must have more than one row."""
        count, weights = len(batch), batch.shares * batch.effective_sizes[batch.group]
        layout = Layout(
            np.append(np.zeros(count, dtype=int), INTERCEPT), np.ones(count + 1), count, 1
        )
        with progress_bar(3, "Fitting groups", progress) as bar:
            frame = Frame.of(kernel, batch.rows, weights, None, seed, batch.group)
            sums = Sums.of(frame, batch.rows, _design(count)[batch.group], weights)
            bar.update()
            groups = np.arange(count)
            mixed = MixedModel.fit(
                frame, layout, sums, float(weights.sum()), ["group"], groups, band_model, seed
            )
            bar.update()
            return cls(batch, mixed, _estimates(mixed, batch, _cells(mixed, batch)), mixed.report)

    @property
    def kernel(self) -> Kernel:
        return self.mixed.frame.kernel

    @property
    def seed(self) -> int:
        return self.mixed.seed

    @cached_property
    def cells(self) -> Cells:
        return _cells(self.mixed, self.batch)

    @property
    def plain_risk(self) -> np.ndarray:
        return self.mixed.row_variance(self.cells) / self.batch.effective_sizes

    @property
    def own_variance(self) -> np.ndarray:
        """Each group's expected squared error, less the centre's, which cancels between groups."""
        mixed, cells, count = self.mixed, self.cells, len(self.batch)
        centre = mixed.predict(
            scipy.sparse.eye_array(1, count + 1, k=count), np.zeros((1, 1)), np.array([NO_LEVEL])
        )
        borrowed = 1 - np.minimum(
            self.batch.effective_sizes[:, None] * cells.variances / cells.noise, 1
        )
        own = np.maximum(cells.variances - borrowed**2 * centre.variances, 0)
        return mixed.risk(
            cells._replace(variances=own, tail=np.maximum(cells.tail - centre.tail, 0))
        )

    @cached_property
    def unlike(self) -> np.ndarray:
        """Each group's probability of belonging to a few whose offsets are five times the usual."""
        mixed, count = self.mixed, len(self.batch)
        offsets = self.cells.means - np.median(self.cells.means, axis=0)
        squares = np.sum(offsets @ mixed.turned.metric * offsets, axis=1) + mixed.risk(self.cells)
        # Two degrees of freedom make the squares exponential, with a median of log 2 of their mean.
        relative = (
            np.log(2)
            * squares
            / (np.median(squares) + 1e-300)
            * np.minimum(self.plain_risk.mean() / (mixed.risk(self.cells) + 1e-300), 1)
        )
        return np.maximum(
            expit(relative * (1 - 1 / 25) - np.log(25 * 19)) * (count > 2), self.cells.unlike
        )

    def member(self, group: int) -> CellPosterior:
        own_weight, points, on_points = self.estimates
        own = _own_rows(self.batch.take([group]), own_weight[group])
        estimate = points, on_points[group]
        return posterior_of(
            self.mixed, self.cells.take([group]), own, self._private, group, estimate
        )

    def embed(self, batch: Batch) -> CellPosterior:
        """The posterior of the one new group in `batch`."""
        cell = self._new(batch)
        own_weight, points, on_points = self._estimates(batch, cell)
        own, stream = _own_rows(batch, own_weight[0]), fingerprint(batch.rows)
        return posterior_of(self.mixed, cell, own, self._private, stream, (points, on_points[0]))

    def expect(self, f: Quantity, prob: float) -> pd.DataFrame:
        return self._answerer.table(f, prob, self.seed)

    def stack(self, batch: Batch | None = None) -> Stack:
        """The estimates of the fitted groups, or of new ones."""
        found = self.estimates if batch is None else self._estimates(batch, self._new(batch))
        batch, blocks = self.batch if batch is None else batch, []
        for run in blocks_of(batch.sizes):
            part = batch.take(run)
            weights = [
                part.averaging * found.own_weight[run],
                scipy.sparse.csr_array(found.on_points[run].T),
            ]
            rows = part.rows.followed_by(found.points, "points")
            blocks.append(Block(Atoms.of(rows), scipy.sparse.vstack(weights, format="csr")))
        return Stack(self.kernel, tuple(blocks))

    def covariances_along(self, axes: np.ndarray) -> np.ndarray:
        """(groups, c, c), on c orthonormal functions with these values at the anchors."""
        along = self.mixed.turned.functions.T @ axes
        return np.einsum("gj,ja,jb->gab", self.cells.variances, along, along, optimize=True)

    def in_words(self) -> list[str]:
        report = self.report
        gain = np.clip(
            1 - self.mixed.risk(self.cells).sum() / (self.plain_risk.sum() or 1), 0, 0.99
        )
        lines = [
            f"Hierarchical {report.method}. Expected gain: about {gain:.0%} less squared error "
            "than the plain averages."
        ]
        if far := int(np.sum(self.unlike > 0.5)):
            lines.append(f"{far} group(s) are unlike the rest, and borrow little.")
        return lines + report.sampler_in_words()

    @cached_property
    def _private(self) -> dict[int, np.ndarray]:
        return private_labels(self.batch.rows, self.batch.group)

    @cached_property
    def _answerer(self) -> Answerer:
        mixed, shares = self.mixed, scipy.sparse.csr_array(self.batch.averaging.T)
        kept = scipy.sparse.csr_array(shares * self.estimates.own_weight[:, None])
        return Answerer(
            mixed.frame,
            mixed.turn,
            mixed.noise,
            self.cells,
            self.batch.rows,
            shares,
            kept,
            mixed.rows,
            True,
        )

    def _new(self, batch: Batch) -> Cells:
        frame, sizes = self.mixed.frame, batch.effective_sizes
        sums = Sums.of(frame, batch.rows, _design(len(batch))[batch.group, :-1], batch.shares)
        within = np.maximum(sums.lengths - sums.cross**2 @ frame.of_bands, 0)
        unbiasing = np.where(sizes > 1.001, sizes / np.maximum(sizes - 1, 1e-3), 0)
        cells = self.mixed.new_levels(sums.cross, sizes, unbiasing[:, None] * within)
        return _with_tails(self.mixed, batch, cells)

    def _estimates(self, batch: Batch, cells: Cells) -> Estimates:
        if self.rule is None:
            return _estimates(self.mixed, batch, cells)
        return Estimates(*self.rule.estimates(batch))


def _design(count: int) -> scipy.sparse.csr_array:
    """Each group's row of the design."""
    return scipy.sparse.hstack([scipy.sparse.eye_array(count), np.ones((count, 1))], format="csr")


def _cells(mixed: MixedModel, batch: Batch) -> Cells:
    count = len(batch)
    cells = mixed.predict(_design(count), np.zeros((count, 1)), np.arange(count))
    return _with_tails(mixed, batch, cells)


def _with_tails(mixed: MixedModel, batch: Batch, cells: Cells) -> Cells:
    sizes = batch.effective_sizes
    shown = tails_shown(mixed.frame, batch.rows, batch.group, sizes)
    return cells._replace(tail=cells.tail + shown * np.maximum(1 / sizes - cells.tail, 0))


def _own_weights(batch: Batch, cells: Cells) -> np.ndarray:
    return np.minimum(batch.effective_sizes * cells.tail, 1)


def _own_rows(group: Batch, own_weight: float) -> OwnRows:
    return OwnRows(group.rows, group.shares, own_weight * group.shares, group.positions)


def _estimates(mixed: MixedModel, batch: Batch, cells: Cells) -> Estimates:
    anchors, own_weight = mixed.frame.anchors, _own_weights(batch, cells)
    at_anchors = bind(mixed.frame.kernel, batch.rows).values(
        anchors.values, batch.averaging * own_weight
    )
    return Estimates(own_weight, anchors, estimate_of(mixed, cells, at_anchors.T))
