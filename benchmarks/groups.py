"""Many small groups: risk and coverage against exact truth, cost, and learning from bags."""

import multiprocessing
import resource

import group_populations as cases
import numpy as np
import pandas as pd
from parts import averaged, main, ratio_with_error, timed
from populations import BANDWIDTHS
from scipy import ndimage, stats
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import bayeskme as bk
from bayeskme import learn

ROWS = 10
ESTIMATORS = {"shrunk": "empirical_bayes", "plain": "empirical"}
HELD_OUT = 0.25


def one_fit(make, scale, rng):
    """Mean losses over the groups, the balls' coverage, and similarity tests' losses."""
    population = make(rng)
    kernel = bk.kernels.choose(population.pooled(rng), kernel=bk.kernels.Gaussian(), scale=scale)
    labels = np.repeat(np.arange(len(population)), ROWS)
    rows = np.vstack([population.sample(rng, group, ROWS) for group in range(len(population))])
    groups = bk.embed_groups(rows, labels, kernel=kernel, seed=rng, progress=False)
    pairs = [(p.distance(population.embedding(g, kernel)), p.radius()) for g, p in groups.items()]
    distances, radii = np.transpose(pairs)
    sizes = np.bincount(labels)
    plain, james_stein, similarity = cases.rival_losses(population, rows, sizes, kernel.bandwidth)
    covered = np.mean(distances <= radii)
    return np.mean(distances**2), plain.mean(), james_stein.mean(), covered, similarity


def risk(repeats=None, seed=0, names=tuple(cases.CASES)):
    """Risk over the plain averages', at 10 rows a group. The rival is tuned on the truth."""
    rows = []
    for number, name in enumerate(names):
        for bandwidth, scale in BANDWIDTHS.items():
            rng, make = np.random.default_rng([seed, number]), cases.CASES[name]
            count = repeats or int(np.clip(160 // len(make(rng)), 2, 80))
            found = zip(*(one_fit(make, scale, rng) for _ in range(count)), strict=True)
            ours, plain, james_stein, covered, similarity = map(np.array, found)
            ratio, error = ratio_with_error(ours, plain)
            row = {"groups": name, "bandwidth": bandwidth, "ratio": ratio, "se": error}
            row["james_stein"] = james_stein.mean() / plain.mean()
            row["similarity_tests"] = similarity.mean(axis=0).min() / plain.mean()
            rows.append(row | {"ball": covered.mean(), "repeats": count})
    return pd.DataFrame(rows)


def _cost(count, repeats, seed):
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(count), 5)
    rows = rng.normal(size=(len(labels), 3)) + rng.normal(0, 0.5, (count, 3))[labels]
    runs = []
    for _ in range(repeats):
        groups, fitting = timed(bk.embed_groups, rows, labels)
        # Printing estimates every group.
        seconds = {"fit, seconds": fitting + timed(repr, groups)[1]}
        steps = {
            "summary": groups.summary,
            "expect": lambda g=groups: g.expect(0),
            "map": groups.plot,
        }
        runs.append(seconds | {f"{name}, seconds": timed(step)[1] for name, step in steps.items()})
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {"groups": count, **pd.DataFrame(runs).min(), "peak megabytes": peak}


def cost(repeats=1, seed=0):
    """Processor time and peak memory for groups of five rows, each size in a new process."""
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        return pd.DataFrame([pool.apply(_cost, (n, repeats, seed)) for n in (2000, 20_000)])


def shaped_bags(count, rows, rng):
    """Both classes have mean 0 and covariance I. One is normal, and the other a noisy ring."""
    labels, bags = np.arange(count) % 2, rng.normal(size=(count, rows, 2))
    rings = bags / np.linalg.norm(bags, axis=2, keepdims=True) * np.sqrt(2 * (1 - 0.3**2))
    rings += 0.3 * rng.normal(size=bags.shape)
    return list(np.where(labels[:, None, None], rings, bags)), labels


@averaged(5)
def shapes(rng):
    """Accuracy on 200 new bags whose classes differ only in shape, after training on 100."""
    for rows in (10, 30, 50):
        train, test = shaped_bags(100, rows, rng), shaped_bags(200, rows, rng)
        models = {k: learn.SupportMeasureClassifier(estimator=e) for k, e in ESTIMATORS.items()}
        yield {"rows": rows}, {name: m.fit(*train).score(*test) for name, m in models.items()}


def pupils(rng):
    """Ten pupils from each of the 160 schools."""
    return cases.school_table().groupby("school").sample(ROWS, random_state=rng)


def school_sectors(rng):
    schools = [rows for _, rows in pupils(rng).groupby("school")]
    bags = [rows[["ses", "mAch", "minrty", "sx"]] for rows in schools]
    labels = [rows["sector"].iloc[0] for rows in schools]
    split = train_test_split(bags, labels, test_size=HELD_OUT, random_state=rng.integers(2**31))
    models = {k: learn.SupportMeasureClassifier(estimator=e) for k, e in ESTIMATORS.items()}
    return {name: model.fit(*split[::2]).score(*split[1::2]) for name, model in models.items()}


def on_new_domains(X, y, domains, components, rng):
    names = np.unique(domains)
    test = np.isin(domains, rng.choice(names, int(HELD_OUT * len(names)), replace=False))
    variants = {name: {"estimator": estimator} for name, estimator in ESTIMATORS.items()}
    variants["ignoring_domains"] = {"estimator": "empirical", "penalty": 1e6}
    scores = {}
    for name, options in variants.items():
        features = learn.DomainInvariantComponents(components, **options)
        train = features.fit_transform(X[~test], y[~test], groups=domains[~test])
        model = LogisticRegression(C=100, max_iter=1000).fit(train, y[~test])
        scores[name] = model.score(features.transform(X[test]), y[test])
    return scores


def new_schools(rng):
    table = pupils(rng)
    is_high = (table["mAch"] > cases.school_table()["mAch"].median()).to_numpy()
    X = table[["ses", "meanses", "minrty", "sx"]]
    return on_new_domains(X, is_high, table["school"].to_numpy(), 5, rng)


def new_angles(rng):
    digits, domains = load_digits(), np.repeat(np.arange(40), ROWS)
    picks, angles = rng.permutation(len(digits.target))[: len(domains)], rng.uniform(-40, 40, 40)
    turned = zip(digits.images[picks], angles[domains], strict=True)
    X = np.array([ndimage.rotate(*each, reshape=False, order=1).ravel() for each in turned])
    return on_new_domains(X, digits.target[picks], domains, 20, rng)


TASKS = {
    "bags: a school's sector": school_sectors,
    "new schools: a pupil's score": new_schools,
    "new angles: a digit": new_angles,
}


def learning(repeats=12, seed=0):
    """Held-out accuracy, and a paired 90% interval for shrunk less plain.

    The splits overlap, so the variance has Nadeau and Bengio's correction.
    """
    rows = []
    for name, task in TASKS.items():
        scores = pd.DataFrame([task(np.random.default_rng([seed, r])) for r in range(repeats)])
        gain = scores["shrunk"] - scores["plain"]
        error = gain.std() * np.sqrt(1 / repeats + HELD_OUT / (1 - HELD_OUT))
        half = stats.t.ppf(0.95, repeats - 1) * error
        ends = {"lower": gain.mean() - half, "upper": gain.mean() + half}
        rows.append({"task": name, **scores.mean(), **ends, "repeats": repeats})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    main("groups", [risk, cost, shapes, learning])
