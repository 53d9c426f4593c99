"""The one band of a sample whose rows are all alike to the kernel."""

import numpy as np

from bayeskme.bands.constants import UNSEEN_ROWS
from bayeskme.bands.likelihood import Bands
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.fit_report import CentreKind
from bayeskme.embedding.problem import Problem
from bayeskme.embedding.spread import Spread


class NoiselessDecomposition:
    """A `Decomposition` with no noise to remove.

    Rows that all agree do not show that every row would. Other rows may still have a share p, which
    under a uniform prior is below 2.3/(n + 1) with probability 0.9. The spread allows for them.
    """

    description = "zero"
    centre_kind: CentreKind = "zero"
    total_noise = 0.0
    height_shape: np.ndarray | None = None

    def __init__(self, problem: Problem, squared_norm: float) -> None:
        self.atoms, self.plain = Atoms.of(problem.sample), problem.weights
        self.centre, self.parts = np.zeros(len(self.plain)), self.plain[:, None]
        energy = self.held_out = np.array([squared_norm])
        eigenvalue = np.array([squared_norm or 1.0])
        self.bands = Bands(eigenvalue, energy, np.zeros(1), np.ones(1), 1.0)
        self._unseen = UNSEEN_ROWS / (problem.size + 1)

    def spread(self, factors: np.ndarray) -> Spread:
        """Along the one feature that was seen, since nothing says where other rows would lie."""
        return Spread.gaussian(self._unseen * self.parts, len(factors))
