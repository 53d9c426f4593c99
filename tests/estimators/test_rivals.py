import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeskme as bk
from bayeskme.estimators.bandwidth import log_posterior
from bayeskme.kernels import Delta, Gaussian


@pytest.mark.parametrize("concentration", [0, 6])
def test_a_dirichlet_process_gives_a_category_its_beta_posterior(concentration):
    prior = bk.DirichletProcess(concentration=concentration, reference=list("abb"))
    post = bk.embed(list("aaaaabbb"), kernel=Delta(), estimator=prior)
    beta = stats.beta(5 + concentration / 3, 3 + 2 * concentration / 3)
    assert post(["a"]).item() == pytest.approx(beta.mean())
    assert_allclose(np.ravel(post.interval(["a"])), beta.interval(0.9), atol=0.02)


def test_its_concentration_is_high_only_where_the_base_measure_fits(rng):
    def concentration(X):
        prior = bk.DirichletProcess(reference="gaussian")
        fit = bk.embed(X, kernel=Gaussian(0.5), estimator=prior)
        return np.median(fit.to_arviz().posterior["concentration"])

    X = rng.normal(size=80)
    assert concentration(X) > 20 * concentration(X / 10 + rng.choice([-2, 2], 80))


def test_the_pseudolikelihood_is_that_of_all_the_features_at_once(rng):
    x, held, noise = rng.normal(size=(6, 2)), rng.normal(size=(4, 2)), 0.7

    def whole(scale):
        kernel, wider = Gaussian(scale), Gaussian(2**0.5 * scale)
        prior = np.kron(np.ones((6, 6)), np.pi * scale**2 * wider(held)) + noise * np.eye(24)
        steps = 1e-6 * np.eye(2)
        slopes = [(kernel(row + steps, held) - kernel(row - steps, held)) / 2e-6 for row in x]
        jacobians = sum(np.linalg.slogdet(each @ each.T)[1] / 2 for each in slopes)
        normal = stats.multivariate_normal(cov=prior).logpdf(kernel(x, held).ravel())
        return normal + jacobians + stats.expon.logpdf(scale) + np.log(scale)

    found = [log_posterior(x, held, noise, np.log(scale)) - whole(scale) for scale in (0.6, 1, 3)]
    assert_allclose(found, found[0], atol=1e-5)


def test_the_inferred_bandwidth_is_a_blobs_and_not_the_grids(rng):
    X = 14 * rng.integers(3, size=(500, 2)) + rng.normal(size=(500, 2))
    found = bk.kernels.infer(X)
    assert ((found.kernel.bandwidth > 0.4) & (found.kernel.bandwidth < 2)).all()
    assert_allclose(
        bk.kernels.infer(X * [1, 100]).kernel.bandwidth, found.kernel.bandwidth * [1, 100]
    )
    with pytest.raises(bk.InputError, match="holds category"):
        bk.kernels.infer(list("ab") * 20)


@pytest.mark.slow
def test_nuts_and_the_grid_agree_on_the_bandwidth(rng):
    X = rng.normal(size=(90, 2))
    grid, nuts = (
        bk.kernels.infer(X, estimator=name).summary() for name in ("empirical_bayes", "bayes")
    )
    assert_allclose(nuts[grid.columns], grid, rtol=0.1)


def test_the_best_multiple_has_the_risk_of_its_closed_form():
    options = {"n": 4, "estimators": ["empirical"], "kernel": Delta(), "repeats": 40}
    table = bk.risk_study(list("abcdefgh") * 3, **options).table.set_index("estimator")
    signal, noise = 1 / 8, 7 / 8 / 4
    assert table.loc["oracle_multiple", "risk"] == pytest.approx(
        signal * noise / (signal + noise), rel=0.1
    )
