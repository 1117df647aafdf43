"""The exact move: a *block* of query variables takes its best states, given the rest of the query.

With the query fixed, the summed variables fall into *components*. Each free query variable beside a component
makes its sum dearer, so a component has *room* for only so many bits of them. Query variables that lie close
together gain most from moving together, so a block is a ball around each of several *seeds*, which are query
variables. Here a block is a set of variables, as in block coordinate descent.
"""

import math

import numpy as np

from msrf_graph.backends.auto.budget import Budget
from msrf_graph.backends.junction_tree.graph import Graph, components, interaction_graph
from msrf_graph.backends.junction_tree.order import Order, OrderSearch, following
from msrf_graph.backends.junction_tree.regions import covering, region
from msrf_graph.backends.junction_tree.waves import BUCKET_WORK
from msrf_graph.backends.marginal_map.elimination import Found, eliminated, pinned, schedule_of, scopes_after
from msrf_graph.errors import ImpossibleEvidence
from msrf_graph.kernels import kernel
from msrf_graph.model.assembly import starts_of
from msrf_graph.model.field import Field
from msrf_graph.model.grouping import grouped

_LEAST_GROWTH = 4  # a component's sum may always become so many times dearer
_LEAST_BUCKET = 1024  # entries that the bucket of a query variable may always have

# Work, in nanoseconds.
_CALL_WORK = 300_000  # the Python around one pass
_ENTRY_WORK = 2.5  # for each entry of a bucket
_PLANNING_WORK = 4000  # for each variable
_SCOPE_WORK = 30  # for each variable of each clique
_PASSES_A_MOVE = 3  # a move has as much overhead as so many passes


class Blocks:
    """Moves on a field of tables. `order` is for its summed variables, once the `query` (V,) is fixed.

    A move that would take over `most_entries` is not made. The moves add their work to the budget's.
    """

    def __init__(
        self, field: Field, query: np.ndarray, order: Order, most_entries: float, budget: Budget
    ) -> None:
        self._most_entries = most_entries
        self.field = field
        self.query = query
        self._budget = budget
        self._schedule = schedule_of(field.cliques, order)
        self._summed = np.zeros(len(query), bool)
        self._summed[order.variables] = True
        self._rank = np.zeros(len(query))
        self._rank[order.variables] = np.arange(len(order.variables))
        self._graph = interaction_graph(field.cliques, query | self._summed)
        self._component = _pieces(self._graph, self._summed)
        self._sums = self._by_component(order)
        self._spare = np.zeros(len(query))  # bits of room that each component has shown beyond the sure ones
        self._pass_work = _CALL_WORK + _SCOPE_WORK * len(field.cliques.variables) + BUCKET_WORK * len(query)

    def measured(self, states: np.ndarray) -> Found:
        """F at the query variables' `states`, which is inf if those are impossible."""
        self._budget.work += self._pass_work + _ENTRY_WORK * self._schedule.estimate.work
        try:
            return eliminated(pinned(self.field, self.query, states), self._schedule)
        except ImpossibleEvidence:
            return Found(states, math.inf)

    def moved(
        self, start: Found, seeds: np.ndarray, entries: float, rng: np.random.Generator
    ) -> tuple[Found, np.ndarray]:
        """The best assignment that differs from `start` only in a block, and that block (V,).

        The block lies around `seeds` (n,), and is as large as about so many `entries` allow.
        """
        cliques = self.field.cliques
        tried, summing = self._block(seeds, entries, rng)
        bucket = max(entries / np.count_nonzero(tried), _LEAST_BUCKET)
        scopes = scopes_after(cliques, summing)
        maximising = region(scopes, tried, bucket, rng)
        if seeds[0] not in maximising.variables:  # a hub would be left out every time
            maximising = next(
                each for each in covering(scopes, tried, bucket, rng) if seeds[0] in each.variables
            )
        block = np.zeros_like(tried)
        block[maximising.variables] = True
        summing = self._without(summing, tried & ~block)
        self._budget.work += _PASSES_A_MOVE * self._pass_work + _PLANNING_WORK * len(block)
        if not summing.complete or summing.work > self._most_entries:
            return start, tried
        self._budget.work += _ENTRY_WORK * (summing.work + maximising.work)
        given = pinned(self.field, self.query & ~block, start.states)
        return eliminated(given, schedule_of(cliques, summing, maximising)), block

    def _block(self, seeds: np.ndarray, entries: float, rng: np.random.Generator) -> tuple[np.ndarray, Order]:
        """A block (V,), and the order of the summed variables beside it. It learns how much room there is."""
        cliques = self.field.cliques
        share = entries / max(int(np.count_nonzero(self._sums)), 1)
        allowance = np.maximum(share, _LEAST_GROWTH * self._sums)
        room = np.log2(allowance / np.maximum(self._sums, 1)) + self._spare
        bits = np.log2(cliques.cardinalities)
        turn = int(rng.integers(len(bits)))
        block, is_full = _balls(self._graph, self._component, self.query, bits, room, seeds, turn)

        graph = interaction_graph(cliques, self._summed | block)
        order = following(cliques.cardinalities, self._summed, graph, self._rank)
        min_fill = OrderSearch(cliques, self._summed, block, len(block), order.work).best
        if min_fill.complete and min_fill.work < order.work:
            order = min_fill

        spent = self._by_component(order)
        self._spare[(spent > allowance) & (self._spare > 0)] -= 1
        self._spare[is_full & (2 * spent < allowance)] += 1
        return block, order

    def _entries(self, order: Order) -> np.ndarray:
        """The number of entries (B,) in each bucket."""
        counts = self.field.cardinalities
        bits = np.append(0, np.cumsum(np.log2(counts[order.separators])))
        return counts[order.variables] * np.exp2(np.diff(bits[order.starts]))

    def _by_component(self, order: Order) -> np.ndarray:
        """The entries (V,) of each component's buckets, at the place of its first variable."""
        return np.bincount(self._component[order.variables], self._entries(order), len(self.query))

    def _without(self, order: Order, fixed: np.ndarray) -> Order:
        """The order once some variables (V,) of its separators are fixed."""
        stays = ~fixed[order.separators]
        order = order._replace(starts=starts_of(stays)[order.starts], separators=order.separators[stays])
        return order._replace(work=float(self._entries(order).sum()))

    def clusters(self, first: Found, second: Found) -> list[np.ndarray]:
        """The query variables in which two assignments differ, grouped by connected differences."""
        differs = first.states != second.states
        piece = _pieces(self._graph, differs)
        variables = np.flatnonzero(differs & self.query)
        firsts, labels = np.unique(piece[variables], return_inverse=True)
        return [variables[members] for members in grouped(labels.astype(np.int32), len(firsts))]


def _pieces(graph: Graph, among: np.ndarray) -> np.ndarray:
    """For each variable, the first that it is connected to by way of those it is `among` (V,)."""
    tails = np.repeat(np.arange(len(among)), np.diff(graph.starts))
    heads = graph.neighbours.astype(np.int64)
    inside = among[tails] & among[heads]
    return components(len(among), tails[inside], heads[inside])


@kernel
def _balls(
    graph: Graph,
    component: np.ndarray,
    query: np.ndarray,
    bits: np.ndarray,
    room: np.ndarray,
    seeds: np.ndarray,
    turn: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Walk outwards from each seed, taking query variables until one does not fit.

    All arrays but `seeds` are (V,). A component always has room for one. Returns the block, and which
    components turned a variable away. `turn` says which neighbour of each variable is first.
    """
    block = np.zeros(len(query), np.bool_)
    is_full = np.zeros(len(query), np.bool_)
    taken = np.zeros(len(query))  # bits, by component
    last_taken = np.full(len(query), -1)  # by component
    visited = np.zeros(len(query), np.bool_)
    queued_from = np.full(len(query), -1)
    queue = np.empty(len(query), np.int64)
    for seed in seeds:
        queue[0] = seed
        queued_from[seed] = seed
        head = 0
        tail = 1
        while head < tail:
            v = queue[head]
            head += 1
            if visited[v]:
                continue
            visited[v] = True
            near = graph.neighbours[graph.starts[v] : graph.starts[v + 1]]
            if query[v]:
                block[v] = True
                for other in near:
                    own = component[other]
                    if not query[other] and taken[own] > 0 and taken[own] + bits[v] > room[own]:
                        is_full[own] = True
                        block[v] = False
                if not block[v]:
                    break
                for other in near:
                    if last_taken[component[other]] != v:
                        last_taken[component[other]] = v
                        taken[component[other]] += bits[v]
            for at in range(len(near)):
                other = near[(at + turn) % len(near)]
                if queued_from[other] != seed:
                    queued_from[other] = seed
                    queue[tail] = other
                    tail += 1
    return block, is_full
