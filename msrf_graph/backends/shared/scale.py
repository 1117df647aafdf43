"""The scale of a model's costs.

Multiplying all costs by one number, or adding one, changes no most probable state. So a rule that compares
a cost with a fixed number would be wrong for some users. It compares with `typical_cost` instead.
"""

import math

import numpy as np

from msrf_graph.backends.shared.arrays import lowest
from msrf_graph.kernels import loop
from msrf_graph.kernels.interpreting import interpretable
from msrf_graph.model.cliques import Cliques, entry_of
from msrf_graph.model.field import Field

_NEGLIGIBLE_GAP = 1e-9  # of an energy's excess: what the rounding in an iterated bound amounts to
_ROUNDING = 1e-13  # of a long sum
_MOST_ROUNDING = 1e-6  # typical costs. Beside a huge energy, a real gap may look like rounding
_LARGEST_SHARE = 16  # typical costs. One huge cost that must be paid would otherwise excuse any gap


def typical_cost(field: Field) -> float:
    """The median range of the cliques' costs, or of the variables' own costs if that is smaller.

    A median, since users often stand one huge cost in for a constraint.
    """
    low, high, _ = field.ranges()
    medians = []
    for ranges in (high - low, unary_ranges(field)):
        if ranges.any():
            medians.append(float(np.median(ranges[ranges > 0])))
    return min(medians, default=1.0)


def cost_unit(field: Field) -> float:
    """The power of two nearest to `typical_cost`. Dividing by it rounds nothing, so ties stay ties."""
    return 2.0 ** round(math.log2(typical_cost(field)))


def unary_ranges(field: Field) -> np.ndarray:
    """For each variable, its highest finite cost less its lowest."""
    ranges = np.empty(len(field.cardinalities))
    _finite_ranges(field.offsets, field.unary, ranges)
    return ranges


def excess(field: Field, states: np.ndarray, unit: float) -> float:
    """How far the energy is above that of every term at its least: the scale for a gap to a bound.

    `unit` is the typical cost. Families do not count.
    """
    return capped_excess(field, states, _LARGEST_SHARE * unit)


def capped_excess(field: Field, states: np.ndarray, cap: float) -> float:
    """How far each term's cost at these states is above its least, up to `cap`, summed over the terms."""
    own = field.unary[field.offsets[:-1] + states] - lowest(field, field.unary)
    return float(np.minimum(own, cap).sum()) + _clique_excess(field.cliques, field.ranges().low, states, cap)


def meets(field: Field, states: np.ndarray, energy: float, bound: float | None) -> bool:
    """Whether the `energy` of these states (V,) is at a lower bound but for rounding, and so the least."""
    if bound is None or energy == np.inf:
        return False
    gap = abs(energy - bound)  # a bound that is well above an energy is false, and proves nothing
    if gap == 0:
        return True
    unit = typical_cost(field)
    rounding = min(_ROUNDING * abs(energy), _MOST_ROUNDING * unit)
    return gap <= rounding + _NEGLIGIBLE_GAP * excess(field, states, unit)


@loop
def _clique_excess(cliques: Cliques, low: np.ndarray, states: np.ndarray, cap: float) -> float:
    excess = 0.0
    for clique in range(len(low)):
        cost = cliques.weights[clique] * cliques.costs[entry_of(cliques, clique, states)]
        excess += min(cost - low[clique], cap)
    return excess


@interpretable
@loop
def _finite_ranges(offsets: np.ndarray, costs: np.ndarray, ranges: np.ndarray) -> None:
    for variable in range(len(ranges)):
        low = np.inf
        high = -np.inf
        for cost in costs[offsets[variable] : offsets[variable + 1]]:
            if cost < np.inf:
                low = min(low, cost)
                high = max(high, cost)
        ranges[variable] = max(high - low, 0.0)
