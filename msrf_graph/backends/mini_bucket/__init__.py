"""Weighted mini-bucket elimination (Liu and Ihler, 2011): proved bounds, and a guide for sampling.

As in the junction tree, variables are eliminated one at a time. But a bucket that would be too large is split
into *mini-buckets* r, with costs c_r and weights w_r that add up to 1. Each sends a message of its own:

    m_r(s_r) = -w_r ln sum_x exp(-c_r(x, s_r) / w_r), or min_x c_r(x, s_r)

By Hölder's inequality these add up to no more than the whole bucket's message. So the last messages bound ln
Z from above, or the least energy from below. Passes back and forth tighten the bound: they shift costs among
a bucket's mini-buckets until those agree on the variables that they share, and tune the weights.

The messages also tell what a partial configuration leads to. So they guide importance sampling (Liu, Fisher
and Ihler, 2015), here as independent particle filters, which estimate ln Z and the marginals, or look for the
least energy. Then it all starts again with larger tables, until no bucket is split or the tables may grow no
more.

That loop is `Bounding._solve`, and the formula above is `passes._eliminate`.

    growth       which mini-buckets to try: `ordering` gives orders, and `partition` splits the buckets
    tables       the model in one order, without its forbidden states
    passes       the messages and beliefs; `elimination` holds their arrays
    particles    the steps of a particle filter, along a `route`, with its `selection` and `lookahead`
    sampling     rounds of `filters`
    estimates    from filters to ln Z, marginals and their errors
    findings     the bounds so far, with those from the other side: `mean_field`, and exact sums over regions
    rough        bounds for a model that is too large for all this
    answers      the solution
"""

import math
from contextlib import suppress
from typing import ClassVar

import attrs
import numpy as np

from msrf_graph.backends.junction_tree import JunctionTree
from msrf_graph.backends.mini_bucket import rough
from msrf_graph.backends.mini_bucket.answers import Answers
from msrf_graph.backends.mini_bucket.elimination import Elimination, Steps
from msrf_graph.backends.mini_bucket.findings import Findings
from msrf_graph.backends.mini_bucket.growth import Growth, check_room
from msrf_graph.backends.mini_bucket.sampling import Sampler
from msrf_graph.backends.shared.backend import Iterative, Run, Solution, setting
from msrf_graph.backends.shared.feasibility import prune
from msrf_graph.errors import TooLarge
from msrf_graph.model.field import Field

_STEP_WORK = 1e5  # the Python around one step
_LEAST_FIRST_LOOK = 1e7  # work, for the bounds that come before the first pass
_MOST_FIRST_LOOK = 2e9
_TRIAL_SHARE = 0.4  # of the memory, for the best tables and for their rival. Particles have the rest
_PASSES = 3  # back and forth, as a rule
_MOST_PASSES = 100  # however much each gains
_FAIR_GAIN = 0.005  # of the gap between the bounds: a pass that gains as much is followed by another
_CLEAR_GAIN = 0.1  # nats, or typical costs, for which it is worth leaving the samples so far
_LITTLE_GAIN = 0.01  # nats, or typical costs: a pass that gains no more is the last
_ROUND_SHARE = 0.25  # of the work so far, for a round of sampling


@attrs.frozen
class MiniBucket(Iterative):
    """Proved bounds on ln Z and on the least energy, and answers by importance sampling between them.

    It stops when the answer is exact, or its error is under `tolerance`, or after `max_work`, in about
    nanoseconds of one core. Its tables grow until one pass visits `max_pass` entries, or they fill
    `max_memory` bytes. Its trace is the mini-buckets' bound.
    """

    name: ClassVar[str] = "mini-bucket"
    takes_families: ClassVar[bool] = True

    max_work: float = setting(1e10, 0.0)
    max_memory: float = setting(2e9, 0.0)
    max_pass: float = setting(math.inf, 0.0)
    tolerance: float = setting(0.002, 0.0)

    def start(self, field: Field, query: str, rng: np.random.Generator) -> "Bounding":
        return Bounding(self, field, query, rng)

    def log_partition(self, field: Field, rng: np.random.Generator) -> Solution:
        return Bounding(self, field, "log_partition", rng).finish()

    def sample(self, field: Field, n: int, rng: np.random.Generator) -> Solution:
        """Draws by resampling the particles, so some may repeat. With no bucket split they are exact."""
        solution = Bounding(self, field, "sample", rng, n).finish()
        if solution.exact:
            return attrs.evolve(solution, values=JunctionTree().sample(field, n, rng).values)
        return solution


class Bounding(Run):
    """A run of `MiniBucket`.

    Its methods are generators of `Steps`: each `yield` reports the work just done, and is a place to pause.
    An elimination's `cost` is a lower bound on -ln Z or on the least energy, so the higher is the better.
    """

    def __init__(
        self, settings: MiniBucket, field: Field, query: str, rng: np.random.Generator, draws: int = 0
    ) -> None:
        self.settings = settings
        self.rng = rng
        self.minimise = query == "most_probable"
        tables = prune(field).expanded(minimise=self.minimise)
        check_room(tables, _TRIAL_SHARE * settings.max_memory)
        self.findings = Findings(prune(tables), self.minimise)
        memory_for_particles = (1 - 2 * _TRIAL_SHARE) * settings.max_memory
        self.sampler = Sampler(self.findings, query, draws, memory_for_particles, rng)
        self.answers = Answers(field, query, self.findings, self.sampler)
        self._steps = self._solve()

    def step(self) -> None:
        work = next(self._steps, None)
        self.work += _STEP_WORK + (work or 0.0)
        self.done = work is None or self.work >= self.settings.max_work

    def solution(self) -> Solution:
        return self.answers.solution()

    def offer(self, states: np.ndarray) -> None:
        """For `most_probable`: an assignment from elsewhere. A good one lets the filters prove more."""
        self.work += self.findings.offer(self.findings.field.completed(states))

    def _solve(self) -> Steps:
        """Rough bounds, and small mini-buckets. Then sampling and better mini-buckets, by turns."""
        settings = self.settings
        findings = self.findings
        work = np.clip(rough.work_of_starting(findings.field), _LEAST_FIRST_LOOK, _MOST_FIRST_LOOK)
        yield from findings.first_look(float(work))
        growth = Growth(findings.field, settings.max_pass, _TRIAL_SHARE * settings.max_memory, self.rng)
        yield growth.take_work()
        self.best = Elimination(*growth.first, self.minimise)
        yield from self._tighten(self.best)
        while not self.best.is_exact:
            self.answers.note_beliefs(self.best)
            yield from self.sampler.round(self.best, _ROUND_SHARE * self.work)
            yield from findings.try_harder(self.best, _ROUND_SHARE * self.work, self.rng)
            if self.answers.are_within(settings.tolerance):
                return
            yield from self._improve(growth)
        yield from self._read_exact(self.best)

    def _improve(self, growth: Growth) -> Steps:
        """Try other mini-buckets, and keep those with the best bound. If none is better, tighten the old."""
        old = self.best.partition
        for trial in growth.trials(self.work):
            yield growth.take_work()
            if trial is None:
                continue
            rival = Elimination(*trial, self.minimise)
            yield from self._tighten(rival)
            if rival.is_exact or rival.cost > self.best.cost + _CLEAR_GAIN * self.findings.unit:
                self.best = rival
                growth.model = trial.model
            if rival.is_exact:
                return
            del rival  # frees its memory before the next is made
        if self.best.partition is old:
            yield from self._tighten(self.best)

    def _tighten(self, elimination: Elimination) -> Steps:
        """A first pass forward, and then passes back and forth for as long as they pay."""
        if not elimination.trace:
            yield from elimination.forward()
            self.findings.note_pass(elimination.cost)
        for passes in range(_MOST_PASSES):
            if elimination.is_exact or not self._pays(elimination, passes):
                return
            yield from elimination.backward()
            yield from elimination.forward()
            self.findings.note_pass(elimination.cost)

    def _pays(self, elimination: Elimination, passes: int) -> bool:
        """Whether one more pass is worth its work, after so many."""
        change = abs(elimination.gain)
        if change <= _LITTLE_GAIN * self.findings.unit:
            return False
        # A rival that is behind goes on while it keeps up with the best's early passes.
        if elimination.cost < self.best.cost:
            early = self.best.trace[: len(elimination.trace)]
            return elimination.cost + change > max(early)
        return passes < _PASSES or change > _FAIR_GAIN * (self.findings.ceiling - elimination.cost)

    def _read_exact(self, elimination: Elimination) -> Steps:
        """No bucket is split, so the passes are the junction tree's."""
        if self.minimise:
            yield from self.sampler.backtrack(elimination)
        else:
            self.findings.lower_ceiling(elimination.cost)
        if self.answers.query == "marginals":
            yield from elimination.backward()
            self.answers.note_beliefs(elimination)
        self.answers.exact = True


def bounds(field: Field, max_work: float, rng: np.random.Generator) -> tuple[float, float]:
    """A proved lower and upper bound on ln Z, for any model, in about `max_work` or else in linear time.

    The lower is -inf if no allowed assignment is found, and the upper is inf if a family tells only its cost.
    """
    if rough.work_of_starting(field) <= max_work:
        with suppress(TooLarge):
            run = Bounding(MiniBucket(max_work), field, "log_partition", rng)
            run.finish()
            return run.findings.bounds_on_log_z()
    with suppress(TooLarge):
        field = field.expanded(rough.is_bounded_whole)
    findings = Findings(field, minimise=False)
    for _ in findings.first_look(max_work):
        pass
    return findings.bounds_on_log_z()
