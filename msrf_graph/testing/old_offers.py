"""For the author of a factor from version 0.2, whose offers were methods of `Factor` and are now ignored."""

import warnings
from typing import Any

import numpy as np

import msrf_graph as mg
from msrf_graph.testing.assertions import require

_OLD_METHODS = ("reduce", "minimise", "move")  # the flag `thorough` went with `move`
_MOVES = 500  # that are tried, of which one must change a state


def check_old_promise(factor: Any, allowed: np.ndarray, most: int, rng: np.random.Generator) -> None:
    """A `thorough` move was to reach every configuration, so it must at least leave one."""
    costs = np.zeros((*allowed.shape[1:], most))
    temperature = max(float(np.ptp(factor.cost(allowed))), 1.0)  # so hot that nothing holds it back
    for index, values in np.ndenumerate(allowed.max(axis=0)):
        costs[index][values + 1 :] = np.inf
    starts = rng.choice(allowed, _MOVES)
    require(
        any((factor.move(start.copy(), costs.copy(), temperature, rng) != start).any() for start in starts),
        f"{type(factor).__name__} says that it is thorough, and its move never changes a state",
    )


def warn_of_old_offers(factor: mg.Factor) -> None:
    found = [offer for offer in _OLD_METHODS if callable(getattr(factor, offer, None))]
    if getattr(factor, "thorough", False) is True:
        found.append("thorough")
    if found:
        warnings.warn(
            f"{type(factor).__name__} has offers of version 0.2, which are ignored: {', '.join(found)}. Its "
            "answers are still right; the changelog says how to get the speed back with an mg.Family",
            mg.PluginWarning,
            stacklevel=3,
        )
