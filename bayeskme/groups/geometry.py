"""Where the groups' estimates lie: their inner products, their distances from all rows, a map."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayeskme.compute.linalg import NEGLIGIBLE, positive_eigenpairs
from bayeskme.data.splits import subsample
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.embedding import Embedding
from bayeskme.gram.matrices import HeldGram
from bayeskme.gram.nystrom import Nystrom
from bayeskme.gram.pca import principal_components
from bayeskme.groups.fitting import GroupModel
from bayeskme.groups.hierarchy import Hierarchy
from bayeskme.groups.stack import Stack, squared_distances

# Beyond these, exact answers would compare every row with every row, and landmarks stand in.
_MOST_ROWS_POOLED = 16_384
_MOST_GROUPS_MAPPED = 1000
_ROWS_STANDING_IN = 4096
_LANDMARKS = 384


class GroupMap(NamedTuple):
    """`positions`, (groups, 2), on the estimates' two leading principal components.

    `shares` has each axis's share of the variance. `covariances`, (groups, 2, 2), are those of the
    positions under the hierarchical model, and `None` without it.
    """

    positions: np.ndarray
    covariances: np.ndarray | None
    shares: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Geometry:
    """Each part is costly, so it is computed when first needed and then kept."""

    model: GroupModel

    @cached_property
    def pooled(self) -> Embedding:
        batch = self.model.batch
        return Embedding(self.model.kernel, Atoms.of(batch.rows), batch.pooled_shares)

    @cached_property
    def products(self) -> np.ndarray:
        """The estimates' inner products, (groups, groups)."""
        return self._stack.inner(self._stack)

    @cached_property
    def squares_from_pooled(self) -> np.ndarray:
        """Each estimate's squared distance from `pooled`."""
        model, rows = self.model, self.model.batch.rows
        pooled = self.pooled if len(rows) <= _MOST_ROWS_POOLED else self._stand_in_for_pooled()
        if isinstance(model, Hierarchy):
            at_rows = pooled.atoms.values(model.kernel, rows, pooled.coefficients[:, None])
            products = model.estimates.own_weight[:, None] * model.batch.means(at_rows)
            products += model.estimates.on_points @ pooled(model.estimates.points)[:, None]
        else:
            products = self._stack.inner(Stack.of(model.kernel, rows, [pooled]))
        pooled_norm = np.array([pooled.norm() ** 2])
        return squared_distances(products, self._stack.squared_norms(), pooled_norm)[:, 0]

    def map(self) -> GroupMap:
        model, count = self.model, len(self.model.batch)
        if count <= _MOST_GROUPS_MAPPED:
            components = principal_components(HeldGram(self.products), floor=NEGLIGIBLE)
            variances, positions = components.values, components.leading(2).coordinates
        else:
            coordinates = self._stack.at(self._span.landmarks).T @ self._span.whitening
            coordinates -= coordinates.mean(axis=0)
            variances, axes = positive_eigenpairs(coordinates.T @ coordinates / count)
            positions = coordinates @ axes[:, :2]
        # Two groups span one axis, and equal ones span none.
        absent, covariances = (0, 2 - positions.shape[1]), None
        if isinstance(model, Hierarchy):
            # Each axis is the combination of the estimates that their positions along it give.
            anchors = model.mixed.frame.anchors
            functions = self._stack.values(anchors, positions / (count * variances[:2]))
            covariances = model.covariances_along(functions)
            covariances = np.pad(covariances, ((0, 0), absent, absent))
        shares = np.pad(variances[:2] / variances.sum(), absent)
        return GroupMap(np.pad(positions, ((0, 0), absent)), covariances, shares)

    def _stand_in_for_pooled(self) -> Embedding:
        """A subsample's average, corrected to equal `pooled` along the landmarks' span."""
        model, span, rows = self.model, self._span, self.model.batch.rows
        picked, shares = subsample(rows, model.batch.pooled_shares, _ROWS_STANDING_IN, model.seed)
        rough = Embedding(model.kernel, Atoms.of(rows.take(picked)), shares)
        shortfall = self.pooled(span.landmarks) - rough(span.landmarks)
        correction = span.whitening @ (shortfall @ span.whitening)
        atoms = Atoms.of(rows.take(np.append(picked, span.pivots)))
        return Embedding(model.kernel, atoms, np.append(shares, correction))

    @cached_property
    def _span(self) -> Nystrom:
        model = self.model
        return Nystrom.from_rows(model.kernel, model.batch.rows, _LANDMARKS, model.seed)

    @cached_property
    def _stack(self) -> Stack:
        return self.model.stack()
