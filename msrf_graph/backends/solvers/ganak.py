"""Exact counts under hard constraints, by the model counter ganak."""

import math
import re
from functools import partial
from typing import Any, ClassVar

import attrs
import numpy as np

from msrf_graph.backends.junction_tree import MAX_MEMORY
from msrf_graph.backends.shared.backend import Solution, setting
from msrf_graph.backends.shared.feasibility import has_constraints, plain_sums
from msrf_graph.backends.solvers.job import External, Reader
from msrf_graph.backends.solvers.terms import terms_of, total_arity
from msrf_graph.errors import ImpossibleEvidence, TooLarge, Unsupported
from msrf_graph.model.family import Family
from msrf_graph.model.field import Field

_MOST_ARITY = 1_000_000  # over all cliques. The formula for so many is written in a few seconds
_MOST_WEIGHTED = 0.1  # the share of the tables that may have finite costs
_HIGHEST_COST = 700.0  # whose weight a float64 can hold


@attrs.frozen
class Ganak(External):
    """The exact ln Z of a model of hard constraints, by the counter ganak, from the extra `solvers`.

    It also takes finite costs, as weights, but is slower on those. It has no answer until it ends, and raises
    `TooLarge` if that takes over `seconds`, or over `max_memory` bytes.
    """

    name: ClassVar[str] = "ganak"
    package: ClassVar[str] = "pyganak"
    program: ClassVar[str] = "counting.py"

    seconds: float = setting(60.0, 0.0)
    max_memory: float = setting(MAX_MEMORY, 0.0)

    def log_partition(self, field: Field, rng: np.random.Generator) -> Solution:
        return self._solve(field, "log_partition")

    @classmethod
    def suits(cls, field: Field) -> bool:
        """Whether its cliques do little but forbid. Only then can it pass the junction tree."""
        if not cls.installed() or total_arity(field) > _MOST_ARITY or not has_constraints(field):
            return False
        low, high, _ = field.ranges()
        has_few_weights = np.count_nonzero(high > low) <= _MOST_WEIGHTED * len(low)
        return bool(has_few_weights) and all(map(_only_forbids, field.structured))

    def _prepare(self, field: Field, tables: Field) -> tuple[dict[str, Any], Reader]:
        terms, constant = terms_of(tables)
        if terms.costs.max(initial=0, where=terms.costs < np.inf) > _HIGHEST_COST:
            raise Unsupported(
                f"ganak works in weights, so a factor's finite costs must be within {_HIGHEST_COST:g}"
            )
        return terms._asdict(), partial(_read, constant)


def _only_forbids(family: Family) -> bool:
    sums = plain_sums(family)
    return sums is not None and not sums.costs[sums.costs < np.inf].any()


def _read(constant: float, log: str, trouble: str) -> Solution:
    found = re.search(r"^log_z (\S+)", log, re.MULTILINE)
    if found is None:
        raise TooLarge(f"ganak has no count, since {trouble}")
    if float(found[1]) == -math.inf:
        raise ImpossibleEvidence
    return Solution(exact=True, log_z=float(found[1]) - constant)
