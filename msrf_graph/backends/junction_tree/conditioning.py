"""Fixes a few variables, the *cutset*, and solves once for each of their configurations, the *cases*."""

import itertools
from collections.abc import Iterator

import numpy as np

from msrf_graph.backends.junction_tree.graph import interaction_graph
from msrf_graph.backends.junction_tree.order import Order, following
from msrf_graph.model.cliques import Cliques
from msrf_graph.model.field import Field

MAX_CASES = 4096  # each costs some Python
MAX_WORK = 2e11  # a few minutes
MOST_EXTRA_WORK = 16  # the factor by which conditioning may raise the work
_TRIED = 6  # variables that are tried, for each that joins the cutset


def cheaper(cliques: Cliques, order: Order, held: np.ndarray, kept: np.ndarray) -> tuple[int, Order] | None:
    """A variable to fix, and the order without it. None if no variable can be fixed.

    Of those that are in the most message entries, it is the one whose cases take the least work in all.
    `held` (V,) variables stay in separators, and those that are in `kept` cliques (V,) are left alone.
    """
    counts = cliques.cardinalities
    logs = np.append(0, np.cumsum(np.log(counts[order.separators])))
    sizes = np.exp(np.diff(logs[order.starts]))  # of each message
    loads = np.bincount(order.separators, sizes.repeat(np.diff(order.starts)), len(counts))
    loads[kept] = 0
    rank = np.zeros(len(counts))
    rank[order.variables] = np.arange(1, len(order.variables) + 1)
    heaviest = np.argsort(-loads, kind="stable")[: min(_TRIED, np.count_nonzero(loads))]
    best = None
    least_work = np.inf
    for variable in heaviest.tolist():
        eliminated = rank > 0
        eliminated[variable] = False
        graph = interaction_graph(cliques, eliminated | held)
        without = following(counts, eliminated, graph, rank)
        work = without.work * counts[variable]
        if work < least_work:
            best = variable, without
            least_work = work
    return best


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
