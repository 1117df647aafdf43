"""The kernels of ejection chains: a walk from one allowed configuration to another, and its acceptance."""

import math
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.shared.conditionals.updates import Configuration, Terms, assign, effect
from msrf_graph.backends.shared.ejection.violations import axis_of, extent, may_help, suspect, update_violated
from msrf_graph.kernels import exp, inline, loop, uniform

LONGEST = 32
"""The most steps of a walk, and the most constraints that it may violate at once."""

# Every walk may take so many steps, and a share _SHORT / n of them may take n. Failures then cost little.
_SHORT = 6

# A step favours changes of low energy and few violations. These shape the proposal, not the distribution.
_MOST_NATS = 4.0  # so that a costly change is still tried now and then
_NATS_PER_VIOLATION = 2.5  # plus ln K, since one state that mends must outweigh the K that do not
_MOST_VIOLATIONS = 8  # so that no weight overflows

_LEAST_GAIN = 1e-9  # in a descent; a smaller one may be rounding
_POSITIONS = 2.0**62  # at which a call may start in the random stream


class Walks(NamedTuple):
    """What the walks of one configuration need."""

    movable: np.ndarray  # the variables at which one may begin
    locked: np.ndarray  # (V,) the others, and those that this walk has changed
    reached: np.ndarray  # per state: whether a walk has found a way to it
    variables: np.ndarray  # (LONGEST,) that of each step
    old: np.ndarray  # (LONGEST,) its state before the walk
    new: np.ndarray  # (LONGEST,) and after
    violated: np.ndarray  # (LONGEST,)
    position: np.ndarray  # (1,) in the random stream


@inline
def _random(walks: Walks) -> float:
    walks.position[0] += 1
    return uniform(walks.position[0])


@inline
def _below(walks: Walks, count: int) -> int:
    return np.int64(_random(walks) * count)  # type: ignore[return-value]


@inline
def _holding(terms: Terms, walks: Walks, count: int, variable: int) -> tuple[int, int, int]:
    """How many of the violated constraints hold a variable; one of them, at random; and its axis there."""
    holding = 0
    chosen = -1
    chosen_axis = -1
    for constraint in walks.violated[:count]:
        axis = axis_of(terms, terms.sums, constraint, variable)
        if axis >= 0:
            holding += 1
            if _below(walks, holding) == 0:
                chosen = constraint
                chosen_axis = axis
    return holding, chosen, chosen_axis


@inline
def _step(
    terms: Terms, now: Configuration, walks: Walks, beta: float, count: int, given: int, wanted: int
) -> tuple[int, int, float, float]:
    """Choose a change: (variable, state, rise in energy, probability). The probability is 0 if there is none.

    With no violated constraint (`count` is 0), it is a change of the `given` variable that violates one.
    Otherwise it is in a random window of a random violated constraint. If a state is `wanted` of the given
    variable, the constraint and the window are drawn from those that hold it. Either way the probability
    counts the share of constraints and of windows that hold the variable, as in multiple-try Metropolis.
    """
    constraint = -1
    arity = 1
    width = 1
    first = 0
    if count and wanted < 0:
        constraint = walks.violated[_below(walks, count)]
        arity, width = extent(terms, terms.sums, constraint)
        first = _below(walks, arity)
    elif count:
        _, constraint, axis = _holding(terms, walks, count, given)
        if constraint < 0:
            return -1, -1, 0.0, 0.0
        arity, width = extent(terms, terms.sums, constraint)
        first = (axis + arity - _below(walks, width)) % arity

    # Weigh each change in the window, and choose one by its weight.
    chosen = (-1, -1, 0.0, 0.0)
    all_weight = 0.0
    for offset in range(first, first + width):
        axis = offset if offset < arity else offset - arity
        variable = suspect(terms, terms.sums, now, constraint, axis) if count else given
        if variable < 0 or walks.locked[variable]:
            continue
        own = terms.cliques.offsets[variable]
        states = terms.cliques.cardinalities[variable]
        penalty = _NATS_PER_VIOLATION + math.log(states)
        for state in range(states):
            if state == now.states[variable] or now.unary[own + state] == np.inf:
                continue
            if not may_help(terms.sums, now, constraint, axis, state):
                continue
            rise, violations = effect(terms, now, variable, state)
            if not count and not violations:  # a redraw of the one variable does that
                walks.reached[own + state] = True
                continue
            nats = min(max(beta * rise, -_MOST_NATS), _MOST_NATS)
            weight = exp(-nats - penalty * min(max(violations, -_MOST_VIOLATIONS), _MOST_VIOLATIONS))
            all_weight += weight
            if wanted < 0:
                taken = _random(walks) * all_weight < weight  # reservoir sampling
            else:
                taken = variable == given and state == wanted
            if taken:
                chosen = (variable, state, rise, weight)

    variable, state, rise, weight = chosen
    if variable < 0:
        return chosen
    probability = weight / all_weight * width / arity
    if count > 1:
        probability *= _holding(terms, walks, count, variable)[0] / count
    return variable, state, rise, probability


@loop
def _walk(
    terms: Terms, now: Configuration, walks: Walks, beta: float, limit: int, back: bool
) -> tuple[int, float, float]:
    """Walk from `walks.variables[0]` until nothing is violated: (steps, rise in energy, ln probability).

    The probability is 0 if it is stuck, or is not there within `limit` steps. It records its steps or, going
    `back`, gives the recorded variables their old states. It leaves the variables that it changed locked.
    """
    count = 0
    rise = 0.0
    log_probability = 0.0
    for step in range(limit):
        wanted = walks.old[step] if back else -1
        variable, state, own_rise, probability = _step(
            terms, now, walks, beta, count, walks.variables[step], wanted
        )
        if probability == 0:
            return step, rise, -np.inf
        left = np.int64(now.states[variable])
        if not back:
            walks.variables[step] = variable
            walks.old[step] = left
            walks.new[step] = state
        assign(terms, now, variable, state)
        walks.locked[variable] = True
        rise += own_rise
        log_probability += math.log(probability)
        count = update_violated(terms, terms.sums, now, variable, left, walks.violated, count)
        if count == 0:
            return step + 1, rise, log_probability
        if count > LONGEST:
            return step + 1, rise, -np.inf
    return limit, rise, -np.inf


@inline
def _settle(terms: Terms, now: Configuration, walks: Walks, length: int, states: np.ndarray) -> None:
    """Unlock a walk's variables, in its old or its new `states`."""
    for step in range(length):
        variable = walks.variables[step]
        walks.locked[variable] = False
        if now.states[variable] != states[step]:
            assign(terms, now, variable, states[step])


@inline
def _reverse(steps: np.ndarray, length: int) -> None:
    for step in range(length // 2):
        other = length - 1 - step
        steps[step], steps[other] = steps[other], steps[step]


@loop
def attempt(
    terms: Terms, now: Configuration, walks: Walks, attempts: int, beta: float, descend: bool, position: int
) -> int:
    """Try so many ejection chains, and return how many were accepted. To `descend`, any gain is."""
    walks.position[0] = np.int64(uniform(position) * _POSITIONS)
    accepted = 0
    for _ in range(attempts):
        walks.variables[0] = walks.movable[_below(walks, len(walks.movable))]
        limit = np.int64(min(_SHORT / (1 - _random(walks)), LONGEST))
        length, rise, forward = _walk(terms, now, walks, beta, limit, np.bool_(False))
        if forward == -np.inf:
            accept = False
        elif descend:
            accept = beta * rise < -_LEAST_GAIN
        else:  # Metropolis-Hastings, which needs the probability of the walk back
            _settle(terms, now, walks, length, walks.new)
            if _random(walks) < 0.5:
                for steps in (walks.variables, walks.old, walks.new):
                    _reverse(steps, length)
            retraced, _, backward = _walk(terms, now, walks, beta, length, np.bool_(True))
            accept = False
            if retraced == length and backward > -np.inf:
                accept = math.log(_random(walks)) < backward - forward - beta * rise
                for step in range(length):
                    walks.reached[terms.cliques.offsets[walks.variables[step]] + walks.new[step]] = True
        _settle(terms, now, walks, length, walks.new if accept else walks.old)
        if accept:
            accepted += 1
    return accepted
