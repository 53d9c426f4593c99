"""What the results of all permutation tests share."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from bayeskme.bands.bayes_factor import evidence_shares, log_average
from bayeskme.discrepancy.combining import LOG_TIE, pvalues, tied
from bayeskme.discrepancy.tests.by_column import CLEAR
from bayeskme.discrepancy.tests.shuffling import Shuffles
from bayeskme.errors import InputError
from bayeskme.gram.nystrom import kernel_note
from bayeskme.kernels.base import Kernel
from bayeskme.report import null_plots
from bayeskme.storage.archive import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_VIEWS_NAMED, _LEAST_SHARE_NAMED = 3, 0.1
_MOST_COLUMNS_NAMED = 6
_CAUSES = {"values": "", "gaps": " (its gaps)", "both": " (its values and gaps)"}


@dataclass(frozen=True, eq=False, repr=False)
class PermutationTest(Result):
    """A statistic for each kernel under each arrangement of the rows.

    Attributes
    ----------
    unbiased : array of shape (kernels,)
        Each kernel's unbiased statistic.
    scores : array of shape (kernels, arrangements)
        The observed arrangement is first. The default test holds log Bayes factors, one given
        kernel its unbiased statistic, and a list of kernels each one's log(weight/p).
    weights : array of shape (kernels,)
        Each kernel's prior weight, or its share of the level.
    exact : bool
        Whether every arrangement was used.
    design : str
        What was rearranged.
    kernel_error : float
        At low rank, the share of the best kernel's variance that its features miss.
    """

    unbiased: np.ndarray
    scores: np.ndarray
    weights: np.ndarray
    exact: bool
    design: str
    kernel_error: float = field(default=0.0, kw_only=True)
    # The default test has `views`. One with given kernels keeps its `rows`, for `by_column`.
    views: Any = field(default=None, kw_only=True)
    rows: Any = field(default=None, kw_only=True)
    seed: int = field(default=0, kw_only=True)

    measure: ClassVar[str]
    effect: ClassVar[str]

    @property
    def statistic(self) -> float:
        """The observed value of what is permuted.

        By default it is log Σ wₖ BFₖ. With one given kernel it is the unbiased estimate, and with
        a list their largest log(weight/p).
        """
        return float(self._combined[0])

    @property
    def null(self) -> np.ndarray:
        """The statistic under each random permutation, or under every arrangement if `exact`."""
        return self._combined[0 if self.exact else 1 :].copy()

    @property
    def pvalue(self) -> float:
        """(b + 1)/(B + 1), where b of the B other arrangements reach the observed statistic."""
        return float(np.mean(self._combined >= self._combined[0]))

    @property
    def table(self) -> pd.DataFrame:
        """A row for each of `kernels`.

        It has the kernel's `unbiased` statistic and its `weight`, its `pvalue` alone, its
        `adjusted_pvalue` among them all, and its `share` of the evidence. For the default test,
        `looks_at` says what the kernel is in words.
        """
        observed, terms = self.scores[:, 0], self._terms
        if self.views is None:
            alone, among_all = pvalues(self.scores, observed), pvalues(self._combined, observed)
        else:
            alone = pvalues(self.scores, observed - LOG_TIE)
            # The best kernel has the test's p-value, and a weaker one that of a weaker statistic.
            among_all = pvalues(self._combined, self._combined[0] + (terms - terms.max()))
            among_all = np.maximum(among_all, alone)
        columns: dict[str, Any] = {
            "unbiased": self.unbiased,
            "weight": self.weights,
            "pvalue": alone,
            "adjusted_pvalue": among_all,
            "share": self._shares,
        }
        if self.views is not None:
            columns["looks_at"] = [self.views.words(k) for k in range(len(self.weights))]
        return pd.DataFrame(columns, copy=True).rename_axis("kernel")

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the statistic against its distribution over the arrangements.

        Parameters
        ----------
        ax : matplotlib axes, optional
            Where to draw; by default in a new figure.

        Returns
        -------
        matplotlib axes

        Examples
        --------
        >>> bk.mmd_test([0, 1, 2, 3], [2, 4, 5, 7]).plot().get_xlabel()
        'evidence of a difference (log Bayes factor)'
        """
        if self.views is not None:
            label = f"evidence of {self.effect} (log Bayes factor)"
        elif len(self.weights) > 1:
            label = f"evidence of {self.effect} (largest log(weight / p) of the kernels)"
        else:
            label = f"size of {self.effect} (unbiased {self.measure})"
        return null_plots.null_distribution(ax, self.null, self.statistic, self.pvalue, label)

    @cached_property
    def _combined(self) -> np.ndarray:
        if self.views is None:
            return self.scores.max(axis=0)
        return tied(log_average(self.scores, self.weights), LOG_TIE)

    @property
    def _terms(self) -> np.ndarray:
        """The logarithm of each kernel's weighted evidence."""
        return self.scores[:, 0] + (0 if self.views is None else np.log(self.weights))

    @property
    def _shares(self) -> np.ndarray:
        return evidence_shares(self._terms, np.ones(len(self.weights)))

    @property
    def _best(self) -> int:
        is_listed = self.views is None
        return int(np.argmax(self._terms - np.log(self.weights) if is_listed else self._terms))

    def _shuffles(self, progress: bool | None) -> Shuffles:
        """The test's own, to rearrange the rows that it has kept."""
        if self.rows is None:
            raise InputError(
                "by_column needs the rows, which a test with a given kernel does not keep if they "
                "are on Dask, or are objects or indices, or if it was saved by version 0.1. Run "
                "the test without a kernel."
            )
        return Shuffles(self.scores.shape[1] - 1, self.seed, progress, "by_column")

    def _summary(self, title: str, columns: list[str], kernels: dict[str, Kernel]) -> str:
        """`columns` has the lines that name single columns."""
        count, several = len(self.null), len(self.weights) > 1
        used = f"all {count:,} arrangements" if self.exact else f"{count:,} permutations"
        is_least = not self.exact and self.pvalue * (count + 1) < 1.5
        lines = [
            f"{title}: p = {self.pvalue:.3g}" + ", the least possible" * is_least,
            *self._evidence_lines(),
            *columns,
            f"{used} of {self.design}" + f", over {len(self.weights):,} kernels at once" * several,
            f"unbiased {self.measure}: {self.unbiased[self._best]:.4g}"
            + ", under the one that saw most, which flatters the effect" * several,
            *(f"{name}: {kernel!r}" for name, kernel in kernels.items()),
        ]
        return "\n  ".join(lines) + kernel_note(self.kernel_error)

    @property
    def _has_evidence(self) -> bool:
        """Without a small p-value, the shares would only describe noise."""
        return self.views is not None and self.pvalue <= 2 * CLEAR

    def _evidence_lines(self) -> list[str]:
        if not self._has_evidence:
            return []
        shares = self._shares
        first, *others = np.argsort(-shares, kind="stable")[:_MOST_VIEWS_NAMED]
        named = [first, *(k for k in others if shares[k] >= _LEAST_SHARE_NAMED)]
        return ["evidence: " + "; ".join(f"{self.views.words(k)} ({shares[k]:.0%})" for k in named)]


def naming_line(lead: str, by_column: pd.DataFrame) -> list[str]:
    """The line that names the clear columns of a table, if it has several to choose from."""
    if len(by_column) == 1:
        return []
    clear = by_column["cause"][by_column["adjusted_pvalue"] <= CLEAR]
    named = [
        f"{name!r}{_CAUSES[cause]}" for name, cause in clear.iloc[:_MOST_COLUMNS_NAMED].items()
    ]
    more = f" and {len(clear) - len(named):,} more" * (len(clear) > len(named))
    return [f"{lead} (adjusted p <= {CLEAR}): {', '.join(named) or 'none'}{more}"]
