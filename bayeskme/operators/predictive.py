"""A regression with its analogues: the output's distribution, at a row or under a prior."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain

import numpy as np
import scipy.sparse

from bayeskme.data.sample import Sample
from bayeskme.data.splits import sorted_order, subsample
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.embedding import Embedding
from bayeskme.embedding.estimate import Fitted
from bayeskme.embedding.expectation import AtomMeans, Function, plain_atom_means
from bayeskme.embedding.implied import Answers
from bayeskme.operators.analogues import Analogues
from bayeskme.operators.error_model import unknown_share
from bayeskme.operators.outputs import Outputs, Predicted, about_zero
from bayeskme.operators.regression import Query, Regression

_PRIOR_ROWS = 2048
_MIXED_ROWS = 8192
# Answers rest on the prior's, as a forecast's on the step before. After so many steps they start
# again from the embedding, which by then is wide enough to show its own spread.
_LONGEST_CHAIN = 16
_GOLDEN = (5**0.5 - 1) / 2  # Its multiples fill the unit interval evenly, in any run of them.


@dataclass(frozen=True, eq=False)
class Predictive:
    """Nothing is computed until a question about values is asked."""

    regression: Regression
    outputs: Outputs

    @cached_property
    def analogues(self) -> Analogues:
        ridge = self.regression.ridge
        if not self.regression.smooths:
            return Analogues.unsmoothed(self.outputs, ridge.components.weights)
        return Analogues.learn(
            self.outputs,
            ridge.components.weights,
            ridge.fitted,
            lambda values: values - ridge.held_out_residuals(values),
        )

    def keeps_means(self) -> bool:
        return self.analogues.keep_means

    def at(self, coefficients: np.ndarray, unknown: float) -> Answers:
        """For the prediction at one row, with this β and this `unknown_share`."""
        return Answers(lambda: self.analogues.points(coefficients, unknown), self.keeps_means)

    def means(self, query: Query, f: Function | None, means: AtomMeans) -> np.ndarray:
        """E f at each row of the query, (m, q). `means` has f at the training outputs."""
        origin, found = means.values[0], []
        for predicted in self._predicted(query):
            own, weights = means, predicted.weights
            if predicted.moved:
                numbers, rows, chances = predicted.points()
                own = plain_atom_means(Atoms.of(rows), f)
                weights = scipy.sparse.csr_array((chances, (numbers, np.arange(len(rows)))))
            found.append(origin + own._replace(values=own.values - origin).average(weights))
        return np.concatenate(found)

    def answering(self, prior: Embedding, estimate: Fitted) -> Fitted:
        """The `estimate` of the output under `prior`, with its answers."""
        depth = 1 + (prior.answers.depth if prior.answers else 0)
        if not is_distribution(prior):
            return estimate
        if depth > _LONGEST_CHAIN:
            prior, depth = replace(prior, answers=None, unshrunk_mass=1.0), 1

        def points() -> tuple[Sample, np.ndarray]:
            coefficients = estimate.coefficients / estimate.coefficients.sum()
            if self.outputs.is_one_label or not self.regression.smooths:
                on_rows = Outputs(estimate.kernel, estimate.atoms.rows)
                return Analogues.unsmoothed(on_rows, np.abs(coefficients)).points(coefficients)
            _, rows, weights = self.pairs(prior)
            if not self.keeps_means():
                return rows, weights
            origin = estimate.atoms.rows.values[0]
            mean = origin + coefficients @ (estimate.atoms.rows.values - origin)
            offsets = [about_zero(each, weights[None])[0] for each in (rows.values - mean).T]
            return rows.with_values(mean + np.transpose(offsets)), weights

        return replace(estimate, answers=Answers(points, self.keeps_means, depth))

    def joint(self, prior: Embedding) -> tuple[Answers, Answers]:
        """The inputs and the outputs of `pairs`, row for row."""
        pairs = Answers(partial(self._side_by_side, prior))
        width = len(self.regression.rows.columns)

        def side(like: Sample, columns: slice) -> tuple[Sample, np.ndarray]:
            rows, weights = pairs.points
            return Sample(rows.values[:, columns], rows.columns[columns], like.layout), weights

        return (
            Answers(partial(side, self.regression.rows, slice(width))),
            Answers(partial(side, self.outputs.rows, slice(width, None))),
        )

    def pairs(self, prior: Embedding) -> tuple[Sample, Sample, np.ndarray]:
        """Inputs from `prior`, an output for each, and the pairs' probabilities."""
        inputs, shares = self._rows_of(prior)
        # Too many pairs are thinned to evenly spread ones, with the rows in order of size.
        is_whole = len(inputs) * len(self.outputs.rows) <= 4 * _MIXED_ROWS
        marks = np.arange(_MIXED_ROWS) + 0.5
        owners = np.searchsorted(np.cumsum(shares)[:-1], marks / _MIXED_ROWS)
        order = self._order
        start, numbers, values, weights = 0, [], [], []
        for found in chain.from_iterable(map(self._predicted, self.regression.queries(inputs))):
            chunk = slice(start, start + len(found.weights))
            start = chunk.stop
            if is_whole:
                own, rows, chances = found.points()
                chances = chances * shares[chunk][own]
            else:
                is_here = (chunk.start <= owners) & (owners < chunk.stop)
                own = owners[is_here] - chunk.start
                # With each distribution's number added, one search serves them all.
                ladder = found.weights[:, order].cumsum(axis=1)
                ladder = ladder / ladder[:, -1:] + np.arange(len(ladder))[:, None]
                steps = np.searchsorted(ladder.ravel(), own + marks[is_here] * _GOLDEN % 1)
                rows = found.at(own, order[steps % len(order)])
                chances = np.full(len(own), 1 / _MIXED_ROWS)
            numbers.append(chunk.start + own)
            values.append(rows.values)
            weights.append(chances)
        outputs = self.outputs.rows.with_values(np.concatenate(values))
        return inputs.take(np.concatenate(numbers)), outputs, np.concatenate(weights)

    def _predicted(self, query: Query) -> Iterator[Predicted]:
        unknown = unknown_share(query.remoteness)
        for chunk in self.analogues.chunks(len(unknown)):
            coefficients = self.regression.ridge.coefficients(query.similarities[:, chunk])
            yield self.analogues.predicted(coefficients.T, unknown[chunk])

    def _side_by_side(self, prior: Embedding) -> tuple[Sample, np.ndarray]:
        x, y, weights = self.pairs(prior)
        weights = weights * prior.nonzero_mass()
        return Sample(np.hstack([x.values, y.values]), x.columns + y.columns, "matrix"), weights

    @cached_property
    def _order(self) -> np.ndarray:
        rows, resolution = self.outputs.rows, self.analogues.resolution
        values = rows.values.copy()
        for j in () if resolution is None else resolution.move:
            values[:, j] = self.analogues.residuals[j]
        return sorted_order(rows.with_values(values))

    def _rows_of(self, prior: Embedding) -> tuple[Sample, np.ndarray]:
        """Distinct rows that stand in for the prior, sorted, and their probabilities."""
        rows, weights = prior.implied().probabilities(prior.kernel)
        rows = self.regression.rows.align(rows, "prior")
        _, first, index = np.unique(rows.comparable, axis=0, return_index=True, return_inverse=True)
        weights = np.bincount(index.ravel(), weights)
        rows, weights = rows.take(first[weights > 0]), weights[weights > 0]
        picks, shares = subsample(rows, weights, _PRIOR_ROWS, 0)
        return rows.take(np.sort(picks)), shares[np.argsort(picks)]


def is_distribution(prior: Embedding) -> bool:
    """Whether a rule's result will be one too. Signed weights that a user gave stay as they are."""
    mass = prior.mass_before_shrinkage()
    if mass is None and prior.answers is None:
        return bool((prior.coefficients >= 0).all() and prior.coefficients.any())
    return (prior.atoms.mass(prior.coefficients) if mass is None else mass) > 0
