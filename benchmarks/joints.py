"""`mg.joint` beside pgmpy and pyAgrum, on Bayesian networks, and the times of `mg.top`.

Each query asks for three nodes given five others, all drawn anew, so no solver can reuse a plan. Reading the
network is not timed. Times are of the processor, on one thread.
"""

import argparse
import gzip
import logging
import re
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pyagrum as gum
from pgmpy.inference import VariableElimination
from report import finish, goal

import msrf_graph as mg

NETWORKS = "asia sachs alarm insurance hailfinder hepar2 win95pts water andes pigs pathfinder munin2 link"
QUERIES, ASKED, OBSERVED = 40, 3, 5
GOAL = 2.0


class Query(NamedTuple):
    nodes: list[str]
    labels: dict[str, Any]  # the evidence,
    indices: dict[str, int]  # and the same for pyAgrum


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = function()
    return time.process_time() - start, result


def queries_for(field: mg.Field) -> list[Query]:
    """The evidence comes from a draw, so it is possible."""
    rng = np.random.default_rng(0)
    draws = mg.sample(field, n=QUERIES + 1, rng=rng)
    queries = []
    for row in range(QUERIES + 1):
        names = rng.permutation(list(field.nodes))[: ASKED + OBSERVED].tolist()
        labels = {name: draws[name][row].item() for name in names[ASKED:]}
        indices = {name: field.nodes[name].state(label) for name, label in labels.items()}
        queries.append(Query(names[:ASKED], labels, indices))
    return queries


def with_msrf(field: mg.Field, query: Query) -> np.ndarray:
    return mg.joint(field, query.nodes, evidence=query.labels)


def with_pgmpy(engine: Any, query: Query) -> np.ndarray:
    table = engine.query(query.nodes, query.labels, joint=True, show_progress=False)
    return table.values.transpose([table.variables.index(name) for name in query.nodes]) / table.values.sum()


def with_pyagrum(engine_class: Any, network: Any, query: Query) -> np.ndarray:
    engine = engine_class(network)
    engine.setEvidence(query.indices)
    engine.addTarget(query.nodes[0])  # or else every node is a target
    engine.addJointTarget(set(query.nodes))
    return engine.jointPosterior(set(query.nodes)).reorganize(query.nodes[::-1]).toarray()


def pyagrum_network(path: Path) -> Any:
    text = re.sub(r"[<>=/]", "_", gzip.decompress(path.read_bytes()).decode())  # its parser refuses these
    with tempfile.TemporaryDirectory() as folder:
        (plain := Path(folder, "network.bif")).write_text(text)
        return gum.loadBN(str(plain))


def compare(path: Path) -> None:
    """Prints a row of the table. Its gain is how many times as fast as the best peer we are."""
    graph = mg.read(path)
    field = mg.compile(graph)
    network = pyagrum_network(path)
    queries = queries_for(field)
    solvers = [
        partial(with_msrf, field),
        partial(with_pgmpy, VariableElimination(mg.to_pgmpy(graph))),
        partial(with_pyagrum, gum.LazyPropagation, network),
        partial(with_pyagrum, gum.VariableElimination, network),
    ]
    medians = []
    ours = None
    for solve in solvers:
        seconds, tables = zip(*(timed(partial(solve, query)) for query in queries))
        ours = ours or tables
        assert all(np.allclose(own, other, atol=1e-5) for own, other in zip(ours, tables))
        medians.append(1e3 * statistics.median(seconds[1:]))  # the first loads code
    gain = min(medians[1:]) / medians[0]
    print(f"| {path.name.split('.')[0]} | {' | '.join(f'{own:.2f}' for own in medians)} | {gain:.1f} |")
    goal(f"{GOAL:g}x on {path.name.split('.')[0]}", gain >= GOAL)


def chain(steps: int, states: int) -> mg.Field:
    rng = np.random.default_rng(0)
    graph = nx.Graph()
    graph.add_node("x", states=states, shape=(steps,), cost=rng.normal(size=(steps, states)))
    mg.add_factor(graph, mg.Grid(mg.Table(rng.normal(size=(states, states)))), ["x"])
    return mg.compile(graph)


def time_top(alarm: Path) -> None:
    print("\n| top | k | first call (ms) | later calls (ms) |\n|---|---|---|---|")
    mg.top(chain(5, 2), 2)
    for name, field, k in [
        ("ALARM", mg.compile(mg.read(alarm)), 1000),
        ("chain of 20 steps, 10 states", chain(20, 10), 10),
        ("chain of a million steps, 4 states", chain(10**6, 4), 10),
    ]:
        first, *later = (1e3 * timed(partial(mg.top, field, k))[0] for _ in range(4))
        print(f"| {name} | {k:,} | {first:.2f} | {statistics.median(later):.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds bnlearn/")
    parser.add_argument("networks", nargs="*", default=NETWORKS.split())
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    gum.setNumberOfThreads(1)
    folder = arguments.data / "bnlearn"
    print("| joint (ms) | msrf-graph | pgmpy | pyAgrum, lazy | pyAgrum, elimination | gain |")
    print("|---|---|---|---|---|---|")
    for name in arguments.networks:
        compare(folder / f"{name}.bif.gz")
    time_top(folder / "alarm.bif.gz")


if __name__ == "__main__":
    main()
    finish()
