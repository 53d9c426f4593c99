"""The experiments that introduced RKME: loss against the penalty, and against the sample size."""

import looks
import pandas as pd
import summaries

COMMANDS = ["shrinkage.py penalty", "shrinkage.py size"]
QUICK = ["shrinkage.py penalty --repeats 2"]
TUNED = ["james_stein", "rkme", "empirical_bayes"]


def present(read, page):
    penalties, sizes = read("shrinkage_penalty"), read("shrinkage_size")
    penalties = penalties.assign(penalty=pd.to_numeric(penalties["estimator"], errors="coerce"))
    with page.figure("penalty", columns=4, height=2.3, sharey=True) as axes:
        for ax, (case, rows) in zip(axes, penalties.groupby("case", sort=False), strict=True):
            draw_penalties(ax, rows)
            ax.set_title(case)
        axes[0].set_ylabel("risk ratio")
        looks.legend_below(axes[0])
    page.fact("penalty-repeats", penalties["repeats"].iloc[0], "d")
    gains = {"fixed": 1 - penalties.dropna(subset="penalty").groupby("case")["ratio"].min()}
    gains |= {name: 1 - penalties.loc[penalties["estimator"] == name, "ratio"] for name in TUNED}
    for name, gain in gains.items():
        page.fact(f"penalty-{name}", f"{gain.min():.0%} to {gain.max():.0%}")

    ratios = sizes.pivot(index="n", columns="estimator", values="ratio")
    shown = ["james_stein", "rkme", "oracle_rkme", "james_stein_to_centre", "empirical_bayes"]
    table = pd.DataFrame({"estimator": [summaries.ESTIMATORS[name] for name in shown]}, index=shown)
    for n, rows in sizes.set_index("estimator").groupby("n"):
        table[f"n = {n}"] = looks.with_error(rows["ratio"], rows["ratio_se"])
    page.table("size", table)
    page.fact("size-repeats", sizes["repeats"].iloc[0], "d")
    for end, row in (("least", 0), ("most", -1)):
        page.fact(f"size-{end}", ratios.index[row], "d")
        for name in ("rkme", "empirical_bayes"):
            page.fact(f"size-{end}-{name}", 1 - ratios[name].iloc[row], ".1%")


def draw_penalties(ax, rows):
    """The curve, and to its right a point for each estimator that tunes itself."""
    curve, tuned = rows.dropna(subset="penalty"), rows.set_index("estimator")
    ax.axhline(1, **looks.line("empirical", linewidth=0.8))
    ax.semilogx(curve["penalty"], curve["ratio"], "k-", label="RKME at λ")
    for place, name in enumerate(TUNED):
        ratio, error = tuned.loc[name, ["ratio", "ratio_se"]]
        ax.errorbar(20 * 3**place, ratio, error, **looks.line(name, linestyle=""))
    ax.set_xticks([0.01, 0.1, 1], ["0.01", "0.1", "1"])
    ax.set_xticks([], minor=True)
    ax.set(xlabel="penalty λ", ylim=(0.8, 1.05))
