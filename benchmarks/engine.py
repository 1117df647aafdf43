"""The engine beside pyAgrum, PGMax and THRML, with the answers checked. Prints Markdown tables.

Exits with 1 if an answer disagrees or a goal is missed.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).parent
PEERS = {
    "exact": ("pyagrum", "pyAgrum", 2),
    "bp": ("pgmax", "PGMax", 5),
    "gibbs": ("thrml", "THRML", 2),
}  # and the goal
ROWS: dict[str, dict[str, dict[str, Any]]] = {
    "bp": {
        "binary grid, {0}x{0}": {"kind": "ising", "size": 256},
        "Potts, 16 labels, {0}x{0}": {"kind": "potts", "size": 128},
        "truncated linear, 16 labels, {0}x{0}": {"kind": "linear", "size": 128},
        "3x3 patterns, {0}x{0}": {"kind": "patterns", "size": 32},
        "sparse graph, 2 states, {0:,} nodes": {"kind": "sparse2", "size": 20_000},
        "sparse graph, 5 states, {0:,} nodes": {"kind": "sparse5", "size": 20_000},
    },
    "gibbs": {
        "Ising grid, {0}x{0}": {"kind": "ising", "size": 256, "sweeps": 1000},
        "3x3 patterns, {0}x{0}": {"kind": "patterns", "size": 64, "sweeps": 1000},
        "sparse graph, 2 states, {0:,} nodes": {"kind": "sparse2", "size": 20_000, "sweeps": 1000},
        "sparse graph, 5 states, {0:,} nodes": {"kind": "sparse5", "size": 20_000, "sweeps": 1000},
    },
}


def run(solver: str, python: str, job: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.npz")
        subprocess.run(
            [python, HERE / f"with_{solver}.py", json.dumps(job), results], check=True, stdout=sys.stderr
        )
        return dict(np.load(results)) if results.exists() else {}


def agreement(method: str, ours: np.ndarray, theirs: np.ndarray) -> tuple[float, bool]:
    """The largest difference or, between samplers, the mean one, which is Monte Carlo noise."""
    if method == "gibbs":
        return (gap := np.abs(ours - theirs).mean()), gap < 0.02
    return (gap := np.abs(ours - theirs).max()), gap < (1e-5 if method == "exact" else 1e-3)


def seconds(value: float) -> str:
    return f"{value:.3g} s" if value >= 0.9995 else f"{1000 * value:.3g} ms"


def table(method: str, jobs: dict[str, dict[str, Any]], python: str) -> bool:
    solver, peer, goal = PEERS[method]
    print(
        f"\n| {method} | ours | {peer} | ratio | difference | build | first call | peak MB |\n|{'---|' * 8}"
    )
    ratios, agreed = [], True
    for name, job in jobs.items():
        pair = (
            run("msrf", sys.executable, {"method": method, **job}),
            run(solver, python, {"method": method, **job}),
        )
        if not pair[1]:  # left out of the mean
            ours = pair[0]
            own = f"{seconds(ours['build'])} | {seconds(ours['first'])} | {ours['peak'] / 1e6:.0f}"
            print(f"| {name} | {seconds(ours['warm'])} | out of memory | - | - | {own} |", flush=True)
            continue
        gap, agrees = agreement(method, *(result["marginals"] for result in pair))
        ratios.append(float(pair[1]["warm"] / pair[0]["warm"]))
        agreed &= agrees
        cells = [name, *(seconds(result["warm"]) for result in pair), f"{ratios[-1]:.1f}x"]
        cells.append(f"{gap:.0e}" + ("" if agrees else " DISAGREES"))
        cells += [" / ".join(seconds(result[key]) for result in pair) for key in ("build", "first")]
        cells.append(" / ".join(f"{result['peak'] / 1e6:.0f}" for result in pair))
        print(f"| {' | '.join(cells)} |", flush=True)
    reached = statistics.geometric_mean(ratios) if method == "exact" else min(ratios)
    summary = "Geometric mean" if method == "exact" else "Least ratio"
    print(f"\n{summary}: {reached:.1f}x {peer} (goal: {goal}x).")
    return agreed and reached >= goal


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="a folder whose bnlearn/ holds the networks, as NAME.bif.gz"
    )
    parser.add_argument("--pgmax-python", default=sys.executable, help="the Python of PGMax's environment")
    parser.add_argument("--only", choices=PEERS, action="append")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the sides and the node counts")
    options = parser.parse_args()
    passed = True
    for method in options.only or PEERS:
        if method == "exact":
            if not (paths := sorted(options.data.glob("bnlearn/*.bif.gz")) if options.data else []):
                parser.error("the exact rows need --data DIR, with the networks in DIR/bnlearn/*.bif.gz")
            jobs: dict[str, dict[str, Any]] = {path.name.split(".")[0]: {"path": str(path)} for path in paths}
        else:
            scaled = {
                name: {**job, "size": round(job["size"] * options.scale)}
                for name, job in ROWS[method].items()
            }
            jobs = {name.format(job["size"]): {**job, "seed": options.seed} for name, job in scaled.items()}
        passed &= table(method, jobs, options.pgmax_python if method == "bp" else sys.executable)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
