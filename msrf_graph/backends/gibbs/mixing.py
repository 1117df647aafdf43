"""Pools the chains' marginals, judges whether they mixed, and estimates the error.

Each chain is cut into two halves. For a state's indicator, R-hat compares the variance *between* the halves'
means with that *within* the halves. The error of the pooled mean has the variance between / (halves - 1) if
they mix. Halves that are stuck apart need not be so in the right proportions, so pooling them gains nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.gibbs.sampler import Sampler
from msrf_graph.backends.gibbs.state import Chain
from msrf_graph.backends.shared.conditionals import slow_variables
from msrf_graph.backends.shared.ejection import constrained
from msrf_graph.backends.shared.feasibility import allowed_states
from msrf_graph.errors import ImpossibleEvidence, NoSolutionFound
from msrf_graph.model.field import Field

MAX_R_HAT = 1.05

_MEAN_DEVIATION = math.sqrt(2 / math.pi)  # of a normal variable, in standard deviations
_CONFINED_ERROR = 0.5  # of a variable with a state that no chain could reach, which may have any probability
_LEAST_VARIANCE = 1e-6  # so that states which are next to never drawn raise no alarm
_MOST_PROOFS = 64  # searches, each to show that a state which no chain reached is impossible
_PIECE = 1 << 14  # states that are pooled at a time, so that the temporaries stay in the cache
_NO_STATES = np.empty(0, np.int64)

_Half = tuple[np.ndarray, int]
"""Half of a chain: its flat sums of probabilities, and the number of sweeps in them."""


class Pooled(NamedTuple):
    marginals: np.ndarray  # flat; those of derived variables are not estimated
    r_hat: float  # the largest split R-hat of any state's indicator
    error: float | None  # the estimated mean total variation of the nodes' variables; None with one chain
    advice: str  # what is wrong, if anything is


def pool(sampler: Sampler, chains: list[Chain], kept: tuple[int, int]) -> Pooled:
    """`kept` is the number of sweeps in each half of a chain's sums. With none, their states stand in."""
    field = sampler.field
    halves: list[_Half] = []
    for chain in chains:
        halves += [(sums, sweeps) for sums, sweeps in zip(chain.sums, kept) if sweeps]
    if not halves:
        places = [field.offsets[:-1] + chain.states for chain in chains]
        halves = [(np.bincount(place, minlength=len(field.unary)), 1) for place in places]
    marginals, deviations, worst_ratio = _summary(halves)

    if len(halves) < 2:
        return Pooled(marginals, math.nan, None, "there are too few sweeps to judge mixing; raise sweeps")
    r_hat = math.sqrt(1 + worst_ratio * len(halves) / (len(halves) - 1))
    total_variation = _MEAN_DEVIATION * float(deviations[: field.offsets[field.shown]].sum()) / 2

    advice = ""
    if r_hat > MAX_R_HAT:
        advice = f"the chains disagree (R-hat {r_hat:.3g}); raise sweeps, or use 'tempering'"
    # Chains that hard constraints confine can all start in one region, and agree for that reason.
    missed = _NO_STATES if sampler.only_moves else _missed(field, chains, marginals)
    if len(missed) and (advice or _may_be_possible(field, missed)):
        advice = advice or "hard constraints kept every chain from some states"
        variables = np.unique(np.searchsorted(field.offsets, missed, "right"))
        total_variation = max(total_variation, _CONFINED_ERROR * len(variables))
    error = min(total_variation / max(field.shown, 1), 1.0) if len(chains) > 1 else None
    return Pooled(marginals, r_hat, error, advice)


def _summary(halves: list[_Half]) -> tuple[np.ndarray, np.ndarray, float]:
    """Each state's mean and the standard error of that; and the largest ratio of between to within."""
    size = len(halves[0][0])
    means = np.empty(size)
    deviations = np.empty(size)
    worst_ratio = 0.0
    for first in range(0, size, _PIECE):
        piece = slice(first, first + _PIECE)
        means[piece], between, within = _moments([(sums[piece], sweeps) for sums, sweeps in halves])
        worst_ratio = max(worst_ratio, float((between / within).max()))
        stuck = between / (between + within)  # from 0 if the halves agree, to 1 if none ever moves
        deviations[piece] = np.sqrt(between * (stuck + (1 - stuck) / max(len(halves) - 1, 1)))
    return means, deviations, worst_ratio


def _moments(halves: list[_Half]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each state's mean, its variance between the halves, and its variance within them."""
    all_sweeps = sum(sweeps for _, sweeps in halves)
    mean = sum(sums for sums, _ in halves) / all_sweeps
    square = sum(sums * sums / sweeps for sums, sweeps in halves) / all_sweeps
    between = np.maximum(square - mean * mean, 0)
    within = np.maximum(mean - square, 0) + _LEAST_VARIANCE
    return mean, between, within  # type: ignore[return-value]


def _missed(field: Field, chains: list[Chain], marginals: np.ndarray) -> np.ndarray:
    """The flat states that are under a constraint, and to which no chain found a way."""
    suspects = slow_variables(field)
    are_constrained = constrained(field)
    if are_constrained is not None:
        suspects = suspects | are_constrained
    if not suspects.any():
        return _NO_STATES
    missed = suspects.repeat(field.cardinalities) & (marginals == 0) & (field.unary < np.inf)
    missed[field.offsets[field.declared] :] = False
    for chain in chains:
        missed &= ~chain.reached
    return np.flatnonzero(missed)


def _may_be_possible(field: Field, states: np.ndarray) -> bool:
    return len(states) > _MOST_PROOFS or not all(_is_impossible(field, int(state)) for state in states)


def _is_impossible(field: Field, state: int) -> bool:
    """Whether a search proves that no allowed assignment has this flat state."""
    variable = np.searchsorted(field.offsets, state, "right") - 1
    unary = field.unary.copy()
    unary[field.offsets[variable] : field.offsets[variable + 1]] = np.inf
    unary[state] = 0
    try:
        allowed_states(field.with_unary(unary), unary)
    except ImpossibleEvidence:
        return True
    except NoSolutionFound:
        pass
    return False
