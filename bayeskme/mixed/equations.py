"""Henderson's (1975) mixed-model equations, from sums over the rows.

With Z the design, W the rows' weights, F their features and S the effects' prior deviations in
units of the noise's, the effects are u = Sv, where (I + SZᵀWZS)v = SZᵀWF (Bates et al. 2015).
Columns that nest in one factor's levels form small independent blocks, and the rest a dense border,
so the cost is linear in those levels. `Factor` works in NumPy and in JAX.
"""

import operator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from bayeskme.data.record import Record
from bayeskme.data.sample import Sample
from bayeskme.mixed.frame import Frame

INTERCEPT = -1  # in place of a term's number. Its prior is flat.
_ROWS_AT_ONCE = 8192


class Sums(NamedTuple):
    """`gram` is ZᵀWZ, `cross` is ZᵀWF and `squares` is FᵀWF.

    `lengths` has each column's ZᵀW‖F‖² in each band, and `tail` the weighted sum of what the
    anchors' span leaves of ‖φ‖².
    """

    gram: scipy.sparse.csr_array
    cross: np.ndarray
    squares: np.ndarray
    lengths: np.ndarray
    tail: float

    @classmethod
    def of(cls, frame: Frame, rows: Sample, design: Any, weights: np.ndarray) -> "Sums":
        """`design` is Z, which is sparse."""
        design = scipy.sparse.csr_array(design)
        weighted, count = scipy.sparse.csr_array(design * weights[:, None]), design.shape[1]
        cross, lengths = np.zeros((count, len(frame))), np.zeros((count, frame.of_bands.shape[1]))
        squares, tail = np.zeros((len(frame), len(frame))), 0.0
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = slice(start, start + _ROWS_AT_ONCE)
            features, tails = frame.features_and_tails(rows.take(some))
            used = np.unique(weighted[some].indices)
            own = weighted[some][:, used].T
            cross[used] += own @ features
            lengths[used] += own @ (features**2 @ frame.of_bands)
            features *= np.sqrt(weights[some])[:, None]
            squares, tail = squares + features.T @ features, tail + weights[some] @ tails
        return cls(scipy.sparse.csr_array(design.T @ weighted), cross, squares, lengths, tail)

    def __add__(self, other: "Sums") -> "Sums":  # type: ignore[override]
        return Sums(*map(operator.add, self, other))

    def coded(self, coding: Any) -> "Sums":
        """For the design Z @ `coding`."""
        gram = scipy.sparse.csr_array(coding.T @ self.gram @ coding)
        return self._replace(
            gram=gram, cross=coding.T @ self.cross, lengths=coding.T @ self.lengths
        )


class Arrow(NamedTuple):
    """A symmetric matrix: its `blocks`, (B, k, k), their `edge`, (B, k, p), and the `border`."""

    blocks: Any
    edge: Any
    border: Any


@dataclass(frozen=True, eq=False, repr=False)
class Layout(Record):
    """The design's columns are `count` blocks of equal `width`, then the border.

    `term` numbers each column's term. A block may be padded with columns that no row uses. A
    column's prior variance is its term's ratio over its `weight`.
    """

    term: np.ndarray
    weight: np.ndarray
    count: int
    width: int

    @property
    def terms(self) -> int:
        return int(self.term.max()) + 1

    @property
    def intercept(self) -> int:
        return int(np.argmin(self.term))

    @cached_property
    def of_terms(self) -> np.ndarray:
        """Which columns each term has, (terms, q)."""
        return 1.0 * (self.term == np.arange(self.terms)[:, None])

    def arrow(self, gram: scipy.sparse.csr_array) -> Arrow:
        inner, shape = self.count * self.width, (self.count, self.width, -1)
        blocks, own = np.zeros((inner, self.width)), gram[:inner, :inner].tocoo()
        blocks[own.row, own.col % self.width] = own.data
        edge = gram[:inner, inner:].toarray()
        return Arrow(
            blocks.reshape(*shape[:2], self.width),
            edge.reshape(*shape[:2], edge.shape[1]),
            gram[inner:, inner:].toarray(),
        )


class Factor(NamedTuple):
    """The inverse of P = diag(ridge) + SAS, for an arrow A and `scale` S.

    It is diag(`blocks`, 0) + [`edge`; −I] `border` [`edge`; −I]ᵀ.
    """

    scale: Any
    blocks: Any
    edge: Any
    border: Any
    log_determinant: Any

    @classmethod
    def of(cls, arrow: Arrow, scale: Any, ridge: Any) -> "Factor":
        xp, (count, width, border) = scale.__array_namespace__(), arrow.edge.shape
        inner = count * width
        own, shared = scale[:inner].reshape(count, width, 1), scale[inner:]
        blocks = own * arrow.blocks * own.mT + ridge[:inner].reshape(own.shape) * xp.eye(width)
        if width == 1:
            inverse, log_determinant = 1 / blocks, xp.log(blocks).sum()
        else:
            inverse, log_determinant = xp.linalg.inv(blocks), xp.linalg.slogdet(blocks)[1].sum()
        edge = own * arrow.edge * shared
        # Nested terms make a block nearly singular, and its inverse would swamp a small ridge.
        solved = inverse * edge if width == 1 else xp.linalg.solve(blocks, edge)
        solved = solved.reshape(inner, border)
        schur = shared[:, None] * arrow.border * shared + xp.diag(ridge[inner:])
        schur = schur - edge.reshape(inner, border).T @ solved
        log_determinant = log_determinant + xp.linalg.slogdet(schur)[1]
        return cls(scale, inverse, solved, xp.linalg.inv(schur), log_determinant)

    def solve(self, right: Any) -> Any:
        """P⁻¹ times (q, c)."""
        inner, columns = len(self.edge), right.shape[1]
        shared = self.border @ (right[inner:] - self.edge.T @ right[:inner])
        own = _times(self.blocks, right[:inner].reshape(*self.blocks.shape[:2], columns))
        own = own.reshape(inner, columns) - self.edge @ shared
        return shared.__array_namespace__().concatenate([own, shared])

    def quadratic(self, right: Any) -> Any:
        """tr(RᵀP⁻¹R), for R of (q, c)."""
        own = right[: len(self.edge)]
        shared = right[len(self.edge) :] - self.edge.T @ own
        own = own.reshape(*self.blocks.shape[:2], right.shape[1])
        return (own * _times(self.blocks, own)).sum() + (shared * (self.border @ shared)).sum()

    def effects(self, cross: Any) -> Any:
        """SP⁻¹S times (q, c)."""
        return self.scale[:, None] * self.solve(self.scale[:, None] * cross)

    def diagonal(self) -> np.ndarray:
        """Of P⁻¹."""
        own = np.einsum("bii->bi", self.blocks).ravel()
        own = own + np.einsum("ip,ip->i", self.edge @ self.border, self.edge)
        return np.append(own, self.border.diagonal())

    def forms(self, left: Any, right: Any) -> np.ndarray:
        """aᵀSP⁻¹Sb for each row a of `left` and the same row b of `right`, both sparse, (c, q)."""
        inner, count = len(self.edge), len(self.blocks)
        (a, far_a), (b, far_b) = (self._split(each) for each in (left, right))
        found = np.einsum("cp,cp->c", far_a @ self.border, far_b)
        if not inner:
            return found
        entries = self.blocks, np.arange(count), np.arange(count + 1)
        return found + ((a @ scipy.sparse.bsr_array(entries, (inner, inner))) * b).sum(axis=1)

    def _split(self, rows: Any) -> tuple[Any, np.ndarray]:
        rows, inner = scipy.sparse.csr_array(rows * self.scale), len(self.edge)
        return rows[:, :inner], rows[:, inner:].toarray() - rows[:, :inner] @ self.edge


def _times(blocks: Any, right: Any) -> Any:
    return blocks * right if blocks.shape[1] == 1 else blocks @ right
