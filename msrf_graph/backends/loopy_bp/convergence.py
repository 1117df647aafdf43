"""When BP has converged.

A small change does not show that messages are near their fixed point. A hub adds up the changes of all its
messages, and along a strongly coupled chain the same small change arrives iteration after iteration. So the
rule estimates the *distance* that a belief has still to go:

    distance = last change * cliques at a variable * iterations for which a change persists

Nor does a large change show that they are far from it. Under hard constraints, messages may grow for ever
against states that are already negligible, and `damping.damp` counts that as no change. Such a state might
yet be gaining. But among negligible states, higher incoming costs give higher outgoing ones. So once no
message is lower than it was some quiet iterations ago, none will ever be lower than it has been since.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.loopy_bp.couplings import couplings_of, family_ranges
from msrf_graph.backends.loopy_bp.odds import SAFE_RANGE
from msrf_graph.backends.shared.precision import reach, single_is_safe
from msrf_graph.backends.shared.scale import cost_unit, unary_ranges
from msrf_graph.model.field import Field

_TOLERANCE = 1e-9
_LARGE_TOLERANCE = 1e-4
_ROUNDINGS = 4  # a message's rounding error, in units of its belief's last digit
_MOST_ROUNDED = 1000.0  # units of a belief; the rounding of a larger one excuses no larger change
_WORST_SINGLE_ERROR = 1e-3  # how far rounding to float32 may move a belief
_FIRST_WAIT = 2  # iterations for messages to regain a baseline, before a new one is taken,
_LONGEST_WAIT = 8  # and the most that this doubles to; they may be sinking to a fixed point
_MOST_SLACK = 0.5  # of a message, by which it may be under its baseline at any tolerance
_EPSILON = {np.float32: 2.0**-23, np.float64: 2.0**-52}


class StoppingRule(NamedTuple):
    """What a model's couplings say of BP on it, before any message is sent."""

    unit: float  # changes are measured in it: a nat for sum-product, a typical cost for max-product
    real: type  # the precision of the messages
    tolerance: float  # on the distance
    degree: int  # the most cliques at one variable
    memory: float  # the least number of iterations for which a change is taken to persist
    noise: float  # a change as small as this is rounding
    negligible: float  # in units: how far a state's belief must be above the best to have no say

    def converged(self, changes: Sequence[float], damping: float) -> bool:
        """Whether the distance is within the tolerance, given each iteration's largest change."""
        change = changes[-1]
        if change <= self.noise:
            return True
        if len(changes) < 2 or change >= changes[-2]:
            return False
        ratio = change / changes[-2]
        persistence = max((1 - damping) / (1 - ratio), self.memory)  # the sum of a geometric series
        return change * self.degree * persistence < self.tolerance


class Progress:
    """Follows one row of evidence. `sent` is its messages, which the run changes in place."""

    def __init__(self, field: Field, rule: StoppingRule, sent: np.ndarray) -> None:
        self.trace: list[float] = []
        self.converged = False
        self._rule = rule
        self._sent = sent
        self._hides_changes = couplings_of(field).strongest == np.inf  # those of negligible states
        self._baseline: np.ndarray | None = None
        self._waited = 0
        self._patience = 0

    def note(self, change: float, damping: float, may_converge: bool) -> None:
        """Take an iteration's largest change into account."""
        self.trace.append(change)
        if not (may_converge and self._rule.converged(self.trace, damping)):
            self.converged = False
            self._baseline = None
        elif not self.converged:
            self.converged = not self._hides_changes or self._nothing_gains()

    def _nothing_gains(self) -> bool:
        """Whether no message is lower than its *baseline*: its value at an earlier quiet iteration."""
        if self._baseline is None:
            self._take_baseline(_FIRST_WAIT)
            return False
        if (self._sent >= self._baseline).all():
            return True
        self._waited += 1
        if self._waited == self._patience:
            self._take_baseline(min(2 * self._patience, _LONGEST_WAIT))
        return False

    def _take_baseline(self, patience: int) -> None:
        """The messages as they are, less what the tolerance allows. Log odds may be negative."""
        slack = min(self._rule.tolerance + self._rule.noise, _MOST_SLACK)
        lowered = np.minimum(self._sent * (1 - slack), self._sent * (1 + slack))
        self._baseline = lowered - slack * self._rule.unit
        self._waited = 0
        self._patience = patience


def stopping_rule(field: Field, minimise: bool, tolerance: float | None) -> StoppingRule:
    """`tolerance` is the user's: None for the default, and 0 to run every iteration."""
    couplings = couplings_of(field)
    aim = tolerance or (_LARGE_TOLERANCE if couplings.is_large_and_soft else _TOLERANCE)
    if minimise:
        unit = _unit(field)
        memory = 1.0  # nothing fades in max-product, so a change that persists shows in the ratio
        negligible = aim  # any state that does not tie with the best
    else:
        unit = 1.0
        # A clique of range r passes on at most tanh(r / 2) of a change, and a chain ends with the model.
        fading = 1 - math.tanh(couplings.strongest / 2)
        memory = 1 / max(fading, 1 / couplings.longest_chain)
        negligible = math.log(max(len(field.unary), 1) / min(aim, 1))  # all such states weigh under `aim`
    roundings = _ROUNDINGS * couplings.family_arity * (1 + min(reach(field) / unit, _MOST_ROUNDED))

    # Single precision is for large models, where neither its range nor its rounding can spoil the answer.
    single = couplings.is_large_and_soft and aim >= _LARGE_TOLERANCE and single_is_safe(field, unit)
    if not minimise:
        single = single and couplings.strongest < SAFE_RANGE
    if tolerance != 0:
        single = single and roundings * _EPSILON[np.float32] * couplings.degree * memory < _WORST_SINGLE_ERROR
    real = np.float32 if single else np.float64
    noise = roundings * _EPSILON[real]
    return StoppingRule(unit, real, aim, couplings.degree, memory, noise, negligible)


def _unit(field: Field) -> float:
    """The typical cost; or that of the families, if nothing else has any."""
    unit = cost_unit(field)
    if unit != 1 or not field.structured:
        return unit
    if couplings_of(field).total_range or unary_ranges(field).any():
        return unit
    ranges = family_ranges(field, True)
    return float(np.median(ranges[ranges > 0])) if ranges.any() else unit
