"""The joint marginal of a few variables, from a collect pass that *holds* them and eliminates the others.

What is left is some tables and messages on the held variables alone. Their sum is -ln p, but for a constant.

This is variable elimination as textbooks have it. It is for the many small queries that are put to a
network, each on other nodes. They take longer to plan than to answer, so it plans as little as it can,
and leaves families, pruning by constraints and cutsets to `scopes`.
"""

import math

import numpy as np

from msrf_graph.backends.junction_tree import collect
from msrf_graph.backends.junction_tree.buckets import HELD, State, Tree, locate, tree_of
from msrf_graph.backends.junction_tree.draft import Estimate, plain_tree, scheduled
from msrf_graph.backends.junction_tree.messages import ZEROS, Messages
from msrf_graph.backends.junction_tree.order import NO_ORDER, OrderSearch
from msrf_graph.backends.junction_tree.stages import Stage
from msrf_graph.backends.junction_tree.waves import waves_of
from msrf_graph.backends.shared.arrays import cheapest, first_least, to_weights
from msrf_graph.errors import ImpossibleEvidence
from msrf_graph.kernels import inline, kernel
from msrf_graph.kernels.interpreting import interpretable
from msrf_graph.model.cliques import Cliques
from msrf_graph.model.field import Field
from msrf_graph.model.memory import remembered_by_scopes
from msrf_graph.model.nodes import Node
from msrf_graph.model.pruning import barren_variables

_MOST_WORK = 1e8  # from which all that the full planning can save outweighs its time
_MOST_ENTRIES = 1 << 16  # of the joint, which is summed without vectors
_BYTES_A_WORK = 8  # at most one float of a message for each entry of a bucket
_FEW_VARIABLES = 16  # up to which the table of all variables is considered
_FEW_TERMS = 30_000  # configurations times cliques, which take as long as planning does
_NONE = np.empty(0)


def joint_by_holding(
    field: Field, nodes: list[Node], max_memory: float, max_work: float
) -> np.ndarray | None:
    """The table of these plain nodes, or None if the query is not small."""
    shape = [node.states for node in nodes]
    variables = [node.first for node in nodes]
    size = math.prod(shape)
    limit = min(_MOST_WORK, max_work, max_memory / _BYTES_A_WORK)
    if field.structured or size > min(_MOST_ENTRIES, limit):
        return None
    table = _holding_all(field, variables, limit)
    if table is None:
        table = _holding(field, np.array(variables, np.int32), size, limit)
    if table is None:
        return None
    if len(table) > size:
        table = table.reshape(size, -1).sum(axis=1)
    return table.reshape(shape)


def _holding_all(field: Field, variables: list[int], limit: float) -> np.ndarray | None:
    """The flat table of these and then all other free variables, if that is sooner made than an order."""
    if len(field.cardinalities) > _FEW_VARIABLES:
        return None
    allowed = field.allowed().tolist()
    every = variables + [other for other, count in enumerate(allowed) if count > 1 and other not in variables]
    counts = field.cardinalities.tolist()
    size = math.prod([counts[variable] for variable in every])
    if size * (1 + len(field.cliques.kinds)) > min(_FEW_TERMS, limit):
        return None
    state = State(field.unary, cheapest(field.offsets, field.unary), _NONE, _NONE, _NONE, ZEROS)
    return _table_of(field.cliques, _tree_of_no_bucket(field), state, np.array(every, np.int32), size)


@remembered_by_scopes
def _tree_of_no_bucket(field: Field) -> Tree:
    return plain_tree(NO_ORDER, field.cliques, held=tuple(range(len(field.cardinalities))))


def _holding(field: Field, variables: np.ndarray, size: int, limit: float) -> np.ndarray | None:
    """The flat table of the held `variables`, or None if it takes more work than `limit`.

    Barren variables are left out, with their conditionals.
    """
    barren = barren_variables(field, variables)
    starts, scopes, kinds, weights, eliminated, held = _without(field.cliques, field.unary, variables, barren)
    for array in (starts, scopes, kinds, weights):
        array.setflags(write=False)  # as a field's are, so that kernels compile once
    old = field.cliques
    cliques = Cliques(old.cardinalities, old.offsets, starts, scopes, kinds, weights, old.tables, old.costs)

    search = OrderSearch(cliques, eliminated, held, len(held), limit)
    if not search.best.complete or search.best.work >= limit:
        return None
    order = search.finished()
    tree = tree_of(order, cliques, variables.astype(np.int64), np.zeros(len(kinds), bool), 0)
    count = len(order.variables)
    stage = Stage(0, count, waves_of(cliques.cardinalities, tree, 0, count, order.work))
    schedule = scheduled(Estimate(0, order.work, 0.0, True), cliques, tree, (stage,))

    smaller = Field(field.nodes, field.unary, field.constant, cliques, field.kinds)
    messages = Messages(smaller, schedule, minimise=False, entries=False)
    collect(messages)
    return _table_of(cliques, tree, messages.state, variables, size)


def _table_of(cliques: Cliques, tree: Tree, state: State, variables: np.ndarray, size: int) -> np.ndarray:
    table = np.zeros(size)
    if not _sum_held(cliques, tree, state, variables, table):
        raise ImpossibleEvidence
    return table


@interpretable
@kernel
def _without(
    cliques: Cliques, unary: np.ndarray, wanted: np.ndarray, barren: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The starts, variables, kinds and weights of the cliques left. Then which are eliminated, and held."""
    starts = np.zeros(len(cliques.starts), np.int64)
    variables = np.empty(len(cliques.variables), np.int32)
    kinds = np.empty(len(cliques.kinds), np.int32)
    weights = np.empty(len(cliques.kinds))
    count = 0
    end = 0
    for clique in range(len(cliques.kinds)):
        if barren[cliques.variables[cliques.starts[clique + 1] - 1]]:
            continue
        for at in range(cliques.starts[clique], cliques.starts[clique + 1]):
            variables[end] = cliques.variables[at]
            end += 1
        kinds[count] = cliques.kinds[clique]
        weights[count] = cliques.weights[clique]
        count += 1
        starts[count] = end

    held = np.zeros(len(barren), np.bool_)
    for variable in wanted:
        held[variable] = True
    eliminated = np.zeros(len(barren), np.bool_)
    for variable in range(len(barren)):
        allowed = 0
        for entry in range(cliques.offsets[variable], cliques.offsets[variable + 1]):
            if unary[entry] < np.inf:
                allowed += 1
        eliminated[variable] = allowed > 1 and not barren[variable] and not held[variable]
    return starts[: count + 1], variables[:end], kinds[:count], weights[:count], eliminated, held


@kernel
def _sum_held(cliques: Cliques, tree: Tree, state: State, variables: np.ndarray, table: np.ndarray) -> bool:
    """Turn a flat table of zeros into probabilities. False if it has none."""
    corner = state.fixed.copy()  # the states at the table's first entry
    size = 1
    for variable in variables[::-1]:  # the unary costs, an axis at a time
        corner[variable] = 0
        for x in range(cliques.cardinalities[variable] - 1, -1, -1):
            for entry in range(size):
                table[x * size + entry] = table[entry] + state.unary[cliques.offsets[variable] + x]
        size *= cliques.cardinalities[variable]

    held = len(tree.variables) + HELD
    places = np.empty(size, np.int64)
    for operand in tree.operands[tree.operand_starts[held] : tree.operand_starts[held + 1]]:
        _find_places(cliques, tree, operand, variables, corner, places)
        source = cliques.costs if operand >= 0 else state.messages
        weight = cliques.weights[operand] if operand >= 0 else 1.0
        floor = 0.0 if operand >= 0 else state.floors[~operand]
        for entry in range(size):
            table[entry] += weight * source[places[entry]] - floor

    if table[first_least(table, size, 0)] == np.inf:
        return False
    total = to_weights(table, size, 1.0)
    for entry in range(size):
        table[entry] /= total
    return True


@inline
def _find_places(
    cliques: Cliques, tree: Tree, operand: int, variables: np.ndarray, corner: np.ndarray, places: np.ndarray
) -> None:
    """For each entry of the table of `variables`, where the operand's cost is."""
    size = 1
    for variable in variables[::-1]:
        places[0], stride, _ = locate(cliques, tree, operand, corner, variable, np.int64(-1))
        for entry in range(size, size * cliques.cardinalities[variable]):
            places[entry] = places[entry - size] + stride
        size *= cliques.cardinalities[variable]
