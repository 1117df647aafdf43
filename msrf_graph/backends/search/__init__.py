"""MAP by exact moves on a population of annealed assignments.

Both moves hand the junction tree a narrow model that holds the present assignment, so no energy ever rises:

    resolve      x_R = argmin of E(x_R, the rest of x), for a large region R of low width
    recombine    x = argmin of E over the mixtures of a few parents, as a small model of their differences

A *round* anneals a new population, and improves it by these moves while they pay. Then it reheats copies of
its best member, and of the best so far, and keeps what is better in each. Last, it recombines the best of all
rounds. Each round anneals more slowly than the one before. Rounds begin independently, so when several end at
the same energy it is probably the least. That is no proof, unless a region is the whole model.

    population    a round's members, and the choice between the moves
    moves         the two moves; `contraction` makes the model of the parents' differences
    annealing     the temperatures; `spins` anneals binary pairwise models in lanes, and `sites` all others
"""

from collections.abc import Callable
from contextlib import suppress
from typing import ClassVar

import attrs
import numpy as np

from msrf_graph.backends.junction_tree import JunctionTree
from msrf_graph.backends.junction_tree.tree import estimate
from msrf_graph.backends.search.annealing import annealer_of
from msrf_graph.backends.search.moves import Found, Moves
from msrf_graph.backends.search.population import MATES, Population, Steps, by_energy
from msrf_graph.backends.shared.backend import Iterative, Run, Solution, setting
from msrf_graph.backends.shared.conditionals import for_conditionals
from msrf_graph.backends.shared.feasibility import allowed_states, prune
from msrf_graph.backends.shared.rounding import round_off
from msrf_graph.errors import TooLarge, Unsupported
from msrf_graph.model.configurations import table_size
from msrf_graph.model.evidence import ByNode, starting_weights
from msrf_graph.model.family import Family
from msrf_graph.model.field import Field
from msrf_graph.model.memory import remembered_by_scopes

_AGREEMENTS = 3  # rounds that must reach the best energy

# Shares of all the work so far.
_ANNEALING_SHARE = 0.5  # for the next round's annealing,
_EVOLVING_SHARE = 1.0  # the most for its moves,
_REHEATING_SHARE = 0.05  # for each reheating,
_REGION_SHARE = 0.01  # and for the entries of one region of the best assignment,
_REGION_ENTRIES = 4e6, 5e7  # between these: some milliseconds, and some hundred megabytes
_MOST_REGIONS = 8  # in a row. In a large model each finds a little

_SMALL_TABLE = 4096  # entries. A clique of a family with no more becomes a table, which the moves can use
_QUICK_PLAN = 2000  # variables, up to which expanding families for the junction tree is worth a try
_QUICK_WORK = 2e8  # of the junction tree


@attrs.frozen
class Search(Iterative):
    """MAP for models that are too wide to solve exactly. Its trace is the least energy after each step.

    It stops when three independent rounds have reached the best energy, or after `max_work`, which is counted
    in about nanoseconds of one core. `init` is a start to improve on. A round has up to `population`
    members. Binary pairwise models anneal 16 to a thread, so 256 keep 16 cores busy.
    """

    name: ClassVar[str] = "search"
    takes_families: ClassVar[bool] = True

    max_work: float = setting(1e10, 0.0)
    population: int = setting(32, 1)
    init: ByNode | None = attrs.field(default=None, eq=False, repr=False)

    @classmethod
    def answers(cls, query: str) -> bool:
        return query == "most_probable"

    def start(self, field: Field, query: str, rng: np.random.Generator) -> "Searching":
        if not self.answers(query):
            raise Unsupported("search gives only the most probable assignment")
        return Searching(self, field, rng)


class Searching(Run):
    """It may be stepped on when it is `done`, and then goes on searching unless it is `exact`."""

    def __init__(self, settings: Search, field: Field, rng: np.random.Generator) -> None:
        self.exact = False
        self._settings = settings
        self._field = field
        self._rng = rng
        self._model = prune(_in_tables_and_totals(field))  # the assignments below are of this
        self._moves = Moves(field, self._model)
        self._population = Population(self._moves, settings.population, rng)
        self._best = Found(np.empty(0, np.int32), np.inf, 0.0)
        self._elite: list[Found] = []  # the best that rounds have ended with or that were offered, ascending
        self._reached: list[float] = []  # by each round on its own
        self._trace: list[float] = []
        self._steps = self._search()
        if settings.init is not None:
            self.offer(allowed_states(field, -starting_weights(field, settings.init)))

    def _search(self) -> Steps:
        """The whole search, which never ends by itself. It pauses after each step, and gives its work."""
        if self._model.structured:
            yield from self._try_junction_tree()
        yield from self._improve_best()
        annealer = annealer_of(self._model, self._best.states)
        population = self._population
        if self._elite:  # some were offered
            yield from population.reheat(annealer, _REHEATING_SHARE * self.work, self._best)
        while True:
            work = self.work
            yield from population.anneal(annealer, _ANNEALING_SHARE * work)
            yield from population.evolve(_EVOLVING_SHARE * work)
            if population.members:  # hard constraints may defeat every new start
                yield from population.reheat(annealer, _REHEATING_SHARE * work, population.best())
                self._reached.append(population.best().energy)
                self._keep(population.best())
            # A round that fell short of the best so far goes on to reheat that.
            if not population.members or self._moves.is_lower(self._best.energy, population.best().energy):
                yield from population.reheat(annealer, _REHEATING_SHARE * work, self._best)
            yield from self._improve_best()

    def _improve_best(self) -> Steps:
        """Recombine it with the elite, and resolve it in regions that grow with the work done."""
        if len(self._elite) > 1:
            child = self._moves.recombined([self._best, *self._elite], self._rng)
            self._consider(child)
            yield child.work
        for _ in range(_MOST_REGIONS):
            before = self._best
            entries = np.clip(_REGION_SHARE * self.work, *_REGION_ENTRIES)
            order, work = self._moves.region(entries, self._rng)
            found = self._moves.resolved(order, before)
            self._consider(found)
            self.exact = self._moves.is_whole(order)
            yield work + found.work
            if not self._moves.is_lower(found.energy, before.energy):
                return

    def _try_junction_tree(self) -> Steps:
        """Solve the model exactly if that is quick. Unlike a region, the tree can keep a family whole."""
        field = self._field
        if len(field.cardinalities) > _QUICK_PLAN and len(field.cliques.kinds):
            return
        cost = estimate(field, query="most_probable")
        if cost.complete and cost.work <= _QUICK_WORK:
            states = JunctionTree().most_probable(field, self._rng).values
            self._best = self._moves.measured(self._model.completed(states))
            self.exact = True
            yield cost.work

    def offer(self, states: np.ndarray) -> None:
        """Take an assignment (V,) from elsewhere, to improve and to recombine. A forbidden one is ignored."""
        found = self._moves.measured(self._model.completed(states))
        self.work += found.work
        if found.energy < np.inf and not self.exact:
            self._keep(found)

    def _consider(self, found: Found) -> None:
        if found.energy < self._best.energy:
            self._best = found

    def _keep(self, found: Found) -> None:
        self._consider(found)
        self._elite = by_energy([found, *self._elite])[:MATES]

    @property
    def settled(self) -> bool:
        """Whether the best energy is proved, or enough rounds have reached it."""
        agreements = sum(not self._moves.is_lower(self._best.energy, energy) for energy in self._reached)
        return self.exact or agreements >= _AGREEMENTS

    def step(self) -> None:
        if self._best.energy == np.inf:  # the first step, and nothing was offered
            start = round_off(self._field, self._field.unary)
            self._best = self._moves.measured(self._model.completed(start))
        if not self.exact:
            self.work += next(self._steps)
        if self._population.members and not self.exact:
            self._consider(self._population.best())
        self._trace.append(self._best.energy)
        self.done = self.settled or self.work >= self._settings.max_work

    def solution(self) -> Solution:
        return Solution(
            self._field.completed(self._best.states),
            exact=self.exact,
            converged=self.settled,
            trace=tuple(self._trace),
            advice="its rounds have not kept reaching one energy, so a lower may exist; raise max_work",
        )


@remembered_by_scopes
def _size_test(field: Field) -> Callable[[Family], bool]:
    """Tells the families that are too large for tables. It is remembered, so that the expansion can be."""
    cardinalities = field.cardinalities

    def is_large(family: Family) -> bool:
        if family.variables[0].max() >= len(cardinalities):  # an expansion has added it, with new variables
            return True
        return table_size(tuple(cardinalities[family.variables[0]].tolist())) > _SMALL_TABLE

    return is_large


def _in_tables_and_totals(field: Field) -> Field:
    """The model `for_conditionals`, with the families of small cliques as tables."""
    with suppress(TooLarge):
        field = field.expanded(_size_test(field), minimise=True)
    return for_conditionals(field)
