"""Summaries of the stored results, for the manual and the paper alike.

`read(name)` gives the table that a benchmark stored under that name.
"""

import numpy as np
import pandas as pd

RIVAL_TESTS = ["MMD-FUSE", "MMDAgg", "KS on each column", "random forest"]
ESTIMATORS = {
    "empirical": "plain average",
    "james_stein": "James–Stein",
    "b_kmse": "B-KMSE",
    "r_kmse": "R-KMSE",
    "rkme": "RKME",
    "iterated_tikhonov": "iterated Tikhonov",
    "landweber": "Landweber",
    "truncation": "truncation",
    "gp_lebesgue": "GP, Lebesgue measure",
    "gp_sample": "GP, sample measure",
    "dirichlet_process": "Dirichlet process",
    "empirical_bayes": "empirical Bayes",
    "oracle_rkme": "oracle RKME",
    "oracle_multiple": "oracle multiple",
    "james_stein_to_centre": "James–Stein to the centre",
    "bayesian_bootstrap": "Bayesian bootstrap",
}
SUITES = {
    "standard": "standard",
    "skewed": "skewed",
    "held_out": "held out",
    "own_call": "real tables",
    "own_call_held_out": "held out",
}
_RIVALS = ["james_stein", "rkme", "oracle_multiple", "james_stein_to_centre", "dirichlet_process"]


def over_cells(table):
    """For each bandwidth and estimator: geometric mean and worst ratio, mean and least coverage."""

    def summarise(cells):
        mean = np.exp(np.log(cells["ratio"]).mean())
        return pd.Series(
            {
                "ratio": mean,
                "ratio_se": mean * np.linalg.norm(cells["ratio_se"] / cells["ratio"]) / len(cells),
                "worst": cells["ratio"].max(),
                "worst_less_2se": (cells["ratio"] - 2 * cells["ratio_se"]).max(),
                "at_rows": np.exp(np.log(cells["pointwise_ratio"]).mean()),
                "ball": cells["ball_coverage"].mean(),
                "ball_least": cells["ball_coverage"].min(),
                "pointwise": cells["pointwise_coverage"].mean(),
                "pointwise_least": cells["pointwise_coverage"].min(),
            }
        )

    groups = table.groupby(["bandwidth", "estimator"], sort=False)
    return groups.apply(summarise, include_groups=False).sort_index(level=0, sort_remaining=False)


def mean_ratios(table):
    """The geometric mean of the risk ratios, for each bandwidth and estimator."""
    return np.exp(np.log(table["ratio"]).groupby([table["bandwidth"], table["estimator"]]).mean())


def spans(table, by, columns):
    """Each column's least and greatest value, in each group of rows."""

    def span(values):
        return "–".join(dict.fromkeys(f"{end:.2f}" for end in (values.min(), values.max())))

    return table.groupby(by, sort=False)[columns].agg(span).reset_index()


def rivals(read):
    """Risk ratios in each suite, with the default's worst cell."""
    rows = []
    for suite, name in SUITES.items():
        for bandwidth, own in over_cells(read(suite)).groupby("bandwidth"):
            own = own.droplevel("bandwidth")
            row = {"suite": name, "kernel": "the sample's" if "own" in suite else bandwidth}
            ours = own.loc["empirical_bayes"]
            row |= dict(own["ratio"][_RIVALS])
            rows.append(row | {"ours": ours["ratio"], "our worst": ours["worst"]})
    return pd.DataFrame(rows).rename(columns=ESTIMATORS)


def ablation(read):
    """The default without each of its parts, by bandwidth and variant."""
    cells = read("ablation").query("estimator != 'empirical'")
    means = cells.groupby(["bandwidth", "estimator"], sort=False).mean(numeric_only=True)
    relative = means.div(means.xs("default", level=1), level=0)
    columns = {
        "risk": over_cells(cells)["ratio"],
        "ball": means["ball_coverage"],
        "radius": relative["radius"],
        "interval": means["pointwise_coverage"],
        "width": relative["interval_width"],
    }
    return pd.DataFrame(columns, index=means.index)


def powers(read, part="two_samples"):
    """Of our test and its rivals, on each problem that has a difference."""
    tables = (read(f"power_{part}{whose}").set_index("problem") for whose in ("", "_rivals"))
    table = pd.concat(tables, axis=1).drop(columns=["repeats", "version 0.2"])
    return table[~table.index.str.startswith("no difference")]


def screens(read):
    return read("screen_power")[["problem", "found", "MMD loop", "energy loop", "false share"]]


def rules(read):
    """Coverage, averaged over the training sizes and the priors."""
    table = read("operators_rules").replace({"rule": {"at": "conditional"}})
    measures = ["values", "mean", "probabilities", "ball"]
    return table.groupby(["model", "rule"], sort=False)[measures].mean().reset_index()


def mixed_risks(read):
    columns = ["regress over plain", "regress", "empty cells"]
    names = {
        "regress over plain": "over the plain average's",
        "regress": "over a one-way model's",
        "empty cells": "empty cells, over the pooled",
    }
    return spans(read("regress_risk"), "bandwidth", columns).rename(columns=names)


def mixed_powers(read):
    """Averaged over four designs."""
    groups = read("regress_power").groupby("change", sort=False)
    return groups[["regress", "adonis2"]].mean().reset_index()


def shares(read):
    """Averaged over the tables, with the number on which a peer has less error."""
    table, peers = read("shift_shares"), ["EMQ", "KDEy", "PACC"]
    table["tables lost"] = table[peers].min(axis=1) < table["reweight"]
    means = dict.fromkeys(["reweight", *peers, "covers", "level"], "mean")
    return table.groupby("rows a class").agg(means | {"tables lost": "sum"}).reset_index()


def shifted_errors(read):
    """Each method's mean root mean squared error, and the tables on which it beats `expect`."""
    methods = ["expect", "our weights", "boosted", "no weights", "mean matching", "logistic"]
    table = read("shift_errors")[methods]
    found = {"error": table.mean(), "tables ahead of expect": table.lt(table["expect"], 0).sum()}
    return pd.DataFrame(found).rename_axis("method").reset_index()
