"""Which path `rank=` takes."""

import numpy as np
import pandas as pd
import pytest

import bayeskme as bk
from bayeskme.compute import limits
from bayeskme.data.tables import count_columns
from bayeskme.estimators.sketching import rank_for_differences
from bayeskme.gram import costs

KERNEL = bk.kernels.Gaussian(2.0)
X, Y = np.random.default_rng(0).normal(size=(2, 1300, 2))
WEIGHTS = 1 + np.arange(1300) % 3
BOTH = {"kernel_x": KERNEL, "kernel_y": KERNEL}

CALLS = {
    "embed": lambda rank: bk.embed(X, kernel=KERNEL, rank=rank)(Y[:3]),
    "mmd": lambda rank: bk.mmd(X, Y, kernel=KERNEL, rank=rank).interval(),
    "weighted mmd": lambda rank: bk.mmd(X, Y, weights=(WEIGHTS, None), rank=rank).interval(),
    "hsic": lambda rank: bk.hsic(X, Y, rank=rank, **BOTH).interval(),
    "ranking": lambda rank: bk.rank_samples(X, {"a": Y, "b": Y + 1}, rank=rank).unbiased,
    "hsic_test": lambda rank: bk.hsic_test(X, Y, permutations=9, rank=rank, **BOTH).statistic,
    "covariance": lambda rank: bk.covariance(X[:350], Y[:350], rank=rank, **BOTH).norm(),
    "conditional": lambda rank: bk.conditional(X[:350], Y[:350], rank=rank, **BOTH).expect(X[:3]),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_rank_that_would_be_slower_gives_the_exact_result(call):
    np.testing.assert_array_equal(call(300), call(None))


def test_many_rows_or_columns_take_the_low_rank_path(rng):
    long, wide = rng.normal(size=(2, 30_000, 2)), rng.normal(size=(2, 4000, 300))
    assert bk.hsic(*long, rank=8, **BOTH).approximation_error > 0
    assert rank_for_differences(list(long), None, 8) == 8
    assert rank_for_differences(list(wide), None, 8) == 8
    assert rank_for_differences(list(wide[:, :, :2]), None, 8) is None


def test_python_code_and_decompositions_are_spared_the_exact_path():
    custom = bk.kernels.Custom(lambda a, b: float(a == b))
    assert rank_for_differences([X, Y], custom, 8) == 8
    for options in ({"estimator": "rkme"}, {"kernel": bk.kernels.Polynomial(3)}):
        assert bk.embed(X, rank=2, **options).approximation_error > 0
    assert bk.mmd(X, Y, estimator="james_stein", rank=2).approximation_error > 0


def test_the_exact_path_is_never_chosen_where_it_would_be_refused():
    rank = limits.MOST_RANK
    for found in (
        costs.of_fit(10_001, 1, rank, has_bands=True),
        costs.of_differences([200_001, 10**4], 1, rank),
        costs.of_dependence(200_001, [1, 1], rank, by_folds=False),
        costs.of_reordering(9000, rank, 4, 1000),
    ):
        assert found.exact < found.low_rank and not found.favour_exact()


def test_every_container_has_the_same_width():
    frame = pd.DataFrame(X)
    assert {count_columns(rows) for rows in (X, list(X), X.tolist(), frame, dict(frame))} == {2}
    assert {count_columns(rows) for rows in (X[:, 0], frame[0], ["ab", "c"], [], None)} == {1}
