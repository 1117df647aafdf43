"""From the bounds and the samples so far to a `Solution`."""

import math

import numpy as np

from msrf_graph.backends.junction_tree.expansion import own_part
from msrf_graph.backends.mini_bucket import rough
from msrf_graph.backends.mini_bucket.elimination import Elimination
from msrf_graph.backends.mini_bucket.estimates import UNKNOWN
from msrf_graph.backends.mini_bucket.findings import Findings
from msrf_graph.backends.mini_bucket.sampling import Sampler
from msrf_graph.backends.mini_bucket.tables import Reduced
from msrf_graph.backends.shared.backend import Solution
from msrf_graph.backends.shared.feasibility import none_found
from msrf_graph.model.field import Field

_CLOSED = 4  # roundings, within which a gap counts as none
_CONVERGED = 0.05  # an error above which the user is warned, in nats or in total variation
_CHANCE_DEVIATIONS = 3  # by so many errors, an estimate may pass a bound by chance
_MOST_SHORTFALL = 0.3  # nats. A lower bound is seldom tight, so an estimate further below it is far too low
_ADVICE = "raise max_work, max_pass or max_memory"


class Answers:
    """Makes solutions for the `field` as it was given. The findings are about its expansion into tables."""

    def __init__(self, field: Field, query: str, findings: Findings, sampler: Sampler) -> None:
        self.field = field
        self.query = query
        self.findings = findings
        self.sampler = sampler
        self.exact = False
        self._beliefs: np.ndarray | None = None  # the mini-buckets' marginals, flat

    def note_beliefs(self, elimination: Elimination) -> None:
        if self.query == "marginals":
            self._beliefs = self._flat(elimination.model, np.exp(-elimination.beliefs()))

    def are_within(self, tolerance: float) -> bool:
        """Whether the query's answer is proved, or its error is at most the tolerance."""
        if self._gap_is_closed() and self.query in ("most_probable", "log_partition"):
            return True
        if self.query == "most_probable":
            return False
        _, log_z_error = self._log_z()
        return (log_z_error if self.query == "log_partition" else self._error()) <= tolerance

    def solution(self) -> Solution:
        if self.query == "most_probable":
            return self._assignment()
        lower, upper = self.findings.bounds_on_log_z()
        log_z, log_z_error = self._log_z()
        error = None if self.query == "log_partition" else self._error()
        judged = log_z_error if error is None else error
        return Solution(
            self._values(),
            exact=self.exact or (self.query == "log_partition" and self._gap_is_closed()),
            converged=judged <= _CONVERGED,
            log_z=log_z,
            lower_bound=lower,
            upper_bound=upper,
            error=error,
            log_z_error=log_z_error,
            trace=tuple(-floor for floor in self.findings.trace),
            advice=f"the error is about {judged:.2g}; {_ADVICE}",
        )

    def _gap_is_closed(self) -> bool:
        return self.findings.ceiling - self.findings.floor <= _CLOSED * self.findings.rounding()

    def _assignment(self) -> Solution:
        findings = self.findings
        if findings.best is None:
            raise none_found()
        exact = self.exact or self._gap_is_closed()
        return Solution(
            self.field.completed(findings.best),
            exact=exact,
            converged=exact,
            lower_bound=min(findings.floor, findings.energy) - findings.rounding(),
            trace=tuple(findings.trace),
            advice=f"the energy is {findings.energy - findings.floor:.3g} above the bound; {_ADVICE}",
        )

    def _log_z(self) -> tuple[float, float]:
        """The estimate of ln Z, between the bounds, and its error, which is at most their distance."""
        lower = -self.findings.ceiling
        upper = -self.findings.floor
        pool = self.sampler.pool
        if self._gap_is_closed():
            return upper, 0.0
        if lower == -math.inf:
            return upper, math.inf
        if pool is None:
            return (lower + upper) / 2, upper - lower
        if pool.is_empty:  # the messages count dead ends, so the upper bound is the further off
            return lower, upper - lower
        value = min(max(pool.log_z, lower), upper)
        error = upper - lower if self._has_missed_a_mode() else pool.log_z_error()
        return value, min(error, max(value - lower, upper - value))

    def _has_missed_a_mode(self) -> bool:
        """Whether the filters have found plainly less weight than is proved, or than earlier ones did."""
        pool = self.sampler.pool
        earlier = self.sampler.earlier
        assert pool is not None
        chance = _CHANCE_DEVIATIONS * pool.log_z_error()
        if pool.log_z + min(chance, _MOST_SHORTFALL) < -self.findings.ceiling - _CONVERGED:
            return True
        if earlier is None or earlier.is_empty:
            return False
        return pool.log_z + chance < earlier.log_z - _CHANCE_DEVIATIONS * earlier.log_z_error() - _CONVERGED

    def _error(self) -> float:
        """The error of the marginals or the draws, as a mean total variation."""
        pool = self.sampler.pool
        if self.exact:
            return 0.0
        if pool is None or pool.is_empty or self._has_missed_a_mode():
            return UNKNOWN
        shown = self.field.shown
        return min(pool.variation(pool.model.states < self.field.offsets[shown]) / max(shown, 1), UNKNOWN)

    def _values(self) -> np.ndarray:
        if self.query == "log_partition":
            return np.empty(0)
        if self.query == "sample":
            return self._draws()
        flat = own_part(self.field, self.findings.field, self._marginals())
        return self.field.normalised(flat.copy())

    def _marginals(self) -> np.ndarray:
        """The expansion's marginals: the filters' if they are of any use, and else the best guess."""
        findings = self.findings
        pool = self.sampler.pool
        if self._beliefs is None:
            return rough.own_chances(findings.field)[0] if findings.chances is None else findings.chances
        if self.exact or pool is None or pool.is_empty:
            return self._beliefs
        if self._error() < UNKNOWN:
            return self._flat(pool.model, pool.drawn_towards(self._beliefs[pool.model.states]))
        if findings.chances is not None and pool.log_z < -findings.mean_field_cost:
            return findings.chances  # mean field has found the weightier mode
        return self._beliefs

    def _draws(self) -> np.ndarray:
        """States of the expansion, whose first variables are the field's."""
        findings = self.findings
        pool = self.sampler.pool
        if self.exact:
            return np.empty(0)
        if findings.best is None:
            raise none_found()
        draws = np.tile(findings.best, (self.sampler.draws, 1))
        if pool is not None and not pool.is_empty:
            draws[:, pool.model.order] = pool.model.states_of(pool.draws.T, findings.field)
        own = np.zeros((len(draws), len(self.field.cardinalities)), np.int32)
        own[:, : self.field.declared] = draws[:, : self.field.declared]
        return self.field.derive(own)

    def _flat(self, model: Reduced, marginals: np.ndarray) -> np.ndarray:
        """Flat marginals of the expansion, from those of the variables that are not fixed."""
        flat = (self.findings.field.unary < np.inf).astype(float)
        flat[model.states] = marginals
        return flat
