"""From messages to the answers of the queries."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.junction_tree import JunctionTree
from msrf_graph.backends.loopy_bp import bethe, stability
from msrf_graph.backends.loopy_bp.convergence import StoppingRule
from msrf_graph.backends.loopy_bp.couplings import couplings_of, has_no_loop, only_forbids
from msrf_graph.backends.loopy_bp.decoding import decode
from msrf_graph.backends.loopy_bp.messages import Messages, normalised
from msrf_graph.backends.loopy_bp.rescaling import rescaled
from msrf_graph.backends.shared.arrays import cheapest
from msrf_graph.backends.shared.feasibility import allowed_states, refute
from msrf_graph.backends.shared.feasibility.parities import checks_of
from msrf_graph.backends.shared.rounding import round_off
from msrf_graph.errors import TooLarge
from msrf_graph.model.field import Field
from msrf_graph.model.memory import remembered_by_scopes

# Beliefs tie if they are within so many tolerances, since each is only estimated to be within one.
_TIE = 1000
_WIDEST_TIE = 0.1  # of a unit


class Answer(NamedTuple):
    values: np.ndarray  # flat marginals, or states (V,)
    log_z: float | None = None
    doubt: str = ""  # why a fixed point is not to be trusted


def marginals(fields: list[Field], messages: Messages, query: str) -> list[Answer]:
    """For each row, the flat marginals and the Bethe ln Z."""
    beliefs, lows = messages.flat_beliefs()
    probabilities, log_totals = normalised(messages.field.offsets, beliefs)
    log_zs = bethe.log_partition(messages, log_totals - lows, is_asked_for=query == "log_partition")
    for field, row_beliefs in zip(fields, beliefs):
        refute(field, row_beliefs)
    if log_zs is None:
        return list(map(Answer, probabilities))
    return list(map(Answer, probabilities, log_zs.tolist()))


def assignments(
    fields: list[Field],
    messages: Messages,
    rules: list[StoppingRule],
    converged: list[bool],
    sum_product: Callable[[list[Field]], Messages] | None,
) -> list[Answer]:
    """For each row, an allowed assignment (V,) that no single move improves.

    Rows on which max-product has found none get a second try, if there is a `sum_product` to run.
    """
    beliefs, _ = messages.flat_beliefs()
    found: dict[int, Answer] = {}
    second_tries: dict[int, Field] = {}
    for row, (field, rule) in enumerate(zip(fields, rules)):
        tie = None  # unsettled beliefs tell nothing by their ties
        if converged[row]:
            tie = min(_TIE * rule.tolerance, _WIDEST_TIE) * rule.unit
            states = _untied_optimum(field, beliefs[row], tie)
            if states is not None:
                found[row] = Answer(states)
                continue

        states = decode(messages, row, beliefs[row], tie)
        if sum_product and field.structured and field.energy(states) == np.inf:
            for_sum_product = rescaled(field)
            if for_sum_product is not None:
                second_tries[row] = for_sum_product
                continue

        states = _rounded(field, beliefs[row], states)
        is_unguided = tie is not None and stability.is_unguided(field, beliefs[row], tie, states)
        found[row] = Answer(states, doubt=stability.TIED if is_unguided else "")

    if sum_product and second_tries:
        beliefs, _ = sum_product(list(second_tries.values())).flat_beliefs()
        for row, row_beliefs in zip(second_tries, beliefs):
            found[row] = Answer(_rounded(fields[row], row_beliefs))
    return [found[row] for row in range(len(fields))]


def _untied_optimum(field: Field, beliefs: np.ndarray, tie: float) -> np.ndarray | None:
    """Each variable's best state, if none ties and they are allowed together.

    At a fixed point, no single move improves such an assignment.
    """
    if np.count_nonzero(beliefs <= tie) != len(field.cardinalities):
        return None
    states = field.derive(cheapest(field.offsets, beliefs))
    return states if field.energy(states) < np.inf else None


def _rounded(field: Field, beliefs: np.ndarray, *proposals: np.ndarray) -> np.ndarray:
    """`round_off`. The words of a code are too far apart for its descent, which is then left out."""
    if not _is_a_code(field):
        return round_off(field, beliefs, *proposals)
    return min([*proposals, allowed_states(field, beliefs)], key=field.energy)


@remembered_by_scopes
def _is_a_code(field: Field) -> bool:
    """Whether every clique is a parity check and every variable is in one, so that none can change alone."""
    if len(field.cliques.kinds) or not field.structured or not couplings_of(field).degrees.all():
        return False
    are_hard = all(map(only_forbids, field.structured))
    return are_hard and len(checks_of(field).odd) == sum(map(len, field.structured))


def by_two_passes(field: Field, query: str) -> Answer | None:
    """The fixed point of a graph with no loop, or else None.

    News travels one clique an iteration. Sent in the right order, each message is needed once.
    """
    if has_no_loop(field):
        with suppress(TooLarge):  # a family that can only send messages
            solve = JunctionTree().most_probable if query == "most_probable" else JunctionTree().marginals
            solution = solve(field, np.random.default_rng(0))
            return Answer(solution.values, solution.log_z)
    return None
