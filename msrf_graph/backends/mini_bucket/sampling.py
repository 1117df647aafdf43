"""Rounds of particle filters: how wide they are, and what is made of their outcomes."""

import math

import numpy as np

from msrf_graph.backends.mini_bucket.elimination import Elimination, Steps
from msrf_graph.backends.mini_bucket.estimates import Pool
from msrf_graph.backends.mini_bucket.filters import Outcome, filtered, soft_minimum
from msrf_graph.backends.mini_bucket.findings import Findings
from msrf_graph.backends.mini_bucket.partition import Partition
from msrf_graph.backends.mini_bucket.route import route_of
from msrf_graph.backends.mini_bucket.selection import Rule
from msrf_graph.backends.shared.arrays import stream

_CAUTION = 0.7  # the power of its weight by which a candidate stays: the messages may overrate the others
_FILTERS = 16  # in a round: enough for an error, and for as many cores
_NARROWEST = 8  # particles, below which a step's overhead is most of its work
_WIDEST = 1 << 15  # more would leave the cache
_TAIL_SHARE = 4  # one particle in so many is completed for the marginals; the others mostly share its past
_BYTES = 12  # for each variable of each particle, beside one for each state
_CANDIDATE_BYTES = 24  # its cost, its chance and a term of a sum
_MOST_MEMORY = 4e8  # of the filters that run at one time, so that outcomes come every second or two
_FIRST_GUESS = 50  # the work of one particle at one step
_COLDNESSES = 3.0, 16.0, 64.0  # to minimise, a filter for each, in typical costs. Models differ in the best


class Sampler:
    """Runs the rounds, and pools their outcomes by the mini-buckets that guided them.

    `pool` is the latest that has had a whole round, and `earlier` is the one before it.
    """

    def __init__(
        self, findings: Findings, query: str, draws: int, memory: float, rng: np.random.Generator
    ) -> None:
        self.findings = findings
        self.draws = draws
        self.rng = rng
        self.pool: Pool | None = None
        self.earlier: Pool | None = None
        self._needs_particles = query in ("marginals", "sample")
        self._memory = min(memory, _MOST_MEMORY)
        self._particle_work = float(_FIRST_GUESS * len(findings.field.cardinalities))
        self._filling: Pool | None = None  # the pool of the latest round, which may not have ended
        self._partition: Partition | None = None  # and its mini-buckets

    def round(self, elimination: Elimination, work: float) -> Steps:
        """Run filters for about so much work."""
        route = route_of(elimination)
        count = len(_COLDNESSES) if self.findings.minimise else _FILTERS
        states = elimination.partition.cardinalities
        particle_bytes = _BYTES * len(states) + states.sum() + _CANDIDATE_BYTES * states.max()
        room = self._memory / particle_bytes  # for so many particles, in all filters that run at one time
        affordable = work / count / self._particle_work
        width = int(max(min(affordable, room / 2, _WIDEST), _NARROWEST))
        tail_width = max(width // _TAIL_SHARE, 1) if self._needs_particles else 1
        if self._filling is None or self._partition is not elimination.partition:
            self._filling = Pool(elimination.model, self.draws)
            self._partition = elimination.partition
        pool = self._filling
        rules = [self._rule(width, number) for number in range(count)]
        spent = 0.0
        at_once = max(int(room / width), 1)
        for first in range(0, count, at_once):
            outcomes: list[Outcome] = []
            for done in filtered(elimination, route, rules[first : first + at_once], tail_width, outcomes):
                spent += done
                yield done
            yield self._learn(elimination, outcomes, rules[0].ceiling)
            if not self.findings.minimise:
                for outcome in outcomes:
                    pool.add(outcome, width, self.rng)
        self._particle_work = spent / count / width
        if pool is not self.pool and (self.pool is None or not pool.is_empty):
            self.earlier = self.pool
            self.pool = pool

    def backtrack(self, elimination: Elimination) -> Steps:
        """Where no bucket is split, one particle finds the least energy."""
        outcomes: list[Outcome] = []
        rule = Rule(width=1, coldness=1.0, minimise=True, ceiling=math.inf, stream=0)
        yield from filtered(elimination, route_of(elimination), [rule], 1, outcomes)
        yield self.findings.offer_particle(elimination.model, outcomes[0].states[:, 0])

    def _rule(self, width: int, number: int) -> Rule:
        findings = self.findings
        if not findings.minimise:
            return Rule(width, _CAUTION, False, math.inf, stream(self.rng))
        ceiling = findings.ceiling - findings.rounding()  # only a better assignment is of use
        return Rule(width, _COLDNESSES[number] / findings.unit, True, ceiling, stream(self.rng))

    def _learn(self, elimination: Elimination, outcomes: list[Outcome], ceiling: float) -> float:
        """Take what the filters prove, and return the work."""
        findings = self.findings
        for outcome in outcomes:
            if findings.minimise:
                findings.raise_floor(min(outcome.covered, outcome.missed, ceiling))
            else:
                findings.raise_floor(soft_minimum(np.array([outcome.covered, outcome.missed])))
                findings.lower_ceiling(outcome.covered)
        best = min(outcomes, key=lambda outcome: outcome.covered)
        if not len(best.shares):
            return 0.0
        return findings.offer_particle(elimination.model, best.states[:, best.shares.argmax()])
