"""The manual's code and the examples run, and what the manual points to exists."""

import re
import runpy
from pathlib import Path

import pytest

import bayeskme as bk
from bayeskme import learn

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))


def text_of(path):
    return path.read_text(encoding="utf-8")


def code_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", text_of(page), re.MULTILINE | re.DOTALL)


def file_name(path):
    return path.name


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def marked(page):
    """Pages that compile, or that repeat many fits, are slow."""
    is_slow = re.search(
        r"prior=|jax\.|risk_study|graphical|az\.compare", "".join(code_blocks(page))
    )
    return pytest.param(page, marks=[pytest.mark.slow] * bool(is_slow), id=page.name)


@pytest.mark.parametrize("page", [marked(page) for page in PAGES if code_blocks(page)])
def test_the_code_of_a_page_runs_in_order(page):
    namespace = {"__name__": "__main__"}
    for number, block in enumerate(code_blocks(page), start=1):
        exec(compile(block, f"{page.name}, block {number}", "exec"), namespace)


@pytest.mark.parametrize("example", EXAMPLES, ids=file_name)
@pytest.mark.slow
def test_an_example_prints_a_result_and_draws_a_figure(example, tmp_path, capsys):
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out
    assert list(tmp_path.glob("*.png"))


@pytest.mark.parametrize("page", PAGES, ids=file_name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", re.sub(r"`[^`]*`", "", text_of(page)))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_lists_every_public_name():
    reference = text_of(ROOT / "docs" / "reference.md")
    names = [*bk.__all__, *bk.kernels.__all__, *bk.graphical.__all__, *learn.__all__]
    names += bk.jax.__all__
    assert [name for name in names if not re.search(rf"[`.]{name}\b", reference)] == []


@pytest.mark.slow
def test_the_published_tables_are_the_benchmarks_results(python):
    python(ROOT / "benchmarks" / "publish.py", "--check")
