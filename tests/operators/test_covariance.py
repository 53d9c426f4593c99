import pickle

import numpy as np
import numpyro.distributions as dists
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import KernelPCA

import bayeskme as bk
from bayeskme.kernels import Custom, Delta, Gaussian, Linear

KERNELS = {"kernel_x": Gaussian(1.0), "kernel_y": Gaussian(0.7)}
LINEAR = {"kernel_x": Linear(), "kernel_y": Linear()}


@pytest.fixture
def Y(X, rng):
    return X @ rng.normal(size=(2, 3)) + 0.3 * rng.normal(size=(15, 3))


def function(rng, width, kernel):
    return bk.Embedding.from_points(rng.normal(size=(4, width)), rng.normal(size=4), kernel=kernel)


def as_matrix(operator):
    """Under linear kernels an operator is a matrix, read off one unit vector at a time."""
    inputs, outputs = (np.eye(len(s.columns)) for s in (operator.space_x, operator.space_y))
    units = [bk.Embedding.from_points([unit], kernel=Linear()) for unit in inputs]
    return np.column_stack([(operator @ unit)(outputs) for unit in units])


@pytest.mark.parametrize("centered", [False, True])
def test_the_plain_operator_gives_sample_moments_of_functions(X, Y, rng, centered):
    f, g = function(rng, 2, Gaussian(1.0)), function(rng, 3, Gaussian(0.7))
    C = bk.covariance(X, Y, centered=centered, estimator="empirical", **KERNELS)
    expected = np.mean(f(X) * g(Y)) - centered * f(X).mean() * g(Y).mean()
    found = [g.inner(C @ f), f.inner(C.T @ g), C.inner(g.outer(f)), g.outer(f).inner(C)]
    assert_allclose([*found, g.inner(C @ (lambda rows: f(rows)))], expected)


def test_the_algebra_is_that_of_matrices_under_linear_kernels(X, Y, rng):
    weights = rng.integers(1, 4, 15)
    C = bk.covariance(X, Y, estimator="empirical", weights=weights, **LINEAR)
    A = np.cov(Y, X, rowvar=False, fweights=weights, ddof=0)[:3, 3:]
    D = bk.covariance(X[:9], Y[:9], centered=False, estimator="empirical", **LINEAR)
    B = Y[:9].T @ X[:9] / 9
    assert_allclose(as_matrix(sum([2 * C, -D / 4]) - C), A - B / 4)
    assert_allclose(as_matrix(C.T), A.T)
    assert_allclose([C.inner(D), C.norm()], [np.sum(A * B), np.linalg.norm(A)])
    assert_allclose(C.distance(D), np.linalg.norm(A - B))
    assert C.distance(C) == 0
    values, inputs, outputs = C.svd()
    assert_allclose(values, np.linalg.svd(A)[1])
    rebuilt = sum(s * g.outer(f) for s, f, g in zip(values, inputs, outputs, strict=True))
    assert_allclose(as_matrix(rebuilt), A)
    assert_allclose([h.norm() for h in inputs + outputs], 1)


def test_centring_subtracts_the_outer_product_of_the_means(X, Y):
    raw, centred = (
        bk.covariance(X, Y, centered=c, estimator="empirical", **KERNELS) for c in (False, True)
    )
    mean_x = bk.Embedding.from_points(X, kernel=raw.kernel_x)
    mean_y = bk.Embedding.from_points(Y, kernel=raw.kernel_y)
    assert centred.distance(raw - mean_y.outer(mean_x)) < 1e-12
    H = np.eye(15) - 1 / 15
    assert_allclose(centred.norm() ** 2, np.trace(raw.kernel_x(X) @ H @ raw.kernel_y(Y) @ H) / 225)


def test_outer_products_take_closed_forms_and_posteriors(X, rng):
    kernel = Gaussian(1.0)
    exact = bk.embed_distribution(dists.Normal(np.zeros(2), 1.0), kernel=kernel)
    post, f = bk.embed(X, kernel=kernel), function(rng, 2, kernel)
    assert_allclose((exact.outer(post) @ f)(X), post.inner(f) * exact(X))
    assert_allclose(exact.outer(post).inner(post.outer(f)), exact.inner(post) * post.inner(f))
    C = bk.covariance(X, kernel_x=kernel)
    assert_allclose(exact.outer(post).inner(C), exact.inner(C @ post))
    (value,), (found,) = post.outer(post).eigen()
    assert_allclose(value, post.norm() ** 2)
    assert_allclose(found(X), post(X) / post.norm())


def test_plain_eigenfunctions_are_scikit_learns_kernel_pca(X):
    values, functions = bk.covariance(X, kernel_x=Gaussian(1.0), estimator="empirical").eigen(3)
    peer = KernelPCA(3, kernel="rbf", gamma=0.5).fit(X)
    assert_allclose(values, peer.eigenvalues_ / 15)
    scores = np.column_stack([f(X / 2) - f(X).mean() for f in functions])
    assert_allclose(np.abs(scores), np.abs(peer.transform(X / 2)), atol=1e-9)


def test_every_estimator_shrinks_and_keeps_an_eigenbasis(X, estimator):
    C, plain = bk.covariance(X, estimator=estimator), bk.covariance(X, estimator="empirical")
    assert C.distance(plain) < 0.6 * plain.norm()
    # RKME may find that no penalty helps.
    assert C.norm() < plain.norm() or estimator in ("empirical", "rkme", "dirichlet_process")
    values, (first, second) = C.eigen(2)
    assert (C @ second).distance(values[1] * second) < 1e-7
    assert_allclose([first.norm(), first.inner(second)], [1, 0], atol=1e-9)


def test_an_estimator_of_ones_own_gets_row_numbers_and_a_precomputed_kernel(X, Y):
    class Half:
        def fit(self, X, kernel, *, weights, seed):
            assert isinstance(kernel, bk.kernels.Precomputed) and sorted(X) == list(range(15))
            return bk.Embedding.from_points(X[::-1], weights[::-1] / 2, kernel=kernel)

    options = {"weights": np.arange(1, 16)} | KERNELS
    plain = bk.covariance(X, Y, estimator="empirical", **options)
    assert bk.covariance(X, Y, estimator=Half(), **options).distance(plain / 2) < 1e-7


@pytest.mark.parametrize("n", [10, 40])
@pytest.mark.slow
def test_shrinking_lowers_the_risk_of_the_centred_operator(rng, n):
    x = rng.normal(size=(60, 3))
    y = x[:, 0] + rng.normal(size=60)
    truth, losses = bk.covariance(x, y, estimator="empirical", **KERNELS), []
    for rows in rng.integers(60, size=(20, n)):
        fits = [
            bk.covariance(x[rows], y[rows], estimator=name, **KERNELS)
            for name in ("empirical_bayes", "empirical")
        ]
        losses.append([fit.distance(truth) ** 2 for fit in fits])
    shrunk, plain = np.mean(losses, axis=0)
    assert shrunk < 0.9 * plain


def test_the_order_of_rows_and_columns_changes_nothing(penguins):
    x, y = penguins[["bill_length_mm", "body_mass_g", "sex"]], penguins["species"]
    C, D = bk.covariance(x, y), bk.covariance(x.iloc[::-1, ::-1], y[::-1])
    assert C.distance(D) < 1e-7 and C.radius() == pytest.approx(D.radius())
    assert_allclose(C.svd(1).functions_x[0](x), D.svd(1).functions_x[0](x))


def test_a_constant_variable_has_no_covariance(X, estimator):
    C = bk.covariance(X, np.full(15, 0.1), kernel_y=Linear(), estimator=estimator)
    assert C.norm() < 1e-7 and not len(C.svd().values)


def test_custom_kernels_compare_objects_of_two_samples():
    options = {"kernel_x": Custom(lambda a, b: len(set(a) & set(b))), "estimator": "empirical"}
    C, D = (bk.covariance(words, centered=False, **options) for words in (["ab", "c"], ["a", "bc"]))
    f, g = (bk.Embedding.from_points([word], kernel=C.kernel_x) for word in ("ad", "abe"))
    assert C.inner(D) == pytest.approx(3 / 4) and C.inner(f.outer(g)) == pytest.approx(1)


def test_it_saves_pickles_and_prints(X, Y, tmp_path):
    C = bk.covariance(X, Y)
    for operator in (C, (2 * C).T):
        operator.save(tmp_path / "C.bkme")
        for copy in (bk.load(tmp_path / "C.bkme"), pickle.loads(pickle.dumps(operator))):
            assert copy.distance(operator) == 0 and repr(copy) == repr(operator)
    assert "Centred covariance operator of 15 rows" in repr(C)


def test_misuse_is_named(X, Y, rng):
    C = bk.covariance(X, Y, estimator="james_stein", **KERNELS)
    faults = {
        "kernel=operator.kernel_x": lambda: C @ function(rng, 2, Gaussian(3.0)),
        "kernel_y=other.kernel_y": lambda: C + bk.covariance(X, Y, kernel_x=C.kernel_x),
        "not an operator": lambda: C.inner(function(rng, 2, C.kernel_x)),
        r"C @ \(D @ f\)": lambda: C @ C.T,
        "2 numbers for each row": lambda: C @ np.sin,
        "one finite number": lambda: C * C,
        "Use .svd": lambda: C.eigen(1),
        "not its own adjoint": lambda: bk.covariance(X, X**3, **LINEAR).eigen(1),
        "only 1 non-zero": lambda: bk.covariance(list("abab"), kernel_x=Delta()).eigen(2),
        "k is 0": lambda: C.svd(0),
        "no posterior": C.radius,
        "Leave reference": lambda: bk.covariance(X, estimator=bk.EmpiricalBayes(reference=X)),
        "centered is": lambda: bk.covariance(X, centered="no"),
        "needs at least 3": lambda: bk.covariance(X[:2]),
        "not an Embedding": lambda: function(rng, 2, C.kernel_x).outer(X),
        "limit for that": lambda: bk.covariance(np.arange(20_000)),
    }
    for message, fault in faults.items():
        with pytest.raises(bk.InputError, match=message):
            fault()


@pytest.mark.parametrize("offset", [1e5, 1.7e9])
@pytest.mark.parametrize("rank", [None, 5])
@pytest.mark.usefixtures("low_rank_path")
def test_an_offset_changes_no_centred_operator_under_linear_kernels(X, Y, offset, rank):
    def measures(shift):
        C = bk.covariance(X + shift, Y + shift, rank=rank, **LINEAR)
        plain = bk.covariance(X + shift, Y + shift, estimator="empirical", **LINEAR)
        own = bk.covariance(X + shift, kernel_x=Linear(), estimator="empirical", rank=rank)
        return [C.norm(), C.inner(plain), C.distance(plain), *plain.svd().values, *own.eigen()[0]]

    found = measures(offset)
    assert_allclose(found, measures(0), rtol=1e-3)
    assert_allclose(found[-2:], np.linalg.eigvalsh(np.cov(X.T, ddof=0))[::-1], rtol=1e-5)


@pytest.mark.parametrize("centered", [False, True])
def test_a_low_rank_approaches_the_exact_operator(rng, centered):
    x, weights = rng.normal(size=300), rng.uniform(0.5, 2, 300)
    options = {"centered": centered, "weights": weights, "estimator": "empirical"} | KERNELS
    y = x + rng.normal(size=300)
    exact, fine, coarse = (bk.covariance(x, y, rank=r, **options) for r in (None, 40, 3))
    assert fine.distance(exact) < 1e-3 * exact.norm() < 0.1 * coarse.distance(exact)
    assert exact.kernel_error == 0 and fine.kernel_error < 1e-3 < 0.1 < coarse.kernel_error
    assert "of 300 rows" in repr(coarse) and "Approximate" in repr(coarse)


def test_a_low_rank_is_shrunk_and_has_the_exact_radius(rng, tmp_path):
    x, y = rng.normal(size=(2, 400, 2))
    exact, low = (bk.covariance(x, y, rank=rank) for rank in (None, 40))
    plain = bk.covariance(x, y, estimator="empirical")
    assert low.norm() == pytest.approx(exact.norm(), rel=0.2) and low.norm() < 0.9 * plain.norm()
    assert low.radius() == pytest.approx(exact.radius(), rel=0.3)
    low.save(tmp_path / "C.bkme")
    assert repr(bk.load(tmp_path / "C.bkme")) == repr(low)


def test_the_advice_past_the_limit_works(rng):
    x = rng.normal(size=20_000)
    with pytest.raises(bk.InputError, match="rank=256"):
        bk.covariance(x)
    assert bk.covariance(x, kernel_x=Linear(), rank=8).eigen().values == pytest.approx(
        x.var(), 0.01
    )
