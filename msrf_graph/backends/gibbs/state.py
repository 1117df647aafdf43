"""One Markov chain as plain data, which can go to another process and back; and where chains start."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from msrf_graph.backends.shared.arrays import stream
from msrf_graph.backends.shared.feasibility import allowed_states
from msrf_graph.errors import ModelError, NoSolutionFound
from msrf_graph.model.evidence import ByNode, starting_weights, states_of
from msrf_graph.model.field import Field

_LEAST_WEIGHT = 1e-300  # in place of 0, since the constraints may need a state that `init` does not want


class Cold(NamedTuple):
    """How a chain starts at low energy. It is *quenched*, or cooled quickly, before its first sweep.

    It then jumps to the `guess` (V,), unless the energy there is higher by `margin` or more.
    """

    guess: np.ndarray | None = None
    margin: float = 0.0


@attrs.define(eq=False)
class Chain:
    """Where a chain is, and what it has seen."""

    states: np.ndarray  # (V,) int32
    rng: np.random.Generator  # for the families' moves
    position: int  # in the stream of `kernels.uniform`, for all else
    sums: np.ndarray  # (2, states): conditional probabilities, summed over each half of the kept sweeps
    reached: np.ndarray  # (states,) whether an ejection chain has found a way to it
    draws: list[np.ndarray] = attrs.Factory(list)  # each (n, V)
    energies: list[float] = attrs.Factory(list)  # after each stage
    best: np.ndarray = attrs.Factory(lambda: np.empty(0))  # (V,) in annealing, the best states so far
    best_energy: float = np.inf
    cold: Cold | None = None  # None if it is to start as it is


def init(field: Field, states: np.ndarray, rng: np.random.Generator) -> Chain:
    """A chain at allowed states, with a random stream of its own."""
    size = len(field.unary)
    own_rng = np.random.default_rng(stream(rng))
    return Chain(
        states=np.array(states, np.int32),
        rng=own_rng,
        position=stream(own_rng),
        sums=np.zeros((2, size)),
        reached=np.zeros(size, bool),
    )


def starts(
    field: Field, count: int, given: ByNode | Sequence[ByNode] | None, rng: np.random.Generator
) -> list[np.ndarray]:
    """Allowed states for so many chains, from the backend's `init`."""
    if isinstance(given, Sequence) and given and all(isinstance(start, Mapping) for start in given):
        found = [states_of(field, start) for start in given]
        if len(found) != count or max(map(field.energy, found)) == np.inf:
            raise ModelError(f"a list for init needs an allowed assignment for each of the {count} chains")
        return found
    return _searched(field, count, given, rng)


def _searched(field: Field, count: int, given: Any, rng: np.random.Generator) -> list[np.ndarray]:
    """Allowed states that are drawn from the `given` distributions, or else uniformly.

    Uniform starts come in pairs with opposite preferences, so that chains which are stuck will disagree.
    """
    size = len(field.unary)
    preferences = np.empty(0)
    found = []
    for index in range(count):
        if given is not None:
            weights = np.maximum(starting_weights(field, given), _LEAST_WEIGHT)
            preferences = -np.log(weights) - rng.gumbel(size=size)  # the least is then a draw by the weights
        elif index % 2:
            preferences *= -1
        else:
            preferences = rng.random(size)
        try:
            found.append(allowed_states(field, preferences))
        except NoSolutionFound:
            if index == count - 1 and not found:
                raise
    return found + found[:1] * (count - len(found))  # where the search is hard, chains share a start
