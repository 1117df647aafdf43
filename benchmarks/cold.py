"""A new user's first minute: each job in a process of its own, with an empty cache of kernels."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import networkx as nx

import msrf_graph as mg

ROOT = Path(__file__).resolve().parent.parent
README_EXAMPLE = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[0]
MSRF = ["-m", "msrf_graph"]

# Python's arguments, and the goal in seconds on two cores.
JOBS: dict[str, tuple[list[str], float | None]] = {
    "`msrf solve`, 5 variables in a ring": ([*MSRF, "solve", "ring.uai"], 3),
    "`msrf solve`, an 8x8 grid": ([*MSRF, "solve", "grid.uai"], 3),
    "the README's example": (["-c", README_EXAMPLE], None),
    "lesson 1": ([str(ROOT / "tutorials/01_first_field.py")], None),
    "`msrf compare --task map`, the ring": ([*MSRF, "compare", "ring.uai", "--task", "map"], None),
    "`msrf demo`": ([*MSRF, "demo"], 25),
}


def write_potts(graph: nx.Graph, states: int, path: Path) -> None:
    nx.set_node_attributes(graph, states, "states")
    nx.set_edge_attributes(graph, mg.Potts(0.7), "factor")
    mg.write(graph, path)


def first_use(arguments: list[str]) -> float:
    """Its seconds, in a new folder."""
    with tempfile.TemporaryDirectory() as folder:
        write_potts(nx.cycle_graph(5), 3, Path(folder, "ring.uai"))
        write_potts(nx.grid_2d_graph(8, 8), 2, Path(folder, "grid.uai"))
        environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, "cache")), "MPLBACKEND": "Agg"}
        environment.pop("MSRF_INTERPRET", None)
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True
        )
        return time.perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", default=[""], help="the jobs whose titles hold one of these texts"
    )
    wanted = parser.parse_args().only
    print("| job | first use | goal |\n|---|---|---|")
    missed = False
    for title, (arguments, goal) in JOBS.items():
        if any(text in title for text in wanted):
            seconds = first_use(arguments)
            print(f"| {title} | {seconds:.1f} s | {'-' if goal is None else f'{goal} s'} |", flush=True)
            missed |= goal is not None and seconds > goal
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
