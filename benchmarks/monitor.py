"""The drift monitor: python benchmarks/monitor.py [false_alarms] [days] [ordered] [release] [delay]

`delay` needs the peer: pip install alibi-detect torch. alibi-detect asks for NumPy 1, but its
online MMD detector runs under NumPy 2, so upgrade NumPy and numba afterwards.
"""

import time

import numpy as np
import pandas as pd
import parts
import peers
import streams

import bayeskme as bk

REFERENCE_ROWS = 500
EVERY = 200
PEER_WINDOWS = (20, 50)
QUIET_UPDATES = 25  # before the drift begins
LONGEST_DELAY = 150


def count_alarms(monitor, batches):
    alarms = 0
    for batch in batches:
        monitor = monitor.update(batch)
        if monitor.alarm:
            alarms, monitor = alarms + 1, monitor.reset()
    return alarms


def time_between(alarms, updates_each, asked):
    """The ratio to what was asked. Its error is over references, which differ."""
    ratio, error = parts.ratio_with_error(np.full(len(alarms), updates_each / asked), alarms)
    return {"time between alarms over that asked": ratio, "se": error, "alarms": sum(alarms)}


def false_alarms(repeats=10, seed=0):
    """Updates watched over false alarms, with a new reference for each repeat."""
    rng, found = np.random.default_rng(seed), []
    for name, stream in streams.steady_streams().items():
        for size, asked in [(1, 100), (30, 40)]:
            updates, alarms = 5 * asked, []
            for _ in range(repeats):
                reference = stream(rng, REFERENCE_ROWS)
                monitor = bk.Monitor(reference, false_alarm_every=asked, missing="keep")
                alarms.append(count_alarms(monitor, (stream(rng, size) for _ in range(updates))))
            keys = {"stream": name, "rows in a batch": size, "asked": asked}
            found.append(keys | time_between(alarms, updates, asked))
    return pd.DataFrame(found)


def days(repeats=10, seed=0):
    """Real days dealt at random to the reference and the stream, with `by=`."""
    rng, found = np.random.default_rng(seed), []
    for name, table in streams.tables_of_days().items():
        each_day = [rows for _, rows in table.groupby("day")]
        for reference_days, asked in [(30, 20), (30, 100), (180, 20), (180, 100)]:
            alarms, updates = [], min(300, len(each_day) - reference_days)
            for _ in range(repeats):
                dealt = [each_day[place] for place in rng.permutation(len(each_day))]
                reference = pd.concat(dealt[:reference_days])
                monitor = bk.Monitor(reference, by="day", false_alarm_every=asked, missing="keep")
                alarms.append(count_alarms(monitor, dealt[-updates:]))
            keys = {"table": name, "reference batches": reference_days, "asked": asked}
            found.append(keys | time_between(alarms, updates, asked))
    return pd.DataFrame(found)


def alarms_in_order(name, repeats, seed):
    """For each reference, or nothing if the monitor refuses it."""
    (draw, asked), alarms = streams.ORDERED[name], []
    for repeat in range(repeats):
        reference, batches, options = draw(np.random.default_rng([seed, repeat]), 3 * asked)
        try:
            monitor = bk.Monitor(reference, false_alarm_every=asked, missing="keep", **options)
        except bk.InputError:
            return []
        alarms.append(count_alarms(monitor, batches))
    return alarms


def ordered(repeats=40, seed=0):
    """Streams in their own order: many levels, autocorrelation and seasons."""
    found = []
    for name, (_, asked) in streams.ORDERED.items():
        row = {"stream": name, "asked": asked}
        row |= time_between(alarms_in_order(name, repeats, seed), 3 * asked, asked)
        old = peers.released("0.2", "monitor.alarms_in_order", name, repeats, seed)
        found.append(row | {"version 0.2": 3 / np.mean(old) if old else np.nan})
    return pd.DataFrame(found)


def own_delays(repeats, seed):
    """At the monitor's own threshold, with a new reference for every ten streams."""
    delays = {}
    for number, (name, (before, after)) in enumerate(streams.drifts().items()):
        rng, found = np.random.default_rng([seed, number]), []
        for _ in range(-(-repeats // 10)):
            reference, _, drifting = draw_streams(before, after, rng, 10)
            margins = ours(reference)
            for rows in drifting:
                alarms = (step for step, margin in enumerate(margins(rows), start=1) if margin > 0)
                found.append(next(alarms, len(rows)) - QUIET_UPDATES)
        delays[name] = np.mean([each for each in found if each > 0])
    return delays


def release(repeats=60, seed=0):
    """Rows until the alarm on independent rows, beside version 0.2 on the same streams."""
    old = peers.released("0.2", "monitor.own_delays", repeats, seed)
    table = pd.DataFrame({"our delay": own_delays(repeats, seed), "version 0.2": old})
    table.loc["mean"] = table.mean()
    table["ratio"] = table["our delay"] / table["version 0.2"]
    return table.rename_axis("drift").reset_index()


def ours(reference):
    """A function from a stream's rows to how far the statistic is above its threshold at each."""
    fitted = bk.Monitor(reference, false_alarm_every=EVERY)

    def margins(rows):
        monitor = fitted
        for row in rows:
            monitor = monitor.update(row)
            yield monitor.recent_updates[-1].evidence - monitor.recent_updates[-1].threshold

    return margins


def theirs(reference, window):
    import torch
    from alibi_detect.cd import MMDDriftOnline

    # Their kernel has one bandwidth, so the columns are standardised first.
    centre, spread = reference.mean(axis=0), reference.std(axis=0)

    def scaled(rows):
        return ((rows - centre) / np.where(spread > 0, spread, 1)).astype(np.float32)

    torch.manual_seed(0)
    options = {"backend": "pytorch", "device": "cpu", "verbose": False}
    detector = MMDDriftOnline(scaled(reference), EVERY, window, **options)

    def margins(rows):
        detector.reset_state()
        for row in scaled(rows):
            found = detector.predict(row)["data"]
            yield found["test_stat"] - found["threshold"]

    return margins


def mean_delay(margins, steady, drifting):
    """With the threshold moved until false alarms on the steady streams come as often as asked."""
    start = time.process_time()
    highest_yet = np.maximum.accumulate([list(margins(rows)) for rows in steady], axis=1)
    seconds = (time.process_time() - start) / highest_yet.size
    peaks = np.sort(highest_yet[:, -1])[::-1]
    times = [(highest_yet < peak).sum() / count + 1 for count, peak in enumerate(peaks, start=1)]
    level = np.interp(EVERY, times[::-1], peaks[::-1])
    delays = []
    for rows in drifting:
        alarms = (step for step, margin in enumerate(margins(rows), start=1) if margin > level)
        delays.append(next(alarms, len(rows)) - QUIET_UPDATES)
    return np.mean([each for each in delays if each > 0]), seconds


def draw_streams(before, after, rng, repeats):
    steady = [before(rng, EVERY) for _ in range(repeats)]
    drifting = [
        np.vstack([before(rng, QUIET_UPDATES), after(rng, LONGEST_DELAY)]) for _ in range(repeats)
    ]
    return before(rng, REFERENCE_ROWS), steady, drifting


def delay(repeats=40, seed=0):
    """Rows until the alarm, against MMDDriftOnline at the better of two windows."""
    found = []
    for number, (name, pair) in enumerate(streams.drifts().items()):
        reference, *rows = draw_streams(*pair, np.random.default_rng([seed, number]), repeats)
        our_delay, our_seconds = mean_delay(ours(reference), *rows)
        peer = [mean_delay(theirs(reference, window), *rows) for window in PEER_WINDOWS]
        their_delay, their_seconds = np.min(peer, axis=0)
        found.append(
            {
                "drift": name,
                "our delay": our_delay,
                "their delay": their_delay,
                "our time for an update over theirs": our_seconds / their_seconds,
            }
        )
    table = pd.DataFrame(found)
    table.loc[len(table)] = ["mean", *table.iloc[:, 1:].mean()]
    table.insert(3, "ratio", table["our delay"] / table["their delay"])
    return table


if __name__ == "__main__":
    parts.main("monitor", [false_alarms, days, ordered, release, delay])
