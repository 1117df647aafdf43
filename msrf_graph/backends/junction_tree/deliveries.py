"""Kernels for the operands that no bucket takes: those on kept variables, and those on fixed ones alone."""

import numpy as np

from msrf_graph.backends.junction_tree.buckets import FIXED, State, Tree, locate
from msrf_graph.backends.junction_tree.stages import FIRST, OPERAND, SECOND, STRIDE, TARGET
from msrf_graph.kernels import inline, log, loop
from msrf_graph.kernels.arithmetic import multiply_add
from msrf_graph.kernels.interpreting import interpretable
from msrf_graph.model.cliques import Cliques, entry_of


@interpretable
@loop
def fixed_cost(cliques: Cliques, tree: Tree, state: State) -> float:
    """The part of the energy that only fixed variables touch."""
    fixed = len(tree.variables) + FIXED
    cost = 0.0
    for variable in range(len(state.fixed)):
        if tree.bucket_of[variable] == fixed:
            cost += state.unary[cliques.offsets[variable] + state.fixed[variable]]
    for operand in tree.operands[tree.operand_starts[fixed] :]:
        if operand >= 0:  # a message on no variable is all floor
            entry = entry_of(cliques, operand, state.fixed)
            cost = multiply_add(cliques.weights[operand], cliques.costs[entry], cost)
            if len(state.entries):
                state.entries[entry] += cliques.weights[operand]
    return cost


@inline
def _table_of(
    cliques: Cliques, tree: Tree, state: State, delivery: np.ndarray
) -> tuple[int, int, int, int, int]:
    """A delivery's operand as a matrix: its start, its rows' stride and number, and its columns' likewise."""
    first = delivery[FIRST]
    second = delivery[SECOND]
    start, down, across = locate(cliques, tree, delivery[OPERAND], state.fixed, first, second)
    columns = cliques.cardinalities[second] if second >= 0 else 1
    return start, down, cliques.cardinalities[first], across, columns


@loop
def deliver(cliques: Cliques, tree: Tree, state: State, deliveries: np.ndarray, costs: np.ndarray) -> None:
    """Add the operands to the flat `costs`."""
    for delivery in deliveries:
        operand = delivery[OPERAND]
        source = cliques.costs if operand >= 0 else state.messages
        weight = cliques.weights[operand] if operand >= 0 else 1.0
        floor = 0.0 if operand >= 0 else state.floors[~operand]
        start, down, rows, across, columns = _table_of(cliques, tree, state, delivery)
        for a in range(rows):
            row = costs[delivery[TARGET] + a * delivery[STRIDE] :]
            for b in range(columns):
                row[b] += weight * source[start + a * down + b * across] - floor


@loop
def hand_back(
    cliques: Cliques, tree: Tree, state: State, deliveries: np.ndarray, probabilities: np.ndarray
) -> None:
    """Give the operands their variables' `probabilities`, as a parent bucket would."""
    for delivery in deliveries:
        operand = delivery[OPERAND]
        start, down, rows, across, columns = _table_of(cliques, tree, state, delivery)
        for a in range(rows):
            row = probabilities[delivery[TARGET] + a * delivery[STRIDE] :]
            for b in range(columns):
                entry = start + a * down + b * across
                if operand < 0:
                    state.messages[entry] += log(row[b])
                elif len(state.entries):
                    state.entries[entry] += cliques.weights[operand] * row[b]
