"""Reading a table and its replicates, from a simulator or a posterior predictive."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeskme.data.reading import read
from bayeskme.data.sample import Missing, Sample
from bayeskme.data.tables import as_frame, as_pandas, count_rows
from bayeskme.data.ties import merge_ties
from bayeskme.errors import InputError, collect_warnings, warn
from bayeskme.goodness.draws import Sites, arviz_group
from bayeskme.report.convergence import scalar_draws

_FEWEST, _ENOUGH = 19, 199
_MOST_ROWS = 500_000  # of all replicates together, once there are enough


def count_for(rows: int, most: int) -> int:
    """How many replicates of a table are used, of at `most` so many."""
    return min(most, max(_ENOUGH, _MOST_ROWS // rows))


def read_replicates(
    X: Any, replicates: Any, most: int, missing: Missing
) -> tuple[Sample, np.ndarray]:
    """The rows of X and then of each replicate that is used, and the number in each."""
    if (observed := arviz_group(X, "observed_data", "X")) is not None:
        X = _as_table(observed)
    if (predicted := arviz_group(replicates, "posterior_predictive", "replicates")) is not None:
        replicates = {name: own.reshape(-1, *own.shape[2:]) for name, own in predicted.items()}
    rows = read(X, "X", missing=missing)
    if isinstance(replicates, Mapping):
        stacked, count = _from_variables(X, rows, replicates, most)
        tables, sizes = {"replicates": stacked}, [len(rows)] * count
    else:
        tables, sizes = _listed(replicates, len(rows), most), []
    parts, like = [], rows
    with collect_warnings() as messages:
        for argument, table in tables.items():
            parts.append(read(table, argument, like=like, missing=missing))
            # A label that only this table has, or a gap, widens the columns for all.
            like = like if parts[-1].columns is like.columns else parts[-1]
    for message in messages[:1]:
        warn(message)
    values = np.vstack([like.align(part, "replicates").values for part in (rows, *parts)])
    return merge_ties(like.with_values(values)), _checked([len(rows), *(sizes or map(len, parts))])


def _checked(lengths: list[int]) -> np.ndarray:
    sizes = np.array(lengths)
    if not sizes[1:].min() / 2 <= sizes[0] <= 2 * sizes[1:].max():
        raise InputError(
            f"X has {sizes[0]:,} rows, but the replicates have {sizes[1:].min():,} to "
            f"{sizes[1:].max():,}, so their noise is not X's. Simulate tables of X's size, with "
            "the replicates on the first axis."
        )
    return sizes


def _picks(count: int, rows: int, most: int) -> list[int]:
    """Evenly spread, since neighbouring draws of a chain are alike."""
    if count < _FEWEST:
        raise InputError(
            f"replicates has {count} table(s), and it takes {_FEWEST} for a p-value to reach 0.05. "
            "Pass a few hundred. To pool their rows as independent, use bk.mmd_test."
        )
    return np.linspace(0, count - 1, count_for(rows, min(most, count))).round().astype(int).tolist()


def _listed(replicates: Any, rows: int, most: int) -> dict[str, Any]:
    """The tables that are used, under their names for messages."""
    if as_frame(replicates, "replicates") is None and isinstance(replicates, Iterable):
        if not hasattr(replicates, "__getitem__"):
            replicates = list(itertools.islice(replicates, most))
        if not len(replicates) or count_rows(replicates[0]):
            return {f"replicates[{k}]": replicates[k] for k in _picks(len(replicates), rows, most)}
    raise InputError(
        f"replicates is a {type(replicates).__name__} that holds no tables. Pass a list of tables "
        "like X. To compare X with one table of independent rows, use bk.mmd_test."
    )


def _as_table(variables: Sites) -> pd.DataFrame:
    """From variables of (rows, ...)."""
    lengths = {name: own.shape[:1] for name, own in variables.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(
            f"The variables have other numbers of rows, {lengths}. Test those of one length at a "
            "time, as a table X."
        )
    columns = scalar_draws({name: own[None] for name, own in variables.items()})
    return pd.DataFrame({name: own[0] for name, own in columns})


def _from_variables(
    X: Any, rows: Sample, variables: Mapping[Any, Any], most: int
) -> tuple[Any, int]:
    """The replicates in one table, and their number, from variables of (replicates, rows, ...).

    X's other columns stay as they are.
    """
    arrays = {str(name): np.asarray(own) for name, own in variables.items()}
    used = {name: own for name, own in arrays.items() if own.shape[1:2] == (len(rows),)}
    if rows.layout == "frame":
        names = {str(name).split("[")[0] for name in rows.names}
        used = {name: own for name, own in used.items() if name in names}
    if not used or (rows.layout != "frame" and len(used) > 1):
        shapes = {name: own.shape for name, own in arrays.items()}
        raise InputError(
            f"replicates has the variables {shapes}, which do not say what stands for X's "
            f"{len(rows)} rows of {rows.names}. Name X's columns as the variables, or pass one."
        )
    picks = _picks(min(map(len, used.values())), len(rows), most)
    used = {name: own[picks].reshape(-1, *own.shape[2:]) for name, own in used.items()}
    if rows.layout != "frame":
        return next(iter(used.values())), len(picks)
    table = as_pandas(X, "X").iloc[np.tile(np.arange(len(rows)), len(picks))].reset_index(drop=True)
    for name, values in _as_table(used).items():
        # NumPyro draws a flag as zeros and ones.
        is_flag = name in table and table[name].dtype == bool and values.isin([0, 1]).all()
        table[name] = values.astype(bool) if is_flag else values
    return table, len(picks)
