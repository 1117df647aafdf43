"""Max-product messages to the causes of an effect that is on.

Each is a knapsack of its own. For a few causes, every choice is tried. For more, a handful are: the best one,
and those that usually are best when one cause is fixed. The messages are then upper bounds, which are tight
at the best choice and `inf` only where they must be.

`causes` (n, m, 2) are the incoming costs, `hazards` (n, m) the causes', and `leaks` (n,) the leak's. Both
functions return the messages (n, m, 2), and the least cost of all the causes (n,).
"""

import numpy as np

from msrf_graph.factors.noisy_or.knapsack import Knapsacks
from msrf_graph.factors.shared.costs import extra_cost, finite, sum_of_others
from msrf_graph.factors.shared.firing import cost_of_firing
from msrf_graph.factors.shared.rows import in_parts

FEW = 12
"""Causes up to which the messages are exact."""

_PATIENCE = 64  # choices that are tried for each cause, so that the time stays linear
_LEAST_PATIENCE = 1 << 14  # choices, however few the causes are
_NANOSECONDS_A_CHOICE = 10.0
_AROUND_GREEDY = (-1, 0, 1, 2)  # a likely choice has so many more causes than the greedy one


def extras_of(causes: np.ndarray) -> np.ndarray:
    """The cost of being on, less that of being off."""
    return extra_cost(causes[..., 1], causes[..., 0])


def from_all_choices(
    causes: np.ndarray, hazards: np.ndarray, leaks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    cliques, count = hazards.shape
    beliefs = np.empty(causes.shape)
    least = np.empty(cliques)

    def enumerate_rows(rows: slice) -> None:
        totals = leaks[None, rows]  # (choices, rows), where the last cause so far changes slowest
        energies = np.zeros(totals.shape)
        for cause in range(count):
            totals = np.concatenate([totals, totals + hazards[rows, cause]])
            energies = np.concatenate([energies + causes[rows, cause, state] for state in (0, 1)])
        energies += cost_of_firing(totals)
        for cause in reversed(range(count)):
            halves = energies.reshape(2, -1, rows.stop - rows.start)
            beliefs[rows, cause] = halves.min(axis=1).T
            energies = halves.min(axis=0)
        least[rows] = energies[0]

    in_parts(enumerate_rows, cliques, _NANOSECONDS_A_CHOICE * 2**count)
    return beliefs - finite(causes), least


def from_likely_choices(
    causes: np.ndarray, hazards: np.ndarray, leaks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    knapsacks = Knapsacks.of(extras_of(causes), hazards, leaks)
    choices = _likely_choices(knapsacks)  # (choices, n, m)
    costs = np.where(choices, causes[..., 1], causes[..., 0])
    added = knapsacks.hazards * choices
    others = sum_of_others(costs)
    totals = knapsacks.leaks[:, None] + sum_of_others(added)
    if_off = (others + cost_of_firing(totals)).min(axis=0)
    if_on = (others + cost_of_firing(totals + knapsacks.hazards)).min(axis=0)
    least = (costs.sum(axis=-1) + cost_of_firing(knapsacks.leaks + added.sum(axis=-1))).min(axis=0)
    return np.stack([if_off, if_on], axis=-1), least


def _likely_choices(knapsacks: Knapsacks) -> np.ndarray:
    """A few choices (choices, n, m), each of which says which causes are on."""
    count = knapsacks.extras.shape[1]
    best, _ = knapsacks.cheapest(max(_PATIENCE * count, _LEAST_PATIENCE))
    anyway = knapsacks.extras <= 0  # these are best on, whatever the others do
    choices = [best, anyway]

    halfway = (anyway.sum(axis=1) + knapsacks.greedy) // 2
    choices.append(knapsacks.first(halfway))
    choices += [knapsacks.first(knapsacks.greedy + more) for more in _AROUND_GREEDY]

    totals = knapsacks.leaks + (knapsacks.hazards * anyway).sum(axis=1)
    alone = np.where(anyway, np.inf, knapsacks.extras) + cost_of_firing(totals[:, None] + knapsacks.hazards)
    for cause in np.argpartition(alone, 1, axis=1)[:, :2].T:  # the two that do best as the only further cause
        choices.append(anyway | (np.arange(count) == cause[:, None]))
    return np.array(choices)
