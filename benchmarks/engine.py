"""The engine beside its peers, with the answers checked. Prints Markdown tables.

Exits with 1 if an answer disagrees or a goal is missed.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from report import finish, goal, note
from stereo import energy_of

import msrf_graph as mg

HERE = Path(__file__).parent
SCRIPTS = {"pyAgrum": "pyagrum", "PGMax": "pgmax", "THRML": "thrml"}  # the rest are in with_others.py
TABLES = "exact", "structure", "bp", "gibbs", "map"


class Row(NamedTuple):
    title: str
    job: dict[str, Any]
    peer: str = ""
    ratio: float = 0.0  # the goal beside the peer
    seconds: float = math.inf  # or goals of its own
    memory: float = math.inf


def rows_of(table: str, options: argparse.Namespace, folder: Path) -> Iterator[Row]:
    def sized(title: str, method: str, kind: str, size: int, *beside: Any, **more: Any) -> Row:
        size, goals = (
            round(size * options.scale),
            {key: more.pop(key) for key in {"seconds", "memory"} & set(more)},
        )
        job = {
            "method": method,
            **({"kind": kind} if kind else {}),
            "size": size,
            "seed": options.seed,
            **more,
        }
        return Row(title.format(size), job, *beside, **goals)

    if table == "exact":
        for path in sorted(options.data.glob("bnlearn/*.bif.gz")):
            yield Row(path.name.split(".")[0], {"method": "exact", "path": str(path)}, "pyAgrum", 1)
    elif table == "structure":
        path = options.data / "bnlearn/hepar2.bif.gz"
        job = {"method": "rows", "path": str(path), "tables": evidence_rows(path, options.seed, folder)}
        yield Row("hepar2, 1,000 rows of evidence", job, "compiled-knowledge", 2)
        yield sized("Ising grid, {0}x{0}", "structure", "ising", 16, "pyAgrum", 5)
        yield sized("Ising grid, {0}x{0}", "structure", "ising", 20, memory=4e9)
        yield sized("chain of {0:,}, 10 states", "structure", "chain", 10_000, "inferlo", 4)
        yield sized("65-point multiscale graph, {0} states", "structure", "multiscale", 128, "numpy", 2)
        yield sized("65-point MultiscaleCurve, {0} states", "structure", "curve", 512, memory=1e9)
        yield sized("declare and compile a {0}x{0} grid", "declare", "", 1000, seconds=0.3)
    elif table == "bp":
        yield sized("binary grid, {0}x{0}", "bp", "ising", 256, "PGMax", 20)
        yield sized("Potts, 16 labels, {0}x{0}", "bp", "potts", 128, "PGMax", 50)
        yield sized("truncated linear, 16 labels, {0}x{0}", "bp", "linear", 128, "PGMax", 50)
        yield sized("3x3 patterns, {0}x{0}", "bp", "patterns", 32, "PGMax", 20)
    elif table == "gibbs":
        yield sized("Ising grid, {0}x{0}", "gibbs", "ising", 256, "THRML", 5, sweeps=1000)
        yield sized("3x3 patterns, {0}x{0}", "gibbs", "patterns", 64, "THRML", 20, sweeps=1000)
    else:
        yield sized("relaxation: five of 12 parts x {0} segments", "matching", "", 300, "pygmtools", 5)
        for name in ("tsukuba", "teddy"):
            yield Row(
                f"stereo: {name}", {"method": "stereo", "data": str(options.data), "name": name}, "gco", 2
            )
    for states in (2, 5) * (table in ("bp", "gibbs")):
        title = f"sparse graph, {states} states, {{0:,}} nodes"
        beside, more = (("PGMax", 5), {}) if table == "bp" else (("THRML", 2), {"sweeps": 1000})
        yield sized(title, table, f"sparse{states}", 20_000, *beside, **more)


def evidence_rows(path: Path, seed: int, folder: Path) -> str:
    """A file of the network's tables, and of 1,000 draws in which ten nodes each are observed."""
    field, rng = mg.compile(graph := mg.read(path)), np.random.default_rng(seed)
    draws, names = dict(mg.sample(field, n=1000, rng=rng)), list(field.nodes)
    rows = [
        {str(name): str(draws[name][row]) for name in rng.choice(names, 10, replace=False)}
        for row in range(1000)
    ]
    tables = [(list(cpd.variables), cpd.values.ravel().tolist()) for cpd in mg.to_pgmpy(graph).cpds]
    states = {name: node.labels for name, node in field.nodes.items()}
    (folder / "rows.json").write_text(json.dumps({"states": states, "tables": tables, "rows": rows}))
    return str(folder / "rows.json")


def run(script: str, python: str, job: dict[str, Any], folder: Path) -> dict[str, Any]:
    (results := folder / "results.npz").unlink(missing_ok=True)
    subprocess.run(
        [python, HERE / f"with_{script}.py", json.dumps(job), results], check=True, stdout=sys.stderr
    )
    return dict(np.load(results)) if results.exists() else {}


def agreement(job: dict[str, Any], ours: np.ndarray, theirs: np.ndarray) -> tuple[str, bool]:
    if job["method"] == "matching":
        right = [np.count_nonzero(answer.reshape(-1, 12) == np.arange(12)) for answer in (ours, theirs)]
        return f"{right[0]} / {right[1]} of 60 right", right[0] >= right[1]
    if job["method"] == "stereo":
        costs, pair, (down, across) = energy_of(Path(job["data"]), job["name"])
        own, other = (
            np.take_along_axis(costs, x[..., None], 2).sum()
            + (down * pair[x[:-1], x[1:]]).sum()
            + (across * pair[x[:, :-1], x[:, 1:]]).sum()
            for x in (labels.astype(int).reshape(costs.shape[:2]) for labels in (ours[:-1], theirs))
        )
        return f"energy {own:,} / {other:,}, bound {ours[-1]:,.0f}", own <= other
    gap = np.abs(ours - theirs).mean() if job["method"] == "gibbs" else np.abs(ours - theirs).max()
    return f"{gap:.0e}", gap < {"gibbs": 0.02, "bp": 1e-3}.get(job["method"], 1e-5)


def seconds(value: float) -> str:
    return f"{value:.3g} s" if value >= 0.9995 else f"{1000 * value:.3g} ms"


def report(row: Row, pythons: dict[str, str], folder: Path) -> float | None:
    """Print a row, and return its ratio."""
    results, ratio = [ours := run("msrf", sys.executable, row.job, folder)], None
    python = pythons.get(row.peer, sys.executable)
    if row.peer and (theirs := run(SCRIPTS.get(row.peer, "others"), python, row.job, folder)):
        results.append(theirs)
        ratio, (check, agrees) = (
            float(theirs["warm"] / ours["warm"]),
            agreement(row.job, ours["answer"], theirs["answer"]),
        )
        met, wanted = agrees and ratio >= row.ratio, f"{row.ratio}x"
        cells = [
            f"{row.peer} {seconds(theirs['warm'])}",
            f"{ratio:.1f}x",
            check + " DISAGREES" * (not agrees),
        ]
    else:
        met, cells = (
            ours["warm"] <= row.seconds and ours["peak"] <= row.memory,
            ["out of memory" if row.peer else "-", "-", "-"],
        )
        wanted = (
            "-"
            if row.peer
            else seconds(row.seconds)
            if row.seconds < math.inf
            else f"{row.memory / 1e9:g} GB"
        )
    cells = [row.title, seconds(ours["warm"]), *cells[:2], wanted + ", missed" * (not met), cells[2]]
    cells += [" / ".join(seconds(result[key]) for result in results) for key in ("build", "first")]
    cells.append(" / ".join(f"{result['peak'] / 1e6:.0f}" for result in results))
    print(
        f"| {' | '.join(cells)} |",
        flush=True,
    )
    goal(row.title, met)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds bnlearn/NAME.bif.gz and stereo/")
    parser.add_argument("--pgmax-python", default=sys.executable, help="the Python of PGMax's environment")
    parser.add_argument("--ck-python", default=sys.executable, help="that of compiled-knowledge's")
    parser.add_argument("--only", choices=TABLES, action="append")
    parser.add_argument("--titled", default="", help="only rows whose title holds this")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the sides and the node counts")
    options = parser.parse_args()
    pythons = {"PGMax": options.pgmax_python, "compiled-knowledge": options.ck_python}
    with tempfile.TemporaryDirectory() as folder:
        for table in options.only or TABLES:
            print(f"\n| {table} | ours | peer | ratio | goal | check | build | first call | peak MB |")
            print("|" + "---|" * 9)
            rows = [row for row in rows_of(table, options, Path(folder)) if options.titled in row.title]
            ratios = [report(row, pythons, Path(folder)) for row in rows]
            if table == "exact":
                mean = statistics.geometric_mean(ratio for ratio in ratios if ratio)
                note(f"Geometric mean: {mean:.1f}x pyAgrum (goal: 4x).")
                goal("the geometric mean", mean >= 4)


if __name__ == "__main__":
    main()
    finish()
