"""Every public call explains itself, and the examples in the docstrings run."""

import doctest
import importlib
import inspect
import pkgutil

import numpy as np
import pandas as pd
import pytest

import bayeskme as bk

MODULES = [each.name for each in pkgutil.walk_packages(bk.__path__, "bayeskme.")]
EXAMPLES = [
    found
    for name in MODULES
    for found in doctest.DocTestFinder().find(importlib.import_module(name))
    if found.examples
]
NAMESPACES = [bk, bk.kernels, bk.graphical, bk.learn, bk.jax]
PUBLIC = [getattr(namespace, name) for namespace in NAMESPACES for name in namespace.__all__]
FUNCTIONS = list(filter(inspect.isfunction, PUBLIC))


@pytest.mark.parametrize("docstring", EXAMPLES, ids=lambda found: found.name)
def test_an_example_prints_what_it_says(docstring, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    docstring.globs = {"np": np, "pd": pd, "bk": bk}
    report = []
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    assert runner.run(docstring, out=report.append).failed == 0, "".join(report)


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_a_public_function_documents_its_parameters_its_result_and_its_use(function):
    text = inspect.getdoc(function)
    assert [part for part in ("Parameters\n--", "Returns\n--", ">>>") if part not in text] == []
    assert [name for name in inspect.signature(function).parameters if name not in text] == []


def test_every_public_class_has_an_example():
    classes = filter(inspect.isclass, PUBLIC)
    assert [each.__name__ for each in classes if ">>>" not in each.__doc__] == []
