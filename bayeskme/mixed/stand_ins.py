"""Points that stand in for the rows without being anyone's.

Whatever a cell borrows is written on these points, so its file need hold no other cell's row. Each
blends a few neighbouring rows, and a rare value gives way to the mean of several, as in
microaggregation (Domingo-Ferrer and Mateo-Sanz 2002). That hides rows, but is not differential
privacy.
"""

from dataclasses import replace

import numpy as np
import scipy

from bayeskme.data.labels import GAP_CODE, code_of
from bayeskme.data.reservoir import row_hashes
from bayeskme.data.sample import Sample
from bayeskme.data.splits import subsample
from bayeskme.gram.matrices import bind
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.scales import tamed

POINTS = 1024
WITHHELD = "(other)"

_BLENDED, _NEIGHBOURS = 3, 8
_COMMON = 5  # A value, a label or a row that occurs this often is nobody's own.
_FEWEST_HOLDERS = 3


def can_stand_in(kernel: Kernel, rows: Sample) -> bool:
    """Whether the kernel takes points that were made up."""
    has_objects = any(column.kind == "object" for column in rows.columns)
    return bind(kernel, rows).bound.takes_drawn_rows and not has_objects


def stand_ins(
    kernel: Kernel, rows: Sample, weights: np.ndarray, seed: int, owners: np.ndarray | None
) -> Sample:
    """Equally weighted points, shuffled. A row that few `owners` hold is rare however often."""
    generator, (picked, shares) = (
        np.random.default_rng(seed),
        subsample(rows, weights, POINTS, seed),
    )
    marks = (np.arange(POINTS) + 0.499) / POINTS
    seeds = generator.permutation(np.searchsorted(np.cumsum(shares)[:-1], marks))
    pilot = rows.take(picked)
    if not can_stand_in(kernel, rows):
        return pilot.take(seeds)
    blends = _neighbours(bind(kernel, pilot).matrix(), seeds, generator)
    mixing = generator.dirichlet(np.full(blends.shape[1], 2.0), POINTS)
    values, rare = pilot.values[seeds], {}
    for j in rows.column_order:
        own, is_known = pilot.values[:, j], ~np.isnan(rows.values[:, j])
        if not rows.columns[j].is_numeric:
            codes, counts = np.unique(rows.values[:, j], return_counts=True)
            rare[j] = codes[counts < _COMMON]
        elif len(known := np.flatnonzero(~np.isnan(values[:, j]))):
            # A blend's mean normal score gives its rank, and the column's own distribution its
            # value.
            ranks = scipy.stats.rankdata(own, nan_policy="omit") / (np.sum(~np.isnan(own)) + 1)
            scores = np.nansum(mixing * scipy.special.ndtri(ranks)[blends], axis=1)
            order = np.argsort((scores + 1e-6 * generator.random(POINTS))[known])
            values[known[order], j] = _margin(
                rows.values[is_known, j], weights[is_known], len(known)
            )
    points = withholding(rows.with_values(values), rare)
    is_someones = _is_someones(points, rows, owners)
    # A handful of rows of one column may leave no value between them that the column could hold.
    return points if is_someones.all() else points.take(~is_someones)


def _neighbours(gram: np.ndarray, seeds: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Each seed row, and some of its nearest others: (points, rows blended)."""
    # The kernel's tiny values would be lost in a sum with its diagonal.
    distances = (gram.diagonal() - gram.diagonal().min() - 2 * gram).astype(np.float32)
    np.fill_diagonal(distances, np.inf)
    nearest = np.argsort(distances, axis=1, kind="stable")[:, : min(_NEIGHBOURS, len(gram) - 1)]
    return np.column_stack([seeds, generator.permuted(nearest[seeds], axis=1)[:, : _BLENDED - 1]])


def _margin(values: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """So many of a column's quantiles, ascending, with rare values averaged in runs."""
    tame = tamed(values[:, None])[:, 0]
    distinct, index, counts = np.unique(tame, return_inverse=True, return_counts=True)
    mass, shown = np.bincount(index, weights) / weights.sum(), distinct.copy()
    if len(rare := np.flatnonzero(counts < _COMMON)):
        runs = max(1, int(min(len(rare) / _BLENDED, count * mass[rare].sum() + 1e-6)))
        run = np.arange(len(rare)) * runs // len(rare)
        means = np.bincount(run, mass[rare] * distinct[rare]) / np.bincount(run, mass[rare])
        shown[rare] = _on_lattice(means, distinct)[run]
        if len(rare) < _BLENDED <= counts.max():
            common = distinct[counts >= _BLENDED]
            shown[rare] = common[np.abs(distinct[rare, None] - common).argmin(axis=1)]
    marks = (np.arange(count) + 0.499) / count
    return np.sort(shown[np.searchsorted(np.cumsum(mass)[:-1], marks)])


def _on_lattice(means: np.ndarray, distinct: np.ndarray) -> np.ndarray:
    """Counts stay counts, and whole days whole days."""
    step = np.diff(distinct).min(initial=np.inf)
    steps = (distinct - distinct[0]) / step
    if len(distinct) < 3 or steps[-1] > 1e6 or np.abs(steps - steps.round()).max() > 1e-6:
        return means
    # On a lattice a mean is often one of the values, so a fine one is not worth keeping.
    if len(means) > _COMMON**2:
        return means + step / np.pi
    return distinct[0] + step * np.floor((means - distinct[0]) / step + 0.501)


def _is_someones(points: Sample, rows: Sample, owners: np.ndarray | None) -> np.ndarray:
    """Which points have come out equal to a rare row."""
    ours, theirs = row_hashes(points, 0), row_hashes(rows, 0)
    hit = np.flatnonzero(np.isin(theirs, ours))
    hashes, index, counts = np.unique(theirs[hit], return_inverse=True, return_counts=True)
    is_rare = counts < _COMMON
    if owners is not None and len(hit):
        is_rare |= ~_is_shared(index, owners[hit], int(owners.max()) + 1)
    return np.isin(ours, hashes[is_rare])


def _is_shared(item: np.ndarray, owner: np.ndarray, owners: int) -> np.ndarray:
    """For each numbered item, whether several of so many `owners` hold it, or all of a few."""
    holders = np.bincount(np.unique(item * owners + owner) // owners)
    return holders >= min(_FEWEST_HOLDERS, owners)


def private_labels(rows: Sample, owner: np.ndarray) -> dict[int, np.ndarray]:
    """In each column of labels, the codes that only a few of the numbered owners hold."""
    found = {}
    for j, column in enumerate(rows.columns):
        if column.kind == "category":
            codes, index = np.unique(rows.values[:, j], return_inverse=True)
            found[j] = codes[~_is_shared(index, owner, int(owner.max()) + 1)]
    return found


def withholding(rows: Sample, hidden: dict[int, np.ndarray]) -> Sample:
    """With `WITHHELD` for each column's `hidden` codes, and no label that no row then has."""
    values, columns, mark = rows.values.copy(), list(rows.columns), code_of(WITHHELD)
    for j, column in enumerate(columns):
        if column.kind in ("category", "object"):
            own = values[:, j]
            own[np.isin(own, hidden.get(j, ())) & (own != GAP_CODE)] = mark
            known = column.labels | {mark: WITHHELD}
            labels = {code: known[code] for code in np.unique(own).tolist()}
            order = tuple(label for label in column.order if code_of(label) in labels)
            columns[j] = replace(column, labels=labels, order=order)
    return Sample(values, tuple(columns), rows.layout)
