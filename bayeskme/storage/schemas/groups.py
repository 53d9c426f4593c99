"""The stored form of groups."""

import dataclasses
from typing import Any

from bayeskme.storage.schema import Fields, Schema
from bayeskme.storage.schemas.posterior import POSTERIOR_FIELDS


def _separate_fields(model: Any) -> Fields:
    stored = model.storable()
    return {field.name: getattr(stored, field.name) for field in dataclasses.fields(stored)}


SCHEMAS = (
    Schema(
        "GroupPosterior",
        "groups.hierarchy.posterior:GroupPosterior",
        POSTERIOR_FIELDS,
        is_result=True,
    ),
    # `labels`, a column; `by`, the names of the labels' columns; `model`, a hierarchy or separate
    # fits.
    Schema("Groups", "groups.result:Groups", "labels by model", is_result=True),
    # `labels` and `by` as for groups, without the control; `against`, the reference in words;
    # `kernel`; all `rows` and their `design`, in the order of the `comparisons`; `results`, with
    # each group's "statistic", "pvalue", "effect", "lower" and "upper"; `fdr`; `prob`; `seed`.
    Schema(
        "Screen",
        "screening.result:Screen",
        "labels by against kernel rows design comparisons results fdr prob seed",
        is_result=True,
    ),
    # For each cell of a screen, which is one group's rows in one stratum: its number of units in
    # `sizes`; its `group`, or −1 for the control; its `stratum`; whether it `is_reference`.
    Schema(
        "Comparisons",
        "screening.comparisons:Comparisons",
        "sizes group stratum is_reference",
    ),
    # `centre` and `directions`, as weights on the landmarks; `centre_coordinates`;
    # `centre_squared_norm`; `centre_rows`, its effective size.
    Schema(
        "Basis",
        "groups.hierarchy.basis:GroupBasis",
        "centre directions centre_coordinates centre_squared_norm centre_rows",
    ),
    # `rows`, one group after another; `sizes`; the rows' `weights`, or null if they are equal;
    # their `positions` in the user's table, or null.
    Schema("Batch", "groups.batch:Batch", "rows sizes weights positions"),
    # For each basis, `axes` and variance `ratios`.
    Schema("Coupling", "groups.refinements.coupling:Coupling", "axes ratios"),
    # `kernel`; `batch`; `folds`, each group's place in `bases`; `landmarks`; `noise`; `report`;
    # the three refinements, `peers`, `shape` with `shape_centres`, and `coupling`; `trust`, their
    # precisions; `saving`, the share of the risk that a unit of weight on them removes; `seed`.
    Schema(
        "Hierarchy",
        "groups.hierarchy.model:Hierarchy",
        "kernel batch folds landmarks bases noise report peers shape shape_centres coupling "
        "trust saving seed",
        renamed={"trust": "precisions"},
    ),
    # For each direction, its `band` and its variance `within` groups; each band's `dof`;
    # `prior_rows`, the pooled variance's worth.
    Schema("Noise", "groups.hierarchy.noise:PooledNoise", "band within dof prior_rows"),
    # Some `groups`, their `sizes`, and their `values` at the landmarks.
    Schema("Peers", "groups.refinements.peers:Peers", "groups sizes values"),
    # `kernel`; `batch`; `members`, an embedding for each group; `estimator`, or null if it held
    # code or rows; `method`, its name; `seed`.
    Schema(
        "Separate",
        "groups.separate:Separate",
        "kernel batch members estimator method seed",
        to_fields=_separate_fields,
    ),
    # `component`, the typical group; its `columns`; `ratios` of variance between and within
    # groups; the lower and upper `bounds` of each column's cells that are not wild, or null.
    Schema(
        "SharedShape",
        "groups.refinements.shared_shape:SharedShape",
        "component columns ratios bounds",
    ),
)
