"""The model without each of its parts, under other hyperpriors, and where it loses."""

import looks
import pandas as pd
import summaries
from summaries import mean_ratios

COMMANDS = [f"risk.py {suite} --workers 1" for suite in ("ablation", "hard", "sampler_risk")]
COMMANDS += ["shrinkage.py hyperprior", "shrinkage.py geometry"]
QUICK = []


def present(read, page):
    present_ablation(read, page)
    present_sampler(read, page)
    present_losses(read("hard"), read("shrinkage_geometry"), page)


def present_ablation(read, page):
    table = summaries.ablation(read)
    halves = {bandwidth: table.loc[bandwidth] for bandwidth in looks.BANDWIDTH_TITLES}
    for bandwidth, own in halves.items():
        page.fact(f"one-band-{bandwidth}", own.loc["one band", "risk"], ".3f")
        page.fact(f"all-bands-{bandwidth}", own.loc["default", "risk"], ".3f")
        page.fact(f"no-height-{bandwidth}", own.loc["no error in the height", "interval"])
    page.table("ablation", pd.concat(halves.values(), axis=1).reset_index(names="variant"))
    page.fact("ablation-repeats", read("ablation")["repeats"].iloc[0], "d")


def present_sampler(read, page):
    for (bandwidth, estimator), ratio in mean_ratios(read("sampler_risk")).items():
        page.fact(f"{estimator}-{bandwidth}", ratio, ".3f")
    sampler = read("sampler")
    page.fact("sampler-fits", sampler["fits"].item(), "d")
    page.fact("sampler-clean", sampler["clean"].item(), ".0%")
    ratios = mean_ratios(read("shrinkage_hyperprior")).drop("empirical", level=1).unstack(0)
    page.fact("hyperprior-change", (ratios - ratios.loc["default"]).abs().max(axis=None), ".3f")


def present_losses(table, geometry, page):
    cell = ["population", "bandwidth", "n"]
    theirs = table.query("estimator == 'james_stein'").set_index(cell)["ratio"].rename("theirs")
    ours = table.query("estimator == 'empirical_bayes'").join(theirs, on=cell)
    ours = ours.merge(geometry.drop(columns="repeats"), on=cell[:2])
    losing = ours.query("ratio > 1")
    counts = {
        "cells": len(ours),
        "to-plain": len(losing),
        "clear": len(ours.query("ratio - 2 * ratio_se > 1")),
        "to-james-stein": len(ours.query("ratio > theirs")),
        "above-two": len(losing.query("effective_dimension > 2")),
        "repeats": ours["repeats"].iloc[0],
    }
    for name, count in counts.items():
        page.fact(f"losses-{name}", count, "d")
    page.fact("largest-move", geometry["squared_move"].max())
    worst = ours.nlargest(6, "ratio")
    shown = {
        "ours": looks.with_error(worst["ratio"], worst["ratio_se"]),
        "James–Stein": worst["theirs"],
        "effective dimension": worst["effective_dimension"],
    }
    page.table("losses", worst[cell].assign(**shown))
