"""The k best assignments, exactly.

A model of tables takes one collect pass, and then `deviations`. A kept clique has no messages to read, since
its family offers only the best states. So it is expanded after all or, where that would take longer, the
model is solved again and again, by Lawler's method (1972): the assignments other than the best, x, fall into
one part for each variable v, in which those before v are as in x, and v is not.
"""

import heapq
import itertools
import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from msrf_graph.backends.junction_tree import JunctionTree
from msrf_graph.backends.junction_tree.conditioning import MAX_WORK
from msrf_graph.backends.junction_tree.deviations import Ranking, deviations
from msrf_graph.backends.junction_tree.tree import within_reach
from msrf_graph.display.text import amount
from msrf_graph.errors import ImpossibleEvidence, TooLarge
from msrf_graph.model.field import Field

MAX_RANKED_STATES = 1 << 30
"""The most states, assignments times variables, in a ranking."""

_STATE_BYTES = 4
_QUERY = "most_probable"
_PLANNING_WORK = 1e6  # of a query with other variables fixed: its Python,
_PLANNING_WORK_A_STATE = 200  # and what grows with the model
_QUICK_WORK = 1e8  # less than trying an expansion may take


def check_size(field: Field, k: int) -> None:
    """Raise `TooLarge` if k assignments would take too much memory."""
    if (states := k * len(field.cardinalities)) > MAX_RANKED_STATES:
        raise TooLarge(
            f"{k:,} assignments would take {amount(_STATE_BYTES * states)}, "
            f"and the limit is {amount(_STATE_BYTES * MAX_RANKED_STATES)}"
        )


def ranked(tree: JunctionTree, field: Field, k: int, max_work: float = math.inf) -> np.ndarray:
    """The states (n, V) of the k best, or of all that are allowed. See `Field.completed`."""
    planned, schedule = within_reach(field, tree.max_memory, max_work, _QUERY)
    if not planned.structured:
        return _from_messages(tree, planned, k)

    queries = 1 + (k - 1) * int(np.count_nonzero(field.allowed()[: field.declared] > 1))
    work = queries * (schedule.estimate.work + _PLANNING_WORK + _PLANNING_WORK_A_STATE * len(field.unary))
    if k > 1 and work > _QUICK_WORK:
        with suppress(TooLarge):
            tables, _ = within_reach(
                planned.expanded(minimise=True), tree.max_memory, min(work, max_work), _QUERY
            )
            return _from_messages(tree, tables, k)
    if k > 1 and work > min(max_work, MAX_WORK):
        raise TooLarge(
            f"the exact {k:,} best would take {queries:,} queries, as {planned.structured[0]} is too large "
            "to expand into tables"
        )
    return np.array(list(itertools.islice(_by_lawler(tree, field, k), k)))


def _from_messages(tree: JunctionTree, field: Field, k: int) -> np.ndarray:
    """The best among those of each case of the cutset."""
    check_size(field, k)
    best = None
    for case in tree._cases(field, _QUERY):
        if best is None:
            best = deviations(case.messages, k)
        elif len(best.energies) < k or case.cost < best.energies[-1]:
            own = deviations(case.messages, k)
            states = np.concatenate([best.states, own.states])
            energies = np.concatenate([best.energies, own.energies])
            order = np.argsort(energies, kind="stable")[:k]
            best = Ranking(states[order], energies[order])
    assert best is not None  # with no case, the evidence is impossible
    return best.states


def _by_lawler(tree: JunctionTree, field: Field, k: int) -> Iterator[np.ndarray]:
    """The states (V,) of the first k, in order."""
    queue: list[tuple[float, int, np.ndarray, np.ndarray]] = []  # each part's best, and its allowed states
    turns = itertools.count()  # they break ties
    rng = np.random.default_rng(0)  # it is never used

    def solve(allowed: np.ndarray) -> None:
        with suppress(ImpossibleEvidence):
            part = field.with_unary(np.where(allowed, field.unary, np.inf))
            states = field.completed(tree.most_probable(part, rng).values)
            if (energy := part.energy(states)) < np.inf:
                heapq.heappush(queue, (energy, next(turns), states, allowed))

    solve(field.unary < np.inf)
    if not queue:
        raise ImpossibleEvidence
    for wanted in reversed(range(k)):
        if not queue:
            return
        _, _, states, allowed = heapq.heappop(queue)
        yield states
        for part in _parts(field, allowed, states):
            solve(part)
            if len(queue) > 2 * wanted:
                queue[:] = heapq.nsmallest(wanted, queue)


def _parts(field: Field, allowed: np.ndarray, states: np.ndarray) -> Iterator[np.ndarray]:
    """Masks like `allowed`, over `unary`, that share out all its assignments but `states`."""
    agreeing = allowed.copy()
    for variable in range(field.declared):
        own = slice(field.offsets[variable], field.offsets[variable + 1])
        if np.count_nonzero(allowed[own]) > 1:
            differing = agreeing.copy()
            differing[own][states[variable]] = False
            yield differing
            agreeing[own] &= ~differing[own]
