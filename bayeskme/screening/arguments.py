"""From the arguments of `screen` to rows in cells, and what each group is compared with."""

import difflib
from typing import Any, NamedTuple

import numpy as np

from bayeskme.data.grouping import Labelling, read_labels, split_off
from bayeskme.data.misread import refuse_running_numbers
from bayeskme.data.sample import Missing, Name, Sample
from bayeskme.data.ties import merge_ties
from bayeskme.data.weights import read_weights
from bayeskme.errors import InputError, warn
from bayeskme.evidence.design import Design, numbered
from bayeskme.groups.batch import Batch
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.variable import Variable
from bayeskme.screening.comparisons import CONTROL, Comparisons

_LABELS_SHOWN = 5


class ScreenInput(NamedTuple):
    """`rows` are in the order of the cells. `labels` are those of the groups but the control."""

    rows: Sample
    design: Design
    kernel: Kernel
    comparisons: Comparisons
    labels: list[Any]
    by: tuple[Name, ...]


def read_screen(
    data: Any,
    by: Any,
    control: Any,
    options: dict[str, Any],
    kernel: Kernel | None,
    missing: Missing,
    seed: int,
) -> ScreenInput:
    """`options` has the strata, the clusters and the weights."""
    table, by, by_columns = split_off(data, by)
    options = {name: value for name, value in options.items() if value is not None}
    for name, value in options.items():
        table, options[name], _ = split_off(table, value, option=name)
    variable = Variable(table, kernel, "data", "kernel", missing)
    sample = merge_ties(variable.read())
    refuse_running_numbers(sample, "data", "every group would be unlike every other")
    labels, group = _without_control(read_labels(by, table, len(sample), "by"), control)
    stratum, cluster = (
        read_labels(options[name], table, len(sample), name).group if name in options else None
        for name in ("strata", "clusters")
    )
    weights = read_weights(options.get("weights"), table, len(sample))
    if not (totals := np.bincount(group + 1, weights))[control is None :].all():
        number = np.flatnonzero(totals == 0)[-1]
        where = f"where by is {labels[number - 1]!r}" if number else "in the control"
        raise InputError(f"weights are all zero {where}. Drop those rows.")
    kept = np.flatnonzero(weights)
    stratum = np.zeros(len(kept), dtype=int) if stratum is None else numbered(stratum[kept])
    cells, cell = np.unique(group[kept] * len(sample) + stratum, return_inverse=True)
    batch = Batch.of(sample.take(kept), cell, seed, weights[kept])
    order, (cell_group, cell_stratum) = np.asarray(batch.positions), np.divmod(cells, len(sample))
    unit = None
    if cluster is not None:
        # Wells are often numbered anew on each plate, or for each drug.
        unit = numbered(cell[order], cluster[kept][order])
    design = Design.of(
        0 * order, stratum[order] if "strata" in options else None, unit, weights=batch.weights
    )
    sizes = np.bincount(cell[order][design.first_rows])
    is_reference = np.full(len(cells), True) if control is None else cell_group == CONTROL
    comparisons = Comparisons(sizes, cell_group, cell_stratum, is_reference)
    _check_comparable(comparisons, labels)
    design = design.without_equal_weights(cell[order])
    return ScreenInput(
        batch.rows, design, variable.choose_kernel(sample), comparisons, labels, by_columns
    )


def _without_control(labelling: Labelling, control: Any) -> Labelling:
    """The other groups' labels, and each row's number among them, or `CONTROL`."""
    labels, is_control = labelling.labels, np.zeros(len(labelling.labels), dtype=bool)
    if control is not None:
        is_control[_numbers_of(control, labels)] = True
    if len(labels) < 2 or is_control.all():
        raise InputError(
            f"by has only the label(s) {labels[:_LABELS_SHOWN]}, so no group can be compared with "
            f"{'the rest' if control is None else 'the control'}. Pass the rows of all the groups."
        )
    numbers = np.where(is_control, CONTROL, np.cumsum(~is_control) - 1)
    tested = [label for label, skip in zip(labels, is_control, strict=True) if not skip]
    return Labelling(tested, numbers[labelling.group])


def _numbers_of(control: Any, labels: list[Any]) -> list[int]:
    """A tuple is one label, as those from several columns are. Other collections hold several."""
    is_several = isinstance(control, list | set | frozenset) or getattr(control, "ndim", 0) > 0
    wanted = list(control) if is_several else [control]
    if not wanted:
        raise InputError("control is empty. Pass a label, or None to compare with the rest.")
    numbers = {label: number for number, label in enumerate(labels)}
    for label in wanted:
        if not (label.__hash__ and label in numbers):
            spellings = {str(each): each for each in labels}
            close = [spellings[text] for text in difflib.get_close_matches(str(label), spellings)]
            raise InputError(
                f"control holds {label!r}, which is not a label in by. Pass the control's label, "
                f"such as one of {close or labels[:_LABELS_SHOWN]}."
            )
    return [numbers[label] for label in wanted]


def _check_comparable(comparisons: Comparisons, labels: list[Any]) -> None:
    reference = "the control" if comparisons.has_control else "another group"
    if (alone := np.flatnonzero(comparisons.information == 0)).size:
        raise InputError(
            f"strata leave {len(alone)} group(s), such as {labels[alone[0]]!r}, in no stratum with "
            f"rows of {reference}, so their differences cannot be told from their stratum's. Merge "
            "those strata with others, or drop those groups."
        )
    if unused := int(comparisons.by_group(comparisons.sizes * (comparisons.others == 0)).sum()):
        warn(
            f"strata put {unused} row(s) or cluster(s) in a stratum without rows of {reference}, "
            "so they are compared with nothing. Merge those strata with others to use them."
        )
