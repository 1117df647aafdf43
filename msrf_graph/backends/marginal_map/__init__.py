"""Marginal MAP: the states q of the *query* variables that have the most weight, summed over all others s.

    F(q) = -ln sum_s exp(-E(q, s))        q* = argmin F(q)

A sum and a minimum do not commute, so every s must be eliminated before any q. That ties together all the
query variables beside a connected set of summed ones, and can be hard even on a tree. The first of these
ways that is affordable gives the answer:

1. Eliminate all variables in such an order. That is exact.
2. Sum out s, which leaves an ordinary field on q, and ask for its most probable assignment.
3. Find F(q) for every q, if they are few.
4. Search, by exact moves on blocks of q.

    elimination   the two kinds of bucket, and the field that a sum leaves
    exact         the plans for ways 1 to 3
    searching     way 4: its budget, its bound, and what it does if even one F(q) is out of reach
    rounds        the loop of the search, with the `starts` that it takes and the moves on `blocks`

A `Solution` here has -F(q) as its `log_z`, and a bound on F(q*) as its `lower_bound`.
"""

from contextlib import suppress
from typing import Any

import attrs
import numpy as np

from msrf_graph.backends.auto import Auto
from msrf_graph.backends.auto.budget import Budget
from msrf_graph.backends.auto.exact import Limits
from msrf_graph.backends.junction_tree import MAX_MEMORY, JunctionTree
from msrf_graph.backends.junction_tree.conditioning import MAX_CASES
from msrf_graph.backends.marginal_map import exact
from msrf_graph.backends.marginal_map.elimination import summed_out
from msrf_graph.backends.shared.backend import Backend, Solution
from msrf_graph.backends.shared.scale import meets
from msrf_graph.display.text import amount
from msrf_graph.errors import ImpossibleEvidence, TooLarge
from msrf_graph.kernels.threads import Late
from msrf_graph.model.field import Field
from msrf_graph.model.pruning import Pruned, pruned

_ORACLES = "enumerate", "pgmpy"  # they answer by themselves, from the whole model
BACKENDS = "auto", "junction-tree", "search", *_ORACLES

_EXACT_SHARE = 0.75  # of the time or the work, as in `auto`
_FEW_CASES = 16  # are sooner summed than families are expanded
_WORTH_REDUCING = 3e8  # work, from which a backend may find a better order or a cut for the query variables
_SEARCHABLE_TABLES = 2.0**22  # entries. A search through larger tables is slower than one by blocks


def marginal_map(backend: Backend, field: Field, variables: np.ndarray, rng: np.random.Generator) -> Solution:
    """The marginal MAP of some `variables` (n,) of the nodes, by one of the `BACKENDS`."""
    query = np.zeros(len(field.cardinalities), bool)
    query[variables] = True
    if backend.name in _ORACLES:
        return backend.most_probable_over(field, query)  # type: ignore[attr-defined]
    if solution := exact.at_a_glance(field, query, _limits(backend)):
        return solution
    if getattr(backend, "init", None) is not None:  # a starting point may name any node
        return _solved(backend, field, query, rng)
    part = pruned(field, variables)
    return _in_whole(field, part, _solved(backend, part.field, query[part.kept], rng))


def _in_whole(field: Field, part: Pruned, solution: Solution) -> Solution:
    """A part's solution, with states (V,) for the field that it is a part of."""
    states = np.zeros(len(field.cardinalities), np.int32)
    states[np.flatnonzero(part.kept)[: part.field.shown]] = solution.values[: part.field.shown]
    return attrs.evolve(solution, values=states)


def _solved(backend: Backend, field: Field, query: np.ndarray, rng: np.random.Generator) -> Solution:
    """The first of the four ways that is affordable.

    `query` is a mask (V,). The backend is `Auto`, `JunctionTree` or `Search`.
    """
    free = field.allowed() > 1
    if not (free & ~query)[: field.declared].any():  # there is nothing to sum
        return _most_probable(backend, field, rng)

    limits = _limits(backend)
    budget = Budget(backend.seconds if isinstance(backend, Auto) else None)
    with budget.timing():
        with suppress(Late), budget.until(_EXACT_SHARE):
            if solution := _without_blocks(backend, field, query, limits, budget, rng):
                return solution
        if isinstance(backend, JunctionTree):
            raise TooLarge(
                f"exact marginal MAP needs more than max_memory, {amount(limits.memory)}, since the other "
                "nodes must be summed out first; use 'auto' or 'search'"
            )
        from msrf_graph.backends.marginal_map.searching import searched  # its backends are slow to import

        return searched(backend, field, query, limits, budget, rng)


def _without_blocks(
    backend: Backend,
    field: Field,
    query: np.ndarray,
    limits: Limits,
    budget: Budget,
    rng: np.random.Generator,
) -> Solution | None:
    """Ways 1 to 3, or None if none of them is affordable."""
    if field.structured and (solution := exact.by_cases(field, query, limits, _FEW_CASES, rng)):
        return solution
    plan = exact.plan_of(field, query, limits)
    if plan is None:
        return exact.by_cases(field, query, limits, MAX_CASES, rng)
    is_searchable = plan.tables <= _SEARCHABLE_TABLES
    if plan.schedule and not (is_searchable and plan.schedule.estimate.work > _WORTH_REDUCING):
        return plan.solution()  # way 1
    if is_searchable or isinstance(backend, JunctionTree):  # way 2
        with suppress(TooLarge):
            reduced = summed_out(plan.field, plan.summing)
            with budget.until(np.inf):  # the backend keeps its own time
                solution = _most_probable(_for_the_rest(backend, reduced.field, budget), reduced.field, rng)
            return _in_whole(plan.field, reduced, solution)
    return exact.by_cases(field, query, limits, MAX_CASES, rng)  # way 3


def _for_the_rest(backend: Any, rest: Field, budget: Budget) -> Backend:
    """The backend for the field that the sums leave: with the time that is left, and its part of `init`."""
    if budget.seconds is not None:
        return attrs.evolve(backend, seconds=max(budget.seconds_left, 0.0))
    if getattr(backend, "init", None) is not None:
        names = rest.nodes.keys() & backend.init
        return attrs.evolve(backend, init={name: backend.init[name] for name in names})
    return backend


def _limits(backend: Backend) -> Limits:
    if isinstance(backend, Auto):
        return backend.limits("most_probable")
    if isinstance(backend, JunctionTree):
        return Limits(backend.max_memory, np.inf, solvers=False)
    return Limits(MAX_MEMORY, _EXACT_SHARE * backend.max_work, solvers=False)  # type: ignore[attr-defined]


def _most_probable(backend: Backend, field: Field, rng: np.random.Generator) -> Solution:
    """The most probable assignment of a field whose energy is F, as a solution of marginal MAP."""
    solution = backend.most_probable(field, rng)
    states = field.completed(solution.values)
    energy = field.energy(states)
    if energy == np.inf:  # only an exact backend returns such states
        raise ImpossibleEvidence
    is_exact = solution.exact or meets(field, states, energy, solution.lower_bound)
    return attrs.evolve(solution, values=states, exact=is_exact, log_z=-energy, log_z_error=0.0)
