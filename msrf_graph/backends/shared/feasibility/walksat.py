"""A random walk to an allowed configuration: WalkSAT (Selman, Kautz and Cohen, 1994), on any constraints.

It picks a violated constraint, and makes the change to one of its variables that breaks the fewest others, or
sometimes any change. It proves nothing, but solves large problems in which a depth-first search is lost.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.backends.shared.feasibility.domains import ceiling
from msrf_graph.backends.shared.feasibility.network import Network, constraint_network, record
from msrf_graph.backends.shared.feasibility.search import SLICE
from msrf_graph.kernels import checkpoint, inline, loop, uniform
from msrf_graph.model.cliques import Cliques, entry_of
from msrf_graph.model.field import Field

_NOW = record("violated", "effort", "drawn")  # `drawn` is the position in the random stream
_UNMENDED = 1 << 30  # added to the breaks of a change that leaves the picked constraint violated


class _Position(NamedTuple):
    states: np.ndarray  # (V,)
    values: np.ndarray  # for each constraint: its entry in `Cliques.costs`, or its total
    violated: np.ndarray  # a list of constraints
    places: np.ndarray  # where each constraint is in that list, or -1
    now: np.ndarray  # one record


class WalkSat:
    """A walk among the states that are `alive`, which starts from `states` (V,)."""

    def __init__(self, field: Field, alive: np.ndarray, states: np.ndarray) -> None:
        network = constraint_network(field)
        count = len(network.hard) + len(network.sums.totals)
        self._alive = alive
        self._position = _Position(
            states.copy(),
            np.zeros(count, np.int64),
            np.empty(count, np.int64),
            np.full(count, -1),
            np.zeros(1, _NOW),
        )
        self._arguments = field.cliques, network, self._position
        _start(*self._arguments)

    def run(self, effort: int, noise: float) -> np.ndarray | None:
        """Walk on, and return allowed states if it gets to any. `noise` is the chance of a random change."""
        now = self._position.now[0]
        end = now["effort"] + effort
        while now["violated"] and now["effort"] < end:
            checkpoint()
            _walk(*self._arguments, self._alive, noise, min(now["effort"] + SLICE, end))
        return None if now["violated"] else self._position.states


@loop
def _walk(
    cliques: Cliques, network: Network, position: _Position, alive: np.ndarray, noise: float, pause: int
) -> None:
    now = position.now[0]
    while now.violated and now.effort < pause:
        constraint = position.violated[int(_draw(position) * now.violated)]
        fewest = np.inf
        best = -1
        anyone = -1  # a change at random, by reservoir sampling
        seen = 0
        for index in range(_arity(cliques, network, constraint)):
            variable = _variable(cliques, network, constraint, index)
            current = cliques.offsets[variable] + position.states[variable]
            for state in range(cliques.offsets[variable], cliques.offsets[variable + 1]):
                now.effort += 1
                if state == current or not alive[state]:
                    continue
                before = position.values[constraint]
                _shift(network, position, current, state)
                concerns = position.values[constraint] != before
                tie_break = _draw(position)
                breaks = _breaks(cliques, network, position, current, state) + tie_break
                if _is_violated(cliques, network, position, constraint):
                    breaks += _UNMENDED
                _shift(network, position, state, current)
                if concerns:
                    seen += 1
                    if _draw(position) * seen < 1:
                        anyone = state
                    if breaks < fewest:
                        fewest = breaks
                        best = state
        if fewest >= 1 and _draw(position) < noise:  # a change that breaks nothing is always made
            best = anyone
        if best >= 0:
            _move(cliques, network, position, best)


@inline
def _draw(position: _Position) -> float:
    position.now[0].drawn += 1
    return uniform(position.now[0].drawn)


@inline
def _arity(cliques: Cliques, network: Network, constraint: int) -> int:
    if constraint < len(network.hard):
        return cliques.starts[constraint + 1] - cliques.starts[constraint]
    total = network.sums.totals[constraint - len(network.hard)]
    return total.stop - total.start


@inline
def _variable(cliques: Cliques, network: Network, constraint: int, index: int) -> int:
    if constraint < len(network.hard):
        return cliques.variables[cliques.starts[constraint] + index]
    total = network.sums.totals[constraint - len(network.hard)]
    return network.sums.summands[total.start + index].variable


@inline
def _terms(network: Network, state: int) -> range:
    """Its places in `network.terms_of`."""
    return range(network.terms_of.starts[state], network.terms_of.starts[state + 1])


@inline
def _constraint_of(network: Network, place: int) -> int:
    term = network.sums.terms[network.terms_of.members[place]]
    return len(network.hard) + network.sums.summands[term.summand].total


@inline
def _add_terms(network: Network, position: _Position, state: int, sign: int) -> None:
    for place in _terms(network, state):
        term = network.sums.terms[network.terms_of.members[place]]
        position.values[_constraint_of(network, place)] += sign * term.amount


@inline
def _is_violated(cliques: Cliques, network: Network, position: _Position, constraint: int) -> bool:
    value = position.values[constraint]
    if constraint < len(network.hard):
        return cliques.costs[value] == np.inf
    return ceiling(network, network.sums.totals[constraint - len(network.hard)], value) != value


@inline
def _shift(network: Network, position: _Position, old: int, new: int) -> None:
    """Change the constraints' `values` as a variable goes from one state to another."""
    variable = network.owners[old]
    incident = network.incident
    for at in range(incident.starts[variable], incident.starts[variable + 1]):
        position.values[incident.cliques[at]] += np.int64(incident.strides[at]) * (new - old)
    _add_terms(network, position, old, -1)
    _add_terms(network, position, new, 1)


@inline
def _degree(network: Network, old: int, new: int) -> int:
    """The number of constraints that a change concerns. `_concerned` gives each."""
    variable = network.owners[old]
    tables = network.incident.starts[variable + 1] - network.incident.starts[variable]
    return tables + len(_terms(network, old)) + len(_terms(network, new))


@inline
def _concerned(network: Network, old: int, new: int, index: int) -> int:
    for state in (old, new):
        terms = _terms(network, state)
        if index < len(terms):
            return _constraint_of(network, terms.start + index)
        index -= len(terms)
    first = network.incident.starts[network.owners[old]]
    return int(network.incident.cliques[first + index])


@inline
def _breaks(cliques: Cliques, network: Network, position: _Position, old: int, new: int) -> int:
    """After a `_shift`: the constraints that are violated, and not listed as such."""
    count = 0
    degree = _degree(network, old, new)
    for index in range(degree):
        constraint = _concerned(network, old, new, index)
        if position.places[constraint] < 0 and _is_violated(cliques, network, position, constraint):
            count += 1
    position.now[0].effort += degree
    return count


@inline
def _move(cliques: Cliques, network: Network, position: _Position, new: int) -> None:
    variable = network.owners[new]
    old = cliques.offsets[variable] + position.states[variable]
    position.states[variable] = new - cliques.offsets[variable]
    _shift(network, position, old, new)
    for index in range(_degree(network, old, new)):
        _list(cliques, network, position, _concerned(network, old, new, index))


@inline
def _list(cliques: Cliques, network: Network, position: _Position, constraint: int) -> None:
    """Put a constraint on the list of violated ones, or take it off, as it now is."""
    now = position.now[0]
    place = position.places[constraint]
    violated = _is_violated(cliques, network, position, constraint)
    if violated and place < 0:
        position.violated[now.violated] = constraint
        position.places[constraint] = now.violated
        now.violated += 1
    elif place >= 0 and not violated:
        now.violated -= 1
        last = position.violated[now.violated]
        position.violated[place] = last
        position.places[last] = place
        position.places[constraint] = -1


@loop
def _start(cliques: Cliques, network: Network, position: _Position) -> None:
    for clique in range(len(network.hard)):
        position.values[clique] = entry_of(cliques, clique, position.states)
    for variable in range(len(position.states)):
        _add_terms(network, position, cliques.offsets[variable] + position.states[variable], 1)
    for constraint in range(len(position.values)):
        _list(cliques, network, position, constraint)
