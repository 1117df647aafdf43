"""Mean field: the product of independent distributions q that is nearest to the model.

For any q, entropy(q) - (mean of the energy under q) <= ln Z. Each variable i in turn takes

    q_i(k) proportional to exp(-(mean of the energy under the others' q, with x_i = k))

which makes that bound as high as q_i alone can. Lesson 11 derives both facts.
"""

from typing import ClassVar, NamedTuple

import attrs
import numpy as np
from scipy.special import entr, softmax

import msrf_graph as mg


class Term(NamedTuple):
    """A table of costs. Its last axes are for the variables of the scope."""

    scope: np.ndarray
    costs: np.ndarray

    def mean(self, q: list[np.ndarray]) -> np.ndarray:
        """The costs, averaged over the scope."""
        costs = self.costs
        for variable in reversed(self.scope):
            costs = costs @ q[variable]
        return costs

    def seen_from(self, axis: int) -> "Term":
        """With this variable's axis first and out of the scope, so that `mean` has a cost for each state."""
        return Term(np.delete(self.scope, axis), np.moveaxis(self.costs, axis, 0))


def terms_of(field: mg.Field) -> list[Term]:
    """A term for each use of a factor."""
    terms = []
    for family in field.families():
        configurations = np.indices(family.shape).reshape(len(family.shape), -1).T
        table = family.factor.cost(configurations).reshape(family.shape)
        if np.isinf(table).any():
            raise mg.Unsupported("mean field cannot take hard constraints")
        terms += [Term(scope, weight * table) for scope, weight in zip(family.variables, family.weights)]
    return terms


@attrs.frozen
class MeanField(mg.Iterative):
    """Marginals, and a lower bound on ln Z, for models that forbid no combination of states.

    It stops when no probability changes by `tolerance` in a sweep, or after `iterations` sweeps.
    """

    name: ClassVar[str] = "mean-field"

    iterations: int = attrs.field(default=200, validator=attrs.validators.ge(1))
    tolerance: float = 1e-8

    @classmethod
    def answers(cls, query: str) -> bool:
        return query in ("marginals", "log_partition")

    def start(self, field: mg.Field, query: str, rng: np.random.Generator) -> mg.Run:
        if not len(field.unary):
            raise mg.Unsupported("mean field needs at least one variable")
        return Ascent(self, field.tabulated())

    def log_partition(self, field: mg.Field, rng: np.random.Generator) -> mg.Solution:
        return self.marginals(field, rng)  # whose solution has the bound too


class Ascent(mg.Run):
    """One run of mean field. Its trace is the bound."""

    def __init__(self, settings: MeanField, field: mg.Field) -> None:
        self.settings = settings
        self.field = field
        self.unary = np.split(field.unary, field.offsets[1:-1])  # the evidence is already in these
        self.terms = terms_of(field)
        self.terms_at: list[list[Term]] = [[] for _ in self.unary]
        for term in self.terms:
            for axis, variable in enumerate(term.scope):
                self.terms_at[variable].append(term.seen_from(axis))
        self.q = [softmax(-costs) for costs in self.unary]
        self.trace: list[float] = []
        self.converged = False

    def step(self) -> None:
        before = np.concatenate(self.q)
        for i, costs in enumerate(self.unary):
            mean_energy = costs + sum(term.mean(self.q) for term in self.terms_at[i])
            self.q[i] = softmax(-mean_energy)
        self.trace.append(self.bound())
        change = np.abs(np.concatenate(self.q) - before).max()
        self.converged = bool(change < self.settings.tolerance)
        self.done = self.converged or len(self.trace) >= self.settings.iterations

    def bound(self) -> float:
        q = np.concatenate(self.q)
        possible = q > 0  # a state that the evidence rules out costs inf, and 0 * inf is NaN
        mean_unary = q[possible] @ self.field.unary[possible]
        mean_energy = self.field.constant + mean_unary + sum(term.mean(self.q) for term in self.terms)
        return float(entr(q).sum() - mean_energy)

    def solution(self) -> mg.Solution:
        return mg.Solution(
            np.concatenate(self.q),
            converged=self.converged,
            log_z=self.trace[-1],
            lower_bound=self.trace[-1],
            trace=tuple(self.trace),
            advice="raise iterations",
        )
