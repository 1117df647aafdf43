"""`most_probable(over=)`: the most probable states of some nodes, with all others summed out."""

import math
from collections.abc import Hashable, Iterable
from functools import partial

import attrs
import numpy as np

from msrf_graph.backends.marginal_map import BACKENDS, marginal_map
from msrf_graph.backends.shared.backend import Backend, Solution, resolve
from msrf_graph.display.text import Rows as TextRows
from msrf_graph.errors import Unsupported
from msrf_graph.model.compiler import Model, compile
from msrf_graph.model.field import Field
from msrf_graph.queries.answers import Answer, Assignment
from msrf_graph.queries.pruning import list_of_nodes, variables_of
from msrf_graph.queries.signatures import Rng, Rows
from msrf_graph.queries.solving import Batch, Solver, ask


class MarginalAssignment(Assignment):
    """The states of the nodes that were asked for. Its `energy` is -ln of the sum over all other nodes."""

    def __init__(self, names: list[Hashable], field: Field, solution: Solution) -> None:
        assert solution.log_z is not None
        self.energy = 0.0 - solution.log_z  # never -0.0
        self.energy_error = solution.log_z_error or 0.0
        """0, unless even the sum for these states was out of exact reach. Then it is an estimate, in nats."""
        self.lower_bound = self.energy
        if not solution.exact and not solution.impossible:
            bound = -math.inf if solution.lower_bound is None else solution.lower_bound
            self.lower_bound = min(bound, self.energy)
            solution = attrs.evolve(solution, error=self.energy - self.lower_bound + self.energy_error)
        # Not `Assignment.__init__`, whose energy is that of a state for every node.
        Answer.__init__(self, field, solution, "most_probable")
        self.converged |= self.exact
        self._nodes = {name: field.nodes[name] for name in names}

    @property
    def status(self) -> str:
        return super().status + (", estimated energy" if self.energy_error else "")

    def _table(self) -> tuple[str, TextRows]:
        doubt = f" +- {self.energy_error:.2g}" if self.energy_error else ""
        return f"Marginal MAP ({self.verdict}), energy = {self.energy:.6g}{doubt}", self._rows("state")


def most_probable_over(
    over: Iterable[Hashable], model: Model, backend: str | Backend, evidence: Rows, costs: Rows, rng: Rng
) -> Assignment | list[Assignment]:
    field = compile(model)
    names = list_of_nodes(field, over)
    solver = _MarginalMapSolver(backend, rng, variables_of(field, names))
    return ask(solver, partial(MarginalAssignment, names), field, evidence, costs)


class _MarginalMapSolver(Solver):
    """It asks for the marginal MAP of some `variables`, row by row."""

    def __init__(self, backend: str | Backend, rng: Rng, variables: np.ndarray) -> None:
        name, resolved = resolve(backend)
        if name not in BACKENDS:
            raise Unsupported(
                f"backend {name!r} does not answer most_probable with over=; these do: {', '.join(BACKENDS)}"
            )
        super().__init__(resolved, "most_probable", rng)
        self._variables = variables

    def solve(self, field: Field) -> Solution:
        field.check_unchanged()
        return self.checked(marginal_map(self.backend, field, self._variables, self.rng))

    def _together(self, field: Field, rows: Batch) -> None:
        return None
