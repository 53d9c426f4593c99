"""Words for the plots: how each group differs, and what grows along each axis of the map."""

from typing import NamedTuple

import numpy as np

from bayeskme.data.sample import Sample
from bayeskme.evidence.columns import in_words
from bayeskme.evidence.margins import Margins
from bayeskme.groups.batch import Batch


class Meanings(NamedTuple):
    """`offsets` has each group's mean of each column's features, less that of all rows."""

    rows: Sample
    margins: Margins
    offsets: np.ndarray

    @classmethod
    def of(cls, batch: Batch) -> "Meanings":
        margins = Margins.of(batch.rows, most=(2, 8))
        features = margins.features(batch.rows)
        return cls(batch.rows, margins, batch.means(features - features.mean(axis=0)))

    def of_groups(self) -> list[str]:
        return self._strongest(self.offsets, 1)

    def of_axes(self, positions: np.ndarray) -> list[str]:
        lengths = np.abs(positions).sum(axis=0)[:, None]
        return self._strongest(positions.T @ self.offsets / np.where(lengths > 0, lengths, 1), 2)

    def _strongest(self, differences: np.ndarray, most: int) -> list[str]:
        """At `most` so many changes for each row, if they are half as large as the largest."""
        found = []
        for words, sizes in zip(*self.margins.changes(differences, self.rows), strict=True):
            picks = np.argsort(-sizes, axis=None, kind="stable")[:most]
            picks = picks[sizes.flat[picks] > sizes.max() / 2]
            found.append(", ".join(in_words(self.rows.names[k // 2], words.flat[k]) for k in picks))
        return found
