"""Every factor type on every main backend, against enumeration."""

import networkx as nx
import numpy as np
import pytest
from helpers import MAIN, image, potts

import msrf_graph as mg
from msrf_append import collapse
from msrf_curve import MultiscaleCurve
from msrf_graph.testing import check_backend, check_factor
from msrf_patterns import Patterns

rng = np.random.default_rng(0)


def on_nodes(factor, count, states):
    graph = potts(nx.empty_graph(count), 0, states, noise=1)
    mg.add_factor(graph, factor, range(count))
    return graph


def appended():
    graph = potts(nx.empty_graph(8), 0, states=3, noise=1)
    nx.set_node_attributes(graph, {3: 0, 4: 0, 5: 1, 6: 2, 7: 6}, "parent")
    for scope in ([0, 1], [2, 1], [0, 2], [3, 5], [6, 4], [3, 6, 5]):
        mg.add_factor(graph, mg.Table(rng.normal(0, 0.5, (3,) * len(scope))), scope)
    return collapse(graph)


def curve(n, closed, candidates):
    return on_nodes(
        MultiscaleCurve(rng.normal(size=(n, 2)), rng.normal(size=candidates), closed, stiffness=6), n, 4
    )


MODELS = {
    "potts": potts(nx.cycle_graph(5), 0.7, 3, noise=1),
    "linear": image((2, 3), mg.Grid(mg.TruncatedLinear(0.3, 0.7)), 4),
    "quadratic": image(
        (3, 2), mg.Grid(mg.TruncatedQuadratic(0.2, 0.9), (rng.random((2, 2)), rng.random((3, 1)))), 4
    ),
    "function": on_nodes(mg.Function(lambda a, b, c: 0.5 * (a + b > c)), 3, 3),
    "append": appended(),
    "open curve": curve(7, False, (4, 2)),
    "closed curve": curve(6, True, (6, 4, 2)),
    "patterns, 1 level": image((3, 4), Patterns(rng.normal(0, 0.2, (1, 512)))),
    "patterns, 2 levels": image((4, 3), Patterns(rng.normal(0, 0.2, (2, 512)))),
    "patterns, 5 levels": image((3, 5), Patterns(rng.normal(0, 0.2, (5, 512)))),
}


@pytest.mark.usefixtures("unconverged_is_fine")
@pytest.mark.parametrize("backend", [*MAIN, "pgmpy"])
@pytest.mark.parametrize("name", MODELS)
def test_against_enumeration(name, backend):
    graph = MODELS[name]
    check_backend(backend, [graph])
    if backend in ("gibbs", "loopy-bp"):
        assert mg.compare(graph, backends=[backend], rng=0)[backend].error < (
            0.02 if backend == "gibbs" else 0.06
        )
    assert mg.compare(graph, "most_probable", [backend], rng=0)[backend].error <= {
        "relaxation": 0.6,
        "loopy-bp": 0.6,
    }.get(backend, 1e-9)


@pytest.mark.parametrize(
    ("factor", "states", "shape"),
    [
        (mg.Table(rng.normal(size=(2, 3, 4))), [2, 3, 4], ()),
        (mg.Table.from_weights([1, 0, 2]), [3], ()),
        (mg.Potts(np.inf), [3, 2], ()),
        (mg.TruncatedLinear(0.5, 1.2), [5, 5], ()),
        (mg.TruncatedQuadratic(0.5, np.inf), [5, 5], ()),
        (mg.Function(lambda states: states.prod(-1)), [2, 3, 2], ()),
        (mg.Grid(mg.Table([[0, np.inf], [1, 2]]), ([[1, 0, 2]], [[0, 1], [3, 0]])), 2, (2, 3)),
        (mg.Grid(mg.Potts(1.0)), 3, (1, 4)),
        *((kind.factor, kind.shape, ()) for kind in mg.compile(MODELS["append"]).kinds),
        *(
            (MultiscaleCurve(rng.normal(size=(n, 2)), rng.normal(size=(3, 2)), c), [3] * n, ())
            for n in (3, 4, 7)
            for c in (False, True)
        ),
        (MultiscaleCurve(rng.normal(size=(5, 2)), rng.normal(size=(5, 4, 2)), cap=np.inf), 4, (5,)),
        *(
            (Patterns(rng.normal(size=(4, 512))), 2, shape)
            for shape in [(1, 1), (1, 5), (2, 2), (5, 3), (3, 6), (4, 4)]
        ),
    ],
)
def test_offers_agree_with_cost(factor, states, shape):
    check_factor(factor, states, shape=shape)
