"""A model that is compiled once, and then gives its field for any parameters.

A learned factor enters a field in one of three ways. Most are a table, which is written anew. One on a single
node is part of the unary costs. The rest are *opaque*: what they expand into is their own affair, so they
are left out, and added again with their new parameters.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np

from msrf_graph.learning.tying import Tying
from msrf_graph.model.cliques import Kind
from msrf_graph.model.compiler import (
    cliques_across,
    compile_nodes,
    extended,
    is_one_clique,
    spans_arrays,
    variables_of,
)
from msrf_graph.model.configurations import table_size
from msrf_graph.model.factor import Factor
from msrf_graph.model.field import Field
from msrf_graph.model.graph import Scope, factors_of
from msrf_graph.model.nodes import Node

_PLAIN_TABLE = 1 << 16  # entries of a table that compiling is sure to make


class Use(NamedTuple):
    """A learned factor, and all its scopes of one shape."""

    factor: Factor
    variables: np.ndarray  # (n, *scope's shape)
    indices: np.ndarray  # its parameters' places in the vector, or -1
    either_way: bool  # it is on an undirected edge, and so must stay symmetric

    def add_counts(self, states: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> None:
        """Add the features of states (n, *scope's shape), with weights (n,), to the vector of all counts."""
        found = self.factor.counts(states, weights)
        if self.either_way:
            found = (found + self.factor.counts(states[:, ::-1], weights)) / 2
        learned = self.indices >= 0
        np.add.at(counts, self.indices[learned], found[learned])


def counts_of(uses: Sequence[Use], states: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """The features' counts, summed over states (n, V) with weights (n,)."""
    counts = np.zeros(size)
    for use in uses:
        rows = states[:, use.variables].reshape(-1, *use.variables.shape[1:])
        use.add_counts(rows.astype(np.int64), weights.repeat(len(use.variables)), counts)
    return counts


class Parametric:
    """One graph, as a function `at` from parameters to fields.

    `undirected` holds the ids of the factors that must stay symmetric.
    """

    def __init__(self, graph: nx.Graph, tying: Tying, undirected: set[int]) -> None:
        self.graph = graph
        self.tying = tying
        self.undirected = undirected
        self.declared = factors_of(graph)
        self.bare = compile_nodes(graph)
        """The nodes and their own costs."""
        self.opaque: list[tuple[Factor, Scope]] = []
        self.unary: list[tuple[Factor, Node]] = []
        in_tables = []
        for factor, scope in self.declared:
            nodes = [self.bare.nodes[name] for name in scope]
            if not scope or not tying.learns(factor):
                in_tables.append((factor, scope))
            elif len(nodes) == 1 and not nodes[0].shape and is_one_clique(factor):
                self.unary.append((factor, nodes[0]))
            elif self._is_tables(factor, nodes):
                in_tables.append((factor, scope))
            else:
                self.opaque.append((factor, scope))
        self.base = extended(self.bare, in_tables)
        """Without the learned factors that are unary or opaque."""
        self.tables = [
            (kind, start)
            for kind, start in zip(self.base.kinds, self.base.cliques.tables)
            if tying.learns(kind.factor)
        ]
        self.uses = self._uses()

    def at(self, parameters: np.ndarray) -> Field:
        return extended(self.filled(self.base, parameters), self.opaque_at(parameters, {}))

    def filled(self, field: Field, parameters: np.ndarray) -> Field:
        """`base`, or a field that was made from it, with the learned tables and unary costs."""
        made: dict[int, Factor] = {}
        if self.tables:
            costs = field.cliques.costs.copy()
            for kind, start in self.tables:
                factor = self.tying.rebuilt(kind.factor, parameters, made)
                costs[start : start + kind.size] = kind._replace(factor=factor).tabulate()
            field = field.with_tables(costs)
        if self.unary:
            unary = field.unary.copy()
            for old, node in self.unary:
                factor = self.tying.rebuilt(old, parameters, made)
                node.per_state(unary)[:] += Kind(factor, (node.states,), (node.name,)).tabulate()
            field = field.with_unary(unary)
        return field

    def opaque_at(self, parameters: np.ndarray, made: dict[int, Factor]) -> list[tuple[Factor, Scope]]:
        return [(self.tying.rebuilt(factor, parameters, made), scope) for factor, scope in self.opaque]

    def use_of(self, factor: Factor, variables: np.ndarray) -> Use:
        return Use(factor, variables, self.tying.indices(factor), id(factor) in self.undirected)

    def _is_tables(self, factor: Factor, nodes: list[Node]) -> bool:
        """Whether its parameters enter only through the tables of itself, or of the factors that it holds."""
        plain = is_one_clique(factor) and not factor.has_family() and not any(node.shape for node in nodes)
        if plain and table_size(tuple(node.states for node in nodes)) <= _PLAIN_TABLE:
            return True
        # Otherwise find out: compile it with other parameters too, and see what has changed.
        scope = tuple(node.name for node in nodes)
        made: dict[int, Factor] = {}
        start = self.tying.start
        step = np.random.default_rng(0).uniform(0.5, 1, len(start))  # any that moves every parameter
        moved = self.tying.rebuilt(factor, start + step, made)
        before = extended(self.bare, [(factor, scope)])
        after = extended(self.bare, [(moved, scope)])
        if before.structured or len(before.kinds) != len(after.kinds):
            return False
        if not np.array_equal(before.unary, after.unary):
            return False
        if not np.array_equal(before.cliques.weights, after.cliques.weights):
            return False
        return all(
            made.get(id(old.factor)) is new.factor or np.array_equal(old.tabulate(), new.tabulate())
            for old, new in zip(before.kinds, after.kinds)
        )

    def _uses(self) -> list[Use]:
        groups: dict[tuple[int, tuple[int, ...]], list[np.ndarray]] = defaultdict(list)
        factors = {}
        for factor, scope in self.declared:
            if not scope or not self.tying.learns(factor):
                continue
            nodes = [self.bare.nodes[name] for name in scope]
            if spans_arrays(nodes):
                variables = cliques_across(nodes)
            elif is_one_clique(factor):
                variables = variables_of(nodes).reshape(1, -1)
            else:
                variables = variables_of(nodes)[None]
            groups[id(factor), variables.shape[1:]].append(variables)
            factors[id(factor)] = factor
        return [
            self.use_of(factors[key], np.concatenate(scopes))._replace(factor=factors[key].on_array(shape))
            for (key, shape), scopes in groups.items()
        ]
