"""Bringing the fields of an older format up to date, for files and released pickles alike.

An upgrade takes one object's stored fields, whose own parts are already upgraded and built, and
gives the fields of the next format. A field that it leaves out takes the class's default.
"""

from dataclasses import replace

import numpy as np

from bayeskme.storage.schema import Fields, Upgrade

CURRENT_FORMAT = 3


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


def _marked(fields: Fields) -> Fields:
    """`by_column` computes its table when asked, and for these effects it must stay the same."""
    return fields | {"is_format_1": True}


_FROM_FORMAT: dict[int, dict[str, Upgrade]] = {
    1: {
        "FitReport": _with_centre_kind,
        "MMDEffect": _marked,
        "HSICEffect": _marked,
        "Hierarchy": lambda fields: fields | {"is_from_format_1": True},
    },
    2: {
        "Posterior": _with_risk,
        "DrawnPosterior": _with_risk,
        "GroupPosterior": _with_risk,
        "ProcessPosterior": _with_risk,
        "RulePosterior": _with_risk,
        "SketchedPosterior": _with_risk,
        "Witness": _as_witness,
        "EffectPosterior": _with_posterior_spread,
        "BandFit": _without("least"),
        "Bayes": _without("limit", "rescale"),
        "EmpiricalBayes": _without("limit", "rescale"),
    },
}
