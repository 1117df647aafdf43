"""Annealing, which supplies new assignments: its two kinds, and its temperatures."""

from typing import Protocol

import numpy as np

from msrf_graph.backends.search.sites import SiteAnnealer
from msrf_graph.backends.search.spins import SpinAnnealer, is_spin_model
from msrf_graph.backends.shared.conditionals import Conditionals
from msrf_graph.backends.shared.scale import typical_cost
from msrf_graph.model.field import Field

# Temperatures, in typical gaps between the best state of a variable and its second, at a local minimum.
_HOT = 0.42  # frustrated models are still liquid here,
_COLD = 0.06  # and here next to nothing moves

_MOST_PROBED = 1000  # variables
_LARGEST_GAP = 4  # medians, since users often stand one huge cost in for a constraint


class Annealer(Protocol):
    """Anneals assignments, which it calls replicas, in arrays (width, V)."""

    width: int  # the most replicas at a time
    sweep_work: float  # of one sweep of them all
    call_work: float  # of a call of `swept`, beside its sweeps

    def started(self, rng: np.random.Generator) -> np.ndarray:
        """Random replicas."""

    def swept(self, replicas: np.ndarray, progress: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The replicas after a sweep at each point of `progress`, which runs from 0, hot, to 1, cold."""


def annealer_of(field: Field, states: np.ndarray) -> Annealer:
    """For a field `for_conditionals`, with temperatures that are measured at a local minimum (V,)."""
    gap = _typical_gap(field, states)
    if is_spin_model(field):
        return SpinAnnealer(field, states, _HOT * gap, _COLD * gap)
    if field.structured or field.ranges().hard.any():  # moves of several variables then have smaller gaps
        return SiteAnnealer(field, _HOT * gap, _COLD * min(gap, typical_cost(field)))
    return SiteAnnealer(field, _HOT * gap, _COLD * gap)


def _typical_gap(field: Field, states: np.ndarray) -> float:
    """The mean of what a variable's second best state costs above its best, given the other `states`.

    Where hard constraints leave no variable a second state, it is the `typical_cost`.
    """
    free = np.flatnonzero(field.allowed() > 1)
    spacing = 1 + len(free) // _MOST_PROBED
    probed = free[free < field.declared][::spacing]
    if not len(probed):
        return typical_cost(field)
    costs = np.sort(Conditionals(field, states.copy()).of(probed), axis=1)
    gaps = costs[:, 1] - costs[:, 0]
    gaps = gaps[gaps < np.inf]
    if not gaps.any():
        return typical_cost(field)
    return float(np.minimum(gaps, _LARGEST_GAP * np.median(gaps[gaps > 0])).mean())
