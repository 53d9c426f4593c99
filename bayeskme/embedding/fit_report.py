"""What a Bayesian fit found, as plain arrays, and the same in words and tables."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

import numpy as np
import pandas as pd

from bayeskme.data.record import Record
from bayeskme.report.convergence import convergence, scalar_draws

CentreKind = Literal["fitted", "given", "zero", "other"]

USERS_FACTOR = "the prior's own factor"
"""The key in `FitReport.draws` of a user's site that is called "factor", as the model's is."""

_SMALL_GAIN = 0.05
_BAND_COLUMNS = ("eigenvalue", "energy", "noise", "factor", "dof")
_SUMMARY_COLUMNS = ["mean", "sd", "lower", "upper"]


class WorkflowDraws(NamedTuple):
    """What ArviZ needs to check the band model. An observation is one band's `energy_ratio`, E/N.

    `log_ratio`, `log_likelihood` and `posterior_predictive` are (chains, draws, bands), and
    `log_prior` has a (chains, draws) array for each site. `prior` and `prior_predictive` have one
    chain. They are empty and `None` if the prior is improper, and so cannot be drawn from.
    """

    energy_ratio: np.ndarray
    log_ratio: np.ndarray
    log_likelihood: np.ndarray
    log_prior: dict[str, np.ndarray]
    posterior_predictive: np.ndarray
    prior: dict[str, np.ndarray]
    prior_predictive: np.ndarray | None


class FittedModel(Protocol):
    """The model behind a report, which `bayeskme.bands.workflow` supplies."""

    def workflow(self, report: "FitReport") -> WorkflowDraws: ...


def free_name(name: str, taken: Collection[str]) -> str:
    """One of our names, with underscores added until it is none of the user's."""
    return free_name(f"{name}_", taken) if name in taken else name


@dataclass(frozen=True, eq=False, repr=False)
class FitReport(Record):
    """`bands` holds arrays of length B. `draws` and `sampler` hold arrays of (chains, draws, ...).

    `centre` says in words what the estimate was shrunk toward. `sampler` is empty unless NUTS ran,
    and `bands` and `draws` are empty if the posterior was not made by shrinking bands. `gain` is
    the share of the plain average's squared error that the model expects to have removed, if it
    has an opinion. `scale` multiplied the whole estimate at the end.
    """

    method: str
    centre: str
    rows: int
    effective_rows: float
    gain: float | None
    scale: float
    bands: dict[str, np.ndarray]
    draws: dict[str, np.ndarray]
    sampler: dict[str, np.ndarray]
    centre_kind: CentreKind = "other"
    model: FittedModel | None = None

    @property
    def factor_name(self) -> str:
        """What the bands' factors are called in tables and in ArviZ."""
        return free_name("factor_", self.draws) if USERS_FACTOR in self.draws else "factor"

    @property
    def variables(self) -> dict[str, np.ndarray]:
        """`draws`, under the names that the user sees."""
        return self._renamed(self.draws)

    def workflow(self) -> WorkflowDraws | None:
        """`None` if no band model was fitted, or if the file is too old to hold it."""
        if self.model is None:
            return None
        found = self.model.workflow(self)
        return found._replace(
            prior=self._renamed(found.prior), log_prior=self._renamed(found.log_prior)
        )

    def shrinkage_table(self) -> pd.DataFrame:
        columns = {name: np.array(self.bands.get(name, [])) for name in _BAND_COLUMNS}
        return pd.DataFrame(columns).rename_axis("band")

    def summary_table(self, prob: float) -> pd.DataFrame:
        rows = {}
        for name, chains in scalar_draws(self.variables):
            lower, upper = np.quantile(chains, [(1 - prob) / 2, (1 + prob) / 2])
            rows[name] = {"mean": chains.mean(), "sd": chains.std(), "lower": lower, "upper": upper}
            if self.sampler:
                rows[name] |= convergence(chains)
                rows[name]["divergences"] = int(self.sampler["diverging"].sum())
        if not rows:
            return pd.DataFrame(columns=_SUMMARY_COLUMNS, dtype=float)
        return pd.DataFrame.from_dict(rows, orient="index")

    @cached_property
    def diagnostics(self) -> dict[str, float]:
        """The worst R-hat and bulk ESS of the sampled parameters, and the divergences."""
        if not self.sampler:
            return {}
        parameters = {name: values for name, values in self.draws.items() if name != "factor"}
        checks = [convergence(chains) for _, chains in scalar_draws(parameters)]
        return {
            "r_hat": max(check["r_hat"] for check in checks),
            "ess_bulk": min(check["ess_bulk"] for check in checks),
            "divergences": int(self.sampler["diverging"].sum()),
        }

    def in_words(self) -> list[str]:
        """The lines of a printed posterior that say what shrinkage did."""
        if not self.bands:
            return []
        energy, factor = self.bands["energy"], self.bands["factor"]
        if not self.bands["noise"].any():
            return [
                "The kernel sees no difference between the rows, so nothing was shrunk. The "
                "intervals allow for a few other rows, but say nothing of where those would lie."
            ]
        moved = np.sqrt(energy @ (1 - factor) ** 2 / energy.sum())
        further = f", then {1 - self.scale:.0%} toward zero" if self.scale < 0.995 else ""
        lines = [
            f"It shrank the plain average {moved:.0%} of the way toward {self.centre}{further}."
        ]
        if self.gain is not None:
            lines.append(
                f"Expected gain: about {self.gain:.0%} less squared error than the plain average."
            )
            if self.gain < _SMALL_GAIN:
                lines.append("Shrinkage is hardly worth having here; the intervals still apply.")
        return lines

    def sampler_in_words(self) -> list[str]:
        line = "Sampler: R-hat {r_hat:.3f}, bulk ESS {ess_bulk:.0f}, {divergences} divergences."
        return [line.format(**self.diagnostics)] if self.sampler else []

    def _renamed(self, draws: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        shown = {"factor": self.factor_name, USERS_FACTOR: "factor"}
        return {shown.get(name, name): values for name, values in draws.items()}
