"""Draws and pruned queries on bnlearn's networks, beside pgmpy and pyAgrum.

Each library starts from its loaded model: ours is the graph, so compiling is timed. Draws are without
evidence, and ours and pgmpy's end in a frame. The queries are p(evidence) and one node's marginal, given
three nodes of a draw; a compiled model remembers their plan. The goal is twice the speed of the faster peer
for draws, and the queries are only reported.
"""

import argparse
import gzip
import logging
import math
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyagrum as gum
from pgmpy.sampling import BayesianModelSampling
from report import finish, goal, row, table

import msrf_graph as mg

DRAWS = {"alarm": 1_000_000, "munin": 10_000, "link": 10_000, "diabetes": 10_000}
GOAL = 2
OBSERVED = 3
TOLERANCE = 1e-4  # pyAgrum reads a file's numbers in single precision
QUICK = 0.5  # seconds, under which a call is repeated


def least_seconds(call: Callable[[], Any]) -> float:
    times: list[float] = []
    while len(times) < 3 and min(times, default=0) < QUICK:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def draws(graph: Any, theirs: Any, n: int) -> list[float]:
    """Our seconds, pyAgrum's and pgmpy's."""
    sampler = BayesianModelSampling(mg.to_pgmpy(graph))
    mg.sample(graph, n=1000)  # kernels are loaded once
    return [
        least_seconds(lambda: mg.sample(graph, n=n, rng=0).to_frame()),
        least_seconds(lambda: gum.BNDatabaseGenerator(theirs).drawSamples(n)),
        least_seconds(lambda: sampler.forward_sample(n, seed=0, show_progress=False)),
    ]


def query(graph: Any, theirs: Any) -> tuple[list[float], float]:
    """Our seconds from the graph, ours from a compiled one, and pyAgrum's; and the answers' difference."""
    draw = mg.sample(graph, rng=0)
    node, *observed = np.random.default_rng(0).choice(list(draw), 1 + OBSERVED, replace=False).tolist()
    evidence = {name: str(draw[name][0]) for name in observed}
    field = mg.compile(graph)

    def ours(model: Any) -> np.ndarray:
        answer = mg.marginals(model, evidence=evidence, nodes=[node])
        return np.append(
            answer[node], mg.log_partition(model, evidence=evidence) if answer.log_z is None else answer.log_z
        )

    def with_pyagrum() -> np.ndarray:
        engine = gum.LazyPropagation(theirs)
        engine.setTargets({node})
        engine.setEvidence(evidence)
        return np.append(engine.posterior(node).toarray(), math.log(engine.evidenceProbability()))

    times = [
        least_seconds(lambda: ours(graph)),
        least_seconds(lambda: ours(field)),
        least_seconds(with_pyagrum),
    ]
    return times, float(np.abs(ours(field) - with_pyagrum()).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--share", type=float, default=1.0, help="of the usual number of draws")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    table("Network", "Draws", "sample", "pyAgrum", "pgmpy", "Ratio", "Query", "compiled", "pyAgrum")
    for name, usual in DRAWS.items():
        path = options.data / "bnlearn" / f"{name}.bif.gz"
        graph = mg.read(path)
        with tempfile.TemporaryDirectory() as folder:
            plain = Path(folder, "network.bif")
            plain.write_bytes(gzip.decompress(path.read_bytes()))
            theirs = gum.loadBN(str(plain))
        n = round(options.share * usual)
        drawing = draws(graph, theirs, n)
        asking, difference = query(graph, theirs)
        ratio = min(drawing[1:]) / drawing[0]
        cells = [" | ".join(f"{1000 * own:,.1f} ms" for own in times) for times in (drawing, asking)]
        row(name, f"{n:,}", cells[0], f"{ratio:.1f}x", cells[1])
        goal(f"{GOAL}x on {name}", ratio >= GOAL)
        goal(f"the same answer on {name}", difference <= TOLERANCE)


if __name__ == "__main__":
    main()
    finish()
