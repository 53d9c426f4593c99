"""Groups, effect sizes, the rules of probability, and covariance operators."""

import summaries

COMMANDS = ["effects.py cells worst", "groups.py risk", "operators.py rules"]
COMMANDS += ["operators.py covariance"]
QUICK = ["operators.py rules --repeats 1"]
OF_GROUPS = {
    "groups": "groups",
    "bandwidth": "kernel",
    "james_stein": "James–Stein",
    "similarity_tests": "similarity tests",
    "ratio": "ours",
    "ball": "our ball",
}


def present(read, page):
    groups = read("groups_risk")
    page.table("groups", groups[list(OF_GROUPS)].rename(columns=OF_GROUPS))
    behind = groups["ratio"] - groups["similarity_tests"]
    page.fact("groups-cells", len(groups), "d")
    page.fact("groups-ahead", (behind < 0).sum(), "d")
    page.fact("groups-behind", behind.max())
    page.fact("groups-ball", groups["ball"].mean())
    page.fact("groups-least-ball", groups["ball"].min())

    effects = read("effects_cells")
    page.fact("effects-cells", effects["coverage"].count(), "d")
    page.fact("effects-least-coverage", effects["coverage"].min())
    page.fact("effects-most-coverage", effects["coverage"].max())
    for other in ("unbiased", "plugin"):
        ratios = effects[f"over_{other}"]
        page.fact(f"effects-over-{other}", f"{ratios.min():.2f} to {ratios.max():.2f}")

    page.table("rules", summaries.rules(read))
    page.fact("rules-repeats", read("operators_rules")["repeats"].iloc[0], "d")

    ratios = read("operators_covariance").set_index("table")["empirical_bayes"]
    page.fact("covariance-least", ratios.min())
    page.fact("covariance-most", ratios.max())
    page.fact("covariance-worst", ratios.idxmax())
    page.fact("covariance-james-stein", read("operators_covariance")["james_stein"].max())
