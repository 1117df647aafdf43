"""Keeps particles from dead ends that the split messages cannot see, by unit propagation.

Each particle knows which states are left to the variables ahead. When all but one variable of a table have a
single state left, the last loses the states that the table forbids. The search in `shared.feasibility` does
more, but for one configuration at a time: its state is too large to copy for each new particle.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.backends.mini_bucket.partition import Partition, scope_of, span_of
from msrf_graph.backends.mini_bucket.tables import Tables
from msrf_graph.kernels import inline, loop
from msrf_graph.model.grouping import Groups, group

_OPEN = -1  # in place of the state of a variable that has several left

# The work, in nanoseconds.
_TABLE_WORK = 16
_COPY_WORK = 0.15  # for each state


class Domains(NamedTuple):
    """The states that each of N particles has left. Without hard constraints N is 0."""

    left: np.ndarray  # (N, states) bool
    settled: np.ndarray  # (N, n) int32: each variable's only state, or _OPEN
    waiting: np.ndarray  # (n,) scratch for the newly settled variables


def constraints_of(tables: Tables) -> Groups:
    """For each variable, its tables that forbid something."""
    arities = np.diff(tables.starts)
    is_hard = np.logical_or.reduceat(tables.costs == np.inf, tables.places[:-1]) & (arities > 1)
    starts, members = group(tables.variables[is_hard.repeat(arities)], len(tables.cardinalities))
    return Groups(starts, np.flatnonzero(is_hard).repeat(arities[is_hard])[members])


def first_domains(cardinalities: np.ndarray, width: int) -> Domains:
    """Room for so many particles, of which the first has every state left."""
    count = len(cardinalities)
    left = np.empty((width, cardinalities.sum()), bool)
    settled = np.empty((width, count), np.int32)
    left[:1] = True
    settled[:1] = _OPEN
    return Domains(left, settled, np.empty(count, np.int64))


@inline
def exclude(partition: Partition, domains: Domains, variable: int, count: int, costs: np.ndarray) -> None:
    """Forbid the candidates, among `costs` (K, count), whose particle does not have their state left."""
    for particle in range(count):
        for state in range(partition.cardinalities[variable]):
            if not domains.left[particle, partition.places[variable] + state]:
                costs[state * count + particle] = np.inf


@inline
def inherit(domains: Domains, child: int, parent: int) -> float:
    """Copy a parent's domains to its child, and return the work."""
    for state in range(domains.left.shape[1]):
        domains.left[child, state] = domains.left[parent, state]
    for variable in range(domains.settled.shape[1]):
        domains.settled[child, variable] = domains.settled[parent, variable]
    return _COPY_WORK * domains.left.shape[1]


@loop
def propagate(
    partition: Partition,
    costs: np.ndarray,
    constraints: Groups,
    domains: Domains,
    variable: int,
    states: np.ndarray,
    particles: np.ndarray,
) -> float:
    """Give the variable its `states`. Each of the `particles`, a cost, becomes inf at a dead end.

    Returns the work.
    """
    work = 0.0
    for particle in range(len(particles)):
        settled = domains.settled[particle]
        if particles[particle] == np.inf or settled[variable] != _OPEN:
            continue
        settled[variable] = states[particle]
        domains.waiting[0] = variable
        waiting = 1
        while waiting and particles[particle] < np.inf:
            waiting -= 1
            told = domains.waiting[waiting]
            for table in constraints.members[constraints.starts[told] : constraints.starts[told + 1]]:
                work += _TABLE_WORK
                is_possible, other = _revise(partition, costs, table, domains.left[particle], settled)
                if not is_possible:
                    particles[particle] = np.inf
                    break
                if other >= 0:
                    domains.waiting[waiting] = other
                    waiting += 1
    return work


@inline
def _revise(
    partition: Partition, costs: np.ndarray, table: int, left: np.ndarray, settled: np.ndarray
) -> tuple[bool, int]:
    """Whether the table may still allow something; and the variable that it has settled, or -1."""
    scope = partition.variables[scope_of(partition, table)]
    entry = partition.places[table]
    stride = 1
    last = -1  # the one open variable
    last_stride = 0
    for axis in range(len(scope) - 1, -1, -1):
        variable = scope[axis]
        if settled[variable] != _OPEN:
            entry += stride * settled[variable]
        elif last < 0:
            last = variable
            last_stride = stride
        else:
            return True, -1
        stride *= partition.cardinalities[variable]
    if last < 0:
        return costs[entry] < np.inf, -1

    own = left[span_of(partition, last)]
    count = 0
    for state in range(len(own)):
        own[state] &= costs[entry + state * last_stride] < np.inf
        if own[state]:
            count += 1
            settled[last] = state
    if count == 1:
        return True, last
    settled[last] = _OPEN
    return count > 0, -1
