"""The entry point, and the estimators that go by a name."""

from typing import Any, Literal, overload

from bayeskme.compute.underflow import allowing_underflow
from bayeskme.data.options import Seed, as_seed
from bayeskme.data.reading import Missing
from bayeskme.embedding.embedding import Embedding
from bayeskme.embedding.estimate import as_estimate
from bayeskme.embedding.posterior import Posterior
from bayeskme.embedding.problem import read_problem_with_positions
from bayeskme.embedding.sketch import Sketch
from bayeskme.estimators.base import Estimator
from bayeskme.estimators.bayesian import Bayes, EmpiricalBayes
from bayeskme.estimators.gaussian_process import GaussianProcess
from bayeskme.estimators.named import read_estimator
from bayeskme.estimators.sketched import check_sketch, from_sketch
from bayeskme.estimators.sketching import embed_at_low_rank, rank_for
from bayeskme.gram.nystrom import check_rank
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.evaluation_options import kernel_work


@overload
def embed(
    X: Any,
    *,
    kernel: Kernel | None = ...,
    estimator: Literal["empirical_bayes", "bayes"] | EmpiricalBayes | Bayes | GaussianProcess = ...,
    weights: Any = ...,
    missing: Missing = ...,
    rank: int | None = ...,
    seed: Seed = ...,
    progress: bool | None = ...,
) -> Posterior: ...


@overload
def embed(
    X: Any,
    *,
    kernel: Kernel | None = ...,
    estimator: str | Estimator,
    weights: Any = ...,
    missing: Missing = ...,
    rank: int | None = ...,
    seed: Seed = ...,
    progress: bool | None = ...,
) -> Embedding: ...


@allowing_underflow
def embed(
    X: Any,
    *,
    kernel: Kernel | None = None,
    estimator: str | Estimator = "empirical_bayes",
    weights: Any = None,
    missing: Missing = "raise",
    rank: int | None = None,
    seed: Seed = 0,
    progress: bool | None = None,
) -> Embedding:
    """Estimate the kernel mean embedding of the distribution that the rows of `X` come from.

    The embedding is the function μ = E k(X, ·). By default, the rows' plain average is shrunk
    toward a distribution fitted to them, by as much as the data support.

    Parameters
    ----------
    X : array, list, series, data frame, Dask collection or Sketch
        One row for each observation. Dask data takes the low-rank path, by default at rank 512.
    kernel : Kernel, optional
        By default it is chosen from the data, as `bk.kernels.choose` does.
    estimator : str or Estimator
        "empirical", "james_stein", "rkme", "dirichlet_process", "empirical_bayes" or "bayes", or an
        estimator object.
    weights : array of shape (n,), optional
        Non-negative and relative. The noise follows the effective sample size (Σw)²/Σw², so repeat
        a row that was really seen twice.
    missing : {"raise", "keep"}
        Whether a gap is refused, or is a value of its own. The result remembers it.
    rank : int, optional
        Asks for the low-rank path, whose cost is linear in the rows.
    seed : int, numpy.random.Generator or JAX key
        For the folds, the reference's points and the draws behind intervals.
    progress : bool, optional
        By default, a bar appears on a terminal or in a notebook after two seconds.

    Returns
    -------
    Posterior or Embedding
        A `Posterior` from the Bayesian estimators.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 1))
    >>> post = bk.embed(X, kernel=bk.kernels.Gaussian(1.0))
    >>> post([[0.0]]).round(1)  # The truth is 1/√2.
    array([0.7])
    """
    estimator, rank, seed = read_estimator(estimator), check_rank(rank), as_seed(seed)
    with kernel_work("embed", progress):
        if isinstance(X, Sketch):
            check_sketch(X, "X", kernel, rank=rank, weights=weights)
            return from_sketch(X, estimator, seed)
        rank = rank_for([X], rank)
        if rank is None:
            problem, positions = read_problem_with_positions(X, kernel, weights, seed, missing)
            return as_estimate(estimator.solve(problem), problem.sample, positions)
        return embed_at_low_rank(X, kernel, estimator, weights, rank, missing, seed)
