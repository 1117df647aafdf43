import copy
import pickle
import sys
import types

import networkx as nx
import numpy as np
import pytest
from helpers import ALL, MAIN, image, largest_difference, potts, weighted

import msrf_graph as mg
from msrf_graph.testing import random_model


def test_rows_of_evidence_and_of_costs():
    field = mg.compile(potts(nx.path_graph(4), 1.0, noise=1))
    rows, costs = [{0: 1}, {}, {0: 0, 3: 1}], [{1: [0, float(cost)]} for cost in range(3)]
    for answer, row, cost in zip(mg.marginals(field, evidence=rows, costs=costs), rows, costs, strict=True):
        soft = {**row, 1: mg.Likelihood(np.exp(-np.array(cost[1])))}
        assert largest_difference(answer, mg.marginals(field, "enumerate", evidence=soft)) < 1e-12
    assert len(mg.log_partition(field, evidence={0: 1}, costs=costs)) == 3
    assert mg.marginals(field, evidence=[]) == []
    with pytest.raises(mg.ModelError, match="row 1: the model has no node 9"):
        mg.marginals(field, evidence=[{}, {9: 0}])
    with pytest.raises(mg.ModelError, match="numbers of rows"):
        mg.marginals(field, evidence=rows[:2], costs=costs)


@pytest.mark.parametrize(
    ("evidence", "cause"),
    [
        ({0: -1}, "no state -1"),
        ({0: 0.5}, "no state 0.5"),
        ({0: [0.5, 0.5]}, "mg.Likelihood"),
        ({0: mg.Likelihood([1, 2, 3])}, "shape"),
        ({0: mg.Likelihood([1, -2])}, "negative"),
        ({"x": np.zeros((3, 2))}, "shape"),
        ({"x": np.full((2, 2), -1)}, "mask"),
        ({"x": np.full((2, 2), 2)}, "from 0 to 1"),
        ([(0, 1)], "mapping"),
    ],
)
def test_bad_evidence(evidence, cause):
    graph = image((2, 2), mg.Grid(mg.Potts(1.0)))
    graph.add_node(0, states=2)
    with pytest.raises(mg.ModelError, match=cause):
        mg.marginals(graph, evidence=evidence)


@pytest.mark.parametrize("backend", ["auto", "enumerate", "loopy-bp", "gibbs"])
def test_joint(backend):
    table = np.array([[1, 0, 2], [3, 4, 0]])
    answer = mg.joint(weighted({"A": 2, "B": 3}, ("AB", table)), ["B", "A"], backend, rng=0)
    assert np.asarray(answer) == pytest.approx(table.T / 10, abs=0.02 if backend == "gibbs" else 1e-7)
    assert answer.exact == (backend in ("auto", "enumerate"))
    assert type(answer.sum()) is np.float64


def test_draws_are_labels():
    graph = weighted(
        {"word": ["no", "yes"], "mixed": [1, "1"], "pair": [("a", 0), ("a", 1)], "turned": [1, 0]}
    )
    evidence = {"word": "yes", "mixed": 1, "pair": ("a", 1), "turned": 0}
    assert {node: draws.tolist() for node, draws in mg.sample(graph, n=2, evidence=evidence).items()} == {
        node: [label] * 2 for node, label in evidence.items()
    }


@pytest.mark.usefixtures("unconverged_is_fine")
@pytest.mark.parametrize("backend", ALL)
def test_no_global_random_state_changes(backend):
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    mg.marginals(random_model(0), backend)
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


def test_auto_says_what_it_did():
    small, large = (image((side, side), mg.Grid(mg.Potts(0.4))) for side in (5, 50))
    assert (mg.marginals(small).status, mg.plan(small).backend) == ("junction-tree, exact", "junction-tree")
    assert (mg.marginals(large, rng=0).status, mg.plan(large).backend) == (
        "loopy-bp, approximate",
        "loopy-bp",
    )
    assert mg.sample(large, rng=0).backend == "gibbs"
    assert mg.most_probable(large).status == "graph-cut, exact"
    assert "approximate" in repr(mg.log_partition(large, rng=0))
    assert "out of reach" in str(mg.plan(large))
    assert not mg.marginals(small, mg.Auto(max_work=10)).exact
    assert not mg.marginals(small, mg.Auto(max_memory=10)).exact


@pytest.mark.usefixtures("unconverged_is_fine")
@pytest.mark.parametrize("backend", [mg.LoopyBP(9), mg.Gibbs(6, 3), mg.Relaxation(9)])
@pytest.mark.parametrize("query", ["marginals", "most_probable"])
def test_steps_end_at_the_answer(backend, query):
    graph = potts(nx.cycle_graph(5), 1.0, noise=1)
    steps = list(mg.steps(graph, backend, query, rng=0))
    assert [len(answer.trace) for answer in steps] == list(range(1, 10))
    assert largest_difference(steps[-1], getattr(mg, query)(graph, backend, rng=0)) < 1e-12


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda g: mg.marginals(g, "bp"), mg.Unsupported, "junction-tree, loopy-bp"),
        (lambda g: mg.marginals(g, mg.Gibbs), mg.Unsupported, r"mg.Gibbs\(\)"),
        (
            lambda g: mg.sample(g, "loopy-bp"),
            mg.Unsupported,
            "these do: ancestral, auto, enumerate, gibbs, junction-tree",
        ),
        (lambda g: mg.steps(g, "junction-tree"), mg.Unsupported, "iterative"),
        (lambda g: mg.sample(g, n=0), mg.ModelError, "at least 1"),
        (lambda g: mg.sample(g, n=10**12), mg.TooLarge, "TB"),
        (lambda g: mg.energy(g, {0: 0}), mg.ModelError, "no state to node 1"),
        (lambda g: mg.joint(g, [0, 0]), mg.ModelError, "different"),
        (lambda g: mg.marginals("model.uai"), mg.ModelError, "mg.read"),
        (lambda g: mg.LoopyBP(damping=1), mg.ModelError, "damping.*below 1"),
        (lambda g: mg.Gibbs(sweeps=2.5), mg.ModelError, "sweeps must be a whole number"),
    ],
)
def test_misuse(call, error, cause):
    with pytest.raises(error, match=cause):
        call(potts(nx.path_graph(2), 1.0))


@pytest.mark.parametrize("query", [mg.marginals, mg.most_probable, mg.sample])
def test_answers_print_and_keep_text_as_text(query):
    answer = query(weighted({"<script>": ["<b>", "&"], **dict.fromkeys(range(30), 20)}))
    assert f"{answer.backend}, exact" in repr(answer)
    assert "11 more nodes" in repr(answer)
    assert "<script>" in repr(answer)
    assert "<script>" not in answer._repr_html_()
    assert "<b>" not in answer._repr_html_()
    assert repr(pickle.loads(pickle.dumps(answer))) == repr(answer)


def test_log_partition_is_a_float():
    answer = copy.deepcopy(mg.log_partition(weighted({"A": 1}), "loopy-bp"))
    assert isinstance(answer, float)
    assert (f"{answer}", answer.exact) == ("0.0", False)


@pytest.mark.parametrize("query", ["marginals", "most_probable", "sample", "log_partition"])
def test_compare(query):
    table = mg.compare(potts(nx.cycle_graph(4), 0.8, noise=1), query, rng=0)
    assert {"junction-tree", "enumerate"} <= set(table)
    assert table["enumerate"].error < (0.06 if query == "sample" else 1e-12)
    assert all(entry.seconds > 0 and name in str(table) for name, entry in table.items())


@pytest.mark.parametrize(("importing", "solving", "runs"), [(20, 3, 2), (0, 3, 1), (0, 0.1, 2)])
def test_compare_charges_no_backend_for_its_imports(monkeypatch, importing, solving, runs):
    spent = []
    monkeypatch.setattr(
        "msrf_graph.queries.comparison.time", types.SimpleNamespace(perf_counter=lambda: sum(spent))
    )

    class Slow(mg.Enumerate):
        def marginals(self, field, rng):
            spent.append(solving)
            if importing and "slow_library" not in sys.modules:
                monkeypatch.setitem(sys.modules, "slow_library", types.ModuleType("slow_library"))
                spent[-1] += importing
            return super().marginals(field, rng)

    field = mg.compile(potts(nx.path_graph(2), 1.0))
    mg.compare(field, backends="enumerate")  # so that nothing else is left to import
    [entry] = mg.compare(field, backends=Slow()).values()
    assert entry.seconds == pytest.approx(solving)
    assert len(spent) == runs


def test_compare_shows_refusals():
    table = mg.compare(image((50, 50), mg.Grid(mg.Potts(0.2))), backends=[*MAIN[:2], mg.LoopyBP(1)])
    assert "TooLarge" in table["junction-tree"].note
    assert table["loopy-bp"].error is None
    assert "not converged" in table["loopy-bp (3)"].note


@pytest.mark.parametrize("query", [lambda graph: None, mg.marginals, mg.most_probable])
def test_draw(query):
    import matplotlib.pyplot as plt

    for graph in (
        potts(nx.grid_2d_graph(3, 3), 1.0),
        image((2, 2), mg.Grid(mg.Potts(1.0))),
        weighted({"$\\a$": ["x", "y"]}),
    ):
        axes = mg.draw(graph, query(graph))
        axes.figure.canvas.draw()
        assert len(axes.texts) == len(mg.variables(graph))
    plt.close("all")


def test_rows_that_a_backend_takes_together_still_warn():
    class Hasty(mg.LoopyBP):
        def rows(self, field, unaries, query):
            return [mg.Solution(np.full(len(row), 0.5), converged=False) for row in unaries]

    with pytest.warns(mg.ConvergenceWarning):
        mg.marginals(potts(nx.path_graph(2), 1.0), Hasty(), evidence=[{}, {}])
