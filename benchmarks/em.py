"""Fits the tables of Bayesian networks to their own draws, beside pyAgrum and pgmpy. Prints a Markdown table.

Each side gets the structure and a frame, and is timed until it has a network. Quality is the mean
log-likelihood of new rows. Exits with 1 unless EM is 20 times as fast, counting twice, and both as likely.
"""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from report import finish, goal

import msrf_graph as mg

EM_GOAL = 20
COUNTING_GOAL = 2
AS_LIKELY = 0.01  # nats a row
NEW_ROWS = 20_000
PRIOR = 0.25  # ours by default. The peers get the same

Tables = dict[str, np.ndarray]  # by child, with the axes of the true network's


def drawn(truth: nx.Graph, rows: int, missing: float, seed: int) -> pd.DataFrame:
    draws = mg.sample(truth, n=rows, rng=seed)
    rng = np.random.default_rng(seed)
    columns = {name: pd.Categorical(draws[name], truth.nodes[name]["states"]) for name in draws}
    return pd.DataFrame(columns).mask(rng.random((rows, len(columns))) < missing)


def scopes_of(graph: nx.Graph) -> list[tuple[Any, ...]]:
    return [scope for _, scope in mg.factors_of(graph)]


def arcs_of(truth: nx.Graph) -> nx.DiGraph:
    arcs = nx.DiGraph()
    arcs.add_nodes_from(mg.variables(truth))
    arcs.add_edges_from((parent, scope[-1]) for scope in scopes_of(truth) for parent in scope[:-1])
    return arcs


def tables_of(graph: nx.Graph) -> Tables:
    return {scope[-1]: np.exp(-factor.costs) for factor, scope in mg.factors_of(graph)}


def with_msrf(truth: nx.Graph, frame: pd.DataFrame) -> Tables:
    return tables_of(mg.fit(mg.network(arcs_of(truth), frame), frame, rng=0))


def with_pyagrum(truth: nx.Graph, frame: pd.DataFrame) -> Tables:
    import pyagrum as gum

    template = gum.BayesNet()
    for name in frame:
        template.add(gum.LabelizedVariable(name, name, truth.nodes[name]["states"]))
    for arc in arcs_of(truth).edges:
        template.addArc(*arc)
    is_complete = not frame.isna().any(axis=None)
    learner = gum.BNLearner(frame if is_complete else frame.astype(object).fillna("?"), template, ["?"])
    learner.useSmoothingPrior(PRIOR)
    if not is_complete:
        learner.useEM(1e-4)
    fitted = learner.learnParameters(template.dag())
    tables = {}
    for scope in scopes_of(truth):
        table = fitted.cpt(scope[-1])
        tables[scope[-1]] = table.toarray().transpose([table.names[::-1].index(name) for name in scope])
    return tables


def with_pgmpy(truth: nx.Graph, frame: pd.DataFrame) -> Tables:
    from pgmpy.estimators import BayesianEstimator
    from pgmpy.models import DiscreteBayesianNetwork

    states = nx.get_node_attributes(truth, "states")
    estimator = BayesianEstimator(DiscreteBayesianNetwork(arcs_of(truth)), frame, state_names=states)
    cpds = {
        cpd.variable: cpd for cpd in estimator.get_parameters(prior_type="dirichlet", pseudo_counts=PRIOR)
    }
    return {
        scope[-1]: cpds[scope[-1]].values.transpose(list(map(cpds[scope[-1]].variables.index, scope)))
        for scope in scopes_of(truth)
    }


def mean_log_likelihood(truth: nx.Graph, tables: Tables, frame: pd.DataFrame) -> float:
    entries = [
        tables[scope[-1]][tuple(frame[name].cat.codes for name in scope)] for scope in scopes_of(truth)
    ]
    return float(np.log(entries).sum(axis=0).mean())


def timed(fit: Callable[..., Tables], truth: nx.Graph, frame: pd.DataFrame) -> tuple[float, Tables]:
    """The median of three warm calls, or one call if that is long."""
    times: list[float] = []
    while len(times) < 4 and sum(times) < 10:
        start = time.perf_counter()
        tables = fit(truth, frame)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:] or times), tables


def report(path: Path, rows: int, missing: float, peers: dict[str, Callable[..., Tables]]) -> None:
    """Print a row for each peer."""
    truth = mg.read(path)
    frame = drawn(truth, rows, missing, seed=0)
    new = drawn(truth, NEW_ROWS, 0, seed=1)
    best = mean_log_likelihood(truth, tables_of(truth), new)
    seconds, tables = timed(with_msrf, truth, frame)
    ours = mean_log_likelihood(truth, tables, new)
    for peer, fit in peers.items():
        their_seconds, tables = timed(fit, truth, frame)
        theirs = mean_log_likelihood(truth, tables, new)
        ratio = their_seconds / seconds
        cells = [path.name.partition(".")[0], f"{rows:,}", f"{missing:.0%}", peer]
        cells += [f"{seconds:.3f} s", f"{their_seconds:.3f} s", f"{ratio:.1f}x"]
        print(f"| {' | '.join(cells)} | {ours:.4f} | {theirs:.4f} | {best:.4f} |", flush=True)
        case = f"beside {peer} on {rows:,} rows of {cells[0]} with {missing:.0%} missing"
        goal(f"the speed {case}", ratio >= (EM_GOAL if missing else COUNTING_GOAL))
        goal(f"ln p {case}", ours >= theirs - AS_LIKELY)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="its bnlearn/ holds NAME.bif.gz")
    parser.add_argument("--networks", nargs="+", default=["alarm"])
    parser.add_argument("--rows", type=int, default=2000, help="for EM; 0 leaves it out")
    parser.add_argument("--missing", type=float, default=0.2)
    parser.add_argument(
        "--complete", type=int, nargs="*", default=[2000, 1_000_000], help="rows for counting"
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore", FutureWarning)

    print("| network | rows | missing | peer | ours | theirs | ratio | ln p, ours | theirs | true network |")
    print(f"|{'---|' * 10}")
    for name in options.networks:
        path = options.data / f"bnlearn/{name}.bif.gz"
        if options.rows:
            report(path, options.rows, options.missing, {"pyAgrum": with_pyagrum})
        for rows in options.complete:
            report(path, rows, 0, {"pyAgrum": with_pyagrum, "pgmpy": with_pgmpy})


if __name__ == "__main__":
    main()
    finish()
