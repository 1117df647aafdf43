"""Which cliques of families can be *kept* whole, for their family's offers to eliminate, and in what order.

An offer takes costs on single variables and on some pairs. So first the tables that reach a clique only
through such a pair are set aside for it. The other tables join the variables into *islands*. If islands and
cliques form a forest, it is peeled from its leaves. A clique sends a message to the one variable, its *link*,
by which it hangs from an island. It *holds* its other variables, and their islands send their messages to it.
"""

import heapq
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.junction_tree.graph import components
from msrf_graph.model.field import Field

ROOT = -1
"""In place of a link's axis."""
STUCK = -2
"""The same, for a clique on a loop, or on a path between loops."""


class Forest(NamedTuple):
    """N cliques, numbered through all families. Stage s runs its buckets, and then its cliques."""

    links: np.ndarray  # (N,) the axis of each clique's link, or ROOT or STUCK
    stages: np.ndarray  # (N,)
    variable_stages: np.ndarray  # (V,) those of their buckets
    kept: np.ndarray  # (V,) whether it is free, and in one of the cliques
    held: np.ndarray  # (V,) whether a clique eliminates it, so that no bucket does
    on_pairs: np.ndarray  # (C,) whether the table is set aside for a pair
    looping: np.ndarray  # the variables by which stuck cliques meet their loops, once for each clique


class Pairs:
    """Finds the place of two variables among the families' `pairs`."""

    def __init__(self, field: Field) -> None:
        self._count = len(field.cardinalities)
        rows = []  # each is (first variable, second variable, clique, index in its family's pairs)
        first = 0
        for family in field.structured:
            axes = np.array(family.pairs(), np.int64).reshape(-1, 2)
            cliques, indices = np.indices((len(family), len(axes))).reshape(2, -1)
            rows.append(np.column_stack([family.variables[:, axes].reshape(-1, 2), first + cliques, indices]))
            first += len(family)
        table = np.concatenate([*rows, [[self._count, self._count, -1, -1]]])  # a last row that matches none
        keys = self._key(table[:, 0], table[:, 1])
        order = np.argsort(keys)
        self._keys = keys[order]
        self._table = table[order]

    def find(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """For variables a (n,) and b (n,), rows (first, second, clique, index), or -1 if they are no pair."""
        keys = self._key(a, b)
        places = np.searchsorted(self._keys, keys)
        is_pair = self._keys[places] == keys
        return np.where(is_pair[:, None], self._table[places], -1)

    def _key(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.minimum(a, b).astype(np.int64) * self._count + np.maximum(a, b)


def cut_loops(
    field: Field, free: np.ndarray, works: np.ndarray, forest: Forest, most_cases: int
) -> tuple[Forest, tuple[int, ...]] | None:
    """A forest in which nothing is stuck once a few variables are fixed, and those variables.

    None if they have more than `most_cases` configurations. Those that meet most of the model go first.
    """
    free = free.copy()
    tables = np.bincount(field.cliques.variables, minlength=len(free))
    cutset: list[int] = []
    cases = 1
    while len(forest.looping):
        uses = np.bincount(forest.looping, minlength=len(free))
        variable = int(np.where(uses > 0, uses + tables, 0).argmax())
        cases *= int(field.cardinalities[variable])
        if cases > most_cases:
            return None
        cutset.append(variable)
        free[variable] = False
        forest = forest_of(field, free, works)
    return forest, tuple(cutset)


def forest_of(field: Field, free: np.ndarray, works: np.ndarray) -> Forest:
    """The forest of the families' cliques, given the `free` (V,) variables.

    `works` (N,) is what each clique takes. A root is eliminated only once, so the costliest become roots.
    """
    count = len(free)
    variables = np.concatenate([family.variables.ravel() for family in field.structured])
    kept = np.zeros(count, bool)
    kept[variables] = True
    kept &= free
    on_pairs = np.zeros(len(field.cliques.kinds), bool)
    islands = np.arange(count)
    if len(on_pairs):
        on_pairs, islands = _islands(field, free, kept)

    links = np.full(len(works), ROOT)
    stages = np.zeros(len(works), np.int64)
    island_stages = np.zeros(count, np.int64)
    uses = np.flatnonzero(free[variables])  # a use is a place in `variables`
    island_of_use = islands[variables[uses]]
    shared = np.bincount(island_of_use, minlength=count)[island_of_use] > 1  # its island has another use
    held = kept
    looping = variables[:0]
    if shared.any():
        arities = np.concatenate(
            [np.full(len(family), family.variables.shape[1]) for family in field.structured]
        )
        cliques = np.repeat(np.arange(len(works)), arities)
        firsts = np.cumsum(arities) - arities
        edges = uses[shared]
        link_edges = _peel(cliques[edges], islands[variables[edges]], works, stages, island_stages)
        linked = link_edges >= 0
        links = np.where(linked, edges[np.maximum(link_edges, 0)] - firsts, link_edges)
        held = np.zeros(count, bool)
        held[np.delete(variables, edges[link_edges[linked]])] = True
        held &= free
        is_stuck = links[cliques[edges]] == STUCK
        ends = variables[edges[is_stuck]]
        looping = ends[np.bincount(islands[ends])[islands[ends]] > 1]
    return Forest(links, stages, island_stages[islands], kept, held, on_pairs, looping)


def _islands(field: Field, free: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which tables (C,) are set aside for pairs, and the island (V,) of each variable."""
    count = len(free)
    vertices = count + len(field.cliques.kinds)  # the variables, and then the tables
    variables = field.cliques.variables.astype(np.int64)
    tables = np.repeat(np.arange(count, vertices), np.diff(field.cliques.starts))
    on_pairs = np.zeros(vertices, bool)
    if any(family.pairs() for family in field.structured):
        # A region is tables that are joined by variables of no kept clique.
        between = free[variables] & ~kept[variables]
        regions = components(vertices, tables[between], variables[between])

        # A region is set aside if it touches just two kept variables, and those are a pair.
        touching = kept[variables]
        touches = np.unique(regions[tables[touching]] * count + variables[touching])
        region, variable = np.divmod(touches, count)
        twice = np.bincount(region, minlength=vertices)[region] == 2
        found = Pairs(field).find(variable[twice][::2], variable[twice][1::2])
        on_pairs[region[twice][::2]] = found[:, 0] >= 0
        on_pairs = on_pairs[regions]
    joining = free[variables] & ~on_pairs[tables]
    return on_pairs[count:], components(vertices, tables[joining], variables[joining])[:count]


def _peel(
    cliques: np.ndarray, islands: np.ndarray, works: np.ndarray, stages: np.ndarray, island_stages: np.ndarray
) -> np.ndarray:
    """Take leaves off the graph in which edge e joins cliques[e] to islands[e], and fill in the stages.

    Returns the edge (N,) by which each clique hangs, or ROOT or STUCK. An edge counts while its island has
    another. A vertex with one edge left finds it as the sum of its edges' numbers.
    """
    numbers = np.arange(len(cliques))
    degrees = np.bincount(cliques, minlength=len(works))
    sums = np.bincount(cliques, numbers, len(works)).astype(np.int64)
    island_degrees = np.bincount(islands)
    island_sums = np.bincount(islands, numbers).astype(np.int64)
    links = np.where(degrees == 0, ROOT, STUCK)
    leaves = sorted((works[clique], 0, clique) for clique in np.flatnonzero(degrees == 1).tolist())
    while leaves:
        *_, clique = heapq.heappop(leaves)
        if degrees[clique] == 0:
            links[clique] = ROOT
            continue
        links[clique] = edge = sums[clique]
        island = islands[edge]
        island_stages[island] = max(island_stages[island], stages[clique] + 1)
        island_degrees[island] -= 1
        island_sums[island] -= edge
        if island_degrees[island] == 1:
            edge = island_sums[island]
            parent = cliques[edge]
            stages[parent] = max(stages[parent], island_stages[island])
            degrees[parent] -= 1
            sums[parent] -= edge
            if degrees[parent] == 1:
                heapq.heappush(leaves, (works[parent], stages[parent], parent))
    return links
