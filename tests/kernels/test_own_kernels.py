"""Kernels that users write or train, and derivatives."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import kernels as peer
from sklearn.metrics import pairwise

import bayeskme as bk
from bayeskme import kernels as k


def in_numpy(x, y):
    return np.exp(-cdist(x, y, "sqeuclidean") / 4.5)


class Bell(k.Kernel):
    width: float
    note: str = "not a number"

    def pairwise(self, x, y):
        return jnp.exp(-jnp.sum((x[:, None] - y[None]) ** 2, axis=-1) / (2 * self.width**2))


class Trainable(eqx.Module):
    """Shaped like tinygp's kernels: a pytree that is called on two tables."""

    width: jax.Array

    def __call__(self, x, y):
        return Bell(self.width).pairwise(x, y)


OWN = {
    "numpy": k.FromGram(in_numpy),
    "scikit-learn": k.FromGram(peer.RBF(1.5)),
    "pytree": k.FromGram(Trainable(jnp.array(1.5))),
    "subclass": Bell(1.5),
}
EACH = pytest.mark.parametrize("kernel", OWN.values(), ids=OWN)


@EACH
def test_it_equals_the_built_in_kernel_alone_and_combined(kernel, penguins):
    def combined(part):
        return 2 * part.on(["bill_length_mm", "year"]) * k.Delta().on("sex") + k.Linear().on("year")

    assert_allclose(combined(kernel)(penguins), combined(k.Gaussian(1.5))(penguins))


@EACH
def test_it_keeps_the_fitted_centre_and_is_saved(kernel, X, tmp_path):
    fit, built_in = bk.embed(X, kernel=kernel), bk.embed(X, kernel=k.Gaussian(1.5))
    assert fit.kernel == kernel
    assert_allclose(fit(X), built_in(X), atol=0.01)
    fit.save(tmp_path / "fit")
    assert_allclose(bk.load(tmp_path / "fit", kernel=kernel)(X), fit(X))
    with pytest.raises(bk.InputError, match="kernel is needed"):
        bk.load(tmp_path / "fit")


def test_it_runs_in_tiles_and_reads_its_globals_anew(rng):
    X, calls, state = rng.normal(size=(600, 2)), [], {"factor": 1}

    def function(x, y):
        calls.append(len(x) * len(y))
        return state["factor"] * in_numpy(x, y)

    kernel = k.FromGram(function)
    before = kernel(X)
    assert len(calls) < 20 and max(calls) < 600**2
    state["factor"] = 2
    assert_allclose(kernel(X), 2 * before)


def test_a_subclass_loads_with_the_parameters_that_it_was_saved_with(X, tmp_path):
    bk.Embedding.from_points(X, kernel=Bell(jnp.array(0.5))).save(tmp_path / "fit")
    assert bk.load(tmp_path / "fit", kernel=Bell(9.0)).kernel == Bell(0.5)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (k.FromGram(cdist), "not positive semi-definite"),
        (k.FromGram(lambda x, y: np.sum(x[:1] * y[:1])), r"shape \(\).*Custom"),
        (type("Empty", (k.Kernel,), {})(), "the method pairwise"),
        (peer.RBF(), "FromGram"),
    ],
    ids=["distance", "scalar", "no method", "unwrapped"],
)
def test_what_is_no_kernel_gets_its_remedy(kernel, message, X):
    with pytest.raises(bk.InputError, match=message):
        bk.embed(X, kernel=kernel)


def test_a_field_cannot_hide_part_of_the_base_class():
    with pytest.raises(bk.InputError, match="'factor'.*Rename"):

        class Scaled(k.Kernel):
            factor: float


def test_the_one_method_may_be_call(X):
    class Called(k.Kernel):
        def __call__(self, X, Y):
            return in_numpy(X, Y)

    assert_allclose(bk.Embedding.from_points(X, kernel=Called())(X), in_numpy(X, X).mean(axis=1))


def test_code_that_jax_cannot_trace_says_so(X):
    with pytest.raises(bk.InputError, match="jax.numpy"):
        jax.grad(lambda x: k.FromGram(in_numpy)(x).sum())(X)


@pytest.mark.parametrize("kernel", [k.Gaussian(1.5), OWN["pytree"], Bell(jnp.array(1.5))])
@pytest.mark.slow
def test_parameters_are_leaves_that_equinox_trains(kernel, X):
    (slope,) = jax.tree.leaves(eqx.filter_grad(lambda each: each(X).sum())(kernel))
    difference = (k.Gaussian(1.5001)(X) - k.Gaussian(1.4999)(X)).sum() / 0.0002
    assert slope == pytest.approx(difference, rel=1e-4)


def test_a_trained_kernel_is_compared_used_and_saved(X, tmp_path):
    start = 2 * k.Gaussian([1.0, 2.0]) + k.RationalQuadratic(1.0)
    trained = jax.tree.map(lambda value: jnp.asarray(value) + 0.5, start)
    expected = 2.5 * k.Gaussian([1.5, 2.5]) + k.RationalQuadratic(1.5, alpha=1.5)
    assert trained == expected != start and repr(trained) == repr(expected)
    bk.Embedding.from_points(X, kernel=trained).save(tmp_path / "fit")
    assert bk.load(tmp_path / "fit").distance(bk.Embedding.from_points(X, kernel=expected)) < 1e-7
    with pytest.raises(bk.InputError, match="bandwidth is"):
        jax.tree.map(lambda value: jnp.asarray(value) - 2, k.Gaussian(1.0))(X)


@pytest.mark.parametrize(("nu", "expected"), [(1.5, 3), (2.5, 5 / 3), (3.5, 7 / 5)])
@pytest.mark.parametrize("width", [1, 6])
@pytest.mark.slow
def test_materns_second_derivatives_hold_at_and_near_equal_rows(nu, expected, width):
    def value(x, y):
        return k.Matern(1.0, nu=nu)(x[None], y[None])[0, 0]

    mixed, x = jax.jit(jax.jacfwd(jax.grad(value, 0), 1)), jnp.zeros(width)
    for y in (x, x + 1e-6):
        assert_allclose(mixed(x, y), expected * np.eye(width), atol=1e-4)


def test_large_integers_stay_apart_under_jit():
    codes = np.array([20240101, 20240100])
    assert_allclose(jax.jit(k.Delta())(codes), np.eye(2))
    for dtype in ("int32", "uint32"):
        stamps = (1_700_000_000 + np.array([5, 0, 3])).astype(dtype)
        assert_allclose(jax.jit(k.Gaussian(2.0))(stamps), k.Gaussian(2.0)(stamps), atol=1e-6)


def test_a_bandwidth_is_trained_on_a_frame_of_dates_and_text():
    moments = pd.Timestamp("2024") + pd.to_timedelta([0, 1, 3], unit="s")
    frame = pd.DataFrame({"when": moments, "who": list("aba")})

    def gram(bandwidth):
        return (k.Gaussian(bandwidth).on("when") * k.Delta(similarity=0.5).on("who"))(frame)

    assert_allclose(jax.jit(gram)(2.0), gram(2.0), atol=1e-6)


@pytest.mark.parametrize("exponent", [0.5, 1, 2])
@pytest.mark.slow
def test_energy_gives_the_energy_distance(exponent, rng):
    X, Y = rng.normal(size=(9, 6)), rng.normal(1, size=(5, 6))
    X[1, 0] = 1e6 if exponent < 2 else 0

    def mean(a, b):
        return np.mean(cdist(a, b) ** exponent)

    signs, kernel = np.repeat([1 / 9, -1 / 5], [9, 5]), k.Energy(exponent)
    expected = 2 * mean(X, Y) - mean(X, X) - mean(Y, Y)
    assert signs @ kernel(np.r_[X, Y]) @ signs == pytest.approx(expected, rel=1e-9)
    assert np.isfinite(jax.jit(jax.grad(lambda x: kernel(x).sum()))(Y)).all()


@pytest.mark.parametrize(("gamma", "theirs"), [("auto", None), (0.3, 0.3)])
def test_polynomials_gamma_is_scikit_learns(gamma, theirs, X):
    assert_allclose(k.Polynomial(3, gamma=gamma)(X), pairwise.polynomial_kernel(X, gamma=theirs))


def test_delta_on_many_columns_counts_them_all(rng):
    X = rng.integers(2, size=(7, 101))
    assert_allclose(k.Delta(similarity=0.9)(X), 0.9 ** (101 * cdist(X, X, "hamming")))


def test_kernels_work_when_rank_promotion_is_an_error(X):
    with jax.numpy_rank_promotion("raise"), np.errstate(all="raise"):
        kernel = k.choose(X) * k.Delta(similarity=0.5)
        assert_allclose(jax.jit(kernel)(X), kernel(X), atol=1e-6)
