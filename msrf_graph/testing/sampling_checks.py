"""Checks of the offers that are random, each against the distribution that enumeration gives."""

import math

import numpy as np
from scipy.special import softmax

import msrf_graph as mg
from msrf_graph.model.family import overrides
from msrf_graph.testing.assertions import called, require
from msrf_graph.testing.truth import Truth, apart

_DRAWS = 4000  # for each clique that is checked
_AT_ONCE = 200  # copies of a clique in one call of `move`
_TARGETS = 8  # configurations that an ergodic move must reach
_MOVES_A_CONFIGURATION = 10  # that it gets to reach them, which is enough even for blind proposals
_NEARLY_SURE = 0.9  # if one configuration is this likely, a right move may never leave it


def _possible(truth: Truth) -> Truth | None:
    """The first and the last of the cliques that allow something. Sampling is too slow for more."""
    rows = np.flatnonzero(truth.table.min(axis=1) < np.inf)
    return truth.rows(rows[[0, -1]]) if len(rows) else None


def check_draw(whole: Truth, rng: np.random.Generator) -> None:
    if (truth := _possible(whole)) is None:
        return
    name = f"{truth.name}.draw"
    for scale, forbidden in ((1, 0), (1, 0.2), (1000, 0)):
        costs = truth.random_costs(rng, scale, forbidden)
        energies = truth.energies(costs)
        if (energies.min(axis=1) == np.inf).any():
            continue
        draws = called(name, truth.family.draw, costs, _DRAWS, rng)
        entries = truth.entries(draws, (_DRAWS, len(energies)), "draw")
        for drawn, own in zip(entries.T, energies):
            require(np.isfinite(own[drawn]).all(), f"{name} gave a forbidden configuration")
            truth.check_distribution(drawn, own, f"{name} does not follow the cost, at scale {scale}")
        first, second = (truth.family.draw(costs, _AT_ONCE, np.random.default_rng(0)) for _ in range(2))
        require(np.array_equal(first, second), f"{name} draws from something other than its rng")


def check_move(whole: Truth, rng: np.random.Generator) -> None:
    """Exact draws must still be exact after a move."""
    if (truth := _possible(whole)) is None:
        return
    name = f"{truth.name}.move"
    rows = np.tile(np.arange(len(truth.family)), _AT_ONCE)
    copies = apart(truth.family, rows)
    changed = False
    for temperature, pinned in ((1.0, False), (0.4, False), (2.0, True)):
        singles = truth.random_singles(rng, scale=1)
        if pinned:  # the first variable may take only the state that it has in the cheapest configuration
            pins = truth.states[truth.table.argmin(axis=1), 0]
            singles[:, 0][np.arange(singles.shape[-1]) != pins[:, None]] = np.inf
        energies = truth.energies(mg.Costs(singles)) / temperature
        probabilities = softmax(-energies, axis=1)
        starts = np.column_stack([rng.choice(len(p), _DRAWS, p=p) for p in probabilities])
        batches = truth.states[starts.reshape(-1, len(rows))]
        moved = [called(name, copies.move, states, singles[rows], temperature, rng) for states in batches]
        ends = truth.entries(np.array(moved), batches.shape[:2], "move").reshape(starts.shape)
        first, second = (
            copies.move(batches[0], singles[rows], temperature, np.random.default_rng(0)) for _ in range(2)
        )
        require(np.array_equal(first, second), f"{name} draws from something other than its rng")
        for reached, own in zip(ends.T, energies):
            require(np.isfinite(own[reached]).all(), f"{name} reached a forbidden configuration")
            truth.check_distribution(reached, own, f"{name} does not keep the distribution at {temperature=}")
        nowhere_to_go = probabilities.max(axis=1).min() > _NEARLY_SURE and not pinned
        changed = changed or nowhere_to_go or bool((ends != starts).any())
    require(changed, f"{name} never changes a state")


def check_ergodic(whole: Truth, rng: np.random.Generator) -> None:
    """Moves alone must lead from one allowed configuration to another, which the variables' costs favour."""
    require(
        overrides(type(whole.family), mg.Family, "move"),
        f"{whole.name} says that it is ergodic, and has no move",
    )
    if (truth := _possible(whole)) is None:
        return
    truth = truth.rows(np.arange(_TARGETS) % len(truth.family))
    allowed = truth.table < np.inf
    temperature = max(float(np.ptp(truth.table[allowed])), 1.0)  # so hot that the family's costs hardly count
    # The cost of any state but the target's. It gives the target a large share of the weight.
    lure = temperature * (2 + math.log(sum(truth.shape)))
    patience = _DRAWS + _MOVES_A_CONFIGURATION * len(truth.states)
    start_and_target = np.array([rng.choice(np.flatnonzero(own), 2) for own in allowed])
    states, targets = truth.states[start_and_target.T]
    singles = np.where(np.arange(max(truth.shape)) == targets[..., None], 0.0, lure)
    singles[:, ~truth.present()] = np.inf
    reached = np.zeros(_TARGETS, bool)
    for _ in range(patience):
        reached |= (states == targets).all(axis=1)
        if reached.all():
            return
        states = truth.family.move(states, singles, temperature, rng)
    raise AssertionError(
        f"{truth.name} says that it is ergodic, and its move never reached {targets[reached.argmin()]}"
    )
