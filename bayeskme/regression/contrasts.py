"""Two cells of a mixed model, compared in the outcomes' own units.

A shrunk difference is biased toward zero, and its interval would not cover a difference that
matters. So each function of the outcomes gets a linear mixed model of its own on the formula's
design, with its own variance components, and flat priors on the fixed terms that the rows identify.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from bayeskme.data.record import Record
from bayeskme.data.sample import Sample
from bayeskme.embedding.expectation import AtomMeans
from bayeskme.embedding.posterior import Posterior
from bayeskme.mixed.components import Band, Equations, Prior, most_probable
from bayeskme.mixed.equations import INTERCEPT, Layout
from bayeskme.regression.table import Rows
from bayeskme.regression.terms import FIXED, Terms
from bayeskme.shift.intervals import Estimates, loadings_of


class _Fitted(NamedTuple):
    """Of one function: the cells' `weights` on the rows, (2, N); the `variances` of each cell's
    mean and of their difference; and that difference's `dof` and its error's terms by row."""

    weights: np.ndarray
    variances: np.ndarray
    dof: float
    errors: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class ComparedCells(Record):
    """A fit's `terms` with their `dof`, and its `table` of rows. Two cells have these completed
    `predictors`, these `posteriors`, and a name in `words`."""

    terms: Terms
    dof: np.ndarray
    table: Rows
    predictors: np.ndarray
    posteriors: tuple[Posterior, ...]
    words: str

    @property
    def rows(self) -> Sample:
        return self.table.outcomes

    @property
    def seed(self) -> int:
        return self.posteriors[0].seed

    def posterior(self, number: int) -> Posterior:
        return self.posteriors[number]

    def balance(self) -> None:
        return None

    def notes(self) -> tuple[str, ...]:
        return (f"{self.words}, by a mixed model of {len(self.rows):,} rows",)

    def weights(self, values: np.ndarray) -> np.ndarray:
        is_known = ~np.isnan(values)
        ranks = np.searchsorted(np.sort(values), values)
        return self._fitted(ranks * is_known, 1.0 * is_known).weights

    def estimates(self, means: AtomMeans, *, jointly: bool = False) -> Estimates:
        known = np.ones(means.values.shape) if means.known is None else means.known
        found, variances, dof, rows, errors = [], [], [], [], []
        for values, own in zip(means.values.T, known.T, strict=True):
            fitted = self._fitted(values, own)
            found.append(values[0] + fitted.weights @ (values - values[0]))
            rows.append(1 / np.sum(fitted.weights**2, axis=1))
            variances.append(fitted.variances)
            dof.append(fitted.dof)
            errors.append(fitted.errors[: len(values) * jointly])
        deviations = np.sqrt(np.transpose(variances))
        return Estimates(
            means=np.clip(np.transpose(found), *means.possible_range()),
            deviations=deviations[:2],
            deviation=deviations[2],
            dof=np.array(dof),
            skewness=np.zeros(len(dof)),
            is_rate=means.is_rate,
            rows=np.transpose(rows),
            ranges=np.zeros((2, len(dof))),
            outside=np.zeros(2),
            loadings=loadings_of(np.nan_to_num(np.transpose(errors))),
        )

    @cached_property
    def _design(self) -> Any:
        return self.terms.raw(self.table.predictors.values) @ self.terms.coding

    @cached_property
    def _layout(self) -> Layout:
        """A spline keeps its prior, and so does a term with empty cells."""
        terms, owner = self.terms, self.terms.layout.term.copy()
        for number, term in enumerate(terms.each):
            is_smooth = any(terms.bases[each].function == "spline" for each in term.bases)
            columns = terms.columns_of(number)
            if term.grouping == FIXED and not is_smooth and self.dof[number] >= len(columns):
                owner[columns] = INTERCEPT
        return replace(terms.layout, term=owner)

    @cached_property
    def _asked(self) -> tuple[np.ndarray, np.ndarray]:
        """The design's rows, (3, q), and the squared lengths of new levels, (3, terms): of each
        cell, and of their difference."""
        terms = self.terms
        first, second = (terms.asked(cell[None]) for cell in self.predictors)
        # A new level that both cells name is one and the same.
        is_shared = [
            not term.bases
            and np.array_equal(*self.predictors[:, terms.groupings[term.grouping].columns])
            for term in terms.each
        ]
        design = [first.design, second.design, first.design - second.design]
        fresh = [first.fresh, second.fresh, (first.fresh + second.fresh) * ~np.array(is_shared)]
        return scipy.sparse.vstack(design).toarray(), np.vstack(fresh)

    def _fitted(self, values: np.ndarray, known: np.ndarray) -> _Fitted:
        design, layout, (asked, fresh) = self._design, self._layout, self._asked
        weights, is_flat = self.terms.weights(self.table) * known, layout.term == INTERCEPT
        weighted = scipy.sparse.csr_array(design * weights[:, None])
        # The ridge lets a level whose values are all missing be solved for, and found out below.
        gram = design.T @ weighted + scipy.sparse.diags_array(1e-9 * is_flat)
        spare = max(weights.sum() - is_flat.sum(), 1)
        equations = Equations(layout.arrow(gram.tocsr()), layout.term, layout.weight, spare + 1)
        values = values - values[np.argmax(known)]
        values = values - weights @ values / (weights.sum() or 1)
        band = Band(weighted.T @ values[:, None], weights @ values**2, 1.0)
        log_ratios, doubt = np.zeros(len(self.dof)), np.zeros((len(self.dof), len(self.dof)))
        if (count := layout.terms) and band.squares:
            prior = Prior.walk(1, count)
            (log_ratios[:count],), doubt[:count, :count] = most_probable(
                equations, layout, [band], prior
            )
        factor = equations.factor(log_ratios)
        noise = equations.left(band, factor) / spare
        residuals = values - design @ factor.effects(band.cross)[:, 0]
        # A row's own residual stands for its noise, which may differ between the cells.
        residuals *= np.sqrt(noise * (weights.sum() or 1) / (weights @ residuals**2 + 1e-300))
        on_rows = (weighted @ factor.effects(asked.T)).T
        missed = on_rows @ design - asked
        on_rows[np.abs(missed[:, is_flat]).max(axis=1) > 1e-3] = np.nan
        of_terms = missed**2 @ (layout.term[:, None] == np.arange(len(self.dof))) + fresh
        of_terms *= noise * np.exp(log_ratios)
        errors = on_rows * residuals
        variances = of_terms.sum(axis=1) + np.sum(errors**2, axis=1)
        # Satterthwaite's degrees of freedom, from how uncertain the variance components are.
        shares = of_terms[2] / (variances[2] + 1e-300)
        dof = 2 / (shares @ doubt @ shares + 2 / spare)
        unit = errors[2] / (np.linalg.norm(errors[2]) + 1e-300)
        return _Fitted(on_rows[:2], variances, float(np.maximum(dof, 1)), unit)
