"""Several groups of rows in one sample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse

from bayeskme.data.record import Record
from bayeskme.data.sample import Sample
from bayeskme.data.splits import shuffled_order
from bayeskme.embedding.spread import frame_matrix


@dataclass(frozen=True, eq=False, repr=False)
class Batch(Record):
    """`rows` holds one group after another, and `sizes` says how many rows each has.

    Within a group the rows are in a seeded random order, so its first rows are a fair subsample.
    `weights` has a positive number for each row, or is `None` if all rows count the same.
    `positions` are the rows' numbers in the user's table, if they are known.
    """

    rows: Sample
    sizes: np.ndarray
    weights: np.ndarray | None = None
    positions: np.ndarray | None = None

    @classmethod
    def of(
        cls, sample: Sample, group: np.ndarray, seed: int, weights: np.ndarray | None = None
    ) -> "Batch":
        """From each row's group number. The order of the rows makes no difference."""
        # Equal rows are told apart by their group, and then by their weight, which is at most one.
        tie_breaker = group if weights is None else group + weights / 2
        # One shuffle of all rows: the same one within each group would put one quantile first.
        shuffled = shuffled_order(sample, seed, tie_breaker)
        order = shuffled[np.argsort(group[shuffled], kind="stable")]
        ordered_weights = None if weights is None else weights[order]
        return cls(sample.take(order), np.bincount(group), ordered_weights, order)

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def starts(self) -> np.ndarray:
        """Each group's first row."""
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def group(self) -> np.ndarray:
        """Each row's group."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @cached_property
    def shares(self) -> np.ndarray:
        """Each row's weight in its group's plain average."""
        if self.weights is None:
            return 1 / self.sizes[self.group]
        return self.weights / np.add.reduceat(self.weights, self.starts)[self.group]

    @property
    def pooled_shares(self) -> np.ndarray:
        """Each row's weight in the plain average of all rows."""
        weights = np.ones(len(self.rows)) if self.weights is None else self.weights
        return weights / weights.sum()

    @cached_property
    def effective_sizes(self) -> np.ndarray:
        """Each group's (Σw)²/Σw², which is its size if it has no weights."""
        if self.weights is None:
            return self.sizes
        return 1 / np.add.reduceat(self.shares**2, self.starts)

    @property
    def averaging(self) -> scipy.sparse.csr_array:
        """The weights of the groups' plain averages, (rows, groups)."""
        return frame_matrix(self.group, self.shares)

    def means(self, values: np.ndarray) -> np.ndarray:
        """Each group's plain average of some values, from (rows, c) to (groups, c)."""
        if self.weights is None:
            return np.add.reduceat(values, self.starts) / self.sizes[:, None]
        return np.add.reduceat(self.shares[:, None] * values, self.starts)

    def first_rows(self, groups: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The numbers of the first `counts` rows of these groups, one group after another."""
        earlier = np.cumsum(counts) - counts
        return np.repeat(self.starts[groups] - earlier, counts) + np.arange(counts.sum())

    def take(self, groups: Sequence[int] | np.ndarray) -> "Batch":
        groups = np.asarray(groups)
        rows = self.first_rows(groups, self.sizes[groups])
        weights = None if self.weights is None else self.weights[rows]
        positions = None if self.positions is None else self.positions[rows]
        return Batch(self.rows.take(rows), self.sizes[groups], weights, positions)


def runs_of(sizes: np.ndarray, most_rows: int, most_groups: int) -> Iterator[np.ndarray]:
    """Runs of consecutive groups within both limits. A larger group is a run of its own."""
    ends, first = np.cumsum(sizes), 0
    while first < len(sizes):
        fitting = np.searchsorted(ends, ends[first] - sizes[first] + most_rows, side="right")
        stop = int(np.clip(fitting, first + 1, first + most_groups))
        yield np.arange(first, stop)
        first = stop
