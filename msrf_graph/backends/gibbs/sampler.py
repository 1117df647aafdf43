"""What all chains on a field share: its moves, and the quickest kind of `Sites` that suits it."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from msrf_graph.backends.gibbs.effort import effort_of, general_redraws, spin_redraws
from msrf_graph.backends.gibbs.moves import Move, moves_of, moves_suffice
from msrf_graph.backends.gibbs.sites import GeneralSites, Sites, SweepOrder
from msrf_graph.backends.gibbs.spins import SpinSites, spins_of
from msrf_graph.backends.gibbs.state import Chain
from msrf_graph.backends.shared.conditionals import for_conditionals
from msrf_graph.backends.shared.feasibility import has_constraints, prune
from msrf_graph.model.field import Field

# Stages are cut by a generous count of the table entries that a sweep reads, each in about a nanosecond.
_MOVE_READS = 10  # for each state of a variable that a move redraws
_EJECTION_FACTOR = 100  # a sweep with ejection chains takes up to so many times as long as one without
_LONGEST_STAGE = 200_000_000  # reads, so that Ctrl-C is heard within a second
_TRACE_POINTS = 100
_COSTLY_SWEEP = 50_000  # reads, from which the energies of a fine trace would take noticeable time
_FEWEST_COSTLY_SWEEPS = 100  # in a stage
_FEW_STATES = 64  # in all; redraws of so few take less time than a call of a move


def _gains_from_redraws(field: Field) -> bool:
    """Whether the model is so small that its conditionals, which lessen the noise, cost next to nothing."""
    if len(field.unary) > _FEW_STATES or not all(family.offers("expand") for family in field.structured):
        return False
    tables = for_conditionals(field)
    return not tables.structured and not has_constraints(tables)


class Sampler:
    """`sites(chain)` makes a chain ready to be swept. `field` is the model in the form that sweeps read.

    `moves=False` declines the families' moves. `unit` is the size of the costs that matter, which float32
    must resolve if it is to be used. `quick` skips set-up that only long runs repay.
    """

    def __init__(self, field: Field, moves: bool = True, unit: float = 1.0, quick: bool = False) -> None:
        self._arguments = field, moves, unit, quick
        self.moves: list[Move] = []
        self.only_moves = False
        if moves and field.structured:
            field = for_conditionals(field, moves=True)
            self.moves = moves_of(field)
            self.only_moves = moves_suffice(field) and (quick or not _gains_from_redraws(field))

        self.sites: Callable[[Chain], Sites]
        if self.only_moves:
            self.field = field
            self.sites = partial(Sites, field)
            self.sweep_reads = _MOVE_READS * len(field.unary)
            self.effort = effort_of(field, 0, len(self.moves))
            return

        field = for_conditionals(field)
        if not quick:
            field = prune(field)
        self.field = field
        spins = None if self.moves else spins_of(field, unit)
        if spins is not None:
            self.sites = partial(SpinSites, spins, field)
            self.sweep_reads = 2 * len(field.cliques.variables) + len(field.unary)
            self.effort = effort_of(field, spin_redraws(field), 0)
            return

        order = SweepOrder(field)
        self.sites = partial(GeneralSites, order, field)
        self.sweep_reads = order.sweep_reads
        if order.attempts:
            self.sweep_reads *= _EJECTION_FACTOR
        self.effort = effort_of(field, general_redraws(field, order), len(self.moves))

    def effort_for(self, sweeps: int, total: int) -> float:
        """For one chain to take so many sweeps in one go, in a run of `total`."""
        stages = math.ceil(sweeps / self.traced_stage(total))
        return stages * self.effort.stage + sweeps * self.effort.sweep

    def __reduce__(self) -> tuple[Any, ...]:
        return Sampler, self._arguments  # the layouts hold addresses, which mean nothing in another process

    def longest_stage(self) -> int:
        """The most sweeps for one call of a kernel."""
        return max(_LONGEST_STAGE // self.sweep_reads, 1)

    def traced_stage(self, total: int) -> int:
        """The sweeps between two points of the trace, in a run of so many."""
        fewest = _FEWEST_COSTLY_SWEEPS if self.sweep_reads > _COSTLY_SWEEP else 1
        return min(max(total // _TRACE_POINTS, fewest), self.longest_stage())
