import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bayeskme as bk
from bayeskme import kernels as k

FIRST = np.array([0.5, -0.25]), np.array([[1.0, 0.5], [0.5, 0.75]])
SECOND = np.array([1.0, 0.5]), np.array([[0.5, -0.25], [-0.25, 1.0]])


def normal(mean, covariance):
    with jax.enable_x64(True):
        return dist.MultivariateNormal(mean, covariance)


def by_quadrature(mean, covariance, kernel):
    nodes, weights = np.polynomial.hermite_e.hermegauss(36)
    grid = np.stack(np.meshgrid(nodes, nodes), axis=-1).reshape(-1, 2)
    points = mean + grid @ np.linalg.cholesky(covariance).T
    return bk.Embedding.from_points(
        points, np.outer(weights, weights).ravel() / 2 / np.pi, kernel=kernel
    )


@pytest.mark.parametrize(
    ("kernel", "tolerance"),
    [
        (k.Gaussian([1.5, 2.5]), 1e-10),
        (k.RationalQuadratic(2, alpha=2), 1e-6),
        (k.Matern(3, nu=4.5), 1e-6),
        (k.Linear(), 1e-10),
        (k.Polynomial(5, offset=0.5), 1e-10),
        (2 * k.Gaussian(2) * k.Gaussian(3).on(1) + k.Linear().on(0), 1e-10),
    ],
    ids=repr,
)
def test_closed_forms_match_quadrature(kernel, tolerance, X):
    exact = [bk.embed_distribution(normal(*each), kernel=kernel) for each in (FIRST, SECOND)]
    numeric = [by_quadrature(*each, kernel) for each in (FIRST, SECOND)]
    assert_allclose(exact[0](X), numeric[0](X), rtol=tolerance)
    expected = numeric[0].inner(numeric[1])
    assert exact[0].inner(exact[1]) == pytest.approx(expected, rel=tolerance)
    assert numeric[0].inner(exact[1]) == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize("bandwidth", [0.05, 1, 20])
def test_the_laplace_kernel_matches_adaptive_integration(bandwidth):
    def integrand(u):
        return np.exp(-abs(u - 0.7) / bandwidth) * stats.norm.pdf(u, 1, 2)

    expected = integrate.quad(integrand, -20, 20, points=[0, 0.7, 1.4])[0]
    found = bk.embed_distribution(dist.Normal(1.0, 2.0), kernel=k.Laplace(bandwidth))([0.7])
    assert found[0] == pytest.approx(expected, rel=1e-6)


def test_mixtures_are_weighted_sums(X):
    kernel, mixing = k.Gaussian(1), dist.Categorical(np.array([0.25, 0.75]))
    parts = [normal(*FIRST), normal(*SECOND)]
    first, second = (bk.embed_distribution(part, kernel=kernel) for part in parts)
    batched = dist.MultivariateNormal(*(np.array(each) for each in zip(FIRST, SECOND, strict=True)))
    for mixture in (dist.MixtureSameFamily(mixing, batched), dist.MixtureGeneral(mixing, parts)):
        embedding = bk.embed_distribution(mixture, kernel=kernel)
        assert_allclose(embedding(X), 0.25 * first(X) + 0.75 * second(X), rtol=1e-6)
        assert_allclose(embedding.expect(), 0.25 * FIRST[0] + 0.75 * SECOND[0])


def test_every_way_to_write_independent_normals_agrees():
    vector = dist.Normal(np.zeros(2), 2.0)
    forms = [
        vector,
        vector.to_event(1),
        dist.Normal(0.0, 2.0).expand([2]),
        normal(np.zeros(2), 4 * np.eye(2)),
    ]
    for form in forms:
        assert bk.embed_distribution(form, kernel=k.Gaussian(1)).norm() ** 2 == pytest.approx(1 / 9)


def squared_error(embedding, values, squared_norm):
    """‖embedding − μ‖², from μ as a function of rows and from ‖μ‖²."""
    cross = embedding.coefficients @ values(embedding.atoms.rows.values)
    return embedding.norm() ** 2 - 2 * cross + squared_norm


@pytest.mark.parametrize(("width", "bandwidth"), [(1, 0.2), (3, 0.5)])
@pytest.mark.slow
def test_a_uniforms_stated_error_is_its_distance_from_the_closed_form(width, bandwidth):
    def in_one_column(x):
        inside = stats.norm.cdf(1, x, bandwidth) - stats.norm.cdf(0, x, bandwidth)
        return np.sqrt(2 * np.pi) * bandwidth * inside

    found = bk.embed_distribution(dist.Uniform(np.zeros(width), 1), kernel=k.Gaussian(bandwidth))
    norm = integrate.quad(in_one_column, 0, 1)[0] ** width
    error = np.sqrt(squared_error(found, lambda x: in_one_column(x).prod(axis=1), norm))
    assert 0.5 < error / found.approximation_error < 2
    # Independent rows would leave more.
    assert error < np.sqrt((1 - norm) / 8192) / 2


@pytest.mark.slow
def test_a_poissons_stated_error_is_its_distance_from_the_probabilities():
    found = bk.embed_distribution(dist.Poisson(30.0), kernel=k.Delta())
    counts = np.arange(200)
    error = np.linalg.norm(found(counts) - stats.poisson.pmf(counts, 30))
    assert 0.5 < error / found.approximation_error < 2 and error < 0.003


def test_a_normal_under_a_kernel_without_closed_form_states_its_error():
    """The product is Laplace(0.5), whose embedding is exact."""
    found = bk.embed_distribution(dist.Normal(), kernel=k.Laplace(1) * k.Laplace(1))
    exact = bk.embed_distribution(dist.Normal(), kernel=k.Laplace(0.5))
    error = np.sqrt(squared_error(found, exact, exact.norm() ** 2))
    assert 0.5 < error / found.approximation_error < 2 and error < 0.001


def test_few_values_are_embedded_exactly():
    flags = bk.embed_distribution(dist.Bernoulli(np.array([0.25, 0.5])), kernel=k.Delta())
    assert_allclose(flags([[0, 1], [1, 1], [2, 0]]), [0.375, 0.125, 0])
    assert flags.approximation_error == 0
    indices = dist.Categorical(np.array([0.25, 0.75]))
    assert_allclose(bk.embed_distribution(indices, kernel=k.Precomputed(np.eye(2)))([1]), 0.75)


def test_a_matrix_of_normals_is_one_exact_row():
    means = np.arange(6.0).reshape(2, 3)
    embedding = bk.embed_distribution(dist.Normal(means, 1.0), kernel=k.Gaussian(1))
    assert_allclose(embedding([means.ravel()]), 1 / 8)


@pytest.mark.parametrize(
    ("distribution", "kernel", "message"),
    [
        (dist.ImproperUniform(dist.constraints.real, (), ()), k.Gaussian(1), "cannot draw"),
        (dist.Uniform(0, np.inf, validate_args=False), k.Gaussian(1), "infinite"),
        (stats.norm(), k.Gaussian(1), "NumPyro"),
        (dist.Normal(), k.Gaussian(), "choose"),
    ],
)
def test_what_has_no_embedding_is_refused(distribution, kernel, message):
    with pytest.raises(bk.InputError, match=message):
        bk.embed_distribution(distribution, kernel=kernel)
