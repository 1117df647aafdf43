"""The cliques of any field that could be the distribution of their last variable, given the others.

A *row* of a clique is its weights along the last variable, with the others fixed. If all rows have one sum,
and that variable is in no other clique, it is a *leaf*: summing it out leaves only a constant. In a Bayesian
network, leaf after leaf can be removed until nothing is left.
"""

import math
from typing import NamedTuple

import numpy as np

from msrf_graph.kernels import kernel, loop
from msrf_graph.kernels.interpreting import interpretable
from msrf_graph.model.assembly import starts_of
from msrf_graph.model.cliques import Cliques
from msrf_graph.model.family import Family
from msrf_graph.model.field import Field
from msrf_graph.model.generic import GenericFamily
from msrf_graph.model.memory import remembered, remembered_by_scopes

TOLERANCE = 0.01  # in a sum of probabilities: people write a third as 0.33, and pgmpy allows as much
_ROUNDING = 1e-9  # in floating point, 0.33 + 0.33 + 0.33 is a little further than 0.01 from 1

# In place of the one clique in which a variable is last.
NONE = -1
SEVERAL = -2

# Two rows whose sums are in a larger ratio cannot both be near 1, so the other rows need not be summed.
_UNLIKE = 1 + 3 * TOLERANCE
_MOST_CHECKED = 1 << 12  # entries in the table of a family that promises nothing


def is_one(sums: np.ndarray) -> np.ndarray:
    return np.abs(sums - 1) <= TOLERANCE + _ROUNDING


def with_costs(field: Field) -> np.ndarray:
    """Which variables (V,) have unary costs: their own, or those of evidence."""
    return np.logical_or.reduceat(field.unary != 0, field.offsets[:-1])


class Scopes(NamedTuple):
    """All cliques of a field, in one numbering: those with tables, and then each family's."""

    starts: np.ndarray  # (cliques + 1,) where each scope starts in `variables`
    variables: np.ndarray
    firsts: np.ndarray  # (families + 1,) the number of each family's first clique

    def of(self, clique: int) -> np.ndarray:
        return self.variables[self.starts[clique] : self.starts[clique + 1]]

    @property
    def lasts(self) -> np.ndarray:
        """The last variable of each clique, (cliques,)."""
        return self.variables[self.starts[1:] - 1]


@remembered_by_scopes
def scopes_of(field: Field) -> Scopes:
    cliques = field.cliques
    firsts = np.cumsum([len(cliques.kinds), *map(len, field.structured)])
    if not field.structured:
        return Scopes(cliques.starts, cliques.variables, firsts)
    scopes = [family.variables for family in field.structured]
    starts = starts_of(np.diff(cliques.starts), *(np.full(len(own), own.shape[1]) for own in scopes))
    variables = np.concatenate([cliques.variables, *(own.ravel() for own in scopes)], dtype=np.int32)
    return Scopes(starts, variables, firsts)


class Conditionals(NamedTuple):
    """For each variable (V,): the clique in which it is last, and the least and most that a row sums to.

    The sums are 1 where there is not one such clique, and NaN where they are not known.
    """

    scopes: Scopes
    clique: np.ndarray  # or NONE, or SEVERAL
    least: np.ndarray
    most: np.ndarray

    def family(self, field: Field, variable: int) -> Family | None:
        """A variable's clique as a family of one, if it has no table."""
        clique = self.clique[variable]
        number = np.searchsorted(self.scopes.firsts, clique, "right") - 1  # of its family
        if number < 0:
            return None
        row = clique - self.scopes.firsts[number]
        return field.structured[number][row : row + 1]

    def leaves_first(self, removable: np.ndarray) -> np.ndarray:
        """The variables that can be removed as leaves, in turn, if only those in a mask (V,) may be."""
        return _leaves_first(self.scopes, self.clique, removable & (self.clique != SEVERAL))


@remembered
def conditionals_of(field: Field) -> Conditionals:
    scopes = scopes_of(field)
    count = len(field.cardinalities)
    lasts = scopes.lasts
    clique = np.full(count, NONE)
    clique[lasts] = np.arange(len(lasts))
    clique[np.bincount(lasts, minlength=count) > 1] = SEVERAL

    sums = np.ones((2, count))
    _sum_tables(field.cliques, clique, np.full(len(field.kinds), NONE), sums)
    for family in field.structured:
        chosen = np.flatnonzero(clique[family.variables[:, -1]] != SEVERAL)
        if len(chosen):
            sums[:, family.variables[chosen, -1]] = _sums_of(field, family, chosen)
    return Conditionals(scopes, clique, *sums)


def _sums_of(field: Field, family: Family, chosen: np.ndarray) -> np.ndarray:
    """The least and most (2, n) that a row sums to, in the `chosen` cliques (n,) of a family."""
    if isinstance(family, GenericFamily):
        is_promised = family.factor.conditional and bool((family.weights == 1).all())
    else:
        is_promised = family.conditional
    if is_promised:
        return np.ones((2, len(chosen)))
    *parent_states, child_states = field.cardinalities[family.variables[0]].tolist()
    if math.prod(parent_states) * child_states > _MOST_CHECKED:
        return np.full((2, len(chosen)), np.nan)
    cliques = family[chosen]
    row = np.zeros((child_states, *cliques.variables.shape), np.int64)  # its configurations, in each clique
    row[..., -1] = np.arange(child_states)[:, None]
    least = np.full(len(chosen), np.inf)
    most = np.zeros(len(chosen))
    for given in np.ndindex(*parent_states):
        row[..., :-1] = given
        with np.errstate(over="ignore"):
            sums = np.exp(-cliques.cost(row)).sum(axis=0)
        least = np.minimum(least, sums)
        most = np.maximum(most, sums)
        if (most > _UNLIKE * least).all():
            break
    return np.stack([least, most])


@interpretable
@loop
def _sum_tables(cliques: Cliques, clique_of: np.ndarray, latest: np.ndarray, sums: np.ndarray) -> None:
    """Fill in `sums` (2, V). `latest` gets a variable for each kind, so that a tied table is read once."""
    for variable, clique in enumerate(clique_of):
        if not 0 <= clique < len(cliques.kinds):
            continue
        kind = cliques.kinds[clique]
        weight = cliques.weights[clique]
        twin = latest[kind]
        latest[kind] = variable
        if twin != NONE and cliques.weights[clique_of[twin]] == weight:
            sums[0, variable] = sums[0, twin]
            sums[1, variable] = sums[1, twin]
            continue
        end = cliques.tables[kind + 1] if kind + 1 < len(cliques.tables) else len(cliques.costs)
        states = cliques.cardinalities[variable]
        least = np.inf
        most = 0.0
        for row in range(cliques.tables[kind], end, states):
            total = 0.0
            for state in range(states):
                total += math.exp(-weight * cliques.costs[row + state])
            least = min(least, total)
            most = max(most, total)
            if most > _UNLIKE * least:
                break
        sums[0, variable] = least
        sums[1, variable] = most


@interpretable
@kernel
def _leaves_first(scopes: Scopes, clique_of: np.ndarray, removable: np.ndarray) -> np.ndarray:
    """Kahn's algorithm. From the last variable to the first, so that an order that is right is kept."""
    children = np.zeros(len(clique_of), np.int64)
    for clique in range(len(scopes.starts) - 1):
        for at in range(scopes.starts[clique], scopes.starts[clique + 1] - 1):
            children[scopes.variables[at]] += 1

    removed = np.empty(len(clique_of), np.int64)
    found = 0
    done = 0
    for next_in_turn in range(len(clique_of) - 1, -1, -1):
        if removable[next_in_turn] and children[next_in_turn] == 0:
            removed[found] = next_in_turn
            found += 1
        while done < found:
            clique = clique_of[removed[done]]
            done += 1
            if clique == NONE:
                continue
            for at in range(scopes.starts[clique], scopes.starts[clique + 1] - 1):
                parent = scopes.variables[at]
                children[parent] -= 1
                if removable[parent] and children[parent] == 0 and parent > next_in_turn:
                    removed[found] = parent  # its turn has passed
                    found += 1
    return removed[:found]
