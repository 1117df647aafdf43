"""The arrays of one size of mini-buckets, and the passes over them in slices of work."""

from collections.abc import Callable, Iterator

import numpy as np

from msrf_graph.backends.mini_bucket import passes
from msrf_graph.backends.mini_bucket.partition import Partition, is_whole
from msrf_graph.backends.mini_bucket.tables import Reduced
from msrf_graph.errors import ImpossibleEvidence

SLICE = 2e8  # work, after which a kernel returns
_FRESH_ENTRY = 4  # the work of first touching an entry's memory
_DAMPING = 0.6  # of the step, after a pass that has lost ground

Steps = Iterator[float]
"""Work in progress, which yields what it has done since it last yielded."""


def memory_of(partition: Partition) -> float:
    """The bytes that an `Elimination` takes: tables and beliefs, and scratch."""
    return 8.0 * (2 * partition.places[-1] + 3 * partition.largest)


class Elimination:
    """The messages, shifts, weights and beliefs of one `partition` of a `model`."""

    def __init__(self, model: Reduced, partition: Partition, minimise: bool) -> None:
        self.model = model
        self.partition = partition
        self.minimise = minimise
        self.trace: list[float] = []  # the `cost` after each forward pass
        self._step = 1.0  # the share of each change in shifts and weights that is made
        counts = np.diff(partition.buckets)  # each variable's mini-buckets
        self.is_exact = is_whole(partition)
        size = partition.places[-1]
        even_shares = 1 / counts.repeat(counts)
        self.costs = passes.Costs(
            tables=np.zeros(size),
            beliefs=np.zeros(size),
            weights=even_shares,
            paces=even_shares.copy(),
            entropies=np.zeros(counts.sum()),
        )
        self.costs.tables[: len(model.tables.costs)] = model.tables.costs
        self._scratch = passes.Scratch(
            table=np.empty(partition.largest),
            sums=np.empty(partition.largest),
            strides=np.zeros(len(counts), np.int64),
            rows=np.empty(partition.largest, np.uint32),
            columns=np.empty(partition.cardinalities.max(initial=passes.ROW), np.uint32),
            work=np.array([_FRESH_ENTRY * 2.0 * size]),
        )
        messages = np.arange(partition.given, len(partition.scopes), 2)
        is_root = np.diff(partition.scopes[messages]).ravel() == 0  # it is on no variable
        self._roots = partition.places[messages[is_root]]

    @property
    def cost(self) -> float:
        """After a forward pass: at most -ln Z, or the least energy. It is what the messages come to."""
        return self.model.constant + float(self.costs.tables[self._roots].sum())

    @property
    def gain(self) -> float:
        """What the last forward pass added to the cost."""
        return self.trace[-1] - self.trace[-2] if len(self.trace) > 1 else np.inf

    def forward(self) -> Steps:
        yield from self._pass(passes.forward)
        if self.cost == np.inf:
            raise ImpossibleEvidence
        self.trace.append(self.cost)
        if self.gain < 0:
            self._step *= _DAMPING

    def backward(self) -> Steps:
        yield from self._pass(passes.backward)

    def beliefs(self) -> np.ndarray:
        """After a backward pass: the variables' beliefs, as costs, beside `Reduced.states`."""
        return self.costs.beliefs[: len(self.model.states)]

    def _pass(self, kernel: Callable[..., int]) -> Steps:
        done = 0
        while done < len(self.partition.cardinalities):
            done = kernel(self.partition, self.costs, done, self._step, self.minimise, SLICE, self._scratch)
            work = float(self._scratch.work[0])
            self._scratch.work[0] = 0
            yield work
