"""What the results of all tests share."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from bayeskme.data.options import check_choice
from bayeskme.data.sample import Missing, Name
from bayeskme.errors import InputError
from bayeskme.evidence.columns import CLEAR, WORTH_DESCRIBING, ColumnScores, listed
from bayeskme.evidence.margins import Changes
from bayeskme.evidence.mixture import evidence_shares, log_average
from bayeskme.evidence.null import Null
from bayeskme.evidence.pvalues import LOG_TIE, pvalues, tied
from bayeskme.gram.nystrom import kernel_note
from bayeskme.kernels.base import Kernel
from bayeskme.report import null_plots
from bayeskme.storage.archive import Result

if TYPE_CHECKING:
    from collections.abc import Callable

    from matplotlib.axes import Axes

_MOST_VIEWS_NAMED, _LEAST_SHARE_NAMED = 3, 0.1
_MOST_COLUMNS_NAMED = 6


@dataclass(frozen=True, eq=False, repr=False)
class Outcome(Result):
    """A statistic under each arrangement of the rows, with the observed one first."""

    @property
    def _combined(self) -> np.ndarray:
        raise NotImplementedError

    @property
    def _is_enumerated(self) -> bool:
        return False

    @property
    def _axis_label(self) -> str:
        raise NotImplementedError

    @property
    def statistic(self) -> float:
        """The observed value of what is permuted.

        By default it is log Σ wₖ BFₖ, which ranks the arrangements and is not to be read as odds.
        With one given kernel it is the unbiased estimate, or its log Bayes factor if the rows are
        not exchangeable. With a list it is their largest log(weight/p).
        """
        return float(self._combined[0])

    @property
    def null(self) -> np.ndarray:
        """The statistic under each random permutation, or under every arrangement if `exact`."""
        return self._combined[0 if self._is_enumerated else 1 :].copy()

    @property
    def pvalue(self) -> float:
        """(b + 1)/(B + 1), where b of the B other arrangements reach the observed statistic."""
        return float(np.mean(self._combined >= self._combined[0]))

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
        found = self.null, self.statistic, self.pvalue
        return null_plots.null_distribution(ax, *found, self._axis_label)


def headline(test: Outcome, title: str) -> str:
    is_least = not test._is_enumerated and test.pvalue * len(test._combined) < 1.5
    return f"{title}: p = {test.pvalue:.3g}" + ", the least possible" * is_least


def evidence_line(shares: np.ndarray, words: "Callable[[int], str]") -> str:
    first, *others = np.argsort(-shares, kind="stable")[:_MOST_VIEWS_NAMED]
    named = [first, *(k for k in others if shares[k] >= _LEAST_SHARE_NAMED)]
    return "evidence: " + "; ".join(f"{words(k)} ({shares[k]:.0%})" for k in named)


def naming_line(lead: str, by_column: pd.DataFrame) -> list[str]:
    """The line that names the clear columns of a table, if it has several to choose from."""
    named = listed(by_column[by_column["adjusted_pvalue"] <= CLEAR], _MOST_COLUMNS_NAMED)
    return [f"{lead} (adjusted p <= {CLEAR}): {named or 'none'}"] * (len(by_column) > 1)


@dataclass(frozen=True, eq=False, repr=False)
class PermutationTest(Outcome):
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
    # For each variable of a default test. A file of format 2 did not record them.
    changes: tuple[Changes, ...] = field(default=(), kw_only=True)

    measure: ClassVar[str]
    effect: ClassVar[str]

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

    @property
    def _is_enumerated(self) -> bool:
        return self.exact

    @property
    def _axis_label(self) -> str:
        if self.views is None and len(self.weights) > 1:
            return f"evidence of {self.effect} (largest log(weight / p) of the kernels)"
        if self.views is None and self.scores[0, 0] == self.unbiased[0]:
            return f"size of {self.effect} (unbiased {self.measure})"
        return f"evidence of {self.effect} (log Bayes factor)"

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
        return evidence_shares(self._terms)

    @property
    def _best(self) -> int:
        is_listed = self.views is None
        return int(np.argmax(self._terms - np.log(self.weights) if is_listed else self._terms))

    def _own_null(self, progress: bool | None) -> Null:
        """The test's own, to rearrange the rows that it has kept."""
        if self.rows is None:
            raise InputError(
                "by_column needs the rows, which a test with a given kernel does not keep if they "
                "are on Dask, or are objects or indices, or if it was saved by version 0.1. Run "
                "the test without a kernel."
            )
        return Null(self.scores.shape[1] - 1, self.seed, progress, "by_column")

    def _summary(self, title: str, columns: list[str], kernels: dict[str, Kernel]) -> list[str]:
        """`columns` has the lines that name single columns."""
        count, several = len(self.null), len(self.weights) > 1
        used = f"all {count:,} arrangements" if self.exact else f"{count:,} permutations"
        return [
            headline(self, title),
            *([evidence_line(self._shares, self.views.words)] if self._has_evidence else []),
            *columns,
            f"{used} of {self.design}" + f", over {len(self.weights):,} kernels at once" * several,
            f"unbiased {self.measure}: {self.unbiased[self._best]:.4g}"
            + ", under the one that saw most, which flatters the effect" * several,
            *(f"{name}: {kernel!r}" for name, kernel in kernels.items()),
            *kernel_note(self.kernel_error),
        ]

    @property
    def _has_evidence(self) -> bool:
        return self.views is not None and self.pvalue <= WORTH_DESCRIBING


@dataclass(frozen=True, eq=False, repr=False)
class ConditionalTest(Outcome):
    """The result of a test with `given=`, or of a `Regression`'s term. Its level is approximate.

    The statistic is log Σ weight·BF, over pairs of views of what the given columns leave of the two
    sides.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each pair of views: its prior `weight`, its `share` of the evidence, and its own
        `pvalue`.
    given : tuple
        The names of the columns that were adjusted for.
    exact : bool
        Always false: the permutations are random, and the level rests on the adjustment.

    Examples
    --------
    >>> z, noise = np.random.default_rng(0).normal(size=(2, 60))
    >>> bk.hsic_test(z + noise, z - noise, given=z).pvalue
    0.001
    """

    title: str
    given: tuple[Name, ...]
    scores: np.ndarray
    # The columns of X come first, and are `width` many.
    columns: tuple[Name, ...]
    column_scores: ColumnScores | None
    views: tuple[str, ...]
    weights: np.ndarray
    shares: np.ndarray
    view_pvalues: np.ndarray
    dof: float
    missing: Missing
    design: str = "rows"
    width: int | None = None
    changes: Changes | None = None

    @property
    def _combined(self) -> np.ndarray:
        return self.scores

    @property
    def _axis_label(self) -> str:
        return "evidence that the given columns do not explain (log Bayes factor)"

    @property
    def exact(self) -> bool:
        return False

    @property
    def table(self) -> pd.DataFrame:
        columns = {"weight": self.weights, "share": self.shares, "pvalue": self.view_pvalues}
        return pd.DataFrame(columns, index=pd.Index(self.views, name="view"), copy=True)

    def by_column(self, *, of: str | None = None) -> pd.DataFrame:
        """Which columns carry the evidence, each adjusted for the given columns alone.

        Parameters
        ----------
        of : {"X", "Y"}, optional
            For a test of independence, the variable whose columns are listed; by default both.

        Returns
        -------
        pandas.DataFrame
            A row for each column, strongest first, as `MMDTest.by_column` gives.

        Examples
        --------
        >>> rows = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=list("abz"))
        >>> test = bk.mmd_test(rows[:40], rows[40:] + [0, 2, 0], given="z")
        >>> test.by_column()["change"].to_dict()
        {'b': 'higher', 'a': 'none'}
        """
        own = slice(None)
        if of is not None and self.width is not None:
            is_first = check_choice(of, "of", ("X", "Y")) == "X"
            own = slice(self.width) if is_first else slice(self.width, None)
        if self.column_scores is None or not self.columns[own]:
            raise InputError(
                "This test looked at no such column on its own, since its kernels were given. "
                "Leave the kernels out to see which columns matter."
            )
        changes = self.changes and Changes(*(each[own] for each in self.changes))
        scores = ColumnScores(*(each[own] for each in self.column_scores))
        return scores.table(self.columns[own], changes)

    def _lines(self) -> list[str]:
        shown = [repr(name) for name in self.given[:6]] + ["…"] * (len(self.given) > 6)
        lines = [headline(self, self.title)]
        if self.pvalue <= WORTH_DESCRIBING:
            lines.append(evidence_line(self.shares, self.views.__getitem__))
            lines += naming_line("columns", self.by_column()) if self.columns else []
        return [
            *lines,
            *[
                f"given {', '.join(shown)}, by regressions of up to {self.dof:.0f} degrees of "
                "freedom"
            ]
            * bool(shown),
            f"{len(self.null):,} permutations of {self.design}, adjusted; the level is approximate",
        ]
