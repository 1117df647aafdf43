"""One ladder: its replicas, and the ever longer rounds between which it is tuned. It can be pickled."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.shared.arrays import stream
from msrf_graph.backends.tempering import tuning
from msrf_graph.backends.tempering.costs import penalties
from msrf_graph.backends.tempering.rungs import Record, Rungs, coefficients_of, in_packs, replicas_on
from msrf_graph.backends.tempering.sampler import Sampler
from msrf_graph.backends.tempering.vectors import LANES
from msrf_graph.kernels import checkpoint

_FEWEST_SCANS = 8  # in a round
_SHORTEST_ROUND = 2e5  # work
_GROWTH = 0.6  # a round's work, beside all before it
_BURN_IN = 0.2  # of a ladder's work. Rounds that began before then are forgotten
_RACE_SHARE = 0.08  # of a round's work
_LONGEST_RACE = 1e8  # work
_LONGEST_CALL = 2e8  # work, so that Ctrl-C is heard
_NEGLIGIBLE = 1e-100  # a weight that counts only where there is no other

_CALL_WORK = 40_000.0  # of the Python around a kernel
_TUNING_WORK = 200_000.0
_COPYING_WORK = 4.0  # in tuning, for each state of each replica

_NO_DRAWS = np.empty((0, 0), np.int32)

Scan = Callable[..., int]
"""The package's loop, `scan`."""


class Round(NamedTuple):
    """What the scans between two tunings have measured."""

    began: float  # the ladder's work by then
    work: float
    marginals: np.ndarray  # flat
    log_z: float
    arrivals: int  # of replicas from the reference


class Ladder:
    """Its replicas start at the allowed states `start` (V,), and a scan takes about `most_work` at most.

    If `fitted`, its reference is at first near those states, and later near its own marginals. Otherwise the
    reference is uniform.
    """

    def __init__(
        self, sampler: Sampler, start: np.ndarray, most_work: float, rng: np.random.Generator, fitted: bool
    ) -> None:
        self.fitted = fitted
        self.rounds: list[Round] = []
        self.work = 0.0
        self.scans = 0
        self._most_work = most_work
        self._rng = np.random.default_rng(stream(rng))
        self._owed = 0.0  # the work that `advance` was asked for and has not done; negative if it did more
        self._scanned = 0  # in this round,
        self._length = 0  # which has so many scans

        seen = None
        if fitted:
            seen = np.zeros(len(sampler.unary))
            seen[sampler.costs.cliques.offsets[:-1] + start] = 1
        self.path = tuning.path_from(sampler, seen, 0)
        self._arrange(tuning.first_betas(sampler), np.tile(start, (LANES, 1)), rising=np.zeros(LANES, bool))
        self._begin_round(sampler)

    def advance(self, scan: Scan, sampler: Sampler, work: float) -> None:
        """Scan and tune for about so much work. What is done beyond that is taken off the next call."""
        until = self.work + self._owed + work
        while self.work < until or not self.scans:
            if self._scanned == self._length:
                self._tune(sampler)
            count = math.ceil(max(min(until - self.work, _LONGEST_CALL), 1) / self._scan_work)
            count = min(count, self._length - self._scanned)
            self._take_scans(scan, sampler, count, _NO_DRAWS)
        self._owed = until - self.work

    def draws(self, scan: Scan, sampler: Sampler, count: int, work: float) -> np.ndarray:
        """Draws (count, V) from further scans. They are spaced over so much work, or a scan apart."""
        draws = np.empty((count, len(sampler.costs.cliques.cardinalities)), np.int32)
        if not count:
            return draws
        spacing = max(int(work / self._scan_work / count), 1)  # scans between two draws
        longest = max(int(_LONGEST_CALL / self._scan_work), 1)  # scans in one call
        draws_per_call = max(longest // spacing, 1)
        for some in np.array_split(draws, math.ceil(count / draws_per_call)):
            for done in range(0, spacing, longest):  # once, unless a single draw takes several calls
                self._take_scans(scan, sampler, len(some) * min(spacing - done, longest), some)
        self._length = max(self._length, self._scanned)
        return draws

    def kept(self, sampler: Sampler) -> list[Round]:
        """The rounds after the burn-in. The last is the one in progress."""
        numerators, denominators = self._record.bridges.T
        log_z = float(np.sum(numerators - denominators)) - sampler.costs.floor
        # A variable that no block has held in this round keeps its marginal from the last.
        earlier = self.rounds[-1].marginals if self.rounds else 0.0
        marginals = sampler.normalised(self._record.marginals + _NEGLIGIBLE * earlier)
        present = Round(self._began, self._scanned * self._scan_work, marginals, log_z, self._arrivals)
        return [ended for ended in self.rounds if ended.began >= _BURN_IN * self.work] + [present]

    def _take_scans(self, scan: Scan, sampler: Sampler, count: int, draws: np.ndarray) -> None:
        checkpoint()
        self._arrivals += scan(
            sampler.costs,
            self.path,
            sampler.moves,
            self.rungs,
            sampler.scratch(),
            self._record._replace(draws=draws),
            self.scans,
            count,
            stream(self._rng),
        )
        self.scans += count
        self._scanned += count
        self.work += count * self._scan_work + _CALL_WORK

    def _tune(self, sampler: Sampler) -> None:
        """End a round, and begin the next with a new reference and new rungs."""
        self.rounds = self.kept(sampler)
        if self.fitted:
            self.path = tuning.path_from(sampler, mean_marginals(self.rounds), self.scans)
        old = self.rungs
        climbed = old.betas[: old.top + 1]
        move_work = self._scan_work / len(old.betas)  # of one replica
        most_rungs = self._most_work / move_work
        moves = _GROWTH * self.work / move_work  # in the next round
        betas = tuning.even_betas(climbed, self._record.gaps / self._scanned, moves, most_rungs)
        sources = np.arange(len(betas))  # for each new rung, the old one whose replica it gets
        if not np.array_equal(betas < 1, old.betas < 1):  # each rung gets a copy of the nearest replica
            sources = np.interp(betas, climbed, np.arange(len(climbed))).round().astype(int)
        self._arrange(betas, replicas_on(old.states, sources), old.rising[sources])
        self._begin_round(sampler)

    def _arrange(self, betas: np.ndarray, replicas: np.ndarray, rising: np.ndarray) -> None:
        """Put the `replicas` (R, V) on rungs at these `betas`."""
        self.rungs = Rungs(
            states=in_packs(replicas),
            betas=betas,
            penalties=penalties(betas),
            coefficients=coefficients_of(betas),
            top=int(np.searchsorted(betas, 1.0)),
            choices=np.zeros((len(betas) // LANES, 2), np.int64),
            rising=rising,
            energies=np.zeros(len(betas)),
            violations=np.zeros(len(betas)),
        )
        self.work += _TUNING_WORK + _COPYING_WORK * replicas.size

    def _begin_round(self, sampler: Sampler) -> None:
        """Choose each pack's blocks, and start a new record."""
        work = max(_GROWTH * self.work, _SHORTEST_ROUND)
        budget = min(_RACE_SHARE * work, _LONGEST_RACE)
        self.levels, spent = tuning.race(sampler, self.path, self.rungs, budget, stream(self._rng))
        self.work += spent
        levels = [sampler.levels[level] for level in self.levels]
        self.rungs.choices[:] = [(level.first, level.end) for level in levels]
        self._scan_work = sum(level.work for level in levels)

        top = self.rungs.top
        self._record = Record(
            marginals=np.zeros(len(sampler.unary)),
            gaps=np.zeros(top),
            bridges=np.full((top, 2), -np.inf),
            draws=_NO_DRAWS,
        )
        self._began = self.work
        self._length = max(_FEWEST_SCANS, int(work / self._scan_work))
        self._scanned = 0
        self._arrivals = 0


def mean_marginals(rounds: list[Round]) -> np.ndarray:
    """Each round counts by its work."""
    return np.average([each.marginals for each in rounds], axis=0, weights=[each.work for each in rounds])


def mean_log_z(rounds: list[Round]) -> float:
    return sum(each.work * each.log_z for each in rounds) / total_work(rounds)


def total_work(rounds: list[Round]) -> float:
    return sum(each.work for each in rounds)
