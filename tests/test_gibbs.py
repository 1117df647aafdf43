import attrs
import networkx as nx
import numpy as np
import pytest
from helpers import Parity, image, largest_difference, potts

import msrf_graph as mg
from msrf_graph.backends import gibbs
from msrf_graph.testing import check_factor


@attrs.frozen
class AllAlike(mg.Factor):
    """A wall that single variables cannot climb, with a move that jumps it."""

    wall: float

    def cost(self, states):
        return self.wall * (states != states[..., :1]).any(axis=-1)

    def family(self, variables, shape):
        return Walls(variables, self)


@attrs.frozen(eq=False)
class Walls(mg.Family):
    factor: AllAlike

    def cost(self, states):
        return self.factor.cost(states)

    def move(self, states, costs, temperature, rng):
        assert len(np.unique(self.variables)) == self.variables.size
        count, arity, most = costs.shape
        options = (states[:, None] + np.arange(most)[:, None]) % most
        energies = costs[np.arange(count)[:, None, None], np.arange(arity), options].sum(axis=2)
        chosen = (energies / temperature - rng.gumbel(size=energies.shape)).argmin(axis=1)
        return options[np.arange(count), chosen]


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


def test_moves_can_be_declined():
    graph = potts(nx.empty_graph(6), 0, states=3, noise=0.3)
    mg.add_factor(graph, AllAlike(40.0), range(6))
    with pytest.warns(mg.ConvergenceWarning):
        mg.marginals(graph, mg.Gibbs(sweeps=200, moves=False), rng=0)


def test_a_move_changes_variables_that_other_factors_touch():
    graph = potts(nx.empty_graph(6), 0, noise=0.3)
    wall = AllAlike(40.0)
    mg.add_factor(graph, wall, [0, 1, 2])
    mg.add_factor(graph, wall, [3, 4, 5])
    mg.add_factor(graph, mg.Potts(1.5), [2, 3])
    mg.add_factor(graph, mg.Count([0, 1, -1]), [0, 5])
    graph.add_node("seen", states=2)
    mg.add_factor(graph, mg.Potts(0.7), [1, "seen"])
    found = mg.marginals(graph, mg.Gibbs(sweeps=500), evidence={"seen": 1}, rng=0)
    assert largest_difference(found, mg.marginals(graph, evidence={"seen": 1})) < 0.04


def test_a_move_gets_rows_that_share_no_variable():
    graph = potts(nx.path_graph(5), 0.5, noise=0.5)
    wall = AllAlike(1.0)
    for scope in ([0, 1, 2], [2, 3, 4], [4, 0, 1]):
        mg.add_factor(graph, wall, scope)
    assert largest_difference(mg.marginals(graph, mg.Gibbs(1000, 20), rng=0), mg.marginals(graph)) < 0.04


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


class ParityOfOrs(mg.Factor):
    """A factor with no table, on derived variables."""

    def cost(self, states):
        return Parity(2.0).cost(states[..., ::2] | states[..., 1::2])

    def expand(self, variables, builder):
        ors = builder.derive(lambda states: states.max(axis=-1), variables.reshape(-1, 2), 2)
        builder.add(Parity(2.0), ors[None])


def test_a_factor_with_no_table_on_derived_variables():
    graph = potts(nx.empty_graph(60), 0)
    nx.set_node_attributes(graph, [0, 0.5], "cost")
    mg.add_factor(graph, ParityOfOrs(), range(60))
    found = mg.marginals(graph, mg.Gibbs(600, 5, 2), evidence=dict.fromkeys(range(4, 60), 0), rng=0)
    small = graph.subgraph(range(4)).copy()
    mg.add_factor(small, ParityOfOrs(), range(4))
    assert largest_difference(mg.marginals(small), found) < 0.06


def test_annealing_with_a_family_sees_no_unit():
    def best(scale):
        graph = potts(nx.empty_graph(60), 0, noise=0)
        costs = np.random.default_rng(0).normal(size=(12, 11))
        for own, first in zip(costs, range(0, 60, 5)):
            mg.add_factor(graph, mg.Count(scale * own), np.arange(first, first + 10) % 60)
        return dict(mg.most_probable(graph, mg.Gibbs(100, 0), rng=0))

    assert best(2.0**-40) == best(1.0) == best(2.0**40)


@pytest.mark.usefixtures("unconverged_is_fine")
@pytest.mark.parametrize(("states", "side"), [(2, 520), (3, 160)])
def test_a_colour_in_parts_gives_the_same_draws(states, side, monkeypatch):
    field = mg.compile(image((side, side), mg.Grid(mg.Potts(0.7)), states))
    sampler = gibbs.Sampler(field)
    chain = gibbs.init(field, np.zeros(side * side), np.random.default_rng(0))
    assert max(map(len, gibbs.in_parts(sampler.sites(chain)))) > 1
    answers = []
    for threads in ("1", "5"):
        monkeypatch.setenv("MSRF_THREADS", threads)
        solver = mg.Gibbs(4, 1, 2)
        answers.append([mg.marginals(field, solver, rng=0)["x"], mg.sample(field, solver, n=4, rng=0)["x"]])
    assert all(map(np.array_equal, *answers))


def test_advance_keeps_the_distribution():
    graph = potts(nx.cycle_graph(4), 0.8, states=3, noise=1)
    field = mg.compile(graph)
    rng = np.random.default_rng(0)
    draws = [np.zeros(4, int)]
    for _ in range(2000):
        draws.append(gibbs.advance(field, draws[-1], 2, rng))
    exact = [mg.marginals(field)[node][0] for node in graph]
    assert np.mean(np.array(draws) == 0, axis=0) == pytest.approx(exact, abs=0.05)


@pytest.mark.usefixtures("unconverged_is_fine")
def test_init_and_the_count_of_draws():
    graph = potts(nx.path_graph(3), 50.0)
    draws = mg.sample(graph, mg.Gibbs(sweeps=2, chains=3, init=dict.fromkeys(graph, 1)), n=11, rng=0)
    assert draws[1].tolist() == [1] * 11


def test_a_tolerance_judges_the_mean_error_and_a_warning_points_at_the_caller():
    """One stuck pair among 98 free variables fails R-hat, and adds a hundredth to the mean error."""
    graph = nx.empty_graph(100)
    nx.set_node_attributes(graph, 2, "states")
    graph.add_edge(0, 1, factor=mg.Potts(40))
    starts = [dict.fromkeys(graph, state) for state in (0, 1)]

    def run(tolerance):
        return mg.marginals(mg.compile(graph), mg.Gibbs(50, 0, 2, init=starts, tolerance=tolerance), rng=0)

    assert run(0.02).converged
    for tolerance in (None, 0.002):
        with pytest.warns(mg.ConvergenceWarning, match="R-hat") as caught:
            assert not run(tolerance).converged
        assert caught[0].filename == __file__


@pytest.mark.parametrize("hot", [np.inf, 1.7e308])
def test_a_top_temperature_that_cannot_be_cooled_is_refused(hot):
    with pytest.raises(mg.ModelError, match="hot must be a number"):
        mg.most_probable(potts(nx.cycle_graph(4), 0.8), mg.Gibbs(hot=hot))
