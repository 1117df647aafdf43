"""When a model is a Bayesian network, and what its structure and tables are."""

import pytest
from example_networks import COIN, KINDS, STEP, Vote, declared, each_kind, hmm, with_effect

import msrf_graph as mg
from msrf_graph.model.network import flaw_of, network_of


class Unpromised(Vote):
    conditional = False


@each_kind
def test_the_order_has_parents_first_and_the_tables_make_the_model(graph):
    field = mg.compile(graph)
    network = network_of(field)
    states = field.completed(mg.sample(field, "enumerate", rng=0)._values[0])
    energy = 0
    for at, variable in enumerate(network.order):
        assert set(network.parents(variable)) <= set(network.order[:at])
        energy += network.costs(variable)[(*states[network.parents(variable)], states[variable])]
    assert energy == pytest.approx(field.energy(states))


@pytest.mark.parametrize(
    ("graph", "flaw"),
    [
        (declared({"a": 2, "b": 2}, (STEP, "ab")), "node 'a' has no table"),
        (declared({"a": 2}, (mg.Table([0, 1]), "a")), "node 'a' sum to 1.36"),
        (declared({"a": 2, "b": 2}, (COIN, "a"), (mg.Potts(1.0), "ab")), "node 'b' sum to 1.36"),
        (declared({"a": 2, "b": 2}, (COIN, "a"), (COIN, "b"), (STEP, "ab")), "'b' has costs of its own"),
        (declared(dict.fromkeys("abc", 2), (STEP, "ac"), (STEP, "bc")), "'c' is last in .* more than one"),
        (
            declared(dict.fromkeys("rab", 2), (COIN, "r"), (mg.NoisyOr([1, 1]), "rba"), (STEP, "ab")),
            "'[ab]' is its own",
        ),
        (with_effect(Unpromised(), 40), "'effect' is too large to check"),
    ],
    ids=range(7),
)
def test_a_refusal_names_the_node_and_the_reason(graph, flaw, tmp_path):
    for ask in (lambda: mg.do(graph, {}), lambda: mg.dag(graph), lambda: mg.write(graph, tmp_path / "a.bif")):
        with pytest.raises(mg.Error, match=flaw):
            ask()


def test_a_gate_is_a_conditional_though_it_promises_nothing():
    assert not flaw_of(mg.compile(with_effect(mg.Parity(), 8)))


@pytest.mark.parametrize("suffix", ["bif", "xmlbif", "net"])
def test_files_hold_a_long_noisy_or_and_give_cpts(suffix, tmp_path):
    mg.write(KINDS["noisy-or"], tmp_path / f"a.{suffix}")
    back = mg.read(tmp_path / f"a.{suffix}")
    assert {type(factor) for factor, _ in mg.factors_of(back)} == {mg.CPT}
    table = mg.conditional(back, "effect")
    assert table.parents == tuple("0123456") == tuple(mg.dag(back).predecessors("effect"))
    assert table.probabilities[1, 0, 0, 0, 0, 0, 0, 0] == pytest.approx(0.95 * 0.9)


def test_uai_tables_are_cpts_where_they_sum_to_one(tmp_path):
    (tmp_path / "a.uai").write_text("BAYES 2 2 2 2 1 0 2 0 1 2 .3 .7 4 .9 0 .3 0")
    assert [type(factor) for factor, _ in mg.factors_of(mg.read(tmp_path / "a.uai"))] == [mg.CPT, mg.Table]


def test_the_dag_joins_nodes():
    assert list(mg.dag(hmm(5)).edges) == [("x", "y")]
    assert set(mg.dag(KINDS["derived"]).edges) == {(0, "effect"), (1, "effect"), ("effect", "sign")}
