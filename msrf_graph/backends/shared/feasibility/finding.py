"""Finds one allowed configuration, near to the preferred states.

1. Parity checks are solved by linear algebra.
2. A depth-first search, with restarts, meets the tables and totals. After a few restarts it takes turns
   with WalkSAT.
3. Opaque families, of which only the cost is known, are repaired by local changes, or else expanded.
"""

from contextlib import suppress

import attrs
import numpy as np

from msrf_graph.backends.shared.arrays import cheapest, lowest, shape_of, table_sizes
from msrf_graph.backends.shared.feasibility.network import constraint_network, has_constraints, opaque
from msrf_graph.backends.shared.feasibility.parities import checks_of, meet_checks
from msrf_graph.backends.shared.feasibility.repair import broken, repair
from msrf_graph.backends.shared.feasibility.search import ENOUGH, DepthFirst
from msrf_graph.backends.shared.feasibility.walksat import WalkSat
from msrf_graph.errors import ImpossibleEvidence, NoSolutionFound, TooLarge
from msrf_graph.model.configurations import table_size
from msrf_graph.model.family import Family
from msrf_graph.model.field import Field
from msrf_graph.model.generic import GenericFamily
from msrf_graph.model.memory import remembered_by_scopes

# The search starts again, with the weights that it has learnt, each time with more effort.
_RESTARTS = 40
_GROWTH = 1.5
_FIRST_EFFORT = 100_000
MOST_EFFORT = 300_000_000  # a few seconds
_PASSES = 16  # over every constraint, which each attempt is allowed on top, so that a large model can finish
_MOST_PASSES = 128  # likewise, for all attempts together
_FIRST_WALK = 4  # the attempt from which a walk follows each, with as much effort. Puzzles end before it
_NOISES = 0.5, 0.2, 0.05  # by turns: formulas need much, and variables with many states little

_TIE_BREAK = 1e-3  # the share of a variable's weight in the search that its sureness may add
_DERIVED_WEIGHT = 1e-6  # derived variables follow the others, so are chosen only after a conflict
_LAST_RESORT = 1e300  # the preference of a state that is allowed, though it was given as `inf`

_QUICK_REPAIRS = 4  # rounds of local search before a family is expanded
_REPAIRS = 50  # and before it gives up
_SMALL_TABLES = 1 << 24  # entries, up to which a family is worth expanding into tables


def allowed_states(field: Field, preferences: np.ndarray, effort: float = MOST_EFFORT) -> np.ndarray:
    """States (V,) that nothing forbids, favouring those of low `preferences`, which are like `unary`.

    Raises `ImpossibleEvidence` if it proves that there are none, and `NoSolutionFound` if it gives up.
    """
    preferences = np.where(field.unary < np.inf, np.fmin(preferences, _LAST_RESORT), np.inf)
    states = field.derive(cheapest(field.offsets, preferences))
    if not _may_forbid(field) or field.energy(states) < np.inf:
        return states
    rng = np.random.default_rng(0)
    states = _meet_constraints(field, preferences, _sureness(field, preferences), effort)
    for attempt in range(_REPAIRS):
        families = [field.structured[place] for place in broken(field, states)]
        if not families:
            return states
        if attempt == _QUICK_REPAIRS and all(_is_worth_expanding(field, family) for family in families):
            with suppress(TooLarge):
                return _by_expanding(field, families, preferences)
        mended = repair(field, states, preferences, rng)
        changed = (mended != states).astype(float)
        states = _meet_constraints(field, _favouring(field, mended, preferences), changed, effort)
    raise none_found()


def refute(field: Field, preferences: np.ndarray) -> None:
    """Raise `ImpossibleEvidence` if a search can prove it. Soft labels alone miss some contradictions."""
    if not _may_forbid(field):
        return
    given = (field.unary < np.inf).tobytes()
    unrefuted = _unrefuted(field)
    if unrefuted != [given]:
        with suppress(NoSolutionFound):
            allowed_states(field, preferences)
        unrefuted[:] = [given]


def none_found() -> NoSolutionFound:
    """The error for a search that has given up."""
    return NoSolutionFound(
        "found no configuration that the hard constraints allow, but did not prove the evidence impossible; "
        "give an allowed one as init="
    )


@remembered_by_scopes
def _unrefuted(field: Field) -> list[bytes]:
    """The allowed states of the latest query that was not refuted. Soft evidence does not change that."""
    return []


def _may_forbid(field: Field) -> bool:
    return has_constraints(field) or bool(opaque(field))


def _sureness(field: Field, preferences: np.ndarray) -> np.ndarray:
    """For each variable, how much its best state is preferred to its second."""
    others = preferences.copy()
    best = field.offsets[:-1] + cheapest(field.offsets, preferences)
    others[best] = np.inf
    second = np.minimum(lowest(field, others), _LAST_RESORT)
    return second - np.clip(preferences[best], -_LAST_RESORT, _LAST_RESORT)


def _favouring(field: Field, states: np.ndarray, preferences: np.ndarray) -> np.ndarray:
    """The preferences, with these states before all others."""
    preferences = preferences.copy()
    preferences[field.offsets[:-1] + states] = -np.inf
    return preferences


def _preferred(field: Field, search: DepthFirst, preferences: np.ndarray) -> np.ndarray:
    """Each variable's best state among those that the search has left."""
    return cheapest(field.offsets, np.where(search.alive, preferences, np.inf))


def _meet_constraints(
    field: Field, preferences: np.ndarray, sureness: np.ndarray, effort: float
) -> np.ndarray:
    """States that no table or total forbids."""
    search = DepthFirst(field)
    if len(checks_of(field).odd):
        states = _meet_parities(field, search, preferences, sureness)
        if field.energy(states) < np.inf:
            return states
        preferences = _favouring(field, states, preferences)
    return field.derive(_search_and_walk(field, search, preferences, sureness, effort))


def _meet_parities(
    field: Field, search: DepthFirst, preferences: np.ndarray, sureness: np.ndarray
) -> np.ndarray:
    """States that meet the parity checks and, with luck, the other constraints."""
    checks = checks_of(field)

    def completed(search: DepthFirst) -> np.ndarray:
        fixed_or_sure = np.where(search.undecided(), sureness, np.inf)
        return field.derive(meet_checks(checks, _preferred(field, search, preferences), fixed_or_sure))

    if checks.in_others.any():  # meet those first, and leave the checks to the remaining bits
        others = DepthFirst(field)
        effort = _FIRST_EFFORT + _PASSES * _pass_effort(field)
        outcome, _ = others.run(checks.in_others.astype(float), preferences, 1, effort, len(sureness))
        if outcome == ENOUGH:
            with suppress(ImpossibleEvidence):  # only of those choices
                return completed(others)
    return completed(search)


def _search_and_walk(
    field: Field, search: DepthFirst, preferences: np.ndarray, sureness: np.ndarray, most_effort: float
) -> np.ndarray:
    """Ever longer searches, from which the weights are kept, by turns with a walk."""
    learnt = constraint_network(field).constrained.astype(float)
    learnt[field.declared :] *= _DERIVED_WEIGHT
    # At first the surest are chosen first, and the unsure give way. Later ties go by the model's own order,
    # which keeps neighbours together.
    ranks = np.unique(sureness, return_inverse=True)[1]
    surest_first = learnt * (1 + _TIE_BREAK * ranks / len(ranks))
    one_pass = _pass_effort(field)
    walk = None
    spent = 0
    for attempt in range(_RESTARTS):
        effort = int(_FIRST_EFFORT * _GROWTH**attempt) + _PASSES * one_pass
        outcome, _ = search.run(learnt if attempt else surest_first, preferences, 1, effort, len(learnt))
        if outcome == ENOUGH:
            return _preferred(field, search, preferences)
        spent += effort
        search = DepthFirst(field)
        if attempt >= _FIRST_WALK:
            walk = walk or WalkSat(field, search.alive.copy(), _preferred(field, search, preferences))
            states = walk.run(effort, _NOISES[(attempt - _FIRST_WALK) % len(_NOISES)])
            if states is not None:
                return states
            spent += effort
        if spent > most_effort + _MOST_PASSES * one_pass:
            break
    raise none_found()


def _pass_effort(field: Field) -> int:
    """About the effort of reading every constraint once."""
    network = constraint_network(field)
    return int(table_sizes(field)[network.hard].sum()) + len(network.sums.terms) + len(field.unary)


def _is_worth_expanding(field: Field, family: Family) -> bool:
    """Whether it has a form of its own, or else small tables."""
    if family.offers("expand") and not isinstance(family, GenericFamily):
        return True
    return len(family) * table_size(shape_of(field, family.variables)) <= _SMALL_TABLES


@attrs.frozen
class _AllBut:
    """A `keep` for `Field.expanded` that equals another of the same families, and so is remembered."""

    families: tuple[Family, ...]

    def __call__(self, family: Family) -> bool:
        return all(family is not other for other in self.families)


def _by_expanding(field: Field, families: list[Family], preferences: np.ndarray) -> np.ndarray:
    """`allowed_states`, by way of the model in which these families are smaller cliques."""
    expanded = field.expanded(_AllBut(tuple(families)))
    own = field.offsets[field.declared]
    padded = np.zeros(len(expanded.unary))
    padded[:own] = preferences[:own]
    return field.completed(allowed_states(expanded, padded))
