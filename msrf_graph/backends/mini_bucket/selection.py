"""Which candidates stay in a swarm of particles (Fearnhead and Clifford, 2003).

If they are more than its width, each stays with the chance min(1, (weight / threshold)^coldness), and its
weight is divided by that chance. So the sum of the weights is unbiased, and no two particles are alike.

A weight is kept as a *score*, -ln weight. To minimise, the scores are just the costs.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.backends.junction_tree.vectors import WIDTH
from msrf_graph.kernels import exp, inline, total, uniform
from msrf_graph.simd import least, load, minimum, splat

_GOLDEN = 0.6180339887498949  # steps of it fill the unit interval most evenly
_MOST_ROUNDS = 12  # of lowering the threshold
_FULL = 0.95  # of the width, which ends them
_CANDIDATE_WORK = 12.0  # nanoseconds

TALLY = np.dtype(
    [
        ("steps", np.int64),  # that have been taken
        ("count", np.int64),  # of the particles' places, among which some are empty and cost inf
        ("carried", np.int64),  # the length of `Swarm.carried`
        ("dropped", np.int64),  # how many candidates have been dropped
        ("least_dropped", np.float64),  # the least of their costs
        ("work", np.float64),
    ],
    align=True,
)


class Swarm(NamedTuple):
    """At most N particles."""

    costs: np.ndarray  # (N,)
    scores: np.ndarray  # (N,)
    states: np.ndarray  # (n, N) int32, right only for the `carried` variables
    carried: np.ndarray  # the variables that later steps will read
    history: np.ndarray  # (n, N) int32: at each step, each particle's parent * K + its new state
    tally: np.ndarray  # one record


class Scratch(NamedTuple):
    entries: np.ndarray  # (N,) uint32: each particle's place in a table
    costs: np.ndarray  # (K * N,) of the candidates, by state and then by particle
    chances: np.ndarray  # likewise
    terms: np.ndarray  # likewise
    parents: np.ndarray  # (N + 1,) of those that stay
    states: np.ndarray  # (N + 1,)
    scores: np.ndarray  # (N,)


class Rule(NamedTuple):
    """How candidates are chosen."""

    width: int  # the most particles that stay
    coldness: float  # the power of its weight by which a candidate stays
    minimise: bool
    ceiling: float  # a candidate that costs as much is of no use
    stream: int  # where the filter's random numbers start


@inline
def weigh(swarm: Swarm, rule: Rule, states: int, scratch: Scratch) -> float:
    """Write the candidates' chances to stay, and return the score of one whose chance is just 1."""
    tally = swarm.tally[0]
    count = tally.count
    costs = scratch.costs[: states * count]
    chances = scratch.chances[: states * count]
    tally.work += _CANDIDATE_WORK * len(costs)
    alive = 0
    for i in range(len(costs)):  # with no branch, so that it is vectorised
        useful = costs[i] < rule.ceiling  # not so the NaN of an empty place
        costs[i] = costs[i] if useful else np.inf
        chances[i] = 1.0 if useful else 0.0
        alive += 1 if useful else 0
    tally.dropped += alive  # until they are chosen
    if alive <= rule.width:
        return np.inf

    scores = scratch.terms[: len(costs)]
    for state in range(states):
        own = costs[state * count :]
        row = scores[state * count :]
        for i in range(count):
            score = own[i] + (swarm.scores[i] - swarm.costs[i])  # it takes on its parent's correction
            row[i] = score if own[i] < np.inf else np.inf
    best = _least(scores)
    for i in range(len(scores)):
        chances[i] = exp(rule.coldness * (best - scores[i]))
    threshold = _threshold(chances, rule.width, scores)
    for i in range(len(chances)):
        chances[i] = min(chances[i] / threshold, 1.0)
    return best - np.log(threshold) / rule.coldness


@inline
def _least(values: np.ndarray) -> float:
    """Their minimum, in vectors."""
    whole = len(values) - len(values) % WIDTH
    lowest = splat(values, np.inf)
    for i in range(0, whole, WIDTH):
        lowest = minimum(load(values, i), lowest)
    found = least(lowest)
    for i in range(whole, len(values)):
        found = min(found, values[i])
    return found


@inline
def choose(swarm: Swarm, rule: Rule, states: int, scratch: Scratch) -> int:
    """List the candidates that stay, parent by parent, and return their number.

    It is systematic resampling: a candidate stays if the chances, laid end to end, pass a whole number. That
    settles how many children a parent has. Which they are is drawn for each parent anew, or else parents of
    equal weight would all choose alike.
    """
    tally = swarm.tally[0]
    count = tally.count
    ahead = uniform(rule.stream + 2 * tally.steps)  # to the next whole number
    draw = uniform(rule.stream + 2 * tally.steps + 1)
    chosen = 0
    least_dropped = tally.least_dropped
    for parent in range(count):
        mass = 0.0
        for state in range(states):
            mass += scratch.chances[np.uint64(state * count + parent)]
        odd = mass - np.floor(mass)  # the chance of one child more than the whole part of `mass`
        draw += _GOLDEN
        draw -= np.floor(draw)
        one_more = ahead < odd
        within = draw * odd if one_more else odd + draw * (1 - odd)  # like `ahead`, for this parent alone
        ahead += (1 - odd) if one_more else -odd
        for state in range(states):  # with no branch, since `stays` cannot be predicted
            at = np.uint64(state * count + parent)
            stays = within < scratch.chances[at] or scratch.chances[at] == 1
            stays &= chosen < rule.width
            within -= scratch.chances[at]
            within += 1.0 if stays else 0.0
            scratch.parents[np.uint64(chosen)] = parent  # it is overwritten unless this one stays
            scratch.states[np.uint64(chosen)] = state
            chosen += 1 if stays else 0
            least_dropped = min(least_dropped, np.inf if stays else scratch.costs[at])
    tally.least_dropped = least_dropped
    tally.dropped -= chosen
    return chosen


@inline
def score(swarm: Swarm, rule: Rule, chosen: int, worst: float, scratch: Scratch) -> None:
    """Write the scores of those that stay. One that stays by chance has its weight divided by that chance."""
    count = swarm.tally[0].count
    for child in range(chosen):
        parent = np.uint64(scratch.parents[child])
        cost = scratch.costs[np.uint64(scratch.states[child] * count) + parent]
        score = cost + (swarm.scores[parent] - swarm.costs[parent])
        if not rule.minimise:
            score -= rule.coldness * max(score - worst, 0.0)
        scratch.scores[child] = score


@inline
def _threshold(weights: np.ndarray, width: int, terms: np.ndarray) -> float:
    """A threshold t at which the sum of min(weight / t, 1) is at most the width, and near it."""
    threshold = total(weights) / width
    for _ in range(_MOST_ROUNDS):
        above = 0
        for i in range(len(weights)):
            above += 1 if weights[i] >= threshold else 0
            terms[i] = weights[i] if weights[i] < threshold else 0.0
        below = total(terms)
        if not below or above + below / threshold >= _FULL * width:
            break
        threshold = below / (width - above)
    return threshold
