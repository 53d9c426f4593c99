import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeskme as bk
from bayeskme.report.arviz_adapter import _arviz

NAMES = ["$x_1$", "a/b", "größe", r"_$\oops$"]


@pytest.fixture
def frame(rng):
    numbers = pd.DataFrame(rng.normal(size=(12, 3)), columns=NAMES[:3])
    return numbers.assign(**{NAMES[3]: NAMES * 3, "day": pd.date_range("2020", periods=12)})


def shown(ax):
    """The texts that are drawn as typed. Drawing fails if one is typeset as bad mathematics."""
    ax.figure.savefig(io.BytesIO(), format="png", dpi=30)
    texts = [ax.xaxis.label, *ax.get_xticklabels(), *ax.get_yticklabels()]
    texts += ax.get_legend().get_texts() if ax.get_legend() else []
    return {text.get_text().split("\n")[0] for text in texts if not text.get_parse_math()}


def test_column_names_and_categories_are_drawn_as_typed(frame):
    post = bk.embed(frame)
    for name in frame:
        assert name in shown(post.plot(column=name))
    assert set(NAMES) <= shown(post.plot(column=NAMES[3]))
    with pytest.raises(bk.InputError, match="column is 'x'"):
        post.plot(column="x")


def test_estimator_labels_are_drawn_as_typed(X):
    labelled = dict(
        zip(NAMES, ["rkme", "empirical", "james_stein", "empirical_bayes"], strict=True)
    )
    result = bk.compare(X[:6], estimators=labelled)
    ax = result.plot()
    assert set(NAMES) <= shown(ax)
    top = max(ax.get_yticklabels(), key=lambda text: text.get_position()[1])
    assert top.get_text() == result.table.index[0]
    study = bk.risk_study(X, n=[4, 8], estimators=labelled, repeats=3)
    assert set(NAMES) <= shown(study.plot()) & shown(study.plot(kind="risk"))
    assert f"{NAMES[3]}: ball" in shown(study.plot(kind="calibration"))


def test_the_plots_show_the_posteriors_numbers(X):
    post = bk.embed(X[:, 0])
    curve, plain, rug = post.plot().lines
    assert_allclose(curve.get_ydata(), post(curve.get_xdata()))
    assert_allclose(plain.get_ydata(), post.kernel(plain.get_xdata(), X[:, 0]).mean(axis=1))
    assert_allclose(rug.get_xdata(), X[:, 0])
    ours, james_stein, rkme = post.plot_shrinkage().lines
    assert_allclose(ours.get_ydata(), post.shrinkage["factor"])
    assert_allclose(
        james_stein.get_ydata(), bk.embed(X[:, 0], estimator="james_stein").to_points()[1].sum()
    )
    assert (np.diff(rkme.get_ydata()) <= 0).all()


@pytest.mark.parametrize(
    "estimator", ["empirical_bayes", pytest.param("bayes", marks=pytest.mark.slow)]
)
def test_arviz_holds_names_and_the_draws_quantiles(frame, estimator, tmp_path):
    post = bk.embed(frame, estimator=estimator)
    data = post.to_arviz(at=frame[:4])
    quantiles = data.posterior["embedding"].quantile([0.1, 0.9], ("chain", "draw"))
    values = post.sample_values(frame[:4], 20_000)
    assert_allclose(
        np.mean(values[:, None] < quantiles.values, axis=0).T, [[0.1, 0.9]] * 4, atol=0.03
    )
    summary = _arviz().summary(data, var_names=["level", "slope"], round_to="none")
    assert_allclose(summary["mean"].astype(float), post.summary()["mean"][:2])
    if estimator == "bayes":
        assert_allclose(summary["r_hat"].astype(float), post.summary()["r_hat"][:2])
        assert data.sample_stats["diverging"].shape == (4, 1000)
    data.to_netcdf(str(tmp_path / "data.nc"))
    stored = _arviz().from_netcdf(str(tmp_path / "data.nc"))
    assert list(stored.constant_data["column"].values) == list(frame)
