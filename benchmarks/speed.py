"""Time against other libraries in the same run: python benchmarks/speed.py [part ...] [--cores N]

Every job runs in a new process, on one pinned core and then on all. "cold" is its first call, with
imports and compilation, and "warm" is the median of later ones. With --cores, only that number of
cores is measured, and the stored rows for the other are kept.
"""

import argparse
import compileall
import os
import sys
from functools import partial, wraps

import numpy as np
import pandas as pd
import peers
from parts import main

SIGMA, PERMUTATIONS = 20**0.5, 1000
FEW_PERMUTATIONS = (10, 40)
CORE_COUNTS = []  # from --cores


def core_sets():
    if not hasattr(os, "sched_getaffinity"):
        return [None]
    every = sorted(os.sched_getaffinity(0))
    return [set(every[:count]) for count in CORE_COUNTS or sorted({1, len(every)})]


def count_of(cores):
    return len(cores) if cores else os.cpu_count()


def on_each_core_set(part):
    """Make a part from a function of the cores that gives a list of rows."""

    @wraps(part)
    def whole(**options):
        table = pd.DataFrame([row for cores in core_sets() for row in part(cores, **options)])
        stored = peers.HERE / "results" / f"speed_{part.__name__}.csv"
        if CORE_COUNTS and stored.exists():
            others = pd.read_csv(stored).loc[lambda old: ~old["cores"].isin(CORE_COUNTS)]
            table = pd.concat([table, others]).sort_values("cores", kind="stable")
        return table

    return whole


def compared(work, ours, rivals, cores):
    """A ratio is their time over ours."""
    return [
        {
            "work": work,
            "cores": count_of(cores),
            "against": name,
            "our_seconds": ours["warm"],
            "warm_ratio": theirs["warm"] / ours["warm"],
            "cold_ratio": theirs["cold"] / ours["cold"],
            "our_megabytes": ours["peak"],
            "their_megabytes": theirs["peak"],
        }
        for name, theirs in rivals.items()
    ]


def agree(ours, theirs, tolerance=1e-10):
    np.testing.assert_allclose(theirs["value"], ours, rtol=0, atol=tolerance)
    return theirs


def samples(rows, seed):
    X, Y = np.random.default_rng(seed).normal(size=(2, rows, 10))
    return {"X": X, "Y": Y + 0.01, "sigma": SIGMA}


@on_each_core_set
def mmd(cores, repeats=3, seed=0):
    """MMD² of 20,000 rows a side. The floor is for one core."""
    table = []
    run = partial(peers.call, cores=cores, calls=2, **samples(20_000, seed))
    ours = run("our_mmd", calls=1 + repeats)
    unbiased, plugin = ours["value"]
    rivals = {name: agree(unbiased, run(f"{name}_mmd")) for name in ("frouros", "sklearn")}
    rivals["coreax"] = agree(plugin, run("coreax_mmd"))
    rivals["our float32"] = agree(ours["value"], run("our_mmd", dtype="float32"), 1e-6)
    if len(cores or ()) == 1:
        rivals["floor"] = run("floor", calls=1 + repeats)
    table += compared("MMD²", ours, rivals, cores)
    return table


def extrapolated(run):
    """A slow peer's time is a straight line in the permutations, so two short runs give it."""
    first, second = (run(permutations=count) for count in FEW_PERMUTATIONS)
    each = (second["warm"] - first["warm"]) / np.ptp(FEW_PERMUTATIONS)
    rest = each * (PERMUTATIONS - FEW_PERMUTATIONS[1])
    return second | {name: second[name] + rest for name in ("cold", "warm")}


@on_each_core_set
def tests(cores, repeats=9, seed=0):
    """Permutation tests of 1,000 rows a side. hyppo's rescaled statistic is not checked."""
    table = []
    run = partial(peers.call, cores=cores, calls=2, **samples(1000, seed))
    quick = partial(run, calls=1 + repeats, permutations=PERMUTATIONS)
    ours = quick("our_test")
    rivals = {
        "frouros": agree(ours["value"], extrapolated(partial(run, "frouros_test"))),
        "hyppo": extrapolated(partial(run, "hyppo_test")),
        "numpy": agree(ours["value"], quick("numpy_test")),
        "our default, many kernels": quick("our_test", sigma=0),
    }
    table += compared("MMD test", ours, rivals, cores)
    hyppo = extrapolated(partial(run, "hyppo_test", paired=True))
    table += compared("HSIC test", quick("our_test", paired=True), {"hyppo": hyppo}, cores)
    return table


@on_each_core_set
def embed(cores, repeats=1, seed=0):
    """NUTS on 50 rows, and the low-rank path on 100,000 rows against 1,000,000."""
    rng, table = np.random.default_rng(seed), []
    X, large = (rng.normal(size=(rows, 10)) for rows in (50, 10**6))
    run = partial(peers.call, cores=cores, calls=1 + repeats)
    mcmc = {"NumPyro's MCMC": run("numpyro_mcmc", X=X)}
    table += compared("bayes", run("our_embed", X=X, estimator="bayes"), mcmc, cores)
    few, many = (run("our_embed", X=Z, rank=512, calls=3) for Z in (large[: 10**5], large))
    table += compared("embed at rank 512", few, {"ten times the rows": many}, cores)
    return table


def over(work, other, ours, theirs, cores, repeats):
    """A ratio is our time over the other."""
    row = {"work": work, "over": other, "cores": count_of(cores), "ratio": ours / theirs}
    return row | {"seconds": ours, "repeats": repeats}


def in_one_process(part, cores, repeats, seed, job="our_sums"):
    found = peers.call(job, cores=cores, part=part, repeats=repeats, seed=seed)
    return [over(*row, cores, repeats) for row in found["value"]]


@on_each_core_set
def sums(cores, repeats=3, seed=0):
    """The algebra of embeddings, and MMD under several kernels, for 20,000 rows a side."""
    parts = ("algebra", "kernels")
    return [row for part in parts for row in in_one_process(part, cores, repeats, seed)]


@on_each_core_set
def wide(cores, repeats=5, seed=0):
    """`mmd` of many columns, over NumPy's matrix products. The target is at most 1.2."""
    return in_one_process("wide", cores, repeats, seed)


@on_each_core_set
def small(cores, repeats=50, seed=0):
    """A default fit of 50 rows, over one `eigh` of 256 × 256. The target is at most 6."""
    return in_one_process("small", cores, repeats, seed)


@on_each_core_set
def ranks_effects(cores, repeats=3, seed=0):
    """With `rank=` over without it, for `mmd` and `hsic`. The target is at most 1."""
    return in_one_process("effects", cores, repeats, seed, "our_ranks")


@on_each_core_set
def ranks_designs(cores, repeats=3, seed=0):
    """With `rank=` over without it, for weighted effects and rankings. The target is at most 1."""
    return in_one_process("designs", cores, repeats, seed, "our_ranks")


@on_each_core_set
def ranks_fits(cores, repeats=3, seed=0):
    """With `rank=` over without it, for `embed` and the operators. The target is at most 1."""
    return in_one_process("fits", cores, repeats, seed, "our_ranks")


@on_each_core_set
def ranks_tests(cores, repeats=3, seed=0):
    """With `rank=` over without it, for tests with a given kernel. The target is at most 1."""
    return in_one_process("tests", cores, repeats, seed, "our_ranks")


@on_each_core_set
def start(cores, repeats=3, seed=0):
    """A new process that imports the library and fits 50 rows."""
    X, run = np.random.default_rng(seed).normal(size=(50, 10)), partial(peers.call, cores=cores)
    both = [(run("our_embed", X=X)["cold"], run("numpyro_import")["cold"]) for _ in range(repeats)]
    work, other = "import and first embed", "import jax, numpyro"
    return [over(work, other, *np.median(both, axis=0), cores, repeats)]


@on_each_core_set
def gradient(cores, repeats=1, seed=0):
    """`bk.jax.mmd_squared` of 20,000 rows a side, with its gradient in the rows and bandwidth."""
    run = partial(peers.call, cores=cores, **samples(20_000, seed))
    ours, torch = run("our_gradient", repeats=repeats), run("torch_gradient")["value"]
    found, work = ours["value"], "value and gradient"
    np.testing.assert_allclose(found["answers"], torch["answers"], rtol=1e-6)
    others = {"the value alone": found["value"], "PyTorch's autograd on blocks": torch["both"]}
    return [
        over(work, name, found["both"], seconds, cores, repeats) | {"peak megabytes": ours["peak"]}
        for name, seconds in others.items()
    ]


@on_each_core_set
def release(cores, repeats=3, seed=0):
    """Over version 0.2. The target is at most 1.1. The tests have 1,000 rows a side."""
    run = partial(peers.call, cores=cores, repeats=repeats, seed=seed)
    ours, old = (run("our_seconds", release=version)["value"] for version in (None, "0.2"))
    return [over(work, "version 0.2", ours[work], old[work], cores, repeats) for work in ours]


def scaling(repeats=1, seed=0):
    """The default tests on many rows of ten columns, with no option."""
    table = []
    for rows in (10**4, 10**5, 10**6):
        row = {"rows in all": rows}
        for name, paired in {"mmd_test": False, "hsic_test": True}.items():
            found = peers.call("our_scaling", rows=rows if paired else rows // 2, paired=paired)
            row |= {f"{name}, seconds": found["value"], f"{name}, peak megabytes": found["peak"]}
        table.append(row)
    return pd.DataFrame(table)


def transfers(repeats=1, seed=0):
    """Arrays read from the device in one default `bk.mmd`."""
    import sum_jobs

    rng, sizes = np.random.default_rng(seed), (5000, 20_000)
    counts = [sum_jobs.transfers(rng, rows) for rows in sizes]
    return pd.DataFrame({"rows a side": sizes, "transfers from the device": counts})


def power(repeats=100, seed=0):
    """Power and seconds on one core, at 100,000 rows a side, for a small mean shift in d = 10."""
    problem, table = {"rows": 10**5, "shift": 0.017, "sigma": SIGMA, "trials": repeats}, []
    one_core = {min(os.sched_getaffinity(0))} if hasattr(os, "sched_getaffinity") else None
    for name, efforts in {"our": (16, 64), "goodpoints": (0, 1)}.items():
        for effort in efforts:
            found = peers.call(f"{name}_power", cores=one_core, effort=effort, **problem)
            table.append((name, effort, *found["value"]))
    return pd.DataFrame(table, columns=["test", "rank_or_g", "power", "seconds"])


def dask(repeats=1, seed=0):
    """`bk.embed` on 10,000,000 rows of 10 columns, through two workers."""
    found = peers.call("our_dask", rows=10**7, calls=repeats)
    peaks = {"worker_megabytes": found["value"], "client_megabytes": found["peak"]}
    return pd.DataFrame([{"seconds": found["warm"], **peaks}])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--cores", type=int, action="append", default=CORE_COUNTS)
    known, sys.argv[1:] = parser.parse_known_args()
    CORE_COUNTS = known.cores
    # An installed package has its bytecode, as JAX does.
    compileall.compile_dir(peers.HERE.parent / "bayeskme", quiet=1)
    ranks = [ranks_effects, ranks_designs, ranks_fits, ranks_tests]
    own = [sums, wide, small, *ranks, start, gradient, transfers, release, scaling]
    main("speed", [*own, mmd, tests, embed, power, dask])
