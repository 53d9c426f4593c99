"""The result of `bk.rank_samples`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from bayeskme.data.options import check_probability
from bayeskme.data.reading import Missing
from bayeskme.effects.measures import Difference
from bayeskme.embedding.embedding import approximation_note
from bayeskme.errors import InputError
from bayeskme.kernels.base import Kernel
from bayeskme.report import discrepancy_plots
from bayeskme.storage.archive import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_JOINT_DRAWS = 20_000
_ROWS_PRINTED = 10


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Result):
    """Samples in the order of their MMD² from one target, with how sure that order is.

    Attributes
    ----------
    labels : tuple
        The samples' names, as given.
    unbiased : ndarray, (samples,)
        Each one's unbiased MMD², in that order.
    covariance : ndarray, (samples, samples)
        The covariance of those values.
    kernel : Kernel
        The one kernel of all the scores.

    Examples
    --------
    >>> real, near, far = np.random.default_rng(0).normal([[[0]], [[0.2]], [[2]]], size=(3, 50, 1))
    >>> bk.rank_samples(real, {"far": far, "near": near}).table["rank"].to_dict()
    {'near': 1, 'far': 2}
    """

    labels: tuple[Any, ...]
    unbiased: np.ndarray
    covariance: np.ndarray
    # Each sample's own posterior of its MMD², (samples, draws), and what normalises it.
    draws: np.ndarray
    baselines: np.ndarray
    kernel: Kernel
    sizes: tuple[int, ...]
    seed: int
    approximation_error: float

    @property
    def missing(self) -> Missing:
        """The option as given: "keep" if gaps were read as values of their own."""
        return self.kernel.missing

    @property
    def table(self) -> pd.DataFrame:
        """`summary()`, with 90% intervals."""
        return self.summary()

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """A row for each sample, the closest first.

        Parameters
        ----------
        prob : float
            The intervals' probability.

        Returns
        -------
        pandas.DataFrame
            `estimate`, `lower`, `upper` and `normalized` are as in `bk.mmd`. `behind` is the
            unbiased MMD² less the first sample's, and `behind_se` its paired standard error.
            `prob_closest` is the probability of being the closest of all.

        Examples
        --------
        >>> real, near, far = np.random.default_rng(0).normal(size=(3, 50))
        >>> ranking = bk.rank_samples(real, {"near": near, "far": far + 2})
        >>> ranking.summary(0.8)["prob_closest"].tolist()
        [1.0, 0.0]
        """
        tail, order = (1 - check_probability(prob)) / 2, np.argsort(self.unbiased, kind="stable")
        estimate = np.maximum(self.unbiased, 0)
        lower, upper = np.quantile(self.draws, [tail, 1 - tail], axis=1)
        columns = {
            "rank": np.argsort(order) + 1,
            "estimate": estimate,
            "lower": np.minimum(lower, estimate),
            "upper": np.maximum(upper, estimate),
            "normalized": list(map(Difference.normalized, estimate, self.baselines)),
            "behind": self.unbiased - self.unbiased[order[0]],
            "behind_se": [self._error_between(each, order[0]) for each in range(len(order))],
            "prob_closest": self._chances_of_being_closest(),
            "rows": self.sizes[1:],
        }
        index = pd.Index(self.labels, name="sample", tupleize_cols=False)
        return pd.DataFrame(columns, index=index).iloc[order]

    def prob_closer(self, first: Any, second: Any) -> float:
        """The probability that `first` is closer to the target than `second`: Φ((θ̂₂ − θ̂₁)/se).

        Parameters
        ----------
        first, second : label
            The names of two samples.

        Returns
        -------
        float
            Above 0.95, a one-sided paired test at 5% would say that `first` is closer.

        Examples
        --------
        >>> real, near, far = np.random.default_rng(0).normal(size=(3, 50))
        >>> ranking = bk.rank_samples(real, {"near": near, "far": far + 2})
        >>> round(ranking.prob_closer("near", "far"), 3)
        1.0
        """
        a, b = self._number(first, "first"), self._number(second, "second")
        lead, error = self.unbiased[b] - self.unbiased[a], self._error_between(a, b)
        return float(ndtr(lead / error) if error else (1 + np.sign(lead)) / 2)

    def plot(self, ax: "Axes | None" = None, *, prob: float = 0.9) -> "Axes":
        """Draw each sample's distance with its own interval, and that of its gap to the closest.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            By default those of a new figure.
        prob : float
            The intervals' probability.

        Returns
        -------
        matplotlib Axes

        Examples
        --------
        >>> real, near, far = np.random.default_rng(0).normal(size=(3, 50))
        >>> bk.rank_samples(real, {"near": near, "far": far + 2}).plot().get_xlabel()
        'distance from the target (MMD²; 0 is none)'
        """
        table = self.summary(prob)
        margins = ndtri((1 + prob) / 2) * table["behind_se"].to_numpy()
        return discrepancy_plots.ranking(ax, table, margins, prob)

    def _lines(self) -> list[str]:
        table = self.table[["estimate", "lower", "upper", "normalized", "prob_closest"]]
        best, next_best = table.index[:2]
        lines = [
            f"{len(table)} samples by their MMD² from a target of {self.sizes[0]} rows",
            *table.to_string(float_format="{:.3g}".format, max_rows=_ROWS_PRINTED).splitlines(),
            f"{best!r} is closer than {next_best!r} with probability "
            f"{self.prob_closer(best, next_best):.3f}.",
            f"kernel: {self.kernel!r}",
        ]
        return lines + approximation_note(self.approximation_error)

    def _number(self, label: Any, argument: str) -> int:
        if label not in self.labels:
            raise InputError(f"{argument} is {label!r}. Pass one of {list(self.labels)}.")
        return self.labels.index(label)

    def _error_between(self, a: int, b: int) -> float:
        covariance = self.covariance
        return float(np.sqrt(max(0.0, covariance[a, a] + covariance[b, b] - 2 * covariance[a, b])))

    def _chances_of_being_closest(self) -> np.ndarray:
        values, axes = np.linalg.eigh(self.covariance)
        normal = np.random.default_rng(self.seed).standard_normal((_JOINT_DRAWS // 2, len(values)))
        errors = normal @ (axes * np.sqrt(np.maximum(values, 0))).T
        draws = self.unbiased + np.vstack([errors, -errors])
        is_closest = draws == draws.min(axis=1, keepdims=True)
        return (is_closest / is_closest.sum(axis=1, keepdims=True)).mean(axis=0)
