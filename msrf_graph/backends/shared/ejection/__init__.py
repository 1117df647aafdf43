"""Ejection chains: a move across hard constraints, such as a = b, that no single change can cross.

Change a variable so that it violates a constraint. While any is violated, change a further variable of a
violated one. Under "exactly k" that swaps an on and an off, under an all-different it turns a cycle, and
under parity checks it adds a codeword. Accept the result by Metropolis-Hastings, with probability

    min(1, exp(-beta * rise in energy) * q(the walk back) / q(the walk there))

The walk back restores the same variables, in the same order or in the opposite one, by the toss of a coin.
A change that fans out, as through a tree of equalities, can be retraced only in the same order. One that
hands a clause from one variable to another can be retraced only in the opposite order.

    violations   the constraints, tables and totals alike
    walks        the kernels
"""

import numpy as np

from msrf_graph.backends.shared.conditionals import slow_variables
from msrf_graph.backends.shared.conditionals.sums import flat_sums
from msrf_graph.backends.shared.ejection.walks import LONGEST, Walks, attempt
from msrf_graph.backends.shared.feasibility import constraints
from msrf_graph.model.field import Field
from msrf_graph.model.memory import remembered_by_scopes

__all__ = ["Walks", "attempt", "constrained", "movable", "walks_among"]


@remembered_by_scopes
def constrained(field: Field) -> np.ndarray | None:
    """For each variable, whether a table, a total or a link may forbid it something. None if none may."""
    sums = flat_sums(field)
    hard_sums = sums is not None and sums.totals["hard"].any()
    if not hard_sums and not constraints(field).any():
        return None
    bound = np.zeros(len(field.cardinalities), bool)
    hard = field.ranges().hard  # with the definitions, since a constraint reaches through them
    bound[field.cliques.variables[hard.repeat(np.diff(field.cliques.starts))]] = True
    if sums is not None:
        hard_start = np.zeros(len(sums.places), bool)  # marks the first place of a clique with a hard total
        hard_start[sums.totals["start"][sums.totals["hard"]]] = True
        in_hard = hard_start[sums.totals["start"][sums.places["first_total"]]]
        bound[sums.places["variable"][in_hard]] = True
    return bound


def movable(field: Field) -> np.ndarray:
    """The variables that ejection chains change. They cannot see opaque families, and leave theirs alone."""
    bound = constrained(field)
    if bound is None:
        return np.empty(0, np.int64)
    return np.flatnonzero(bound & (field.allowed() > 1) & ~slow_variables(field))


def walks_among(field: Field, variables: np.ndarray, reached: np.ndarray) -> Walks:
    """Room for walks among the `movable` variables. They mark the states that they find in `reached`."""
    locked = np.ones(len(field.cardinalities), bool)
    locked[variables] = False
    steps, old, new, violated = np.zeros((4, LONGEST), np.int64)
    return Walks(variables, locked, reached, steps, old, new, violated, position=np.zeros(1, np.int64))
