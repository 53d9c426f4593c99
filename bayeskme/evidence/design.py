"""What is known of the rows: their weights, strata, clusters, order and covariates."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from bayeskme.data.record import Record
from bayeskme.data.sample import Sample
from bayeskme.errors import InputError

_CELLS_AT_ONCE = 2**22


def numbered(*keys: np.ndarray) -> np.ndarray:
    """A number for each distinct combination of the keys, in their sorted order."""
    numbers = np.unique(keys[0], return_inverse=True)[1]
    for key in keys[1:]:
        values, codes = np.unique(key, return_inverse=True)
        numbers = np.unique(numbers * len(values) + codes, return_inverse=True)[1]
    return numbers


def ranks_within(group: np.ndarray) -> np.ndarray:
    """How many earlier rows are in the same group."""
    sizes, ranks = np.bincount(group), np.empty(len(group), dtype=int)
    starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    ranks[np.argsort(group, kind="stable")] = np.arange(len(group)) - starts
    return ranks


def random_ranks(group: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Each member's place in a random order of its group."""
    order, ranks = generator.permutation(len(group)), np.empty(len(group), dtype=int)
    ranks[order] = ranks_within(group[order])
    return ranks


def members_of(group: np.ndarray) -> list[np.ndarray]:
    """The members of each numbered group."""
    return np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group))[:-1])


def summing(
    group: np.ndarray, weights: np.ndarray | None = None, count: int | None = None
) -> scipy.sparse.csc_array:
    """The matrix, (groups, members), that gives each group's weighted sum."""
    entries = np.ones(len(group)) if weights is None else weights
    shape = int(group.max()) + 1 if count is None else count, len(group)
    return scipy.sparse.csc_array((entries, group, np.arange(len(group) + 1)), shape)


def centred(values: np.ndarray, group: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The values, (n, r), less their groups' weighted means. Groups are numbered without gaps."""
    weights = np.ones(len(group)) if weights is None else weights
    shares = (weights / np.bincount(group, weights)[group]).astype(values.dtype)
    means = summing(group, shares) @ values
    residuals = values - (means if len(means) == 1 else means[group])
    # What rounding leaves of a constant must not pass for a difference.
    squares, of_means = np.einsum("ij,ij->j", residuals, residuals), np.bincount(group) @ means**2
    residuals[:, squares <= (1e3 * np.finfo(values.dtype).eps) ** 2 * of_means] = 0
    return residuals


def allowance_for(weights: np.ndarray) -> float:
    """A factor for the observed contrast's variance, which is one for equal weights.

    A sample that has missed its heavy units is both wrong and too sure. Its sum of squared weights
    is then too low, by as much as the few heaviest make that sum uncertain.
    """
    squares = (weights / weights.max()) ** 2
    return float(1 + squares @ squares / squares.sum() ** 2 - 1 / len(weights))


def chunks(count: int, width: int, least: int = 256) -> Iterator[slice]:
    """Runs of so many rows that their features are cheap to hold."""
    step = max(least, _CELLS_AT_ONCE // max(width, 1))
    return (slice(start, start + step) for start in range(0, count, step))


def centred_chunks(
    features: Callable[[np.ndarray], np.ndarray],
    parts: list[np.ndarray],
    group: np.ndarray,
    weights: np.ndarray,
) -> Iterator[np.ndarray]:
    """`centred` for each of the `parts` of all rows, whose features are never held at once."""
    if len(parts) == 1:
        yield centred(features(parts[0]), group[parts[0]], weights[parts[0]])
        return
    shares, count = weights / np.bincount(group, weights)[group], int(group.max()) + 1
    origin = features(parts[0][:1])
    means: Any = sum(summing(group[i], shares[i], count) @ (features(i) - origin) for i in parts)
    for part in parts:
        yield features(part) - origin - means[group[part]]


@dataclass(frozen=True, eq=False, repr=False)
class Design(Record):
    """Units are independent of each other, and are compared only within their stratum.

    `unit` numbers each row's unit, and `stratum` each unit's stratum, from zero and without gaps.
    `arguments` names the options that made them, and `words` describes them. The rows' `weights`,
    if there are any, are above zero. `given` has the rows of the columns to adjust for.
    """

    unit: np.ndarray
    stratum: np.ndarray
    arguments: str = ""
    words: str = "rows"
    weights: np.ndarray | None = None
    given: Sample | None = None

    @classmethod
    def of(
        cls,
        series: np.ndarray,
        strata: np.ndarray | None = None,
        clusters: np.ndarray | None = None,
        block_length: int | None = None,
        **more: Any,
    ) -> "Design":
        """From each row's stratum and cluster number, and the length of blocks of rows.

        `series` says which sample each row is from: a block never joins rows of two.
        """
        stratum = np.zeros(len(series), dtype=int) if strata is None else strata
        unit, moved = np.arange(len(series)), "rows"
        if clusters is not None:
            unit = unit if clusters.max() + 1 == len(unit) else clusters
            moved = f"{clusters.max() + 1} clusters"
        first = np.unique(unit, return_index=True)[1]
        if (torn := stratum[first][unit] != stratum).any():
            raise InputError(
                f"clusters: the cluster of row {np.argmax(torn)} has rows in more than one "
                "stratum. Each cluster must lie within one; if labels repeat across strata, make "
                "them distinct."
            )
        if block_length is not None:
            run = numbered(series, stratum)
            # A cluster goes whole to the block of its first row.
            unit = numbered(numbered(run, ranks_within(run) // block_length)[first][unit])
            first, moved = np.unique(unit, return_index=True)[1], f"blocks of {block_length} rows"
        given = {"strata": strata, "clusters": clusters, "block_length": block_length}
        arguments = " and ".join(name for name, value in given.items() if value is not None)
        words = moved if strata is None else f"{moved} within {strata.max() + 1} strata"
        return cls(unit, stratum[first], arguments, words, **more)

    @classmethod
    def plain(cls, rows: int) -> "Design":
        return cls(np.arange(rows), np.zeros(rows, dtype=int))

    @property
    def units(self) -> int:
        return len(self.stratum)

    @cached_property
    def unit_sizes(self) -> np.ndarray:
        return np.bincount(self.unit)

    @cached_property
    def first_rows(self) -> np.ndarray:
        """The first row of each unit."""
        return np.unique(self.unit, return_index=True)[1]

    @property
    def row_stratum(self) -> np.ndarray:
        return self.stratum[self.unit]

    @property
    def row_weights(self) -> np.ndarray:
        """The weights, or ones, with a mean of one."""
        return (
            np.ones(len(self.unit)) if self.weights is None else self.weights / self.weights.mean()
        )

    @property
    def is_restricted(self) -> bool:
        """Whether the user gave strata, clusters or blocks."""
        return bool(self.arguments)

    @property
    def moves_rows(self) -> bool:
        return self.units == len(self.unit)

    @cached_property
    def has_unequal_clusters(self) -> bool:
        """Whether the clusters of any stratum differ in size."""
        is_clustered = "clusters" in self.arguments
        return is_clustered and numbered(self.stratum, self.unit_sizes).max() > self.stratum.max()

    @property
    def is_exchangeable(self) -> bool:
        """Whether permuting units within strata gives an exact test."""
        return self.weights is None and self.given is None and not self.has_unequal_clusters

    def nests_in(self, sample: np.ndarray) -> bool:
        """Whether every unit's rows are all of one sample."""
        return self.moves_rows or np.array_equal(sample[self.first_rows][self.unit], sample)

    def as_permuted(self) -> "Design":
        """The design that permutations follow: a short last block is unlike the whole ones."""
        if self.moves_rows or self.has_unequal_clusters:
            return self
        return replace(self, stratum=numbered(self.stratum, self.unit_sizes))

    def of_units(self, stratum: np.ndarray, note: str = "") -> "Design":
        """The design whose rows are units or bins in these strata, under this one's name."""
        return Design(np.arange(len(stratum)), stratum, self.arguments, self.words + note)

    def without_equal_weights(self, sample: np.ndarray) -> "Design":
        """Weights that are equal wherever they are compared with each other are no weights."""
        if self.weights is None:
            return self
        cell = numbered(self.row_stratum, sample)
        typical = (np.bincount(cell, self.weights) / np.bincount(cell))[cell]
        are_equal = np.allclose(self.weights, typical, rtol=1e-9, atol=0) and self.given is None
        return replace(self, weights=None) if are_equal else self

    def unit_moments(self, features: Callable[[Any], np.ndarray], width: int) -> "UnitMoments":
        """`features` takes a slice of the rows."""
        weights = self.row_weights
        mass, sums, squares = np.bincount(self.unit, weights), 0.0, 0.0
        origin = None
        for chunk in chunks(len(weights), width):
            values = features(chunk)
            origin = values[0] if origin is None else origin
            values = values - origin
            sums += summing(self.unit[chunk], weights[chunk], self.units) @ values
            squares += weights[chunk] @ values**2
        means = sums / mass[:, None]
        spare = max(len(weights) - self.units, 1)
        within = np.maximum(squares - mass @ means**2, 0) / spare
        return UnitMoments(means, within / self.unit_sizes[:, None], self.stratum)


class UnitMoments(NamedTuple):
    """A one-way random-effects model of each feature.

    It has the units' `means`, (units, r), the `noise` that the variance within units gives to each
    of those, and the units' strata.
    """

    means: np.ndarray
    noise: np.ndarray
    stratum: np.ndarray

    def residuals(self, between: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means less their strata's, weighted by precision, and the share of its variance that
        each keeps."""
        precision, strata = self.precision(between), summing(self.stratum)
        shares = precision / (strata @ precision)[self.stratum]
        return self.means - (strata @ (shares * self.means))[self.stratum], 1 - shares

    def precision(self, between: np.ndarray) -> np.ndarray:
        variances = between + self.noise
        return 1 / np.where(variances > 0, variances, 1)

    def excess(self) -> tuple[np.ndarray, np.ndarray]:
        """Each unit's own estimate of the variance between units, and that estimate's weight.

        The weights come from a first estimate without any (DerSimonian and Kacker 2007).
        """
        spare = max(len(self.means) - self.stratum.max() - 1, 1)
        first = np.sum(centred(self.means, self.stratum) ** 2, axis=0) / spare
        first = np.maximum(first - self.noise.mean(axis=0), 0)
        (residuals, kept), precision = self.residuals(first), self.precision(first)
        weights = (precision / precision.max(axis=0)) ** 2 * (kept > 1e-9)
        return residuals**2 / np.maximum(kept, 1e-9) - self.noise, weights

    def between(self) -> np.ndarray:
        excess, weights = self.excess()
        return np.maximum((weights * excess).sum(axis=0) / (weights.sum(axis=0) + 1e-300), 0)

    def equalised(self) -> tuple[np.ndarray, np.ndarray]:
        """The residuals, all brought to the noise of a typical unit, and the factors that did so.

        A cluster of two rows cannot stand in for one of ten, but their standardised residuals can.
        """
        between = self.between()
        precision = self.precision(between)
        factors = np.sqrt(precision / precision.mean(axis=0))
        return self.residuals(between)[0] * factors, factors

    def correlation(self, sizes: np.ndarray) -> float:
        """The intraclass correlation of all the features together."""
        between, within = self.between().sum(), self.noise[0].sum() * sizes[0]
        return float(between / (between + within or 1))
