"""The moves that families offer, beside any other factors.

`Family.move` takes a cost for each state of each variable, and nothing that joins two of them. So a clique's
variables are split into *sets*, within which the other cliques join no two. For one set at a time, the rest
are pinned, and the set's conditionals under those other cliques are its costs.
"""

import attrs
import numpy as np

from msrf_graph.backends.shared.colouring import colour, memberships
from msrf_graph.backends.shared.conditionals import Conditionals, can_move, for_conditionals
from msrf_graph.errors import ModelError
from msrf_graph.kernels import checkpoint
from msrf_graph.model.assembly import starts_of
from msrf_graph.model.family import Family
from msrf_graph.model.field import Field
from msrf_graph.model.grouping import Groups, grouped
from msrf_graph.model.memory import Memory, remembered, remembered_by_scopes

_EVERY_SET = -1  # the set of a variable that the other cliques join to none of the move's
_MOST_SETS = 8  # in one sweep; where there are more, each is small, and gains little over single redraws


class Move:
    """The move of some rows of a family, which share no variable."""

    def __init__(self, field: Field, plan: "_Plan") -> None:
        self.family = plan.family
        self._sets = plan.sets
        self._index = plan.index
        self._unary = field.gather(field.unary, plan.family.variables)
        self._others = plan.others
        if plan.others is not None:
            unary = np.zeros(len(plan.others.unary))
            unary[: len(field.unary)] = field.unary
            self._others = plan.others.with_unary(unary)

    def apply(self, states: np.ndarray, temperature: float, rng: np.random.Generator) -> None:
        """Change the declared variables of `states` in place."""
        if self._others is None:
            current = states[self._index].reshape(self.family.variables.shape)
            states[self._index] = _moved(self.family, current, self._unary, temperature, rng).ravel()
            return
        count = max(self._sets.max(), 0) + 1
        for chosen in rng.choice(count, min(count, _MOST_SETS), replace=False):
            free = (self._sets == chosen) | (self._sets == _EVERY_SET)  # (n, arity)
            rows = np.flatnonzero(free.any(axis=1))
            family = self.family[rows]
            free = free[rows]

            # Costs (n, arity, K) that pin each variable to its state, but for the conditionals of the free.
            current = states[family.variables]
            is_current = np.arange(self._unary.shape[-1]) == current[..., None]
            costs = np.where(is_current, 0.0, np.inf)
            given = Conditionals(self._others, self._others.completed(states)).of(family.variables[free])
            costs[free, : given.shape[1]] = given
            states[family.variables] = _moved(family, current, costs, temperature, rng)


def _moved(
    family: Family, states: np.ndarray, costs: np.ndarray, temperature: float, rng: np.random.Generator
) -> np.ndarray:
    """`family.move`, checked."""
    checkpoint()
    new = np.asarray(family.move(states.astype(np.int64), costs, temperature, rng))
    if new.shape != states.shape or new.min() < 0 or new.max() >= costs.shape[-1]:
        raise ModelError(f"{type(family).__name__}.move must return state indices, shaped as it got them")
    return new


def moves_of(field: Field) -> list[Move]:
    """The moves of a field that was made by `for_conditionals(moves=True)`."""
    return [Move(field, plan) for plan in _plans(field)]


@remembered_by_scopes
def moves_suffice(field: Field) -> bool:
    """Whether the model is nothing but ergodic cliques, with each variable in exactly one."""
    if len(field.cliques.kinds) or not field.structured:
        return False
    if not all(family.ergodic and can_move(family, field.declared) for family in field.structured):
        return False
    variables = np.concatenate([family.variables.ravel() for family in field.structured])
    return len(variables) == len(field.cardinalities) and bool(np.bincount(variables).max() == 1)


@attrs.frozen(eq=False)
class _Plan:
    """What a `Move` needs that does not depend on the unary costs."""

    family: Family
    index: slice | np.ndarray  # of its variables, row by row
    others: Field | None  # the model without these rows; None if it does not touch them
    sets: np.ndarray  # (n, arity) the set of each variable, if there are `others`


@remembered
def _plans(field: Field) -> list[_Plan]:
    plans = []
    for family in field.structured:
        if not can_move(family, field.declared):
            continue
        for rows in _disjoint_rows(family, len(field.cardinalities)):
            moving = family if len(rows) == len(family) else family[rows]
            others = None if moves_suffice(field) else _others(field, family, rows)
            sets = np.empty(0) if others is None else _sets(others, moving.variables)
            plans.append(_Plan(moving, _as_index(moving.variables.ravel()), others, sets))
    return plans


def _as_index(variables: np.ndarray) -> slice | np.ndarray:
    """A slice if they are consecutive, as an image's are, since that is much quicker."""
    if (np.diff(variables) == 1).all():
        return slice(variables[0], variables[-1] + 1)
    return variables


def _disjoint_rows(family: Family, variable_count: int) -> list[np.ndarray]:
    """The rows, in groups within which none shares a variable."""
    count, arity = family.variables.shape
    if count == 1:
        return [np.zeros(1, np.int64)]
    colours = colour(Groups(starts_of(np.full(count, arity)), family.variables.ravel()), variable_count)
    return [rows for rows in grouped(colours, int(colours.max()) + 1) if len(rows)]


def _others(field: Field, family: Family, rows: np.ndarray) -> Field | None:
    """The tables, and the families' other cliques that these rows' variables can affect."""
    affected = np.zeros(len(field.cardinalities), bool)
    affected[family.variables[rows]] = True
    for derivation in field.derivations:
        affected[derivation.outputs] |= affected[derivation.inputs].any(axis=1)
    structured = []
    for other in field.structured:
        touching = affected[other.variables].any(axis=1)
        if other is family:
            touching[rows] = False
        if touching.any():
            structured.append(other[np.flatnonzero(touching)])
    if not structured and not affected[field.cliques.variables].any():
        return None
    return for_conditionals(attrs.evolve(field, structured=tuple(structured), memory=Memory.empty()))


def _sets(others: Field, variables: np.ndarray) -> np.ndarray:
    """The set of each variable. Two are joined if they, or variables derived from them, share a clique."""
    from scipy.sparse import csr_array  # a slow import, which most models do without

    size = len(others.cardinalities)
    (starts, cliques), count = memberships(others)
    # (variables, cliques): first those that a variable is in, and then those that it reaches by derivations.
    affects = csr_array((np.ones(len(cliques), bool), cliques, starts), (size, count))
    if others.derivations:
        inputs = np.concatenate([each.inputs.ravel() for each in others.derivations])
        outputs = np.concatenate([each.outputs.repeat(each.inputs.shape[1]) for each in others.derivations])
        feeds = csr_array((np.ones(len(inputs), bool), (inputs, outputs)), (size, size))
        further = affects
        while further.nnz:
            further = feeds @ further
            affects = affects + further

    # Only the cliques that two or more of the variables affect keep any apart.
    affects = affects[variables.ravel()]
    joining = affects[:, np.flatnonzero(np.bincount(affects.indices, minlength=count) > 1)]
    sets = colour(Groups(joining.indptr, joining.indices), count)
    sets[np.diff(joining.indptr) == 0] = _EVERY_SET
    return sets.reshape(variables.shape)
