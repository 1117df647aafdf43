"""Marginals and ln Z where exact inference is ruled out, and whether `.error` is honest. Prints tables.

`uai` has the UAI 2014 marginal tasks, by family. `unseen` has generated families, on which nothing was tuned.
The truth is the official answer, or else the junction tree's. Exits with 1 if a goal is missed.
"""

import argparse
import copy
import itertools
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from report import finish, goal, note, row, table

import msrf_graph as mg

MARGINALS_GOAL = 0.02  # mean total variation, in every family
LOG_Z_GOAL = 0.05  # nats
COVERED_GOAL = 0.9  # the share of answers whose true error is under 3 times `.error`
NEGLIGIBLE = 2e-4  # about the rounding of an official ln Z
COARSE = 230  # a ln Z from which the official six digits are too few to judge an error by
QUERIES = {"marginals": "marginals", "log_partition": "ln Z"}
TOO_WIDE = "relational_4"  # for the junction tree; and its official ln Z does not fit its file


class Problem(NamedTuple):
    family: str
    name: str
    field: mg.Field
    evidence: dict[Any, Any]
    marginals: np.ndarray | None  # flat; None leaves the truth to the junction tree
    log_z: float | None


class Outcome(NamedTuple):
    error: float
    estimate: float
    seconds: float
    backend: str


def uai(data: Path, titled: str, every: int) -> Iterator[Problem]:
    families = itertools.groupby(sorted(data.glob("uai/*.uai.gz")), lambda path: path.name.rpartition("_")[0])
    for family, paths in families:
        for path in [path for path in paths if titled in path.name][::every]:
            name = path.name.split(".")[0]
            field = mg.compile(mg.read(path))
            evidence = mg.read_evidence(path.with_suffix(".evid"), field)[0]
            if name == TOO_WIDE:
                continue
            if name in ("linkage_15", "relational_2"):  # their official answers do not fit their files
                yield Problem(family, name, field, evidence, None, None)
                continue
            words = np.array(path.with_suffix(".MAR").read_text().split()[2:], float)
            marginals = np.delete(words, field.offsets[:-1] + np.arange(len(field.nodes)))
            log_z = float(path.with_suffix(".PR").read_text().split()[-1]) * np.log(10)
            if abs(log_z) > COARSE:
                yield Problem(family, name, field, evidence, None, None)
            else:
                yield Problem(family, name, field, evidence, marginals, log_z)


def tables(graph: nx.Graph, states: int, strength: float, rng: np.random.Generator) -> nx.Graph:
    for node in graph:
        graph.nodes[node].update(states=states, cost=rng.normal(0, 0.3, states))
    model = nx.create_empty_copy(graph)
    for edge in graph.edges:
        mg.add_factor(model, mg.Table(rng.normal(0, strength, (states, states))), edge)
    return model


def potts(graph: nx.Graph, states: int, strength: float, rng: np.random.Generator) -> nx.Graph:
    for node in graph:
        graph.nodes[node].update(states=states, cost=rng.normal(0, 0.1, states))
    nx.set_edge_attributes(graph, mg.Potts(strength), "factor")
    return graph


def colouring(graph: nx.Graph, rng: np.random.Generator) -> nx.Graph:
    nx.set_edge_attributes(potts(graph, 4, 0, rng), mg.AllDifferent(), "factor")
    return graph


def on_subsets(count: int, cliques: int, arity: int, factor: Callable[[], Any], rng: Any) -> nx.Graph:
    graph = tables(nx.empty_graph(count), 2, 0, rng)
    for _ in range(cliques):
        mg.add_factor(graph, factor(), rng.choice(count, arity, replace=False).tolist())
    return graph


def diagnosis(rng: np.random.Generator) -> tuple[nx.Graph, dict[Any, int]]:
    """Rare causes under noisy-ORs, with half of the effects on."""
    graph = nx.Graph()
    graph.add_nodes_from(range(24), states=2, cost=[0, 3])
    evidence = {}
    for effect in range(24, 64):
        graph.add_node(effect, states=2)
        causes = rng.choice(24, 5, replace=False).tolist()
        mg.add_factor(graph, mg.NoisyOr(rng.uniform(0.3, 0.95, 5), 0.005), [*causes, effect])
        evidence[effect] = effect % 2
    return graph, evidence


def unseen(seed: int, titled: str) -> Iterator[Problem]:
    rng = np.random.default_rng(seed)
    families: dict[str, Callable[[], Any]] = {
        "3-D spin glass, 4x4x8": lambda: tables(nx.grid_graph((4, 4, 8)), 2, 2, rng),
        "complete graph of 24": lambda: tables(nx.complete_graph(24), 2, 0.8, rng),
        "random graph, 4 states": lambda: tables(nx.random_regular_graph(3, 60, seed), 4, 2, rng),
        "Potts at its transition, 10x30": lambda: potts(nx.grid_2d_graph(10, 30), 4, 1.15, rng),
        "triangular antiferromagnet": lambda: potts(nx.triangular_lattice_graph(16, 40), 2, -3, rng),
        "weak grid, 16x60": lambda: tables(nx.grid_2d_graph(16, 60), 2, 0.5, rng),
        "colouring": lambda: colouring(nx.random_regular_graph(4, 50, seed), rng),
        "3-SAT with soft costs": lambda: on_subsets(
            36, 120, 3, lambda: mg.Clause(rng.integers(2, size=3)), rng
        ),
        "tables on triples": lambda: on_subsets(
            50, 70, 3, lambda: mg.Table(rng.normal(0, 2, (2, 2, 2))), rng
        ),
        "diagnosis": lambda: diagnosis(rng),
    }
    for family, make in families.items():
        if titled in family:
            made = make()
            graph, evidence = made if isinstance(made, tuple) else (made, {})
            yield Problem(family, family, mg.compile(graph), evidence, None, None)


def flat(answer: mg.Marginals) -> np.ndarray:
    return np.concatenate([probabilities.ravel() for probabilities in answer.values()])


def outcomes(problem: Problem, backend: Any, queries: list[str]) -> Iterator[tuple[str, Outcome]]:
    marginals, log_z = problem.marginals, problem.log_z
    if marginals is None:
        truth = mg.marginals(copy.copy(problem.field), "junction-tree", evidence=problem.evidence)
        marginals, log_z = flat(truth), truth.log_z
    for query in queries:
        field = copy.copy(problem.field)  # it remembers no plan
        start = time.perf_counter()
        answer = getattr(mg, query)(field, backend, evidence=problem.evidence, rng=0)
        seconds = time.perf_counter() - start
        if query == "marginals":
            error = np.abs(flat(answer) - marginals).sum() / 2 / field.shown
        else:
            error = abs(answer - log_z)
        outcome = Outcome(float(error), answer.error, seconds, answer.backend)
        print(problem.name, query, "{:.2g} {:.2g} {:.1f} s {}".format(*outcome), file=sys.stderr)
        yield query, outcome


def report(problems: Iterator[Problem], backend: Any, queries: list[str]) -> None:
    found: dict[str, dict[str, list[Outcome]]] = defaultdict(lambda: defaultdict(list))
    for problem in problems:
        for query, outcome in outcomes(problem, backend, queries):
            found[problem.family][query].append(outcome)

    goals = {"marginals": MARGINALS_GOAL, "log_partition": LOG_Z_GOAL}
    table(
        "family", "models", *(text for query in queries for text in (f"{QUERIES[query]}: error", "`.error`"))
    )
    for family, by_query in found.items():
        cells = []
        for query, own in by_query.items():
            error = np.mean([outcome.error for outcome in own])
            met = error <= goals[query]
            goal(f"{QUERIES[query]} of {family}", met)
            cells.append(f"{error:.2g}" if met else f"{error:.2g}, missed")
            cells.append(f"{np.mean([outcome.estimate for outcome in own]):.2g}")
        row(family, len(by_query[queries[0]]), *cells)

    sentences = []
    slowest = 0.0
    for query in queries:
        every = [outcome for by_query in found.values() for outcome in by_query[query]]
        covered = sum(outcome.error <= 3 * outcome.estimate + NEGLIGIBLE for outcome in every)
        inflated = sum(outcome.estimate > max(10 * outcome.error, NEGLIGIBLE) for outcome in every)
        slowest = max(slowest, *(outcome.seconds for outcome in every))
        goal(f"`.error` of {QUERIES[query]}", covered >= COVERED_GOAL * len(every))
        sentences.append(
            f"For {QUERIES[query]}, the true error is under 3 times `.error` on {covered} of {len(every)}, "
            f"and `.error` is over 10 times too large on {inflated}."
        )
    note(*sentences, f"The slowest query took {slowest:.1f} s, with the planning of exact inference.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="its uai/ holds NAME.uai.gz, .evid, .MAR and .PR")
    parser.add_argument("--only", choices=("uai", "unseen"))
    parser.add_argument("--query", choices=QUERIES)
    parser.add_argument("--titled", default="", help="only models whose name holds this")
    parser.add_argument("--every", type=int, default=1, help="only every so many of each UAI family")
    parser.add_argument("--backend", help="default: auto, with no exact inference and so no optional solver")
    parser.add_argument("--seconds", type=float, help="default: auto's own budget")
    parser.add_argument("--seed", type=int, default=0, help="of the generated models")
    options = parser.parse_args()
    if options.only != "unseen" and options.data is None:
        parser.error("the UAI models need --data")
    backend = options.backend or mg.Auto(max_work=0, seconds=options.seconds)
    queries = [options.query] if options.query else list(QUERIES)
    warnings.simplefilter("ignore", mg.ConvergenceWarning)
    if options.only != "unseen":
        report(uai(options.data, options.titled, options.every), backend, queries)
    if options.only != "uai":
        report(unseen(options.seed, options.titled), backend, queries)


if __name__ == "__main__":
    main()
    finish()
