import itertools

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import msrf_graph as mg
from msrf_append import append, collapse, split
from msrf_graph.testing import strategies

parts = st.lists(strategies.distributions(), min_size=1, max_size=5)


@st.composite
def forests(draw):
    count = draw(st.integers(1, 8))
    graph = nx.Graph()
    for node in draw(st.permutations(range(count))):
        states = draw(st.integers(1, 3))
        parent = draw(st.none() | st.integers(0, node - 1)) if node else None
        graph.add_node(node, states=list("abc"[:states]), cost=draw(strategies.costs(states)), parent=parent)
    tables = []
    for scope in draw(
        st.lists(st.lists(st.integers(0, count - 1), min_size=1, max_size=3, unique=True), max_size=8)
    ):
        tables.append(
            (scope, draw(strategies.costs(tuple(len(graph.nodes[node]["states"]) for node in scope))))
        )
        mg.add_factor(graph, mg.Table(tables[-1][1]), scope)
    return graph, tables


def root_of(graph, node):
    return node if graph.nodes[node]["parent"] is None else root_of(graph, graph.nodes[node]["parent"])


@given(parts)
def test_the_result_is_a_distribution_and_each_part_holds_an_equal_share(parts):
    whole = append(*parts)
    assert whole.min() >= 0
    assert whole.sum() == pytest.approx(1)
    for block in np.split(whole, np.cumsum([len(part) for part in parts])[:-1]):
        assert block.sum() == pytest.approx(1 / len(parts))


@given(parts)
def test_split_undoes_append(parts):
    for found, part in zip(split(append(*parts), map(len, parts)), parts, strict=True):
        assert found == pytest.approx(part)


@given(parts, st.data())
def test_reordering_the_parts_reorders_the_blocks(parts, data):
    order = data.draw(st.permutations(range(len(parts))))
    blocks = np.split(append(*parts), np.cumsum([len(part) for part in parts])[:-1])
    assert append(*(parts[i] for i in order)) == pytest.approx(np.concatenate([blocks[i] for i in order]))


@given(parts, parts)
def test_nested_appends_multiply_the_weights(inner, outer):
    nested, k = append(append(*inner), *outer), 1 + len(outer)
    assert nested == pytest.approx(
        np.concatenate([p / len(inner) / k for p in inner] + [p / k for p in outer])
    )


@given(parts)
def test_the_argmax_names_the_winner(parts):
    graph = nx.Graph()
    with np.errstate(divide="ignore"):
        for member, part in enumerate(parts):
            graph.add_node(member, states=len(part), cost=-np.log(part), parent=0 if member else None)
    assert mg.marginals(collapse(graph))[0] == pytest.approx(append(*parts))
    member, label = mg.most_probable(collapse(graph))[0]
    assert parts[member][label] == pytest.approx(max(part.max() for part in parts))


@given(forests())
def test_collapse_has_the_edges_of_equation_9(forest):
    graph, tables = forest
    result = collapse(graph)
    roots = {root_of(graph, node) for node in mg.variables(graph)}
    assert set(mg.variables(result)) == roots
    pairs = {
        frozenset(root_of(graph, node) for node in pair)
        for scope, _ in tables
        for pair in itertools.combinations(scope, 2)
    }
    assert set(map(frozenset, result.subgraph(roots).edges)) == {pair for pair in pairs if len(pair) == 2}


@given(forests(), st.data())
def test_the_energy_is_that_of_the_chosen_members(forest, data):
    graph, tables = forest
    result = collapse(graph)
    assignment = {
        root: data.draw(st.sampled_from(result.nodes[root]["states"])) for root in mg.variables(result)
    }
    chosen = {member: "abc".index(label) for member, label in assignment.values()}
    expected = sum(graph.nodes[member]["cost"][state] for member, state in chosen.items())
    expected += sum(
        table[tuple(chosen[node] for node in scope)] for scope, table in tables if set(scope) <= set(chosen)
    )
    assert mg.energy(result, assignment) == pytest.approx(expected)


def test_between_relates_members_across_levels():
    graph = nx.Graph()
    graph.add_nodes_from("ABC", states=2)
    graph.add_node("a", states=2, parent="A")
    graph.add_edge("A", "B", factor=mg.Potts(1.0))
    result = collapse(graph, between=lambda first, second: mg.Potts(7.0))
    assert mg.energy(result, {"A": ("A", 0), "B": ("B", 1), "C": ("C", 1)}) == 1
    assert mg.energy(result, {"A": ("a", 0), "B": ("B", 1), "C": ("C", 1)}) == 7


def test_the_papers_example_and_a_part_with_no_mass():
    first, second = split([0.1, 0.6, 0.1, 0, 0.1, 0.1], [3, 3])
    assert [*first, *second] == pytest.approx([1 / 8, 3 / 4, 1 / 8, 0, 1 / 2, 1 / 2])
    assert split([1, 0, 0], [1, 2])[1].tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    "call", [append, lambda: append([0, 0]), lambda: append([-1, 2]), lambda: split([1, 0], [1, 2])]
)
def test_bad_distributions(call):
    with pytest.raises(mg.ModelError):
        call()


@pytest.mark.parametrize(
    ("parents", "cause"), [({0: 1, 1: 0}, "own ancestor"), ({0: 0}, "own ancestor"), ({0: 9}, "parent 9")]
)
def test_bad_forests(parents, cause):
    graph = nx.empty_graph(2)
    nx.set_node_attributes(graph, 2, "states")
    nx.set_node_attributes(graph, parents, "parent")
    with pytest.raises(mg.ModelError, match=cause):
        collapse(graph)
