"""The unbiased statistics of exact kernel matrices, under many arrangements of the rows at once.

`advance` is told each share of the work as it is done.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bayeskme.compute import blas, threads
from bayeskme.compute.limits import check_reordered
from bayeskme.evidence.pvalues import tied
from bayeskme.gram.matrices import Gram, TiledGram
from bayeskme.gram.sums import ROUNDING, typical_entry
from bayeskme.hypothesis import between
from bayeskme.report.progress import Advance

_TIE = 1e-12  # Statistics that agree to this share of their scale differ only by rounding.
_BAND_ROWS = 256
_STRIP_ROWS = 32
_KERNELS_AT_ONCE = 16


def mmd_squared(grams: Sequence[Gram], splits: np.ndarray, advance: Advance) -> np.ndarray:
    """The unbiased MMD² (Gretton et al. 2012) for each kernel and boolean split: (kernels, T)."""
    values, tolerances = np.empty((len(grams), len(splits))), np.empty(len(grams))
    for chunk in between.chunks_of(*splits.shape):
        labels = np.ascontiguousarray(splits[chunk].T, dtype=np.float64)
        advance_one = partial(_advance_by, advance, labels.shape[1] / values.size)
        for k, gram in enumerate(grams):
            values[k, chunk], tolerances[k] = _mmd_of_labels(gram, labels, advance_one)
    return np.array([tied(*each) for each in zip(values, tolerances, strict=True)])


def _advance_by(advance: Advance, whole: float, share: float) -> None:
    advance(whole * share)


def _mmd_of_labels(gram: Gram, labels: np.ndarray, advance: Advance) -> tuple[np.ndarray, float]:
    """The MMD² for each column of `labels`, which marks one sample with ones, and its rounding.

    The sum over the marked pairs and the matrix's row sums give the sums over the other pairs.
    """
    sums, inside = gram.quadratic_forms(labels, advance)
    across = sums.rows @ labels - inside
    outside = sums.rows.sum() - 2 * across - inside
    m = labels.sum(axis=0)
    n = len(labels) - m
    # Strata of clusters of other sizes can leave a side one row, and so no pairs.
    within = inside / np.maximum(m * (m - 1), 1) + outside / np.maximum(n * (n - 1), 1)
    tolerance = (_TIE * np.sqrt(sums.squares) + ROUNDING * abs(sums.offset)) / len(labels)
    return within - 2 * across / (m * n), tolerance


def mmd_of_samples(grams: Sequence[Gram], labels: np.ndarray, advance: Advance) -> np.ndarray:
    """As `mmd_squared`, with any number of samples, in a pass for each.

    `labels` has each row's sample in each arrangement, (T, n).
    """
    passes = len(grams) * (int(labels[0].max()) + 1) * len(between.chunks_of(*labels.shape))
    advance_one = partial(_advance_by, advance, 1 / passes)
    return np.array([_mmd_of_samples(gram, labels, advance_one) for gram in grams])


def _mmd_of_samples(gram: Gram, labels: np.ndarray, advance: Advance) -> np.ndarray:
    mass = np.ones(len(gram))
    sums, (total,) = gram.quadratic_forms(mass[:, None])
    values = between.arranged(
        labels, mass, lambda marks: gram.quadratic_forms(marks, advance)[1], total
    )
    return tied(values, (_TIE * np.sqrt(sums.squares) + ROUNDING * abs(sums.offset)) / len(gram))


class _Scale(NamedTuple):
    """For each of some centred matrices, the typical `size` of its entries and their `rounding`."""

    size: np.ndarray
    rounding: np.ndarray


def hsic(
    fixed: Sequence[TiledGram], moved: Sequence[TiledGram], partners: np.ndarray, advance: Advance
) -> np.ndarray:
    """The unbiased HSIC when row i meets row `partners[t, i]` of `moved`: (fixed, moved, T).

    It is Σ K̃ᵢⱼLᵢⱼ/(n(n − 3)) for the U-centred K̃, which removes L's row means as well. So only
    L is reordered, and it is held for its distinct rows alone.
    """
    first_rows, copy_of = _distinct_rows(moved)
    check_reordered(len(first_rows), len(moved))
    shares = np.bincount(copy_of) / len(copy_of)
    table, of_moved = _centred_table([gram.take(first_rows) for gram in moved], shares)
    partners, values = copy_of[partners], []
    for start in range(0, len(fixed), _KERNELS_AT_ONCE):
        group = fixed[start : start + _KERNELS_AT_ONCE]
        advance_group = partial(_advance_by, advance, len(group) / len(fixed))
        statistics, of_fixed = _products(group, table, partners, advance_group)
        # Each factor's rounding counts in proportion to the other factor's size.
        tolerances = np.outer(of_fixed.size, of_moved.rounding)
        tolerances += np.outer(of_fixed.rounding, of_moved.size)
        for a in range(len(group)):
            values.append([tied(statistics[:, a, b], tolerances[a, b]) for b in range(len(moved))])
    return np.array(values)


def entries_held(moved: Sequence[TiledGram]) -> int:
    """How many kernel values `hsic` holds if these are the matrices that move."""
    return len(moved) * len(_distinct_rows(moved)[0]) ** 2


def _distinct_rows(grams: Sequence[TiledGram]) -> tuple[np.ndarray, np.ndarray]:
    """One row number for each set of rows that no kernel tells apart, and each row's set."""
    tables = {id(gram.rows): gram.rows for gram in grams}.values()
    cells = np.hstack([rows.comparable for rows in tables])
    _, first_rows, copy_of = np.unique(cells, axis=0, return_index=True, return_inverse=True)
    return first_rows, copy_of.ravel().astype(np.int32)


def _centred_table(grams: Sequence[TiledGram], shares: np.ndarray) -> tuple[np.ndarray, _Scale]:
    """The centred matrices of rows that come in these shares, (rows, rows, kernels).

    With the kernels on the last axis, one look-up fetches a pair's value under all of them.
    """
    table = np.empty((len(shares), len(shares), len(grams)))
    sizes, levels = np.empty((2, len(grams)))
    for k, gram in enumerate(grams):
        matrix = gram.matrix()
        levels[k] = abs(typical_entry(matrix[:64, :64]))
        matrix -= matrix @ shares
        matrix -= (matrix @ shares)[:, None]
        sizes[k] = np.sqrt(np.einsum("ij,ij,j->i", matrix, matrix, shares) @ shares)
        table[:, :, k] = matrix
    return table, _Scale(sizes, _TIE * sizes + ROUNDING * levels / len(shares))


@blas.one_thread()
def _products(
    fixed: Sequence[TiledGram], table: np.ndarray, partners: np.ndarray, advance: Advance
) -> tuple[np.ndarray, _Scale]:
    """The statistics, (T, fixed, moved), from one band of the fixed matrices' rows at a time."""
    n, sums = partners.shape[1], [gram.sums for gram in fixed]
    # U-centring takes hᵢ + hⱼ from the entry (i, j).
    halves = np.array(
        [s.offset / 2 + (s.rows - s.rows.sum() / (2 * (n - 1))) / (n - 2) for s in sums]
    )
    result = np.zeros((len(partners), len(fixed), table.shape[2]))
    for top in range(0, n, _BAND_ROWS):
        rows, columns = slice(top, top + _BAND_ROWS), slice(top, None)
        band = np.array([gram.take(columns).at(gram.rows.take(rows)) for gram in fixed])
        band -= halves[:, rows, None] + halves[:, None, columns]
        insets = range(0, band.shape[1], _STRIP_ROWS)
        of_strip = partial(_strip_products, band, table, partners[:, columns])
        found = threads.in_order(of_strip, insets, threaded=n > _BAND_ROWS)
        for inset, products in zip(insets, found, strict=True):
            result += products
            pairs = min(_STRIP_ROWS, band.shape[1] - inset) * (n - top - inset)
            advance(2 * pairs / (n * (n + _STRIP_ROWS)))
    # What rounding leaves of a constant variable must not pass for dependence.
    varies = np.array([s.variance > 0 for s in sums])
    sizes = np.sqrt([s.concentration for s in sums])
    rounding = _TIE * sizes + ROUNDING * np.abs([s.offset for s in sums]) / n
    return result * varies[:, None] * 2 / (n * (n - 3)), _Scale(sizes, rounding)


def _strip_products(
    band: np.ndarray, table: np.ndarray, partners: np.ndarray, inset: int
) -> np.ndarray:
    """The terms of a few of the band's rows, which stay in the cache for all arrangements."""
    strip = np.triu(band[:, inset : inset + _STRIP_ROWS, inset:], 1).reshape(len(band), -1)
    result = np.empty((len(partners), len(band), table.shape[2]))
    for total, order in zip(result, partners[:, inset:], strict=True):
        gathered = table.take(order[:_STRIP_ROWS], axis=0).take(order, axis=1)
        total[:] = strip @ gathered.reshape(-1, table.shape[2])
    return result
