import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.svm import SVC

import bayeskme as bk
from bayeskme.learn.votes import PairwiseVotes


def reopened(estimator, folder):
    estimator.save(folder / "model.bkme")
    copy = bk.load(folder / "model.bkme")
    assert type(copy) is type(estimator) and copy.get_params() == estimator.get_params()
    return copy


@pytest.mark.parametrize("estimator", ["empirical_bayes", bk.JamesStein()])
def test_machines_of_bags_save_and_predict_the_same(estimator, rng, tmp_path):
    bags = [rng.normal(number % 3, size=(6, 2)) for number in range(12)]
    options = {"estimator": estimator, "scale": 1.0}
    classifier = bk.learn.SupportMeasureClassifier(class_weight={"a": 2}, C=1.0, **options)
    copy = reopened(classifier.fit(bags, list("abc") * 4), tmp_path)
    assert_allclose(copy.decision_function(bags[:4]), classifier.decision_function(bags[:4]))
    regressor = bk.learn.DistributionRegressor(**options).fit(bags, np.arange(12) % 3)
    assert_allclose(reopened(regressor, tmp_path).predict(bags[:4]), regressor.predict(bags[:4]))


def test_transformers_save_with_their_names(X, tmp_path):
    frame = pd.DataFrame(X, columns=["a", "b"])
    components = bk.learn.DomainInvariantComponents(2).fit(frame, groups=np.arange(15) % 3)
    for step in (components, bk.learn.HSICSelector(1).fit(frame, X[:, 1])):
        copy = reopened(step, tmp_path)
        assert_allclose(copy.transform(frame), step.transform(frame))
        assert_array_equal(copy.get_feature_names_out(), step.get_feature_names_out())
        copy = reopened(step.set_output(transform="pandas"), tmp_path)
        pd.testing.assert_frame_equal(copy.transform(frame), step.transform(frame))


def test_an_estimator_is_saved_only_once_fitted(tmp_path):
    with pytest.raises(NotFittedError):
        bk.learn.HSICSelector().save(tmp_path / "model.bkme")


@pytest.mark.parametrize("classes", [2, 4])
def test_the_votes_are_scikit_learns(classes, X, rng):
    machine = SVC(kernel="precomputed").fit(X @ X.T, np.arange(15) % classes)
    new = rng.normal(size=(9, 2)) @ X.T
    found = PairwiseVotes.of(machine).scores(new, classes)
    assert_allclose(found, machine.decision_function(new), atol=1e-10)
