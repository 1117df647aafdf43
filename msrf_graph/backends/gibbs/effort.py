"""What a run takes, counted in about nanoseconds of one core, for callers that have a budget."""

from typing import NamedTuple

from msrf_graph.backends.gibbs.sites import SweepOrder
from msrf_graph.model.field import Field

# All were measured on grids, sparse and complete graphs, counts and pedigrees.
# An *entry* is a state of a variable, or a place in the scope of a table.
_START = 1e6
_START_PER_ENTRY = 60
_STAGE = 12_000  # Python's share of a stage
_STAGE_PER_ENTRY = 3  # for the energy of the trace
_STAGE_PER_FAMILY = 25_000

# In one sweep, for each:
_SPIN_ENTRY = 0.4  # entry of a binary pairwise model
_VARIABLE = 10  # variable that a kernel redraws
_STATE = 4  # state: its exponential and its share of the draw
_PLACE = 2  # place in the scope of a table
_TABLE_READ = 0.15  # state at such a place
_TOTAL_READ = 20  # state at a place in the scope of a family
_EJECTED_STATE = 300  # ejection chain, and state of a variable
_SLOW_VARIABLE = 70_000  # variable that Python redraws
_MOVE = 30_000  # move of a family
_MOVED_STATE = 120  # state, if there are any moves


class Effort(NamedTuple):
    start: float  # laying the model out, finding starts and pooling the chains
    stage: float  # for one chain, beside its sweeps
    sweep: float  # for one chain


def effort_of(field: Field, redraws: float, moves: int) -> Effort:
    """`redraws` is what a sweep takes without its `moves`."""
    sweep = redraws
    if moves:
        sweep += _MOVE * moves + _MOVED_STATE * len(field.unary)
    stage = _STAGE + _STAGE_PER_ENTRY * _entries(field) + _STAGE_PER_FAMILY * len(field.structured)
    return Effort(_START + _START_PER_ENTRY * _entries(field), stage, sweep)


def spin_redraws(field: Field) -> float:
    return _SPIN_ENTRY * _entries(field)


def general_redraws(field: Field, order: SweepOrder) -> float:
    in_tables = len(field.cliques.variables)
    in_families = sum(family.variables.size for family in field.structured)
    reads = (_TABLE_READ * in_tables + _TOTAL_READ * in_families) * order.most_states
    draws = _VARIABLE * len(order.variables) + _STATE * len(field.unary)
    ejections = _EJECTED_STATE * order.most_states * order.attempts
    return _PLACE * in_tables + reads + draws + ejections + _SLOW_VARIABLE * len(order.slow)


def _entries(field: Field) -> int:
    return len(field.unary) + len(field.cliques.variables)
