"""Copy benchmarks/results into the README and the manual: python benchmarks/publish.py

A table stands between the comments <!-- name --> and <!-- end -->. With --check, nothing is
written, and a page that is out of date is an error.
"""

import re
import sys
from pathlib import Path

import pandas as pd
import summaries
from summaries import RIVAL_TESTS, spans

HERE = Path(__file__).resolve().parent
PAGES = [HERE.parent / "README.md", *sorted((HERE.parent / "docs").rglob("*.md"))]
BLOCK = re.compile(r"(<!-- (?!end)(\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
RISK_COLUMNS = {
    "ratio": "risk ratio",
    "worst": "worst cell's",
    "ball": "ball covers",
    "pointwise": "interval covers",
}
# Stored names that do not say what they are.
WORDS = summaries.ESTIMATORS | {
    "se": "±",
    "n": "rows",
    "d": "columns",
    "empirical_bayes": "the default",
    "ball": "ball covers",
    "similarity_tests": "similarity tests",
    "fitted_kalman": "fitted Kalman",
}
OF_ALARMS = "time between alarms over that asked"


def read(name):
    return pd.read_csv(HERE / "results" / f"{name}.csv")


def columns_of(name, *columns):
    return lambda: read(name)[list(columns)]


def spans_of(name, by, *columns):
    return lambda: spans(read(name), by, list(columns))


def risks(**estimators):
    """Of one or more estimators in each suite."""
    found = {
        suite: summaries.over_cells(read(suite).query("estimator in @names"))
        for suite, names in estimators.items()
    }
    table = pd.concat(found, names=["suite"])[list(RISK_COLUMNS)]
    return table.rename(columns=RISK_COLUMNS).reset_index()


def posterior():
    columns = ["tables", "bandwidth", "error at rows", "interval covers", "in its worst table"]
    columns += ["t-interval covers", "ball covers", "radius over bootstrap's"]
    return pd.concat(read(f"draws_{suite}") for suite in ("held_out", "tuned_on"))[columns]


def expectations():
    table = read("expectations_by_question").query("n == 20 and ~question.str.contains('tie')")
    return table[["question", "mean_error_ratio", "mean_coverage", "least_coverage"]]


def designs():
    """Each test's level. A dagger marks fewer than 1,000 nulls."""
    table = read("designs_level").query("~test.str.contains('one kernel')")
    mark = table["repeats"].lt(1000).map({True: "†", False: ""})
    table = table.assign(cell=table["rejected"].map("{:.3f}".format) + mark)
    table = table.pivot_table("cell", "design", "test", "first", sort=False)
    return table.dropna().reset_index()


def powers():
    """Our mean power beside each rival's, and where that rival is furthest ahead."""
    conditional = read("conditional_power").merge(read("conditional_rival"))
    conditional = conditional.set_index("problem")[["our_power", "KCI_power"]]
    tables = {
        "two samples": summaries.powers(read)[["default", *RIVAL_TESTS]],
        "fine detail": summaries.powers(read, "published").filter(regex="default|here"),
        "independence": summaries.powers(read, "independence"),
        "conditional": conditional.set_axis(["default", "causal-learn's KCI"], axis=1),
    }
    rows = [
        (name, rival.removesuffix(", here"), ours.mean(), own.mean(), (own - ours).max())
        for name, table in tables.items()
        for ours in [table.pop("default")]
        for rival, own in table.items()
    ]
    return pd.DataFrame(rows, columns=["problems", "rival", "ours", "theirs", "their best lead"])


def with_mean(table):
    """The last row is the mean, in bold."""
    shown = table.map("{:.2f}".format)
    shown.loc["**mean**"] = table.mean().map("**{:.2f}**".format)
    return shown.reset_index()


def false_alarms():
    names = {
        "false_alarms": "independent rows",
        "days": "real days, dealt at random",
        "ordered": "shops, seasons and weather, in order",
    }
    tables = (read(f"monitor_{part}").assign(streams=name) for part, name in names.items())
    return spans(pd.concat(tables), "streams", [OF_ALARMS])


def mixed_coverage():
    cells, clusters = read("regress_coverage"), read("regress_clusters")
    clusters = clusters.rename(columns=lambda name: name if " " in name else f"{name}, new cluster")
    table = pd.concat(each.filter(regex="^(?!table|repeats)").melt() for each in (cells, clusters))
    return spans(table.set_axis(["interval of", "covers"], axis=1), "interval of", ["covers"])


def resolution():
    table = pd.concat(read(f"resolution_{part}") for part in ("rules", "graphical"))
    return spans(table, "noise", ["mass", "range"])


def headline():
    rivals = summaries.rivals(read).set_index(["suite", "kernel"])
    rivals = rivals.loc["held out"].loc[["the sample's", "narrow"]]
    estimate = [" and ".join(rivals[name].map("{:.2f}".format)) for name in ("ours", "James–Stein")]
    means = {
        "tests": summaries.powers(read)[["default", *RIVAL_TESTS]],
        "screen": summaries.screens(read)[["found", "MMD loop", "energy loop"]],
        "regression": summaries.mixed_powers(read)[["regress", "adonis2"]],
        "fit": read("fit_power")[["fit_test", "Stein test", "KSDAgg"]],
    }
    titles = {
        "tests": "[Test](docs/results/tests.md): power",
        "screen": "[Screen](docs/results/screen.md): changed groups found",
        "regression": "[Mixed model](docs/results/regression.md): power",
        "fit": "[Test of fit](docs/results/fit.md): power",
    }
    rows = [
        (
            "[Estimate](docs/results/one-sample.md): squared error over the plain average's, "
            "under the default kernel and a narrow one",
            estimate[0],
            f"{estimate[1]} (James–Stein)",
        )
    ]
    for name, table in means.items():
        ours, theirs = table.mean().iloc[0], table.mean().iloc[1:]
        rows.append((titles[name], f"{ours:.2f}", f"{theirs.max():.2f} ({theirs.idxmax()})"))
    errors = summaries.shifted_errors(read).set_index("method")["error"]
    title = "[Shift](docs/results/shift.md): error of a model's estimated accuracy"
    rows.append((title, f"{errors['expect']:.3f}", f"{errors['boosted']:.3f} (boosted weights)"))
    return pd.DataFrame(rows, columns=["measure", "bayeskme", "best rival"])


def _times(ratio):
    return f"{shown(ratio)}× faster" if ratio >= 1 else f"{shown(1 / ratio)}× slower"


def speed():
    table = pd.concat(read(f"speed_{part}") for part in ("mmd", "tests")).query("cores == 1")
    table = table.query("~against.str.match('our|floor')")
    times = {start: table[f"{start}_ratio"].map(_times) for start in ("warm", "cold")}
    return table[["work", "against", "our_seconds"]].assign(**times)


TABLES = {
    "headline": headline,
    "rivals": lambda: summaries.rivals(read),
    "posterior": posterior,
    "hard": lambda: risks(hard=["empirical_bayes"], gaps=["empirical_bayes"]).drop(
        columns="estimator"
    ),
    "reference": lambda: risks(reference=["same", "shifted", "stretched"]).drop(
        columns=["suite", "worst cell's"]
    ),
    "dirichlet": lambda: risks(held_out=["empirical_bayes", "dirichlet_process"]).drop(
        columns=["suite", "worst cell's"]
    ),
    "expectations": expectations,
    "designs_level": designs,
    "powers": powers,
    "dirty_power": columns_of("dirty_power", "call", "the column that matters", "clean", "dirty"),
    "effects_cells": spans_of("effects_cells", "measure", "coverage", "over_plugin"),
    "effects_designs": spans_of("effects_designs", "option", "coverage", "without_the_option"),
    "screen_power": lambda: summaries.screens(read),
    "screen_designs": columns_of("screen_designs", "problem", "found", "false share"),
    "false_alarms": false_alarms,
    "monitor_delay": columns_of("monitor_delay", "drift", "our delay", "their delay"),
    "regress_risk": lambda: summaries.mixed_risks(read),
    "regress_coverage": mixed_coverage,
    "regress_level": columns_of("regress_level", "design", "rejected"),
    "regress_power": lambda: summaries.mixed_powers(read),
    "groups_risk": spans_of("groups_risk", "groups", "ratio", "james_stein", "similarity_tests"),
    "groups_means": spans_of(
        "groups_means", "quantity", "error over plain mean's", "error over normal model's", "covers"
    ),
    "groups_learning": columns_of("groups_learning", "task", "shrunk", "plain"),
    "shift_shares": lambda: summaries.shares(read),
    "shift_errors": lambda: summaries.shifted_errors(read),
    "shift_effects": columns_of(
        "shift_effects", "table", "contrast", "DoubleML", "means covered", "quantiles covered"
    ),
    "shift_contrasts": columns_of(
        "shift_contrasts", "case", "mean covered", "Welch's covers", "width over Welch's"
    ),
    "fit_power": lambda: with_mean(read("fit_power").set_index("problem")),
    "rules": lambda: summaries.rules(read),
    "resolution": resolution,
    "covariance": spans_of(
        "operators_covariance", "table", "empirical_bayes", "james_stein", "rkme"
    ),
    "filtering": spans_of("operators_filtering", "linear", "error", "fitted_kalman"),
    "graphical_penguins": columns_of("graphical_penguins", "method", "error", "categories_right"),
    "speed": speed,
    "low_rank_coverage": columns_of("low_rank_coverage", "d", "bandwidth", "ball", "risk_ratio"),
}


def shown(cell):
    if not isinstance(cell, float):
        return WORDS.get(cell, str(cell))
    if pd.isna(cell):
        return ""
    return f"{cell:,.0f}" if abs(cell) >= 100 else f"{cell:.{3 if abs(cell) >= 0.1 else 2}g}"


def markdown(name):
    table = TABLES[name]() if name in TABLES else read(name)
    # An underscore stands for a space, except in the name of a call.
    header = [
        WORDS.get(column, re.sub("_(?!test|sample)", " ", column)) for column in table.columns
    ]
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
