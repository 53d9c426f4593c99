"""The test of each term, against the unit that replicates it, with the other terms allowed for."""

import itertools
from functools import partial

import numpy as np
import scipy.sparse

from bayeskme.compute import blas
from bayeskme.evidence.columns import ColumnScores
from bayeskme.evidence.margins import Changes
from bayeskme.evidence.mixture import deflated, evidence_shares, log_average
from bayeskme.evidence.null import Null
from bayeskme.evidence.partial import Partial
from bayeskme.evidence.pvalues import pvalues, tied
from bayeskme.hypothesis import differences
from bayeskme.hypothesis.outcome import ConditionalTest
from bayeskme.regression.looks import Bins, Looks, room_of
from bayeskme.regression.replicates import Comparison, Spread, Units
from bayeskme.regression.table import Table
from bayeskme.regression.terms import FIXED, Terms

_TIE = 1e-3  # The sums are in single precision.


def tests_of(
    table: Table, terms: Terms, sizes: np.ndarray, dof: np.ndarray, has_own_kernel: bool, null: Null
) -> list[tuple[ConditionalTest, str]]:
    """Each term's test, and the name of its unit. `sizes` has each cell's rows."""
    looks = Looks.of(table, has_own_kernel, int(sizes.sum()), null.seed)
    room, origin = room_of(sizes, null.seed), looks.block.features(table.rows.outcomes.take([0]))
    bins = table.fold(partial(Bins.of, terms, looks.block, room, origin, null.seed))
    used, mass = bins.mass > 0, bins.mass[bins.mass > 0]
    cells = np.repeat(terms.cells.values, room, axis=0)[used]
    units = Units(
        cells,
        mass,
        bins.square[used],
        scipy.sparse.csr_array(bins.design[used] / mass[:, None]),
        bins.features[used] / mass[:, None],
    )
    spread = Spread(bins.squares, int(sizes @ (room > 0)), bool(np.ptp(table.rows.weights) > 0))
    with blas.one_thread():
        found = (
            Comparison.of(terms, n, int(own), units, spread, null) for n, own in enumerate(dof)
        )
        return [_test(terms, number, each, looks) for number, each in enumerate(found)]


def _test(
    terms: Terms, number: int, found: Comparison, looks: Looks
) -> tuple[ConditionalTest, str]:
    scores = found.contrast.scores(looks.block, found.residuals, found.order, found.signs)
    scores = deflated(np.where(np.abs(scores - scores[:, :1]) <= _TIE, scores[:, :1], scores))
    is_counted = looks.weights > 1e-200
    own, weights = scores[is_counted], looks.weights[is_counted]
    by_column = ColumnScores.of(looks.views, scores, looks.weights) if looks.have_columns else None
    test = ConditionalTest(
        title=f"Test of the term {terms.names[number]!r}",
        given=tuple(terms.names[n] for n in found.others),
        scores=tied(log_average(own, weights / weights.sum()), 1e-9),
        columns=looks.views.margins.names * looks.have_columns,
        column_scores=by_column,
        views=tuple(itertools.compress(looks.words, is_counted)),
        weights=weights,
        shares=evidence_shares(own[:, 0], weights),
        view_pvalues=pvalues(own, own[:, 0]),
        dof=float(len(found.residuals) - found.contrast.dof),
        missing=looks.views.missing,
        design=found.words,
        changes=_changes(terms, number, found.units, found.contrast, looks),
    )
    return test, found.unit


def _changes(
    terms: Terms, number: int, units: Units, contrast: Partial, looks: Looks
) -> Changes | None:
    """From a factor's first level to its second, in its clearest level, or as a number rises."""
    term, views = terms.each[number], looks.views
    if term.grouping != FIXED or len(term.bases) > 1 or not looks.have_columns:
        return None
    basis, raw = terms.bases[term.bases[0]], units.design[:, terms.raw_columns_of(number)].toarray()
    if basis.degree:
        raw = raw @ np.arange(raw.shape[1])[:, None]
        raw /= raw.std()
    marks = contrast.residuals(raw)
    start = sum(len(looks.block.directions[n]) for n in range(len(views.ladder)))
    features = contrast.residuals(units.features[:, start : start + views.margins.starts[-1]])
    moved = marks.T @ features / np.maximum(np.sum(marks**2, axis=0), 1e-9)[:, None]
    sizes = np.ceil(100 * np.sum(marks**2, axis=0) / np.sum(marks**2) + 1e-9).astype(int)
    return differences.changes_of(
        views.margins, moved, looks.pilot, np.repeat(np.arange(len(sizes)), sizes)
    )
