"""Proofs of MAP, by the branch-and-bound solver toulbar2."""

import re
from functools import partial
from typing import Any, ClassVar

import attrs
import numpy as np

from msrf_graph.backends.junction_tree import MAX_MEMORY
from msrf_graph.backends.shared.arrays import table_sizes
from msrf_graph.backends.shared.backend import Solution, setting
from msrf_graph.backends.solvers.job import External, Reader
from msrf_graph.backends.solvers.terms import terms_of, total_arity
from msrf_graph.errors import ImpossibleEvidence, ModelError, NoSolutionFound
from msrf_graph.model.evidence import ByNode, states_of
from msrf_graph.model.field import Field

# A model within both is loaded in a few seconds.
_MOST_ARITY = 200_000  # over all cliques
_MOST_ENTRIES = 10_000_000  # of their tables

_ROUNDING = 1e-14  # of a long sum

# The lines of the log that give a lower bound, in units, and those that give an assignment.
_BOUND = re.compile(r"^(?:bound |Optimality gap: \[|Initial lower and upper bounds: \[)(\d+)", re.MULTILINE)
_ASSIGNMENT = re.compile(r"^New solution: .*\n([ \d]+)\n", re.MULTILINE)


@attrs.frozen
class Toulbar2(External):
    """A proof of the most probable state, by the solver toulbar2, from the extra `solvers`.

    If `seconds`, `backtracks` or `max_memory` bytes run out first, it gives its best assignment and a lower
    bound. `init` is an assignment to beat, such as an earlier answer, or the state indices of a `Solution`.
    """

    name: ClassVar[str] = "toulbar2"
    package: ClassVar[str] = "pytoulbar2"
    program: ClassVar[str] = "minimising.py"

    seconds: float = setting(20.0, 0.0)
    backtracks: int | None = setting(None, 0)
    max_memory: float = setting(MAX_MEMORY, 0.0)
    init: ByNode | np.ndarray | None = attrs.field(default=None, eq=False, repr=False)

    def most_probable(self, field: Field, rng: np.random.Generator) -> Solution:
        return self._solve(field, "most_probable")

    @classmethod
    def suits(cls, field: Field) -> bool:
        """Whether it can start soon. A proof is likely if its first bound is within ten typical costs."""
        if not cls.installed():
            return False
        return total_arity(field) <= _MOST_ARITY and int(table_sizes(field).sum()) <= _MOST_ENTRIES

    def _prepare(self, field: Field, tables: Field) -> tuple[dict[str, Any], Reader]:
        terms, constant = terms_of(tables)
        start = np.empty(0, np.int32)
        if self.init is not None:
            given = self.init if isinstance(self.init, np.ndarray) else states_of(field, self.init)
            start = tables.completed(given)
            if tables.energy(start) == np.inf:
                raise ModelError("Toulbar2's init must be an allowed assignment")
        backtracks = -1 if self.backtracks is None else self.backtracks
        arguments = {**terms._asdict(), "start": start, "backtracks": backtracks}
        return arguments, partial(_read, field, tables, start, constant)


def _read(
    field: Field, tables: Field, start: np.ndarray, constant: float, log: str, trouble: str
) -> Solution:
    """The log is as `programs/minimising.py` says."""
    verdict = log.rstrip().rpartition("\n")[2]
    if verdict == "impossible":
        raise ImpossibleEvidence
    if verdict == "limited":
        trouble = "it ran out of backtracks; raise them"

    found = [start] if len(start) else []
    bound = 0.0
    for one_pass in log.split("unit ")[1:]:
        unit = float(one_pass.partition("\n")[0])
        for units in _BOUND.findall(one_pass):
            bound = max(bound, unit * int(units))
        if assignments := _ASSIGNMENT.findall(one_pass):
            found.append(np.array(assignments[-1].split(), np.int32))
    if not found:
        raise NoSolutionFound(f"toulbar2 has no assignment, since {trouble}")

    is_exact = verdict == "proved"
    best = found[-1] if is_exact else min(found, key=tables.energy)
    lower_bound = constant + bound - _ROUNDING * (abs(constant) + bound)
    advice = "" if is_exact else trouble or "the costs are too far apart for its integers"
    return Solution(
        field.completed(best), exact=is_exact, converged=is_exact, lower_bound=lower_bound, advice=advice
    )
