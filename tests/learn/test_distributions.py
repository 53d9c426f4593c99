import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

import bayeskme as bk
from bayeskme.learn import DistributionRegressor, SupportMeasureClassifier

# scikit-learn's other checks pass one row for each target, and so no bags.
CHECKS = [
    "check_estimator_cloneable",
    "check_estimator_repr",
    "check_parameters_default_constructible",
    "check_no_attributes_set_in_init",
    "check_do_not_raise_errors_in_init_or_set_params",
    "check_get_params_invariance",
    "check_set_params",
    "check_mixin_order",
    "check_valid_tag_types",
    "check_estimators_unfitted",
]


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("kind", [SupportMeasureClassifier, DistributionRegressor])
def test_it_passes_scikit_learns_checks(kind, check):
    getattr(estimator_checks, check)(kind.__name__, kind())


def shaped(count, rng):
    """Mean 0 and variance 1 in both classes."""
    labels = np.array(["one mode", "two modes"] * (count // 2))
    bags = [rng.normal(size=rng.integers(25, 35)) for _ in labels]
    bags[1::2] = [0.95 * rng.choice([-1, 1], len(bag)) + 0.312 * bag for bag in bags[1::2]]
    return bags, labels


def test_classes_that_differ_only_in_shape_are_told_apart(rng):
    model = SupportMeasureClassifier().fit(*shaped(40, rng))
    bags, labels = shaped(60, rng)
    assert model.score(bags, labels) >= 0.9
    together = model.decision_function(bags)
    assert model.decision_function(bags[:1]) == pytest.approx(together[0])
    assert_allclose(pickle.loads(pickle.dumps(model)).decision_function(bags), together)


def test_under_linear_kernels_the_regressor_is_ridge_on_the_bags_means(rng):
    bags, y = rng.normal(size=(30, 4, 3)), rng.normal(size=(20, 2))
    options = {"kernel": bk.kernels.Linear(), "outer_kernel": "linear", "estimator": "empirical"}
    model, means = (
        DistributionRegressor(penalty=0.1, **options).fit(bags[:20], y),
        bags.mean(axis=1),
    )
    squares = ((means[:20, None] - means[:20]) ** 2).sum(axis=2)
    peer = Ridge(20 * 0.1 * np.median(squares[squares > 0])).fit(means[:20], y)
    assert_allclose(model.predict(bags[20:]), peer.predict(means[20:]), atol=1e-8)


def test_the_regressor_learns_a_spread_inside_a_pipeline_and_a_search(rng):
    spreads = rng.uniform(0.5, 2, 140)
    bags = [np.exp(rng.normal(0, spread, 30)) for spread in spreads]
    logs = FunctionTransformer(lambda bags: [np.log(bag) for bag in bags])
    pipeline = make_pipeline(logs, DistributionRegressor(scale=1.0))
    grid = {"distributionregressor__outer_kernel": ["linear", "gaussian"]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(bags[:40], spreads[:40])
    assert search.score(bags[40:], spreads[40:]) > 0.7


def test_bags_may_be_frames_with_columns_in_any_order(penguins):
    groups = penguins.groupby(["species", "sex"])
    bags = [rows.drop(columns=["species", "sex"]) for _, rows in groups]
    model = SupportMeasureClassifier(scale=1.0).fit(bags, [key[0] for key, _ in groups])
    turned = [bag[bag.columns[::-1]] for bag in bags]
    assert_allclose(model.decision_function(turned), model.decision_function(bags))
    assert not hasattr(clone(model), "classes_")


def test_bad_bags_are_refused(X, penguins):
    for bags, y, words in (
        (penguins, range(30), "not a list of bags"),
        ([X, X[:, :1]], [0, 1], r"X\[1\]"),
        ([X, X * np.nan], [0, 1], r"X\[1\].*row 0"),
        ([X, X], [0, 1, 1], "3 values for 2 bags"),
        ([X, X], [1, 1], "one class"),
    ):
        with pytest.raises(bk.InputError, match=words):
            SupportMeasureClassifier().fit(bags, y)


def test_a_class_of_one_bag_does_not_stop_the_tuning():
    x = np.linspace(0, 1, 30)
    gram, y = np.outer(x, x) / 10, np.r_[2, x[1:] > 0.7]
    errors, cost = bk.learn.SupportMeasureClassifier()._tune(gram, y, seed=0)
    assert cost > 10 and errors < 5
