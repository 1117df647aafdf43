"""The examples in the README, the docs and the docstrings run, and print what they are shown to print.

A page's `python` blocks run in order, in one namespace. Where a `text` block follows one with only blank
lines between, it is that block's output: `...` matches anything, and all runs of white space are equal.
"""

import doctest
import importlib
import io
import pkgutil
import re
from contextlib import redirect_stdout
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
EXAMPLE = re.compile(r"```python\n(?P<code>.*?)```(?:\s*```text\n(?P<output>.*?)```)?", re.DOTALL)
LENIENCE = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE | doctest.DONT_ACCEPT_TRUE_FOR_1
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if EXAMPLE.search(page.read_text("utf-8"))
]


def wrong_outputs(text, name):
    """Run the examples of a page, and describe each that does not print what the page shows."""
    namespace = {"__name__": "example"}
    wrong = []
    for example in EXAMPLE.finditer(text):
        lines_before = text.count("\n", 0, example.start("code"))
        code = "\n" * lines_before + example["code"]  # so that a traceback has the page's line numbers
        with redirect_stdout(io.StringIO()) as stream:
            exec(compile(code, name, "exec"), namespace)
        shown = example["output"]
        printed = stream.getvalue()
        if shown is not None and not doctest.OutputChecker().check_output(shown, printed, LENIENCE):
            wrong.append(f"{name}:{lines_before} is shown to print\n{shown}but prints\n{printed}")
    return wrong


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wrong = wrong_outputs(page.read_text("utf-8"), page.name)
    if wrong:
        pytest.fail("\n".join(wrong), pytrace=False)


@pytest.mark.parametrize(
    ("between", "shown", "passes"),
    [
        ("", "x is 0.25", True),
        ("", "x  is\n0.2...", True),
        ("", "x is 0.26", False),
        ("", "earlier\nx is 0.25", False),
        ("A file might hold:", "something else", True),
    ],
    ids=["same", "spaced-and-cut", "other", "of-an-earlier-block", "after-prose"],
)
def test_an_output_is_held_to_the_block_just_before_it(between, shown, passes):
    page = (
        "```python\nx = 0.25\nprint('earlier')\n```\n\n"
        "```python\nprint('x is', x)\n```\n"
        f"{between}\n```text\n{shown}\n```\n"
    )
    assert (not wrong_outputs(page, "page.md")) == passes


@pytest.mark.parametrize(
    "package", ["msrf_graph", *sorted(path.name for path in ROOT.glob("plugins/msrf_*"))]
)
def test_docstrings(package):
    modules = pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}.")
    results = [
        doctest.testmod(importlib.import_module(m.name)) for m in modules if not m.name.endswith("__main__")
    ]
    assert sum(result.attempted for result in results) > 0
    assert not any(result.failed for result in results)
