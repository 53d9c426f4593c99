"""The functions that an embedding is a weighted sum of."""

from dataclasses import dataclass, field

import numpy as np

from bayeskme.compute.tiles import Weights
from bayeskme.data.record import Record
from bayeskme.data.sample import Sample
from bayeskme.embedding.component import Component
from bayeskme.gram.matrices import bind
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.closed_form import mean_kernel
from bayeskme.kernels.expansion import expand
from bayeskme.kernels.origins import without_offset


@dataclass(frozen=True, eq=False, repr=False)
class Atoms(Record):
    """The features k(xᵢ, ·) of `rows`, then the embeddings of the distributions in `components`.

    `observed` marks the rows that are real data and not points drawn from a reference, and
    `positions` are those rows' numbers in the user's data, if they are known. Weights have one row
    for each atom, and one column for each function that they make of the atoms.
    """

    rows: Sample
    observed: np.ndarray
    components: tuple[Component, ...] = ()
    positions: np.ndarray | None = field(default=None, kw_only=True)

    @classmethod
    def of(cls, rows: Sample, *, observed: bool = True) -> "Atoms":
        return cls(rows, np.full(len(rows), observed))

    @classmethod
    def of_data(cls, rows: Sample) -> "Atoms":
        """For all the rows that a user passed, in their order."""
        return cls(rows, np.full(len(rows), True), positions=np.arange(len(rows)))

    @classmethod
    def of_components(cls, like: Sample, *components: Component) -> "Atoms":
        return cls(like.take(slice(0)), np.zeros(0, dtype=bool), components)

    def __len__(self) -> int:
        return len(self.rows) + sum(map(len, self.components))

    def placed_components(self, weights: Weights | None = None) -> list[tuple[slice, Component]]:
        """Each component, with the rows of a weight matrix that belong to it.

        Given `weights`, those that they leave at zero are left out.
        """
        ends = len(self.rows) + np.cumsum([len(part) for part in self.components], dtype=int)
        pairs = zip(ends.tolist(), self.components, strict=True)
        placed = [(slice(end - len(part), end), part) for end, part in pairs]
        if weights is None or not placed:
            return placed
        sizes = abs(weights).reshape(weights.shape[0], -1).sum(axis=1)
        return [(place, part) for place, part in placed if sizes[place].any()]

    def mass(self, weights: np.ndarray) -> float:
        return float(weights.sum())

    def itemised(self, weights: np.ndarray) -> tuple["Atoms", np.ndarray]:
        """The same function from plain `Atoms`, for a subclass whose rows stand for others."""
        return self, weights

    def plus(
        self, mine: np.ndarray, other: "Atoms", theirs: np.ndarray
    ) -> tuple["Atoms", np.ndarray]:
        """The sum of a function of these atoms and one of aligned atoms."""
        (first, mine), (second, theirs) = self.itemised(mine), other.itemised(theirs)
        atoms, (my_places, their_places) = join([first, second])
        # Each side's repeated atoms are summed first, so that equal functions cancel exactly.
        weights = np.zeros((len(atoms), 2))
        weights[my_places, 0], weights[their_places, 1] = mine, theirs
        atoms, sums = atoms.merged(weights)
        return atoms, sums.sum(axis=1)

    def values(self, kernel: Kernel, x: Sample, weights: Weights) -> np.ndarray:
        """The functions' values at rows that are aligned with these, (len(x), c)."""
        gram = bind(kernel, self.rows)
        result = gram.values(x, weights[: len(self.rows)])
        if self.components and len(x):
            result += self._closed_form_part(gram.bound, Component.at_points(x.values), weights)
        return result

    def inner(self, kernel: Kernel, mine: Weights, other: "Atoms", theirs: Weights) -> np.ndarray:
        """The inner products of these atoms' functions with those of aligned ones, (c, c′)."""
        if type(other) is not Atoms:
            # A subclass's rows stand for other functions, which only it can evaluate.
            return other.inner(kernel, theirs, self, mine).T
        if other is self and theirs is mine:
            return self._inner_with_themselves(kernel, mine)
        result = self.values(kernel, other.rows, mine).T @ theirs[: len(other.rows)]
        for place, component in other.placed_components(theirs):
            bound = bind(kernel, other.rows).bound
            means = self._closed_form_part(bound, component, mine)
            if len(self.rows):
                points = Component.at_points(self.rows.values)
                means += _mean_kernel(bound, points, component).T @ mine[: len(self.rows)]
            result = result + means.T @ theirs[place]
        return np.asarray(result)

    def _inner_with_themselves(self, kernel: Kernel, weights: Weights) -> np.ndarray:
        """The result is symmetric, so half of the kernel's values suffice."""
        is_massless = (abs(weights.sum(axis=0)) <= 1e-12 * abs(weights).sum(axis=0)).all()
        if is_massless and not self.components:
            # Differences do not depend on the origin, and rows far from it would lose their digits.
            kernel = without_offset(kernel, self.rows)
        gram, on_rows = bind(kernel, self.rows), weights[: len(self.rows)]
        result = gram.inner(on_rows) if len(self.rows) else np.zeros((weights.shape[1],) * 2)
        for place, component in self.placed_components(weights):
            closed = self._closed_form_part(gram.bound, component, weights)
            result = result + weights[place].T @ closed
            if len(self.rows):
                means = _mean_kernel(gram.bound, Component.at_points(self.rows.values), component)
                across = (on_rows.T @ means) @ weights[place]
                result = result + across + across.T
        return np.asarray(result)

    def _closed_form_part(self, bound: Kernel, at: Component, weights: Weights) -> np.ndarray:
        """The components' share of each function, averaged over each distribution of `at`."""
        result = np.zeros((len(at), weights.shape[1]))
        for place, component in self.placed_components(weights):
            result += _mean_kernel(bound, at, component) @ weights[place]
        return result

    def aligned_to(self, like: Sample, argument: str) -> "Atoms":
        """These atoms, with their columns in the order of `like`."""
        if self.rows.columns is like.columns:
            return self
        positions = like.positions_in(self.rows, argument)
        theirs = (self.rows.columns[position] for position in positions)
        changes = [mine.codes_for(each) for mine, each in zip(like.columns, theirs, strict=True)]
        components = tuple(
            part.with_columns(positions).with_codes(changes) for part in self.components
        )
        return Atoms(like.align(self.rows, argument), self.observed, components)

    def merged(self, weights: np.ndarray) -> tuple["Atoms", np.ndarray]:
        """The same function from distinct atoms, so that equal ones cancel exactly."""
        _, first, index = np.unique(
            self.rows.comparable, axis=0, return_index=True, return_inverse=True
        )
        order, index = np.argsort(first), index.ravel()
        observed = np.bincount(index, self.observed, len(first))[order] > 0
        on_rows = np.zeros((len(first), *weights.shape[1:]))
        np.add.at(on_rows, index, weights[: len(self.rows)])
        sums = [on_rows[order]]
        distinct: list[Component] = []
        for place, component in self.placed_components():
            twin = next((i for i, seen in enumerate(distinct) if seen.same_as(component)), None)
            if twin is None:
                distinct.append(component)
                sums.append(weights[place])
            else:
                sums[twin + 1] = sums[twin + 1] + weights[place]
        return Atoms(self.rows.take(first[order]), observed, tuple(distinct)), np.concatenate(sums)

    def as_points(self, weights: np.ndarray, size: int, seed: int) -> tuple[Sample, np.ndarray]:
        """The rows, then `size` more that stand in for the components, and their weights."""
        values, shares = [self.rows.values], [weights[: len(self.rows)]]
        # Each distribution gets one row, and the components share the rest equally.
        placed = self.placed_components(weights)
        spare = max(0, size - sum(len(component) for _, component in placed))
        for number, (place, component) in enumerate(placed):
            count = len(component) + len(range(number, spare, len(placed)))
            own = weights[place]
            is_mixture = abs(own.sum()) == np.abs(own).sum() > 0
            if is_mixture:
                proportions = own / own.sum()
                shares.append(np.full(count, own.sum() / count))
            else:
                proportions, location = None, np.arange(count) % len(component)
                shares.append((own / np.bincount(location))[location])
            order = self.rows.column_order
            values.append(component.sample(count, seed + number, order, proportions))
        return self.rows.with_values(np.concatenate(values)), np.concatenate(shares)

    def draw(self, probabilities: np.ndarray, size: int, generator: np.random.Generator) -> Sample:
        """Independent rows from the mixture of the atoms."""
        picks = generator.choice(len(self), size=size, p=probabilities)
        values, is_row = np.empty((size, len(self.rows.columns))), picks < len(self.rows)
        values[is_row] = self.rows.values[picks[is_row]]
        for place, component in self.placed_components():
            is_inside = (place.start <= picks) & (picks < place.stop)
            values[is_inside] = component.draw(picks[is_inside] - place.start, generator)
        return self.rows.with_values(values)


def join(parts: list[Atoms]) -> tuple[Atoms, list[np.ndarray]]:
    """All the atoms of aligned parts, and where each part's atoms now stand."""
    rows = parts[0].rows
    for part in parts[1:]:
        rows = rows.followed_by(part.rows, "other")
    row_start, component_start, places = 0, len(rows), []
    for part in parts:
        row_end = row_start + len(part.rows)
        component_end = component_start + len(part) - len(part.rows)
        places.append(np.r_[row_start:row_end, component_start:component_end])
        row_start, component_start = row_end, component_end
    observed = np.concatenate([part.observed for part in parts])
    return Atoms(rows, observed, sum((part.components for part in parts), ())), places


def _mean_kernel(bound: Kernel, left: Component, right: Component) -> np.ndarray:
    terms = expand(bound)
    if terms is None:
        raise RuntimeError(f"A component was built for {bound!r}, which has no closed form.")
    return mean_kernel(terms, left, right)
