"""Programs keep working: no public name or argument in fixtures/api.json may go or be narrowed.

After adding to the API and to docs/reference.md, run this file to pin the additions.
"""

import inspect
import json
import re
from pathlib import Path

import pytest

import bayeskme as bk
from bayeskme import learn
from bayeskme.storage.schemas import BY_TAG

RESULTS = {tag: each.stored_class for tag, each in BY_TAG.items() if each.is_result}
PINS = Path(__file__).parent / "fixtures" / "api.json"
REFERENCE = Path(__file__).parents[1] / "docs" / "reference.md"
OPERATORS = [
    f"__{name}__"
    for name in ["call", "add", "sub", "mul", "rmul", "truediv", "neg", "matmul", "getitem"]
]
CONSTRUCTED_RESULTS = {"Sketch", "Monitor", *learn.__all__}
NEVER_CONSTRUCTED = [bk.Estimator, bk.kernels.Kernel, bk.jax.KernelMean]
NEVER_CONSTRUCTED += [kind for tag, kind in RESULTS.items() if tag not in CONSTRUCTED_RESULTS]


def parameters(function):
    """[name, how it may be passed, default], or nothing for an attribute."""
    if function in NEVER_CONSTRUCTED or not (
        inspect.isfunction(function) or inspect.isclass(function)
    ):
        return []
    if inspect.isclass(function) and issubclass(function, Exception):
        return []
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
        if each.name not in ("self", "columns", "meanings") and not each.name.startswith("_")
    ]


def offered():
    """Every export, and each member of an exported or returned class that the reference names."""
    named = {*re.findall(r"\.(\w+)", REFERENCE.read_text(encoding="utf-8")), *OPERATORS}
    named |= {"fit", "predict", "transform", "decision_function", "get_support"}
    things = dict(RESULTS)
    for prefix, module in {
        "": bk,
        "kernels.": bk.kernels,
        "graphical.": bk.graphical,
        "learn.": learn,
        "jax.": bk.jax,
    }.items():
        things |= {prefix + name: getattr(module, name) for name in module.__all__}
    found = {}
    for name, thing in things.items():
        found[name] = parameters(thing)
        if inspect.isclass(thing):
            # An attribute that only instances have is declared by its annotation.
            declared = (name for kind in thing.__mro__ for name in inspect.get_annotations(kind))
            members = dict.fromkeys(declared) | dict(inspect.getmembers(thing))
            if issubclass(thing, bk.Estimator):
                members.pop("estimate", None)  # The reference means an effect's.
            found |= {f"{name}.{m}": parameters(members[m]) for m in named & set(members)}
    return found


def narrowings(pinned, present):
    """The arguments with which an old call would fail, or would mean something else."""
    place = {name: j for j, (name, _, _) in enumerate(present)}
    faults = []
    for j, (name, kind, default) in enumerate(pinned):
        _, now, now_default = present[place[name]] if name in place else (None, None, None)
        is_passable = (
            now is not None if kind == "KEYWORD_ONLY" else (now, place.get(name)) == (kind, j)
        )
        if not is_passable or default not in (None, now_default):
            faults.append(name)
    old = [name for name, _, _ in pinned]
    required = [name for name, kind, default in present if default is None and "VAR" not in kind]
    return faults + [name for name in required if name not in old]


def test_nothing_pinned_is_removed_or_narrowed():
    pinned, present = json.loads(PINS.read_text(encoding="utf-8")), offered()
    assert [name for name in pinned if name not in present] == []
    assert {name: bad for name in pinned if (bad := narrowings(pinned[name], present[name]))} == {}


def test_everything_offered_is_pinned():
    assert offered() == json.loads(PINS.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("changed", "faults"),
    [
        (lambda X, Y=None, *, seed=0, more=1: 0, []),
        (lambda X, Y=None: 0, ["seed"]),
        (lambda X, *, Y=None, seed=0: 0, ["Y"]),
        (lambda X, Y=None, *, seed=1: 0, ["seed"]),
        (lambda X, Y=None, *, seed=0, more: 0, ["more"]),
    ],
)
def test_a_narrowed_signature_is_noticed(changed, faults):
    assert narrowings(parameters(lambda X, Y=None, *, seed=0: 0), parameters(changed)) == faults


if __name__ == "__main__":
    if PINS.exists():
        test_nothing_pinned_is_removed_or_narrowed()
    lines = (f"{json.dumps(name)}: {json.dumps(own)}" for name, own in sorted(offered().items()))
    PINS.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
