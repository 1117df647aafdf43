"""What BP needs to know of a model's cliques as a whole: how strong they are, and how they hang together."""

import math
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.loopy_bp.families import checked
from msrf_graph.model.family import Family
from msrf_graph.model.field import Field
from msrf_graph.model.memory import remembered

_LARGE_MODEL = 50_000  # message entries, from which speed is worth more than the fifth digit


class Couplings(NamedTuple):
    is_large_and_soft: bool
    strongest: float  # the largest range of a clique's costs; inf if one is hard, or has no table to tell
    contracts: bool  # whether the cliques are so weak that every change fades, whatever the unary costs
    total_range: float  # the sum of the tables' finite ranges
    degrees: np.ndarray  # (V,) the cliques at each variable
    degree: int  # the most of those
    longest_chain: int  # no path has more cliques
    may_be_forest: bool  # whether it has few enough edges
    family_arity: int  # the most variables whose rounding errors a family's message adds up, or 1


@remembered
def couplings_of(field: Field) -> Couplings:
    low, high, hard = field.ranges()
    ranges = high - low
    count = len(field.cardinalities)
    degrees = np.bincount(_members(field), minlength=count)
    is_soft = not (field.structured or hard.any())
    strongest = float(ranges.max(initial=0)) if is_soft else np.inf
    degree = int(degrees.max(initial=1))
    # A message hears from so many others, and passes on at most tanh(range / 2) of a change in each.
    arity = max((len(kind.shape) for kind in field.kinds), default=1)
    heard = (arity - 1) * (degree - 1)
    return Couplings(
        is_large_and_soft=is_soft and bool((degrees * field.cardinalities).sum() >= _LARGE_MODEL),
        strongest=strongest,
        contracts=is_soft and heard * math.tanh(strongest / 2) < 1,
        total_range=float(ranges.sum()),
        degrees=degrees,
        degree=degree,
        longest_chain=max(min(count, _count_cliques(field)), 1),
        may_be_forest=bool(degrees.sum() < count + _count_cliques(field)),
        family_arity=max((family.variables.shape[1] for family in field.structured), default=1),
    )


@remembered
def family_ranges(field: Field, minimise: bool) -> np.ndarray:
    """What stands in for the range of each family's clique: that of its messages when it is told nothing."""
    return np.concatenate([np.empty(0), *(_ranges(field, family, minimise) for family in field.structured)])


def _ranges(field: Field, family: Family, minimise: bool) -> np.ndarray:
    """(n,) for a family of n cliques."""
    nothing = np.ascontiguousarray(field.gather(np.zeros(len(field.unary)), family.variables))
    sent = checked(family, nothing, family.messages(nothing, minimise))
    is_finite = (nothing == 0) & np.isfinite(sent)
    high = np.where(is_finite, sent, -np.inf).max(axis=2)
    low = np.where(is_finite, sent, np.inf).min(axis=2)
    return np.maximum(high - low, 0).max(axis=1)


def only_forbids(family: Family) -> bool:
    """Whether its costs are 0 or inf, which shows in that a weight leaves it as it is."""
    return family.weighted(np.full(len(family), 2.0)) is family


def has_no_loop(field: Field) -> bool:
    """Whether the factor graph is a forest, once the variables with one allowed state are taken out."""
    count = len(field.cardinalities)
    nodes = count + _count_cliques(field)
    is_free = field.allowed() > 1
    edges = int(couplings_of(field).degrees[is_free].sum())
    if edges >= max(nodes, 1):
        return False

    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    arities = [np.full(len(family), family.variables.shape[1]) for family in field.structured]
    owners = np.arange(count, nodes).repeat(np.concatenate([np.diff(field.cliques.starts), *arities]))
    members = _members(field)
    kept = is_free[members]
    graph = coo_array((np.ones(edges), (members[kept], owners[kept])), shape=(nodes, nodes))
    components, _ = connected_components(graph, directed=False)
    return bool(edges == nodes - components)  # as in any forest


def _members(field: Field) -> np.ndarray:
    """The scopes of all cliques, end to end."""
    if not field.structured:
        return field.cliques.variables
    of_families = [family.variables.ravel() for family in field.structured]
    return np.concatenate([field.cliques.variables, *of_families])


def _count_cliques(field: Field) -> int:
    return len(field.cliques.kinds) + sum(map(len, field.structured))
