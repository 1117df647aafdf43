"""Local search, for the families of which only `cost` tells what they forbid."""

import numpy as np

from msrf_graph.backends.shared.feasibility.network import opaque
from msrf_graph.kernels import checkpoint
from msrf_graph.model.family import Family
from msrf_graph.model.field import Field

_MOST_TRIED = 1 << 20  # states, over all the changes that are tried on a clique at once
_RANDOM_CHANGES = 2048  # that are tried on a clique, if no single change mends it


def broken(field: Field, states: np.ndarray) -> dict[int, np.ndarray]:
    """For the opaque families that forbid these states, by their place: the cliques that do."""
    found = {}
    for place in opaque(field):
        family = field.structured[place]
        rows = np.flatnonzero(family.cost(states[family.variables].astype(np.int64)) == np.inf)
        if len(rows):
            found[place] = rows
    return found


def repair(field: Field, states: np.ndarray, preferences: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """States in which each broken clique in turn has been given the best allowed change that was found."""
    states = states.copy()
    for place, rows in broken(field, states).items():
        for row in rows:
            checkpoint()
            clique = field.structured[place][row : row + 1]
            variables = clique.variables[0]
            costs = field.gather(preferences, variables)
            states[variables] = _mended(clique, states[variables].astype(np.int64), costs, rng)
    return states


def _mended(clique: Family, states: np.ndarray, costs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Allowed states (arity,) of low `costs` (arity, K) if it finds any, and else a step of a random walk."""
    if clique.cost(states[None])[0] < np.inf:  # by a change to an earlier clique
        return states
    most = max(2, _MOST_TRIED // len(states))
    for changes in (_single_changes, _random_changes):
        tried = changes(states, costs, most, rng)
        allowed = tried[clique.cost(tried[:, None])[:, 0] < np.inf]
        if len(allowed):
            return allowed[costs[np.arange(len(states)), allowed].sum(axis=1).argmin()]
    return tried[0]


def _single_changes(states: np.ndarray, costs: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """(n, arity): a random half of the ways to change one variable, so that two cliques do not take turns."""
    axis, state = np.nonzero(costs < np.inf)
    chosen = rng.permutation(len(axis))[: min(most, len(axis) // 2 + 1)]
    tried = np.tile(states, (len(chosen), 1))
    tried[np.arange(len(chosen)), axis[chosen]] = state[chosen]
    return tried


def _random_changes(states: np.ndarray, costs: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """(n, arity): each gives a share of the variables, from one to all, random states or a common one."""
    count = min(most, _RANDOM_CHANGES)
    axes = np.arange(len(states))
    shares = np.minimum((2.0 * len(states)) ** rng.random((count, 1)) / len(states), 1)
    drawn = rng.integers(costs.shape[1], size=(count, len(states)))
    drawn[::2] = drawn[::2, :1]  # every other try has a common state
    changed = (rng.random(drawn.shape) < shares) & (costs[axes, drawn] < np.inf)
    return np.where(changed, drawn, states)
