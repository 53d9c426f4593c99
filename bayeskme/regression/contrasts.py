"""Two cells of a mixed model, compared. What they share, such as their clusters, cancels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg

from bayeskme.data.record import Record
from bayeskme.data.sample import Sample
from bayeskme.embedding.expectation import AtomMeans
from bayeskme.mixed.cells import CellPosterior
from bayeskme.mixed.model import NO_LEVEL, MixedModel
from bayeskme.regression.terms import Terms
from bayeskme.shift.intervals import Estimates


def difference_noise(model: MixedModel, terms: Terms, cells: np.ndarray) -> np.ndarray:
    """The posterior variance of each feature, and then of the tail, (3, R + 1): in each of two
    completed cells, and in their difference."""
    first, second = (terms.asked(cell[None]) for cell in cells)
    # A new level that both cells name is one and the same.
    is_shared = [
        term.grouping >= 0
        and not term.bases
        and np.array_equal(*cells[:, terms.groupings[term.grouping].columns])
        for term in terms.each
    ]
    fresh = (first.fresh + second.fresh) * ~np.array(is_shared)
    parts = [
        *((each.design, each.fresh) for each in (first, second)),
        (first.design - second.design, fresh),
    ]
    found = (model.predict(design, own, np.array([NO_LEVEL])) for design, own in parts)
    return np.array([np.append(each.variances, each.tail) for each in found])


@dataclass(frozen=True, eq=False, repr=False)
class ComparedCells(Record):
    """Two `cells`, their `difference_noise`, and their names in `words`."""

    cells: tuple[CellPosterior, ...]
    noise: np.ndarray
    words: str

    @cached_property
    def rows(self) -> Sample:
        first, second = (cell.answerer.everything for cell in self.cells)
        return first.followed_by(second, "rows")

    @cached_property
    def weights(self) -> np.ndarray:
        return scipy.linalg.block_diag(*(cell.answerer.weights() for cell in self.cells))

    @property
    def seed(self) -> int:
        return self.cells[0].seed

    def posterior(self, number: int) -> CellPosterior:
        return self.cells[number]

    def balance(self) -> None:
        return None

    def notes(self) -> tuple[str, ...]:
        return (f"{self.words}, by a mixed model",)

    def estimates(self, means: AtomMeans, *, jointly: bool = False) -> Estimates:
        answerer = self.cells[0].answerer
        split = len(answerer.everything)
        parts = means.take(slice(split)), means.take(slice(split, None))
        found = [cell.answerer.means(own) for cell, own in zip(self.cells, parts, strict=True)]
        slopes, left = answerer.explained(parts[0].values[len(answerer.rows) :])
        slopes = np.linalg.solve(answerer.turn, slopes)
        first, second, between = self.noise @ np.vstack([slopes**2, left]) + 1e-300
        variances = np.vstack([each.variance for each in found])
        loadings = slopes.T * np.sqrt(self.noise[2, :-1] / between[:, None])
        rows = np.vstack([each.rows for each in found]) * np.ones(len(between))
        return Estimates(
            means=np.vstack([each.mean for each in found]),
            deviations=np.sqrt(variances),
            deviation=np.sqrt(variances.sum(axis=0) * between / (first + second)),
            dof=sum(each.dof[0] for each in found) * np.ones(len(between)),
            skewness=np.zeros(len(between)),
            is_rate=means.is_rate,
            rows=rows,
            ranges=np.zeros((2, 2, len(between))),
            outside=np.zeros(2),
            loadings=loadings,
        )
