"""Orders of elimination: the junction tree's, carried on where those give up."""

import numpy as np

from msrf_graph.backends.junction_tree.graph import Graph, interaction_graph
from msrf_graph.backends.junction_tree.greedy import Rule, eliminate
from msrf_graph.backends.junction_tree.order import OrderSearch
from msrf_graph.backends.shared.tournament import empty_tournament, set_score
from msrf_graph.kernels import kernel
from msrf_graph.model.cliques import Cliques
from msrf_graph.model.field import Field

_ANNEALING_EFFORT = 2e8  # the search cannot be paused, and more would delay a deadline
_SWEEP_EVERY = 3  # one in so many further orders is a sweep
_NOISE = 0.3  # of a variable's score

# The work, in nanoseconds.
_EFFORT_WORK = 2  # for each unit of a search's effort
_GRAPH_WORK = 50  # for each variable and each of its neighbours
_WALK_WORK = 20  # likewise
_SWEEP_WORK = 40  # likewise


class Ordering:
    """Orders of the variables that have several allowed states, the first to be eliminated first."""

    def __init__(self, field: Field, rng: np.random.Generator) -> None:
        cliques = pruned_cliques(field)
        self._counts = cliques.cardinalities
        self._free = self._counts > 1
        self._graph = interaction_graph(cliques, self._free)
        self._rng = rng
        self._search = OrderSearch(cliques, self._free, np.zeros_like(self._free), field.shown)
        self._links = len(self._free) + len(self._graph.neighbours)
        self._work = float(_GRAPH_WORK * self._links)
        self.one_try = self.work  # about what `another` takes
        self._others = 0

    @property
    def exact_work(self) -> float:
        """The entries of all buckets in the `narrowest` order, if none were split."""
        best = self._search.best
        return best.work if best.complete else np.inf

    @property
    def work(self) -> float:
        """What all orders have taken so far."""
        effort = self._search.spent  # inf if no order can be better than the first, which was then quick
        return self._work + _EFFORT_WORK * (effort if effort < np.inf else self._links)

    def search(self) -> None:
        """Look for a narrower order than that of the first quick look."""
        self._search.finished(_ANNEALING_EFFORT)

    def narrowest(self) -> np.ndarray:
        return self._completed(self._search.best.variables)

    def another(self) -> np.ndarray:
        """A sweep, which suits grids and dense graphs, and then twice min-fill with noise, and so on."""
        self._others += 1
        if self._others % _SWEEP_EVERY == 1:
            return self._completed(np.empty(0, np.int32))
        ones = np.ones(len(self._free))
        rule = Rule(ones, 1 + _NOISE * self._rng.random(len(ones)), np.zeros(len(ones)))
        limit = np.inf if self._search.best.complete else self._search.best.work
        order, *_, effort = eliminate(self._counts, self._free, self._graph, rule, limit)
        self._work += min(_EFFORT_WORK * effort, 2 * self.one_try)  # a chordal graph's effort is inf
        return self._completed(order)

    def _completed(self, order: np.ndarray) -> np.ndarray:
        """With the variables that it lacks, in the order of a sweep."""
        left = self._free.copy()
        left[order] = False
        rest = _sweep(self._graph, np.flatnonzero(left), self._rng.random(len(left)))
        self._work += _WALK_WORK * self._links + _SWEEP_WORK * self._links * len(rest) / max(len(left), 1)
        return _by_subtrees(self._graph, np.append(order, rest))


def pruned_cliques(field: Field) -> Cliques:
    """The field's scopes, for a search of orders: a variable counts only its allowed states."""
    counts = field.allowed()
    counts.setflags(write=False)  # as a field's are, so that kernels compile once
    return field.cliques._replace(cardinalities=counts)


@kernel
def _sweep(graph: Graph, variables: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Maximum cardinality search (Tarjan and Yannakakis, 1984), which fills the order from its end.

    The next is the variable with the most neighbours so far. So a particle soon meets what it has decided.
    """
    tournament = empty_tournament(len(noise))
    for variable in variables:
        set_score(tournament, variable, noise[variable])
    order = np.empty(len(variables), np.int32)
    for place in range(len(order) - 1, -1, -1):
        chosen = tournament.winners[1]
        order[place] = chosen
        set_score(tournament, chosen, np.inf)
        for at in range(graph.starts[chosen], graph.starts[chosen + 1]):
            other = np.int64(graph.neighbours[at])
            if tournament.scores[other] < np.inf:
                set_score(tournament, other, tournament.scores[other] - 1)
    return order


@kernel
def _by_subtrees(graph: Graph, order: np.ndarray) -> np.ndarray:
    """The same elimination tree (Liu, 1986), with the variables of each subtree side by side.

    That changes no bucket. But particles then finish one branch before the next, and carry few variables.
    """
    count = len(graph.starts) - 1
    parents = np.full(count + 1, count)  # `count` stands above all roots
    tops = np.full(count, -1)  # of an eliminated variable: one that is further up its tree, or itself
    sizes = np.ones(count + 1, np.int64)
    for variable in order:
        tops[variable] = variable
        for at in range(graph.starts[variable], graph.starts[variable + 1]):
            other = np.int64(graph.neighbours[at])
            while tops[other] >= 0 and other != variable:
                above = tops[other]
                tops[other] = variable
                if above == other:
                    parents[other] = variable
                    sizes[variable] += sizes[other]
                    break
                other = above
    ends = np.full(count + 1, len(order))  # of the room that is left for each variable's subtrees
    arranged = np.empty_like(order)
    for at in range(len(order) - 1, -1, -1):
        variable = order[at]
        ends[variable] = ends[parents[variable]] - 1
        ends[parents[variable]] -= sizes[variable]
        arranged[ends[variable]] = variable
    return arranged
