"""From max-product messages to one assignment.

Each variable's own best state can mix two tied optima into a poor or forbidden whole. So states are fixed
outwards from a root, each given those before it: one variable at a time across tables, and one clique at a
time across families. On a tree that is exact.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.backends.loopy_bp.messages import Messages
from msrf_graph.backends.shared.arrays import Incidence, cheapest, first_least, incidence
from msrf_graph.backends.shared.lanes.blocks import ARITY, MESSAGES, WIDTH
from msrf_graph.kernels import inline, loop
from msrf_graph.model.cliques import Cliques
from msrf_graph.model.family import Family
from msrf_graph.model.grouping import group

_OPEN = -1  # in place of a state


class _Tables(NamedTuple):
    """The C cliques with tables, and one row's messages and beliefs."""

    cliques: Cliques
    incident: Incidence
    places: np.ndarray  # (C,) where each clique's first message starts
    widths: np.ndarray  # (C,) the distance between its states there
    messages: np.ndarray
    scale: float  # turns messages into costs
    beliefs: np.ndarray  # flat


class _Walk(NamedTuple):
    """A breadth-first walk, which fixes the variables as it reaches them."""

    states: np.ndarray  # (V,) `_OPEN` until a variable is fixed
    seen: np.ndarray  # (V,) whether a variable has been queued
    queue: np.ndarray  # (V,)
    costs: np.ndarray  # (K,) of the variable in hand
    message: np.ndarray  # (K,)
    digits: np.ndarray  # (arity,) a configuration of the clique in hand


def decode(messages: Messages, row: int, beliefs: np.ndarray, tie: float | None) -> np.ndarray:
    """States (V,), given the row's flat beliefs, less their minima.

    Beliefs within `tie` are tied. None says that they have not settled, and that ties mean nothing.
    """
    field = messages.field
    count = len(field.cardinalities)
    most_states = field.cardinalities.max(initial=1)
    largest_arity = messages.layout.tables.lanes.blocks[:, ARITY].max(initial=1)
    tables = _tables(messages, row, beliefs)
    walk = _Walk(
        states=np.full(count, _OPEN, np.int32),
        seen=np.zeros(count, bool),
        queue=np.empty(count, np.int64),
        costs=np.empty(most_states),
        message=np.empty(most_states),
        digits=np.empty(largest_arity, np.int64),
    )
    if field.structured and tie is not None:
        _walk_families(messages, row, tables, walk, tie)
    _walk_tables(tables, walk, np.arange(count))
    return field.derive(walk.states)


def _tables(messages: Messages, row: int, beliefs: np.ndarray) -> _Tables:
    field = messages.field
    packed = messages.layout.tables
    width = packed.lanes.blocks[:, WIDTH]
    places = np.empty(len(packed.cliques), np.int64)
    widths = np.empty(len(packed.cliques), np.int64)
    shifts = packed.lanes.blocks[:, MESSAGES] - packed.firsts()
    places[packed.cliques] = shifts.repeat(width) + np.arange(len(places))
    widths[packed.cliques] = width.repeat(width)
    sent = messages.sent[row].astype(float, copy=False)
    return _Tables(field.cliques, incidence(field), places, widths, sent, messages.layout.scale, beliefs)


def _walk_families(messages: Messages, row: int, tables: _Tables, walk: _Walk, tie: float) -> None:
    """Fix the families' variables, and all that tables join to the tied ones."""
    field = messages.field
    parts = messages.layout.family_parts
    members = np.concatenate([part.family.variables.ravel() for part in parts]).astype(np.int32)
    best = cheapest(field.offsets, tables.beliefs)
    is_tied = np.add.reduceat(tables.beliefs <= tie, field.offsets[:-1], dtype=np.int64)[members] > 1
    sure = members[~is_tied]  # every optimum has their best states
    walk.states[sure] = best[sure]
    walk.seen[sure] = True

    incoming = [part.incoming(messages.beliefs, messages.sent, np.array([row])) for part in parts]
    firsts = np.cumsum([0, *(part.family.variables.size for part in parts)])  # of each part, in `members`
    starts, edges = group(members, len(best))  # each variable's places in `members`
    rng = np.random.default_rng(0)

    def fix_clique(edge: int) -> np.ndarray:
        """Fix the open variables of the clique at this place in `members`, and return them."""
        index = int(np.searchsorted(firsts, edge, side="right")) - 1
        family = parts[index].family
        clique = (edge - firsts[index]) // family.variables.shape[1]
        scope = family.variables[clique]
        is_open = walk.states[scope] == _OPEN
        if is_open.any():
            costs = incoming[index][clique] + tie * rng.random(incoming[index].shape[1:])  # breaks the ties
            chosen = _complete(family[clique : clique + 1], costs, walk.states[scope], best[scope])
            walk.states[scope[is_open]] = chosen[is_open]
        return scope[is_open]

    # From each tied variable the walk crosses tables, then the families' cliques that it has met, and so on.
    for root in members[is_tied].tolist():
        waiting = [] if walk.seen[root] else [np.array([root])]
        while waiting:
            reached = walk.queue[: _walk_tables(tables, walk, waiting.pop())]
            in_families = reached[starts[reached] < starts[reached + 1]]
            for variable in in_families.tolist():
                for edge in edges[starts[variable] : starts[variable + 1]].tolist():
                    fixed = fix_clique(edge)
                    if len(fixed):
                        waiting.append(fixed.astype(np.int64))


def _complete(clique: Family, costs: np.ndarray, states: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    """One clique's best states (arity,) that agree with `states`. Its `costs` (arity, K) have no ties."""
    is_excluded = (states[:, None] != _OPEN) & (states[:, None] != np.arange(costs.shape[1]))
    costs = np.where(is_excluded, np.inf, costs)
    beliefs = costs + np.where(costs < np.inf, clique.messages(costs[None], True)[0], 0)
    return beliefs.argmin(axis=1) if beliefs.min() < np.inf else fallback


@loop
def _walk_tables(tables: _Tables, walk: _Walk, roots: np.ndarray) -> int:
    """Breadth first from each root that is not yet seen. Returns how many variables it left in the queue."""
    cliques = tables.cliques
    incident = tables.incident
    head = 0
    tail = 0
    for root in roots:
        tail = _enqueue(walk, root, tail)
        while head < tail:
            variable = walk.queue[head]
            head += 1
            count = cliques.cardinalities[variable]
            for x in range(count):
                walk.costs[x] = tables.beliefs[cliques.offsets[variable] + x]
            is_open = walk.states[variable] == _OPEN
            for clique in incident.cliques[incident.starts[variable] : incident.starts[variable + 1]]:
                scope = cliques.variables[cliques.starts[clique] : cliques.starts[clique + 1]]
                is_informed = False  # whether any of its variables is fixed
                for other in scope:
                    is_informed |= walk.states[other] != _OPEN
                    tail = _enqueue(walk, other, tail)
                if is_open and is_informed:
                    _replace_message(tables, walk, clique, scope, variable)
            if is_open:
                walk.states[variable] = first_least(walk.costs, count, np.int64(0))
    return tail


@inline
def _enqueue(walk: _Walk, variable: int, tail: int) -> int:
    if walk.seen[variable]:
        return tail
    walk.seen[variable] = True
    walk.queue[tail] = variable
    return tail + 1


@inline
def _replace_message(tables: _Tables, walk: _Walk, clique: int, scope: np.ndarray, variable: int) -> None:
    """In the variable's `walk.costs`, swap the clique's message for one that knows the fixed variables."""
    cliques = tables.cliques
    count = cliques.cardinalities[variable]
    table = cliques.costs[cliques.tables[cliques.kinds[clique]] :]
    sent = tables.messages[tables.places[clique] :]
    width = tables.widths[clique]
    for x in range(count):
        walk.message[x] = np.inf
    for axis, other in enumerate(scope):
        walk.digits[axis] = max(walk.states[other], 0)

    # The minimum over all configurations of the open variables. `sent` has a row for each state of each axis.
    own_row = 0
    while True:
        entry = 0
        row = 0
        own_state = 0
        cost = 0.0
        for axis, other in enumerate(scope):
            state = walk.digits[axis]
            entry = entry * cliques.cardinalities[other] + state
            if other == variable:
                own_state = state
                own_row = row
            elif walk.states[other] == _OPEN:
                belief = tables.beliefs[cliques.offsets[other] + state]
                cost += belief - tables.scale * sent[(row + state) * width] if belief < np.inf else belief
            row += cliques.cardinalities[other]
        cost += cliques.weights[clique] * table[entry]
        walk.message[own_state] = min(walk.message[own_state], cost)
        if not _advance(cliques, walk, scope):
            break

    for x in range(count):
        if walk.costs[x] < np.inf:
            walk.costs[x] += walk.message[x] - tables.scale * sent[(own_row + x) * width]


@inline
def _advance(cliques: Cliques, walk: _Walk, scope: np.ndarray) -> bool:
    """Step `walk.digits` to the next configuration of the open variables. Returns whether there is one."""
    for axis in range(len(scope) - 1, -1, -1):
        if walk.states[scope[axis]] == _OPEN:
            walk.digits[axis] += 1
            if walk.digits[axis] < cliques.cardinalities[scope[axis]]:
                return True
            walk.digits[axis] = 0
    return False
