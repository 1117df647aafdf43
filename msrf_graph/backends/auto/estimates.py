"""Several methods' estimates of marginals or ln Z, made into one answer with an honest error.

A sampler reports its own error, from independent replicas. It may still be wrong about that, as all of them
can miss one mode, so it is also held against the others. Loopy BP reports none: its error is what is left of
its distance from a sampler, once the sampler's noise is taken off.

The *witness* is the estimate that reports the least error. The others are measured against it.
"""

import math
from collections.abc import Sequence

import attrs

from msrf_graph.backends.shared.backend import Solution
from msrf_graph.backends.shared.distances import distance
from msrf_graph.model.field import Field

_DOUBT = 3  # times its reported error, within which an estimate is believed to lie
_RESOLUTION = 0.4  # of a witness's error: no smaller difference from it can be told from its noise
_UNINFORMED = 0.25  # of the distance between the bounds: an error that says no more than they do
_SMALL_ERROR = 0.05  # a larger one comes from modes, which move variables together and do not average out


def error_of(solution: Solution, query: str) -> float:
    """The error that a solution reports for this query, or `inf` if it reports none."""
    error = solution.log_z_error if query == "log_partition" else solution.error
    return math.inf if error is None else error


def combined(field: Field, query: str, estimates: Sequence[Solution]) -> Solution:
    """The best of the estimates for this query, with the best ln Z and the tightest bounds of all."""
    for estimate in estimates:
        if estimate.exact:
            return estimate
    lower = max((own.lower_bound for own in estimates if own.lower_bound is not None), default=None)
    upper = min((own.upper_bound for own in estimates if own.upper_bound is not None), default=None)
    with_log_z = [_within(own, lower, upper) for own in estimates if own.log_z is not None]
    for_log_z = _best(field, "log_partition", with_log_z) if with_log_z else Solution()
    if lower is not None and upper is not None:
        for_log_z = _by_bethe(estimates, for_log_z, lower, upper)
    for_log_z = _within(for_log_z, lower, upper)
    best = for_log_z
    if query != "log_partition":
        best = _best(field, "marginals", [_doubted(own, lower) for own in estimates if own.values.size])
    return attrs.evolve(
        best, log_z=for_log_z.log_z, log_z_error=for_log_z.log_z_error, lower_bound=lower, upper_bound=upper
    )


def _within(estimate: Solution, lower: float | None, upper: float | None) -> Solution:
    """The estimate, moved inside the bounds. Its error is at least that move, and at most their width."""
    if estimate.log_z is None:
        return estimate
    lower = -math.inf if lower is None else lower
    upper = math.inf if upper is None else upper
    log_z = min(max(estimate.log_z, lower), upper)
    error = estimate.log_z_error
    if error is not None and math.isfinite(log_z):
        error = min(max(error, abs(log_z - estimate.log_z)), max(log_z - lower, upper - log_z))
    return attrs.evolve(estimate, log_z=log_z, log_z_error=error)


def _by_bethe(estimates: Sequence[Solution], best: Solution, lower: float, upper: float) -> Solution:
    """Where the `best` says little more than the bounds, prefer loopy BP's ln Z, or the lower bound.

    Either is usually far nearer. BP's is the estimate that reports no error.
    """
    error = error_of(best, "log_partition")
    if not _UNINFORMED * (upper - lower) <= error or upper - lower == math.inf:
        return best
    for own in estimates:
        if own.log_z is None or own.log_z_error is not None:
            continue
        if own.log_z < lower or (own.converged and own.log_z < upper):
            return attrs.evolve(own, log_z=max(own.log_z, lower), log_z_error=error)
    return best


def _doubted(estimate: Solution, lower: float | None) -> Solution:
    """Marginals whose ln Z is provably too low have missed that much of the weight, and may be off by it."""
    if lower is None or estimate.log_z is None:
        return estimate
    shortfall = lower - estimate.log_z - _DOUBT * (estimate.log_z_error or 0.0)
    missed = -math.expm1(-max(shortfall, 0.0))
    if missed <= max(estimate.error or 0.0, _SMALL_ERROR):
        return estimate
    return attrs.evolve(estimate, error=missed, converged=False)


def _best(field: Field, query: str, estimates: Sequence[Solution]) -> Solution:
    """The estimate that is likely to be nearest, with an error that allows for how the others differ."""
    witness = min(estimates, key=lambda own: error_of(own, query))
    own_error = error_of(witness, query)
    if own_error == math.inf:
        return witness

    # Each other estimate is a second look at the witness's error, which counts for more the surer it is.
    # Where two are further apart than both errors allow, we cannot tell which has missed something.
    noise = own_error
    for other in estimates:
        apart = distance(field, query, witness, other)
        other_error = error_of(other, query)
        if apart > _DOUBT * (own_error + other_error):
            noise = max(noise, apart / 2)
        elif apart > 0:
            noise = max(noise, apart * own_error**2 / (own_error**2 + other_error**2))

    # Marginals are many numbers, so the noise in a distance averages out, and can be taken off. ln Z is one.
    if query == "marginals":
        for other in estimates:
            if other.error is None and other.converged:
                bias = math.sqrt(max(distance(field, query, witness, other) ** 2 - noise**2, 0))
                if bias < noise:
                    least = _RESOLUTION * noise if noise < _SMALL_ERROR else noise
                    return _with_error(other, query, max(bias, least))
    return _with_error(witness, query, noise)


def _with_error(solution: Solution, query: str, error: float) -> Solution:
    if query == "log_partition":
        return attrs.evolve(solution, log_z_error=error)
    return attrs.evolve(solution, error=error)
