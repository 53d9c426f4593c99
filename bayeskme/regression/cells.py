"""The cells that a user asks about: reading them, and finding their own rows and predictions."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse

from bayeskme.data.reading import Hints, read
from bayeskme.data.sample import Name, Sample, as_name
from bayeskme.data.tables import as_frame, as_pandas
from bayeskme.errors import InputError
from bayeskme.evidence.design import chunks, members_of, numbered
from bayeskme.mixed.cells import tails_shown
from bayeskme.mixed.means import Answerer
from bayeskme.mixed.model import Cells, MixedModel
from bayeskme.mixed.stand_ins import private_labels
from bayeskme.regression.predictors import Grouping, in_order
from bayeskme.regression.table import Rows, decoded
from bayeskme.regression.terms import FIXED, Terms

_MOST_VALUES, _MOST_CELLS = 50, 100_000


class Wanted(NamedTuple):
    """Distinct cells: their predictors' `values`, (C, predictors), of which some `are_given`."""

    values: np.ndarray
    are_given: np.ndarray
    index: pd.Index

    @classmethod
    def read(cls, terms: Terms, cells: Any, argument: str) -> "Wanted":
        """From a table with a row for each cell, or a dict of one cell."""
        if isinstance(cells, pd.Series):
            cells = cells.to_dict()
        if isinstance(cells, Mapping) and not any(
            isinstance(x, list | np.ndarray | pd.Series | range) for x in cells.values()
        ):
            cells = pd.DataFrame({name: [value] for name, value in cells.items()}, index=[0])
        if as_frame(cells, argument) is None:
            raise InputError(
                f"{argument} is a {type(cells).__name__}. Pass a dict such as {{'drug': 'a'}}."
            )
        cells = as_pandas(cells, argument)
        columns = _positions(terms, list(cells.columns), argument)
        values = np.full((len(cells), len(terms.like.columns)), np.nan)
        for name, j in zip(cells.columns, columns, strict=True):
            own = Sample(np.empty((0, 1)), terms.like.columns[j : j + 1], "frame")
            try:
                values[:, j] = read(
                    cells[[name]], argument, like=own, hints=Hints(verbatim=lambda *_: True)
                ).values[:, 0]
            except InputError:
                # A new level of a random term needs no label of the same type.
                if any(basis.column == j for basis in terms.bases):
                    raise
                known = pd.to_numeric(cells[name], errors="coerce").to_numpy(float)
                values[:, j] = np.where(
                    np.isnan(known), np.pi * 1e18 * (1 + pd.factorize(cells[name])[0]), known
                )
            if np.isnan(values[:, j]).any():
                raise InputError(
                    f"{argument} has a gap in {name!r}. Leave that column out to average over it."
                )
        if cells.duplicated().any():
            raise InputError(
                f"{argument} has the same cell twice, in row {np.argmax(cells.duplicated())}. "
                "Drop one."
            )
        return cls(
            values,
            np.isin(np.arange(values.shape[1]), columns),
            _index([pd.Index(cells[name]) for name in cells]),
        )

    @classmethod
    def by(cls, terms: Terms, rows: Rows, by: Any) -> "Wanted":
        """Every combination of some columns' levels. A random term's are those it has seen."""
        if isinstance(by, Mapping) or as_frame(by, "by") is not None:
            return cls.read(terms, by, "by")
        names = (
            [] if by is None else list(dict.fromkeys(by)) if isinstance(by, list | tuple) else [by]
        )
        columns = _positions(terms, names, "by")
        fixed = {
            terms.bases[each].column
            for term in terms.each
            if term.grouping == FIXED
            for each in term.bases
        }
        random = [j for j in columns if j not in fixed and j in terms.cells.columns]
        seen = (
            terms.cells.values
            if set(columns) <= set(terms.cells.columns)
            else rows.predictors.values
        )
        level = numbered(np.zeros(len(seen)), *seen.T[random])
        tied = [j for j in columns if random and numbered(level, seen[:, j]).max() == level.max()]
        parts = [np.unique(seen[:, tied], axis=0) if tied else np.empty((1, 0))]
        for j in (free := [j for j in columns if j not in tied]):
            parts.append(
                np.unique((terms.cells.values if j in terms.cells.columns else seen)[:, j])[:, None]
            )
            if j not in terms.cells.columns and len(parts[-1]) > _MOST_VALUES:
                name = terms.like.names[j]
                raise InputError(
                    f"by has {name!r}, a number with many values. Pass the cells that you want, "
                    f"as in by={{{name!r}: [1, 2, 3]}}."
                )
        if (count := np.prod([len(part) for part in parts], dtype=float)) > _MOST_CELLS:
            raise InputError(
                f"by makes {count:,.0f} cells, and the limit is {_MOST_CELLS:,}. Pass fewer "
                "columns, or a table of cells."
            )
        values = np.full((int(count), len(terms.like.columns)), np.nan)
        values[:, tied + free] = [np.concatenate(each) for each in itertools.product(*parts)]
        places = [
            pd.Index(in_order(terms.like, j, np.unique(values[:, j]))).get_indexer(values[:, j])
            for j in columns
        ]
        values = values[np.lexsort([np.zeros(len(values)), *places[::-1]])]
        index = _index([decoded(terms.like, j, values[:, j]) for j in columns])
        return cls(values, np.isin(np.arange(values.shape[1]), columns), index)


def _index(levels: list[pd.Index]) -> pd.Index:
    return (
        pd.MultiIndex.from_arrays(levels)
        if len(levels) > 1
        else next(iter(levels), pd.Index(["all"]))
    )


def _positions(terms: Terms, names: list[Any], argument: str) -> list[int]:
    known: list[Name] = terms.like.names
    for name in names:
        if as_name(name) not in known:
            raise InputError(
                f"{argument} has {name!r}, but the formula's right side has only {known}."
            )
    return [known.index(as_name(name)) for name in names]


def answerer_of(
    model: MixedModel, terms: Terms, rows: Rows, wanted: Wanted
) -> tuple[Answerer, np.ndarray]:
    """The cells' predictions and own rows, and the numbers of those rows."""
    cells = terms.completed(wanted.values, wanted.are_given)
    _check_named(terms, cells, wanted.are_given)
    kinds = members_of(numbered(*np.isnan(cells).T))
    asked, back = [terms.asked(cells[own]) for own in kinds], np.argsort(np.concatenate(kinds))
    design = scipy.sparse.vstack([each.design for each in asked], format="csr")[back]
    fresh, level = (np.concatenate([each[part] for each in asked])[back] for part in (1, 2))
    found: Cells = model.predict(design, fresh, level)

    # A subsample of a table that is not in memory is nobody's own rows.
    cell = Grouping(np.flatnonzero(wanted.are_given), wanted.values).level(rows.predictors.values)
    own = np.flatnonzero((cell >= 0) & (rows.positions is not None))
    rows, cell = rows.take(own), cell[own]
    shares, kept = rows.weights / np.bincount(cell, rows.weights)[cell], terms.weights(rows)
    for some in chunks(len(own), len(model.tail_factor.border)):
        of_rows = terms.raw(rows.predictors.values[some]) @ terms.coding
        kept[some] *= model.tail_factor.forms(of_rows, design[cell[some]])
    squares = np.bincount(cell, shares**2, len(cells))
    shown = tails_shown(model.frame, rows.outcomes, cell, 1 / np.where(squares > 0, squares, 1))
    kept += np.maximum(found.unlike, shown)[cell] * (shares - kept)
    found = found._replace(tail=found.tail + shown * np.maximum(squares - found.tail, 0))
    # Without a level of its own, a cell follows its formula and not its rows.
    are_whole = bool(np.isfinite(cells).all() and terms.finest is not None)
    plain, of_tail = (
        scipy.sparse.csr_array((each, (cell, np.arange(len(own)))), (len(cells), len(own)))
        for each in (shares, kept)
    )
    return Answerer(
        model.frame,
        model.turn,
        model.noise,
        found,
        rows.outcomes,
        plain,
        of_tail,
        model.rows,
        are_whole,
    ), own


def _check_named(terms: Terms, cells: np.ndarray, are_given: np.ndarray) -> None:
    """A label that recurs in each litter names no animal by itself."""
    used = {basis.column for basis in terms.bases}
    for grouping in terms.groupings:
        if are_given[grouping.columns].all() or not np.isnan(cells[:, grouping.columns]).any():
            used |= set(grouping.columns.tolist())
    for j in set(np.flatnonzero(are_given).tolist()) - used:
        term = next(
            each
            for each in terms.each
            if each.grouping != FIXED and j in terms.groupings[each.grouping].columns
        )
        lacking = [
            terms.like.names[k] for k in terms.groupings[term.grouping].columns if not are_given[k]
        ]
        raise InputError(
            f"The term {term.name!r} needs {lacking} too: {terms.like.names[j]!r} alone names "
            "none of its levels. Give each a level, seen or new."
        )


def hidden_from(terms: Terms, rows: Rows, cell: np.ndarray) -> dict[int, np.ndarray]:
    """The outcomes' labels that only a few other levels hold, of a random term or given factor."""
    values = rows.predictors.values
    hidden: dict[int, np.ndarray] = {}
    factors = [[j] for j in terms.cells.columns if not np.isnan(cell[j])]
    for columns in [each.columns for each in terms.groupings] + factors:
        is_own = (values[:, columns] == cell[columns]).all(axis=1)
        for j, codes in private_labels(rows.outcomes, numbered(*values.T[columns])).items():
            hidden[j] = np.union1d(
                hidden.get(j, ()), np.setdiff1d(codes, rows.outcomes.values[is_own, j])
            )
    return hidden
