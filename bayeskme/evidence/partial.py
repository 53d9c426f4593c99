"""The contrast of some columns of a design with others allowed for: its z², observed and null.

The features and the columns both lose what the nuisance explains. The columns' rows are then
permuted within strata (Dekker, Krackhardt and Snijders 2007) or change sign (De Santis et al.
2025), and lose it again, so that every arrangement is a partial correlation like the observed one.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse

from bayeskme.compute.linalg import positive_eigenpairs
from bayeskme.evidence.design import centred, summing
from bayeskme.evidence.labels import SIGNALS, principal_directions
from bayeskme.evidence.mixture import Prior
from bayeskme.evidence.views import Block

_ENTRIES_AT_ONCE = 2**23
_MOST_DENSE = 24


class Partial:
    """For units with a `precision`, in strata, and the dense columns of a `nuisance`.

    `columns` is sparse, and has at most so many `contrasts`. The units' noise is independent, but
    for standard normal multiples of the `shared` columns.
    """

    def __init__(
        self,
        columns: Any,
        contrasts: int,
        nuisance: np.ndarray,
        stratum: np.ndarray,
        precision: np.ndarray,
        shared: np.ndarray | None = None,
    ) -> None:
        self.stratum, self.precision, self.root = stratum, precision, np.sqrt(precision)[:, None]
        self.nuisance = np.empty((len(stratum), 0))
        self.nuisance = self._orthonormal(nuisance)
        self.shared = self.nuisance[:, :0] if shared is None else self.residuals(shared)
        self.dof = len(stratum) - int(stratum.max()) - 1 - self.nuisance.shape[1]
        self.marks: Any
        if columns.shape[1] <= _MOST_DENSE:
            self.marks = self._orthonormal(columns.toarray())
            self.contrasts = self.marks.shape[1]
        else:
            marks = scipy.sparse.csr_array(columns * self.root)
            self.marks = scipy.sparse.csr_array(marks / np.sqrt((marks**2).sum(axis=0) + 1e-300))
            self.contrasts = min(contrasts, self.dof)

    def residuals(self, values: np.ndarray) -> np.ndarray:
        """In units of their noise."""
        found = self.root * centred(values, self.stratum, self.precision)
        return found - self.nuisance @ (self.nuisance.T @ found)

    def _orthonormal(self, values: np.ndarray) -> np.ndarray:
        lengths = np.sqrt(self.precision @ values**2)
        found = self.residuals(values[:, lengths > 0] / lengths[lengths > 0])
        variances, axes = positive_eigenpairs(found.T @ found, floor=1e-10)
        return found @ (axes / np.sqrt(variances))

    def scores(
        self,
        block: Block,
        residuals: np.ndarray,
        order: np.ndarray | None,
        signs: list[tuple[np.ndarray, np.ndarray]],
    ) -> np.ndarray:
        """The log Bayes factors, (views, T), of a block's `residuals`.

        Either each arrangement has an `order` of the units, or `signs` has tables of signs, each
        with the column that every unit takes. Several tables add their variances.
        """
        block, vectors = principal_directions(block, residuals)
        vectors = np.hstack([vectors, self.shared, self.nuisance]).astype(np.float32)
        shares = self.precision / np.bincount(self.stratum, self.precision)[self.stratum]
        strata, squares = summing(self.stratum, np.sqrt(shares)).T.tocsr().astype(np.float32), []
        for marks in self._arranged(order, signs, vectors.shape[1]):
            shape = marks.shape[0] // self.marks.shape[1], self.marks.shape[1], vectors.shape[1]
            sums = (marks @ vectors).reshape(shape)
            sums = np.einsum("tkr,tkr->rt", sums, sums).astype(float)
            whole = (marks**2).sum(axis=1).reshape(shape[:2]).sum(axis=1)
            means = ((marks @ strata) ** 2).sum(axis=1).reshape(shape[:2]).sum(axis=1)
            own, shared, lost = np.split(sums, np.cumsum([block.width, self.shared.shape[1]]))
            left = whole - means + shared.sum(axis=0) - lost.sum(axis=0)
            squares.append(self.dof * own / np.maximum(left, 1e-4 * whole + 1e-30))
        found = np.hstack(squares)
        found[:, 1:] *= max(len(signs), 1)
        dof = float(self.dof) if order is not None else np.inf
        prior = Prior.of(
            block.directions, block.variances, block.width, SIGNALS, dof, self.contrasts
        )
        return prior.log_factors(found)

    def _arranged(
        self, order: np.ndarray | None, signs: list[tuple[np.ndarray, np.ndarray]], width: int
    ) -> Iterator[Any]:
        """Some arrangements' marks, (T · columns, units)."""
        (units, columns), count = self.marks.shape, len(signs[0][0] if order is None else order)
        is_dense = isinstance(self.marks, np.ndarray)
        marks = (self.marks.T if is_dense else self.marks.T.tocsr()).astype(np.float32)
        step = max(
            1, _ENTRIES_AT_ONCE // ((units * columns if is_dense else marks.nnz) + columns * width)
        )
        for start in range(0, count, step):
            some = slice(start, start + step)
            factors: Any = np.sum(
                [table[some][:, unit] for table, unit in signs], axis=0, dtype=np.float32
            )
            if is_dense:
                moved = (
                    marks * factors[:, None]
                    if order is None
                    else marks[:, order[some]].swapaxes(0, 1)
                )
                yield moved.reshape(-1, units)
                continue
            taken = len(range(count)[some])
            if order is None:
                places, entries = (
                    np.tile(marks.indices, taken),
                    marks.data * factors[:, marks.indices],
                )
            else:
                places, entries = order[some][:, marks.indices], np.tile(marks.data, taken)
            starts = np.append(0, np.cumsum(np.tile(np.diff(marks.indptr), taken)))
            yield scipy.sparse.csr_array(
                (entries.ravel(), places.ravel(), starts), (taken * columns, units)
            )
