"""`fit_test`: its level, its power beside the kernel Stein test and KSDAgg, and its cost."""

import warnings
from functools import partial
from unittest import mock

import fit_problems as problems
import jax
import numpy as np
import numpyro
import pandas as pd
import peers
from parts import main
from rival_tests import stein, stein_aggregated
from scipy import signal

import bayeskme as bk
from bayeskme.goodness.stein import OF_KINDS
from bayeskme.report.arviz_adapter import from_groups

warnings.simplefilter("ignore", bk.BayesKMEWarning)
LEVEL = 0.05


def _generators(repeats, *seed):
    return [np.random.default_rng([*seed, r]) for r in range(repeats)]


def _rejects(*arguments, **options):
    return bk.fit_test(*arguments, **options).pvalue <= LEVEL


def level(repeats=250, seed=0):
    """On independent rows. With the distribution's own samples, half as many are tried."""
    found = []
    for number, (name, case) in enumerate(problems.true_models().items()):
        samples = [case.draw(rng) for rng in _generators(repeats, seed, number)]
        density = [_rejects(X, log_density=case.log_density, seed=r) for r, X in enumerate(samples)]
        own = [_rejects(X, case.model, seed=r) for r, X in enumerate(samples[::2])]
        found.append({"model": name, "log density": np.mean(density), "distribution": np.mean(own)})
    return pd.DataFrame(found)


def _of_runs(model, runs, **options):
    exports = (from_groups({"posterior": run}, {}, {}) for run in runs)
    return [
        bk.fit_test(each, model, model_kwargs=options, seed=r) for r, each in enumerate(exports)
    ]


def _predictive_check(rng):
    """A normal regression with flat priors, whose posterior can be drawn from exactly."""
    design = np.c_[np.ones(80), rng.normal(size=(80, 2))]
    y = design @ [1, 2, -1] + rng.normal(size=80)
    slopes, (left,), *_ = np.linalg.lstsq(design, y)
    scales = np.sqrt(left / rng.chisquare(77, (199, 1)))
    errors = rng.multivariate_normal(np.zeros(3), np.linalg.inv(design.T @ design), 199)
    drawn = (slopes + scales * errors) @ design.T + scales * rng.normal(size=(199, 80))
    return _rejects({"y": y, "a": design[:, 1], "b": design[:, 2]}, replicates={"y": drawn})


def _simulated_clusters(rng):
    tables = rng.normal(size=(100, 8, 1, 2)) + rng.normal(size=(100, 8, 10, 2))
    X, *replicates = tables.reshape(100, 80, 2)
    return _rejects(X, replicates=replicates)


def _autoregressive(columns, length, rng):
    noise = rng.normal(size=(4, length + 100, columns)) * 0.19**0.5
    chains = signal.lfilter([1], [1, -0.9], noise, axis=1)[:, 100:]
    return _rejects(chains, log_density=lambda row: -row @ row / 2, seed=rng)


def dependent(repeats=200, seed=0):
    """The level on autoregressive chains and on replicates."""
    cases = {
        "4 chains of 1,000 × 5, autocorrelation 0.9": partial(_autoregressive, 5, 1000),
        "4 chains of 250 × 2, autocorrelation 0.9": partial(_autoregressive, 2, 250),
        "a posterior predictive check": _predictive_check,
        "a simulator of clustered rows": _simulated_clusters,
    }
    levels = {name: np.mean([*map(run, _generators(repeats, seed))]) for name, run in cases.items()}
    return pd.Series(levels).rename_axis("case").reset_index(name="level")


def samplers(repeats=60, seed=0):
    """How often 4,000 draws are rejected: of NUTS on five posteriors, and of two that are wrong."""
    found = []

    def add(name, is_right, tests):
        flagged = [test.by_column().index[0] for test in tests if test.pvalue <= LEVEL]
        named = pd.Series(flagged).mode()[0] if flagged and not is_right else ""
        row = {"draws": name, "sampler is": "right" if is_right else "wrong"}
        found.append(row | {"rejected": len(flagged) / len(tests), "first column, mostly": named})

    for name, model in problems.POSTERIORS.items():
        add(f"NUTS, {name}", True, _of_runs(model, problems.runs_of_nuts(model, repeats, seed)))
    runs = problems.runs_of_nuts(problems.eight_schools, repeats, seed, centred=True)
    add(
        "NUTS, the centred eight schools",
        False,
        _of_runs(problems.eight_schools, runs, centred=True),
    )
    guide = numpyro.infer.autoguide.AutoNormal(problems.linear)
    svi = numpyro.infer.SVI(
        problems.linear, guide, numpyro.optim.Adam(0.005), numpyro.infer.Trace_ELBO(8)
    )
    fitted = svi.run(jax.random.key(seed), 4000, progress_bar=False).params
    drawn = guide.sample_posterior(jax.random.key(1), fitted, sample_shape=(repeats, 1, 4000))
    runs = [{name: np.asarray(own[r]) for name, own in drawn.items()} for r in range(repeats)]
    add("a mean-field fit of linear", False, _of_runs(problems.linear, runs))
    return pd.DataFrame(found)


def power(repeats=100, seed=0, count=None):
    """Given only the log density, as the rivals are. With samples, half as many are run."""
    found = []
    for number, (name, case) in list(enumerate(problems.misfits().items()))[:count]:
        score, rejected = jax.jit(jax.vmap(jax.grad(case.log_density))), []
        for r, rng in enumerate(_generators(repeats, seed, number)):
            X = case.draw(rng)
            theirs = [
                test(X, np.array(score(X), float), rng) <= LEVEL
                for test in (stein, stein_aggregated)
            ]
            with_samples = np.nan if r % 2 else _rejects(X, case.model, seed=r)
            rejected.append(
                [_rejects(X, log_density=case.log_density, seed=r), *theirs, with_samples]
            )
        titles = ["fit_test", "Stein test", "KSDAgg", "fit_test with samples"]
        found.append({"problem": name, **dict(zip(titles, np.nanmean(rejected, 0), strict=True))})
    return pd.DataFrame(found)


def ablation(repeats=20, seed=0):
    """Mean power without each kind of view."""
    found = {}
    for kind in ["none", *OF_KINDS]:
        with mock.patch.dict(OF_KINDS, {kind: 1e-30}):
            found[kind] = np.mean(
                [
                    _rejects(case.draw(rng), log_density=case.log_density)
                    for number, case in enumerate(problems.misfits().values())
                    for rng in _generators(repeats, seed, number)
                ]
            )
    return pd.Series(found).rename_axis("left out").reset_index(name="mean power")


def cost(repeats=3, seed=0):
    """Seconds and peak megabytes, on one core."""
    found = []
    for job, rows, columns in [
        ("numpy_stein", 2000, 10),
        ("our_fit", 2000, 10),
        ("our_fit", 10_000, 100),
        ("our_fit", 100_000, 100),
    ]:
        X = np.random.default_rng(seed).normal(size=(rows, columns))
        done = peers.call(job, cores={0}, calls=1 + (repeats if rows < 100_000 else 0), X=X)
        row = {"test": "fit_test" if job == "our_fit" else "Stein test", "rows": rows}
        found.append(row | {"columns": columns, "seconds": done["warm"], "megabytes": done["peak"]})
    return pd.DataFrame(found)


def bandwidth(repeats=10, seed=0):
    """Flaxman et al.'s grid of nine Gaussians, round in X and stretched in Y; 900 rows each."""
    centres, found = 14.0 * np.repeat(np.indices((3, 3)).reshape(2, -1).T, 100, axis=0), []
    for ratio in (1, 2, 4, 8):
        rho, results = (ratio - 1) / (ratio + 1), []
        for rng in _generators(repeats, seed, ratio):
            X, Y = (
                centres[rng.integers(900, size=900)]
                + rng.multivariate_normal([0, 0], [[1, r], [r, 1]], 900)
                for r in (0, rho)
            )
            kernels = bk.kernels.infer(np.vstack([X, Y])).kernel, bk.kernels.choose(X, Y)
            rejected = [
                bk.mmd_test(X, Y, kernel=k, permutations=99).pvalue <= LEVEL for k in kernels
            ]
            results.append([*(np.mean(k.bandwidth) for k in kernels), *rejected])
        titles = ["inferred bandwidth", "median rule's", "rejected, inferred", "rejected, median"]
        found.append(
            {"eigenvalue ratio": ratio, **dict(zip(titles, np.mean(results, 0), strict=True))}
        )
    return pd.DataFrame(found)


if __name__ == "__main__":
    main("fit", [level, dependent, samplers, power, ablation, cost, bandwidth])
