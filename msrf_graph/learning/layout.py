"""Finds each variable's table among those of all the models, so that what is tied has one place."""

from collections.abc import Hashable
from typing import NamedTuple

import networkx as nx
import numpy as np

from msrf_graph.factors.noisy_or import NoisyOr, links
from msrf_graph.factors.table import Table
from msrf_graph.learning.choices import Choices, members_of
from msrf_graph.learning.examples import Group
from msrf_graph.learning.tables import TiedTable, has_own_step
from msrf_graph.model.assembly import Assembly
from msrf_graph.model.cliques import Kind
from msrf_graph.model.compiler import cliques_across, is_one_clique, spans_arrays, variables_of
from msrf_graph.model.configurations import Shape, check_entries, table_size
from msrf_graph.model.factor import Factor
from msrf_graph.model.graph import declared_factors
from msrf_graph.model.network import is_network, network_of
from msrf_graph.model.nodes import Node
from msrf_graph.queries.interventions import INTERVENED


class NotCountable(Exception):
    """The models are not all Bayesian networks, or have parameters that only gradients can learn."""


class TableUse(NamedTuple):
    """A table's number, and the variables (n, arity) on which it lies in one model."""

    table: int
    scopes: np.ndarray
    own_rows: bool = False  # each of the n has a row of the table to itself


class _Recorder(Assembly):
    """A builder that notes which factor goes where, and makes no table."""

    def __init__(self, cardinalities: np.ndarray) -> None:
        super().__init__(cardinalities)
        self.added: list[tuple[Factor, Shape, np.ndarray]] = []

    def add_checked(self, factor: Factor, shape: Shape, scopes: np.ndarray, weights: np.ndarray) -> None:
        if (weights != 1).any():
            raise NotCountable
        self.added.append((factor, shape, scopes))


class NetworkLayout:
    """The distinct tables of some Bayesian networks, and where each is used.

    Raises `NotCountable` unless counting can learn all that is to be learned.
    """

    tied: list[TiedTable]
    uses: list[list[TableUse]]  # of each group

    def __init__(self, groups: list[Group], choices: Choices) -> None:
        if not all(is_network(group.field) and not group.field.derivations for group in groups):
            raise NotCountable
        self.tied = []
        self._choices = choices
        self._numbers: dict[Hashable, int] = {}
        self._root_costs: list[tuple[int, Node, np.ndarray, int]] = []  # group, node, variables, table
        self.uses = [self._uses_of(number, group) for number, group in enumerate(groups)]
        self._check_all_is_learned()

    def write_root_costs(self, graphs: list[nx.Graph], costs: list[np.ndarray]) -> None:
        """Put each table's costs, where they are a root's own, into the graphs of the groups."""
        for group, node, roots, table in self._root_costs:
            attributes = graphs[group].nodes[node.name]
            cost = np.array(attributes["cost"], float)
            cost.reshape(-1, node.states)[0 if cost.ndim == 1 else roots - node.first] = costs[table]
            attributes["cost"] = cost

    def _uses_of(self, number: int, group: Group) -> list[TableUse]:
        field = group.field
        uses = [
            TableUse(self._number_of(factor, shape), scopes) for factor, shape, scopes in self._added(group)
        ]
        tables = np.zeros(len(field.cardinalities), int)  # of each variable
        for use in uses:
            np.add.at(tables, use.scopes[:, -1], 1)
        is_root = np.zeros(len(tables), bool)
        is_root[network_of(field).roots] = True
        if tables.max(initial=0) > 1 or not (is_root | (tables == 1)).all():
            raise NotCountable
        for node in field.nodes.values():
            cost = group.graph.nodes[node.name].get("cost")
            own = node.per_variable(tables).ravel()
            if cost is not None and (np.reshape(cost, (-1, node.states)).any(axis=1) & (own > 0)).any():
                raise NotCountable  # a root's distribution is split between its costs and a factor
            if not own.all():
                uses.append(self._root_use(number, group, node, np.flatnonzero(own == 0)))
        return uses

    def _added(self, group: Group) -> list[tuple[Factor, Shape, np.ndarray]]:
        """The factor of each clique, as compiling finds it."""
        recorder = _Recorder(group.field.cardinalities)
        for factor, scope, on_edge in declared_factors(group.graph):
            nodes = [group.field.nodes[name] for name in scope]
            if on_edge and not group.graph.is_directed() and not self._choices.is_fixed(factor):
                raise NotCountable  # it has no first end
            if spans_arrays(nodes):
                recorder.add(factor, cliques_across(nodes))
            elif any(node.shape for node in nodes) or not is_one_clique(factor):
                factor.expand(variables_of(nodes), recorder)
            elif nodes:
                shape = tuple(node.states for node in nodes)
                recorder.added.append((factor, shape, variables_of(nodes)[None]))
        if recorder.unary:  # costs that belong to no factor object
            raise NotCountable
        return recorder.added

    def _number_of(self, factor: Factor, shape: Shape) -> int:
        key = id(factor), shape
        if key not in self._numbers:
            learned = id(factor) in self._choices.factors and not self._choices.is_fixed(factor)
            can_learn = isinstance(factor, Table | NoisyOr) or has_own_step(factor)
            if isinstance(factor, NoisyOr):
                costs = links.costs_of(factor)
            else:
                check_entries(table_size(shape), type(factor).__name__)
                costs = Kind(factor, shape, ()).tabulate().reshape(shape)
            self._add(key, TiedTable(factor, costs, learned and can_learn))
        return self._numbers[key]

    def _root_use(self, number: int, group: Group, node: Node, places: np.ndarray) -> TableUse:
        """For those of a node's variables whose distribution is their own cost."""
        roots = node.first + places
        costs = node.per_state(group.field.unary).reshape(-1, node.states)[places]
        attributes = group.graph.nodes[node.name]
        given = attributes.get("cost")
        is_one_for_each = np.ndim(given) > 1 and len(roots) > 1  # too many to learn
        if given is None or is_one_for_each or attributes.get(INTERVENED):
            table = self._add((number, node.name, None), TiedTable(node.name, costs, learned=False))
            return TableUse(table, roots[:, None], own_rows=True)
        key = node.name, costs[0].tobytes()  # graphs that agree on a root share it
        if key not in self._numbers:
            self._add(key, TiedTable(node.name, costs[0], learned=not self._choices.is_fixed(node.name)))
        if self.tied[self._numbers[key]].learned:
            self._root_costs.append((number, node, roots, self._numbers[key]))
        return TableUse(self._numbers[key], roots[:, None])

    def _add(self, key: Hashable, table: TiedTable) -> int:
        self._numbers[key] = len(self.tied)
        self.tied.append(table)
        return self._numbers[key]

    def _check_all_is_learned(self) -> None:
        """Each factor with parameters must be one table, and share them with no other."""
        owners = [table.owner for table in self.tied if table.learned and isinstance(table.owner, Factor)]
        values = [getattr(owner, name) for owner in owners for name in owner.learned]
        distinct = [*owners, *(value for value in values if isinstance(value, np.ndarray))]
        counted = set(map(id, distinct))
        if len(counted) < len(distinct):
            raise NotCountable
        for key, factor in self._choices.factors.items():
            has_parameters = len(factor.learned) > len(members_of(factor))
            if has_parameters and key not in counted and not self._choices.is_fixed(factor):
                raise NotCountable
