import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.decomposition import KernelPCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import bayeskme as bk
from bayeskme.learn import DomainInvariantComponents

INAPPLICABLE = {
    "check_fit1d": "A vector is one variable.",
    **dict.fromkeys(
        [
            "check_complex_data",
            "check_dtype_object",
            "check_estimators_empty_data_messages",
            "check_fit2d_predict1d",
            "check_n_features_in_after_fitting",
        ],
        "The input is refused, in our own words.",
    ),
}


@pytest.mark.filterwarnings("ignore::bayeskme.BayesKMEWarning")
def test_it_passes_the_checks_of_scikit_learn_that_apply():
    step = DomainInvariantComponents(2)
    results = check_estimator(step, on_skip=None, expected_failed_checks=INAPPLICABLE)
    assert sum(result["status"] == "passed" for result in results) > 30


def shifted_domains(rng, count):
    """The class shows in column 0. Column 1 is larger, and moves with the domain."""
    domains = np.repeat(np.arange(count), 20)
    y = rng.integers(2, size=len(domains))
    X = rng.normal(0, 0.5, (len(y), 2)) + np.c_[2 * y, rng.normal(0, 3, count)[domains]]
    return X, y, domains


@pytest.mark.parametrize("supervised", [True, False])
def test_the_first_component_ignores_the_domains_and_generalises(supervised, rng):
    (X, y, domains), (new, labels, _) = shifted_domains(rng, 12), shifted_domains(rng, 6)
    step = DomainInvariantComponents(1, kernel=bk.kernels.Gaussian(6.0), supervised=supervised)
    model = make_pipeline(step, LogisticRegression())
    model.fit(X, y, domaininvariantcomponents__groups=domains)
    assert model.score(new, labels) > 0.9
    assert abs(np.corrcoef(step.transform(X)[:, 0], X[:, 1])[0, 1]) < 0.2


def test_a_huge_penalty_gives_kernel_pca(rng):
    X, _, domains = shifted_domains(rng, 4)
    step = DomainInvariantComponents(3, kernel=bk.kernels.Gaussian(2.0), penalty=1e9)
    peer = KernelPCA(3, kernel="rbf", gamma=1 / 8).fit_transform(X)
    ours = step.fit_transform(X, groups=domains)
    assert_allclose(np.abs(ours), np.abs(peer) / np.sqrt(peer.var(axis=0).sum()), atol=1e-5)


def test_forgetting_the_domains_gives_a_warning(X):
    with pytest.warns(bk.BayesKMEWarning, match="fewer than two domains"):
        DomainInvariantComponents(2).fit(X)


def test_whole_numbers_that_do_not_repeat_are_amounts(X):
    prices, domains = np.argsort(np.argsort(X[:, 0])) * 10, np.arange(15) % 3
    whole, shifted = (
        DomainInvariantComponents(2).fit_transform(X, y, groups=domains)
        for y in (prices, prices + 0.5)
    )
    assert_allclose(whole, shifted, atol=1e-6)


def test_routed_domains_reach_the_fit_unasked(X):
    domains = np.arange(15) % 3
    with config_context(enable_metadata_routing=True):
        routed = make_pipeline(DomainInvariantComponents(2)).fit(X, groups=domains)
        found = routed.transform(X)
    assert_allclose(found, DomainInvariantComponents(2).fit(X, groups=domains).transform(X))
