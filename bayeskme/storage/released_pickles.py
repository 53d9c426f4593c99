"""The table of moved names through which pickles of release 0.1's `learn` estimators load.

Those estimators had no `save`, so users pickled them. A pickle names each class by its module, and
the first that it names is in `bayeskme.learn`, whose import puts the old names in place.
"""

import importlib
import inspect
import pkgutil
import sys
import types
from typing import Any

from bayeskme.storage.schema import Fields
from bayeskme.storage.schemas import BY_TAG, schema_of
from bayeskme.storage.upgrades import REPLACED, RETIRED, upgraded

# For each module of release 0.1, the classes in it whose name was also their stored tag.
_STORED_CLASSES = {
    "data.sample": "Column Sample",
    "embedding.atoms": "Atoms",
    "embedding.component": "Component",
    "embedding.embedding": "Embedding",
    "embedding.fit_report": "FitReport",
    "embedding.posterior": "Posterior ProcessPosterior",
    "embedding.spread": "Spread",
    "estimators.bayesian": "Bayes EmpiricalBayes",
    "estimators.empirical": "Empirical",
    "estimators.gaussian_process": "GaussianProcess",
    "estimators.groups.basis": "Basis",
    "estimators.groups.batch": "Batch",
    "estimators.groups.coupling": "Coupling",
    "estimators.groups.guesses": "Peers SharedShape",
    "estimators.groups.hierarchy": "Hierarchy",
    "estimators.groups.population": "Noise",
    "estimators.groups.posterior": "GroupPosterior",
    "estimators.groups.separate": "Separate",
    "estimators.james_stein": "JamesStein",
    "estimators.rkme": "RKME",
    "estimators.sketched": "SketchedPosterior",
    "estimators.spectral": "Spectral",
    "kernels.base": "Constant Product Sum",
    "kernels.custom": "Precomputed Custom",
    "kernels.delta": "Delta",
    "kernels.dot": "Linear Polynomial",
    "kernels.radial": "Gaussian Laplace Matern RationalQuadratic",
}
# Where the other names in a pickle are now.
_OTHER_NAMES = {
    "data.record:_rebuilt": "storage.released_pickles:rebuild",
    "estimators.groups.stack:Block": "groups.stack:Block",
    "estimators.groups.stack:Stack": "groups.stack:Stack",
}


def rebuild(kind: type, fields: Fields) -> Any:
    """Release 0.1 pickled a record as its class and its fields, which were those of format 1."""
    if kind is dict:
        return fields
    schema = schema_of(kind)
    if schema is None:
        return kind(**fields)
    return schema.put_together(upgraded(schema.tag, fields, version=1))


def upgraded_state(kind: type, state: Fields) -> Fields:
    """Release 0.1's estimators had fewer options, and held scikit-learn's own machine."""
    options = inspect.signature(kind).parameters.items()
    state = {name: option.default for name, option in options} | state
    if "_machine" in state:
        state["_votes"] = BY_TAG["PairwiseVotes"].stored_class.of(state.pop("_machine"))
    return state


def restore_old_names() -> None:
    for module, tags in _STORED_CLASSES.items():
        for tag in tags.split():
            kind = dict if tag in RETIRED[1] else BY_TAG[REPLACED.get(tag, tag)].stored_class
            setattr(_module_or_stand_in(f"bayeskme.{module}"), tag, kind)
    for old, new in _OTHER_NAMES.items():
        module, name = old.split(":")
        setattr(
            _module_or_stand_in(f"bayeskme.{module}"), name, pkgutil.resolve_name(f"bayeskme.{new}")
        )


def _module_or_stand_in(name: str) -> types.ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        return sys.modules.setdefault(name, types.ModuleType(name))
