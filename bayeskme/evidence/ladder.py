"""Kernels on all columns: choosing them, a ladder of bandwidths, and their leading directions."""

from typing import NamedTuple

import numpy as np

from bayeskme.data.sample import Sample
from bayeskme.data.splits import shuffled_order
from bayeskme.evidence.design import chunks
from bayeskme.gram.matrices import TiledGram, bind
from bayeskme.gram.pca import principal_components
from bayeskme.kernels.base import Kernel, Leaf, check_kernel
from bayeskme.kernels.choice import choose
from bayeskme.kernels.radial import Gaussian, Radial
from bayeskme.kernels.variable import Variable

# Multiples of the median bandwidth. The first two are always tried.
SCALES = (1, 2, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32, 1 / 64)

_PROBED_ROWS = 256


def fitted_kernel(variable: Variable, sample: Sample) -> Kernel:
    """The variable's kernel, filled in from `sample`, whose rows may all be equal.

    A constant variable shows no effect under any bandwidth, so it is given one, and not refused.
    """
    varies = sample.varies
    if variable.kernel is None:
        if not varies.any() and any(column.is_numeric for column in sample.columns):
            numeric = [column.name for column in sample.columns if column.is_numeric]
            whole = len(numeric) == len(sample.columns)
            return choose(sample, kernel=Gaussian(1.0) if whole else Gaussian(1.0).on(numeric))
        return variable.choose_kernel(sample)
    given = check_kernel(variable.kernel)

    def fill(leaf: Leaf) -> Leaf:
        if not isinstance(leaf, Radial) or leaf.bandwidth is not None:
            return leaf
        return leaf if varies[list(given.positions(leaf, sample))].any() else leaf.with_bandwidth(1)

    return variable._replace(kernel=given.map_leaves(fill)).choose_kernel(sample)


def rescaled(kernel: Kernel, scale: float) -> Kernel:
    return kernel if scale == 1 else kernel.map_leaves(lambda leaf: leaf.rescaled(scale))


def ladder_of(kernel: Kernel, pilot: Sample, most_directions: float) -> tuple[Kernel, ...]:
    """`kernel` at each of the scales, for as long as a narrower one could still see more.

    It cannot once its variance is spread over more than `most_directions`, counted as
    (tr C)²/tr C², or once all rows that differ at all are unlike each other.
    """
    probes = pilot.take(slice(_PROBED_ROWS))
    rungs, variance = [kernel, rescaled(kernel, SCALES[1])], bind(kernel, probes).sums.variance
    for scale in SCALES[2:]:
        narrower = rescaled(kernel, scale)
        sums = bind(narrower, probes).sums
        is_too_fine = sums.variance**2 > most_directions * sums.concentration
        if is_too_fine or sums.variance <= 1.001 * variance:
            break
        rungs.append(narrower)
        variance = sums.variance
    return tuple(rungs)


class Components(NamedTuple):
    """A kernel's leading principal components, as `functions` on the rows of `landmarks`.

    `missed` is the share of the kernel's variance that they leave out.
    """

    landmarks: TiledGram
    functions: np.ndarray
    variances: np.ndarray
    missed: float

    @classmethod
    def of(cls, gram: TiledGram, rank: int, most: int, least: float, seed: int) -> "Components":
        """From `rank` landmarks: at `most` so many, with at `least` this share of the first's."""
        whole = principal_components(gram.low_rank(rank, seed), floor=1e-12)
        kept = whole.above(least).leading(most)
        share = kept.values.sum() / whole.values.sum() if len(kept.values) else 1.0
        landmarks = gram if kept.nystrom is None else gram.on(kept.nystrom.landmarks)
        return cls(landmarks, kept.functions, kept.values, float(1 - (1 - whole.missed) * share))

    def features(self, rows: Sample) -> np.ndarray:
        if not len(self.variances):
            return np.empty((len(rows), 0))
        return self.landmarks.values(rows, self.functions)


def leading_coordinates(gram: TiledGram, count: int, seed: int) -> np.ndarray:
    """Any number of rows on at most `count` components, in linear time and single precision.

    The components are those of a subsample, and one of its rows is the origin.
    """
    pilot = gram.take(shuffled_order(gram.rows, seed)[:2048])
    components = Components.of(pilot, 256, count, 0, seed)
    origin = components.features(pilot.rows.take([0]))
    coordinates = np.empty((len(gram), origin.shape[1]), dtype=np.float32)
    for rows in chunks(len(gram), 256):
        coordinates[rows] = components.features(gram.rows.take(rows)) - origin
    return coordinates
