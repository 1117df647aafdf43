"""A model that is not complete without an example."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import networkx as nx

from msrf_graph.errors import ModelError
from msrf_graph.factors import Each, Grid, Linear
from msrf_graph.factors.linear import OneFeature
from msrf_graph.model.factor import Factor, describe
from msrf_graph.model.graph import FACTOR, Scope, declared_factors
from msrf_graph.model.nodes import Node, read_node

OpenShape = tuple[int | None, ...]


class Slot(NamedTuple):
    """A declared factor that takes something from each example."""

    factor: Factor
    scope: Scope
    linear: Linear | None  # the factor, or the one that it holds. None if it takes only an Each's indices

    @property
    def key(self) -> Hashable:
        """Under which an example has the Linear's features."""
        if self.linear is not None and self.linear.name is not None:
            return self.linear.name
        return self.scope[0] if len(self.scope) == 1 else self.scope

    @property
    def is_unary(self) -> bool:
        return self.factor is self.linear and len(self.scope) == 1

    @property
    def indices_key(self) -> str | None:
        """Under which an example has the Each's indices, if it is to bring them."""
        if isinstance(self.factor, Each) and isinstance(self.factor.indices, str):
            return self.factor.indices
        return None


class Template:
    """What `mg.compile` gives for a model with a `Linear`, or with None in a node's shape.

    It remembers the fields that it has made, so that examples of one size share a plan.
    """

    def __init__(self, graph: nx.Graph) -> None:
        self.graph = graph.copy()
        self.shapes: dict[Hashable, OpenShape] = {}
        """Each node's shape as it was declared, with None for an open side."""
        self.nodes: dict[Hashable, Node] = {}
        """The nodes, with 1 in place of each open side."""
        for name, data in graph.nodes(data=True):
            if FACTOR not in data:
                self.shapes[name] = shape_in(data)
                sides = [1 if side is None else side for side in self.shapes[name]]
                self.nodes[name] = read_node(name, {**data, "shape": sides}, 0, 0)
        self.factors: list[tuple[Factor, Scope]] = []
        """Those that take nothing from an example."""
        self.slots: list[Slot] = []
        for factor, scope, on_edge in declared_factors(graph):
            if slot := slot_of(factor, scope):
                self._check(slot, on_edge)
                self.slots.append(slot)
            else:
                self.factors.append((factor, scope))
        self.keys = {slot.key for slot in self.slots if slot.linear is not None}
        """What each example's `features` must hold."""
        self.keys |= {slot.indices_key for slot in self.slots} - {None}
        self.memory: dict[Hashable, Any] = {}
        """What queries have worked out from it, and keep for the next example."""
        self._tables: dict[tuple[int, int], OneFeature] = {}

    def __repr__(self) -> str:
        return f"<Template: {len(self.nodes)} nodes, features {sorted(self.keys, key=str)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Template, (self.graph,)

    def table_of(self, linear: Linear, feature: int) -> OneFeature:
        """One feature's weights as a factor. It is the same object for all examples, so that it is tied."""
        return self._tables.setdefault((id(linear), feature), OneFeature(linear, feature))

    def _check(self, slot: Slot, on_edge: bool) -> None:
        if flaw := next(self._flaws(slot, on_edge), None):
            raise ModelError(f"{describe(slot.factor, slot.scope)}: {flaw}")

    def _flaws(self, slot: Slot, on_edge: bool) -> Iterator[str]:
        nodes = [self.nodes[name] for name in slot.scope]
        is_held = slot.factor is not slot.linear  # by a Grid or an Each
        if is_held and not (len(nodes) == 1 and nodes[0].shape):
            yield "it needs one array node"
        if slot.linear is None:
            return
        if len(nodes) > 1 and any(node.shape for node in nodes):
            yield "a Linear goes on one array node, or on plain nodes"
        if on_edge and not self.graph.is_directed():
            yield "an undirected edge has no first end; use mg.add_factor(graph, factor, [first, second])"
        if is_held and slot.linear.name is None:
            yield "its Linear needs a name for its features, as in mg.Linear(weights, 'edges')"
        shape = slot.linear.weights.shape
        states = tuple(node.states for node in nodes)
        if is_held:
            states *= 2 if isinstance(slot.factor, Grid) else len(shape) - 1
        if shape[1:] != states:
            yield f"its weights have shape {shape}, and need (features, {', '.join(map(str, states))})"


def slot_of(factor: Factor, scope: Scope) -> Slot | None:
    """None if the factor takes nothing from an example."""
    held = factor
    if isinstance(factor, Grid):
        held = factor.pair_factor
    elif isinstance(factor, Each):
        held = factor.factor
    slot = Slot(factor, scope, held if isinstance(held, Linear) else None)
    return slot if slot.linear is not None or slot.indices_key is not None else None


def is_open(model: Any) -> bool:
    """Whether it is a template, or a graph that needs to be one."""
    if not isinstance(model, nx.Graph):
        return isinstance(model, Template)
    if any(None in shape_in(data) for _, data in model.nodes(data=True) if FACTOR not in data):
        return True
    return any(slot_of(factor, scope) for factor, scope, _ in declared_factors(model))


def template_of(model: Any) -> Template:
    if isinstance(model, Template):
        return model
    if not isinstance(model, nx.Graph):
        raise ModelError(
            f"features and lengths need a graph with a Linear or an open shape, not a {type(model).__name__}"
        )
    return Template(model)


def shape_in(data: dict[str, Any]) -> OpenShape:
    shape = data.get("shape")
    if shape is None or isinstance(shape, str):
        return ()
    return tuple(shape) if hasattr(shape, "__iter__") else (shape,)
