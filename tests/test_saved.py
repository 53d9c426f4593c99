"""Saved data keeps opening: files of each result type and format version, and what they answered.

Run this file to add a new type. It never rewrites a file that is there.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeskme as bk
from bayeskme import graphical, learn
from bayeskme.storage.schemas import BY_TAG, schema_of
from bayeskme.storage.upgrades import CURRENT_FORMAT

FOLDER = Path(__file__).parent / "fixtures"
X = np.sin(np.arange(24) ** 2)
Y, LABELS, KERNEL = X**2 + np.cos(np.arange(24)) / 4, np.arange(24) % 2, bk.kernels.Gaussian(1.0)
LONG = np.sin(np.arange(1500))
PAIRS, BAGS = np.c_[X, Y], np.split(X, 6)
GAPPY = np.where(np.arange(24) % 5, X, np.nan)


def conditional():
    return bk.conditional(X, Y)


def fitted_groups():
    return bk.embed_groups(X, np.arange(24) % 3)


def of_test(test):
    return test.table.drop(columns="share")


def of_posterior(post):
    return [*post(Y), *np.ravel(post.interval(Y)), post.radius(), post.expect()]


def of_default_test(test):
    return [test.statistic, test.pvalue, *test.table["share"], *test.by_column()["pvalue"]]


# How each was made, and a question for it.
FIRST_CASES = {
    "groups": (fitted_groups, lambda g: g.embed(Y)(X)),
    "separate": (lambda: bk.embed_groups(X, LABELS, estimator="rkme"), lambda g: g.embed(Y)(X)),
    "sketch": (
        lambda: bk.Sketch(KERNEL, 8).update(LONG),
        lambda s: bk.embed(s.update(LONG[::2]), estimator="empirical")(X),
    ),
    "comparison": (lambda: bk.compare(X, estimators=["empirical", "rkme"]), lambda c: c.scores),
    "study": (
        lambda: bk.risk_study(X, n=5, estimators=["rkme"], repeats=3),
        lambda s: s.table["risk"],
    ),
    "mmd_test": (lambda: bk.mmd_test(X, Y, permutations=19), of_test),
    "hsic_test": (lambda: bk.hsic_test(X, Y, permutations=19), of_test),
    "mmd": (lambda: bk.mmd(X, Y), lambda e: [*e.interval(), *e.witness(X)]),
    "hsic": (lambda: bk.hsic(X, Y), lambda e: [*e.interval(), *e.witness(np.c_[X, Y])]),
    "covariance": (lambda: bk.covariance(X, Y), lambda c: [c.radius(), *(c @ np.sin)(Y)]),
    "conditional": (conditional, lambda c: c.interval(X)),
    "filter": (lambda: graphical.KernelFilter().fit(X, Y), lambda m: m.filter(Y[:3])[-1](X)),
    "hmm": (lambda: graphical.SpectralHMM(2, window=1).fit(X), lambda m: m.forecast(X)[0](X)),
    "propagation": (
        lambda: graphical.BeliefPropagation().fit({"x": X, "y": Y}),
        lambda m: m.infer({"x": 0.5})["y"](Y),
    ),
    "pomdp": (
        lambda: graphical.KernelPOMDP(0.5).fit(X > 0, LABELS, Y, Y > 0.5, Y),
        lambda m: m.action_values(m.update(m.prior, 1, 0.5)),
    ),
}
CASES = FIRST_CASES | {
    "mmd_test": (lambda: bk.mmd_test(PAIRS, PAIRS**2, permutations=19), of_default_test),
    "hsic_test": (lambda: bk.hsic_test(PAIRS, Y, permutations=19), of_default_test),
    "k_sample_test": (lambda: bk.k_sample_test(X, [0, 1, 2] * 8, permutations=19), of_default_test),
    "conditional_test": (
        lambda: bk.hsic_test(X, Y, given=LONG[:24], permutations=19),
        of_default_test,
    ),
    "embedding": (lambda: bk.embed(X, estimator="rkme"), lambda e: e(Y)),
    "posterior": (lambda: bk.embed(X[:8]), of_posterior),
    "gaps": (lambda: bk.embed(GAPPY[:8], missing="keep"), lambda p: [*p(GAPPY), p.radius()]),
    "process": (lambda: bk.embed(X[:8], estimator=bk.GaussianProcess()), of_posterior),
    "drawn": (lambda: bk.Posterior.from_draws(X[:4], np.eye(4), kernel=KERNEL), of_posterior),
    "sketched": (lambda: bk.embed(np.tile(LONG.round(2), 5), kernel=KERNEL, rank=8), of_posterior),
    "member": (lambda: fitted_groups()[1], of_posterior),
    "regression": (
        lambda: bk.regress("~ x + (1 | g)", {"x": X, "g": np.arange(24) % 4}, outcome=Y, rank=16),
        lambda fit: [*fit.table["share"], *fit.table["pvalue"], *fit.at({"g": 1, "x": 0.5})(Y)],
    ),
    "contrast": (
        lambda: bk.contrast(X[:12], X[12:], given=(Y[:12], Y[12:])),
        lambda diff: [*diff.table.iloc[0], *diff.balance.iloc[0], *diff.quantile(0.5)],
    ),
    "cells_contrast": (
        lambda: bk.regress("~ x", {"x": X}, outcome=Y, rank=4).contrast("x", 1, 0),
        lambda diff: [*diff.table.iloc[0], *diff.x(Y)],
    ),
    "shift": (lambda: bk.reweight(X, X**3), lambda shift: [*shift.weights, *shift.expect(Y)]),
    "label_shift": (
        lambda: bk.reweight(X + LABELS, X[:16] + 1, labels=LABELS),
        lambda shift: [*shift.shares["lower"], shift.pvalue, *shift.expect(Y)],
    ),
    "fit_test": (
        lambda: bk.fit_test(X, replicates=LONG[:480].reshape(20, 24)),
        lambda test: [*of_default_test(test), *test.by_column()["expected"]],
    ),
    "dirichlet": (lambda: bk.embed(X[:8], estimator="dirichlet_process"), of_posterior),
    "bandwidth": (
        lambda: bk.kernels.infer(X),
        lambda b: [*b.kernel(X, Y)[0], *b.summary().iloc[0]],
    ),
    "witness": (lambda: bk.mmd(X, Y).witness, lambda w: [*w(Y), *np.ravel(w.interval(Y))]),
    "rule": (lambda: conditional().at(0.3), of_posterior),
    "operator": (lambda: bk.covariance(X, Y).T, lambda c: c.norm()),
    "conditional_operator": (lambda: conditional().operator, lambda c: [c.norm(), *c.intercept(Y)]),
    "ranking": (lambda: bk.rank_samples(X, {"a": Y, "b": -X}), lambda r: r.table),
    "screen": (
        lambda: bk.screen(PAIRS + np.c_[LABELS], np.arange(24) % 4, control=0),
        lambda s: [*s.table["qvalue"], *s.table["effect"], *s.by_column(1)["size"]],
    ),
    "monitor": (
        lambda: bk.Monitor(LONG[:100], false_alarm_every=20).update(X),
        lambda m: m.update(Y).history[["evidence", "threshold"]],
    ),
    "classifier": (
        lambda: learn.SupportMeasureClassifier(scale=1.0, C=1.0).fit(BAGS, LABELS[:6]),
        lambda m: m.decision_function(np.split(Y, 2)),
    ),
    "regressor": (
        lambda: learn.DistributionRegressor(scale=1.0).fit(BAGS, Y[:6]),
        lambda m: m.predict(np.split(Y, 2)),
    ),
    "components": (
        lambda: learn.DomainInvariantComponents(1).fit(PAIRS, groups=LABELS),
        lambda m: m.transform(PAIRS / 2),
    ),
    "selector": (lambda: learn.HSICSelector(1).fit(PAIRS, Y), lambda m: m.transform(PAIRS / 2)),
}
NEW_IN_3 = {"regression", "contrast", "cells_contrast", "shift", "label_shift"}
NEW_IN_3 |= {"fit_test", "dirichlet", "bandwidth"}
BY_VERSION = {
    1: FIRST_CASES,
    2: {name: case for name, case in CASES.items() if name not in NEW_IN_3},
    3: CASES,
}
# An older file keeps its estimate, but these of its answers come from today's posterior.
INTERVALS = dict.fromkeys(
    ["posterior", "gaps", "process", "sketched", "member", "witness"], slice(24, 73)
)
# And these are worked out anew: a screen's sizes by column, and a monitor's next evidence.
ANEW = {"screen": slice(6, None), "monitor": slice(2, 3)}


def path_of(version, name, suffix=".bkme"):
    return FOLDER / f"v{version}" / f"{name}{suffix}"


def answer(version, name):
    question = BY_VERSION[version][name][1]
    return np.asarray(question(bk.load(path_of(version, name))), dtype=float).ravel()


@pytest.mark.parametrize(
    ("version", "name"), [(version, name) for version in BY_VERSION for name in BY_VERSION[version]]
)
def test_a_stored_file_gives_the_answer_that_it_gave(version, name):
    expected = json.loads(path_of(version, name, ".json").read_text())
    found = answer(version, name)
    if version < 3 and (moved := INTERVALS.get(name)):
        assert np.median(abs(found - expected)[moved]) < 0.25 * np.max(expected[moved])
        found[moved] = expected[moved]
    if version < 3 and (moved := ANEW.get(name)):
        assert_allclose(found[moved], expected[moved], rtol=0.05)
        found[moved] = expected[moved]
    assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", ["by_rows", "by_days"])
def test_a_monitor_of_format_2_keeps_its_alarm_and_carries_on(name, tmp_path):
    recorded = json.loads(path_of(2, f"alarm_{name}", ".json").read_text(encoding="utf-8"))
    bk.load(path_of(2, f"alarm_{name}")).save(tmp_path / "again.bkme")
    monitor = bk.load(tmp_path / "again.bkme")
    assert monitor.alarm and monitor.change_began == recorded["change_began"]
    assert monitor.history.to_dict("list") == recorded["history"]
    assert monitor.by_column()["change"].head(1).to_dict() == recorded["change"]
    # Rows beyond the whole reference tie for the first place.
    witness = monitor.top_rows(100)["witness"]
    assert witness.loc[recorded["top_rows"]].max() == pytest.approx(witness.max(), rel=0.01)
    later = monitor.reset().update(pd.DataFrame(recorded["batch"]))
    assert later.history["evidence"].iloc[-1] == pytest.approx(recorded["evidence"], abs=0.05)


def test_every_result_type_has_a_file_in_the_current_format():
    stored = {schema_of(type(bk.load(path_of(CURRENT_FORMAT, name)))).tag for name in CASES}
    assert stored == {tag for tag, schema in BY_TAG.items() if schema.is_result}


if __name__ == "__main__":
    for name, (make, _) in BY_VERSION[CURRENT_FORMAT].items():
        if not path_of(CURRENT_FORMAT, name).exists():
            make().save(path_of(CURRENT_FORMAT, name))
            expected = answer(CURRENT_FORMAT, name).round(9).tolist()
            path_of(CURRENT_FORMAT, name, ".json").write_text(json.dumps(expected) + "\n")
