import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeskme as bk
from bayeskme.kernels import Gaussian


def test_a_misspelt_name_lists_the_names(X):
    with pytest.raises(bk.InputError, match="'empirical', 'james_stein', 'rkme'.*mean 'rkme'"):
        bk.embed(X, estimator="RKME")


def test_too_few_rows_says_how_many_are_needed():
    assert bk.embed([2.0], kernel=Gaussian(1), estimator="empirical")([2.0]) == 1
    for name, needed in {"james_stein": 2, "rkme": 2, "empirical_bayes": 3, "bayes": 3}.items():
        with pytest.raises(bk.InputError, match=f"at least {needed}"):
            bk.embed(range(needed - 1), kernel=Gaussian(1), estimator=name)
        assert bk.embed(range(needed), kernel=Gaussian(1), estimator=name).norm() > 0


@pytest.mark.parametrize(
    "make",
    [
        lambda X, rng: np.repeat(X[:2], [7, 1], axis=0),
        lambda X, rng: rng.normal(size=(5, 600)),
        lambda X, rng: np.column_stack([X, np.full(15, 0.1)]),
        lambda X, rng: np.vstack([X, [1e9, 0]]),
    ],
    ids=["duplicates", "wide", "constant column", "outlier"],
)
def test_degenerate_tables_give_finite_results(X, rng, estimator, make):
    rows = make(X, rng)
    fit = bk.embed(rows, estimator=estimator)
    assert_allclose(fit(rows), bk.embed(rows, estimator="empirical")(rows), atol=0.3)
    if isinstance(fit, bk.Posterior):
        assert np.isfinite([*fit.interval(rows), *fit.band(rows)]).all()
        assert np.isfinite(fit.summary().to_numpy()).all()


def test_integer_weights_equal_repeated_rows(X, rng):
    counts, options = rng.integers(0, 4, 15), {"kernel": Gaussian(1), "estimator": "empirical"}
    repeated = bk.embed(np.repeat(X, counts, axis=0), **options)
    assert bk.embed(X, weights=counts, **options).distance(repeated) < 1e-12


def test_weights_are_relative_and_zero_removes_a_row(X, rng, estimator):
    weights = np.append(rng.uniform(0.5, 2, 14), 0)
    first = bk.embed(X, weights=weights, estimator=estimator)
    second = bk.embed(X[:14], weights=1e9 * weights[:14], estimator=estimator)
    assert_allclose(first(X), second(X), atol=5e-3 if estimator == "bayes" else 1e-6)
    assert abs(first(X) - bk.embed(X[:14], estimator=estimator)(X)).max() > 0.01


def test_weights_correct_a_tilted_sample(rng, estimator):
    x = rng.normal(size=300)
    fit = bk.embed(x, kernel=Gaussian(1), weights=np.exp(0.7 * x), estimator=estimator)
    grid = np.linspace(-1, 2, 7)
    assert_allclose(fit(grid), np.exp(-((grid - 0.7) ** 2) / 4) / np.sqrt(2), atol=0.07)


@pytest.mark.parametrize("reference", ["gaussian", "sample"])
def test_noise_follows_the_effective_sample_size(rng, reference):
    X, options = rng.normal(size=(120, 3)), {"estimator": bk.EmpiricalBayes(reference=reference)}
    weighted = bk.embed(X, kernel=Gaussian(2), weights=[1] * 30 + [1e-4] * 90, **options)
    assert weighted.radius() == pytest.approx(
        bk.embed(X[:30], kernel=Gaussian(2), **options).radius(), rel=0.1
    )


def test_a_users_estimator_gets_plain_rows_and_a_ready_kernel(X, penguins):
    class Halved:
        def fit(self, X, kernel, *, weights, seed):
            self.seen = type(X), kernel(X, X).shape, type(seed)
            return bk.Embedding.from_points(X, weights / 2, kernel=kernel)

    mine = Halved()
    assert isinstance(mine, bk.Estimator)
    for rows, kind in ((X, np.ndarray), (penguins, pd.DataFrame)):
        assert (
            bk.embed(rows, estimator=mine).distance(bk.embed(rows, estimator="empirical") / 2)
            < 1e-9
        )
        assert mine.seen == (kind, (len(rows), len(rows)), int)


def test_an_estimator_must_return_an_embedding(X):
    class Forgetful:
        def fit(self, X, kernel, *, weights, seed):
            return weights

    with pytest.raises(bk.InputError, match="must return an Embedding"):
        bk.embed(X, estimator=Forgetful())


@pytest.mark.parametrize(
    ("kind", "option", "value"),
    [
        (bk.RKME, "penalty", -1),
        (bk.Spectral, "filter", "ridge"),
        (bk.Spectral, "strength", 0),
        (bk.JamesStein, "rule", "best"),
        (bk.JamesStein, "target", [1, 2]),
        (bk.EmpiricalBayes, "reference", "normal"),
        (bk.EmpiricalBayes, "band_ratio", 1),
        (bk.Bayes, "chains", 0),
        (bk.Bayes, "prior", 3),
        (bk.Bayes, "target_accept", 90),
        (bk.GaussianProcess, "noise", 0),
    ],
)
def test_a_bad_option_is_named(kind, option, value):
    with pytest.raises(bk.InputError, match=f"^{option} is"):
        kind(**{option: value})
