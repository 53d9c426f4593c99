"""Risk and coverage against exact truth: python benchmarks/risk.py [suite ...]

Prints each suite's summary with Monte Carlo errors, and writes its cells to benchmarks/results.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import populations
import studies
import summaries

import bayeskme as bk

BASELINES = ["james_stein", "rkme"]
CALIBRATED = ["standard", "skewed", "held_out"]


@dataclass
class WithReference:
    """Empirical Bayes around ten times as many other rows, shifted and stretched in sd units."""

    table: np.ndarray
    shift: float = 0.0
    stretch: float = 1.0

    def fit(self, X, kernel, *, weights, seed):
        rows = np.random.default_rng(seed).choice(self.table, 10 * len(X))
        mean, spread = self.table.mean(axis=0), self.table.std(axis=0)
        reference = mean + self.stretch * (rows - mean) + self.shift * spread
        return bk.EmpiricalBayes(reference=reference).fit(X, kernel, weights=weights, seed=seed)


def references(table):
    return {
        "same": WithReference(table),
        "shifted": WithReference(table, shift=1.0),
        "stretched": WithReference(table, stretch=3.0),
    }


class CentreAlone:
    def fit(self, X, kernel, *, weights, seed):
        return bk.EmpiricalBayes().fit(X, kernel, weights=weights, seed=seed).centre


@dataclass
class Altered:
    """The default posterior with these fields replaced, which switches a correction off."""

    fields: Callable

    def fit(self, X, kernel, *, weights, seed):
        post = bk.EmpiricalBayes().fit(X, kernel, weights=weights, seed=seed)
        return replace(post, **self.fields(post))


@dataclass
class Patched:
    """The default estimator, while one name in the library has another value."""

    name: str
    value: object

    def fit(self, X, kernel, *, weights, seed):
        with mock.patch(f"bayeskme.{self.name}", self.value):
            post = bk.EmpiricalBayes().fit(X, kernel, weights=weights, seed=seed)
            post.radius()  # The draws behind all intervals are made on first use.
        return post


ABLATIONS = {
    "default": bk.EmpiricalBayes(),
    "always the Gaussian centre": bk.EmpiricalBayes(reference="gaussian"),
    "always the copula centre": bk.EmpiricalBayes(reference="copula"),
    "zero as the centre": bk.EmpiricalBayes(reference="sample"),
    "the centre alone": CentreAlone(),
    "one band": bk.EmpiricalBayes(band_ratio=float("inf")),
    "the centre taken as fixed": bk.EmpiricalBayes(noise="in_sample"),
    "no Student tails": Altered(
        lambda post: {"report": replace(post.report, effective_rows=np.inf)}
    ),
    "no error in the height": Altered(lambda post: {"risk": 0.0}),
    "no shortfall in the height": Altered(lambda post: {"shortfall": 0.0}),
    "a height shaped like the estimate": Altered(lambda post: {"height_shape": None}),
    "a height that is not skewed": Patched("embedding.draws.HEIGHT_SHAPE", 100.0),
    "no limit on the height's norm": Patched("embedding.draws.MOST_HEIGHT_VARIANCE", 1e12),
    "a spread that gives up nothing": Patched("embedding.posterior.Posterior.least_spread", 1.0),
}


def suites():
    """For each suite: its populations, its estimators, and options for `bk.risk_study`."""
    real, standard, skewed = populations.real_tables(), populations.standard(), populations.skewed()
    default = {name: name for name in ("james_stein", "empirical_bayes")}
    rivals = default | {"rkme": "rkme", "dirichlet_process": "dirichlet_process"}
    with_gaussian = rivals | {"gaussian": bk.EmpiricalBayes(reference="gaussian")}
    own_sample = {"james_stein": "james_stein", "sample": bk.EmpiricalBayes(reference="sample")}
    penguins = {"penguins": populations.penguins()}
    ablated = ["mixture, d=2", "mixture, d=20", "wine", "colleges", "medical visits"]
    ablated = {name: (standard | skewed)[name] for name in ablated}
    gappy = populations.with_gaps(real | {name: skewed[name] for name in ("colleges", "articles")})
    default_kernel = {"kernel": None, "bandwidths": {"median": 1.0}}
    trusting = Patched("bands.model.similarity_out_of_sample", lambda problem: 1.0)
    own_rivals = rivals | {"no allowance for the kernel": trusting}
    own_call = default_kernel | {"kernel_from": "sample", "yardsticks": True}
    return {
        "standard": (standard, rivals, {"repeats": 30, "yardsticks": True}),
        "skewed": (skewed, with_gaussian, {"repeats": 20, "yardsticks": True}),
        "held_out": (populations.held_out(), rivals, {"repeats": 20, "yardsticks": True}),
        "own_call": (real | skewed, own_rivals, {"repeats": 24} | own_call),
        "own_call_held_out": (populations.held_out(), own_rivals, {"repeats": 40} | own_call),
        "gaps": (gappy, default, {"repeats": 24, "missing": "keep"} | default_kernel),
        "hard": (populations.hard(), default, {"repeats": 30, "n": [10, 40, 200]}),
        "ablation": (ablated, ABLATIONS, {"repeats": 20, "n": 20}),
        "sampler_risk": (standard, ["empirical_bayes", "bayes"], {"repeats": 5, "n": 20}),
        "large": (standard, default, {"repeats": 10, "n": 200}),
        "reference": (populations.frozen_synthetic() | real, references, {"repeats": 5}),
        "sample": (standard, own_sample, {"repeats": 12}),
        "laplace": (real, default, {"repeats": 8, "kernel": bk.kernels.Laplace()}),
        "matern": (real, default, {"repeats": 8, "kernel": bk.kernels.Matern()}),
        "penguins": (penguins, default, {"repeats": 80} | default_kernel),
    }


def report(name, results, repeats):
    table = studies.stacked(results).drop(columns="seconds").assign(repeats=repeats)
    summary = summaries.over_cells(table)
    baselines = summary[summary.index.isin(BASELINES, level="estimator")]
    if len(baselines):
        best = baselines["ratio"].groupby("bandwidth").min()
        summary.insert(2, "over_baseline", summary["ratio"].div(best, level="bandwidth"))
    shown = {"na_rep": "", "float_format": "{:.3f}".format}
    print(f"\n{name}\n{summary.drop('empirical', level='estimator').to_string(**shown)}")
    if table["population"].nunique() == 1:
        columns = ["bandwidth", "n", "estimator", "ratio", "ratio_se", "ball_coverage"]
        print(table[columns].to_string(index=False, **shown))
    tables = {name: table}
    if name in CALIBRATED:
        calibration = studies.stacked(results, "calibration")
        tables[f"{name}_calibration"] = calibration.assign(repeats=repeats)
    if "bayes" in set(table["estimator"]):
        tables["sampler"] = pd.DataFrame(
            [studies.sampler_summary(studies.stacked(results, "samples"))]
        )
        print(tables["sampler"].to_string(index=False))
    return tables


def main():
    available = suites()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(available)}; by default all")
    parser.add_argument("--repeats", type=int, help="for every cell, in place of the suite's own")
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "results")
    studies.add_options(parser)
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(available):
        parser.error(f"unknown suites {sorted(unknown)}; choose from {list(available)}")
    arguments.output.mkdir(parents=True, exist_ok=True)
    with studies.runner(arguments) as run:
        for name in arguments.suites or available:
            cases, estimators, options = available[name]
            options["repeats"] = arguments.repeats or options["repeats"]
            results = run.grid(name, cases, estimators, **{"yardsticks": False} | options)
            for file, table in report(name, results, options["repeats"]).items():
                table.to_csv(arguments.output / f"{file}.csv", index=False, float_format="%.4g")


if __name__ == "__main__":
    main()
