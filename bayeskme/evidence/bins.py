"""The units that change sample: rows, clusters or blocks, joined into bins where they are many.

Moving whole bins is one of the rearrangements that the design allows, so the level stays exact.
A bin's features are the sum of its rows', so the observed difference is the same as without bins,
and a permutation costs the same however many rows there are.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from bayeskme.evidence.design import Design, numbered, random_ranks, summing

UNUSED = -1

_ENOUGH_BINS = 512
_FEWEST_BINS = 16  # of the smallest sample
_MOST_BINS_OF_LARGEST = 768  # Beside a far smaller sample, more would add little.
_MOST_BINS_OF_ANY = 16_384
_LEFT_OVER = 0.01  # the share of a sample that may be too few to fill a last bin
_MOST_PER_SET = 16  # units of one sample, for each unit of the scarcest one in their stratum


class Placement(NamedTuple):
    """Which of the `units` each row is in, or `UNUSED`."""

    unit: np.ndarray
    units: int

    @property
    def used(self) -> np.ndarray:
        """The rows that are used, in the order of their units, so that a tile meets few units."""
        return np.argsort(self.unit, kind="stable")[np.sum(self.unit == UNUSED) :]

    def take(self, rows: np.ndarray | slice) -> "Placement":
        return Placement(self.unit[rows], self.units)

    @property
    def mass(self) -> np.ndarray:
        """Each unit's number of rows."""
        return np.bincount(self.unit + 1, minlength=self.units + 1)[1:].astype(float)

    def matrix(self) -> scipy.sparse.csr_array:
        """A one in each row's unit's column, (rows, units). All rows must be used."""
        return summing(self.unit, count=self.units).T


class Units(NamedTuple):
    """Each unit's `sample` and number of rows, and the `design` whose rows are these units."""

    sample: np.ndarray
    mass: np.ndarray
    design: Design


class Bins(NamedTuple):
    """Each sample gives `counts` bins of `size` units."""

    size: int
    counts: np.ndarray

    @classmethod
    def of(cls, units: np.ndarray) -> "Bins":
        """For samples with so many `units`."""
        wanted = -(-units.sum() // _ENOUGH_BINS)
        largest = max(1, min(wanted, units.min() // _FEWEST_BINS))
        sizes = np.arange(largest, 3 * largest // 4 - 1, -1).clip(min=1)
        left_over = (units % sizes[:, None] / units).max(axis=1)
        size = int(sizes[np.argmin(np.maximum(left_over, _LEFT_OVER))])
        most = np.clip(np.sort(units)[-2] // size, _MOST_BINS_OF_LARGEST, _MOST_BINS_OF_ANY)
        return cls(size, np.minimum(units // size, most))

    def units(self, moved: Design, mass: np.ndarray, used: float) -> Units:
        """`moved` is the design of what is binned, and `used` the share of the rows in a bin."""
        sample = np.repeat(np.arange(len(self.counts)), self.counts)
        note = f", in random bins of {self.size:,}" * (self.size > 1)
        return _units(sample, mass, moved.of_units(np.zeros(len(sample), dtype=int), note), used)


def units_of(
    design: Design, sample: np.ndarray, generator: np.random.Generator, most: int = _ENOUGH_BINS
) -> tuple[Units, Placement]:
    """The design's own units if there are no more than `most`, and otherwise bins of them."""
    design = design.as_permuted()
    sample, stratum = sample[design.first_rows], design.stratum
    if not stratum.any() and design.units > most:
        bins = Bins.of(np.bincount(sample))
        own = random_ranks(sample, generator) // bins.size
        starts = np.cumsum(bins.counts) - bins.counts
        unit = np.where(own < bins.counts[sample], starts[sample] + own, UNUSED)
        placement = Placement(unit[design.unit], int(bins.counts.sum()))
        return bins.units(design, placement.mass, np.mean(placement.unit != UNUSED)), placement
    unit, note = np.arange(design.units), ""
    can_move = numbered(stratum, sample).max() > stratum.max()
    # Bundles take about half of the degrees of freedom, so they begin at twice as many units.
    if design.units > 2 * most and can_move:
        unit, sample, stratum = _bundled(sample, stratum, generator)
        note = ", in random bins"
    placement = Placement(unit[design.unit], len(sample))
    used = np.mean(placement.unit != UNUSED)
    return _units(sample, placement.mass, design.of_units(stratum, note), used), placement


def _units(sample: np.ndarray, mass: np.ndarray, design: Design, used: float) -> Units:
    note = f" (a random {100 * used:.2g}% of the rows is compared)" * bool(
        used < 1 - 2 * _LEFT_OVER
    )
    return Units(sample, mass, design.of_units(design.stratum, note))


def _bundled(
    sample: np.ndarray, stratum: np.ndarray, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each unit's bin, and each bin's sample and stratum, where strata may be many and small.

    Each stratum is dealt into sets that hold one unit of its scarcest sample. Sets that are made
    up alike are bundled, and rearranged alike: a bin holds one place of each set in a bundle.
    """
    cell = numbered(stratum, sample)
    in_cell = np.bincount(cell)[cell]
    sets = np.full(stratum.max() + 1, len(cell))
    np.minimum.at(sets, stratum, in_cell)
    place, own_set = np.divmod(random_ranks(cell, generator), sets[stratum])
    used = np.flatnonzero((place < _MOST_PER_SET) & (in_cell < np.bincount(stratum)[stratum]))
    sample, place = sample[used], place[used]
    own_set = numbered(stratum[used], own_set[used])
    counts = (np.bincount(own_set, sample == each) for each in range(sample.max() + 1))
    make_up = numbered(*counts)
    sets_per_bundle = -(-len(used) // int(1.5 * _ENOUGH_BINS))
    bundle = numbered(make_up, random_ranks(make_up, generator) // sets_per_bundle)[own_set]
    unit = np.full(len(cell), UNUSED)
    unit[used] = numbered(bundle, sample, place)
    first = np.unique(unit[used], return_index=True)[1]
    return unit, sample[first], bundle[first]


class Dealer(NamedTuple):
    """Deals the rows of a sample's parts into bins at random, though no part sees another.

    `quotas` says, for each part's number, how many of its rows go to each bin. The last entry is
    for the rows that no bin has room for.
    """

    quotas: dict[int, np.ndarray]
    seed: list[int]

    @classmethod
    def of(cls, bin_sizes: np.ndarray, part_lengths: dict[int, int], seed: list[int]) -> "Dealer":
        room = np.append(bin_sizes, sum(part_lengths.values()) - bin_sizes.sum())
        generator, quotas = np.random.default_rng(seed), {}
        for number in sorted(part_lengths):
            quotas[number] = generator.multivariate_hypergeometric(room, part_lengths[number])
            room -= quotas[number]
        return cls(quotas, seed)

    def placement(self, number: int) -> Placement:
        """The bin of each row of one part."""
        quota = self.quotas[number]
        bins = np.append(np.arange(len(quota) - 1), UNUSED)
        generator = np.random.default_rng([*self.seed, number])
        return Placement(generator.permutation(np.repeat(bins, quota)), len(quota) - 1)
