"""Whether any of many independent variables *fires*: the question of both a clause and a noisy-OR.

Each variable has a cost for firing and one for missing. Its *hazard* is -ln P(it misses), so hazards add up,
and P(some fire) = 1 - exp(-sum of hazards). A hazard can be as small as exp(-1000), so it is kept as its own
negative logarithm, its *rarity*.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.factors.shared.costs import (
    choose,
    either,
    extra_cost,
    finite,
    others_eliminated,
    softmin,
    sum_of_others,
    sums_before,
    sums_from,
    thresholds,
)

CERTAIN = 40.0
"""exp(-CERTAIN) is lost beside 1 in float64. A hazard above it is as good as infinite, and a hazard below
exp(-CERTAIN) equals its probability of firing."""


class Others(NamedTuple):
    """For each variable, (n, arity): the cost of all the others..."""

    none: np.ndarray  # if none of them fires
    some: np.ndarray  # if at least one does
    free: np.ndarray  # whatever they do


def cost_of_firing(hazards: np.ndarray) -> np.ndarray:
    """-ln(1 - exp(-hazards))."""
    with np.errstate(divide="ignore"):
        return 0.0 - np.log(-np.expm1(-hazards))


def others(fires: np.ndarray, misses: np.ndarray, minimise: bool) -> Others:
    """What the other variables of its clique cost, from each one's costs of firing and missing (n, arity)."""
    own = either(fires, misses, minimise)
    free = sum_of_others(own)
    if minimise:
        extra = others_eliminated(fires - finite(own), minimise)  # the cheapest one fires
    else:
        rarities = others_eliminated(_rarities(fires, misses), minimise)
        extra = np.where(rarities > CERTAIN, rarities, cost_of_firing(np.exp(-rarities)))
    return Others(sum_of_others(misses), free + extra, free)


def _rarities(fires: np.ndarray, misses: np.ndarray) -> np.ndarray:
    against = extra_cost(fires, misses)  # the log-odds against firing
    hazards = np.log1p(np.exp(-np.clip(against, -CERTAIN, CERTAIN)))
    return np.where(against > CERTAIN, against, -np.log(hazards))


def draw(
    firing: np.ndarray, missing: np.ndarray, outcomes: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """States (count, n, arity), and whether any variable fired (count, n).

    `firing` and `missing` (n, arity, K) are the costs of being in a state and doing so, and `outcomes` (n, 2)
    those of none firing and of some. The first to fire is drawn: those before it miss, and the rest are free.
    """
    rows, arity, _ = firing.shape
    free = either(firing, missing)
    # (n, arity + 1): the cost of each variable being the first to fire, and last that of none firing.
    firsts = sums_before(softmin(missing))
    firsts[:, :-1] += softmin(firing) + sums_from(softmin(free))[:, 1:] + outcomes[:, 1:]
    firsts[:, -1] += outcomes[:, 0]
    first = choose(thresholds(firsts), rng.random((count, rows)))

    uniforms = rng.random((count, rows, arity))
    before = np.arange(arity) < first[..., None]
    states = choose(np.where(before[..., None], thresholds(missing), thresholds(free)), uniforms)
    fired = first < arity
    draws, cliques = np.nonzero(fired)
    axes = first[fired]
    states[draws, cliques, axes] = choose(thresholds(firing)[cliques, axes], uniforms[draws, cliques, axes])
    return states, fired
