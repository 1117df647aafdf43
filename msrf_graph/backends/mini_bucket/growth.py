"""The mini-buckets to try: ever larger ones, up to the limits on a pass and on memory, and in other orders.

Scopes say little of how good a bound will be: the order that is best for exact inference may give one that
is ten times looser than another's. So each is tried, and the tables grow in the order that has done best.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.mini_bucket.elimination import memory_of
from msrf_graph.backends.mini_bucket.mean_field import certain
from msrf_graph.backends.mini_bucket.ordering import Ordering
from msrf_graph.backends.mini_bucket.partition import Partition, is_whole, partitioned
from msrf_graph.backends.mini_bucket.tables import Reduced, reduced
from msrf_graph.backends.shared.arrays import cheapest, table_sizes
from msrf_graph.display.text import amount
from msrf_graph.errors import TooLarge
from msrf_graph.model.field import Field

_FIRST_PASS = 2.0**16  # entries, which take a few milliseconds
_GROWTH = 3  # at least, from one pass to the next
_LEAP = 4  # times that, if then no bucket is split
_LARGEST_TABLE = 2.0**23  # entries. A bucket cannot be paused, and a larger one would delay a deadline
_LEAST_ROOM = 2  # times the smallest mini-buckets' entries, in which a pass can join at least a few tables
_WORTH_A_SEARCH = 1e6  # entries of a pass, from which the search for an order is a small part of the work
_MOST_TRIALS = 8  # at one time, once the tables are at their limit
_TRIALS_SHARE = 0.2  # of all work, for those
_MOST_HALVINGS = 2  # of the limit, for those trials: smaller tables sometimes do better
_RIVAL_LIMIT = 4  # times the best's limit on a table, from which a rival order's limit is halved
_RIVAL_SIZE = 1.5  # until its pass has at most so many times the entries that are wanted
_COPIES = 4  # of the model's tables, while they are made and used

# The work, in nanoseconds.
_TRYING = 40  # for each entry of a partition
_REDUCING = 10  # for each entry of the model
_REDUCING_SCOPE = 100  # for each variable of a scope
_PARTITIONING = 10  # likewise
_PARTITIONING_A_TABLE = 40


class Trial(NamedTuple):
    model: Reduced
    partition: Partition


class Growth:
    """Makes the trials, each of which fits in `max_memory` bytes.

    `first` is the one to start with. `model` is in the order that has done best, which the caller may set.
    """

    def __init__(self, field: Field, max_pass: float, max_memory: float, rng: np.random.Generator) -> None:
        self._field = field
        self._max_pass = max_pass
        self._max_memory = max_memory
        self._rng = rng
        self._work = 0.0
        self._ordering = Ordering(field, rng)
        self.model = self._narrowest = self._reduced(self._ordering.narrowest())
        smallest = self._partitioned(self.model, 1.0)
        _require(memory_of(smallest), max_memory)
        self._least_room = _LEAST_ROOM * smallest.work
        self._limit = float(smallest.largest)  # on the entries of one mini-bucket
        self._size = smallest.work  # of the largest pass so far
        self._has_searched = False
        self._is_narrowest_due = False
        self._tried = 0.0  # about the work of the trials since the tables reached their limit
        self.is_full = False  # whether the tables have reached it
        self.first = self._larger(_FIRST_PASS) or Trial(self.model, smallest)

    def take_work(self) -> float:
        """What it has done since it was last asked."""
        work = self._work + self._ordering.work
        self._work -= work
        return work

    def trials(self, work: float) -> Iterator[Trial | None]:
        """The next few to try, in a run that has done so much `work`. None is one that does not fit."""
        if not self._has_searched and (self.is_full or self._size > _WORTH_A_SEARCH):
            self._has_searched = True
            self._ordering.search()
            self._narrowest = self._reduced(self._ordering.narrowest())
            yield self._whole(self._size) or self._as_large(self._narrowest, self._size)
        elif self.is_full:
            each = _TRYING * self._size + self._ordering.one_try
            for _ in range(min(int((_TRIALS_SHARE * work - self._tried) / each), _MOST_TRIALS)):
                self._tried += each
                size = self._size / 2 ** self._rng.integers(_MOST_HALVINGS + 1)
                yield self._as_large(self._reduced(self._ordering.another()), size)
        elif self._ordering.one_try < _TRYING * self._size:
            yield self._as_large(self._rival_order(), self._size)
        if not self.is_full:
            yield self._larger(_GROWTH * self._size)

    def _rival_order(self) -> Reduced:
        """A new one, or every other time the narrowest, which gains the most as the tables grow."""
        self._is_narrowest_due = self._has_searched and not self._is_narrowest_due
        if self._is_narrowest_due and self.model is not self._narrowest:
            return self._narrowest
        return self._reduced(self._ordering.another())

    def _whole(self, wanted: float) -> Trial | None:
        """The trial with no bucket split, if its pass is not far beyond so many entries."""
        if self._ordering.exact_work > _LEAP * wanted:
            return None
        partition = self._partitioned(self._narrowest, _LARGEST_TABLE)
        return Trial(self._narrowest, partition) if self._fits(partition) else None

    def _larger(self, wanted: float) -> Trial | None:
        """Double the limit until a pass has so many entries, or no more fit."""
        if whole := self._whole(wanted):
            self.is_full = True
            return whole
        trial = None
        while self._size < wanted:
            partition = self._partitioned(self.model, 2 * self._limit)
            if self._limit >= _LARGEST_TABLE or not self._fits(partition):
                self.is_full = True
                break
            self._limit *= 2
            if partition.work != self._size:
                trial = Trial(self.model, partition)
            self._size = partition.work
        return trial

    def _as_large(self, model: Reduced, size: float) -> Trial | None:
        """The largest trial in this order that fits, and whose pass has at most about `size` entries."""
        limit = min(_RIVAL_LIMIT * self._limit, _LARGEST_TABLE)
        while limit >= 1:
            partition = self._partitioned(model, limit)
            if partition.work <= _RIVAL_SIZE * size and self._fits(partition):
                return Trial(model, partition)
            limit /= 2
        return None

    def _fits(self, partition: Partition) -> bool:
        most = self._max_pass if is_whole(partition) else max(self._max_pass, self._least_room)
        return partition.work <= most and memory_of(partition) <= self._max_memory

    def _reduced(self, order: np.ndarray) -> Reduced:
        field = self._field
        self._work += _REDUCING * table_sizes(field).sum() + _REDUCING_SCOPE * len(field.cliques.variables)
        return reduced(field, order, certain(field, cheapest(field.offsets, field.unary)))

    def _partitioned(self, model: Reduced, limit: float) -> Partition:
        partition = partitioned(model.tables, limit)
        self._work += _PARTITIONING * len(partition.variables) + _PARTITIONING_A_TABLE * len(partition.scopes)
        return partition


def check_room(field: Field, max_memory: float) -> None:
    """Raise `TooLarge` if not even the model's own tables fit, which takes no time to see."""
    _require(8.0 * _COPIES * (table_sizes(field).sum(dtype=float) + len(field.unary)), max_memory)


def _require(memory: float, max_memory: float) -> None:
    if memory > max_memory:
        raise TooLarge(
            f"even the smallest mini-buckets need {amount(memory)}, with a table for each clique, and "
            f"max_memory leaves them {amount(max_memory)}"
        )
