"""Sequential tree-reweighted message passing (Kolmogorov, 2006): MAP with a lower bound.

Variables are visited in order, and then in reverse. With b_s = unary_s + the messages to s, each s sends
to every neighbour t that is still ahead

    m_st(y) = min over x of (b_s(x) / n_s - m_ts(x) + cost_st(x, y))

where n_s is the number of monotonic chains through s. What is taken off the messages, to keep their minima
at 0, adds up to a lower bound on the energy, and that bound never falls. Every few iterations an assignment
is read from the messages, and fused with the best so far.

    pairs      turns any model into one of pairs
    sweeper    runs a sweep over that model: `parts` cuts its order up, and `wavefront` hands those to threads
    layout     its arrays
    messages   a belief and a message, in vectors
    decoding   from messages to an assignment
"""

from typing import ClassVar

import attrs
import numpy as np

from msrf_graph.backends.shared.backend import Iterative, Run, Solution, setting
from msrf_graph.backends.shared.feasibility import prune
from msrf_graph.backends.shared.rounding import round_off
from msrf_graph.backends.shared.scale import excess
from msrf_graph.backends.trws.decoding import beliefs, decode, fuse
from msrf_graph.backends.trws.messages import Graph, gather_belief, links_of, send
from msrf_graph.backends.trws.pairs import as_pairs
from msrf_graph.backends.trws.sweeper import Sweeper
from msrf_graph.errors import Unsupported
from msrf_graph.kernels import loop
from msrf_graph.model.field import Field

_GAP = 1e-9  # the default tolerance
_LARGE_GAP = 1e-3  # the last digits of a large model take longer than all the rest
_DECODE_EVERY = 6  # iterations; reading an assignment takes about as long as one of them
_PATIENCE = 10  # readings, over which a gap that does not shrink to _PROGRESS of itself has stalled
_PROGRESS = 0.95


@loop
def sweep(graph: Graph, variables: np.ndarray, forward: bool, scratch: np.ndarray) -> float:
    """Visit these variables in turn, and return their share of the lower bound."""
    bound = 0.0
    for variable in variables:
        least = gather_belief(graph, variable, scratch)
        behind, ahead = links_of(graph, variable, forward)
        chains = max(len(behind), len(ahead), 1)  # n_s
        if len(ahead) < chains:  # some chains end here
            bound += least * (1 - len(ahead) / chains)
        for link in ahead:
            bound += send(graph, variable, graph.links[link], 1 / chains, scratch)
    return bound


@attrs.frozen
class TRWS(Iterative):
    """MAP with a lower bound. Its trace is the bound.

    It stops when the energy is within `tolerance` of the bound, as a share of how far its terms are above
    their least costs, or when neither has moved much in 60 iterations. `tolerance=0` runs them all.
    """

    name: ClassVar[str] = "trws"
    takes_families: ClassVar[bool] = True

    iterations: int = setting(1000, 1)
    tolerance: float | None = setting(None, 0.0)

    @classmethod
    def answers(cls, query: str) -> bool:
        return query == "most_probable"

    def start(self, field: Field, query: str, rng: np.random.Generator) -> Run:
        if not self.answers(query):
            raise Unsupported("trws gives only the most probable assignment")
        return _Passing(self, prune(field))


class _Passing(Run):
    def __init__(self, settings: TRWS, field: Field) -> None:
        self.field = field
        self.tables, pairs = as_pairs(field)
        self.sweeper = Sweeper(pairs)
        self.iterations = settings.iterations
        default = _LARGE_GAP if self.sweeper.is_large else _GAP
        self.tolerance = default if settings.tolerance is None else settings.tolerance
        self.best = np.empty(0, np.int32)  # states of `tables`
        self.energy = np.inf  # of `best`, when that was last measured
        self.bounds: list[float] = []
        self.gaps: list[float] = []  # between the energy and the bound, at each measuring
        self.converged = False

    def step(self) -> None:
        """A sweep each way. Assignments are read in the two directions by turns."""
        turn = len(self.bounds) % _DECODE_EVERY
        self.done = len(self.bounds) + 1 == self.iterations
        self.sweeper.visit(sweep, forward=True)
        if turn == _DECODE_EVERY // 2:
            self._read_assignment(forward=False)
        shares = self.sweeper.visit(sweep, forward=False)
        self.bounds.append(self.sweeper.bound(sum(shares)))
        if turn == 0 or self.done:
            self._read_assignment(forward=True)
            self.energy = self.tables.energy(self.best)
            self.gaps.append(self.energy - self.bounds[-1])
            self.converged = self._gap_is_closed() or self._has_stalled()
            if self.converged and self.tolerance > 0:
                self.done = True

    def _read_assignment(self, forward: bool) -> None:
        states = self.tables.completed(decode(self.sweeper, forward))
        if self.energy < np.inf:
            self.best = fuse(self.tables, self.best, states)
        else:  # no allowed one has been seen yet
            self.best = states
            self.energy = self.tables.energy(states)

    def _gap_is_closed(self) -> bool:
        gap = self.gaps[-1]
        if gap <= 0:
            return True
        if gap == np.inf or gap > self.tolerance * (self.energy - self.sweeper.floor):
            return False  # known without a pass over the model
        return gap <= self.tolerance * excess(self.tables, self.best, self.sweeper.unit)

    def _has_stalled(self) -> bool:
        return len(self.gaps) > _PATIENCE and self.gaps[-1] >= _PROGRESS * self.gaps[-1 - _PATIENCE]

    def solution(self) -> Solution:
        field = self.field
        states = field.completed(self.best)
        has_latents = self.tables.declared > field.declared
        # On a model so large that it is in single precision, a descent gains too little for its time.
        if self.energy == np.inf or has_latents or not self.sweeper.is_single:
            states = round_off(field, beliefs(self.sweeper, field), states)
        if has_latents:  # they were minimised, where the model sums them, so the bound is not this model's
            return Solution(states, converged=self.converged, advice="raise iterations")
        return Solution(
            states,
            converged=self.converged,
            lower_bound=min(max(self.bounds), field.energy(states)),
            trace=tuple(self.bounds),
            advice=f"the energy is {self.gaps[-1]:.3g} above the bound; raise iterations",
        )
