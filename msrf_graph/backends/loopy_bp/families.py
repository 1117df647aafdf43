"""The messages of families that send their own. They are (n, arity, K) in float64, after those of the tables.

Rows of evidence are stacked: for r of them the family is repeated r times, and is called once.
"""

import numpy as np

from msrf_graph.backends.loopy_bp.damping import damp, step_of
from msrf_graph.backends.shared.lanes.columns import Columns
from msrf_graph.errors import ModelError
from msrf_graph.kernels import inline, kernel, loop
from msrf_graph.model.family import Family
from msrf_graph.model.field import Field

_LACKING = np.iinfo(np.uint32).max  # the place of a state that a variable does not have
_CHUNK = 512  # entries that go through all steps together, in the cache


class FamilyPart:
    """Some cliques of a family, whose messages are `size` entries from `start` on."""

    def __init__(self, field: Field, columns: Columns, family: Family, start: int) -> None:
        self.family = family
        self.start = start
        shape = field.cardinalities[family.variables[0]]
        self.states = int(shape.max())
        self.size = family.variables.size * self.states
        self.places = _places(columns.first.take(family.variables), shape, columns.strides)
        """Flat (n, arity, K): where each state is in the beliefs."""
        self.is_exact: bool | None = None
        """Whether its messages have no constant added. None until `bethe` has tried them."""
        self._repeats = {1: family}

    def lacking(self) -> np.ndarray:
        """(n, arity, K): the states that a variable does not have."""
        return (self.places == _LACKING).reshape(*self.family.variables.shape, self.states)

    def incoming(
        self, beliefs: np.ndarray, messages: np.ndarray, rows: np.ndarray, normalised: bool = True
    ) -> np.ndarray:
        """(rows * n, arity, K): each belief without this clique's message. If `normalised`, from 0 up."""
        count, arity = self.family.variables.shape
        incoming = np.empty((len(rows) * count, arity, self.states))
        _incoming(self.places, self.start, self.states, beliefs, messages, rows, normalised, incoming.ravel())
        return incoming

    def repeated(self, count: int) -> Family:
        """The family for so many rows of evidence."""
        known = self._repeats  # it is replaced and never changed, since other threads may be reading it
        if count in known:
            return known[count]
        most = max(known)
        if count < most:
            family = known[most][: count * len(self.family)]  # views, which take no memory
            self._repeats = {**known, count: family}
        else:
            family = self.family[np.tile(np.arange(len(self.family)), count)]
            self._repeats = {1: self.family, count: family}
        return family

    def damp(
        self,
        incoming: np.ndarray,
        outgoing: np.ndarray,
        damping: float,
        limits: np.ndarray,
        messages: np.ndarray,
        rows: np.ndarray,
    ) -> np.ndarray:
        """Move the messages towards `outgoing`. Returns each row's largest change."""
        outgoing = checked(self.family, incoming, outgoing).ravel()
        incoming = incoming.ravel()
        changes = np.zeros(len(rows), np.int64)  # `as_bits`
        are_costs = _damp(
            self.places, self.start, self.states, damping, incoming, outgoing, limits, messages, rows, changes
        )
        if not are_costs:
            raise ModelError(f"{self.family}: its messages hold NaN or -inf; a cost is a number or inf")
        return changes.view(float)


def checked(family: Family, incoming: np.ndarray, outgoing: np.ndarray) -> np.ndarray:
    """What a family sent, as an array that a kernel may read."""
    outgoing = np.asarray(outgoing, float)
    if outgoing.shape != incoming.shape:
        raise ModelError(f"{family}: its messages have shape {outgoing.shape}, not {incoming.shape}")
    return outgoing


@kernel
def _places(first: np.ndarray, shape: np.ndarray, strides: np.ndarray) -> np.ndarray:
    """`FamilyPart.places`, from those of state 0 (n, arity) and the numbers of states (arity,)."""
    most = 0
    for states in shape:
        most = max(most, states)
    places = np.empty(first.size * most, np.uint32)
    at = 0
    for columns in first:
        for axis, states in enumerate(shape):
            for state in range(most):
                places[at] = columns[axis] + state * strides[states] if state < states else _LACKING
                at += 1
    return places


@loop
def _incoming(
    places: np.ndarray,
    start: int,
    states: int,
    beliefs: np.ndarray,
    messages: np.ndarray,
    rows: np.ndarray,
    normalised: bool,
    incoming: np.ndarray,
) -> None:
    size = len(places)
    chunk = _chunk_size(states)
    for at, row in enumerate(rows):
        for first in range(0, size, chunk):
            some = incoming[at * size + first : at * size + min(first + chunk, size)]
            _leave_out(places[first:], beliefs[row], messages[row, start + first :], some)
            if normalised:
                _normalise(states, some)


@kernel
def _damp(
    places: np.ndarray,
    start: int,
    states: int,
    damping: float,
    incoming: np.ndarray,
    outgoing: np.ndarray,
    limits: np.ndarray,
    messages: np.ndarray,
    rows: np.ndarray,
    changes: np.ndarray,
) -> bool:
    """`damp`, for each row of evidence. Returns whether the `outgoing` messages were all costs."""
    size = len(places)
    chunk = _chunk_size(states)
    new = np.empty(chunk)
    excesses = np.empty(chunk)
    are_costs = True
    for at, row in enumerate(rows):
        step = step_of(limits[row], damping)
        for first in range(0, size, chunk):
            count = min(chunk, size - first)
            old = messages[row, start + first : start + first + count]
            are_costs &= _read(places[first:], outgoing[at * size + first :], new[:count])
            _normalise(states, new[:count])
            _add(incoming[at * size + first :], old, excesses)
            _normalise(states, excesses[:count])
            changes[at] = max(changes[at], damp(count, step, new, excesses, old))
            if damping > 0:
                _normalise(states, old)
    return are_costs


@inline
def _chunk_size(states: int) -> int:
    """Entries, in whole messages."""
    return max(_CHUNK // states, 1) * states


@inline
def _leave_out(places: np.ndarray, beliefs: np.ndarray, old: np.ndarray, incoming: np.ndarray) -> None:
    """A state that a belief forbids is dead whatever this clique says, so inf - inf may stay inf."""
    for i in range(len(incoming)):
        incoming[i] = np.inf if places[i] == _LACKING else beliefs[places[i]]
    for i in range(len(incoming)):
        incoming[i] = incoming[i] - old[i] if incoming[i] < np.inf else np.inf


@inline
def _read(places: np.ndarray, outgoing: np.ndarray, new: np.ndarray) -> bool:
    """Copy messages, with inf at the lacking states. Returns whether none is NaN or -inf."""
    are_costs = True
    for i in range(len(new)):
        cost = outgoing[i]
        new[i] = np.inf if places[i] == _LACKING else cost
        are_costs &= new[i] > -np.inf  # with no branch, so that it vectorises
    return are_costs


@inline
def _add(first: np.ndarray, second: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(second)):
        sums[i] = first[i] + second[i]


@loop
def _normalise(states: int, costs: np.ndarray) -> None:
    """Take the minimum off each row of flat (edges, states). A row that is all inf stays so."""
    if states == 2:  # a loop that vectorises
        for edge in range(len(costs) // 2):
            off, on = costs[2 * edge], costs[2 * edge + 1]
            low = off if off < on else on
            low = low if low < np.inf else 0.0
            costs[2 * edge] = off - low
            costs[2 * edge + 1] = on - low
        return
    for edge in range(len(costs) // states):
        message = costs[edge * states :]
        low = np.inf
        for state in range(states):
            low = message[state] if message[state] < low else low
        if low < np.inf:
            for state in range(states):
                message[state] -= low
