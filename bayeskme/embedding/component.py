"""Distributions whose embeddings have a closed form."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtri

from bayeskme.compute.linalg import principal_axes
from bayeskme.compute.sobol import uniform_points
from bayeskme.data.record import Record
from bayeskme.data.sample import recoded

_FEWEST_ROWS_CENTRED = 16


@dataclass(frozen=True, eq=False, repr=False)
class Component(Record):
    """One distribution for each row of `locations`, (m, d), all of the same shape.

    Each is normal with covariance `factor @ factor.T + diag(variance)`, except in the columns of
    `tables`. Those are independent and discrete: a table's rows are values and probabilities.
    """

    locations: np.ndarray
    factor: np.ndarray
    variance: np.ndarray
    tables: dict[int, np.ndarray] = field(default_factory=dict)

    @classmethod
    def at_points(cls, values: np.ndarray) -> "Component":
        return cls(values, np.zeros((values.shape[1], 0)), np.zeros(values.shape[1]))

    def __len__(self) -> int:
        return len(self.locations)

    @property
    def is_spread(self) -> np.ndarray:
        """Which columns are continuous, (d,)."""
        return (self.variance > 0) | self.factor.any(axis=1)

    def same_as(self, other: "Component") -> bool:
        if self.tables.keys() != other.tables.keys():
            return False
        return all(map(np.array_equal, self._arrays(), other._arrays()))

    def _arrays(self) -> list[np.ndarray]:
        tables = [self.tables[column] for column in sorted(self.tables)]
        return [self.locations, self.factor, self.variance, *tables]

    def with_columns(self, positions: list[int]) -> "Component":
        tables = {new: self.tables[old] for new, old in enumerate(positions) if old in self.tables}
        return Component(
            self.locations[:, positions], self.factor[positions], self.variance[positions], tables
        )

    def with_codes(self, changes: list[dict[float, float]]) -> "Component":
        """With some of each column's codes replaced by others."""
        if not any(changes):
            return self
        tables = {
            j: np.array([recoded(codes, changes[j]), shares])
            for j, (codes, shares) in self.tables.items()
        }
        locations = np.column_stack(list(map(recoded, self.locations.T, changes)))
        return Component(locations, self.factor, self.variance, tables)

    def draw(self, locations: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """An independent row from each of the distributions with these numbers."""
        count, (width, rank) = len(locations), self.factor.shape
        rows = self.locations[locations] + generator.standard_normal((count, rank)) @ self.factor.T
        rows += generator.standard_normal((count, width)) * np.sqrt(self.variance)
        for column, (values, probabilities) in self.tables.items():
            rows[:, column] = generator.choice(values, size=count, p=probabilities)
        return rows

    def sample(
        self,
        size: int,
        seed: int,
        column_order: list[int],
        shares: np.ndarray | None = None,
        *,
        points: Callable[[int, int, int], np.ndarray] = uniform_points,
    ) -> np.ndarray:
        """Quasi-random rows, (size, d), from the locations in proportion to `shares`.

        Without them the locations take turns, and all get the same noise, so that its error
        cancels between neighbours of opposite sign. `points(size, dimension, seed)` gives the
        points of the unit cube that the rows are made from.
        """
        width, rank = self.factor.shape
        # The symmetric root, in units of each column's own variance, is free of the data's units
        # and of the signs of eigenvectors.
        has_symmetric_root = bool((self.variance[self.is_spread] > 0).all())
        if shares is None:
            draw, location = np.divmod(np.arange(size), len(self))
        else:
            draw = np.arange(size)
            location = np.searchsorted(np.cumsum(shares)[:-1], (draw + 0.5) / size)
        uniform = points(int(draw[-1]) + 1, width + (0 if has_symmetric_root else rank), seed)
        own = uniform[:, -width:][:, np.argsort(column_order)]
        normal = _standard_normal(own)
        unit = np.sqrt(self.variance)
        if has_symmetric_root:
            values, axes = principal_axes(self.factor / np.where(unit > 0, unit, 1)[:, None])
            stretch = np.sqrt(1 + values) - 1
            noise = (normal + (normal @ axes * stretch) @ axes.T) * unit
        else:
            noise = normal * unit + _standard_normal(uniform[:, :rank]) @ self.factor.T
        rows, own = self.locations[location] + noise[draw], own[draw]
        for column, (values, probabilities) in self.tables.items():
            rows[:, column] = values[np.searchsorted(np.cumsum(probabilities)[:-1], own[:, column])]
        return rows


def _standard_normal(uniform: np.ndarray) -> np.ndarray:
    """Centred when there are enough rows, which makes the mean of a linear function exact."""
    normal = ndtri(uniform)
    return normal - normal.mean(axis=0) if len(normal) >= _FEWEST_ROWS_CENTRED else normal
