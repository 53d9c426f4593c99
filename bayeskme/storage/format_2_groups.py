"""The rule by which groups that formats 1 and 2 stored were estimated.

Those formats held a model of their own, and not its estimates. Each group's plain average was
filtered by band in a basis learnt without it, and then blended with three other guesses. A stored
classifier was trained on such estimates, so its new bags must get them too.
"""

import pkgutil
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logsumexp, softmax

from bayeskme.gram.matrices import bind
from bayeskme.kernels.closed_form import mean_kernel
from bayeskme.kernels.expansion import expand
from bayeskme.storage.schema import Fields


class StoredRule(NamedTuple):
    """The stored `fields` of such a model, under their stored names, without its rows."""

    fields: Fields

    def estimates(self, batch: Any, *, are_new: bool = True) -> tuple[np.ndarray, Any, np.ndarray]:
        """The weights of the groups' plain averages, the landmarks, and the weights on those."""
        found = (
            _estimate(self.fields, batch.take([g]), -1 if are_new else g) for g in range(len(batch))
        )
        own_weight, on_points = map(np.array, zip(*found, strict=True))
        return own_weight, self.fields["landmarks"], on_points


def with_estimates(old: Fields) -> Fields:
    """Today's model of the same rows gives the intervals, around the old estimates."""
    homes = "groups.hierarchy:Hierarchy", "bands.model:BandModel"
    kind, model = (pkgutil.resolve_name(f"bayeskme.{home}") for home in homes)
    new = kind.fit(old["kernel"], old["batch"], model(), old["seed"], False)
    rule = StoredRule({name: value for name, value in old.items() if name != "batch"})
    estimates = new.estimates._make(rule.estimates(new.batch, are_new=False))
    kept = {"estimates": estimates, "report": old["report"], "rule": rule}
    return {"batch": new.batch, "mixed": new.mixed, **kept}


def _estimate(old: Fields, own: Any, group: int) -> tuple[float, np.ndarray]:
    """The weight of the group's plain average, and those of the landmarks."""
    fold = old["folds"][group] if group >= 0 else -1
    basis, noise = old["bases"][fold], old["noise"]
    shares, size, gram = own.shares, float(own.effective_sizes[0]), bind(old["kernel"], own.rows)
    functions = np.column_stack([basis["centre"], basis["directions"]])
    values = gram.on(old["landmarks"].values).values(own.rows.values, functions)
    rows, norm = (
        values[:, 1:] - basis["centre_coordinates"],
        float(gram.inner(shares[:, None])[0, 0]),
    )
    offset = shares @ rows
    squares = _with_tail(offset**2, norm + basis["centre_squared_norm"] - 2 * shares @ values[:, 0])
    variances = _with_tail(shares @ (rows - offset) ** 2, shares @ gram.diagonal() - norm)
    variances *= size / max(size - 1, 1e-6) * (size > 1)

    factor, risk, stranger = _filter(old, basis, squares, variances, size, norm)
    kept = factor[noise["band"][:-1]]
    odds = risk * old["trust"]
    guesses = _guesses(old, group, fold, own, offset, kept) if odds.any() else {}
    coordinates = kept * offset
    for number, guess in guesses.items():
        coordinates[: len(guess)] += (
            odds[number] / (1 + odds.sum()) * (guess - (kept * offset)[: len(guess)])
        )
    borrowed = (1 - factor[-1]) * basis["centre"] + basis["directions"] @ (
        coordinates - factor[-1] * offset
    )
    james_stein = max(0, 1 - variances.sum() / size / max(norm, 1e-300))
    return (1 - stranger) * factor[-1] + stranger * james_stein, (1 - stranger) * borrowed


def _with_tail(parts: np.ndarray, total: float) -> np.ndarray:
    return np.append(parts, max(total - parts.sum(), 0))


def _filter(
    old: Fields, basis: Fields, squares: np.ndarray, variances: np.ndarray, size: float, norm: float
) -> tuple[np.ndarray, float, float]:
    """Each band's factor, the risk, and the probability of being unlike all the rest."""
    band, rows, bands = old["noise"]["band"], old["noise"]["prior_rows"], old["report"].bands
    pooled = np.bincount(band, old["noise"]["within"])
    floor = 1e-6 * pooled.sum() / size + 1e-12 * norm + 1e-150
    own, weight = (
        (np.bincount(band, variances) if size > 1 else pooled) / size + floor,
        rows / (rows + size - 1),
    )
    energy, noise = (
        np.bincount(band, squares) + floor,
        (1 - weight) * own + weight * (pooled / size + floor),
    )
    dof = 1 / (1 / old["noise"]["dof"] + weight / (2 * size))

    def log_likelihood(mean: np.ndarray) -> np.ndarray:
        return -dof / 2 * (np.log(mean) + energy / mean)

    grid = np.arange(-8.0, 17.0)[:, None]
    prior = np.log(softmax(-(((grid - 1.5) / 2.5) ** 2) / 2))
    as_stranger = logsumexp(
        log_likelihood(own + np.exp(grid) * (pooled / size + floor)) + prior, axis=0
    ).sum()
    between = bands["noise"] * bands["factor"] / np.maximum(1 - bands["factor"], 1e-16)
    signal = np.array([[1.0], [5.0]]) * between + pooled / basis["centre_rows"]
    as_member = np.logaddexp(
        log_likelihood(noise + signal).sum(axis=1), as_stranger + size * np.log(0.25)
    )
    kinds = softmax(np.append(as_member, as_stranger) + np.log([0.88, 0.07, 0.05]))
    members = kinds[:-1] + 1e-300
    factor = members / members.sum() @ (signal / (signal + noise))
    return factor, factor @ noise, kinds[-1]


def _guesses(
    old: Fields, group: int, fold: int, own: Any, offset: np.ndarray, kept: np.ndarray
) -> dict[int, np.ndarray]:
    """The coordinates from look-alike groups, from a shared shape, and from a joint filter."""
    size, peers = float(own.effective_sizes[0]), old["peers"]
    basis, shape, coupling = old["bases"][fold], old["shape"], old["coupling"]
    theirs = peers["values"] @ basis["directions"] - basis["centre_coordinates"]
    by_noise = kept @ old["noise"]["within"][:-1] * (1 / size + 1 / peers["sizes"]) + 1e-150
    rows = (
        expit(3 * (2.2 - (theirs - offset) ** 2 @ kept / by_noise))
        * peers["sizes"]
        * (peers["groups"] != group)
    )
    total = size + rows.sum()
    found = {0: kept / (kept * total + (1 - kept) * size) * (size * offset + rows @ theirs)}
    if shape is not None:
        part, columns, values = shape["component"], shape["columns"], own.rows.values
        if (bounds := shape.get("bounds")) is not None:
            middle = np.where(np.isfinite(bounds), bounds, 0).mean(axis=0)
            values = np.where((values >= bounds[0]) & (values <= bounds[1]), values, middle)
        latent = np.linalg.solve(
            part.factor[columns], own.shares @ (values - part.locations)[:, columns]
        )
        moved = replace(
            part,
            locations=part.locations
            + part.factor @ (latent * shape["ratios"] / (shape["ratios"] + 1 / size)),
        )
        terms = expand(bind(old["kernel"], old["landmarks"]).bound) or []
        at_landmarks = mean_kernel(terms, moved, part.at_points(old["landmarks"].values))[0]
        found[1] = at_landmarks @ basis["directions"] - old["shape_centres"][fold]
    if coupling is not None:
        axes, ratios = coupling["axes"][fold], coupling["ratios"][fold]
        found[2] = np.linalg.solve(
            axes.T, ratios / (ratios + 1 / size) * (offset[: len(axes)] @ axes)
        )
    return found
