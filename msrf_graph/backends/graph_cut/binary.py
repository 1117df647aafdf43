"""A model as binary variables and submodular pairs, or the reason why it is not one.

1. Families are expanded and hard constraints propagated. A variable with two states left is *free*.
2. Each table is restricted to the states that are left. It may have two free variables at most.
3. The tables on one pair are summed.
4. Some variables' states are swapped, so that every pair attracts.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.backends.graph_cut.pairs import (
    Pairs,
    attraction,
    restricted,
    summed,
    swaps,
    without_dead_ends,
)
from msrf_graph.backends.shared.feasibility import prune
from msrf_graph.errors import ImpossibleEvidence, TooLarge, Unsupported
from msrf_graph.model.cliques import Cliques
from msrf_graph.model.factor import describe
from msrf_graph.model.field import Field
from msrf_graph.model.memory import remembered

_GLANCE = 16  # variables, among which a model of many labels nearly always shows one


class Binary(NamedTuple):
    """It has the variables of the model's expansion. One that is not free has the same state twice."""

    field: Field
    states: np.ndarray | None  # (V, 2) what its states 0 and 1 stand for. None: themselves


def as_binary(field: Field) -> Binary:
    """Raises `Unsupported` if there is none."""
    if _is_ready(field):
        return Binary(field, None)
    try:
        tables = field.expanded(minimise=True)
        if has_hard_tables(tables):
            tables = prune(tables)
        pairs, states = _reduced(tables, (tables.unary < np.inf).tobytes())
    except (TooLarge, Unsupported) as error:
        if not field.structured:
            raise
        families = ", ".join(dict.fromkeys(map(str, field.structured)))
        raise Unsupported(f"after the expansion of {families}: {error}") from error
    with np.errstate(over="ignore"):
        unary = pairs.unary.reshape(-1, 2) + tables.unary[tables.offsets[:-1, None] + states]
    if (np.minimum(unary[:, 0], unary[:, 1]) == np.inf).any():
        raise ImpossibleEvidence
    return Binary(pairs.with_unary(unary.ravel()), states)


def suits(field: Field) -> bool:
    """Whether graph-cut answers this model. The solve does not repeat its work.

    To be quick, it says no to a family on more than two free variables, whose expansion might yet be pairs.
    """
    if field.structured:
        free = field.allowed() > 1
        if any(free[family.variables].sum(axis=1).max() > 2 for family in field.structured):
            return False
    elif _shows_many_labels(field):
        return False
    try:
        as_binary(field)
    except Unsupported:
        return False
    except ImpossibleEvidence:  # which is an answer
        pass
    return True


def has_hard_tables(field: Field) -> bool:
    return bool(field.cliques.costs.max(initial=0) == np.inf)


def _shows_many_labels(field: Field) -> bool:
    """Whether one of the first variables has over two states, and no table could rule one out."""
    offsets = field.offsets[: _GLANCE + 1]
    counts = np.add.reduceat(field.unary[: offsets[-1]] < np.inf, offsets[:-1], dtype=int)
    return counts.max(initial=0) > 2 and not has_hard_tables(field)


@remembered
def _is_ready(field: Field) -> bool:
    """Whether it is binary and submodular as it stands, whatever the evidence. Most images are."""
    cliques = field.cliques
    if field.structured or (cliques.cardinalities != 2).any():
        return False
    if (np.diff(cliques.tables, append=len(cliques.costs)) != 4).any():  # some table is not a pair's
        return False
    tables = cliques.costs.reshape(-1, 2, 2)
    if (tables.diagonal(axis1=1, axis2=2) == np.inf).any():
        return False
    signs = attraction(tables)
    if cliques.weights.min(initial=0) < 0:
        signs = signs[cliques.kinds] * cliques.weights
    return bool((signs >= 0).all())


@remembered
@np.errstate(over="ignore")  # a sum of huge costs is then inf, as it is in the energy
def _reduced(field: Field, given: bytes) -> tuple[Field, np.ndarray]:
    """Steps 2 to 4, for a field of tables. Returns `Binary.field`, less the unary costs, and `Binary.states`.

    `given` says which states are left. It is in bytes, so that the result can be remembered by it.
    """
    counts = field.allowed()
    if counts.max() > 2:
        raise Unsupported(
            f"graph-cut needs variables with two states, and {_name(field, int(counts.argmax()))!r} "
            f"has {counts.max()} that neither the evidence nor a constraint rules out"
        )
    if counts.min() == 0:
        raise ImpossibleEvidence
    # Each variable's first and last state that is left.
    left = np.flatnonzero(np.frombuffer(given, bool))
    ends = np.cumsum(counts)
    states = np.column_stack([left[ends - counts], left[ends - 1]]) - field.offsets[:-1, None]

    unary = np.zeros(states.shape)
    pairs, too_wide = restricted(field.cliques, states, unary)
    if too_wide >= 0:
        raise Unsupported(
            f"graph-cut needs factors on two variables, and {_described(field, too_wide)} "
            "joins more than two that are not observed"
        )
    pairs = without_dead_ends(summed(pairs), unary)

    swapped, frustrated = swaps(pairs, len(states))
    if frustrated >= 0:
        raise Unsupported(
            f"graph-cut needs submodular costs, and {_described(field, pairs.cliques[frustrated])} "
            "has cost(0, 0) + cost(1, 1) > cost(0, 1) + cost(1, 0), summed over the factors on that pair; "
            "no swapping of states mends both it and the pairs that it is connected to"
        )
    states[swapped] = states[swapped, ::-1]
    unary[swapped] = unary[swapped, ::-1]
    for end in range(2):
        turned = swapped[pairs.ends[:, end]]
        pairs.tables[turned] = np.flip(pairs.tables[turned], axis=1 + end)
    return _field_of(pairs, unary), states


def _field_of(pairs: Pairs, unary: np.ndarray) -> Field:
    """With a table for each clique, and nothing but the arrays: no nodes, and no factors."""
    count = len(pairs.ends)
    cliques = Cliques(
        cardinalities=np.full(len(unary), 2, np.int32),
        offsets=2 * np.arange(len(unary) + 1),
        starts=2 * np.arange(count + 1),
        variables=pairs.ends.ravel(),
        kinds=np.arange(count, dtype=np.int32),
        weights=np.ones(count),
        tables=4 * np.arange(count),
        costs=pairs.tables.ravel(),
    )
    return Field({}, unary.ravel(), 0.0, cliques, ())


def _described(field: Field, clique: int) -> str:
    factor = field.kinds[field.cliques.kinds[clique]].factor
    return describe(factor, tuple(_name(field, variable) for variable in field.scope(clique).tolist()))


def _name(field: Field, variable: int) -> object:
    for node in field.nodes.values():
        if variable < node.first + node.size:
            if not node.shape:
                return node.name
            position = np.unravel_index(variable - node.first, node.shape)
            return f"{node.name}{list(map(int, position))}"
    return "a derived variable"
