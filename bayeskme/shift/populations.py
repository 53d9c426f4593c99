"""Two samples under their design, each carried to the population that they are compared in."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayeskme.data.record import Record
from bayeskme.data.sample import Column, Sample
from bayeskme.data.weights import effective_size
from bayeskme.effects.sampling import Sampling
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.expectation import AtomMeans
from bayeskme.embedding.posterior import DrawnPosterior, Posterior
from bayeskme.embedding.spread import Spread
from bayeskme.errors import InputError
from bayeskme.estimators.embed import embed
from bayeskme.evidence.design import centred, numbered
from bayeskme.evidence.ladder import fitted_kernel
from bayeskme.hypothesis.reading import Samples
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.variable import Variable
from bayeskme.shift.balancing import (
    Outside,
    balancing_weights,
    principal_features,
    separating_scores,
)
from bayeskme.shift.cross_fitting import FOLDS, CrossFit, folds_of
from bayeskme.shift.intervals import Estimates
from bayeskme.shift.quantities import Balance, Quantities
from bayeskme.shift.sides import Carried, Side, estimates_of

LEAST_OVERLAP = 0.25
# What both the weights and the regression miss passes for an effect, while the noise that they
# fit is measured. So their penalties are this much lighter than would predict best.
_OF_WEIGHTS, _OF_REGRESSION = 64.0, 10.0
_DRAWS, _MOST_ROWS_EXACT, _RANK = 1000, 4096, 512


class Pooled(NamedTuple):
    """Both samples' covariates: their `rows` and `features`, and each row's `unit` and `fold`.

    `own`, (2, N), has each sample's weights. The `scores` are higher among the second's rows.
    """

    rows: Sample
    own: np.ndarray
    unit: np.ndarray
    fold: np.ndarray
    features: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(
        cls,
        rows: Sample,
        own: np.ndarray,
        unit: np.ndarray,
        kind: np.ndarray,
        names: tuple[str, str, str],
        seed: int,
        predicted: np.ndarray | None = None,
    ) -> "Pooled":
        """`names` are the arguments of the samples and of the covariates. Each `kind` of row is
        spread over the folds."""
        for weights, name in zip(own, names, strict=False):
            if (units := np.count_nonzero(np.bincount(unit, weights))) < FOLDS:
                raise InputError(
                    f"{name} has {units} independent row(s) or cluster(s), but it takes at least "
                    f"{FOLDS} to adjust for anything. Pass more."
                )
        fold, features = (
            folds_of(rows, unit, kind, seed),
            principal_features(rows, names[2], seed, predicted),
        )
        return cls(
            rows, own, unit, fold, features, separating_scores(features, own[0], own[1], fold)
        )

    def outside(self, side: int, target: np.ndarray) -> Outside:
        return Outside.of(
            self.rows,
            self.scores * (1 - 2 * side),
            self.own[side] > 0,
            target,
            int(np.count_nonzero(np.bincount(self.unit, self.own[side]))),
        )

    def balancing(
        self, side: int, target: np.ndarray, outside: Outside, tightness: float = 1
    ) -> np.ndarray:
        """No weights can match the rows outside, and trying would pile them on the edge."""
        inside = target * ~outside.rows
        inside = inside / inside.sum() if inside.any() else target
        return balancing_weights(self.features, self.own[side], inside, self.unit, tightness)

    def fit(self, side: int) -> CrossFit:
        return CrossFit.of(self.features, self.own[side], self.fold)

    def units(self, side: int) -> float:
        return effective_size(np.bincount(self.unit, self.own[side]))


@dataclass(frozen=True, eq=False, repr=False)
class Populations(Record):
    """The `samples`, whose strata and given columns are made to follow those `over` names."""

    samples: Samples
    over: str
    kernel: Kernel | None
    seed: int

    @property
    def rows(self) -> Sample:
        return self.samples.rows

    def weights(self, values: np.ndarray | None = None) -> np.ndarray:
        return np.array([side.weights for side in self._sides])

    def estimates(self, means: AtomMeans, *, jointly: bool = False) -> Estimates:
        return estimates_of(self._sides, means, jointly=jointly)

    def balance(self) -> Balance | None:
        if (given := self.samples.design.given) is None:
            return None
        return Balance.of(given, self._sampling.weights * self._is_of, self.weights(), "given")

    def notes(self) -> tuple[str, ...]:
        """For the summary: the headline, and what the comparison rests on."""
        design, (first, second) = self.samples.design, self.samples.sizes
        lines = [f"X less Y, from {first:,} rows and {second:,}"]
        lines[0] += f", in {design.words}" * design.is_restricted
        lines[0] += ", weighted" * (design.weights is not None)
        if left := np.sum(self._own.sum(axis=0) == 0):
            lines.append(
                f"{left:,} rows are in strata that the other sample lacks, and do not count"
            )
        if design.given is not None:
            whose = "both samples'" if self.over == "both" else f"{self.over}'s"
            rows = " and ".join(f"{effective_size(own):,.0f}" for own in self.weights())
            lines.append(f"adjusted to {whose} given columns, which leaves {rows} effective rows")
        for name, outside in zip("XY", self._outside, strict=False):
            if outside.share > 0.01:
                lines.append(
                    f"{outside.share:.0%} of the rows are unlike any of {name}, "
                    f"{outside.in_words()}; the intervals allow for that"
                )
        return tuple(lines)

    def posterior(self, number: int) -> Posterior:
        """A plain sample's is shrunk as by `bk.embed`. Any other's has the design's errors."""
        side, design = self._sides[number], self.samples.design
        kernel, used = self._kernel, side.own > 0
        rows = self.rows.take(used)
        is_plain = design.given is None and not design.is_restricted
        if is_plain and effective_size(side.own) >= 3:
            rank = _RANK if len(rows) > _MOST_ROWS_EXACT else None
            return embed(rows, kernel=kernel, weights=side.own[used], rank=rank, seed=self.seed)
        spread = Spread.gaussian(side.directions(np.random.default_rng(self.seed))[used], _DRAWS)
        method = "the design's weights" if side.carried is None else "a doubly robust adjustment"
        return DrawnPosterior.of(
            kernel,
            Atoms.of(rows),
            side.weights[used],
            spread,
            method=method,
            seed=self.seed,
            unshrunk_mass=1.0,
        )

    @cached_property
    def _kernel(self) -> Kernel:
        return fitted_kernel(Variable(None, self.kernel, "X", "kernel"), self.rows)

    @cached_property
    def _sampling(self) -> Sampling:
        side, design = self.samples.sample, self.samples.design
        weights = design.row_weights / np.bincount(side, design.row_weights)[side]
        return Sampling(side, weights, design.unit, design.row_stratum, np.arange(len(side)))

    @property
    def _is_of(self) -> np.ndarray:
        return self.samples.sample == np.arange(2)[:, None]

    @property
    def _parts(self) -> np.ndarray:
        """Each sample's share of the population."""
        sizes = np.array(self.samples.sizes) * [self.over != "Y", self.over != "X"]
        return sizes / sizes.sum()

    @cached_property
    def _own(self) -> np.ndarray:
        """Each sample's weights, (2, N), with the population's mix of the strata that both have."""
        sampling = self._sampling
        totals = sampling.by_cell(sampling.weights)
        mix = totals @ self._parts * totals.all(axis=1)
        if not mix.any():
            raise InputError(
                "strata: no stratum has rows of both X and Y, so there is nothing to compare. If "
                "these are clusters within each sample, pass them as clusters=."
            )
        return self._is_of * sampling.within_cell * mix[sampling.stratum] / mix.sum()

    @cached_property
    def _units_and_groups(self) -> tuple[np.ndarray, np.ndarray]:
        """A stratum with one unit of a sample shows no spread, so it is a unit itself."""
        sampling = self._sampling
        first = np.unique(numbered(sampling.unit, sampling.side), return_index=True)[1]
        counts = np.bincount(sampling.cell[first], minlength=2 * sampling.strata).reshape(-1, 2)
        is_small = (counts.min(axis=1) < 2)[sampling.stratum]
        unit = numbered(is_small, np.where(is_small, sampling.stratum, sampling.unit))
        for own, name in zip(self._own, "XY", strict=True):
            if (units := effective_size(np.bincount(unit, own))) < 1.5:
                raise InputError(
                    f"{name} counts as {units:.2g} independent row(s), cluster(s) or block(s), "
                    "which cannot show the error of a mean. Pass more, or trim the largest weights."
                )
        return unit, np.where(is_small | (sampling.strata == 1), -1, sampling.stratum)

    @cached_property
    def _target(self) -> np.ndarray:
        """Within each stratum, the samples keep the shares that they have of it."""
        sampling = self._sampling
        target = self._parts[sampling.side] * sampling.weights * self._own.any(axis=0)
        return target / target.sum()

    @cached_property
    def _pooled(self) -> Pooled | None:
        given, (unit, group) = self.samples.design.given, self._units_and_groups
        if given is None:
            return None
        if np.ptp(group):
            codes = np.unique(group).astype(float).tolist()
            strata = Column("(strata)", "category", dict(zip(codes, codes, strict=True)))
            given = Sample(np.c_[given.values, group], (*given.columns, strata), "frame")
        side, names = self.samples.sample, ("X", "Y", "given")
        outcomes, treated = (
            each / np.where(each.any(axis=0), each.std(axis=0), 1)
            for each in (centred(self._outcomes, side), side[:, None] - side.mean())
        )
        predicted = np.c_[outcomes / np.sqrt(outcomes.shape[1]), treated]
        return Pooled.of(given, self._own, unit, side, names, self.seed, predicted)

    @property
    def _outcomes(self) -> np.ndarray:
        return Quantities.of(self.rows, "X")[1].values

    @cached_property
    def _outside(self) -> list[Outside]:
        if self._pooled is None:
            return []
        found = [self._pooled.outside(side, self._target) for side in (0, 1)]
        for outside, name, part in zip(found, "XY", self._parts[::-1], strict=True):
            if part and outside.share > (1 - LEAST_OVERLAP) * part:
                raise InputError(
                    f"given: {outside.share / part:.0%} of the other sample's rows are unlike any "
                    f"of {name}, {outside.in_words()}, so {name} cannot say how they would fare. "
                    f"Keep the rows where both overlap, or try over={name!r}."
                )
        return found

    @cached_property
    def _sides(self) -> list[Side]:
        (unit, group), pooled, found = self._units_and_groups, self._pooled, []
        for number, own in enumerate(self._own):
            carried = None
            if pooled is not None and self._parts[number] < 1:
                outside, fit = self._outside[number], pooled.fit(number)
                balancing = pooled.balancing(number, self._target, outside, _OF_WEIGHTS)
                mixture = fit.tuned(self._outcomes, pooled.units(number))
                fit = fit._replace(penalties=fit.penalties / _OF_REGRESSION)
                carried = Carried(self._target, balancing, fit, mixture, outside.share)
            # Beside a carried side, the mix of strata is one more thing that the sample shows.
            found.append(Side(own, unit, group if pooled is None else 0 * group - 1, carried))
        return found
