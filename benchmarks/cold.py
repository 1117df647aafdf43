"""A new user's first minute: each job in a process of its own, with an empty cache of kernels, and again."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import networkx as nx
import numpy as np
from PIL import Image
from report import finish, goal, row, table
from skimage import data, segmentation
from wide import declared

import msrf_graph as mg

ROOT = Path(__file__).resolve().parent.parent
README_EXAMPLE = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[0]
COMMANDS = [
    "solve ring.uai",
    "solve grid.uai",
    "solve large.uai",
    "compare ring.uai --task map",
    "group shapes/a/horse.png photo.png",
    "detect shapes/a/horse.png photo.png",
    "distances shapes/a shapes/b",
    "classify shapes shapes/a",
    "restore noisy.png --flip 0.2 --sweeps 100 -o out",
    "learn shapes/b --steps 10 -o model.npz",
    "demo",
]
JOBS = {  # Python's arguments
    "`import msrf_graph`": ["-c", "import msrf_graph"],
    "the README's example": ["-c", README_EXAMPLE],
    "lesson 1": [str(ROOT / "tutorials/01_first_field.py")],
    **{f"`msrf {line}`": ["-m", "msrf_graph", *line.split()] for line in COMMANDS},
}
GOALS = {"`msrf solve ring.uai`": 3, "`msrf solve grid.uai`": 3, "`msrf demo`": 25}  # seconds, on two cores


def write_potts(graph: nx.Graph, states: int, path: Path) -> None:
    nx.set_node_attributes(graph, states, "states")
    nx.set_edge_attributes(graph, mg.Potts(0.7), "factor")
    mg.write(graph, path)


def write_inputs(folder: Path) -> None:
    write_potts(nx.cycle_graph(5), 3, folder / "ring.uai")
    write_potts(nx.grid_2d_graph(8, 8), 2, folder / "grid.uai")
    mg.write(declared(nx.path_graph(100_000), 4, True), folder / "large.uai")
    horse = ~data.horse()
    shapes = {"a/horse": horse, "b/line": segmentation.find_boundaries(horse), "b/half": horse[:, :200]}
    for name, pixels in shapes.items():
        path = folder / f"shapes/{name}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    flips = np.random.default_rng(0).random(horse.shape) < 0.2
    Image.fromarray(shapes["b/line"] ^ flips).save(folder / "noisy.png")
    Image.fromarray(data.coffee()).save(folder / "photo.png")


def use(arguments: list[str], inputs: str, cache: str) -> tuple[float, bool]:
    """Its seconds in a new copy of the inputs, and whether it said that it was compiling."""
    environment = os.environ | {"NUMBA_CACHE_DIR": cache, "MPLBACKEND": "Agg"}
    environment.pop("MSRF_INTERPRET", None)
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(inputs, folder, dirs_exist_ok=True)
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True
        )
        seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(f"{arguments} failed:\n{done.stderr}")
    return seconds, "compil" in done.stderr


def compare_uses(title: str, inputs: str) -> None:
    with tempfile.TemporaryDirectory() as cache:
        first, _ = use(JOBS[title], inputs, cache)
        second, compiles = use(JOBS[title], inputs, cache)
    again = f"{second:.1f} s, compiles" if compiles else f"{second:.1f} s"
    row(title, f"{first:.1f} s", again, f"{GOALS[title]} s" if title in GOALS else "-")
    if title in GOALS:
        goal(title, first <= GOALS[title])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", default=[""], help="the jobs whose titles hold one of these texts"
    )
    wanted = parser.parse_args().only
    table("job", "first use", "second use", "goal for the first")
    with tempfile.TemporaryDirectory() as inputs:
        write_inputs(Path(inputs))
        for title in JOBS:
            if any(text in title for text in wanted):
                compare_uses(title, inputs)


if __name__ == "__main__":
    main()
    finish()
