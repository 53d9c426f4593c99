"""The level and the power of the default tests."""

import looks
import numpy as np

PARTS = ["two_samples", "published", "independence"]
COMMANDS = [f"power.py {part}{whose}" for part in PARTS for whose in ("", "_rivals")]
COMMANDS += ["differences.py level"]
QUICK = ["differences.py level --repeats 2"]
RIVALS = ["MMD-FUSE", "MMDAgg", "KS on each column", "random forest"]
NAMES = {"default": "Bayes factor"}


def beside_rivals(read, part):
    ours = read(f"power_{part}").drop(columns="version 0.2")
    return ours.merge(read(f"power_{part}_rivals").drop(columns="repeats"))


def read_powers(read):
    """Of each test on each problem, without the row for no difference."""
    table = beside_rivals(read, "two_samples").set_index("problem")
    return table[~table.index.str.startswith("no difference")]


def present(read, page):
    powers = read_powers(read)
    page.fact("power-repeats", powers.pop("repeats").iloc[0], "d")
    means, shortfalls = powers.mean(), powers[RIVALS].max(axis=1) - powers["default"]
    page.table("power", means.rename(NAMES).rename_axis("test").reset_index(name="mean power"))
    page.fact("power-problems", len(powers), "d")
    page.fact("power-default", means["default"])
    page.fact("power-best-rival", means[RIVALS].max())
    page.fact("power-joint", means["joint kernels alone"])
    page.fact("power-behind", (shortfalls > 0).sum(), "d")
    page.fact("power-shortfall", shortfalls.max())
    with page.figure("power", height=5.2) as ax:
        draw_powers(ax, powers)

    levels = read("differences_level")
    page.fact("level-repeats", levels["repeats"].iloc[0], ",")
    page.fact("level-least", levels[["mmd_test", "hsic_test"]].min(axis=None), ".3f")
    page.fact("level-most", levels[["mmd_test", "hsic_test"]].max(axis=None), ".3f")
    published = beside_rivals(read, "published").rename(
        columns=lambda c: c.removesuffix(", published")
    )
    for test in ("default", "MMD-FUSE", "MMDAgg"):
        page.fact(f"published-{test}", ", ".join(published[test].map("{:.2f}".format)))
    for test, power in beside_rivals(read, "independence").mean(numeric_only=True).items():
        page.fact(f"independence-{test}", power)


def draw_powers(ax, powers):
    places = np.arange(len(powers))
    for place in places[::2]:
        ax.axhspan(place - 0.5, place + 0.5, color="0.95", linewidth=0)
    for number, (test, marker) in enumerate(zip(["default", *RIVALS], "oD^vP", strict=True)):
        look = {"marker": marker, "linestyle": "", "markersize": 6 if number == 0 else 3}
        ax.plot(powers[test], places + 0.13 * (number - 2), label=NAMES.get(test, test), **look)
    ax.set_yticks(places, powers.index)
    ax.set(xlabel="power", xlim=(-0.02, 1.02), ylim=(len(powers) - 0.5, -0.5))
    looks.legend_below(ax, columns=3)
