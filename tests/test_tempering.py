"""Tempering: its moves against enumeration, its answers on hard models, and the honesty of its errors."""

import itertools
import math
import pickle

import networkx as nx
import numpy as np
import pytest
from helpers import image, potts
from scipy.special import gammaln, logsumexp

import msrf_graph as mg
from msrf_graph.backends.junction_tree.regions import region
from msrf_graph.backends.tempering import packs, planning, tuning
from msrf_graph.backends.tempering.costs import penalties
from msrf_graph.backends.tempering.estimates import distance, pooled, summed_over_modes
from msrf_graph.backends.tempering.ladder import Round
from msrf_graph.backends.tempering.rungs import in_packs, replicas_on
from msrf_graph.backends.tempering.sampler import Sampler
from msrf_graph.backends.tempering.vectors import LANES
from msrf_graph.testing import check_backend, random_model


def started(model, query="marginals", seed=0, **settings):
    return mg.Tempering(**settings).start(mg.compile(model), query, np.random.default_rng(seed))


def errors(model, solution):
    """The true errors of the marginals and of ln Z."""
    field = mg.compile(model)
    truth = mg.JunctionTree().marginals(field, None)
    return distance(field, solution.values, truth.values), abs(solution.log_z - truth.log_z)


def glass(side, strength, seed=0):
    """Spins with couplings of either sign, in a weak random field."""
    rng = np.random.default_rng(seed)
    couplings = rng.uniform(-strength, strength, (2, side - 1, side))
    graph = nx.Graph()
    graph.add_node("x", states=2, shape=(side, side), cost=rng.normal(0, 0.5, (side, side, 2)))
    mg.add_factor(graph, mg.Grid(mg.Table([[-1, 1], [1, -1]]), (couplings[0], couplings[1].T)), ["x"])
    return mg.compile(graph)


def ferromagnet(side):
    graph = nx.Graph()
    graph.add_node("x", states=2, shape=(side, side))
    mg.add_factor(graph, mg.Grid(mg.Potts(2.0)), ["x"])
    return mg.compile(graph)


def on_nodes(factor, count, states):
    graph = potts(nx.empty_graph(count), 0, states, noise=1, seed=0)
    mg.add_factor(graph, factor, range(count))
    return graph


def test_conformance():
    check_backend(mg.Tempering(1e7))


def test_small_models_are_answered_closely():
    models = [random_model(seed, 6, forbidden=0.2, scale=scale) for seed, scale in enumerate((1, 3, 1000))]
    check_backend("tempering", models, tolerance=0.08)


@pytest.mark.parametrize("seed", range(6))
def test_a_block_is_drawn_exactly_given_the_rest(seed):
    rng = np.random.default_rng(seed)
    field = mg.compile(random_model(seed, 9, forbidden=0.15 * (seed % 2)))
    sampler = Sampler(field, math.inf)
    order = region(field.cliques, field.allowed() > 1, (4, 12, 1000)[seed % 3], rng)
    plan = planning.plan(sampler.costs, np.empty(0, int), order)
    scratch = packs.scratch_for(sampler.costs, plan.table_floats)
    path = tuning.path_from(sampler, None, 0)

    # Two rungs, each in half of the lanes and with its own states outside the block.
    outside = mg.Enumerate().sample(field, 2, rng).values.repeat(LANES // 2, axis=0)
    betas = np.repeat([0.5, 1], LANES // 2)
    coefficients = np.array([betas, penalties(np.ones(LANES))], np.float32)
    draws = []
    for position in range(0, 100_000, 100):
        states = in_packs(outside)
        packs.redraw(
            sampler.costs,
            path,
            plan.move,
            packs.Pack(states[0], *coefficients),
            scratch,
            np.empty(0),
            position,
        )
        draws.append(replicas_on(states, np.arange(LANES)))

    shape = field.cardinalities[order.variables]
    for lane, drawn in zip((0, -1), np.split(np.array(draws), 2, axis=1)):
        every = np.tile(outside[lane], (shape.prod(), 1))
        every[:, order.variables] = list(itertools.product(*map(range, shape)))
        weights = np.exp([-betas[lane] * field.energy(states) for states in every])
        codes = np.ravel_multi_index(tuple(drawn.reshape(-1, drawn.shape[-1]).T[order.variables]), shape)
        expected = len(codes) * weights / weights.sum()
        counts = np.bincount(codes, minlength=len(every))
        assert not counts[weights == 0].any()
        assert (np.abs(counts - expected) < 5 * np.sqrt(expected) + 3).all()


def test_blocks_are_chosen_where_single_variables_are_frozen():
    field = glass(10, 10)
    run = started(field, max_work=6e8)
    solution = run.finish()
    assert all(ladder.levels[-1] > 0 for ladder in run.uniform)
    assert np.less(errors(field, solution), (0.03, 0.3)).all()


def test_errors_are_neither_too_small_nor_far_too_large():
    ratios = []
    for seed in range(12):
        field = glass(6, 2, seed)
        solution = started(field, seed=seed, max_work=6e7, tolerance=0).finish()
        ratios.append(np.divide(errors(field, solution), (solution.error, solution.log_z_error)))
    assert (np.less(ratios, 3).sum(axis=0) >= 11).all()
    assert (np.median(ratios, axis=0) > 0.2).all()


def test_replicas_that_have_not_travelled_give_a_large_error():
    solution = started(glass(40, 5), "log_partition", max_work=1e8).finish()
    assert not solution.converged
    assert "stuck" in solution.advice
    assert solution.error >= 0.25
    assert solution.log_z_error >= 1


def test_both_modes_of_a_ferromagnet_count():
    field = ferromagnet(30)
    solver = mg.Tempering(4e8)
    whole = solver.log_partition(field, np.random.default_rng(0))
    unary = field.unary.copy()
    unary[2 * (15 * 30 + 15)] = np.inf
    half = solver.log_partition(field.with_unary(unary), np.random.default_rng(0))
    assert half.log_z - whole.log_z == pytest.approx(-math.log(2), abs=0.3)
    assert np.abs(whole.values - 0.5).mean() < 0.1


def test_a_first_order_transition_hides_no_mode():
    nodes, states, coupling, favour = 40, 10, 0.14, 0.25
    graph = nx.Graph()
    graph.add_nodes_from(range(nodes), states=states, cost=-favour * (np.arange(states) == 7))
    graph.add_edges_from(itertools.combinations(range(nodes), 2), factor=mg.Potts(coupling))

    # The weight depends only on how many nodes are in each state.
    counts = np.arange(nodes + 1)
    of_one = coupling * counts * (counts - 1) / 2 - gammaln(counts + 1)
    of_others = of_one
    for _ in range(states - 2):
        of_others = np.array([logsumexp(of_others[: n + 1] + of_one[n::-1]) for n in counts])
    by_count = of_one + favour * counts + of_others[::-1]
    log_z = logsumexp(by_count) + gammaln(nodes + 1) - coupling * math.comb(nodes, 2)

    solution = started(graph, max_work=3e8).finish()
    assert solution.values[7] == pytest.approx(
        np.exp(by_count - logsumexp(by_count)) @ counts / nodes, abs=0.03
    )
    assert solution.log_z == pytest.approx(log_z, abs=0.3)


def kept(marginal, *log_zs):
    return [Round(0, 1, np.array([marginal, 1 - marginal]), log_z, arrivals=5) for log_z in log_zs]


def test_the_z_of_a_mode_counts_once_however_many_ladders_keep_to_it():
    field = mg.compile(potts(nx.empty_graph(1), 0, 2))
    estimate = summed_over_modes(field, [kept(1, 0), kept(1, 0), kept(1, 0), kept(0, math.log(3))])
    assert estimate.log_z == pytest.approx(math.log(4))
    assert estimate.marginals == pytest.approx([0.25, 0.75])


def test_a_drift_that_all_ladders_share_is_an_error():
    field = mg.compile(potts(nx.empty_graph(1), 0, 2))
    assert pooled(field, [kept(0.5, 0, 0, 1, 1)] * 4).log_z_error > 0.9


ONLY_TEN = np.where(np.arange(101) == 10, 0, np.inf)


@pytest.mark.usefixtures("unconverged_is_fine")
@pytest.mark.parametrize(
    ("factor", "count", "states"),
    [
        (mg.Count(ONLY_TEN), 100, 2),
        (mg.Count(0.7 * np.abs(np.arange(31) - 5)), 30, 2),
        (mg.Parity(), 20, 2),
        (mg.AllDifferent(), 6, 6),
        (mg.NoisyOr(np.full(19, 0.1), 0.01), 20, 2),
    ],
    ids=["hard count", "soft count", "parity", "all different", "noisy or"],
)
def test_families_of_high_arity(factor, count, states):
    field = mg.compile(on_nodes(factor, count, states))
    run = started(field, "sample", max_work=2e8)
    assert np.less(errors(field, run.finish()), (0.03, 0.3)).all()
    assert all(field.energy(states) < np.inf for states in run.draws(20).values)


def test_costs_that_float32_cannot_hold_give_a_large_error():
    solution = started(random_model(1, scale=1e30), max_work=1e8).finish()
    assert not solution.converged
    assert solution.log_z_error > 1


def test_impossible_evidence_is_proved():
    graph = nx.cycle_graph(3)
    nx.set_node_attributes(graph, 2, "states")
    nx.set_edge_attributes(graph, mg.Table([[np.inf, 0], [0, np.inf]]), "factor")
    with pytest.raises(mg.ImpossibleEvidence):
        mg.marginals(graph, "tempering")


def test_an_easy_model_ends_early():
    run = started(random_model(0))
    assert run.finish().converged
    assert run.work < 1e8


def test_a_longer_run_continues_a_shorter_one_on_any_threads(monkeypatch):
    field = glass(8, 3)
    monkeypatch.setenv("MSRF_THREADS", "1")
    short = started(field, max_work=1e8, tolerance=0).finish()
    monkeypatch.setenv("MSRF_THREADS", "3")
    run = started(field, max_work=math.inf, tolerance=0)
    for _ in short.trace:
        run.step()
        run.sampler, run.uniform, run.fitted = pickle.loads(
            pickle.dumps((run.sampler, run.uniform, run.fitted))
        )
    assert np.array_equal(run.solution().values, short.values)
    assert run.solution().log_z == short.log_z


def test_a_run_goes_on_after_its_draws():
    run = started(glass(5, 1), "sample")
    run.step()
    draws = run.draws(2000).values
    run.step()
    assert np.abs(draws.mean(axis=0) - run.solution().values[1::2]).max() < 0.06
    assert run.draws(1).values.shape == (1, 25)


def test_a_huge_model_is_refused():
    with pytest.raises(mg.TooLarge):
        started(image((600, 600), mg.Grid(mg.Potts(1.0))))
