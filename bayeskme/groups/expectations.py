"""From a user's function of the rows to a table of each group's mean and rank."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayeskme.data.sample import Name, Sample, as_name
from bayeskme.embedding.expectation import function_values
from bayeskme.errors import InputError
from bayeskme.groups.batch import Batch
from bayeskme.groups.means import Means, group_means

Quantity = Callable[[Any], Any] | Name | None


def read_quantity(f: Quantity, rows: Sample) -> np.ndarray:
    """f at each row. It is NaN only where a gap in the row leaves it undefined."""
    if not callable(f):
        return rows.values[:, _position_of(f, rows)]
    values = function_values(f, rows)[0]
    if values.shape[1] != 1:
        raise InputError(
            f"f returned {values.shape[1]} numbers for each row, but groups are ranked by one. "
            "Call expect once for each."
        )
    is_undefined = np.isnan(values[:, 0]) & ~rows.gaps.any(axis=1)
    if faulty := int(np.sum(np.isinf(values[:, 0]) | is_undefined)):
        raise InputError(
            f"f returned NaN or infinite values at {faulty} row(s) of the data. It must be defined "
            "at every row: clip its input, or drop those rows."
        )
    return values[:, 0]


def _position_of(name: Any, rows: Sample) -> int:
    is_only_column = name is None and len(rows.columns) == 1
    is_name = np.isscalar(name) or isinstance(name, tuple)
    if not (is_only_column or (is_name and as_name(name) in rows.names)):
        shown = repr(name) if name is None or is_name else f"a {type(name).__name__}"
        raise InputError(
            f"f is {shown}. Pass a function that gives a number for each row, or one of the "
            f"columns {rows.names}."
        )
    position = 0 if is_only_column else rows.names.index(as_name(name))
    column = rows.columns[position]
    if column.kind not in ("number", "boolean"):
        raise InputError(
            f"f names {column.name!r}, which holds {column.kind} values. Pass a function that "
            f"turns them into numbers, such as lambda rows: rows[{column.name!r}] == value."
        )
    return position


def quantity_in_words(f: Quantity) -> str:
    name = getattr(f, "__name__", "f") if callable(f) else f
    return f"mean of {'f' if name == '<lambda>' else name}"


def overall_mean(batch: Batch, values: np.ndarray) -> float:
    is_known = ~np.isnan(values)
    return float(np.average(values[is_known], weights=batch.pooled_shares[is_known]))


def expectation_table(
    batch: Batch, values: np.ndarray, features: np.ndarray | None, prob: float, seed: int
) -> pd.DataFrame:
    """Without `features`, (rows, r), the groups borrow nothing."""
    is_known = ~np.isnan(values)
    if not is_known.any():
        raise InputError("f is missing in every row, so it has no mean. Choose another column.")
    counts = np.bincount(batch.group[is_known], minlength=len(batch))
    weights = None if batch.weights is None else batch.weights[is_known]
    known = Batch(batch.rows.take(is_known), counts[counts > 0], weights)
    means = group_means(known, values[is_known], None if features is None else features[is_known])
    means = _with_unseen_groups(means, counts > 0)

    lower, upper = means.interval(prob)
    rank = pd.Series(means.mean).rank(method="min").to_numpy(int)
    rank_lower, rank_upper = means.rank_interval(prob, seed)
    table = {"estimate": means.mean, "lower": lower, "upper": upper, "plain": means.plain}
    table |= {"rows": counts, "rank": rank}
    table |= {
        "rank_lower": np.minimum(rank_lower, rank),
        "rank_upper": np.maximum(rank_upper, rank),
    }
    return pd.DataFrame(table)


def _with_unseen_groups(means: Means, is_seen: np.ndarray) -> Means:
    """A group whose every value is missing is like any one of the others."""

    def filled(values: np.ndarray, filling: float) -> np.ndarray:
        result = np.full(len(is_seen), filling)
        result[is_seen] = values
        return result

    return means._replace(
        mean=filled(means.mean, means.mean.mean()),
        variance=filled(means.variance, means.mean.var() + means.variance.mean()),
        dof=filled(means.dof, max(len(means.mean) - 1.0, 1.0)),
        plain=filled(means.plain, np.nan),
    )
