"""Regions: large parts of a model that are cheap to eliminate once all other variables are fixed.

A greedy elimination runs over the whole graph. Whenever the next bucket would be too large, the variable in
it with the most neighbours is fixed. That also takes it out of the earlier separators, which only shrink.

There are two rules for which variable is next. *Sweeping* follows a breadth-first walk from a random
variable. Its front is cut into pieces that fit, and each cut runs on with the front, so a grid falls into
strips. The other rule takes the smallest bucket, which leaves fewer fixed on an irregular graph.

A variable's *claim* to be the one that is fixed is the bits of its bucket, times a factor of its own.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from msrf_graph.backends.junction_tree.graph import Graph, interaction_graph
from msrf_graph.backends.junction_tree.greedy import grown
from msrf_graph.backends.junction_tree.order import Order
from msrf_graph.backends.shared.tournament import empty_tournament, set_score
from msrf_graph.kernels import inline, kernel
from msrf_graph.model.cliques import Cliques

_ROUNDING = 1e-9  # bits
_NOISE = 0.5  # of a variable's claim to be fixed, so that near ties go by chance
_NEAR_A_GAP = 0.6  # the claim of a variable beside one that no region holds yet, so that cuts move away
_IN_A_GAP = 1e-6  # and of that one itself
_RECOUNT = 16  # a list is read again once one in so many of its entries is new, which is seldom for a hub
_CHAIN = 2  # neighbours, up to which a variable goes before the sweep, since eliminating it widens nothing
_FAR_TOO_LARGE = 2.5  # times the bits allowed: more than where two pieces of the front meet


def region(
    cliques: Cliques,
    free: np.ndarray,
    most_entries: float,
    rng: np.random.Generator,
    sweeping: bool | None = None,
) -> Order:
    """A random large part of the `free` (V,) variables, in which no bucket has more than `most_entries`.

    A variable that has more states than that has a bucket to itself. By default both rules are tried.
    """
    graph = interaction_graph(cliques, free)
    claims = np.ones(len(free))
    if sweeping is None:
        return _larger(cliques, graph, free, most_entries, claims, rng)
    return _region(cliques, graph, free, most_entries, claims, sweeping, rng)


def covering(
    cliques: Cliques, free: np.ndarray, most_entries: float, rng: np.random.Generator
) -> list[Order]:
    """A few regions that together hold every `free` variable. Each favours what the earlier ones left out."""
    graph = interaction_graph(cliques, free)
    claims = np.ones(len(free))
    missing = free.copy()
    regions: list[Order] = []
    while missing.any():
        regions.append(_larger(cliques, graph, free, most_entries, claims, rng))
        missing[regions[-1].variables] = False
        claims[:] = 1
        claims[graph.neighbours[missing.repeat(np.diff(graph.starts))]] = _NEAR_A_GAP
        claims[missing] = _IN_A_GAP
    return regions


def _larger(
    cliques: Cliques,
    graph: Graph,
    free: np.ndarray,
    most_entries: float,
    claims: np.ndarray,
    rng: np.random.Generator,
) -> Order:
    """The better of the two rules' regions. A variable counts for more in it, the lower its claim."""
    smallest_first = _region(cliques, graph, free, most_entries, claims, False, rng)
    if len(smallest_first.variables) == np.count_nonzero(free):
        return smallest_first
    swept = _region(cliques, graph, free, most_entries, claims, True, rng)
    return max(smallest_first, swept, key=lambda order: np.sum(1 / claims[order.variables]))


def _region(
    cliques: Cliques,
    graph: Graph,
    free: np.ndarray,
    most_entries: float,
    claims: np.ndarray,
    sweeping: bool,
    rng: np.random.Generator,
) -> Order:
    count = len(free)
    rank = _walk(graph, rng.permutation(count))
    claims = claims * (1 + _NOISE * rng.random(count) / math.log2(most_entries + 2))
    rule = _Rule(np.log2(cliques.cardinalities), math.log2(most_entries) + _ROUNDING, sweeping, rank, claims)
    variables, starts, separators, work = _eliminate(graph, np.flatnonzero(free), rule)
    return Order(variables, starts, separators, work, True)


class _Rule(NamedTuple):
    bits: np.ndarray  # (V,) log2 of each variable's number of states
    most_bits: float  # of a bucket
    sweeping: bool
    rank: np.ndarray  # (V,) in [0, 1): the place in the sweep, which also breaks the other rule's ties
    claims: np.ndarray  # (V,) the factor in each variable's claim


class _Lists(NamedTuple):
    """Arrays (V,). pool[head[v]:][:length[v]] has the neighbours of v, some twice and some gone."""

    head: np.ndarray
    length: np.ndarray
    capacity: np.ndarray
    changes: np.ndarray  # since the list was last read
    bits: np.ndarray  # of its bucket, at that time
    gone: np.ndarray  # whether it is eliminated or fixed
    seen: np.ndarray  # all False, between readings


@kernel
def _walk(graph: Graph, roots: np.ndarray) -> np.ndarray:
    """Each variable's place in [0, 1) in a breadth-first walk from its component's first root."""
    rank = np.zeros(len(roots))
    seen = np.zeros(len(roots), np.bool_)
    queue = np.empty(len(roots), np.int64)
    head = 0
    tail = 0
    for root in roots:
        if not seen[root]:
            seen[root] = True
            queue[tail] = root
            tail += 1
        while head < tail:
            variable = queue[head]
            rank[variable] = head / len(roots)
            head += 1
            for at in range(graph.starts[variable], graph.starts[variable + 1]):
                other = graph.neighbours[at]
                if not seen[other]:
                    seen[other] = True
                    queue[tail] = other
                    tail += 1
    return rank


@inline
def _read(rule: _Rule, lists: _Lists, pool: np.ndarray, v: int) -> None:
    """Leave each neighbour of v in its list once, and find the size of its bucket."""
    head = np.uint64(lists.head[v])
    end = head
    bits = rule.bits[v]
    lists.seen[v] = True
    for at in range(head, head + np.uint64(lists.length[v])):
        other = np.uint32(pool[at])
        if not (lists.gone[other] or lists.seen[other]):
            lists.seen[other] = True
            pool[end] = other
            end += np.uint64(1)
            bits += rule.bits[other]
    for at in range(head, end):
        lists.seen[np.uint32(pool[at])] = False
    lists.seen[v] = False
    lists.length[v] = end - head
    lists.changes[v] = 0
    lists.bits[v] = bits


@inline
def _score(rule: _Rule, lists: _Lists, v: int) -> float:
    """The variable with the least is the next."""
    if rule.sweeping and lists.length[v] <= _CHAIN:
        return rule.rank[v] - 1
    if rule.sweeping and lists.bits[v] <= _FAR_TOO_LARGE * rule.most_bits:
        return rule.rank[v]
    return 1 + lists.bits[v] + rule.rank[v]


@inline
def _to_fix(rule: _Rule, lists: _Lists, pool: np.ndarray, v: int) -> int:
    """Of v and its neighbours, the one with the greatest claim."""
    chosen: Any = v
    for at in range(lists.head[v], lists.head[v] + lists.length[v]):
        other = np.int64(pool[at])
        if rule.claims[other] * lists.bits[other] > rule.claims[chosen] * lists.bits[chosen]:
            chosen = other
    return chosen


@kernel
def _eliminate(
    graph: Graph, free: np.ndarray, rule: _Rule
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The variables, starts, separators and work of an `Order`. `free` lists the variables of the graph."""
    count = len(rule.bits)
    lists = _Lists(
        head=graph.starts.copy(),
        length=np.zeros(count, np.int64),
        capacity=np.zeros(count, np.int64),
        changes=np.zeros(count, np.int64),
        bits=np.zeros(count),
        gone=np.zeros(count, np.bool_),
        seen=np.zeros(count, np.bool_),
    )
    used = len(graph.neighbours)
    pool = grown(graph.neighbours, used + 1)
    tournament = empty_tournament(count)
    for v in free:
        lists.length[v] = lists.capacity[v] = graph.starts[v + 1] - graph.starts[v]
        _read(rule, lists, pool, v)
        set_score(tournament, v, _score(rule, lists, v))

    order = np.empty(len(free), np.int32)
    buckets = 0
    for _ in range(len(free)):
        v = tournament.winners[1]
        _read(rule, lists, pool, v)
        joined = lists.length[v]  # the neighbours that become neighbours of each other
        if lists.bits[v] <= rule.most_bits or not joined:
            order[buckets] = v
            buckets += 1
        else:
            v = _to_fix(rule, lists, pool, v)
            _read(rule, lists, pool, v)
            joined = 0
        lists.gone[v] = True
        set_score(tournament, v, np.inf)

        # Append the list of v to those of its neighbours. One that is full first moves to the pool's end.
        for at in range(lists.head[v], lists.head[v] + lists.length[v]):
            other = np.int64(pool[at])
            if lists.length[other] + joined > lists.capacity[other]:
                lists.capacity[other] = 2 * (lists.length[other] + joined)
                if used + lists.capacity[other] > len(pool):
                    pool = grown(pool, used + lists.capacity[other])
                _copy(pool, lists.head[other], used, lists.length[other])
                lists.head[other] = used
                used += lists.capacity[other]
            _copy(pool, lists.head[v], lists.head[other] + lists.length[other], joined)
            lists.length[other] += joined
            lists.changes[other] += 1 + joined
            if _RECOUNT * lists.changes[other] >= lists.length[other]:
                _read(rule, lists, pool, other)
                set_score(tournament, other, _score(rule, lists, other))

    # An eliminated variable's list is its separator, but for the variables that have been fixed since.
    entries = 0
    for v in free:
        lists.gone[v] = True
    for v in order[:buckets]:
        lists.gone[v] = False
        entries += lists.length[v]
    starts = np.zeros(buckets + 1, np.int64)
    separators = np.empty(entries, np.int32)
    work = 0.0
    for bucket in range(buckets):
        v = np.int64(order[bucket])
        _read(rule, lists, pool, v)
        for at in range(lists.length[v]):
            separators[starts[bucket] + at] = pool[lists.head[v] + at]
        starts[bucket + 1] = starts[bucket] + lists.length[v]
        work += 2.0 ** lists.bits[v]
    return order[:buckets], starts, separators[: starts[buckets]], work


@inline
def _copy(pool: np.ndarray, source: int, target: int, count: int) -> None:
    for i in range(count):
        pool[np.uint64(target + i)] = pool[np.uint64(source + i)]
