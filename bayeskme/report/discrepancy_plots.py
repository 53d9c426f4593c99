"""Plots of tests and effect sizes."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayeskme.report.plots import BLUE, GREY, ORANGE, axes, bar_ticks, legend, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LINES = {"estimate": (ORANGE, "-"), "unbiased": ("#222222", "--"), "plug-in": (GREY, ":")}
_BINS = 40


def _edges(values: np.ndarray) -> np.ndarray:
    lowest, highest = values.min(), values.max()
    if highest - lowest > 1e-9 * abs(highest):
        return np.linspace(lowest, highest, _BINS + 1)
    return lowest + (abs(lowest) or 1.0) * np.linspace(-0.5, 0.5, _BINS)


def null_distribution(
    ax: "Axes | None", null: np.ndarray, statistic: float, pvalue: float, label: str
) -> "Axes":
    ax = axes(ax)
    counts, edges = np.histogram(null, _edges(null))
    ax.stairs(counts, edges, fill=True, color=BLUE, alpha=0.5, label="rearranged rows")
    ax.axvline(statistic, color=ORANGE, label=f"observed, p = {pvalue:.3g}")
    ax.set(xlabel=label, ylabel="arrangements")
    ax.legend(fontsize="small")
    return ax


def effect(
    ax: "Axes | None",
    label: str,
    marks: dict[str, float],
    posterior: tuple[np.ndarray, tuple[float, float], float] | None = None,
) -> "Axes":
    """Point values, over the posterior's draws, interval and probability if there is one."""
    ax = axes(ax)
    if posterior is not None:
        draws, interval, prob = posterior
        density, edges = np.histogram(draws, _edges(draws), density=True)
        ax.stairs(density, edges, fill=True, color=BLUE, alpha=0.5, label="posterior")
        shade = f"{100 * prob:g}% interval"
        ax.axvspan(*interval, color=BLUE, alpha=0.12, linewidth=0, label=shade)
        ax.set_ylabel("how plausible (posterior density)")
    for name, value in marks.items():
        ax.axvline(value, color=_LINES[name][0], linestyle=_LINES[name][1], label=name)
    ax.update_datalim([(0, 0)])
    ax.autoscale_view()
    ax.set(xlabel=label, yticks=[])
    ax.locator_params(axis="x", nbins=6)
    ax.legend(fontsize="small")
    return ax


def as_witness(ax: "Axes", is_difference: bool) -> "Axes":
    """Relabel the plot of an embedding as that of a difference or a dependence."""
    for line in ax.lines:
        if line.get_label() == "plain average":
            line.set_label("plain difference")
    ax.axhline(0, color="black", linewidth=0.6)
    excess = "more rows in X than in Y" if is_difference else "more pairs than by chance"
    ax.set_ylabel(f"witness\n(above 0: {excess})")
    ax.legend(fontsize="small")
    return ax


def shares(
    ax: "Axes | None",
    column: str,
    ticks: list[str],
    first: np.ndarray,
    second: np.ndarray,
    half_width: np.ndarray,
    *,
    labels: tuple[str, str],
    prob: float,
) -> "Axes":
    """A pair of bars at each tick, and their difference with its interval."""
    ax = axes(ax, (7.2, 4.4))
    place, (name_x, name_y) = np.arange(len(ticks)), map(shortened, labels)
    artists = {
        name_x: ax.bar(place - 0.2, 100 * first, 0.4, color=GREY, alpha=0.4),
        # The space keeps two equal names apart.
        f"{name_y} ": ax.bar(place + 0.2, 100 * second, 0.4, color=BLUE, alpha=0.55),
        f"{name_y} minus {name_x}, with its {100 * prob:g}% interval": ax.errorbar(
            place, 100 * (second - first), 100 * half_width, fmt="o", color=ORANGE, markersize=4
        ),
    }
    ax.axhline(0, color="black", linewidth=0.6)
    bar_ticks(ax, ticks)
    ax.set_xlabel(column, parse_math=False)
    ax.set_ylabel("share of rows (%)")
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom, top + 0.25 * (top - bottom))  # Room for the legend.
    legend(ax, artists, loc="upper left", frameon=False)
    return ax


def ranking(ax: "Axes | None", table: pd.DataFrame, margins: np.ndarray, prob: float) -> "Axes":
    """A line for each sample. `margins` are the half-widths of the gaps to the first one."""
    ax = axes(ax, (7.2, min(1.8 + 0.45 * len(table), 14)))
    place, estimate = np.arange(len(table)), table["estimate"].to_numpy()
    gap = estimate[0] + table["behind"].to_numpy()
    artists = {
        "estimate": ax.plot(estimate, place, "o", color=BLUE)[0],
        f"its own {100 * prob:g}% interval": ax.hlines(
            place, table["lower"], table["upper"], color=BLUE
        ),
        "paired interval: further than the closest if clear of the dashed line": ax.hlines(
            place[1:] + 0.2, (gap - margins)[1:], (gap + margins)[1:], color=ORANGE, linewidth=3
        ),
    }
    ax.axvline(estimate[0], color=GREY, linestyle="--", linewidth=1)
    ax.update_datalim([(0, 0)])
    ax.autoscale_view()
    ax.set_yticks(place, [shortened(label) for label in table.index], parse_math=False)
    ax.set(ylim=(len(table) - 0.4, -0.5), xlabel="distance from the target (MMD²; 0 is none)")
    legend(ax, artists, loc="lower left", bbox_to_anchor=(0, 1), frameon=False)
    return ax
