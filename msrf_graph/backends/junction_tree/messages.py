"""The arrays of one query, and the steps of the passes: kernels on threads, and calls of families' offers."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from msrf_graph.backends.junction_tree import kernels
from msrf_graph.backends.junction_tree.buckets import FIXED, State
from msrf_graph.backends.junction_tree.deliveries import deliver, fixed_cost, hand_back
from msrf_graph.backends.junction_tree.draft import Schedule
from msrf_graph.backends.junction_tree.offers import Linked, Root
from msrf_graph.backends.junction_tree.stages import Stage
from msrf_graph.backends.junction_tree.vectors import WIDTH
from msrf_graph.backends.junction_tree.walk import LARGE_BLOCK
from msrf_graph.backends.junction_tree.waves import Task, Wave
from msrf_graph.backends.shared.arrays import cheapest, stream
from msrf_graph.errors import ImpossibleEvidence
from msrf_graph.kernels import in_parallel
from msrf_graph.model.field import Field

_CHOICES_A_CALL = 1 << 15  # draws times buckets, which repay handing them to a thread
ZEROS = np.zeros(LARGE_BLOCK + WIDTH)
ZEROS.setflags(write=False)
_NO_ENTRIES = np.zeros(0)


class Messages:
    """One query in progress, on a field that its `schedule` was made for.

    With `entries`, distributing also finds how often each entry of the tables is expected to count.
    `array` is room for the messages, if an earlier query has some to spare.
    """

    def __init__(
        self, field: Field, schedule: Schedule, minimise: bool, entries: bool, array: np.ndarray | None = None
    ) -> None:
        self.field = field
        self.schedule = schedule
        self.minimise = minimise
        tree = schedule.tree
        all_free = len(tree.variables) == len(field.cardinalities)
        fixed = np.zeros(len(tree.variables), np.int32) if all_free else cheapest(field.offsets, field.unary)
        self.state = State(
            unary=field.unary,
            fixed=fixed,
            messages=np.empty(tree.messages[-1] + WIDTH) if array is None else array,
            entries=np.zeros(len(field.cliques.costs) + WIDTH) if entries else _NO_ENTRIES,
            floors=np.zeros(len(tree.variables)),
            zeros=ZEROS,
        )
        self._cost = field.constant
        if not all_free:
            self._cost += fixed_cost(field.cliques, tree, self.state)
        if self._cost == np.inf:
            raise ImpossibleEvidence
        self._flat = field.unary  # see `stages`
        if schedule.flat_size:
            self._flat = np.zeros(schedule.flat_size)
            self._flat[: len(field.unary)] = field.unary
            self._flat[self.fixed_entries()] = 0  # they are counted once, and not by each of their cliques
            unary = self._flat.view()
            unary.setflags(write=False)  # as a field's is, so that kernels compile once
            self.state = self.state._replace(unary=unary)
        self._arguments = field.cliques, tree, self.state
        self._offers: dict[int, list[Root]] = {}  # by the identity of their stage

    @property
    def cost(self) -> float:
        """After the collect pass: -ln Z, or the least energy."""
        return self._cost + float(np.add.reduce(self.state.floors))

    def fixed_entries(self) -> np.ndarray:
        """Where the states of the fixed variables are in a flat array."""
        tree = self.schedule.tree
        return (self.field.offsets[:-1] + self.state.fixed)[tree.bucket_of == len(tree.variables) + FIXED]

    # Buckets

    def collect_buckets(self, wave: Wave) -> None:
        """Write the messages of a wave's buckets. The floor of one that is cut is the least of its parts'."""
        floors = iter(in_parallel(self._collect_part, _parts_of(wave)))
        for task in wave:
            floor = min(islice(floors, task.parts))
            if floor == np.inf:
                raise ImpossibleEvidence
            self.state.floors[task.buckets[-1]] = floor

    def _collect_part(self, item: tuple[Task, int]) -> float:
        task, part = item
        scratch = self.schedule.scratch.allocate()
        return kernels.collect(*self._arguments, task.buckets, part, self.minimise, scratch)

    def start_distributing(self) -> np.ndarray:
        """Returns the flat array (see `stages`) that gets the probabilities. It uses the messages up."""
        self._sums = np.zeros(self.schedule.sums_size)
        self._probabilities = np.zeros(len(self._flat))
        return self._probabilities

    def distribute_buckets(self, wave: Wave) -> None:
        """Give a wave's variables their marginals, and its buckets' children their p(s)."""
        parts = _parts_of(wave)
        if len(self.state.entries):  # cliques may share entries, so threads would meet there
            shares = [self._distribute_part(item) for item in parts]
        else:
            shares = in_parallel(self._distribute_part, parts)
        if len(parts) == len(wave):  # no bucket was cut, so there are no parts to add up
            return
        for (task, _), share in zip(parts, shares):
            if task.parts > 1:
                start = self.field.offsets[self.schedule.variables[task.buckets[0]]]
                self._probabilities[start : start + len(share)] += share
        in_parallel(self._settle_part, _parts_of([task for task in wave if task.parts > 1]))

    def _distribute_part(self, item: tuple[Task, int]) -> np.ndarray:
        """Returns a part's share of its variable's marginal."""
        task, part = item
        whole = task.parts == 1
        share = self._probabilities
        if not whole:
            share = np.zeros(self.field.cardinalities[self.schedule.variables[task.buckets[0]]])
        scratch = self.schedule.scratch.allocate()
        kernels.distribute(*self._arguments, task.buckets, part, whole, self._sums[task.sums], share, scratch)
        return share

    def _settle_part(self, item: tuple[Task, int]) -> None:
        task, part = item
        sums = self._sums[task.sums]
        kernels.settle(self.schedule.tree, self.state, task.buckets[0], part, task.parts, sums)

    def backtrack_buckets(self, stage: Stage, draws: np.ndarray, rng: np.random.Generator | None) -> None:
        """Choose the variables of a stage's buckets, in each row of `draws` (n, V)."""
        if stage.first == stage.last:
            return
        position = 0 if rng is None else stream(rng)
        buckets = len(self.schedule.tree.variables)
        count = _CHOICES_A_CALL // (stage.last - stage.first) + 1

        def backtrack(first: int) -> None:
            costs = np.empty(self.schedule.scratch.reals)
            own = draws[first : first + count]
            start = position + first * buckets
            kernels.backtrack(*self._arguments, stage.first, stage.last, self.minimise, start, costs, own)

        in_parallel(backtrack, range(0, len(draws), count))

    # Kept cliques

    def collect_kept(self, stage: Stage) -> None:
        if len(stage.deliveries):
            deliver(*self._arguments, stage.deliveries, self._flat)
        offers = self._offers[id(stage)] = []
        for call in stage.calls:
            kind = Root if call.links is None else Linked
            offers.append(kind(self.field, call, self._flat, self.minimise))
            self._cost += offers[-1].collect(self._flat, needs_cost=bool(self.schedule.cutset))
            if self._cost == np.inf:
                raise ImpossibleEvidence

    def distribute_kept(self, stage: Stage) -> None:
        for offer in self._offers[id(stage)]:
            offer.distribute(self._probabilities)
        if len(stage.deliveries):
            hand_back(*self._arguments, stage.deliveries, self._probabilities)

    def backtrack_kept(self, stage: Stage, draws: np.ndarray, rng: np.random.Generator | None) -> None:
        for offer in self._offers[id(stage)]:
            offer.backtrack(draws, rng)


def _parts_of(tasks: Sequence[Task]) -> list[tuple[Task, int]]:
    return [(task, part) for task in tasks for part in range(task.parts)]
