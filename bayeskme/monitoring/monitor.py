"""`bk.Monitor`."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayeskme.data.options import Seed, as_float, as_seed, check_count
from bayeskme.data.reading import Missing
from bayeskme.errors import InputError
from bayeskme.evidence.mixture import log_average
from bayeskme.monitoring import diagnosis
from bayeskme.monitoring.baseline import Window
from bayeskme.monitoring.detector import Detector
from bayeskme.monitoring.diagnosis import Update
from bayeskme.monitoring.stream import Batch, Clock, Layout, RecentRows, Reference
from bayeskme.report import monitor_plots
from bayeskme.storage.archive import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ALL_TOGETHER = "(all together)"


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Monitor(Result):
    """Watch a stream of rows, and raise an alarm when it has drifted from a reference.

    Each update adds its batch's mean kernel features to running sums with memories of 1, 3, 9, …
    updates. With z a sum in its own deviations and s its prior signal-to-noise ratio, the evidence
    is the log of the mean, over memories, columns and joint views, of the Bayes factor

        BF = Π (1 + s)^(−½) exp(½ z² s/(1 + s)).

    The threshold comes from simulating streams of the reference's own rows or batches. A monitor
    is immutable, and its memory does not grow with the stream.

    Parameters
    ----------
    reference : array or data frame
        At least 40 rows from a time when all was well. Several hundred are better. Pass
        them in the order in which they came.
    false_alarm_every : float
        The mean number of updates until a false alarm, from the start or from `reset`.
    by : column name or labels, optional
        The reference's own batches, such as its days. The monitor then learns how much batches
        ordinarily vary, and alarms only beyond that. Each update should be one such batch. It also
        learns how they persist from one to the next, and their seasons.
    given : names of columns, or rows, optional
        What is expected to vary, such as the weekday or the mix of shops. These columns are not
        watched, and only a drift beyond what they explain raises an alarm. If `by` has dates,
        "hour", "weekday" and "month" need not be columns.
    missing : {"raise", "keep"}
        With "keep", a change in how often a column has gaps is a drift like any other.
    history_length : int
        How many of the latest updates are kept for `history`, `plot` and `change_began`.
    seed : int, NumPy generator or JAX key
    progress : bool, optional
        Whether to show a bar while the threshold is simulated.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> monitor = bk.Monitor(rng.normal(size=(200, 2)), false_alarm_every=50)
    >>> monitor = monitor.update(rng.normal(size=(30, 2)) + [0, 2])
    >>> monitor.alarm, monitor.by_column().index.tolist()
    (True, [1, 0])
    """

    false_alarm_every: float
    layout: Layout
    clock: Clock
    history_length: int
    detector: Detector
    window: Window
    recent_updates: tuple[Update, ...]
    recent_rows: RecentRows
    updates: int
    last_reset: int

    def __init__(
        self,
        reference: Any,
        *,
        false_alarm_every: float = 200,
        by: Any = None,
        given: Any = None,
        missing: Missing = "raise",
        history_length: int = 400,
        seed: Seed = 0,
        progress: bool | None = None,
    ) -> None:
        if not 2 <= as_float(false_alarm_every) < np.inf:
            raise InputError(
                f"false_alarm_every is {false_alarm_every!r}. Pass the mean number of updates "
                "between false alarms, which is at least 2: 200 is a rate of 0.005."
            )
        history_length = check_count(history_length, "history_length")
        known, every = Reference.read(reference, by, given, missing), float(false_alarm_every)
        detector = Detector.fit(known, every, as_seed(seed), progress)
        vars(self).update(
            false_alarm_every=every,
            layout=known.layout,
            clock=known.clock,
            history_length=history_length,
            detector=detector,
            window=Window.empty(),
            recent_updates=(),
            recent_rows=RecentRows.none_like(detector.like, known.context.shape[1]),
            updates=0,
            last_reset=0,
        )

    @classmethod
    def restored(cls, state: dict[str, Any], updates: Iterable[tuple[Any, ...]]) -> Self:
        """A monitor in a known state. The constructor would learn a reference instead."""
        return object.__new__(cls)._with(**state, recent_updates=tuple(map(Update._make, updates)))

    def _with(self, **changes: Any) -> Self:
        monitor = object.__new__(type(self))
        vars(monitor).update(self._state() | changes)
        return monitor

    def _state(self) -> dict[str, Any]:
        """The fields, without what was cached from them."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __reduce__(self) -> tuple[Any, ...]:
        state = self._state()
        return self.restored, (state, state.pop("recent_updates"))

    def update(self, batch: Any, *, label: Any = None, given: Any = None) -> Self:
        """Add one row or many.

        Parameters
        ----------
        batch : row, array or data frame
            Rows with the reference's columns. A single row may be a list, a dict or a Series.
        label : optional
            The batch's name in `history`, such as its date. By default it is the batch's first
            value in the column that `by` named, or else the number of the update, from one. A
            date or a number like those of `by` tells the season; with any other label, the batch
            is taken to be the next after the last.
        given : rows, optional
            The batch's rows of what the monitor was `given`, if they are not among its columns.

        Returns
        -------
        Monitor
            The new monitor. This one is unchanged, also if the batch is refused.

        Examples
        --------
        >>> monitor = bk.Monitor(np.sin(np.arange(60)), false_alarm_every=10)
        >>> monitor.update(0.3).update([0.1, -0.7]).history["rows"].tolist()
        [1, 2]
        """
        detector, number = self.detector, self.updates + 1
        read = Batch.read(batch, given, detector.like, self.layout)
        rows, label = read.rows, read.label if label is None else label
        clock = self.clock.after(label)
        context = np.concatenate([np.full((len(rows), 1), clock.last), read.given], axis=1)
        deviation, decays = detector.deviation(rows, context), detector.decays[:, None]
        window = self.window.followed_by(deviation, len(rows), detector.baseline, decays)
        terms = detector.terms(window)
        by_memory = detector.averaged(terms)
        update = Update(
            label=number if label is None else label,
            rows=len(rows),
            evidence=float(log_average(by_memory)),
            threshold=detector.threshold(len(rows)),
            by_column=detector.by_column(terms),
            deviation=deviation,
        )

        def witness() -> np.ndarray:
            best = int(np.argmax(by_memory))
            mean = window.total[best] / window.weight[best]
            return detector.witness(rows, context, detector.drift_direction(mean, terms[..., best]))

        return self._with(
            window=window,
            clock=clock,
            recent_updates=(*self.recent_updates, update)[-self.history_length :],
            recent_rows=self.recent_rows.followed_by(read, context, number, witness),
            updates=number,
        )

    def reset(self) -> Self:
        """Forget the evidence so far, as after dealing with an alarm. The history stays.

        Returns
        -------
        Monitor
            It goes on as a new monitor of the same reference would.

        Examples
        --------
        >>> monitor = bk.Monitor(np.sin(np.arange(60)), false_alarm_every=10).update([2.0] * 20)
        >>> monitor.alarm, monitor.reset().alarm
        (True, False)
        """
        return self._with(window=Window.empty(), last_reset=self.updates)

    @property
    def missing(self) -> Missing:
        """What is done with gaps: "raise" or "keep"."""
        return self.detector.like.missing

    @property
    def alarm(self) -> bool:
        """Whether the evidence is now above the threshold."""
        return self.updates > self.last_reset and self.recent_updates[-1].alarm

    @property
    def change_began(self) -> Any:
        """The label of the update at which the drift most likely began; `None` without an alarm."""
        return self.recent_updates[-self._change.updates].label if self.alarm else None

    @property
    def history(self) -> pd.DataFrame:
        """A row for each of the latest updates, by label.

        The columns are its `rows`, the `evidence` and its `threshold`, whether that was an `alarm`,
        and the `top_column`, whose own evidence was strongest.
        """
        names, updates = self.detector.like.names, self.recent_updates
        columns = {
            "rows": np.array([each.rows for each in updates], dtype=int),
            "evidence": np.array([each.evidence for each in updates]),
            "threshold": np.array([each.threshold for each in updates]),
            "alarm": np.array([each.alarm for each in updates], dtype=bool),
            "top_column": [names[np.argmax(each.by_column[: len(names)])] for each in updates],
        }
        labels = pd.Index([each.label for each in updates], name="update", tupleize_cols=False)
        return pd.DataFrame(columns, index=labels)

    @cached_property
    def _change(self) -> diagnosis.Change:
        since_reset = self.updates - self.last_reset
        if not since_reset:
            raise InputError(
                "The monitor has seen no rows since it was made or reset. Call "
                "monitor = monitor.update(batch) first, and keep the monitor that it returns."
            )
        return diagnosis.likeliest_change(self.detector, self.recent_updates[-since_reset:])

    def by_column(self) -> pd.DataFrame:
        """Which columns drifted, over the updates since the change most likely began.

        Returns
        -------
        pandas.DataFrame
            A row for each column, strongest first, as `MMDTest.by_column` gives. The `evidence` is
            averaged over when the change began, and the p-values are bounds from it.

        Examples
        --------
        >>> table = pd.DataFrame({"a": np.sin(np.arange(80)), "b": np.cos(np.arange(80) ** 2)})
        >>> monitor = bk.Monitor(table, false_alarm_every=10)
        >>> monitor.update(table.assign(b=table.b - 1)).by_column()["change"].head(1).to_dict()
        {'b': 'lower'}
        """
        return diagnosis.by_column(self.detector, self._change, self._changed_rows, self.alarm)

    def top_rows(self, k: int = 10) -> pd.DataFrame:
        """The recent rows that lie furthest along the drift.

        A monitor keeps the latest 1,000 rows, and of a large batch only the 100 that lay furthest.

        Parameters
        ----------
        k : int
            The most rows to give.

        Returns
        -------
        pandas.DataFrame
            The rows under their own index, or their position in their batch, with the label of
            their `update` and their `witness`, the distance along the drift in deviations.

        Examples
        --------
        >>> monitor = bk.Monitor(np.sin(np.arange(60)), false_alarm_every=10)
        >>> monitor.update([0.2, 5.0, 0.6, 0.7]).top_rows(1).index.tolist()
        [1]
        """
        labels = [each.label for each in self.recent_updates[-self._change.updates :]]
        rows = self._changed_rows
        return diagnosis.top_rows(self.detector, self._change, rows, labels, check_count(k, "k"))

    @property
    def _changed_rows(self) -> RecentRows:
        return self.recent_rows.since(self.updates - self._change.updates + 1)

    def plot(self) -> "Figure":
        """One page: the evidence and the alarms over time, and below them each column's evidence.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> monitor = bk.Monitor(np.sin(np.arange(60)), false_alarm_every=10)
        >>> monitor.update([0.2, 0.4]).update([3.0] * 9).plot().savefig("monitor.png")
        """
        if not self.updates:
            raise InputError(
                "The monitor has no updates to draw. Call monitor.update(batch) first."
            )
        by_column = np.array([each.by_column for each in self.recent_updates])
        names = [*self.detector.like.names, _ALL_TOGETHER][: by_column.shape[1]]
        began = len(by_column) - self._change.updates if self.alarm else None
        return monitor_plots.page(self.history, names, by_column, began)

    def _lines(self) -> list[str]:
        baseline = self.detector.baseline
        learnt = f", by how {baseline.batches} reference batches vary" if baseline.batches else ""
        lines = [
            f"Monitor of {len(self.detector.like.columns)} column(s) after {self.updates:,} "
            f"update(s), set for a false alarm every {self.false_alarm_every:g}{learnt}"
        ]
        if allowances := self._allowances():
            lines.append(f"Allowing for {' and '.join(allowances)}")
        if 0 < 2 * baseline.batches < self.false_alarm_every:
            lines.append("So few batches fix that rate only roughly; false alarms may come sooner")
        if self.updates > self.last_reset:
            last = self.recent_updates[-1]
            state = "ALARM" if self.alarm else "No alarm"
            lines.append(f"{state}: evidence {last.evidence:.1f}, threshold {last.threshold:.1f}")
        if self.alarm:
            what = diagnosis.in_words(self.detector, self._change, self._changed_rows)
            began = self.history.index.astype(str)[-self._change.updates]
            lines.append(f"Since update {began}: {what}")
        return lines

    def _allowances(self) -> list[str]:
        expectation, correlation = self.detector.expectation, self.detector.baseline.correlation
        unit, found = " days" * (self.clock.kind == "date"), []
        if expectation is not None:
            found += [f"a season of {period:.4g}{unit}" for period in expectation.periods]
        if self.layout.like is not None:
            found.append(", ".join(map(repr, self.layout.like.names)))
        return found + [f"an autocorrelation of up to {correlation.max():.2f}"] * bool(
            correlation.any()
        )
