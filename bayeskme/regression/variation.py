"""How much of the variation each term has: as PERMANOVA reckons it, and under the model."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaincinv

from bayeskme.errors import InputError
from bayeskme.mixed.equations import INTERCEPT, Factor, Sums
from bayeskme.mixed.model import MixedModel, typical_log_ratios
from bayeskme.regression.terms import FIXED, Terms

_TAIL_DOF = 10  # of a fixed term's draws, whose noise is itself estimated
_RIDGE = 1e-9  # of least squares, whose terms overlap


def contains(terms: Terms, outer: int, inner: int) -> bool:
    """Whether a term can express all of another, which then cannot be adjusted for it."""
    first, second = terms.each[outer], terms.each[inner]
    if first.grouping == FIXED:
        return outer != inner and second.grouping == FIXED and set(second.bases) <= set(first.bases)
    implies = terms.groupings[first.grouping].implies
    varying = {each for each in second.bases if not implies[terms.bases[each].column]}
    is_nested = second.grouping == FIXED or implies[terms.groupings[second.grouping].columns].all()
    return outer != inner and bool(is_nested) and varying <= set(first.bases)


class LeastSquares:
    """The plain fits of any set of the terms."""

    def __init__(self, terms: Terms, gram: Any) -> None:
        self.terms, self.arrow, diagonal = terms, terms.layout.arrow(gram), gram.diagonal()
        self.scale = (diagonal > 1e-12 * diagonal.max()) / np.sqrt(diagonal + 1e-300)

    def factor(self, kept: list[int]) -> Factor:
        scale = self.scale * np.isin(self.terms.layout.term, [INTERCEPT, *kept])
        return Factor.of(self.arrow, scale, np.full(len(scale), _RIDGE))

    def rank(self, kept: list[int]) -> int:
        return round(float(np.sum(1 - _RIDGE * self.factor(kept).diagonal())))

    def others(self, number: int) -> list[int]:
        """The terms that this one is adjusted for, as in tests of type II."""
        count = len(self.terms.each)
        return [n for n in range(count) if n != number and not contains(self.terms, n, number)]

    def degrees_of_freedom(self, rows: int) -> np.ndarray:
        """Each term's. One that has none, or that leaves none, is refused."""
        names, found = self.terms.names, []
        for number, name in enumerate(names):
            others = self.others(number)
            rank = self.rank([*others, number])
            if rank >= rows:
                raise InputError(
                    f"formula: the term {name!r} has no replicates: with the others it fits all "
                    f"{rows} rows exactly, so it cannot be told from noise. Drop it, or add rows."
                )
            found.append(rank - self.rank(others))
            twins = [
                n
                for n in range(len(names))
                if contains(self.terms, n, number) and contains(self.terms, number, n)
            ]
            if not found[-1] or twins:
                alone = [n for n in others if self.rank([n, number]) == self.rank([n])]
                raise self._confounded(number, twins or alone or others)
        return np.array(found)

    def _confounded(self, number: int, others: list[int]) -> InputError:
        terms, name = self.terms.each, repr(self.terms.names[number])
        named = " and ".join(repr(terms[n].name) for n in others) or "the mean"
        if terms[number].grouping != FIXED and all(terms[n].grouping == FIXED for n in others):
            return InputError(
                f"formula: the term {named} has no replicates: each of its levels has one level of "
                f"{name}, so the two are confounded. Add clusters, or drop one of these terms."
            )
        return InputError(
            f"formula: the term {name} is confounded with {named}, so the data cannot tell their "
            "effects apart. Drop one; or, for clusters that each get one treatment, write (1 | g)."
        )

    def marginal(self, explained: Any) -> np.ndarray:
        """What each term adds to the others, from the sum of squares that a fit has `explained`."""
        pairs = [
            (others, [*others, n])
            for n, others in enumerate(map(self.others, range(len(self.terms.each))))
        ]
        return np.array(
            [explained(self.factor(more)) - explained(self.factor(less)) for less, more in pairs]
        )


class _ByBand(NamedTuple):
    """The fit at the bands' own ratios. Turning the features would flatter every term.

    `within` is the features' covariance, and each term has a variance in the `tail`.
    """

    model: MixedModel
    factors: list[Factor]
    effects: np.ndarray
    within: np.ndarray
    tail: np.ndarray

    @classmethod
    def of(cls, model: MixedModel, sums: Sums) -> "_ByBand":
        draws, effects = model.log_ratio_draws, np.empty(sums.cross.shape)
        log_ratios = typical_log_ratios(draws.mean(axis=(0, 1)), draws.var(axis=(0, 1)))
        factors = [model.equations.factor(own) for own in log_ratios]
        for factor, own in zip(factors, model.frame.of_bands.T > 0, strict=True):
            effects[:, own] = factor.effects(sums.cross[:, own])
        within = (sums.squares - effects.T @ sums.cross) / (model.rows - 1)
        tail = model.tail * np.exp(log_ratios[-1:].sum(axis=0))
        return cls(model, factors, effects, (within + within.T) / 2, tail)

    @property
    def noise(self) -> np.ndarray:
        return np.abs(self.within.diagonal())


def variance_draws(model: MixedModel, terms: Terms, sums: Sums) -> tuple[np.ndarray, np.ndarray]:
    """Each term's variance in the kernel's norm, then the noise's; and draws, (chains, draws, ·).

    A fixed term's is that of its effects over the rows. A random term's is its population's.
    """
    fit, generator = _ByBand.of(model, sums), np.random.default_rng([model.seed, 1])
    shape = model.log_ratio_draws.shape[:2]
    within = fit.within @ model.frame.metric
    noise = max(np.trace(within), 0) + model.tail + 1e-150
    # Rows are not normal, so their variance is no surer than that of a single direction.
    doubt = generator.gamma(model.rows / 2, 2 / model.rows, shape)
    found = [
        _of_fixed(fit, terms, n, generator.standard_t(_TAIL_DOF, shape))
        if term.grouping == FIXED
        else _of_random(fit, terms, n, generator.random(shape), doubt)
        for n, term in enumerate(terms.each)
    ]
    means, draws = zip(*found, (noise, noise * doubt), strict=True)
    return np.array(means), np.stack(draws, axis=-1)


def _of_fixed(
    fit: _ByBand, terms: Terms, number: int, normal: np.ndarray
) -> tuple[float, np.ndarray]:
    """The posterior mean, and draws from the likelihood alone.

    A term with one or two effects cannot show its own prior. Draws that are shrunk too would miss
    most effects that are small but real.
    """
    model, columns, metric = fit.model, terms.columns_of(number), fit.model.frame.metric
    both = np.append(model.layout.intercept, columns)
    gram = model.gram[both][:, both].toarray() / model.gram[both[0], both[0]]
    covariance, border = (
        gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:]),
        columns - model.layout.count * model.layout.width,
    )
    effects, sizes = fit.effects[columns], metric.diagonal() * fit.noise
    mean = np.sum(covariance @ effects @ metric * effects) + fit.tail[number] * np.trace(covariance)
    plain, doubts = np.empty(effects.shape), []
    for factor, own in zip(fit.factors, model.frame.of_bands.T > 0, strict=True):
        ratio, block = factor.scale[columns[0]] ** 2, factor.border[np.ix_(border, border)]
        mean += sizes[own].sum() * ratio * np.sum(covariance * block)
        unshrinking = np.linalg.pinv(np.eye(len(block)) - block, 1e-6, hermitian=True)
        plain[:, own] = unshrinking @ effects[:, own]
        doubts.append((own, ratio * unshrinking @ block))
    # The plain energy is normal around the truth V plus `bias`, with the variance `slope`·V +
    # `base`.
    gradient, (bias, base, along) = covariance @ plain @ metric, np.zeros(3)
    for own, doubt in doubts:
        noise = covariance @ doubt
        bias += sizes[own].sum() * np.trace(noise)
        base += 2 * sizes[own] @ sizes[own] * np.sum(noise * noise.T)
        along += 4 * np.sum(gradient[:, own] * (doubt @ gradient[:, own]), axis=0) @ fit.noise[own]
    energy = np.sum(gradient * plain)
    unbiased, slope = max(energy - bias, 0), along / (energy + 1e-300)
    half = slope * normal**2 / 2
    reach = np.sqrt(half**2 + normal**2 * (slope * unbiased + base))
    return float(mean), np.maximum(unbiased + half + np.sign(normal) * reach, 0)


def _of_random(
    fit: _ByBand, terms: Terms, number: int, uniform: np.ndarray, doubt: np.ndarray
) -> tuple[float, np.ndarray]:
    """The levels' unshrunk effects vary by the term's variance plus their noise (Rao 1971).

    The bands count as independent in the likelihood, though one shift moves them all. So the draws
    are those of a variance among so many levels, and not the posterior's own. `doubt` has
    draws of the noise over its estimate.
    """
    model, columns, band = fit.model, terms.columns_of(number), fit.model.frame.band
    kept, ratios = np.empty((2, len(columns), len(fit.factors)))
    for place, factor in enumerate(fit.factors):
        kept[:, place], ratios[:, place] = (
            1 - factor.diagonal()[columns],
            factor.scale[columns] ** 2,
        )
    kept, metric, of_levels = (
        np.maximum(kept, 1e-12),
        model.frame.metric,
        model.layout.weight[columns],
    )
    weights = (kept @ (model.report.bands["noise"] * ratios.mean(axis=0))) ** 2 * of_levels + 1e-300
    weights /= weights.sum()
    plain = fit.effects[columns] / kept[:, band]
    roots = np.sqrt(ratios * of_levels[:, None] * (1 - kept) / kept)[:, band]
    energies = np.sum(plain @ metric * plain, axis=1)
    excess = energies - np.sum(roots @ (fit.within * metric) * roots, axis=1)
    energy, seen = weights @ energies + 1e-150, plain.T * weights @ plain @ metric
    fixed = (
        n
        for n, term in enumerate(terms.each)
        if term.grouping == FIXED and contains(terms, number, n)
    )
    levels = max(1 / (weights @ weights) - 1 - sum(terms.each[n].coding.shape[1] for n in fixed), 1)
    spread = max(2 * np.sum(seen * seen.T), weights @ (excess - weights @ excess) ** 2) + 1e-300
    order = max(levels * energy**2 / spread, 0.5)
    mean = max(weights @ excess, 0) + fit.tail[number]
    draws = mean + energy * (order / gammaincinv(order, uniform) - 1)
    draws = np.maximum(draws - weights @ (energies - excess) * (doubt - 1), 0)
    diagonal = model.gram.diagonal()
    size = diagonal[columns].sum() / diagonal[model.layout.intercept]
    return float(size * mean), size * draws
