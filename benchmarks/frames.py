"""`mg.predict` beside pgmpy and pyAgrum, on rows drawn from bnlearn's networks.

Each library gets a loaded model and a frame of text, and gives one node's probabilities for every row. The
peers take a row at a time, so the comparison is on a short frame; a long one shows how `predict` scales.
The goal is twice the speed of the faster peer, with the same answers.
"""

import argparse
import gzip
import logging
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyagrum as gum
from report import finish, goal

import msrf_graph as mg

TARGETS = {"asia": "lung", "alarm": "HYPOVOLEMIA", "hepar2": "Cirrhosis", "win95pts": "PrtData"}
GOAL = 2
TOLERANCE = 1e-5  # pyAgrum reads a file's numbers in single precision
FEW_COLUMNS = 6


def cases(frame: pd.DataFrame) -> dict[str, pd.DataFrame]:
    rng = np.random.default_rng(0)
    return {
        "complete": frame,
        "10% missing": frame.apply(lambda column: column.mask(rng.random(len(column)) < 0.1)),
        f"{FEW_COLUMNS} columns": frame.sample(FEW_COLUMNS, axis=1, random_state=0),
    }


def observed_in(frame: pd.DataFrame) -> list[dict[str, str]]:
    return [{name: x for name, x in row.items() if isinstance(x, str)} for row in frame.to_dict("records")]


def with_pyagrum(network: Any, frame: pd.DataFrame, node: str) -> np.ndarray:
    engine = gum.LazyPropagation(network)
    engine.addTarget(node)
    found = []
    for row in observed_in(frame):
        engine.setEvidence(row)
        found.append(engine.posterior(node).tolist())
    return np.array(found)


def with_pgmpy(network: Any, frame: pd.DataFrame, node: str) -> np.ndarray:
    """`predict_probability` takes no missing value, and gives the joint of all nodes that have no column."""
    from pgmpy.inference import VariableElimination

    if frame.shape[1] == len(network) - 1 and frame.notna().all(axis=None):
        return network.predict_probability(frame).to_numpy()
    engine = VariableElimination(network)
    return np.array([engine.query([node], row, show_progress=False).values for row in observed_in(frame)])


def timed(function: Callable[..., Any], *arguments: Any, repeats: int = 1) -> tuple[float, np.ndarray]:
    """The least time in seconds, and the result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function(*arguments)
        times.append(time.perf_counter() - start)
    return min(times), np.asarray(result)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds bnlearn/")
    parser.add_argument("--short", type=int, default=1000, help="rows for the comparison")
    parser.add_argument("--long", type=int, default=1_000_000, help="rows for predict alone")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    print(f"| Network | Rows | predict | pyAgrum | pgmpy | Ratio | Difference | {options.long:,} rows |")
    print("|---" * 8 + "|")
    for name, node in TARGETS.items():
        path = options.data / "bnlearn" / f"{name}.bif.gz"
        graph = mg.read(path)
        with tempfile.TemporaryDirectory() as folder:
            plain = Path(folder, "network.bif")
            plain.write_bytes(gzip.decompress(path.read_bytes()))
            theirs = {with_pyagrum: gum.loadBN(str(plain)), with_pgmpy: mg.to_pgmpy(graph)}
        draws = mg.sample(graph, n=options.long, rng=0).to_frame().drop(columns=node)
        for case, long in cases(draws).items():
            short = long[: options.short].astype(object)
            seconds, found = timed(mg.predict, graph, short, node, repeats=3)
            peers = [timed(peer, network, short, node) for peer, network in theirs.items()]
            ratio = min(own for own, _ in peers) / seconds
            difference = max(np.abs(found - answer).max() for _, answer in peers)
            times = " | ".join(f"{1000 * own:,.1f} ms" for own in (seconds, *(own for own, _ in peers)))
            at_length, _ = timed(mg.predict, graph, long, node)
            print(
                f"| {name} | {case} | {times} | {ratio:.1f}x | {difference:.0e} | {at_length:.2f} s |",
                flush=True,
            )
            goal(f"{GOAL}x on {name}, {case}", ratio >= GOAL)
            goal(f"the same answers on {name}, {case}", difference <= TOLERANCE)


if __name__ == "__main__":
    main()
    finish()
