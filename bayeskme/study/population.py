"""Distributions whose embedding is known exactly, and samples from them."""

from typing import Any, NamedTuple

import numpy as np
import numpyro.distributions as dists

from bayeskme.data.reading import Missing
from bayeskme.data.sample import Sample
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.distributions import embed_mixture, read_mixture
from bayeskme.embedding.embedding import Embedding
from bayeskme.gram.matrices import bind
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.choice import read_for

_ROWS_FOR_KERNEL = 1000
_TEST_POINTS = 20


class Draw(NamedTuple):
    """A sample, and test points from the same population that are not in it."""

    sample: Sample
    points: Sample


class Population(NamedTuple):
    """A table's rows or a distribution's atoms, with probabilities; all in NumPy, so it ships."""

    atoms: Atoms
    probabilities: np.ndarray

    @classmethod
    def read(cls, population: Any, kernel: Kernel | None, missing: Missing) -> "Population":
        if isinstance(population, dists.Distribution):
            return cls(*read_mixture(population, "population"))
        rows = read_for(population, "population", kernel, missing=missing)
        return cls(Atoms.of(rows), np.full(len(rows), 1 / len(rows)))

    @property
    def is_table(self) -> bool:
        return bool(self.atoms.observed.any())

    def representative_rows(self) -> Sample:
        """Rows to choose the population's kernel from."""
        if self.is_table:
            return self.atoms.rows
        return self.atoms.draw(self.probabilities, _ROWS_FOR_KERNEL, np.random.default_rng(0))

    def draw(self, size: int, generator: np.random.Generator) -> Draw:
        if not self.is_table:
            sample = self.atoms.draw(self.probabilities, size, generator)
            return Draw(sample, self.atoms.draw(self.probabilities, _TEST_POINTS, generator))
        rows = self.atoms.rows
        picked = generator.integers(len(rows), size=size)
        unseen = generator.permutation(np.setdiff1d(np.arange(len(rows)), picked))
        return Draw(rows.take(picked), rows.take(unseen[:_TEST_POINTS]))

    def embedding(self, kernel: Kernel) -> Embedding:
        if self.is_table:
            return Embedding(kernel, self.atoms, self.probabilities)
        return embed_mixture(self.atoms, self.probabilities, kernel)

    def true_values(self, truth: Embedding, points: Sample) -> np.ndarray:
        """μ at the test points. A table's row is left out of its own value.

        Given that the row was not sampled, the sample is exactly one from the other rows.
        """
        if not self.is_table:
            return truth(points)
        size, own = len(self.atoms), bind(truth.kernel, points).diagonal()
        return (size * truth(points) - own) / (size - 1)
