"""The files that release 0.1 wrote, by area, each with the questions that it is asked."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bayeskme import kernels

from . import inputs
from . import questions as ask
from .answers import ROUNDING, Within
from .inputs import AT, FRAME, FRAME_AT


class Case(NamedTuple):
    """`custom` is the kernel that loading the file needs."""

    ask: Callable
    tolerance: float = ROUNDING
    custom: kernels.Kernel | None = None


def _embedded(at=AT, custom=None):
    return Case(partial(ask.embedding, at=at), custom=custom)


_SEPARATE = Case(lambda groups: {"first": groups[0](AT), "newcomer": groups.embed(AT)(AT)})

AREAS = {
    "kernels": {
        "sum": _embedded(),
        "product": _embedded(),
        "precomputed": _embedded([0, 3]),
        "custom": _embedded(["bayes", "rule"], kernels.Custom(inputs.shared_letters)),
        "delta": _embedded(FRAME_AT[["colour"]]),
        "dates": _embedded(inputs.DATED.head(4)),
    },
    "bands": {"few_rows": _embedded(AT[:, 0])},
    "baselines": {"process": _embedded(AT[:, 0])},
    "embedding": {"normal": _embedded()},
    "sketches": {"repeated_rows": Case(ask.approximate_embedding), "landmarks": Case(ask.sketch)},
    "groups": {
        "given": Case(ask.groups),
        "member": _embedded(),
        **dict.fromkeys(["empirical", "james_stein", "spectral", "process"], _SEPARATE),
        # A newcomer is fitted by today's estimator.
        "own_sample": Case(
            lambda groups: {"first": groups[0](AT), "newcomer": Within(groups.embed(AT)(AT), 0.05)}
        ),
        "nuts": Case(lambda groups: {"first": groups[0](AT)}, tolerance=0.05),
    },
    "permutation": {"mmd_frame": Case(ask.permutation_test)},
    "effects": {
        "mmd_frame": Case(partial(ask.effect_and_columns, at=FRAME_AT)),
        "mmd_empirical": Case(ask.effect),
        "witness": _embedded(),
        "hsic_given": Case(partial(ask.effect, at=inputs.AT_PAIRS)),
    },
    "operators": {
        "conditional_frame": Case(partial(ask.conditional, at=FRAME_AT)),
        "conditional_low_rank": Case(ask.conditional, tolerance=0.03),
        "chain_rule": Case(ask.operator),
    },
    "graphical": {
        "filter_low_rank": Case(ask.tracker, tolerance=0.03),
        "propagation_given": Case(partial(ask.network, gappy=FRAME.head(3).assign(height=np.nan))),
    },
}
