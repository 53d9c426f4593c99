"""The band model's posterior by NUTS, under a built-in prior or the user's own."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import jax
import numpy as np

from bayeskme.bands.chains import (
    KeyedModel,
    compiled_chains,
    compiled_log_densities,
    compiled_prior_draws,
)
from bayeskme.bands.constants import PRIOR_DRAWS
from bayeskme.bands.likelihood import Bands
from bayeskme.bands.posterior import (
    LIKELIHOOD_SITE,
    LOG_RATIO_SITE,
    Inference,
    joint_model,
    shrinkage_factor,
)
from bayeskme.bands.prior import Prior, PriorBands, line_prior
from bayeskme.bands.workflow import BandFit, PriorSide
from bayeskme.compute.devices import float64
from bayeskme.embedding.fit_report import USERS_FACTOR
from bayeskme.errors import InputError, warn

Variables = dict[str, np.ndarray]

_LARGEST_R_HAT = 1.01
_LEAST_ESS = 400
_PADDED_MULTIPLE = 8
_LINE = KeyedModel(functools.partial(joint_model, line_prior), "line")


@dataclass(frozen=True)
class Nuts:
    """The sampler's options, which `bk.Bayes` describes. `prior` is `None` for a built-in one."""

    prior: Prior | None = field(hash=False)
    chains: int
    warmup: int
    draws: int
    target_accept: float

    method: ClassVar[str] = "full Bayes (NUTS)"

    def run(
        self,
        model: Callable[..., None],
        arguments: tuple[Any, ...],
        seed: int,
        *,
        has_users_code: bool = False,
        is_whitened: bool = False,
    ) -> tuple[Variables, Variables]:
        """The variables of another of our models, and the statistics, (chains, draws, ...)."""
        with float64():
            keyed = (
                KeyedModel.as_it_is_now(model, arguments)
                if has_users_code
                else KeyedModel(model, model)
            )
            return self._run(keyed, arguments, seed, is_whitened)

    def warn_of_poor_mixing(self, *diagnostics: dict[str, float]) -> None:
        """One warning for the worst of these runs, which says what to change."""
        r_hat = max(each["r_hat"] for each in diagnostics)
        ess = min(each["ess_bulk"] for each in diagnostics)
        divergences = sum(each["divergences"] for each in diagnostics)
        faults = []
        if divergences:
            faults.append(
                f"{divergences} transitions were divergent: raise target_accept from "
                f"{self.target_accept} toward 1, or write a hierarchical prior in non-centred form"
            )
        if r_hat > _LARGEST_R_HAT:
            faults.append(f"R-hat is {r_hat:.3f}, above {_LARGEST_R_HAT}: raise warmup and draws")
        if not ess >= _LEAST_ESS:
            faults.append(f"the bulk ESS is only {ess:.0f}: raise draws or chains")
        if faults:
            warn(
                f"NUTS may not have converged. In bk.Bayes(...), {'; '.join(faults)}. "
                "estimator='empirical_bayes' needs no sampler."
            )

    def infer(self, bands: Bands, seed: int) -> Inference:
        """Under the line prior or the user's."""
        arguments, count = _padded(bands), len(bands.noise)
        prior: str | PriorSide = "line"
        with float64():
            if self.prior is None:
                variables, statistics = self._run(_LINE, arguments, seed)
            else:
                function = functools.partial(joint_model, self.prior)
                model = KeyedModel.as_it_is_now(function, arguments)
                variables, statistics = self._run(model, arguments, seed)
                prior = _prior_side(model, arguments, variables, count, seed)
        factor = shrinkage_factor(variables[LOG_RATIO_SITE][..., :count])
        if not (np.isfinite(factor).all() and np.isfinite(statistics["lp"]).all()):
            raise _not_finite()
        draws = _users_sites(variables) | {"factor": factor}
        fit = BandFit(bands, prior, seed)
        return Inference(factor.mean(axis=(0, 1)), draws, statistics, self.method, fit)

    def _run(
        self, model: KeyedModel, arguments: tuple[Any, ...], seed: int, is_whitened: bool = False
    ) -> tuple[Variables, Variables]:
        chains = compiled_chains(model, self.warmup, self.draws, self.target_accept, is_whitened)
        found = chains(_keys(seed, self.chains), arguments)
        variables, statistics, has_started = jax.tree.map(np.array, found)
        if not has_started.all():
            raise _not_finite()
        return variables, statistics


def _keys(seed: int, count: int) -> jax.Array:
    return jax.random.split(jax.random.key(seed % 2**63), count)


def _not_finite() -> InputError:
    return InputError(
        "prior gave NaN or infinite values or gradients, so NUTS could not start. Check its "
        "parameters, and guard the padding, where bands.noise is zero, with bands.mask. Guard a "
        "function's input: jnp.where on its output still lets a NaN gradient through."
    )


def _users_sites(variables: Variables) -> Variables:
    """Without the model's own sites, and with the key "factor" left free."""
    return {
        USERS_FACTOR if name == "factor" else name: values
        for name, values in variables.items()
        if name not in (LOG_RATIO_SITE, LIKELIHOOD_SITE)
    }


def _prior_side(
    model: KeyedModel, arguments: tuple[Any, ...], variables: Variables, count: int, seed: int
) -> PriorSide:
    """What the checks of a model need of a user's prior, for the first `count` bands."""
    log_ratio = variables[LOG_RATIO_SITE][..., :count]
    densities = jax.tree.map(np.array, compiled_log_densities(model)(variables, arguments))
    drawn = compiled_prior_draws(model)(_keys(seed + 1, PRIOR_DRAWS), arguments)
    if drawn is None:
        return PriorSide(log_ratio, _users_sites(densities), {}, None)
    drawn = jax.tree.map(lambda values: np.array(values)[None], drawn)
    prior_log_ratio = drawn[LOG_RATIO_SITE][..., :count]
    return PriorSide(log_ratio, _users_sites(densities), _users_sites(drawn), prior_log_ratio)


def _padded(bands: Bands) -> tuple[PriorBands, Bands]:
    """The prior's view of the bands, and the bands themselves, at one of a few lengths."""
    extra = (0, -len(bands.noise) % _PADDED_MULTIPLE)
    eigenvalue, energy, noise, dof = (np.pad(values, extra, mode="edge") for values in bands[:4])
    real_noise, level_scale = np.pad(bands.noise, extra), np.float64(bands.level_scale)
    view = PriorBands(eigenvalue, real_noise, dof, real_noise > 0, level_scale)
    return view, Bands(eigenvalue, energy, noise, dof, level_scale)
