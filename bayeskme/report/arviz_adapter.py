"""The only module that talks to ArviZ, whose 0.x and 1.x interfaces differ."""

import functools
import importlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

_GROUPS_WITHOUT_DRAWS = ("observed_data", "constant_data")


@contextmanager
def _quietly() -> Iterator[None]:
    """ArviZ 0.23 announces 1.x and uses deprecated pandas calls; our users can act on neither."""
    with warnings.catch_warnings():
        for category in (FutureWarning, DeprecationWarning, PendingDeprecationWarning):
            warnings.simplefilter("ignore", category)
        yield


@functools.cache
def _arviz() -> Any:
    """Imported on first use, since that takes seconds."""
    with _quietly():
        return importlib.import_module("arviz")


def _is_legacy() -> bool:
    return _arviz().__version__.startswith("0.")


def _without_slashes(keys: set[str]) -> dict[str, str]:
    """A dot for each slash, which NumPyro's `scope` writes but a DataTree and netCDF refuse."""
    names = {key: key for key in keys if "/" not in key}
    for key in sorted(keys - names.keys()):
        name = key.replace("/", ".")
        while name in names.values():
            name += "_"
        names[key] = name
    return names


def from_groups(
    groups: dict[str, dict[str, np.ndarray]], coords: dict[str, Any], dims: dict[str, list[str]]
) -> Any:
    """An `InferenceData` under ArviZ 0.x, and a `DataTree` under 1.x."""
    xarray, datasets = importlib.import_module("xarray"), {}
    names = _without_slashes({key for group in groups.values() for key in group})
    for name, group in groups.items():
        leading = ["chain", "draw"] if name not in _GROUPS_WITHOUT_DRAWS else []
        variables = {}
        for key, values in group.items():
            unnamed = [f"{names[key]}_dim_{axis}" for axis in range(values.ndim - len(leading))]
            variables[names[key]] = leading + dims.get(key, unnamed), np.array(values)
        if variables:
            dataset = xarray.Dataset(variables, attrs={"inference_library": "bayeskme"})
            labels = {dim: coords.get(dim, np.arange(n)) for dim, n in dataset.sizes.items()}
            datasets[name] = dataset.assign_coords(labels)
    if _is_legacy():
        return _arviz().InferenceData(**datasets)
    return xarray.DataTree.from_dict(datasets)
