import attrs
import networkx as nx
import numpy as np
import pytest
from helpers import Parity, image, largest_difference, potts, weighted
from scipy.special import softmax

import msrf_graph as mg
from msrf_graph.testing import check_factor


@attrs.frozen
class AllAlike(mg.Factor):
    """A wall that single variables cannot climb, with a move that jumps it."""

    wall: float

    def cost(self, states):
        return self.wall * (states != states[..., :1]).any(axis=-1)

    def move(self, states, costs, temperature, rng):
        options = (states + np.arange(costs.shape[-1])[:, None]) % costs.shape[-1]
        energies = costs[np.arange(len(states)), options].sum(axis=1)
        return options[rng.choice(len(options), p=softmax(-energies / temperature))]


@pytest.mark.parametrize("graph", [nx.grid_2d_graph(6, 60), nx.barabasi_albert_graph(400, 1, seed=0)])
def test_binary_pairwise_models(graph):
    graph, rng = potts(nx.DiGraph(list(graph.edges)), 0, noise=0.5), np.random.default_rng(0)
    nx.set_edge_attributes(
        graph, {edge: mg.Table(rng.normal(0, 0.5, (2, 2))) for edge in graph.edges}, "factor"
    )
    evidence = dict.fromkeys(list(graph)[5:9], 1)
    truth = mg.marginals(graph, "junction-tree", evidence=evidence)
    answer = mg.marginals(graph, mg.Gibbs(20_000), evidence=evidence, rng=0)
    assert largest_difference(answer, truth) < 0.01
    assert 1 <= answer.r_hat < 1.02
    draws = mg.sample(graph, "gibbs", n=4000, evidence=evidence, rng=0)
    assert max(abs(draws[node].mean() - truth[node][1]) for node in graph) < 0.05
    assert all(draws[node].all() for node in evidence)


def test_annealing_nears_the_optimum_of_a_frustrated_grid():
    rng = np.random.default_rng(0)
    graph = image(
        (12, 12), mg.Grid(mg.Potts(1.0), (rng.normal(size=(11, 12)), rng.normal(size=(12, 11)))), noise=0.2
    )
    assert mg.most_probable(graph, "gibbs", rng=0).energy == pytest.approx(
        mg.most_probable(graph).energy, rel=0.03
    )


@pytest.mark.parametrize("seed", range(5))
def test_soft_sticking_is_noticed(seed):
    with pytest.warns(mg.ConvergenceWarning, match="R-hat"):
        mg.marginals(potts(nx.path_graph(2), 50.0), "gibbs", rng=seed)


def test_a_factors_move_is_used():
    check_factor(AllAlike(2.0), [3, 3, 3])
    graph = potts(nx.empty_graph(6), 0, states=3, noise=0.3)
    mg.add_factor(graph, AllAlike(40.0), range(6))
    assert largest_difference(mg.marginals(graph, mg.Gibbs(sweeps=1000), rng=0), mg.marginals(graph)) < 0.04


def test_a_move_respects_other_factors():
    graph = potts(nx.empty_graph(4), 0, noise=0.3)
    mg.add_factor(graph, AllAlike(1.0), range(3))
    mg.add_factor(graph, mg.Potts(1.5), [2, 3])
    found = mg.marginals(graph, mg.Gibbs(sweeps=1000), evidence={3: 1}, rng=0)
    assert largest_difference(found, mg.marginals(graph, evidence={3: 1})) < 0.03


def test_a_factor_with_no_table():
    graph = potts(nx.empty_graph(40), 0)
    nx.set_node_attributes(graph, [0, 4.0], "cost")
    mg.add_factor(graph, Parity(1.0), range(40))
    on = np.exp(-4) / (1 + np.exp(-4))
    even = (1 + (1 - 2 * on) ** 39) / 2  # of the other 39
    weights = np.array([(1 - on) * (even + (1 - even) / np.e), on * (even / np.e + 1 - even)])
    answer = mg.marginals(graph, mg.Gibbs(sweeps=400, burn_in=10, chains=2), rng=0)
    assert answer[7] == pytest.approx(weights / weights.sum(), abs=0.003)


def test_a_hard_factor_with_no_table_is_met():
    graph = potts(nx.empty_graph(40), 0, noise=1)
    mg.add_factor(graph, Parity(np.inf), range(40))
    with pytest.warns(mg.ConvergenceWarning):
        draws = mg.sample(graph, mg.Gibbs(sweeps=5, burn_in=1), n=8, rng=0)
    assert not (sum(draws.values()) % 2).any()


def test_blocks_cross_constraints_in_a_large_group():
    xor = np.zeros((2, 2, 2))
    xor[0, 0, 0] = xor[0, 1, 1] = xor[1, 0, 1] = xor[1, 1, 0] = 1
    graph = weighted(dict.fromkeys(range(21), 2), *(([i, i + 1, i + 2], xor) for i in range(0, 20, 2)))
    nx.set_node_attributes(graph, [0, 0.4], "cost")
    with pytest.warns(
        mg.ConvergenceWarning
    ):  # an inner variable is in two constraints, and no block spans both
        mg.marginals(graph, "gibbs", rng=0)
    pairs = weighted(dict.fromkeys(range(30), 2), *(([i, i + 1], np.eye(2)) for i in range(0, 30, 2)))
    for i in range(1, 29, 2):
        mg.add_factor(pairs, mg.Table.from_weights([[1, 1], [1, 0]]), [i, i + 1])
    assert largest_difference(mg.marginals(pairs, "gibbs", rng=0), mg.marginals(pairs)) < 0.03


@pytest.mark.usefixtures("unconverged_is_fine")
def test_init_and_the_count_of_draws():
    graph = potts(nx.path_graph(3), 50.0)
    draws = mg.sample(graph, mg.Gibbs(sweeps=2, chains=3, init=dict.fromkeys(graph, 1)), n=11, rng=0)
    assert draws[1].tolist() == [1] * 11
