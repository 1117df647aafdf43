"""Runs a lesson as a notebook would, but in this process, and keeps the notebook with its outputs.

The tests call `run`. The site calls `notebook_of`, which reuses the last run unless the lesson or the library
has changed since. So `make test site` runs each lesson once.
"""

import ast
import base64
import hashlib
import io
import sys
import tempfile
import warnings
from contextlib import chdir, redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import jupytext
import matplotlib.pyplot as plt
import nbformat
import numpy as np
from matplotlib.figure import Figure
from nbformat import NotebookNode
from nbformat.v4 import new_output

ROOT = Path(__file__).parent.parent
LESSONS = sorted(ROOT.glob("tutorials/[0-9][0-9]_*.py"))
KEPT = ROOT / "build" / "lessons"
_RUN_BY_LESSONS = "msrf_graph/**/*.py", "plugins/**/*.py", "plugins/**/*.npz", "tutorials/mean_field/*.py"
_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def solutions_of(lesson: Path) -> Path:
    return lesson.parent / "solutions" / lesson.name


def notebook_of(path: Path) -> NotebookNode:
    kept = _kept(path)
    return nbformat.read(kept, 4) if kept.exists() else run(path)


def run(path: Path) -> NotebookNode:
    """Run every cell, in an empty folder that must stay empty."""
    text = path.read_text("utf-8")
    notebook = jupytext.reads(text, "py:percent")
    notebook.metadata = NotebookNode(kernelspec=_KERNEL)
    namespace = {"__name__": "__main__", "__file__": str(path)}
    plt.switch_backend("agg")
    plt.close("all")
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        # What a lesson sets must not reach the next.
        warnings.catch_warnings(),
        plt.rc_context(),
        np.printoptions(),
        patch.object(sys, "path", sys.path.copy()),
    ):
        start = 0
        for count, cell in enumerate((cell for cell in notebook.cells if cell.cell_type == "code"), 1):
            start = max(text.find(f"\n{cell.source}\n", start), start)
            blank_lines = "\n" * text.count("\n", 0, start + 1)  # so a traceback has the file's line numbers
            cell.outputs = _outputs(blank_lines + cell.source, path, namespace)
            cell.execution_count = count
        if written := sorted(file.name for file in Path().iterdir()):
            raise RuntimeError(f"{path.name} wrote files: {', '.join(written)}")

    kept = _kept(path)
    kept.parent.mkdir(parents=True, exist_ok=True)
    for old in kept.parent.iterdir():
        old.unlink()
    nbformat.write(notebook, kept)
    return notebook


def _outputs(source: str, path: Path, namespace: dict[str, Any]) -> list[NotebookNode]:
    """What a cell prints, warns of and shows, in order, with the value of its last line."""
    outputs = []
    printed = io.StringIO()

    def end_text() -> None:
        if printed.getvalue():
            outputs.append(new_output("stream", name="stdout", text=printed.getvalue()))
            printed.seek(0)
            printed.truncate()

    def display(value: Any) -> None:
        end_text()
        outputs.append(new_output("display_data", _forms(value)))

    def show() -> None:
        for number in plt.get_fignums():
            display(plt.figure(number))
        plt.close("all")

    def warn(message: Any, category: type, *place: Any) -> None:
        print(f"{category.__name__}: {message}")

    module = ast.parse(source, path)
    last: ast.expr = ast.Constant(None, lineno=1, col_offset=0)
    if module.body and isinstance(module.body[-1], ast.Expr) and not source.endswith(";"):
        last = module.body[-1].value
        module.body.pop()
    with (
        redirect_stdout(printed),
        patch.object(plt, "show", show),
        patch.object(warnings, "showwarning", warn),
    ):
        exec(compile(module, path, "exec"), namespace)
        value = eval(compile(ast.Expression(last), path, "eval"), namespace)
        if value is not None:
            display(value)
        show()
    end_text()
    return outputs


def _forms(value: Any) -> dict[str, str]:
    """By media type."""
    forms = {"text/plain": repr(value)}
    if isinstance(value, Figure):
        picture = io.BytesIO()
        value.savefig(picture, format="png")
        forms["image/png"] = base64.b64encode(picture.getvalue()).decode()
    elif hasattr(value, "_repr_html_"):
        forms["text/html"] = value._repr_html_()
    return forms


def _kept(path: Path) -> Path:
    digest = hashlib.sha256(_library_digest() + path.read_bytes()).hexdigest()
    return KEPT / path.parent.name / path.stem / f"{digest[:16]}.ipynb"


@cache
def _library_digest() -> bytes:
    files = [Path(__file__), *(file for pattern in _RUN_BY_LESSONS for file in sorted(ROOT.glob(pattern)))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()
