"""The cheapest causes of an effect that is on: a knapsack.

Switching cause i on costs its extra e_i and adds its hazard h_i to the total y. We minimise

    sum of the chosen e_i + f(y),    where f(y) = -ln(1 - exp(-y)) is convex and falls.

If causes could be partly on, the best would take them in the order of e_i / h_i until that ratio met the
*price* -f'(y). The causes that it takes whole are the *greedy* choice. Any other choice costs at least that
relaxation's least cost plus |e_i - price h_i| for each cause that it flips, which is that cause's *reduced
cost*. So we try flips in the order of their reduced costs, keep the Pareto front of cost and hazard, and stop
when the next reduced cost alone is too large.
"""

import math
from typing import NamedTuple

import numpy as np

from msrf_graph.factors.shared.costs import sums_before
from msrf_graph.factors.shared.firing import CERTAIN
from msrf_graph.factors.shared.rows import in_parts
from msrf_graph.kernels import inline, kernel

_TOLERANCE = 1e-10  # nats within which the least cost is proved
_ROUNDING = 1e-14  # costs this close are equal, so that equal causes in another order make no new choice
_NANOSECONDS = 100  # for each cause, as a rule


class Knapsacks(NamedTuple):
    """n problems on m causes each."""

    extras: np.ndarray  # (n, m)
    hazards: np.ndarray  # (n, m), finite
    leaks: np.ndarray  # (n,) the hazard that is there anyway
    ranks: np.ndarray  # (n, m) each cause's place in the order of the ratios
    greedy: np.ndarray  # (n,) the greedy choice is of the ranks below this
    prices: np.ndarray  # (n,) inf if nothing can bring the effect about

    @classmethod
    def of(cls, extras: np.ndarray, hazards: np.ndarray, leaks: np.ndarray) -> "Knapsacks":
        hazards = np.minimum(hazards, CERTAIN)
        leaks = np.minimum(leaks, CERTAIN)
        rows = np.arange(len(extras))
        with np.errstate(all="ignore"):
            ratios = np.where(extras > 0, extras / hazards, -np.inf)
            order = ratios.argsort(axis=1)
            ratios = np.take_along_axis(ratios, order, axis=1)
            totals = leaks[:, None] + sums_before(np.take_along_axis(hazards, order, axis=1))
            prices = 1 / np.expm1(totals)
        greedy = np.count_nonzero(ratios < prices[:, 1:], axis=1)
        next_ratios = np.column_stack([ratios, np.full(len(rows), np.inf)])[rows, greedy]
        ranks = np.empty_like(order)
        ranks[rows[:, None], order] = np.arange(order.shape[1])
        return cls(extras, hazards, leaks, ranks, greedy, np.minimum(prices[rows, greedy], next_ratios))

    def first(self, counts: np.ndarray) -> np.ndarray:
        """The choice (n, m) of so many causes (n,) with the best ratios."""
        return self.ranks < counts[:, None]

    def cheapest(self, patience: int) -> tuple[np.ndarray, np.ndarray]:
        """The best choice (n, m) among the first `patience` that are tried, and whether it is proved (n,)."""
        chosen = self.first(self.greedy)
        totals = self.leaks + (self.hazards * chosen).sum(axis=1)
        open_to_choice = (self.extras > 0) & (self.extras < np.inf) & (self.hazards > 0)
        with np.errstate(invalid="ignore", over="ignore"):
            reduced_costs = np.abs(self.extras - self.prices[:, None] * self.hazards)
        reduced_costs = np.where(open_to_choice, reduced_costs, np.inf)
        # Among ties, causes to drop and causes to add take turns, as only both together can fine-tune y.
        turns = np.abs(self.ranks - self.greedy[:, None] + 0.5) / max(chosen.shape[1], 1)
        order = (reduced_costs + _TOLERANCE * turns).argsort(axis=1)
        signs = np.where(chosen, -1.0, 1.0)
        flips = np.stack([reduced_costs, signs * self.extras, signs * self.hazards], axis=1)  # (n, 3, m)
        flips = np.ascontiguousarray(np.take_along_axis(flips, order[:, None], axis=2))

        flipped = np.zeros(chosen.shape, bool)
        proved = np.empty(len(chosen), bool)

        def search(rows: slice) -> None:
            _search_rows(flips[rows], totals[rows], self.prices[rows], patience, flipped[rows], proved[rows])

        in_parts(search, len(chosen), chosen.shape[1] * _NANOSECONDS)
        chosen[np.arange(len(chosen))[:, None], order] ^= flipped
        return chosen, proved


# The columns of a front, which has a row for each choice, by falling hazard and cost. The first three are
# sums over the choice's flips, and are also the rows of `flips`. The last is where its `trail` ends.
_COLUMNS = 4
_REDUCED, _COST, _HAZARD, _TRAIL = range(_COLUMNS)


@kernel
def _search_rows(
    flips: np.ndarray,
    totals: np.ndarray,
    prices: np.ndarray,
    patience: int,
    flipped: np.ndarray,
    proved: np.ndarray,
) -> None:
    causes = flips.shape[2]
    most_choices = patience if causes > math.log2(patience) else 1 << causes
    trail = np.empty((most_choices + 1, 2), np.int32)  # for each choice: the one before it, and its last flip
    for row in range(len(flips)):
        proved[row] = _search(flips[row], totals[row], prices[row], patience, trail, flipped[row])


@kernel
def _search(
    flips: np.ndarray, total: float, price: float, patience: int, trail: np.ndarray, flipped: np.ndarray
) -> bool:
    """Mark the best choice's flips in `flipped` (m,), and return whether it is proved to be the best.

    `total` is the greedy choice's hazard. Costs are counted from the sum of its extras.
    """
    best = _cost_of_firing(total)
    best_trail = 0
    best_flip = -1
    removable = 0.0  # the hazard that the flips still to come could take away
    for flip in range(len(flipped)):
        if flips[_REDUCED, flip] < np.inf:
            removable += max(-flips[_HAZARD, flip], 0)

    front = np.zeros((1, _COLUMNS))  # the greedy choice
    trail_length = 1
    proved = True
    for flip in range(len(flipped)):
        limit = best - _TOLERANCE - flips[_REDUCED, flip]
        front = front[: _prune(front, total, price, removable, limit)]
        patience -= len(front)
        if len(front) == 0 or patience < 0:
            proved = len(front) == 0
            break
        for choice in front:
            hazard = max(total + choice[_HAZARD] + flips[_HAZARD, flip], 0)
            energy = choice[_COST] + flips[_COST, flip] + _cost_of_firing(hazard)
            if energy < best:
                best = energy
                best_trail = int(choice[_TRAIL])
                best_flip = flip
        merged = np.empty((2 * len(front), _COLUMNS))
        size, trail_length = _merge(front, flips, flip, merged, trail, trail_length)
        front = merged[:size]
        removable -= max(-flips[_HAZARD, flip], 0)

    if best_flip >= 0:
        flipped[best_flip] = True
    while best_trail > 0:
        flipped[trail[best_trail, 1]] = True
        best_trail = trail[best_trail, 0]
    return proved


@inline
def _cost_of_firing(hazard: float) -> float:
    return -math.log(-math.expm1(-hazard))


@inline
def _prune(front: np.ndarray, total: float, price: float, removable: float, limit: float) -> int:
    """Move the choices that may still lead to a cost below `limit` to the top, and count them.

    A choice costs its flips' reduced costs + price (y - total) + f(y). That is least at the relaxation's y,
    or else at the lowest that it can still reach.
    """
    ideal = math.log1p(1 / price)
    floor = price * (ideal - total) + math.log1p(price)
    kept = 0
    for at in range(len(front)):
        lowest = total + front[at, _HAZARD] - removable
        least = price * (lowest - total) + _cost_of_firing(lowest) if lowest > ideal else floor
        if front[at, _REDUCED] + least < limit:
            for column in range(_COLUMNS):
                front[kept, column] = front[at, column]
            kept += 1
    return kept


@inline
def _merge(
    front: np.ndarray, flips: np.ndarray, flip: int, merged: np.ndarray, trail: np.ndarray, trail_length: int
) -> tuple[int, int]:
    """The front of the choices with and without one more flip. Returns its size, and the trail's length."""
    plain = 0
    changed = 0
    size = 0
    lowest = np.inf
    while changed < len(front) or plain < len(front):
        is_changed = plain == len(front) or (
            changed < len(front) and front[changed, _HAZARD] + flips[_HAZARD, flip] > front[plain, _HAZARD]
        )
        for column in range(_COLUMNS):
            merged[size, column] = front[changed if is_changed else plain, column]
        if is_changed:
            for column in range(_TRAIL):
                merged[size, column] += flips[column, flip]
            changed += 1
        else:
            plain += 1
        if merged[size, _COST] < lowest - _ROUNDING:  # else one with more hazard costs no more
            lowest = merged[size, _COST]
            if is_changed:
                trail[trail_length, 0] = merged[size, _TRAIL]
                trail[trail_length, 1] = flip
                merged[size, _TRAIL] = trail_length
                trail_length += 1
            size += 1
    return size, trail_length
