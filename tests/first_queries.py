"""Small queries that between them call every `interpretable` kernel.

As a script, it prints their answers to the last bit, and the kernels that ran in Python and in machine code.
"""

import json
import sys

import networkx as nx
import numpy as np

import msrf_graph as mg
from msrf_graph.backends.junction_tree.graph import breadth_first, components, interaction_graph
from msrf_graph.backends.junction_tree.greedy import Rule, eliminate
from msrf_graph.backends.junction_tree.holding import _without
from msrf_graph.backends.loopy_bp.layout import Layout
from msrf_graph.backends.shared.arrays import lowest
from msrf_graph.backends.shared.colouring import colours_of
from msrf_graph.backends.shared.scale import unary_ranges
from msrf_graph.kernels.interpreting import Kernel


def weighted_model(rng, states, size):
    """Weights make products inexact, so that it matters whether they are rounded before they are added."""
    model = nx.Graph()
    model.add_node("x", states=states, shape=(size,), cost=rng.normal(size=(size, states)))
    for arity in (2, 2, 3):
        costs = rng.normal(size=(states,) * arity)
        costs.flat[-1] = np.inf
        scopes = [rng.choice(size, arity, replace=False) for _ in range(size // 2)]
        mg.add_factor(model, mg.Each(mg.Table(costs), scopes, weights=0.5 + rng.random(len(scopes))), ["x"])
    return mg.compile(model)


def network(rng):
    model = nx.Graph()
    model.add_nodes_from("abcd", states=3)
    for scope in ("a", "ab", "ac", "bcd"):
        mg.add_factor(model, mg.CPT.from_weights(rng.random((3,) * len(scope))), list(scope))
    return model


def exact_answers(field, evidence):
    options = {"backend": "junction-tree", "evidence": evidence}
    best = mg.most_probable(field, **options)
    yield float(mg.log_partition(field, **options))
    yield best.energy
    yield from best.values()
    yield from mg.marginals(field, **options).values()
    yield from mg.factor_marginals(field, **options)
    yield from mg.sample(field, n=5, rng=0, **options).values()


def layouts(field, rng):
    """What the other backends work out before their own kernels, which are always compiled, begin."""
    count = len(field.cardinalities)
    present = np.ones(count, bool)
    graph = interaction_graph(field.cliques, present)
    yield from eliminate(field.cardinalities, present, graph, Rule(*rng.random((3, count))), np.inf)
    yield breadth_first(graph)
    yield components(count, *rng.integers(count, size=(2, 5)))
    yield from _without(field.cliques, field.unary, np.array([0], np.int32), ~present)
    yield colours_of(field)
    yield lowest(field, field.unary)
    yield unary_ranges(field)
    layout = Layout(field, minimise=False, real=np.float64, scale=1.0)
    yield from layout.tables.lanes
    yield from layout.delivery._pieces


def answers():
    rng = np.random.default_rng(0)
    for states, size in ((2, 12), (3, 6), (9, 4)):
        field = weighted_model(rng, states, size)
        yield from exact_answers(field, None)
        yield from exact_answers(field, {"x": [0] * (size - 2) + [np.nan] * 2})
        yield from layouts(field, rng)
    yield from exact_answers(network(rng), {"b": 1})
    grid = nx.grid_2d_graph(12, 12)
    nx.set_node_attributes(grid, 2, "states")
    nx.set_edge_attributes(grid, mg.Potts(1.0), "factor")
    yield mg.plan(grid).work


def described(answer):
    return [type(answer).__name__, np.asarray(answer).dtype.name, repr(np.asarray(answer).tolist())]


def kernels():
    modules = [module for name, module in sys.modules.items() if name.startswith("msrf_graph")]
    return {value for module in modules for value in vars(module).values() if isinstance(value, Kernel)}


def note_calls(kernel, names):
    function = kernel.py_func

    def noting(*arguments):
        names.add(kernel.__name__)
        return function(*arguments)

    kernel.py_func = noting


if __name__ == "__main__":
    interpreted = set()
    for each in kernels():
        if each.is_interpretable:
            note_calls(each, interpreted)
    results = list(map(described, answers()))
    compiled = [each.__name__ for each in kernels() if each.signatures]
    json.dump(
        {"answers": results, "interpreted": sorted(interpreted), "compiled": sorted(compiled)}, sys.stdout
    )
