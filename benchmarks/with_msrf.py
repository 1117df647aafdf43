"""Our side of the engine benchmarks. Every call plans and lays out its work afresh."""

import copy
import warnings
from typing import Any

import networkx as nx
import numpy as np
from problems import make
from timing import BP_ITERATIONS, BURN_IN, CHAINS, DAMPING, Solve, measure

import msrf_graph as mg
from msrf_patterns import Patterns

_PAIRS = {"ising": mg.Potts(0.7), "potts": mg.Potts(0.7), "linear": mg.TruncatedLinear(0.5, 2.0)}


def build(
    method: str, kind: str = "", size: int = 0, seed: int = 0, sweeps: int = 0, path: str = ""
) -> list[Solve]:
    if method == "exact":  # from the graph, so `compile` is timed too
        network = mg.read(path)
        return [lambda: dict(mg.marginals(network, "junction-tree"))]
    problem, graph = make(kind, size, seed), nx.DiGraph()
    states = problem.unary.shape[1]
    if kind.startswith("sparse"):
        for node, cost in enumerate(problem.unary):
            graph.add_node(node, states=states, cost=cost)
        for (tail, head), costs in zip(problem.groups[0][0].tolist(), problem.groups[0][1]):
            graph.add_edge(tail, head, factor=mg.Table(costs))
    else:
        graph.add_node("x", states=states, shape=(size, size), cost=problem.unary.reshape(size, size, states))
        mg.add_factor(
            graph, Patterns([problem.patterns]) if kind == "patterns" else mg.Grid(_PAIRS[kind]), ["x"]
        )
    field = mg.compile(graph)
    backend = (
        mg.LoopyBP(BP_ITERATIONS, DAMPING, tolerance=0)
        if method == "bp"
        else mg.Gibbs(sweeps, BURN_IN, CHAINS, moves=False)
    )
    return [lambda: mg.marginals(copy.copy(field), backend, rng=0)]  # a copy remembers nothing


def flatten(answer: Any) -> np.ndarray:
    return np.concatenate([answer[node].ravel() for node in sorted(answer)])


if __name__ == "__main__":
    warnings.simplefilter("ignore", mg.ConvergenceWarning)
    measure(build, flatten)
