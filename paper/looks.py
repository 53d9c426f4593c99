"""One look for each estimator, in every figure and table."""

from summaries import ESTIMATORS

BANDWIDTH_TITLES = {"median": "median σ²", "narrow": "a tenth of the median σ²"}

_LINES = {
    "empirical": ("#555555", "", "-"),
    "james_stein": ("#D55E00", "s", "-"),
    "rkme": ("#E69F00", "D", "-"),
    "empirical_bayes": ("#0072B2", "o", "-"),
    "bayesian_bootstrap": ("#555555", "s", "--"),
}


def line(estimator, **changes):
    colour, marker, style = _LINES[estimator]
    look = {"color": colour, "marker": marker, "linestyle": style, "label": ESTIMATORS[estimator]}
    return look | changes


def plot_ratios(ax, table, x, estimators):
    """Risk ratios with standard errors against the column `x`, on a log axis."""
    ax.axhline(1, **line("empirical", linewidth=0.8))
    for place, estimator in enumerate(estimators):
        rows = table[table["estimator"] == estimator]
        # Each is set a little aside, so that equal ratios do not hide each other.
        aside = 1.1 ** (place - (len(estimators) - 1) / 2)
        ax.errorbar(aside * rows[x], rows["ratio"], rows["ratio_se"], **line(estimator))
    ax.set_xscale("log")
    ticks = table[x].unique()
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.set_xticks([], minor=True)


def legend_below(ax, columns=6):
    ax.figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=columns)


def with_error(values, errors):
    return values.map("{:.3f}".format) + " ± " + errors.map("{:.3f}".format)
