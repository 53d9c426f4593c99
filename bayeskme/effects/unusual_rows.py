"""Which rows are most like Y and least like X."""

from typing import Any

import numpy as np
import pandas as pd

from bayeskme.data.sample import Sample
from bayeskme.data.tables import count_rows, index_of
from bayeskme.effects.sampling import Sampling
from bayeskme.gram.matrices import TiledGram
from bayeskme.hypothesis.reading import Samples
from bayeskme.storage.encoding import can_store

_MOST_NEIGHBOURS = 5000  # a side
_SCORE = "unlike_x"


def row_labels(data: Any, positions: np.ndarray) -> np.ndarray:
    """The user's index at these positions, as a file can hold it, or else the positions."""
    index = index_of(data)
    if index is None:
        return positions
    index = index[positions]
    labels = index.to_numpy()
    is_storable = labels.dtype != object or can_store(labels)
    return labels if is_storable else index.map(str).to_numpy(object)


def labels_of_y(X: Any, Y: Any, samples: Samples) -> np.ndarray:
    """The labels of the rows of Y that are in `samples`, which lacks those of weight zero."""
    if samples.positions is None:
        return row_labels(Y, np.arange(samples.sizes[1]))
    return row_labels(Y, samples.positions[samples.sizes[0] :] - count_rows(X))


def unlikeness(pooled: TiledGram, sampling: Sampling, rows: Sample) -> np.ndarray:
    """(μ_Y − μ_X)/(μ_Y + μ_X) at the rows: 1 where only Y has rows nearby, and 0 where both do.

    The witness alone would favour rows in a crowd, and overlook one that is far from everything.
    A kernel that is no measure of nearness, such as a polynomial, gives just the numerator.
    """
    ((index, sampling),) = sampling.subsamples(_MOST_NEIGHBOURS)
    neighbours = pooled.take(index)
    shares = sampling.shares[:, None] * (sampling.side[:, None] == [0, 1])
    of_x, of_y = neighbours.values(rows, shares).T
    diagonal = np.append(neighbours.diagonal(), neighbours.diagonal_at(rows))
    if not np.allclose(diagonal, diagonal[0]) or min(of_x.min(), of_y.min()) < 0:
        return of_y - of_x
    # A row is its own neighbour, even if the subsample has left it out.
    of_y = np.maximum(of_y, diagonal[0] * shares[shares[:, 1] > 0, 1].min())
    return (of_y - of_x) / (of_y + of_x)


def top_table(rows: Sample, labels: Any, scores: np.ndarray, count: int) -> pd.DataFrame:
    """The `count` rows with the highest scores, under their labels, with the score last."""
    top = np.argsort(-scores, kind="stable")[:count]
    table = Sample(rows.values[top], rows.columns, "frame").to_user()
    table.index = pd.Index(labels[top])
    name = _SCORE
    while name in table.columns:
        name += "_"
    return table.assign(**{name: scores[top]})
