"""The test of independence."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayeskme.compute.underflow import allowing_underflow
from bayeskme.data import partitions
from bayeskme.data.options import Seed
from bayeskme.data.sample import Missing
from bayeskme.data.sources import Survey
from bayeskme.errors import InputError
from bayeskme.estimators.sketching import rank_for
from bayeskme.evidence.null import Null
from bayeskme.evidence.products import PartitionBundling
from bayeskme.evidence.views import PILOT_ROWS
from bayeskme.gram.matrices import bind
from bayeskme.gram.nystrom import check_rank
from bayeskme.gram.sums import u_centred_product
from bayeskme.hypothesis import conditional, dependence, given_kernels
from bayeskme.hypothesis.dependence import DEFAULT_RANK, Side
from bayeskme.hypothesis.reading import (
    DesignOptions,
    PairedRows,
    listed,
    read_paired_rows,
    refuse_on_dask,
    require_rows,
)
from bayeskme.hypothesis.result import HSICTest
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.choice import hints_of
from bayeskme.kernels.variable import Variable

_FEWEST_ROWS_ON_DASK = 256


@allowing_underflow
def hsic_test(
    X: Any,
    Y: Any,
    *,
    kernel_x: Kernel | Sequence[Kernel] | None = None,
    kernel_y: Kernel | Sequence[Kernel] | None = None,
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
    """Test whether `X` and `Y`, whose rows are paired, are independent.

    By default the statistic is log Σ wₖ BFₖ: the Bayes factor of the Gaussian-measure prior on the
    cross-covariance, averaged over pairs of kernels, on all of a variable's columns at several
    bandwidths and on each column. The p-value is from permutations, so its level is exact. If
    there are no more pairings than `permutations` + 1, all of them are used.

    Parameters
    ----------
    X, Y : array, list, data frame, or Dask array or frame
        One row of each for every observation. The default test takes any number of rows, and Dask
        data whose partitions match.
    kernel_x, kernel_y : Kernel or list of Kernel, optional
        With one for each, the statistic is the unbiased HSIC. Lists are tested in every combination
        at once, at the right level. If only one is given, the other variable gets the default
        kernel at up to four bandwidths.
    permutations : int, default 999
    weights : str or one number for each row, optional
        Survey or propensity weights, or the name of their column. Independence is then tested in
        the weighted distribution, by random signs and at an approximate level.
    given : rows, or names of columns of X or Y, optional
        A third variable Z, to test whether X and Y are independent given Z. The level is
        approximate.
    strata : str or labels, optional
        Rows are permuted only within strata, which tests independence given the stratum. A name is
        that of a column of X or Y, which is then not tested.
    clusters : str or labels, optional
        Clusters of one size trade places whole, which is exact. Unequal ones are weighted by their
        precision and given random signs, at an approximate level.
    block_length : int, optional
        For time series: runs of this many consecutive rows move whole.
    rank : int, optional
        The number of features of each kernel, for a cost that is linear in the rows. The default
        test always takes its directions from 128, unless this says otherwise.
    missing : {"raise", "keep"}
        Whether a gap is refused, or is a value of its own.
    seed : int, NumPy generator or JAX key, default 0
    progress : bool, optional

    Returns
    -------
    HSICTest
        With `given`, a `ConditionalTest`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(60, 4))
    >>> test = bk.hsic_test(X, np.abs(X[:, 1]))
    >>> test.pvalue, test.by_column().index.tolist()[0]
    (0.001, 1)
    """
    options = DesignOptions(weights, given, strata, clusters, block_length)
    null, rank = Null.read(permutations, seed, progress, "hsic_test"), check_rank(rank)
    if partitions.is_dask(X) or partitions.is_dask(Y):
        kernels = {"kernel_x": kernel_x, "kernel_y": kernel_y}
        refuse_on_dask(options.used + [name for name, own in kernels.items() if own is not None])
        return _test_parts(X, Y, rank, missing, null)
    given_x, given_y = listed(kernel_x, "kernel_x"), listed(kernel_y, "kernel_y")
    first = Variable(X, given_x[0], "X", "kernel_x", missing)
    second = Variable(Y, given_y[0], "Y", "kernel_y", missing)
    pairs = read_paired_rows(first, second, options)
    require_rows([size := len(pairs.x)], 4, "the test")
    pairs = pairs.for_testing()
    if given is not None:
        kernels_x, kernels_y = (
            () if own[0] is None else given_kernels.fitted_kernels(variable, own, rows)
            for variable, own, rows in ((first, given_x, pairs.x), (second, given_y, pairs.y))
        )
        return conditional.of_pairs(pairs, kernels_x, kernels_y, rank, null)
    rank = rank_for([pairs.x], rank)
    if kernel_x is None and kernel_y is None:
        return _default_test(pairs, rank, null)
    kernels_x, kernels_y, found = given_kernels.relate_pairs(pairs, given_x, given_y, rank, null)
    rows = given_kernels.kept_pairs(pairs, kernels_x, kernels_y)
    return HSICTest(
        **found.fields, given_x=kernels_x, given_y=kernels_y, size=size, rows=rows, seed=null.seed
    )


def _default_test(pairs: PairedRows, rank: int | None, null: Null) -> HSICTest:
    size = len(pairs.x)
    is_small = rank is None and size <= PILOT_ROWS
    rank = None if is_small else rank or DEFAULT_RANK
    x, y = Side.of(pairs.x, "X", rank, null.seed), Side.of(pairs.y, "Y", rank, null.seed)
    views, found = dependence.in_memory(pairs, x, y, null)
    test = HSICTest(**found.fields, given_x=(), given_y=(), size=size, views=views, seed=null.seed)
    if not is_small or pairs.design.is_restricted or pairs.design.weights is not None:
        return test
    # The pair that is printed gets its HSIC from all directions, as `bk.hsic` would give it.
    unbiased = found.unbiased.copy()
    unbiased[np.argmax(test.scores[:, 0] + np.log(test.weights))] = _unbiased(pairs, *test.kernel)
    return replace(test, unbiased=unbiased)


def _unbiased(pairs: PairedRows, kernel_x: Kernel, kernel_y: Kernel) -> float:
    x, y = bind(kernel_x, pairs.x), bind(kernel_y, pairs.y)
    if not (x.sums.variance and y.sums.variance):
        return 0.0
    joint, n = x.joint_sums(y), len(x)
    entrywise = joint.rows.sum() + joint.offset * n * (n - 1)
    # A centred row sums to zero, so without its diagonal entry it sums to minus that entry.
    return u_centred_product(entrywise, -x.sums.centred_diagonal, -y.sums.centred_diagonal)


def _test_parts(X: Any, Y: Any, rank: int | None, missing: Missing, null: Null) -> HSICTest:
    remedy = "Take both from one Dask frame or array, or call .compute() on them."
    if not (partitions.is_dask(X) and partitions.is_dask(Y)):
        raise InputError(f"X and Y must both be on Dask, or neither. {remedy}")
    x, y = (
        Survey.of({name: data}, hints_of(None), PILOT_ROWS, null.seed, None, missing)
        for name, data in (("X", X), ("Y", Y))
    )
    if x.sizes != y.sizes:
        raise InputError(
            f"X and Y have partitions of unequal lengths, so their rows may not be paired. {remedy}"
        )
    (lengths,) = x.sizes
    size = sum(lengths.values())
    require_rows([size], _FEWEST_ROWS_ON_DASK, "the test on Dask", ", or call .compute()")
    crossing = PartitionBundling(x.sources[0], y.sources[0], lengths, null)
    first, second = (
        Side.of(z.pilot, name, rank or DEFAULT_RANK, null.seed) for z, name in ((x, "X"), (y, "Y"))
    )
    views, found = dependence.dependence(first, second, crossing, null)
    return HSICTest(**found.fields, given_x=(), given_y=(), size=size, views=views, seed=null.seed)
