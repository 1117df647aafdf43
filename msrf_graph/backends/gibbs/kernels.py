"""Compiled sweeps, for any model with tables and sums.

Variables of one colour share no clique, so a batch of them is redrawn in passes: all their conditionals, all
the exponentials, all the draws, all the changes. No update then waits for the one before it.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.backends.shared.arrays import pick
from msrf_graph.backends.shared.conditionals.updates import Configuration, Derived, Terms, change, conditional
from msrf_graph.backends.shared.ejection import Walks, attempt
from msrf_graph.kernels import exp, inline, loop, uniform


class Scratch(NamedTuple):
    """For a batch of n variables."""

    weights: np.ndarray  # those of all their states, end to end
    changed: np.ndarray  # (n,) uint32, the variables that drew a new state
    drawn: np.ndarray  # (n,) and that state


@inline
def _weigh(
    terms: Terms, derived: Derived | None, now: Configuration, batch: np.ndarray, beta: float, out: np.ndarray
) -> None:
    """exp(-beta * conditional) for each variable, end to end, with the largest of each at 1."""
    size = 0
    for variable in batch:
        count = terms.cliques.cardinalities[variable]
        costs = out[np.uint64(size) : np.uint64(size + count)]
        conditional(terms, derived, now, variable, costs)
        if count == 2:  # the same as below, with no loop
            low = min(costs[0], costs[1])
            costs[0] -= low
            costs[1] -= low
        else:
            low = np.inf
            for state in range(count):
                low = min(low, costs[state])
            for state in range(count):
                costs[state] -= low
        size += count
    for at in range(size):
        out[at] = exp(-beta * out[at])


@inline
def _draw(
    terms: Terms, now: Configuration, batch: np.ndarray, scratch: Scratch, position: int, sums: np.ndarray
) -> int:
    """Draw each variable by its weights, and list those that change. Returns their number."""
    first = np.uint64(0)
    changes = np.uint64(0)
    for index in range(len(batch)):
        variable = batch[index]
        count = terms.cliques.cardinalities[variable]
        offset = np.uint64(terms.cliques.offsets[variable])
        chance = uniform(position + index)
        if count == 2:  # the same as below, with no loop
            off = scratch.weights[first]
            on = scratch.weights[first + np.uint64(1)]
            share = 1 / (off + on)
            state = 1 if chance < on * share else 0
            if len(sums):
                sums[offset] += off * share
                sums[offset + np.uint64(1)] += on * share
        else:
            weights = scratch.weights[first:]
            total = 0.0
            for x in range(count):
                total += weights[x]
            state = pick(weights, count, chance * total)
            if len(sums):
                share = 1 / total
                for x in range(count):
                    sums[offset + np.uint64(x)] += weights[x] * share
        first += np.uint64(count)
        # Always written, and kept only if it differs: a branch here would be as unpredictable as the draw.
        scratch.changed[changes] = variable
        scratch.drawn[changes] = state
        changes += np.uint64(state != now.states[variable])
    return np.int64(changes)  # type: ignore[return-value]


@loop
def sweeps(
    terms: Terms,
    derived: Derived | None,
    now: Configuration,
    order: np.ndarray,
    colours: np.ndarray,
    scratch: Scratch,
    walks: Walks | None,
    attempts: int,
    betas: np.ndarray,
    saved: np.ndarray,
    draws: np.ndarray,
    sums: np.ndarray,
    position: int,
) -> None:
    """A sweep at each inverse temperature, over the colours order[colours[c]:colours[c + 1]].

    Each uses len(order) + 1 random numbers: one for each variable by its place in the order, and one for the
    ejection chains. Unless `sums` is empty, the conditional probabilities are added to it. The states after
    the sweeps that are `saved` fill the rows of `draws` (n, V).
    """
    batch_size = len(scratch.changed)
    row = 0
    for sweep in range(len(betas)):
        for colour in range(len(colours) - 1):
            first = colours[colour]
            while first < colours[colour + 1]:
                batch = order[first : min(first + batch_size, colours[colour + 1])]
                _weigh(terms, derived, now, batch, betas[sweep], scratch.weights)
                changes = _draw(terms, now, batch, scratch, position + first, sums)
                for at in range(changes):
                    change(terms, derived, now, scratch.changed[at], scratch.drawn[at])
                first += batch_size
        if walks is not None:
            attempt(terms, now, walks, attempts, betas[sweep], np.bool_(False), position + len(order))
        position += len(order) + 1
        if saved[sweep]:
            for variable in range(len(now.states)):
                draws[row, variable] = now.states[variable]
            row += 1


@loop
def tally(offsets: np.ndarray, states: np.ndarray, sums: np.ndarray) -> None:
    """Add 1 at each variable's state."""
    for variable in range(len(states)):
        sums[np.uint64(offsets[variable] + states[variable])] += 1
