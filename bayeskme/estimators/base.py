"""What an estimator is: the protocol for users, and what the library may ask of one."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np

from bayeskme.bands.model import BandModel
from bayeskme.compute import blas
from bayeskme.compute.underflow import AllowsUnderflow
from bayeskme.data.options import Seed
from bayeskme.data.reading import Missing
from bayeskme.embedding.embedding import Embedding
from bayeskme.embedding.estimate import as_estimate
from bayeskme.embedding.problem import Problem, read_problem_with_positions
from bayeskme.errors import InputError
from bayeskme.kernels.base import Kernel
from bayeskme.storage.encoding import can_store

_FEW_ROWS = 500  # Up to here, more threads in BLAS only slow a fit down.


@runtime_checkable
class Estimator(Protocol):
    """Any object with a `fit` method works wherever `estimator=` or `estimators=` does.

    Examples
    --------
    >>> class Halved:
    ...     def fit(self, X, kernel, *, weights, seed):
    ...         return bk.Embedding.from_points(X, weights / 2, kernel=kernel)
    >>> bk.embed([0.0, 0.0], kernel=bk.kernels.Gaussian(1), estimator=Halved())([0.0])
    array([0.5])
    """

    def fit(self, X: Any, kernel: Kernel, *, weights: Any, seed: int) -> Embedding:
        """Estimate the embedding μ = E k(X, ·).

        Parameters
        ----------
        X : numpy.ndarray or pandas.DataFrame
            One row for each observation.
        kernel : Kernel
            With its bandwidths filled in.
        weights : numpy.ndarray
            One positive number for each row. They sum to one.
        seed : int
            For any random numbers.

        Returns
        -------
        Embedding
            Under `kernel`. Return a `Posterior` to have its coverage measured too.

        Examples
        --------
        >>> kernel = bk.kernels.Gaussian(1)
        >>> bk.Empirical().fit([0.0], kernel, weights=[1.0], seed=0)([0.0])
        array([1.])
        """
        ...


@dataclass(frozen=True)
class EstimatorBase(AllowsUnderflow):
    """Everything that the library asks of an estimator, so that it never checks one's type.

    A built-in estimator writes `estimate`, and overrides whichever answers differ for it.
    """

    fewest_rows: ClassVar[int] = 1

    def fit(
        self,
        X: Any,
        kernel: Kernel | None = None,
        *,
        weights: Any = None,
        seed: Seed = 0,
        missing: Missing = "raise",
    ) -> Embedding:
        """Estimate the embedding μ = E k(X, ·), as `bk.embed` does with this estimator.

        Parameters
        ----------
        X, kernel, weights, seed, missing
            As in `bk.embed`.

        Returns
        -------
        Embedding
            A `Posterior`, if the estimator is Bayesian.

        Examples
        --------
        >>> bk.Empirical().fit([0.0, 0.0], bk.kernels.Gaussian(1))([0.0])
        array([1.])
        """
        problem, positions = read_problem_with_positions(X, kernel, weights, seed, missing)
        return as_estimate(self.solve(problem), problem.sample, positions)

    def solve(self, problem: Problem) -> Embedding:
        """`fit`, for input that has been read already."""
        rows = len(problem.sample)
        if rows < self.fewest_rows:
            raise InputError(
                f"X has {rows} row(s), but {self.name} needs at least {self.fewest_rows} to "
                "estimate the noise. Pass more rows, or use estimator='empirical'."
            )
        if problem.size < self.fewest_rows - 0.99:
            raise InputError(
                f"weights leave {problem.size:.3g} effective rows, sum(w)²/sum(w²), but "
                f"{self.name} needs more than {self.fewest_rows - 1}. Even them out, or use "
                "estimator='empirical'."
            )
        # Far-apart rows have kernel values that underflow to zero, as they should.
        with blas.one_thread(rows <= _FEW_ROWS), np.errstate(under="ignore"):
            return self.estimate(problem)

    def estimate(self, problem: Problem) -> Embedding:
        """The method itself. The problem has at least `fewest_rows` rows."""
        raise NotImplementedError(f"{self.name} must define estimate(problem), or fit.")

    @property
    def name(self) -> str:
        """For messages and tables."""
        return type(self).__name__

    @property
    def is_plain(self) -> bool:
        """Whether the estimate is the plain average, for which a caller may have a shortcut."""
        return False

    @property
    def band_model(self) -> BandModel | None:
        """The Bayesian model, if this is one. Groups and effects apply it to their own bands."""
        return None

    @property
    def own_centre(self) -> str | None:
        """The name of the option by which the user chose what to shrink toward, if any."""
        return None

    def for_refits(self) -> "EstimatorBase":
        """An estimator with the same mean, which may be faster for cross-validation."""
        return self

    def storable(self) -> "EstimatorBase | None":
        """This estimator if a file can hold it, or `None` if it needs the user's code."""
        return self if can_store(self) else None

    def estimates_as(self, kind: type["EstimatorBase"]) -> bool:
        """Whether no subclass has replaced the `estimate` of this ancestor."""
        return type(self).estimate is kind.estimate


@dataclass(frozen=True)
class UsersEstimator(EstimatorBase):
    """Any object whose `fit` is the user's own. Nothing is assumed of it, and `fit` always runs."""

    original: Estimator

    @property
    def fewest_rows(self) -> int:  # type: ignore[override]
        return getattr(self.original, "fewest_rows", 1)

    @property
    def name(self) -> str:
        return type(self.original).__name__

    def solve(self, problem: Problem) -> Embedding:
        """It gets the rows in the form that they came in."""
        sample, kernel, weights, seed = problem
        seed %= 2**31  # Small enough for every library's seed argument.
        result = self.original.fit(sample.to_user(), kernel, weights=weights.copy(), seed=seed)
        if not isinstance(result, Embedding):
            raise InputError(
                f"estimator {self.name}'s fit returned a {type(result).__name__}. It must return "
                "an Embedding, such as bk.Embedding.from_points(X, w, kernel=kernel)."
            )
        return result


def completed(estimator: Estimator) -> EstimatorBase:
    """The estimator itself if its `fit` is the built-in one, and otherwise a wrapper around it."""
    if isinstance(estimator, EstimatorBase) and type(estimator).fit is EstimatorBase.fit:
        return estimator
    return UsersEstimator(estimator)
