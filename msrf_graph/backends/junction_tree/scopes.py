"""The joint marginals of any groups of variables, from one pass.

The probability of a table's entry is the gradient of -ln Z in that entry's cost, which the distribute pass
finds. So each group gets a clique with a table of its own, whose costs are all 0. That leaves the
distribution as it is, and puts the group in one bucket. The scope of a table is in one already.

Groups come in *stacks*: arrays (n, arity) of variables, whose rows have the same numbers of states.
"""

import math
from collections.abc import Sequence

import attrs
import numpy as np

from msrf_graph.backends.junction_tree import JunctionTree
from msrf_graph.backends.junction_tree.tree import within_reach
from msrf_graph.backends.shared.arrays import shape_of
from msrf_graph.model.assembly import starts_of
from msrf_graph.model.cliques import Kind
from msrf_graph.model.field import Field
from msrf_graph.model.generic import Stored
from msrf_graph.model.memory import Memory, remembered

Stacks = Sequence[np.ndarray]


def marginals_of_stacks(
    tree: JunctionTree, field: Field, stacks: Stacks, max_work: float = math.inf
) -> list[np.ndarray]:
    """For each stack, the probabilities (n, *numbers of states)."""
    key = tuple((stack.shape[1], stack.astype(np.int32).tobytes()) for stack in stacks)
    larger = _with_stacks(field, key).with_unary(field.unary)
    within_reach(larger, tree.max_memory, max_work, "marginals")
    _, _, entries = tree.expectations(larger)
    entries = entries[len(field.cliques.costs) :]  # those of the new tables
    found = []
    for stack in stacks:
        shape = shape_of(field, stack)
        size = len(stack) * math.prod(shape)
        tables = entries[:size].reshape(len(stack), -1)
        found.append((tables / tables.sum(axis=1, keepdims=True)).reshape(len(stack), *shape))
        entries = entries[size:]
    return found


@remembered
def _with_stacks(field: Field, key: tuple[tuple[int, bytes], ...]) -> Field:
    """The field with a last clique for each row of each stack, which comes as its arity and its bytes."""
    old = field.cliques
    stacks = [np.frombuffer(data, np.int32).reshape(-1, arity) for arity, data in key]
    shapes = [shape_of(field, stack) for stack in stacks]
    rows = np.array([len(stack) for stack in stacks], np.int64)
    sizes = np.array([math.prod(shape) for shape in shapes], np.int64).repeat(rows)
    arities = np.array([len(shape) for shape in shapes], np.int64).repeat(rows)
    tables = len(old.costs) + starts_of(sizes)
    costs = np.zeros(tables[-1])  # pages that are never written take no memory
    costs[: len(old.costs)] = old.costs
    cliques = old._replace(
        starts=np.concatenate([old.starts[:-1], old.starts[-1] + starts_of(arities)]),
        variables=np.concatenate([old.variables, *(stack.ravel() for stack in stacks)]),
        kinds=np.concatenate([old.kinds, len(old.tables) + np.arange(len(sizes), dtype=np.int32)]),
        weights=np.concatenate([old.weights, np.ones(len(sizes))]),
        tables=np.concatenate([old.tables, tables[:-1]]),
        costs=costs,
    )
    kinds = list(field.kinds)
    for stack, shape in zip(stacks, shapes):
        kinds += [Kind(Stored(np.zeros(math.prod(shape)), shape), shape, ())] * len(stack)
    return attrs.evolve(field, cliques=cliques, kinds=tuple(kinds), memory=Memory.empty())
