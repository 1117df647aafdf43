"""Every query on every backend, over unlike models. Prints a Markdown table."""

import copy
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import networkx as nx
import numpy as np
from engine import seconds
from with_msrf import image

import msrf_graph as mg

rng = np.random.default_rng(0)
# Iterations are fixed, so that a time measures the code and not how soon a model converges.
RUNS: dict[str, tuple[Any, Any]] = {
    "exact marginals": (mg.marginals, "junction-tree"),
    "exact MAP": (mg.most_probable, "junction-tree"),
    "exact, 10 draws": (partial(mg.sample, n=10), "junction-tree"),
    "BP": (mg.marginals, mg.LoopyBP(20, tolerance=0)),
    "max-product": (mg.most_probable, mg.LoopyBP(20, tolerance=0)),
    "Gibbs": (mg.marginals, mg.Gibbs(20, 0, 2)),
    "annealing": (mg.most_probable, mg.Gibbs(20, 0, 2)),
    "relaxation": (mg.most_probable, mg.Relaxation(20, 0)),
    "TRW-S": (mg.most_probable, mg.TRWS(20, 0)),
}


def declared(graph: nx.Graph, most: int, tables: bool = False) -> nx.Graph:
    """Nodes of 2 to `most` states, one by one."""
    model, potts = nx.DiGraph(), mg.Potts(0.5)
    for node, states in zip(graph, rng.integers(2, most + 1, len(graph)).tolist()):
        model.add_node(node, states=states, cost=rng.normal(size=states))
    for a, b in graph.edges:
        shape = model.nodes[a]["states"], model.nodes[b]["states"]
        model.add_edge(a, b, factor=mg.Table(rng.normal(size=shape)) if tables else potts)
    return model


def grid(side: int, states: int, pair: mg.Factor) -> nx.Graph:
    return image(rng.normal(size=(side, side, states)), mg.Grid(pair))


MODELS: dict[str, Callable[[], nx.Graph]] = {
    "5 nodes": lambda: declared(nx.cycle_graph(5), 2),
    "tree of 10,000": lambda: declared(nx.random_labeled_tree(10_000, seed=0), 2),
    "tree of 100,000": lambda: declared(nx.random_labeled_tree(100_000, seed=0), 2),
    "hub with 100,000 leaves": lambda: declared(nx.star_graph(100_000), 2),
    "100,000 nodes of 2 to 9 states, a table an edge": lambda: declared(nx.path_graph(100_000), 9, True),
    "256x256, binary": lambda: grid(256, 2, mg.Potts(0.5)),
    "810x810, binary": lambda: grid(810, 2, mg.Potts(0.5)),
    "64x64, Potts, 32 labels": lambda: grid(64, 32, mg.Potts(0.5)),
    "64x64, Potts, 320 labels": lambda: grid(64, 320, mg.Potts(0.5)),
    "64x64, truncated quadratic, 320 labels": lambda: grid(64, 320, mg.TruncatedQuadratic(0.2, 3)),
}


def timed(call: Callable[[], Any]) -> str:
    times: list[float] = []
    while len(times) < 2 or (sum(times) < 0.2 and len(times) < 50):
        start = time.perf_counter()
        try:
            call()
        except mg.TooLarge:
            return f"refused in {seconds(time.perf_counter() - start)}"
        times.append(time.perf_counter() - start)
        if times[0] > 1:
            break
    return seconds(float(np.median(times[1:] or times)))


def queries() -> None:
    print(f"\n| model | compile | {' | '.join(RUNS)} |\n|{'---|' * (2 + len(RUNS))}")
    for model in (MODELS["5 nodes"](), grid(120, 16, mg.Potts(0.5)), grid(120, 2, mg.Potts(0.5))):
        for query, backend in RUNS.values():  # loads the kernels
            timed(partial(query, model, backend))
    for title, make in MODELS.items():
        field = mg.compile(graph := make())
        cells = [timed(lambda: query(copy.copy(field), backend, rng=0)) for query, backend in RUNS.values()]  # noqa: B023
        print(f"| {title} | {timed(partial(mg.compile, graph))} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", mg.ConvergenceWarning)
    queries()
