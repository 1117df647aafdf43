"""MAP past exact inference: the UAI 2022 models in 20 s, and the Gset max-cut graphs in 10 s.

Prints Markdown tables, and exits with 1 if a goal is missed. Reading a model and compiling kernels are not
timed. dwave-samplers' annealer gets about 5 s for each graph, and then we get half of what it took.
"""

import argparse
import csv
import math
import time
import warnings
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from report import finish, goal, note, row, table

import msrf_graph as mg
from msrf_graph.backends.shared.backend import Iterative, resolve
from msrf_graph.model.evidence import condition

MAP_SECONDS = 20.0
CUT_SECONDS = 10.0
PEER_SECONDS = 5.0
WARM_SECONDS = 0.5
PEER_TRIAL = 2000  # sweeps, to learn how many fit into its time

ROUNDING = 0.05 + 1e-9  # the references have one decimal
BEST_KNOWN_SHARE = 29 / 32
MEAN_SHORTFALL = 0.001


def solve(
    field: mg.Field, seconds: float, options: argparse.Namespace, solvers: bool = True
) -> tuple[float, float]:
    """The energy that this time allows, and the seconds that it really took."""
    start = time.perf_counter()
    if options.backend == "auto":
        backend = mg.Auto(seconds=seconds, solvers=solvers and not options.without_solvers)
        return mg.most_probable(field, backend, rng=options.seed).energy, time.perf_counter() - start
    _, named = resolve(options.backend)
    if not isinstance(named, Iterative):
        return mg.most_probable(field, named, rng=options.seed).energy, time.perf_counter() - start
    run = named.start(field, "most_probable", np.random.default_rng(options.seed))
    run.step()
    while time.perf_counter() - start < seconds and not run.solution().exact:
        if run.done and not isinstance(named, mg.Search):  # only a search can go on
            break
        run.step()
    return field.energy(field.completed(run.solution().values)), time.perf_counter() - start


def references(folder: Path, titled: str | None) -> list[dict[str, str]]:
    with (folder / "best.csv").open() as file:
        return [each for each in csv.DictReader(file) if titled is None or each["name"] == titled]


def uai_model(folder: Path, name: str) -> mg.Field:
    field = mg.compile(mg.read(folder / f"{name}.uai.gz"))
    evidence = folder / f"{name}.uai.evid"
    return condition(field, mg.read_evidence(evidence, field)[0]) if evidence.exists() else field


def judge(setting: str, values: list[float], rows: list[dict[str, str]]) -> None:
    in_time = np.array([float(each["best_in_20_s"]) for each in rows])
    known = np.array([float(each["best_known"]) for each in rows])
    behind = np.count_nonzero(values < in_time - ROUNDING)
    reached = np.count_nonzero(values >= known - ROUNDING)
    passed = np.count_nonzero(values > known + ROUNDING)
    note(
        f"{setting.capitalize()}, {reached} of {len(rows)} reach the best known value (goal: 29 of 32), "
        f"and {passed} pass it.",
        f"{behind} are behind the best in 20 s (goal: none).",
    )
    goal(f"the best known, {setting}", reached / len(rows) >= BEST_KNOWN_SHARE)
    goal(f"the best in 20 s, {setting}", not behind)


def competition(options: argparse.Namespace) -> None:
    folder = options.data / "hard" / "map"
    rows = references(folder, options.titled)
    if not rows:
        return
    if options.backend == "auto" and not options.without_solvers:
        settings = {"with the solvers": True, "without the solvers": False}
        columns = ["log10 weight", "seconds", "without the solvers", "seconds"]
    else:
        settings = {f"by {options.backend} alone": False}
        columns = ["log10 weight", "seconds"]
    table("model", *columns, "best in 20 s", "best known")
    values: dict[str, list[float]] = {setting: [] for setting in settings}
    for each in rows:
        cells = []
        for setting, solvers in settings.items():
            copy = uai_model(folder, each["name"])  # since a field remembers plans
            solve(copy, WARM_SECONDS, options, solvers)
            field = uai_model(folder, each["name"])
            energy, seconds = solve(field, options.seconds or MAP_SECONDS, options, solvers)
            values[setting].append(-energy / math.log(10))
            cells += [f"{values[setting][-1]:.2f}", f"{seconds:.1f}"]
        row(each["name"], *cells, each["best_in_20_s"], each["best_known"])
    for setting, own in values.items():
        judge(setting, own, rows)


def cut_model(edges: np.ndarray) -> mg.Field:
    """The energy is minus the cut. `edges` (E, 3) has the two ends and the weight."""
    graph = nx.Graph()
    graph.add_nodes_from(np.unique(edges[:, :2]).tolist(), states=2)
    tables = {weight: mg.Table([[0, -weight], [-weight, 0]]) for weight in np.unique(edges[:, 2]).tolist()}
    for a, b, weight in edges.tolist():
        mg.add_factor(graph, tables[weight], [a, b])
    return mg.compile(graph)


def peer_cut(edges: np.ndarray, seed: int) -> tuple[int, float]:
    """The cut of one long run of dwave's annealer, and its seconds."""
    import dimod
    from dwave.samplers import SimulatedAnnealingSampler

    model = dimod.BinaryQuadraticModel.from_ising({}, {(a, b): weight for a, b, weight in edges.tolist()})

    def anneal(sweeps: int) -> tuple[Any, float]:
        start = time.perf_counter()
        samples = SimulatedAnnealingSampler().sample(model, num_reads=1, num_sweeps=sweeps, seed=seed)
        return samples, time.perf_counter() - start

    overhead = min(anneal(1)[1] for _ in range(2))
    a_sweep = (anneal(PEER_TRIAL)[1] - overhead) / PEER_TRIAL
    samples, seconds = anneal(int(PEER_SECONDS / a_sweep))
    return round((edges[:, 2].sum() - samples.first.energy) / 2), seconds


def max_cut(options: argparse.Namespace) -> None:
    folder = options.data / "hard" / "gset"
    rows = references(folder, options.titled)
    if not rows:
        return
    columns = (
        "graph | best known | cut | short by | seconds | dwave's cut | its seconds | ours in half of them"
    )
    print(f"\n| {columns} |\n|{'---|' * 8}")
    shortfalls = []
    behind = 0
    for each in rows:
        edges = np.loadtxt(folder / f"{each['name']}.txt.gz", int, skiprows=1)
        solve(cut_model(edges), WARM_SECONDS, options)
        energy, seconds = solve(cut_model(edges), options.seconds or CUT_SECONDS, options)
        shortfalls.append(1 + energy / int(each["best_cut"]))
        peer, peer_seconds = peer_cut(edges, options.seed)
        quick = round(-solve(cut_model(edges), peer_seconds / 2, options)[0])
        if quick < peer:
            behind += 1
        cells = (
            f"{-energy:.0f} | {shortfalls[-1]:.3%} | {seconds:.1f} | {peer} | {peer_seconds:.1f} | {quick}"
        )
        print(f"| {each['name']} | {each['best_cut']} | {cells} |", flush=True)
    note(
        f"The cuts are short of the best known by {np.mean(shortfalls):.3%} on average (goal: 0.1%).",
        f"In half of dwave's time, {behind} are behind its cut (goal: none).",
    )
    goal("the mean shortfall", np.mean(shortfalls) <= MEAN_SHORTFALL)
    goal("dwave's cut in half its time", not behind)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="it holds hard/map and hard/gset")
    parser.add_argument("--only", choices=["map", "gset"])
    parser.add_argument("--titled", metavar="NAME", help="run only the model of this name")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--seconds", type=float, help="in place of 20 for map and 10 for gset")
    parser.add_argument("--without-solvers", action="store_true", help="keep auto from the optional solvers")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", mg.ConvergenceWarning)
    parts = {"map": competition, "gset": max_cut}
    for name, part in parts.items():
        if options.only in (None, name):
            part(options)
    finish()
