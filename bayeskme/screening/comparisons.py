"""Which units each group is compared with, and the contrasts between them, as seen and permuted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse
from scipy.special import gammaln

from bayeskme.data.record import Record
from bayeskme.evidence.design import Design, centred, members_of
from bayeskme.evidence.labels import Redealing

CONTROL = -1  # in place of a group's number
_MOST_TIMES_TYPICAL = 4
_FEWEST_SPARE = 10  # clusters beyond one in each cell, to show how clusters vary


@dataclass(frozen=True, eq=False, repr=False)
class Comparisons(Record):
    """The units, which are rows or clusters, and are called rows here.

    They lie in cells, one after another. A cell is one group's rows in one stratum.
    Each cell has its number of rows in `sizes`, a `group` and a `stratum`, and the cells are sorted
    by group. A cell's *pool* is its own rows together with the reference rows of its stratum. If
    the group does not differ, its rows are a random subset of that pool.
    """

    sizes: np.ndarray
    group: np.ndarray
    stratum: np.ndarray
    is_reference: np.ndarray

    def __len__(self) -> int:
        """The number of groups, without the control."""
        return int(self.group[-1]) + 1

    @property
    def has_control(self) -> bool:
        return bool(self.group[0] == CONTROL)

    @cached_property
    def cell_of_row(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def reference_sizes(self) -> np.ndarray:
        """The number of reference rows in each stratum."""
        return np.bincount(self.stratum, self.sizes * self.is_reference).astype(int)

    @cached_property
    def others(self) -> np.ndarray:
        """For each cell, the number of rows in its pool that are not its own."""
        return self.reference_sizes[self.stratum] - self.sizes * self.is_reference

    @cached_property
    def pool_sizes(self) -> np.ndarray:
        return self.sizes + self.others

    @cached_property
    def rows(self) -> np.ndarray:
        """Each group's number of rows."""
        return self.by_group(self.sizes).astype(int)

    @cached_property
    def information(self) -> np.ndarray:
        """For each group, Σ nm/(n + m) over its cells: one over its contrast's noise."""
        return self.by_group(self.sizes * self.others / self.pool_sizes)

    @property
    def trust(self) -> np.ndarray:
        """The factor on each group's contrast, which is one against a control.

        The rest always holds some changed groups that went unnoticed. A group far larger than the
        others would tell the rest from itself by those alone, so its precision is limited.
        """
        most = np.inf if self.has_control else _MOST_TIMES_TYPICAL * np.median(self.information)
        return np.sqrt(np.minimum(1, most / self.information))

    @property
    def log_arrangements(self) -> np.ndarray:
        """For each group, the logarithm of the number of ways to pick its rows from its pools."""
        ways = gammaln(self.pool_sizes + 1) - gammaln(self.sizes + 1) - gammaln(self.others + 1)
        return self.by_group(ways)

    def by_group(self, values: np.ndarray) -> np.ndarray:
        """Sum a number for each cell over each group."""
        is_tested = self.group != CONTROL
        return np.bincount(self.group[is_tested], values[is_tested])

    def summing(self, weights: np.ndarray | float = 1.0) -> scipy.sparse.csr_array:
        """(groups, rows): sums each group's rows, with a weight for each cell."""
        cells = self.cell_of_row
        rows = np.flatnonzero(self.group[cells] != CONTROL)
        entries = np.broadcast_to(weights, self.sizes.shape)[cells[rows]]
        places = self.group[cells[rows]], rows
        return scipy.sparse.csr_array((entries, places), (len(self), len(cells)))

    def without_in_reference(self, groups: np.ndarray) -> "Comparisons":
        """These groups leave the reference, in every stratum where two others remain."""
        stays = self.is_reference & ~np.isin(self.group, groups)
        can_spare = np.bincount(self.stratum, stays)[self.stratum] >= 2
        return replace(self, is_reference=np.where(can_spare, stays, self.is_reference))


class Contrasts:
    """For each group, z = Σ (its rows' features − their pool's mean) / √information.

    Without strata, that is the difference of the two means over its standard error, for a feature
    of variance one. A permutation draws the group's rows anew from its pools. Where a cell is most
    of its pool, the other rows are drawn instead, which gives the same z with the opposite sign.
    """

    def __init__(self, comparisons: Comparisons, features: np.ndarray) -> None:
        self.comparisons, self.features = comparisons, features
        self.log_arrangements = comparisons.log_arrangements
        cells = comparisons.cell_of_row
        reference = np.flatnonzero(comparisons.is_reference[cells])
        strata = comparisons.stratum[cells[reference]]
        shape = len(comparisons.reference_sizes), len(cells)
        ones = np.ones(len(reference), dtype=features.dtype)
        self._reference_sums = scipy.sparse.csr_array((ones, (strata, reference)), shape) @ features
        # The reference rows stratum by stratum, and then all rows cell by cell.
        self._pools = np.append(reference[np.argsort(strata, kind="stable")], np.arange(len(cells)))
        self._reference_starts = _starts(comparisons.reference_sizes)[comparisons.stratum]
        self._own_starts = len(reference) + _starts(comparisons.sizes)

        drawn = np.minimum(comparisons.sizes, comparisons.others) * (comparisons.group != CONTROL)
        self._signs = np.where(comparisons.sizes <= comparisons.others, 1, -1)
        self._cell_of_slot = np.repeat(np.arange(len(drawn)), drawn)
        self.slots = comparisons.by_group(drawn).astype(int)
        self._first_slots = _starts(self.slots)
        self._expected_sums = self._pool_means(self._signs * drawn)
        self._scales = (comparisons.information**-0.5).astype(features.dtype)

    @cached_property
    def observed(self) -> np.ndarray:
        """(groups, features)."""
        sums = self.comparisons.summing().astype(self.features.dtype) @ self.features
        return (sums - self._pool_means(self.comparisons.sizes)) * self._scales[:, None]

    def permuted(self, groups: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """One permutation for each entry of `groups`, which must have equally many `slots`."""
        count = self.slots[groups[0]]
        cells = self._cell_of_slot[self._first_slots[groups, None] + np.arange(count)]
        places = _draw_distinct(cells, self.comparisons.pool_sizes[cells], generator)
        in_reference = self.comparisons.reference_sizes[self.comparisons.stratum][cells]
        own_places = self._own_starts[cells] + places - in_reference
        rows = self._pools[
            np.where(places < in_reference, self._reference_starts[cells] + places, own_places)
        ]
        signs = self._signs.astype(self.features.dtype)[cells]
        entries = signs.ravel(), rows.ravel(), count * np.arange(len(groups) + 1)
        sums = scipy.sparse.csr_array(entries, (len(groups), len(self.features))) @ self.features
        sums -= self._expected_sums[groups]
        sums *= self._scales[groups, None]
        return sums

    def scored(
        self,
        groups: np.ndarray,
        count: int,
        score: Callable[[np.ndarray], np.ndarray],
        generator: np.random.Generator,
    ) -> np.ndarray:
        """What `score` makes of `count` permutations of each group, (groups, count).

        They are drawn in pieces that stay in the cache.
        """
        result, slots = np.empty((len(groups), count)), self.slots[groups]
        for size in np.unique(slots):
            wanted, step = np.repeat(groups[slots == size], count), np.clip(2**18 // size, 1, 1024)
            pieces = (wanted[start : start + step] for start in range(0, len(wanted), step))
            found = [score(self.permuted(piece, generator)) for piece in pieces]
            result[slots == size] = np.concatenate(found).reshape(-1, count)
        return result

    def _pool_means(self, multiples: np.ndarray) -> np.ndarray:
        """For each group, the sum over its cells of a multiple of the pool's mean features."""
        comparisons, dtype = self.comparisons, self.features.dtype
        shares, is_tested = multiples / comparisons.pool_sizes, comparisons.group != CONTROL
        places = comparisons.group[is_tested], comparisons.stratum[is_tested]
        shape = len(comparisons), len(self._reference_sums)
        of_strata = scipy.sparse.csr_array((shares[is_tested], places), shape, dtype=dtype)
        of_own_rows = comparisons.summing(shares * ~comparisons.is_reference).astype(dtype)
        return of_strata @ self._reference_sums + of_own_rows @ self.features


class ResidualContrasts(Contrasts):
    """For clusters that are too few to permute, as with three wells of a drug and of a control.

    The null is a bootstrap of all groups' clusters about their own group's mean, which is how an
    analysis of variance pools its error.
    """

    def __init__(self, comparisons: Comparisons, features: np.ndarray) -> None:
        super().__init__(comparisons, features)
        cell = comparisons.cell_of_row
        sizes = comparisons.sizes[cell]
        restored = np.sqrt(sizes / np.maximum(sizes - 1, 1)).astype(features.dtype)
        self._residuals = (centred(features, cell) * restored[:, None])[sizes > 1]
        self.log_arrangements = np.full(len(comparisons), np.inf)
        self._coefficients = []
        for cells in members_of(comparisons.group + 1)[1:]:
            own, others, pool = (
                each[cells]
                for each in (comparisons.sizes, comparisons.others, comparisons.pool_sizes)
            )
            self._coefficients.append(
                np.repeat(np.r_[others / pool, -own / pool], np.r_[own, others])
            )
        self.slots = np.array([len(own) for own in self._coefficients])

    def permuted(self, groups: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        distinct, which = np.unique(groups, return_inverse=True)
        weights = np.array([self._coefficients[g] * self._scales[g] for g in distinct], np.float32)[
            which
        ]
        rows = generator.integers(len(self._residuals), size=weights.size)
        entries = weights.ravel(), rows, weights.shape[1] * np.arange(len(groups) + 1)
        return (
            scipy.sparse.csr_array(entries, (len(groups), len(self._residuals))) @ self._residuals
        )


class WeightedContrasts(Contrasts):
    """For weighted units: each group and its reference are dealt out again, as two samples are."""

    def __init__(
        self,
        comparisons: Comparisons,
        features: np.ndarray,
        design: Design,
        covariates: np.ndarray,
        generator: np.random.Generator,
    ) -> None:
        super().__init__(comparisons, features)
        self.log_arrangements, self._dealings = np.full(len(comparisons), np.inf), []
        cell = comparisons.cell_of_row
        group, stratum = comparisons.group[cell], comparisons.stratum[cell]
        weights, sizes = np.bincount(design.unit, design.weights), design.unit_sizes
        reference = generator.permutation(np.flatnonzero(comparisons.is_reference[cell]))
        for number, own in enumerate(members_of(group + 1)[1:]):
            others = reference[
                (group[reference] != number) & np.isin(stratum[reference], stratum[own])
            ]
            # More reference units than this would add little but time.
            rows = np.append(own, others[: max(512, 10 * len(own))])
            strata, sample = (
                np.unique(stratum[rows], return_inverse=True)[1],
                1 * (group[rows] != number),
            )
            of_rows = covariates[rows].astype(float).__getitem__
            dealing = Redealing(strata, sample, weights[rows], of_rows, generator, sizes[rows])
            self._dealings.append((rows, dealing))
        self.slots = np.array([len(rows) for rows, _ in self._dealings])

    @cached_property
    def observed(self) -> np.ndarray:
        return np.vstack([self._z(rows, own, own.observed()) for rows, own in self._dealings])

    def permuted(self, groups: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """`groups` must rise."""
        found = []
        for group, count in zip(*np.unique(groups, return_counts=True), strict=True):
            rows, dealing = self._dealings[group]
            found.append(self._z(rows, dealing, dealing.dealt(count, generator)))
        return np.vstack(found)

    def _z(self, rows: np.ndarray, dealing: Redealing, coefficients: np.ndarray) -> np.ndarray:
        values, own = (
            centred(self.features[rows], dealing.stratum, dealing.weights),
            coefficients[:, 0],
        )
        variances = (dealing.weights / dealing.weights.sum()).astype(np.float32) @ values**2
        pooled = np.sum(own**2, axis=1, keepdims=True) * variances
        return dealing.standardised(
            own @ values, own**2 @ values**2, pooled, dealing.expected @ values**2
        )


def contrasts_of(
    comparisons: Comparisons,
    features: np.ndarray,
    design: Design,
    covariates: np.ndarray,
    fdr: float,
    seed: int,
) -> Contrasts:
    """Under the null that suits the design. Weights are regressed on the `covariates`."""
    if design.weights is not None:
        return WeightedContrasts(
            comparisons, features, design, covariates, np.random.default_rng(seed)
        )
    could_flag_one = np.median(comparisons.log_arrangements) >= np.log(len(comparisons) / fdr)
    if (
        design.moves_rows
        or could_flag_one
        or len(features) - len(comparisons.sizes) < _FEWEST_SPARE
    ):
        return Contrasts(comparisons, features)
    return ResidualContrasts(comparisons, features)


def _starts(sizes: np.ndarray) -> np.ndarray:
    return np.cumsum(sizes) - sizes


def _draw_distinct(
    cells: np.ndarray, sizes: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """A number below `sizes` for each entry, with no repeats among a row's entries of one cell.

    `cells` rises along each row. Repeats are drawn again until none is left. That treats all
    numbers alike, so every subset is equally likely, and the cost follows the entries alone.
    """
    offsets = cells * sizes.max()
    keys = offsets + (generator.random(cells.shape) * sizes).astype(int)
    keys.sort(axis=1)
    pending, part = np.arange(len(keys)), keys
    while (is_repeat := part[:, 1:] == part[:, :-1]).any():
        has_repeat = is_repeat.any(axis=1)
        pending, part = pending[has_repeat], part[has_repeat]
        rows, columns = np.nonzero(is_repeat[has_repeat])
        entries = pending[rows], columns
        part[rows, columns] = offsets[entries] + generator.integers(sizes[entries])
        part.sort(axis=1)
        keys[pending] = part
    return keys - offsets
