"""Comparing with the answers that release 0.1 gave from its own files and pickles."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

FOLDER = Path(__file__).parents[1] / "fixtures" / "released"
ROUNDING = 1e-5
MONTE_CARLO = 0.15
# Differences of kernel values, which are of order one, can be rounding and nothing else.
_NEGLIGIBLE = 1e-7


# These come from today's posterior or analogues, so they need only be of the recorded size.
METHOD = 0.6


class Within(NamedTuple):
    """An answer with its own tolerance, as a share of its largest entry."""

    value: Any
    tolerance: float = MONTE_CARLO


def check(kind, area, case, answers, tolerance=ROUNDING):
    """Compare a dict of answers with the recorded ones, and report all that differ."""
    path = FOLDER / f"{area}.json"
    recorded = json.loads(path.read_text(encoding="utf-8"))
    given = dict(_flatten(f"{kind}/{area}/{case}", answers, tolerance))
    names = [name for name in recorded if name.startswith(f"{kind}/{area}/{case}/")]
    assert names, f"No answer is recorded for {kind}/{area}/{case}."
    faults = [f"{name}: {fault}" for name in names if (fault := _fault(name, given, recorded))]
    assert not faults, "\n".join(["These differ from release 0.1.0.", *faults])


def _flatten(name, answer, tolerance):
    """Yield (name, (flat array, tolerance)). A table gives its index, and each of its columns."""
    if isinstance(answer, Within):
        yield from _flatten(name, answer.value, max(tolerance, answer.tolerance))
    elif isinstance(answer, dict):
        for key, part in answer.items():
            yield from _flatten(f"{name}/{key}", part, tolerance)
    elif isinstance(answer, pd.DataFrame):
        yield from _flatten(name, {"index": _labels(answer.index), **dict(answer)}, tolerance)
    else:
        values = np.asarray(answer).ravel()
        is_numeric = values.dtype.kind in "biuf"
        yield name, (values.astype(float) if is_numeric else _labels(values), tolerance)


def _labels(values):
    return np.array([str(value) for value in values.tolist()])


def _to_json(values):
    if values.dtype.kind != "f":
        return values.tolist()
    return [None if np.isnan(value) else float(f"{value:.8g}") for value in values]


def _fault(name, given, recorded):
    if name not in given:
        return "is no longer given"
    (values, tolerance), expected = given[name], recorded[name]
    if values.dtype.kind != "f":
        is_right = values.tolist() == expected
    else:
        numbers = np.array(expected, dtype=float)
        largest = np.abs(numbers[np.isfinite(numbers)]).max(initial=0)
        is_right = values.shape == numbers.shape and np.allclose(
            values, numbers, rtol=0, atol=tolerance * largest + _NEGLIGIBLE, equal_nan=True
        )
    return None if is_right else f"{_to_json(values)[:8]}, and was {expected[:8]}"
