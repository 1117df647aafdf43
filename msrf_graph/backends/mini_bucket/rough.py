"""Bounds that need no order of elimination, and hold for any families. They take about linear time."""

from collections.abc import Iterator

import attrs
import numpy as np

from msrf_graph.backends.mini_bucket.mean_field import certain
from msrf_graph.backends.shared.arrays import cheapest, lowest, shape_of, table_sizes
from msrf_graph.backends.shared.feasibility import plain_sums
from msrf_graph.model.configurations import table_size
from msrf_graph.model.family import Costs, Family
from msrf_graph.model.field import Field
from msrf_graph.model.generic import GenericFamily
from msrf_graph.model.memory import Memory

READ_WORK = 10  # for each state and each variable of a clique, in one look at the whole model
_OFFER_LOOKS = 100  # an offer may take as long as so many looks at its arguments, whatever the budget
_QUICK_TABLE = 1 << 20  # entries, up to which a plain factor is tabulated
_FEW_VARIABLES = 2  # up to which a family that tells only its cost is tabulated

# Starting the mini-buckets takes so many looks, and so much work for each entry of the tables.
_STARTING_LOOKS = 100
_STARTING_ENTRY = 50


def size_of(field: Field) -> int:
    """The states of all variables, and the variables of all cliques."""
    in_families = sum(family.variables.size for family in field.structured)
    return len(field.unary) + len(field.cliques.variables) + in_families


def work_of_starting(field: Field) -> float:
    """A high guess at what it takes to expand the families, order the variables and make a first pass."""
    entries = table_sizes(field).sum(dtype=float)
    for family in field.structured:
        shape = shape_of(field, family.variables)
        size = table_size(shape)
        if family.offers("expand") and not isinstance(family, GenericFamily):
            as_a_chain = len(shape) * max(len(shape), *shape) ** 2 * max(shape)  # of partial results
            size = min(size, as_a_chain)
        entries += len(family) * float(size)
    return _STARTING_LOOKS * READ_WORK * size_of(field) + _STARTING_ENTRY * entries


def own_chances(field: Field) -> tuple[np.ndarray, np.ndarray]:
    """What the unary costs alone give: flat probabilities, and each variable's -ln Z."""
    least = lowest(field, field.unary)
    weights = np.exp(least.repeat(field.cardinalities) - field.unary)
    costs = least - np.log(np.add.reduceat(weights, field.offsets[:-1]))
    return field.normalised(weights), costs


def floor_of(field: Field, minimise: bool, work: float) -> float:
    """At most -ln Z, or the least energy: every clique at its least cost, and every variable by itself.

    A family that can sum over its variables does so, if it is the first to ask for them.
    """
    own = lowest(field, field.unary)
    if not minimise:  # a derived variable has only one state for each configuration of the others
        own[: field.declared] = own_chances(field)[1][: field.declared]
    floor = field.constant + float(field.ranges().low.sum())
    taken = np.zeros(len(own), bool)
    for family in field.structured:
        costs = field.gather(field.unary, family.variables)
        affordable = max(work, _OFFER_LOOKS * READ_WORK * costs.size)
        is_first = not taken[family.variables].any()
        is_apart = is_first and len(np.unique(family.variables)) == family.variables.size
        if is_apart and not minimise and _can_sum(family, affordable):
            floor -= float(family.posterior(Costs(costs)).log_z.sum())
            taken[family.variables] = True
        else:
            floor += _least(family, np.where(costs < np.inf, 0.0, np.inf), affordable)
    return floor + float(own[~taken].sum())


def is_bounded_whole(family: Family) -> bool:
    """Whether to keep a family for `floor_of`: if it tells its least cost, or has only vast tables."""
    if family.offers("least") or family.offers("posterior") or plain_sums(family) is not None:
        return True
    if isinstance(family, GenericFamily):
        return family.kind.size > _QUICK_TABLE
    return not family.offers("expand") and family.variables.shape[1] > _FEW_VARIABLES


def _can_sum(family: Family, work: float) -> bool:
    return family.offers("posterior") and family.effort(False).work <= work


def _least(family: Family, forbidden: np.ndarray, work: float) -> float:
    """At most the cost of all its cliques, on the states that are not `forbidden` (n, arity, K)."""
    if family.offers("least") and family.effort(True).work <= work:
        states = family.least(Costs(forbidden))
        return float(family.cost(states.astype(np.int64)).sum())
    if (sums := plain_sums(family)) is not None:
        return float(sums.costs.min(axis=2).sum())
    if _can_sum(family, work):
        return -float(family.posterior(Costs(forbidden)).log_z.sum())
    return -np.inf


def phases(field: Field, work: float) -> Iterator[np.ndarray]:
    """For each state in turn, the assignment in which every variable that can has that state.

    It gives the first two, and more within `work`. One of them is often near the ordered phase of a model,
    which local changes would never find.
    """
    count = min(field.cardinalities.max(initial=0), max(2, work / (READ_WORK * size_of(field))))
    fallback = field.unary.copy()
    for state in range(int(count)):
        places = (field.offsets[:-1] + state)[field.cardinalities > state]
        places = places[field.unary[places] < np.inf]
        fallback[places] = -np.inf
        yield field.derive(cheapest(field.offsets, fallback))
        fallback[places] = field.unary[places]


def with_families_fixed(field: Field, states: np.ndarray) -> Field:
    """A model of tables alone, in which the families' variables are fixed at these states.

    Its sum is a part of the field's, and so a lower bound on Z.
    """
    if not field.structured:
        return field
    in_family = np.zeros(len(states), bool)
    constant = field.constant
    for family in field.structured:
        in_family[family.variables] = True
        constant += float(family.cost(states[family.variables].astype(np.int64)).sum())
    forbidden = in_family.repeat(field.cardinalities) & (certain(field, states) == 0)
    unary = np.where(forbidden, np.inf, field.unary)
    return attrs.evolve(field, unary=unary, constant=constant, structured=(), memory=Memory.empty())
