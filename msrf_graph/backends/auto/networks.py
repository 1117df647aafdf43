"""What barren variables allow: Bayesian networks that are too wide to be eliminated whole.

A variable is *barren* if it is neither observed nor asked about, and has no descendant that is. Its table
sums to 1, so it can be *pruned*.

ln Z needs only the ancestors of the evidence. A variable's marginal needs its own ancestors too, and those
are often narrow for every variable though the whole network is not. Past that, ancestral sampling has no
trouble with width at all, so long as the evidence is not very unlikely.
"""

import math
from collections.abc import Iterator
from typing import ClassVar

import attrs
import numpy as np

from msrf_graph.backends.auto.budget import WORK, Budget
from msrf_graph.backends.junction_tree import JunctionTree
from msrf_graph.backends.junction_tree.draft import Estimate
from msrf_graph.backends.junction_tree.tree import estimate, is_too_small_to_prune
from msrf_graph.backends.shared.backend import Backend, Solution
from msrf_graph.kernels import checkpoint, in_parallel
from msrf_graph.model.conditionals import conditionals_of, with_costs
from msrf_graph.model.field import Field
from msrf_graph.model.network import is_network
from msrf_graph.model.pruning import Pruned, barren_variables, pruned

_MANY_VARIABLES = 1000  # from which it is quicker to look for barren ones than at the width
_WORTH_CUTTING = 1e8  # work, from which a network may be sooner eliminated in parts
_BETTER_ORDER = 4  # a search for an order often saves this factor, which the parts must beat
_MOST_FOR_PARTS = 4e9  # work. Past it, sampling's small error is a fair price for its speed
_PLANNING = 5e5  # the work of planning a part,
_PLANNING_A_VARIABLE = 1e4  # and what each of its variables adds
_OVERGROWN = 4  # times that work, from which a part had better be smaller
_PRUNING = 30  # the work of pruning, for each variable of the whole field
_AT_ONCE = 16  # parts, whose memory may be needed together
_FEWEST_PARTS = 8  # each has at most this share of the work, or else the whole is no harder

_GOOD = {"marginals": 0.003, "log_partition": 0.03}  # errors that the weighted draws must be able to reach
_HURRIED = 0.05  # of the work of exact inference, which has had most of the time already
_EVEN = 0.05  # a share of the draws. If they weigh that much, no other sampler will do better


def without_barren(field: Field, max_memory: float) -> Field:
    """A field with the same Z, smaller if that can pay."""
    return field if is_too_small_to_prune(field, max_memory) else pruned(field).field


def can_be_drawn(field: Field) -> bool:
    """Whether ancestral sampling is worth a try. Where every variable has costs, it has nothing to add."""
    return not with_costs(field).all() and is_network(field, evidence=True)


@attrs.frozen(eq=False)
class ByParts(Backend):
    """Exact marginals, from a junction tree for each of some pruned fields that hold every variable."""

    name: ClassVar[str] = f"{JunctionTree.name} by parts"

    parts: list[Pruned]
    max_memory: float

    def marginals(self, field: Field, rng: np.random.Generator) -> Solution:
        tree = JunctionTree(self.max_memory)
        log_z = tree.log_partition(pruned(field).field, rng).log_z
        values = np.empty(len(field.unary))
        solutions = in_parallel(lambda part: tree.marginals(part.field, rng), self.parts)
        for part, solution in zip(self.parts, solutions):
            values[part.entries] = solution.values
        return Solution(values, exact=True, log_z=log_z)


def by_parts(field: Field, max_memory: float, max_work: float) -> ByParts | None:
    """The network in parts, or None unless those take less than this work, and less than the whole would.

    A part is some barren variables, with their ancestors and those of the evidence.
    """
    if len(field.cardinalities) < _MANY_VARIABLES and _first_look(field, max_memory).complete:
        return None
    barren = barren_variables(field)
    if 2 * barren.sum() < len(barren):  # most variables would be in every part
        return None
    whole = _first_look(field, max_memory)
    if whole.complete:
        return None
    max_work = min(max_work, _MOST_FOR_PARTS, whole.work / _BETTER_ORDER)
    waiting = conditionals_of(field).leaves_first(barren)
    parts = []
    work = 0.0
    size = 1  # how many more variables the next part is to answer for
    while len(waiting):
        checkpoint()
        part = pruned(field, waiting[:size])
        planning = _PLANNING + _PLANNING_A_VARIABLE * len(part.field.cardinalities)
        work += planning + _PRUNING * len(barren)
        give_up = _OVERGROWN * planning if size > 1 else max_work / _FEWEST_PARTS
        cost = estimate(part.field, max_memory, give_up=give_up)
        if not cost.fits(max_memory / _AT_ONCE):
            if size == 1:
                return None
            size //= 2
            continue
        work += cost.work
        parts.append(part)
        waiting = waiting[~part.kept[waiting]]
        done = 1 - len(waiting) / barren.sum()
        if work > max_work * math.sqrt(done):  # the root, since the first parts are the widest
            return None
        if cost.work < planning / 2:  # most of its time is planning, so the next part may be larger
            size += max(size // 4, 1)
    return ByParts(parts, max_memory)


def _first_look(field: Field, max_memory: float) -> Estimate:
    return estimate(field, max_memory, give_up=_WORTH_CUTTING)


def weighted_draws(
    field: Field, query: str, max_memory: float, max_work: float, budget: Budget, rng: np.random.Generator
) -> Iterator[Solution]:
    """Ever better solutions, or none if the first draws show that the evidence is too unlikely."""
    from msrf_graph.backends.ancestral import Ancestral

    ancestral = Ancestral(max_memory, max_work if budget.seconds is None else _HURRIED * max_work)
    run = ancestral.start(field, query, rng)
    budget.step(run, Ancestral.name)
    if run.hits < _EVEN * run.draws and run.error(times=WORK / run.work) > _GOOD[query]:
        return
    yield run.solution()
    good = ancestral.tolerance if budget.seconds is None else 0.0
    while budget.allows(run) and run.error() > good:
        budget.step(run, Ancestral.name)
        yield run.solution()
