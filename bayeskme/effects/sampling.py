"""How the rows were sampled, and so how much each one counts in an effect."""

from typing import NamedTuple

import numpy as np

from bayeskme.data.sample import Sample
from bayeskme.data.splits import shuffled_order
from bayeskme.evidence.design import Design, numbered, ranks_within

_FEWEST_TAKEN = 4  # from a stratum, so that a subsample of it still shows a covariance


class Sampling(NamedTuple):
    """For each row: its `side`, its relative weight, its `unit` and its `stratum`.

    The side is 0 for X and 1 for Y, or 0 throughout for paired rows. Units are independent of each
    other: they are clusters, blocks of a series, or single rows. `order` lists the rows at random,
    in a way that does not depend on how they were given.
    """

    side: np.ndarray
    weights: np.ndarray
    unit: np.ndarray
    stratum: np.ndarray
    order: np.ndarray

    @classmethod
    def of(
        cls,
        rows: Sample,
        sizes: tuple[int, ...],
        weights: np.ndarray | None,
        design: Design | None,
        seed: int,
    ) -> "Sampling":
        """For samples of these `sizes`, one after another in `rows`."""
        count = len(rows)
        unit = np.arange(count) if design is None else design.unit
        return cls(
            side=np.repeat(np.arange(len(sizes)), sizes),
            weights=np.ones(count) if weights is None else weights,
            unit=unit,
            stratum=np.zeros(count, dtype=int) if design is None else design.stratum[unit],
            order=shuffled_order(rows, seed, weights),
        )

    @property
    def sides(self) -> int:
        return int(self.side.max()) + 1

    @property
    def strata(self) -> int:
        return int(self.stratum.max()) + 1

    @property
    def cell(self) -> np.ndarray:
        """A number for each row's stratum and side."""
        return self.stratum * self.sides + self.side

    @property
    def has_even_weights(self) -> bool:
        first_of_side = np.searchsorted(self.side, self.side)
        return np.array_equal(self.weights, self.weights[first_of_side])

    @property
    def is_simple(self) -> bool:
        """Whether each sample is of independent rows with equal weights."""
        return self.has_even_weights and self.strata == 1 and self.unit.max() + 1 == len(self.unit)

    def by_cell(self, values: np.ndarray) -> np.ndarray:
        """The sums of the rows' values, (strata, sides)."""
        sums = np.bincount(self.cell, values, self.strata * self.sides)
        return sums.reshape(self.strata, self.sides)

    @property
    def within_cell(self) -> np.ndarray:
        """The weights, scaled to sum to one in each stratum of each side."""
        return self.weights / self.by_cell(self.weights).ravel()[self.cell]

    @property
    def shares(self) -> np.ndarray:
        """Weights that sum to one on each side, and give both sides the same mix of strata.

        A stratum counts by the harmonic mean of its shares of the two samples, which is zero if one
        of them lacks it. For paired rows, a stratum of one row has no covariance, and is left out.
        """
        totals = self.by_cell(self.weights)
        if self.sides == 1:
            mix = totals[:, 0] * (np.bincount(self.stratum) > 1)
        else:
            first, second = (totals / totals.sum(axis=0)).T
            mix = first * second / (first + second)
        return self.within_cell * mix[self.stratum] / (mix.sum() or 1.0)

    @property
    def effective_units(self) -> np.ndarray:
        """How many units of equal weight each cell is worth, (strata, sides); zero if empty."""
        part = numbered(self.unit, self.side)
        # Each row carries its own share of its unit's squared weight.
        squares = self.by_cell(self.within_cell * np.bincount(part, self.within_cell)[part])
        return np.divide(1, squares, out=np.zeros_like(squares), where=squares > 0)

    def take(self, index: np.ndarray) -> "Sampling":
        """The rows with these numbers, which must rise."""
        place = np.full(len(self.side), -1)
        place[index] = np.arange(len(index))
        order = place[self.order]
        unit, stratum = numbered(self.unit[index]), numbered(self.stratum[index])
        return Sampling(self.side[index], self.weights[index], unit, stratum, order[order >= 0])

    def subsamples(self, size: int, count: int = 1) -> list[tuple[np.ndarray, "Sampling"]]:
        """Sets of about `size` rows a side, as row numbers with their own sampling.

        Each has some rows of every stratum, or of as many strata as fit, and weights that make up
        for the rest. The sets overlap only where the rows run out.
        """
        rows = len(self.side)
        if np.bincount(self.side).max() <= size:
            return [(np.arange(rows), self)] * count
        rank = np.empty(rows, dtype=int)
        rank[self.order] = ranks_within(self.cell[self.order])
        cell_size = np.bincount(self.cell)[self.cell]
        per_cell = max(_FEWEST_TAKEN, size // self.strata)
        taken = np.minimum(per_cell, cell_size)
        per_stratum = np.minimum(per_cell, self.by_cell(np.ones(rows))).max(axis=1).mean()
        strata_taken = int(np.ceil(size / per_stratum))
        stratum_rank = np.random.default_rng(0).permutation(self.strata)[self.stratum]
        reweighted, found = self._replace(weights=self.weights * cell_size / taken), []
        for number in range(count):
            is_row_taken = (rank - number * per_cell) % cell_size < per_cell
            is_stratum_taken = (stratum_rank - number * strata_taken) % self.strata < strata_taken
            index = np.flatnonzero(is_row_taken & is_stratum_taken)
            found.append((index, reweighted.take(index)))
        return found
