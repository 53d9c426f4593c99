"""What the terms' tests look at: views of the outcomes, summed over rows or bins of rows."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from bayeskme.data.reading import read
from bayeskme.data.sample import Sample
from bayeskme.evidence.design import (
    chunks,
    ranks_within,
    summing,
)
from bayeskme.evidence.ladder import Components, ladder_of
from bayeskme.evidence.margins import Margins
from bayeskme.evidence.views import Block, Views, pilot_of
from bayeskme.hypothesis import differences
from bayeskme.kernels.choice import choose_for
from bayeskme.kernels.radial import Gaussian
from bayeskme.kernels.variable import Variable
from bayeskme.regression.table import Rows, Table
from bayeskme.regression.terms import Terms

_MOST_BINS, _MOST_CELLS = 4096, 16_384
_MOST_COORDINATES = 64


class Looks(NamedTuple):
    """The `views` of the outcomes, as one `block`, and their prior `weights` and `words`.

    Only if they `have_columns` do the views of single columns mean anything.
    """

    views: Views
    block: Block
    weights: np.ndarray
    words: tuple[str, ...]
    pilot: Sample
    have_columns: bool

    @classmethod
    def of(cls, table: Table, has_own_kernel: bool, rows: int, seed: int) -> "Looks":
        outcomes = table.rows.outcomes
        if table.coordinates is not None:
            whole = read(table.coordinates[:, :_MOST_COORDINATES], "distances")
            pilot = pilot_of(whole, seed)
            ladder = ladder_of(choose_for(pilot, Gaussian()), pilot, differences.MOST_DIRECTIONS)
            views = Views(ladder, Margins.of(outcomes))
            rungs = [differences.rung_of(kernel, pilot, None, seed) for kernel in ladder]
            parts = [
                Block.single(n, rung.variances, partial(_of_coordinates, rung, whole))
                for n, rung in enumerate(rungs)
            ]
            parts.append(
                Block.single(
                    len(rungs), whole.values.var(axis=0), partial(_of_coordinates, None, whole)
                )
            )
            weights = np.append(differences.view_weights(views, rows)[: len(rungs)], 0)
            weights = np.append(weights[:-1] / weights.sum(), 1) / 2
            words = [
                views.words(n).replace("the column", "the distances") for n in range(len(rungs))
            ]
            return cls(views, Block.joined(parts), weights, (*words, "the distances"), pilot, False)
        pilot = pilot_of(outcomes, seed)
        if has_own_kernel:
            views = Views((table.kernel,), Margins.of(outcomes), None, outcomes.missing)
            # The columns' views are for `by_column`, and have no say in the test.
            weights = np.append(1, np.full(len(views) - 1, 1e-300))
        else:
            variable = Variable(None, None, "data", "kernel")
            views = differences.default_views(
                outcomes, pilot, variable, min(rows // 4, differences.MOST_DIRECTIONS)
            )
            weights = differences.view_weights(views, rows)
        rungs = [differences.rung_of(kernel, pilot, None, seed) for kernel in views.ladder]
        words = [
            "the kernel" if has_own_kernel and not n else views.words(n) for n in range(len(views))
        ]
        have_columns = all(leaf.reads != "indices" for leaf in table.kernel.leaves)
        return cls(
            views,
            Block.joined(list(views.blocks(rungs))),
            weights,
            tuple(words),
            pilot,
            have_columns,
        )


def _of_coordinates(rung: Components | None, whole: Sample, rows: Sample) -> np.ndarray:
    own = whole.take(rows.values[:, 0].astype(int))
    return own.values if rung is None else rung.features(own)


@dataclass(frozen=True)
class Bins:
    """Rows of one cell, joined where they are many thousands. All parts are weighted sums.

    `mass` and `square` are those of the weights, `design` of the raw columns, and `features` of the
    views'. `squares` has those of the features' squares over all the bins.
    """

    mass: np.ndarray
    square: np.ndarray
    design: Any
    features: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(
        cls,
        terms: Terms,
        block: Block,
        room: np.ndarray,
        origin: np.ndarray,
        seed: int,
        rows: Rows,
        part: int,
    ) -> "Bins":
        """Each cell has `room` for so many bins, which its rows fill by their first number."""
        generator, values = np.random.default_rng([seed, part]), rows.predictors.values
        cell = terms.cells.level(values)
        numbers = [basis.column for basis in terms.bases if not basis.is_factor]
        order = np.lexsort([generator.random(len(cell)), *values.T[numbers[:1]]])
        order = order[room[cell[order]] > 0]
        cell, count = cell[order], int(room.sum())
        place = (
            (ranks_within(cell) + generator.random()) / np.bincount(cell)[cell]
            if len(cell)
            else cell
        )
        own, weights = (
            (np.cumsum(room) - room)[cell] + (place * room[cell]).astype(int),
            rows.weights[order],
        )
        features, squares = np.zeros((count, block.width)), np.zeros(block.width)
        for some in chunks(len(order), 2 * block.width):
            found = block.features(rows.outcomes.take(order[some])) - origin
            features += summing(own[some], weights[some], count) @ found
            squares += weights[some] @ found**2
        design = scipy.sparse.csr_array(summing(own, weights, count) @ terms.raw(values)[order])
        return cls(
            np.bincount(own, weights, count),
            np.bincount(own, weights**2, count),
            design,
            features,
            squares,
        )

    def __add__(self, other: "Bins") -> "Bins":
        return Bins(
            *(
                mine + theirs
                for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)
            )
        )


def room_of(sizes: np.ndarray, seed: int) -> np.ndarray:
    """The bins of each cell. Beyond so many cells, only some of them take part."""
    most = 2
    while (
        most < sizes.max()
        and np.minimum(sizes, wider := most + max(1, most // 4)).sum() <= _MOST_BINS
    ):
        most = wider
    return np.minimum(sizes, most) * (
        np.random.default_rng(seed).permutation(len(sizes)) < _MOST_CELLS
    )
