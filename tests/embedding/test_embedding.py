import dataclasses
import pickle

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine

import bayeskme as bk
from bayeskme.kernels import Gaussian


def test_distance_is_the_plug_in_mmd():
    first, second = (bk.Embedding.from_points(x, kernel=Gaussian(1)) for x in ([0, 1], [3, 4]))
    assert first.distance(second) ** 2 == pytest.approx(1.5276, abs=1e-4)


def test_arithmetic_on_posteriors_gives_plain_embeddings(X):
    post = bk.embed(X)
    for result, multiple in [
        (post + post, 2),
        (np.float64(0.5) * post, 0.5),
        (-post / 4, -0.25),
        (sum([post]), 1),
    ]:
        assert type(result) is bk.Embedding
        assert_allclose(result(X), multiple * post(X))


@pytest.mark.parametrize("method", ["inner", "distance", "__add__", "__sub__", "expect"])
def test_different_kernels_do_not_mix(X, method):
    first, second = (bk.embed(rows, estimator="empirical") for rows in (X, X[:9]))
    with pytest.raises(bk.InputError, match="kernel=other.kernel.*bk.kernels.choose"):
        getattr(first, method)(second)


def test_results_are_immutable_and_pickle(X, estimator):
    fit = bk.embed(X, estimator=estimator)
    copy = pickle.loads(pickle.dumps(fit))
    assert copy.distance(fit) == 0 and repr(copy) == repr(fit)
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.kernel = None
    with pytest.raises(ValueError, match="read-only"):
        copy.coefficients[0] = 1


def test_a_constant_is_its_own_expectation(X, estimator):
    fit = bk.embed(X, estimator=estimator)
    assert fit.expect(lambda rows: np.full(len(rows), 3)) == pytest.approx(3)
    assert fit.expect(lambda rows: 3) == pytest.approx(3)
    assert_allclose(
        fit.expect(lambda rows: rows),
        fit.expect(),
        atol=1e-8,
    )


def test_expectations_of_a_normal_match_its_moments():
    embedding = 0.5 * bk.embed_distribution(dist.Normal(1.0, 2.0), kernel=Gaussian(1))
    feature = bk.Embedding.from_points([0.0], kernel=Gaussian(1))
    assert embedding.expect() == 1.0
    assert embedding.expect(np.square) == pytest.approx(5, rel=2e-3)
    assert embedding.expect(feature) == pytest.approx(np.exp(-0.1) / np.sqrt(5))
    assert embedding.inner(feature) == pytest.approx(embedding.expect(feature) / 2)


def test_expectations_of_a_frame_go_by_name(penguins):
    plain = bk.embed(penguins, estimator="empirical")
    assert plain.expect()["body_mass_g"] == pytest.approx(penguins["body_mass_g"].mean())
    assert plain.expect()["sex=male"] == pytest.approx((penguins["sex"] == "male").mean())
    post = bk.embed(penguins)
    assert post.expect(lambda rows: rows["sex"] == "male") == pytest.approx(
        post.expect()["sex=male"]
    )


@pytest.mark.parametrize(
    ("f", "message"),
    [(np.mean, "one entry for each"), (lambda x: x * np.nan, "NaN"), ("mean", "function")],
)
def test_a_bad_function_is_refused(X, f, message):
    with pytest.raises(bk.InputError, match=message):
        bk.embed(X).expect(f)


def test_zero_mass_has_no_expectation(X):
    first, second = (bk.Embedding.from_points(x, kernel=Gaussian(1)) for x in (X[:7], X[7:]))
    with pytest.raises(bk.InputError, match="mass is zero"):
        (first - second).expect()


def test_points_rebuild_the_embedding(penguins):
    post = bk.embed(penguins)
    errors = []
    for size in (64, 4096):
        rows, weights = post.to_points(size, exact=True)
        assert isinstance(rows, pd.DataFrame) and len(rows) == len(weights) == 30 + 256 + size
        errors.append(bk.Embedding.from_points(rows, weights, kernel=post.kernel).distance(post))
    assert errors[1] < errors[0] / 4 and errors[1] < 0.01


@pytest.mark.parametrize("size", [5, 25])
def test_herded_rows_beat_every_random_subsample(rng, size):
    table = load_wine().data
    whole = bk.embed(table, estimator="empirical")

    def error(rows):
        return bk.Embedding.from_points(rows, kernel=whole.kernel).distance(whole)

    herded = whole.herd(size)
    assert all((table == row).all(axis=1).any() for row in herded) and len(herded) == size
    assert error(herded) < min(error(rng.choice(table, size, replace=False)) for _ in range(50))


def test_a_distribution_can_be_herded():
    rows = bk.embed_distribution(dist.Normal(3.0, 1.0), kernel=Gaussian(1)).herd(30)
    assert rows.shape == (30,)
    assert_allclose([rows.mean(), rows.std()], [3, 1], atol=0.08)


@pytest.mark.usefixtures("low_rank_path")
def test_an_offset_changes_no_difference_under_the_linear_kernel(rng):
    X, Y = rng.normal([[[0, 0]], [[1, 0]]], size=(2, 3000, 2))
    options = {"kernel": bk.kernels.Linear(), "estimator": "empirical"}
    for rank in (None, 8):
        a, b = (bk.embed(rows + 1.7e9, rank=rank, **options) for rows in (X, Y))
        error = a.distance(b) - np.linalg.norm(X.mean(axis=0) - Y.mean(axis=0))
        assert abs(error) < 1e-5 + 3 * (a - b).approximation_error < 0.2
    options = {"kernel": bk.kernels.Linear(), "estimators": ["empirical"]}
    near, far = (
        bk.risk_study(X[:50] + offset, n=5, repeats=3, yardsticks=False, **options).table["risk"]
        for offset in (0, 1.7e9)
    )
    assert_allclose(far, near, rtol=1e-4)
    with pytest.warns(bk.BayesKMEWarning, match="rounding decides"):
        bk.compare(X[:9] + 1.7e9, **options)


def test_a_jax_embedding_has_the_same_values(X):
    post = bk.embed(X)
    assert_allclose(post.to_jax()(X), post(X), atol=1e-5)
