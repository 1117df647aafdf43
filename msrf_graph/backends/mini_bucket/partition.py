"""Splits each bucket into mini-buckets whose tables are small enough. It looks only at scopes.

The *operands* of a mini-bucket are the tables that it sums. Beside the model's T tables, mini-bucket r has
two: its message, which is table T + 2r, and its shift, T + 2r + 1. The shifts of a bucket are on the
variables that all its mini-buckets share, and add up to 0.
"""

from typing import Any, NamedTuple

import numpy as np

from msrf_graph.backends.mini_bucket.tables import Tables
from msrf_graph.kernels import inline, kernel

_MOST_AXES = 64  # of a table: each variable has two states or more
_MOST_MISSES = 256  # operands that do not fit, after which a mini-bucket closes, so that a hub stays linear


class Partition(NamedTuple):
    """R mini-buckets, in the order of elimination. Every scope that they add is in that order too."""

    cardinalities: np.ndarray  # (n,)
    buckets: np.ndarray  # (n + 1,) variable v has the mini-buckets buckets[v]:buckets[v + 1]
    operand_starts: np.ndarray  # (R + 1,) into `operands`
    operands: np.ndarray  # without the shift
    given: int  # T, the number of the model's own tables
    scopes: np.ndarray  # (T + 2R, 2) each table's range in `variables`
    variables: np.ndarray  # int32; a mini-bucket's own variable lies just before the scope of its message
    places: np.ndarray  # (T + 2R + 1,) where each table starts among the costs
    work: float  # the entries of all mini-buckets
    largest: int  # and of the largest


@inline
def message_of(partition: Partition, mini: int) -> int:
    return partition.given + 2 * mini


@inline
def shift_of(partition: Partition, mini: int) -> int:
    return partition.given + 2 * mini + 1


@inline
def operands_of(partition: Partition, mini: int) -> slice:
    """A mini-bucket's part of `operands`."""
    return slice(partition.operand_starts[mini], partition.operand_starts[mini + 1])


@inline
def scope_of(partition: Partition, table: int) -> slice:
    """A table's part of `variables`."""
    return slice(partition.scopes[table, 0], partition.scopes[table, 1])


@inline
def span_of(partition: Partition, table: int) -> slice:
    """A table's part of the costs."""
    return slice(partition.places[table], partition.places[table + 1])


@inline
def entries_of(partition: Partition, table: int) -> int:
    return partition.places[table + 1] - partition.places[table]


def is_whole(partition: Partition) -> bool:
    """Whether no bucket is split."""
    return bool(partition.buckets[-1] == len(partition.cardinalities))


def partitioned(tables: Tables, limit: float) -> Partition:
    """No mini-bucket has more than `limit` entries, unless one of its operands has."""
    room = len(tables.variables) + 1  # for mini-buckets: a guess, which grows until it is enough
    while True:
        partition = _partition(tables, limit, room, 4 * room)
        if partition.work >= 0:
            return partition
        room *= 4


@kernel
def _partition(tables: Tables, limit: float, most_minis: int, most_variables: int) -> Partition:
    """First fit, with the largest operands first. Its `work` is -1 if the room for it has run out."""
    count = len(tables.cardinalities)
    given = len(tables.starts) - 1
    most_tables = given + 2 * most_minis
    made = Partition(
        cardinalities=tables.cardinalities,
        buckets=np.zeros(count + 1, np.int64),
        operand_starts=np.zeros(most_minis + 1, np.int64),
        operands=np.empty(given + most_minis, np.int64),
        given=given,
        scopes=np.empty((most_tables, 2), np.int64),
        variables=np.empty(most_variables, np.int32),
        places=np.zeros(most_tables + 1, np.int64),
        work=-1.0,
        largest=0,
    )
    waiting = np.full(count, -1)  # each bucket's operands are a linked list: this is its first, or -1,
    following = np.empty(most_tables, np.int64)  # and this is the one after each
    used = len(tables.variables)
    for at in range(used):
        made.variables[at] = tables.variables[at]
    for table in range(given):
        _add_table(made, table, tables.starts[table], tables.starts[table + 1])
        _send(made, table, waiting, following)

    holder = np.full(count, -1)  # the last mini-bucket that holds each variable
    holders = np.zeros(count, np.int64)  # how many of this bucket's do
    mini: Any = np.int64(0)
    work = 0.0
    largest = 1
    for variable in range(count):
        _sort_by_size(made, variable, waiting, following)
        first = mini
        scope_start = used
        while waiting[variable] >= 0:  # open mini-buckets until every operand has one
            if mini == most_minis or used + 2 * _MOST_AXES > most_variables:
                return made
            end, size = _fill(made, mini, variable, limit, used, holder, waiting, following)
            made.scopes[message_of(made, mini), 0] = used + 1
            made.scopes[message_of(made, mini), 1] = end
            used = end
            mini += 1
            work += size
            largest = max(largest, size)
        made.buckets[variable + 1] = mini

        # The shifts' scope is the variables that all these mini-buckets hold, if they are several.
        shared_start = used
        for at in range(scope_start, shared_start):
            other = made.variables[at]
            holders[other] += 1
            if holders[other] == mini - first > 1:
                made.variables[used] = other
                used += 1
        for at in range(scope_start, shared_start):
            holders[made.variables[at]] = 0

        for own in range(first, mini):
            message = message_of(made, own)
            _add_table(made, message, made.scopes[message, 0], made.scopes[message, 1])
            _add_table(made, shift_of(made, own), shared_start, used)
            _send(made, message, waiting, following)

    tables_end = given + 2 * mini
    return Partition(
        made.cardinalities,
        made.buckets,
        made.operand_starts[: mini + 1],
        made.operands,
        given,
        made.scopes[:tables_end],
        made.variables[:used],
        made.places[: tables_end + 1],
        work,
        largest,
    )


@inline
def _add_table(made: Partition, table: int, start: int, stop: int) -> None:
    """Give the next table the scope variables[start:stop], and its place among the costs."""
    made.scopes[table, 0] = start
    made.scopes[table, 1] = stop
    size = 1
    for at in range(start, stop):
        size *= made.cardinalities[made.variables[at]]
    made.places[table + 1] = made.places[table] + size


@inline
def _send(made: Partition, table: int, waiting: np.ndarray, following: np.ndarray) -> None:
    """Put a table on the list of its first variable's bucket, if it has a variable."""
    home = len(waiting)
    for at in range(made.scopes[table, 0], made.scopes[table, 1]):
        home = min(home, made.variables[at])
    if home < len(waiting):
        following[table] = waiting[home]
        waiting[home] = table


@inline
def _sort_by_size(made: Partition, variable: int, waiting: np.ndarray, following: np.ndarray) -> None:
    """Put a bucket's largest operands first. Each round moves the smallest to the new list's front."""
    unsorted = waiting[variable]
    waiting[variable] = -1
    while unsorted >= 0:
        least = entries_of(made, unsorted)
        table = unsorted
        while table >= 0:
            least = min(least, entries_of(made, table))
            table = following[table]
        table = unsorted
        unsorted = -1
        while table >= 0:
            after = following[table]
            if entries_of(made, table) == least:
                following[table] = waiting[variable]
                waiting[variable] = table
            else:
                following[table] = unsorted
                unsorted = table
            table = after


@inline
def _fill(
    made: Partition,
    mini: int,
    variable: int,
    limit: float,
    start: int,
    holder: np.ndarray,
    waiting: np.ndarray,
    following: np.ndarray,
) -> tuple[int, int]:
    """Give a mini-bucket the waiting operands that fit. Returns where its scope ends, and its entries."""
    end = start
    size = 1
    taken = made.operand_starts[mini]
    misses = 0
    missed = -1  # the last operand that did not fit
    table = waiting[variable]
    while table >= 0 and misses < _MOST_MISSES:
        grown = float(size)
        for at in range(made.scopes[table, 0], made.scopes[table, 1]):
            if holder[made.variables[at]] != mini:
                grown *= made.cardinalities[made.variables[at]]
        if end > start and grown > max(limit, size):
            missed = table
            misses += 1
        else:
            for at in range(made.scopes[table, 0], made.scopes[table, 1]):
                if holder[made.variables[at]] != mini:
                    holder[made.variables[at]] = mini
                    _insert(made.variables, start, end, made.variables[at])
                    end += 1
            size = int(grown)
            made.operands[taken] = table
            taken += 1
            if missed < 0:
                waiting[variable] = following[table]
            else:
                following[missed] = following[table]
        table = following[table]
    made.operand_starts[mini + 1] = taken
    return end, size


@inline
def _insert(variables: np.ndarray, start: int, end: int, variable: int) -> None:
    """Into the ascending variables[start:end]."""
    while end > start and variables[end - 1] > variable:
        variables[end] = variables[end - 1]
        end -= 1
    variables[end] = variable
