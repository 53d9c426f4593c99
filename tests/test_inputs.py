"""Awkward inputs against every public call that takes rows, so that none has a path of its own."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import bayeskme as bk
from bayeskme import graphical, learn
from bayeskme.kernels import Gaussian

N = 16
VALUES = np.random.default_rng(0).integers(10, 250, (N, 2)).astype(float)
TARGET = VALUES.sum(axis=1) / 100 + np.sin(np.arange(N))
LABELS = np.arange(N) % 4


def fixed(X, kernel):
    return bk.kernels.choose(X, kernel=kernel)


def rule(apply):
    def call(X, new, k):
        cond = bk.conditional(X, TARGET, kernel_x=k, penalty=0.01)
        return apply(cond, bk.Embedding.from_points(new, kernel=cond.kernel_x)).norm()

    return call


def tracked(X, new, k):
    model = graphical.KernelFilter(kernel_observation=k, penalty=0.01).fit(TARGET, X)
    return model.filter(new)[-1].expect()


def propagated(X, new, k):
    def table(rows):
        frame = pd.DataFrame(rows.to_dict(as_series=False) if hasattr(rows, "lazy") else rows)
        return frame.rename(columns=str).assign(y=TARGET)

    model = graphical.BeliefPropagation(kernels=k and {"0": k}, penalty=0.01).fit(table(X))
    return model.impute(table(new).assign(y=np.nan))["y"]


def planned(X, new, k):
    model = graphical.KernelPOMDP(0.3, kernel_observation=k, penalty=0.01)
    return model.fit(LABELS // 2, LABELS % 2, TARGET, LABELS % 2, X).plans.max()


def on_bags(kind, y):
    def call(X, new, k):
        model = kind(kernel=k, scale=1.0, estimator="empirical").fit([X, X[:5], X[5:], X[9:]], y)
        return getattr(model, "decision_function", model.predict)([new])

    return call


def components(X, new, k):
    step = learn.DomainInvariantComponents(1, kernel=k, estimator="empirical")
    return step.fit(X, groups=LABELS).transform(new)


def study(X, new, k):
    found = bk.risk_study(X, n=4, estimators=["james_stein"], kernel=k, repeats=2, yardsticks=False)
    return found.table["risk"]


# Each takes rows, other rows with the same columns, and a kernel or None, and returns numbers.
CALLS = {
    "choose": lambda X, new, k: fixed(X, k)(X, new).sum(),
    "from_points": lambda X, new, k: bk.Embedding.from_points(X, kernel=fixed(new, k))(new),
    "embed": lambda X, new, k: bk.embed(X, kernel=k, estimator="rkme")(new),
    "Sketch": lambda X, new, k: bk.embed(bk.Sketch(fixed(new, k), 4).update(X), estimator="rkme")(
        new
    ),
    "compare": lambda X, new, k: bk.compare(X, estimators=["empirical"], kernel=k).scores.mean(),
    "risk_study": study,
    "embed_groups": lambda X, new, k: bk.embed_groups(X, LABELS, kernel=k).embed(new).norm(),
    "mmd": lambda X, new, k: bk.mmd(X[:9], new, kernel=k).plugin,
    "mmd_test": lambda X, new, k: bk.mmd_test(X[:9], new, kernel=k, permutations=9).unbiased,
    "k_sample_test": lambda X, new, k: (
        bk.k_sample_test(X, LABELS, kernel=k, permutations=9).unbiased
    ),
    "rank_samples": lambda X, new, k: (
        bk.rank_samples(X[:9], {"a": new, "b": X[7:]}, kernel=k).unbiased
    ),
    "screen": lambda X, new, k: bk.screen(X, LABELS, kernel=k).results["statistic"],
    "regress": lambda X, new, k: bk.regress(
        "~ t", {"t": TARGET}, outcome=X, kernel=k, permutations=1
    ).at()(new),
    "contrast": lambda X, new, k: bk.contrast(X[:9], new, kernel=k).x.norm(),
    "reweight": lambda X, new, k: (
        bk.reweight(X[:12], new).balance["before"].sort_index(key=lambda i: i.map(str))
    ),
    "fit_test": lambda X, new, k: (
        bk.fit_test(X, replicates=[new[j % 3 :] for j in range(19)]).statistic
    ),
    "hsic": lambda X, new, k: bk.hsic(X, TARGET, kernel_x=k).estimate,
    "hsic_test": lambda X, new, k: bk.hsic_test(X, TARGET, kernel_x=k, permutations=9).unbiased,
    "covariance": lambda X, new, k: bk.covariance(X, TARGET, kernel_x=k).norm(),
    "conditional": lambda X, new, k: bk.conditional(X, TARGET, kernel_x=k).interval(new),
    "sum_rule": rule(bk.sum_rule),
    "chain_rule": rule(bk.chain_rule),
    "bayes_rule": rule(lambda cond, prior: bk.bayes_rule(cond, prior, TARGET[0])),
    "KernelFilter": tracked,
    "SpectralHMM": lambda X, new, k: (
        graphical.SpectralHMM(1, window=1, kernel=k).fit(X).forecast(new)[0].norm()
    ),
    "BeliefPropagation": propagated,
    "KernelPOMDP": planned,
    "SupportMeasureClassifier": on_bags(learn.SupportMeasureClassifier, [0, 1, 0, 1]),
    "DistributionRegressor": on_bags(learn.DistributionRegressor, TARGET[:4]),
    "DomainInvariantComponents": components,
    "HSICSelector": lambda X, new, k: learn.HSICSelector(2).fit(X, TARGET).hsic_,
}
EVERY_CALL = pytest.mark.parametrize("name", CALLS)


def frame(values=VALUES, **more):
    return pd.DataFrame(values, columns=["0", "größe $x_1$/b"]).assign(**more)


def result(name, X, new=None, kernel=None):
    return np.asarray(CALLS[name](X, X if new is None else new, kernel), dtype=float)


@cache
def clean(name):
    return result(name, frame())


def spoilt(cell, dtype=object):
    table = frame().astype({"0": dtype})
    table.loc[3, "0"] = cell
    return table


def test_every_public_call_that_takes_rows_is_here():
    functions = {name for name in bk.__all__ if name.islower()} - {"kernels", "graphical"}
    without_rows = {"load", "james_stein", "embed_distribution"}
    without_rows |= {name for name in graphical.__all__ if name.startswith("Fitted")}
    assert {*functions, *graphical.__all__, *learn.__all__} - without_rows <= set(CALLS)


SAME = {
    "list": lambda: VALUES.tolist(),
    "uint8": lambda: VALUES.astype(np.uint8),
    "float32 time stamps": lambda: (VALUES + 30_000).astype(np.float32),
    "time stamps": lambda: VALUES + 1.7e12,
    "other units": lambda: VALUES * [1000, 1],
    "polars": lambda: pl.DataFrame(frame().to_dict("list")),
    "dates": lambda: frame().assign(**{"0": pd.to_datetime(VALUES[:, 0], unit="D", utc=True)}),
}


@EVERY_CALL
@pytest.mark.parametrize("form", SAME)
def test_the_form_of_the_rows_does_not_matter(name, form):
    assert_allclose(result(name, SAME[form]()), clean(name), rtol=1e-3, atol=1e-7)


@EVERY_CALL
def test_columns_are_matched_by_name(name):
    assert_allclose(result(name, frame(), frame().iloc[:, ::-1]), clean(name), rtol=1e-6, atol=1e-9)


# The others read a sequence, or are given slices of the rows here.
ORDERLESS = [
    "choose",
    "from_points",
    "embed",
    "Sketch",
    "compare",
    "embed_groups",
    "hsic",
    "hsic_test",
]
ORDERLESS += [
    "covariance",
    "conditional",
    "sum_rule",
    "chain_rule",
    "HSICSelector",
    "DomainInvariantComponents",
]


@pytest.mark.parametrize("name", ORDERLESS)
def test_the_order_of_the_rows_does_not_matter(name, monkeypatch):
    expected = clean(name)
    for paired in ("TARGET", "LABELS"):
        monkeypatch.setitem(globals(), paired, globals()[paired][::-1])
    assert_allclose(result(name, frame(VALUES[::-1]), frame()), expected, rtol=1e-6, atol=1e-9)


REFUSED = {
    "NaN": (lambda: spoilt(np.nan, float), "column '0'.* row 3"),
    "infinity": (lambda: spoilt(np.inf, float), "column '0'.* row 3"),
    "None": (lambda: spoilt(None), "column '0'.* row 3"),
    "pd.NA": (lambda: spoilt(pd.NA, "Float64"), "column '0'.* row 3"),
    "masked": (lambda: np.ma.masked_equal(VALUES, VALUES[3, 0]), "column '?0.* row 3"),
    "decimal comma": (lambda: spoilt("1,5"), "column '0'.*'1,5'"),
    "stray word": (lambda: spoilt("n/a"), "column '0'.*'n/a'"),
}


@EVERY_CALL
@pytest.mark.parametrize("fault", REFUSED)
def test_a_bad_cell_is_named(name, fault):
    rows, words = REFUSED[fault]
    with pytest.raises(bk.InputError, match=words):
        result(name, rows(), frame())


@pytest.mark.parametrize("name", [name for name in CALLS if name != "BeliefPropagation"])
def test_no_rows_are_refused(name):
    with pytest.raises(bk.InputError, match="no rows|0 sample"):
        result(name, frame()[:0])


@EVERY_CALL
@pytest.mark.parametrize(
    ("column", "words"),
    [(["Red", "red "] * 8, "letter case"), ([f"id-{c}" for c in "abcdefghijklmnop"], "identifier")],
    ids=["twins", "identifier"],
)
def test_a_doubtful_text_column_is_named(name, column, words):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert np.isfinite(result(name, frame(text=column))).all()
    assert any("'text'" in str(w.message) and words in str(w.message) for w in caught)


@EVERY_CALL
@pytest.mark.filterwarnings("ignore::bayeskme.BayesKMEWarning")
def test_repeated_rows_and_a_constant_column_give_finite_results(name):
    assert np.isfinite(result(name, frame(VALUES[np.arange(N) % 7], constant=2.5))).all()


FITTING = [
    name
    for name in CALLS
    if name not in ("choose", "from_points", "HSICSelector", "reweight", "fit_test")
]


@pytest.mark.parametrize("name", FITTING)
@pytest.mark.parametrize(("bandwidth", "words"), [(1e-6, "identity"), (1e9, "all ones")])
def test_a_useless_bandwidth_is_named_and_gives_finite_results(name, bandwidth, words):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", bk.BayesKMEWarning)
        assert np.isfinite(result(name, frame(), kernel=Gaussian(bandwidth))).all()
    assert any(words in str(w.message) for w in caught)
