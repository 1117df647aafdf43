"""Hard constraints: which states they rule out, and a configuration that they allow.

Every function takes a field with any families, and none changes its variables.

    finding       one allowed configuration, by all the methods below
    pruning       the states that are in no allowed configuration
    network       the constraints: tables with an `inf`, and the totals of `Family.sums`
    domains       the states that are left
    propagation   removes those that a single constraint rules out
    search        chooses states, propagates and backtracks
    walksat       local search, where that is lost
    parities      solves parity checks by Gaussian elimination
    repair        local search, for families that tell nothing but their cost
"""

from msrf_graph.backends.shared.feasibility.finding import MOST_EFFORT, allowed_states, none_found, refute
from msrf_graph.backends.shared.feasibility.network import constraints, has_constraints, plain_sums
from msrf_graph.backends.shared.feasibility.pruning import allowed_configurations, prune

__all__ = [
    "MOST_EFFORT",
    "allowed_configurations",
    "allowed_states",
    "constraints",
    "has_constraints",
    "none_found",
    "plain_sums",
    "prune",
    "refute",
]
