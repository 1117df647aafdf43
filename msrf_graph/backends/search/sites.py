"""Annealing for any model, one replica at a time.

Each variable is redrawn from its conditional distribution. So that this can cross a table's constraints, they
become penalties, which rise as the temperature falls. Totals stay as they are. For them, two variables may
also exchange their states and, if they forbid anything, ejection chains are tried.
"""

import math
from typing import Any

import attrs
import numpy as np

from msrf_graph.backends.shared import ejection
from msrf_graph.backends.shared.arrays import pick, stream, to_weights
from msrf_graph.backends.shared.conditionals import Conditionals, feeds, slow_variables
from msrf_graph.backends.shared.conditionals.sums import FlatSums
from msrf_graph.backends.shared.conditionals.updates import (
    Configuration,
    Derived,
    Terms,
    assign,
    change,
    conditional,
    effect,
)
from msrf_graph.backends.shared.feasibility import allowed_states
from msrf_graph.errors import NoSolutionFound
from msrf_graph.kernels import loop, uniform
from msrf_graph.model.field import Field
from msrf_graph.model.memory import Memory

_TURNS = 16  # in one call, the kinds of move take so many turns at most
_VARIABLES_PER_CHAIN = 8  # ejection chains take far longer than single redraws do
_PENALTIES = 1.5, 8.0  # top temperatures, at first and at last. High ones would freeze a replica too early
_QUENCH = 1e-3  # of the coldest temperature, for a last sweep that only descends
_START_EFFORT = 1e6  # of the search for an allowed start

# Work, in nanoseconds.
_VARIABLE_WORK = 30
_STATE_WORK = 4
_SCOPE_WORK = 4  # for each variable of a table,
_COST_WORK = 0.8  # for each of its states,
_TOTAL_WORK = 25  # and for each state of a variable of a total
_CHAIN_WORK = 1000  # for each state of a typical variable
_TURN_WORK = 50_000


class SiteAnnealer:
    """It cools a field `for_conditionals` from `hot` to `cold`. A replica may end with tables violated."""

    width = 1

    def __init__(self, field: Field, hot: float, cold: float) -> None:
        self._hot = hot
        self._cold = cold
        field, self._violations = _softened(field)
        self._field = field
        redrawn = (field.allowed() > 1) & ~slow_variables(field)
        redrawn[field.declared :] = False
        self._variables = np.flatnonzero(redrawn)
        self._exchanged = redrawn & ~feeds(field)
        self._movable = ejection.movable(field)
        self._attempts = math.ceil(len(self._movable) / _VARIABLES_PER_CHAIN)  # in a sweep

        counts = np.where(field.allowed() > 1, field.cardinalities, 0)
        self.sweep_work = float(
            _VARIABLE_WORK * len(self._variables)
            + _STATE_WORK * counts.sum()
            + _SCOPE_WORK * len(field.cliques.variables)
            + _COST_WORK * counts[field.cliques.variables].sum()
            + _TOTAL_WORK * sum(counts[family.variables].sum() for family in field.structured)
            + _CHAIN_WORK * self._attempts * field.cardinalities.mean()
        )
        self.call_work = _TURNS * (_TURN_WORK + len(self._violations)) + self.sweep_work

    def started(self, rng: np.random.Generator) -> np.ndarray:
        try:
            return allowed_states(self._field, rng.random(len(self._field.unary)), _START_EFFORT)[None]
        except NoSolutionFound:
            return np.empty((0, len(self._field.cardinalities)), np.int32)

    def swept(self, replicas: np.ndarray, progress: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if not len(replicas):
            return replicas
        field = self._field
        conditionals = Conditionals(field, replicas[0].astype(np.int32))
        now = conditionals.now
        walks = ejection.walks_among(field, self._movable, np.zeros(len(field.unary), bool))
        scratch = np.empty(field.cardinalities.max())
        for turn in np.array_split(progress, min(_TURNS, len(progress))):
            temperatures = np.where(turn < 1, _between(self._hot, self._cold, turn), _QUENCH * self._cold)
            betas = 1 / temperatures
            penalty = self._hot * _between(*_PENALTIES, turn[-1])
            terms = self._penalised(conditionals.terms, penalty)
            _redraw(terms, conditionals.derived, now, self._variables, betas, scratch, stream(rng))
            if terms.sums is not None:
                _exchange(terms, now, self._exchanged, betas, stream(rng))
            if self._attempts:
                ejection.attempt(terms, now, walks, len(betas) * self._attempts, betas[0], False, stream(rng))
        return conditionals.states[None]

    def _penalised(self, terms: Terms, penalty: float) -> Terms:
        if not len(self._violations):
            return terms
        costs = terms.cliques.costs + penalty * self._violations
        costs.setflags(write=False)  # as a field's is, so that kernels compile once
        return terms._replace(cliques=terms.cliques._replace(costs=costs))


def _between(first: float, last: float, progress: Any) -> Any:
    """Geometric interpolation."""
    return first * (last / first) ** progress


def _softened(field: Field) -> tuple[Field, np.ndarray]:
    """The field in which what a table forbids costs as much as the worst that it allows.

    It also returns the *violations*, shaped like `cliques.costs`: adding them raises the weighted cost of
    each such entry by 1. They are empty if there is no such entry. Derived variables keep their definitions,
    by which they follow their inputs.
    """
    cliques = field.cliques
    softened = np.zeros(len(cliques.tables), bool)
    softened[cliques.kinds[field.ranges().hard & (field.defines() < 0)]] = True
    if not softened.any():
        return field, np.empty(0)
    sizes = np.diff(cliques.tables, append=len(cliques.costs))
    forbidden = (cliques.costs == np.inf) & softened.repeat(sizes)
    worst = np.maximum.reduceat(np.where(forbidden, -np.inf, cliques.costs), cliques.tables)
    weights = np.ones(len(sizes))
    weights[cliques.kinds] = cliques.weights  # of any one clique with each table
    soft = cliques._replace(costs=np.where(forbidden, worst.repeat(sizes), cliques.costs))
    violations = np.where(forbidden, 1 / weights.repeat(sizes), 0.0)
    return attrs.evolve(field, cliques=soft, memory=Memory.empty()), violations


@loop
def _redraw(
    terms: Terms,
    derived: Derived | None,
    now: Configuration,
    variables: np.ndarray,
    betas: np.ndarray,
    scratch: np.ndarray,
    position: int,
) -> None:
    """A Gibbs sweep at each inverse temperature."""
    for beta in betas:
        for variable in variables:
            costs = scratch[: terms.cliques.cardinalities[variable]]
            conditional(terms, derived, now, variable, costs)
            position += 1
            total = to_weights(costs, len(costs), beta)
            state = pick(costs, len(costs), uniform(position) * total)
            if state != now.states[variable]:
                change(terms, derived, now, variable, state)


@loop
def _exchange(
    terms: Terms, now: Configuration, exchanged: np.ndarray, betas: np.ndarray, position: int
) -> None:
    """Each variable of each total offers its state to a random other, and Metropolis decides."""
    sums: FlatSums = terms.sums  # type: ignore[assignment]
    for beta in betas:
        for place in sums.places:
            total = sums.totals[place["first_total"]]
            position += 2  # one random number for the partner, and one for the decision
            partner = total["start"] + int(uniform(position) * (total["stop"] - total["start"]))
            a = np.int64(place["variable"])
            b = np.int64(sums.places[partner]["variable"])
            state_a = np.int64(now.states[a])
            state_b = np.int64(now.states[b])
            if state_a == state_b or not (exchanged[a] and exchanged[b]):
                continue
            if state_b >= terms.cliques.cardinalities[a] or state_a >= terms.cliques.cardinalities[b]:
                continue
            rise_a, violations_a = effect(terms, now, a, state_b)
            assign(terms, now, a, state_b)
            rise_b, violations_b = effect(terms, now, b, state_a)
            allowed = violations_a + violations_b <= 0
            if allowed and beta * (rise_a + rise_b) < -np.log(uniform(position + 1)):
                assign(terms, now, b, state_a)
            else:
                assign(terms, now, a, state_a)
