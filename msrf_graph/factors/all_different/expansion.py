"""An AllDifferent as smaller cliques: a constraint on each pair, or a chain of the sets of states in use."""

import itertools
import math

import attrs
import numpy as np

from msrf_graph.factors.table import Table
from msrf_graph.model.builder import Builder

_VAST_TABLE = 1 << 25  # pairs leave the junction tree a table on all the variables, which is slow from here
_LONGEST_CHAIN = 1 << 26  # entries in all its tables


def add_cliques(builder: Builder, variables: np.ndarray, shape: tuple[int, ...]) -> None:
    """Expand cliques (n, arity) as pairs, unless a chain is likely to be far cheaper to eliminate."""
    overlapping = len(np.unique(variables)) < variables.size  # as in Sudoku, where only pairs stay narrow
    if not overlapping and _chain_entries(shape) <= _LONGEST_CHAIN and math.prod(shape) > _VAST_TABLE:
        add_chain(builder, variables, max(shape))
    else:
        add_pairs(builder, variables, shape)


def add_pairs(builder: Builder, variables: np.ndarray, shape: tuple[int, ...]) -> None:
    """Each two variables must differ. Pairs with the same numbers of states share a table."""
    pairs = np.column_stack(np.triu_indices(len(shape), 1))  # (pairs, 2): their axes
    sides = np.array(shape)[pairs]  # and their numbers of states
    for first, second in itertools.product(sorted(set(shape)), repeat=2):
        chosen = pairs[(sides[:, 0] == first) & (sides[:, 1] == second)]
        if len(chosen):
            table = Table(np.where(np.eye(first, second), np.inf, 0.0))
            builder.add(table, variables[:, chosen].reshape(-1, 2))


def add_chain(builder: Builder, variables: np.ndarray, most: int) -> None:
    """After each variable, a derived one says which of the `most` states are in use, or that two clash."""
    in_use = variables[:, 0]  # the sets of one state are numbered as the states are
    for size, column in enumerate(variables.T[1:], 1):
        following = _following(most, size)
        clash = math.comb(most, size + 1)
        in_use = builder.derive(_LookUp(following), np.column_stack([in_use, column]), clash + 1)
    builder.add(Table(np.append(np.zeros(clash), np.inf)), in_use[:, None])


def _following(most: int, size: int) -> np.ndarray:
    """For each set of this size, or a clash, and each state: the number of the set with that state too."""
    larger = {frozenset(own): at for at, own in enumerate(itertools.combinations(range(most), size + 1))}
    clash = len(larger)
    numbers = [
        [larger.get(frozenset((*own, state)), clash) for state in range(most)]
        for own in itertools.combinations(range(most), size)
    ]
    return np.array([*numbers, [clash] * most])


def _chain_entries(shape: tuple[int, ...]) -> float:
    most = max(shape)
    total = 0
    for size in range(1, len(shape)):
        total += math.comb(most, size) * most * math.comb(most, size + 1)
        if total > _LONGEST_CHAIN:
            return math.inf
    return total


@attrs.frozen(eq=False)
class _LookUp:
    table: np.ndarray

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return self.table[inputs[..., 0], inputs[..., 1]]
