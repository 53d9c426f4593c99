"""What a posterior says about expectations and quantiles, and how sure it is of them."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from bayeskme.data.options import check_probability
from bayeskme.data.reservoir import row_hashes
from bayeskme.data.sample import Name, Sample
from bayeskme.embedding.embedding import Embedding
from bayeskme.embedding.expectation import AtomMeans, Function
from bayeskme.embedding.fit_report import FitReport
from bayeskme.embedding.implied import Implied, Pull
from bayeskme.embedding.quantiles import QuantileRequest
from bayeskme.embedding.uncertainty import Ends, RowUncertainty, Uncertainty

Fitted = TypeVar("Fitted", bound=Embedding)


class Estimate(Embedding):
    """The base of `Posterior`, which has these three fields."""

    plain_coefficients: np.ndarray
    centre_coefficients: np.ndarray
    report: FitReport

    def expect_interval(self, f: Function | None = None, *, prob: float = 0.9) -> tuple[Any, Any]:
        """An interval for E f(X). It always contains `expect(f)`.

        For a sample it is the plain average's Student-t interval, made longer on the side of a
        long tail by the factor exp(t·|skewness|/2√n). If f is only ever 0 or 1, it is Wilson's
        interval for a rate. A posterior from draws, or from a rule, gives its draws' quantiles.

        Parameters
        ----------
        f : function or Embedding, optional
            As in `expect`.
        prob : float
            The probability that the interval holds the truth.

        Returns
        -------
        lower, upper
            Each has the form of `expect(f)`.

        Examples
        --------
        >>> post = bk.embed(np.arange(20.0))
        >>> np.round(post.expect_interval(lambda x: x > 100), 2)
        array([0.  , 0.12])
        """
        prob = check_probability(prob)
        if isinstance(f, Embedding):
            estimate, means = np.array([self.expect(f)]), self.atom_means(f)
        else:
            estimate, means = self.expectation(f)
        lower, upper = self.mean_ends(f, estimate, means, prob)
        return means.present(np.minimum(lower, estimate)), means.present(
            np.maximum(upper, estimate)
        )

    def quantile_interval(
        self, q: Any, column: Name | None = None, *, prob: float = 0.9
    ) -> tuple[Any, Any]:
        """An interval for a quantile. It always contains `quantile(q, column)`.

        For a sample its ends are the closest two order statistics that hold the quantile with
        probability `prob`, by the binomial distribution. Among tied values it covers more often.
        If the rows are too few for so extreme a quantile, an end is infinite, or NaT for a date. A
        posterior from draws, or from a rule, reads it from its draws.

        Parameters
        ----------
        q, column
            As in `quantile`.
        prob : float
            The probability that the interval holds the truth.

        Returns
        -------
        lower, upper
            Each has the form of `quantile(q, column)`.

        Examples
        --------
        >>> bk.embed(np.arange(1.0, 100.0)).quantile_interval(0.5)
        (41.0, 58.0)
        """
        prob, implied = check_probability(prob), self.implied()
        request = QuantileRequest.read(self.atoms.rows, q, column)
        lower, upper = self.quantile_ends(request, prob)
        estimate = request.estimate(implied.atoms.rows, implied.weights)
        lower, upper = np.minimum(lower, estimate), np.maximum(upper, estimate)
        return request.present(lower), request.present(upper)

    # What follows serves the rest of the library, and is not public.

    def mean_ends(
        self, f: Function | None, estimate: np.ndarray, means: AtomMeans, prob: float
    ) -> Ends:
        """The ends of `expect_interval`, given the estimate and the `means` that it came from."""
        used = self.implied_atoms() if isinstance(f, Embedding) else slice(None)
        return self.uncertainty().of_means(means.take(used), prob)

    def quantile_ends(self, request: QuantileRequest, prob: float) -> np.ndarray:
        """The ends of `quantile_interval`, (2, levels, columns)."""
        uncertainty, levels = self.uncertainty(), np.atleast_1d(request.levels)
        columns = request.each_column(self.implied().atoms.rows)
        ends = [uncertainty.of_quantiles(values, levels, prob) for values in columns]
        return np.moveaxis(np.array(ends), 0, -1)

    def row_weights(self) -> np.ndarray | None:
        return self.plain_coefficients

    def mass_before_shrinkage(self) -> float | None:
        mass = self.atoms.mass(self.plain_coefficients)
        return mass if abs(mass) > 1e-9 * np.abs(self.plain_coefficients).sum() else 0.0

    def implied(self) -> Implied:
        return super().implied()._replace(pull=self.pull())

    def pull(self) -> Pull | None:
        """How the centre draws on the plain average, if there is a centre that has rows."""
        report, centre = self.report, self.centre_coefficients
        if self.row_weights() is None or report.centre_kind not in ("fitted", "given"):
            return None
        share = float(np.average(1 - report.bands["factor"], weights=report.bands["energy"]))
        if not (share > 0 and (centre > 0).any()):
            return None
        is_real = report.centre_kind == "given" and not self.atoms.components
        return Pull(self.atoms, centre, is_real, share, report.effective_rows)

    def uncertainty(self) -> Uncertainty:
        return self.row_uncertainty()

    def row_uncertainty(self) -> RowUncertainty:
        plain = self.plain_coefficients[self.implied_atoms()]
        return RowUncertainty(plain, self.report.effective_rows)

    def drawn_embeddings(
        self, coefficients: np.ndarray, generator: np.random.Generator
    ) -> list[Embedding]:
        """A draw for each column. Each gets weights on the real rows too, for its own `expect`."""
        draws = [self.with_coefficients(each) for each in coefficients.T]
        if self.row_weights() is None or not self.mass_before_shrinkage():
            return draws
        weights = np.zeros((len(draws), len(self.atoms)))
        weights[:, self.implied_atoms()] = self.row_uncertainty().weight_draws(
            len(draws), generator
        )
        return [
            replace(draw, data_weights=each, unshrunk_mass=1.0)
            for draw, each in zip(draws, weights, strict=True)
        ]


def as_estimate(fit: Fitted, data: Sample | None = None, positions: Any = None) -> Fitted:
    """Mark a fit as the estimate of one distribution, and note where its rows stand in the data.

    `positions` are the numbers that the rows of `data` had in what the user passed.
    """
    found = None if data is None else _places(fit.atoms.rows.take(fit.atoms.observed), data)
    atoms = replace(fit.atoms, positions=None if found is None else positions[found])
    return replace(fit, atoms=atoms, unshrunk_mass=1.0)


def _places(rows: Sample, data: Sample) -> np.ndarray | None:
    """Where each row stands in the data, or `None` if an estimator made some of them up."""
    if np.array_equal(rows.values, data.values, equal_nan=True):
        return np.arange(len(data))
    if not len(rows) or len(rows.columns) != len(data.columns):
        return None
    wanted, hashes = row_hashes(rows, 0), row_hashes(data, 0)
    candidates = np.flatnonzero(np.isin(hashes, wanted))
    present, first = np.unique(hashes[candidates], return_index=True)
    if not np.isin(wanted, present).all():
        return None
    return candidates[first[np.searchsorted(present, wanted)]]
