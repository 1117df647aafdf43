"""Kinds of fault that users of other libraries met, each with its right answer on every backend.

Relaxation's soft labels do not estimate probabilities, so it is held to the MAP answers and to sanity.
"""

import math
import os
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
from helpers import ALL, EXACT, potts, weighted

import msrf_graph as mg

EQ = [[1, 0], [0, 1]]
UAI = "BAYES 2 2 3 2 1 0 2 0 1 2 2.5e-1 .75 6 .1 .2 .7 .5 .5 0"
every_backend = pytest.mark.parametrize("backend", ALL)
pytestmark = pytest.mark.usefixtures("unconverged_is_fine")


def network(a_states=2):
    return weighted({"A": a_states, "B": 2}, ("A", [0.8, 0.2]), ("AB", [[0.9, 0.1], [0.4, 0.6]]))


def expect(graph, backend, marginals, z=None, log_z=None, evidence=None):
    """For models with no loop, where BP is exact too."""
    answer = mg.marginals(graph, backend, evidence=evidence, rng=1)
    for node, expected in marginals.items():
        assert answer[node].sum() == pytest.approx(1)
        if backend != "relaxation":
            assert answer[node] == pytest.approx(expected, abs=0.025 if backend == "gibbs" else 1e-7)
    if backend not in ("gibbs", "relaxation") and (z or log_z):
        assert mg.log_partition(graph, backend, evidence=evidence) == pytest.approx(
            log_z or math.log(z), abs=1e-6
        )
        assert answer.log_z == pytest.approx(log_z or math.log(z), abs=1e-6)
    best = mg.most_probable(graph, backend, evidence=evidence, rng=1)
    assert best.energy == pytest.approx(mg.most_probable(graph, "junction-tree", evidence=evidence).energy)


@every_backend
def test_equal_factors_both_count(backend):
    graph, table = weighted({"A": 2}), mg.Table.from_weights([1, 3])
    mg.add_factor(graph, table, ["A"])
    mg.add_factor(graph, table, ["A"])
    expect(graph, backend, {"A": [0.1, 0.9]}, z=10)
    pair = [[1, 1], [3, 3]]
    expect(weighted({"A": 2, "B": 2}, ("AB", pair), ("AB", pair)), backend, {"A": [0.1, 0.9]}, z=20)


@every_backend
def test_scope_is_not_sorted(backend):
    graph = weighted({"A": 2, "B": 3}, ("BA", [[1, 2], [3, 4], [5, 6]]))
    expect(graph, backend, {"A": np.array([3, 4]) / 7, "B": np.array([3, 7, 11]) / 21}, z=21)


@every_backend
def test_disconnected_graph(backend):
    graph = weighted({"A": 2, "B": 2, "C": 3}, ("A", [1, 3]), ("B", [4, 1]))
    expect(graph, backend, {"A": [0.25, 0.75], "C": [1 / 3] * 3}, z=60)
    best = mg.most_probable(graph, backend, rng=0)
    assert (best["A"], best["B"]) == (1, 0)


@every_backend
def test_loopy_is_not_taken_for_exact(backend):
    pair = [[2, 1], [1, 2]]
    graph = weighted(dict.fromkeys("ABC", 2), ("A", [1, 3]), ("AB", pair), ("BC", pair), ("CA", pair))
    assert mg.marginals(graph, backend, rng=0).exact == (backend in EXACT)
    if backend == "loopy-bp":
        assert mg.marginals(graph, backend)["A"][1] == pytest.approx(0.76401, abs=1e-5)
        assert not mg.log_partition(graph, backend).exact
    else:
        expect(graph, backend, {"A": [0.25, 0.75]}, z=56)


@every_backend
def test_map_is_joint(backend):
    best = mg.most_probable(weighted({"A": 2, "B": 3}, ("AB", [[5, 0, 0], [3, 4, 3]])), backend, rng=0)
    assert dict(best) == {"A": 0, "B": 0}


@every_backend
def test_ties_are_not_decoded_to_a_forbidden_state(backend):
    best = mg.most_probable(weighted({"A": 2, "B": 2}, ("AB", [[0, 1], [1, 0]])), backend, rng=0)
    assert best["A"] != best["B"]


@every_backend
@pytest.mark.parametrize("query", [mg.marginals, mg.most_probable, mg.sample, mg.log_partition])
def test_no_weight_left(backend, query):
    odd_cycle = weighted(
        dict.fromkeys("ABC", 2), *((scope, [[0, 1], [1, 0]]) for scope in ("AB", "BC", "CA"))
    )
    try:
        query(network(), backend)
    except mg.Unsupported:
        return
    with pytest.raises(mg.ImpossibleEvidence, match="proved"):
        query(weighted({"A": 2, "B": 2}, ("AB", EQ)), backend, evidence={"A": 0, "B": 1})
    with pytest.raises(mg.ImpossibleEvidence):
        query(odd_cycle, backend)


@pytest.mark.parametrize("backend", [*ALL, *(mg.LoopyBP(damping=damping) for damping in (0, 0.3, 0.9))])
def test_hard_zeros(backend):
    graph = weighted(dict.fromkeys("ABC", 2), ("A", [0, 1]), ("AB", EQ), ("BC", [[1, 1], [1, 3]]))
    expect(graph, backend, {"C": [0.25, 0.75]}, z=4)


@every_backend
def test_more_than_255_states(backend):
    ones = np.ones((400, 400))
    graph = weighted(dict.fromkeys("ABC", 400), ("AB", ones), ("BC", ones))
    if backend != "relaxation":
        expect(graph, backend, {"B": np.full(400, 1 / 400)}, log_z=17.974394)
    graph.nodes["B"]["cost"] = np.arange(400) != 399
    assert mg.most_probable(graph, backend, evidence={"A": 300}, rng=0)["B"] == 399


@every_backend
def test_underflow_at_a_hub(backend):
    flip = [[0.9, 0.1], [0.1, 0.9]]
    graph = weighted(
        dict.fromkeys(["hub", *range(801)], 2),
        (["hub"], [0.5, 0.5]),
        *((["hub", i], flip) for i in range(801)),
    )
    expect(
        graph, backend, {"hub": [0.1, 0.9]}, log_z=-963.871391, evidence={i: int(i < 401) for i in range(801)}
    )


@every_backend
def test_overflow_on_a_chain(backend):
    graph = weighted(dict.fromkeys(range(600), 2), *(([i, i + 1], [[1, 2], [3, 4]]) for i in range(599)))
    rows = np.linalg.matrix_power(np.array([[1, 2], [3, 4]], object), 599).sum(axis=1)
    if backend in ("enumerate", "pgmpy"):
        with pytest.raises(mg.TooLarge):
            mg.marginals(graph, backend)
    else:
        expect(graph, backend, {0: [row / sum(rows) for row in rows]}, log_z=math.log(sum(rows)))


@every_backend
def test_integer_labels_are_not_indices(backend):
    graph = network(a_states=[1, 0])
    expect(graph, backend, {"B": [0.4, 0.6]}, z=0.2, evidence={"A": 0})
    assert mg.most_probable(graph, backend, rng=0)["A"] == 1
    with pytest.raises(mg.ModelError, match="no state 2"):
        mg.marginals(graph, backend, evidence={"A": 2})


@every_backend
@pytest.mark.parametrize("prepare", [lambda graph: graph, mg.compile])
def test_a_query_does_not_change_the_model(backend, prepare):
    model = prepare(network())
    expect(model, backend, {"B": [0.65, 0.35]}, evidence={"A": mg.Likelihood([1, 4])})
    expect(model, backend, {"B": [0.8, 0.2]})


@pytest.mark.parametrize("backend", ["gibbs", "junction-tree", "enumerate", "auto"])
def test_draws_keep_the_evidence(backend):
    draws = mg.sample(network(), backend, n=5000, evidence={"B": 1}, rng=0)
    assert (draws["B"] == 1).all()
    assert draws["A"].mean() == pytest.approx(0.6, abs=0.03)
    expect(network(), backend, {"A": [0.4, 0.6]}, evidence={"B": 1})


@every_backend
def test_hard_constraints_do_not_freeze(backend):
    expect(weighted({"A": 2, "B": 2}, ("A", [1, 3]), ("AB", EQ)), backend, {"A": [0.25, 0.75]}, z=4)


@pytest.mark.parametrize("chains", [1, 4])
@pytest.mark.parametrize("seed", range(4))
def test_gibbs_warns_where_no_block_helps(chains, seed):
    graph = weighted(dict.fromkeys(range(40), 2), ([0], [1, 3]), *(([i, i + 1], EQ) for i in range(39)))
    with pytest.warns(mg.ConvergenceWarning):
        assert not mg.marginals(graph, mg.Gibbs(sweeps=100, chains=chains), rng=seed).converged


@pytest.mark.parametrize("backend", ["junction-tree", "enumerate", "pgmpy"])
def test_memory_is_not_eaten(backend):
    with pytest.raises(mg.TooLarge, match=r"\d [TPE]B|2\^1600|1,600"):
        mg.marginals(potts(nx.grid_2d_graph(40, 40), 0.5), backend)


@every_backend
def test_more_than_64_axes(backend, tmp_path):
    (tmp_path / "m.uai").write_text(f"MARKOV 70 {'1 ' * 70} 1 70 {' '.join(map(str, range(70)))} 1 2.5")
    expect(mg.read(tmp_path / "m.uai"), backend, {69: [1]}, z=2.5)
    graph = weighted({**dict.fromkeys(range(70), 1), "A": 2})
    mg.add_factor(graph, mg.Function(lambda states: math.log(3) * states.sum(-1)), list(graph))
    expect(graph, backend, {"A": [0.75, 0.25]}, z=4 / 3)


@every_backend
def test_uai_table_is_not_transposed(backend, tmp_path):
    (tmp_path / "m.uai").write_text(UAI)
    expect(mg.read(tmp_path / "m.uai"), backend, {1: [0.4, 0.425, 0.175]}, z=1)


def test_truncated_file_is_not_solved(tmp_path):
    (tmp_path / "m.uai").write_text(UAI[:-1])
    with pytest.raises(mg.FormatError, match="ends early, in table 1"):
        mg.read(tmp_path / "m.uai")


@pytest.mark.parametrize("suffix", ["uai", "LG", "bif", "xmlbif", "net"])
@pytest.mark.parametrize("labels", [("(0, 5]", "é"), ("é", "b"), ("a b", "c"), ("", "c")])
def test_names_are_kept_or_refused(suffix, labels, tmp_path):
    path = tmp_path / f"m.{suffix}"
    try:
        mg.write(network(a_states=labels), path)
    except mg.FormatError:
        assert suffix not in ("uai", "LG")
        assert not path.exists()
    else:
        assert tuple(mg.read(path).nodes[0 if suffix in ("uai", "LG") else "A"]["states"]) == labels


def test_runs_do_not_differ():
    script = """
import networkx as nx, msrf_graph as mg, hashlib, warnings
warnings.simplefilter("ignore")
def model(side, states):
    g = nx.relabel_nodes(nx.grid_2d_graph(side, side), str)
    nx.set_node_attributes(g, states, "states")
    nx.set_edge_attributes(g, mg.Potts(0.6), "factor")
    mg.add_factor(g, mg.Function(lambda a, b: a * b), ["(0, 0)", "(1, 1)"])
    return mg.submodel(g, set(mg.variables(g)))
answers = [mg.sample(model(17, 2), b, n=9, rng=3) for b in (mg.Gibbs(50, 5), "junction-tree")]
answers += [mg.marginals(model(17, 2), "junction-tree")]
answers += [mg.marginals(model(60, 5), b, rng=3) for b in (mg.Gibbs(20, 5), mg.LoopyBP(9), mg.Relaxation(9))]
print([hashlib.sha256(b"".join(v.tobytes() for v in answer.values())).hexdigest() for answer in answers])
"""
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": n, "MSRF_THREADS": n}
        )
        for n in "123"
    }
    assert len(outputs) == 1
