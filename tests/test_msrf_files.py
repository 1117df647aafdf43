"""A `.msrf` file gives back the very graph that was written, or a clear error."""

from pathlib import Path

import attrs
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from saved_models import (
    GRAPHS,
    SHIPPED,
    Mode,
    again,
    appended,
    check_round_trip,
    described,
    energies,
    nested,
    odd_values,
    on_array,
    on_nodes,
    only_factor,
    ramp,
)

import msrf_graph as mg
from msrf_graph.extensions import registry
from msrf_graph.formats import msrf
from msrf_graph.testing import strategies

# Round trips


@pytest.mark.parametrize("name", sorted(set(registry.entries("factors")) - {"function"}))
def test_every_shipped_factor_type(name):
    graph = SHIPPED[name]()
    back = check_round_trip(graph)
    assert type(only_factor(back)) is registry.load("factors", name)
    assert energies(back) == energies(graph)


@pytest.mark.parametrize("kind", GRAPHS)
def test_names_labels_and_attributes_of_any_type(kind):
    back = check_round_trip(odd_values(kind))
    assert back.graph["handle"] in back
    assert energies(back) == energies(odd_values(kind))


def test_labels_from_pandas():
    graph = nx.Graph()
    graph.add_node("age", states=list(pd.cut([1, 5, 9], 2).categories), missing=[pd.NA, pd.NaT])
    graph.add_node(
        "day", states=[pd.Timestamp("2020-01-01"), pd.Timestamp("2020-01-01 00:00:00.000000001+02")]
    )
    check_round_trip(graph)


def test_states_and_costs_in_other_containers_come_back_as_lists_and_arrays():
    graph = nx.Graph()
    graph.add_nodes_from("ab", states=pd.Series(["x", "y", "x"]).unique(), cost=pd.Series([1.0, 2.0]))
    graph.add_node("c", states=Mode)
    graph.add_node("d", states={1: 0, "1": 0}.keys())
    back = again(graph)
    assert [list(back.nodes[node]["states"]) for node in "acd"] == [["x", "y"], list(Mode), [1, "1"]]
    assert energies(back) == energies(graph)


def test_an_array_node_of_any_length():
    graph = nx.Graph()
    graph.add_node("x", states=2, shape=[None], cost=[0, 1])
    mg.add_factor(graph, mg.Grid(mg.Potts(1.0)), ["x"])
    check_round_trip(graph)
    mg.add_factor(graph, mg.Function(lambda states: states.sum(-1)), ["x"])
    with pytest.raises(mg.FormatError, match="Function"):
        msrf.render(graph, tabulate=True)


HASHABLE = st.recursive(
    st.one_of(st.none(), st.booleans(), st.integers(), st.floats(), st.binary(), st.text(st.characters())),
    lambda inner: st.lists(inner, max_size=3).map(tuple) | st.frozensets(inner, max_size=3),
    max_leaves=4,
)
VALUES = st.recursive(
    HASHABLE | arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, min_side=0, max_side=2)),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(HASHABLE, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=40)
@given(strategies.models(hard=True), VALUES)
def test_random_models_and_values(model, value):
    model.graph["value"] = value
    check_round_trip(model)


@pytest.mark.parametrize("kind", GRAPHS)
def test_the_order_of_every_list_of_neighbours(kind):
    rng = np.random.default_rng(0)
    graph = kind()
    graph.add_nodes_from(rng.permutation(12).tolist(), states=2)
    graph.add_edges_from(
        (a, b, {"number": at}) for at, (a, b) in enumerate(rng.integers(12, size=(90, 2)).tolist())
    )
    back = check_round_trip(graph)
    tail, head, data = next(iter(back.edges(data=True)))
    data["mark"] = 1  # both ends see one dict
    assert "mark" in str((back.pred if back.is_directed() else back.adj)[head][tail])
    check_round_trip(kind())
    assert nx.utils.graphs_equal(again(graph.subgraph(range(9))), graph.subgraph(range(9)))


@attrs.frozen(eq=False)
class Scaled(mg.Factor):
    costs: np.ndarray
    scale: float = 1.0

    def cost(self, states):
        return self.scale * self.costs[states.sum(-1)]


def test_what_was_one_object_is_one_again():
    pair = mg.Table(ramp(2, 2))
    shared = ramp(3)
    graph = on_nodes(pair, 2, 2)
    graph.add_node("x", states=2, shape=(4,))
    inner = mg.Each(pair, [[0, 1]])
    for factor in (mg.Grid(pair), inner, mg.Each(inner, [[0, 1]]), mg.Grid(mg.Table(ramp(2, 2)))):
        mg.add_factor(graph, factor, ["x"])
    mg.add_factor(graph, Scaled(shared), [0, 1])
    mg.add_factor(graph, Scaled(shared, 2.0), [0, 1])
    table, grid, each, outer, other, first, second = (
        own for own, _ in mg.factors_of(check_round_trip(graph))
    )
    assert table is grid.pair_factor is each.factor is not other.pair_factor
    assert outer.factor is each
    assert first.costs is second.costs


def test_labels_that_all_nodes_share_are_stored_once():
    for labels in (list(range(1000)), tuple(range(1000))):
        graph = nx.Graph()
        graph.add_nodes_from(range(100), states=labels)
        assert len(msrf.render(graph)) < 6000


def test_one_model_has_one_file_and_each_reading_has_its_own_factor_nodes():
    assert msrf.render(odd_values()) == msrf.render(odd_values())
    graph = SHIPPED["table"]()
    assert len(mg.factors_of(nx.compose(again(graph), again(graph)))) == 2


@pytest.mark.parametrize("name", ["m.msrf", "M.MSRF.GZ"])
def test_files(tmp_path, name):
    graph = SHIPPED["grid"]()
    mg.write(graph, tmp_path / name)
    back = mg.read(tmp_path / name)
    assert described(back) == described(graph)
    back.nodes["x"]["cost"][0] += 1
    assert back.nodes["x"]["cost"].flags.aligned
    before = (tmp_path / name).read_bytes()
    graph.graph["bad"] = object()
    with pytest.raises(mg.FormatError, match=name):
        mg.write(graph, tmp_path / name)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize("factor", [mg.Parity(), mg.Count([0, 2, 1])], ids=["parity", "count"])
def test_collapsed_models_with_cliques_that_have_no_table(factor):
    assert energies(again(appended(factor))) == energies(appended(factor))


def test_a_fitted_network_is_the_same_network():
    frame = pd.DataFrame({"rain": ["no", "yes", "no", "no"], "wet": [False, True, True, False]})
    fitted = mg.fit(mg.network(nx.DiGraph([("rain", "wet")]), frame), frame)
    back = check_round_trip(fitted)
    assert mg.predict(back, frame[["wet"]], "rain").equals(mg.predict(fitted, frame[["wet"]], "rain"))


def test_solving_from_the_command_line(cli):
    graph = nx.Graph()
    graph.add_node("x", states=2, shape=(1, 2), cost=[[[0, np.log(3)], [np.inf, 0]]])
    graph.add_node(1, states=[2, "2"], cost=[0, np.inf])
    graph.add_node("1", states=["\ud83d", None], cost=[0, np.log(4)])
    mg.write(graph, "m.msrf")
    assert cli("solve m.msrf")[1] == "MAR\n4 2 0.75 0.25 2 0 1 2 1 0 2 0.8 0.2\n"
    assert cli("solve m.msrf --task map --observe '1'=None")[1] == "MPE\n4 0 1 0 1\n"
    assert cli("solve m.msrf --task mmap --over x --over '1'")[1] == "MMAP\n3 0 0 1 1 3 0\n"
    rows = [line.split() for line in cli("solve m.msrf --task map --table")[1].splitlines()]
    assert rows[1:] == [["x[0,0]", "0"], ["x[0,1]", "1"], ["1", "2"], ["'1'", "\\ud83d"]]
    assert "1 '2' 0" in " ".join(cli("solve m.msrf --table")[1].split())
    assert "x is an array node" in cli("solve m.msrf --observe x=0")[2]
    Path("m.msrf").write_bytes(Path("m.msrf").read_bytes()[:-1])
    assert "m.msrf: it is damaged" in cli("solve m.msrf")[2]


# What cannot be stored


def functions():
    differ = mg.Function(lambda a, b: abs(a - b))
    graph = on_nodes(differ, 2, 2)
    graph.add_node(2, states=3)
    graph.add_edges_from([(0, 1), (2, 1)], factor=differ)
    graph.add_node("x", states=2, shape=(2, 2))
    graph.add_node("y", states=3, shape=(2,))
    mg.add_factor(graph, mg.Grid(differ), ["x"])
    mg.add_factor(graph, mg.Each(mg.Function(lambda a, b, c: a * b + c), [[0, 1, 3]]), ["x"])
    mg.add_factor(graph, mg.Function(lambda a, b: a + 2 * b), [2, "x"])
    mg.add_factor(graph, differ, ["y"])
    mg.add_factor(graph, mg.Potts(1.0), [0, 1])
    return graph


def test_a_function_is_refused_or_tabulated_as_asked():
    for graph in (
        functions(),
        on_array(mg.Grid(mg.Function(np.subtract)), (2,)),
        appended(mg.Function(np.add)),
    ):
        with pytest.raises(mg.FormatError, match=r"on \[.*mg.Function, which is refused.*tabulate=True"):
            msrf.render(graph)
        assert energies(again(graph, tabulate=True)) == energies(graph)
    reversed_arcs = nx.DiGraph(on_nodes(mg.Function(lambda a, b: a + 2 * b), 2, 3))
    reversed_arcs.remove_edges_from([edge for edge in reversed_arcs.edges if edge[1] in (0, 1)])
    assert energies(again(reversed_arcs, tabulate=True)) == energies(reversed_arcs)
    factors = [factor for factor, _ in mg.factors_of(again(functions(), tabulate=True))]
    assert factors[0] is factors[1] is factors[2].pair_factor
    assert mg.Potts(1.0) in factors
    with pytest.raises(mg.TooLarge, match="Function"):
        again(on_nodes(mg.Function(lambda states: states.sum(-1)), *[2] * 40), tabulate=True)


def circular():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: {"deep": [object()]}, "a builtins.object"),
        (lambda: lambda: 0, "<lambda>, and a file stores no functions"),
        (lambda: np.ma.array([1]), "a numpy.MaskedArray"),
        (lambda: np.zeros(1, "i4,i4"), "an array of"),
        (lambda: type("Sub", (int,), {})(3), "a .*Sub"),
        (lambda: nested(5000), "values nested more than 100 deep"),
        (circular, ".*holds itself"),
    ],
    ids=["object", "function", "masked", "structured", "subclass", "deep", "circular"],
)
def test_an_attribute_that_cannot_be_stored_is_named(make, cause):
    for place in ("the graph", "node 1", r"edge \(0, 1\)"):
        graph = SHIPPED["potts"]()
        graph.add_edge(0, 1)
        {"t": graph.graph, "n": graph.nodes[1], "e": graph.edges[0, 1]}[place[0]]["mine"] = make()
        with pytest.raises(mg.FormatError, match=f"the attribute 'mine' of {place} holds {cause}"):
            msrf.render(graph)


def test_other_refusals():
    graph = SHIPPED["table"]()
    with pytest.raises(mg.FormatError, match="compiled Field"):
        msrf.render(mg.compile(graph))
    with pytest.raises(mg.ModelError, match="a model is a networkx graph"):
        msrf.render("model")
    with pytest.raises(mg.FormatError, match=r"write nx.Graph\(model\)"):
        msrf.render(type("Mine", (nx.Graph,), {})(graph))
    with pytest.raises(mg.FormatError, match=r"the field 'scale' of Scaled on \[0\] holds a pandas"):
        msrf.render(on_nodes(Scaled(ramp(2), pd.Series([1.0, 1.0])), 2))
    with pytest.raises(mg.ModelError, match=r"Table on \[0, 1\]: its shape"):
        msrf.render(on_nodes(mg.Table([0, 1]), 2, 2))
    for name, costs, cause in (
        ("table", np.nan, "NaN"),
        ("table", 1, "as the class keeps"),
        ("cpt", 1.0, "sum to 1"),
    ):
        graph = SHIPPED[name]()
        object.__setattr__(only_factor(graph), "costs", np.full((2, 3), costs))
        with pytest.raises(mg.FormatError, match=f"cannot be rebuilt.*{cause}"):
            msrf.render(graph)
