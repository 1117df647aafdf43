"""A model's ln Z, by ganak, which counts the solutions of a Boolean formula.

Each state of a variable is a literal, and each forbidden entry of a table a clause. Every further Boolean is
defined by those literals, so the formula has one solution for each allowed configuration. An entry that costs
something gives its weight to a literal that holds just where the entry is taken.

The log has the line "log_z X", where X is -inf if nothing is allowed.
"""

import math
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from msrf_graph.backends.solvers.programs.confined import Model

_REACH = 700.0  # nats either way, within which a float64 has all its digits


class Formula:
    """Booleans are numbered from 1, and a negative literal is a negation."""

    def __init__(self, model: "Model") -> None:
        self.booleans = 0
        self.clauses: list[list[int]] = []
        self.costs: dict[int, float] = {}  # of literals
        self.literals = [self._states(count) for count in model.cardinalities]
        for term, (scope, table) in enumerate(zip(model.scopes, model.tables)):
            self._forbid(scope, table == np.inf)
            for entry in np.argwhere((table > 0) & (table < np.inf)).tolist():
                taken = self._literals_of(scope, entry)
                is_unary = term < len(self.literals)
                self.costs[taken[0] if is_unary else self._all_of(taken)] = table[tuple(entry)]

    def _new(self) -> int:
        self.booleans += 1
        return self.booleans

    def _literals_of(self, scope: list[int], entry: list[int]) -> list[int]:
        return [self.literals[variable][state] for variable, state in zip(scope, entry)]

    def _all_of(self, literals: list[int]) -> int:
        """A new Boolean that is their conjunction."""
        conjunction = self._new()
        self.clauses += [[-conjunction, literal] for literal in literals]
        self.clauses.append([conjunction, *(-literal for literal in literals)])
        return conjunction

    def _states(self, count: int) -> list[int]:
        """Literals of which exactly one holds, by a number of clauses that is linear in theirs."""
        if count == 2:
            on = self._new()
            return [-on, on]
        literals = [self._new() for _ in range(count)]
        none_yet = -literals[0]
        for literal in literals[1:]:
            self.clauses.append([none_yet, -literal])
            none_yet = self._all_of([none_yet, -literal])
        self.clauses.append([-none_yet])
        return literals

    def _forbid(self, scope: list[int], forbidden: np.ndarray) -> None:
        """Given the other variables' states, rule out some of the last one's, or list those left."""
        last = self.literals[scope[-1]]
        for entry in np.argwhere(forbidden.any(axis=-1)).tolist():
            unless = [-literal for literal in self._literals_of(scope, entry)]
            row = forbidden[tuple(entry)].tolist()
            if 2 * sum(row) > len(row) and not all(row):  # most are forbidden, so list the others
                self.clauses.append(unless + [literal for literal, out in zip(last, row) if not out])
            else:
                self.clauses += [[*unless, -literal] for literal, out in zip(last, row) if out]

    def fill(self, counter: Any) -> Any:
        """Give the formula to a counter of pyganak's, and return that."""
        counter.new_vars(self.booleans)
        counter.add_clauses(self.clauses)
        return counter


def main(model: "Model") -> None:
    import pyganak

    formula = Formula(model)
    if formula.costs:
        log_z = _weighted(formula, sum(map(math.log, model.cardinalities)))
    else:
        sys.set_int_max_str_digits(0)  # pyganak hands its count over as text
        count = formula.fill(pyganak.Counter()).count()
        log_z = math.log(count) if count else -math.inf
    print("\nlog_z", log_z)


def _weighted(formula: Formula, high: float) -> float:
    """ln Z, which is at most `high`. pyganak gives a float64, so bisection finds a scale that Z fits."""
    low = -math.fsum(formula.costs.values())  # no allowed configuration has less weight
    while True:
        middle = (low + high) / 2
        scaled = _count_times(formula, -middle)
        if math.exp(-_REACH) <= scaled < math.inf:
            return middle + math.log(scaled)
        if scaled == math.inf:
            low = middle + _REACH
        else:
            high = middle - _REACH
        if low > high:
            return -math.inf


def _count_times(formula: Formula, log_factor: float) -> float:
    """Z exp(log_factor). Booleans that must be true carry the factor."""
    import pyganak

    counter = formula.fill(pyganak.WeightedCounter())
    weights = {literal: math.exp(-cost) for literal, cost in formula.costs.items()}
    carriers = math.ceil(abs(log_factor) / _REACH)
    for carrier in range(formula.booleans + 1, formula.booleans + 1 + carriers):
        counter.add_clause([carrier])
        weights[carrier] = math.exp(log_factor / carriers)
    for literal, weight in weights.items():
        counter.set_lit_weight(literal, weight)
        counter.set_lit_weight(-literal, weights.get(-literal, 1.0))
    return counter.count()
