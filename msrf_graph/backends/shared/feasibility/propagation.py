"""Removes the states that a single constraint rules out, until none does.

A table keeps a state if an allowed entry has it, with states that are left (arc consistency). A total keeps a
state if, with it, an allowed value lies between the least and the most that the other summands can add.
"""

import numpy as np

from msrf_graph.backends.shared.feasibility.domains import (
    Domains,
    ceiling,
    dequeue,
    enqueue,
    remove,
    set_bounds,
)
from msrf_graph.backends.shared.feasibility.network import Network
from msrf_graph.kernels import inline, loop
from msrf_graph.model.cliques import Cliques

CONSISTENT, CONFLICT, PAUSED = range(3)


@loop
def propagate(cliques: Cliques, network: Network, domains: Domains, pause: int) -> int:
    """Returns CONSISTENT or CONFLICT; or PAUSED, to be called again, once the effort has reached `pause`."""
    now = domains.now[0]
    while now.effort < pause:
        if now.heard < now.removed:
            state = domains.trail[now.heard]
            now.heard += 1
            if domains.sizes[network.owners[state]] == 0:
                return CONFLICT
            _announce(cliques, network, domains, state)
        elif now.waiting:
            now.revised = dequeue(domains)
            if now.revised < len(network.hard):
                _revise_table(cliques, network, domains, now.revised)
            else:
                total = domains.totals[now.revised - len(network.hard)]
                if not _revise_total(cliques, network, domains, total):
                    return CONFLICT
        else:
            return CONSISTENT
    return PAUSED


@inline
def _announce(cliques: Cliques, network: Network, domains: Domains, removed: int) -> None:
    """Queue the constraints that the loss of a state may concern."""
    variable = network.owners[removed]
    incident = network.incident
    for clique in incident.cliques[incident.starts[variable] : incident.starts[variable + 1]]:
        if network.hard[clique]:
            enqueue(domains, np.int64(clique))
    domains.now[0].effort += 1 + incident.starts[variable + 1] - incident.starts[variable]
    # A summand changes if it had the state, or if it now has all that are left, and so any one of them.
    survivor = domains.states[cliques.offsets[variable]]
    starts, terms = network.terms_of
    for state in (removed, survivor):
        for term in terms[starts[state] : starts[state + 1]]:
            _narrow(network, domains, network.sums.terms[term].summand)


@inline
def _narrow(network: Network, domains: Domains, index: int) -> None:
    """Bring a summand's bounds up to date, and queue the totals that this concerns."""
    now = domains.now[0]
    summand = domains.summands[index]
    low = summand.high
    high = np.int64(0)
    adding = 0
    for at in range(summand.start, summand.stop):
        term = network.sums.terms[at]
        if domains.alive[term.state]:
            low = min(low, term.amount)
            high = max(high, term.amount)
            adding += 1
    if adding < domains.sizes[summand.variable]:
        low = np.int64(0)
    now.effort += summand.stop - summand.start
    if low == summand.low and high == summand.high:
        return
    old = domains.old_bounds[now.narrowed]
    old.summand = index
    old.low = summand.low
    old.high = summand.high
    now.narrowed += 1
    clique = domains.cliques[domains.totals[summand.total].clique]
    spare = clique.spare
    set_bounds(network, domains, summand, low, high)
    enqueue(domains, len(network.hard) + summand.total)
    if clique.spare < spare:  # the other totals have more to make up
        for total in range(clique.start, clique.stop):
            enqueue(domains, len(network.hard) + total)


@inline
def _allows(network: Network, total: np.record, floor: int, low: int, high: int) -> bool:
    """Whether an allowed value of the total lies between `low` and `high`, and not under `floor`."""
    return low <= high and ceiling(network, total, high) >= max(low, floor)


@inline
def _revise_total(cliques: Cliques, network: Network, domains: Domains, total: np.record) -> bool:
    """Returns whether the total can still have an allowed value."""
    now = domains.now[0]
    now.effort += 1
    floor = ceiling(network, total, total.high) - domains.cliques[total.clique].spare
    if not _allows(network, total, floor, total.low, total.high):
        return False
    if total.low == total.high:
        return True
    if _allows(network, total, floor, total.low + total.widest, total.high - total.widest):
        return True  # no one variable can put that value out of reach, so a long sum is seldom read
    now.effort += total.stop - total.start
    for index in range(total.start, total.stop):
        summand = domains.summands[index]
        if summand.low == summand.high:
            continue
        low = total.low - summand.low  # of the other summands
        high = total.high - summand.high
        if summand.low == 0 and not _allows(network, total, floor, low, high):
            _keep_terms(cliques, network, domains, summand)
        for at in range(summand.start, summand.stop):
            term = network.sums.terms[at]
            reachable = _allows(network, total, floor, low + term.amount, high + term.amount)
            if domains.alive[term.state] and not reachable:
                remove(cliques, network, domains, term.state)
    return True


@inline
def _keep_terms(cliques: Cliques, network: Network, domains: Domains, summand: np.record) -> None:
    """Remove the variable's states that add nothing to this summand."""
    for at in range(summand.start, summand.stop):
        domains.supported[network.sums.terms[at].state] = True
    _keep_supported(cliques, network, domains, summand.variable)


@inline
def _keep_supported(cliques: Cliques, network: Network, domains: Domains, variable: int) -> None:
    """Remove the variable's states that are not marked as supported, and clear the marks."""
    for state in range(cliques.offsets[variable], cliques.offsets[variable + 1]):
        if domains.alive[state] and not domains.supported[state]:
            remove(cliques, network, domains, state)
        domains.supported[state] = False
    domains.now[0].effort += cliques.cardinalities[variable]


@inline
def _revise_table(cliques: Cliques, network: Network, domains: Domains, clique: int) -> None:
    """Walk depth first over the entries whose states are all left, and mark those of the allowed ones."""
    scope = cliques.variables[cliques.starts[clique] : cliques.starts[clique + 1]]
    table = cliques.costs[cliques.tables[cliques.kinds[clique]] :]
    digits = domains.digits
    last = len(scope) - 1
    unmarked = domains.sizes[scope[last]]  # on the last axis
    axis = 0
    row = 0  # the entry, counting only the axes before `axis`
    read = 0
    digits[0] = -1
    while axis >= 0:
        variable = scope[axis]
        digits[axis] += 1
        read += 1
        if digits[axis] >= domains.sizes[variable]:
            axis -= 1
            row //= cliques.cardinalities[scope[axis]]
            continue
        state = domains.states[cliques.offsets[variable] + digits[axis]]
        entry = row * cliques.cardinalities[variable] + state - cliques.offsets[variable]
        if axis < last:
            row = entry
            axis += 1
            digits[axis] = -1
        elif table[entry] < np.inf:
            if not domains.supported[state]:
                unmarked -= 1
            for each in range(len(scope)):
                domains.supported[domains.states[cliques.offsets[scope[each]] + digits[each]]] = True
            if unmarked == 0:  # the rest of this row has nothing to add
                digits[axis] = domains.sizes[variable]
    domains.now[0].effort += read
    for variable in scope:
        _keep_supported(cliques, network, domains, np.int64(variable))
