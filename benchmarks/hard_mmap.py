"""Marginal MAP: the UAI 2022 models in 20 s, and small exact queries beside pgmpy and pyAgrum.

Prints Markdown tables, and exits with 1 if a goal is missed. Reading a model and compiling kernels are not
timed. Each answer is weighed again, as the junction tree's ln Z with its states as evidence.
"""

import argparse
import math
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from hard_map import ROUNDING, WARM_SECONDS, references, uai_model
from report import finish, goal, note, row, table

import msrf_graph as mg
from msrf_graph.formats.evidence import parse_query

SECONDS = 20.0
BEST_KNOWN_SHARE = 13 / 15
AGREEMENT = 1e-6  # nats, between the energy that an answer reports and the one that it is found to have

NETWORKS = "alarm", "hepar2", "win95pts"
QUERIES = 100
QUERY_NODES = 5
OBSERVED_NODES = 5
SPEEDUP = 2


def competition(options: argparse.Namespace) -> None:
    folder = options.data / "hard" / "mmap"
    rows = references(folder, options.titled)
    print(f"\n| model | log10 weight | at most | seconds | best in 20 s | best known |\n|{'---|' * 6}")
    behind = 0
    reached = 0
    misreported = 0
    for each in rows:
        field = uai_model(folder, each["name"])
        over = parse_query((folder / f"{each['name']}.uai.query").read_text(), len(field.nodes))
        copy = uai_model(folder, each["name"])  # since a field remembers plans
        mg.most_probable(copy, mg.Auto(seconds=WARM_SECONDS), over=over, rng=options.seed)
        start = time.perf_counter()
        answer = mg.most_probable(field, mg.Auto(seconds=options.seconds), over=over, rng=options.seed)
        seconds = time.perf_counter() - start

        log_z = mg.log_partition(copy, "junction-tree", evidence=dict(answer))
        if abs(log_z + answer.energy) > AGREEMENT + 3 * answer.energy_error:
            misreported += 1
        value = log_z / math.log(10)
        if value < float(each["best_in_20_s"]) - ROUNDING:
            behind += 1
        if value >= float(each["best_known"]) - ROUNDING:
            reached += 1
        bound = "exact" if answer.exact else f"{-answer.lower_bound / math.log(10):.2f}"
        cells = f"{value:.2f} | {bound} | {seconds:.1f} | {each['best_in_20_s']} | {each['best_known']}"
        print(f"| {each['name']} | {cells} |", flush=True)
    note(
        f"{reached} of {len(rows)} reach the best known value (goal: 13 of 15), "
        f"and {behind} are behind the best in 20 s (goal: none).",
        f"{misreported} misreport their energy (goal: none).",
    )
    goal("the best known", reached / len(rows) >= BEST_KNOWN_SHARE)
    goal("the best in 20 s", not behind)
    goal("the reported energies", not misreported)


def solvers_of(path: Path) -> dict[str, Callable[[list[str], dict[str, str]], dict[str, str]]]:
    """Each library's marginal MAP, with the network loaded. pyAgrum has none but the argmax of a joint."""
    import pyagrum
    from pgmpy.inference import VariableElimination

    field = mg.compile(mg.read(path))
    elimination = VariableElimination(mg.to_pgmpy(field))
    with tempfile.TemporaryDirectory() as folder:
        mg.write(field, Path(folder, "network.xmlbif"))
        network = pyagrum.BayesNet()
        network.loadBIFXML(str(Path(folder, "network.xmlbif")))

    def by_pyagrum(engine: Any, over: list[str], evidence: dict[str, str]) -> dict[str, str]:
        inference = engine(network)
        inference.setEvidence(evidence)
        inference.addJointTarget(set(over))
        best = inference.jointPosterior(set(over)).argmax()[0][0]
        return {name: network.variable(name).label(state) for name, state in best.items()}

    return {
        "ours": lambda over, evidence: dict(mg.most_probable(field, over=over, evidence=evidence)),
        "pgmpy": lambda over, evidence: elimination.map_query(over, evidence, show_progress=False),
        "pyAgrum": partial(by_pyagrum, pyagrum.VariableElimination),
        "lazy": partial(by_pyagrum, pyagrum.LazyPropagation),
    }


def small_queries(options: argparse.Namespace) -> None:
    """Every query has other nodes and other evidence, so no plan serves twice."""
    table(
        "network", "ours", "pgmpy `map_query`", "pyAgrum, variable elimination", "pyAgrum, lazy propagation"
    )
    for name in NETWORKS:
        path = options.data / "bnlearn" / f"{name}.bif.gz"
        field = mg.compile(mg.read(path))
        rng = np.random.default_rng(options.seed)
        queries = []
        for _ in range(QUERIES):
            nodes = rng.permutation(list(field.nodes)).tolist()
            draw = mg.sample(field, rng=rng)
            queries.append(
                (nodes[:QUERY_NODES], {node: str(draw[node][0]) for node in nodes[-OBSERVED_NODES:]})
            )
        times = {}
        weights: dict[str, Any] = {}
        for library, solver in solvers_of(path).items():
            solver(*queries[-1])
            start = time.perf_counter()
            answers = [solver(*query) for query in queries]
            times[library] = 1000 * (time.perf_counter() - start) / QUERIES
            rows = [answer | evidence for answer, (_, evidence) in zip(answers, queries)]
            weights[library] = np.array(mg.log_partition(field, evidence=rows))
        worse = np.count_nonzero(weights["ours"] < np.max(list(weights.values()), axis=0) - AGREEMENT)
        row(name, *(f"{each:.2f}" for each in times.values()))
        goal(f"the answers on {name}", not worse)
        goal(f"{SPEEDUP}x on {name}", SPEEDUP * times.pop("ours") <= min(times.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="it holds hard/mmap and bnlearn")
    parser.add_argument("--only", choices=["competition", "small"])
    parser.add_argument("--titled", metavar="NAME", help="run only the competition's model of this name")
    parser.add_argument("--seconds", type=float, default=SECONDS)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", mg.ConvergenceWarning)
    parts = {"competition": competition, "small": small_queries}
    for name, part in parts.items():
        if options.only in (None, name):
            part(options)
    finish()
