"""What every answer says of itself: which backend gave it, and how far to trust it."""

from typing import Self

import numpy as np

from msrf_graph.backends.shared.backend import Solution
from msrf_graph.model.field import Field
from msrf_graph.queries.accuracy import EXACT, Accuracy


class Provenance:
    """How an answer was reached."""

    backend: str
    """The backend that did the work; never "auto", but for an impossible row."""
    exact: bool
    converged: bool
    impossible: bool = False
    """Marks one of many rows: nothing agrees with its evidence, or, if it is not `exact`, nothing was found.
    Its probabilities are NaN, its states None, its ln Z is -inf and its energy inf."""

    def _record(self, field: Field, solution: Solution, query: str) -> Self:
        """Take these attributes from the backend's solution. A float or an array cannot, in `__init__`."""
        self._accuracy = EXACT if solution.exact else Accuracy(field, solution, query)
        self.backend = solution.backend
        self.exact = bool(solution.exact)
        self.converged = bool(solution.converged)
        self.impossible = solution.impossible
        return self

    @property
    def error(self) -> float:
        """An estimate of how far off the answer is, and 0 if it is exact.

        For marginals and draws it is a variable's total variation distance from the truth, on average. For
        ln Z it is in nats. For an assignment it is the energy above a proved bound. If the backend gave
        none, the first reading measures it, in up to some seconds.
        """
        return self._accuracy.error

    @property
    def verdict(self) -> str:
        """`status` with the error, if that is known already: "tempering, approximate, error 0.004"."""
        if self.exact or self._accuracy.known_error is None:
            return self.status
        return f"{self.status}, error {self._accuracy.known_error:.2g}"

    @property
    def status(self) -> str:
        """Such as "loopy-bp, approximate, not converged"."""
        if self.impossible:
            return f"{self.backend}, impossible evidence" + ("" if self.exact else ", not proved")
        if self.exact:
            return f"{self.backend}, exact"
        if self.converged:
            return f"{self.backend}, approximate"
        return f"{self.backend}, approximate, not converged"


class Traced(Provenance):
    """How an answer was reached, step by step."""

    trace: np.ndarray
    """The progress of an iterative backend, to plot. Each backend says what it holds."""

    def _record(self, field: Field, solution: Solution, query: str) -> Self:
        self.trace = np.array(solution.trace, float)
        return super()._record(field, solution, query)
