"""Long work: bad files, interrupts, full disks, and a real Dask cluster on loopback."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
from distributed import Client, LocalCluster
from helpers import potts
from PIL import Image
from scenes import BOOT, photograph, sketch
from test_shapes import leaf, save

import msrf_graph as mg
from msrf_curve import detection, retrieval
from msrf_graph import batches, files
from msrf_imaging.batch import targets_in


@pytest.fixture
def inputs(cli):
    rng = np.random.default_rng(0)
    for index in range(40):
        save(f"shapes/{index % 2}/{index}.png", leaf(3 + index % 2, rng))
    save("boot.png", BOOT + 20 + 20j)
    Path("photos").mkdir()
    Path("photos/.DS_Store").write_bytes(b"\0")
    for index in range(3):
        Image.fromarray(photograph([BOOT + 40 + 30j], (200, 180), index)).save(f"photos/é {index}.PNG")
    Image.fromarray(sketch([BOOT / 3], (48, 48)) == 0).save("line.png")
    mg.write(potts(nx.cycle_graph(9), 1.0, states=3, noise=1), "model.uai")


def interrupt_after(monkeypatch, module, name, calls):
    """Returns the list of calls, which goes on counting after the interrupt."""
    original, made = getattr(module, name), []

    def counted(*arguments, **options):
        made.append(None)
        if len(made) == calls + 1:
            raise KeyboardInterrupt
        return original(*arguments, **options)

    monkeypatch.setattr(module, name, counted)
    return made


def test_an_interrupt_keeps_what_is_finished(cli, inputs, monkeypatch):
    whole = cli("detect boot.png photos")[1]
    calls = interrupt_after(monkeypatch, detection, "detect", 2)
    assert cli("detect boot.png photos -o found.jsonl")[0] == 130
    assert whole.startswith(kept := Path("found.jsonl").read_text())
    assert 0 < len(kept) < len(whole)
    assert "other settings" in cli("detect boot.png photos -o found.jsonl --resume --mirror")[2]
    assert cli("detect boot.png photos -o found.jsonl --resume")[0] == 0
    assert (len(calls), Path("found.jsonl").read_text()) == (4, whole)
    assert not Path("found.jsonl.partial").exists()


def test_distances_and_restore_resume(cli, inputs, monkeypatch):
    whole = cli("distances shapes/0 shapes/1")[1]
    calls = interrupt_after(monkeypatch, retrieval, "_block", 2)
    assert cli("distances shapes/0 shapes/1 -o d.csv")[0] == 130
    assert cli("distances shapes/0 shapes/1 -o d.csv --resume")[0] == 0
    assert (len(calls), Path("d.csv").read_text()) == (4, whole)
    notes = [
        cli(f"restore line.png --flip {rate} --sweeps 5 -o out --resume")[2] for rate in (0.1, 0.1, 0.09)
    ]
    assert ["solved" in note for note in notes] == [True, False, True]


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_reaches_inside_inference(tmp_path):
    script = """import signal, networkx as nx, msrf_graph as mg
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
g = nx.Graph()
g.add_node("x", states=3, shape=(99, 99))
mg.add_factor(g, mg.Grid(mg.Potts(0.1)), ["x"])
mg.sample(g, mg.Gibbs(1, 0, 1))
print(flush=True)
mg.marginals(g, mg.Gibbs(10**7))"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        time.sleep(0.5)
        child.send_signal(signal.SIGINT)
        try:
            assert (
                b"KeyboardInterrupt" in child.communicate(timeout=120)[1]
            )  # the run itself would take hours
        finally:
            child.kill()


def test_outputs(cli, inputs, monkeypatch):
    names = [path.name for path in targets_in(Path("out"), ["a/x.png", "b/X.jpg", "x-2.png"])]
    assert names == ["x.png", "X-3.png", "x-2.png"]
    assert files.csv_text([["=1+1", "a,b\r", -1.5]]) == '\'=1+1,"a,b\r",-1.5\n'
    os.link("boot.png", "same.png")
    assert "is an input" in cli("deform boot.png -o same.png")[2]
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    assert "the disk is full" in cli("distances shapes/0 -o d.npy")[2]

    def half(path, data):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    files.write_text("kept.txt", "old")
    monkeypatch.setattr(Path, "write_bytes", half)
    with pytest.raises(OSError, match=r"kept\.txt"):
        files.write_text("kept.txt", "new")
    assert (Path("kept.txt").read_text(), list(Path().glob(".*"))) == ("old", [])


def test_a_bar_only_on_a_terminal(capsys, monkeypatch):
    assert list(batches.progress("ab", 2, "Working")) == ["a", "b"]
    assert not capsys.readouterr().err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    assert list(batches.progress("ab", 2, "Working")) == ["a", "b"]
    assert "Working" in capsys.readouterr().err


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Its workers are in a folder of their own, so the client's relative paths mean nothing to them."""
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster:
        with Client(cluster) as client:
            client.run(os.chdir, str(tmp_path_factory.mktemp("elsewhere")))
        yield cluster


@pytest.mark.parametrize(
    "command",
    [
        "group boot.png photos missing.png",
        "distances shapes/0 shapes/1",
        "classify shapes shapes/0",
        "solve model.uai --backend gibbs",
        "solve model.uai --backend gibbs --task map",
        "restore line.png --flip 0.1 --sweeps 20 -o result",
        "learn line.png --levels 2 --steps 4 -o result/model.npz",
    ],
)
def test_a_cluster_gives_what_a_local_run_does(cli, inputs, cluster, command):
    results = []
    for option in ("", f" --scheduler {cluster.scheduler_address}"):
        Path("result").mkdir()
        code, out, _ = cli(command + option)
        results.append((code, out, [path.read_bytes() for path in Path("result").iterdir()]))
        shutil.rmtree("result")
    assert results[0] == results[1]
    assert results[0][0] == ("missing" in command)


def test_a_worker_is_killed_midway(cluster):
    shapes = [leaf(3 + index % 4, np.random.default_rng(index)) for index in range(100)]
    prepared, tiles = list(map(retrieval.prepare, shapes)), retrieval.tiles_of(100)
    with batches.workers(scheduler=cluster.scheduler_address):
        running = retrieval.blocks(prepared, tiles)
        first = next(running)
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        remote = [first, *running]
    assert all(np.array_equal(*pair) for pair in zip(remote, retrieval.blocks(prepared, tiles), strict=True))


def test_local_processes(cli, inputs):
    command = "solve model.uai --backend gibbs"
    assert cli(command + " --jobs 2")[:2] == cli(command)[:2]


def test_a_single_worker_does_the_work():
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, batches.workers(scheduler=cluster.scheduler_address):
        assert list(batches.spread(lambda _: os.getpid(), "ab")) == [cluster.workers[0].pid] * 2
