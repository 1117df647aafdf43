"""Finds the counts that matter, however far they lie in the tail of the variables' own distribution.

Adding one *tilt* to the log-odds of every variable changes nothing given the count, and moves the likely
counts to wherever we want them. There the tree's probabilities can be trusted, over a *band* of counts.

The variables' own cost of a count k, -ln P(k), is convex in k, so each tilt also gives a line that lies below
it everywhere (Chernoff's bound). Bands are taken where these *floors* and the factor's costs promise most,
until no count is left that could matter. Usually one or two are enough.

There are m variables. Their `extras`, the cost of being on less that of being off, are finite and ascending,
and the cheaper of each one's two states costs 0.
"""

import math
from typing import NamedTuple

import numpy as np

from msrf_graph.factors.count.tree import TRUSTED, Tree, pass_up, window
from msrf_graph.kernels import exp, inline, kernel, log, loop

_NEGLIGIBLE = 32.0  # nats by which a count must fall short of the best to be left out
_LARGE_RISE = 3.0  # nats. A count whose floor rises more may no longer be the most promising
_CENTRED = 0.25  # how near the tilted mean must come to its target
_ROUNDING = 1e-13  # floors are lowered by this share of their terms, to be floors still if a cost is vast


class Band(NamedTuple):
    """The counts from `first` to before `end`, around `centre`. It is empty if there are none left.

    In it, a count k has the own cost `base + tilt * (k - centre) - ln(the root's probability of k)`.
    """

    first: int
    end: int
    centre: int
    shift: float  # the tilt, less extras[centre]
    tilt: float
    base: float


class Search(NamedTuple):
    """What is known so far of one clique's counts."""

    extras: np.ndarray  # (m,)
    cheapest: np.ndarray  # (m + 1,) the least own cost of a configuration with each count
    floors: np.ndarray  # (m + 1,) at most the own cost of each count, and equal to it in the bands so far
    tree: Tree


@kernel
def new_search(extras: np.ndarray, tree: Tree) -> Search:
    variables = len(extras)
    cheapest = np.zeros(variables + 1)
    for count in range(variables - 1, -1, -1):
        cheapest[count] = cheapest[count + 1] + max(-extras[count], 0)
    switched_on = 0.0
    for count in range(variables):
        switched_on += max(extras[count], 0)
        cheapest[count + 1] += switched_on
    floors = np.empty(variables + 1)
    for count in range(variables + 1):  # a count has at most 2^m configurations, and none is below `cheapest`
        floors[count] = cheapest[count] - variables * math.log(2)
    return Search(extras, cheapest, floors, tree)


@loop
def next_band(search: Search, costs: np.ndarray, left: np.ndarray) -> Band:
    """The next band for these `costs` (m,), with its tree. `left` is `costs`, with inf in earlier bands.

    It holds the counts k for which both k and k + 1 are trusted. With any one variable left out, k then is.
    """
    variables = len(search.extras)
    while True:
        centre = _most_promising(search.floors, costs, left)
        if centre < 0:
            return Band(0, 0, 0, 0.0, 0.0, 0.0)
        promised = search.floors[centre]
        band = _tilted(search, centre)
        for count in range(variables + 1):
            _raise_floor(search, band, count, 0.0)
        if search.floors[centre] <= promised + _LARGE_RISE:
            break

    pass_up(search.tree, variables)
    root = 2 * variables - 2
    probabilities = search.tree.probabilities[window(search.tree, root)]  # of the counts from `lowest` on
    lowest = search.tree.lowest[root]
    first = centre
    while first > lowest and probabilities[first - 1 - lowest] >= TRUSTED:
        first -= 1
    end = centre + 1
    while end + 1 - lowest < len(probabilities) and probabilities[end + 1 - lowest] >= TRUSTED:
        end += 1
    for count in range(variables + 1):
        if first <= count <= end:
            _raise_floor(search, band, count, -log(probabilities[count - lowest]))
        else:
            _raise_floor(search, band, count, -math.log(TRUSTED))
    return Band(first, end, centre, band.shift, band.tilt, band.base)


@inline
def _raise_floor(search: Search, band: Band, count: int, surprise: float) -> None:
    """`surprise` is at most -ln(the tilted probability of this count)."""
    slope = band.tilt * (count - band.centre)
    rounding = _ROUNDING * (abs(band.base) + abs(slope))
    search.floors[count] = max(search.floors[count], band.base + slope + surprise - rounding)


@inline
def _most_promising(floors: np.ndarray, costs: np.ndarray, left: np.ndarray) -> int:
    """The count that may add most to some variable's message, or -1 if all that are left are negligible.

    With a variable left out, the others' own cost of k is, to within ln 2, the larger of own(k) and
    own(k + 1) - its extra. So k is negligible only if it falls short of the best so far in both.
    """
    best = np.inf
    best_next = np.inf
    for count in range(len(costs)):
        if left[count] == np.inf and costs[count] + floors[count] < best:
            best = costs[count] + floors[count]
            best_next = costs[count] + floors[count + 1]
    chosen = -1
    least = _NEGLIGIBLE if best < np.inf else np.inf
    for count in range(len(costs)):
        shortfall = left[count] + floors[count]
        if best < np.inf:
            shortfall = min(shortfall - best, left[count] + floors[count + 1] - best_next)
        if shortfall < least:
            least = shortfall
            chosen = count
    return chosen


@inline
def _tilted(search: Search, centre: int) -> Band:
    """Give the tree's leaves the tilt whose mean count is centre + 1/2: by Newton's method, or bisection."""
    extras = search.extras
    leaves = search.tree.probabilities
    high = math.log(len(extras) / _CENTRED)  # with this shift, the first centre + 1 are all but surely on
    low = -high
    shift = 0.0
    while True:
        _fill_leaves(leaves, extras, extras[centre], shift)
        excess = -(centre + 0.5)
        variance = 0.0
        for leaf in range(len(extras)):
            excess += leaves[2 * leaf + 1]
            variance += leaves[2 * leaf] * leaves[2 * leaf + 1]
        if not abs(excess) > _CENTRED:
            break
        if excess > 0:
            high = shift
        else:
            low = shift
        shift -= excess / variance
        if not low < shift < high:
            shift = (low + high) / 2

    base = search.cheapest[centre]
    for leaf in range(len(extras)):
        base += log(in_cheapest(search.tree, leaf, centre))
    return Band(centre, centre, centre, shift, extras[centre] + shift, base)


@inline
def _fill_leaves(leaves: np.ndarray, extras: np.ndarray, pivot: float, shift: float) -> None:
    for leaf in range(len(extras)):
        log_odds = pivot - extras[leaf] + shift
        odds = exp(-abs(log_odds))
        likelier = 1 / (1 + odds)
        rarer = odds * likelier if odds > TRUSTED**2 else 0.0  # arithmetic on the smallest floats is slow
        leaves[2 * leaf] = rarer if log_odds > 0 else likelier
        leaves[2 * leaf + 1] = likelier if log_odds > 0 else rarer


@inline
def in_cheapest(tree: Tree, leaf: int, count: int) -> float:
    """The tilted probability of a variable's state in the cheapest configuration with this count."""
    return tree.probabilities[2 * leaf + 1] if leaf < count else tree.probabilities[2 * leaf]
