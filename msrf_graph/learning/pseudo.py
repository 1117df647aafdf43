"""Pseudo-likelihood (Besag, 1975): the product, over the variables, of p(x_v | all the others).

Each of those needs only the cliques of v, and no ln Z, so a gradient takes one pass over the cliques on any
graph. With enough examples from a model of the declared form, its maximum is at the true parameters.

A variable counts if it and all its neighbours are observed.
"""

import numpy as np

from msrf_graph.errors import Unsupported
from msrf_graph.kernels import exp, in_parallel, inline, loop
from msrf_graph.learning.featured import Featured
from msrf_graph.learning.problem import Example, Problem, forbidden
from msrf_graph.learning.tabulated import Tabulated
from msrf_graph.model.cliques import Cliques, entry_of
from msrf_graph.model.evidence import Likelihood, observe
from msrf_graph.model.field import Field
from msrf_graph.model.nodes import UNOBSERVED

_CLIQUES_A_PART = 1 << 15  # summed over its examples


class PseudoLikelihood:
    """A `LikelihoodFunction`."""

    to_nudge = np.zeros(0, int)  # nothing hidden takes part

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._examples = problem.examples_by_model()
        self._models = [Tabulated(model) for model in problem.models]
        self._cases = [_Cases(model.field, own) for model, own in zip(self._models, self._examples)]
        self._featured = Featured(problem, self._examples)
        self.designs = self._featured.designs
        self.values_seen = float(sum(cases.weights.sum() for cases in self._cases))
        if not self.values_seen:
            raise Unsupported("pseudo-likelihood needs variables that are observed with all their neighbours")

    def negative_log(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        fields = [model.at(parameters) for model in self._models]
        from_features = self._featured.costs(parameters)
        # The kernel is given each example's unary costs, and overwrites them with its gradient in them.
        slopes = list(map(_Cases.unaries, self._cases, fields, from_features))
        parts = [(number, rows) for number, cases in enumerate(self._cases) for rows in cases.parts]

        def solve(part: tuple[int, slice]) -> tuple[np.ndarray, np.ndarray]:
            number, rows = part
            cliques = fields[number].cliques
            cases = self._cases[number]
            values = np.zeros(len(cases.states[rows]))
            entries = np.zeros(len(cliques.costs))
            _conditionals(
                cliques, cases.states[rows], cases.weights[rows], slopes[number][rows], values, entries
            )
            return values, entries

        value = 0.0
        entries = [np.zeros(len(field.cliques.costs)) for field in fields]
        for (number, rows), (values, own) in zip(parts, in_parallel(solve, parts)):
            if not np.isfinite(values).all():
                example = self._examples[number][rows][np.isfinite(values).argmin()]
                raise forbidden(self._problem.name(example.number))
            value += values.sum()
            entries[number] += own
        gradient = np.zeros(len(parameters))
        for model, own, uses in zip(self._models, slopes, entries):
            model.add_counts(own.sum(axis=0), uses, gradient)
        self._featured.add_gradient(slopes, gradient)
        return value, gradient


class _Cases:
    """The R examples of one model."""

    def __init__(self, field: Field, examples: list[Example]) -> None:
        if len(field.cardinalities) > field.shown:
            raise Unsupported("pseudo-likelihood needs factors that are tables; use method='chains'")
        states = [_states(field, example) for example in examples]
        self.states = np.array(states, np.int32).reshape(-1, field.shown)
        """(R, V), with 0 for a hidden variable."""
        self.weights = np.array(
            [example.weight * _counted(field, own) for example, own in zip(examples, self.states)]
        )
        """(R, V): 0 for a variable that does not count."""
        self.states[self.states < 0] = 0
        self._costs = {row: example.costs for row, example in enumerate(examples) if example.costs}
        size = _CLIQUES_A_PART // (len(field.cliques.kinds) + field.shown) + 1
        self.parts = [slice(first, first + size) for first in range(0, len(examples), size)]

    def unaries(self, field: Field, from_features: np.ndarray | None) -> np.ndarray:
        """(R, states): each example's unary costs, with its own `costs` and those of its features."""
        unaries = np.zeros((len(self.states), len(field.unary))) if from_features is None else from_features
        unaries += field.unary
        for row, costs in self._costs.items():
            observe(field, unaries[row], None, costs)
        return unaries


def _states(field: Field, example: Example) -> np.ndarray:
    if example.states is not None:
        return example.states
    states = np.full(field.shown, UNOBSERVED)
    for name, value in example.evidence.items():
        node = field.nodes[name]
        if not isinstance(value, Likelihood):
            observed = node.observed_array(value) if node.shape else node.observed(value)
            node.per_variable(states)[...] = observed
    return states


def _counted(field: Field, states: np.ndarray) -> np.ndarray:
    """(V,): whether the variable and its neighbours are observed."""
    counted = states >= 0
    cliques = field.cliques
    if len(cliques.kinds) and not counted.all():
        is_whole = np.logical_and.reduceat(counted[cliques.variables], cliques.starts[:-1])
        counted[cliques.variables[~is_whole.repeat(np.diff(cliques.starts))]] = False
    return counted


@loop
def _conditionals(
    cliques: Cliques,
    states: np.ndarray,
    weights: np.ndarray,
    unaries: np.ndarray,
    values: np.ndarray,
    entries: np.ndarray,
) -> None:
    """Each row's -ln(pseudo-likelihood), with its gradient in the tables, and in place of its `unaries`."""
    for row in range(len(states)):
        _along_axes(cliques, states[row], unaries[row], entries, False)
        for variable in range(states.shape[1]):
            own = unaries[row, cliques.offsets[variable] : cliques.offsets[variable + 1]]
            values[row] += _slopes(own, states[row, variable], weights[row, variable])
        _along_axes(cliques, states[row], unaries[row], entries, True)


@inline
def _along_axes(
    cliques: Cliques, states: np.ndarray, flat: np.ndarray, entries: np.ndarray, back: bool
) -> None:
    """Add to each state in `flat` the entries at which only its variable differs from `states`; or `back`."""
    for clique in range(len(cliques.kinds)):
        weight = cliques.weights[clique]
        entry = entry_of(cliques, clique, states)
        stride = 1
        for at in range(cliques.starts[clique + 1] - 1, cliques.starts[clique] - 1, -1):
            variable = np.uint32(cliques.variables[np.uint64(at)])
            first = entry - stride * states[variable]
            for x in range(cliques.cardinalities[variable]):
                place = np.uint64(cliques.offsets[variable] + x)
                if back:
                    entries[np.uint64(first + stride * x)] += weight * flat[place]
                else:
                    flat[place] += weight * cliques.costs[np.uint64(first + stride * x)]
            stride *= cliques.cardinalities[variable]


@inline
def _slopes(costs: np.ndarray, state: int, weight: float) -> float:
    """Returns weight * -ln p(state), and replaces the costs by its gradient in them."""
    if weight == 0:
        for x in range(len(costs)):
            costs[x] = 0
        return 0.0
    least = np.inf
    for x in range(len(costs)):
        least = min(least, costs[x])
    above = costs[state] - least
    total = 0.0
    for x in range(len(costs)):
        costs[x] = exp(least - costs[x])
        total += costs[x]
    for x in range(len(costs)):
        costs[x] *= -weight / total
    costs[state] += weight
    return weight * (above + np.log(total))
