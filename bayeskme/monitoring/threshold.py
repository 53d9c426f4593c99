"""The evidence at which to raise an alarm, found by simulating streams that have not drifted.

Each simulated stream redraws the reference's own rows or batches. It also gets its own error in the
centre and in the scales, as large as the reference's size makes likely. Where the reference
persists, so do the streams, as in the sieve bootstrap of Bühlmann (1997).
"""

import math
from collections.abc import Callable

import numpy as np

from bayeskme.evidence.mixture import log_average
from bayeskme.monitoring.baseline import Baseline, Window, variance_factor
from bayeskme.report.progress import progress_bar

_SIMULATED_UPDATES = 60_000
_MOST_REFERENCES, _STREAMS_OF_A_REFERENCE = 600, 4
_LONGEST_STREAM = 300
_FEWEST_ALARMS = 40  # With fewer, a rate is too noisy, and it is extrapolated.
_MOST_UNITS = 4096
_RUNS, _FEWEST_IN_ORDER = 12, 48  # in the length of the reference
_DOUBLINGS_BETWEEN_SIZES = 3
_CELLS_AT_ONCE = 2**16  # So that a step's arrays stay in the cache.
# A threshold is itself an estimate, and users asked for false alarms no more often than this.
# A reference that persists holds fewer independent events, so its estimate is rougher.
_MARGIN, _MARGIN_IF_PERSISTENT = 1.4, 1.9


def decays_for(false_alarm_every: float) -> np.ndarray:
    """For memories of 1, 3, 9, … updates, up to half the time between false alarms: (memories,)."""
    memories = 3.0 ** np.arange(6)
    return 1 - 1 / memories[memories <= max(3, false_alarm_every / 2)]


def simulate_thresholds(
    units: np.ndarray,
    baseline: Baseline,
    evidence_of: Callable[[Window], np.ndarray],
    false_alarm_every: float,
    seed: int,
    progress: bool | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Some batch sizes, and the threshold for each. `units` are rows' or batches' deviations."""
    rng = np.random.default_rng(seed)
    units = units[-_MOST_UNITS:]
    errors = _reference_errors(units, baseline, _MOST_REFERENCES, rng)
    draw_pools = _pools_of_batches if baseline.batches else _pools_of_rows
    pools = draw_pools(units, baseline, rng)
    decays = decays_for(false_alarm_every)
    wanted = false_alarm_every * (_MARGIN_IF_PERSISTENT if baseline.is_persistent else _MARGIN)
    thresholds = []
    with progress_bar(len(pools), "Calibrating the monitor", progress) as bar:
        for size, pool in pools.items():
            # Once a stream has outgrown its reference, that one's error is all there is to see.
            outgrown = 8 + 4 * baseline.rows / size
            length = math.ceil(min(_LONGEST_STREAM, false_alarm_every / 2, outgrown))
            references = _SIMULATED_UPDATES // (length * _STREAMS_OF_A_REFERENCE)
            own = errors[:, :references].repeat(_STREAMS_OF_A_REFERENCE, axis=1)
            picks = rng.integers(len(pool), size=(1 + length, own.shape[1]))
            if _is_in_order(baseline, size, len(units)):
                step = 1 if baseline.batches else size
                pool, picks = _in_runs(pool, picks, step, len(units), baseline.link(size))
            evidence = _evidence(pool, size, picks, own, baseline, evidence_of, decays)
            thresholds.append(_threshold(evidence, wanted))
            bar.update()
    return np.array(list(pools)), np.array(thresholds)


def _is_in_order(baseline: Baseline, size: int, units: int) -> bool:
    """Whether batches of this size are drawn as the reference has them, one after another."""
    return baseline.is_persistent and bool(baseline.batches or units >= _FEWEST_IN_ORDER * size)


def _in_runs(
    pool: np.ndarray, picks: np.ndarray, step: int, units: int, link: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What the autoregression leaves of a pool in time order, and picks that follow each other.

    The runs keep whatever persistence it has missed (Davison and Hinkley 1997, section 8.2).
    """
    rest = (pool - link * np.roll(pool, step, axis=0)) / np.sqrt(1 - link**2)
    steps = np.arange(len(picks))[:, None]
    since = steps % max(1, units // (step * _RUNS))
    return rest, (picks[(steps - since)[:, 0]] + step * since) % len(pool)


def _reference_errors(
    units: np.ndarray, baseline: Baseline, streams: int, rng: np.random.Generator
) -> np.ndarray:
    """For each stream an error of the centre and a factor on the scale, (2, streams, features).

    Normal multiples of the units give errors with the features' own correlations.
    """
    multipliers = rng.normal(size=(streams, len(units))) / np.sqrt(len(units))
    squares = units**2
    typical = np.maximum(squares.mean(axis=0), 1)
    shift = multipliers @ (units / np.sqrt(typical)) * np.sqrt(baseline.centre_variance)
    relative = multipliers @ (squares - squares.mean(axis=0)) / typical
    count = baseline.batches or baseline.rows
    stretch = np.exp(relative / 2 * np.sqrt(variance_factor(baseline.correlation, count) / count))
    # The error of a correlation scales long sums, and is much the same for features that persist.
    error = (baseline.correlation > 0) / np.sqrt(count * (1 - baseline.correlation**2))
    stretch *= np.exp(rng.normal(size=(streams, 1)) * error)
    return np.array([shift, stretch], dtype=np.float32)


def _pools_of_batches(
    units: np.ndarray, baseline: Baseline, rng: np.random.Generator
) -> dict[int, np.ndarray]:
    """The units are in their own deviations, so the typical size stands for all.

    Some batch to come will be stranger than any so far, so each is redrawn larger or smaller.
    """
    size = max(1, baseline.rows // baseline.batches)
    pool = np.tile(units, (_MOST_UNITS // len(units), 1))
    spread = 1 / np.sqrt(baseline.batches)
    factors = rng.lognormal(-(spread**2) / 2, spread, size=(len(pool), 1))
    return {size: pool * factors * np.sqrt(baseline.variance(size))}


def _pools_of_rows(
    units: np.ndarray, baseline: Baseline, rng: np.random.Generator
) -> dict[int, np.ndarray]:
    """Means of batches of 1, 8, 64, … rows. Beyond the reference's size, little changes."""
    pool = np.tile(units - units.mean(axis=0), (_MOST_UNITS // len(units), 1))
    size, pools = 1, {1: pool}
    while size < 2 * baseline.rows:
        for _ in range(_DOUBLINGS_BETWEEN_SIZES):
            is_in_order = _is_in_order(baseline, 2 * size, len(units))
            later = np.roll(pool, -size, axis=0) if is_in_order else rng.permutation(pool)
            pool = (pool + later) / 2
            if not is_in_order:
                pool *= np.sqrt(2 * baseline.variance(2 * size) / baseline.variance(size))
            size *= 2
        pools[size] = pool
    return pools


def _evidence(
    pool: np.ndarray,
    size: int,
    picks: np.ndarray,
    errors: np.ndarray,
    baseline: Baseline,
    evidence_of: Callable[[Window], np.ndarray],
    decays: np.ndarray,
) -> np.ndarray:
    """The monitor's evidence after each update of each stream, in the shape of `picks[1:]`."""
    pool, link = pool.astype(np.float32), baseline.link(size).astype(np.float32)
    features = pool.shape[1]
    decay = decays.astype(np.float32)[:, None, None]
    evidence, fresh = np.empty(picks[1:].shape), np.sqrt(1 - link**2)
    at_once = max(8, _CELLS_AT_ONCE // (features * len(decays)))
    for first in range(0, picks.shape[1], at_once):
        streams = slice(first, first + at_once)
        shift, stretch = errors[:, streams]
        window, level = Window.empty(np.float32), pool[picks[0, streams]]
        for step, picked in enumerate(picks[1:, streams]):
            level = link * level + fresh * pool[picked] if baseline.is_persistent else pool[picked]
            deviation = baseline.lightened((level + shift) * stretch, size)
            window = window.followed_by(
                deviation.astype(np.float32, copy=False), size, baseline, decay
            )
            evidence[step, streams] = log_average(evidence_of(window).reshape(len(decays), -1))
    return evidence


def _threshold(evidence: np.ndarray, wanted: float) -> float:
    """The level at which there are `wanted` updates for each alarm, over all the references.

    A reference that is off by chance alarms again soon after every reset. So each one's rate is
    found from its own streams, and the rates are averaged.
    """
    highest_yet = np.maximum.accumulate(evidence, axis=0)
    peaks = np.sort(highest_yet[-1])[::-1]
    levels = peaks[np.geomspace(_FEWEST_ALARMS, len(peaks), 24).astype(int) - 1]
    quiet = np.array([np.sum(highest_yet < level, axis=0) for level in levels])
    quiet = quiet.reshape(len(levels), -1, _STREAMS_OF_A_REFERENCE)
    alarms = np.sum(quiet < len(evidence), axis=2)
    log_times = -np.log(np.mean(alarms / (quiet.sum(axis=2) + alarms), axis=1))
    if np.log(wanted) <= log_times[0]:
        return float(np.interp(np.log(wanted), log_times[::-1], levels[::-1]))
    # In an exponential tail the peaks' mean excess is the rise for each factor of e in time. For a
    # true Bayes factor it is one, and few reference batches can make it seem less.
    rise = max(1.0, np.mean(peaks[: _FEWEST_ALARMS - 1] - levels[0]))
    return float(levels[0] + rise * (np.log(wanted) - log_times[0]))
