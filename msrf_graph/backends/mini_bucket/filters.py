"""Runs independent particle filters side by side, in slices of work."""

from functools import partial
from typing import NamedTuple

import numpy as np

from msrf_graph import batches
from msrf_graph.backends.mini_bucket import particles
from msrf_graph.backends.mini_bucket.elimination import SLICE, Elimination, Steps
from msrf_graph.backends.mini_bucket.lookahead import Domains, first_domains
from msrf_graph.backends.mini_bucket.partition import Partition
from msrf_graph.backends.mini_bucket.route import Route
from msrf_graph.backends.mini_bucket.selection import TALLY, Rule, Scratch, Swarm
from msrf_graph.kernels import in_parallel

_FROZEN = 1e300  # a coldness at which only the best candidate has any weight
_MOST_SENT = 1 << 22  # table entries; more take longer to send to a worker than to sample
_CALL_WORK = 1e5  # the Python around one filter
_TRACE_WORK = 12  # for each variable of each particle that is handed back, to trace and to count it


class Outcome(NamedTuple):
    """What one filter found."""

    estimate: float  # of -ln Z; inf if every particle met a dead end
    covered: float  # what the particles prove: at least -ln Z, or the least energy
    missed: float  # at most the cost of all that they do not cover, below the rule's ceiling
    states: np.ndarray  # (n, m) some of the particles
    shares: np.ndarray  # (m,) their weights, which add up to 1


class _Filter(NamedTuple):
    swarm: Swarm
    domains: Domains
    rule: Rule
    tail_width: int
    head: Outcome | None = None  # without its particles, once it has passed the head of the route


def filtered(
    elimination: Elimination, route: Route, rules: list[Rule], tail_width: int, outcomes: list[Outcome]
) -> Steps:
    """Run a filter for each rule, and add to `outcomes`.

    Past the route's head all is exact, so only `tail_width` particles go on.
    """
    tables = elimination.costs.tables
    each = batches.together if len(tables) <= _MOST_SENT else in_parallel
    running = []
    for rule in rules:
        width = rule.width if len(route.constraints.members) else 0
        domains = first_domains(elimination.partition.cardinalities, width)
        running.append(_Filter(_new_swarm(elimination, rule.width), domains, rule, tail_width))
    while running:
        go_on = partial(_go_on, elimination.partition, tables, route, 2 * SLICE / len(running))
        results = each(go_on, running)
        running = [result for result, _ in results if isinstance(result, _Filter)]
        outcomes += [result for result, _ in results if isinstance(result, Outcome)]
        yield sum(work for _, work in results)


def _new_swarm(elimination: Elimination, width: int) -> Swarm:
    """One particle, of no variables, which costs what the messages come to."""
    count = len(elimination.partition.cardinalities)
    costs = np.full(width, elimination.cost)
    tally = np.zeros(1, TALLY)
    tally["count"] = 1
    tally["least_dropped"] = np.inf
    states = np.empty((count, width), np.int32)
    return Swarm(
        costs=costs,
        scores=costs.copy(),
        states=states,
        carried=np.empty(count, np.int64),
        history=np.empty_like(states),
        tally=tally,
    )


def _go_on(
    partition: Partition, tables: np.ndarray, route: Route, work: float, given: _Filter
) -> tuple[_Filter | Outcome, float]:
    """The filter after about so much more work, or its outcome if it has ended; and the work done."""
    swarm = Swarm(*(np.require(array, requirements="W") for array in given.swarm))  # it may be read-only
    domains = Domains(*(np.require(array, requirements="W") for array in given.domains))
    rule = given.rule
    tail_width = given.tail_width
    head = given.head
    tally = swarm.tally[0]
    tally["work"] = _CALL_WORK
    candidates = rule.width * partition.cardinalities.max(initial=0)
    scratch = Scratch(
        entries=np.empty(rule.width, np.uint32),
        costs=np.empty(candidates),
        chances=np.empty(candidates),
        terms=np.empty(candidates),
        parents=np.empty(rule.width + 1, np.int32),
        states=np.empty(rule.width + 1, np.int32),
        scores=np.empty(rule.width),
    )
    work += _CALL_WORK
    if head is None:
        particles.advance(partition, tables, route, swarm, domains, rule, route.head, work, scratch)
        if tally["steps"] == route.head or not tally["count"]:
            head = _at_head(swarm, rule)
    if head is not None:
        tail = rule._replace(width=tail_width, coldness=_FROZEN if rule.minimise else 1.0, ceiling=np.inf)
        particles.advance(partition, tables, route, swarm, domains, tail, len(route.variables), work, scratch)
        if head.covered == np.inf or not tally["count"]:
            return head, tally["work"]
        if tally["steps"] == len(route.variables):
            outcome = _with_particles(partition, route, swarm, tail_width, head)
            return outcome, tally["work"] + _TRACE_WORK * outcome.states.size
    return _Filter(swarm, domains, rule, tail_width, head), tally["work"]


def _at_head(swarm: Swarm, rule: Rule) -> Outcome:
    """The outcome at the end of the head, where a particle's cost stands exactly for all that can follow."""
    tally = swarm.tally[0]
    alive = np.flatnonzero(swarm.costs[: tally["count"]] < np.inf)
    missed = float(tally["least_dropped"])
    nothing = np.empty((len(swarm.states), 0), np.int32), np.empty(0)
    if rule.minimise:
        least = float(swarm.costs[alive].min(initial=np.inf))
        return Outcome(least, least, missed, *nothing)
    missed -= np.log(max(tally["dropped"], 1))  # at worst, each of them weighed as much as the heaviest
    return Outcome(soft_minimum(swarm.scores[alive]), soft_minimum(swarm.costs[alive]), missed, *nothing)


def _with_particles(
    partition: Partition, route: Route, swarm: Swarm, tail_width: int, head: Outcome
) -> Outcome:
    """The head's outcome, with the particles that have reached the end."""
    places = np.flatnonzero(swarm.costs[: swarm.tally[0]["count"]] < np.inf)
    if tail_width == 1:  # there may have been no tail to thin them out
        places = places[[swarm.costs[places].argmin()]]
    shares = np.exp(swarm.scores[places].min() - swarm.scores[places])
    states = np.empty((len(route.variables), len(places)), np.int32)
    particles.trace(partition, route, swarm, places, states)
    return head._replace(states=states, shares=shares / shares.sum())


def soft_minimum(costs: np.ndarray) -> float:
    """-ln sum exp(-costs)."""
    least = float(costs.min(initial=np.inf))
    if least == np.inf:
        return least
    return least - float(np.log(np.exp(least - costs).sum()))
