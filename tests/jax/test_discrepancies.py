import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayeskme as bk
from bayeskme.compute import devices
from bayeskme.kernels import Custom, Delta, FromGram, Gaussian


@pytest.fixture(autouse=True)
def small_tiles_in_float64(monkeypatch):
    monkeypatch.setattr(devices, "CPU_BLOCKS", devices.Blocks(tile=16, strip=32))
    with jax.enable_x64(True):
        yield


def gram(x, y, bandwidth):
    return jnp.exp(-jnp.sum(((x[:, None] - y) / bandwidth) ** 2, axis=-1) / 2)


def dense_mmd(x, y, bandwidth, a):
    a, n = a / a.sum(), len(y)
    within_x = (a @ gram(x, x, bandwidth) @ a - a @ a) / (1 - a @ a)
    within_y = (gram(y, y, bandwidth).sum() - n) / (n * (n - 1))
    return within_x + within_y - 2 * a @ gram(x, y, bandwidth).mean(axis=1)


@pytest.mark.slow
def test_mmd_and_all_its_gradients_are_the_dense_ones(rng):
    """An even and an odd number of tiles, and a far cluster on both sides."""
    x, y = rng.normal(size=(57, 5)), rng.normal(size=(40, 5))
    x[3:6, 0] += 1e7
    y[:2, 0] += 1e7
    given = x, y, rng.uniform(1, 2, 5), rng.random(57)

    def ours(x, y, bandwidth, a):
        return bk.jax.mmd_squared(x, y, Gaussian(bandwidth), weights=(a, None))

    found, expected = (
        jax.jit(jax.value_and_grad(f, (0, 1, 2, 3)))(*given) for f in (ours, dense_mmd)
    )
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-11), found, expected)


@pytest.mark.parametrize("unbiased", [True, False])
def test_both_statistics_are_those_of_the_numpy_calls(rng, unbiased):
    x, kernel = rng.normal(size=(37, 2)), Gaussian(1.3)
    y, name = x**2 + rng.normal(size=(37, 2)), "unbiased" if unbiased else "plugin"
    expected = getattr(bk.hsic(x, y, kernel_x=kernel, kernel_y=kernel), name)
    assert bk.jax.hsic(x, y, kernel, kernel, unbiased) == pytest.approx(expected, rel=1e-10)
    expected = getattr(bk.mmd(x[:9], y[:9], kernel=kernel), name)
    assert bk.jax.mmd_squared(x[:9], y[:9], kernel, None, unbiased) == pytest.approx(expected)


@pytest.mark.slow
def test_a_gradient_needs_memory_linear_in_the_rows():
    def scratch_bytes(rows):
        x = jax.ShapeDtypeStruct((rows, 2), float)
        loss = jax.grad(lambda x, y: bk.jax.mmd_squared(x, y, Gaussian(1.0)))
        return jax.jit(loss).lower(x, x).compile().memory_analysis().temp_size_in_bytes

    assert scratch_bytes(32_000) < 32_000 * 1000


def test_the_dtype_is_the_callers_and_integer_codes_stay_exact(rng):
    x = rng.normal(size=(3, 8, 1)).astype("float32")
    with jax.numpy_rank_promotion("raise"):
        found = jax.vmap(lambda x: bk.jax.mmd_squared(x, x + 1, Gaussian(1.0)))(x)
    assert found.dtype == np.float32 and found.shape == (3,)
    with jax.enable_x64(False):
        codes = np.array([20240100, 20240100])
        assert bk.jax.mmd_squared(codes, codes + 1, Delta()) == 2


def test_a_users_kernel_reads_its_globals_anew():
    x, factor = np.array([0.0, 2.0]), [1.0]
    kernel = FromGram(lambda X, Y: factor[0] * X @ Y.T)
    assert bk.jax.mmd_squared(x, x + 1, kernel, unbiased=False) == pytest.approx(1)
    factor[0] = 3.0
    assert bk.jax.mmd_squared(x, x + 1, kernel, unbiased=False) == pytest.approx(3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": np.zeros((4, 3))}, "column"),
        ({"x": [[1.0, np.nan]] * 3}, "NaN"),
        ({"x": [["a", "b"]] * 3}, "needs numbers"),
        ({"x": np.full((4, 2), 1j)}, "complex"),
        ({"y": np.zeros((1, 2))}, "unbiased=False"),
        ({"kernel": Gaussian()}, "no bandwidth"),
        ({"kernel": Custom(max)}, "FromGram"),
        ({"weights": (None, [1, -1, 1, 1])}, "non-negative"),
        ({"weights": np.ones(3)}, "each of 4 rows"),
    ],
)
def test_bad_input_names_its_cause(changes, message):
    given = {"x": np.zeros((4, 2)), "y": np.ones((4, 2)), "kernel": Gaussian(1.0)}
    with pytest.raises(bk.InputError, match=message):
        bk.jax.mmd_squared(**given | changes)


@pytest.mark.slow
def test_second_derivatives_reach_a_parameter_that_a_users_function_closes_over(rng):
    x, y = rng.normal(size=(20, 1)), rng.normal(size=(9, 1))

    def ours(bandwidth):
        return bk.jax.mmd_squared(x, y, FromGram(lambda X, Y: gram(X, Y, bandwidth)))

    found = jax.jit(jax.hessian(ours))(1.5)
    expected = jax.jit(jax.hessian(lambda bandwidth: dense_mmd(x, y, bandwidth, np.ones(20))))(1.5)
    assert_allclose(found, expected, rtol=1e-10)
