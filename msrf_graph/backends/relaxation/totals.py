"""Expected compatibilities of a family whose cost is a sum of tables over running totals (`Family.sums`).

Each *total* counts as a clique of its own, on the variables that can add to it: its *summands*. Two passes
along them give all their expectations, in summands * values steps:

    before[i][t]   the probability that the summands before i add up to t, by convolution
    after[i][t]    the expected compatibility, given that the summands up to i add up to t

and a state of summand i that adds d has the expectation sum over t of before[i][t] * after[i][t + d].
A total past the end of its table stays at the last entry.
"""

import math
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.shared.lanes.columns import Columns
from msrf_graph.kernels import inline, kernel, loop
from msrf_graph.model.family import Family, Sums
from msrf_graph.model.field import Field
from msrf_graph.model.grouping import group
from msrf_graph.simd import BYTES, load, splat, summed

_KEPT = 1 << 16  # numbers of `before` that are all kept; of more, only enough to work the others out again
_WORK_OF_A_TERM = 5  # in table entries
_AFTER_ROWS = 2  # of the scratch: the present `after`, and the next. Those of `before` follow


class _Terms(NamedTuple):
    """The states that add something, in order of their total and then of their summand."""

    totals: np.ndarray  # (totals + 1,) where each total's summands start
    summands: np.ndarray  # (summands + 1,) where each summand's terms start
    edges: np.ndarray  # (summands,) its place in the family's flat (n, arity)
    states: np.ndarray  # (terms,)
    amounts: np.ndarray  # (terms,) what the state adds
    places: np.ndarray  # (terms,) of the state in a per-state vector


def ranges_of(sums: Sums) -> np.ndarray:
    """For each total, its highest finite cost less its lowest."""
    return np.maximum(_highest(sums.costs) - sums.costs.min(axis=2), 0).ravel()


def work_of(sums: Sums) -> float:
    return float(np.count_nonzero(sums.terms) * (_WORK_OF_A_TERM + sums.costs.shape[2]))


def _highest(costs: np.ndarray) -> np.ndarray:
    """The highest finite cost along the last axis, or 0."""
    highest = np.where(costs < np.inf, costs, -np.inf).max(axis=-1)
    return np.where(highest > -np.inf, highest, 0)


class Totals:
    """Some cliques of a family. They write to the first `size` of `messages`, as (n, arity, K).

    The costs of a total that forbids something are lifted by `margin`.
    """

    def __init__(
        self, field: Field, columns: Columns, family: Family, margin: float, messages: np.ndarray
    ) -> None:
        sums = family.sums()
        costs = sums.costs.reshape(-1, sums.costs.shape[2])
        tops = _highest(costs) + np.where(costs.max(axis=1) == np.inf, margin, 0)
        self.top = float(tops.sum())
        self.compatibilities = np.maximum(tops[:, None] - costs, 0)
        self.terms = _terms_of(field, columns, family, sums)
        most = int(field.cardinalities[family.variables[0]].max())
        self.size = family.variables.size * most
        self.messages = messages[: self.size].reshape(-1, most)

        longest = max(int(np.diff(self.terms.totals).max()), 1)
        self.stretch = min(max(_KEPT // costs.shape[1], math.isqrt(longest)), longest)
        """`before` is kept for every so many summands, and worked out again between them."""
        rows_within = self.stretch + 1
        rows_kept = longest // self.stretch + 1
        self.scratch = np.empty((_AFTER_ROWS + rows_within + rows_kept, costs.shape[1]))

    def send(self, p: np.ndarray) -> float:
        """Write E[compatibility | state] under `p`. Returns the total of E[compatibility]."""
        return _send(self.terms, self.compatibilities, p, self.stretch, self.scratch, self.messages)


def _terms_of(field: Field, columns: Columns, family: Family, sums: Sums) -> _Terms:
    count, arity, most = sums.terms.shape
    slots = sums.costs.shape[1]
    shape = field.cardinalities[family.variables[0]]

    # Each term's clique, axis and state, sorted by total.
    exists = np.arange(most) < shape[:, None]  # (arity, K)
    clique, axis, state = np.nonzero((sums.terms > 0) & exists)
    totals = (clique * slots + sums.slots[clique, axis, state]).astype(np.int32)
    starts, order = group(totals, count * slots)
    clique, axis, state = clique[order], axis[order], state[order]

    edges = clique * arity + axis
    is_first = np.ones(len(edges) + 1, bool)  # of its summand
    is_first[1:-1] = edges[1:] != edges[:-1]
    is_first[starts] = True
    summands = np.flatnonzero(is_first)
    return _Terms(
        totals=np.searchsorted(summands, starts),
        summands=summands,
        edges=edges[summands[:-1]],
        states=state,
        amounts=np.minimum(sums.terms[clique, axis, state], sums.costs.shape[2] - 1).astype(np.int64),
        places=columns.first[family.variables[clique, axis]] + state * columns.strides[shape[axis]],
    )


@kernel
def _send(
    terms: _Terms,
    compatibilities: np.ndarray,
    p: np.ndarray,
    stretch: int,
    scratch: np.ndarray,
    messages: np.ndarray,
) -> float:
    """Fill in the `messages` (n * arity, K).

    A state adds to one total at most. So it gets what all its variable's totals expect if nothing is added,
    which is the `baseline`, plus the change that it makes to that one.
    """
    flat = messages.reshape(-1)
    for i in range(len(flat)):
        flat[i] = 0
    baseline = np.zeros(len(messages))
    expected = 0.0
    for total in range(len(compatibilities)):
        expected += _send_total(terms, total, compatibilities[total], p, stretch, scratch, baseline, messages)
    for edge in range(len(messages)):
        for state in range(messages.shape[1]):
            messages[edge, state] = max(messages[edge, state] + baseline[edge], 0.0)
    return expected


@loop
def _send_total(
    terms: _Terms,
    total: int,
    compatibility: np.ndarray,
    p: np.ndarray,
    stretch: int,
    scratch: np.ndarray,
    baseline: np.ndarray,
    messages: np.ndarray,
) -> float:
    """Add one total's share to `baseline` and `messages`, and return its expected compatibility."""
    first = terms.totals[total]
    end = terms.totals[total + 1]
    after, spare = scratch[0], scratch[1]
    before = scratch[_AFTER_ROWS : _AFTER_ROWS + stretch + 1]  # within one stretch
    kept = scratch[_AFTER_ROWS + stretch + 1 :]  # at the start of each
    stretches = (end - first + stretch - 1) // stretch
    for value in range(len(after)):
        after[value] = compatibility[value]
        kept[0, value] = 0.0
    kept[0, 0] = 1.0

    # Forwards: `before`, at the start of each stretch.
    for index in range(stretches - 1):
        start = first + index * stretch
        _convolve_along(terms, start, stretch, p, kept[index], before)
        _copy(before[stretch], kept[index + 1])

    # Backwards: `after` takes in one summand at a time, and meets `before` there.
    for index in range(stretches - 1, -1, -1):
        start = first + index * stretch
        count = min(stretch, end - start)
        _convolve_along(terms, start, count - 1, p, kept[index], before)
        for summand in range(start + count - 1, start - 1, -1):
            edge = terms.edges[summand]
            unchanged = _expectation(before[summand - start], after, np.int64(0))
            baseline[edge] += unchanged
            _scale(after, _chance_of_nothing(terms, summand, p), spare)
            for term in range(terms.summands[summand], terms.summands[summand + 1]):
                amount = terms.amounts[term]
                changed = _expectation(before[summand - start], after, amount)
                messages[edge, terms.states[term]] += changed - unchanged
                _add_from_above(after, amount, p[terms.places[term]], spare)
            after, spare = spare, after
    return after[0]


@loop
def _convolve_along(
    terms: _Terms, first: int, count: int, p: np.ndarray, start: np.ndarray, before: np.ndarray
) -> None:
    """before[i] = the distribution `start`, with i summands from `first` on added."""
    _copy(start, before[0])
    last = len(start) - 1
    for i in range(count):
        old, new = before[i], before[i + 1]
        _scale(old, _chance_of_nothing(terms, first + i, p), new)
        for term in range(terms.summands[first + i], terms.summands[first + i + 1]):
            amount = terms.amounts[term]
            chance = p[terms.places[term]]
            shifted = new[amount:]
            for value in range(len(shifted)):
                shifted[value] += chance * old[value]
            for value in range(len(shifted), len(old)):
                new[last] += chance * old[value]


@inline
def _chance_of_nothing(terms: _Terms, summand: int, p: np.ndarray) -> float:
    chance = 1.0
    for term in range(terms.summands[summand], terms.summands[summand + 1]):
        chance -= p[terms.places[term]]
    return max(chance, 0.0)


@inline
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for value in range(len(source)):
        target[value] = source[value]


@inline
def _scale(source: np.ndarray, factor: float, target: np.ndarray) -> None:
    for value in range(len(source)):
        target[value] = factor * source[value]


@inline
def _add_from_above(after: np.ndarray, amount: int, chance: float, target: np.ndarray) -> None:
    """target[t] += chance * after[t + amount]."""
    shifted = after[amount:]
    for value in range(len(shifted)):
        target[value] += chance * shifted[value]
    for value in range(len(shifted), len(after)):
        target[value] += chance * after[len(after) - 1]


@inline
def _expectation(before: np.ndarray, after: np.ndarray, amount: int) -> float:
    """The sum over t of before[t] * after[t + amount]."""
    shifted = after[amount:]
    step = BYTES // before.itemsize
    whole = len(shifted) // step * step
    sums = splat(before, 0.0)
    for value in range(0, whole, step):
        sums = sums + load(before, value) * load(shifted, value)
    result = summed(sums)
    for value in range(whole, len(before)):
        result += before[value] * after[min(value + amount, len(after) - 1)]
    return result
