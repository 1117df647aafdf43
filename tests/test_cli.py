import os
import re
import subprocess
import sys

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pytest
from helpers import potts
from test_formats import BIF, UAI

import msrf_graph as mg
from msrf_graph.cli import main


@pytest.fixture
def msrf(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, text in {
        "m.uai": UAI,
        "m.bif": BIF,
        "e": "1 1 0",
        "impossible": "2 0 1 1 2",
        "cut.uai": UAI[:-3],
    }.items():
        (tmp_path / name).write_text(text)

    def run(command):
        return main(command.split()), *capsys.readouterr()

    return run


@pytest.mark.parametrize("model", ["m.uai", "m.bif"])
@pytest.mark.parametrize(
    ("task", "numbers"),
    [("mar", [2, 2, 0.0625, 0.9375, 3, 1, 0, 0]), ("map", [2, 1, 0]), ("PR", [np.log10(0.4)])],
)
def test_solve(msrf, model, task, numbers):
    code, out, err = msrf(f"solve {model} --evidence e --task {task}")
    heading, line = out.splitlines()
    assert (code, heading) == (0, {"mar": "MAR", "map": "MPE", "PR": "PR"}[task])
    assert list(map(float, line.split())) == pytest.approx(numbers)
    assert "junction-tree, exact" in err


def test_several_rows_of_evidence_are_counted(msrf, tmp_path):
    (tmp_path / "rows").write_text("2\n1 1 0\n1 1 2\n")
    assert msrf("solve m.uai --evidence rows --task map")[1] == "MPE\n2\n2 1 0\n2 0 2\n"


@pytest.mark.filterwarnings("default::msrf_graph.ConvergenceWarning")
def test_an_approximate_answer_is_marked(msrf, tmp_path):
    mg.write(potts(nx.complete_graph(70), 0.01, noise=1), "dense.uai")
    code, out, err = msrf("solve dense.uai -o result")
    assert (code, out) == (0, "")
    assert "loopy-bp, approximate" in err
    assert (tmp_path / "result").read_text().startswith("MAR\n70 2 ")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("solve missing.uai", "missing.uai: No such file"),
        ("solve cut.uai", "cut.uai: it ends early"),
        ("compare cut.uai", "cut.uai: it ends early"),
        ("solve m.uai --evidence impossible", "impossible"),
        ("solve m.uai --backend magic", "no 'magic'"),
        ("solve m.uai --task pr --backend gibbs", "does not answer"),
        ("solve m.uai --task guess", "guess"),
        ("solve m.uai -o m.uai", "is an input"),
        ("solve m.uai -o nowhere/out", "does not exist"),
        ("solve", "MODEL"),
        ("frobnicate", "frobnicate"),
        ("demo -o m.uai", "m.uai"),
    ],
)
def test_bad_input_gets_one_line(msrf, command, cause):
    code, out, err = msrf(command)
    (line,) = (line for line in err.splitlines() if "compiling kernels" not in line)
    assert (code, out) == (2, "")
    assert cause in line


def test_compare_plugins_and_help(msrf):
    assert all(
        word in msrf("compare m.uai --task map")[1] for word in ("energy", "gibbs", "relaxation", "pgmpy")
    )
    assert all(word in msrf("plugins")[1] for word in ("Patterns", "MultiscaleCurve", "Appended", "loopy-bp"))
    assert all(word in msrf("")[1] for word in ("solve", "compare", "plugins", "demo"))


def test_demo(msrf, tmp_path):
    code, out, _ = msrf("demo -o pictures")
    assert code == 0
    rows = [
        line
        for line in out.splitlines()
        if line.startswith(("junction", "loopy", "gibbs", "relax", "enum", "pgmpy"))
    ]
    [cup] = map(float, re.findall(r"^score ([\d.]+), box", out, re.MULTILINE))
    assert cup > 0.9
    assert len(rows) == 3 * 2 * 6
    assert all("exact" in row or "approximate" in row for row in rows)
    for name in ("append", "curve", "grouping", "patterns", "restoration", "shapes"):
        assert plt.imread(tmp_path / "pictures" / f"{name}.png").std() > 0.05


def test_it_says_when_it_compiles(msrf, tmp_path):
    command = [
        sys.executable,
        "-m",
        "msrf_graph",
        "solve",
        "m.uai",
        "--backend",
        "enumerate",
        "--task",
        "map",
    ]
    options = {
        "env": {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")},
        "capture_output": True,
        "text": True,
    }
    assert ["compiling" in subprocess.run(command, check=True, **options).stderr for _ in range(2)] == [
        True,
        False,
    ]


def test_evidence_and_results_by_name(msrf):
    network = mg.read("m.bif")
    first, second = mg.variables(network)
    seen = f"{second}={network.nodes[second]['states'][0]}"
    assert msrf(f"solve m.bif --observe {seen}")[1] == msrf("solve m.bif --evidence e")[1]
    assert msrf("solve m.uai --observe 1=0")[1] == msrf("solve m.uai --evidence e")[1]
    lines = [line.split() for line in msrf(f"solve m.bif --observe {seen} --table")[1].splitlines()]
    assert lines[:2] == [
        ["node", "state", "probability"],
        [first, network.nodes[first]["states"][0], "0.0625"],
    ]
    for wrong, cause in [("Wte=x", second), (f"{second}=x", "the states of"), ("x", "NODE=STATE")]:
        assert cause in msrf(f"solve m.bif --observe {wrong}")[2]
    assert "another state" in msrf("solve m.uai --evidence e --observe 1=1")[2]
