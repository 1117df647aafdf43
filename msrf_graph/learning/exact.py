"""The likelihood and its exact gradient, from the junction tree.

    -ln p(example) = ln Z(the model) - ln Z(the model, held to what the example shows)

The gradient of ln Z in a cost is minus that cost's expected use. For a *whole* example, which hides nothing,
the second term is just its energy. The examples of one model are rows of unary costs, solved together.
"""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.junction_tree.rows import solve_rows
from msrf_graph.backends.junction_tree.tree import estimate
from msrf_graph.errors import ImpossibleEvidence, TooLarge
from msrf_graph.kernels import in_parallel
from msrf_graph.learning.featured import Featured
from msrf_graph.learning.parametric import Parametric, counts_of
from msrf_graph.learning.problem import Example, Problem, forbidden, naming_if_forbidden
from msrf_graph.learning.tabulated import Tabulated
from msrf_graph.learning.tying import NOT_LEARNED
from msrf_graph.model.evidence import condition, observe
from msrf_graph.model.field import Field

# What one gradient may take. A variable takes as long as 500 table entries do.
_MOST_WORK = 1e8
_MOST_VARIABLES = 2e5
_COSTS_AT_ONCE = 1 << 22  # rows times states


class _Term(NamedTuple):
    """One ln Z, for all the examples that have it."""

    example: Example  # the first
    row: int  # its place among its model's examples
    weight: float


def affordable(problem: Problem, allowance: float) -> bool:
    """Whether one exact gradient takes no more than `allowance` times the usual limits."""
    passes = [sum(map(len, _terms(own))) for own in problem.examples_by_model()]
    variables = sum(count * len(model.bare.cardinalities) for model, count in zip(problem.models, passes))
    if variables > allowance * _MOST_VARIABLES:
        return False
    work = 0.0
    for model, count in zip(problem.models, passes):
        try:
            work += count * estimate(model.at(problem.tying.start).tabulated()).work
        except TooLarge:
            return False
        if work > allowance * _MOST_WORK:
            return False
    return True


class ExactLikelihood:
    """A `LikelihoodFunction`, summed over the models."""

    def __init__(self, problem: Problem) -> None:
        examples = problem.examples_by_model()
        has_features = any(example.features for example in problem.examples)
        self._models = [
            _Cases(model, own, has_features, problem.name) for model, own in zip(problem.models, examples)
        ]
        self._featured = Featured(problem, examples)
        self.designs = self._featured.designs
        self.values_seen = sum(example.weight * example.values_seen for example in problem.examples)
        self.to_nudge = _to_nudge(problem)

    def negative_log(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        from_features = self._featured.costs(parameters)

        def slopes_of(model: int) -> _Slopes:
            return self._models[model].slopes(parameters, from_features[model])

        found = in_parallel(slopes_of, range(len(self._models)))
        gradient = np.zeros(len(parameters))
        for cases, own in zip(self._models, found):
            cases.add_gradient(own, gradient)
        self._featured.add_gradient([own.rows for own in found], gradient)
        return sum(own.value for own in found), gradient


def _to_nudge(problem: Problem) -> np.ndarray:
    """If anything is hidden: all the parameters, but for those of tables that must stay symmetric."""
    if all(example.states is not None for example in problem.examples):
        return np.zeros(0, int)
    uses = [use for model in problem.models for use in model.uses]
    every = np.concatenate([[NOT_LEARNED], *(use.indices for use in uses)])
    left_alone = np.concatenate([[NOT_LEARNED], *(use.indices for use in uses if use.either_way)])
    return np.setdiff1d(every, left_alone)


class _Slopes(NamedTuple):
    """-ln(likelihood) of one model's examples, and its gradients."""

    value: float
    unary: np.ndarray  # in the unary costs, without the share of the whole examples' energies
    entries: np.ndarray  # in the tables' entries, likewise
    rows: np.ndarray  # in the costs that features give, a row an example


class _Cases:
    """One model, and its examples."""

    def __init__(
        self, model: Parametric, examples: list[Example], has_features: bool, name: Callable[[int], str]
    ) -> None:
        self._model = Tabulated(model)
        self._name = name
        self._free, self._held = _terms(examples)
        self._whole = [row for row, example in enumerate(examples) if example.states is not None]
        whole = [examples[row] for row in self._whole]
        self._weights = np.array([example.weight for example in whole])
        states = np.array([example.states for example in whole], np.int32)
        states = states.reshape(len(whole), model.bare.shown)
        if has_features:
            self._seen = model.bare.offsets[:-1] + states  # where those states are among the unary costs
        # A whole example's energy is linear in the parameters, so its start and its counts say it all.
        declared = model.at(model.tying.start)
        self._first_energy = sum(example.weight * self._energy(declared, example) for example in whole)
        counts = counts_of(model.uses, states, self._weights, model.tying.size) if whole else np.zeros(0)
        self._indices = np.flatnonzero(counts)
        self._counts = counts[self._indices]
        self._start = model.tying.start[self._indices]

    def slopes(self, parameters: np.ndarray, from_features: np.ndarray | None) -> _Slopes:
        field = self._model.at(parameters)
        value = self._first_energy + self._counts @ (parameters[self._indices] - self._start)
        unary = np.zeros(len(field.unary))
        entries = np.zeros(len(field.cliques.costs))
        rows = np.zeros((0, 0) if from_features is None else from_features.shape)
        if from_features is not None:
            seen = np.array(self._whole, int)[:, None], self._seen
            value += self._weights @ from_features[seen].sum(axis=1)
            rows[seen] = self._weights[:, None]

        size = _COSTS_AT_ONCE // len(unary) + 1
        for terms, sign in ((self._free, 1), (self._held, -1)):
            for first in range(0, len(terms), size):
                own = terms[first : first + size]
                weights = np.array([term.weight for term in own])
                solved = solve_rows(field, _unaries(field, own, from_features), "counts", weights)
                if solved.log_z.min() == -np.inf:
                    raise forbidden(self._name(own[solved.log_z.argmin()].example.number))
                value += sign * weights @ solved.log_z
                unary -= sign * weights @ solved.values
                entries -= sign * solved.entries
                if from_features is not None:
                    marginals = solved.values[:, : from_features.shape[1]]
                    rows[[term.row for term in own]] -= sign * weights[:, None] * marginals
        return _Slopes(float(value), unary, entries, rows)

    def add_gradient(self, slopes: _Slopes, gradient: np.ndarray) -> None:
        gradient[self._indices] += self._counts
        self._model.add_counts(slopes.unary, slopes.entries, gradient)

    def _energy(self, declared: Field, example: Example) -> float:
        assert example.states is not None
        with naming_if_forbidden(self._name(example.number)):
            energy = condition(declared, None, example.costs).energy(declared.completed(example.states))
            if energy == np.inf:
                raise ImpossibleEvidence
        return energy


def _unaries(field: Field, terms: list[_Term], from_features: np.ndarray | None) -> np.ndarray:
    unaries = np.tile(field.unary, (len(terms), 1))
    for unary, (example, _, _) in zip(unaries, terms):
        if example.evidence or example.costs:
            observe(field, unary, example.evidence, example.costs)
    if from_features is not None:
        unaries[:, : from_features.shape[1]] += from_features[[term.row for term in terms]]
    return unaries


def _terms(examples: list[Example]) -> tuple[list[_Term], list[_Term]]:
    """The ln Z of the model itself, and the ln Z of the model held to each example that hides something.

    Examples share a term where they can. One that brings costs or features has terms of its own.
    """
    free: dict[Hashable, _Term] = {}
    held: dict[Hashable, _Term] = {}

    def add(terms: dict[Hashable, _Term], key: Hashable, example: Example, row: int) -> None:
        term = terms.get(key, _Term(example, row, 0.0))
        terms[key] = term._replace(weight=term.weight + example.weight)

    for row, example in enumerate(examples):
        costs = row if example.costs or example.features else None
        add(free, costs, example._replace(evidence={}), row)
        if example.states is None:
            key: Hashable = row
            if all(isinstance(value, Hashable) for value in example.evidence.values()):
                key = costs, frozenset(example.evidence.items())
            add(held, key, example, row)
    return list(free.values()), list(held.values())
