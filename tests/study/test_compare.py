import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeskme as bk
from bayeskme.kernels import Gaussian


def test_scores_and_paired_errors_match_refitting_by_hand(X):
    result = bk.compare(X)
    for name in ("empirical", "rkme", "empirical_bayes"):
        fits = [
            bk.embed(np.delete(X, i, axis=0), kernel=result.kernel, estimator=name)
            for i in range(15)
        ]
        expected = [2 * fit(X[[i]])[0] - fit.norm() ** 2 for i, fit in enumerate(fits)]
        assert_allclose(result.scores[name], expected)
    table = result.table
    scores = result.scores[table.index]
    behind = scores.rsub(scores.iloc[:, 0], axis=0)
    assert len(table) == 6 and table["score"].is_monotonic_decreasing
    assert_allclose(table["score"], scores.mean())
    assert_allclose(table["difference"], behind.mean(), atol=1e-12)
    assert_allclose(table["difference_se"], behind.std(ddof=0) / np.sqrt(15))


@pytest.mark.slow
def test_differences_average_to_the_true_differences_in_risk(rng):
    kernel, names = Gaussian(1), ["empirical", "james_stein", "empirical_bayes"]
    truth = bk.embed_distribution(dist.Normal(np.zeros(3), 1.0), kernel=kernel)
    found, true = [], []
    for _ in range(50):
        X = rng.normal(size=(6, 3))
        found.append(-bk.compare(X, estimators=names, kernel=kernel).scores.mean())
        true.append(
            [bk.embed(X[1:], kernel=kernel, estimator=e).distance(truth) ** 2 for e in names]
        )
    found, true = (np.array(each)[:, :1] - np.array(each)[:, 1:] for each in (found, true))
    error = (found - true).std(axis=0) / np.sqrt(50)
    assert (abs((found - true).mean(axis=0)) < 3 * error).all()
    assert (true.mean(axis=0) > 5 * error).all()


def test_many_rows_are_held_out_in_folds(rng):
    class Counting:
        sizes = []

        def fit(self, X, kernel, *, weights, seed):
            self.sizes.append(len(X))
            return bk.Embedding.from_points(X, kernel=kernel)

    result = bk.compare(rng.normal(size=300), estimators=[Counting()])
    assert Counting.sizes == [285] * 20 and list(result.table.index) == ["Counting"]


def test_weights_give_the_weighted_mean_score():
    K, weights = Gaussian(1)([0, 1, 3]), np.array([0.2, 0.3, 0.5])
    others = weights * (1 - np.eye(3)) / (1 - weights[:, None])
    expected = weights @ np.diag(2 * others @ K - others @ K @ others.T)
    result = bk.compare([0, 1, 3], estimators="empirical", kernel=Gaussian(1), weights=weights)
    assert result.table["score"].item() == pytest.approx(expected)


def test_arviz_gets_the_tables_numbers_and_no_invented_diagnostic(X):
    result = bk.compare(X, estimators=["empirical", "james_stein", "rkme"])
    data, table = result.to_arviz(), result.table
    difference = data.posterior["difference"].sel(estimator=list(table.index))
    assert_allclose(difference.std(("chain", "draw")), table["difference_se"], rtol=0.1)
    errors = difference.mean(("chain", "draw")).to_numpy() - table["difference"]
    assert (errors.abs() <= table["difference_se"] / 10).all()
    assert_allclose(data.observed_data["held_out_score"], result.scores[table.index])
    assert set(data.posterior.data_vars) == {"score", "difference"}


def test_a_comparison_is_saved(tmp_path, penguins):
    result = bk.compare(penguins, estimators=["empirical", "rkme"])
    result.save(tmp_path / "file")
    pd.testing.assert_frame_equal(bk.load(tmp_path / "file").table, result.table)


@pytest.mark.parametrize(
    ("rows", "estimators", "message"),
    [(3, None, "at least 4"), (9, [], "at least one"), (9, ["rkme", "rkme"], "own label")],
)
def test_a_comparison_that_cannot_run_says_why(X, rows, estimators, message):
    with pytest.raises(bk.InputError, match=message):
        bk.compare(X[:rows], estimators=estimators)
