"""Risk and coverage on real tables, beside the rivals."""

import looks
import pandas as pd
import summaries
from summaries import SUITES

CALIBRATED = ["standard", "skewed", "held_out"]
COMMANDS = [f"risk.py {suite} --workers 1" for suite in SUITES]
QUICK = ["risk.py own_call_held_out --workers 1 --repeats 2"]
OURS, BOOTSTRAP = "empirical_bayes", "bayesian_bootstrap"


def present(read, page):
    suites = {suite: read(suite) for suite in SUITES}
    page.table("rivals", summaries.rivals(read))
    present_risks(suites, page)
    present_calibration(pd.concat(read(f"{suite}_calibration") for suite in CALIBRATED), page)
    present_bootstrap({suite: suites[suite] for suite in CALIBRATED}, page)


def present_risks(suites, page):
    errors = []
    for suite, table in suites.items():
        summary = summaries.over_cells(table)
        errors.append(summary.xs(OURS, level="estimator")["ratio_se"].max())
        for (bandwidth, estimator), row in summary.iterrows():
            page.fact(f"{suite}-{bandwidth}-{estimator}", row["ratio"])
            page.fact(f"{suite}-{bandwidth}-{estimator}-covers", row["pointwise"])
    page.fact("rivals-error", max(errors), ".3f")
    repeats = [table["repeats"].iloc[0] for table in suites.values()]
    page.fact("least-repeats", min(repeats), "d")
    page.fact("most-repeats", max(repeats), "d")


def present_calibration(table, page):
    measures = {"ball_coverage": "ball", "pointwise_coverage": "pointwise"}
    means = table.groupby(["bandwidth", "estimator", "prob"])[list(measures)].mean()
    panels = [(measure, bandwidth) for measure in measures for bandwidth in looks.BANDWIDTH_TITLES]
    with page.figure("calibration", columns=4, height=2.1, sharey=True) as axes:
        for ax, (measure, bandwidth) in zip(axes, panels, strict=True):
            ax.plot([0, 1], [0, 1], color="0.8", linewidth=0.8)
            for estimator in (BOOTSTRAP, OURS):
                ax.plot(means.loc[bandwidth, estimator][measure], **looks.line(estimator))
            ax.set(title=f"{measures[measure]}, {bandwidth}", xlabel="stated probability")
        axes[0].set_ylabel("coverage")
        looks.legend_below(axes[0])
    ours = table[table["estimator"] == OURS].set_index("prob")
    for percent in (10, 50, 90):
        page.fact(f"pointwise-{percent}", ours.loc[percent / 100, "pointwise_coverage"].mean())
    balls = ours.loc[0.9, "ball_coverage"]
    page.fact("ball-90", balls.mean())
    page.fact("ball-least", balls.min())
    page.fact("ball-cells", len(balls), "d")


def present_bootstrap(suites, page):
    rows = []
    for suite, table in suites.items():
        for bandwidth, cells in table.groupby("bandwidth"):
            by_estimator = cells.set_index(["estimator", "population", "n"]).sort_index()
            ours, theirs = by_estimator.loc[OURS], by_estimator.loc[BOOTSTRAP]
            rows.append(
                {
                    "suite": SUITES[suite],
                    "kernel": bandwidth,
                    "our ball": ours["ball_coverage"].mean(),
                    "theirs": theirs["ball_coverage"].mean(),
                    "radius": (ours["radius"] / theirs["radius"]).mean(),
                    "our interval": ours["pointwise_coverage"].mean(),
                    "theirs ": theirs["pointwise_coverage"].mean(),
                    "score": (ours["interval_score"] / theirs["interval_score"]).mean(),
                }
            )
    table = pd.DataFrame(rows)
    page.table("bootstrap", table)
    page.fact(
        "narrow-radius", table.query("suite == 'standard' and kernel == 'narrow'").radius.item()
    )
