"""What BIF, XMLBIF and NET files all hold: a Bayesian network whose names are text.

Each format has its own syntax. The checks on what is read, and on what is to be written, are here.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

import networkx as nx
import numpy as np

from msrf_graph.errors import FormatError, TooLarge
from msrf_graph.factors import CPT
from msrf_graph.formats.weights import weights_of
from msrf_graph.model.configurations import MAX_TABLE_ENTRIES, check_entries, table_size
from msrf_graph.model.field import Field
from msrf_graph.model.graph import add_factor
from msrf_graph.model.network import MAX_PARENTS, TOLERANCE, flaw_of, network_of, sums_to_one

_DIGITS = 15  # a float's further digits are only the noise of turning a cost back into a weight


class Variable(NamedTuple):
    name: str
    states: list[str]


class Distribution(NamedTuple):
    """A child and its parents, with the text of its table."""

    child: str
    parents: list[str]
    table: str


class Conditional(NamedTuple):
    """P(child | parents), to be written. `rows` is laid out as `TableReader` returns it."""

    child: Variable
    parents: list[Variable]
    rows: np.ndarray


TableReader = Callable[[str, Variable, list[Variable]], np.ndarray]
"""From a table's text, its child and its parents, to rows over the child's states.

There is a row for each configuration of the parents, with the last parent changing fastest.
"""


def build(variables: list[Variable], families: list[Distribution], read_table: TableReader) -> nx.Graph:
    """The graph of a file's declarations, if they make a whole Bayesian network."""
    _check_variables(variables)
    by_name = {variable.name: variable for variable in variables}
    _check_families(families, by_name)
    graph = nx.Graph()
    for variable in variables:
        graph.add_node(variable.name, states=variable.states)
    for family in families:
        child = by_name[family.child]
        parents = [by_name[name] for name in family.parents]
        shape = [len(variable.states) for variable in (*parents, child)]
        try:
            weights = read_table(family.table, child, parents).reshape(shape)
            _check_weights(weights, parents)
        except ValueError as error:  # ours, or numpy's for a word that is not a number
            raise FormatError(f"the probabilities of {child.name!r} are not valid: {error}") from None
        add_factor(graph, CPT(weights), [*family.parents, child.name])
    return graph


def read_rows(text: str, child: Variable, parents: list[Variable]) -> np.ndarray:
    """The `TableReader` for plain numbers, with the child's state changing fastest."""
    numbers = text.split()
    needed = len(child.states) * configurations(parents)
    if len(numbers) != needed:
        raise FormatError(
            f"there are {len(numbers):,} numbers, and its states and its parents' call for {needed:,}"
        )
    return np.array(numbers, float).reshape(-1, len(child.states))


def configurations(variables: Iterable[Variable]) -> int:
    return math.prod(len(variable.states) for variable in variables)


def _repeated(names: list[str]) -> str | None:
    if len(set(names)) == len(names):
        return None
    return Counter(names).most_common(1)[0][0]


def _check_variables(variables: list[Variable]) -> None:
    if not variables:
        raise FormatError("it is empty: it declares no variable")
    if (name := _repeated([variable.name for variable in variables])) is not None:
        raise FormatError(f"two variables have the name {name!r}")
    for variable in variables:
        if not variable.states:
            raise FormatError(f"variable {variable.name!r} has no states")
        if (state := _repeated(variable.states)) is not None:
            raise FormatError(f"variable {variable.name!r} has two states named {state!r}")


def _check_families(families: list[Distribution], variables: dict[str, Variable]) -> None:
    entries = 0
    for child, parents, _ in families:
        scope = [*parents, child]
        for name in scope:
            if name not in variables:
                raise FormatError(f"the table of {child!r} names {name!r}, which is not a declared variable")
        if (twice := _repeated(scope)) is not None:
            raise FormatError(f"the table of {child!r} names {twice!r} twice")
        if len(parents) > MAX_PARENTS:
            raise TooLarge(f"{child!r} has more than the limit of {MAX_PARENTS} parents")
        entries += configurations(variables[name] for name in scope)
    if entries > MAX_TABLE_ENTRIES:
        raise TooLarge(f"its tables would have more than the limit of {MAX_TABLE_ENTRIES:,} entries")
    if (twice := _repeated([family.child for family in families])) is not None:
        raise FormatError(f"variable {twice!r} has two tables")
    parents_of = {family.child: family.parents for family in families}
    for name in variables:
        if name not in parents_of:
            raise FormatError(f"it is not a whole network: variable {name!r} has no table")
    if not nx.is_directed_acyclic_graph(nx.DiGraph(parents_of)):
        raise FormatError("its variables are their own ancestors; a Bayesian network has no cycle")


def _check_weights(weights: np.ndarray, parents: list[Variable]) -> None:
    if weights.min() < 0:
        raise FormatError(f"{weights.min():g} is negative")
    normalised = sums_to_one(weights)
    if normalised.all():
        return
    row = np.unravel_index(normalised.argmin(), normalised.shape)
    given = ", ".join(repr(parent.states[state]) for parent, state in zip(parents, row))
    which = f"the row for {given}" if parents else "the row"
    total = sum(weights[row].tolist())
    raise FormatError(f"{which} does not sum to 1 within {TOLERANCE}, but to {total:g}")


def conditionals(field: Field, format_name: str) -> list[Conditional]:
    """The field's tables in the order of its nodes, if it is a Bayesian network whose names can be text."""
    if flaw := flaw_of(field):
        raise FormatError(
            f"{format_name} holds Bayesian networks, in which each node is last in the scope of one table "
            f"that sums to 1 along it, and this model is not one: {flaw}; write .uai"
        )
    variables = []
    for node in field.nodes.values():
        labels = node.labels or range(node.states)
        if node.shape or not all(isinstance(name, str | int | np.integer) for name in (node.name, *labels)):
            raise FormatError(
                f"{format_name} names are text, so those of node {node.name!r} would be lost; write .uai"
            )
        variables.append(Variable(str(node.name), [str(label) for label in labels]))
    if len(variables) < len(field.cardinalities):
        raise FormatError(f"{format_name} has no names for a factor's derived variables; write .uai")
    _check_variables(variables)  # as text, 1 and "1" are one name
    network = network_of(field)
    parents = [network.parents(child).tolist() for child in range(len(variables))]
    shapes = [tuple(field.cardinalities[[*own, child]].tolist()) for child, own in enumerate(parents)]
    check_entries(sum(map(table_size, shapes)), "the network")
    return [
        Conditional(
            child=variables[child],
            parents=[variables[parent] for parent in own],
            rows=weights_of(network.costs(child)).reshape(-1, len(variables[child].states)),
        )
        for child, own in enumerate(parents)
    ]


def check_name(name: str, fits: bool, format_name: str) -> None:
    """Refuse to write a name that no format holds, or that does not fit this one."""
    if not (name and name.isprintable() and fits):
        raise FormatError(f"{format_name} cannot hold the name {name!r}; use plain words, or write .uai")


def render_row(row: np.ndarray, separator: str = " ") -> str:
    return separator.join(f"{probability:.{_DIGITS}g}" for probability in row.tolist())
