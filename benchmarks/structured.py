"""Times the structured factors where no table could exist, and exits with 1 if a goal is missed.

python benchmarks/structured.py [exact] [growth] [others]
"""

import math
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import networkx as nx
import numpy as np
from report import finish, goal, row, table

import msrf_graph as mg

EXACT_ARITY = 1000
EXACT_SECONDS = 0.1  # from the graph to the answer
DRAWS = 100
ARITIES = (100, 1000, 10_000)
MOST_GROWTH = 1.25  # the exponent of the time in the arity, between the last two, that counts as about linear
STEPS = 10  # iterations of BP, or sweeps of Gibbs
REPEATS = 3


def independent(costs: np.ndarray) -> nx.Graph:
    graph = nx.Graph()
    graph.add_nodes_from((node, {"states": len(own), "cost": own}) for node, own in enumerate(costs))
    return graph


def count(costs_of: Callable[[np.ndarray], np.ndarray], arity: int) -> nx.Graph:
    graph = independent(np.random.default_rng(0).normal(size=(arity, 2)))
    mg.add_factor(graph, mg.Count(costs_of(np.arange(arity + 1))), range(arity))
    return graph


def noisy_or(strongest: float, arity: int) -> nx.Graph:
    """With the effect on, and causes whose priors are from 0.001 to 0.5."""
    rng = np.random.default_rng(0)
    priors = np.exp(rng.uniform(math.log(0.001), math.log(0.5), arity - 1))
    graph = independent(np.vstack([-np.log(np.column_stack([1 - priors, priors])), [np.inf, 0]]))
    mg.add_factor(graph, mg.NoisyOr(rng.uniform(0, strongest, arity - 1), leak=1e-6), range(arity))
    return graph


MODELS = {
    "Count, random costs": partial(count, lambda n: np.random.default_rng(1).normal(0, 2, len(n))),
    "Count, near a tenth": partial(count, lambda n: (n - len(n) / 10) ** 2 / len(n) * 100),
    "Count, at most 5": partial(count, lambda n: np.where(n > 5, np.inf, 0)),
    "Count, all or nothing": partial(count, lambda n: np.where(n % n[-1], np.inf, 0)),
    "NoisyOr, strong causes": partial(noisy_or, 1.0),
    "NoisyOr, weak causes": partial(noisy_or, 0.002),
}


def seconds(work: Callable[[], Any]) -> float:
    """The least of a few runs, after one that loads the kernels."""
    times = []
    for _ in range(1 + REPEATS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def exact() -> None:
    queries = {
        "marginals": mg.marginals,
        "ln Z": mg.log_partition,
        "MAP": mg.most_probable,
        f"{DRAWS} draws": partial(mg.sample, n=DRAWS, rng=0),
    }
    table(f"exact on {EXACT_ARITY:,} variables, ms", *queries)
    for name, make in MODELS.items():
        graph = make(EXACT_ARITY)
        times = [seconds(partial(query, graph)) for query in queries.values()]
        row(name, *(f"{1000 * each:.1f}" for each in times))
        goal(
            f"exact, {name}",
            max(times) <= EXACT_SECONDS and all(query(graph).exact for query in queries.values()),
        )


def growth() -> None:
    solvers = {
        "BP, sum": partial(mg.marginals, backend=mg.LoopyBP(iterations=STEPS, tolerance=0)),
        "BP, max": partial(mg.most_probable, backend=mg.LoopyBP(iterations=STEPS, tolerance=0)),
        "Gibbs": partial(mg.marginals, backend=mg.Gibbs(sweeps=STEPS, burn_in=0), rng=0),
    }
    table(f"{STEPS} iterations or sweeps, ms", "by", *(f"{arity:,}" for arity in ARITIES), "exponent")
    for name, make in MODELS.items():
        fields = [mg.compile(make(arity)) for arity in ARITIES]
        for method, solve in solvers.items():
            times = [seconds(partial(solve, field)) for field in fields]
            exponent = math.log(times[-1] / times[-2]) / math.log(ARITIES[-1] / ARITIES[-2])
            row(name, method, *(f"{1000 * each:.1f}" for each in times), f"{exponent:.2f}")
            goal(f"growth, {name}, {method}", exponent <= MOST_GROWTH)


def others() -> None:
    """Figures that have no goal."""
    rng = np.random.default_rng(0)
    formula = independent(np.zeros((2500, 2)))
    for _ in range(10_000):
        mg.add_factor(
            formula, mg.Clause(rng.integers(2, size=3)), rng.choice(2500, 3, replace=False).tolist()
        )
    chains = {name: MODELS[name](1000) for name in ("Count, random costs", "Count, at most 5")}
    for chain in chains.values():
        chain.add_edges_from(nx.path_graph(1000).edges, factor=mg.Potts(1.0))
    assignments = {size: independent(rng.normal(size=(size, size))) for size in (20, 100, 1000)}
    for size, graph in assignments.items():
        mg.add_factor(graph, mg.AllDifferent(), range(size))

    exactly = partial(mg.marginals, backend="junction-tree")
    works = {
        "10,000 Clauses of 3, compiled and expanded": lambda: mg.compile(formula).expanded(),
        **{
            f"{name}, on a chain of 1,000: marginals": partial(exactly, chain)
            for name, chain in chains.items()
        },
        "AllDifferent of 20: exact marginals": partial(exactly, assignments[20]),
        "AllDifferent of 100: BP's marginals": partial(mg.marginals, assignments[100], "loopy-bp"),
        "AllDifferent of 1,000: exact MAP": partial(mg.most_probable, assignments[1000]),
    }
    table("with no goal", "ms")
    for name, work in works.items():
        row(name, f"{1000 * seconds(work):.1f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", mg.ConvergenceWarning)
    parts = {"exact": exact, "growth": growth, "others": others}
    for name in sys.argv[1:] or parts:
        parts[name]()
    finish()
