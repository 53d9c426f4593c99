"""Bringing the fields of an older format up to date, for files and released pickles alike.

An upgrade takes one object's stored fields, whose own parts are already upgraded and built, and
gives the fields of the next format. A field that it leaves out takes the class's default.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from bayeskme.compute.cholesky import gram_factor
from bayeskme.compute.linalg import centre_gram, principal_axes
from bayeskme.storage.format_2_groups import with_estimates
from bayeskme.storage.schema import Fields, Upgrade
from bayeskme.storage.schemas import BY_TAG

CURRENT_FORMAT = 3
# Tags that are read as plain fields, from which the upgrade of their owner builds something else.
_OF_GROUPS = ("Basis", "Coupling", "Noise", "Peers", "SharedShape")
RETIRED = {1: _OF_GROUPS, 2: (*_OF_GROUPS, "MonitorFeatures", "ColumnFeatures", "JointFeatures")}
# Tags of older formats, and the tag of what each is now.
REPLACED = {"GroupPosterior": "DrawnPosterior"}


def upgraded(tag: str, fields: Fields, version: int) -> Fields:
    for older in range(version, CURRENT_FORMAT):
        if step := _FROM_FORMAT[older].get(tag):
            fields = step(fields)
    return fields


def _with_centre_kind(fields: Fields) -> Fields:
    """Format 1 had only the centre's description."""
    words = fields["centre"]
    if words.startswith(("a fitted Gaussian", "smoothed category")):
        return fields | {"centre_kind": "fitted"}
    kinds = {"the given reference": "given", "zero": "zero"}
    return fields | {"centre_kind": kinds.get(words, "other")}


def _without(*names: str) -> Upgrade:
    return lambda fields: {name: value for name, value in fields.items() if name not in names}


def _with_risk(fields: Fields) -> Fields:
    """Format 2 held the shortfall at held-out rows, whose posterior mean is the risk."""
    height = {"risk": abs(fields["bias"]), "shortfall": fields["bias"]}
    return _without("bias", "bias_norm", "bias_level")(fields) | height


def _with_posterior_spread(fields: Fields) -> Fields:
    """Format 2 held a witness's plain noise, in the directions after the first."""
    spread = fields["spread"]
    is_noise = np.arange(len(spread.signal)) > 0
    noise_kept = is_noise * np.sqrt(spread.factors.mean())
    return fields | {"spread": replace(spread, signal=1.0 * ~is_noise, fixed_scale=noise_kept)}


def _as_witness(fields: Fields) -> Fields:
    bands = fields["report"].bands
    risk = float(bands["factor"] @ bands["noise"])
    return _with_posterior_spread(_with_risk(fields)) | {"risk": risk}


def _built(tag: str, **fields: Any) -> Any:
    return BY_TAG[tag].put_together(fields)


def _with_weights_in_design(fields: Fields) -> Fields:
    design = replace(fields["design"], weights=fields["weights"])
    return _without("weights")(fields) | {"design": design}


def _with_buckets(fields: Fields) -> Fields:
    """Format 2 had one cell for all of a column's rare categories."""
    return _without("is_numeric")(fields) | {"buckets": 1 * ~fields["is_numeric"]}


def _with_table(fields: Fields) -> Fields:
    """Format 2 made its margins' features when asked: a Gaussian kernel's on 57 normal scores, or
    the categories' indicators. A gap had the mean of the rest."""
    grid, tables = np.linspace(-3.5, 3.5, 57), []
    values, vectors = np.linalg.eigh(np.exp(-((grid[:, None] - grid) ** 2) / 3))
    of_numbers = (vectors * np.sqrt(np.abs(values)))[:, values > 1e-4 * values[-1]]
    for knots, shares, is_numeric in zip(
        fields["knots"], fields["shares"], fields["is_numeric"], strict=True
    ):
        table = of_numbers if is_numeric else np.eye(57)[:, np.append(np.isfinite(knots), True)]
        table = np.vstack([table, shares[:-1] @ table / (shares[:-1].sum() or 1)])
        tables.append(np.column_stack([table, np.arange(58) == 57]) if shares[-1] else table)
    has_gaps, table = fields["shares"][:, -1] > 0, np.hstack(tables)
    widths = np.array([own.shape[1] for own in tables]) - has_gaps
    parts = {
        "table": table,
        "variances": np.ones(table.shape[1]),
        "widths": widths,
        "has_gaps": has_gaps,
    }
    return _without("shares")(_with_buckets(fields)) | parts


def _with_column_scores(fields: Fields) -> Fields:
    scores = fields["column_scores"]
    parts = np.column_stack([scores[:, 0], np.full(len(scores), -np.inf)])
    return fields | {"column_scores": _built("ColumnScores", scores=scores, parts=parts)}


def _with_design_of_rows(fields: Fields) -> Fields:
    stratum = np.repeat(fields["comparisons"].stratum, fields["comparisons"].sizes)
    return fields | {"design": _built("Design", unit=np.arange(len(stratum)), stratum=stratum)}


def _with_views(fields: Fields) -> Fields:
    """Format 2 held a monitor's columns one by one, with a cell at each cut and one between cuts.

    The features keep their values and their order, so the sums and the thresholds still hold.
    """
    like, features = fields["like"], fields["features"]
    columns, most = features["columns"], 62
    knots, tables, variances = np.full((len(columns), most), np.inf), [], []
    for j, column in enumerate(columns):
        own, old = column["bounds"][:: 1 if column["is_numeric"] else 2], column["table"]
        knots[j, : len(own)], cells = own, np.arange(most + 1)
        at = (
            np.minimum(cells, len(own))
            if column["is_numeric"]
            else (2 * cells + 1) * (cells < len(own))
        )
        tables.append(old[np.append(at, -1)])
        variances += [column["variances"], np.ones(old.shape[1] - len(column["variances"]))]
    widths = np.array([len(column["variances"]) for column in columns])
    has_gaps = np.array([table.shape[1] for table in tables]) > widths
    margins = _built(
        "Margins",
        names=tuple(like.names),
        by_name=like.layout == "frame",
        knots=knots,
        buckets=np.array([int(not column["is_numeric"]) for column in columns]),
        table=np.hstack(tables),
        variances=np.concatenate(variances),
        widths=widths,
        has_gaps=has_gaps,
    )
    joint = features["joint"] and _built(
        "Whitened", places=features["coordinates"], **features["joint"]
    )
    views = _built("Views", ladder=(), margins=margins, missing=like.missing, whitened=joint)
    # A column without directions had no view of its values.
    earlier = np.cumsum((widths > 0) + 1 * has_gaps) - has_gaps
    redundancy = np.insert(fields["redundancy"], earlier[widths == 0], 1)
    return _without("features")(fields) | {"views": views, "redundancy": redundancy}


def _with_clock(fields: Fields) -> Fields:
    return _without("by")(fields) | {
        "layout": _built("Layout", by=fields["by"]),
        "clock": _built("Clock"),
    }


def _with_fixed_signs(fields: Fields) -> Fields:
    """Release 0.1 learnt a sensor's slopes on eigenfunctions with the signs that a factor gave."""
    smoother, signs = fields["smoother"], 1.0
    if not fields.get("fixed_signs") and (inputs := smoother.ridge.components).nystrom is None:
        matrix = smoother.gram.matrix()
        tolerance = 1e-14 * (inputs.weights * matrix.diagonal()).max()
        _, vectors = principal_axes(gram_factor(centre_gram(matrix, inputs.weights), tolerance))
        signs = np.sign(np.sum(vectors[:, : len(inputs.values)] * inputs.vectors, axis=0))
    return _without("fixed_signs")(fields) | {"slopes": fields["slopes"] * signs}


def _with_rows(fields: Fields) -> Fields:
    """A covariance of release 0.1 has an atom for each row."""
    return fields | {"rows": fields.get("rows") or len(fields["space_x"].atoms)}


def _with_all_measures(fields: Fields) -> Fields:
    """What release 0.1's studies did not measure is NaN."""
    measures = fields["measures"]
    like = dict.fromkeys(["radius", "interval_width", "interval_score"], "ball")
    like["pointwise_error"] = "loss"
    blank = {name: np.full(measures[other].shape, np.nan) for name, other in like.items()}
    return fields | {"measures": measures | _without(*measures)(blank)}


def _with_zeros(name: str, like: str) -> Upgrade:
    return lambda fields: fields | {name: np.zeros(np.shape(fields[like]))}


_FROM_FORMAT: dict[int, dict[str, Upgrade]] = {
    1: {"FitReport": _with_centre_kind},
    2: {
        "Posterior": _with_risk,
        "DrawnPosterior": _with_risk,
        "ProcessPosterior": _with_risk,
        "RulePosterior": _with_risk,
        "SketchedPosterior": _with_risk,
        "Witness": _as_witness,
        "EffectPosterior": _with_posterior_spread,
        "MMDEffect": _without("is_format_1"),
        "HSICEffect": _without("is_format_1"),
        "Hierarchy": with_estimates,
        "Samples": _with_weights_in_design,
        "PairedRows": _with_weights_in_design,
        "Margins": _with_table,
        "ScoreKernel": _with_buckets,
        "ConditionalTest": _with_column_scores,
        "Screen": _with_design_of_rows,
        "Monitor": _with_clock,
        "Detector": _with_views,
        "Baseline": _with_zeros("correlation", like="centre"),
        "Window": _with_zeros("echo", like="total"),
        "RecentRows": lambda fields: fields | {"context": np.zeros((len(fields["update"]), 1))},
        "Sensor": _with_fixed_signs,
        "Covariance": _with_rows,
        "RiskStudy": _with_all_measures,
        "BandFit": _without("least"),
        "Bayes": _without("limit", "rescale"),
        "EmpiricalBayes": _without("limit", "rescale"),
    },
}
