"""The messages of parity checks, by a pass forwards and one backwards along each check's bits.

Some bits are summed up by a pair: the weight of their configurations with an even number of ones, and that
with an odd number. Two such pairs join as

    (even, odd) = (even * even' + odd * odd', even * odd' + odd * even')

and a bit's message is the pair of all bits before it, joined to that of all after it. Unlike the usual
product of tanh, this subtracts nothing, so a weight of exp(-600) keeps its digits and a weight of 0 stays 0.
With a minimum for the sum, and costs for the weights, it is min-sum.

Costs and weights are flat (bits, 2). The messages are exact: no constant is taken off.
"""

import math

import numpy as np

from msrf_graph.kernels import exp, inline, kernel, log

Pair = tuple[float, float]

# The arithmetics in which pairs are joined.
_WEIGHTS = 0  # sum-product
_LEAST_COSTS = 1  # min-sum
_SOFT_COSTS = 2  # sum-product in costs, which is slower and cannot underflow

_BATCH = 768  # costs that are worked on together, so that the loops are long and stay in the cache
_SAFE_WEIGHT = 1e-280  # a weight below it may have lost terms to underflow
_NO_DIGIT = 40.0  # a cost that is this much above another adds nothing to it in float64


@kernel
def min_sum(incoming: np.ndarray, odd: np.ndarray, outgoing: np.ndarray) -> None:
    """Fill `outgoing` from `incoming`, both (n, arity, 2) made flat. `odd` (n,) is each check's parity."""
    size = len(incoming) // len(odd)
    step = max(_BATCH // size, 1)
    afters = np.empty(step * size)
    for first in range(0, len(odd), step):
        last = min(first + step, len(odd))
        batch = slice(first * size, last * size)
        _send(_LEAST_COSTS, incoming[batch], odd[first:last], afters, outgoing[batch])


@kernel
def sum_product(incoming: np.ndarray, odd: np.ndarray, outgoing: np.ndarray) -> None:
    """Likewise. It works in weights, and does a check again in costs if those left the range of float64."""
    size = len(incoming) // len(odd)
    step = max(_BATCH // size, 1)
    scratch = np.empty((4, step * size))
    for first in range(0, len(odd), step):
        last = min(first + step, len(odd))
        batch = slice(first * size, last * size)
        _send_by_weights(incoming[batch], odd[first:last], scratch, outgoing[batch])


@inline
def _send_by_weights(given: np.ndarray, odd: np.ndarray, scratch: np.ndarray, sent: np.ndarray) -> None:
    """Turn costs into weights, pass the messages, and turn those back. `scratch` has four rows."""
    size = len(given) // len(odd)
    arity = size // 2
    weights = scratch[0, : len(given)]
    afters = scratch[1]
    lows = scratch[2]
    # A bit's message lacks the `lows` of the other bits. As a rule BP has made them all 0, and so their sums.
    shifts = lows
    if _to_weights(given, weights, lows):
        shifts = scratch[3]
        for check in range(len(odd)):
            _sum_the_others(lows[check * arity : (check + 1) * arity], shifts[check * arity :])
    _send(_WEIGHTS, weights, odd, afters, sent)
    if _to_costs(sent, shifts):
        for check in range(len(odd)):
            own = slice(check * size, (check + 1) * size)
            if _has_nan(sent[own]):
                _send(_SOFT_COSTS, given[own], odd[check : check + 1], afters, sent[own])


@inline
def _send(arithmetic: int, given: np.ndarray, odd: np.ndarray, afters: np.ndarray, sent: np.ndarray) -> None:
    """The two passes share a loop, so that neither waits for its own last result."""
    one = 1.0 if arithmetic == _WEIGHTS else 0.0
    zero = 0.0 if arithmetic == _WEIGHTS else np.inf
    arity = len(given) // len(odd) // 2
    befores = sent
    for check in range(len(odd)):
        before = (zero, one) if odd[check] else (one, zero)  # as if there were one more bit, which is on
        after = (one, zero)
        for step in range(arity):
            forwards = check * arity + step
            backwards = check * arity + arity - 1 - step
            _put(befores, forwards, before)
            _put(afters, backwards, after)
            before = _join(arithmetic, before, _pair(given, forwards))
            after = _join(arithmetic, after, _pair(given, backwards))
    for bit in range(len(given) // 2):
        _put(sent, bit, _join(arithmetic, _pair(befores, bit), _pair(afters, bit)))


@inline
def _join(arithmetic: int, a: Pair, b: Pair) -> Pair:
    if arithmetic == _WEIGHTS:
        return a[0] * b[0] + a[1] * b[1], a[0] * b[1] + a[1] * b[0]
    if arithmetic == _LEAST_COSTS:
        return _minimum(a[0] + b[0], a[1] + b[1]), _minimum(a[0] + b[1], a[1] + b[0])
    return _soft_minimum(a[0] + b[0], a[1] + b[1]), _soft_minimum(a[0] + b[1], a[1] + b[0])


@inline
def _minimum(a: float, b: float) -> float:
    return a if a < b else b


@inline
def _soft_minimum(a: float, b: float) -> float:
    gap = abs(a - b)
    if gap < _NO_DIGIT:
        return _minimum(a, b) - math.log1p(math.exp(-gap))
    return _minimum(a, b)


@inline
def _pair(values: np.ndarray, bit: int) -> Pair:
    return values[np.uint64(2 * bit)], values[np.uint64(2 * bit + 1)]


@inline
def _put(values: np.ndarray, bit: int, pair: Pair) -> None:
    values[np.uint64(2 * bit)] = pair[0]
    values[np.uint64(2 * bit + 1)] = pair[1]


@inline
def _to_weights(costs: np.ndarray, weights: np.ndarray, lows: np.ndarray) -> bool:
    """Each bit's cheaper state weighs 1, and its cost goes to `lows`. Returns whether any is not 0."""
    is_shifted = False
    for bit in range(len(costs) // 2):
        off, on = _pair(costs, bit)
        dearer = exp(-abs(on - off))
        lows[bit] = _minimum(off, on)
        _put(weights, bit, (dearer if on < off else 1.0, 1.0 if on < off else dearer))
        is_shifted |= _minimum(off, on) != 0
    return is_shifted


@inline
def _sum_the_others(values: np.ndarray, sums: np.ndarray) -> None:
    before = 0.0
    for i in range(len(values)):
        sums[i] = before
        before += values[i]
    after = 0.0
    for i in range(len(values) - 1, -1, -1):
        sums[np.uint64(i)] += after
        after += values[np.uint64(i)]


@inline
def _to_costs(weights: np.ndarray, shifts: np.ndarray) -> bool:
    """In place, with each bit's shift added. One that is not safe becomes NaN. Returns whether any did."""
    unsafe = False
    for bit in range(len(weights) // 2):
        off, on = _pair(weights, bit)
        safe = (_minimum(off, on) > _SAFE_WEIGHT) & (off + on < np.inf)
        shift = shifts[bit] if safe else np.nan
        _put(weights, bit, (shift - log(off), shift - log(on)))
        unsafe |= not safe
    return unsafe


@inline
def _has_nan(values: np.ndarray) -> bool:
    found = False
    for value in values:
        found |= np.isnan(value)
    return found
