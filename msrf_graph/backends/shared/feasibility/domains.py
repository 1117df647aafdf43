"""The states that each variable has left, and what follows from them, with a trail to take changes back."""

from typing import NamedTuple

import numpy as np

from msrf_graph.backends.shared.feasibility.network import Network, record
from msrf_graph.kernels import inline
from msrf_graph.model.cliques import Cliques

_NOW = record(
    "removed",  # the length of `trail`
    "heard",  # how much of it the constraints have been told of
    "narrowed",  # the length of `old_bounds`
    "first_waiting",  # `queue` is a ring
    "waiting",  # how many constraints are in it
    "revised",  # the constraint that was revised last
    "effort",  # steps so far, each of some ten nanoseconds
)
_OLD_BOUNDS = record("summand", "low", "high")


class Domains(NamedTuple):
    """Variable v has states[offsets[v]:offsets[v] + sizes[v]] left, and its removed ones lie behind those."""

    sizes: np.ndarray  # (V,)
    states: np.ndarray  # numbered as in `Field.unary`
    places: np.ndarray  # where each state is in `states`
    alive: np.ndarray  # whether each state is left
    trail: np.ndarray  # the removed states, in order
    summands: np.ndarray  # these three are the network's, with bounds that follow the domains
    totals: np.ndarray
    cliques: np.ndarray
    old_bounds: np.ndarray  # those that summands had before, in order
    queue: np.ndarray  # the constraints that wait to be revised
    queued: np.ndarray  # whether each constraint does
    supported: np.ndarray  # scratch for a table: for each state, whether an allowed entry has it
    digits: np.ndarray  # scratch for a table: an index into each axis's domain
    now: np.ndarray  # one `_NOW` record, which a kernel can change in place


def full_domains(cliques: Cliques, network: Network) -> Domains:
    """The domains with every state left, and every constraint waiting."""
    count = len(network.owners)
    sums = network.sums
    queued = np.concatenate([network.hard, np.ones(len(sums.totals), bool)])
    waiting = np.flatnonzero(queued)
    now = np.zeros(1, _NOW)
    now["waiting"] = len(waiting)
    return Domains(
        sizes=cliques.cardinalities.copy(),
        states=np.arange(count, dtype=np.int32),
        places=np.arange(count, dtype=np.int32),
        alive=np.ones(count, bool),
        trail=np.empty(count, np.int32),
        summands=_copy(sums.summands),
        totals=_copy(sums.totals),
        cliques=_copy(sums.cliques),
        old_bounds=np.empty(len(sums.terms) + len(sums.summands), _OLD_BOUNDS),
        queue=waiting,
        queued=queued,
        supported=np.zeros(count, bool),
        digits=np.empty(np.diff(cliques.starts).max(initial=0), np.int64),
        now=now,
    )


def _copy(records: np.ndarray) -> np.ndarray:
    return records.view(np.int64).copy().view(records.dtype)  # numpy would copy them a field at a time


@inline
def remove(cliques: Cliques, network: Network, domains: Domains, state: int) -> None:
    """Take a live state from its variable, by swapping it with the last."""
    variable = network.owners[state]
    domains.sizes[variable] -= 1
    end = cliques.offsets[variable] + domains.sizes[variable]
    last = domains.states[end]
    domains.states[domains.places[state]] = last
    domains.places[last] = domains.places[state]
    domains.states[end] = state
    domains.places[state] = end
    domains.alive[state] = False
    now = domains.now[0]
    domains.trail[now.removed] = state
    now.removed += 1


@inline
def enqueue(domains: Domains, constraint: int) -> None:
    if not domains.queued[constraint]:
        now = domains.now[0]
        end = now.first_waiting + now.waiting
        if end >= len(domains.queue):
            end -= len(domains.queue)
        domains.queue[end] = constraint
        domains.queued[constraint] = True
        now.waiting += 1


@inline
def dequeue(domains: Domains) -> int:
    now = domains.now[0]
    constraint = domains.queue[now.first_waiting]
    domains.queued[constraint] = False
    now.waiting -= 1
    now.first_waiting += 1
    if now.first_waiting == len(domains.queue):
        now.first_waiting = 0
    return constraint


@inline
def ceiling(network: Network, total: np.record, limit: int) -> int:
    """The largest value up to `limit` that the total is allowed to have, or -1."""
    if total.first_ceiling + limit <= total.last_ceiling:
        return network.sums.ceilings[total.first_ceiling + limit]
    last = network.sums.ceilings[total.last_ceiling]
    if last == total.last_ceiling - total.first_ceiling:  # allowed, and so is all that lies past it
        return limit
    return last


@inline
def set_bounds(network: Network, domains: Domains, summand: np.record, low: int, high: int) -> None:
    """Give a summand other bounds, and keep its total and its clique in step."""
    total = domains.totals[summand.total]
    before = ceiling(network, total, total.high)
    total.low += low - summand.low
    total.high += high - summand.high
    summand.low = low
    summand.high = high
    domains.cliques[total.clique].spare += ceiling(network, total, total.high) - before


@inline
def undo(network: Network, domains: Domains, removed: int, narrowed: int) -> None:
    """Go back to when the two trails had these lengths, and no constraint was waiting."""
    now = domains.now[0]
    while now.waiting:
        dequeue(domains)
    for state in domains.trail[removed : now.removed]:
        domains.sizes[network.owners[state]] += 1
        domains.alive[state] = True
    now.removed = removed
    now.heard = removed
    while now.narrowed > narrowed:
        now.narrowed -= 1
        old = domains.old_bounds[now.narrowed]
        set_bounds(network, domains, domains.summands[old.summand], old.low, old.high)
