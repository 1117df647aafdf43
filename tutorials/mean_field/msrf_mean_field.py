"""Mean field: the product of independent distributions q that is nearest to the model.

Each variable in turn takes q(x) proportional to exp(-E[energy | x]). That never lowers the bound
entropy(q) - E[energy] <= ln Z.
"""

from typing import ClassVar

import attrs
import numpy as np
from scipy.special import entr, softmax

import msrf_graph as mg


@attrs.frozen
class MeanField(mg.Iterative):
    """Marginals, and a lower bound on ln Z, for models that forbid no combination of states."""

    name: ClassVar[str] = "mean-field"

    iterations: int = 200
    tolerance: float = 1e-8

    @classmethod
    def answers(cls, query: str) -> bool:
        return query in ("marginals", "log_partition")

    def start(self, field: mg.Field, query: str, rng: np.random.Generator) -> mg.Run:
        return _Ascent(self, field)

    def log_partition(self, field: mg.Field, rng: np.random.Generator) -> mg.Solution:
        return self.marginals(field, rng)


class _Ascent(mg.Run):
    def __init__(self, settings: MeanField, field: mg.Field) -> None:
        self.settings, self.field = settings, field.tabulated()
        self.unary = np.split(field.unary, field.offsets[1:-1])  # the evidence is already in these
        self.q = [softmax(-costs) for costs in self.unary]
        self.terms = [
            (scope, self.field.table(clique).reshape(field.cardinalities[scope]))
            for clique, scope in enumerate(map(field.scope, range(len(field.cliques.kinds))))
        ]
        if any(np.isinf(table).any() for _, table in self.terms):
            raise mg.Unsupported("mean field cannot take hard constraints; try 'loopy-bp'")
        self.terms_of: list[list[tuple[np.ndarray, np.ndarray]]] = [[] for _ in self.q]
        for scope, table in self.terms:
            for axis, variable in enumerate(scope):
                self.terms_of[variable].append((np.delete(scope, axis), np.moveaxis(table, axis, 0)))
        self.trace: list[float] = []

    def _mean(self, variables: np.ndarray, table: np.ndarray) -> np.ndarray:
        """The table, averaged over these variables, which are its last axes."""
        for variable in variables[::-1]:
            table = table @ self.q[variable]
        return table

    def step(self) -> None:
        change = 0.0
        for variable, costs in enumerate(self.unary):
            new = softmax(-costs - sum(self._mean(*term) for term in self.terms_of[variable]))
            change, self.q[variable] = max(change, np.abs(new - self.q[variable]).max()), new
        q = np.concatenate(self.q)
        energy = self.field.unary[q > 0] @ q[q > 0] + sum(self._mean(*term) for term in self.terms)
        self.trace.append(float(entr(q).sum() - energy - self.field.constant))
        self.converged = change < self.settings.tolerance
        self.done = self.converged or len(self.trace) == self.settings.iterations

    def solution(self) -> mg.Solution:
        values = np.concatenate(self.q)
        return mg.Solution(values, converged=self.converged, log_z=self.trace[-1], trace=tuple(self.trace))
