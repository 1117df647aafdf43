"""Loopy belief propagation on the factor graph, with all messages updated at once.

In costs, with b_v = unary_v + sum_f m_fv the belief of variable v:

    m_fv(x) = -ln sum exp(-(cost_f + sum over f's other variables u of (b_u - m_fu)))

Max-product takes the minimum in place of -ln sum exp. On a tree the fixed point is exact.
"""

from typing import ClassVar

import attrs
import numpy as np

from msrf_graph.backends.arrays import distributions
from msrf_graph.backends.base import Iterative, Run, Solution, setting
from msrf_graph.backends.feasibility import prune, refute
from msrf_graph.backends.loopy_bp.messages import Messages, with_small_tables
from msrf_graph.backends.rounding import round_off
from msrf_graph.model.evidence import ByNode, starting_weights
from msrf_graph.model.field import Field


@attrs.frozen
class LoopyBP(Iterative):
    """Sum-product (marginals, Bethe log Z) and max-product (MAP). Its trace is the messages' change.

    A message becomes `damping * old + (1 - damping) * new`, in costs. The run stops when none changes
    by `tolerance`, relative to 1 + its cost. The default is 1e-9, or 1e-4 on large models whose costs
    let it run in single precision. `tolerance=0` runs every iteration.
    """

    name: ClassVar[str] = "loopy-bp"

    iterations: int = setting(1000, 1)
    damping: float = setting(0.5, 0.0, below=1)
    tolerance: float | None = setting(None, 0.0)
    init: ByNode | None = attrs.field(default=None, eq=False, repr=False)

    def start(self, field: Field, query: str, rng: np.random.Generator) -> Run:
        return _Propagation(self, prune(with_small_tables(field)), minimise=query == "most_probable")

    def log_partition(self, field: Field, rng: np.random.Generator) -> Solution:
        return self.marginals(field, rng)


class _Propagation(Run):
    def __init__(self, settings: LoopyBP, field: Field, minimise: bool) -> None:
        self.settings, self.field, self.minimise = settings, field, minimise
        self.messages = Messages(field, minimise, needs_double=0 < (settings.tolerance or 0) < 1e-5)
        self.tolerance = settings.tolerance or self.messages.precision
        self.trace: list[float] = []
        self.converged = False
        if settings.init is not None:
            self.messages.lean_towards(starting_weights(field, settings.init))

    def step(self) -> None:
        self.trace.append(self.messages.update(self.settings.damping))
        self.converged = self.trace[-1] < self.tolerance and (
            len(self.trace) > 1 or self.settings.init is None
        )
        self.done = (self.converged and self.settings.tolerance != 0) or len(
            self.trace
        ) == self.settings.iterations

    def solution(self) -> Solution:
        beliefs = self.messages.beliefs()
        values, log_normalisers = distributions(self.field, beliefs)
        log_z = None
        if self.minimise:
            values = round_off(self.field, beliefs, self.messages.decode())
        else:
            log_z = self.messages.bethe(log_normalisers)
            refute(self.field, beliefs)
        advice = f"messages still change by {self.trace[-1]:.2g}; raise iterations or damping, or use 'gibbs'"
        return Solution(values, converged=self.converged, log_z=log_z, trace=tuple(self.trace), advice=advice)
