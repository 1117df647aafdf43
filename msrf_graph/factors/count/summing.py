"""Sum-product messages and exact draws, added up over the bands of counts that matter.

`extras` (n, arity) ascend along each row. Those of -inf or inf belong to variables that are pinned on or off,
which only shift the count. `costs` (n, arity + 1) are the factor's.
"""

import math

import numpy as np

from msrf_graph.factors.count.bands import Band, Search, in_cheapest, new_search, next_band
from msrf_graph.factors.count.tree import draw_down, new_tree, pass_down, wide_window, window
from msrf_graph.kernels import exp, inline, kernel, log, loop, uniform


@inline
def _either(first: float, second: float) -> float:
    least = min(first, second)
    if max(first, second) == np.inf:
        return least
    return least - math.log1p(math.exp(-abs(first - second)))


@inline
def _free_range(extras: np.ndarray) -> tuple[int, int]:
    """The variables from `first` to before `end` are free. Those before are pinned on, and the rest off."""
    first = 0
    while first < len(extras) and extras[first] == -np.inf:
        first += 1
    end = len(extras)
    while end > first and extras[end - 1] == np.inf:
        end -= 1
    return first, end


@kernel
def send(extras: np.ndarray, costs: np.ndarray, messages: np.ndarray, totals: np.ndarray) -> None:
    """Fill `messages` (n, 2, arity), for off and on, and `totals` (n,) with -ln Z. Both come in as inf."""
    tree = new_tree(extras.shape[1])
    for row in range(len(extras)):
        first, end = _free_range(extras[row])
        totals[row] = costs[row, first]
        if first < end:
            search = new_search(extras[row, first:end], tree)
            for state in range(2):
                _add_bands(search, costs[row, first + state : end + state], messages[row, state, first:end])
            freest = first  # any variable gives Z, and this one with the least rounding
            for leaf in range(first, end):
                if abs(extras[row, leaf]) < abs(extras[row, freest]):
                    freest = leaf
            extra = extras[row, freest]
            off = messages[row, 0, freest] + max(-extra, 0)
            on = messages[row, 1, freest] + max(extra, 0)
            totals[row] = _either(off, on)
        for leaf in range(extras.shape[1]):
            if not first <= leaf < end:
                messages[row, 0, leaf] = totals[row]
                messages[row, 1, leaf] = totals[row]


@kernel
def _add_bands(search: Search, costs: np.ndarray, messages: np.ndarray) -> None:
    """For each variable, -ln of the sum over k of exp(-costs[k]) P(k of the others are on)."""
    left = costs.copy()
    while True:
        band = next_band(search, costs, left)
        if band.first == band.end:
            return
        _add_band(search, band, left, messages)


@loop
def _add_band(search: Search, band: Band, left: np.ndarray, messages: np.ndarray) -> None:
    """Add the terms of this band's counts to the `messages` (m,), and strike those counts out of `left`."""
    tree = search.tree
    variables = len(messages)
    root = 2 * variables - 2
    least = np.inf
    for count in range(band.first, band.end):
        least = min(least, left[count] + band.tilt * (count - band.centre))
    weights = tree.weights[wide_window(tree, root)]
    for at in range(len(weights)):
        weights[at] = 0
    for count in range(band.first, band.end):
        tilted_cost = left[count] + band.tilt * (count - band.centre)
        weights[count - tree.lowest[root] + 1] = exp(least - tilted_cost)
        left[count] = np.inf
    pass_down(tree, variables)

    # `band.base` is of all the variables, so each takes out its own share. If that variable is one of the
    # first `centre`, which are on, the next one takes its place among the others.
    spread = band.base - search.cheapest[band.centre]
    for leaf in range(variables):
        if leaf < band.centre:
            others = search.cheapest[band.centre + 1] - max(search.extras[leaf], 0) + band.shift
        else:
            others = search.cheapest[band.centre] - max(-search.extras[leaf], 0)
        mean_weight = tree.weights[wide_window(tree, leaf)][1] * in_cheapest(tree, leaf, band.centre)
        messages[leaf] = _either(messages[leaf], others + spread + least - log(mean_weight))


@kernel
def draw(extras: np.ndarray, costs: np.ndarray, positions: np.ndarray, on: np.ndarray) -> None:
    """Fill `on` (n, draws, arity), from the random numbers at `positions` (n, draws).

    The draws start with all free variables on. Each band then replaces its share of them.
    """
    tree = new_tree(extras.shape[1])
    for row in range(len(extras)):
        first, end = _free_range(extras[row])
        for number in range(on.shape[1]):
            for leaf in range(extras.shape[1]):
                on[row, number, leaf] = leaf < end
        search = new_search(extras[row, first:end], tree)
        total = costs[row, end] + search.cheapest[-1]
        left = costs[row, first:end].copy()
        used = 0  # of each draw's random numbers. A band gets one for each node of the tree, and two more
        while True:
            band = next_band(search, costs[row, first:end], left)
            if band.first == band.end:
                break
            total = _draw_band(search, band, left, total, positions[row], used, on[row], first)
            used += 2 * (end - first) + 1


@kernel
def _draw_band(
    search: Search,
    band: Band,
    left: np.ndarray,
    total: float,
    positions: np.ndarray,
    used: int,
    on: np.ndarray,
    pinned: int,
) -> float:
    """Returns the new `total`: -ln of the weight of all counts so far. The first `pinned` variables stay."""
    variables = len(left)
    root = 2 * variables - 2
    at_root = search.tree.probabilities[window(search.tree, root)]
    probabilities = at_root[band.first - search.tree.lowest[root] :]  # of the counts from `band.first` on
    energies = np.empty(band.end - band.first)
    for at in range(len(energies)):
        count = band.first + at
        energies[at] = left[count] + band.base + band.tilt * (count - band.centre) - log(probabilities[at])
        total = _either(total, energies[at])
        left[count] = np.inf
    cumulative = np.empty(len(energies))
    share = 0.0
    for at in range(len(energies)):
        share += exp(total - energies[at])
        cumulative[at] = share

    counts = np.empty(root + 1, np.int64)
    for number in range(len(on)):
        position = positions[number] + used
        threshold = uniform(position + root + 1)
        if threshold < share:
            at = 0
            while cumulative[at] <= threshold:
                at += 1
            counts[root] = band.first + at
            draw_down(search.tree, variables, counts, position)
            for leaf in range(variables):
                on[number, pinned + leaf] = counts[leaf]
    return total
