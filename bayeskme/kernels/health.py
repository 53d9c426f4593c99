"""Whether a kernel can tell the rows of a sample anything about each other."""

import math

import numpy as np

from bayeskme.compute.linalg import indefiniteness
from bayeskme.data.frequent_rows import scrambled
from bayeskme.data.sample import Sample
from bayeskme.data.splits import sorted_order
from bayeskme.errors import InputError, warn
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.prepared import pairs_of
from bayeskme.kernels.radial import Radial

_ROWS_PROBED = 64
_ROWS_COMPARED = 4096
_TOLERANCE = 1e-6


def check_health(kernel: Kernel, sample: Sample, argument: str = "kernel") -> None:
    """Refuse a user's function that is no kernel; warn of a bandwidth that hides the data."""
    bound = kernel.bind(sample, argument)
    order = sorted_order(sample)
    probes, compared = sample.take(_spaced(order, _ROWS_PROBED)), _spaced(order, _ROWS_COMPARED)
    if any(not leaf.is_compiled and leaf.reads != "indices" for leaf in bound.leaves):
        _check_definite(bound, probes, argument)
    for leaf in bound.leaves:
        if isinstance(leaf, Radial):
            # If a few of the rows show a sound bandwidth, so would all, which cost more.
            few = _similarities(leaf, probes, sample.take(_spaced(compared, _ROWS_PROBED)))
            if not ((few >= _TOLERANCE) & (few <= 1 - _TOLERANCE)).any():
                _check_bandwidth(_similarities(leaf, probes, sample.take(compared)), argument)


def _spaced(order: np.ndarray, most: int) -> np.ndarray:
    return order[:: math.ceil(len(order) / most)]


def _check_definite(bound: Kernel, probes: Sample, argument: str) -> None:
    if fault := indefiniteness(pairs_of(bound, probes.values, probes.values).matrix()):
        raise InputError(
            f"{argument} is {fault} on these rows, so it has no embeddings. Pass a function that "
            "is a symmetric, positive-definite similarity, and not a distance."
        )


def _keys(values: np.ndarray) -> np.ndarray:
    # Adding zero gives −0 the bits of 0.
    bits = np.ascontiguousarray(values + 0.0).view(np.uint64)
    return scrambled(bits + scrambled(np.arange(values.shape[1], dtype=np.uint64))).sum(axis=1)


def _similarities(leaf: Radial, probes: Sample, rows: Sample) -> np.ndarray:
    """The kernel's values between the probes and the rows that differ from them."""
    # One number stands for each row, so that telling equal rows costs nothing on wide tables.
    probe_keys, row_keys = (_keys(leaf.own_columns(each.comparable)) for each in (probes, rows))
    differ = probe_keys[:, None] != row_keys
    return pairs_of(leaf, probes.values, rows.values).matrix()[differ]


def _check_bandwidth(similarities: np.ndarray, argument: str) -> None:
    remedy = "or leave it as None for the median rule."
    if similarities.size and similarities.max() < _TOLERANCE:
        warn(
            f"{argument}'s bandwidth is so small that the Gram matrix is the identity: no two rows "
            f"are alike. Pass a larger bandwidth, {remedy}"
        )
    elif similarities.size and similarities.min() > 1 - _TOLERANCE:
        warn(
            f"{argument}'s bandwidth is so large that the Gram matrix is all ones: all rows are "
            f"alike. Pass a smaller bandwidth, {remedy}"
        )
