"""Ancestral sampling of a Bayesian network: each variable is drawn after its parents, from its own table.

    for v in topological order:   x_v ~ p(. | x at the parents of v)

The draws are exact and independent at any tree-width. Evidence changes only the distribution of its own
ancestors, the *core*. So the core is drawn first, given the evidence, and the loop above does the rest.

If the core is too wide for the junction tree, it is drawn by that loop too, with each observed variable held
at its state e_v. Such a draw has the weight (Fung and Chang, 1989; Shachter and Peot, 1989)

    w = product over observed v of p(e_v | x at the parents of v),   whose mean is p(evidence).

Keeping it with a chance that follows w leaves exact draws, and weighted frequencies estimate the marginals.

    forward     many draws side by side
    tables      the kernels. The loop above is `_draw_in_turn`
    rejection   exact draws of a core that is too wide
    weighting   marginals and ln Z, with their errors
"""

import math
from contextlib import suppress
from typing import ClassVar

import attrs
import numpy as np

from msrf_graph.backends.ancestral.forward import Forward
from msrf_graph.backends.ancestral.rejection import by_rejection
from msrf_graph.backends.ancestral.weighting import ExactCore, Weighting
from msrf_graph.backends.junction_tree import MAX_MEMORY, JunctionTree
from msrf_graph.backends.junction_tree.draft import Estimate
from msrf_graph.backends.junction_tree.tree import estimate, is_too_small_to_prune
from msrf_graph.backends.shared.backend import Backend, Solution, setting
from msrf_graph.errors import TooLarge, Unsupported
from msrf_graph.model.field import Field
from msrf_graph.model.network import flaw_of, is_network
from msrf_graph.model.pruning import pruned

_COSTLY = 1e8  # table entries of a core, from which rejection is tried first
_ENTRIES_A_NANOSECOND = 4  # of `max_work`, for each nanosecond that weighted draws may take
_FEW_STATES = 2000  # in all draws, up to which a small network is sooner drawn as one core


@attrs.frozen
class Ancestral(Backend):
    """For Bayesian networks: exact draws, and from them marginals and ln Z to within `tolerance`.

    The junction tree draws the ancestors of the evidence if that takes at most `max_memory` bytes and
    `max_work` table entries. Weighted draws may take a quarter as many nanoseconds.
    """

    name: ClassVar[str] = "ancestral"
    takes_families: ClassVar[bool] = True

    max_memory: float = setting(MAX_MEMORY, 0.0)
    max_work: float = setting(4e10, 0.0)
    tolerance: float = setting(0.002, 0.0)

    @classmethod
    def suits(cls, field: Field) -> bool:
        return is_network(field, evidence=True)

    def sample(self, field: Field, n: int, rng: np.random.Generator) -> Solution:
        self._check(field)
        if n * len(field.cardinalities) <= _FEW_STATES and is_too_small_to_prune(field, self.max_memory):
            return attrs.evolve(JunctionTree(self.max_memory).sample(field, n, rng), backend=self.name)
        core = pruned(field)
        known = self._draw_core(core.field, n, rng) if core.kept.any() else np.empty((n, 0), np.int32)
        return Solution(Forward(field, core).draws(known, rng), exact=True, backend=self.name)

    def _draw_core(self, core: Field, n: int, rng: np.random.Generator) -> np.ndarray:
        """Exact draws (n, its variables). Rejection goes first if even planning a junction tree is costly."""
        first_look = estimate(core, self.max_memory, "sample", give_up=_COSTLY)
        if not first_look.complete:
            with suppress(TooLarge):
                return by_rejection(core, n, min(first_look.work, self._sampling_work), rng)
        if self.eliminates(core):
            return JunctionTree(self.max_memory).sample(core, n, rng).values
        return by_rejection(core, n, self._sampling_work, rng)

    def marginals(self, field: Field, rng: np.random.Generator) -> Solution:
        return self.start(field, "marginals", rng).finish()

    def log_partition(self, field: Field, rng: np.random.Generator) -> Solution:
        self._check(field)
        return self.start(pruned(field).field, "log_partition", rng).finish()

    def start(self, field: Field, query: str, rng: np.random.Generator) -> Weighting:
        """A run of "marginals" or "log_partition", which draws more at each step."""
        self._check(field)
        core = pruned(field)
        exact_core = None
        if cost := self.eliminates(core.field, give_up=self.max_work):
            exact_core = ExactCore(core, JunctionTree(self.max_memory), cost.work)
        return Weighting(field, query, exact_core, self.tolerance, self._sampling_work, rng)

    def eliminates(self, core: Field, give_up: float = math.inf) -> Estimate | None:
        """What the junction tree takes for this core, unless that is too much."""
        cost = estimate(core, self.max_memory, "sample", give_up)
        return cost if cost.fits(self.max_memory, self.max_work) else None

    @property
    def _sampling_work(self) -> float:
        return self.max_work / _ENTRIES_A_NANOSECOND

    def _check(self, field: Field) -> None:
        if flaw := flaw_of(field, evidence=True):
            raise Unsupported(f"ancestral sampling needs a Bayesian network, and here {flaw}")
