"""Exact answers for a model that is too wide to eliminate, where its hard constraints do the work.

If nothing else costs anything, every allowed configuration is a most probable one. If the allowed
configurations are few, a complete search lists them, and each query is a sum over that list.
"""

from typing import ClassVar

import attrs
import numpy as np

from msrf_graph.backends.shared.backend import Backend, Solution
from msrf_graph.backends.shared.feasibility import (
    MOST_EFFORT,
    allowed_configurations,
    allowed_states,
    has_constraints,
    plain_sums,
)
from msrf_graph.backends.shared.scale import unary_ranges
from msrf_graph.errors import ImpossibleEvidence, NoSolutionFound, TooLarge
from msrf_graph.model.family import Family
from msrf_graph.model.field import Field

# A list is given up at about the time that an approximation would take.
_MOST_LISTED = 20_000
_LISTING_EFFORT = 30_000_000
_CHUNK = 1 << 20  # states in one call of a family's cost


def only_constrains(field: Field) -> bool:
    """Whether there are hard constraints, and all configurations that they allow have one energy."""
    if not has_constraints(field):
        return False
    low, high, _ = field.ranges()
    if (low != high).any() or unary_ranges(field).any():
        return False
    return all(map(_is_flat, field.structured))


def _is_flat(family: Family) -> bool:
    """Whether each of its totals costs the same at every value that is allowed."""
    sums = plain_sums(family)
    if sums is None:
        return False
    least = sums.costs.min(axis=2, keepdims=True)
    return bool(((sums.costs == least) | (sums.costs == np.inf)).all())


@attrs.frozen
class ConstraintSearch(Backend):
    """Exact, or else it raises `TooLarge` or `NoSolutionFound`. `effort` is in steps of the search."""

    name: ClassVar[str] = "constraint-search"
    takes_families: ClassVar[bool] = True

    effort: float = MOST_EFFORT

    def settles(self, field: Field, query: str) -> bool:
        """Whether it would answer, which only a trial can tell."""
        try:
            if query == "most_probable" and only_constrains(field):
                allowed_states(field, field.unary, self.effort)
            else:
                self.listed(field)
        except (TooLarge, NoSolutionFound):
            return False
        return True

    def most_probable(self, field: Field, rng: np.random.Generator) -> Solution:
        if only_constrains(field):
            return Solution(allowed_states(field, field.unary, self.effort), exact=True)
        configurations, energies = self.listed(field)
        return Solution(configurations[energies.argmin()].copy(), exact=True)

    def marginals(self, field: Field, rng: np.random.Generator) -> Solution:
        configurations, energies = self.listed(field)
        probabilities, log_z = _distribution(energies)
        states = (field.offsets[:-1] + configurations).ravel()
        marginals = np.bincount(states, probabilities.repeat(len(field.cardinalities)), len(field.unary))
        return Solution(marginals, exact=True, log_z=log_z)

    def sample(self, field: Field, n: int, rng: np.random.Generator) -> Solution:
        configurations, energies = self.listed(field)
        probabilities, _ = _distribution(energies)
        return Solution(rng.choice(configurations, n, p=probabilities), exact=True)

    def log_partition(self, field: Field, rng: np.random.Generator) -> Solution:
        _, energies = self.listed(field)
        _, log_z = _distribution(energies)
        return Solution(exact=True, log_z=log_z)

    def listed(self, field: Field) -> tuple[np.ndarray, np.ndarray]:
        """Configurations (n, V), among them all that are allowed, and their energies."""
        configurations = allowed_configurations(field, _MOST_LISTED, min(self.effort, _LISTING_EFFORT))
        if configurations is None:
            raise TooLarge("the allowed configurations are too many to list")
        energies = _energies(field, configurations)
        if energies.min() == np.inf:
            raise ImpossibleEvidence
        return configurations, energies


def _energies(field: Field, configurations: np.ndarray) -> np.ndarray:
    tables = attrs.evolve(field, structured=())
    energies = np.array([tables.energy(states) for states in configurations])
    for family in field.structured:
        step = max(1, _CHUNK // family.variables.size)
        for start in range(0, len(configurations), step):
            states = configurations[start : start + step, family.variables].astype(np.int64)
            energies[start : start + step] += family.cost(states).sum(axis=-1)
    return energies


def _distribution(energies: np.ndarray) -> tuple[np.ndarray, float]:
    """The probabilities, and ln Z."""
    weights = np.exp(energies.min() - energies)
    return weights / weights.sum(), float(np.log(weights.sum()) - energies.min())
