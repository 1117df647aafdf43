"""Any model as one of pairs.

Families are expanded into tables. A table on more than two variables then becomes a *hidden* variable, whose
states are the table's allowed entries and cost what those do. An edge to each of the table's variables
forbids all but the state that the entry gives it.
"""

from typing import NamedTuple

import attrs
import numpy as np

from msrf_graph.backends.shared.arrays import shape_of
from msrf_graph.backends.shared.feasibility import prune
from msrf_graph.display.text import amount
from msrf_graph.errors import ImpossibleEvidence, TooLarge
from msrf_graph.model.assembly import Assembly, Parts, starts_of
from msrf_graph.model.configurations import Shape, configurations, table_size
from msrf_graph.model.family import Family
from msrf_graph.model.field import Field
from msrf_graph.model.generic import Stored
from msrf_graph.model.grouping import grouped
from msrf_graph.model.memory import Memory, remembered
from msrf_graph.simd import BYTES

_MOST_NUMBERS = 1 << 28  # in the messages and tables of hidden variables: 2 GB
_SMALL_TABLES = 1 << 20  # entries of a family, up to which exact tables are better than latent variables
_NUMBER_BYTES = 8
_LANES = BYTES // _NUMBER_BYTES


class Pairs(NamedTuple):
    field: Field  # no clique has more than two variables; the hidden ones come last
    order: np.ndarray  # (V,) uint32: the model's own, with each hidden variable before its table's last


class _Wide(NamedTuple):
    """A table on more than two variables."""

    shape: Shape
    cliques: np.ndarray  # that share it
    costs: np.ndarray  # flat
    allowed: int  # the number of its finite entries


def as_pairs(field: Field) -> tuple[Field, Pairs]:
    """The model as tables, and as pairs. The tables have latent variables only if nothing else fits."""
    tables = field
    if field.structured:
        tables = prune(field.expanded(minimise=not _needs_latents(field)))
    if all(len(kind.shape) <= 2 for kind in tables.kinds):
        return tables, Pairs(tables, np.arange(len(tables.cardinalities), dtype=np.uint32))
    pairs, order = _with_hidden(tables)
    unary = np.concatenate([tables.unary, pairs.unary[len(tables.unary) :]])
    return tables, Pairs(pairs.with_unary(unary), order)


@remembered
def _needs_latents(field: Field) -> bool:
    """Whether a family has large tables, and an expansion that has to be summed."""

    def is_large(family: Family) -> bool:
        return len(family) * table_size(shape_of(field, family.variables)) > _SMALL_TABLES

    large = tuple(family[:1] for family in field.structured if is_large(family))
    expanded = attrs.evolve(field, structured=large, memory=Memory.empty()).expanded()
    return expanded.declared > field.declared


@remembered
def _with_hidden(field: Field) -> Pairs:
    """A field of tables, as pairs. The unary costs are set only for the hidden variables."""
    wide = _wide_tables(field)
    if not all(table.allowed for table in wide):
        raise ImpossibleEvidence
    _check_size(wide)
    hidden_states = np.repeat([table.allowed for table in wide], [len(table.cliques) for table in wide])
    cardinalities = np.concatenate([field.cardinalities, hidden_states], dtype=np.int32, casting="unsafe")

    # The cliques of one or two variables stay as they are.
    cliques = field.cliques
    arities = np.diff(cliques.starts)
    narrow = arities <= 2
    kept = cliques._replace(
        starts=starts_of(arities[narrow]),
        variables=cliques.variables[narrow.repeat(arities)],
        kinds=cliques.kinds[narrow],
        weights=cliques.weights[narrow],
    )
    assembly = Assembly(cardinalities, Parts(kept, field.kinds, (), ()))

    # Each of the others becomes a hidden variable, with an edge to each variable of its scope.
    unary = [np.zeros(len(field.unary))]
    turns = [np.arange(len(field.cardinalities), dtype=float)]  # the variables are ordered by these
    first = len(field.cardinalities)
    for table in wide:
        entries = np.flatnonzero(table.costs < np.inf)
        hidden = first + np.arange(len(table.cliques))
        first += len(table.cliques)
        scopes = field.scopes(table.cliques)  # (cliques, arity)
        states = configurations(table.shape, entries)  # (entries, arity)
        for axis, count in enumerate(table.shape):
            agree = np.where(states[:, axis, None] == np.arange(count), 0.0, np.inf)
            assembly.add(Stored(agree.ravel(), agree.shape), np.column_stack([hidden, scopes[:, axis]]))
        unary.append(np.outer(cliques.weights[table.cliques], table.costs[entries]).ravel())
        turns.append(scopes.max(axis=1) - 0.5)  # just before the last of its scope
    pairs = Field(field.nodes, np.concatenate(unary), field.constant, *assembly.finish([]))
    return Pairs(pairs, np.argsort(np.concatenate(turns), kind="stable").astype(np.uint32))


def _wide_tables(field: Field) -> list[_Wide]:
    cliques = field.cliques
    wide = []
    for kind, members, start in zip(field.kinds, grouped(cliques.kinds, len(field.kinds)), cliques.tables):
        if len(kind.shape) > 2 and len(members):
            costs = cliques.costs[start : start + kind.size]
            wide.append(_Wide(kind.shape, members, costs, int(np.count_nonzero(costs < np.inf))))
    return wide


def _check_size(wide: list[_Wide]) -> None:
    numbers = 0
    for table in wide:
        # Each clique has unary costs, and a message for each axis.
        numbers += len(table.cliques) * (len(table.shape) + 1) * max(table.allowed, _LANES)
        # Each axis has a table, which is stored as costs and from either end.
        numbers += 3 * table.allowed * sum(max(states, _LANES) for states in table.shape)
    if numbers > _MOST_NUMBERS:
        raise TooLarge(
            f"trws needs a state for each allowed entry of a factor on more than two variables, which would "
            f"take {amount(_NUMBER_BYTES * numbers)}, "
            f"and the limit is {amount(_NUMBER_BYTES * _MOST_NUMBERS)}"
        )
