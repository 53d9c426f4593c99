"""The sum rule, the chain rule and Bayes' rule, on embeddings."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayeskme.compute.underflow import allowing_underflow
from bayeskme.data.options import check_positive
from bayeskme.data.rows import read_row
from bayeskme.data.weights import effective_size
from bayeskme.embedding.embedding import Embedding
from bayeskme.embedding.operator import Operator
from bayeskme.embedding.posterior import Posterior
from bayeskme.errors import warn
from bayeskme.gram.scales import OpenKernel
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.choice import hints_of
from bayeskme.kernels.variable import Variable
from bayeskme.operators.conditional import Conditional, fit_conditional
from bayeskme.operators.placed_prior import PlacedPrior
from bayeskme.operators.predictive import is_distribution
from bayeskme.operators.rule_draws import PriorDraws, RuleDraws
from bayeskme.operators.rule_posterior import RulePosterior
from bayeskme.operators.tilting import Tilt

_SLACK = 1e-4  # relative to the largest eigenvalue
_NEGLIGIBLE_WEIGHT = 1e-9  # relative to the largest
_NARROWEST = 1e-3  # of the training rows' variance
_ROWS_KEPT = 12  # A narrow prior is followed only as far as it leaves so many effective rows.
_FEWEST_EFFECTIVE_ROWS = 5


@allowing_underflow
def sum_rule(cond: Conditional, prior: Embedding) -> Posterior:
    """The embedding of Y when X has the embedding `prior`, under `cond.kernel_x`.

    It is the mean of `cond.at(X)` under the prior, Σ E[βᵢ(X)] l(yᵢ, ·): linear in the prior, and
    of the same mass.

    Parameters
    ----------
    cond : Conditional
        Of Y given X.
    prior : Embedding
        Of X: a posterior, weighted points, or a closed form.

    Returns
    -------
    Posterior
        Its draws carry the conditional's uncertainty, and the prior's if that is a posterior.

    Examples
    --------
    >>> cond = bk.conditional(list("aabb"), [1.0, 3.0, 5.0, 7.0], penalty=0)
    >>> prior = bk.Embedding.from_points(["a", "b"], [0.25, 0.75], kernel=cond.kernel_x)
    >>> round(bk.sum_rule(cond, prior).expect(), 6)
    5.0
    """
    placed, inputs = PlacedPrior.of(cond, prior), cond.regression.ridge.components
    errors, prior_draws = placed.errors(), None
    if errors is not None:
        # β is linear in the prior's mass and in its scores, which may be far fewer than the draws.
        frame = inputs.roots * inputs.vectors / (inputs.values + cond.penalty)
        frame -= np.outer(inputs.weights, frame.sum(axis=0))
        changes = np.vstack([inputs.scores(errors.values, errors.masses), errors.masses])
        frame = np.column_stack([frame, inputs.weights])
        prior_draws = PriorDraws(frame, changes @ errors.weights, errors.stream)
    draws = RuleDraws(cond.regression, placed.coefficients(), placed.unknown, prior_draws)
    return cond._predictive.answering(prior, RulePosterior.on(cond._space_y, draws, "the sum rule"))


@allowing_underflow
def chain_rule(cond: Conditional, prior: Embedding) -> Operator[Embedding]:
    """The joint operator C, not centred, when X has the embedding `prior`.

    ⟨g, C f⟩ is E f(X)g(Y), with X drawn from the prior and Y from the conditional. So
    C = Σ E[βᵢ(X)] l(yᵢ, ·) ⊗ k(xᵢ, ·).

    Parameters
    ----------
    cond, prior
        As in `sum_rule`.

    Returns
    -------
    Operator

    Examples
    --------
    >>> cond = bk.conditional(list("aabb"), [1.0, 3.0, 5.0, 7.0], penalty=0)
    >>> prior = bk.Embedding.from_points(["a", "b"], [0.25, 0.75], kernel=cond.kernel_x)
    >>> given_a = bk.chain_rule(cond, prior) @ (lambda x: x == "a")
    >>> round(given_a.expect(), 6)
    2.0
    """
    coefficients = PlacedPrior.of(cond, prior).coefficients()
    joint = Operator.of(cond._space_x, cond._space_y, coefficients)
    return replace(joint, pairs=cond._predictive.joint(prior)) if is_distribution(prior) else joint


@allowing_underflow
def bayes_rule(
    cond: Conditional,
    prior: Embedding,
    y: Any,
    *,
    kernel_y: Kernel | None = None,
    penalty: float | None = None,
) -> Posterior:
    """The embedding of X given Y = y, for the likelihood `cond` and a `prior` on X.

    The pairs that `cond` learned from are weighted so that their X follows the prior, and X is
    then regressed on Y. Calls with the same prior share that work.

    Parameters
    ----------
    cond, prior
        As in `sum_rule`.
    y : value, list, dict, or row of a frame
        The observation.
    kernel_y : Kernel, optional
        The kernel of that regression. By default, leave-one-out rescales `cond.kernel_y`.
    penalty : float, optional
        Its penalty. By default the one given to `cond`, or else leave-one-out's choice.

    Returns
    -------
    Posterior
        Its draws carry the conditional's uncertainty, and the prior's if that is a posterior.

    Examples
    --------
    >>> cond = bk.conditional(list("aaaabbbb"), list("uuuvuvvv"), penalty=0)
    >>> prior = bk.Embedding.from_points(["a", "b"], [0.25, 0.75], kernel=cond.kernel_x)
    >>> bk.bayes_rule(cond, prior, "u").expect().round(4).to_dict()
    {'a': 0.5, 'b': 0.5}
    """
    placed = PlacedPrior.of(cond, prior)
    row = read_row(
        y, "y", cond.y, hints_of(cond.kernel_y if kernel_y is None else kernel_y, "kernel_y")
    )
    if penalty is not None:
        penalty = check_positive(penalty, "penalty", or_zero=True)
    elif cond.penalty_is_given:
        penalty = cond.penalty
    # Plain priors with equal values are one prior, but each posterior has draws of its own.
    values = placed.values[:, 0] / prior.nonzero_mass()
    key = prior if isinstance(prior, Posterior) else values.tobytes(), kernel_y, penalty
    reversal = cond._reversals.get(key)
    if reversal is None:
        reversal = _Reversal.of(cond, placed, kernel_y, penalty)
        cond._reversals.clear()
        cond._reversals[key] = reversal
    reverse = reversal.conditional
    size = effective_size(reverse.weights)
    if size < min(_FEWEST_EFFECTIVE_ROWS, effective_size(cond.weights) / 4):
        warn(
            f"prior leaves only {size:.1f} effective rows of the {len(cond.x)} that cond learned "
            "from, so the posterior rests on very few. Widen the prior, or learn from rows where "
            "it has its mass."
        )
    draws = replace(
        reverse._draws_at(row, "y"),
        prior=reversal.prior,
        matched=reversal.matched,
        response=reversal.response,
    )
    answers = reverse._predictive.at(draws.coefficients, draws.unknown)
    return RulePosterior.on(reverse._space_y, draws, "Bayes' rule", answers)


class _Reversal(NamedTuple):
    """The conditional of X given Y under one prior, and the rest of its `RuleDraws`."""

    conditional: Conditional
    matched: np.ndarray
    response: np.ndarray
    prior: PriorDraws | None

    @classmethod
    def of(
        cls, cond: Conditional, placed: PlacedPrior, kernel_y: Kernel | None, penalty: float | None
    ) -> "_Reversal":
        mass = placed.prior.nonzero_mass()
        tilted = _tilted(cond, placed, penalty)
        kept = tilted.weights > _NEGLIGIBLE_WEIGHT * tilted.weights.max()
        start = cond.kernel_y
        if kernel_y is not None:
            start = Variable(None, kernel_y, "Y", "kernel_y").choose_kernel(cond.y)
        y, x = cond.y.take(kept), cond.x.take(kept)
        shares = tilted.weights[kept] / tilted.weights[kept].sum()
        searched = OpenKernel.of(kernel_y, start)
        reverse = fit_conditional(y, x, searched, cond.kernel_x, shares, penalty, cond.rank)
        if cond.positions is not None:
            reverse = replace(reverse, positions=cond.positions[kept])
        matched, response = (each[kept] for each in tilted.linearised())
        errors, draws = placed.errors(), None
        if errors is not None:
            # Dividing a draw by its own mass takes out, to first order, a multiple of the prior.
            values = (errors.values - placed.values / mass * errors.masses) / mass
            draws = PriorDraws(
                response, tilted.means_of(values, 0.0) @ errors.weights, errors.stream
            )
        return cls(reverse, matched, response, draws)


def _tilted(cond: Conditional, placed: PlacedPrior, penalty: float | None) -> Tilt:
    """Weights under which the training rows follow the prior, as closely as enough rows can.

    The slack is not the regression's own penalty: that is huge if Y says nothing, yet the prior
    holds. A prior's variance shows in the features' second order, so a narrow one needs far less.
    """
    inputs, (values, variance) = cond.regression.ridge.components, placed.as_distribution()
    most = min(_SLACK * inputs.values.max(initial=0), np.inf if penalty is None else penalty)
    share = np.clip(variance / (inputs.values.sum() or 1), _NARROWEST, 1) ** 2
    while True:
        tilted = Tilt.to_values(inputs, values, share * most)
        if share >= 1 or effective_size(tilted.weights) >= _ROWS_KEPT:
            return tilted
        share = min(1, 30 * share)
