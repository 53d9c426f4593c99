"""A reference fitted to the sample: category frequencies, times a Gaussian or a Gaussian copula.

Both are one Gaussian model, whose mean the crossed categories shift. The Gaussian reference fits it
to the numbers. The copula fits it to their normal scores, and gives each drawn column the values
that the sample's column has shown. Gaps are drawn on top of either.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayeskme.bands.constants import (
    ANCHORS,
    COPULA_SHRINKAGE,
    DRAWN_ROWS,
    DRAWN_ROWS_IN_REFITS,
    DRAWN_ROWS_PER_ROW,
    MOST_ROWS_FOR_COPULA,
    WIDENING,
)
from bayeskme.bands.references.categories import Categories
from bayeskme.bands.references.frame import Reference, Refit
from bayeskme.bands.references.margins import (
    GapPatterns,
    Margins,
    even_points,
    is_far_from_normal,
)
from bayeskme.bands.references.moments import category_effects, centred, shrunk_covariance
from bayeskme.data.sample import Sample
from bayeskme.data.splits import sorted_order
from bayeskme.data.weights import effective_size
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.component import Component
from bayeskme.embedding.embedding import Embedding
from bayeskme.embedding.problem import Problem
from bayeskme.errors import InputError
from bayeskme.kernels.base import Leaf
from bayeskme.kernels.closed_form import mean_kernel
from bayeskme.kernels.delta import Delta
from bayeskme.kernels.expansion import expand
from bayeskme.kernels.radial import Radial
from bayeskme.kernels.scales import column_units, tamed

_WIDEST_IN_BANDWIDTHS = 1e30
_MOST_DIGITS_SQUARED = 150


class Fit(NamedTuple):
    """A mixture with one location for each combination of categories, and their probabilities.

    `weights` are those of the sorted rows that it was fitted to.
    """

    component: Component
    probabilities: np.ndarray
    weights: np.ndarray


class ReferenceFitter:
    """Fits one `family` to the problem's rows, under any weights: "gaussian", "copula" or "auto".

    `unit` is the kernel's unit for each column that it reads as a number, and otherwise NaN.
    `varying` lists those that are not constant. `terms` is the kernel's closed form, or `None` if
    the fit must be embedded by drawing rows from it.
    """

    def __init__(self, problem: Problem, family: str = "gaussian") -> None:
        self._problem, self._gram = problem, problem.gram
        # Sorted rows give the same fit, to the last bit, however the table was ordered.
        self._order = sorted_order(problem.sample, problem.weights)
        self._rows = rows = problem.sample.take(self._order)
        leaves = self._gram.bound.leaves
        self.unit = _units(leaves, rows.values)
        self.is_numeric = ~np.isnan(self.unit)
        self._labelled = {j for leaf in leaves if leaf.reads == "labels" for j in _columns(leaf)}
        self._lowest = np.nan_to_num(np.fmin.reduce(rows.values))
        self.varying = np.flatnonzero(
            self.is_numeric & (np.fmax.reduce(rows.values) > self._lowest)
        )
        others = np.flatnonzero(~self.is_numeric).tolist()
        self._categories = Categories(rows, others, self._labelled)

        is_gap = np.isnan(rows.values)
        has_gaps = is_gap.any(axis=0) & self.is_numeric
        self._gappy = [j for j in rows.column_order if has_gaps[j]]
        self._gap_patterns = GapPatterns(is_gap[:, self._gappy]) if self._gappy else None

        self._warped = next((leaf for leaf in leaves if leaf.warp), None)
        numbers = tamed(self._through_warp(rows.values, "forward")[:, self.varying])
        self._origin = np.fmin.reduce(numbers)
        self._unit = self.unit[self.varying]
        self._is_resolved = (numbers - self._origin) / _WIDEST_IN_BANDWIDTHS <= self._unit
        self._is_resolved |= np.isnan(numbers)
        with np.errstate(over="ignore"):
            self._scaled = (numbers - self._origin) / self._unit

        self.is_copula = len(self.varying) > 0 and (
            family == "copula" or (family == "auto" and self._prefers_copula())
        )
        if self.is_copula:
            self._margins = Margins(rows.values[:, self.varying])
            self._scaled = self._margins.normal_scores()
            self._origin, self._unit = np.zeros(len(self.varying)), np.ones(len(self.varying))
        is_drawn = self.is_copula or is_gap.any()
        self.terms = None if is_drawn else expand(self._gram.bound)

    @property
    def levels(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """For each column that is no number, its levels and each sorted row's place among them."""
        return self._categories.levels()

    @property
    def obstacle(self) -> str | None:
        """Why no distribution can be fitted for this kernel, or `None`."""
        if not self._gram.bound.takes_drawn_rows:
            return "a Custom or Precomputed kernel cannot be evaluated at newly drawn rows"
        if self.is_numeric[list(self._labelled)].any():
            return "the kernel reads one column both as numbers and as categories"
        if not self._is_resolved.all():
            return "the bandwidth is vanishingly small for these rows"
        if (np.abs(np.log10(self.unit[self.varying])) > _MOST_DIGITS_SQUARED).any():
            return "the columns' scale is so extreme that a variance cannot be held"
        return None

    @property
    def is_promising(self) -> bool:
        """Whether the kernel smooths. If not, the fit is the plain average again, and no help."""
        return self.obstacle is None and any(map(_smooths, self._gram.bound.leaves))

    def reference(self) -> Reference:
        if self.obstacle:
            family = "copula" if self.is_copula else "gaussian"
            raise InputError(
                f"reference is {family!r}, but {self.obstacle}. Use 'auto' or 'sample', or pass "
                "other rows as the reference."
            )
        fit = self.fit(self._problem.weights)
        centre, refit = self._drawn_centre(fit) if self.terms is None else self._exact_centre(fit)
        anchors = self.draw(fit, ANCHORS, self._problem.seed)
        shares = np.full(ANCHORS, 1 / ANCHORS)
        broad = self._broad(fit)
        return Reference(self._description(), "fitted", centre, anchors, shares, refit, broad)

    def fit(self, weights: np.ndarray) -> Fit:
        """`weights` are in the order of the problem's rows, and may be zero."""
        weights = weights[self._order] / weights.sum()
        size, varying = effective_size(weights), self.varying
        mean, residuals = centred(self._scaled, weights)
        tables = self._categories.tables(weights)
        locations, probabilities = self._lowest[None].copy(), np.ones(1)
        locations[:, varying] = self._origin + mean * self._unit
        if crossed := self._categories.crossed:
            cells = self._categories.cells([tables.pop(j) for j in crossed], weights)
            _, design = centred(cells.indicators[cells.of_row], weights)
            effects, residuals = category_effects(design, residuals, size)
            probabilities = cells.probabilities
            shifts = (cells.indicators - probabilities @ cells.indicators) @ effects
            locations = np.repeat(locations, len(probabilities), axis=0)
            locations[:, crossed] = cells.levels
            locations[:, varying] += shifts * self._unit
        width = locations.shape[1]
        factor, variance = np.zeros((width, 0)), np.zeros(width)
        if len(varying):
            strength = COPULA_SHRINKAGE if self.is_copula else 1.0
            scaled, floor = shrunk_covariance(residuals.T, size, strength)
            factor = np.zeros((width, scaled.shape[1]))
            factor[varying], variance[varying] = scaled * self._unit[:, None], floor * self._unit**2
        return Fit(Component(locations, factor, variance, tables), probabilities, weights)

    def draw(self, fit: Fit, size: int, seed: int) -> Sample:
        """Evenly spread rows from a fit."""
        order = self._rows.column_order
        rows = fit.component.sample(size, seed, order, fit.probabilities, points=even_points)
        if self.is_copula:
            rows[:, self.varying] = self._margins.matched(rows[:, self.varying], fit.weights)
        else:
            rows[:, self.varying] = self._through_warp(rows, "inverse")[:, self.varying]
        if self._gap_patterns is not None:
            is_gap = self._gap_patterns.draw(fit.weights, size, seed)
            rows[:, self._gappy] = np.where(is_gap, np.nan, rows[:, self._gappy])
        return self._rows.with_values(rows)

    def _broad(self, fit: Fit) -> Embedding | None:
        """The fitted Gaussian, widened. Drawn rows would leave holes, so it needs a closed form."""
        if self._gappy or expand(self._gram.bound) is None:
            return None
        if self.is_copula:
            fit = ReferenceFitter(self._problem, "gaussian").fit(self._problem.weights)
        narrow = fit.component
        factor, variance = np.sqrt(WIDENING) * narrow.factor, WIDENING * narrow.variance
        atoms = Atoms.of_components(self._rows, replace(narrow, factor=factor, variance=variance))
        return Embedding(self._problem.kernel, atoms, fit.probabilities)

    def _exact_centre(self, fit: Fit) -> tuple[Embedding, Refit]:
        terms = self.terms
        assert terms is not None

        def refit(weights: list[np.ndarray], at: Sample) -> np.ndarray:
            points = Component.at_points(at.values)
            return np.column_stack(
                [
                    each.probabilities @ mean_kernel(terms, each.component, points)
                    for each in map(self.fit, weights)
                ]
            )

        atoms = Atoms.of_components(self._rows, fit.component)
        return Embedding(self._problem.kernel, atoms, fit.probabilities), refit

    def _drawn_centre(self, fit: Fit) -> tuple[Embedding, Refit]:
        """Many rows stand in for the centre. A few from fixed points show how refits move it."""
        seed = self._problem.seed
        size = int(np.clip(DRAWN_ROWS_PER_ROW * len(self._rows), *DRAWN_ROWS))
        atoms = Atoms.of(self.draw(fit, size, seed + 1), observed=False)
        centre = Embedding(self._problem.kernel, atoms, np.full(size, 1 / size))

        def refit(weights: list[np.ndarray], at: Sample) -> np.ndarray:
            fits, few = [fit, *map(self.fit, weights)], DRAWN_ROWS_IN_REFITS
            rows = np.vstack([self.draw(each, few, seed + 2).values for each in fits])
            means = np.repeat(np.eye(len(fits)) / few, few, axis=0)
            values = self._gram.on(rows).values(at, means)
            return centre(at)[:, None] + values[:, 1:] - values[:, :1]

        return centre, refit

    def _prefers_copula(self) -> bool:
        """With one column, the copula is the plain average itself."""
        has_structure = len(self.varying) > 1 and len(self._rows) <= MOST_ROWS_FOR_COPULA
        return has_structure and self.obstacle is None and is_far_from_normal(self._scaled)

    def _through_warp(self, rows: np.ndarray, direction: str) -> np.ndarray:
        """A kernel that reads long tails on a log scale gets a Gaussian on that scale."""
        if self._warped is None:
            return rows
        result, columns = rows.copy(), _columns(self._warped)
        result[:, columns] = getattr(self._warped.warp, direction)(rows[:, columns])
        return result

    def _description(self) -> str:
        numbers = "a fitted Gaussian copula" if self.is_copula else "a fitted Gaussian"
        parts = [numbers] if self.is_numeric.any() else []
        parts += ["smoothed category frequencies"] if self._labelled else []
        return " times ".join(parts) + (", with gaps at their rates" if self._gappy else "")


def _columns(leaf: Leaf) -> list[int]:
    return [int(j) for j in leaf.columns or ()]


def _units(leaves: list[Leaf], values: np.ndarray) -> np.ndarray:
    """Each column's finest bandwidth, or its own unit under a kernel that has none."""
    unit = np.full(values.shape[1], np.nan)
    for leaf in leaves:
        if leaf.reads == "numbers":
            columns = _columns(leaf)
            own = leaf.bandwidth if isinstance(leaf, Radial) else column_units(values[:, columns])
            unit[columns] = np.fmin(unit[columns], own)
    return unit


def _smooths(leaf: Leaf) -> bool:
    """A user's own kernel on numbers is taken to."""
    if isinstance(leaf, Delta):
        return leaf.similarity > 0
    return isinstance(leaf, Radial) or (leaf.reads == "numbers" and not leaf.is_compiled)
