"""The stored form of the drift monitor. Each class's docstring says what its fields hold."""

from typing import Any

import numpy as np

from bayeskme.data.labels import storable
from bayeskme.data.sample import object_array
from bayeskme.storage.schema import Fields, Schema

_MONITOR_FIELDS = (
    "false_alarm_every by history_length detector window recent_rows updates last_reset"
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
        "like features baseline redundancy decays sizes thresholds faint",
    ),
    Schema("FaintCells", "data.faint:FaintCells", "positions values"),
    Schema("MonitorFeatures", "monitoring.features:RowFeatures", "columns coordinates joint"),
    Schema(
        "ColumnFeatures",
        "monitoring.column_features:ColumnFeatures",
        "bounds table variances is_numeric",
    ),
    Schema(
        "JointFeatures",
        "monitoring.features:JointFeatures",
        "centre whitening axis_variances landmarks loadings kernel_centre kernel_variances",
    ),
    Schema(
        "Baseline",
        "monitoring.baseline:Baseline",
        "centre scale between centre_variance skew_up skew_down rows batches",
    ),
    Schema("Window", "monitoring.evidence:Window", "total weight variance skew"),
    Schema(
        "RecentRows",
        "monitoring.batches:RecentRows",
        "rows labels update",
        to_fields=_recent_rows_fields,
    ),
)
