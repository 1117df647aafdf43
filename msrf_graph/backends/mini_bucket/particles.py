"""A particle filter through the buckets, from the last to the first.

A particle is a configuration of the variables so far. Its *cost* is that of the tables which it settles, plus
the messages from the buckets still ahead, so it bounds all that can follow. Each step tries every state of
the next variable on every particle, and keeps a `selection` of those *candidates*. So a dead end only makes
room for another particle.
"""

import numpy as np

from msrf_graph.backends.mini_bucket import lookahead, selection
from msrf_graph.backends.mini_bucket.partition import Partition, message_of, scope_of, span_of
from msrf_graph.backends.mini_bucket.route import Route
from msrf_graph.backends.mini_bucket.selection import Rule, Scratch, Swarm
from msrf_graph.kernels import inline, loop

# The work, in nanoseconds.
_STEP_WORK = 400  # the overhead of one step
_AXIS_WORK = 0.2  # for each particle, and each variable of an operand
_LOOK_UP_WORK = 1.0  # of one entry of a table
_MOVE_WORK = 1.0  # of one variable's state, to another particle


@loop
def advance(
    partition: Partition,
    tables: np.ndarray,
    route: Route,
    swarm: Swarm,
    domains: lookahead.Domains,
    rule: Rule,
    stop: int,
    work: float,
    scratch: Scratch,
) -> None:
    """Take the steps up to `stop`, or until the tally has so much `work`, or no particle is left."""
    tally = swarm.tally[0]
    while tally.steps < stop and tally.count and tally.work < work:
        variable = route.variables[tally.steps]
        states = partition.cardinalities[variable]
        looks_ahead = len(domains.left) > 0 and tally.steps < route.head

        # Extend every particle by every state.
        _cost_candidates(partition, tables, swarm, variable, scratch)
        if looks_ahead:
            lookahead.exclude(partition, domains, variable, tally.count, scratch.costs)

        # Resample, down to the rule's width.
        worst = selection.weigh(swarm, rule, states, scratch)
        chosen = selection.choose(swarm, rule, states, scratch)
        selection.score(swarm, rule, chosen, worst, scratch)

        # Those that stay are the new particles.
        _drop_unread(route, swarm)
        movers = _place(swarm, rule, variable, states, chosen, scratch)
        if looks_ahead:
            for child in range(movers):
                tally.work += lookahead.inherit(domains, scratch.entries[child], scratch.parents[child])
            costs = swarm.costs[: tally.count]
            own = swarm.states[variable]
            tally.work += lookahead.propagate(
                partition, tables, route.constraints, domains, variable, own, costs
            )
        swarm.carried[tally.carried] = variable
        tally.carried += 1
        tally.steps += 1
        tally.work += _STEP_WORK


@inline
def _cost_candidates(
    partition: Partition, tables: np.ndarray, swarm: Swarm, variable: int, scratch: Scratch
) -> None:
    """The candidates' costs: the bucket's operands take the place of its messages. Its shifts cancel."""
    count = swarm.tally[0].count
    states = partition.cardinalities[variable]
    first = partition.buckets[variable]
    last = partition.buckets[variable + 1]
    costs = scratch.costs
    for i in range(count):
        costs[i] = swarm.costs[i]
    for mini in range(first, last):
        _locate(partition, swarm, message_of(partition, mini), variable, scratch.entries)
        message = tables[span_of(partition, message_of(partition, mini))]
        for i in range(count):
            costs[i] -= message[scratch.entries[i]]
    for state in range(1, states):
        row = costs[state * count :]
        for i in range(count):
            row[i] = costs[i]
    for operand in partition.operands[partition.operand_starts[first] : partition.operand_starts[last]]:
        stride = _locate(partition, swarm, operand, variable, scratch.entries)
        for state in range(states):
            row = costs[state * count :]
            table = tables[partition.places[operand] + state * stride :]
            for i in range(count):
                row[i] += table[scratch.entries[i]]
        swarm.tally[0].work += _LOOK_UP_WORK * states * count


@loop
def _locate(partition: Partition, swarm: Swarm, table: int, variable: int, entries: np.ndarray) -> int:
    """Each particle's entry of a table, with the new `variable` at state 0. Returns that one's stride."""
    count = swarm.tally[0].count
    scope = partition.variables[scope_of(partition, table)]
    entries[:count] = 0
    stride = 1
    own_stride = 0
    for axis in range(len(scope) - 1, -1, -1):
        if scope[axis] == variable:
            own_stride = stride
        else:
            states = swarm.states[scope[axis]]
            for i in range(count):
                entries[i] += np.int32(stride) * states[i]
        stride *= partition.cardinalities[scope[axis]]
    swarm.tally[0].work += (_AXIS_WORK * len(scope) + _LOOK_UP_WORK) * count
    return own_stride


@inline
def _drop_unread(route: Route, swarm: Swarm) -> None:
    """Stop carrying the variables whose states no later step reads."""
    tally = swarm.tally[0]
    kept = 0
    for variable in swarm.carried[: tally.carried]:
        if route.last_read[variable] > tally.steps:
            swarm.carried[kept] = variable
            kept += 1
    tally.work += _MOVE_WORK * tally.carried
    tally.carried = kept


@inline
def _place(swarm: Swarm, rule: Rule, variable: int, states: int, chosen: int, scratch: Scratch) -> int:
    """A parent's first child takes its place. The others move to empty places, with a copy of its states.

    Returns how many have moved. Their places are then in `scratch.entries`, beside their `parents`.
    """
    tally = swarm.tally[0]
    before = tally.count
    own = swarm.states[variable]
    history = swarm.history[tally.steps]
    swarm.costs[: max(before, rule.width)] = np.inf
    own[: max(before, rule.width)] = 0
    movers = 0
    count = 0
    for child in range(chosen):
        parent = scratch.parents[child]
        state = scratch.states[child]
        if parent < rule.width and swarm.costs[parent] == np.inf:
            swarm.costs[parent] = scratch.costs[state * before + parent]
            swarm.scores[parent] = scratch.scores[child]
            own[parent] = state
            history[parent] = parent * states + state
            count = parent + 1
        else:
            scratch.parents[movers] = parent
            scratch.states[movers] = state
            scratch.scores[movers] = scratch.scores[child]
            movers += 1
    place = 0
    for child in range(movers):
        while swarm.costs[place] < np.inf:
            place += 1
        parent = scratch.parents[child]
        state = scratch.states[child]
        swarm.costs[place] = scratch.costs[state * before + parent]
        swarm.scores[place] = scratch.scores[child]
        own[place] = state
        history[place] = parent * states + state
        scratch.entries[child] = place
        count = max(count, place + 1)
    for other in swarm.carried[: tally.carried]:
        row = swarm.states[other]
        for child in range(movers):
            row[scratch.entries[child]] = row[np.uint64(scratch.parents[child])]
    tally.work += _MOVE_WORK * movers * tally.carried
    tally.count = count
    return movers


@loop
def trace(partition: Partition, route: Route, swarm: Swarm, places: np.ndarray, states: np.ndarray) -> None:
    """Write the `states` (n, m) of the particles that end in these `places` (m,), which it uses up."""
    for step in range(len(route.variables) - 1, -1, -1):
        variable = route.variables[step]
        count = np.uint32(partition.cardinalities[variable])
        for i in range(len(places)):
            choice = np.uint32(swarm.history[step, places[i]])
            places[i] = choice // count
            states[variable, i] = choice % count
