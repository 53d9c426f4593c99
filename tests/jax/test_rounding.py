"""In float32, rows far from zero and long codes give what they give in float64."""

import equinox as eqx
import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeskme as bk
from bayeskme.kernels import Delta, Energy, Gaussian, Linear

SECONDS = 1.7e9 + np.arange(50)


@pytest.mark.parametrize(
    ("t", "kernel"),
    [
        (SECONDS, Gaussian(10)),
        (SECONDS.astype("int32"), Gaussian(10)),
        (SECONDS.astype("int64") + 10**12, Gaussian(10)),
        (SECONDS, 2 * Linear() + Energy()),
        (np.r_[5, SECONDS + 1e12], Delta()),
    ],
    ids=["floats", "int32", "int64", "unbounded", "codes"],
)
@pytest.mark.slow
def test_the_mmd_of_far_rows_is_that_of_float64(t, kernel):
    expected = bk.mmd(t, t + 20, kernel=kernel, estimator="empirical").unbiased
    assert_allclose(jax.jit(lambda: bk.jax.mmd_squared(t, t + 20, kernel))(), expected, rtol=1e-4)


@pytest.mark.slow
def test_the_hsic_of_far_rows_and_its_gradient_are_those_of_near_ones():
    def measured(t):
        def loss(kernel):
            return bk.jax.hsic(t, t + 7 * (t % 3), kernel, Linear())

        value, slope = jax.value_and_grad(loss)(Gaussian(10))
        return value, slope.bandwidth

    assert_allclose(measured(SECONDS), measured(SECONDS - 1_699_999_998), rtol=1e-5)


@pytest.mark.slow
def test_a_mean_of_dates_and_labels_keeps_its_seconds_through_jit(rng):
    when = pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.integers(60, size=30), unit="s")
    rows = pd.DataFrame({"when": when, "shop": list("abc") * 10, "batch": 1.7e9 + 1})
    rows.loc[3, "when"], rows.loc[4, "shop"] = pd.NaT, None
    post = bk.embed(rows, missing="keep")
    new = rows[:6].assign(batch=1.7e9 + np.arange(6))
    assert_allclose(jax.jit(lambda mean: mean(new))(post.to_jax()), post(new), atol=1e-5)
    plain = bk.Embedding.from_points(new, kernel=post.kernel)
    found = bk.jax.mmd_squared(new, post.to_jax(), unbiased=False)
    assert_allclose(found, post.distance(plain) ** 2, atol=1e-5)


def test_means_with_other_origins_meet_and_take_other_points():
    a, b = (bk.jax.KernelMean.from_points(SECONDS + s, kernel=Gaussian(10)) for s in (0, 90))
    expected = Gaussian(10)(SECONDS, SECONDS + 90).mean()
    assert_allclose(a.inner(b), expected, rtol=1e-4)
    one = eqx.tree_at(lambda m: (m.points, m.weights), a, (np.zeros((1, 1)), np.ones(1)))
    assert one([0.0]) == 1


def test_a_traced_label_equals_its_concrete_copy():
    labels = np.array([0.1, 20240101.0 - 1])
    traced = jax.jit(lambda x: bk.jax.mmd_squared(x, labels, Delta(), unbiased=False))
    assert traced(labels) == 0


def test_a_kernel_with_an_origin_keeps_it():
    mean = bk.jax.KernelMean.from_points([1000.0, 1001.0], kernel=Linear())
    assert mean([2.0]) == 2001


def test_relative_weights_may_have_any_unit():
    tiny, plain = (
        bk.jax.mmd_squared(SECONDS, SECONDS + 20, Gaussian(10), np.full(50, unit))
        for unit in (1e-60, 1.0)
    )
    assert tiny == plain
