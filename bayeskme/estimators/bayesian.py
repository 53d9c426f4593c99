"""The two estimators that offer the model of `bayeskme.bands`, and the checks of their options."""

from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

from numpyro.distributions import Distribution

from bayeskme.bands.constants import BAND_RATIO
from bayeskme.bands.grid import GridInference
from bayeskme.bands.model import BandModel
from bayeskme.bands.nuts import Nuts
from bayeskme.bands.prior import Prior
from bayeskme.data.options import as_float, check_choice, check_count
from bayeskme.embedding.posterior import Posterior
from bayeskme.embedding.problem import Problem
from bayeskme.errors import InputError
from bayeskme.estimators.base import EstimatorBase


@dataclass(frozen=True, kw_only=True, repr=False)
class BandEstimator(EstimatorBase):
    """The model's options. A subclass says how its posterior is computed."""

    reference: Any = field(default="auto", hash=False)
    band_ratio: float = BAND_RATIO
    noise: str = "held_out"

    fewest_rows: ClassVar[int] = 3

    def __post_init__(self) -> None:
        if self.reference is None or isinstance(self.reference, str):
            check_choice(self.reference, "reference", ("auto", "gaussian", "copula", "sample"))
        check_choice(self.noise, "noise", ("held_out", "in_sample"))
        if not as_float(self.band_ratio) > 1:
            raise InputError(
                f"band_ratio is {self.band_ratio!r}. Pass a number above 1, or inf for one band."
            )

    @property
    def band_model(self) -> BandModel | None:
        return self._model() if self.estimates_as(BandEstimator) else None

    @property
    def own_centre(self) -> str | None:
        is_default = isinstance(self.reference, str) and self.reference in ("auto", "sample")
        return None if is_default else "reference"

    def estimate(self, problem: Problem) -> Posterior:
        return self._model().fit(problem)

    def _inference(self) -> GridInference | Nuts:
        raise NotImplementedError

    def _model(self) -> BandModel:
        return BandModel(self._inference(), **self._model_options())

    def _model_options(self) -> dict[str, Any]:
        return {option.name: getattr(self, option.name) for option in fields(BandEstimator)}

    def __repr__(self) -> str:
        options = {option.name: getattr(self, option.name) for option in fields(self)}
        if not isinstance(self.reference, str):
            options["reference"] = type(self.reference)
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in options.items())})"


@dataclass(frozen=True, kw_only=True, repr=False)
class EmpiricalBayes(BandEstimator):
    """The band model, whose centre and noise are estimated, with its posterior summed on a grid.

    The estimate is the posterior mean μ₀ + Σ f_b P_b(μ̂ − μ₀): the plain average μ̂, with each band b
    of its offset from a centre μ₀ multiplied by a factor f_b between zero and one.

    Parameters
    ----------
    reference : str, rows or Embedding
        The prior's centre and eigenbasis: "gaussian" (a Gaussian fitted to the sample, times
        category frequencies), "copula" (the same, with each column's own values as its margin),
        "sample" (zero, and the sample's own basis), other rows, or an `Embedding`. "auto" is
        "copula" if up to 500 rows have columns that are far from normal, and otherwise "gaussian";
        or "sample", if the kernel allows neither.
    band_ratio : float
        A band spans eigenvalues within this factor, and infinity gives one band. This and the
        next option take the model apart, for research.
    noise : {"held_out", "in_sample"}
        The second ignores that the reference was fitted to the sample.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(20, 3))
    >>> post = bk.embed(X, estimator=bk.EmpiricalBayes(reference="sample"))
    >>> post.centre.norm()
    0.0
    """

    def _inference(self) -> GridInference:
        return GridInference()


@dataclass(frozen=True, kw_only=True, repr=False)
class Bayes(BandEstimator):
    """The model of `EmpiricalBayes`, with its shrinkage sampled by NUTS.

    `prior(bands)` is a NumPyro model function that returns each band's log signal-to-noise ratio.
    `bands` has the arrays `eigenvalue`, `noise`, `dof` and `mask`, which is false for padding.
    `regress` calls it for each term, whose name is `bands.term`.
    Any callable will do, and it is read anew at each fit, so a changed global or closure counts.
    The sampler compiles again only if the prior's computation has changed.

    Parameters
    ----------
    prior : callable, optional
        By default log s = level + slope·(log eigenvalue − its mean), as in `EmpiricalBayes`.
    chains, warmup, draws : int
        The number of chains, and each one's steps of adaptation and kept draws.
    target_accept : float
        The acceptance rate that adaptation aims for. Raise it if transitions diverge.
    reference, band_ratio, noise
        As in `EmpiricalBayes`.

    Examples
    --------
    >>> import numpyro, numpyro.distributions as dist
    >>> def one_factor(bands):
    ...     return numpyro.sample("level", dist.Normal(0.0, 3.0))
    >>> bk.Bayes(prior=one_factor, draws=2000).draws
    2000
    """

    prior: Prior | None = field(default=None, hash=False)
    chains: int = 4
    warmup: int = 500
    draws: int = 1000
    target_accept: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count(self.chains, "chains")
        check_count(self.warmup, "warmup", least=0)
        check_count(self.draws, "draws", least=8)
        if not 0 < as_float(self.target_accept) < 1:
            raise InputError(f"target_accept is {self.target_accept!r}. Pass a number in (0, 1).")
        is_function = callable(self.prior) and not isinstance(self.prior, Distribution)
        if self.prior is not None and not is_function:
            raise InputError(
                f"prior is a {type(self.prior).__name__}. Pass a function of `bands` that calls "
                "numpyro.sample and returns each band's log signal-to-noise ratio."
            )

    def _inference(self) -> Nuts:
        return Nuts(self.prior, self.chains, self.warmup, self.draws, self.target_accept)

    def for_refits(self) -> EstimatorBase:
        has_grid = self.prior is None and self.estimates_as(BandEstimator)
        return EmpiricalBayes(**self._model_options()) if has_grid else self
