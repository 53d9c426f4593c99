"""The posterior's mean, draws, intervals and ball, on real tables and beside their rivals.

The rivals are release 0.2's estimate, the plain average's t-interval, and the bootstrap's ball.
"""

import numpy as np
import pandas as pd
import parts
import peers
import populations
from scipy import stats

import bayeskme as bk

SIZES = (10, 40)
TEST_ROWS = 60
DRAWS = 1000
FITS_WITH_DRAWS = 5  # in each cell
SUITES = {
    "held out": populations.held_out,
    "tuned on": lambda: (
        populations.real_tables() | populations.skewed() | populations.long_tailed()
    ),
}


def interval_score(lower, upper, truth):
    """Of 90% intervals: the width, and 20 times any miss."""
    miss = np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0)
    return np.mean(upper - lower + 20 * miss)


def covered(lower, upper, truth):
    return np.mean((lower <= truth) & (truth <= upper))


def fits(suite, repeats, seed):
    """Each sample's cell, its fit, the table and its Gram matrix, and which rows were picked."""
    for number, (name, table) in enumerate(SUITES[suite]().items()):
        for bandwidth, scale in populations.BANDWIDTHS.items():
            kernel = bk.kernels.choose(table, kernel=bk.kernels.Gaussian(), scale=scale)
            gram = kernel(table)
            for size in SIZES:
                generator = np.random.default_rng([seed, number, size])
                for repeat, picked in enumerate(
                    generator.integers(len(table), size=(repeats, size))
                ):
                    cell = {"population": name, "bandwidth": bandwidth, "n": size, "repeat": repeat}
                    yield (
                        cell,
                        bk.embed(table[picked], kernel=kernel, seed=repeat),
                        table,
                        gram,
                        picked,
                    )


def errors(post, table, gram, picked):
    """Squared errors in the norm and at rows outside the sample, those rows, and their truth."""
    unseen = np.setdiff1d(np.arange(len(table)), picked)
    # Given that a row was not sampled, the sample is one from the other rows.
    truth = (gram[unseen].sum(axis=1) - gram[unseen, unseen]) / (len(table) - 1)
    values, plain = post(table), gram[picked].mean(axis=0)
    figures = {
        "loss": post.norm() ** 2 - 2 * values.mean() + gram.mean(),
        "plain_loss": plain[picked].mean() - 2 * plain.mean() + gram.mean(),
        "at_rows": np.mean((values[unseen] - truth) ** 2),
        "plain_at_rows": np.mean((plain[unseen] - truth) ** 2),
    }
    return figures, unseen, truth


def estimates(suite, repeats, seed):
    """Any release can run this."""
    return [errors(*fit)[0] for _, *fit in fits(suite, repeats, seed)]


def one_sample(cell, post, table, gram, picked):
    figures, unseen, truth = errors(post, table, gram, picked)
    generator, size = np.random.default_rng(cell["repeat"]), len(picked)
    some = generator.permutation(len(unseen))[:TEST_ROWS]
    unseen, truth = unseen[some], truth[some]
    interval = post.interval(table[unseen])

    features = gram[np.ix_(picked, unseen)]
    half_width = stats.t.ppf(0.95, size - 1) * stats.sem(features)
    t_interval = features.mean(axis=0) - half_width, features.mean(axis=0) + half_width
    moves = generator.multinomial(size, np.full(size, 1 / size), DRAWS) / size - 1 / size
    own_gram = gram[np.ix_(picked, picked)]
    figures |= {
        "interval": covered(*interval, truth),
        "score": interval_score(*interval, truth),
        "t_interval": covered(*t_interval, truth),
        "t_score": interval_score(*t_interval, truth),
        "ball": float(figures["loss"] <= post.radius() ** 2),
        "radius": post.radius(),
        "bootstrap_radius": np.sqrt(np.quantile(np.sum(moves @ own_gram * moves, axis=1), 0.9)),
    }
    if cell["repeat"] < FITS_WITH_DRAWS:
        drawn = post.to_arviz(at=table[unseen]).posterior
        values = drawn["embedding"].values.reshape(-1, len(unseen))
        offsets, error = values.mean(axis=0) - post(table[unseen]), stats.sem(values)
        # Far from all the rows, the values underflow.
        figures["squared_offset"] = np.mean((offsets / np.maximum(error, 1e-100)) ** 2)
        figures["within_radius"] = np.mean(drawn["distance"].values <= post.radius())
    return cell | figures


def summarised(samples):
    """Ratios of errors are geometric means over the cells, and the rest are plain means."""
    cells = samples.groupby(["population", "n"]).mean(numeric_only=True)
    risk = cells["loss"] / cells["plain_loss"]
    return {
        "risk": stats.gmean(risk),
        "0.2's risk": stats.gmean(cells["released_loss"] / cells["plain_loss"]),
        "worst cell": risk.max(),
        "error at rows": stats.gmean(cells["at_rows"] / cells["plain_at_rows"]),
        "0.2's at rows": stats.gmean(cells["released_at_rows"] / cells["plain_at_rows"]),
        "interval covers": cells["interval"].mean(),
        "in its worst table": cells["interval"].groupby("population").mean().min(),
        "t-interval covers": cells["t_interval"].mean(),
        "score over t's": (cells["score"] / cells["t_score"]).mean(),
        "ball covers": cells["ball"].mean(),
        "radius over bootstrap's": (cells["radius"] / cells["bootstrap_radius"]).mean(),
        "draws' mean off, in standard errors": np.sqrt(cells["squared_offset"].mean()),
        "draws within the radius": cells["within_radius"].mean(),
    }


def measured(suite, repeats, seed):
    samples = pd.DataFrame(one_sample(*fit) for fit in fits(suite, repeats, seed))
    released = peers.call("our_estimates", release="0.2", suite=suite, repeats=repeats, seed=seed)
    samples = samples.join(pd.DataFrame(released["value"]).add_prefix("released_"))
    return pd.DataFrame(
        {"tables": suite, "bandwidth": bandwidth} | summarised(own) | {"repeats": repeats}
        for bandwidth, own in samples.groupby("bandwidth")
    )


def held_out(repeats=100, seed=0):
    """Errors over the plain average's, and coverage at 90%, on tables that were not tuned on."""
    return measured("held out", repeats, seed)


def tuned_on(repeats=15, seed=0):
    """The same on the tables that the constants were chosen on."""
    return measured("tuned on", repeats, seed)


if __name__ == "__main__":
    parts.main("draws", [held_out, tuned_on])
