"""Functions of (x, y) that are sums of centred pairs, as the witness of dependence is."""

from dataclasses import dataclass, replace

import numpy as np

from bayeskme.compute.limits import check_pairs
from bayeskme.compute.tiles import Weights
from bayeskme.data.sample import Column, Name, Sample
from bayeskme.effects.centring import Centring, centred_strips
from bayeskme.embedding.atoms import Atoms
from bayeskme.errors import InputError
from bayeskme.gram.matrices import bind
from bayeskme.kernels.base import Kernel, Product

_MOST_CELLS_ITEMISED = 10**8


@dataclass(frozen=True, eq=False, repr=False)
class CentredPairs(Atoms):
    """Atom i is (k(xᵢ, ·) − μ̂_X) ⊗ (l(yᵢ, ·) − μ̂_Y), for the kernel `Product(k, l)`.

    Their mean is the joint embedding less the product of the marginal ones, which written out
    would take n² rows. The first `width` columns of `rows` are X's. The means are the plain ones,
    unless `centring` gives the rows weights or strata.
    """

    width: int = 1
    centring: Centring | None = None

    @property
    def _means(self) -> Centring:
        return self.centring or Centring.on_plain_mean(len(self.rows))

    def mass(self, weights: np.ndarray) -> float:
        return 0.0

    def values(self, kernel: Kernel, x: Sample, weights: Weights) -> np.ndarray:
        return self._products(kernel, x, weights, None)

    def inner(self, kernel: Kernel, mine: Weights, other: Atoms, theirs: Weights) -> np.ndarray:
        if other.components:
            atoms, itemised = self.itemised(mine)
            return atoms.inner(kernel, itemised, other, theirs)
        centring = other._means if isinstance(other, CentredPairs) else None
        return np.asarray(self._products(kernel, other.rows, mine, centring).T @ theirs)

    def _products(
        self, kernel: Kernel, x: Sample, weights: Weights, centring: Centring | None
    ) -> np.ndarray:
        """Inner products with the features of the rows `x`, or with their own centred pairs."""
        check_pairs(len(x), len(self.rows))
        strips = (
            centred_strips(gram, self._means, gram.on(x), centring)
            for gram in bind(kernel, self.rows).factors()
        )
        result = np.empty((len(x), weights.shape[1]))
        for (index, first), (_, second) in zip(*strips, strict=True):
            result[index] = (weights.T @ (first * second)).T
        return result

    def aligned_to(self, like: Sample, argument: str) -> Atoms:
        if self.rows.columns is like.columns:
            return self
        if like.positions_in(self.rows, argument) != list(range(len(like.columns))):
            raise InputError(
                f"{argument} is a witness of dependence, with the columns {self.rows.names}. Put "
                "the other embedding's columns in that order."
            )
        return replace(self, rows=like.align(self.rows, argument))

    def plus(self, mine: np.ndarray, other: Atoms, theirs: np.ndarray) -> tuple[Atoms, np.ndarray]:
        if isinstance(other, CentredPairs) and self._same_as(other):
            return self, mine + theirs
        return super().plus(mine, other, theirs)

    def _same_as(self, other: "CentredPairs") -> bool:
        mine, theirs = ((each.rows.comparable, *each._means) for each in (self, other))
        return all(map(np.array_equal, mine, theirs))

    def itemised(self, weights: np.ndarray) -> tuple[Atoms, np.ndarray]:
        """Every row of X beside every row of Y, with the weights Hᵀ diag(w) H; H centres."""
        (n, columns), values = self.rows.values.shape, self.rows.values
        if n * n * columns > _MOST_CELLS_ITEMISED:
            raise InputError(
                f"This witness is made of {n:,} pairs, so writing it out takes {n * n:,} rows, and "
                f"the limit is {_MOST_CELLS_ITEMISED:,} cells. Evaluate it at rows, use .inner, "
                "or estimate it from fewer rows."
            )
        first, second = np.divmod(np.arange(n * n), n)
        rows = np.hstack([values[first, : self.width], values[second, self.width :]])
        stratum, within = self._means
        # Weights may have a column for each of several functions.
        within = within.reshape(n, *[1] * (weights.ndim - 1))
        totals = np.zeros((stratum.max() + 1, *weights.shape[1:]))
        np.add.at(totals, stratum, weights)
        result = within[first] * within[second] * totals[stratum[first]]
        result -= within[first] * weights[second] + weights[first] * within[second]
        result[stratum[first] != stratum[second]] = 0
        result[first == second] += weights
        return Atoms(self.rows.with_values(rows), first == second), result

    def as_points(self, weights: np.ndarray, size: int, seed: int) -> tuple[Sample, np.ndarray]:
        atoms, itemised = self.itemised(weights)
        return atoms.rows, itemised


def side_by_side(x: Sample, y: Sample) -> Sample:
    """X's columns, then Y's. Columns without names, or with shared ones, are named by side."""
    shared = set(x.names) & set(y.names)

    def renamed(sample: Sample, side: str) -> list[Column]:
        def name(column: Column) -> str:
            if isinstance(column.name, str):
                return f"{side}.{column.name}" if column.name in shared else column.name
            return side if len(sample.columns) == 1 else f"{side}{column.name}"

        return [replace(column, name=name(column)) for column in sample.columns]

    columns = renamed(x, "x") + renamed(y, "y")
    if len({column.name for column in columns}) < len(columns):
        sides = "x" * len(x.columns) + "y" * len(y.columns)
        named = zip(sides, x.columns + y.columns, strict=True)
        columns = [replace(column, name=f"{side}.{column.name}") for side, column in named]
    return Sample(np.hstack([x.values, y.values]), tuple(columns), "frame")


def product_kernel(
    kernel_x: Kernel, kernel_y: Kernel, x: Sample, y: Sample, both: Sample
) -> Kernel:
    """k(x, x′)·l(y, y′), on the columns of `side_by_side(x, y)`."""

    def moved(kernel: Kernel, sample: Sample, names: list[Name]) -> Kernel:
        return kernel.map_leaves(
            lambda leaf: leaf.replace(
                columns=tuple(names[j] for j in kernel.positions(leaf, sample))
            )
        )

    width = len(x.columns)
    return Product(moved(kernel_x, x, both.names[:width]), moved(kernel_y, y, both.names[width:]))
