"""The stored form of groups."""

import dataclasses
from typing import Any

from bayeskme.storage.schema import Fields, Schema


def _separate_fields(model: Any) -> Fields:
    stored = model.storable()
    return {field.name: getattr(stored, field.name) for field in dataclasses.fields(stored)}


SCHEMAS = (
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
    # `rows`, one group after another; `sizes`; the rows' `weights`, or null if they are equal;
    # their `positions` in the user's table, or null.
    Schema("Batch", "groups.batch:Batch", "rows sizes weights positions"),
    # `batch`; the `mixed` model; the groups' `estimates`; the `report` of a typical group;
    # the `rule` for new groups, or null.
    Schema("Hierarchy", "groups.hierarchy:Hierarchy", "batch mixed estimates report rule"),
    Schema("StoredRule", "storage.format_2_groups:StoredRule", "fields"),
    # Each group's `own_weight` on its plain average, and its weights `on_points`.
    Schema("Estimates", "groups.hierarchy:Estimates", "own_weight points on_points"),
    # `kernel`; `batch`; `members`, an embedding for each group; `estimator`, or null if it held
    # code or rows; `method`, its name; `seed`.
    Schema(
        "Separate",
        "groups.separate:Separate",
        "kernel batch members estimator method seed",
        to_fields=_separate_fields,
    ),
)
