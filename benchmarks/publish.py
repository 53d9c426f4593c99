"""Copy benchmarks/results into the README and the manual: python benchmarks/publish.py

A table stands between the comments <!-- name --> and <!-- end -->. With --check, nothing is
written, and a page that is out of date is an error.
"""

import re
import sys
from pathlib import Path

import pandas as pd
import studies
from scipy import stats

HERE = Path(__file__).resolve().parent
PAGES = [HERE.parent / "README.md", *sorted((HERE.parent / "docs").rglob("*.md"))]
BLOCK = re.compile(r"(<!-- (?!end)(\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
RISK_COLUMNS = {
    "ratio": "risk ratio",
    "ratio_se": "±",
    "worst": "worst cell's",
    "at_rows": "error at rows",
    "ball": "ball covers",
    "ball_least": "ball, worst cell",
    "pointwise": "interval covers",
    "pointwise_least": "interval, worst cell",
}
# Stored names that do not say what they are.
WORDS = {
    "se": "±",
    "ratio_se": "±",
    "n": "rows",
    "d": "columns",
    "james_stein": "James–Stein",
    "james_stein_to_centre": "James–Stein to the fitted centre",
    "rkme": "RKME",
    "oracle_rkme": "RKME, tuned on the truth",
    "empirical_bayes": "the default",
    "bayes": "full Bayes",
    "bayesian_bootstrap": "Bayesian bootstrap",
    "gaussian": "the Gaussian centre",
    "similarity_tests": "similarity tests",
    "ball": "ball covers",
    "ball_coverage": "ball covers",
    "gp_lebesgue": "Gaussian process, Lebesgue measure",
    "gp_sample": "Gaussian process, sample measure",
    "own_call": "tuned on",
    "own_call_held_out": "held out",
    "held_out": "held out",
    "sampler_risk": "20 rows",
    "rank_or_g": "our rank, or their g",
    "says_a": "a is called closer",
    "says_b": "b is called closer",
}
RIVAL_TESTS = ["version 0.2", "MMD-FUSE", "MMDAgg", "KS on each column", "random forest"]


def read(name):
    return pd.read_csv(HERE / "results" / f"{name}.csv")


def over_cells(name):
    summary = studies.over_cells(read(name)).drop(["empirical", "zero"], level=1, errors="ignore")
    return summary[list(RISK_COLUMNS)].rename(columns=RISK_COLUMNS).reset_index()


def beside_rivals(part):
    tables = (read(f"power_{part}{whose}").set_index("problem") for whose in ("", "_rivals"))
    return pd.concat(tables, axis=1).drop(columns="repeats")


def designs():
    """Each test's level. A dagger marks fewer than 1,000 nulls."""
    new = read("designs_level")
    mark = new["repeats"].lt(1000).map({True: "†", False: ""})
    new["cell"] = new["rejected"].map("{:.3f}".format) + mark
    table = new.pivot_table("cell", "design", "test", "first", sort=False)
    return table.fillna("").reset_index()


def powers():
    """Of each test on each problem, without the row for no difference."""
    table = beside_rivals("two_samples")
    return table[~table.index.str.startswith("no difference")]


def with_mean(table):
    """The last row is the mean, in bold."""
    figures = table.drop(columns="repeats", errors="ignore")
    table = figures.map("{:.2f}".format)
    table.loc["**mean**"] = figures.mean().map("**{:.2f}**".format)
    return table.reset_index()


def regress_power():
    table = read("regress_power")
    names = (table.pop("design") + ": " + table.pop("change")).rename("problem")
    return with_mean(table.set_axis(names))


def headline():
    def ratios(name, estimator):
        found = studies.over_cells(read(name))["ratio"].xs(estimator, level="estimator")
        return " and ".join(found.map("{:.2f}".format))

    power, found = powers().mean(), read("screen_power").mean(numeric_only=True)
    rival = power[RIVAL_TESTS[1:]].idxmax()
    rows = [
        (
            "[Estimate](docs/results/one-sample.md): squared error over the plain average's, "
            "from 10 or 40 rows, at the median bandwidth and a narrow one",
            ratios("standard", "empirical_bayes"),
            f"{ratios('standard', 'james_stein')} (James–Stein)",
        ),
        (
            "The same for plain `bk.embed(X)`, on tables that we did not tune on",
            ratios("own_call_held_out", "empirical_bayes"),
            f"{ratios('own_call_held_out', 'james_stein')} (James–Stein)",
        ),
        (
            f"[Test](docs/results/tests.md): mean power on {len(powers())} two-sample problems",
            f"{power['default']:.2f}",
            f"{power[rival]:.2f} ({rival}, the best of four)",
        ),
        (
            "[Screen](docs/results/screen.md): changed groups found, at an FDR of 0.1",
            f"{found['found']:.2f}",
            f"{found[['MMD loop', 'energy loop']].max():.2f} (a loop of permutation tests)",
        ),
    ]
    return pd.DataFrame(rows, columns=["measure", "bayeskme", "rival"])


def ablation():
    table = read("ablation").query("estimator != 'empirical'")
    means = table.groupby(["bandwidth", "estimator"], sort=False).mean(numeric_only=True)
    relative = means.div(means.xs("default", level=1), level=0)
    columns = {
        "risk ratio": studies.over_cells(table)["ratio"],
        "ball covers": means["ball_coverage"],
        "radius over the default's": relative["radius"],
        "interval covers": means["pointwise_coverage"],
        "width over the default's": relative["interval_width"],
    }
    return pd.DataFrame(columns, index=means.index).reset_index()


def regularisers():
    table = read("shrinkage_regularisers").query("estimator != 'empirical'")
    names = {
        "ratio": "risk ratio",
        "pointwise_ratio": "squared error at rows, over the plain one's",
    }
    groups = table.groupby(["bandwidth", "estimator"], sort=False)[list(names)]
    return groups.agg(stats.gmean).rename(columns=names).reset_index()


def conditional_power():
    table = read("conditional_power").merge(read("conditional_rival"))
    table = table.drop(columns=["problem", "repeats"])
    return table.groupby("columns_given").mean().reset_index()


def ratios_of_time(*parts):
    table = pd.concat(read(f"speed_{part}") for part in parts)
    ratios = table.pivot_table("ratio", ["work", "over"], "cores", sort=False)
    names = {cores: f"ratio, {cores} core(s)" for cores in ratios}
    seconds = table.query("cores == 1").set_index(["work", "over"])["seconds"]
    return ratios.rename(columns=names).assign(**{"our seconds": seconds}).reset_index()


def side_by_side(*names):
    return pd.concat({name: over_cells(name) for name in names}, names=["suite"]).reset_index(0)


def means_only(table):
    """For suites with too few samples in a cell for the worst cell to mean anything."""
    return table.drop(columns=table.filter(like="worst").columns)


def penguins():
    table = read("penguins").query("estimator != 'empirical' and bandwidth == 'median'")
    return table[["n", "estimator", "ratio", "ratio_se", "ball_coverage"]]


def _times(ratio):
    return f"{shown(ratio)}× faster" if ratio >= 1 else f"{shown(1 / ratio)}× slower"


def speed():
    table = pd.concat(read(f"speed_{part}") for part in ("mmd", "tests", "embed"))
    ratios = table["warm_ratio"].map(_times) + " (" + table["cold_ratio"].map(_times) + ")"
    table = table.assign(ratio=ratios).set_index(["work", "against"])
    one, every = (table[table["cores"] == count] for count in table["cores"].agg(["min", "max"]))
    columns = {"1 core": one["ratio"], f"{every['cores'].iloc[0]} cores": every["ratio"]}
    columns |= {"our seconds": one["our_seconds"], "our MB": one["our_megabytes"]}
    return pd.DataFrame(
        columns | {"their MB": one["their_megabytes"]}, index=one.index
    ).reset_index()


def posterior(part):
    """The estimate's figures, or those of its uncertainty."""
    table = pd.concat(read(f"draws_{suite}") for suite in ("held_out", "tuned_on"))
    return table.set_index(["tables", "bandwidth"]).iloc[:, part].reset_index()


TABLES = {
    "posterior_mean": lambda: posterior(slice(5)),
    "posterior_spread": lambda: posterior(slice(5, None)),
    "headline": headline,
    "standard": lambda: over_cells("standard"),
    "real_tables": lambda: side_by_side("skewed", "held_out"),
    "own_call": lambda: side_by_side("own_call", "own_call_held_out").drop(columns="bandwidth"),
    "ablation": ablation,
    "regularisers": regularisers,
    "gaps": lambda: over_cells("gaps").drop(columns="bandwidth"),
    "other_suites": lambda: means_only(
        side_by_side("sampler_risk", "large", "laplace", "matern", "sample")
    ),
    "hard": lambda: over_cells("hard"),
    "reference": lambda: means_only(over_cells("reference")),
    "penguins": penguins,
    "power_two_samples": lambda: with_mean(powers()[["default", *RIVAL_TESTS]]),
    "power_ablation": lambda: (
        powers().drop(columns=RIVAL_TESTS).mean().rename_axis("test").reset_index(name="mean power")
    ),
    "power_published": lambda: with_mean(beside_rivals("published")),
    "power_independence": lambda: with_mean(beside_rivals("independence")),
    "conditional_power": conditional_power,
    "designs_level": designs,
    "designs_power": lambda: with_mean(read("designs_power").set_index("problem")),
    "regress_power": regress_power,
    "speed": speed,
    "speed_sums": lambda: ratios_of_time("sums", "wide", "start", "gradient"),
    "speed_small": lambda: ratios_of_time("small"),
    "speed_ranks": lambda: ratios_of_time(
        *(f"ranks_{part}" for part in ("effects", "designs", "fits", "tests"))
    ).drop(columns="over"),
    "speed_release": lambda: ratios_of_time("release").drop(columns="over"),
}


def shown(cell):
    if not isinstance(cell, float):
        return WORDS.get(cell, str(cell))
    if pd.isna(cell):
        return ""
    return f"{cell:,.0f}" if abs(cell) >= 100 else f"{cell:.{3 if abs(cell) >= 0.1 else 2}g}"


def markdown(name):
    table = TABLES[name]() if name in TABLES else read(name)
    if "repeats" in table:
        table = table.drop(columns=["least", "greatest", "fit_seconds"], errors="ignore")
    # An underscore stands for a space, except in the name of a call.
    header = [WORDS.get(column, re.sub("_(?!test)", " ", column)) for column in table.columns]
    rows = [header, ["---"] * len(header), *(map(shown, row) for row in table.itertuples(False))]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


if __name__ == "__main__":
    for page in PAGES:
        old = page.read_text(encoding="utf-8")
        new = BLOCK.sub(lambda found: f"{found[1]}\n{markdown(found[2])}\n{found[3]}", old)
        if "--check" not in sys.argv:
            page.write_text(new, encoding="utf-8")
        elif new != old:
            sys.exit(f"{page.name} is out of date. Run python benchmarks/publish.py.")
