"""`compile`: read a networkx graph, check it, and number its variables and cliques."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import networkx as nx
import numpy as np

from msrf_graph.display.text import amount
from msrf_graph.errors import ModelError, TooLarge
from msrf_graph.model.assembly import Assembly, Parts
from msrf_graph.model.cliques import Kind
from msrf_graph.model.configurations import Shape
from msrf_graph.model.edges import check_arcs, check_symmetric
from msrf_graph.model.factor import Factor, describe
from msrf_graph.model.family import overrides
from msrf_graph.model.field import Field
from msrf_graph.model.generic import GenericFamily
from msrf_graph.model.graph import FACTOR, Scope, declared_factors
from msrf_graph.model.nodes import Node, read_node
from msrf_graph.model.probes import Probe

MAX_STATES = 1 << 30
"""The most states, summed over all variables, that a model may have."""

_MANY_NODES = 8  # from which one array of their costs is quicker than one for each

Model: TypeAlias = nx.Graph | Field


def compile(model: Model) -> Field:
    """Check a graph and freeze it. `mg.compile` is this, but it also takes a graph that needs an example."""
    if isinstance(model, Field):
        return model
    if not isinstance(model, nx.Graph):
        if isinstance(getattr(model, "graph", None), nx.Graph):
            raise ModelError("this needs a complete model, and a Template is none; mg.bind gives one")
        raise ModelError(
            f"a model is a networkx graph or a compiled Field, not {type(model).__name__}; "
            "use mg.read for a file and mg.from_pgmpy for a pgmpy model"
        )
    nodes, cardinalities, unary = _read_nodes(model)
    declarations = _Declarations(nodes, unary, Assembly(cardinalities))
    on_edges = []  # the factors on edges whose direction could matter
    for factor, scope, on_edge in declared_factors(model):
        if on_edge and scope[0] == scope[1]:
            raise ModelError(f"node {scope[0]!r} has a factor on an edge to itself; use its 'cost'")
        shape = declarations.add(factor, scope)
        if on_edge and (model.is_directed() or not factor.symmetric):
            on_edges.append(Kind(factor, shape, scope))
    field = declarations.finish()
    if on_edges:
        if model.is_directed():
            check_arcs(on_edges)
        else:
            check_symmetric(on_edges)
    return field


def compile_nodes(graph: nx.Graph) -> Field:
    """The nodes and their own costs, with no factor."""
    nodes, cardinalities, unary = _read_nodes(graph)
    return _Declarations(nodes, unary, Assembly(cardinalities)).finish()


def extended(field: Field, factors: Sequence[tuple[Factor, Scope]]) -> Field:
    """The field with more factors. What it has is not compiled again."""
    if not factors:
        return field
    assembly = Assembly(
        field.cardinalities, Parts(field.cliques, field.kinds, field.structured, field.derivations)
    )
    declarations = _Declarations(field.nodes, field.unary.copy(), assembly)
    declarations.constant = field.constant
    declarations.scopes = list(field.declarations)
    for factor, scope in factors:
        declarations.add(factor, scope)
    return declarations.finish()


class _Declarations:
    """Hands a graph's factors to the assembly in few calls, as a call takes longer than a small table.

    `add` sorts each factor. One on no node goes to the constant, and one on a single node to the unary costs.
    The others wait in one of three groups until `finish`.
    """

    def __init__(self, nodes: Mapping[Hashable, Node], unary: np.ndarray, assembly: Assembly) -> None:
        self.constant = 0.0
        self.scopes: list[tuple[Scope, Factor | None]] = []  # these become `Field.declarations`
        self._nodes = nodes
        self._unary = unary
        self._assembly = assembly
        # Cliques with a table: each one's kind and arity, and their variables end to end.
        self._kinds: list[int] = []
        self._arities: list[int] = []
        self._variables: list[int] = []
        # Cliques with no table, by the id of their factor and their shape: each one's variables.
        self._untabulated: dict[tuple[int, Shape], tuple[Kind, list[tuple[int, ...]]]] = {}
        # Factors that may be many cliques: they are on an array node, or have an `expand`.
        self._composite: list[tuple[Factor, Scope]] = []

    def add(self, factor: Factor, scope: Scope) -> Shape:
        """Returns the numbers of states of the scope's nodes."""
        nodes = [self._nodes[name] for name in scope]
        # A tuple for each field of `Node`, with an entry for each node. One `zip` is quicker than four loops.
        _, variables, _, shape, array_shapes, labels = zip(*nodes) if scope else [()] * len(Node._fields)
        is_on_array = any(array_shapes)
        self.scopes.append((scope, factor if is_on_array else None))
        if factor.compares and any(labels) and len(set(labels)) > 1:
            _check_labels(factor, nodes)
        if is_on_array or not is_one_clique(factor):
            self._composite.append((factor, scope))
            return shape
        try:
            factor.check(shape)
        except ModelError as error:
            raise ModelError(f"{describe(factor, scope)}: {error}") from error
        self._assembly.scope = scope
        if not scope:
            self.constant += float(Kind(factor, shape, scope).tabulate()[0])
        elif len(scope) == 1:
            nodes[0].per_state(self._unary)[:] += Kind(factor, shape, scope).tabulate()
        elif not factor.has_family() and (kind := self._assembly.table_for(factor, shape)) is not None:
            self._kinds.append(kind)
            self._arities.append(len(scope))
            self._variables.extend(variables)
        else:
            _, rows = self._untabulated.setdefault((id(factor), shape), (Kind(factor, shape, scope), []))
            rows.append(variables)
        return shape

    def finish(self) -> Field:
        assembly = self._assembly
        assembly.add_cliques(
            np.array(self._kinds, np.int32),
            np.array(self._arities, np.int64),
            np.array(self._variables, np.int32),
            np.ones(len(self._kinds)),
        )
        for kind, rows in self._untabulated.values():
            assembly.scope = kind.scope
            assembly.add_checked(kind.factor, kind.shape, np.array(rows, np.int32), np.ones(len(rows)))
        for factor, scope in self._composite:
            assembly.scope = scope
            nodes = [self._nodes[name] for name in scope]
            try:
                if spans_arrays(nodes):
                    assembly.add(factor, cliques_across(nodes))
                else:
                    factor.expand(variables_of(nodes), assembly)
            except ModelError as error:
                raise ModelError(f"{describe(factor, scope)}: {error}") from error
        parts = assembly.finish(assembly.take_families())

        unary = self._unary
        if (derived_states := parts.cliques.offsets[-1] - len(unary)) > 0:
            unary = np.concatenate([unary, np.zeros(derived_states)])
        for variables, costs in assembly.unary:
            places = parts.cliques.offsets[variables, None] + np.arange(costs.shape[1])
            unary += np.bincount(places.ravel(), costs.ravel(), len(unary))

        generic = [family for family in parts.structured if isinstance(family, GenericFamily)]
        probes = tuple(Probe.of(family.factor.cost, family.shape, str(family)) for family in generic)
        return Field(self._nodes, unary, self.constant, *parts, probes, tuple(self.scopes))


def is_one_clique(factor: Factor) -> bool:
    """Whether it has no `expand` of its own."""
    return not overrides(type(factor), Factor, "expand")


def add_costs(
    nodes: Mapping[Hashable, Node], unary: np.ndarray, chosen: list[Node], costs: list[Any]
) -> None:
    """Add the chosen nodes' costs to `unary`, and check them."""
    with np.errstate(invalid="ignore"):
        if (rows := _as_rows(chosen, costs)) is not None:
            offsets = np.array([node.offset for node in chosen])
            unary[offsets[:, None] + np.arange(rows.shape[1])] += rows
        else:
            for node, cost in zip(chosen, costs):
                node.per_state(unary)[...] += node.numbers(cost, "cost")
    if not unary.min(initial=0) > -np.inf:
        name = next(name for name, node in nodes.items() if not node.per_state(unary).min() > -np.inf)
        raise ModelError(f"the cost of node {name!r} holds NaN or -inf; a cost is a number or inf")


def _as_rows(nodes: list[Node], costs: list[Any]) -> np.ndarray | None:
    """The costs as one array, if they are those of many plain nodes with one number of states."""
    if len(nodes) < _MANY_NODES:
        return None
    sizes = {(node.states, node.shape) for node in nodes}
    if sizes != {(nodes[0].states, ())}:
        return None
    try:
        rows = np.array(costs, float)
    except (TypeError, ValueError):  # node by node, the error will name its node
        return None
    return rows if rows.shape == (len(nodes), nodes[0].states) else None


def _read_nodes(graph: nx.Graph) -> tuple[dict[Hashable, Node], np.ndarray, np.ndarray]:
    """The nodes, each variable's number of states (V,), and the unary costs, end to end."""
    nodes = {}
    chosen = []  # the nodes that have costs
    costs = []
    states = []  # of each node
    sizes = []  # each node's number of variables
    first = 0  # the next node's first variable
    offset = 0  # where its costs will start
    for name, data in graph.nodes(data=True):
        if FACTOR in data:
            continue
        node = nodes[name] = read_node(name, data, first, offset)
        size = node.size if node.shape else 1
        states.append(node.states)
        sizes.append(size)
        first += size
        offset += size * node.states
        if (cost := data.get("cost")) is not None:
            chosen.append(node)
            costs.append(cost)
    if offset > MAX_STATES:
        raise TooLarge(
            f"the model's variables have {offset:,} states in all, whose costs alone take "
            f"{amount(8 * offset)}; the limit is {MAX_STATES:,} states"
        )
    unary = np.zeros(offset)
    if costs:
        add_costs(nodes, unary, chosen, costs)
    return nodes, np.array(states, np.int32).repeat(sizes), unary


def spans_arrays(nodes: list[Node]) -> bool:
    """Whether a scope has an array node and more."""
    return len(nodes) > 1 and any(node.shape for node in nodes)


def cliques_across(nodes: list[Node]) -> np.ndarray:
    """A clique (positions, arity) at each position of the array nodes. A plain node is in all of them."""
    shapes = {node.shape for node in nodes if node.shape}
    if len(shapes) > 1:
        raise ModelError(f"its array nodes need one shape, and have {' and '.join(map(str, sorted(shapes)))}")
    return np.stack(np.broadcast_arrays(*(node.variables for node in nodes)), axis=-1).reshape(-1, len(nodes))


def variables_of(nodes: list[Node]) -> np.ndarray:
    """Those of plain nodes (arity,), or of one array node, in its shape."""
    if len(nodes) == 1 and nodes[0].shape:
        return nodes[0].variables
    return np.array([node.first for node in nodes], np.int32)


def _check_labels(factor: Factor, nodes: list[Node]) -> None:
    """A factor that compares indices would not compare the labels, if those were listed in two orders."""
    first_seen: dict[Hashable, tuple[int, Node]] = {}
    for node in nodes:
        for index, label in enumerate(node.labels or range(node.states)):
            other_index, other = first_seen.setdefault(label, (index, node))
            if other_index != index:
                raise ModelError(
                    f"{describe(factor, tuple(node.name for node in nodes))} compares states by their "
                    f"position, and {label!r} is at {other_index} in node {other.name!r} but at {index} in "
                    f"node {node.name!r}; list the states in one order"
                )
