"""The whole fit from the rows' sums, and what it predicts for any cell."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse

from bayeskme.bands.model import BandModel
from bayeskme.data.record import Record
from bayeskme.embedding.fit_report import FitReport, free_name
from bayeskme.mixed import components
from bayeskme.mixed.components import Band, Equations, Prior
from bayeskme.mixed.equations import Factor, Layout, Sums
from bayeskme.mixed.frame import Frame
from bayeskme.mixed.levels import Effects, Levels, Offsets

NO_LEVEL = -1

# So many leading features are turned, if the design has so many columns for each.
_MOST_TURNED, _COLUMNS_PER_TURNED = 10, 3
_OWN_DEVIATION = 1.5  # of a turned feature's log ratios, around its bands'
_LARGEST_STEP_UP = 2.0
_RIDGE = 0.01  # relative to their total noise


class Cells(NamedTuple):
    """For C cells: the features' posterior `means` and `variances`, and a row's `noise`, (C, R).

    `tail` is the variance, over a row's, of what the features leave. `unlike` is as in `Effects`.
    """

    means: np.ndarray
    variances: np.ndarray
    noise: np.ndarray
    tail: np.ndarray
    unlike: np.ndarray

    def take(self, cells: Any) -> "Cells":
        return Cells(*(part[cells] for part in self))


@dataclass(frozen=True, eq=False, repr=False)
class MixedModel(Record):
    """The fit to so many effective `rows`, with the design's `layout` and `gram`.

    The variance components are inferred by band, and `report` has their draws. Then the leading
    features are turned to the axes along which the cells vary most against the noise, and each gets
    ratios of its own. The rest concerns those features, which are the `frame`'s times `turn`:
    `part` numbers each one's row of `log_ratios` and of their `covariances`; `effects` is (q, R);
    `noise` has a row's variances, and `tail` that of what the features leave.

    Where cells lie far apart, the features follow their plain averages, noise and all. The share
    `aligned` of that noise is then kept in every direction, though no ratio shows it.
    """

    frame: Frame
    layout: Layout
    gram: scipy.sparse.csr_array
    rows: float
    report: FitReport
    turn: np.ndarray
    part: np.ndarray
    log_ratios: np.ndarray
    covariances: np.ndarray
    effects: np.ndarray
    noise: np.ndarray
    tail: float
    aligned: float
    levels: Levels | None
    seed: int

    @classmethod
    def fit(
        cls,
        frame: Frame,
        layout: Layout,
        sums: Sums,
        rows: float,
        terms: list[str],
        finest: np.ndarray | None,
        band_model: BandModel,
        seed: int,
    ) -> "MixedModel":
        """`finest` has the columns of the random intercept with the most levels, if any."""
        equations = Equations(layout.arrow(sums.gram), layout.term, layout.weight, rows)
        of_bands, bands = frame.of_bands, bands_of(frame, sums)
        lengths, sampler = frame.metric.diagonal(), band_model.sampler
        table = {
            "eigenvalue": (frame.eigenvalues * lengths) @ of_bands / of_bands.sum(axis=0) + 1e-300,
            "noise": (frame.eigenvalues * lengths) @ of_bands + 1e-300,
            "dof": np.array([band.dof for band in bands]),
        }
        diagonal = sums.gram.diagonal()
        sizes = [float(np.median(own[own > 0])) for own in layout.of_terms * diagonal]
        found = components.infer(
            equations, layout, bands, table, dict(zip(terms, sizes, strict=True)), sampler, seed
        )
        log_ratios, covariances, part = found.log_ratios, found.covariances, frame.band
        effects = _effects(equations, log_ratios, part, sums.cross)
        within = (sums.squares - effects.T @ sums.cross) / (rows - 1)
        table["noise"] = np.abs(within.diagonal() * lengths) @ of_bands + 1e-300

        # A user's prior is the whole prior.
        is_ours = sampler is None or sampler.prior is None
        count = min(_MOST_TURNED, len(frame), max(2, np.sum(diagonal > 0) // _COLUMNS_PER_TURNED))
        turn, loadings, count = np.eye(len(frame)), of_bands, count * is_ours
        if count > 1:
            lead = slice(count)
            turn[lead, lead] = _canonical_axes(
                layout, sums.gram, effects[:, lead], within[lead, lead]
            )
            loadings = (turn.T**2 * np.abs(within.diagonal()) + 1e-300) @ of_bands
            loadings /= loadings.sum(axis=1, keepdims=True)
            sums = sums._replace(cross=sums.cross @ turn, squares=turn.T @ sums.squares @ turn)
            own, doubt = _own_ratios(equations, layout, sums, loadings[lead] @ log_ratios)
            log_ratios, covariances = np.vstack([own, log_ratios]), np.vstack([doubt, covariances])
            part = np.append(np.arange(count), count + part[count:])
        log_ratios = typical_log_ratios(log_ratios, np.einsum("ptt->pt", covariances))
        effects = _effects(equations, log_ratios, part, sums.cross)
        noise = sums.squares.diagonal() - np.einsum("qj,qj->j", effects, sums.cross)
        noise = (np.abs(noise) + 1e-12 * sums.squares.diagonal()) / (rows - 1) + 1e-150

        levels = None
        if finest is not None and is_ours and len(frame):
            ratios = np.exp(log_ratios[part, layout.term[finest[0]]])
            offsets = _offsets(layout, sums, effects, finest, np.linalg.inv(turn), of_bands)
            lengths = frame.turned(turn).metric.diagonal().copy()
            levels = Levels(
                finest, offsets, ratios, noise, lengths, loadings, table["dof"], np.empty(0)
            )
            levels = levels.with_slopes(count)
        report = _report(found, table, sizes, rows, band_model.method)
        if report.diagnostics:
            band_model.warn_of_poor_mixing(report.diagnostics)
        aligned = _aligned(frame, layout, sums, noise * (rows - 1))
        tail = sums.tail / diagonal[layout.intercept]
        parts = (
            turn,
            part,
            log_ratios,
            covariances,
            effects,
            noise,
            float(tail),
            aligned,
            levels,
        )
        return cls(frame, layout, sums.gram, rows, report, *parts, seed)

    @cached_property
    def equations(self) -> Equations:
        layout = self.layout
        return Equations(layout.arrow(self.gram), layout.term, layout.weight, self.rows)

    @cached_property
    def turned(self) -> Frame:
        return self.frame.turned(self.turn)

    @cached_property
    def factors(self) -> dict[int, Factor]:
        """Of each part that has features."""
        return {n: self.equations.factor(self.log_ratios[n]) for n in np.unique(self.part).tolist()}

    @cached_property
    def tail_log_ratios(self) -> np.ndarray:
        """What the features leave is taken to be like their last band."""
        return self.log_ratios[-1] if len(self.log_ratios) else np.zeros(self.layout.terms)

    @cached_property
    def tail_factor(self) -> Factor:
        return self.equations.factor(self.tail_log_ratios)

    @property
    def log_ratio_draws(self) -> np.ndarray:
        """(chains, draws, bands, terms)."""
        return self.report.draws[next(iter(self.report.draws))]

    @cached_property
    def sensitivities(self) -> np.ndarray:
        """The effects' derivatives by each term's log ratio, (terms, q, R)."""
        found = np.empty((self.layout.terms, *self.effects.shape))
        for part, factor in self.factors.items():
            own, scale = self.part == part, factor.scale[:, None]
            for term, columns in enumerate(self.layout.of_terms):
                found[term][:, own] = scale * factor.solve(
                    columns[:, None] * self.effects[:, own] / scale
                )
        return found

    def predict(self, design: Any, fresh: np.ndarray, level: np.ndarray) -> Cells:
        """For the cells with these rows of the sparse `design`, (C, q).

        `fresh`, (C, terms), has the squared length of each term's columns for levels that are new.
        `level` numbers each cell's level of the finest term.
        """
        means = design @ self.effects
        variances, moves = np.empty(means.shape), [design @ each for each in self.sensitivities]
        doubt = np.einsum(
            "scj,jst,tcj->cj",
            np.array(moves),
            self.covariances[self.part],
            np.array(moves),
            optimize=True,
        )
        # A weighted fit is as uncertain as one of fewer levels, but a level has all its own rows.
        weights = np.ones(1) if self.levels is None else self.layout.weight[self.levels.columns]
        scale = np.where(
            level == NO_LEVEL, np.mean(weights**2), weights[level * (len(weights) > 1)]
        )
        for part, factor in self.factors.items():
            own = scale * factor.forms(design, design) + fresh @ np.exp(self.log_ratios[part])
            variances[:, self.part == part] = own[:, None]
        tail = scale * self.tail_factor.forms(design, design) + fresh @ np.exp(self.tail_log_ratios)
        noise, unlike, seen = np.ones(means.shape), np.zeros(len(means)), level != NO_LEVEL
        if self.levels is not None and seen.any():
            offsets = self.levels.offsets.take(level[seen])
            found, sizes = self.levels.effects(offsets, level[seen]), offsets.sizes[:, None]
            linear = self.levels.ratios / (1 + sizes * self.levels.ratios)
            means[seen] += found.means - self.effects[self.levels.columns[level[seen]]]
            variances[seen] = np.maximum(
                variances[seen] + found.variances - linear,
                variances[seen] / 4 * np.minimum(found.noise, 1),
            )
            noise[seen], unlike[seen] = found.noise, found.unlike
            tail[seen] += found.unlike * np.maximum(1 / offsets.sizes - tail[seen], 0)
        variances += (
            self.aligned
            * (np.max(variances / noise, axis=1, keepdims=True, initial=0) * noise - variances)
            * ~fresh.any(axis=1, keepdims=True)
        )
        return Cells(
            means,
            variances * self.noise + doubt,
            noise * self.noise,
            tail,
            unlike,
        )

    def new_levels(self, means: np.ndarray, sizes: np.ndarray, within: np.ndarray) -> Cells:
        """Of a model with one term, for new levels with rows. Their `means` are not turned."""
        count, intercept = len(sizes), self.layout.intercept
        design = scipy.sparse.csr_array(np.eye(1, len(self.effects), intercept))
        centre = self.predict(design, np.zeros((1, 1)), np.array([NO_LEVEL]))
        offsets, rows = Offsets(means @ self.turn - centre.means, sizes, within), sizes[:, None]
        if self.levels is None:
            kept = 1 / (1 + np.exp(-self.log_ratios[self.part, 0]) / rows)
            found = Effects(kept * offsets.means, kept / rows, np.ones(kept.shape), np.zeros(count))
        else:
            found = self.levels.effects(offsets, np.full(count, NO_LEVEL))
        borrowed = 1 - found.variances * rows / found.noise
        left = (1 - found.unlike) / (1 + sizes * np.exp(self.tail_log_ratios[0]))
        return Cells(
            centre.means + found.means,
            found.variances * self.noise + borrowed**2 * centre.variances,
            found.noise * self.noise,
            (1 - left) / sizes + left**2 * centre.tail,
            found.unlike,
        )

    def risk(self, cells: Cells) -> np.ndarray:
        """Each cell's expected squared error."""
        return cells.variances @ self.turned.metric.diagonal() + self.tail * cells.tail

    def row_variance(self, cells: Cells) -> np.ndarray:
        """That of a row's φ in each cell."""
        return cells.noise @ self.turned.metric.diagonal() + self.tail


def typical_log_ratios(means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Those of the ratios' posterior means. Intervals from their modes would be too narrow."""
    return means + np.minimum(variances / 2, _LARGEST_STEP_UP)


def bands_of(frame: Frame, sums: Sums) -> list[Band]:
    squares, values = sums.squares.diagonal(), frame.eigenvalues / frame.eigenvalues.max(initial=0)
    return [
        Band(
            sums.cross[:, own],
            squares[own].sum(),
            values[own].sum() ** 2 / np.sum(values[own] ** 2),
        )
        for own in frame.of_bands.T > 0
    ]


def _effects(
    equations: Equations, log_ratios: np.ndarray, part: np.ndarray, cross: np.ndarray
) -> np.ndarray:
    effects = np.empty(cross.shape)
    for own in np.unique(part):
        effects[:, part == own] = equations.factor(log_ratios[own]).effects(cross[:, part == own])
    return effects


def _own_ratios(
    equations: Equations, layout: Layout, sums: Sums, of_bands: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The first features' log ratios, a priori near those of their bands, and the covariances."""
    singles = [Band(sums.cross[:, [j]], sums.squares[j, j], 1.0) for j in range(len(of_bands))]
    prior = Prior(of_bands, np.eye(len(of_bands)) / _OWN_DEVIATION**2)
    own, covariance = components.most_probable(equations, layout, singles, prior)
    return own, np.einsum("jsjt->jst", covariance.reshape(*own.shape, *own.shape))


def _canonical_axes(
    layout: Layout, gram: Any, effects: np.ndarray, within: np.ndarray
) -> np.ndarray:
    """Along these, neither the fitted values nor the noise are correlated."""
    totals = gram @ effects
    mean, mass = totals[layout.intercept], gram[layout.intercept, layout.intercept]
    between = effects.T @ totals - np.outer(mean, mean) / mass
    unit = np.abs(within.diagonal()).mean() + 1e-9 * between.diagonal().mean() / mass + 1e-300
    noise = (within + within.T) / (2 * unit) + _RIDGE * len(within) * np.eye(len(within))
    return scipy.linalg.eigh(between / (mass * unit), noise)[1][:, ::-1]


def _aligned(frame: Frame, layout: Layout, sums: Sums, left: np.ndarray) -> float:
    """The features that the design explains, over its columns. It has `left` so much of each."""
    diagonal, intercept = sums.gram.diagonal(), layout.intercept
    totals = sums.squares.diagonal() - sums.cross[intercept] ** 2 / diagonal[intercept]
    explained = np.clip(1 - left / (totals + 1e-150), 0, 1)
    # The faintest of many features may hold nothing but rounding.
    explained *= (frame.eigenvalues > frame.eigenvalues[-1:]) | (len(frame) <= _MOST_TURNED)
    return float(min(1, explained @ explained / max(np.sum(diagonal > 0) - 2, 1)))


def _offsets(
    layout: Layout,
    sums: Sums,
    effects: np.ndarray,
    columns: np.ndarray,
    back: np.ndarray,
    of_bands: np.ndarray,
) -> Offsets:
    """`back` undoes the turn, since the variances within levels are summed by band."""
    mass = sums.gram.diagonal()[columns, None]
    sizes = np.maximum(mass / layout.weight[columns, None], 1)
    means = effects[columns] + (sums.cross[columns] - sums.gram[columns] @ effects) / mass
    within = sums.lengths[columns] / mass - (sums.cross[columns] @ back / mass) ** 2 @ of_bands
    return Offsets(
        means,
        sizes[:, 0],
        np.maximum(within, 0) * sizes / np.maximum(sizes - 1, 1e-6) * (sizes > 1.001),
    )


def _report(
    found: components.Components,
    table: dict[str, np.ndarray],
    sizes: list[float],
    rows: float,
    method: str,
) -> FitReport:
    """The bands are those of a typical level of the term with the smallest levels."""
    size = min(sizes)
    signal = size * np.exp(np.minimum(found.draws, 100)).sum(axis=-1)
    factor, noise = signal / (1 + signal), table["noise"] / size
    energy = noise * (1 + size * np.exp(np.minimum(found.log_ratios, 100)).sum(axis=-1))
    bands = table | {"noise": noise, "energy": energy, "factor": factor.mean(axis=(0, 1))}
    draws = {free_name("log_ratio", found.sites): found.draws, **found.sites, "factor": factor}
    return FitReport(
        method, "the model's centre", round(rows), rows, None, 1.0, bands, draws, found.sampler
    )
