"""A template with one example is an ordinary graph.

A `Linear` on one node becomes that node's costs. On cliques it is a sum of tables, one for each feature,
whose weights are that feature's values: so it becomes one `Each` for each feature that is not all zero.
"""

import math
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import attrs
import networkx as nx
import numpy as np

from msrf_graph.errors import ModelError
from msrf_graph.factors import Each, Grid, Linear
from msrf_graph.model.compiler import compile
from msrf_graph.model.configurations import Shape
from msrf_graph.model.evidence import ByNode, Likelihood
from msrf_graph.model.factor import Factor
from msrf_graph.model.field import Field
from msrf_graph.model.graph import FACTOR, add_factor
from msrf_graph.model.nodes import Node
from msrf_graph.templates.examples import Example, check_keys
from msrf_graph.templates.features import Rows, as_sparse, read_rows, stacked, times
from msrf_graph.templates.template import Slot, Template

_VARIABLES_KEPT = 1 << 21  # in the fields that a template remembers, with their plans
_FIELDS_KEPT = 256


class NodeFeatures(NamedTuple):
    linear: Linear
    node: Hashable
    rows: Rows


class Bound:
    """A template with one example. Making it checks the example, and finds the shape of every node."""

    def __init__(self, template: Template, example: Example) -> None:
        check_keys(template, example.features)
        self.template = template
        self.example = example
        self.unary: list[NodeFeatures] = []
        self.shapes: dict[Hashable, Shape] = {}
        for slot in template.slots:
            if slot.is_unary:
                self._read_unary(slot)
        self._find_shapes()
        for _, name, rows in self.unary:
            if rows.shape[0] != (size := math.prod(self.shapes[name])):
                raise ModelError(
                    f"node {name!r} has {size:,} variables, and {rows.shape[0]:,} rows of features"
                )

    @property
    def structure(self) -> Hashable:
        """A key that is equal for examples which have the same `graph`."""
        if not self._only_unary:
            return self
        return (self.template, *map(self.shapes.get, self.template.nodes))

    def node(self, name: Hashable) -> Node:
        """The node with this example's shape, but not yet with its place in a field."""
        return self.template.nodes[name]._replace(shape=self.shapes[name])

    def graph(self) -> nx.Graph:
        """The example's ordinary graph, without the unary costs that `costs` gives."""
        graph = self.template.graph.copy()
        for name, shape in self.shapes.items():
            if shape:
                graph.nodes[name]["shape"] = shape
        slots = {id(slot.factor) for slot in self.template.slots}
        graph.remove_nodes_from([node for node, factor in graph.nodes(data=FACTOR) if id(factor) in slots])
        for *_, data in graph.edges(data=True):
            if id(data.get("factor")) in slots:
                del data["factor"]
        for slot in self.template.slots:
            if not slot.is_unary:
                for factor in self._factors(slot):
                    add_factor(graph, factor, slot.scope)
        return graph

    def field(self) -> Field:
        """The compiled `graph`."""
        if not self._only_unary:
            return compile(self.graph())
        fields = self.template.memory.setdefault("fields", {})
        field = fields.get(self.structure)
        if field is None:
            variables = sum(len(kept.cardinalities) for kept in list(fields.values()))
            if len(fields) >= _FIELDS_KEPT or variables > _VARIABLES_KEPT:
                fields.clear()
            field = fields[self.structure] = compile(self.graph())
        return field

    def costs(self) -> ByNode:
        """The example's own unary costs, plus those that its nodes' features give."""
        costs = dict(self.example.costs)
        for linear, name, rows in self.unary:
            own = times(rows, linear.weights).reshape(*self.shapes[name], -1)
            if name in costs:
                own += self.node(name).numbers(costs[name], "cost")
            costs[name] = own
        return costs

    @property
    def _only_unary(self) -> bool:
        """Whether the example brings no edges and no features of cliques, so that only its size matters."""
        return len(self.unary) == len(self.template.slots)

    # Shapes

    def _read_unary(self, slot: Slot) -> None:
        name = slot.scope[0]
        rows, shape = rows_for(slot, self.example.features[slot.key], len(self.template.shapes[name]))
        assert slot.linear is not None
        self.unary.append(NodeFeatures(slot.linear, name, rows))
        if shape is not None:
            self._learn_shape(name, shape)

    def _find_shapes(self) -> None:
        """From the declaration, the length, the evidence or the costs, or else a node in the same scope."""
        declared = self.template.shapes
        for name, shape in declared.items():
            if None not in shape:
                self._learn_shape(name, shape)  # type: ignore[arg-type]
            elif self.example.length is not None:
                self._learn_shape(name, (self.example.length,))
            elif (shown := shape_shown(self.example, name, len(shape))) is not None:
                self._learn_shape(name, shown)
        while unknown := [name for name in declared if name not in self.shapes]:
            name, other = next(self._neighbours(set(unknown)), (unknown[0], None))
            if other is None:
                raise ModelError(
                    f"nothing gives node {name!r} its size: give it dense features, evidence or costs, or "
                    "pass lengths="
                )
            self._learn_shape(name, self.shapes[other])

    def _neighbours(self, unknown: set[Hashable]) -> Iterator[tuple[Hashable, Hashable]]:
        """Each node of unknown shape that shares a factor with an array node of known shape, and that one."""
        for _, scope in self.template.factors:
            known = [name for name in scope if self.shapes.get(name)]
            yield from ((name, known[0]) for name in scope if known and name in unknown)

    def _learn_shape(self, name: Hashable, shape: Shape) -> None:
        needed = self.shapes.get(name, self.template.shapes[name])
        if len(shape) != len(needed) or any(side not in (None, own) for side, own in zip(needed, shape)):
            raise ModelError(
                f"node {name!r} has shape {needed}, and some of what is given for it has {shape}"
            )
        self.shapes[name] = shape

    # Cliques

    def _factors(self, slot: Slot) -> Iterator[Factor]:
        """The ordinary factors that stand for a slot on cliques, in this example."""
        factor = slot.factor
        if slot.indices_key is not None:
            factor = attrs.evolve(factor, indices=self.example.features[slot.indices_key])  # type: ignore[misc]
        if slot.linear is None:
            yield factor
            return
        cliques, weights, rows = self._cliques(slot, factor)
        if rows.shape[0] != len(cliques):
            raise ModelError(
                f"the features {slot.key!r} have {rows.shape[0]:,} rows, for {len(cliques):,} cliques"
            )
        columns = as_sparse(rows, len(slot.linear.weights)).tocsc()
        for feature in np.flatnonzero(np.diff(columns.indptr)).tolist():
            own = slice(columns.indptr[feature], columns.indptr[feature + 1])
            where = columns.indices[own]
            table = self.template.table_of(slot.linear, feature)
            yield Each(table, cliques[where], columns.data[own] * weights[where])

    def _cliques(self, slot: Slot, factor: Factor) -> tuple[np.ndarray, np.ndarray, Rows]:
        """Their places (n, arity) in the scope, their weights (n,), and their features."""
        given = self.example.features[slot.key]
        if isinstance(factor, Grid):
            return self._edges(slot, factor, given)
        if not isinstance(factor, Each):
            return np.arange(len(slot.scope))[None], np.ones(1), rows_for(slot, given, 0)[0]
        assert slot.linear is not None and not isinstance(factor.indices, str)
        if (arity := factor.indices.shape[1]) != slot.linear.weights.ndim - 1:
            raise ModelError(
                f"{slot.key!r} has weights of shape {slot.linear.weights.shape}, for cliques of {arity}"
            )
        weights = np.broadcast_to(1.0 if factor.weights is None else factor.weights, len(factor.indices))
        return factor.indices, weights, rows_for(slot, given, 1)[0]

    def _edges(self, slot: Slot, grid: Grid, given: Any) -> tuple[np.ndarray, np.ndarray, Rows]:
        shape = self.shapes[slot.scope[0]]
        directions = list(grid.on_array(shape).edges(np.arange(math.prod(shape)).reshape(shape)))
        if len(shape) == 1:
            given = [given]
        if not isinstance(given, list | tuple) or len(given) != len(directions):
            raise ModelError(
                f"the features {slot.key!r} are a list of {len(directions)} arrays, one for each direction "
                "of the grid, such as (down, right)"
            )
        pieces = []
        for (pairs, _), own in zip(directions, given):
            rows, found = rows_for(slot, own, len(shape))
            if found not in (None, pairs.shape[:-1]) or rows.shape[0] != pairs[..., 0].size:
                raise ModelError(
                    f"the features {slot.key!r} are for {found or rows.shape[0]} edges, where the grid has "
                    f"{pairs.shape[:-1]}"
                )
            pieces.append(rows)
        assert slot.linear is not None
        return (
            np.concatenate([pairs.reshape(-1, 2) for pairs, _ in directions]),
            np.concatenate([np.broadcast_to(own, pairs.shape[:-1]).ravel() for pairs, own in directions]),
            stacked(pieces, len(slot.linear.weights)),
        )


def rows_for(slot: Slot, given: Any, dimensions: int) -> tuple[Rows, Shape | None]:
    """The features that were given for this slot's Linear, as rows, and the shape that they tell."""
    assert slot.linear is not None
    rows, shape = read_rows(given, len(slot.linear.weights), dimensions, f"the features {slot.key!r}")
    if rows.ndim > 1 and slot.linear.forbids:
        raise ModelError(f"some weights of {slot.key!r} are inf, so its features must be categories")
    return rows, shape


def shape_shown(example: Example, name: Hashable, dimensions: int) -> Shape | None:
    """The shape of an open node, if the example's evidence or costs for it tell."""
    evidence: Any = example.evidence.get(name)
    if not isinstance(evidence, Likelihood) and np.ndim(evidence):
        return np.shape(evidence)
    costs: Any = example.costs.get(name)
    for per_state in (evidence.weights if isinstance(evidence, Likelihood) else (), costs):
        if np.ndim(per_state) > dimensions:
            return np.shape(per_state)[:-1]
    return None
