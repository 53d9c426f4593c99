"""What a table of differences has a row for: each number, each category, and each column's gaps."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayeskme.compute.limits import check_features
from bayeskme.data.sample import Name, Sample
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.expectation import AtomMeans, plain_atom_means, row_quantities

DAY = 86_400.0  # seconds


def units_of(rows: Sample) -> np.ndarray:
    """What each column's values are divided by: dates and durations are counted in days."""
    return np.array([DAY if each.kind in ("date", "duration") else 1.0 for each in rows.columns])


class Quantities(NamedTuple):
    """Their `names`, and the number of the `column` that each is about."""

    names: tuple[Name, ...]
    column: np.ndarray

    @classmethod
    def of(cls, rows: Sample, argument: str) -> tuple["Quantities", AtomMeans]:
        """With their values at the rows."""
        listed, gaps = row_quantities(rows), rows.gaps
        check_features(len(rows), len(listed), argument)
        names, column = [name for name, _, _ in listed], [j for _, j, _ in listed]
        means = plain_atom_means(Atoms.of(rows.with_values(rows.values / units_of(rows))), None)
        gappy = [j for j, each in enumerate(rows.columns) if each.is_numeric and gaps[:, j].any()]
        if gappy and means.known is not None:
            names += [f"{rows.names[j]}=(missing)" for j in gappy]
            known = np.pad(means.known, ((0, 0), (0, len(gappy))), constant_values=1)
            means = means._replace(values=np.hstack([means.values, gaps[:, gappy]]), known=known)
        return cls(tuple(names), np.array(column + gappy)), means

    @property
    def index(self) -> pd.Index:
        return pd.Index(list(self.names), name="column", tupleize_cols=False)


class Balance(NamedTuple):
    """Each quantity's difference `before` and `after`, in pooled standard deviations of a row."""

    quantities: Quantities
    before: np.ndarray
    after: np.ndarray

    @classmethod
    def of(cls, rows: Sample, before: np.ndarray, after: np.ndarray, argument: str) -> "Balance":
        """From two pairs of weights on the rows, (2, N)."""
        quantities, means = Quantities.of(rows, argument)
        known = np.ones((len(rows), 1)) if means.known is None else means.known
        values, weights = known * (means.values - means.values[0]), np.vstack([before, after])
        shares = weights @ known
        found, squares = (
            weights @ each / np.where(shares > 0, shares, np.nan) for each in (values, values**2)
        )
        deviation = np.sqrt(np.maximum(squares - found**2, 0)[:2].mean(axis=0))
        differences = found[::2] - found[1::2]
        # Two constants that differ are as far apart as can be.
        deviation = np.where(deviation > 0, deviation, np.abs(differences[0]) / 2 + 1e-300)
        return cls(quantities, *(differences / deviation))

    def table(self) -> pd.DataFrame:
        columns = {"before": self.before, "after": self.after}
        return pd.DataFrame(columns, self.quantities.index, copy=True)

    def in_words(self) -> str:
        before, after = (np.abs(np.nan_to_num(each)) for each in (self.before, self.after))
        return (
            f"largest imbalance, in standard deviations: {before.max():.2f} before "
            f"({self.quantities.names[before.argmax()]!r}), {after.max():.2f} after "
            f"({self.quantities.names[after.argmax()]!r})"
        )
