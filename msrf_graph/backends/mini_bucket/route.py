"""The order in which particles take the variables, and what they need to know on the way."""

from typing import NamedTuple

import numpy as np

from msrf_graph.backends.mini_bucket.elimination import Elimination
from msrf_graph.backends.mini_bucket.lookahead import constraints_of
from msrf_graph.backends.mini_bucket.partition import Partition, message_of
from msrf_graph.kernels import kernel
from msrf_graph.model.grouping import Groups


class Route(NamedTuple):
    """The *head* is the variables with a split bucket at or below them. The others, the tail, are exact."""

    variables: np.ndarray  # (n,) the head's and then the tail's, each from the last to be eliminated
    last_read: np.ndarray  # (n,) for each variable, the last step that needs its state
    head: int  # its length
    constraints: Groups  # for each variable, its tables that forbid something


def route_of(elimination: Elimination) -> Route:
    variables, last_read, head = _steps(elimination.partition)
    return Route(variables, last_read, head, constraints_of(elimination.model.tables))


@kernel
def _steps(partition: Partition) -> tuple[np.ndarray, np.ndarray, int]:
    """The `variables`, `last_read` and `head` of a `Route`."""
    count = len(partition.cardinalities)
    in_head = np.zeros(count, np.bool_)
    head = 0
    for variable in range(count):
        if in_head[variable] or partition.buckets[variable + 1] - partition.buckets[variable] > 1:
            head += 1
            in_head[variable] = True
            for mini in range(partition.buckets[variable], partition.buckets[variable + 1]):
                message = message_of(partition, mini)
                for at in range(partition.scopes[message, 0], partition.scopes[message, 1]):
                    in_head[partition.variables[at]] = True

    variables = np.empty(count, np.int64)
    last_read = np.zeros(count, np.int64)
    next_in_head = 0
    next_in_tail = head
    for variable in range(count - 1, -1, -1):
        if in_head[variable]:
            step = next_in_head
            next_in_head += 1
        else:
            step = next_in_tail
            next_in_tail += 1
        variables[step] = variable
        for mini in range(partition.buckets[variable], partition.buckets[variable + 1]):
            message = message_of(partition, mini)
            for at in range(partition.scopes[message, 0], partition.scopes[message, 1]):
                other = partition.variables[at]
                last_read[other] = max(last_read[other], step)
    return variables, last_read, head
