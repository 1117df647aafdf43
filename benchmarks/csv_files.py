"""The time and peak memory of `msrf fit` and `msrf predict`, on long CSV files of draws from ALARM."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from report import row, table

COMMANDS = "fit arcs.csv rows.csv -o alarm.msrf", "predict alarm.msrf rows.csv HYPOVOLEMIA"
WARM_ROWS = 10_000


def write_files(network: Path, rows: int, folder: Path) -> None:
    import networkx as nx

    import msrf_graph as mg

    graph = mg.read(network)
    nx.write_edgelist(mg.dag(graph), folder / "arcs.csv", delimiter=",", data=False)
    mg.sample(graph, n=rows, rng=0).to_frame().to_csv(folder / "rows.csv", index=False)


def cost_of(command: str, folder: Path) -> str:
    arguments = [sys.executable, "-m", "msrf_graph", *command.split()]
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"msrf {command} failed")
    return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss * 1024 / 1e6:.0f} MB"


def cells_of(network: Path, rows: int) -> list[str]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with ProcessPoolExecutor(1) as pool:  # or the commands would inherit its peak memory
            pool.submit(write_files, network, rows, folder).result()
        size = (folder / "rows.csv").stat().st_size
        return [f"{rows:,}", f"{size / 1e6:.0f} MB", *(cost_of(command, folder) for command in COMMANDS)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds bnlearn/")
    parser.add_argument("--rows", type=int, nargs="+", default=[200_000, 1_000_000])
    options = parser.parse_args()
    alarm = options.data / "bnlearn/alarm.bif.gz"
    cells_of(alarm, WARM_ROWS)  # compiles the kernels
    table("Rows", "File", "`msrf fit`", "`msrf predict`")
    for count in options.rows:
        row(*cells_of(alarm, count))
