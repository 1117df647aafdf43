"""How far off an approximate answer may be.

A backend that runs replicas or proves bounds knows its error, and gives it in its `Solution`. Others, such as
loopy BP, do not. Their answer is compared with that of another method, the *witness*, when `.error` is first
read.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from msrf_graph.backends.shared.backend import Solution
from msrf_graph.backends.shared.distances import distance
from msrf_graph.errors import NoSolutionFound, TooLarge
from msrf_graph.model.field import Field

_BOUNDING_WORK = 1e9  # about a second
MEASURING_SEED = 0  # so that an error repeats, and takes nothing from the user's generator


class Accuracy:
    """The error of one solution. A pickled copy leaves the model behind, so it can measure no more."""

    def __init__(self, field: Field | None, solution: Solution, query: str) -> None:
        self._field = field
        self.solution = solution
        self._query = query
        self.known_error = solution.log_z_error if query == "log_partition" else solution.error

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_field": None}

    @property
    def error(self) -> float:
        if self.known_error is None:
            self.known_error = self._measured()
        return self.known_error

    def _measured(self) -> float:
        from msrf_graph.backends.auto import second_opinion

        if self._field is None or self.solution.impossible:
            return self._worst
        self._field.check_unchanged()
        try:
            witness = second_opinion(self._field, self._query, np.random.default_rng(MEASURING_SEED))
        except (TooLarge, NoSolutionFound):
            return self._worst
        return self.error_beside(witness)

    def error_beside(self, witness: Solution) -> float:
        """The distance from the witness's answer, or the witness's own error if that is larger.

        For an assignment, it is the energy above the witness's lower bound.
        """
        assert self._field is not None
        field = self._field
        if self._query == "most_probable":
            bound = field.energy(field.completed(witness.values)) if witness.exact else witness.lower_bound
            if bound is None:
                return self._worst
            return max(0.0, field.energy(field.completed(self.solution.values)) - bound)
        witness_error = witness.log_z_error if self._query == "log_partition" else witness.error
        if witness_error is None and not witness.exact:
            return self._worst
        return max(distance(field, self._query, self.solution, witness), witness_error or 0.0)

    @property
    def _worst(self) -> float:
        return 1.0 if self._query in ("marginals", "sample") else math.inf

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The lower and upper bounds on ln Z: the backend's own if it has both, or else mini-buckets'."""
        from msrf_graph.backends.mini_bucket import bounds

        lower = self.solution.lower_bound
        upper = self.solution.upper_bound
        if self._field is not None and not self.solution.impossible and (lower is None or upper is None):
            return bounds(self._field, _BOUNDING_WORK, np.random.default_rng(MEASURING_SEED))
        return -math.inf if lower is None else lower, math.inf if upper is None else upper


EXACT = Accuracy(None, Solution(error=0.0), "marginals")
