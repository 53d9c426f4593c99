"""The embedding of Y given X, as a regression of Y's features on X."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayeskme.compute.underflow import allowing_underflow
from bayeskme.data.options import check_positive, check_probability
from bayeskme.data.pairs import read_pairs
from bayeskme.data.reading import Missing, read
from bayeskme.data.rows import read_row
from bayeskme.data.sample import Sample
from bayeskme.data.tables import index_of
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.embedding import Embedding
from bayeskme.embedding.expectation import AtomMeans
from bayeskme.embedding.posterior import Posterior
from bayeskme.embedding.uncertainty import with_wilson
from bayeskme.errors import InputError, warn
from bayeskme.gram import costs
from bayeskme.gram.matrices import bind
from bayeskme.gram.nystrom import check_rank, kernel_note
from bayeskme.gram.pca import principal_components
from bayeskme.gram.ridge import target_features
from bayeskme.gram.scales import OpenKernel
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.choice import read_for
from bayeskme.kernels.variable import Variable
from bayeskme.operators.conditional_operator import ConditionalOperator
from bayeskme.operators.error_model import half_widths, unknown_share
from bayeskme.operators.limits import check_size
from bayeskme.operators.outputs import Outputs
from bayeskme.operators.predictive import Predictive
from bayeskme.operators.regression import FEWEST_ROWS, Query, Regression, which_rows
from bayeskme.operators.rule_draws import RuleDraws
from bayeskme.operators.rule_posterior import RulePosterior
from bayeskme.storage.archive import Result

_RARELY_KNOWN = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Conditional(Result):
    """The distribution of Y given X = x, as Σ βᵢ(x) l(yᵢ, ·). Get one from `bk.conditional`.

    The βᵢ(x) sum to one, and some are negative. Far from the data they return to `weights`. Masses,
    quantiles and other expectations come from a distribution with the same means: that of the rows
    whose predictions were most like this one.

    Attributes
    ----------
    kernel_x, kernel_y : Kernel
        The kernels, with the bandwidths that were chosen.
    penalty : float
        The ridge penalty λ.
    operator : Operator
        C_{Y|X}: `cond.operator @ prior` is the mean of `bk.sum_rule(cond, prior)`.
    kernel_error : float
        The share of `kernel_x`'s variance that the low rank misses; zero on the exact path.

    Examples
    --------
    >>> cond = bk.conditional(list("aabb"), [1.0, 3.0, 5.0, 7.0], penalty=0)
    >>> cond.expect(["a", "b"]).round(6)
    array([2., 6.])
    """

    regression: Regression
    kernel_y: Kernel
    y: Sample
    penalty_is_given: bool
    positions: np.ndarray | None = None  # Where the rows stood in the user's table, if known.

    @classmethod
    def from_parts(
        cls,
        kernel_x: Kernel,
        kernel_y: Kernel,
        x: Sample,
        y: Sample,
        weights: np.ndarray,
        penalty: float,
        penalty_is_given: bool,
        rank: int | None = None,
        positions: np.ndarray | None = None,
    ) -> "Conditional":
        """From the fields that a file holds."""
        regression = Regression(kernel_x, x, penalty, rank, weights)
        return cls(regression, kernel_y, y, penalty_is_given, positions)

    @property
    def kernel_x(self) -> Kernel:
        return self.regression.kernel

    @property
    def x(self) -> Sample:
        return self.regression.rows

    @property
    def weights(self) -> np.ndarray:
        assert self.regression.weights is not None
        return self.regression.weights

    @property
    def penalty(self) -> float:
        return self.regression.penalty

    @property
    def rank(self) -> int | None:
        return self.regression.rank

    @property
    def missing(self) -> Missing:
        """Whether gaps are kept."""
        return self.x.missing

    @property
    def kernel_error(self) -> float:
        return self.regression.missed

    @cached_property
    def operator(self) -> ConditionalOperator:
        """C_{Y|X}, which takes k(x, ·) to `at(x)`, and a prior to the mean of its sum rule."""
        return ConditionalOperator.of_regression(self.regression, self._space_y)

    def at(self, row: Any) -> Posterior:
        """The embedding of Y given one row of X: Σ βᵢ(x) l(yᵢ, ·).

        Parameters
        ----------
        row : value, list, dict, or row of a frame
            One value of X.

        Returns
        -------
        Posterior
            Its draws carry the regression's noise and bias.

        Examples
        --------
        >>> cond = bk.conditional(list("aabb"), [1.0, 3.0, 5.0, 7.0], penalty=0)
        >>> round(cond.at("b").expect(), 6)
        6.0
        """
        draws = self._draws_at(read_row(row, "row", self.x, self.kernel_x.hints), "row")
        answers = self._predictive.at(draws.coefficients, draws.unknown)
        return RulePosterior.on(self._space_y, draws, "a conditional", answers)

    def expect(self, x: Any, f: Callable[[Any], Any] | None = None) -> Any:
        """E[f(Y) | x] for each row of `x`, which is `at(row).expect(f)`.

        Parameters
        ----------
        x : array or data frame
            Rows of X.
        f : callable or Embedding, optional
            As in `Embedding.expect`. By default, Y itself.

        Returns
        -------
        numpy.ndarray or pandas.DataFrame
            One entry for each row. A frame keeps the index of `x`.

        Examples
        --------
        >>> cond = bk.conditional(list("aabb"), [1.0, 3.0, 5.0, 7.0], penalty=0)
        >>> cond.expect(["a", "b"], lambda y: y > 2).round(6)
        array([0.5, 1. ])
        """
        means = self._means(f)
        return _stacked(means, self._estimate(self._read(x), f, means)[0], x)

    def interval(
        self, x: Any, f: Callable[[Any], Any] | None = None, *, prob: float = 0.9
    ) -> tuple[Any, Any]:
        """An interval for the conditional mean E[f(Y) | x], and not for a new value of f(Y).

        Its variance is Σ βᵢ² σᵢ² + a ‖k(x, ·) − Σ βᵢ k(xᵢ, ·)‖², with the noise σᵢ² read from
        held-out residuals, and the amplitude a from the marginal likelihood.

        Parameters
        ----------
        x, f
            As in `expect`.
        prob : float
            The probability that each interval holds the truth.

        Returns
        -------
        lower, upper
            Each of the shape that `expect` gives.

        Examples
        --------
        >>> x = np.linspace(0, 1, 30)
        >>> lower, upper = bk.conditional(x, x + 0.1 * np.cos(90 * x)).interval([0.5])
        >>> bool(lower[0] < 0.5 < upper[0])
        True
        """
        prob, means = check_probability(prob), self._means(f)
        rows = self._read(x)
        estimate, effective_rows = self._estimate(rows, f, means)
        half = half_widths(self.regression, rows, means, prob)
        lower, upper = estimate - half, estimate + half
        if not isinstance(f, Embedding):
            lower, upper = with_wilson(means, estimate, (lower, upper), effective_rows, prob)
        return _stacked(means, lower, x), _stacked(means, upper, x)

    def _lines(self) -> list[str]:
        values = self.regression.ridge.components.values
        how = "as given" if self.penalty_is_given else "by leave-one-out"
        return [
            f"Conditional embedding of {len(self.y.columns)} column(s) given "
            f"{len(self.x.columns)}, from {len(self.x)} rows",
            f"kernel_x: {self.kernel_x!r}",
            f"kernel_y: {self.kernel_y!r}",
            f"penalty: {self.penalty:.3g}, {how}, which leaves "
            f"{1 + np.sum(values / (values + self.penalty)):.1f} degrees of freedom",
            *kernel_note(self.kernel_error),
        ]

    @cached_property
    def _space_x(self) -> Embedding:
        return Embedding(self.kernel_x, Atoms.of(self.x), np.zeros(len(self.x)))

    @cached_property
    def _space_y(self) -> Embedding:
        atoms = replace(Atoms.of(self.y), positions=self.positions)
        return Embedding(self.kernel_y, atoms, np.zeros(len(self.y)))

    @cached_property
    def _predictive(self) -> Predictive:
        return Predictive(self.regression, Outputs(self.kernel_y, self.y))

    @cached_property
    def _reversals(self) -> dict[Any, Any]:
        """The latest regression of Bayes' rule, since one prior usually meets many observations."""
        return {}

    def _means(self, f: Callable[[Any], Any] | None) -> AtomMeans:
        return self._space_y.atom_means(f, remedy="kernel=conditional.kernel_y")

    def _read(self, x: Any) -> Sample:
        return read_for(x, "x", self.kernel_x, like=self.x)

    def _draws_at(self, row: Sample, argument: str) -> RuleDraws:
        (query,) = self._queries(row, argument)
        coefficients = self.regression.ridge.coefficients(query.similarities)[:, 0]
        return RuleDraws(self.regression, coefficients, unknown_share(query.remoteness).item())

    def _queries(self, rows: Sample, argument: str) -> Iterator[Query]:
        """The rows in chunks, and at the end one warning for those that are far from the data."""
        flags = []
        for query in self.regression.queries(rows):
            flags.append(query.is_far)
            yield query
        is_far = np.concatenate(flags)
        if is_far.any():
            warn(
                f"{argument} is far from all the data{which_rows(is_far)}. The answer there is a "
                "guess, which returns to the overall distribution with distance. Check the "
                "units, or learn from rows nearer to it."
            )

    def _estimate(
        self, rows: Sample, f: Callable[[Any], Any] | None, means: AtomMeans
    ) -> tuple[np.ndarray, np.ndarray]:
        """At each row, the means where f is not missing, (m, q), and the rows they are worth."""
        is_linear = isinstance(f, Embedding) or (f is None and self._predictive.keeps_means())
        # Values may be time stamps, whose origin would take up the digits.
        origin = means.values[0]
        centred = means._replace(values=means.values - origin)
        estimates, sizes, least_known = [], [], 1.0
        for query in self._queries(rows, "x"):
            coefficients = self.regression.ridge.coefficients(query.similarities).T
            if is_linear:
                estimates.append(origin + centred.average(coefficients))
            else:
                estimates.append(self._predictive.means(query, f, means))
            sizes.append(1 / (coefficients**2).sum(axis=1, keepdims=True))
            if means.known is not None:
                least_known = min(least_known, (coefficients @ means.known).min())
        if 0 != least_known < _RARELY_KNOWN:
            warn(
                "x has rows at which Y, or f, is nearly always missing, so its mean there is a "
                "guess. Ask for the chance of a gap too, with f=pd.isna."
            )
        estimate = np.concatenate(estimates)
        if is_linear and not isinstance(f, Embedding):
            estimate = means.made_possible(estimate)
        return estimate, np.concatenate(sizes)


def _stacked(means: AtomMeans, numbers: np.ndarray, x: Any) -> Any:
    """What `Embedding.expect` gives for one row, for many: an array, or a frame with x's index."""
    first = means.present(numbers[0])
    if isinstance(first, pd.Series):
        is_numbers = first.dtype.kind == "f"
        rows = numbers if is_numbers else [means.present(row).tolist() for row in numbers]
        return pd.DataFrame(rows, columns=first.index, index=index_of(x))
    if np.asarray(first).dtype.kind == "f":
        return numbers.reshape(len(numbers), *np.shape(first))
    moments = [means.present(row) for row in numbers]
    return np.array(moments) if np.ndim(first) else pd.Series(moments, index=index_of(x))


@allowing_underflow
def conditional(
    X: Any,
    Y: Any,
    *,
    kernel_x: Kernel | None = None,
    kernel_y: Kernel | None = None,
    penalty: float | None = None,
    weights: Any = None,
    rank: int | None = None,
    missing: Missing = "raise",
    progress: bool | None = None,
) -> Conditional:
    """Learn the distribution of Y given X from paired rows.

    This is kernel ridge regression of Y's features on X, with an unpenalised constant c. It
    minimises Σ wᵢ ‖l(yᵢ, ·) − c − C k(xᵢ, ·)‖² + λ‖C‖².

    Parameters
    ----------
    X, Y : array or data frame
        One row of each for every observation.
    kernel_x : Kernel, optional
        Leave-one-out chooses the bandwidths that it leaves open, and all of them by default.
    kernel_y : Kernel, optional
        By default, as `bk.kernels.choose` gives.
    penalty : float, optional
        λ: nλ is added to the eigenvalues of the centred Gram matrix. By default, leave-one-out
        chooses it.
    weights : array, optional
        Non-negative and relative, one for each row.
    rank : int, optional
        Regress on this many features, at a cost that is linear in the rows.
    missing : {"raise", "keep"}
        Whether a gap is an error, or a value of its own.
    progress : bool, optional
        Whether to show a bar.

    Returns
    -------
    Conditional

    Examples
    --------
    >>> x = np.linspace(0, 3, 40)
    >>> bk.conditional(x, np.sin(x)).expect([np.pi / 2]).round(2)
    array([1.])
    """
    if penalty is not None:
        penalty = check_positive(penalty, "penalty", or_zero=True)
    rank = check_rank(rank)
    inputs = Variable(X, kernel_x, "X", "kernel_x", missing)
    outputs = Variable(Y, kernel_y, "Y", "kernel_y", missing)
    x, y, shares = read_pairs(inputs, outputs, weights)
    if rank is not None and costs.of_operator(len(x), rank, is_tuned=True).favour_exact():
        rank = None
    check_size(len(x), "X", rank)
    if len(x) < FEWEST_ROWS:
        raise InputError(
            f"X has {len(x)} row(s), but a conditional needs at least {FEWEST_ROWS} to estimate "
            "its error. Pass more rows."
        )
    start = OpenKernel.of(kernel_x, inputs.choose_kernel(x))
    kernel_y = outputs.choose_kernel(y)
    fitted = fit_conditional(x, y, start, kernel_y, shares, penalty, rank, progress)
    # Rows of weight zero were left out.
    is_used = np.ones(len(x)) if weights is None else read(weights, "weights").values[:, 0]
    return replace(fitted, positions=np.flatnonzero(is_used))


def fit_conditional(
    x: Sample,
    y: Sample,
    kernel_x: OpenKernel,
    kernel_y: Kernel,
    weights: np.ndarray,
    penalty: float | None,
    rank: int | None,
    progress: bool | None = None,
) -> Conditional:
    """`bk.conditional` on checked input, with the kernels filled in."""
    targets = target_features(principal_components(bind(kernel_y, y).low_rank(rank), weights))
    regression = Regression.tuned(
        x, kernel_x, targets, penalty=penalty, rank=rank, weights=weights, progress=progress
    )
    return Conditional(regression, kernel_y, y, penalty is not None)
