"""`top`: the k best assignments, exactly where that is in reach, and else the best that are near the best."""

import math
import numbers
from contextlib import suppress

import attrs
import numpy as np

from msrf_graph.backends.auto import Auto
from msrf_graph.backends.auto.budget import REFUSALS
from msrf_graph.backends.auto.constraint_search import ConstraintSearch
from msrf_graph.backends.enumeration import Enumerate
from msrf_graph.backends.junction_tree import JunctionTree
from msrf_graph.backends.junction_tree.ranking import check_size, ranked
from msrf_graph.backends.shared.backend import Backend, Solution
from msrf_graph.backends.shared.feasibility import has_constraints
from msrf_graph.errors import ConvergenceWarning, ModelError, TooLarge, warn
from msrf_graph.model.compiler import Model
from msrf_graph.model.field import Field
from msrf_graph.queries import signatures
from msrf_graph.queries.answers import Assignment
from msrf_graph.queries.asking import allowed_assignment
from msrf_graph.queries.examples import taking_examples
from msrf_graph.queries.row_by_row import each_row
from msrf_graph.queries.signatures import Rng, Rows
from msrf_graph.queries.solving import Solver, warn_unless_converged

MAX_RANKED = 1 << 20
"""The most assignments that `top` returns. Each is a Python object."""


@signatures.ranking
@taking_examples
def top(
    model: Model,
    k: int,
    backend: str | Backend = "auto",
    *,
    evidence: Rows = None,
    costs: Rows = None,
    rng: Rng = None,
) -> list[Assignment] | list[list[Assignment]]:
    """The `k` assignments of least energy, in order, or all that are allowed if those are fewer.

    The backends "junction-tree" and "enumerate" are exact, and so is "auto" wherever it can be. Otherwise
    they are the best that a search finds around the backend's most probable assignment. An assignment is
    `.exact` if its place in the list is proved, and its `.lower_bound` bounds the true energy at that place.
    Rows of evidence give a list for each, which is empty if the row is impossible.

    Examples
    --------
    >>> import networkx as nx, msrf_graph as mg
    >>> g = nx.Graph()
    >>> g.add_node("a", states=["off", "on"], cost=[0, 1])
    >>> g.add_node("b", states=["off", "on"])
    >>> g.add_edge("a", "b", factor=mg.Potts(2.0))
    >>> [(x["a"], x["b"], x.energy) for x in top(g, 3)]
    [('off', 'off', 0.0), ('on', 'on', 1.0), ('off', 'on', 2.0)]
    """
    if not isinstance(k, numbers.Integral) or isinstance(k, bool) or k < 1:
        raise ModelError(f"k must be a whole number, at least 1, not {k!r}")
    solver = Solver(backend, "most_probable", rng)
    return each_row(lambda field: _top(field, int(k), solver), lambda *_: [], model, evidence, costs)


def _checked_count(field: Field, k: int) -> int:
    """k, or the number of configurations if that is less."""
    field.check_unchanged()
    if field.shown < field.declared:
        raise ModelError("this field has latent variables; ask for the top of the model that it expands")
    choices = field.allowed()[: field.declared]
    # Each of these at least doubles the count, so a few show whether it reaches k.
    choices = choices[choices > 1][: k.bit_length()]
    k = min(k, math.prod(choices.tolist()))
    if k > MAX_RANKED:
        raise TooLarge(f"top would list {k:,} assignments, and the limit is {MAX_RANKED:,}")
    check_size(field, k)
    return k


def _top(field: Field, k: int, solver: Solver) -> list[Assignment]:
    k = _checked_count(field, k)
    exact = _exactly(field, k, solver.backend)
    if exact is None:
        return _approximately(field, k, solver)
    name, ranking = exact
    found = [Assignment(field, Solution(states, exact=True, backend=name)) for states in ranking]
    return sorted(found, key=lambda assignment: assignment.energy)  # it may round otherwise than the ranking


def _exactly(field: Field, k: int, backend: Backend) -> tuple[str, np.ndarray] | None:
    """The name of the backend that did the work, and the states (n, V). None if it cannot be exact."""
    if isinstance(backend, JunctionTree):
        try:
            return backend.name, ranked(backend, field, k)
        except TooLarge as error:
            raise TooLarge(f"{error}; the backend 'auto' searches for good assignments") from error
    if isinstance(backend, Enumerate):
        return backend.name, backend.ranked(field, k)
    if isinstance(backend, Auto):
        limits = backend.limits("most_probable")
        with suppress(TooLarge):
            return JunctionTree.name, ranked(JunctionTree(limits.memory), field, k, limits.work)
        if has_constraints(field):
            with suppress(*REFUSALS):
                configurations, energies = ConstraintSearch(limits.work).listed(field)
                order = np.argsort(energies, kind="stable")[:k]
                return ConstraintSearch.name, configurations[order[energies[order] < np.inf]]
    return None


def _approximately(field: Field, k: int, solver: Solver) -> list[Assignment]:
    from msrf_graph.queries.neighbourhoods import best_around  # only now, as it needs more kernels

    solution = solver.solve(field)
    bound = allowed_assignment(field, solution).lower_bound
    ranking, is_all = best_around(field, field.completed(solution.values), k, solver.rng)
    best, *others = ranking
    unproved = attrs.evolve(solution, exact=False, lower_bound=None, error=None)
    found = [Assignment(field, attrs.evolve(unproved, values=best, lower_bound=bound))]
    found += [_runner_up(field, attrs.evolve(unproved, values=states), bound) for states in others]
    if len(found) < k and not is_all:
        message = f"top found only {len(found):,} of {k:,} assignments, and more may be allowed"
        warn(message, ConvergenceWarning)
    warn_unless_converged(found[0], solution)
    return found


def _runner_up(field: Field, solution: Solution, bound: float | None) -> Assignment:
    """An assignment after the first. `bound` is on the least energy, and so holds for this one too.

    Its place is proved only if its energy equals the bound. `Assignment` would put a small gap down to
    rounding, but in a large model real runners-up are that close.
    """
    if bound is None:
        return Assignment(field, solution)
    gap = field.energy(solution.values) - bound
    assignment = Assignment(field, attrs.evolve(solution, exact=gap == 0, error=abs(gap)))
    assignment.lower_bound = bound
    return assignment
