"""The tests that compare samples."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from bayeskme.compute.underflow import allowing_underflow
from bayeskme.data import partitions
from bayeskme.data.options import Seed
from bayeskme.data.sample import Missing
from bayeskme.data.sources import Survey
from bayeskme.errors import InputError
from bayeskme.estimators.sketching import rank_for, survey_for
from bayeskme.evidence.null import Null
from bayeskme.evidence.views import PILOT_ROWS
from bayeskme.gram.nystrom import check_rank, rows_for
from bayeskme.hypothesis import conditional, differences, given_kernels
from bayeskme.hypothesis.reading import (
    DesignOptions,
    Samples,
    listed,
    read_labelled_samples,
    read_two_samples,
    refuse_on_dask,
    require_rows,
)
from bayeskme.hypothesis.result import KSampleTest, MMDTest
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.choice import hints_of
from bayeskme.kernels.variable import Variable


@allowing_underflow
def mmd_test(
    X: Any,
    Y: Any,
    *,
    kernel: Kernel | Sequence[Kernel] | None = None,
    permutations: int = 999,
    weights: Any = None,
    given: Any = None,
    strata: Any = None,
    clusters: Any = None,
    block_length: int | None = None,
    rank: int | None = None,
    missing: Missing = "raise",
    seed: Seed = 0,
    progress: bool | None = None,
) -> Any:
    """Test whether the rows of `X` and of `Y` come from one distribution.

    By default the statistic is log Σ wₖ BFₖ: the Bayes factor of the Gaussian-measure prior,
    averaged over kernels on all columns at several bandwidths, on each column, on each column
    given the others, and on pairs of columns. The p-value is from permutations, so its level is
    exact. If the rows have no more splits than `permutations` + 1, all of them are used. The
    options that describe the rows combine freely.

    Parameters
    ----------
    X, Y : array, list, data frame, or Dask array or frame
        Two samples with the same columns. The default test takes any number of rows.
    kernel : Kernel or list of Kernel, optional
        With one, the statistic is its unbiased MMD². A list is tested at once, at the right level.
    permutations : int, default 999
    weights : pair or str, optional
        Survey or propensity weights, as (X's, Y's), of which either may be `None`; or the name of
        a column of both. They may depend on the rows. The weighted distributions are compared, at
        an approximate level.
    given : names or positions of columns, or a tuple (X's rows of them, Y's rows), optional
        Columns to adjust for: the test is then whether the samples agree in their other columns
        wherever they agree in these. Its level is approximate.
    strata, clusters : str, pair or labels, optional
        Rows are permuted only within strata, and clusters move whole. Each is the name of a column,
        which is then not compared; a pair (X's labels, Y's labels); or the labels of X's rows
        followed by Y's. Clusters of unequal sizes are weighted by their precision, and a cluster
        may have rows in both samples.
    block_length : int, optional
        For time series: runs of this many consecutive rows move whole.
    rank : int, optional
        The number of features of each kernel, for a cost that is linear in the rows. The default
        test turns to 256 by itself beyond 4,096 rows; a given kernel gets 512 on Dask.
    missing : {"raise", "keep"}
        Whether a gap is refused, or is a value of its own.
    seed : int, NumPy generator or JAX key, default 0
    progress : bool, optional

    Returns
    -------
    MMDTest
        With `given`, a `ConditionalTest`.

    Examples
    --------
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 50, 4))
    >>> Y[:, 2] *= 4
    >>> test = bk.mmd_test(X, Y)
    >>> test.pvalue, test.by_column().index.tolist()[0]
    (0.001, 2)
    """
    options = DesignOptions(weights, given, strata, clusters, block_length)
    null = Null.read(permutations, seed, progress, "mmd_test")
    kernels, rank = listed(kernel, "kernel"), check_rank(rank)
    if partitions.is_dask(X) or partitions.is_dask(Y):
        refuse_on_dask(options.used)
        return _test_parts(X, Y, kernels, rank, missing, null)
    samples = read_two_samples(X, Y, kernels[0], options, missing)
    require_rows(samples.sizes, 2, "the test")
    return _tested(MMDTest, samples, kernels, "X", rank, null)


@allowing_underflow
def k_sample_test(
    data: Any,
    by: Any,
    *,
    kernel: Kernel | Sequence[Kernel] | None = None,
    permutations: int = 999,
    weights: Any = None,
    given: Any = None,
    strata: Any = None,
    clusters: Any = None,
    block_length: int | None = None,
    rank: int | None = None,
    missing: Missing = "raise",
    seed: Seed = 0,
    progress: bool | None = None,
) -> Any:
    """Test whether several samples all come from one distribution.

    The default statistic is that of `mmd_test`, with a prior signal in each of the k − 1 contrasts
    between the samples. With a given kernel it is Σ n_g n_h MMD²(g, h) / Σ n_g n_h over the pairs
    of samples, where each MMD² is unbiased. To find *which* of many groups differ, use `bk.screen`.

    Parameters
    ----------
    data : array, list or data frame
        The rows of all samples.
    by : column name, list of names, or one label for each row
        Which sample each row is in. Each sample needs two rows.
    weights, strata, clusters : str or one value for each row, optional
        As in `mmd_test`.
    given : names of columns, or rows, optional
        Columns to adjust for, as in `mmd_test`.
    kernel, permutations, block_length, rank, missing, seed, progress
        As in `mmd_test`.

    Returns
    -------
    KSampleTest
        With `given`, a `ConditionalTest`.

    Examples
    --------
    >>> table = pd.DataFrame({"site": list("abc") * 20, "level": np.arange(60) % 7})
    >>> table.loc[table["site"] == "c", "level"] += 10
    >>> bk.k_sample_test(table, "site").pvalue
    0.001
    """
    options = DesignOptions(weights, given, strata, clusters, block_length)
    null = Null.read(permutations, seed, progress, "k_sample_test")
    kernels, rank = listed(kernel, "kernel"), check_rank(rank)
    samples, labels = read_labelled_samples(data, by, kernels[0], options, missing)
    if len(labels) < 2:
        raise InputError(f"by has only the label {labels[0]!r}. Pass rows of two or more samples.")
    if min(samples.sizes) < 2:
        raise InputError(
            f"by gives the label {labels[np.argmin(samples.sizes)]!r} only one row, but the test "
            "needs at least 2 in each sample. Drop or merge the rare labels."
        )
    return _tested(partial(KSampleTest, labels=labels), samples, kernels, "data", rank, null)


def _tested(
    result: Callable[..., MMDTest],
    samples: Samples,
    kernels: list[Any],
    argument: str,
    rank: int | None,
    null: Null,
) -> Any:
    """For rows in memory."""
    samples, variable = samples.for_testing(), Variable(None, None, argument, "kernel")
    if samples.design.given is not None:
        fitted = (
            ()
            if kernels[0] is None
            else given_kernels.fitted_kernels(variable, kernels, samples.rows)
        )
        return conditional.of_samples(samples, fitted, rank, null)
    # A low rank saves nothing while the landmarks' candidates would be all the rows.
    rank = rank if rank is not None and max(samples.sizes) > rows_for(rank) else None
    result = partial(result, sizes=samples.sizes, seed=null.seed)
    if kernels[0] is None:
        views, found = differences.differences(samples, rank, null, variable)
        return result(**found.fields, given_kernels=(), views=views)
    tested, found = given_kernels.compare_samples(samples, kernels, variable, rank, null)
    rows = given_kernels.kept_samples(samples, tested)
    return result(**found.fields, given_kernels=tested, rows=rows)


def _test_parts(
    X: Any, Y: Any, kernels: list[Any], rank: int | None, missing: Missing, null: Null
) -> MMDTest:
    data, seed = {"X": X, "Y": Y}, null.seed
    if kernels[0] is None:
        rank = rank or differences.DEFAULT_RANK
        survey = Survey.of(
            data, hints_of(None), max(PILOT_ROWS, rows_for(rank)), seed, None, missing
        )
    else:
        rank = rank_for([X, Y], rank)
        assert rank is not None
        survey = survey_for(data, kernels[0], rank, seed, missing=missing)
    sizes = tuple(sum(parts.values()) for parts in survey.sizes)
    require_rows(sizes, 2, "the test")
    if kernels[0] is None:
        views, found = differences.differences_in_parts(survey, rank, null)
        return MMDTest(**found.fields, given_kernels=(), sizes=sizes, views=views, seed=seed)
    tested, found = given_kernels.compare_parts(survey, kernels, rank, null)
    return MMDTest(**found.fields, given_kernels=tested, sizes=sizes, seed=seed)
