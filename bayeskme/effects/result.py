"""The results of `bk.mmd` and `bk.hsic`."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from bayeskme.data.options import Seed, check_choice, check_count, check_probability
from bayeskme.data.sample import Name
from bayeskme.effects.columns import (
    column_number,
    columns_read,
    for_testing,
    with_effects,
)
from bayeskme.effects.effect import Effect
from bayeskme.effects.measures import Dependence, Difference, Measure
from bayeskme.effects.pairs import CentredPairs, product_kernel
from bayeskme.effects.sampling import Sampling
from bayeskme.effects.shares import column_shares
from bayeskme.effects.summaries import FEWEST_PAIRS
from bayeskme.effects.unusual_rows import row_labels, top_table, unlikeness
from bayeskme.errors import InputError, warn
from bayeskme.evidence.null import Null
from bayeskme.gram.matrices import TiledGram, bind
from bayeskme.hypothesis.columns import columns_depending, columns_differing
from bayeskme.hypothesis.reading import PairedRows, Samples, require_rows
from bayeskme.hypothesis.result import POINTER
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.choice import read_for
from bayeskme.report import discrepancy_plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class MMDEffect(Effect):
    """The result of `bk.mmd`: how far apart two samples are, θ = ‖μ_X − μ_Y‖², and where.

    Examples
    --------
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 40, 3))
    >>> bk.mmd(X, Y + [0, 0, 3]).largest_column[0]
    2
    """

    kernel: Kernel
    sizes: tuple[int, int]
    # The user's index of Y's rows, or `None` if it is unknown.
    y_labels: np.ndarray | None = field(default=None, kw_only=True)

    measure: ClassVar[str] = "MMD²"
    variable: ClassVar[str] = "mmd_squared"
    axis_label: ClassVar[str] = "size of the difference (MMD²; 0 is none)"
    question: ClassVar[type[Measure]] = Difference

    def by_column(
        self, *, permutations: int = 999, seed: Seed = 0, progress: bool | None = None
    ) -> pd.DataFrame:
        """Which columns differ, and by how much, under the effect's own weights and design.

        Parameters
        ----------
        permutations, seed, progress
            As in `bk.mmd_test`.

        Returns
        -------
        pandas.DataFrame
            A row for each column that the kernel reads, as `MMDTest.by_column` gives, and three
            fields more. `estimate` and `normalized` are the effect of that column alone. `without`
            is the whole effect when it is ignored, which also shows columns that differ only
            jointly with others.

        Examples
        --------
        >>> X, Y = np.random.default_rng(0).normal(size=(2, 40, 3))
        >>> int(bk.mmd(X, Y + [0, 0, 3]).by_column(permutations=99).index[0])
        2
        """
        null = Null.read(permutations, seed, progress, "by_column")
        require_rows((len(self.x), len(self.y)), 2, "by_column")
        measure, gram = self._whole()
        rows, kernels = for_testing(gram)
        samples = Samples(rows, (len(self.x), len(self.y)), self._design_of(len(rows)))
        tested = columns_differing(samples, null, kernels)
        return with_effects(tested, measure, gram, self.unbiased, progress)

    def plot_column(
        self,
        column: Name | None = None,
        ax: "Axes | None" = None,
        *,
        prob: float = 0.9,
        labels: tuple[str, str] = ("X", "Y"),
    ) -> "Axes":
        """Draw each sample's share of rows along one column, and their difference.

        Gaps get a bar of their own. Shares and intervals follow the effect's weights and design.

        Parameters
        ----------
        column : str or int, optional
            By default the one with the largest effect of its own.
        ax : matplotlib Axes, optional
            By default those of a new figure.
        prob : float
            The probability of each difference's interval.
        labels : pair of str
            What to call X and Y in the legend.

        Returns
        -------
        matplotlib Axes

        Examples
        --------
        >>> before, after = pd.DataFrame({"day": list("aabb")}), pd.DataFrame({"day": list("abbb")})
        >>> bk.mmd(before, after).plot_column("day").get_ylabel()
        'share of rows (%)'
        """
        require_rows((len(self.x), len(self.y)), 2, "plot_column")
        if isinstance(labels, str) or len(labels) != 2:
            raise InputError(f"labels is {labels!r}. Pass two names, such as ('before', 'after').")
        measure, gram = self._whole()
        if column is None:
            column, _ = self.largest_column or (gram.rows.names[columns_read(gram)[0]], 0.0)
        shares = column_shares(
            measure, gram.rows, column_number(gram.rows, column), check_probability(prob)
        )
        title = column if isinstance(column, str) else f"column {column}"
        return discrepancy_plots.shares(ax, title, *shares, labels=labels, prob=prob)

    def top_rows(self, k: int = 10, *, rows: Any = None) -> pd.DataFrame:
        """The rows of Y that are least like X.

        A row y scores (μ_Y(y) − μ_X(y))/(μ_Y(y) + μ_X(y)): 1 if only Y has rows near it, and 0 if
        both samples have equally many. Under a kernel that is no measure of nearness, such as a
        polynomial, the score is the numerator alone. Some rows come first even if nothing differs.

        Parameters
        ----------
        k : int
            How many rows to give, at most.
        rows : array or data frame, optional
            The rows to search, in place of Y's. A sketch keeps only some of Y, so pass it again.

        Returns
        -------
        pandas.DataFrame
            The rows under their own index, or else their positions, with the score `unlike_x`.

        Examples
        --------
        >>> X, Y = np.random.default_rng(0).normal(size=(2, 40, 2))
        >>> Y[7] += 9
        >>> bk.mmd(X, Y).top_rows(1).index.tolist()
        [7]
        """
        count, (measure, gram) = check_count(k, "k"), self._whole()
        if rows is not None:
            searched = read_for(rows, "rows", self.kernel, like=gram.rows)
            labels = row_labels(rows, np.arange(len(searched)))
        else:
            searched = gram.rows.take(slice(len(self.x), None))
            labels = np.arange(len(searched)) if self.y_labels is None else self.y_labels
            if self.y_labels is None and (self.approximation_error or len(self.y) < self.sizes[1]):
                warn(
                    f"Only the {len(searched):,} rows that Y's sketch kept are searched, and the "
                    "index is their place among those. Pass rows=Y to search all of them."
                )
        return top_table(searched, labels, unlikeness(gram, measure.sampling, searched), count)

    def _whole(self) -> tuple[Difference, TiledGram]:
        rows, sizes = self.x.followed_by(self.y, "Y"), (len(self.x), len(self.y))
        sampling = Sampling.of(rows, sizes, self.weights, self.design, self._seed)
        return Difference(sampling), bind(self.kernel, rows)

    def _witness_kernel(self) -> Kernel:
        return self.kernel

    def _lines(self) -> list[str]:
        subject = f"between {self.sizes[0]} rows and {self.sizes[1]}"
        return [*self._summary(subject, {"kernel": self.kernel}), POINTER]


@dataclass(frozen=True, eq=False, repr=False)
class HSICEffect(Effect):
    """The result of `bk.hsic`: how strongly two variables depend on each other, θ = ‖C_YX‖².

    Its witness takes rows of X's columns followed by Y's. `largest_column` is among X's columns,
    or among Y's if X has only one.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(60, 3))
    >>> bk.hsic(X, X[:, 1] ** 2).largest_column[0]
    1
    """

    kernel_x: Kernel
    kernel_y: Kernel

    measure: ClassVar[str] = "HSIC"
    variable: ClassVar[str] = "hsic"
    axis_label: ClassVar[str] = "strength of the dependence (HSIC; 0 is none)"
    question: ClassVar[type[Measure]] = Dependence

    @property
    def kernel(self) -> tuple[Kernel, Kernel]:
        """The pair of `kernel_x` and `kernel_y`."""
        return self.kernel_x, self.kernel_y

    def by_column(
        self,
        *,
        of: str = "X",
        permutations: int = 999,
        seed: Seed = 0,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """Which columns of one variable depend on the other, under the effect's own design.

        Parameters
        ----------
        of : {"X", "Y"}
            Whose columns to look at.
        permutations, seed, progress
            As in `bk.hsic_test`.

        Returns
        -------
        pandas.DataFrame
            As for `bk.mmd`: a row for each column, with the clearest dependence first.

        Examples
        --------
        >>> X = np.random.default_rng(0).normal(size=(60, 3))
        >>> int(bk.hsic(X, X[:, 1] ** 2).by_column(permutations=99).index[0])
        1
        """
        null = Null.read(permutations, seed, progress, "by_column")
        require_rows([len(self.x)], FEWEST_PAIRS, "by_column")
        measure, gram = self._asked_of(check_choice(of, "of", ("X", "Y")))
        (own, kernels), (other, others) = for_testing(gram), for_testing(measure.other)
        tested = columns_depending(
            PairedRows(own, other, self._design_of(len(own))), null, kernels, others
        )
        return with_effects(tested, measure, gram, self.unbiased, progress)

    def _asked_of(self, side: str) -> tuple[Dependence, TiledGram]:
        sampling = Sampling.of(
            self.atoms.rows, (len(self.x),), self.weights, self.design, self._seed
        )
        if isinstance(self.atoms, CentredPairs) and self.atoms.centring is not None:
            sampling = sampling._replace(stratum=self.atoms.centring.stratum)
        x, y = bind(self.kernel_x, self.x), bind(self.kernel_y, self.y)
        return (Dependence(sampling, y), x) if side == "X" else (Dependence(sampling, x), y)

    def _whole(self) -> tuple[Dependence, TiledGram]:
        return self._asked_of("X" if len(self.x.columns) > 1 else "Y")

    def _witness_kernel(self) -> Kernel:
        return product_kernel(self.kernel_x, self.kernel_y, self.x, self.y, self.atoms.rows)

    def _lines(self) -> list[str]:
        kernels = {"kernel_x": self.kernel_x, "kernel_y": self.kernel_y}
        return self._summary(f"of {len(self.x)} pairs of rows", kernels)
