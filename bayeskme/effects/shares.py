"""The share of each sample's rows in each range or category of one column."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from bayeskme.data.sample import Column, Sample
from bayeskme.effects.measures import Difference
from bayeskme.embedding.uncertainty import wilson

_MOST_VALUES = 16  # Up to this many distinct values each get their own bar.
_RANGES = 12
_ROUND_STEPS = np.array([1, 2, 5, 10])
_OUTER_SHARE = 0.02  # The rows beyond these quantiles join the first and last ranges.
_MOST_IN_ONE_RANGE = 0.4


class Shares(NamedTuple):
    """For each bar, its label, both samples' shares, and the half-width for their difference."""

    labels: list[str]
    x: np.ndarray
    y: np.ndarray
    half_width: np.ndarray


def column_shares(measure: Difference, rows: Sample, j: int, prob: float) -> Shares:
    """Weighted as the effect is, with Student intervals from the same folds."""
    bar, labels = bars_of(rows, j)
    sampling, noisy = measure.sampling, measure.noisy()
    x, y = (np.bincount(bar, sampling.shares * (sampling.side == s), len(labels)) for s in (0, 1))
    in_frame = np.zeros((len(noisy.directions), len(labels)))
    np.add.at(in_frame, (noisy.group, bar), noisy.loading)
    error = np.linalg.norm(noisy.directions[:, 1:].T @ in_frame, axis=0)
    half_width = stdtrit(max(noisy.units - 1, 1), (1 + prob) / 2) * error
    # A range with no rows shows no noise, yet either sample's share could be as high as this.
    unseen = wilson(np.zeros(1), noisy.units, prob)[1]
    return Shares(labels, x, y, np.maximum(half_width, unseen))


def bars_of(rows: Sample, j: int) -> tuple[np.ndarray, list[str]]:
    """Each row's range or category in one column, and their labels."""
    column, values, is_gap = rows.columns[j], rows.values[:, j], rows.gaps[:, j]
    is_ranged = column.is_numeric and len(np.unique(values[~is_gap])) > _MOST_VALUES
    present, labels = (_ranges if is_ranged else _levels)(column, values[~is_gap])
    bar = np.full(len(values), len(labels))
    bar[~is_gap] = present
    labels += ["missing"] * bool(is_gap.any())
    return bar, labels


def _levels(column: Column, values: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """A bar for each of the commonest values, in their own order, and one for all the others."""
    distinct, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    shown = np.sort(np.argsort(-counts, kind="stable")[:_MOST_VALUES])
    labels = _in_words(column, distinct[shown])
    if not column.is_numeric:
        order = np.lexsort((labels, [column.place_of(code) for code in distinct[shown]]))
        shown, labels = shown[order], [labels[number] for number in order]
    bar = np.full(len(distinct), len(shown))
    bar[shown] = np.arange(len(shown))
    others = len(distinct) - len(shown)
    return bar[level], labels + [f"{others} others"] * (others > 0)


def _ranges(column: Column, values: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Ranges of one round width, or if most rows would share one, of about equally many rows."""
    distinct, counts = np.unique(values, return_counts=True)
    # No range can split a value, so a very common one must not claim several.
    evened = np.repeat(distinct, np.minimum(counts, np.sort(counts)[-_RANGES // 2]))
    low, high = np.quantile(evened, [_OUTER_SHARE, 1 - _OUTER_SHARE], method="nearest")
    width = (high - low) / _RANGES
    steps = 10 ** np.floor(np.log10(width)) * _ROUND_STEPS
    step = steps[np.argmin(np.abs(np.log(steps / width)))]
    edges = step * np.arange(np.floor(low / step) + 1, np.ceil(high / step))
    if np.bincount(np.digitize(evened, edges)).max() > _MOST_IN_ONE_RANGE * len(evened):
        quantiles = np.unique(
            np.quantile(evened, np.arange(1, _RANGES) / _RANGES, method="nearest")
        )
        rounded = np.unique([float(f"{edge:.2g}") for edge in quantiles])
        edges = rounded if len(rounded) == len(quantiles) else quantiles
    # A range leaves out its upper edge, so that of whole numbers names its last one instead.
    is_whole = column.kind == "number" and not (distinct % 1).any()
    edges = np.unique(np.ceil(edges)) if is_whole else edges
    words = _in_words(column, np.append(edges, edges[1:] - is_whole))
    ends, lasts = words[: len(edges)], words[len(edges) :]
    between = [a if a == b else f"{a} to {b}" for a, b in zip(ends, lasts, strict=False)]
    return np.digitize(values, edges), [f"under {ends[0]}", *between, f"{ends[-1]} or more"]


def _in_words(column: Column, values: np.ndarray) -> list[str]:
    """The shortest usual form that keeps distinct values apart."""
    cells = column.decode(values)
    if column.kind == "number":
        forms = ([f"{cell:,.{digits}g}" for cell in cells] for digits in (6, 10, 17))
    elif column.kind == "date":
        styles = ("%Y-%m-%d", "%m-%d %H:%M", "%H:%M:%S", "%H:%M:%S.%f")
        forms = (list(pd.DatetimeIndex(cells).strftime(style)) for style in styles)
    elif column.kind == "duration":
        forms = (list(map(str, pd.to_timedelta(cells).round(unit))) for unit in ("s", "us"))
    else:
        return [str(cell) for cell in cells]
    return max(forms, key=lambda form: len(set(form)))
