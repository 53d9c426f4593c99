"""The results of the permutation tests."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import pandas as pd

from bayeskme.data.options import check_choice
from bayeskme.data.sample import Missing
from bayeskme.evidence.columns import ColumnScores
from bayeskme.hypothesis.columns import columns_depending, columns_differing
from bayeskme.hypothesis.outcome import PermutationTest, naming_line
from bayeskme.hypothesis.reading import PairedRows
from bayeskme.kernels.base import Kernel

POINTER = "bk.contrast gives the differences in the data's units, and says if they are small."


@dataclass(frozen=True, eq=False, repr=False)
class MMDTest(PermutationTest):
    """The result of `bk.mmd_test`.

    Attributes
    ----------
    sizes : tuple of int
        The number of rows in each sample.

    Examples
    --------
    >>> test = bk.mmd_test([0, 1, 2, 3], [10, 11, 12, 13])
    >>> round(test.pvalue, 3), test.exact, test.sizes
    (0.029, True, (4, 4))
    """

    given_kernels: tuple[Kernel, ...]
    sizes: tuple[int, ...]

    measure: ClassVar[str] = "MMD²"
    effect: ClassVar[str] = "a difference"

    @cached_property
    def kernels(self) -> tuple[Kernel, ...]:
        """Every kernel that was tested, in the order of `table`."""
        return self.given_kernels or tuple(map(self.views.kernel, range(len(self.views))))

    @property
    def kernel(self) -> Kernel:
        """The kernel that saw most. If it was one of several, it overstates these rows' effect."""
        return self.kernels[self._best] if self.views is None else self.views.kernel(self._best)

    @property
    def missing(self) -> Missing:
        """Whether gaps were refused, or kept as values of their own."""
        return (self.views or self.kernel).missing

    def by_column(self, *, progress: bool | None = None) -> pd.DataFrame:
        """Which columns differ on their own, under the test's design, weights and permutations.

        Each column is judged by the Bayes factor of a kernel on its normal scores or categories,
        and of its gaps. A change in how columns go together shows in `table`, and not here.

        Parameters
        ----------
        progress : bool, optional
            Whether to show a bar. The default test has done the work already.

        Returns
        -------
        pandas.DataFrame
            A row for each column, strongest first: its `evidence`, a log Bayes factor, and its
            `share` of the columns'; its `pvalue` alone, and its step-down `adjusted_pvalue`, which
            allows for trying them all; the `cause`, which is its "values", its "gaps" or "both";
            the `change` from X to Y in words, or "none" above an adjusted p-value of 0.1; and that
            change's `size`, in standard deviations of a row.

        Examples
        --------
        >>> X = pd.DataFrame({"age": range(20), "site": ["a", "b"] * 10})
        >>> Y = X.assign(age=X["age"] + 30)
        >>> bk.mmd_test(X, Y).by_column()["adjusted_pvalue"].to_dict()
        {'age': 0.001, 'site': 1.0}
        """
        if self.views is None:
            return columns_differing(self.rows, self._own_null(progress))
        scores = ColumnScores.of(self.views, self.scores, self.weights)
        return scores.table(self.views.margins.names, next(iter(self.changes), None))

    @property
    def _title(self) -> str:
        return f"MMD test of {self.sizes[0]} rows against {self.sizes[1]}"

    def _lines(self) -> list[str]:
        lead = "columns that differ on their own"
        columns = naming_line(lead, self.by_column()) if self._has_evidence else []
        lines = self._summary(self._title, columns, {"kernel": self.kernel})
        return lines + [POINTER] * (len(self.sizes) == 2)


@dataclass(frozen=True, eq=False, repr=False)
class KSampleTest(MMDTest):
    """The result of `bk.k_sample_test`. It has all that an `MMDTest` has.

    Attributes
    ----------
    labels : tuple
        The samples' labels, in the order of `sizes`.

    Examples
    --------
    >>> test = bk.k_sample_test([1, 2, 5, 6, 8, 9, 10], list("aabbccc"))
    >>> test.labels, test.sizes
    (('a', 'b', 'c'), (2, 2, 3))
    """

    labels: tuple[Any, ...]

    @property
    def _title(self) -> str:
        return f"MMD test of {sum(self.sizes)} rows in {len(self.sizes)} samples"


@dataclass(frozen=True, eq=False, repr=False)
class HSICTest(PermutationTest):
    """The result of `bk.hsic_test`.

    Attributes
    ----------
    size : int
        The number of pairs of rows.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 30)
    >>> test = bk.hsic_test(x, x**2)
    >>> test.pvalue, test.size
    (0.001, 30)
    """

    given_x: tuple[Kernel, ...]
    given_y: tuple[Kernel, ...]
    size: int

    measure: ClassVar[str] = "HSIC"
    effect: ClassVar[str] = "dependence"

    @cached_property
    def kernels_x(self) -> tuple[Kernel, ...]:
        """The kernels on X."""
        return self.given_x or tuple(map(self.views.x.kernel, range(len(self.views.x))))

    @cached_property
    def kernels_y(self) -> tuple[Kernel, ...]:
        """The kernels on Y."""
        return self.given_y or tuple(map(self.views.y.kernel, range(len(self.views.y))))

    @property
    def kernels(self) -> tuple[tuple[Kernel, Kernel], ...]:
        """Every pair (kernel_x, kernel_y) that was tested, in the order of `table`."""
        if self.views is None:
            return tuple(itertools.product(self.kernels_x, self.kernels_y))
        return tuple((self.kernels_x[a], self.kernels_y[b]) for a, b in self.views.tested)

    @property
    def kernel(self) -> tuple[Kernel, Kernel]:
        """The pair that saw most. If it was one of several, it overstates these rows' effect."""
        return self.kernels[self._best] if self.views is None else self.views.kernel(self._best)

    @property
    def kernel_x(self) -> Kernel:
        """The first of `kernel`."""
        return self.kernel[0]

    @property
    def kernel_y(self) -> Kernel:
        """The second of `kernel`."""
        return self.kernel[1]

    @property
    def missing(self) -> Missing:
        """Whether gaps were refused, or kept as values of their own."""
        return "keep" if any(kernel.missing == "keep" for kernel in self.kernel) else "raise"

    def by_column(self, *, of: str = "X", progress: bool | None = None) -> pd.DataFrame:
        """Which columns of one variable depend on the other, under the test's own design.

        Each column is judged on its own, by the mean Bayes factor of a kernel on its normal scores,
        categories or gaps with each of the other variable's kernels.

        Parameters
        ----------
        of : {"X", "Y"}
            The variable whose columns are listed.
        progress : bool, optional
            Whether to show a bar. The default test has done the work already.

        Returns
        -------
        pandas.DataFrame
            A row for each column, strongest first, as `MMDTest.by_column` gives. The `change` is
            the column's as the other variable's column that it goes with most rises.

        Examples
        --------
        >>> X = pd.DataFrame({"site": ["a", "b"] * 15, "dose": np.linspace(-1, 1, 30)})
        >>> bk.hsic_test(X, X["dose"] ** 2).by_column().index.tolist()
        ['dose', 'site']
        """
        side = ("X", "Y").index(check_choice(of, "of", ("X", "Y")))
        if self.views is None:
            null, rows = self._own_null(progress), self.rows
            return columns_depending(
                PairedRows(rows.y, rows.x, rows.design) if side else rows, null
            )
        views = (self.views.x, self.views.y)[side]
        scores = ColumnScores.of(views, self.scores, self.weights, self.views.tested[:, side])
        return scores.table(views.margins.names, self.changes[side] if self.changes else None)

    def _lines(self) -> list[str]:
        columns = []
        for own, other in ("XY", "YX") if self._has_evidence else ():
            columns += naming_line(f"columns of {own} that go with {other}", self.by_column(of=own))
        kernels = dict(zip(("kernel_x", "kernel_y"), self.kernel, strict=True))
        return self._summary(f"HSIC test of {self.size} pairs of rows", columns, kernels)
