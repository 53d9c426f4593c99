"""Plots of one result. They take plain arrays, and never change matplotlib's settings."""

import importlib
from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# These three can be told apart by colour-blind readers.
BLUE, GREY, ORANGE = "#0072B2", "#555555", "#D55E00"
_LONGEST_TICK = 24
_LETTERS_ACROSS = 55  # More tick text than this is drawn at a slant.


def axes(ax: "Axes | None", size: tuple[float, float] = (6.4, 4.0)) -> "Axes":
    """The user's axes, or those of a new figure of this size in inches."""
    if ax is not None:
        return ax
    pyplot = importlib.import_module("matplotlib.pyplot")  # Slow, and it picks a backend.
    return pyplot.subplots(figsize=size, layout="constrained")[1]


def legend(ax: "Axes", artists: dict[Any, Any], **placement: Any) -> None:
    """A legend of labels as typed. Given directly, matplotlib hides `_a` and typesets `$a$`."""
    box = ax.legend(list(artists.values()), ["?"] * len(artists), fontsize="small", **placement)
    for text, label in zip(box.get_texts(), artists, strict=True):
        text.set(text=label, parse_math=False)


def shortened(label: Any) -> str:
    """A label that fits beside an axis. Draw it with `parse_math=False`."""
    text = str(label)
    return text if len(text) <= _LONGEST_TICK else text[: _LONGEST_TICK - 1] + "…"


def bar_ticks(ax: "Axes", ticks: Sequence[str]) -> None:
    """Labels under the bars at 0, 1, …, slanted if they would touch."""
    ticks = [shortened(tick) for tick in ticks]
    is_crowded = len(ticks) * max(map(len, ticks)) > _LETTERS_ACROSS
    ax.set_xticks(np.arange(len(ticks)), ticks, parse_math=False)
    if is_crowded:
        for label in ax.get_xticklabels():
            label.set(rotation=40, ha="right", rotation_mode="anchor")


def embedding(
    ax: "Axes | None",
    positions: Any,
    data: Any,
    label: str,
    note: str,
    *,
    estimate: np.ndarray,
    plain: np.ndarray | None = None,
    interval: tuple[np.ndarray, np.ndarray] | None = None,
    prob: float = 0.9,
) -> "Axes":
    """A curve over marks for `data`; or, if `data` is `None`, one point for each label."""
    ax = axes(ax)
    is_curve = data is not None
    x = positions if is_curve else np.arange(len(positions))
    style: dict[str, Any] = {} if is_curve else {"linestyle": "none", "marker": "o"}
    name = "embedding" if interval is None else "posterior mean"
    (line,) = ax.plot(x, estimate, label=name, **style)
    if interval is not None:
        shade: dict[str, Any] = {"color": line.get_color(), "alpha": 0.25}
        shade["label"] = f"{100 * prob:g}% pointwise interval"
        if is_curve:
            ax.fill_between(x, *interval, linewidth=0, **shade)
        else:
            ax.vlines(x, *interval, linewidth=8, **shade)
    if plain is not None:
        style = {"linestyle": "--", "linewidth": 1} if is_curve else style | {"marker": "x"}
        ax.plot(x, plain, color=GREY, label="plain average", **style)
    if not is_curve:
        ticks = [shortened(position) for position in positions]
        ax.set_xticks(x, ticks, parse_math=False, rotation=90 * (sum(map(len, ticks)) > 50))
        ax.set_xlim(-0.5, len(x) - 0.5)
    elif len(data):
        floor = np.full(len(data), 0.03)
        ax.plot(data, floor, "|", color="black", transform=ax.get_xaxis_transform(), label="data")
    if is_curve and np.asarray(positions).dtype.kind != "f":
        dates = importlib.import_module("matplotlib.dates")
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
        # Matplotlib cannot label a margin that passes the years 1 to 9999.
        ax.set_xlim(*np.clip(ax.get_xlim(), *dates.date2num([date.min, date.max])))
    ax.set_xlabel(f"{label}\n({note})" if note else label, parse_math=False)
    ax.set_ylabel("μ(x)")
    ax.margins(y=0.2)  # Room for the legend above, and for the marks below.
    ax.legend(fontsize="small", loc="upper center", ncols=2, frameon=False)
    return ax


def shrinkage(
    ax: "Axes | None", bands: dict[str, np.ndarray], interval: np.ndarray, prob: float
) -> "Axes":
    ax = axes(ax)
    x = bands["eigenvalue"]
    label = f"{100 * prob:g}% interval"
    ax.vlines(x, *interval, color=BLUE, alpha=0.25, linewidth=8, label=label)
    ax.plot(x, bands["factor"], "o-", color=BLUE, label="posterior")
    if "james_stein" in bands:
        ax.plot(x, bands["james_stein"], "x--", color=GREY, label="James–Stein (toward zero)")
        ax.plot(x, bands["rkme"], "+:", color=ORANGE, label="RKME (toward zero)")
    ax.set(xscale="log", ylim=(-0.03, 1.22), xlabel="eigenvalue of the band")
    ax.set_yticks(np.linspace(0, 1, 6))
    ax.set_ylabel("factor (1 keeps the plain average)")
    ax.xaxis.set_inverted(True)
    ax.legend(fontsize="small", loc="upper center", ncols=2, frameon=False)
    return ax
