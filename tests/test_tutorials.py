"""The lessons and their solutions run, and have their parts. `make site` shows the outputs of these runs."""

import os
import re
import subprocess
import sys

import pytest
from markdown import markdown
from math_core import LatexError

import lessons
from lessons import LESSONS, ROOT, solutions_of
from pages import blocks_of
from typesetting import html_of


def prose_of(notebook):
    return "\n\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")


def exercises_of(lesson):
    """The number and the kind of each."""
    _, exercises = lesson.read_text("utf-8").split("\n# ## Exercises\n")
    return re.findall(r"^# (\d)\. \W*(\w+)", exercises, re.MULTILINE)


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_runs_and_has_its_parts(lesson):
    notebook = lessons.run(lesson)
    prose = prose_of(notebook)
    assert prose.startswith(f"# {int(lesson.name[:2])}. ")
    for part in ("**You need", "**You will learn", "\n## Summary\n"):
        assert part in prose
    assert "<math" in html_of(prose)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert any("assert" in cell.source for cell in code)
    assert any("image/png" in output.get("data", ()) for cell in code for output in cell.outputs)
    kinds = [kind for _, kind in exercises_of(lesson)]
    assert 4 <= len(kinds) <= 6
    assert set(kinds) == {"Check", "Build", "Think"}


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_the_solutions_run_and_answer_each_exercise(lesson):
    prose = prose_of(lessons.run(solutions_of(lesson)))
    html_of(prose)
    answered = re.findall(r"^## (?:Exercise )?(\d)", prose, re.MULTILINE)
    assert answered == [number for number, _ in exercises_of(lesson)]


def test_the_front_page_lists_each_lesson():
    page = (ROOT / "docs" / "tutorials.md").read_text("utf-8")
    assert re.findall(r"^\| \d+ \| .*\(\.\./tutorials/(.*?)\)", page, re.MULTILINE) == [
        own.name for own in LESSONS
    ]


@pytest.fixture
def lesson_of(tmp_path, monkeypatch):
    monkeypatch.setattr(lessons, "KEPT", tmp_path / "kept")

    def write(*cells):
        path = tmp_path / "lesson.py"
        path.write_text("".join(f"# %%\n{cell}\n\n" for cell in cells))
        return path

    return write


def test_outputs_come_in_order_and_stay_text(lesson_of):
    drawing = "import matplotlib.pyplot as plt\nprint(1)\nplt.figure()\nplt.show()\nprint(2)"
    notebook = lessons.run(lesson_of(drawing, r"print('```\n<b>$x$')", "'<i>'"))
    assert [output.get("text") for output in notebook.cells[0].outputs] == ["1\n", None, "2\n"]
    page = markdown("\n\n".join(blocks_of(notebook)), extensions=["pymdownx.superfences"])
    assert page.count("<img") == 1
    assert "```\n&lt;b&gt;$x$" in page
    assert "<i>" not in page


def test_the_site_reuses_a_run_until_the_lesson_or_the_library_changes(lesson_of, monkeypatch):
    def printed(notebook):
        return notebook.cells[0].outputs[0].text

    path = lesson_of("import uuid\nprint(uuid.uuid4())")
    first = printed(lessons.run(path))
    assert printed(lessons.notebook_of(path)) == first
    monkeypatch.setattr(lessons, "_library_digest", lambda: b"another")
    assert printed(lessons.notebook_of(path)) != first
    assert printed(lessons.notebook_of(lesson_of("print(1)"))) == "1\n"


def test_a_faulty_lesson_fails(lesson_of):
    with pytest.raises(ZeroDivisionError) as caught:
        lessons.notebook_of(lesson_of("x = 0", "1 / x"))
    assert caught.traceback[-1].lineno + 1 == 5
    with pytest.raises(RuntimeError, match="wrote files: notes"):
        lessons.run(lesson_of("open('notes', 'w').close()"))
    with pytest.raises(LatexError, match="nosuch"):
        html_of(r"$\nosuch x$")


def test_the_mean_field_package_installs_and_is_found(tmp_path):
    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        return subprocess.check_output([sys.executable, *arguments], env=environment, text=True)

    options = "--no-deps", "--no-build-isolation", "--no-index", "--target", tmp_path
    python("-m", "pip", "install", *options, ROOT / "tutorials/mean_field")
    assert "mean-field" in python("-m", "msrf_graph", "plugins")
    script = "import msrf_graph as mg, msrf_graph.testing as t; print(mg.compare(t.random_model(0, 4)))"
    (row,) = (line for line in python("-c", script).splitlines() if line.startswith("mean-field"))
    assert row.endswith("approximate")
