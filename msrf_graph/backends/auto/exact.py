"""The exact backends that are worth a try."""

import math
from collections.abc import Iterator

import attrs

from msrf_graph.backends.auto.budget import Budget
from msrf_graph.backends.auto.constraint_search import ConstraintSearch, only_constrains
from msrf_graph.backends.auto.networks import by_parts, can_be_drawn
from msrf_graph.backends.junction_tree import JunctionTree
from msrf_graph.backends.junction_tree.tree import estimate
from msrf_graph.backends.shared.backend import Backend
from msrf_graph.backends.shared.feasibility import MOST_EFFORT, has_constraints
from msrf_graph.kernels.threads import Late
from msrf_graph.model.field import Field

_TINY = 64  # states, up to which the junction tree is as quick as any search
_GLANCE = 5_000_000  # steps of a search, which take about as long as planning a wide junction tree
_CUT_FIRST = 1000  # variables, from which a cut is found sooner than an order of elimination
_PLANNING_SHARE = 0.2  # of the time. Planning takes a tenth of its order's work, so that order would not fit
_LARGEST_PASS = 1 / 8  # of exact inference; mini-buckets that took more would be that in all but name


@attrs.define
class Limits:
    """The user's limits on exact inference, and what it would take."""

    memory: float  # bytes
    work: float  # table entries
    solvers: bool  # whether toulbar2 and Ganak may be used
    exact_work: float = math.inf  # until a plan has been made

    @property
    def mini_bucket_pass(self) -> float:
        return _LARGEST_PASS * self.exact_work


def exact_backends(field: Field, query: str, limits: Limits, budget: Budget) -> Iterator[Backend]:
    """The exact backends to try, in order. Each is considered only once the one before has failed."""
    if query == "sample" and can_be_drawn(field):
        from msrf_graph.backends.ancestral import Ancestral

        yield Ancestral(limits.memory, limits.work)
    cut_first = len(field.cardinalities) >= _CUT_FIRST
    if cut_first:
        yield from _graph_cut(field, query)
    if len(field.unary) > _TINY and any_will_do(field, query):
        yield ConstraintSearch(min(_GLANCE, limits.work))
    if query == "marginals" and (parts := by_parts(field, limits.memory, limits.work)):
        yield parts
    if _can_eliminate(field, query, limits, budget):
        yield JunctionTree(limits.memory)
    if not cut_first:
        yield from _graph_cut(field, query)
    if has_constraints(field):
        yield ConstraintSearch(min(MOST_EFFORT, limits.work))


def _can_eliminate(field: Field, query: str, limits: Limits, budget: Budget) -> bool:
    """Whether the junction tree is within the limits. It notes the plan's work in `limits.exact_work`."""
    try:
        with budget.until(_PLANNING_SHARE):
            cost = estimate(field, limits.memory, query)
    except Late:
        return False
    if cost.complete:
        limits.exact_work = cost.work
    return cost.fits(limits.memory, limits.work)


def _graph_cut(field: Field, query: str) -> Iterator[Backend]:
    """A graph cut, if that is exact for this model and query."""
    if query == "most_probable":
        from msrf_graph.backends.graph_cut import GraphCut

        if GraphCut.suits(field):
            yield GraphCut()


def any_will_do(field: Field, query: str) -> bool:
    """Whether every allowed configuration is an exact answer."""
    return query == "most_probable" and only_constrains(field)
