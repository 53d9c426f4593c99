"""Reading what is tested: a table, or a sampler's chains, and how long its memory is."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC

from bayeskme.data.reading import read
from bayeskme.data.sample import Missing, Sample
from bayeskme.errors import InputError
from bayeskme.report.convergence import scalar_draws

Sites = dict[str, np.ndarray]

_FEWEST_EFFECTIVE, _FEWEST_IN_A_TABLE = 100, 30
_ALWAYS_ALLOWED = 25.0  # draws, as an autocorrelation time
_CLEAR = 3.0  # standard errors


def longest_memory(draws: int) -> float:
    """The longest autocorrelation time that is allowed for.

    A chain that is stuck could excuse any misfit, and yet has not reached its target.
    """
    return max(_ALWAYS_ALLOWED, draws / _FEWEST_EFFECTIVE)


def arviz_group(data: Any, group: str, argument: str) -> Sites | None:
    """The variables of one group, with chains and draws first; `None` if it is no ArviZ object."""
    if type(data).__name__ not in ("InferenceData", "DataTree"):
        return None
    if not hasattr(data, group):
        raise InputError(f"{argument} has no {group} group. Add one, or pass arrays.")
    variables = getattr(data, group).data_vars
    return {
        str(name): own.transpose("chain", "draw", ..., missing_dims="ignore").to_numpy()
        for name, own in variables.items()
    }


class Draws(NamedTuple):
    """The `rows`, chain after chain. `chains` is zero for a table, which has no `sites`.

    Each site's values are (rows, ...).
    """

    rows: Sample
    chains: int
    sites: Sites | None

    @classmethod
    def read(cls, X: Any, missing: Missing) -> "Draws":
        found = X.get_samples(group_by_chain=True) if isinstance(X, MCMC) else X
        found = arviz_group(X, "posterior", "X") or found
        is_named = isinstance(found, Mapping)
        if is_named and found is X:
            if all(np.ndim(own) < 2 for own in X.values()):
                return cls(read(X, "X", missing=missing), 0, None)
            found = {name: np.asarray(own)[None] for name, own in X.items()}
        if is_named:
            return cls.of_sites({name: np.asarray(own) for name, own in found.items()})
        if isinstance(X, MCMC) or getattr(X, "ndim", 0) == 3:
            values = np.asarray(found)
            return cls(read(values.reshape(-1, *values.shape[2:]), "X"), len(values), None)
        return cls(read(X, "X", missing=missing), 0, None)

    @classmethod
    def of_sites(cls, sites: Sites) -> "Draws":
        """From arrays of (chains, draws, ...)."""
        shapes = {name: own.shape[:2] for name, own in sites.items()}
        if len(set(shapes.values())) != 1:
            raise InputError(f"X has sites with other numbers of draws, {shapes}. Make them equal.")
        table = pd.DataFrame({name: own.ravel() for name, own in scalar_draws(sites)})
        flat = {name: own.reshape(-1, *own.shape[2:]) for name, own in sites.items()}
        return cls(read(table, "X"), next(iter(shapes.values()))[0], flat)

    def memory(self, values: np.ndarray) -> float:
        """The longest autocorrelation time of these values of the rows, or zero if they have none.

        A table counts as one chain if its rows clearly depend on their neighbours, and yet mix.
        One that does not mix is more likely sorted.
        """
        count, times, largest = len(values), [1.0], 0.0
        for column in values.T[np.ptp(values, axis=0) > 0]:
            level = np.tanh((column - np.median(column)) / column.std())
            # NUTS can alternate in sign while the size of its draws moves slowly.
            both = np.column_stack([level, np.abs(level)])
            both = both[:, np.ptp(both, axis=0) > 1e-12]
            both -= both.mean(axis=0)
            largest = max(largest, np.max(np.sum(both[1:] * both[:-1], 0) / np.sum(both**2, 0)))
            if count >= 4 * max(self.chains, 1):
                with np.errstate(divide="ignore", invalid="ignore"):
                    sizes = effective_sample_size(both.reshape(self.chains or 1, -1, both.shape[1]))
                times += (count / sizes[sizes > 0]).tolist()
        if self.chains:
            return max(times)
        is_clear = largest * np.sqrt(count) > _CLEAR + np.sqrt(np.log(2 * values.shape[1]))
        return max(times) * bool(is_clear and count >= _FEWEST_IN_A_TABLE * max(times))
