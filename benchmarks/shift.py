"""`reweight` and `contrast` on real tables, beside QuaPy, DoubleML and the usual weights."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import peers
import shift_problems as problems
from parts import main, rms, timed
from real_tables import r_table
from scipy import linalg, optimize, stats
from scipy.spatial.distance import cdist
from shift_problems import TABLES, table
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

import bayeskme as bk

warnings.simplefilter("ignore", bk.BayesKMEWarning)


def _generators(name, repeats, seed):
    return [np.random.default_rng([seed, list(TABLES).index(name), r]) for r in range(repeats)]


def _holds(found, truth):
    return np.mean((found["lower"] <= truth + 1e-9) & (truth - 1e-9 <= found["upper"]))


def _reweighted(name, source, target, **options):
    rows = table(name).rows
    return bk.reweight(rows.iloc[source], rows.iloc[target], missing="keep", **options)


def shares(repeats=40, seed=0, names=tuple(TABLES)):
    """Mean absolute error of the classes' shares in 200 rows, coverage, and the test's level."""
    found = []
    for per_class, name in ((n, name) for n in (30, 300) for name in names):
        _, numbers, label = table(name)
        drawn = [problems.label_shift(name, per_class, g) for g in _generators(name, repeats, seed)]
        sources, targets = map(np.array, zip(*drawn, strict=True))
        truths = np.array(
            [np.bincount(label[t], minlength=label.max() + 1) / len(t) for t in targets]
        )
        arrays = {
            "sources": numbers[sources],
            "labels": label[sources],
            "targets": numbers[targets],
        }
        theirs = np.abs(peers.remembered("quapy_shares", **arrays) - truths[:, None]).mean((0, 2))
        ours = []
        for (source, target), truth in zip(drawn, truths, strict=True):
            shift = _reweighted(name, source, target, labels=label[source])
            error = np.abs(shift.shares["estimate"] - truth).mean()
            wrong = problems.mistakes(name)[1]
            of_error = _holds(shift.expect(wrong[source]), wrong[target].mean())
            ours.append([error, _holds(shift.shares, truth), of_error, shift.pvalue <= 0.05])
        error, covers, of_error, level = np.mean(ours, axis=0)
        row = {"rows a class": per_class, "table": name, "reweight": error}
        row |= dict(zip(["EMQ", "KDEy", "PACC"], theirs, strict=True))
        found.append(row | {"covers": covers, "a model's error covered": of_error, "level": level})
    return pd.DataFrame(found)


def new_class(repeats=20, seed=0):
    """How often the test finds that 30% of the target is of a class that the source lacks."""
    digits = load_digits(as_frame=True)
    cases = {"diamonds": table("diamonds")[::2], "digits": (digits.data, digits.target.to_numpy())}
    found = []
    for name, (rows, label) in cases.items():
        rejected = []
        for rng in _generators("diamonds", repeats, seed):
            pools = [rng.permutation(np.flatnonzero(label == k)) for k in range(4)]
            source = np.concatenate([pool[:30] for pool in pools[1:]])
            counts = [60, *rng.multinomial(140, rng.dirichlet(np.ones(3)))]
            target = np.concatenate([p[30 : 30 + n] for p, n in zip(pools, counts, strict=True)])
            shift = bk.reweight(rows.iloc[source], rows.iloc[target], labels=label[source])
            rejected.append(shift.pvalue <= 0.05)
        found.append({"table": name, "power": np.mean(rejected)})
    return pd.DataFrame(found)


def _by_odds(model, source, target):
    """Each third of the rows is scored by a model of the others."""
    X, y = np.vstack([source, target]), np.repeat([0, 1], [len(source), len(target)])
    chances = cross_val_predict(model, X, y, cv=3, method="predict_proba")[: len(source), 1]
    return chances / (1 - chances.clip(max=0.99))


def _by_matching(source, target):
    """Kernel mean matching (Huang et al. 2007), at the median bandwidth."""
    squares = cdist(source, np.vstack([source, target]), "sqeuclidean")
    gram = np.exp(-squares / np.median(squares))
    root = linalg.cholesky(gram[:, : len(source)] + 1 + 1e-3 * np.eye(len(source)))
    aim = linalg.solve_triangular(root, gram[:, len(source) :].mean(axis=1) + 1, trans="T")
    return optimize.nnls(root, aim, maxiter=10_000)[0]


RIVAL_WEIGHTS = {
    "logistic": partial(_by_odds, LogisticRegression(C=0.1, max_iter=500)),
    "boosted": partial(_by_odds, HistGradientBoostingClassifier(max_iter=30, max_depth=3)),
    "mean matching": _by_matching,
}


def errors(repeats=60, seed=0, names=tuple(TABLES), rivals=RIVAL_WEIGHTS):
    """Root mean squared error of a model's error rate in a shifted target, from 500 rows of each.

    Coverage is also given where a fifth of the target lies outside the source.
    """
    found = []
    for name in names:
        (_, wrong), numbers, misses, covers = (
            problems.mistakes(name),
            table(name).numbers,
            [],
            [],
        )
        for rng in _generators(name, repeats, seed):
            source, target, truth = problems.covariate_shift(name, rng)
            shift = _reweighted(name, source, target)
            ours, pair = shift.expect(wrong[source]), (numbers[source], numbers[target])
            weights = [shift.weights, None, *(rival(*pair) for rival in rivals.values())]
            means = [np.average(wrong[source], weights=each) for each in weights]
            misses.append(np.array([ours["estimate"], *means]) - truth)
            source, target, far_truth = problems.covariate_shift(name, rng, outside=0.2)
            shift = _reweighted(name, source, target)
            far = _holds(shift.expect(wrong[source]), far_truth)
            covers.append([_holds(ours, truth), far, shift.overlap])
        titles = ["expect", "our weights", "no weights", *rivals]
        row = {"table": name, **dict(zip(titles, map(rms, np.transpose(misses)), strict=True))}
        titles = ["covers", "covers, a fifth outside", "overlap there"]
        found.append(row | dict(zip(titles, np.mean(covers, axis=0), strict=True)))
    return pd.DataFrame(found)


def effects(repeats=60, seed=0, names=tuple(TABLES), compared=15):
    """An average effect's root mean squared error from 800 rows, and coverage.

    The errors and times are of the first 15 samples, which DoubleML was given too.
    """
    found, levels = [], [0.25, 0.5, 0.9]
    for name in names:
        drawn = [problems.treatment(name, rng) for rng in _generators(name, repeats, seed)]
        rows, treated, outcomes, _ = map(np.array, zip(*drawn[:compared], strict=True))
        arrays = {"covariates": table(name).numbers[rows], "treated": treated, "outcomes": outcomes}
        theirs, ours = np.array(peers.remembered("doubleml_effects", **arrays)), []
        for rows, is_treated, y, both in drawn:
            Z = table(name).rows.iloc[rows]
            call = partial(bk.contrast, given=(Z[is_treated], Z[~is_treated]), missing="keep")
            diff, seconds = timed(call, y[is_treated], y[~is_treated])
            truth, quantiles = np.mean(both[0] - both[1]), np.quantile(both, levels, axis=1)
            covers = _holds(diff.table, truth), _holds(diff.quantile(levels), quantiles @ [1, -1])
            ours.append([diff.table["estimate"].item(), truth, seconds, *covers])
        estimates, truths, seconds, means, quantiles = np.transpose(ours)
        some = truths[:compared]
        row = {"table": name, "contrast": rms(estimates[:compared] - some)}
        row |= {"DoubleML": rms(theirs[:, 0] - some)}
        row |= {"time over DoubleML's": np.median(seconds) / np.median(theirs[:, 3])}
        row |= {"means covered": means.mean(), "quantiles covered": quantiles.mean()}
        row |= {"DoubleML covers": _holds({"lower": theirs[:, 1], "upper": theirs[:, 2]}, some)}
        found.append(row)
    return pd.DataFrame(found)


def _rows(first, second, sizes):
    """Two populations of rows, and a function that gives two samples and their options."""
    return first, second, lambda rng: (*map(rng.choice, (first, second), sizes), {})


def _weighted(values, size):
    """Y is drawn in proportion to the root of the value's rank, and weighted back."""
    chances = np.sqrt(stats.rankdata(values) + len(values) / 20)

    def draw(rng):
        picks = rng.choice(len(values), size, p=chances / chances.sum())
        return rng.choice(values, size), values[picks], {"weights": (None, 1 / chances[picks])}

    return values, values, draw


def _clustered(frame, column, cluster, count):
    groups = [own.to_numpy() for _, own in frame.groupby(cluster)[column]]

    def draw(rng):
        picked = [[groups[k] for k in rng.integers(len(groups), size=count)] for _ in range(2)]
        labels = np.repeat(np.arange(2 * count), [len(own) for side in picked for own in side])
        return *map(np.concatenate, picked), {"clusters": labels}

    return frame[column].to_numpy(), frame[column].to_numpy(), draw


def _contrast_cases():
    diamonds, wages = r_table("ggplot2", "diamonds"), r_table("AER", "CPS1988")
    doctors, credit = r_table("AER", "NMES1988"), r_table("modeldata", "credit_data")
    normal = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)

    def split(values, is_first, sizes):
        return _rows(values[is_first].to_numpy(), values[~is_first].to_numpy(), sizes)

    return {
        "normal, 20 and 20": _rows(normal + 0.5, normal, (20, 20)),
        "normal, 10 and 100": _rows(2 * normal, normal, (10, 100)),
        "diamonds' prices, 30 and 30": split(
            diamonds["price"], diamonds["cut"] == "Ideal", (30, 30)
        ),
        "wages, 30 and 300": split(wages["wage"], wages["smsa"] == "yes", (30, 300)),
        "doctors' visits, 100 and 100": split(
            doctors["visits"], doctors["gender"] == "male", (100, 100)
        ),
        "assets, 200 and 200": split(
            credit["Assets"].fillna(0), credit["Status"] == "bad", (200, 200)
        ),
        "a rare cut, 100 and 100": split(
            diamonds["cut"] == "Fair", diamonds["carat"] > 1, (100, 100)
        ),
        "a rare clarity, 100 and 400": split(
            diamonds["clarity"] == "I1", diamonds["carat"] > 1, (100, 400)
        ),
        "weighted wages, 100 and 100": _weighted(wages["wage"].to_numpy(), 100),
        "pupils in 10 schools a side": _clustered(
            r_table("nlme", "MathAchieve"), "MathAch", "School", 10
        ),
        "contraception in 15 districts a side": _clustered(
            r_table("mlmRev", "Contraception").eval("use = use == 'Y'"), "use", "district", 15
        ),
    }


def contrasts(repeats=1000, seed=0):
    """Coverage of means and medians, and the width over Welch's.

    `equivalent` errs if it passes a difference that is at its margin. Each side's rate is that of
    a margin so far from zero that only one of its tests can fail.
    """
    found = []
    for number, (name, (first, second, draw)) in enumerate(_contrast_cases().items()):
        rng, truth, results = (
            np.random.default_rng([seed, number]),
            first.mean() - second.mean(),
            [],
        )
        for _ in range(repeats):
            X, Y, options = draw(rng)
            diff, median = bk.contrast(X, Y, **options), np.nan
            _, _, _, lower, upper = diff.table.iloc[0]
            if X.dtype != bool:
                median = _holds(diff.quantile(0.5), np.median(first) - np.median(second))
            welch = stats.ttest_ind(1.0 * X, 1.0 * Y, equal_var=False).confidence_interval(0.9)
            plain = welch.low <= truth <= welch.high
            results.append(
                [upper < truth, lower > truth, median, plain, upper - lower, np.ptp(welch)]
            )
        below, above, median, plain, width, of_welch = np.mean(results, axis=0)
        row = {"case": name, "mean covered": 1 - below - above, "Welch's covers": plain}
        row |= {"width over Welch's": width / of_welch, "median covered": median}
        found.append(row | {"equivalent errs, worse side": max(below, above)})
    return pd.DataFrame(found)


def cost(repeats=1, seed=0):
    """Seconds and peak megabytes, for 20 columns and so many rows a side."""
    found = []
    for kind in ("contrast", "contrast with given", "reweight", "reweight with labels"):
        done = peers.call("our_shift", kind=kind, threads=1)
        small, large = done["value"]
        row = {"call": kind, "10,000 rows": small, "100,000 rows": large}
        found.append(row | {"ratio": large / small, "megabytes": done["peak"]})
    return pd.DataFrame(found)


if __name__ == "__main__":
    main("shift", [shares, new_class, errors, effects, contrasts, cost])
