"""The posterior that a conditional and the rules give."""

from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from bayeskme.data.sample import Sample
from bayeskme.embedding.embedding import Embedding
from bayeskme.embedding.expectation import AtomMeans, Function
from bayeskme.embedding.implied import Answers
from bayeskme.embedding.posterior import DrawnPosterior
from bayeskme.embedding.quantiles import QuantileRequest, weighted_quantiles
from bayeskme.embedding.spread import Deviations
from bayeskme.embedding.uncertainty import Ends, with_wilson
from bayeskme.operators.outputs import Outputs, Predicted
from bayeskme.operators.rule_draws import RuleDraws


@dataclass(frozen=True, eq=False, repr=False)
class RulePosterior(DrawnPosterior):
    """Draws of two of these with one seed are joint: they share a prior or a regression if any.

    Its `answers` give the values. The error of one is that of the regression of the same function.
    """

    @classmethod
    def on(
        cls, space: Embedding, draws: RuleDraws, method: str, answers: Answers | None = None
    ) -> "RulePosterior":
        return cls.of(
            space.kernel, space.atoms, draws.coefficients, draws, method=method, answers=answers
        )

    def deviations(self, num: int | None, seed: int) -> Deviations:
        """The seed goes on as it is, since the spread gives each source of error its own stream."""
        return self.spread.deviations(num, np.random.default_rng(seed))

    def mean_ends(
        self, f: Function | None, estimate: np.ndarray, means: AtomMeans, prob: float
    ) -> Ends:
        means = self.atom_means(f)
        shares = self.coefficients / self.coefficients.sum()
        regressed = means.average(shares)
        errors = self.uncertainty().mean_draws(means) - regressed
        # The errors are the regression's, so the interval also holds theirs where it differs.
        centres = np.array([np.minimum(estimate, regressed), np.maximum(estimate, regressed)])
        ends = centres + np.quantile(errors, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
        return with_wilson(means, estimate, (ends[0], ends[1]), 1 / (shares @ shares), prob)

    def quantile_ends(self, request: QuantileRequest, prob: float) -> np.ndarray:
        """Woodruff's (1952): the interval of the share below the estimate, turned into values."""
        if self.answers is None:
            return super().quantile_ends(request, prob)
        (rows, weights), levels = self.answers.points, np.atleast_1d(request.levels)
        ends = np.empty((2, len(levels), len(request.columns)))
        shares = self.coefficients / self.coefficients.sum()
        estimates = request.estimate(rows, weights)
        for place, j in enumerate(request.columns):
            is_below = AtomMeans.of_being_below(self.atoms.rows.values[:, j], estimates[:, place])
            errors = self.uncertainty().mean_draws(is_below) - is_below.average(shares)
            errors = np.quantile(errors, [(1 + prob) / 2, (1 - prob) / 2], axis=0)
            reached = np.clip(levels - errors, 0, 1)
            ends[..., place] = weighted_quantiles(rows.values[:, j], weights, reached)
        return ends

    def drawn_embeddings(
        self, coefficients: np.ndarray, generator: np.random.Generator
    ) -> list[Embedding]:
        """A draw's answers are a Bayesian bootstrap of the estimate's, with its own means."""
        draws = super().drawn_embeddings(coefficients, generator)
        if (own := self.answers) is None:
            return draws
        shares, seed = self.coefficients / self.coefficients.sum(), int(generator.integers(2**63))

        @cache
        def outputs() -> Outputs:
            return Outputs(self.kernel, own.points[0].followed_by(self.atoms.rows, "rows"))

        def points(number: int) -> tuple[Sample, np.ndarray]:
            weights, draw = own.points[1] / own.points[1].sum(), coefficients[:, number]
            drawn = np.random.default_rng([seed, number]).dirichlet(weights / (shares @ shares))
            start = Predicted(outputs().rows, np.pad(drawn, (0, len(shares)))[None], {})
            means = np.append(weights, draw / draw.sum() - shares)
            return outputs().matched(start, means[None]).points()[1:]

        return [replace(draw, answers=Answers(partial(points, t))) for t, draw in enumerate(draws)]
