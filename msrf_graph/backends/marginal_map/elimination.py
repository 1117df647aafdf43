"""Bucket elimination in a *constrained* order: every summed variable goes before any that is maximised.

    m(s) = -ln sum_x exp(-c(x, s))    in the first buckets
    m(s) = min_x c(x, s)              in the last

The passes are the junction tree's. After the first buckets, the messages that still wait for a bucket are the
tables of an ordinary field on the variables that are left.
"""

from typing import NamedTuple

import attrs
import numpy as np

from msrf_graph.backends.junction_tree.buckets import measure
from msrf_graph.backends.junction_tree.draft import Estimate, Schedule, plain_tree, scheduled
from msrf_graph.backends.junction_tree.messages import Messages
from msrf_graph.backends.junction_tree.order import NO_ORDER, Order, concatenated, selected
from msrf_graph.backends.junction_tree.stages import Stage
from msrf_graph.backends.junction_tree.waves import Task, Wave, waves_of
from msrf_graph.model.assembly import Assembly, Parts, starts_of
from msrf_graph.model.cliques import Cliques
from msrf_graph.model.conditionals import scopes_of
from msrf_graph.model.field import Field
from msrf_graph.model.pruning import Pruned, part_of


class Found(NamedTuple):
    """States (V,) of which those of the query count, and -ln of the sum over the others."""

    states: np.ndarray
    energy: float


def eliminated(field: Field, schedule: Schedule) -> Found:
    """The marginal MAP. The summed variables get likely states, given the others."""
    summing, maximising = schedule.stages
    messages = Messages(field, schedule, minimise=False, entries=False)
    for wave in summing.waves:
        messages.collect_buckets(wave)
    messages.minimise = True
    for wave in maximising.waves:
        messages.collect_buckets(wave)
    states = messages.state.fixed[None].copy()
    messages.backtrack_buckets(Stage(0, maximising.last, ()), states, None)
    return Found(states[0], messages.cost)


def cost_of(cliques: Cliques, order: Order) -> Estimate:
    """What a collect pass in this order takes."""
    width, entries, _ = measure(order, cliques.cardinalities)
    return Estimate(width, order.work, 8 * entries, order.complete)


def schedule_of(
    cliques: Cliques, summing: Order, maximising: Order = NO_ORDER, held: tuple[int, ...] = ()
) -> Schedule:
    """It has a stage for each order. `held` variables are in separators, and in neither order."""
    order = concatenated(summing, maximising)
    tree = plain_tree(order, cliques, held)
    middle = len(summing.variables)
    last = len(order.variables)
    waves = waves_of(cliques.cardinalities, tree, 0, last, order.work)
    stages = _stage(waves, 0, middle), _stage(waves, middle, last)
    return scheduled(cost_of(cliques, order), cliques, tree, stages)


def _stage(waves: tuple[Wave, ...], first: int, last: int) -> Stage:
    """The part of the waves that lies in buckets first..last-1."""
    own = []
    for wave in waves:
        tasks = []
        for task in wave:
            start, stop = task.buckets.searchsorted((first, last)).tolist()
            if start < stop:
                tasks.append(Task(task.buckets[start:stop], task.parts, task.sums))
        if tasks:
            own.append(tuple(tasks))
    return Stage(first, last, tuple(own))


def _left_over(cliques: Cliques, summing: Order) -> np.ndarray:
    """The buckets whose messages are on variables that all outlast the order."""
    in_order = np.zeros(len(cliques.cardinalities), bool)
    in_order[summing.variables] = True
    so_far = starts_of(in_order[summing.separators])  # a running count, along all separators
    has_parent = np.diff(so_far[summing.starts]) > 0
    has_separator = np.diff(summing.starts) > 0
    return np.flatnonzero(has_separator & ~has_parent)


def entries_after(cliques: Cliques, summing: Order) -> float:
    """The number of entries in the messages that are left over."""
    _, entries, _ = measure(selected(summing, _left_over(cliques, summing)), cliques.cardinalities)
    return entries


def scopes_after(cliques: Cliques, summing: Order) -> Cliques:
    """The cliques, and one with no table for each message that is left over. They serve only to plan."""
    left = selected(summing, _left_over(cliques, summing))
    count = len(left.variables)
    scopes = cliques._replace(
        starts=np.concatenate([cliques.starts[:-1], cliques.starts[-1] + left.starts]),
        variables=np.concatenate([cliques.variables, left.separators]),
        kinds=np.concatenate([cliques.kinds, np.zeros(count, np.int32)]),
        weights=np.concatenate([cliques.weights, np.ones(count)]),
    )
    for array in scopes:
        array.setflags(write=False)  # as a field's are, so that kernels compile once
    return scopes


def pinned(field: Field, variables: np.ndarray, states: np.ndarray) -> Field:
    """The field, given that the `variables` (V,) are at their `states`."""
    unary = np.where(variables.repeat(field.cardinalities), np.inf, field.unary)
    numbers = np.flatnonzero(variables)
    entries = field.offsets[numbers] + states[numbers]
    unary[entries] = field.unary[entries]
    return field.with_unary(unary)


def summed_out(field: Field, summing: Order) -> Pruned:
    """The field on the other variables whose energy is -ln of the sum over those of the order.

    A derived variable becomes an ordinary one, which the table of its definition constrains.
    """
    kept = np.ones(len(field.cardinalities), bool)
    kept[summing.variables] = False
    held = np.flatnonzero(kept & (field.allowed() > 1))
    schedule = schedule_of(field.cliques, summing, held=tuple(held.tolist()))
    messages = Messages(field, schedule, minimise=False, entries=False)
    for wave in schedule.stages[0].waves:
        messages.collect_buckets(wave)
    floors = messages.state.floors

    # The cliques that have no summed variable stay as they are, and each left-over message becomes a table.
    scopes = scopes_of(field)
    untouched = np.logical_and.reduceat(kept[scopes.variables], scopes.starts[:-1])
    part = part_of(attrs.evolve(field, derivations=()), kept, untouched, field.constant + float(floors.sum()))
    rest = part.field
    assembly = Assembly(
        rest.cardinalities, Parts(rest.cliques, rest.kinds, rest.structured, ()), expanding=True
    )
    number = np.cumsum(kept) - 1
    tree = schedule.tree
    for bucket in _left_over(field.cliques, summing):
        table = messages.state.messages[tree.messages[bucket] : tree.messages[bucket + 1]]
        scope = tree.separators[tree.starts[bucket] : tree.starts[bucket + 1]]
        assembly.add_tables(table - floors[bucket], number[scope][None])
    return part._replace(field=Field(rest.nodes, rest.unary, rest.constant, *assembly.finish([])))
