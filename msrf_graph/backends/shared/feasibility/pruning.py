"""Rules out the states that are in no allowed configuration, as far as that is cheap to prove."""

import math
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.shared.feasibility.network import constraint_network, has_constraints
from msrf_graph.backends.shared.feasibility.parities import checks_of
from msrf_graph.backends.shared.feasibility.search import EXHAUSTED, DepthFirst
from msrf_graph.model.field import Field
from msrf_graph.model.memory import remembered_by_scopes


class _Limits(NamedTuple):
    """A complete search gives up past any of these."""

    configurations: int
    effort: float
    depth: int  # open choices. A deep tree is seldom small, and a large loose model gets there at once


# Of hundreds of configurations, most states are in one. The hardest Sudokus of 9x9 stay well inside the rest.
_QUICK = _Limits(configurations=200, effort=1_500_000, depth=48)
_DEEPEST = 100  # open choices, when the caller wants the configurations themselves
_MOST_STORED = 1 << 24  # states, in all configurations
_MASKS_KEPT = 4  # in the cache of one model


def prune(field: Field) -> Field:
    """The same distribution, with `inf` as the unary cost of states that the hard constraints rule out.

    These are the states that propagation removes or, if the allowed configurations are few and soon listed,
    all that are in none of them. It returns the field itself if there are no such states.
    """
    if not has_constraints(field):
        return field
    given = field.unary < np.inf
    known = _pruned_masks(field)
    alive = known.get(given.tobytes())
    if alive is None:
        alive = _alive(field)
        if len(known) >= _MASKS_KEPT:
            known.clear()
        known[given.tobytes()] = known[alive.tobytes()] = alive
    if np.array_equal(alive, given):
        return field
    return field.with_unary(np.where(alive, field.unary, np.inf))


def allowed_configurations(field: Field, most: int, effort: float) -> np.ndarray | None:
    """All (n, V) that no table or total forbids, or None if they are over `most` or take over `effort`."""
    return _listed(field, (field.unary < np.inf).tobytes(), _Limits(most, effort, _DEEPEST))


@remembered_by_scopes
def _listed(field: Field, given: bytes, limits: _Limits) -> np.ndarray | None:
    """`given` tells queries apart: the result depends on nothing else of their unary costs."""
    return _all(field, DepthFirst(field), np.ones(len(field.cardinalities), bool), limits)


@remembered_by_scopes
def _pruned_masks(field: Field) -> dict[bytes, np.ndarray]:
    """The latest results, by the states that were given. Queries that differ in soft evidence share them."""
    return {}


def _alive(field: Field) -> np.ndarray:
    """For each state, whether pruning leaves it."""
    search = DepthFirst(field)
    alive = search.alive.copy()
    constrained = constraint_network(field).constrained
    found = _all(field, search, constrained, _QUICK)
    if found is not None:
        alive[constrained.repeat(field.cardinalities)] = False
        alive[(field.offsets[:-1] + found)[:, constrained]] = True
    return alive


def _all(field: Field, search: DepthFirst, chosen: np.ndarray, limits: _Limits) -> np.ndarray | None:
    """Every allowed configuration of the `chosen` variables, or None."""
    most = min(limits.configurations, _MOST_STORED // (len(chosen) + 1) + 1)
    if _free_bits(field, chosen & search.undecided()) > math.log2(most + 1):
        return None
    no_preferences = np.zeros(len(field.unary))
    outcome, found = search.run(chosen.astype(float), no_preferences, most + 1, limits.effort, limits.depth)
    return found if outcome == EXHAUSTED else None


def _free_bits(field: Field, undecided: np.ndarray) -> int:
    """The allowed configurations number at least 2^this, or none. It is 0 but for a model of parity checks.

    Each check at most halves the configurations of the `undecided` (V,) bits.
    """
    if constraint_network(field).hard.any():
        return 0
    checks = checks_of(field)
    if checks.in_others.any():
        return 0
    open_checks = np.count_nonzero(np.bincount(checks.checks[undecided[checks.bits]]))
    return int(undecided.sum() - open_checks)
