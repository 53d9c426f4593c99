"""All that a monitor learns from its reference, and what it makes of one batch.

Under the prior, a drift moves each feature's mean by an independent normal amount. The Bayes factor
is averaged over the views, two sizes of drift, and several lengths of memory.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse

from bayeskme.compute import blas
from bayeskme.data.faint import FaintCells
from bayeskme.data.record import Record
from bayeskme.data.sample import Sample
from bayeskme.data.splits import shuffled_order
from bayeskme.evidence.design import chunks, numbered, summing
from bayeskme.evidence.joint import Whitened
from bayeskme.evidence.margins import Margins
from bayeskme.evidence.mixture import Prior, evidence_shares, log_average
from bayeskme.evidence.views import Views
from bayeskme.monitoring.baseline import Baseline, Window, of_batches, of_independent_rows
from bayeskme.monitoring.expectation import Expectation, seasons_of
from bayeskme.monitoring.stream import Reference, without_rows
from bayeskme.monitoring.threshold import decays_for, simulate_thresholds

_SIGNALS = (2.0, 6.0)  # The prior's drift, in null deviations of its own statistic.
_OF_KINDS = {"values": 2.0, "shift": 1.0, "whitened": 1.0, "unusual": 0.5, "curved": 1.0}
_MOST_DIRECTIONS = (4, 56)  # of a number, and of a category
_MOST_SPARE_ROWS, _LANDMARKS = 500, 256
_MOST_CELLS = 10**7  # rows times features
_MOST_ROWS_IN_SERIES = 4096


@dataclass(frozen=True, eq=False, repr=False)
class Detector(Record):
    """`like` has the reference's columns, and none of its rows.

    Each view's log Bayes factor is divided by its `redundancy`. `thresholds` are for batches of
    `sizes` rows, and `decays` are the memories' factors. `faint` has the reference's columns that a
    batch in a narrower type would lose, if any.
    """

    like: Sample
    views: Views
    baseline: Baseline
    redundancy: np.ndarray
    decays: np.ndarray
    sizes: np.ndarray
    thresholds: np.ndarray
    faint: FaintCells | None = None
    expectation: Expectation | None = None

    @classmethod
    def fit(
        cls, reference: Reference, false_alarm_every: float, seed: int, progress: bool | None
    ) -> "Detector":
        rows, batch = reference.rows, reference.batch
        order = shuffled_order(rows, seed, batch)
        # The spare rows choose the common categories and the joint features, which would fit their
        # own rows too well.
        needs_none = len(rows.columns) == 1 and rows.columns[0].is_numeric
        count = 0 if needs_none else min(_MOST_SPARE_ROWS, len(order) // 4)
        with blas.one_thread():
            spare = rows.take(order[:count])
            margins = Margins.of(rows, most=_MOST_DIRECTIONS, spare=spare)
            whitened = Whitened.of(margins, spare, _LANDMARKS) if count else None
            views = Views((), margins, None, rows.missing, whitened)
            used = order[: count + _MOST_CELLS // max(views.whole.width, 1)]
            baseline, units, expectation = _ordinary(reference, views, used, count)
            decays, nothing = decays_for(false_alarm_every), np.empty(0)
            like, ones = without_rows(rows, margins), np.ones(len(views))
            detector = cls(
                like,
                views,
                baseline,
                ones,
                decays,
                nothing,
                nothing,
                FaintCells.of(rows),
                expectation,
            )
            detector = replace(detector, redundancy=detector.redundancy_among(units))
            sizes, thresholds = simulate_thresholds(
                units,
                baseline,
                detector.evidence,
                false_alarm_every,
                seed,
                progress,
            )
        return replace(detector, sizes=sizes, thresholds=thresholds)

    @cached_property
    def prior(self) -> Prior:
        """Its views are in the order of `views.whole`, which is that of the columns."""
        whole = self.views.whole
        prior = Prior.of(whole.directions, whole.variances, whole.width, _SIGNALS)
        scaling = scipy.sparse.diags_array(np.tile(1 / self.redundancy, len(_SIGNALS)))
        scaled = Prior(
            (scaling @ prior.slopes).tocsr(), prior.intercepts / self.redundancy[:, None]
        )
        return scaled.astype(np.float32)

    @cached_property
    def weights(self) -> np.ndarray:
        """Of the prior's views."""
        return self.views.weights(_OF_KINDS)[self.views.whole.views]

    @cached_property
    def _term_weights(self) -> np.ndarray:
        return np.tile(self.weights / len(_SIGNALS), len(_SIGNALS))

    def redundancy_among(self, units: np.ndarray) -> np.ndarray:
        """How many times over each view counts one ordinary deviation.

        A view's features are uncorrelated from row to row, but a whole day's need not be. This is
        the variance of its statistic among the `units`, over what independent features would give.
        """
        found, slopes = np.ones(len(self.views)), self.prior.slopes
        for view, own in enumerate(self.views.whole.directions):
            weights, values = slopes[[view]].toarray()[0, own], units[:_MOST_ROWS_IN_SERIES, own]
            values = values / np.maximum(np.linalg.norm(values, axis=0), 1e-300)
            squares = (values.T @ values) ** 2
            np.fill_diagonal(squares, 0)
            found[view] += weights @ squares @ weights / (weights @ weights or 1)
        return found

    def terms(self, window: Window) -> np.ndarray:
        """The log Bayes factors of some windows, (signals, views, windows)."""
        squares = window.squared_scores(self.baseline)
        return self.prior.by_signal(squares.reshape(-1, squares.shape[-1]).T)

    def averaged(self, terms: np.ndarray) -> np.ndarray:
        return log_average(terms.reshape(-1, terms.shape[-1]), self._term_weights)

    def evidence(self, window: Window) -> np.ndarray:
        """Each window's log Bayes factor, in one row."""
        return self.averaged(self.terms(window))

    def drift_direction(self, total: np.ndarray, terms: np.ndarray) -> np.ndarray:
        """The posterior mean of the drift, up to a factor, from one window's mean and terms."""
        return (evidence_shares(terms.ravel(), self._term_weights) @ self.prior.slopes) * total

    def threshold(self, size: int) -> float:
        return float(np.interp(np.log(size), np.log(self.sizes), self.thresholds))

    def deviation(self, rows: Sample, context: np.ndarray) -> np.ndarray:
        """How far the batch's mean features are from what is expected, (features,)."""
        total = np.sum([part.sum(axis=0) for part in self._standardised(rows, context)], axis=0)
        return self.baseline.lightened(total / len(rows), len(rows))

    def witness(self, rows: Sample, context: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """How far each row lies along a drift, in a reference row's deviations."""
        unit = direction / (np.linalg.norm(direction) or 1)
        return np.concatenate([part @ unit for part in self._standardised(rows, context)])

    def _standardised(self, rows: Sample, context: np.ndarray) -> Iterator[np.ndarray]:
        rows = rows if self.faint is None else self.faint.restored(rows)
        for some in chunks(len(rows), 4 * _LANDMARKS):
            features = self.views.whole.features(rows.take(some))
            if self.expectation is not None:
                features -= self.expectation(context[some])
            yield self.baseline.standardised(features)

    def by_column(self, terms: np.ndarray) -> np.ndarray:
        """Each column's log Bayes factor over some windows, and last that of all together."""
        starts, log_counts = self._views_of_each_column
        by_view = log_average(terms.swapaxes(1, 2).reshape(-1, terms.shape[1]))
        return np.logaddexp.reduceat(by_view, starts) - log_counts

    @cached_property
    def _views_of_each_column(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each column's views start, and the logarithm of how many there are."""
        columns = np.array([self.views.each[view].column for view in self.views.whole.views])
        starts = np.flatnonzero(np.diff(columns, prepend=-2))
        return starts, np.log(np.diff(starts, append=len(columns)))


def _ordinary(
    reference: Reference, views: Views, used: np.ndarray, spare: int
) -> tuple[Baseline, np.ndarray, Expectation | None]:
    """The baseline, the deviations of the reference's rows or batches, and what is expected.

    Only the `used` rows are read, and the first `spare` of those give no mean or variance.
    """
    rows, whole, table = reference.rows, views.whole, views.margins.table

    def features_of(index: np.ndarray) -> np.ndarray:
        parts = (rows.take(index[some]) for some in chunks(len(index), 4 * _LANDMARKS))
        return np.vstack([whole.features(part) for part in parts])

    def batch_means() -> np.ndarray:
        return summing(place) @ features / np.bincount(place)[:, None]

    features, periods, expectation = features_of(used), list(reference.periods), None
    place = numbered(used if reference.batch is None else reference.batch[used])
    if reference.batch is not None:
        times = np.bincount(place, reference.times[used]) / np.bincount(place)
        clock = reference.clock
        periods = sorted(
            {
                *periods,
                *seasons_of(batch_means(), times, clock.step, are_dates=clock.kind == "date"),
            }
        )
    if periods or reference.given is not None:
        given = None if reference.given is None else reference.given.take(used)
        expectation, features = Expectation.fit(
            features, place, reference.times[used], given, periods, reference.clock.step
        )
    extremes = np.full((2, whole.width), np.nan)
    extremes[:, : table.shape[1]] = table.min(axis=0), table.max(axis=0)
    if reference.batch is not None:
        baseline, units = of_batches(features[spare:], extremes, numbered(place[spare:]))
        return baseline.persisting(batch_means()), units, expectation
    baseline, units = of_independent_rows(features[spare:], extremes)
    if reference.is_in_time_order:
        latest = np.arange(len(rows))[-_MOST_ROWS_IN_SERIES:]
        series = features_of(latest)
        if expectation is not None:
            series -= expectation(reference.context[latest])
        baseline = baseline.persisting(series)
        if baseline.is_persistent:
            units = baseline.standardised(series)
    return baseline, units, expectation
