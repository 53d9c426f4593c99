"""The witness function: the difference itself, as a posterior."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from bayeskme.bands.constants import GRID_DRAWS, LEVEL_SCALE_AROUND_ZERO, MOST_DOF, NEGLIGIBLE_SHARE
from bayeskme.bands.likelihood import Bands
from bayeskme.bands.model import BandModel
from bayeskme.bands.posterior import Inference
from bayeskme.data.options import check_choice
from bayeskme.data.sample import Name
from bayeskme.effects.columns import column_gram, column_number, columns_read
from bayeskme.effects.noise import NoisyDifference
from bayeskme.effects.pairs import CentredPairs
from bayeskme.effects.summaries import Evidence
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.embedding import approximation_note
from bayeskme.embedding.fit_report import FitReport
from bayeskme.embedding.posterior import Posterior
from bayeskme.embedding.spread import Spread
from bayeskme.gram.matrices import bind
from bayeskme.report import discrepancy_plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Witness(Posterior):
    """The posterior of μ_X − μ_Y, or of the joint embedding less the product of the marginals.

    It is positive where X has more rows than Y, or where pairs are more common than independence
    would make them. Under the default, flat prior, its mean is the plain difference. A prior of
    your own, from `bk.Bayes(prior=...)`, shrinks it toward zero as one band.

    Examples
    --------
    >>> x, y = np.linspace(0, 1, 20), np.linspace(1, 2, 20)
    >>> np.sign(bk.mmd(x, y).witness([0.3, 1.7]))
    array([ 1., -1.])
    """

    shows_baselines: ClassVar[bool] = False

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        column: Name | None = None,
        prob: float = 0.9,
        others: str = "ignored",
    ) -> "Axes":
        """Draw the witness along one column, with its pointwise interval.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            By default those of a new figure.
        column : str or int, optional
            By default the first numeric one.
        prob : float
            The interval's probability.
        others : {"ignored", "fixed"}
            "ignored" draws the column's own witness, Σ aᵢ k(xᵢⱼ, ·), which is positive where X has
            more rows. "fixed" draws a slice through the row at which the witness is largest, whose
            sign may hold for that row alone. Dependence always gets the slice, since one column
            shows none.

        Returns
        -------
        matplotlib Axes

        Examples
        --------
        >>> X, Y = np.random.default_rng(0).normal(size=(2, 20, 2))
        >>> bk.mmd(X, Y + 1).witness.plot(column=1).get_xlabel()
        'column 1'
        """
        is_sliced = check_choice(others, "others", ("ignored", "fixed")) == "fixed"
        is_difference = not isinstance(self.atoms, CentredPairs)
        drawn = self._of_column(column) if is_difference and not is_sliced else self
        ax = Posterior.plot(drawn, ax, column=column, prob=prob)
        return discrepancy_plots.as_witness(ax, is_difference)

    def _of_column(self, column: Name | None) -> "Witness":
        gram = bind(self.kernel, self.atoms.rows)
        if column is None:
            j = min(columns_read(gram), key=lambda j: not gram.rows.columns[j].is_numeric)
        else:
            j = column_number(gram.rows, column)
        alone = column_gram(gram, j)
        return replace(self, kernel=alone.kernel, atoms=Atoms(alone.rows, self.atoms.observed))

    def _lines(self) -> list[str]:
        report, factor = self.report, self.report.bands["factor"][0]
        return [
            f"Posterior witness function of {report.rows} rows and {len(self.columns)} column(s), "
            f"by {report.method}",
            f"kernel: {self.kernel!r}",
            *([f"It keeps {factor:.0%} of the plain difference."] if factor < 1 else []),
            *approximation_note(self.approximation_error),
        ]

    @property
    def tail_dof(self) -> float:
        """Each of two samples shows its own noise."""
        return super().tail_dof * (1 if isinstance(self.atoms, CentredPairs) else 2)


def infer_witness(
    model: BandModel, evidence: Evidence, difference: NoisyDifference, seed: int
) -> tuple[Spread, FitReport]:
    """The band model with one band, which holds the whole difference, around the centre zero.

    A real difference lies in a few directions, which one factor shrinks too much: its intervals and
    ball then cover too seldom. So the default prior is flat.
    """
    noise = evidence.noise
    if noise:
        energy = max(evidence.unbiased + noise, NEGLIGIBLE_SHARE * noise)
        dof = min(noise**2 / evidence.concentration, MOST_DOF)
        band = noise / dof, energy, noise, dof
    else:
        band = 1.0, evidence.plugin, 0.0, 1.0
    eigenvalues, energies, noises, dofs = np.array(band)[:, None]
    bands = Bands(eigenvalues, energies, noises, dofs, LEVEL_SCALE_AROUND_ZERO)
    if model.sampler is not None and model.sampler.prior is not None:
        found = model.infer(bands, seed)
    else:
        found = Inference(np.ones(1), {"factor": np.ones((*GRID_DRAWS, 1))}, {}, model.method, None)
    report = found.report(
        bands,
        centre="zero",
        rows=difference.rows,
        effective_rows=float(evidence.size),
        gain=float(1 - found.factor[0]),
    )
    return difference.spread(found.draws["factor"].reshape(-1, 1)), report
