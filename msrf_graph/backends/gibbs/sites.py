"""Redraws of single variables, or *sites*: what a sweep needs of them, and the kind that suits any model."""

from itertools import pairwise

import numpy as np

from msrf_graph.backends.gibbs import kernels
from msrf_graph.backends.gibbs.schedule import Stage, one_sweep
from msrf_graph.backends.gibbs.state import Chain
from msrf_graph.backends.shared import ejection
from msrf_graph.backends.shared.colouring import colours_of
from msrf_graph.backends.shared.conditionals import Conditionals, feeds, slow_variables
from msrf_graph.model.field import Field
from msrf_graph.model.grouping import Groups, group
from msrf_graph.model.memory import remembered_by_scopes

NO_DRAWS = np.empty((0, 0), np.int32)

Turns = list[list[np.ndarray]]
"""A sweep as turns that come one after another, each a list of parts that can run at once.

A part is like `Sites.colours`: the starts of some colours and their end, or the two ends of a piece of one.
"""

_BATCH_STATES = 512  # their weights stay in the nearest cache
_MOST_PARTS = 16  # of one colour
_PART_READS = 1 << 16  # of table entries: about 100 microseconds, ten times what handing them over takes
_FEWEST_ATTEMPTS = 16  # ejection chains in a sweep; a larger model gets one for every two variables


class Sites:
    """A chain's variables, ready to be redrawn. This base class is for models that moves alone sample."""

    conditionals: Conditionals
    """For the `slow` variables."""
    slow: np.ndarray = np.empty(0, np.int64)
    """The variables that Python must redraw, since an opaque family depends on them."""
    colours: np.ndarray = np.zeros(1, np.int64)
    """Where each colour starts, in the order of a sweep, and last their end."""
    smallest_part: int = 1
    """What is worth a thread, counted as `colours` is."""
    random_numbers: int = 0
    """How many random numbers a sweep uses."""

    def __init__(self, field: Field, chain: Chain) -> None:
        self.field = field
        self.chain = chain

    def redraw(self, beta: float, sums: np.ndarray, colours: np.ndarray) -> None:
        """Redraw some colours, or part of one. Unless `sums` is empty, add their probabilities to it."""

    def end_sweep(self, beta: float, sums: np.ndarray) -> None:
        """Do what a sweep does after its redraws. With no conditionals to average, that is to count."""
        if len(sums):
            kernels.tally(self.field.offsets, self.chain.states, sums)

    def sweeps(self, stage: Stage, sums: np.ndarray, draws: np.ndarray) -> None:
        """A stage's every `redraw` and `end_sweep`, in one compiled call."""
        raise NotImplementedError

    def load(self) -> None:
        """Take note that a move has changed the chain's states."""

    def store(self) -> None:
        """Bring the chain's states up to date."""

    def end_stage(self, sweeps: int, sums: np.ndarray) -> None:
        """Bring its sums up to date."""


def in_one_part(sites: Sites) -> Turns:
    """The whole sweep, for one thread."""
    return [[sites.colours]]


def in_parts(sites: Sites) -> Turns:
    """A large colour is a turn, which is cut into parts. The small ones between those make one part."""
    colours = sites.colours
    turns = []
    done = 0
    for colour in np.flatnonzero(np.diff(colours) >= 2 * sites.smallest_part).tolist():
        if done < colour:
            turns.append([colours[done : colour + 1]])
        start, stop = colours[colour : colour + 2]
        count = min((stop - start) // sites.smallest_part, _MOST_PARTS)
        cuts = start + (stop - start) * np.arange(count + 1) // count
        turns.append([np.array(part) for part in pairwise(cuts)])
        done = colour + 1
    if done < len(colours) - 1:
        turns.append([colours[done:]])
    return turns


@remembered_by_scopes
def _by_colour(field: Field) -> Groups:
    """The variables that kernels redraw. One that feeds a derived one reaches further, and goes alone."""
    variables = np.flatnonzero(~slow_variables(field)[: field.declared])
    colours = colours_of(field)[variables]
    if field.derivations:
        alone = feeds(field)[variables]
        first_unused = colours[~alone].max(initial=-1) + 1
        colours[alone] = first_unused + np.arange(np.count_nonzero(alone))
    starts, members = group(colours, int(colours.max(initial=-1)) + 1)
    return Groups(starts, variables[members].astype(np.uint32))


class SweepOrder:
    """What the `GeneralSites` of all chains share: the variables that have a choice, in their order."""

    def __init__(self, field: Field) -> None:
        self.colours, self.variables = _by_colour(field)
        self.slow = np.flatnonzero(slow_variables(field)[: field.declared])
        self.fixed = np.empty(0, np.int64)
        """The variables that have one allowed state, and are left out."""
        if field.unary.max(initial=0) == np.inf:
            free = field.allowed() > 1
            self.fixed = np.flatnonzero(~free[: field.declared])
            self.slow = self.slow[free[self.slow]]
            kept = np.flatnonzero(free[self.variables])
            self.colours = np.searchsorted(kept, self.colours)
            self.variables = self.variables[kept]
        self.movable = ejection.movable(field)
        self.attempts = max(len(self.movable) // 2, min(2 * len(self.movable), _FEWEST_ATTEMPTS))
        """The ejection chains in a sweep, which start from the `movable` variables."""
        self.most_states = int(field.cardinalities.max(initial=1))
        places = len(field.cliques.variables) + sum(family.variables.size for family in field.structured)
        self.sweep_reads = places * self.most_states + len(field.unary) + 1


class GeneralSites(Sites):
    """Redraws from `Conditionals`, and ejection chains where there are hard constraints."""

    def __init__(self, order: SweepOrder, field: Field, chain: Chain) -> None:
        super().__init__(field, chain)
        self.slow = order.slow
        self.colours = order.colours
        self.smallest_part = 1 + _PART_READS * len(order.variables) // order.sweep_reads
        self.random_numbers = len(order.variables) + 1
        self.conditionals = Conditionals(field, chain.states)
        self._order = order
        self._scratch = self._new_scratch()
        self._walks = None
        if len(order.movable):
            self._walks = ejection.walks_among(field, order.movable, chain.reached)

    def _new_scratch(self) -> kernels.Scratch:
        batch_size = max(_BATCH_STATES // self._order.most_states, 1)
        weights = np.empty(batch_size * self._order.most_states)
        return kernels.Scratch(weights, np.empty(batch_size, np.uint32), np.empty(batch_size, np.int64))

    def _run(
        self,
        colours: np.ndarray,
        scratch: kernels.Scratch,
        attempts: int,
        stage: Stage,
        sums: np.ndarray,
        draws: np.ndarray,
    ) -> None:
        kernels.sweeps(
            self.conditionals.terms,
            self.conditionals.derived,
            self.conditionals.now,
            self._order.variables,
            colours,
            scratch,
            self._walks,
            attempts,
            stage.betas,
            stage.saved,
            draws,
            sums,
            self.chain.position,
        )

    def redraw(self, beta: float, sums: np.ndarray, colours: np.ndarray) -> None:
        scratch = self._new_scratch()  # other threads may be at other parts
        self._run(colours, scratch, 0, one_sweep(beta), sums, NO_DRAWS)

    def end_sweep(self, beta: float, sums: np.ndarray) -> None:
        if self._walks is not None:
            no_colours = self.colours[:1]
            self._run(no_colours, self._scratch, self._order.attempts, one_sweep(beta), sums, NO_DRAWS)

    def sweeps(self, stage: Stage, sums: np.ndarray, draws: np.ndarray) -> None:
        self._run(self.colours, self._scratch, self._order.attempts, stage, sums, draws)

    def load(self) -> None:
        self.conditionals = Conditionals(self.field, self.field.derive(self.chain.states))

    def end_stage(self, sweeps: int, sums: np.ndarray) -> None:
        fixed = self._order.fixed
        if len(sums) and len(fixed):
            sums[self.field.offsets[fixed] + self.chain.states[fixed]] += sweeps
