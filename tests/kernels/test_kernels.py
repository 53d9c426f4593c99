import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import kernels as peer
from sklearn.metrics import pairwise

import bayeskme as bk
from bayeskme import kernels as k

PEERS = [
    (k.Gaussian(1.5), peer.RBF(1.5)),
    (k.Gaussian(np.arange(1, 7)), peer.RBF(np.arange(1, 7))),
    (k.Laplace(2), peer.Matern(2, nu=0.5)),
    (k.Matern(2), peer.Matern(2, nu=1.5)),
    (k.Matern(2, nu=2.5), peer.Matern(2, nu=2.5)),
    (k.Matern(2, nu=4.5), peer.Matern(2, nu=4.5)),
    (k.RationalQuadratic(2, alpha=0.7), peer.RationalQuadratic(2, alpha=0.7)),
    (k.Linear(), pairwise.linear_kernel),
    (k.Polynomial(3, offset=2), lambda x, y: pairwise.polynomial_kernel(x, y, 3, 1, 2)),
    (2 * k.Gaussian(1) * k.Matern(3) + 0.5, 2 * peer.RBF(1) * peer.Matern(3) + 0.5),
]


@pytest.mark.parametrize(("kernel", "reference"), PEERS, ids=lambda each: repr(each)[:24])
def test_gram_matrices_match_scikit_learn(kernel, reference, rng):
    X, Y = rng.normal(size=(9, 6)), rng.normal(size=(5, 6))
    gram = kernel(X, Y)
    assert type(gram) is np.ndarray and gram.dtype == np.float64
    assert_allclose(gram, reference(X, Y), rtol=1e-9)
    assert pickle.loads(pickle.dumps(kernel)) == kernel


@pytest.mark.parametrize("width", [2, 6])
@pytest.mark.parametrize("kind", [k.Gaussian, k.Laplace, k.Matern, k.RationalQuadratic])
@pytest.mark.slow
def test_gradients_are_finite_at_zero_distance(kind, width, rng):
    X = rng.normal(size=(3, width))
    by_rows, by_bandwidth = jax.jit(jax.grad(lambda x, s: kind(s)(x, x).sum(), (0, 1)))(X, 1.5)
    difference = (kind(1.5001)(X) - kind(1.4999)(X)).sum() / 0.0002
    assert np.isfinite(by_rows).all()
    assert by_bandwidth == pytest.approx(difference, rel=1e-3)


def test_kernels_work_under_jit_and_vmap(X):
    kernel = k.Gaussian(1).on(0) * k.Matern(2).on(1)
    batches = jnp.asarray(X).reshape(3, 5, 2)
    assert_allclose(jax.vmap(lambda x: kernel(x, x))(batches)[1], kernel(X[5:10]), atol=1e-6)
    assert_allclose(jax.jit(lambda given: given(X, X))(kernel), kernel(X), atol=1e-6)
    assert_allclose(jax.jit(lambda c: c * kernel(X))(2.0), 2 * kernel(X), atol=1e-6)


def test_on_selects_columns_by_name_or_position(penguins):
    mass, species = penguins["body_mass_g"].to_numpy(), penguins["species"].to_numpy(object)
    expected = np.exp(-((mass[:, None] - mass) ** 2) / 2e6) + (species[:, None] == species)
    assert_allclose((k.Gaussian(1e3).on("body_mass_g") + k.Delta().on([0]))(penguins), expected)
    nested = (k.Gaussian(1e3).on(1) + k.Delta().on(0)).on(["species", "body_mass_g"])
    assert_allclose(nested(penguins), expected)


def test_under_delta_the_plain_embedding_is_the_probability_vector():
    for labels in (["a", "b", "c"], [3, 1, 2], [(1, 2), (2, 1), (2, 2)]):
        data = [labels[i] for i in (0, 0, 1, 2, 0, 1, 0, 0)]
        embedding = bk.embed(data, kernel=k.Delta(), estimator="empirical")
        assert_allclose(embedding(labels), [5 / 8, 2 / 8, 1 / 8])
        assert embedding.norm() == pytest.approx(np.linalg.norm([5 / 8, 2 / 8, 1 / 8]))


def shared_letters(a, b):
    return len(set(a) & set(b)) / np.sqrt(len(set(a)) * len(set(b)))


WORDS = ["tea", "team", "meat", "mate", "tame", "steam", "seam", "east", "12", "123"]


def test_custom_and_precomputed_agree_under_every_estimator(estimator):
    gram = np.array([[shared_letters(a, b) for b in WORDS] for a in WORDS])
    custom = bk.embed(WORDS, kernel=k.Custom(shared_letters), estimator=estimator)
    table = bk.embed(range(10), kernel=k.Precomputed(gram), estimator=estimator)
    assert_allclose(custom(WORDS), table(range(10)), atol=0.01 if estimator == "bayes" else 1e-6)
    assert abs(custom(WORDS) - gram.mean(axis=1)).max() < 0.25


@pytest.mark.parametrize(
    "kernel",
    [
        k.Delta().on("island"),
        k.Laplace().on("body_mass_g") * k.Delta().on("sex") + k.Gaussian().on("year"),
        k.Matern().on("bill_length_mm") * k.Laplace().on("bill_depth_mm"),
        k.Gaussian().on("year") * k.Custom(shared_letters).on("island"),
    ],
    ids=["delta", "sum", "quasi-random", "custom"],
)
# No Gaussian fits three years, which pins the slope to its bound, where one draw can diverge.
@pytest.mark.filterwarnings("ignore:NUTS may not have converged.*, [12] transitions were divergent")
def test_combined_kernels_work_with_every_estimator(estimator, kernel, penguins):
    fit, plain = (bk.embed(penguins, kernel=kernel, estimator=e) for e in (estimator, "empirical"))
    assert fit.distance(plain) < 0.5 * plain.norm()


def test_custom_gets_objects_whole_and_rows_as_arrays(X):
    graphs = [[(0, 1)], [(0, 1), (1, 2)], [(1, 2)]]
    assert_allclose(
        k.Custom(lambda a, b: len(set(a) & set(b)))(graphs), [[1, 1, 0], [1, 2, 1], [0, 1, 1]]
    )
    assert_allclose(k.Custom(np.dot)(X), X @ X.T)
    assert_allclose(
        k.Custom(lambda a, b: a(2) * b(2))([lambda x: x, lambda x: 3]), [[4, 6], [6, 9]]
    )


def test_a_custom_function_that_is_no_kernel_is_refused():
    with pytest.raises(bk.InputError, match="not positive semi-definite"):
        bk.embed([1, 2, 4], kernel=k.Custom(lambda a, b: abs(a - b)))
    with pytest.raises(bk.InputError, match="one number"):
        bk.embed([1, 2, 4], kernel=k.Custom(lambda a, b: [a, b]))


def test_precomputed_accepts_rounding_and_nothing_more(X):
    gram = X @ X.T - 1e-12 * np.eye(15)
    assert np.isfinite(bk.embed(range(15), kernel=k.Precomputed(gram)).radius())
    with pytest.raises(bk.InputError, match="not positive semi-definite"):
        k.Precomputed(gram - 0.1 * np.eye(15))
    with pytest.raises(bk.InputError, match="not symmetric"):
        k.Precomputed(np.triu(gram))
    for indices in ([0, 15], [-1, 0], [0.5, 1], X):
        with pytest.raises(bk.InputError, match="row indices"):
            k.Precomputed(gram)(indices)


@pytest.mark.parametrize("bandwidth", [0, -1, np.nan, np.inf, [1, 0], [], "wide"])
def test_a_bad_bandwidth_is_refused(bandwidth):
    with pytest.raises(bk.InputError, match="bandwidth is"):
        k.Gaussian(bandwidth)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: k.Gaussian()([1, 2]), "bk.kernels.choose"),
        (lambda: k.Gaussian([1, 2, 3])([[1, 2]]), "3 bandwidths for 2"),
        (lambda: k.Gaussian(1)(["a", "b"]), "needs numbers"),
        (lambda: k.Gaussian(1).on(3)([[1, 2]]), "column 3"),
        (lambda: -1 * k.Gaussian(1), "above zero"),
        (lambda: k.Matern(nu=1), "nu is"),
        (lambda: bk.embed([1, 2, 3], kernel="rbf"), "bk.kernels"),
        (lambda: bk.embed([1, 2, 3], kernel=k.Gaussian), "Call it"),
    ],
)
def test_misuse_of_a_kernel_gets_its_remedy(call, message):
    with pytest.raises(bk.InputError, match=message):
        call()
