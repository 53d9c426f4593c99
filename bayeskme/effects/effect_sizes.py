"""The two effect sizes."""

from typing import Any

from bayeskme.compute.underflow import allowing_underflow
from bayeskme.data.options import Seed
from bayeskme.data.partitions import is_dask
from bayeskme.data.reading import Missing
from bayeskme.effects.arguments import Options, one_kernel
from bayeskme.effects.dependence import measure_dependence
from bayeskme.effects.difference import measure_difference
from bayeskme.effects.result import HSICEffect, MMDEffect
from bayeskme.effects.sketched import sketch_samples, sketched_mmd
from bayeskme.effects.unusual_rows import labels_of_y
from bayeskme.embedding.sketch import Sketch
from bayeskme.errors import InputError
from bayeskme.estimators.base import Estimator
from bayeskme.estimators.sketching import rank_for, rank_for_differences
from bayeskme.evidence.ladder import fitted_kernel
from bayeskme.gram import costs
from bayeskme.hypothesis.reading import DesignOptions, read_paired_rows, read_two_samples
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.evaluation_options import kernel_work
from bayeskme.kernels.variable import Variable


@allowing_underflow
def mmd(
    X: Any,
    Y: Any,
    *,
    kernel: Kernel | None = None,
    estimator: str | Estimator = "empirical_bayes",
    weights: Any = None,
    given: Any = None,
    strata: Any = None,
    clusters: Any = None,
    block_length: int | None = None,
    missing: Missing = "raise",
    rank: int | None = None,
    dtype: str = "float64",
    seed: Seed = 0,
    progress: bool | None = None,
) -> MMDEffect:
    """Estimate how far apart the distributions of `X` and `Y` are.

    The effect is MMD² = ‖μ_X − μ_Y‖² = E k(X, X′) + E k(Y, Y′) − 2 E k(X, Y).

    Parameters
    ----------
    X, Y : array, data frame, Dask collection or Sketch
        Two samples with the same columns, one row for each observation.
    kernel : Kernel, optional
        By default it is chosen from the pooled rows, as `bk.kernels.choose` does.
    estimator : str or Estimator
        "empirical_bayes" and "bayes" model the difference itself, and give a posterior. Any other
        of `bk.embed` is fitted to each sample, and gives the squared distance between the two fits.
    weights : pair of arrays, optional
        `(wx, wy)`: survey or propensity weights, of which either may be `None`.
    given : names or positions of columns, or a tuple (X's rows of them, Y's rows), optional
        Columns to adjust for. Both samples are weighted to where they overlap in those.
    strata : str or labels, optional
        A column's name, or `(labels of X, labels of Y)`. The samples are compared within each
        stratum, so that a different mix of strata is no effect. Matched pairs are strata.
    clusters : str or labels, optional
        Given like `strata`. Rows of one cluster may depend on each other.
    block_length : int, optional
        For time series: rows may depend on each other within runs of this length, which should be
        several times the series' memory.
    missing : {"raise", "keep"}
        With "keep", a gap is a value of its own, so a change in the share of gaps is an effect.
    rank : int, optional
        Asks for the low-rank path, as in `bk.embed`. The interval includes its error.
    dtype : {"float64", "float32"}
        On the exact path, "float32" computes each kernel value of the statistic to about 1e-5, or
        to 1e-2 for nearly equal rows under `Laplace`.
    seed : int, NumPy generator or JAX key
        Fixes the draws.
    progress : bool, optional
        Whether to show a bar. By default one appears after two seconds, on a terminal.

    Returns
    -------
    MMDEffect
        The estimate with its interval, the witness function, and the columns that differ.

    Examples
    --------
    >>> effect = bk.mmd([0, 1], [3, 4], kernel=bk.kernels.Gaussian(1))
    >>> round(effect.unbiased, 3)
    1.134
    """
    options = Options.read(estimator, rank, dtype, seed, progress)
    kernel = one_kernel(kernel, "kernel")
    design = DesignOptions(weights, given, strata, clusters, block_length)
    used = design.used
    is_sketch = isinstance(X, Sketch) or isinstance(Y, Sketch)
    if is_sketch:
        rank = options.rank
    elif options.fits_on_its_own:
        rank = rank_for([X, Y], options.rank)
    else:
        rank = rank_for_differences([X, Y], kernel, options.rank, by_folds=bool(used))
    options = options.at_rank(rank)
    if used and (is_sketch or is_dask(X) or is_dask(Y)):
        raise InputError(
            f"{used[0]} needs the rows in memory, but X or Y is a sketch or a Dask collection. "
            "Pass arrays or data frames, with rank= if they are long."
        )
    if is_sketch or (options.rank is not None and not used):
        with kernel_work("mmd", progress):
            sketches = sketch_samples({"X": X, "Y": Y}, kernel, options.rank, options.seed, missing)
            return sketched_mmd(sketches[0], sketches[1], options.estimator, options.seed)
    samples = read_two_samples(X, Y, kernel, design, missing)
    return measure_difference(samples, kernel, options, labels_of_y(X, Y, samples))


@allowing_underflow
def hsic(
    X: Any,
    Y: Any,
    *,
    kernel_x: Kernel | None = None,
    kernel_y: Kernel | None = None,
    estimator: str | Estimator = "empirical_bayes",
    weights: Any = None,
    given: Any = None,
    strata: Any = None,
    clusters: Any = None,
    block_length: int | None = None,
    missing: Missing = "raise",
    rank: int | None = None,
    dtype: str = "float64",
    seed: Seed = 0,
    progress: bool | None = None,
) -> HSICEffect:
    """Estimate how strongly `X` and `Y`, whose rows are paired, depend on each other.

    The effect is HSIC = ‖C_YX‖², the MMD² between their joint distribution and the product of its
    marginals.

    Parameters
    ----------
    X, Y : array or data frame
        Two variables of the same observations, each with any number of columns.
    kernel_x, kernel_y : Kernel, optional
        By default each is chosen from its own variable.
    estimator : str or Estimator
        "empirical_bayes" and "bayes" give a posterior. Any other gives the squared norm of what
        `bk.covariance` estimates with it.
    weights : array, optional
        One survey or propensity weight for each pair.
    given : rows, or names of columns of X or Y, optional
        Columns to adjust for. The effect is then that among rows that are alike in those.
    strata : str or labels, optional
        A column of `X` or `Y`, or a label for each pair. The effect is then that of the covariance
        within strata, averaged over them.
    rank : int, optional
        Projects each kernel on this many landmarks, so that the time is linear in the rows. What
        that misses is estimated from subsamples, and the interval includes the error. Rows
        that are too few to gain from it take the exact path.
    clusters, block_length, missing, dtype, seed, progress
        As in `bk.mmd`.

    Returns
    -------
    HSICEffect
        The estimate with its interval, the witness function, and the columns that depend.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 40)
    >>> bk.hsic(x, x**2).normalized > 0.1
    True
    """
    options = Options.read(estimator, rank, dtype, seed, progress)
    first = Variable(X, one_kernel(kernel_x, "kernel_x"), "X", "kernel_x", missing)
    second = Variable(Y, one_kernel(kernel_y, "kernel_y"), "Y", "kernel_y", missing)
    pairs = read_paired_rows(
        first, second, DesignOptions(weights, given, strata, clusters, block_length)
    )
    kernel_x, kernel_y = fitted_kernel(first, pairs.x), fitted_kernel(second, pairs.y)
    rank = rank_for([pairs.x.values], options.rank)
    if rank is not None and not options.fits_on_its_own:
        columns = len(pairs.x.columns), len(pairs.y.columns)
        by_folds = weights is not None or given is not None or pairs.design.is_restricted
        found = costs.of_dependence(len(pairs.x), columns, rank, by_folds=by_folds)
        rank = None if found.favour_exact(kernel_x, kernel_y) else rank
    return measure_dependence(pairs, kernel_x, kernel_y, options.at_rank(rank))
