"""The arrangements of the units that a design allows: relabellings, pairings and signs.

Each table has a row for each arrangement, and the observed one is first. Counting it among the
others makes the p-value exact (Phipson and Smyth 2010).
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from bayeskme.compute import limits
from bayeskme.data.options import Seed, as_seed, check_count
from bayeskme.errors import InputError, warn
from bayeskme.evidence.design import Design, members_of, numbered, ranks_within

_FEWEST_USEFUL = 20


class Arrangements(NamedTuple):
    """`exact` if there are no other arrangements than those in the `table`."""

    table: np.ndarray
    exact: bool


class Null(NamedTuple):
    """How many permutations to draw, from which seed, and the progress bar's option and title."""

    permutations: int
    seed: int
    progress: bool | None = False
    title: str = ""

    @classmethod
    def read(cls, permutations: Any, seed: Seed, progress: bool | None, title: str) -> "Null":
        return cls(check_count(permutations, "permutations"), as_seed(seed), progress, title)

    @property
    def arrangements(self) -> int:
        """The permutations, and the rows as they were observed."""
        return self.permutations + 1

    def generator(self) -> np.random.Generator:
        """For whatever is dealt at random before the arrangements, and independently of them."""
        return np.random.default_rng(np.random.SeedSequence(self.seed).spawn(1)[0])

    def check(self, entries: int) -> None:
        """Refuse at once if so many entries for each arrangement are too many to hold."""
        if entries * self.arrangements > limits.MOST_ARRANGED_ROWS:
            most = max(1, limits.MOST_ARRANGED_ROWS // entries - 1)
            raise InputError(
                f"permutations is too large for these rows: {self.arrangements:,} arrangements of "
                f"{entries:,} entries are held at once, and the limit is "
                f"{limits.MOST_ARRANGED_ROWS:,} in all. Pass permutations={most} or fewer."
            )

    def splits(self, design: Design, sample: np.ndarray) -> Arrangements:
        """Ways to give each unit a sample's number. `sample` has the number that each row has."""
        self.check(design.units)
        design = design.as_permuted()
        observed = sample[design.first_rows].astype(np.min_scalar_type(int(sample.max())))
        if (total := self.count_splits(design, observed)) > self.arrangements:
            return Arrangements(self._shuffled(observed, design.stratum), False)
        members = members_of(design.stratum)
        ways = itertools.product(*(_relabellings(observed[units]) for units in members))
        table = np.empty((total, len(observed)), dtype=observed.dtype)
        table[:, np.concatenate(members)] = [np.concatenate(way) for way in ways]
        return Arrangements(table, True)

    def count_splits(self, design: Design, sample: np.ndarray) -> int:
        """How many there are, if that is few. `sample` has the number that each unit has."""
        return self._count(design, _ways_to_choose(sample, design.stratum))

    def pairings(self, design: Design) -> Arrangements:
        """Ways to give each row a partner, as row numbers. Units trade their rows in order."""
        self.check(len(design.unit))
        design = design.as_permuted()
        sizes = np.bincount(design.stratum).tolist()
        total = self._count(design, (factor for size in sizes for factor in range(2, size + 1)))
        units = np.arange(design.units, dtype=np.int32)
        if total > self.arrangements:
            table = self._shuffled(units, design.stratum)
        else:
            members = members_of(design.stratum)
            table = np.empty((total, len(units)), dtype=np.int32)
            orders = itertools.product(*map(itertools.permutations, members))
            table[:, np.concatenate(members)] = [np.concatenate(order) for order in orders]
        # With the rows in the order of their units, a row's partner stands as far into the unit
        # that it was dealt as the row stands in its own.
        rows = np.argsort(design.unit, kind="stable").astype(np.int32)
        starts = np.searchsorted(design.unit[rows], units).astype(np.int32)
        places = starts[table[:, design.unit]] + ranks_within(design.unit).astype(np.int32)
        return Arrangements(rows[places], total <= self.arrangements)

    def signs(self, design: Design) -> Arrangements:
        """Ways to give each unit a sign, all positive at first. Flipping all changes nothing."""
        self.check(design.units)
        total = self._count(design, [2] * (design.units - 1))
        if total > self.arrangements:
            shape = self.arrangements, design.units
            flips = np.random.default_rng(self.seed).integers(2, size=shape)
            flips[0] = 0
        else:
            flips = np.arange(total)[:, None] >> np.arange(design.units) & 1
        return Arrangements(1.0 - 2 * flips, total <= self.arrangements)

    def _count(self, design: Design, factors: Iterable[int]) -> int:
        """The product of the factors, or any number beyond those that matter."""
        total = 1
        for factor in factors:
            if (total := total * factor) > max(self.arrangements, _FEWEST_USEFUL):
                break
        remedy = "Use larger strata, smaller blocks, or more clusters."
        if total == 1:
            raise InputError(
                f"{design.arguments}: no rows can trade places, so there is nothing to compare the "
                f"data with. {remedy} For two samples, a stratum needs rows of both."
            )
        if design.is_restricted and total < _FEWEST_USEFUL:
            warn(
                f"{design.arguments}: the rows have only {total} arrangements, so the p-value "
                f"cannot be below {1 / total:.2g}. {remedy}"
            )
        return total

    def _shuffled(self, values: np.ndarray, stratum: np.ndarray) -> np.ndarray:
        """`values`, then shuffles within strata. Strata of one size are shuffled together."""
        generator = np.random.default_rng(self.seed)
        table, order = np.tile(values, (self.arrangements, 1)), np.argsort(stratum, kind="stable")
        sizes = np.bincount(stratum)[stratum[order]]
        for size in np.unique(sizes[sizes > 1]):
            places = order[sizes == size].reshape(-1, size)
            copies = np.tile(values[places], (self.permutations, 1, 1))
            table[1:, places] = generator.permuted(copies, axis=2, out=copies)
        return table


def picking(choices: np.ndarray, options: int) -> scipy.sparse.csr_array:
    """The matrix, (T, parts × options), that adds up the chosen option of each part, (T, parts)."""
    count, parts = choices.shape
    places = (np.arange(parts) * options + choices).ravel()
    entries = np.ones(len(places)), places, parts * np.arange(count + 1)
    return scipy.sparse.csr_array(entries, (count, parts * options))


def _ways_to_choose(sample: np.ndarray, stratum: np.ndarray) -> Iterator[int]:
    """For each sample in each stratum, the ways to choose its units from those that are left."""
    left, cell = np.bincount(stratum).tolist(), numbered(stratum, sample)
    first = np.unique(cell, return_index=True)[1]
    for own, chosen in zip(stratum[first].tolist(), np.bincount(cell).tolist(), strict=True):
        # Choosing this many already gives more ways than any test lists.
        yield math.comb(left[own], min(chosen, left[own] - chosen, 64))
        left[own] -= chosen


def _relabellings(labels: np.ndarray) -> list[np.ndarray]:
    """Every distinct order of the labels, with their own first."""
    is_last = labels == labels.max()
    if is_last.all():
        return [labels]
    found, of_others = [], _relabellings(labels[~is_last])
    # With the places that it has now listed first, the first combination is the observed one.
    for places in itertools.combinations(np.argsort(~is_last, kind="stable"), is_last.sum()):
        is_free = np.ones(len(labels), dtype=bool)
        is_free[list(places)] = False
        for others in of_others:
            found.append(np.full_like(labels, labels.max()))
            found[-1][is_free] = others
    return found
