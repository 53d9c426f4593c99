"""What replicates a term, and so how it is compared with chance.

A term that is constant within clusters is compared between them: each cluster's mean is weighted by
its precision, and the clusters trade places. One that varies within them is compared there. If its
effect may differ between clusters, as a random slope says, the clusters' terms change sign.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from bayeskme.compute.linalg import positive_eigenpairs
from bayeskme.errors import InputError
from bayeskme.evidence.design import (
    Design,
    UnitMoments,
    centred,
    numbered,
    summing,
)
from bayeskme.evidence.null import Null
from bayeskme.evidence.partial import Partial
from bayeskme.regression.predictors import Grouping
from bayeskme.regression.terms import FIXED, Terms
from bayeskme.regression.variation import contains

# With less than this share of a row's usual variation inside clusters, a term lies between them.
_WITHIN = 0.2
# Strata must leave a term this share of the variation that it had, and so many units to move.
_LEFT_BY_STRATA, _FEWEST_FREE = 0.75, 12


class Units(NamedTuple):
    """Bins or clusters: their `cells`' predictors, and their mean raw columns and features."""

    cells: np.ndarray
    mass: np.ndarray
    square: np.ndarray
    design: Any
    features: np.ndarray

    def joined(self, unit: np.ndarray) -> "Units":
        mass = np.bincount(unit, self.mass)
        mean, first = summing(unit, self.mass / mass[unit]), np.unique(unit, return_index=True)[1]
        return Units(
            self.cells[first],
            mass,
            np.bincount(unit, self.square),
            scipy.sparse.csr_array(mean @ self.design),
            mean @ self.features,
        )

    def columns(self, terms: Terms, number: int, *, coded: bool = True) -> Any:
        term, own = terms.each[number], self.design[:, terms.raw_columns_of(number)]
        if not coded and all(terms.bases[each].is_factor for each in term.bases):
            return own
        return scipy.sparse.csr_array(
            own
            @ scipy.sparse.kron(scipy.sparse.eye_array(terms.levels_of(term)), term.coding, "csr")
        )

    def level(self, columns: Any) -> np.ndarray:
        return numbered(np.zeros(len(self.mass)), *self.cells.T[list(columns)])


def _left_within(columns: Any, group: np.ndarray) -> float:
    """The columns' sum of squares within the groups."""
    sums = scipy.sparse.csr_array(summing(group, np.bincount(group)[group] ** -0.5) @ columns)
    return max(float((columns**2).sum() - (sums**2).sum()), 0.0)


def _lies_between(columns: Any, group: np.ndarray) -> bool:
    count, groups = len(group), int(group.max()) + 1
    within, total = (_left_within(columns, own) for own in (group, 0 * group))
    return within * (count - 1) <= _WITHIN * total * (count - groups) + 1e-9 * total * count


class Spread(NamedTuple):
    """The features' weighted sums of `squares` over so many `rows`."""

    squares: np.ndarray
    rows: int
    is_weighted: bool


class Comparison(NamedTuple):
    """A term's `contrast` among some `units`, adjusted for the `others`, with their `residuals`.

    `order` and `signs` are the arrangements, as `Partial.scores` takes them. `unit` names the
    replicates, and `words` what was moved.
    """

    units: Units
    contrast: Partial
    residuals: np.ndarray
    others: list[int]
    order: np.ndarray | None
    signs: list[tuple[np.ndarray, np.ndarray]]
    unit: str
    words: str

    @classmethod
    def of(
        cls, terms: Terms, number: int, dof: int, bins: Units, spread: Spread, null: Null
    ) -> "Comparison":
        term, (replicates, is_between) = terms.each[number], _replicates(terms, number, bins)
        names = (":".join(str(terms.like.names[j]) for j in each.columns) for each in replicates)
        unit, others = " and ".join(names) or "row", _others(terms, number, replicates * is_between)
        units, constant, nuisance, noise = bins, others, np.empty((len(bins.mass), 0)), None
        if is_between:
            units, constant, nuisance, noise, shared = _clusters(
                terms, replicates[0], bins, others, spread
            )
        columns = units.columns(terms, number, coded=False)
        stratum, rest = _strata(terms, units, columns, constant)
        nuisance = np.hstack([nuisance, *(units.columns(terms, n).toarray() for n in rest)])
        fitted = partial(Partial, columns, dof, nuisance, stratum)

        contrast = fitted(np.ones(len(stratum)) if is_between else units.mass / units.mass.mean())
        if not 0 < contrast.contrasts < contrast.dof:
            raise InputError(
                f"formula: the term {term.name!r} has no replicates: the other terms leave nothing "
                f"of its {len(stratum)} units ({unit}) to compare it with. Drop a term, or add "
                "units."
            )
        residuals = contrast.residuals(units.features)
        if noise is not None:
            # Each feature has its own variance between clusters, and so its own precisions.
            factors = UnitMoments(residuals, noise, 0 * stratum).equalised()[1]
            precision = np.mean(factors**2, axis=1)
            typical = np.sqrt(np.mean(precision * units.square / units.mass**2))
            contrast = fitted(precision, shared / typical)
            residuals = contrast.residuals(units.features) * factors
            residuals = contrast.residuals(residuals / contrast.root**2)

        # Signs keep each unit's own noise, which other terms or the weights may have changed.
        is_product, argument = len(term.bases) + (term.grouping != FIXED) > 1, f"term {term.name!r}"
        if is_product or (not is_between and (replicates or spread.is_weighted)):
            clusters = [units.level(each.columns) for each in replicates if not is_between]
            signs = _signs(clusters or [np.arange(len(stratum))], argument, null)
            return cls(units, contrast, residuals, others, None, signs, unit, f"each {unit}'s sign")
        order = null.pairings(Design(np.arange(len(stratum)), stratum, argument)).table
        words = f"each {unit}" + f" within {stratum.max() + 1} strata" * bool(stratum.any())
        return cls(units, contrast, residuals, others, order, [], unit, words)


def _replicates(terms: Terms, number: int, units: Units) -> tuple[list[Grouping], bool]:
    """The coarsest groupings whose levels replicate a term, and whether it lies between them."""
    term, columns = terms.each[number], units.columns(terms, number, coded=False)
    own = [terms.bases[each].column for each in term.bases]
    found: list[tuple[Grouping, bool]] = []
    for place, grouping in sorted(enumerate(terms.groupings), key=lambda pair: len(pair[1])):
        is_outer = term.grouping != FIXED and terms.groupings[term.grouping].nests_in(grouping)
        if is_outer or any(grouping.nests_in(coarser) for coarser, _ in found):
            continue
        has_slopes = any(other.grouping == place and other.bases for other in terms.each)
        # How a treatment of clusters changes the effect of time is replicated by the clusters.
        is_split = grouping.implies[own].any() and not set(grouping.columns) <= set(own)
        is_between = _lies_between(columns, units.level(grouping.columns))
        if is_between or (term.grouping == FIXED and (has_slopes or is_split)):
            found.append((grouping, is_between))
    return [grouping for grouping, _ in found], len(found) == 1 and found[0][1]


def _others(terms: Terms, number: int, averaged: list[Grouping]) -> list[int]:
    """The terms to allow for. Random slopes, and what nests in an `averaged` cluster, are noise."""

    def is_noise(term: Any) -> bool:
        return bool(term.bases) or any(map(terms.groupings[term.grouping].nests_in, averaged))

    return [
        n
        for n, other in enumerate(terms.each)
        if n != number
        and not contains(terms, n, number)
        and (other.grouping == FIXED or not is_noise(other))
    ]


def _strata(
    terms: Terms, units: Units, columns: Any, others: list[int]
) -> tuple[np.ndarray, list[int]]:
    """Strata of the other terms' levels, within which permuting is exact; and the terms left."""
    levels, stratum = {}, np.zeros(len(units.mass), dtype=int)
    for n in others:
        term, bases = terms.each[n], [terms.bases[each] for each in terms.each[n].bases]
        if term.grouping != FIXED:
            levels[n] = units.level(terms.groupings[term.grouping].columns)
        elif all(basis.is_factor for basis in bases):
            levels[n] = units.level([basis.column for basis in bases])
    for level in sorted(levels.values(), key=lambda own: -own.max()):
        finer, before = numbered(stratum, level), _left_within(columns, stratum)
        is_cheap = _left_within(columns, finer) >= _LEFT_BY_STRATA * before
        if not stratum.any() or (is_cheap and len(finer) - finer.max() > _FEWEST_FREE):
            stratum = finer
    absorbed = [n for n, level in levels.items() if numbered(stratum, level).max() == stratum.max()]
    return stratum, [n for n in others if n not in absorbed]


def _signs(
    clusters: list[np.ndarray], argument: str, null: Null
) -> list[tuple[np.ndarray, np.ndarray]]:
    found = []
    for place, unit in enumerate(clusters):
        own = null._replace(seed=null.seed + place)
        table = own.signs(Design(unit, np.zeros(unit.max() + 1, dtype=int), argument)).table
        if len(clusters) > 1:
            # The tables must be equally long, though one may list all its arrangements.
            table = table[np.append(0, own.generator().integers(len(table), size=own.permutations))]
        found.append((table.astype(np.int8), unit))
    return found


def _clusters(
    terms: Terms, grouping: Grouping, bins: Units, others: list[int], spread: Spread
) -> tuple[Units, list[int], np.ndarray, np.ndarray, np.ndarray]:
    """The clusters' means, less the effects of what varies within them.

    Then the terms that are constant in a cluster, other columns that nearly are, and the noise that
    the rows' variance gives to each mean. Last, in a row's deviations, the columns along which all
    means err together, since they share those effects' estimates.
    """
    unit = bins.level(grouping.columns)
    constant = [
        n
        for n in others
        if all(grouping.implies[terms.bases[each].column] for each in terms.each[n].bases)
        and (
            terms.each[n].grouping == FIXED
            or grouping.nests_in(terms.groupings[terms.each[n].grouping])
        )
    ]
    columns = np.hstack(
        [np.empty((len(unit), 0))]
        + [bins.columns(terms, n).toarray() for n in others if n not in constant]
    )
    within, root = centred(columns, unit, bins.mass), np.sqrt(bins.mass)[:, None]
    total = bins.mass @ centred(columns, 0 * unit, bins.mass) ** 2
    varies = (bins.mass @ within**2) * (len(unit) - 1) > _WITHIN * total * (
        len(unit) - unit.max() - 1
    ) + 1e-9 * total
    within = root * within[:, varies]
    cross = within.T @ (root * bins.features)
    values, axes = positive_eigenpairs(within.T @ within, floor=1e-10 * np.sum(within**2))
    whitening = axes / np.sqrt(values)
    slopes = whitening @ (whitening.T @ cross)
    plain = bins.joined(unit)
    left = spread.squares - plain.mass @ plain.features**2 - np.sum(slopes * cross, axis=0)
    variance = (
        np.maximum(left, 0)
        / plain.mass.sum()
        * spread.rows
        / max(spread.rows - len(plain.mass) - varies.sum(), 1)
    )
    means = summing(unit, bins.mass / plain.mass[unit]) @ columns
    units = plain._replace(features=plain.features - means[:, varies] @ slopes)
    noise = np.outer(plain.square / plain.mass**2, variance)
    shared = means[:, varies] @ whitening * np.sqrt(plain.square.sum() / plain.mass.sum())
    return units, constant, means[:, ~varies], noise, shared
