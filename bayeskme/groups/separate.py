"""Any estimator, applied to each group on its own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy.sparse

from bayeskme.data.record import Record
from bayeskme.embedding.embedding import Embedding
from bayeskme.embedding.estimate import as_estimate
from bayeskme.embedding.problem import Problem
from bayeskme.errors import InputError
from bayeskme.estimators.base import EstimatorBase
from bayeskme.gram.matrices import same_kernel
from bayeskme.groups.batch import Batch
from bayeskme.groups.stack import Stack
from bayeskme.kernels.base import Kernel
from bayeskme.mixed.means import Means, Quantity, mean_table, one_sided, read_quantity
from bayeskme.mixed.stand_ins import withholding
from bayeskme.report.progress import progress_bar


@dataclass(frozen=True, eq=False, repr=False)
class Separate(Record):
    """`members` has an estimate for each group of `batch`.

    `estimator` is `None` after loading, if it was code that a file cannot hold.
    """

    kernel: Kernel
    batch: Batch
    members: tuple[Embedding, ...]
    estimator: EstimatorBase | None
    method: str
    seed: int

    @classmethod
    def fit(
        cls,
        kernel: Kernel,
        batch: Batch,
        estimator: EstimatorBase,
        seed: int,
        progress: bool | None,
    ) -> "Separate":
        members = []
        with progress_bar(len(batch), "Fitting groups", progress) as bar:
            for group in range(len(batch)):
                members.append(_estimate(estimator, kernel, batch.take([group]), seed))
                bar.update()
        return cls(kernel, batch, tuple(members), estimator, estimator.name, seed)

    def embed(self, batch: Batch) -> Embedding:
        """The estimate of the one group in `batch`."""
        if self.estimator is None:
            raise InputError(
                f"rows cannot be embedded: the file could not hold the estimator {self.method}. "
                "Call bk.embed(rows, kernel=groups.kernel, estimator=...) with it instead."
            )
        return _estimate(self.estimator, self.kernel, batch, self.seed)

    def stack(self, batch: Batch | None = None) -> Stack:
        """The estimates of the fitted groups, or of new ones."""
        if batch is None:
            return Stack.of(self.kernel, self.batch.rows, self.members)
        members = [self.embed(batch.take([group])) for group in range(len(batch))]
        return Stack.of(self.kernel, batch.rows, members)

    def expect(self, f: Quantity, prob: float) -> pd.DataFrame:
        """Plain means. One row shows no variance, so it gets that of all the groups."""
        found, shares = read_quantity(f, self.batch.rows), self.batch.averaging.T.tocsr()
        known = np.ones(len(found.values)) if found.known is None else found.known[:, 0]
        weights, values = scipy.sparse.csr_array(shares * known), found.values
        total = weights.sum(axis=1)[:, None] + 1e-150
        sizes = total**2 / ((weights**2).sum(axis=1)[:, None] + 1e-300)
        mean = np.where(total > 1e-149, weights @ values / total, values.mean())
        squares = sizes * (weights @ (values - mean[self.batch.group]) ** 2) / total
        spare, has_variance = sizes - 1, sizes >= 2
        pooled = squares.sum() / spare.sum() if has_variance.any() else np.var(mean)
        variance = np.where(has_variance, squares / np.maximum(spare, 1), pooled) / sizes
        dof = np.where(has_variance, spare, max(spare.sum(), 1))
        if found.is_rate[0]:
            smoothed = (sizes * mean + 0.5) / (sizes + 1)
            variance = smoothed * (1 - smoothed) / (sizes + 1)
        low, high = found.possible_range()
        only = one_sided(values, known[:, None], shares, low)
        means = Means(mean, variance, dof, low, high, found.is_rate, sizes, only)
        return mean_table(means, found, shares, prob, self.seed)

    def in_words(self) -> list[str]:
        return [f"Each group was estimated alone, by {self.method}."]

    def storable(self) -> "Separate":
        """Without the estimator, if that is code or holds what a file cannot."""
        return (
            self if self.estimator is None else replace(self, estimator=self.estimator.storable())
        )


def check_sizes(
    estimator: EstimatorBase | None, sizes: Iterable[int], names: Sequence[str]
) -> None:
    """`names` are for the message, such as "data: group 'a'"."""
    for name, size in zip(names, sizes, strict=True):
        if estimator is not None and size < estimator.fewest_rows:
            raise InputError(
                f"{name} has {size} row(s), but {estimator.name} on one group alone needs at least "
                f"{estimator.fewest_rows}. Use estimator='empirical', or the default "
                "'empirical_bayes' on several groups, which then borrow from each other."
            )


def _estimate(estimator: EstimatorBase, kernel: Kernel, group: Batch, seed: int) -> Embedding:
    # The table's columns know every group's labels, which one group's file must not hold.
    group = replace(group, rows=withholding(group.rows, {}))
    result = estimator.solve(Problem(group.rows, kernel, np.array(group.shares), seed))
    if not same_kernel(result.kernel, kernel, group.rows):
        raise InputError(
            f"estimator {estimator.name}'s fit returned an embedding under {result.kernel!r}. It "
            f"must use the kernel that it is given, {kernel!r}."
        )
    if group.positions is None:
        return as_estimate(result)
    return as_estimate(result, group.rows, group.positions)
