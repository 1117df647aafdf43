"""The temperature at which annealing starts, measured from the model's costs."""

import math
from contextlib import suppress

import numpy as np

from msrf_graph.backends.shared.conditionals import Conditionals, for_conditionals
from msrf_graph.backends.shared.feasibility import allowed_states
from msrf_graph.backends.shared.scale import unary_ranges
from msrf_graph.errors import NoSolutionFound
from msrf_graph.model.field import Field

HEAT = 2.0  # annealing starts at so many typical ranges of cost, where most changes are accepted
_MOST_PROBED = 1000  # variables whose conditionals are read for the scale of the families' costs


def unit_near(temperature: float) -> float:
    """The nearest power of two, as a unit of cost. Dividing costs by it rounds nothing."""
    return 2.0 ** round(math.log2(temperature))


def top_temperature(field: Field) -> float:
    """Where annealing starts. It is proportional to the costs, so their unit does not matter."""
    field = for_conditionals(field)
    low, high, _ = field.ranges()
    ranges = high - low
    if field.structured:
        ranges = np.append(ranges, family_ranges(field))
    if not ranges.any():
        ranges = unary_ranges(field)
    if not ranges.any():
        return HEAT
    return HEAT * float(np.median(ranges[ranges > 0]))


def family_ranges(field: Field) -> np.ndarray:
    """For each variable of a family, the range of its costs: given the others, or else its own.

    The range of a large clique's own cost would say little of what one variable can change.
    """
    variables = np.unique(np.concatenate([family.variables.ravel() for family in field.structured]))
    ranges = unary_ranges(field)[variables]
    spacing = 1 + len(variables) // _MOST_PROBED
    probed = np.flatnonzero(variables < field.declared)[::spacing]
    if len(probed):
        with suppress(NoSolutionFound):
            states = allowed_states(field, np.random.default_rng(0).random(len(field.unary)))
            costs = Conditionals(field, field.completed(states)).of(variables[probed])
            highest = np.where(costs < np.inf, costs, -np.inf).max(axis=1)
            return np.maximum(ranges[probed], highest - costs.min(axis=1))
    return ranges
