"""`by_column` for results that keep their rows: the default test of single columns."""

import pandas as pd

from bayeskme.evidence.columns import ColumnScores
from bayeskme.evidence.null import Null
from bayeskme.hypothesis import conditional, dependence, differences
from bayeskme.hypothesis.reading import PairedRows, Samples
from bayeskme.kernels.base import Kernel

Kernels = tuple[Kernel, ...]


def columns_differing(samples: Samples, null: Null, kernels: Kernels = ()) -> pd.DataFrame:
    """`kernels` are for rows that ranks say nothing of, such as objects."""
    samples = samples.for_testing()
    if samples.design.given is not None:
        return conditional.of_samples(samples, (), None, null).by_column()
    views, found = differences.differences_by_column(samples, null, kernels)
    return ColumnScores.of(views, found.scores, found.weights).table(
        views.margins.names, found.changes[0]
    )


def columns_depending(
    pairs: PairedRows, null: Null, own: Kernels = (), other: Kernels = ()
) -> pd.DataFrame:
    """Of `pairs.x`. Each side's kernels are as in `columns_differing`."""
    pairs = pairs.for_testing()
    if pairs.design.given is not None:
        table = conditional.of_pairs(pairs, (), other, None, null).by_column(of="X")
        return table.rename(index={f"X[{name!r}]": name for name in pairs.x.names})
    x = dependence.Side.of(pairs.x, "X", None, null.seed, own)
    y = dependence.Side.of(
        pairs.y, "Y", None, null.seed, other or (None if len(pairs.y.columns) > 1 else ())
    )
    views, found = dependence.in_memory(pairs, x, y, null)
    scores = ColumnScores.of(x.views, found.scores, found.weights, views.tested[:, 0])
    return scores.table(pairs.x.names, found.changes[0])
