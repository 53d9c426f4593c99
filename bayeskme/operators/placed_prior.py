"""A rule's prior, as the conditional's regression sees it."""

from typing import NamedTuple

import numpy as np

from bayeskme.data.splits import subsample
from bayeskme.embedding.draws import fingerprint
from bayeskme.embedding.embedding import Embedding
from bayeskme.embedding.posterior import Posterior
from bayeskme.errors import InputError, warn
from bayeskme.operators.conditional import Conditional
from bayeskme.operators.error_model import unknown_share
from bayeskme.operators.regression import Regression

_ROWS_PROBED = 256
_MOST_MASS_FAR = 0.1
_PRIOR_DRAWS = 1000


class PriorErrors(NamedTuple):
    """Draws of a prior less its mean, as `weights`, (F, T), on F functions.

    Those have `values` at the training rows, (n, F), and `masses`, (F,).
    """

    values: np.ndarray
    masses: np.ndarray
    weights: np.ndarray
    stream: int


class PlacedPrior(NamedTuple):
    """A checked `prior`, and its `values` at the regression's rows, (n, 1)."""

    regression: Regression
    prior: Embedding
    values: np.ndarray
    unknown: float

    @classmethod
    def of(cls, cond: Conditional, prior: Embedding) -> "PlacedPrior":
        if not isinstance(cond, Conditional):
            raise InputError(
                f"cond is a {type(cond).__name__}. Pass a result of bk.conditional(X, Y)."
            )
        if not isinstance(prior, Embedding):
            raise InputError(
                f"prior is a {type(prior).__name__}, not an Embedding. Pass bk.embed(rows, "
                "kernel=cond.kernel_x), or bk.embed_distribution(dist, kernel=cond.kernel_x)."
            )
        values = cond._space_x.atom_means(prior, "prior", "kernel=cond.kernel_x").values
        return cls(cond.regression, prior, values, _unknown(cond.regression, prior))

    def coefficients(self) -> np.ndarray:
        """The mean of β(X) under the prior, (n,)."""
        mass = self.prior.atoms.mass(self.prior.coefficients)
        return self.regression.ridge.coefficients(self.values, mass)[:, 0]

    def as_distribution(self) -> tuple[np.ndarray, float]:
        """The prior's values at the rows, (n,), at a mass of one, and its features' variance.

        The result of another rule has signed weights, which blur it. Its answers stand in for it.
        """
        prior, gram = self.prior, self.regression.gram
        values = self.values[:, 0] / prior.nonzero_mass()
        rows, weights = prior.implied().points()
        rows = gram.rows.align(rows, "prior")
        if prior.answers is not None:
            values = gram.on(rows).values(gram.rows, weights[:, None])[:, 0]
        picks, shares = subsample(rows, np.abs(weights), _ROWS_PROBED, 0)
        probes = gram.on(rows.take(picks)).matrix()
        return values, float(shares @ probes.diagonal() - shares @ probes @ shares)

    def errors(self) -> PriorErrors | None:
        """`None` if the prior is exact. They are drawn now, so that no result holds on to it."""
        prior, rows = self.prior, self.regression.rows
        if not isinstance(prior, Posterior):
            return None
        frame, weights = prior.deviations(_PRIOR_DRAWS, 0)
        atoms = prior.atoms.aligned_to(rows, "prior")
        values = atoms.values(self.regression.kernel, atoms.rows.align(rows, "prior"), frame)
        masses = np.ones(len(atoms)) @ frame
        stream = fingerprint(prior.atoms.rows.with_values(prior.coefficients[:, None]))
        return PriorErrors(values, masses, weights, stream)


def _unknown(regression: Regression, prior: Embedding) -> float:
    """The `unknown` of `RuleDraws`, from rows that stand in for the prior. Many far ones warn."""
    rows, weights = prior.atoms.as_points(prior.coefficients, _ROWS_PROBED, 0)
    if not weights.any():
        return 0.0
    picks, shares = subsample(rows, np.abs(weights), _ROWS_PROBED, 0)
    probes = regression.rows.align(rows.take(picks), "prior")
    remoteness = np.concatenate([query.remoteness for query in regression.queries(probes)])
    share_far = shares @ (remoteness > 1)
    if share_far > _MOST_MASS_FAR:
        warn(
            f"prior has {share_far:.0%} of its mass far from all the data, where the conditional "
            "is a guess. Check its units, or learn from rows where it has its mass."
        )
    return float(np.abs(weights).sum() * shares @ np.sqrt(unknown_share(remoteness))) ** 2
