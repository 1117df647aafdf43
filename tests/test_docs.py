"""The examples in the README, the docs and the docstrings run."""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
EXAMPLE = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if EXAMPLE.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(
        compile("\n".join(EXAMPLE.findall(page.read_text("utf-8"))), page.name, "exec"),
        {"__name__": "example"},
    )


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
