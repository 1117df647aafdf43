"""Adds messages up at their variables: vector = own + the sum of the messages.

All messages lie in one flat array: first the blocks', and then each family's (n, arity, K). An *edge* is one
clique's message to one variable. The variables are cut into parts, and the edges into *pieces* that end in
one part, so that each thread writes only its own variables. A variable's edges are added in the order in
which they lie, whatever the cut.
"""

from collections.abc import Sequence

import numpy as np

from msrf_graph.backends.shared.arrays import runs_of
from msrf_graph.backends.shared.lanes.blocks import ARITY, Lanes, block_of
from msrf_graph.backends.shared.lanes.columns import Columns
from msrf_graph.backends.shared.lanes.packing import Tables
from msrf_graph.backends.shared.lanes.parts import count_parts, each_part
from msrf_graph.kernels import inline, kernel, loop
from msrf_graph.kernels.interpreting import interpretable
from msrf_graph.model.field import Field
from msrf_graph.model.grouping import group
from msrf_graph.simd import BYTES, load, store

# A *strip* is `COUNT` edges, from `EDGE` on, to variables of `STATES` states. State x of its edge i has the
# message at `MESSAGE + i * EDGE_STEP + x * STATE_STEP`. States below `FIRST_STATE` are known to have 0.
EDGE, COUNT, STATES, FIRST_STATE, MESSAGE, EDGE_STEP, STATE_STEP = range(7)
_STRIP_COLUMNS = STATE_STEP + 1

# A piece has the columns EDGE, COUNT, STRIP, COLUMN and PART: it is `COUNT` edges of a `STRIP`. Either they
# and their columns are consecutive, from the strip's edge `EDGE` and from `COLUMN`; or `COLUMN` is `_LISTED`,
# and they are listed in `places` and `columns` from `EDGE`.
STRIP, COLUMN, PART = range(2, 5)
_PIECE_COLUMNS = PART + 1
_LISTED = -1

_LONGEST = 1024  # edges in a piece; it is read once for each state, and should stay in the cache
_MOST_PARTS = 16  # more would leave too few edges in a piece
_LISTED_WORK = 0.6  # of adding one number through a list, in table entries
_CONSECUTIVE_WORK = 0.1  # and of adding one in a vector


class Delivery:
    """The plan for one field. `from_state_one` (blocks,) marks those whose messages are 0 at state 0."""

    def __init__(
        self, field: Field, columns: Columns, tables: Tables, from_state_one: np.ndarray | None = None
    ) -> None:
        self.starts = [tables.messages]
        """Where each family's messages start, and last the end of all."""
        if from_state_one is None:
            from_state_one = np.zeros(len(tables.work), bool)
        strips = np.empty((tables.lanes.blocks[:, ARITY].sum(), _STRIP_COLUMNS), np.int64)
        _list_strips(tables.lanes, from_state_one, strips)
        edges = tables.lanes.columns
        runs = tables.lanes.runs
        if field.structured:
            strips, edges = self._with_families(field, columns, strips, edges)
            runs = np.concatenate([runs, runs_of(edges[len(runs) :])])
        entries = strips[:, COUNT] @ (strips[:, STATES] - strips[:, FIRST_STATE])
        listed = np.count_nonzero(runs < 0) / max(len(runs), 1)
        self._work = float(entries * max(listed * _LISTED_WORK, _CONSECUTIVE_WORK))
        count = count_parts(self._work, _MOST_PARTS)
        shares = (columns.strides + count - 1) // count  # for each K, the variables in a part
        pieces, places, targets = _pieces(strips, edges, runs, columns.starts, shares, count)
        self._plan = strips, places, targets, columns.starts, columns.strides, shares
        self._pieces = [pieces] if count == 1 else [pieces[pieces[:, PART] == part] for part in range(count)]

    def _with_families(
        self, field: Field, columns: Columns, strips: np.ndarray, edges: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The strips and the edges' columns, with those of the families after them. It extends `starts`."""
        more_strips = []
        more_edges = []
        edge = len(edges)
        for family in field.structured:
            shape = field.cardinalities[family.variables[0]]
            most = int(shape.max())
            start = self.starts[-1]
            own = columns.first.take(family.variables)
            if shape.min() == most:
                more_strips.append([edge, own.size, most, 0, start, most, 1])
                more_edges.append(own.ravel())
            else:  # a strip for each axis
                count, arity = own.shape
                for axis, states in enumerate(shape.tolist()):
                    first = edge + axis * count
                    more_strips.append([first, count, states, 0, start + axis * most, arity * most, 1])
                more_edges.append(own.T.ravel())
            edge += own.size
            self.starts.append(start + own.size * most)
        return np.concatenate([strips, more_strips]), np.concatenate([edges, *more_edges])

    def add_up(self, own: np.ndarray, messages: np.ndarray, sums: np.ndarray, rows: np.ndarray) -> None:
        """sums = own + messages, for these `rows` of `own` and `sums` (R, states) and `messages` (R, all)."""

        def add_part(part: int) -> None:
            _add_part(*self._plan, self._pieces[part], part, own, messages, sums, rows)

        each_part(add_part, range(len(self._pieces)), self._work)


@interpretable
@loop
def _list_strips(lanes: Lanes, from_state_one: np.ndarray, strips: np.ndarray) -> None:
    """A strip for each axis of each block."""
    count = 0
    edge = 0
    for index in range(len(lanes.blocks)):
        block = block_of(lanes, index)
        message = block.messages
        for states in block.shape:
            strip = strips[count]
            strip[EDGE] = edge
            strip[COUNT] = block.width
            strip[STATES] = states
            strip[FIRST_STATE] = 1 if from_state_one[index] else 0
            strip[MESSAGE] = message
            strip[EDGE_STEP] = 1
            strip[STATE_STEP] = block.width
            count += 1
            edge += block.width
            message += states * block.width


def _pieces(
    strips: np.ndarray,
    edges: np.ndarray,
    runs: np.ndarray,
    starts: np.ndarray,
    shares: np.ndarray,
    parts: int,
) -> Sequence[np.ndarray]:
    """The pieces (pieces, 5), and the lists of `places` and `columns`."""
    places = np.empty(len(edges), np.uint32)
    columns = np.empty(len(edges), np.uint32)
    room = 4 * len(strips) * parts + len(edges) // _LONGEST * parts  # a guess: too little costs a second try
    while True:
        pieces = np.empty((room, _PIECE_COLUMNS), np.int64)
        count = _cut_strips(strips, edges, runs, starts, shares, parts, pieces, places, columns)
        if count <= room:
            return pieces[:count], places, columns
        room = count


@inline
def _note(pieces: np.ndarray, index: int, piece: tuple[int, int, int, int, int]) -> None:
    if index < len(pieces):
        for column in range(_PIECE_COLUMNS):
            pieces[index, column] = piece[column]


@interpretable
@kernel
def _cut_strips(
    strips: np.ndarray,
    edges: np.ndarray,
    runs: np.ndarray,
    starts: np.ndarray,
    shares: np.ndarray,
    parts: int,
    pieces: np.ndarray,
    places: np.ndarray,
    columns: np.ndarray,
) -> int:
    """Fill the last three arrays. Returns the number of pieces, even if they had no room."""
    found = 0
    listed = 0
    owners = np.empty(_LONGEST, np.int32)
    for index in range(len(strips)):
        strip = strips[index]
        start = starts[strip[STATES]]
        share = shares[strip[STATES]]
        done = 0
        while done < strip[COUNT]:
            own = edges[strip[EDGE] + done :]
            run = runs[strip[EDGE] + done]
            count = min(abs(run), strip[COUNT] - done, _LONGEST)
            if run > 0 and strip[EDGE_STEP] == 1:
                part = (own[0] - start) // share
                count = min(count, start + (part + 1) * share - own[0])
                _note(pieces, found, (done, count, index, np.int64(own[0]), part))
                found += 1
            else:
                for i in range(count):
                    owners[i] = np.uint32(own[i] - start) // np.uint32(share)
                ends, members = group(owners[:count], parts)
                for i in range(count):
                    places[listed + i] = members[i] * strip[EDGE_STEP] + done * strip[EDGE_STEP]
                    columns[listed + i] = own[members[i]]
                for part in range(parts):
                    size = ends[part + 1] - ends[part]
                    if size:
                        _note(pieces, found, (listed + ends[part], size, index, np.int64(_LISTED), part))
                        found += 1
                listed += count
            done += count
    return found


@loop
def _add_part(
    strips: np.ndarray,
    places: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    strides: np.ndarray,
    shares: np.ndarray,
    pieces: np.ndarray,
    part: int,
    own: np.ndarray,
    messages: np.ndarray,
    sums: np.ndarray,
    rows: np.ndarray,
) -> None:
    for row in rows:
        _copy_part(starts, strides, shares, part, own[row], sums[row])
        for piece in pieces:
            strip = strips[piece[STRIP]]
            for state in range(strip[FIRST_STATE], strip[STATES]):
                source = messages[row, strip[MESSAGE] + state * strip[STATE_STEP] :]
                target = sums[row, state * strides[strip[STATES]] :]
                if piece[COLUMN] == _LISTED:
                    own_places = places[piece[EDGE] :]
                    own_columns = columns[piece[EDGE] :]
                    for i in range(piece[COUNT]):
                        target[own_columns[i]] += source[own_places[i]]
                else:
                    _add(source[piece[EDGE] :], piece[COUNT], target[piece[COLUMN] :])


@inline
def _add(source: np.ndarray, count: int, target: np.ndarray) -> None:
    """In whole vectors. The last overlaps, and so is worked out first."""
    step = BYTES // source.itemsize
    if count < step:
        for i in range(count):
            target[i] += source[i]
        return
    last = load(target, count - step) + load(source, count - step)
    for i in range(0, count - step, step):
        store(target, i, load(target, i) + load(source, i))
    store(target, count - step, last)


@inline
def _copy_part(
    starts: np.ndarray, strides: np.ndarray, shares: np.ndarray, part: int, own: np.ndarray, sums: np.ndarray
) -> None:
    for states in range(len(strides)):
        first = part * shares[states]
        count = min(shares[states], strides[states] - first)
        if count > 0:
            for state in range(states):
                start = starts[states] + state * strides[states] + first
                source = own[start:]
                target = sums[start:]
                for i in range(count):
                    target[i] = source[i]
