"""The README's figure: the estimate, the test and the screen, each beside its rivals."""

import summaries

COMMANDS = QUICK = []


def present(read, page):
    risks = summaries.over_cells(read("held_out")).loc["narrow", "ratio"]
    risks = risks[["empirical_bayes", "james_stein", "rkme", "empirical"]].rename(
        summaries.ESTIMATORS
    )
    powers = summaries.powers(read)[["default", *summaries.RIVAL_TESTS]].mean()
    found = summaries.screens(read)[["found", "MMD loop", "energy loop"]].mean()
    panels = {
        "Estimate: squared error\n(narrow kernel; less is better)": risks,
        "Test: power\n(more is better)": powers,
        "Screen: share found\n(more is better)": found,
    }
    with page.figure("headline", columns=3, height=1.7) as axes:
        for ax, (title, values) in zip(axes, panels.items(), strict=True):
            colours = ["#0072B2"] + ["0.7"] * (len(values) - 1)
            bars = ax.barh(["bayeskme", *values.index[1:]], values, color=colours)
            ax.bar_label(bars, fmt="%.2f", padding=2)
            ax.set(title=title, xlim=(0, 1.25 * values.max()), ylim=(4.5, -0.5), xticks=[])
            ax.spines["bottom"].set_visible(False)
