"""What the library prints must survive a console or a pipe on Windows."""

import ast
from pathlib import Path

import bayeskme as bk

PACKAGE = Path(bk.__file__).parent


def texts_of(path):
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = (node for node in nodes if isinstance(node, ast.Constant))
    return [node.value for node in constants if type(node.value) is str and node not in docstrings]


def test_every_summary_and_message_fits_the_western_code_page():
    # Figures bring their own fonts, and the reader's patterns are never printed.
    paths = [path for path in PACKAGE.rglob("*.py") if not path.name.endswith("plots.py")]
    paths.remove(PACKAGE / "data" / "text.py")
    texts = [text for path in paths for text in texts_of(path)]
    assert [
        text for text in texts if text.encode("cp1252", "ignore").decode("cp1252") != text
    ] == []
