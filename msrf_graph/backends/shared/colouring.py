"""Greedy colouring: variables of one colour share no clique, so they are independent given the others."""

import numpy as np

from msrf_graph.backends.shared.arrays import incidence
from msrf_graph.kernels import loop
from msrf_graph.kernels.interpreting import interpretable
from msrf_graph.model.field import Field
from msrf_graph.model.grouping import Groups, group
from msrf_graph.model.memory import remembered_by_scopes

_BITS = 62  # a clique keeps its first colours as bits of an int64. Of later ones it keeps only the highest


@remembered_by_scopes
def colours_of(field: Field) -> np.ndarray:
    """A colour for each variable."""
    return colour(*memberships(field))


def memberships(field: Field) -> tuple[Groups, int]:
    """Each variable's cliques, and the number of cliques. The families' are numbered after the tables."""
    count = len(field.cliques.kinds)
    if not field.structured:
        incident = incidence(field)
        return Groups(incident.starts, incident.cliques), count
    variables = [field.cliques.variables]
    owners = [np.arange(count).repeat(np.diff(field.cliques.starts))]
    for family in field.structured:
        variables.append(family.variables.ravel())
        owners.append(np.arange(count, count + len(family)).repeat(family.variables.shape[1]))
        count += len(family)
    starts, places = group(np.concatenate(variables).astype(np.int32), len(field.cardinalities))
    return Groups(starts, np.concatenate(owners)[places]), count


def colour(cliques: Groups, count: int) -> np.ndarray:
    """A colour for each item, given its cliques among `count`. The time is linear, at any arity."""
    colours = np.empty(len(cliques.starts) - 1, np.int32)
    starts = cliques.starts.astype(np.int64, copy=False)
    members = cliques.members.astype(np.uint32, copy=False)
    _colour(starts, members, np.zeros(count, np.int64), np.zeros(count, np.int64), colours)
    return colours


@interpretable
@loop
def _colour(
    starts: np.ndarray, cliques: np.ndarray, bits: np.ndarray, highest: np.ndarray, colours: np.ndarray
) -> None:
    # Each item takes the first colour that none of its cliques has. `bits` and `highest` (C,) start as zeros.
    for item in range(len(colours)):
        own = cliques[starts[item] : starts[item + 1]]
        taken = 0
        for clique in own:
            taken |= bits[clique]
        chosen = 0
        while taken >> chosen & 1:
            chosen += 1
        if chosen < _BITS:
            for clique in own:
                bits[clique] |= 1 << chosen
        else:
            for clique in own:
                chosen = max(chosen, highest[clique] + 1)
            for clique in own:
                highest[clique] = chosen
        colours[item] = chosen
