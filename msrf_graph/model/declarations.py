"""The cliques of each factor as it was declared, before compiling merged, dropped and regrouped them."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from msrf_graph.errors import Unsupported
from msrf_graph.model.compiler import cliques_across, spans_arrays
from msrf_graph.model.configurations import MAX_TABLE_ENTRIES, Shape, table_size
from msrf_graph.model.factor import Factor
from msrf_graph.model.field import Field
from msrf_graph.model.graph import Scope
from msrf_graph.model.memory import remembered_by_scopes
from msrf_graph.model.nodes import Node

_SMALL_TABLE = 256  # entries. Exact inference does not keep so small a family's cliques whole
_MOST_AXES = 32  # only one-state nodes let a small table have more


class Stack(NamedTuple):
    """n cliques whose variables have the same numbers of states."""

    variables: np.ndarray  # (n, arity)
    shape: Shape


class Place(NamedTuple):
    """Where a factor's cliques are. That of a factor on plain nodes is one row."""

    scope: Scope
    stack: int  # an index into `Declared.stacks`
    rows: int | slice


class Declared(NamedTuple):
    """A model's factors, as `factor_marginals` needs them."""

    stacks: list[Stack]
    eager: list[int]  # the stacks whose marginals are found at once. The others wait until they are read
    places: list[Place]  # in the order of `factors_of`
    by_nodes: dict[frozenset[Hashable], list[int]]  # indices into `places`

    @property
    def eager_stacks(self) -> list[np.ndarray]:
        """The variables of those that are `eager`."""
        return [self.stacks[index].variables for index in self.eager]


@remembered_by_scopes
def declared_in(field: Field) -> Declared:
    """Factors on plain nodes share a stack for each shape, unless that is large. Each other has its own."""
    tabled = {kind.shape for kind in field.kinds}
    cliques: list[Any] = []  # for each stack an array, or a list of rows
    shapes: list[Shape] = []
    shared: dict[Shape, int] = {}  # the stack that plain factors of a small shape go to
    places: list[Place] = []
    by_nodes = defaultdict(list)
    for scope, factor in field.declarations:
        by_nodes[frozenset(scope)].append(len(places))
        nodes = [field.nodes[name] for name in scope]
        if factor is not None:
            places.append(Place(scope, len(cliques), slice(None)))
            variables, shape = _on_arrays(field, factor, nodes)
            cliques.append(variables)
            shapes.append(shape)
            continue
        shape = tuple(node.states for node in nodes)
        stack = shared.get(shape, len(cliques))
        if stack == len(cliques):
            cliques.append([])
            shapes.append(shape)
            if _is_small(shape, tabled):
                shared[shape] = stack
        places.append(Place(scope, stack, len(cliques[stack])))
        cliques[stack].append([node.first for node in nodes])
    stacks = [Stack(np.asarray(own, np.int32), shape) for own, shape in zip(cliques, shapes)]
    return Declared(stacks, _eager(stacks, tabled), places, dict(by_nodes))


def _eager(stacks: list[Stack], tabled: set[Shape]) -> list[int]:
    """The stacks with small tables, as many as fit within the limit together."""
    eager = []
    entries_left = MAX_TABLE_ENTRIES
    for index, (variables, shape) in enumerate(stacks):
        if variables.size and _is_small(shape, tabled) and len(variables) * table_size(shape) <= entries_left:
            eager.append(index)
            entries_left -= len(variables) * table_size(shape)
    return eager


def _is_small(shape: Shape, tabled: set[Shape]) -> bool:
    """A shape also counts as small if it is `tabled`: the field holds such a table already."""
    return len(shape) <= _MOST_AXES and (shape in tabled or table_size(shape) <= _SMALL_TABLE)


def _on_arrays(field: Field, factor: Factor, nodes: list[Node]) -> Stack:
    """The cliques of a factor on array nodes.

    If they differ in arity, or have derived variables, it counts as one clique on its whole node.
    """
    if spans_arrays(nodes):
        return Stack(cliques_across(nodes), tuple(node.states for node in nodes))
    (node,) = nodes
    variables = node.variables.reshape(1, -1)
    recorder = _Recorder(field.cardinalities)
    with suppress(Unsupported):
        factor.expand(node.variables, recorder)
        if len({own.shape[1] for own in recorder.cliques}) == 1:
            variables = np.concatenate(recorder.cliques)
    return Stack(variables, (node.states,) * variables.shape[1])


class _Recorder:
    """A `Builder` that only lists the cliques."""

    def __init__(self, cardinalities: np.ndarray) -> None:
        self._cardinalities = cardinalities
        self.cliques: list[np.ndarray] = []

    def states(self, variables: ArrayLike) -> np.ndarray:
        return self._cardinalities[np.asarray(variables)]

    def add(self, factor: Any, variables: ArrayLike, weights: ArrayLike | None = None) -> None:
        self.cliques.append(np.asarray(variables))

    def add_tables(self, costs: ArrayLike, variables: ArrayLike) -> None:
        self.cliques.append(np.asarray(variables))

    def add_family(self, family: Any) -> None:
        self.cliques.append(family.variables)

    def derive(
        self, function: Callable[[np.ndarray], np.ndarray], inputs: ArrayLike, states: int
    ) -> np.ndarray:
        raise Unsupported

    def latent(self, count: int, states: int) -> np.ndarray:
        raise Unsupported
