"""Many rows of evidence as one array of state indices, from a frame, a list of mappings or draws."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, Protocol, runtime_checkable

import attrs
import numpy as np

from msrf_graph.errors import ModelError
from msrf_graph.kernels import inline, loop
from msrf_graph.model.evidence import ByNode, Likelihood
from msrf_graph.model.field import Field
from msrf_graph.model.frames import (
    Cells,
    Frame,
    check_no_state_is_lost,
    factorised,
    is_frame,
    match_columns,
    row_name,
)
from msrf_graph.model.nodes import UNOBSERVED, Node

_ROWS_IN_CACHE = 1 << 14  # columns are turned into rows so many at a time, which is several times faster

Column = tuple[Node, np.ndarray]  # a node and its states (R, *shape)


class SoftEvidence(ModelError):
    """A row holds a `Likelihood`, which is no state. A caller that can use one turns to `mappings`."""


@runtime_checkable
class Draws(Protocol):
    """An answer of `mg.sample`."""

    def indices(self) -> Iterator[Column]: ...


@attrs.frozen(eq=False)
class Observations:
    """R rows, each of which observes some of C variables."""

    variables: np.ndarray
    """(C,) int32, ascending. An array node brings all its variables."""
    states: np.ndarray
    """(R, C) in C order and the smallest signed type. UNOBSERVED, -1, where a row does not say."""

    def __len__(self) -> int:
        return len(self.states)

    def __getitem__(self, rows: slice | np.ndarray) -> "Observations":
        return Observations(self.variables, self.states[rows])

    def distinct(self) -> tuple["Observations", np.ndarray, np.ndarray]:
        """The D different rows, in the order in which they first appear.

        Also how often each appears (D,), and which of them each row is (R,).
        """
        rows = np.ascontiguousarray(self.states).view(np.uint8)
        bits = len(self).bit_length() + 1  # so that at least half of the table stays empty
        firsts = np.empty(len(self), np.int64)
        inverse = np.empty(len(self), np.int64)
        count = _find_distinct(rows, np.full(1 << bits, -1), 64 - bits, firsts, inverse)
        return self[firsts[:count]], np.bincount(inverse, minlength=count), inverse

    def unaries(self, field: Field) -> np.ndarray:
        """(R, states): the field's unary costs, with `inf` for the states that each row rules out."""
        counts = field.cardinalities[self.variables]
        # For each state of each of the C variables: its column, its index, and its place in `field.unary`.
        column = np.repeat(np.arange(len(counts)), counts)
        state = np.arange(len(column)) - np.repeat(np.cumsum(counts) - counts, counts)
        place = field.offsets[self.variables][column] + state
        seen = self.states[:, column]
        ruled_out = np.zeros((len(self), len(field.unary)), bool)
        ruled_out[:, place] = (seen != state.astype(seen.dtype)) & (seen != UNOBSERVED)
        return np.where(ruled_out, np.inf, field.unary)


def observations(field: Field, rows: Frame | Iterable[ByNode] | Draws) -> Observations:
    """The rows, checked. An error names its row and column. Raises `SoftEvidence` for a `Likelihood`."""
    if is_frame(rows):
        frame: Frame = rows
        return frame_observations(frame, match_columns(field.nodes, frame.columns))
    if isinstance(rows, Draws):
        drawn = list(rows.indices())
        count = len(drawn[0][1]) if drawn else 0
        return _joined([_relabelled(field.node(own.name), own, states) for own, states in drawn], count)
    rows = mappings(field, rows)
    return _joined(_mapping_columns(field, rows), len(rows))


def frame_observations(frame: Frame, nodes: Mapping[int, Node]) -> Observations:
    """Those of some columns, which `match_columns` has given their nodes."""
    columns = [(column, nodes[at]) for at, (_, column) in enumerate(frame.items()) if at in nodes]
    return _joined([_frame_column(column, node) for column, node in columns], len(frame))


def mappings(field: Field, rows: Frame | Iterable[ByNode] | Draws) -> list[ByNode]:
    """The rows as a list of mappings, as evidence is. That is slower, and can hold anything."""
    if is_frame(rows):
        return _frame_mappings(field, rows)
    if isinstance(rows, Draws) and isinstance(rows, Mapping):
        return [dict(zip(rows, draw)) for draw in zip(*rows.values())]
    found = list(rows) if isinstance(rows, Iterable) and not isinstance(rows, Mapping) else [None]
    if not all(isinstance(row, Mapping) for row in found):
        raise ModelError("the rows must be a data frame, or a list of mappings from node to state")
    return found  # type: ignore[return-value]


def _type_for(states: int) -> np.dtype:
    """The smallest integer type that holds so many states' indices, and UNOBSERVED."""
    return np.min_scalar_type(-states)


def _joined(columns: list[Column], count: int) -> Observations:
    """The columns, each of `count` rows, side by side in the order of their variables."""
    columns = sorted(columns, key=lambda column: column[0].first)
    variables = np.concatenate([np.empty(0, np.int32), *(node.variables.ravel() for node, _ in columns)])
    most_states = max((node.states for node, _ in columns), default=1)
    states = np.empty((count, len(variables)), _type_for(most_states))
    for top in range(0, count, _ROWS_IN_CACHE):
        block = states[top : top + _ROWS_IN_CACHE]
        parts = [own[top : top + _ROWS_IN_CACHE].reshape(len(block), node.size).T for node, own in columns]
        if parts:
            block[:] = np.concatenate(parts, dtype=states.dtype).T
    return Observations(variables, states)


def _observed(node: Node, value: Any, cells: Cells | None = None) -> int | np.ndarray:
    if isinstance(value, Likelihood):
        raise SoftEvidence("a state is needed here, and not a Likelihood")
    if node.shape:
        return node.observed_array(value)
    return cells.state(value) if cells else node.observed(value)


def _mapping_columns(field: Field, rows: list[ByNode]) -> list[Column]:
    columns: dict[Hashable, Column] = {}
    for position, row in enumerate(rows):
        try:
            for name, value in row.items():
                if name not in columns:
                    node = field.node(name)
                    blank = np.full((len(rows), *node.shape), UNOBSERVED, _type_for(node.states))
                    columns[name] = node, blank
                node, states = columns[name]
                states[position] = _observed(node, value)
        except ModelError as error:
            raise type(error)(f"row {position}: {error}") from None
    return list(columns.values())


def _frame_column(column: Any, node: Node) -> Column:
    """Each different value is looked up once."""
    codes, values = factorised(column, node)
    cells = Cells(node)
    # The state of each value. One more entry stays UNOBSERVED, for the code -1 of a missing value to index.
    lookup = np.full((len(values) + 1, *node.shape), UNOBSERVED, _type_for(node.states))
    for code, value in enumerate(values):
        try:
            lookup[code] = _observed(node, value, cells)
        except ModelError as error:
            if (found := codes == code).any():  # a category may be unused
                raise _in_cell(error, column, int(found.argmax())) from None
    states = lookup.take(codes, axis=0)
    if states.min(initial=0) == UNOBSERVED:
        check_no_state_is_lost(node, values)
    return node, states


def _frame_mappings(field: Field, frame: Frame) -> list[ByNode]:
    rows: list[Any] = [{} for _ in range(len(frame))]
    for position, node in match_columns(field.nodes, frame.columns).items():
        cells = Cells(node)
        column = frame.iloc[:, position]
        codes, values = factorised(column, node)
        for number in np.flatnonzero(codes >= 0).tolist():
            value = values[codes[number]]
            try:
                if node.shape or isinstance(value, Likelihood):
                    rows[number][node.name] = value
                elif (state := cells.state(value)) != UNOBSERVED:
                    rows[number][node.name] = node.label(state)
            except ModelError as error:
                raise _in_cell(error, column, number) from None
        if not all(node.name in row for row in rows):
            check_no_state_is_lost(node, values)
    return rows


def _in_cell(error: ModelError, column: Any, row: int) -> ModelError:
    name = column.name.item() if isinstance(column.name, np.generic) else column.name
    return type(error)(f"{row_name(column, row)}, column {name!r}: {error}")


def _relabelled(node: Node, drawn: Node, states: np.ndarray) -> Column:
    """Draws may come from another model, which lists the node's states in another order."""
    if drawn.shape != node.shape:
        raise ModelError(f"node {node.name!r} has shape {node.shape}, but its draws have {drawn.shape}")
    if (drawn.states, drawn.labels) == (node.states, node.labels):
        return node, states
    lookup = np.zeros(drawn.states, _type_for(node.states))
    for state in np.unique(states).tolist():
        lookup[state] = node.state(drawn.label(state))
    return node, lookup[states]


@loop
def _find_distinct(
    rows: np.ndarray, table: np.ndarray, shift: int, firsts: np.ndarray, inverse: np.ndarray
) -> int:
    """Number the different rows (R, bytes), in a hash table of 2^(64 - shift) slots. Returns their count."""
    count = 0
    for row in range(len(rows)):
        digest = np.uint64(0)
        for byte in rows[row]:  # Fibonacci hashing: 2^64 over the golden ratio mixes all into the top bits
            digest = (digest + np.uint64(byte)) * np.uint64(0x9E3779B97F4A7C15)
        slot = np.int64(digest >> np.uint64(shift))
        while table[slot] >= 0 and _differ(rows[row], rows[firsts[table[slot]]]):
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot] = count
            firsts[count] = row
            count += 1
        inverse[row] = table[slot]
    return count


@inline
def _differ(one: np.ndarray, other: np.ndarray) -> bool:
    for at in range(len(one)):  # noqa: SIM110, numba has no generator expressions
        if one[at] != other[at]:
            return True
    return False
