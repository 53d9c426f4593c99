"""Each group's distance from all the rows together: as a table, and as draws for ArviZ.

Given its estimate, a group's squared distance is a non-central χ², which costs a small part of what
building its `Posterior` would.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from bayeskme.embedding.fit_report import free_name
from bayeskme.groups.geometry import Geometry
from bayeskme.groups.hierarchy import Hierarchy
from bayeskme.report import arviz_adapter


def table(geometry: Geometry, prob: float) -> pd.DataFrame:
    model, squares, tail = geometry.model, geometry.squares_from_pooled, (1 - prob) / 2
    found = pd.DataFrame({"rows": model.batch.sizes.copy()})
    if not isinstance(model, Hierarchy):
        return found.assign(distance=np.sqrt(squares))
    # All groups share their random numbers, so that no Monte Carlo error puts one above another.
    draws = _distances(model, squares, independent=False)
    median, lower, upper = np.transpose([np.quantile(own, [0.5, tail, 1 - tail]) for own in draws])
    risk, differs = model.mixed.risk(model.cells), _chance_of_differing(model)
    # The prior gives every group some distance, so it is weighed against having none.
    lower[differs <= 1 - tail] = 0
    return found.assign(
        distance=median,
        lower=lower,
        upper=upper,
        error=np.sqrt(risk),
        borrowed=np.maximum(1 - risk / (model.plain_risk + 1e-300), 0),
        unlike=model.unlike,
        differs=differs,
        **model.report.diagnostics,
    )


def to_arviz(
    model: Hierarchy, squares: np.ndarray, labels: pd.Index, values: np.ndarray | None
) -> Any:
    """`squares` has the estimates' squared distances, and `values` is (draws, groups, points)."""
    report = model.report
    distances = np.stack(list(_distances(model, squares, independent=True)), axis=-1)
    constants = {
        f"band_{name}": report.bands[name] for name in ("eigenvalue", "energy", "noise", "dof")
    }
    posterior, first = report.variables, next(iter(report.draws))
    factor = report.draws["factor"]
    if posterior.get(first, factor).shape == (*factor.shape, 1):
        posterior[first] = posterior[first][..., 0]
    dims = {name: ["band"] for name in [*constants, report.factor_name]} | {"rows": ["group"]}
    dims |= {first: ["band"]} if posterior.get(first, factor).shape == factor.shape else {}
    between = report.bands["noise"] * factor / np.maximum(1 - factor, 1e-16)
    ours = {"between_variance": (between, ["band"]), "distance": (distances, ["group"])}
    if values is not None:
        ours["embedding"] = values.reshape(*distances.shape, -1), ["group", "point"]
    for wanted, (draws, own_dims) in ours.items():
        name = free_name(wanted, posterior)
        posterior[name], dims[name] = draws, own_dims
    parts = {
        "posterior": posterior,
        "sample_stats": report.sampler,
        "constant_data": constants | {"rows": model.batch.sizes},
    }
    # netCDF holds numbers or text, but no mixture and no tuples.
    names = list(labels) if labels.dtype.kind in "if" else [str(label) for label in labels]
    return arviz_adapter.from_groups(parts, {"group": names}, dims)


def _distances(model: Hierarchy, squares: np.ndarray, *, independent: bool) -> Any:
    """Each group's draws in turn, (chains, draws)."""
    mixed, cells = model.mixed, model.cells
    shape, risk = model.report.draws["factor"].shape[:2], mixed.risk(cells) + 1e-150
    parts = cells.variances * mixed.turned.metric.diagonal() / risk[:, None]
    dof = max(1.0, float(np.median(1 / (np.sum(parts**2, axis=1) + 1e-3))))
    generator, numbers = np.random.default_rng(model.seed), None
    for square, variance in zip(squares, risk / dof, strict=True):
        if independent or numbers is None:
            numbers = generator.standard_normal(shape), generator.gamma((dof - 1) / 2, 2, shape)
        along = np.sqrt(square) + np.sqrt(variance) * numbers[0]
        yield np.sqrt(along**2 + variance * numbers[1])


def _chance_of_differing(model: Hierarchy) -> np.ndarray:
    """From even odds, by the Bayes factor of the fitted prior against no effect."""
    mixed, sizes = model.mixed, model.batch.effective_sizes[:, None]
    signal = sizes * np.exp(mixed.log_ratios[mixed.part, 0])
    kept = signal / (1 + signal)
    squares = sizes * (mixed.effects[:-1] / kept) ** 2 / mixed.noise
    # A rare row is far out along some feature, which is less evidence than a normal would make it.
    squares = (sizes + 4) * np.log1p(squares / (sizes + 3))
    return np.maximum(
        expit(np.sum(kept * squares - np.log1p(signal), axis=1) / 2), model.cells.unlike
    )
