"""All that a monitor learns from its reference, and what it makes of one batch."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeskme.compute import blas
from bayeskme.data.faint import FaintCells
from bayeskme.data.record import Record
from bayeskme.data.sample import Sample
from bayeskme.data.splits import shuffled_order
from bayeskme.errors import InputError
from bayeskme.monitoring.baseline import Baseline, of_batches, of_independent_rows
from bayeskme.monitoring.evidence import SIGNALS, Prior, redundancy_of
from bayeskme.monitoring.features import ALL_COLUMNS, RowFeatures
from bayeskme.monitoring.threshold import decays_for, simulate_thresholds

FEWEST_ROWS = 40
FEWEST_BATCHES = 3
_SPARE_SHARE = 0.25
_MOST_SPARE_ROWS = 500
_MOST_CELLS = 2 * 10**7  # rows times features
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False, repr=False)
class Detector(Record):
    """`like` has the reference's columns, and none of its rows.

    `thresholds` are for batches of `sizes` rows, and `decays` are the memories' factors.
    `faint` has the reference's columns that a batch in a narrower type would lose, if any.
    """

    like: Sample
    features: RowFeatures
    baseline: Baseline
    redundancy: np.ndarray
    decays: np.ndarray
    sizes: np.ndarray
    thresholds: np.ndarray
    faint: FaintCells | None = None

    @classmethod
    def fit(
        cls,
        reference: Sample,
        batch: np.ndarray | None,
        false_alarm_every: float,
        seed: int,
        progress: bool | None,
    ) -> "Detector":
        order = shuffled_order(reference, seed, batch)
        spare = min(_MOST_SPARE_ROWS, int(_SPARE_SHARE * len(order)))
        if len(reference.columns) == 1:
            spare = 0
        with blas.one_thread():
            features = RowFeatures.fit(reference, order[:spare])
            rest = order[spare:][: _MOST_CELLS // features.extremes.shape[1]]
            values = features(reference.values[rest])
            if batch is None:
                baseline, units = of_independent_rows(values, features.extremes)
            else:
                _check_batches(batch[rest])
                baseline, units = of_batches(values, features.extremes, batch[rest])
            redundancy = np.array([redundancy_of(view, units) for view in features.views])
            prior = Prior.of(features.views, redundancy)
            found = simulate_thresholds(units, baseline, prior, false_alarm_every, seed, progress)
        like, faint = reference.take(slice(0)), FaintCells.of(reference)
        return cls(
            like, features, baseline, redundancy, decays_for(false_alarm_every), *found, faint
        )

    @cached_property
    def prior(self) -> Prior:
        return Prior.of(self.features.views, self.redundancy)

    def threshold(self, size: int) -> float:
        return float(np.interp(np.log(size), np.log(self.sizes), self.thresholds))

    def deviation(self, rows: Sample) -> np.ndarray:
        """How far the batch's mean features are from the reference's, (features,)."""
        total = np.sum([part.sum(axis=0) for part in self._standardised(rows)], axis=0)
        return self.baseline.lightened(total / len(rows), len(rows))

    def witness(self, rows: Sample, direction: np.ndarray) -> np.ndarray:
        """How far each row lies along a drift, in a reference row's deviations."""
        unit = direction / (np.linalg.norm(direction) or 1)
        return np.concatenate([part @ unit for part in self._standardised(rows)])

    def _standardised(self, rows: Sample) -> Iterator[np.ndarray]:
        rows = rows if self.faint is None else self.faint.restored(rows)
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            values = rows.values[first : first + _ROWS_AT_ONCE]
            yield self.baseline.standardised(self.features(values))

    def by_column(self, log_factors: np.ndarray) -> np.ndarray:
        """From the views' log Bayes factors to each column's, and last that of all together."""
        starts, log_counts = self._terms_of_each_column
        return np.logaddexp.reduceat(log_factors, starts) - log_counts

    @cached_property
    def _terms_of_each_column(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each column's terms start, and the logarithm of how many there are."""
        columns = np.repeat([view.column for view in self.features.views], len(SIGNALS))
        starts = np.flatnonzero(np.diff(columns, prepend=ALL_COLUMNS - 1))
        return starts, np.log(np.diff(starts, append=len(columns)))


def _check_batches(batch: np.ndarray) -> None:
    count = len(np.unique(batch))
    if count < FEWEST_BATCHES:
        raise InputError(
            f"by puts the reference into {count} batch(es), but it takes {FEWEST_BATCHES} to learn "
            "how batches vary. Use shorter periods, a longer reference, or leave by out."
        )
    if len(batch) < 2 * count:
        raise InputError(
            "by gives most rows a batch of their own, so there is nothing to learn of batches. "
            "Label days or weeks, as in frame['time'].dt.date, or leave by out."
        )
