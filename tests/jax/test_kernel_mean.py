import equinox as eqx
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpyro import distributions

import bayeskme as bk
from bayeskme.kernels import Gaussian, Laplace, Polynomial, RationalQuadratic


@pytest.fixture(autouse=True)
def in_float64():
    with jax.enable_x64(True):
        yield


@pytest.mark.parametrize(
    "kernel", [Laplace(2.0), RationalQuadratic(1.0, alpha=0.3) + Polynomial(2)], ids=repr
)
def test_closed_forms_are_those_of_the_embedding(X, kernel):
    line = distributions.MultivariateNormal(np.arange(2.0), np.array([[1, 2], [2, 4.001]]))
    embedding = bk.embed_distribution(line, kernel=kernel)
    assert_allclose(embedding.to_jax()(X), embedding(X), rtol=1e-6)


@pytest.mark.slow
def test_a_fit_of_a_mixed_table_keeps_its_values_and_distances(penguins):
    rows = penguins[["species", "bill_length_mm", "body_mass_g"]]
    post = bk.embed(rows)
    plain = bk.Embedding.from_points(rows[:7], kernel=post.kernel)
    mean, other = post.to_jax(), plain.to_jax()
    assert_allclose(mean(other.points), post(rows[:7]), rtol=1e-9)
    assert mean.squared_distance(other) == pytest.approx(post.distance(plain) ** 2, rel=1e-8)


@pytest.mark.slow
def test_the_bandwidths_derivative_holds_at_equal_eigenvalues():
    """E k(x, Z) for a standard normal Z in two columns is s/(s + 1)·exp(−|x|²/2(s + 1)), s = σ²."""
    normal = distributions.MultivariateNormal(np.zeros(2), np.eye(2))
    mean = bk.embed_distribution(normal, kernel=Gaussian(1.0)).to_jax()
    x = np.array([[0.5, 1.0]])

    def ours(bandwidth):
        return eqx.tree_at(lambda m: m.kernel.bandwidth, mean, bandwidth)(x)[0]

    def exact(bandwidth):
        s = bandwidth**2
        return s / (s + 1) * jax.numpy.exp(-1.25 / 2 / (s + 1))

    found, expected = (jax.jit(jax.hessian(f))(1.5) for f in (ours, exact))
    assert_allclose(found, expected, rtol=1e-10)


@pytest.mark.slow
def test_draws_are_mapped_over(X):
    post = bk.embed(X, kernel=Gaussian(1.0))
    draws, means = post.draws(3), post.to_jax(draws=3)
    plain = bk.Embedding.from_points(X[:4], kernel=post.kernel)
    found = jax.vmap(lambda mean: bk.jax.mmd_squared(X[:4], mean, post.kernel, unbiased=False))(
        means
    )
    assert_allclose(found, [draw.distance(plain) ** 2 for draw in draws], rtol=1e-8)
    assert means[1].weights.ndim == 1 and len(list(means)) == 3


def test_means_of_two_kernels_are_refused(X):
    a, b = (bk.jax.KernelMean.from_points(X, kernel=Gaussian(s)) for s in (1.0, 2.0))
    with pytest.raises(bk.InputError, match="one kernel"):
        a.inner(b)
