"""A population of assignments, and the three stages of its life: anneal, evolve and reheat.

Each stage is a generator, which stops after each *step* and gives that step's work. Each task has random
numbers of its own, and steps are cut by counted work, so neither depends on the number of threads.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np

from msrf_graph import batches
from msrf_graph.backends.search.annealing import Annealer
from msrf_graph.backends.search.moves import Found, Moves
from msrf_graph.backends.shared.arrays import stream
from msrf_graph.kernels import in_parallel

MATES = 5
"""Of one parent. With more, the model of their differences is too wide to be solved."""

_STEP_WORK = 3e8  # a budget is checked only between steps
_FEWEST_SWEEPS = 16  # of an anneal
_FEWEST_MEMBERS = 2
_SWEEPS_PER_MEMBER = 8  # a population grows only as its anneals grow longer, until it is full
_WORTHWHILE = 0.25  # a move's mean gain, as a share of how far the members are then behind the best
_WARM = 0.35  # the progress of an anneal at which weak parts still melt, and the rest no longer does
_MOST_REHEATS = 4

Steps = Iterator[float]
"""The work of each step of a stage."""


class _Part(NamedTuple):
    """The replicas that one task anneals. None: it has yet to draw them."""

    replicas: np.ndarray | None
    rng: np.random.Generator


class Population:
    """Up to `size` allowed assignments."""

    def __init__(self, moves: Moves, size: int, rng: np.random.Generator) -> None:
        self.members: list[Found] = []
        self._moves = moves
        self._size = size
        self._rng = rng

    def best(self) -> Found:
        return min(self.members, key=lambda member: member.energy)

    def anneal(self, annealer: Annealer, work: float, start: Found | None = None) -> Steps:
        """New members: cooled from random states, or from a warm `start`. Forbidden ones are dropped."""
        # The work is shared so that the members, and the sweeps of each, both grow as its square root.
        all_sweeps = work / annealer.sweep_work
        size = max(math.sqrt(annealer.width * all_sweeps / _SWEEPS_PER_MEMBER), _FEWEST_MEMBERS)
        part_count = math.ceil(min(size, self._size) / annealer.width)
        sweeps = max(int(all_sweeps / part_count), _FEWEST_SWEEPS)
        if start:
            progress = np.linspace(_WARM, 1, sweeps)
            replicas = np.tile(start.states, (annealer.width, 1))
        else:
            progress = np.linspace(0, 1, sweeps)
            replicas = None

        parts = [_Part(replicas, rng) for rng in self._generators(part_count)]
        sweeps_per_step = math.ceil(_STEP_WORK / (part_count * annealer.sweep_work))
        for first in range(0, sweeps, sweeps_per_step):
            some = progress[first : first + sweeps_per_step]
            parts = batches.together(partial(_cooled, annealer, some), parts)
            yield part_count * (annealer.call_work + len(some) * annealer.sweep_work)
        ends = [states for part in parts if part.replicas is not None for states in part.replicas]
        yield from self._replace(len(ends), lambda index: self._moves.mended(ends[index]))

    def evolve(self, most_work: float) -> Steps:
        """Make the move whose last turn gained most for its work, for as long as either is worthwhile."""
        rates = dict.fromkeys([self._recombine, self._resolve], math.inf)  # so that each gets a first turn
        while rates and self.members and most_work > 0:
            move = max(rates, key=rates.__getitem__)
            distinct = {member.states.tobytes(): member for member in self.members}
            self.members = list(distinct.values())
            before = fmean(member.energy for member in self.members)
            work = 0.0
            for step_work in move():
                work += step_work
                yield step_work
            most_work -= work
            after = fmean(member.energy for member in self.members)
            least_gain = _WORTHWHILE * (after - self.best().energy)
            if self._moves.is_lower(after + least_gain, before):
                rates[move] = (before - after) / work
            else:
                del rates[move]

    def reheat(self, annealer: Annealer, work: float, leader: Found) -> Steps:
        """Anneal warm copies of one assignment and take what is better in each, while that gains."""
        for _ in range(_MOST_REHEATS):
            yield from self.anneal(annealer, work, leader)
            yield from self.merge(leader)
            if not self._moves.is_lower(self.best().energy, leader.energy):
                return
            leader = self.best()

    def merge(self, leader: Found) -> Steps:
        """Recombine the members with one assignment, a few at a time, until one child is left."""
        if not self.members:
            self.members = [leader]
            return
        while True:
            members = by_energy(self.members)
            groups = [[leader, *members[first : first + MATES]] for first in range(0, len(members), MATES)]
            yield from self._breed(list(map(by_energy, groups)))
            if len(groups) == 1:
                return

    def _recombine(self) -> Steps:
        """Each member gives way to its child with some others."""
        groups = []
        for index, member in enumerate(self.members):
            others = self.members[:index] + self.members[index + 1 :]
            mates = self._rng.permutation(len(others))[:MATES]
            groups.append([member, *(others[mate] for mate in mates)])
        if len(groups) > 1:
            yield from self._breed(groups)

    def _resolve(self) -> Steps:
        """One region is solved in every member."""
        members = self.members
        order, work = self._moves.region(0.0, self._rng)  # with the smallest buckets that are worthwhile
        yield work
        yield from self._replace(len(members), lambda index: self._moves.resolved(order, members[index]))

    def _breed(self, groups: list[list[Found]]) -> Steps:
        """The members become the children of these groups of parents."""
        generators = self._generators(len(groups))
        yield from self._replace(
            len(groups), lambda index: self._moves.recombined(groups[index], generators[index])
        )

    def _replace(self, count: int, member: Callable[[int], Found]) -> Steps:
        """The members become those of `member(0)`, `member(1)` and so on that are allowed."""
        members: list[Found] = []
        at_once = _FEWEST_MEMBERS  # until their work is known
        while len(members) < count:
            found = in_parallel(member, range(len(members), min(len(members) + at_once, count)))
            members += found
            work = sum(each.work for each in found)
            at_once = max(int(_STEP_WORK * len(found) / work), _FEWEST_MEMBERS)
            yield work
        self.members = [each for each in members if each.energy < np.inf]

    def _generators(self, count: int) -> list[np.random.Generator]:
        return [np.random.default_rng(stream(self._rng)) for _ in range(count)]


def by_energy(assignments: list[Found]) -> list[Found]:
    return sorted(assignments, key=lambda found: found.energy)


def _cooled(annealer: Annealer, progress: np.ndarray, part: _Part) -> _Part:
    replicas = annealer.started(part.rng) if part.replicas is None else part.replicas
    return _Part(annealer.swept(replicas, progress, part.rng), part.rng)
