"""The stored form of the drift monitor. Each class's docstring says what its fields hold."""

from typing import Any

import numpy as np

from bayeskme.data.labels import storable
from bayeskme.data.sample import object_array
from bayeskme.storage.schema import Fields, Schema

_MONITOR_FIELDS = (
    "false_alarm_every layout clock history_length detector window recent_rows updates last_reset"
)
_UPDATE_FIELDS = ("label", "rows", "evidence", "threshold", "by_column", "deviation")


def _monitor_fields(monitor: Any) -> Fields:
    """The updates are stored as one array for each of their fields, and not as hundreds."""
    history = {}
    for name in _UPDATE_FIELDS:
        values = [getattr(update, name) for update in monitor.recent_updates]
        history[name] = object_array(storable(values)) if name == "label" else np.array(values)
    return {name: getattr(monitor, name) for name in _MONITOR_FIELDS.split()} | {"history": history}


def _monitor_from(kind: Any, fields: Fields) -> Any:
    history = fields.pop("history")
    updates = zip(*(history[name] for name in _UPDATE_FIELDS), strict=True)
    return kind.restored(fields, updates)


def _recent_rows_fields(recent: Any) -> Fields:
    return recent._asdict() | {"labels": object_array(storable(recent.labels))}


SCHEMAS = (
    Schema(
        "Monitor",
        "monitoring.monitor:Monitor",
        f"{_MONITOR_FIELDS} history",
        is_result=True,
        to_fields=_monitor_fields,
        from_fields=_monitor_from,
    ),
    Schema(
        "Detector",
        "monitoring.detector:Detector",
        "like views baseline redundancy decays sizes thresholds faint expectation",
    ),
    Schema("FaintCells", "data.faint:FaintCells", "positions values"),
    Schema("Expectation", "monitoring.expectation:Expectation", "periods harmonics margins slopes"),
    Schema("Layout", "monitoring.stream:Layout", "by given like"),
    Schema("Clock", "monitoring.stream:Clock", "kind step last"),
    Schema(
        "Baseline",
        "monitoring.baseline:Baseline",
        "centre scale between centre_variance skew_up skew_down rows batches correlation",
    ),
    Schema("Window", "monitoring.baseline:Window", "total weight variance skew echo"),
    Schema(
        "RecentRows",
        "monitoring.stream:RecentRows",
        "rows labels update context",
        to_fields=_recent_rows_fields,
    ),
)
