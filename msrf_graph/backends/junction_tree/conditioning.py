"""When the messages do not fit in memory: fix a few variables, and solve once for each of their states."""

import itertools
from collections.abc import Iterator

import numpy as np

from msrf_graph.backends.junction_tree.order import Order, following
from msrf_graph.model.field import Field

MAX_CASES, MAX_WORK = 4096, 2e11
_TRIED = 6  # variables, for each that is taken


def cheaper(field: Field, order: Order, candidates: np.ndarray) -> tuple[int, Order] | None:
    """The variable to fix that adds the least work in all, among those in the most message entries."""
    counts, members = field.cardinalities, order.separators[: order.starts[-1]]
    logs = np.append(0, np.cumsum(np.log(counts[members])))
    sizes = np.exp(np.diff(logs[order.starts])).repeat(np.diff(order.starts))
    loads = np.bincount(members, sizes, len(counts)) * candidates
    rank, options = np.zeros(len(counts)), []
    rank[order.variables] = np.arange(1, len(order.variables) + 1)
    for variable in np.argsort(-loads, kind="stable")[: min(_TRIED, np.count_nonzero(loads))].tolist():
        options.append(
            (variable, following(field.cliques, (rank > 0) & (np.arange(len(rank)) != variable), rank))
        )
    return min(options, key=lambda option: option[1].work * counts[option[0]], default=None)


def cases(field: Field, cutset: tuple[int, ...]) -> Iterator[Field]:
    """The field, with each allowed configuration of the cutset in turn."""
    if not cutset:
        yield field
        return
    own = [np.arange(field.offsets[variable], field.offsets[variable + 1]) for variable in cutset]
    for chosen in itertools.product(*(states[field.unary[states] < np.inf] for states in own)):
        unary = field.unary.copy()
        unary[np.concatenate(own)] = np.inf
        unary[list(chosen)] = field.unary[list(chosen)]
        yield field.with_unary(unary)
