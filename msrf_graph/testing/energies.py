"""The energy of a small field whose latent variables are summed out, with the help of no backend."""

import math

import numpy as np
from scipy.special import logsumexp

import msrf_graph as mg
from msrf_graph.testing.assertions import require
from msrf_graph.testing.truth import every_configuration

_Term = tuple[list[int], np.ndarray]  # unknown variables, ascending, and costs (rows, *their states)


def energies_of(field: mg.Field, given: np.ndarray) -> np.ndarray:
    """-ln of the weight of each row of `given`, which holds the states of the field's first variables."""
    states = np.zeros((len(given), len(field.cardinalities)), np.int64)
    states[:, : given.shape[1]] = given
    field.derive(states)
    require(
        states.min() >= 0 and (states < field.cardinalities).all(),
        "the function of a derived variable gives a state that the variable does not have",
    )
    unknown = np.zeros(len(field.cardinalities), bool)  # the latent variables, and those derived from any
    unknown[given.shape[1] : field.declared] = True
    for derivation in field.derivations:
        unknown[derivation.outputs] = unknown[derivation.inputs].any(axis=1)

    own_costs = field.unary[field.offsets[:-1] + states][:, ~unknown]
    energies = field.constant + own_costs.sum(axis=1)
    terms: list[_Term] = [([], energies)]
    for family in field.families():
        known = ~unknown[family.variables].any(axis=1)
        if known.any():
            energies += family[known].cost(states[:, family.variables[known]]).sum(axis=1)
        terms += [_term(field, family[row : row + 1], states, unknown) for row in np.flatnonzero(~known)]
    for variable in np.flatnonzero(unknown).tolist():
        terms.append(([variable], np.zeros((len(given), field.cardinalities[variable]))))
    return _summed_out(field, terms)


def _term(field: mg.Field, clique: mg.Family, states: np.ndarray, unknown: np.ndarray) -> _Term:
    """The costs of one clique as a table on its unknown variables, for each row of `states` (rows, V)."""
    scope = clique.variables[0]
    axes = [axis for axis in np.argsort(scope) if unknown[scope[axis]]]
    shape = tuple(field.cardinalities[scope[axes]].tolist())
    filled = np.repeat(states[:, None, scope], math.prod(shape), axis=1)
    filled[:, :, axes] = every_configuration(shape)
    return scope[axes].tolist(), clique.cost(filled[:, :, None]).reshape(-1, *shape)


def _summed_out(field: mg.Field, terms: list[_Term]) -> np.ndarray:
    """Variable elimination, of the variable with the fewest neighbours first."""

    def neighbourhood(variable: int) -> list[int]:
        return sorted({other for scope, _ in terms if variable in scope for other in scope})

    left = {variable for scope, _ in terms for variable in scope}
    while left:
        variable = min(left, key=lambda each: len(neighbourhood(each)))
        joint = neighbourhood(variable)
        total = np.zeros(())  # it grows to (rows, *the states of `joint`)
        for scope, costs in terms:
            if variable in scope:
                sides = [field.cardinalities[each] if each in scope else 1 for each in joint]
                total = total + costs.reshape(-1, *sides)
        summed = -logsumexp(-total, axis=1 + joint.index(variable))
        terms = [term for term in terms if variable not in term[0]]
        terms.append(([other for other in joint if other != variable], summed))
        left.remove(variable)
    return np.sum([costs for _, costs in terms], axis=0)
