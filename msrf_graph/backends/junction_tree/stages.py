"""Sets the buckets and the calls of families' offers in sequence.

What the rest of the model says to the kept cliques is gathered in one flat array: first costs laid out like
`Field.unary`, and then those of each call's pairs. Their probabilities come back in an array of that layout.
"""

import itertools
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.junction_tree.buckets import HELD, Tree, scope_of, variable_of
from msrf_graph.backends.junction_tree.forest import ROOT, Forest, Pairs
from msrf_graph.backends.junction_tree.waves import Wave, waves_of
from msrf_graph.kernels import kernel
from msrf_graph.model.cliques import Cliques
from msrf_graph.model.family import Pair
from msrf_graph.model.field import Field
from msrf_graph.model.grouping import grouped

# A *delivery* is an operand on one or two kept variables, FIRST and SECOND (-1 if there is one). Its cost at
# their states (a, b) is added to the flat array at TARGET + a * STRIDE + b. These are the columns of its row.
OPERAND, FIRST, SECOND, TARGET, STRIDE = range(5)
NO_DELIVERIES = np.empty((0, 5), np.int64)


class Call(NamedTuple):
    """n cliques of one family, which one call of an offer eliminates."""

    family: int  # its place in `Field.structured`
    rows: np.ndarray | None  # (n,) which of its cliques; None for all
    links: np.ndarray | None  # (n,) the axis of each one's link; None for roots
    pairs: dict[Pair, int]  # for each pair of axes that gets costs (n, K, K): their start in the flat array


class Stage(NamedTuple):
    """Buckets first..last-1, then the deliveries of their messages, and then the calls."""

    first: int
    last: int
    waves: tuple[Wave, ...]
    deliveries: np.ndarray = NO_DELIVERIES
    calls: tuple[Call, ...] = ()


def stages_of(
    field: Field, forest: Forest, tree: Tree, bucket_stages: np.ndarray, work: float
) -> tuple[tuple[Stage, ...], int]:
    """The stages, and the size of the flat array. `work` is that of all buckets."""
    count = int(forest.stages.max()) + 1
    calls, call_of, row_of = _calls(field, forest)
    size = len(field.unary)
    deliveries = [NO_DELIVERIES] * count
    if len(tree.operands):
        found = _deliveries(field.cliques, tree)
        size = _place_pairs(field, found, [call for _, call in calls], call_of, row_of)
        senders = np.maximum(~found[:, OPERAND], -1)  # -1 for a table, which can go at once
        stage_of_sender = np.append(bucket_stages, 0)[senders]
        deliveries = [found[own] for own in grouped(stage_of_sender, count)]
    staged: list[list[Call]] = [[] for _ in range(count)]
    for stage, call in calls:
        staged[stage].append(call)
    bounds = np.searchsorted(bucket_stages, np.arange(count + 1)).tolist()
    waves = [
        waves_of(field.cardinalities, tree, first, last, work) for first, last in itertools.pairwise(bounds)
    ]
    stages = [
        Stage(bounds[s], bounds[s + 1], waves[s], deliveries[s], tuple(staged[s])) for s in range(count)
    ]
    return tuple(stages), size


def _calls(field: Field, forest: Forest) -> tuple[list[tuple[int, Call]], np.ndarray, np.ndarray]:
    """Each call with its stage; and for each clique (N,) its call, and its row in that.

    Roots wait for the last stage, so that a family needs one call for them all.
    """
    calls: list[tuple[int, Call]] = []
    call_of = np.empty(len(forest.links), np.int64)
    row_of = np.empty(len(forest.links), np.int64)
    last = int(forest.stages.max())
    stages = np.where(forest.links == ROOT, last, forest.stages)
    first = 0
    for index, family in enumerate(field.structured):
        own = stages[first : first + len(family)]
        rows_by_stage = grouped(own, last + 1) if last else [np.arange(len(family))]
        for stage, rows in enumerate(rows_by_stage):
            if not len(rows):
                continue
            some_rows = rows if len(rows) < len(family) else None
            links = forest.links[first + rows] if stage < last else None
            call_of[first + rows] = len(calls)
            row_of[first + rows] = np.arange(len(rows))
            calls.append((stage, Call(index, some_rows, links, {})))
        first += len(family)
    return calls, call_of, row_of


def _place_pairs(
    field: Field, deliveries: np.ndarray, calls: list[Call], call_of: np.ndarray, row_of: np.ndarray
) -> int:
    """Fill in the calls' `pairs`, and the targets of deliveries to them. Returns the flat array's size."""
    size = len(field.unary)
    double = np.flatnonzero(deliveries[:, SECOND] >= 0)
    if not len(double):
        return size
    found = Pairs(field).find(deliveries[double, FIRST], deliveries[double, SECOND])
    deliveries[double, FIRST] = found[:, 0]
    deliveries[double, SECOND] = found[:, 1]
    cliques, indices = found[:, 2:].T
    for call, own in zip(calls, grouped(call_of[cliques], len(calls))):
        family = field.structured[call.family]
        states = int(field.cardinalities[family.variables[0]].max())
        pair_size = len(family if call.rows is None else call.rows) * states * states
        used, places = np.unique(indices[own], return_inverse=True)
        pairs = family.pairs()
        call.pairs.update({pairs[index]: size + place * pair_size for place, index in enumerate(used)})
        deliveries[double[own], TARGET] = size + places * pair_size + row_of[cliques[own]] * states * states
        deliveries[double[own], STRIDE] = states
        size += len(used) * pair_size
    return size


@kernel
def _deliveries(cliques: Cliques, tree: Tree) -> np.ndarray:
    """The operands that no bucket takes, each as if it were on its FIRST variable alone."""
    held = len(tree.variables) + HELD
    deliveries = np.empty((tree.operand_starts[held + 1] - tree.operand_starts[held], 5), np.int64)
    for number, delivery in enumerate(deliveries):
        operand = tree.operands[tree.operand_starts[held] + number]
        delivery[OPERAND] = operand
        delivery[FIRST] = -1
        _, start, stop = scope_of(cliques, tree, operand)
        for at in range(start, stop):
            variable = variable_of(cliques, tree, operand, at)
            if tree.bucket_of[variable] <= held:
                delivery[SECOND] = delivery[FIRST]
                delivery[FIRST] = variable
        delivery[TARGET] = cliques.offsets[delivery[FIRST]]
        delivery[STRIDE] = 1
    return deliveries
