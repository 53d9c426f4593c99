"""Whether conditionals and beliefs have the right spread, on models whose answer is known.

Each figure is a mean over queries that the model itself would produce: the `mass` that the true
central 90% set gets, the width of the 90% `range` over the exact one, and the `error` of the mean
in exact deviations.
"""

import itertools
import warnings

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import peers
from draws import covered, interval_score
from parts import main, rms
from real_tables import r_table
from scipy.signal import lfilter
from scipy.stats import norm

import bayeskme as bk

ROWS, QUERIES = 500, 40
NOISES = (0.05, 0.2, 1.0)
Z = norm.ppf(0.95)


def measured(results, means, deviations):
    """`results` are embeddings of one column, and each should be normal."""
    masses, ranges, errors, variances = [], [], [], []
    for found, mean, deviation in zip(
        results, *np.broadcast_arrays(means, deviations), strict=True
    ):
        masses.append(found.expect(lambda y: np.ravel(abs(y - mean) < Z * deviation)))  # noqa: B023
        ranges.append(np.ptp(np.ravel(found.quantile([0.05, 0.95]))) / (2 * Z * deviation))
        first, second = np.ravel(found.expect())[0], found.expect(lambda y: np.ravel(y) ** 2)
        errors.append((first - mean) / deviation)
        variances.append(second - first**2)
    figures = {"mass": np.mean(masses), "range": np.mean(ranges), "error": rms(errors)}
    return figures | {"negative_variances": np.mean(np.less(variances, -1e-12))}


def conditioned(variance, noise):
    """The gain and the deviation of a normal of this variance, seen through this noise."""
    gain = variance / (variance + noise**2)
    return gain, np.sqrt(gain) * noise


def on_a_line(rng, noise):
    """Y is X plus noise, and X is standard normal in the training rows."""
    x, new = rng.normal(size=ROWS), rng.normal(size=QUERIES)
    cond = bk.conditional(x, x + noise * rng.normal(size=ROWS))

    def prior(mean, deviation):
        return bk.embed_distribution(dist.Normal(mean, deviation), kernel=cond.kernel_x)

    yield "cond.at", measured(map(cond.at, new), new, noise)
    found = (bk.sum_rule(cond, prior(mean, 0.1)) for mean in new[:5])
    yield "sum rule, prior of deviation 0.1", measured(found, new[:5], np.hypot(0.1, noise))
    for mean, deviation in ((0.0, 1.0), (0.5, 0.5), (0.5, 0.1)):
        gain, exact = conditioned(deviation**2, noise)
        seen, belief = mean + np.hypot(deviation, noise) * new, prior(mean, deviation)
        found = (bk.bayes_rule(cond, belief, y) for y in seen)
        name = f"Bayes' rule, prior of deviation {deviation:g}"
        yield name, measured(found, mean + gain * (seen - mean), exact)


def chain(rng, steps, memory):
    """A stationary autoregression of variance one."""
    shocks = rng.normal(0, np.sqrt(1 - memory**2), steps)
    return lfilter([1], [1, -memory], shocks, zi=[memory * rng.normal()])[0]


def kalman(seen, memory, noise):
    """The state's means and deviations after each observation."""
    mean, variance, found = 0.0, 1.0, []
    for y in seen:
        mean, variance = memory * mean, memory**2 * variance + 1 - memory**2
        gain, deviation = conditioned(variance, noise)
        mean, variance = mean + gain * (y - mean), deviation**2
        found.append((mean, deviation))
    return np.transpose(found)


def sequences(rng, noise, memory=0.9):
    """A noisy sensor on an autoregression."""
    states, later = chain(rng, ROWS, memory), chain(rng, 3 * QUERIES, memory)
    record, seen = rng.normal(states, noise), rng.normal(later, noise)
    means, deviations = kalman(seen, memory, noise)
    tracker = bk.graphical.KernelFilter().fit(states, record)
    beliefs = tracker.filter(seen)
    yield "filter", measured(beliefs, means, deviations)
    some, ahead = slice(None, None, 20), np.sqrt((memory * deviations) ** 2 + 1 - memory**2)
    found = (tracker.forecast(belief)[0] for belief in beliefs[some])
    yield "filter's forecast", measured(found, memory * means[some], ahead[some])
    found = map(tracker.predict_observation, beliefs[some])
    yield "filter's observation", measured(found, means[some], np.hypot(deviations[some], noise))
    found = bk.graphical.SpectralHMM().fit(record).predict(seen)[1:]
    yield "hidden Markov model", measured(found, memory * means[:-1], np.hypot(ahead, noise)[:-1])


def networks(rng, noise):
    """A chain of three nodes, each the one before plus noise; and an agent with such a sensor."""
    a, new = rng.normal(size=ROWS), rng.normal(size=QUERIES)
    b = rng.normal(a, noise)
    table = pd.DataFrame({"a": a, "b": b, "c": rng.normal(b, noise)})
    network = bk.graphical.BeliefPropagation([("a", "b"), ("b", "c")]).fit(table)
    found = (network.infer({"a": value})["c"] for value in new)
    yield "belief propagation", measured(found, new, np.sqrt(2) * noise)
    before, still = rng.normal(size=ROWS), np.zeros(ROWS)
    agent = bk.graphical.KernelPOMDP(0.5).fit(before, still, -(before**2), a, b)
    (gain, exact), seen = conditioned(1, noise), np.hypot(1, noise) * new
    yield "POMDP", measured((agent.update(agent.prior, 0, y) for y in seen), gain * seen, exact)


FAMILIES = {"rules": on_a_line, "sequences": sequences, "networks": networks}
REAL = {  # the package, the table, the inputs and the output
    "diamonds' prices": ("ggplot2", "diamonds", ["carat", "cut", "color", "clarity"], "price"),
    "body weights": ("openintro", "bdims", ["hgt", "wai_gi", "hip_gi", "che_gi"], "wgt"),
    "concrete": ("modeldata", "concrete", ["cement", "water", "age"], "compressive_strength"),
    "geyser's eruptions": ("datasets", "faithful", ["waiting"], "eruptions"),
    "doctor visits": ("AER", "NMES1988", ["chronic", "health", "insurance", "age"], "visits"),
    "card balances": ("ISLR", "Credit", ["Income", "Limit", "Student"], "Balance"),
}


def held_out(repeats, seed):
    """How the 90% range of `cond.at` holds real rows that it has not seen."""
    rng, rows = np.random.default_rng(seed), []
    for name, (package, item, inputs, output) in REAL.items():
        for _ in range(repeats):
            table = r_table(package, item).sample(frac=1, random_state=rng)
            new, old = table[: 2 * QUERIES], table[2 * QUERIES :][:ROWS]
            cond, truth = bk.conditional(old[inputs], old[output]), new[output].to_numpy()
            with warnings.catch_warnings(action="ignore", category=bk.BayesKMEWarning):
                ends = [cond.at(row).quantile([0.05, 0.95]) for _, row in new[inputs].iterrows()]
            lower, upper = np.reshape(ends, (-1, 2)).T
            score = interval_score(lower, upper, truth) / table[output].std()
            rows.append({"table": name, "covers": covered(lower, upper, truth), "score": score})
    return rows


def figures(family, repeats, seed):
    """Any release can run this."""
    if family == "real":
        return held_out(repeats, seed)
    rows = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bk.BayesKMEWarning)  # Some queries lie beyond the data.
        for noise, repeat in itertools.product(NOISES, range(repeats)):
            found = FAMILIES[family](np.random.default_rng([seed, repeat]), noise)
            rows += [{"call": call, "noise": noise} | each for call, each in found]
    return rows


def compared(family, repeats, seed, by=("call", "noise")):
    released = peers.call(
        "our_resolution", release="0.2", family=family, repeats=repeats, seed=seed
    )
    ours, theirs = (
        pd.DataFrame(rows).groupby(list(by), sort=False).mean()
        for rows in (figures(family, repeats, seed), released["value"])
    )
    return ours.join(theirs.add_prefix("0.2's ")).assign(repeats=repeats).reset_index()


def rules(repeats=10, seed=0):
    """The conditional and the rules, beside release 0.2 on the same samples."""
    return compared("rules", repeats, seed)


def graphical(repeats=4, seed=0):
    """The graphical models, likewise."""
    return pd.concat(compared(family, repeats, seed) for family in ("sequences", "networks"))


def real(repeats=4, seed=0):
    """The 90% range's coverage of new rows, and its interval score in the output's deviations."""
    return compared("real", repeats, seed, by=["table"])


if __name__ == "__main__":
    main("resolution", [rules, graphical, real])
