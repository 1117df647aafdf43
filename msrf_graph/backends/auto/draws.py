"""Samples past exact inference: by Gibbs sampling if its chains mix, and else by tempering."""

import math
from collections.abc import Iterator
from contextlib import suppress

import attrs
import numpy as np

from msrf_graph.backends.auto.budget import REFUSALS, Budget
from msrf_graph.backends.auto.estimates import error_of
from msrf_graph.backends.auto.sums import LARGE
from msrf_graph.backends.gibbs import Gibbs
from msrf_graph.backends.shared.backend import Solution
from msrf_graph.backends.tempering import Tempering
from msrf_graph.model.field import Field

NAMES = Gibbs.name, Tempering.name

_TUNING_SHARE = 0.6  # of the budget. Taking the draws then adds nearly half as much
_GOOD_LARGE = 0.05  # an error that will do on a large model, in which some variable's R-hat is always high

# Shorter runs come first, in case the time ends before the default one does.
_HURRIED = Gibbs(sweeps=8, burn_in=8), Gibbs(sweeps=100, burn_in=50)


def solutions(field: Field, n: int, budget: Budget, rng: np.random.Generator) -> Iterator[Solution]:
    """Ever better solutions, of n draws each."""
    hurried = () if budget.seconds is None else _HURRIED
    for chains in (*hurried, Gibbs()):
        drawn = attrs.evolve(chains.sample(field, n, rng), backend=Gibbs.name)
        yield drawn
    error = error_of(drawn, "sample")
    if drawn.converged or (field.shown >= LARGE and error <= _GOOD_LARGE):
        return

    with suppress(*REFUSALS):
        ladders = Tempering(max_work=math.inf).start(field, "sample", rng)
        budget.step(ladders, Tempering.name)
        while not ladders.done and budget.share < _TUNING_SHARE:
            budget.step(ladders, Tempering.name)
        if error_of(ladders.solution(), "sample") < error or ladders.solution().converged:
            yield attrs.evolve(ladders.draws(n), backend=Tempering.name)
