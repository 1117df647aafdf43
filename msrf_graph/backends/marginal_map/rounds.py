"""The loop of the search.

A *round* takes a start and *polishes* it, by moves of blocks, to a local optimum. Then it *crosses* that with
the best so far: the best tries out each connected set of the variables in which the two differ.

Each source of starts has rounds of its own. They take turns, a move at a time, with one another and with
ever larger moves on the best. Each gets the same work, except that those that have helped get more.
"""

import zlib
from collections.abc import Callable, Generator, Iterator

import attrs
import numpy as np

from msrf_graph.backends.auto.budget import REFUSALS, Budget
from msrf_graph.backends.marginal_map.blocks import Blocks
from msrf_graph.backends.marginal_map.elimination import Found
from msrf_graph.backends.marginal_map.starts import Source

_ENTRIES = 3e6  # of a move on a new start
_MOST_ENTRIES = 1e8  # of a move on the best
_DEEPER_SHARE = 0.005  # of all the work so far, for each move on the best
_HOPE = 2  # times the most that moves have gained. A start that is further behind is only crossed
_LEAST_GAIN = 2.0  # nats that moves are taken to gain, until they have gained more
_MOST_FAVOUR = 4  # an entrant that has helped gets up to so many times the work of the others
_PATIENCE = 12  # rounds that find nothing better,
_LEAST_WAIT = 3  # and times the work by which the best was found, after which the search has settled
_NEGLIGIBLE = 1e-9  # nats
_ROUNDING = 1e-13  # of a long sum


@attrs.define(eq=False)
class _Entrant:
    steps: Iterator[None]
    work: float = 0.0
    favour: int = 1


class Rounds:
    """The state of the search. `first` is an allowed assignment to begin with.

    `extended` turns a source's assignment into one of the blocks' field, which may have more variables.
    """

    def __init__(
        self,
        blocks: Blocks,
        first: np.ndarray,
        extended: Callable[[np.ndarray], np.ndarray],
        budget: Budget,
        rng: np.random.Generator,
    ) -> None:
        self.best = blocks.measured(extended(first))
        self.trace = [self.best.energy]  # after each gain
        self.exact = False  # until a block is the whole query
        self.improved_at = 0.0  # the work by which the energy last fell
        self._blocks = blocks
        self._extended = extended
        self._budget = budget
        self._rng = rng
        self._idle = 0  # rounds since then
        self._most_gain = _LEAST_GAIN  # that moves have made on a start
        self._seen: set[int] = set()  # checksums of starts

    @property
    def settled(self) -> bool:
        return self.exact or (self._idle >= _PATIENCE and self._budget.work > _LEAST_WAIT * self.improved_at)

    def steps(self, sources: list[Source]) -> Iterator[None]:
        """Search for ever, and yield after each move."""
        entrants = [_Entrant(self._deepening()), *(_Entrant(self._rounds(source)) for source in sources)]
        while True:
            entrant = min(entrants, key=lambda each: each.work / each.favour)
            work = self._budget.work
            best = self.best
            try:
                next(entrant.steps)
            except (StopIteration, *REFUSALS):
                entrants.remove(entrant)
            entrant.work += self._budget.work - work
            if self.best is not best:
                entrant.favour = min(entrant.favour + 1, _MOST_FAVOUR)
            yield

    def _rounds(self, source: Source) -> Iterator[None]:
        """A round for each new start of one source."""
        blocks = self._blocks
        for start in source:
            self._idle += 1
            if start is not None and self._is_new(states := self._extended(start)):
                found = blocks.measured(states)
                rival = self.best
                self._consider(found)
                if found.energy - rival.energy <= _HOPE * self._most_gain:
                    found = yield from self._polish(found, blocks.query & (found.states != rival.states))
                yield from self._cross(rival if found is self.best else found)
            yield

    def _deepening(self) -> Iterator[None]:
        """Polish the best again and again, in blocks that grow with the work done."""
        while True:
            entries = np.clip(_DEEPER_SHARE * self._budget.work, _ENTRIES, _MOST_ENTRIES)
            found = yield from self._polish(self.best, self._blocks.query, entries)
            yield from self._cross(found)  # another entrant may have overtaken it
            self._idle += 1

    def _is_new(self, states: np.ndarray) -> bool:
        known = len(self._seen)
        self._seen.add(zlib.crc32(states[self._blocks.query].tobytes()))
        return len(self._seen) > known

    def _polish(
        self, start: Found, seeds: np.ndarray, entries: float = _ENTRIES
    ) -> Generator[None, None, Found]:
        """Move blocks until each of the `seeds` (V,), and each variable that changes, stays as it is."""
        query = self._blocks.query
        found = start
        while seeds.any():
            order = self._rng.permutation(np.flatnonzero(seeds))
            moved, block = self._blocks.moved(found, order, entries, self._rng)
            seeds = seeds & ~block
            self._consider(moved)
            if moved is not found and np.array_equal(block, query):
                self.exact = True
            if _is_lower(moved, found):
                seeds |= query & (moved.states != found.states)
                found = moved
                self._most_gain = max(self._most_gain, start.energy - found.energy)
            yield
        return found

    def _cross(self, other: Found) -> Iterator[None]:
        """Give the best each cluster of the other's states that improves it. No block need hold a cluster."""
        taken = np.zeros_like(self._blocks.query)
        for cluster in self._blocks.clusters(self.best, other):
            states = self.best.states.copy()
            states[cluster] = other.states[cluster]
            child = self._blocks.measured(states)
            self._consider(child)
            taken[cluster] = child is self.best
            yield
        yield from self._polish(self.best, taken)

    def _consider(self, found: Found) -> None:
        if _is_lower(found, self.best):
            self.best = found
            self.trace.append(found.energy)
            self.improved_at = self._budget.work
            self._idle = 0


def _is_lower(found: Found, other: Found) -> bool:
    """Whether the first has the lower energy, by more than rounding."""
    return found.energy + _NEGLIGIBLE + _ROUNDING * abs(found.energy) < other.energy
