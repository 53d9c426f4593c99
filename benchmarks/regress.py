"""The mixed model: risk and coverage on real tables, its tests, its peers in R, and its cost."""

import multiprocessing
import resource
import time
import warnings

import numpy as np
import pandas as pd
import peers
import regress_problems as problems
from parts import main, timed
from real_tables import r_table
from regress_problems import BANDWIDTHS, DESIGNS, TABLES
from scipy.spatial.distance import pdist

import bayeskme as bk

LEVEL, PERMUTATIONS = 0.05, 199
_CELLS_ASKED = 12


def _fit(case, table, kernel, **options):
    return bk.regress(case.formula, table, kernel=kernel, permutations=1, **options)


def _at(fit, case, key):
    return fit.at(dict(zip(case.factors, key, strict=True)))


def _seen(case, table):
    return set(table[list(case.factors)].itertuples(index=False, name=None))


def risk(repeats=2, seed=0, names=tuple(TABLES)):
    """Squared error with five rows a cell, over that of version 0.2's `embed_groups`.

    For empty cells, a fifth of all, it is over that of the pooled embedding.
    """
    rows = []
    for name, bandwidth in ((name, bandwidth) for name in names for bandwidth in BANDWIDTHS):
        case, arguments = TABLES[name], (name, bandwidth, repeats, seed)
        kernel = case.kernel(bandwidth)
        truths, seen, empty = case.truths(kernel), [], []
        for repeat in range(repeats):
            fit = _fit(case, case.sample(rng := np.random.default_rng([seed, repeat])), kernel)
            seen += [_at(fit, case, key).distance(truth) ** 2 for key, truth in truths.items()]
            fit = _fit(case, table := case.sample(rng, empty=0.2), kernel)
            pooled = bk.embed(table[list(case.outcomes)], kernel=kernel, estimator="empirical")
            for key in truths.keys() - _seen(case, table):
                empty.append(
                    [each.distance(truths[key]) ** 2 for each in (_at(fit, case, key), pooled)]
                )
        old, plain = np.mean(
            peers.released("0.2", "regress_problems.losses_of_groups", *arguments), axis=0
        )
        groups = np.mean(problems.losses_of_groups(*arguments), axis=0)[0]
        row = {
            "table": name,
            "bandwidth": bandwidth,
            "regress": np.mean(seen) / old,
            "embed_groups": groups / old,
        }
        row |= {
            "empty cells": np.divide(*np.mean(empty, axis=0)),
            "regress over plain": np.mean(seen) / plain,
        }
        rows.append(row | {"repeats": repeats})
    return pd.DataFrame(rows)


def _quantities(population, outcomes):
    for name in population[list(outcomes)].select_dtypes("number"):
        cut = population[name].quantile(0.25)
        yield "means", lambda rows, name=name: rows[name]
        yield "rates", lambda rows, name=name, cut=cut: rows[name] <= cut


def _holds(table, truth):
    return (table["lower"] <= truth + 1e-9) & (truth - 1e-9 <= table["upper"])


def coverage(repeats=4, seed=0, names=tuple(TABLES)):
    """How often 90% intervals hold the truth. An empty cell is a new level of the cells' term.

    The noisiest are the sixth of the seen cells in which the quantity varies most.
    """
    found = []
    for name, repeat in ((name, repeat) for name in names for repeat in range(repeats)):
        case, rng = TABLES[name], np.random.default_rng([seed, repeat])
        table, population, factors = (
            case.sample(rng, empty=0.2),
            case.population(),
            list(case.factors),
        )
        kernel = case.kernel(list(BANDWIDTHS)[repeat % 2])
        fit, seen, truths = _fit(case, table, kernel), _seen(case, table), case.truths(kernel)
        cells = pd.DataFrame(list(truths), columns=factors)
        is_seen = np.array([key in seen for key in truths])
        kinds = {"seen": is_seen, "empty": ~is_seen}
        for quantity, f in _quantities(population, case.outcomes):
            values = (1.0 * f(population)).groupby(
                [population[each] for each in factors], sort=False
            )
            holds, spread = (
                _holds(fit.expect(f, by=cells), values.mean().to_numpy()).to_numpy(),
                values.std().to_numpy(),
            )
            noisiest = is_seen & (spread >= np.quantile(spread[is_seen], 5 / 6))
            found += [
                (name, quantity, kind, holds[own].mean())
                for kind, own in (kinds | {"noisiest": noisiest}).items()
                if own.any()
            ]
        for kind, own in kinds.items():
            for key in [
                list(truths)[i] for i in rng.permutation(np.flatnonzero(own))[:_CELLS_ASKED]
            ]:
                at = case.cells()[key][list(case.outcomes)][:40]
                (lower, upper), truth = _at(fit, case, key).interval(at), truths[key](at)
                found.append((name, "values", kind, np.mean((lower <= truth) & (truth <= upper))))
    table = pd.DataFrame(found, columns=["table", "quantity", "cells", "covers"])
    table = table.pivot_table("covers", "table", ["quantity", "cells"], sort=False)
    return (
        table.set_axis([", ".join(pair) for pair in table], axis=1)
        .reset_index()
        .assign(repeats=repeats)
    )


def clusters(repeats=60, seed=0):
    """The same for real clusters that the fit has not seen, and for the terms' shares.

    A share's truth is that among all the clusters, of which thirty are drawn with eight rows each.
    """
    rows = []
    for name, case in problems.NESTED.items():
        population, found = case.population(), []
        kernel, shares = case.kernel(), case.shares()
        for repeat in range(repeats):
            table, new = case.sample(np.random.default_rng([seed, repeat]))
            fit = bk.regress(case.formula, table, kernel=kernel, permutations=PERMUTATIONS)
            row = {
                f"share of the {kind} term": holds
                for kind, holds in zip(("fixed", "random"), _holds(fit.table, shares), strict=True)
            }
            own = new[list(case.outcomes)]
            post = fit.at({case.factor: new[case.factor].iloc[0], case.cluster: "new"})
            (lower, upper), truth = post.interval(own), kernel(own, own).mean(axis=1)
            row["values"] = np.mean((lower <= truth) & (truth <= upper))
            for quantity, f in _quantities(population, case.outcomes):
                lower, upper = post.expect_interval(f)
                found.append({quantity: float(lower <= f(new).mean() <= upper)})
            found.append(row)
        rows.append({"table": name, **pd.DataFrame(found).astype(float).mean(), "repeats": repeats})
    return pd.DataFrame(rows)


def _pvalue(design, table, repeat):
    """The tests do not depend on the rank, so it is low."""
    fit = bk.regress(
        design.formula,
        table,
        weights=design.weights,
        rank=4,
        permutations=PERMUTATIONS,
        seed=repeat,
    )
    return fit.test(design.term).pvalue


def level(repeats=400, seed=0, names=tuple(DESIGNS)):
    """The share of true nulls that a term's test rejects at 0.05, while other terms are active."""
    rows = []
    for name in names:
        design = DESIGNS[name]
        # The hardest design is measured more finely.
        count = repeats * (4 if name == "nested, unbalanced" else 1)
        found = [
            _pvalue(design, design.draw(np.random.default_rng([seed, r]), None), r)
            for r in range(count)
        ]
        rows.append(
            {
                "design": name,
                "term": design.term,
                "rejected": np.mean(np.array(found) <= LEVEL),
                "repeats": count,
            }
        )
    return pd.DataFrame(rows)


def power(repeats=50, seed=0):
    """Beside `adonis2` on standardised columns, with the permutations that each design allows."""
    rows = []
    for name, design in DESIGNS.items():
        for change in problems.CHANGES if design.adonis else ():
            tables = [design.draw(np.random.default_rng([seed, r]), change) for r in range(repeats)]
            ours = [_pvalue(design, table, r) for r, table in enumerate(tables)]
            theirs = peers.in_r(problems.ADONIS + design.adonis, tables)
            rows.append(
                {
                    "design": name,
                    "change": change,
                    "regress": np.mean(np.array(ours) <= LEVEL),
                    "adonis2": np.mean(np.ravel(theirs) <= LEVEL),
                    "repeats": repeats,
                }
            )
    return pd.DataFrame(rows)


def agreement(repeats=1, seed=0):
    """The largest relative differences from `adonis2`'s marginal R² and from lme4's fit.

    That of the predictions is their root mean squared difference, over their spread.
    """
    rows, cars = (
        [],
        r_table("datasets", "mtcars").assign(
            gear=lambda t: t["gear"].map({3: "three", 4: "four", 5: "five"})
        ),
    )
    for metric, method in {"euclidean": "euclidean", "braycurtis": "bray"}.items():
        theirs = peers.in_r(
            f'adonis2(t[c("mpg", "hp", "qsec")] ~ gear + wt + am, t, '
            f'method="{method}", by="margin", permutations=9)$R2[1:3]',
            [cars],
        )[0]
        ours = bk.regress(
            "~ gear + wt + am", cars, distances=pdist(cars[["mpg", "hp", "qsec"]], metric)
        ).table["plain"]
        rows.append({"table": f"cars, {metric}", "R²": np.abs(ours / theirs - 1).max()})
    for name, (source, formula, by) in problems.FOR_LME4.items():
        table = r_table(*source).dropna(subset=[formula.split()[0]])
        fit = bk.regress(formula, table, kernel=bk.kernels.Linear())
        variances, predicted = peers.in_r(
            f"m <- lmer({formula}, t); list(as.data.frame(VarCorr(m))$vcov, predict(m))", [table]
        )[0]
        ours = fit.summary()["variance"].filter(regex=r"\||residual")
        cells = table[by].drop_duplicates()
        differences = fit.expect(by=cells)["estimate"].to_numpy() - (
            theirs := np.array(predicted)[table.index.get_indexer(cells.index)]
        )
        rows.append(
            {
                "table": name,
                "variances": np.abs(np.sort(ours) / np.sort(variances) - 1).max(),
                "predictions": np.sqrt(np.mean(differences**2)) / theirs.std(),
            }
        )
    return pd.DataFrame(rows)


def sampler(repeats=1, seed=0, names=tuple(TABLES)):
    """NUTS on each table, and how far its shares are from those of empirical Bayes."""
    rows = []
    for name in names:
        table = TABLES[name].sample(np.random.default_rng(seed))
        fit, seconds = timed(lambda: _fit(TABLES[name], table, None, estimator="bayes"))  # noqa: B023
        gap = np.abs(fit.table["share"] - _fit(TABLES[name], table, None).table["share"]).max()
        checks = fit.summary().iloc[0][["r_hat", "ess_bulk", "divergences"]]
        rows.append(
            {"table": name, **checks, "largest difference in a share": gap, "seconds": seconds}
        )
    return pd.DataFrame(rows)


def choice(repeats=8, seed=0):
    """How often `az.compare` ranks the true formula first, of two."""
    import arviz as az

    rows = []
    for name, (draw, formulas, left_out) in problems.CHOICES.items():
        first = []
        for repeat in range(repeats):
            table = draw(np.random.default_rng([seed, repeat]))
            fits = {each: bk.regress(each, table, permutations=1, rank=16) for each in formulas}
            exports = {each: fit.to_arviz(log_likelihood=left_out) for each, fit in fits.items()}
            with warnings.catch_warnings(action="ignore"):
                first.append(az.compare(exports).index[0] == formulas[0])
        rows.append(
            {
                "truth": name,
                "true formula": formulas[0],
                "rival": formulas[1],
                "first": np.mean(first),
                "repeats": repeats,
            }
        )
    return pd.DataFrame(rows)


def _cost(rows, levels, seed):
    table = problems.large(rows, levels, np.random.default_rng(seed))
    bk.regress(problems.LARGE, table[:: rows // 1000].assign(site=np.arange(1000) % 50))
    seconds = timed(lambda: bk.regress(problems.LARGE, table, progress=False).table)[1]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    row = {"rows": rows, "clusters": levels, "seconds": seconds, "peak megabytes": peak}
    if rows == 2000:
        start = time.perf_counter()
        peers.in_r(
            'adonis2(dist(t[c("a", "b", "c")]) ~ arm + sex + age, t, '
            'by="margin", permutations=49)$R2',
            [table],
        )
        row["adonis2 with 49 permutations"] = time.perf_counter() - start
    return row


def cost(repeats=1, seed=0):
    """Processor time of a fit with its table, and peak memory, each size in a new process."""
    sizes = [(2000, 40), (100_000, 100), (100_000, 1000), (100_000, 10_000), (1_000_000, 10_000)]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        return pd.DataFrame([pool.apply(_cost, (*size, seed)) for size in sizes])


if __name__ == "__main__":
    main("regress", [risk, coverage, clusters, level, power, agreement, sampler, choice, cost])
