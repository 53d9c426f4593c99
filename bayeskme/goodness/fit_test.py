"""`fit_test`: which null suits what it was given."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpyro.distributions import Distribution
from numpyro.infer import MCMC

from bayeskme.compute import blas
from bayeskme.compute.devices import float64
from bayeskme.compute.underflow import allowing_underflow
from bayeskme.data.options import Seed
from bayeskme.data.sample import Missing, Sample
from bayeskme.data.ties import merge_ties
from bayeskme.data.weights import read_weights
from bayeskme.errors import InputError, warn
from bayeskme.evidence.null import Null
from bayeskme.goodness import comparisons, densities
from bayeskme.goodness.draws import Draws, longest_memory
from bayeskme.goodness.replicates import count_for, read_replicates
from bayeskme.goodness.result import FitTest
from bayeskme.hypothesis.reading import DesignOptions, require_rows

_FEWEST_ROWS = 8
_DRAWS_PER_ROW, _FEWEST_DRAWS, _ENOUGH_DRAWS = 10, 1000, 4096


@allowing_underflow
def fit_test(
    X: Any,
    model: Any = None,
    *,
    log_density: Callable[[Any], Any] | None = None,
    replicates: Any = None,
    model_args: tuple[Any, ...] = (),
    model_kwargs: dict[str, Any] | None = None,
    weights: Any = None,
    clusters: Any = None,
    permutations: int = 999,
    missing: Missing = "raise",
    seed: Seed = 0,
) -> FitTest:
    """Test whether a model could have made `X`, or whether a sampler reached its target.

    Pass one of `model`, `log_density` and `replicates`. The statistic is the mean Bayes factor of
    `bk.mmd_test`, on Stein features where there is a density.

    Parameters
    ----------
    X : data frame, MCMC, ArviZ object, dict of draws, or array of rows or (chains, draws, columns)
        Chains are allowed their autocorrelation. So is a table whose rows clearly show one.
    model : NumPyro distribution, or NumPyro model function, optional
        A distribution is that of one row, and its own samples are used too. With the shape of the
        whole of X, it gives each row a distribution of its own. A function's posterior is the
        target of the draws in X. An MCMC brings its own.
    log_density : function, optional
        In JAX, and up to a constant. It gets one row: an array, or a dict of the columns or sites.
        It must be continuous. Scores alone cannot see the weights of far-apart modes.
    replicates : list of tables, array, dict of arrays, or ArviZ object, optional
        Simulated or posterior predictive tables like X. Named variables, each of shape
        (replicates, rows), take the place of those columns of X.
    model_args, model_kwargs : tuple and dict
        The arguments of a model function, with its data.
    weights, clusters : str or one value for each row, optional
        As in `bk.mmd_test`, against a density.
    permutations : int, default 999
        Also the most replicates that are used.
    missing : {"raise", "keep"}
        Only replicates can have gaps.
    seed : int, NumPy generator or JAX key

    Returns
    -------
    FitTest

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 3)) * [1, 2, 1]
    >>> test = bk.fit_test(X, log_density=lambda row: -row @ row / 2)
    >>> test.pvalue, test.by_column()["change"].head(1).to_dict()
    (0.001, {1: 'wider'})
    """
    null = Null.read(permutations, seed, False, "")
    if isinstance(X, MCMC) and model is log_density is replicates is None:
        model = getattr(X.sampler, "model", None)
    passed = {"model": model, "log_density": log_density, "replicates": replicates}
    if len(used := [name for name, value in passed.items() if value is not None]) != 1:
        raise InputError(
            f"fit_test was given {' and '.join(used) or 'nothing to test X against'}. Pass one of "
            "a NumPyro distribution or model, log_density= and replicates=."
        )
    (X,), options = DesignOptions(weights, clusters=clusters).without_names({"X": X}, paired=True)
    with blas.one_thread():
        if replicates is not None:
            if options.used:
                raise InputError(
                    f"{options.used[0]} cannot go with replicates, which must be made as X was. "
                    "Give them X's clusters, and the weights as a column."
                )
            return _among(*read_replicates(X, replicates, null.permutations, missing), null)
        draws = Draws.read(X, missing)
        rows, count = draws.rows, len(draws.rows)
        require_rows([count], _FEWEST_ROWS, "the test")
        if isinstance(model, Distribution):
            densities.require_numbers(rows, ("number", "boolean"))
            # Copies of its arrays, which JAX may have seen in another precision.
            model = jax.tree.map(lambda x: x.copy() if isinstance(x, np.ndarray) else x, model)
            if not options.used and (test := _of_samples(model, draws, null)):
                return test
            scored = densities.of_distribution(model, rows, rows.values[:0])
            if scored is None:
                raise InputError(
                    f"model is a {type(model).__name__} with no gradient, so it needs its own "
                    "samples, and rows without weights or clusters. Pass replicates=."
                )
        elif model is not None:
            scored = densities.of_model(_with_arguments(model, model_args, model_kwargs), draws)
        else:
            scored = densities.of_function(log_density, draws)
        own = None if options.weights is None else read_weights(options.weights, X, count)
        design = options.design(
            [X], [count], np.zeros(count, dtype=int), np.arange(count), own, None
        )
        memory = 0.0 if clusters is not None else _memory(draws, scored.free)
        found = comparisons.by_signs(scored, design, memory, null)
    return FitTest.of(found, scored.rows, f"{_subject(draws, memory)} against a density")


def _with_arguments(model: Any, arguments: Any, options: Any) -> Callable[[], Any]:
    if not callable(model):
        raise InputError(
            f"model is a {type(model).__name__}. Pass a NumPyro distribution or model function, or "
            "else log_density= or replicates=. To compare two samples, use bk.mmd_test."
        )
    if not isinstance(arguments, tuple | list):
        raise InputError(f"model_args is a {type(arguments).__name__}. Pass a tuple, such as (y,).")
    try:
        inspect.signature(model).bind(*arguments, **(options or {}))
    except TypeError as error:
        raise InputError(
            f"model cannot be called ({error}). Pass its arguments in model_args= and "
            "model_kwargs=; or pass a function of one row as log_density=."
        ) from error
    return lambda: model(*arguments, **(options or {}))


def _memory(draws: Draws, values: np.ndarray) -> float:
    memory = draws.memory(values)
    if memory > 2 * longest_memory(len(values)):
        warn(
            f"X's slowest column has only {len(values) / memory:.0f} effective draws, so the "
            "chains have not mixed, and that alone may fail them. Run them longer, or "
            "reparameterise."
        )
    return memory


def _subject(draws: Draws, memory: float) -> str:
    count = len(draws.rows)
    return (
        f"{count:,} draws (about {count / memory:,.0f} effective)" if memory else f"{count:,} rows"
    )


def _among(rows: Sample, sizes: np.ndarray, null: Null) -> FitTest:
    found = comparisons.by_replicates(rows, sizes, null.seed)
    return FitTest.of(found, rows, f"{sizes[0]:,} rows against their replicates")


def _of_samples(dist: Distribution, draws: Draws, null: Null) -> FitTest | None:
    """`None` if the distribution cannot be sampled."""
    rows, shape = draws.rows, dist.shape()
    is_whole = math.prod(shape) == rows.values.size and shape[:1] == (len(rows),)
    if not is_whole and math.prod(shape) != len(rows.columns):
        raise InputError(
            f"model has the shape {shape}, but X has {len(rows)} rows of {len(rows.columns)} "
            "column(s). Give it the shape of one row, as with .expand(), or of the whole of X."
        )
    count, spare = count_for(len(rows), null.permutations), 0
    if not is_whole:
        memory = _memory(draws, rows.values)
        # Draws two autocorrelation times apart are all but independent.
        step = math.ceil(2 * min(memory, longest_memory(len(rows))))
        kept = np.arange(0, len(rows), np.clip(step, 1, len(rows) // _FEWEST_ROWS))
        count = np.clip(_DRAWS_PER_ROW * len(kept), _FEWEST_DRAWS, max(_ENOUGH_DRAWS, len(kept)))
        spare = count * (comparisons.share_of_signs(len(kept), count) > 0)
    try:
        with float64():
            # Another stream than that of the same seed, from which X may have been simulated.
            key = jax.random.key(null.generator().integers(2**63))
            own = np.asarray(dist.sample(key, (int(count + spare),)), float)
            own = own.reshape(-1, len(rows.columns))
    except NotImplementedError:
        return None
    if not np.isfinite(own).all():
        raise InputError("model gave NaN or infinite draws. Check its parameters.")
    pooled = merge_ties(rows.with_values(np.vstack([rows.values, own])))
    if is_whole:
        return _among(pooled, np.full(count + 1, len(rows)), null)
    scored, used = densities.of_distribution(dist, rows, own), np.r_[kept, len(rows) : len(pooled)]
    compared = pooled.take(used[: len(kept) + count])
    found = comparisons.by_samples(compared, len(kept), scored and scored.take(used), null)
    return FitTest.of(found, rows, f"{_subject(draws, memory)} against a distribution")
