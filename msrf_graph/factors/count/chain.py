"""A Count as small cliques: chains of derived variables that count.

One counter with k states has links of k^2 entries. It can stop where the costs no longer change. If that is
far, three counters of remainders do better: a count below 1,001 is known from those by 7, 11 and 13, and
eliminating one of the three at a time takes 1,001 (7 + 11 + 13) entries a variable.
"""

import itertools
import math
from functools import cache

import attrs
import numpy as np

from msrf_graph.factors.shared.rows import add_shared, chain_order
from msrf_graph.model.builder import Builder

_PADDING = 1.25  # a counter has up to this many times the states that it needs, so that few tables serve all
_NEAR = 8  # how far from a cube root the divisors are looked for


@attrs.frozen
class _Step:
    """The count so far, if there is one, plus 1 if the last input is on. It `wraps` to 0, or else stops."""

    states: int
    wraps: bool

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        counts = inputs[..., :-1].sum(axis=-1) + (inputs[..., -1] > 0)
        return counts % self.states if self.wraps else np.minimum(counts, self.states - 1)


_step = cache(_Step)  # one object for equal steps, so that they share a table


def add_chains(builder: Builder, variables: np.ndarray, costs: np.ndarray) -> None:
    """For cliques `variables` (n, arity) with `costs` (n, arity + 1)."""
    variables = variables[chain_order(builder, variables)]
    counts = np.arange(costs.shape[1])
    changes = np.flatnonzero((costs != costs[:, -1:]).any(axis=0))
    most = int(changes.max(initial=-1)) + 1  # all counts from here on cost the same
    divisors = _divisors(len(counts))
    one_counter_work = np.mean((np.minimum(counts, most) + 1.0) ** 2)  # table entries for each variable
    if one_counter_work <= _work(divisors):
        add_shared(builder, costs[:, : most + 1], _counter(builder, variables, most + 1, wraps=False))
        return
    remainders = np.hstack([_counter(builder, variables, divisor, wraps=True) for divisor in divisors])
    tables = np.full((len(costs), math.prod(divisors)), np.inf)
    tables[:, np.ravel_multi_index([counts % divisor for divisor in divisors], divisors)] = costs
    add_shared(builder, tables, remainders)


def _counter(builder: Builder, variables: np.ndarray, most_states: int, wraps: bool) -> np.ndarray:
    """Add one chain, and return its last variables (n, 1)."""
    counter = np.empty((len(variables), 0), np.int32)
    states = 0
    for seen, column in enumerate(variables.T, 1):
        if states <= seen:
            states = min(math.floor(seen * _PADDING) + 1, most_states)
        counter = builder.derive(_step(states, wraps), np.column_stack([counter, column]), states)[:, None]
    return counter


def _work(divisors: tuple[int, ...]) -> int:
    """The table entries for each variable, with a counter of remainders for each divisor."""
    return math.prod(divisors) * sum(divisors)


def _divisors(counts: int) -> tuple[int, ...]:
    """The three whose remainders tell so many counts apart with the least work."""
    root = round(counts ** (1 / 3))
    triples = itertools.combinations(range(max(root - _NEAR, 2), root + _NEAR), 3)
    return min((triple for triple in triples if math.lcm(*triple) >= counts), key=_work)
