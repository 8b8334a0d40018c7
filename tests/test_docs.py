"""The examples in the README and the manual run and give what they show, and their links lead somewhere."""

import ast
import contextlib
import doctest
import io
import re
import shutil
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A block of code, and any block of text straight after it, which shows what it prints.
BLOCK = re.compile(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)
EXAMPLES = {page.name: BLOCK.findall(page.read_text(encoding="utf-8")) for page in PAGES}
RESULT = "# => "


def check(shown, actual):
    """As in a doctest, `...` stands for anything."""
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(shown, actual, flags), f"The page has {shown!r}, but it is {actual!r}"


def output_of(expression):
    """What it prints, or else its value as the interpreter would show it."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        value = expression()
    return printed.getvalue() if value is None else repr(value)


def run(code, scope, name):
    """Run a block, checking each result that a comment shows. Return what else it prints."""
    lines, tree = code.splitlines(), ast.parse(code)
    unchecked = {row: line.partition(RESULT)[2] for row, line in enumerate(lines, start=1) if RESULT in line}
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and (row := node.end_lineno) in unchecked:
            node.value = ast.parse(f"_shows({row}, lambda: {ast.unparse(node.value)})", mode="eval").body
    scope["_shows"] = lambda row, expression: check(unchecked.pop(row), output_of(expression))
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(tree, name, "exec"), scope)
    assert not unchecked, "A result is shown beside something that is no expression, or that was not reached"
    return printed.getvalue()


@pytest.mark.parametrize("name", [name for name, blocks in EXAMPLES.items() if blocks])
def test_python_examples_run_and_give_what_they_show(name, tmp_path, monkeypatch):
    matplotlib.use("Agg")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "docs").mkdir()
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "example"}
    for code, text in EXAMPLES[name]:
        printed = run(code, scope, name)
        if text:
            check(text, printed)
    assert len(scope) > 3


@pytest.mark.parametrize("code", ["1 + 1  # => 3", "print(0.25)  # => 0.3...", "x = 2  # => 2"])
def test_a_wrong_or_unchecked_result_fails(code):
    with pytest.raises(AssertionError):
        run(code, {}, "page")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    text = re.sub(r"`[^`]*`", "", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []
