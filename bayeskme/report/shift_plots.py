"""Plots of a contrast and of a shift."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeskme.report.plots import BLUE, GREY, ORANGE, axes, legend, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LINES = 30


def _lines(ax: "Axes | None", sizes: pd.Series, label: str) -> tuple["Axes", np.ndarray]:
    """Axes with a line for each entry, and their numbers. Of too many, the largest are drawn."""
    shown = np.sort(np.argsort(-sizes.abs().fillna(0).to_numpy(), kind="stable")[:_MOST_LINES])
    ax, names = axes(ax, (7.5, 1.8 + 0.28 * len(shown))), sizes.index[shown]
    ax.set_yticks(np.arange(len(shown)), [shortened(name) for name in names], parse_math=False)
    ax.set(xlabel=label, ylim=(len(shown) + 0.4, -0.6))
    if len(shown) < len(sizes):
        ax.set_ylabel(f"the {len(shown)} largest of {len(sizes):,}")
    return ax, shown


def differences(ax: "Axes | None", table: pd.DataFrame, spreads: np.ndarray, prob: float) -> "Axes":
    """Columns share no unit, so each is drawn over its `spread`, with its own figures beside it."""
    scaled = table.div(np.where(spreads > 0, spreads, 1), axis=0)
    ax, shown = _lines(ax, scaled["estimate"], "X less Y, in standard deviations of a row")
    table, scaled, places = table.iloc[shown], scaled.iloc[shown], np.arange(len(shown))
    colours = np.where((table["lower"] > 0) | (table["upper"] < 0), ORANGE, GREY).tolist()
    ax.axvline(0, color="black", linewidth=0.8)
    ax.hlines(places, scaled["lower"], scaled["upper"], colors=colours, linewidth=3, alpha=0.4)
    dots = ax.scatter(scaled["estimate"], places, c=colours)
    notes = [f"{r.estimate:.3g} ({r.lower:.3g} to {r.upper:.3g})" for r in table.itertuples()]
    right = ax.secondary_yaxis("right")
    right.set_yticks(places, notes, fontsize="small")
    right.tick_params(length=0)
    legend(ax, {f"estimate, with {100 * prob:g}% interval": dots}, loc="lower right")
    return ax


def quantiles(ax: "Axes | None", table: pd.DataFrame, column: Any, prob: float) -> "Axes":
    """An end that is infinite runs off the axes."""
    ax, finite = axes(ax), np.append(table.to_numpy()[np.isfinite(table)], 0)
    margin = 0.1 * (np.ptp(finite) or 1)
    ax.set_ylim(finite.min() - margin, finite.max() + margin)
    table = table.clip(finite.min() - 9 * margin, finite.max() + 9 * margin)
    (line,) = ax.plot(table.index, table["estimate"], color=BLUE)
    band = ax.fill_between(table.index, table["lower"], table["upper"], color=BLUE, alpha=0.2, lw=0)
    ax.axhline(0, color="black", linewidth=0.8)
    ax.set(xlabel="quantile", xlim=(0, 1))
    ax.set_ylabel(f"X less Y, in {shortened(column)}", parse_math=False)
    legend(ax, {"estimate": line, f"{100 * prob:g}% pointwise interval": band})
    return ax


def balance(ax: "Axes | None", table: pd.DataFrame) -> "Axes":
    ax, shown = _lines(ax, table["before"], "source less target, in standard deviations")
    table, places = table.iloc[shown], np.arange(len(shown))
    ax.axvline(0, color="black", linewidth=0.8)
    ax.hlines(places, table["before"], table["after"], color=GREY, linewidth=0.6)
    artists = {
        "before": ax.scatter(table["before"], places, color=ORANGE, marker="x"),
        "after weighting": ax.scatter(table["after"], places, color=BLUE),
    }
    legend(ax, artists, loc="lower right", ncols=2)
    return ax


def shares(ax: "Axes | None", table: pd.DataFrame, prob: float) -> "Axes":
    ax, shown = _lines(ax, table["estimate"], "share of the rows")
    table, places = table.iloc[shown], np.arange(len(shown))
    ax.hlines(places, table["lower"], table["upper"], color=BLUE, linewidth=3, alpha=0.4)
    artists = {
        "source": ax.scatter(table["source"], places, color=ORANGE, marker="x"),
        f"target, with {100 * prob:g}% interval": ax.scatter(table["estimate"], places, color=BLUE),
    }
    ax.set_xlim(left=0)
    legend(ax, artists, loc="lower right", ncols=2)
    return ax
