"""Builds the tree for a query, and says what it will cost before any message is allocated.

1. Cliques of families are kept whole where they can be (`forest`). The others are expanded (`expansion`).
   Where that is costly or impossible, a few variables may instead be fixed in turn, to cut their loops.
2. If a first look finds the work great, the states that constraints rule out go. That may fix variables.
3. The variables are ordered (`order`), and a few are fixed in turn if memory is short (`conditioning`).

A schedule depends only on the scopes and on which variables are free, and is remembered by those.
"""

import math
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.junction_tree import expansion
from msrf_graph.backends.junction_tree.conditioning import MAX_CASES, MAX_WORK
from msrf_graph.backends.junction_tree.draft import Draft, Estimate, Schedule, out_of_reach
from msrf_graph.backends.junction_tree.expansion import EXPAND, KEEP, Fates
from msrf_graph.backends.junction_tree.forest import STUCK, cut_loops, forest_of
from msrf_graph.backends.shared.feasibility import prune
from msrf_graph.display.text import amount
from msrf_graph.errors import TooLarge
from msrf_graph.model.configurations import MAX_TABLE_ENTRIES
from msrf_graph.model.field import Field
from msrf_graph.model.memory import remembered_by_scopes

MAX_MEMORY = 8e9
_WORTH_PRUNING = 1e8  # work, in table entries. Less is done sooner than constraints are propagated
_PRUNING_WORK = 10  # for each entry of the tables, which pruning must read
_MOST_TABLE_MEMORY = 8.0 * MAX_TABLE_ENTRIES  # past it, expanding refuses by itself, and names the factor
_SCHEDULES_KEPT = 1 << 18  # the most remembered schedules, times the size of their model

_FEW_VARIABLES = 128  # from which planning alone takes longer than finding barren variables does
_QUICK_WORK = 1e5  # table entries, which take about as long as that

# Up to both of these, fixing the variables on loops beats a costly expansion.
_QUICK_CUT_CASES = 16
_QUICK_CUT_WORK = 1e8


class _Remembered(NamedTuple):
    """What is known of the plan for a field that has certain variables free."""

    prune_first: bool
    decision: Schedule | Fates | None  # None until it is needed: pruning may fix more variables
    first_work: float  # by the first look


def estimate(
    field: Field, max_memory: float = MAX_MEMORY, query: str = "marginals", give_up: float = math.inf
) -> Estimate:
    """What exact inference on this field would take.

    A search for a better order can take seconds. There is none if the first look finds more work than
    `give_up`, and the estimate is then not `complete`, and has only that work.
    """
    try:
        return _scheduled(field, max_memory, query, give_up)[1].estimate
    except TooLarge:  # a family can be neither kept nor expanded
        return _beyond(_MOST_TABLE_MEMORY)


def _beyond(table_memory: float) -> Estimate:
    """The estimate for a model whose tables alone take too much memory. Its width is at least 1."""
    return Estimate(1, table_memory / 8, table_memory, complete=False)


def build_tree(field: Field, max_memory: float, query: str = "marginals") -> tuple[Field, Schedule]:
    """The same model with only the kept cliques left in families, and its schedule."""
    field, schedule = _scheduled(field, max_memory, query)
    cost = schedule.estimate
    if not schedule.stages or cost.memory > max_memory:
        more = "" if cost.complete else "more than "
        raise TooLarge(
            f"exact inference needs {more}{amount(cost.memory)} (tree-width found: {more}{cost.width}), and "
            f"max_memory is {amount(max_memory)}"
        )
    return field, schedule


def within_reach(field: Field, max_memory: float, max_work: float, query: str) -> tuple[Field, Schedule]:
    """`build_tree`, which raises `TooLarge` for too much work as well."""
    field, schedule = build_tree(field, max_memory, query)
    if schedule.estimate.work > max_work:
        raise TooLarge(
            f"exact inference would visit {schedule.estimate.work:.2g} table entries, and the limit is "
            f"{max_work:.2g}"
        )
    return field, schedule


def _scheduled(
    field: Field, max_memory: float, query: str, give_up: float = math.inf
) -> tuple[Field, Schedule]:
    """The field with the cliques that cannot be kept replaced, and its schedule.

    Replacing some cliques may leave others free to be kept, so this goes in rounds until none is replaced.
    """
    given_entries = len(field.cliques.costs)
    rounds = []
    while True:
        table_memory = 8.0 * (len(field.cliques.costs) - given_entries)
        field, decision = _decided(field, max_memory, table_memory, query, give_up)
        if isinstance(decision, Schedule):
            return field, decision
        if max_memory < decision.least_memory <= _MOST_TABLE_MEMORY:
            return field, out_of_reach(_beyond(decision.least_memory), field.cliques)
        rounds.append((field, table_memory))
        try:
            field = expansion.expanded(field, decision, query == "most_probable")
        except TooLarge:
            for earlier, memory in reversed(rounds):  # larger cliques are on fewer loops
                draft = _first_look(earlier, earlier.allowed() > 1, query, expandable=False)
                if isinstance(draft, Draft):
                    return earlier, draft.finished(max_memory, memory)
            raise


def _decided(
    field: Field, max_memory: float, table_memory: float, query: str, give_up: float, may_prune: bool = True
) -> tuple[Field, Schedule | Fates]:
    """The field, perhaps pruned, and its schedule or else the cliques that must first be replaced."""
    free = field.allowed() > 1
    key = free.tobytes(), query if field.structured else "", table_memory
    plans = _remembered(field, max_memory)
    look = None
    plan = plans.get(key)
    if plan is None:
        model_size = len(free) + len(field.cliques.variables)
        if len(plans) > 2 and len(plans) * model_size > _SCHEDULES_KEPT:
            plans.clear()
        look = _first_look(field, free, query)
        first_work = look.work if isinstance(look, Draft) else 0.0
        plan = plans[key] = _Remembered(_worth_pruning(field, look), None, first_work)
    if plan.prune_first and may_prune:
        field = prune(field)
        if not np.array_equal(field.allowed() > 1, free):
            return _decided(field, max_memory, table_memory, query, give_up, may_prune=False)
    if plan.first_work > give_up:
        return field, out_of_reach(Estimate(0, plan.first_work, 0.0, complete=False), field.cliques)
    if plan.decision is not None:
        return field, plan.decision
    look = look or _first_look(field, free, query)
    decision = look.finished(max_memory, table_memory) if isinstance(look, Draft) else look
    plans[key] = plan._replace(decision=decision)
    return field, decision


@remembered_by_scopes
def _remembered(field: Field, max_memory: float) -> dict[tuple[bytes, str, float], _Remembered]:
    """A cache, by the free variables, the query and the memory of expansions. Its user fills it."""
    return {}


def _first_look(field: Field, free: np.ndarray, query: str, expandable: bool = True) -> Draft | Fates:
    """A draft, or else the cliques that must be replaced before there can be one."""
    minimise = query == "most_probable"
    if not field.structured:
        return Draft(field, free, None, minimise)
    fates = expansion.first_fates(field, free, query)
    if not (fates == KEEP).all():
        return expansion.decided(field, fates)
    work_a_clique = [family.effort(minimise).work / len(family) for family in field.structured]
    works = np.repeat(work_a_clique, list(map(len, field.structured)))
    forest = forest_of(field, free, works)
    stuck = forest.links == STUCK
    if not stuck.any():
        return Draft(field, free, forest, minimise)

    # Expand the cheaper half of the stuck cliques, which may free the others.
    levels = np.unique(works[stuck])
    median = levels[(len(levels) - 1) // 2]
    fates[stuck & (works <= median)] = EXPAND
    decision = expansion.decided(field, fates)
    if expandable and not decision.costly:
        return decision

    most_cases = _QUICK_CUT_CASES if expandable else MAX_CASES
    most_work = _QUICK_CUT_WORK if expandable else MAX_WORK
    if cut := cut_loops(field, free, works, forest, most_cases):
        forest, cutset = cut
        draft = Draft(field, free, forest, minimise, cutset)
        if draft.work <= most_work:
            return draft
    return decision


def is_too_small_to_prune(field: Field, max_memory: float) -> bool:
    """Whether a network is sooner eliminated whole than its barren variables are found.

    The plan that tells is remembered, so the junction tree does not make it again.
    """
    if len(field.cardinalities) >= _FEW_VARIABLES:
        return False
    return estimate(field, max_memory, "log_partition", give_up=_QUICK_WORK).fits(max_memory)


def _worth_pruning(field: Field, found: Draft | Fates) -> bool:
    if isinstance(found, Fates):
        return found.costly
    return found.prunable_work > max(_WORTH_PRUNING, _PRUNING_WORK * len(field.cliques.costs))
