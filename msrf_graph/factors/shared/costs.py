"""Arithmetic on arrays of costs, along their last axis. It is right for `inf`, and for any range."""

from functools import reduce

import numpy as np

from msrf_graph.model.family import Posterior

_SHORT = 8  # along an axis up to this long, a call for each entry is faster than numpy's own reduction


def _fold(operation: np.ufunc, values: np.ndarray) -> np.ndarray:
    """`operation.reduce` along the last axis."""
    if values.shape[-1] <= _SHORT:
        return reduce(operation, np.moveaxis(values, -1, 0))
    return operation.reduce(values, axis=-1)


def finite(costs: np.ndarray) -> np.ndarray:
    """The costs with 0 for `inf`, so that they can be subtracted."""
    return np.where(costs < np.inf, costs, 0.0)


def extra_cost(costs: np.ndarray, others: np.ndarray) -> np.ndarray:
    """`costs - others`, and `inf` where both are, so that what is forbidden stays so."""
    return costs - np.where(costs < np.inf, others, 0)


def softmin(costs: np.ndarray) -> np.ndarray:
    """-ln(sum(exp(-costs))): the cost of any of these alternatives."""
    if costs.shape[-1] == 1:
        return costs[..., 0]
    least = finite(_fold(np.minimum, costs))
    with np.errstate(divide="ignore"):
        return least - np.log(_fold(np.add, np.exp(least[..., None] - costs)))


def eliminated(costs: np.ndarray, minimise: bool) -> np.ndarray:
    """The least cost, or the `softmin`."""
    return _fold(np.minimum, costs) if minimise else softmin(costs)


def either(first: np.ndarray, second: np.ndarray, minimise: bool = False) -> np.ndarray:
    """`eliminated`, for two alternatives that are in arrays of their own."""
    return np.minimum(first, second) if minimise else -np.logaddexp(-first, -second)


def sums_before(values: np.ndarray) -> np.ndarray:
    """For each k from 0 to the length, the sum of values[:k]."""
    sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    np.cumsum(values, axis=-1, out=sums[..., 1:])
    return sums


def sums_from(values: np.ndarray) -> np.ndarray:
    """For each k from 0 to the length, the sum of values[k:]."""
    return sums_before(values[..., ::-1])[..., ::-1]


def sum_of_others(values: np.ndarray) -> np.ndarray:
    """For each entry, the sum of all the others. Taking it off the total would lose digits, or give NaN."""
    return sums_before(values)[..., :-1] + sums_from(values)[..., 1:]


def others_eliminated(costs: np.ndarray, minimise: bool) -> np.ndarray:
    """For each entry, all the others `eliminated`."""
    best = costs.argmin(axis=-1)[..., None]
    is_best = np.arange(costs.shape[-1]) == best
    least = np.take_along_axis(costs, best, axis=-1)
    without_best = eliminated(np.where(is_best, np.inf, costs), minimise)[..., None]
    if minimise:
        return np.where(is_best, without_best, least)
    # Any other entry can be taken off the total, since the best one's weight of 1 stays.
    weights = np.exp(finite(least) - costs)
    rest = np.maximum(_fold(np.add, weights)[..., None] - weights, 1)
    return np.where(is_best, without_best, least - np.log(rest))


def probabilities(costs: np.ndarray) -> np.ndarray:
    """exp(-costs), scaled to sum to 1. They are all 0 where nothing is allowed."""
    weights = np.exp(finite(_fold(np.minimum, costs))[..., None] - costs)
    return weights / np.maximum(_fold(np.add, weights), 1)[..., None]


def posterior_from(messages: np.ndarray, singles: np.ndarray) -> Posterior:
    """From sum-product messages (n, arity, K) to which no constant has been added."""
    beliefs = messages + singles
    return Posterior(-softmin(beliefs[:, 0]), probabilities(beliefs))


def thresholds(costs: np.ndarray) -> np.ndarray:
    """The cumulative probabilities of all alternatives but the last, for `choose`."""
    sums = np.cumsum(probabilities(costs), axis=-1)
    totals = sums[..., -1:]
    return sums[..., :-1] / np.where(totals > 0, totals, 1)  # so that rounding never reaches a forbidden one


def choose(cumulative: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """The alternative on which each uniform number falls, among these `thresholds`."""
    return np.count_nonzero(cumulative <= uniforms[..., None], axis=-1)
