"""What users say about nodes (evidence, assignments, starting points), as flat arrays."""

from collections.abc import Hashable, Mapping
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from msrf_graph.errors import ImpossibleEvidence, ModelError
from msrf_graph.model.compiler import add_costs
from msrf_graph.model.field import Field
from msrf_graph.model.nodes import UNOBSERVED, Node

ByNode = Mapping[Any, Any]


@attrs.frozen(eq=False)
class Likelihood:
    """Soft evidence: a weight for each state of a node, which multiplies the model's."""

    weights: ArrayLike


def condition(field: Field, evidence: ByNode | None = None, costs: ByNode | None = None) -> Field:
    """The field with evidence and extra costs added to its unary costs."""
    if evidence or costs:
        unary = field.unary.copy()
        observe(field, unary, evidence, costs)
        field = field.with_unary(unary)
    if field.constant == np.inf:
        raise ImpossibleEvidence
    if field.unary.max(initial=0) == np.inf and not field.allowed().all():
        name = _node_of(field, int(field.allowed().argmin()))
        raise ImpossibleEvidence(
            f"the evidence is impossible: with the node's costs, it forbids every state of {name!r} (proved)"
        )
    return field


def observe(field: Field, unary: np.ndarray, evidence: ByNode | None, costs: ByNode | None) -> None:
    """Add evidence and extra costs to `unary`."""
    if costs:
        add_costs(field.nodes, unary, list(map(field.node, costs)), list(costs.values()))
    for name, value in (evidence or {}).items():
        node = field.node(name)
        observe_node(node, node.per_state(unary), value)


def _node_of(field: Field, variable: int) -> Hashable:
    return next(name for name, node in field.nodes.items() if variable < node.first + node.size)


def observe_node(node: Node, costs: np.ndarray, value: Any) -> None:
    """Add one node's evidence to its `costs` (*shape, states): `inf` on all but the state observed."""
    if isinstance(value, Likelihood):
        with np.errstate(divide="ignore"):
            costs -= np.log(_weights(node, value.weights, "likelihood"))
    elif node.shape:
        states = node.observed_array(value)[..., None]
        costs[(states != np.arange(node.states)) & (states != UNOBSERVED)] = np.inf
    elif (state := node.observed(value)) != UNOBSERVED:
        costs[:state] = costs[state + 1 :] = np.inf


def _weights(node: Node, value: Any, what: str) -> np.ndarray:
    weights = node.numbers(value, what)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ModelError(f"the {what} of node {node.name!r} must be finite and not negative")
    return weights


def states_of(field: Field, assignment: ByNode) -> np.ndarray:
    """The state indices (V,) of an assignment of labels to all nodes."""
    for name in assignment:
        field.node(name)  # which raises if there is none
    states = np.zeros(len(field.cardinalities), np.int32)
    for name, node in field.nodes.items():
        if name not in assignment:
            raise ModelError(f"the assignment gives no state to node {name!r}")
        if np.ma.is_masked(assignment[name]):
            raise ModelError(f"the assignment masks some variables of node {name!r}")
        value = node.state_array(assignment[name]) if node.shape else node.state(assignment[name])
        node.per_variable(states)[...] = value
    return field.derive(states)


def starting_weights(field: Field, init: ByNode | None) -> np.ndarray:
    """Flat weights from a backend's `init`, which gives nodes a label or a distribution. Default: 1."""
    flat = np.ones(len(field.unary))
    if init is not None and not isinstance(init, Mapping):
        raise ModelError("init maps nodes to a state or to probabilities, as an earlier answer does")
    for name, value in (init or {}).items():
        node = field.node(name)
        if node.shape and np.shape(value) == node.shape:
            weights = node.state_array(value)[..., None] == np.arange(node.states)
        elif node.shape or isinstance(value, list | np.ndarray):
            weights = _weights(node, value, "init")
        else:
            weights = np.arange(node.states) == node.state(value)
        if not weights.any(axis=-1).all():
            raise ModelError(f"the init of node {name!r} gives no state any weight")
        node.per_state(flat)[...] = weights
    return flat
