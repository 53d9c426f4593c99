"""Screens: what they find and how often they err, beside loops of tests, and their cost."""

import inspect
import multiprocessing
import resource

import numpy as np
import pandas as pd
import peers
import screen_problems as problems
from parts import main, timed
from real_tables import as_numbers
from scipy.spatial.distance import cdist
from screen_problems import CONTROL, PROBLEMS

import bayeskme as bk

FDR = 0.1
LARGE = {"rows": 20, "controls": 500}
LARGE_COLUMNS, GROUPS_TIMED_IN_LOOP = 50, 3


def screened(table, labels, rng, **design):
    control = CONTROL if CONTROL in labels else None
    return bk.screen(table, labels, control=control, missing="keep", seed=rng, **design)


def shares(flagged, changed):
    """The share of the changed groups that was found, and the share of the flags that is false."""
    flagged = np.asarray(flagged)
    return flagged[:changed].mean(), flagged[changed:].sum() / max(1, flagged.sum())


def over_repeats(one_repeat, repeats, seed, errors_of):
    """Each problem's mean figures, with the standard errors of some."""
    rows = []
    for number, (name, make) in enumerate(PROBLEMS.items()):
        generators = (np.random.default_rng([seed, number, r]) for r in range(repeats))
        figures = pd.DataFrame([one_repeat(make, rng) for rng in generators], dtype=float)
        errors = {f"error of {column}": figures[column].sem() for column in errors_of}
        rows.append({"problem": name, **figures.mean(), **errors, "repeats": repeats})
    return pd.DataFrame(rows)


def _problems(name, repeats, seed):
    for repeat in range(repeats):
        rng = np.random.default_rng([seed, list(PROBLEMS).index(name), repeat])
        yield *PROBLEMS[name](rng).table(), rng


def found_against_control(name, repeats, seed):
    screens = (screened(*problem) for problem in _problems(name, repeats, seed))
    return [shares(each.table["flagged"], problems.CHANGED) for each in screens]


def found_by_loops(name, repeats, seed):
    found = []
    for table, labels, rng in _problems(name, repeats, seed):
        loops = problems.loop_qvalues(as_numbers(table), labels, rng)
        # An array's columns may share one unit, and the loops then get both ways to read them.
        raw = problems.loop_qvalues(table, labels, rng) if isinstance(table, np.ndarray) else loops
        found.append(
            [shares(q <= FDR, problems.CHANGED)[0] for q in (*loops.values(), *raw.values())]
        )
    return found


def found_under_design(name, repeats, seed):
    found, known = [], inspect.signature(bk.screen).parameters
    for repeat in range(repeats):
        table, labels, design = problems.DESIGNS[name](rng := np.random.default_rng([seed, repeat]))
        # Version 0.2 cannot be told of clusters or weights.
        design = {option: value for option, value in design.items() if option in known}
        found.append(shares(screened(table, labels, rng, **design).table["flagged"], 5))
    return found


def _beside_release(job, name, repeats, seed):
    ours = pd.DataFrame(job(name, repeats, seed))
    found, false = np.mean(peers.released("0.2", f"screen.{job.__name__}", name, repeats, seed), 0)
    row = {"problem": name, "found": ours[0].mean(), "±": ours[0].sem(), "found by 0.2": found}
    return row | {"false share": ours[1].mean(), "false share of 0.2": false, "repeats": repeats}


def power(repeats=20, seed=0):
    """The share found against a control, by the screen and by the loops, and its false share."""
    table = []
    for name in PROBLEMS:
        loops = np.mean(peers.released("0.2", "screen.found_by_loops", name, repeats, seed), axis=0)
        loops = loops.reshape(2, 2).max(axis=0)
        row = _beside_release(found_against_control, name, repeats, seed)
        table.append(row | dict(zip(["MMD loop", "energy loop"], loops, strict=True)))
    return pd.DataFrame(table)


def designs(repeats=100, seed=0):
    """The same with clusters, weights, and groups of very unequal sizes."""
    rows = (_beside_release(found_under_design, name, repeats, seed) for name in problems.DESIGNS)
    return pd.DataFrame(rows)


def rest(repeats=4, seed=0):
    """The same without a control: each group against the rest."""

    def one_repeat(make, rng):
        problem = make(rng)
        flagged = screened(*problem.table(controls=0), rng).table["flagged"]
        return dict(zip(["found", "false share"], shares(flagged, problem.changed), strict=True))

    return over_repeats(one_repeat, repeats, seed, ["found", "false share"])


def nulls(repeats=40, seed=0):
    """With no changed group among 100: the share of screens that flag any."""
    rows = []
    for controls, against in ((300, "a control"), (0, "the rest")):
        any_flagged, small = [], []
        # The three normal problems have the same null.
        for number, make in enumerate(list(PROBLEMS.values())[2:8]):
            for repeat in range(repeats):
                rng = np.random.default_rng([seed, number, repeat, controls])
                data = make(rng, changed=0).table(groups=100, rows=10, controls=controls)
                table = screened(*data, rng).table
                any_flagged.append(table["flagged"].any())
                small.append(np.mean(table["pvalue"] <= 0.01))
        row = {"against": against, "screens that flag any": np.mean(any_flagged)}
        row["error"] = np.std(any_flagged) / np.sqrt(len(any_flagged))
        rows.append(row | {"p-values up to 0.01": np.mean(small), "screens": len(any_flagged)})
    return pd.DataFrame(rows)


def effects(repeats=2, seed=0):
    """How often the 90% interval holds the true effect, and the estimate over that effect."""

    def one_repeat(make, rng):
        problem = make(rng)
        found = screened(*problem.table(), rng)
        table, changed = found.table, slice(problem.changed)
        truth = np.zeros(len(table))
        truth[changed] = problem.effects(found.kernel)
        covered = ((table["lower"] <= truth) & (truth <= table["upper"])).to_numpy()
        return {
            "covers, all groups": covered.mean(),
            "covers, changed groups": covered[changed].mean(),
            "estimate over truth": table["effect"][changed].mean() / truth[changed].mean(),
        }

    return over_repeats(one_repeat, repeats, seed, ["covers, changed groups"])


def _large_table(groups, changed, seed):
    problem = problems.shared_shifts(np.random.default_rng(seed), changed, LARGE_COLUMNS, size=1.5)
    return problem.table(groups=groups, **LARGE)


def _plain_loop(rows, labels, rng):
    """Energy-distance tests of a few groups. A permutation averages three blocks of distances."""
    for group in range(GROUPS_TIMED_IN_LOOP):
        both = np.isin(labels, [group, CONTROL])
        distances, statistics = cdist(rows[both], rows[both]), []
        for _ in range(problems.PERMUTATIONS):
            own = rng.permutation(labels[both]) == group
            from_own, from_others = distances[own], distances[~own]
            within = from_own[:, own].mean() + from_others[:, ~own].mean()
            statistics.append(2 * from_own[:, ~own].mean() - within)


def _cost(groups, changed, repeats, seed):
    rows, labels = _large_table(groups, changed, seed)
    rng = np.random.default_rng(seed)
    runs = [timed(lambda: screened(rows, labels, rng).table) for _ in range(repeats)]
    seconds, table = min(run[1] for run in runs), runs[0][0]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    plain = timed(_plain_loop, rows, labels, rng)[1] * groups / GROUPS_TIMED_IN_LOOP
    return {
        "groups": groups,
        "changed": changed,
        "flagged": table["flagged"].sum(),
        "least p-value": table["pvalue"].min(),
        "seconds": seconds,
        "peak megabytes": peak,
        "plain loop, seconds": plain,
        "times faster": plain / seconds,
    }


def cost(repeats=2, seed=0):
    """Processor time and peak memory at 20 rows and 50 columns, each size in a new process."""
    sizes = [(500, 50), (5000, 500), (5000, 0)]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        return pd.DataFrame([pool.apply(_cost, (*size, repeats, seed)) for size in sizes])


if __name__ == "__main__":
    main("screen", [power, designs, rest, nulls, effects, cost])
