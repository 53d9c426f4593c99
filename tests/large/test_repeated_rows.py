"""The low-rank and Dask paths agree with the exact one on tied and repeated rows."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayeskme as bk
from bayeskme.kernels import Gaussian


def mostly_zero(rng, n):
    return rng.lognormal(size=(n, 1)) * (rng.random((n, 1)) < 0.1)


def half_rounded(rng, n):
    """Thousands of fairly frequent rows, among far more that come once."""
    rows = rng.normal(size=(n, 2))
    rows[: n // 2] = (rows[: n // 2] + 1).round(1)
    return rng.permutation(rows)


def counts(rng, n):
    return rng.negative_binomial(1, 0.15, (n, 3)).astype(float)


def copies(rng, n):
    return rng.normal(size=(n // 40, 2))[rng.integers(n // 40, size=n)]


def is_round(x):
    return x[:, 0] == x[:, 0].round(1)


@pytest.mark.parametrize("make", [mostly_zero, half_rounded, counts, copies])
@pytest.mark.slow
def test_a_sketch_remembers_how_often_rows_came(make, rng):
    X = make(rng, 100_000)
    empty = bk.Sketch(Gaussian(2 * X.std()), 32, landmarks=X[:300])
    whole = empty.update(X)
    post = bk.embed(whole)

    def questions(x):
        return np.column_stack([x[:, 0], x[:, 0] == 0, x[:, 0] > 1, is_round(x)])

    truth, (lower, upper) = questions(X).mean(axis=0), post.expect_interval(questions, prob=0.999)
    assert (lower <= truth).all() and (truth <= upper).all() and (upper - lower < 0.25).all()
    assert_allclose(post(X[:5]), post.kernel(X[:5], X).mean(axis=1), atol=0.003)
    streamed = empty
    for chunk in np.split(X[np.argsort(X[:, 0])], 20):
        streamed = streamed.update(chunk)
    for sketch in (streamed, sum(empty.update(chunk) for chunk in np.split(X, 20))):
        found = bk.embed(sketch, estimator="empirical")
        assert_allclose(found.expect(questions), post.expect(questions), atol=2e-3)


@pytest.mark.parametrize("on_dask", [False, True])
def test_the_zeros_of_a_mostly_zero_column_are_counted(on_dask, rng, tmp_path):
    X = mostly_zero(rng, 100_000)[:, 0]
    bk.embed(da.from_array(X, chunks=7000) if on_dask else X, rank=64).save(tmp_path / "post")
    post = bk.load(tmp_path / "post")
    assert post.expect(lambda x: x == 0) == pytest.approx((X == 0).mean(), abs=1e-4)
    lower, upper = post.expect_interval(lambda x: x == 0)
    assert upper - lower == pytest.approx(2 * 1.645 * np.sqrt(0.09 / len(X)), rel=0.3)
    assert post.quantile(0.5) == 0 and (post.sample(1000) == 0).mean() == pytest.approx(0.9, 0.04)
    lower, upper = post.quantile_interval(0.95, prob=0.99)
    assert lower < 1 < upper < 1.3
    if not on_dask:
        rows, index = post.herd(10, return_index=True)
        assert (X[index] == rows).all()


@pytest.mark.usefixtures("low_rank_path")
@pytest.mark.slow
def test_a_low_rank_effect_on_tied_rows_is_the_exact_one(rng):
    X, Y = (rng.lognormal(size=6000) * (rng.random(6000) < share) for share in (0.3, 0.4))
    exact, found = (bk.mmd(X, Y, kernel=Gaussian(1.0), rank=rank) for rank in (None, 64))
    assert found.normalized == pytest.approx(exact.normalized, rel=0.1)
    assert found.interval() == pytest.approx(exact.interval(), rel=0.1)
