"""Plots of a mixed model: the terms' shares, and one outcome's distribution in several cells."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeskme.report.plots import BLUE, GREY, axes, legend, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Ends = tuple[np.ndarray, np.ndarray]


def shares(ax: "Axes | None", table: pd.DataFrame, prob: float) -> "Axes":
    """`table` is that of a `Regression`."""
    ax, places = axes(ax, (7.0, 1.6 + 0.4 * len(table))), np.arange(len(table))
    artists: dict[str, Any] = {}
    colours = np.where(table["lower"] > 0, BLUE, GREY).tolist()
    ax.hlines(places, table["lower"], table["upper"], colors=colours, linewidth=3, alpha=0.4)
    artists[f"share, with {100 * prob:g}% interval"] = ax.scatter(table["share"], places, c=colours)
    artists["plain R²"] = ax.scatter(table["plain"], places, marker="x", color="black", s=16)
    ax.set_yticks(places, [shortened(name) for name in table.index], parse_math=False)
    ax.set(xlabel="share of the variation", ylim=(len(table) + 0.3, -0.6))
    ax.set_xlim(left=0)
    notes = [
        f"p = {p:.3g}, by {shortened(unit)}"
        for p, unit in zip(table["pvalue"], table["unit"], strict=True)
    ]
    right = ax.secondary_yaxis("right")
    right.set_yticks(places, notes, parse_math=False, fontsize="small")
    right.tick_params(length=0)
    legend(ax, artists, loc="lower right", ncols=2)
    return ax


def densities(
    ax: "Axes | None",
    grid: pd.Index,
    labels: list[str],
    means: np.ndarray,
    ends: Ends,
    title: str,
    prob: float,
) -> "Axes":
    """`means` and both `ends` are (cells, grid)."""
    ax, artists = axes(ax), {}
    for label, mean, lower, upper in zip(labels, means, *ends, strict=True):
        (artists[label],) = ax.plot(grid, mean)
        ax.fill_between(
            grid, lower, upper, color=artists[label].get_color(), alpha=0.2, linewidth=0
        )
    return _finished(ax, grid, artists, title, f"smoothed density, with {100 * prob:g}% interval")


def categories(
    ax: "Axes | None",
    grid: pd.Index,
    labels: list[str],
    means: np.ndarray,
    ends: Ends,
    title: str,
    prob: float,
) -> "Axes":
    """The same for a column of few values."""
    ax, artists, width = axes(ax), {}, 0.8 / len(labels)
    for number, (label, mean, lower, upper) in enumerate(zip(labels, means, *ends, strict=True)):
        places = np.arange(len(grid)) + (number + 0.5) * width - 0.4
        artists[label] = ax.bar(places, mean, width, alpha=0.7)
        ax.vlines(places, lower, upper, color="black", linewidth=1)
    ax.set_xticks(np.arange(len(grid)), [shortened(each) for each in grid], parse_math=False)
    return _finished(ax, grid, artists, title, f"share, with {100 * prob:g}% interval")


def _finished(
    ax: "Axes", grid: pd.Index, artists: dict[str, Any], title: str, height: str
) -> "Axes":
    ax.set_xlabel(str(grid.name), parse_math=False)
    ax.set_ylabel(height)
    ax.set_ylim(bottom=0)
    legend(ax, artists, title=title or None)
    ax.get_legend().get_title().set_parse_math(False)  # type: ignore[union-attr]
    return ax
