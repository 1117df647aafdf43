"""The search among hard constraints, on fields whose families are not expanded."""

import itertools

import attrs
import networkx as nx
import numpy as np
import pytest

import msrf_graph as mg
from msrf_graph.backends.shared.arrays import cheapest
from msrf_graph.backends.shared.feasibility import allowed_configurations, allowed_states, prune, refute
from msrf_graph.backends.shared.feasibility.walksat import WalkSat
from msrf_graph.model.family import Family, Sums


@attrs.frozen(eq=False)
class Totals(Family):
    slots: np.ndarray
    terms: np.ndarray
    costs: np.ndarray

    def cost(self, states):
        rows, axes = np.indices(self.variables.shape)
        slots, terms = self.slots[rows, axes, states], self.terms[rows, axes, states]
        _, count, length = self.costs.shape
        totals = [np.minimum(np.where(slots == slot, terms, 0).sum(-1), length - 1) for slot in range(count)]
        return sum(self.costs[rows[:, 0], slot, total] for slot, total in enumerate(totals))

    def sums(self):
        return Sums(self.slots, self.terms, self.costs)


@attrs.frozen(eq=False)
class AnySums(mg.Factor):
    slots: np.ndarray
    terms: np.ndarray
    costs: np.ndarray

    def family(self, variables, shape):
        return Totals(variables, self.slots[None], self.terms[None], self.costs[None])


def nodes(count, states):
    graph = nx.empty_graph(count)
    nx.set_node_attributes(graph, states, "states")
    return graph


def with_evidence(field, variables, states):
    unary = field.unary.copy()
    for variable, state in zip(variables, states):
        unary[field.offsets[variable] : field.offsets[variable + 1]] = np.inf
        unary[field.offsets[variable] + state] = 0
    return field.with_unary(unary)


def random_factor(rng, shape, opaque):
    arity, most = len(shape), max(shape)

    def forbidding(size, share):
        return np.where(rng.random(size) < share, np.inf, 0)

    factors = [
        mg.Table(forbidding(shape, 0.3)),
        mg.Count(forbidding(arity + 1, 0.4)),
        mg.Clause(rng.integers(shape)),
        mg.AllDifferent() if arity <= most + 1 else mg.Clause(rng.integers(shape)),
        AnySums(
            rng.integers(2, size=(arity, most)), rng.integers(4, size=(arity, most)), forbidding((2, 5), 0.3)
        ),
    ]
    if set(shape) == {2}:
        checks = np.where(np.arange(3 * arity + 1) % 2 == rng.integers(2), 0, np.inf)[None]
        factors += [mg.Parity(rng.integers(2))] * 2
        factors += [AnySums(np.zeros((arity, 2), int), rng.integers(4, size=(arity, 2)), checks)] * 2
        factors += [mg.NoisyOr(rng.choice([0, 0.5, 1], arity - 1))] * 3 * opaque
    return factors[rng.integers(len(factors))]


def random_field(seed, opaque=False):
    """A small one, and its allowed configurations."""
    rng = np.random.default_rng(seed)
    sizes = np.full(7, 2) if seed % 2 else rng.integers(2, 5, 5)
    graph = nodes(len(sizes), dict(enumerate(sizes.tolist())))
    for _ in range(rng.integers(1, 6)):
        scope = rng.choice(len(sizes), rng.integers(2, 5), replace=False)
        mg.add_factor(graph, random_factor(rng, tuple(sizes[scope].tolist()), opaque), scope.tolist())
    field = mg.compile(graph)
    field = with_evidence(field, range(seed % 3), rng.integers(sizes))
    every = (field.completed(np.array(states)) for states in itertools.product(*map(range, sizes)))
    return field, np.array([states for states in every if field.energy(states) < np.inf])


@pytest.mark.parametrize("seeds", np.arange(200).reshape(4, -1))
def test_the_search_lists_what_enumeration_does(seeds):
    for seed in seeds:
        field, allowed = random_field(seed)
        if not len(allowed):
            with pytest.raises(mg.ImpossibleEvidence):
                refute(prune(field), field.unary)
            continue
        found = allowed_configurations(field, len(allowed), np.inf)
        assert sorted(found.tolist()) == sorted(allowed.tolist())
        assert allowed_configurations(field, len(allowed) - 1, np.inf) is None
        used = np.isin(np.arange(len(field.unary)), field.offsets[:-1] + allowed)
        alive = prune(field).unary < np.inf
        assert alive[used].all()
        assert (alive == used).all() or len(allowed) > 200


@pytest.mark.parametrize("seeds", np.arange(300).reshape(4, -1))
def test_it_finds_allowed_states_or_proves_that_there_are_none(seeds):
    for seed in seeds:
        field, allowed = random_field(seed, opaque=True)
        preferences = np.random.default_rng(seed).normal(size=len(field.unary))
        if len(allowed):
            assert field.energy(allowed_states(field, preferences)) < np.inf
            refute(field, preferences)
        else:
            with pytest.raises(mg.ImpossibleEvidence):
                refute(field, preferences)


def code(bits, rng):
    """A regular code, with 3 checks a bit and 6 bits a check; and the checks."""
    checks = np.concatenate([rng.permutation(bits - bits % 6).reshape(-1, 6) for _ in range(3)])
    graph = nx.Graph()
    graph.add_node("x", states=2, shape=(bits,))
    return graph, checks


@pytest.mark.parametrize("bits", [60, 1002, 10_002])
def test_a_code_with_odd_checks_and_evidence_gets_a_word(bits):
    rng = np.random.default_rng(bits)
    graph, checks = code(bits, rng)
    word = rng.integers(2, size=bits)
    odd = word[checks].sum(axis=1) % 2 == 1
    mg.add_factor(graph, mg.Each(mg.Parity(), checks[~odd]), ["x"])
    mg.add_factor(graph, mg.Each(mg.Parity(odd=True), checks[odd]), ["x"])
    field = with_evidence(mg.compile(graph), range(bits // 5), word)
    assert field.energy(allowed_states(field, rng.normal(size=2 * bits))) == 0
    # With the errors among the least sure bits, it is the word itself.
    unsure = rng.random(bits) < 0.3
    received = word ^ (unsure & (rng.random(bits) < 0.5))
    preferences = (np.arange(2) != received[:, None]) * np.where(unsure, 0.1, 1)[:, None]
    assert bits < 100 or (allowed_states(field, preferences.ravel()) == word).all()


def test_checks_that_contradict_each_other_are_refuted():
    graph, checks = code(1002, np.random.default_rng(0))  # each third of the checks covers every bit once
    mg.add_factor(graph, mg.Each(mg.Parity(), checks[1:]), ["x"])
    mg.add_factor(graph, mg.Each(mg.Parity(odd=True), checks[:1]), ["x"])
    field = mg.compile(graph)
    assert prune(field) is field
    with pytest.raises(mg.ImpossibleEvidence):
        refute(field, field.unary)


def test_a_long_count_is_met_by_the_least_sure():
    graph = nodes(3000, 2)
    mg.add_factor(graph, mg.Count(np.where(np.arange(3001) == 700, 0, np.inf)), range(3000))
    field = mg.compile(graph)
    dislike = np.random.default_rng(0).permutation(3000) + 1.0
    states = allowed_states(field, np.column_stack([np.zeros(3000), dislike]).ravel())
    assert (states == (dislike <= 700)).all()
    assert (prune(with_evidence(field, range(700), [1] * 700)).allowed() == 1).all()


def test_totals_add_up():
    graph = nodes(100, 101)
    mg.add_factor(graph, mg.AllDifferent(), range(100))
    field = mg.compile(graph)
    unary = np.zeros((100, 101))
    unary[:, 0] = unary[1:, 1] = np.inf  # 100 states are left, and only the first variable can take state 1
    assert prune(field.with_unary(unary.flatten())).allowed().tolist() == [1] + [99] * 99
    unary[0, 1] = np.inf
    with pytest.raises(mg.ImpossibleEvidence):
        prune(field.with_unary(unary.flatten()))


def test_a_large_noisy_or_is_met_or_refuted():
    graph = nodes(1001, 2)
    mg.add_factor(graph, mg.NoisyOr([0.5] * 3 + [0] * 997), range(1001))
    field = with_evidence(mg.compile(graph), [1000], [1])
    assert field.energy(allowed_states(field, field.unary)) < np.inf
    field = with_evidence(field, range(3), [0, 0, 0])
    with pytest.raises(mg.ImpossibleEvidence):
        allowed_states(field, field.unary)


def test_a_factor_without_a_table_is_met_by_local_search():
    graph = nodes(60, 2)
    mg.add_factor(graph, mg.Function(lambda states: np.where(states.sum(-1) == 20, 0, np.inf)), range(60))
    mg.add_factor(graph, mg.Clause([1, 1]), [0, 1])
    field = mg.compile(graph)
    assert field.energy(allowed_states(field, field.unary)) == 0


def test_a_code_beside_other_constraints():
    rng = np.random.default_rng(0)
    graph, checks = code(1002, rng)
    mg.add_factor(graph, mg.Each(mg.Parity(), checks), ["x"])
    mg.add_factor(
        graph, mg.Each(mg.Count([np.inf, np.inf, np.inf, 0, np.inf]), np.arange(100).reshape(-1, 4)), ["x"]
    )
    field = mg.compile(graph)
    assert field.energy(allowed_states(field, rng.normal(size=2004))) == 0


@pytest.mark.parametrize("seeds", np.arange(100).reshape(2, -1))
def test_the_walk_stops_only_at_allowed_states(seeds):
    arrived = []
    for seed in seeds:
        field, allowed = random_field(seed)
        if len(allowed):
            start = cheapest(field.offsets, field.unary)
            states = WalkSat(field, field.unary < np.inf, start).run(100_000, 0.5)
            arrived.append(states is not None)
            assert states is None or field.energy(states) < np.inf
    assert np.mean(arrived) > 0.9


def test_a_large_random_formula_is_satisfied():
    rng = np.random.default_rng(0)
    graph = nodes(900, 2)
    for _ in range(3500):
        mg.add_factor(graph, mg.Clause(rng.integers(2, size=3)), rng.choice(900, 3, replace=False).tolist())
    field = mg.compile(graph)
    assert field.energy(allowed_states(field, field.unary)) == 0


@pytest.mark.parametrize(("limit", "is_listed"), [(2, True), (3, False)])
def test_prune_is_complete_only_among_few_configurations(limit, is_listed):
    """One of three that differ has the last state, so the fourth cannot. No single constraint shows that."""
    graph = nodes(18, dict.fromkeys(range(4), 3) | dict.fromkeys(range(4, 18), 2))
    for pair in itertools.combinations(range(3), 2):
        mg.add_factor(graph, mg.Table(np.where(np.eye(3), np.inf, 0)), pair)
    for variable in range(3):
        mg.add_factor(graph, mg.Table([[0, 0, 0], [0, 0, 0], [0, 0, np.inf]]), [variable, 3])
    mg.add_factor(graph, mg.Count(np.where(np.arange(15) < limit, 0, np.inf)), range(4, 18))
    assert prune(mg.compile(graph)).allowed()[3] == (2 if is_listed else 3)
