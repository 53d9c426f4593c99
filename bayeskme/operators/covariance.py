"""Covariance operators, estimated as mean embeddings in the tensor product space."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayeskme.compute.underflow import allowing_underflow
from bayeskme.data.options import Seed, as_seed, check_flag, check_probability
from bayeskme.data.pairs import read_pairs
from bayeskme.data.reading import Missing, read
from bayeskme.data.sample import Sample
from bayeskme.data.splits import sorted_order
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.embedding import Embedding
from bayeskme.embedding.operator import Operator
from bayeskme.embedding.posterior import Posterior
from bayeskme.embedding.problem import Problem
from bayeskme.errors import InputError
from bayeskme.estimators.base import Estimator, EstimatorBase
from bayeskme.estimators.named import read_estimator
from bayeskme.gram import costs
from bayeskme.gram.matrices import TiledGram, bind
from bayeskme.gram.nystrom import check_rank, kernel_note
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.custom import Precomputed
from bayeskme.kernels.variable import Variable
from bayeskme.operators.limits import check_size
from bayeskme.operators.projection import Projection, gram_of_batches

_ROUNDING = 1e-13
_BATCHES = 128


@dataclass(frozen=True, eq=False, repr=False)
class Covariance(Operator[Embedding]):
    """An estimate of C_YX. Get one from `bk.covariance`; its algebra gives plain operators.

    Attributes
    ----------
    centered : bool
        Whether the means were taken out.
    estimator : str
        The estimator's name.
    errors : numpy.ndarray
        Posterior draws of the distance to the true operator, if the estimator has any. At low
        rank, they leave out the part of it that the landmarks miss.
    kernel_error : float
        The share of a kernel's variance that the low rank misses; zero on the exact path.

    Examples
    --------
    >>> bk.covariance([0.0, 1.0, 3.0, 4.0]).estimator
    'EmpiricalBayes'
    """

    centered: bool
    estimator: str
    errors: np.ndarray
    rows: int
    kernel_error: float = 0.0

    def radius(self, prob: float = 0.9) -> float:
        """The Hilbert–Schmidt distance within which the truth lies with probability `prob`.

        Parameters
        ----------
        prob : float
            The probability of the ball.

        Returns
        -------
        float

        Examples
        --------
        >>> C = bk.covariance([0.0, 1.0, 3.0, 4.0, 4.5])
        >>> C.radius(0.5) < C.radius(0.9)
        True
        """
        if not len(self.errors):
            raise InputError(
                f"This operator was estimated by {self.estimator}, which gives no posterior. Use "
                "estimator='empirical_bayes' or 'bayes'."
            )
        return float(np.quantile(self.errors, check_probability(prob)))

    def _lines(self) -> list[str]:
        return super()._lines() + kernel_note(self.kernel_error)

    def _title(self) -> str:
        kind = "Centred" if self.centered else "Uncentred"
        return f"{kind} covariance operator of {self.rows} rows, by {self.estimator},"


@allowing_underflow
def covariance(
    X: Any,
    Y: Any = None,
    *,
    kernel_x: Kernel | None = None,
    kernel_y: Kernel | None = None,
    centered: bool = True,
    estimator: str | Estimator = "empirical_bayes",
    weights: Any = None,
    rank: int | None = None,
    missing: Missing = "raise",
    seed: Seed = 0,
) -> Covariance:
    """Estimate C_YX, for which ⟨g, C f⟩ is Cov(f(X), g(Y)), or E f(X)g(Y) if not `centered`.

    The operator is the mean of l(Y, ·) ⊗ k(X, ·), so any estimator of a mean applies.

    Parameters
    ----------
    X, Y : array or data frame
        One row of each for every observation. Without `Y` the result is C_XX.
    kernel_x, kernel_y : Kernel, optional
        By default, as `bk.kernels.choose` gives.
    centered : bool
        Whether to take out the means of both sides' features.
    estimator : str or Estimator
        As in `bk.embed`. It gets the row numbers, and the Gram matrix of the terms above as a
        `Precomputed` kernel.
    weights : array, optional
        Non-negative and relative, one for each row.
    rank : int, optional
        Project each side on this many features, at a cost that is linear in the rows.
    missing : {"raise", "keep"}
        Whether a gap is an error, or a value of its own.
    seed : int, numpy.random.Generator or JAX key
        For the estimator's folds and draws.

    Returns
    -------
    Covariance

    Examples
    --------
    >>> linear = bk.kernels.Linear()
    >>> C = bk.covariance([1.0, 3.0], kernel_x=linear, estimator="empirical")
    >>> round(C.norm(), 6)
    1.0
    """
    estimator, seed = read_estimator(estimator), as_seed(seed)
    centered, rank = check_flag(centered, "centered"), check_rank(rank)
    first = Variable(X, kernel_x, "X", "kernel_x", missing)
    if Y is not None:
        second = Variable(Y, kernel_y, "Y", "kernel_y", missing)
    elif kernel_y is not None:
        second = Variable(X, kernel_y, "X", "kernel_y", missing)
    else:
        second = first
    x, y, shares = read_pairs(first, second, weights)
    if rank is not None and costs.of_operator(len(x), rank, is_tuned=False).favour_exact():
        rank = None
    if rank is not None or not estimator.is_plain:
        check_size(len(x), "X", rank)
    gram_x = bind(first.choose_kernel(x), x)
    gram_y = gram_x if second is first else bind(second.choose_kernel(y), y)
    job = _Job(gram_x, gram_y, shares, centered, estimator, seed)
    return _exact(job) if rank is None else _low_rank(job, rank)


class _Job(NamedTuple):
    """The checked arguments. `y` is `x` itself for an auto-covariance."""

    x: TiledGram
    y: TiledGram
    weights: np.ndarray
    centered: bool
    estimator: EstimatorBase
    seed: int

    def sorted_order(self) -> np.ndarray:
        """Estimators deal their folds by row number, which must not depend on the rows' order."""
        by_y = sorted_order(self.y.rows, self.weights)
        return by_y[sorted_order(self.x.rows.take(by_y))]

    def result(self, operator: Operator[Embedding], errors: np.ndarray, **more: Any) -> Covariance:
        parts = operator.space_x, operator.space_y, operator.tensor.merged()
        return Covariance(*parts, self.centered, self.estimator.name, errors, len(self.x), **more)


def _exact(job: _Job) -> Covariance:
    shares = job.weights
    paired, errors = shares, np.zeros(0)
    if not job.estimator.is_plain:
        order = job.sorted_order()
        gram = _features_gram(job.x.take(order), shares[order], job.centered)
        gram *= (
            gram
            if job.y is job.x
            else _features_gram(job.y.take(order), shares[order], job.centered)
        )
        paired = np.empty(len(order))
        paired[order], errors = _estimate(job, gram, shares[order])
    # Σ cᵢ (ψᵢ − ψ̄) ⊗ (φᵢ − φ̄), multiplied out.
    inputs = [shares, paired] if job.centered else []
    outputs = [paired.sum() * shares - paired, -shares] if job.centered else []
    space_x, space_y = (_space(gram.kernel, gram.rows) for gram in (job.x, job.y))
    return job.result(Operator.of(space_x, space_y, paired, inputs=inputs, outputs=outputs), errors)


def _low_rank(job: _Job, rank: int) -> Covariance:
    """The operator between each side's landmarks.

    Each random batch of rows gives an operator with the same mean, so the estimator takes the
    batches as its rows.
    """

    def projected(gram: TiledGram) -> Projection:
        return Projection.of(gram, job.weights, rank, job.seed, centred=job.centered)

    x = projected(job.x)
    y = x if job.y is job.x else projected(job.y)
    paired, errors = job.weights.copy(), np.zeros(0)
    if not job.estimator.is_plain:
        shuffled = np.random.default_rng(job.seed).permutation(job.sorted_order())
        batches = np.array_split(shuffled, min(_BATCHES, len(shuffled)))
        totals = np.array([job.weights[rows].sum() for rows in batches])
        estimated, errors = _estimate(job, gram_of_batches(x, y, batches, job.weights), totals)
        for rows, factor in zip(batches, estimated / totals, strict=True):
            paired[rows] *= factor
    outputs = y.functions @ ((y.features.T * paired) @ x.features)
    spaces = _space(job.x.kernel, x.landmarks), _space(job.y.kernel, y.landmarks)
    operator = Operator.of(*spaces, inputs=list(x.functions.T), outputs=list(outputs.T))
    return job.result(operator, errors, kernel_error=max(x.missed, y.missed))


def _space(kernel: Kernel, rows: Sample) -> Embedding:
    return Embedding(kernel, Atoms.of(rows), np.zeros(len(rows)))


def _features_gram(gram: TiledGram, weights: np.ndarray, centered: bool) -> np.ndarray:
    if not centered:
        return gram.matrix()
    matrix = gram.centred().matrix()
    size, means = matrix.diagonal().max(), matrix @ weights
    matrix -= means
    matrix -= (means - weights @ means)[:, None]
    # What rounding leaves of a constant variable is no Gram matrix.
    matrix *= matrix.diagonal().max() > _ROUNDING * size
    return matrix


def _estimate(job: _Job, gram: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficient of each term whose Gram matrix this is, and posterior draws of the error."""
    if option := job.estimator.own_centre:
        raise InputError(
            f"estimator has a {option} for the rows, but an operator is shrunk toward zero, from "
            f"its Gram matrix alone. Leave {option} at its default."
        )
    # It is a Gram matrix already, so the constructor's cubic check is skipped.
    kernel = Precomputed(np.ones((1, 1))).replace(gram=gram)
    problem = Problem(read(np.arange(len(gram)), "X"), kernel, weights, job.seed)
    found = job.estimator.solve(problem)
    problem.embedding(weights).in_common(found, "estimator's result", "the kernel that it is given")
    numbers = found.atoms.rows.values[:, 0].astype(int)
    errors = found.distance_draws if isinstance(found, Posterior) else np.zeros(0)
    return np.bincount(numbers, found.coefficients, len(gram)), errors
