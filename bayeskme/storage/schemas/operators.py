"""The stored form of operators, conditionals and conditional tests."""

from bayeskme.storage.schema import Schema
from bayeskme.storage.schemas.posterior import POSTERIOR_FIELDS

_CONDITIONAL = "kernel_x kernel_y x y weights penalty penalty_is_given rank positions"

SCHEMAS = (
    # `space_x` and `space_y`, zero functions that carry each side's kernel and atoms; `tensor`;
    # `pairs`, the answers of a joint distribution's X and Y, or null.
    Schema(
        "Operator", "embedding.operator:Operator", "space_x space_y tensor pairs", is_result=True
    ),
    # The fields of an operator; `centered`; `estimator`, its name; `errors`, draws of the distance
    # to the truth; the number of `rows`; `kernel_error`.
    Schema(
        "Covariance",
        "operators.covariance:Covariance",
        "space_x space_y tensor pairs centered estimator errors rows kernel_error",
        is_result=True,
    ),
    # `kernel_x`, `kernel_y`; the rows `x` and `y`, and their `weights`; `penalty`;
    # `penalty_is_given`; `rank`, or null; the rows' `positions` in the user's table, or null.
    Schema(
        "Conditional",
        "operators.conditional:Conditional",
        _CONDITIONAL,
        is_result=True,
        to_fields=lambda cond: {name: getattr(cond, name) for name in _CONDITIONAL.split()},
        from_fields=lambda kind, fields: kind.from_parts(**fields),
    ),
    # The fields of an operator; `intercept`, the embedding that is added for each unit of mass.
    Schema(
        "ConditionalOperator",
        "operators.conditional_operator:ConditionalOperator",
        "space_x space_y tensor pairs intercept",
        is_result=True,
    ),
    # The fields of a posterior, whose `spread` is a rule's draws.
    Schema(
        "RulePosterior", "operators.rule_posterior:RulePosterior", POSTERIOR_FIELDS, is_result=True
    ),
    # The `regression`; the estimate's `coefficients`; the `unknown` share of the outputs'
    # variance; the `prior`'s draws, or null; in Bayes' rule, the tilt's `matched` features and its
    # `response`, and otherwise null.
    Schema(
        "RuleDraws",
        "operators.rule_draws:RuleDraws",
        "regression coefficients unknown prior matched response",
    ),
    # Draws at the training rows, `frame` times `weights`, and the random `stream` that picks them.
    Schema("PriorDraws", "operators.rule_draws:PriorDraws", "frame weights stream"),
    # A kernel ridge regression's `kernel`, input `rows`, `penalty`, `rank`, and `weights` or null.
    Schema("Regression", "operators.regression:Regression", "kernel rows penalty rank weights"),
    # The matrix `left` times `right` transposed, plus `entries` at the (row, column) `places`.
    Schema("Tensor", "embedding.tensor:Tensor", "places entries left right"),
)
