"""A graph's nodes as numbered variables, and the translation between labels and state indices."""

import math
import numbers
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from msrf_graph.errors import ModelError
from msrf_graph.model.configurations import Shape

UNOBSERVED = -1
"""In place of a state index."""

_LABELS_SHOWN = 8


def is_missing(value: Any) -> bool:
    """Whether a value means "not observed": None, NaN, numpy's `masked`, or pandas' NA or NaT.

    Examples
    --------
    >>> is_missing(float("nan")), is_missing(0)
    (True, False)
    """
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")


class Node(NamedTuple):
    """Where a node lies in a `Field`. An array node's variables are consecutive, in C order."""

    name: Hashable
    first: int  # its first variable
    offset: int  # where its costs start in `Field.unary`
    states: int
    shape: Shape  # () unless it is an array node
    labels: tuple[Hashable, ...] | None  # None: the labels are the indices

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def variables(self) -> np.ndarray:
        return np.arange(self.first, self.first + self.size, dtype=np.int32).reshape(self.shape)

    def per_state(self, flat: np.ndarray) -> np.ndarray:
        """Its view, (*shape, states), of an array laid out like `Field.unary`."""
        if not self.shape:
            return flat[self.offset : self.offset + self.states]
        return flat[self.offset : self.offset + self.size * self.states].reshape(*self.shape, self.states)

    def per_variable(self, flat: np.ndarray) -> np.ndarray:
        """Its view, (..., *shape), of an array (..., variables)."""
        if flat.shape == self.shape:  # it is the only node, as in each of many short sequences
            return flat
        return flat[..., self.first : self.first + self.size].reshape(flat.shape[:-1] + self.shape)

    def names(self) -> list[Hashable]:
        """One for each variable: its own name or, for an array node, (name, *index)."""
        return [(self.name, *index) for index in np.ndindex(self.shape)] if self.shape else [self.name]

    def label(self, state: int) -> Hashable:
        return int(state) if self.labels is None else self.labels[state]

    def state(self, label: Any) -> int:
        """The index of a label. A label that happens to be an integer is never taken for an index."""
        labels = range(self.states) if self.labels is None else self.labels
        if type(label) in (int, str) and label in labels:  # the usual case, before any slower test
            return labels.index(label)
        if isinstance(label, np.generic) or (isinstance(label, np.ndarray) and not label.ndim):
            label = label.item()
        if is_missing(label):
            if (state := self.observed(label)) != UNOBSERVED:
                return state
        elif isinstance(label, Hashable) and label in labels:
            return labels.index(label)  # type: ignore[arg-type]
        shown = ", ".join(map(repr, labels[:_LABELS_SHOWN]))
        if self.states > _LABELS_SHOWN:
            shown += ", ..."
        hint = "" if isinstance(label, Hashable) else " (soft evidence goes in mg.Likelihood)"
        raise ModelError(f"node {self.name!r} has no state {label!r}; its states are {shown}{hint}")

    def observed(self, value: Any) -> int:
        """As `state`, but a missing value is UNOBSERVED, unless the node has it as a label."""
        if type(value) in (int, str) or not is_missing(value):  # the first test is only quicker
            return self.state(value)
        for state, label in enumerate(self.labels or ()):
            is_nan = isinstance(label, numbers.Real) and isinstance(value, numbers.Real) and is_missing(label)
            if label is value or is_nan:
                return state
        return UNOBSERVED

    def observed_array(self, value: Any) -> np.ndarray:
        """As `state_array`, with UNOBSERVED where the value is masked or missing."""
        if is_missing(value):
            return np.full(self.shape, UNOBSERVED, np.int32)
        array = np.asarray(value)
        hidden = np.ma.getmaskarray(value) if np.ma.isMaskedArray(value) else np.zeros(array.shape, bool)
        if array.dtype.kind == "f":
            hidden = hidden | np.isnan(array)
        elif array.dtype.kind == "O":
            hidden = hidden | np.vectorize(is_missing, otypes=[bool])(array)
            array = np.array(np.where(hidden, 0, array).tolist())
        states = self.state_array(np.where(hidden, np.zeros((), array.dtype), array))
        states[hidden] = UNOBSERVED
        return states

    def state_array(self, value: Any) -> np.ndarray:
        """Checked state indices, for an array node."""
        array = np.asarray(value)
        if array.shape != self.shape:
            raise ModelError(f"node {self.name!r} has shape {self.shape}, but its states have {array.shape}")
        whole = array.dtype.kind in "biu" or (array.dtype.kind == "f" and (array == array.round()).all())
        if not (whole and array.min() >= 0 and array.max() < self.states):
            raise ModelError(
                f"the states of node {self.name!r} are whole numbers from 0 to {self.states - 1}; "
                "in evidence, mask the variables that are not observed (numpy.ma), or make them NaN"
            )
        return array.astype(np.int32)

    def numbers(self, value: Any, what: str) -> np.ndarray:
        """One float a state: (*shape, states), or (states,) for all of an array node's variables alike."""
        try:
            array = np.asarray(value, dtype=float)
        except (TypeError, ValueError) as error:
            raise ModelError(f"the {what} of node {self.name!r} must be numbers: {error}") from None
        if array.shape != (self.states,) and array.shape != (*self.shape, self.states):
            raise ModelError(
                f"the {what} of node {self.name!r} has shape {array.shape}; "
                f"it needs {(*self.shape, self.states)}, one number a state"
            )
        return array


def read_node(name: Hashable, data: Mapping[str, Any], first: int, offset: int) -> Node:
    """The node that these graph attributes declare."""
    states = data.get("states")
    labels = None
    if type(states) is not int:
        states, labels = _read_states(name, states)
    if states < 1:
        raise ModelError(f"node {name!r} needs at least one state")
    if "costs" in data or "factor" in data:
        key = "costs" if "costs" in data else "factor"
        raise ModelError(f"node {name!r} has {key!r}; a node's costs go in 'cost', a factor in mg.add_factor")
    shape = data.get("shape")
    if shape is None or isinstance(shape, str):  # Graphviz's "box" and "circle"
        return Node(name, first, offset, states, (), labels)
    sides = tuple(shape) if isinstance(shape, Iterable) else (shape,)
    if None in sides:
        raise ModelError(f"node {name!r} takes its size from an example; mg.bind gives the graph of one")
    if not all(isinstance(side, numbers.Integral) and int(side) > 0 for side in sides):
        raise ModelError(f"the shape of node {name!r} must be positive whole numbers, not {shape!r}")
    if sides and labels is not None and labels != tuple(range(states)):
        raise ModelError(f"the states of array node {name!r} are indices; give their count, states={states}")
    return Node(name, first, offset, states, tuple(map(int, sides)), labels)


def _read_states(name: Hashable, states: Any) -> tuple[int, tuple[Hashable, ...] | None]:
    """The number of states and their labels, if any, from a count or an ordered collection of labels."""
    if isinstance(states, np.ndarray):
        states = [tuple(row) for row in states.tolist()] if states.ndim == 2 else states.tolist()
    if isinstance(states, list | tuple) or (
        isinstance(states, Iterable)
        and hasattr(states, "__len__")
        and not isinstance(states, str | set | frozenset)
    ):
        labels = tuple(states)
        try:
            distinct = len(set(labels))
        except TypeError:
            raise ModelError(f"the state labels of node {name!r} must be hashable; use tuples") from None
        if distinct < len(labels):
            raise ModelError(f"node {name!r} has the same state label twice")
        return len(labels), labels
    if isinstance(states, numbers.Integral) and not isinstance(states, bool):
        return int(states), None
    found = "none" if states is None else repr(states)
    raise ModelError(f"node {name!r} needs 'states', a count or a list of labels, and has {found}")
