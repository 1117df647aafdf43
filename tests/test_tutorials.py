import os
import runpy
import subprocess
import sys
from pathlib import Path

import jupytext
import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("path", sorted(ROOT.glob("tutorials/[0-9][0-9]_*.py")), ids=lambda path: path.stem)
def test_it_opens_as_a_notebook_and_runs_as_a_script(path, tmp_path, monkeypatch):
    cells = jupytext.read(path).cells
    assert cells[0].cell_type == "markdown"
    assert any("## Solutions" in cell.source for cell in cells[:-1])
    shown = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", lambda: (plt.gcf().canvas.draw(), shown.append(plt.close("all"))))
    runpy.run_path(str(path), run_name="__main__")
    assert shown
    assert not list(tmp_path.iterdir())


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
