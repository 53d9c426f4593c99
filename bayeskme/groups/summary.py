"""The table of each group's distance from all the rows together."""

import numpy as np
import pandas as pd

from bayeskme.groups.geometry import Geometry
from bayeskme.groups.hierarchy.model import Hierarchy
from bayeskme.groups.hierarchy.uncertainty import distance_quantiles


def summary_table(geometry: Geometry, prob: float) -> pd.DataFrame:
    model, squares, tail = geometry.model, geometry.squares_from_pooled, (1 - prob) / 2
    table = pd.DataFrame({"rows": model.batch.sizes.copy()})
    if not isinstance(model, Hierarchy):
        return table.assign(distance=np.sqrt(squares))
    estimates = model.fitted
    median, lower, upper = distance_quantiles(model, squares, [0.5, tail, 1 - tail])
    risk, noise = estimates.variance.sum(axis=1), estimates.noise.sum(axis=1)
    differs = estimates.bands.chance_of_differing(model.between)
    # The prior gives every group some distance, so it is weighed against having none.
    lower[differs <= 1 - tail] = 0
    return table.assign(
        distance=median,
        lower=lower,
        upper=upper,
        error=np.sqrt(risk),
        borrowed=1 - risk / noise,
        unlike=estimates.stranger,
        differs=differs,
        **model.report.diagnostics,
    )
