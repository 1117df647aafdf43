"""Our side of the engine benchmarks. Every call plans and lays out its work afresh, except for `rows`."""

import copy
import itertools
import json
import warnings
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from problems import MATCHING_SPREAD, Problem, make, matchings, structured
from stereo import SETTINGS, energy_of
from timing import BP_ITERATIONS, BURN_IN, CHAINS, DAMPING, Solve, measure

import msrf_graph as mg

_PAIRS = {"ising": mg.Potts(0.7), "potts": mg.Potts(0.7), "linear": mg.TruncatedLinear(0.5, 2.0)}


def image(costs: np.ndarray, factor: mg.Factor) -> nx.Graph:
    graph = nx.Graph()
    graph.add_node("x", states=costs.shape[-1], shape=costs.shape[:-1], cost=costs)
    mg.add_factor(graph, factor, ["x"])
    return graph


def compiled(kind: str, size: int, problem: Problem) -> mg.Field:
    if kind in _PAIRS:
        return mg.compile(image(problem.unary.reshape(size, size, -1), mg.Grid(_PAIRS[kind])))
    if problem.patterns is not None:
        from msrf_patterns import Patterns

        return mg.compile(image(problem.unary.reshape(size, size, -1), Patterns([problem.patterns])))
    graph = nx.DiGraph()
    graph.add_nodes_from(
        (node, {"states": len(cost), "cost": cost}) for node, cost in enumerate(problem.unary)
    )
    for scope, costs in zip(problem.groups[0][0].tolist(), problem.groups[0][1]):
        if len(scope) == 2:
            graph.add_edge(*scope, factor=mg.Table(costs))
        else:
            mg.add_factor(graph, mg.Table(costs), scope)
    return mg.compile(graph)


def marginals(field: mg.Field, backend: str | mg.Backend) -> Solve:
    return lambda: mg.marginals(copy.copy(field), backend, rng=0)  # a copy remembers nothing


def exact(path: str) -> Solve:
    network = mg.read(path)  # a graph, so `compile` is timed too
    return lambda: dict(mg.marginals(network, "junction-tree"))


def rows(path: str, tables: str) -> Solve:
    field, evidence = mg.compile(mg.read(path)), json.loads(Path(tables).read_text())["rows"]
    return lambda: mg.marginals(field, evidence=evidence)


def structure(kind: str, size: int, seed: int) -> Solve:
    if kind != "curve":
        return marginals(compiled(kind, size, structured(kind, size, seed)), "junction-tree")
    from msrf_curve import MultiscaleCurve

    rng = np.random.default_rng(seed)
    curve = MultiscaleCurve(rng.normal(size=(65, 2)), rng.normal(size=(size, 2)))
    return marginals(mg.compile(image(np.zeros((65, size)), curve)), "junction-tree")


def bp(kind: str, size: int, seed: int) -> Solve:
    return marginals(
        compiled(kind, size, make(kind, size, seed)), mg.LoopyBP(BP_ITERATIONS, DAMPING, tolerance=0)
    )


def gibbs(kind: str, size: int, seed: int, sweeps: int) -> Solve:
    return marginals(
        compiled(kind, size, make(kind, size, seed)), mg.Gibbs(sweeps, BURN_IN, CHAINS, moves=False)
    )


def matching(size: int, seed: int) -> Solve:
    def one(parts: np.ndarray, segments: np.ndarray) -> list[int]:
        graph, steps = nx.DiGraph(), segments - segments[:, None]
        graph.add_nodes_from(range(12), states=size)
        across, down = steps.real.copy(), steps.imag.copy()
        for a, b in itertools.combinations(range(12), 2):
            misses = (across - (parts[b] - parts[a]).real) ** 2 + (down - (parts[b] - parts[a]).imag) ** 2
            graph.add_edge(a, b, factor=mg.Table(-np.exp(np.maximum(misses / -MATCHING_SPREAD, -50))))
        return list(mg.most_probable(graph, "relaxation", rng=0).values())

    return lambda: [one(*case) for case in matchings(size, seed)]


def stereo(data: str, name: str) -> Solve:
    (costs, _, weights), (_, _, slope, reach, *_) = energy_of(Path(data), name), SETTINGS[name]
    pair = mg.TruncatedLinear(slope, slope * reach) if reach > 1 else mg.Potts(slope)
    return lambda: mg.most_probable(image(costs, mg.Grid(pair, weights)), rng=0)


def declare(size: int, seed: int) -> Solve:
    costs = np.random.default_rng(seed).normal(size=(size, size, 2))
    return lambda: {
        "variables": np.array(len(mg.compile(image(costs, mg.Grid(mg.Potts(0.7)))).cardinalities))
    }


def flatten(answer: Any) -> np.ndarray:
    if isinstance(answer, list):
        return np.concatenate([flatten(each) if hasattr(each, "keys") else each for each in answer])
    bound = [answer.lower_bound] if isinstance(answer, mg.Assignment) else []
    return np.concatenate([*(answer[node].ravel() for node in sorted(answer)), bound])


if __name__ == "__main__":
    warnings.simplefilter("ignore", mg.ConvergenceWarning)
    measure(lambda method, **job: [globals()[method](**job)], flatten)
