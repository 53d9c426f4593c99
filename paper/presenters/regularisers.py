"""Other filters and Gaussian processes, in the norm and at single rows."""

import looks
import pandas as pd
import summaries
from scipy import stats

COMMANDS = ["shrinkage.py regularisers"]
QUICK = []
MEASURES = {"ratio": "norm", "pointwise_ratio": "rows"}


def present(read, page):
    cells = read("shrinkage_regularisers").query("estimator != 'empirical'")
    groups = cells.groupby(["bandwidth", "estimator"], sort=False)
    means = groups[list(MEASURES)].agg(stats.gmean)
    table = pd.DataFrame(index=cells["estimator"].unique())
    table["estimator"] = table.index.map(summaries.ESTIMATORS)
    for bandwidth in looks.BANDWIDTH_TITLES:
        own = means.xs(bandwidth)
        for measure, words in MEASURES.items():
            table[f"{bandwidth}, {words}"] = own[measure]
        page.fact(f"gp-{bandwidth}-pointwise", own.loc["gp_lebesgue", "pointwise_ratio"])
        page.fact(f"ours-{bandwidth}-pointwise", own.loc["empirical_bayes", "pointwise_ratio"])
    page.table("regularisers", table, ",.2f")
    page.fact("regularisers-repeats", cells["repeats"].iloc[0], "d")
