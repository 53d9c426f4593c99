"""The level and the power of the default tests."""

import looks
import numpy as np
import summaries
from summaries import RIVAL_TESTS

PARTS = ["two_samples", "published", "independence"]
COMMANDS = [f"power.py {part}{whose}" for part in PARTS for whose in ("", "_rivals")]
COMMANDS += ["differences.py level", "designs.py level"]
QUICK = ["differences.py level --repeats 2"]
NAMES = {"default": "Bayes factor"}


def present(read, page):
    powers = summaries.powers(read)
    page.fact("power-repeats", read("power_two_samples")["repeats"].iloc[0], "d")
    means, shortfalls = powers.mean(), powers[RIVAL_TESTS].max(axis=1) - powers["default"]
    page.table("power", means.rename(NAMES).rename_axis("test").reset_index(name="mean power"))
    page.fact("power-problems", len(powers), "d")
    page.fact("power-default", means["default"])
    page.fact("power-best-rival", means[RIVAL_TESTS].max())
    page.fact("power-joint", means["joint kernels alone"])
    page.fact("power-behind", (shortfalls > 0).sum(), "d")
    page.fact("power-shortfall", shortfalls.max())
    with page.figure("power", height=5.2) as ax:
        draw_powers(ax, powers)

    levels = read("differences_level")
    page.fact("level-repeats", levels["repeats"].iloc[0], ",")
    page.fact("level-least", levels[["mmd_test", "hsic_test"]].min(axis=None), ".3f")
    page.fact("level-most", levels[["mmd_test", "hsic_test"]].max(axis=None), ".3f")
    designs = read("designs_level").set_index("design")["rejected"]
    page.fact("designs-short", designs.pop("blocks far shorter than the memory"))
    page.fact("designs-cells", len(designs), "d")
    page.fact("designs-least", designs.min(), ".3f")
    page.fact("designs-most", designs.max(), ".3f")
    published = summaries.powers(read, "published").rename(
        columns=lambda c: c.removesuffix(", published")
    )
    for test in ("default", "MMD-FUSE", "MMDAgg"):
        page.fact(f"published-{test}", ", ".join(published[test].map("{:.2f}".format)))
    for test, power in summaries.powers(read, "independence").mean(numeric_only=True).items():
        page.fact(f"independence-{test}", power)


def draw_powers(ax, powers):
    places = np.arange(len(powers))
    for place in places[::2]:
        ax.axhspan(place - 0.5, place + 0.5, color="0.95", linewidth=0)
    for number, (test, marker) in enumerate(zip(["default", *RIVAL_TESTS], "oD^vP", strict=True)):
        look = {"marker": marker, "linestyle": "", "markersize": 6 if number == 0 else 3}
        ax.plot(powers[test], places + 0.13 * (number - 2), label=NAMES.get(test, test), **look)
    ax.set_yticks(places, powers.index)
    ax.set(xlabel="power", xlim=(-0.02, 1.02), ylim=(len(powers) - 0.5, -0.5))
    looks.legend_below(ax, columns=3)
