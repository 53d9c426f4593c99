"""The plots of tests: a statistic beside its null, and a column beside its model."""

from typing import TYPE_CHECKING

import numpy as np

from bayeskme.report.plots import BLUE, ORANGE, axes, bar_ticks, legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BINS = 40


def null_distribution(
    ax: "Axes | None", null: np.ndarray, statistic: float, pvalue: float, label: str
) -> "Axes":
    ax = axes(ax)
    lowest, highest = null.min(), null.max()
    if highest - lowest <= 1e-9 * abs(highest):
        lowest, highest = lowest + (abs(lowest) or 1.0) * np.array([-0.49, 0.51])
    counts, edges = np.histogram(null, np.linspace(lowest, highest, _BINS + 1))
    ax.stairs(counts, edges, fill=True, color=BLUE, alpha=0.5, label="by chance (rows shuffled)")
    ax.axvline(statistic, color=ORANGE, label=f"observed, p = {pvalue:.3g}")
    ax.set(xlabel=label, ylabel="number of shuffles")
    ax.legend(fontsize="small")
    return ax


def beside_model(
    ax: "Axes | None",
    column: str | int,
    labels: tuple[str, ...],
    observed: np.ndarray,
    expected: np.ndarray,
    band: np.ndarray,
    title: str,
) -> "Axes":
    """A bar for each share of the rows, and a mark for the model's, with its band if it has one."""
    ax, place = axes(ax, (7.2, 4.4)), np.arange(len(labels))
    words = "model" if np.isnan(band).all() else "model, with 90% of its own tables"
    artists = {
        "observed": ax.bar(place, 100 * observed, color=BLUE, alpha=0.5),
        words: ax.plot(place, 100 * expected, "o", color=ORANGE, markersize=4)[0],
    }
    ax.vlines(place, *(100 * band), color=ORANGE)
    bar_ticks(ax, labels)
    ax.set_xlabel(column if isinstance(column, str) else f"column {column}", parse_math=False)
    ax.set(ylabel="share of rows (%)", ylim=(0, 1.2 * ax.get_ylim()[1]))
    legend(ax, artists, loc="upper right", title=title, title_fontsize="small")
    return ax
