"""The stored form of fitted scikit-learn estimators.

Each has `options`, the arguments of its constructor by name; `output`, the container that
`set_output` chose, or null; and then what `fit` found.
"""

import copy
from typing import Any

from bayeskme.data.options import as_seed
from bayeskme.storage.schema import Fields, Schema


def _estimator(tag: str, module: str, **attributes: str) -> Schema:
    """`attributes` gives the attribute behind each stored name. One that is absent is null."""

    def to_fields(estimator: Any) -> Fields:
        options = estimator.get_params(deep=False)
        # Drawing the seed from a copy leaves a user's generator where it was.
        options["seed"] = as_seed(copy.deepcopy(options["seed"]))
        fitted = {name: getattr(estimator, own, None) for name, own in attributes.items()}
        return {"options": options, "output": getattr(estimator, "_own_output", None)} | fitted

    def from_fields(kind: Any, fields: Fields) -> Any:
        estimator = kind(**fields["options"])
        if fields.get("output") is not None:
            estimator.set_output(transform=fields["output"])
        for name, own in attributes.items():
            if fields.get(name) is not None:
                setattr(estimator, own, fields[name])
        return estimator

    return Schema(
        tag,
        f"learn.{module}:{tag}",
        " ".join(["options", "output", *attributes]),
        is_result=True,
        to_fields=to_fields,
        from_fields=from_fields,
    )


_OF_BAGS = {"kernel": "kernel_", "scale": "scale_", "bags": "_bags", "outer": "_outer"}
_OF_TABLES = {"width": "n_features_in_", "names": "feature_names_in_"}

SCHEMAS = (
    # The rows' `kernel` and its `scale`; the training `bags`; the `outer` kernel; `cost`, which is
    # C; `classes`; `votes`.
    _estimator(
        "SupportMeasureClassifier",
        "distributions",
        **_OF_BAGS,
        cost="C_",
        classes="classes_",
        votes="_votes",
    ),
    # As a classifier up to `outer`; `penalty`; `weights` on the training bags; `intercept`.
    _estimator(
        "DistributionRegressor",
        "distributions",
        **_OF_BAGS,
        penalty="penalty_",
        weights="_weights",
        intercept="_intercept",
    ),
    # X's `width` and column `names`; `count` components, which are `kernel` against `landmarks`,
    # times `weights`, less `mean`; their `eigenvalues`; whether they are `approximate`.
    _estimator(
        "DomainInvariantComponents",
        "invariant",
        **_OF_TABLES,
        count="_n_features_out",
        kernel="kernel_",
        landmarks="_landmarks",
        weights="_weights",
        mean="_mean",
        eigenvalues="eigenvalues_",
        approximate="approximate_",
    ),
    # X's `width` and column `names`; each column's `ranking`; the kept ones' `hsic`; `kernel_y`;
    # a frame's `columns`, whether or not their names are text; whether it is `approximate`.
    _estimator(
        "HSICSelector",
        "selector",
        **_OF_TABLES,
        ranking="ranking_",
        hsic="hsic_",
        kernel_y="kernel_y_",
        columns="_columns",
        approximate="approximate_",
    ),
    # `model`, a hierarchy or separate fits; `stack`, the training bags' estimates.
    Schema("EmbeddedBags", "learn.bags:EmbeddedBags", "model stack"),
    # Its `kind`; its bandwidth, `width` times `unit`; the training bags' squared `norms`, and the
    # `means` of their inner products.
    Schema("OuterKernel", "learn.bags:OuterKernel", "kind width unit norms means"),
    # For each pair of classes, `weights` on the training bags, and `intercepts`.
    Schema("PairwiseVotes", "learn.votes:PairwiseVotes", "weights intercepts"),
    # Embeddings under one `kernel`, in `blocks`.
    Schema("Stack", "groups.stack:Stack", "kernel blocks"),
    # `atoms`, and a sparse matrix of `weights` with a column for each embedding.
    Schema("Block", "groups.stack:Block", "atoms weights"),
)
