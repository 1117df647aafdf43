"""What a ladder chooses between its rounds: the reference, the rungs, and the size of the blocks on each."""

import math

import numpy as np

from msrf_graph.backends.tempering.packs import Pack, Path, repeat
from msrf_graph.backends.tempering.rungs import Rungs, coefficients_of, in_packs, replicas_on
from msrf_graph.backends.tempering.sampler import Sampler
from msrf_graph.backends.tempering.vectors import LANES

_STRAYS = 8  # variables that a fitted reference draws at random, on average
_MOST_STRAYING = 0.2  # of them all

# Gaps between rungs are in the unit of `Record.gaps`.
_NARROW_GAP = 0.9  # about half of the swaps are accepted, which takes replicas along fastest
_WIDE_GAP = 2.2  # beyond it, the bridges get noisy
_LEAST_GAP = 1e-3
_SCANS_PER_RUNG = 8  # in a round, for replicas to travel. With fewer, it is better to have fewer rungs settle

_CHEAP = 4.0  # times the work of single variables: blocks that are used until a race says otherwise
_RACE_MOVES = 2  # of the largest blocks, at least, in the time that each level is given
_MOST_RACE_MOVES = 16  # and at most: further work goes to more packs of runners
_MOST_RACE_PACKS = 8
_AS_FAR = 0.98  # of the winner's distance, which counts as doing equally well


def path_from(sampler: Sampler, marginals: np.ndarray | None, scans: int) -> Path:
    """From the uniform distribution, or from one near the `marginals` of so many scans."""
    reference = sampler.normalised(np.zeros(len(sampler.unary)))
    if marginals is not None:
        variables = max(len(sampler.costs.cliques.cardinalities), 1)
        straying = min(max(_STRAYS / variables, 1 / (1 + scans)), _MOST_STRAYING)
        reference = straying * reference + (1 - straying) * marginals
    costs = -np.log(reference, out=np.zeros(len(reference)), where=sampler.allowed)
    slope = sampler.unary - costs
    costs[~sampler.allowed] = np.inf
    return Path(costs.astype(np.float32), slope.astype(np.float32))


def first_betas(sampler: Sampler) -> np.ndarray:
    """One pack of rungs, which grow geometrically from where the largest cost begins to count."""
    largest = 1 + max(sampler.costs.entries.max(), sampler.unary.max(initial=0), 1)
    betas = np.geomspace(1, float(largest), LANES) - 1
    return betas / betas[-1]


def even_betas(betas: np.ndarray, gaps: np.ndarray, moves: float, most: float) -> np.ndarray:
    """Whole packs of rungs, at `most` so many, with equal gaps.

    `gaps` were measured between the `betas`, which go from 0 to 1. The round has time for so many `moves` of
    a replica.
    """
    positions = np.append(0, np.cumsum(np.maximum(gaps, _LEAST_GAP)))  # of the `betas`, along the ladder
    length = positions[-1]
    affordable = math.sqrt(moves / _SCANS_PER_RUNG)
    wanted = math.ceil(np.clip(affordable, length / _WIDE_GAP, length / _NARROW_GAP)) + 1
    packs = max(min(math.ceil(wanted / LANES), int(most // LANES)), 1)
    count = LANES * packs
    climbing = min(max(2 * wanted, LANES // 2), count)  # a short ladder's spare lanes draw from the model
    even = np.ones(count)
    even[: climbing - 1] = np.interp(np.linspace(0, length, climbing)[:-1], positions, betas)
    return even


def race(
    sampler: Sampler, path: Path, rungs: Rungs, budget: float, position: int
) -> tuple[np.ndarray, float]:
    """For each pack, the level that takes its replicas furthest for the same work; and the race's work.

    Copies of replicas from all along the ladder, the *runners*, are moved by each level. The distance that
    one goes is the number of its variables that have changed. The race may take a `budget` of work.
    """
    packs = len(rungs.states)
    works = np.array([level.work for level in sampler.levels])
    cheap = np.flatnonzero(works <= _CHEAP * works[0])[-1]

    # As many levels take part as can each be given the work of a few moves of the dearest.
    needs = _RACE_MOVES * np.maximum.accumulate(works) * np.arange(1, len(works) + 1)
    works = works[needs <= budget]
    if len(works) <= max(cheap, 1):
        return np.full(packs, cheap), 0.0
    runner_packs, moves = _size_of_race(works, budget / len(works), packs)

    runners = np.linspace(0, len(rungs.betas) - 1, runner_packs * LANES).round().astype(int)  # their rungs
    distances = np.empty((len(works), runner_packs, LANES))
    for index, some in enumerate(runners.reshape(runner_packs, LANES)):
        start = in_packs(replicas_on(rungs.states, some))[0]
        for level, count in enumerate(moves):
            pack = Pack(start.copy(), *coefficients_of(rungs.betas[some])[0])
            move_alone(sampler, level, path, pack, count, position)
            position += count * len(start)
            distances[level, index] = (pack.states != start).reshape(-1, LANES).sum(axis=0)

    # A pack is judged by the runners that came from it, or else by the nearest.
    levels = np.empty(packs, int)
    for index in range(packs):
        from_middle = np.abs(runners - (index * LANES + (LANES - 1) / 2))
        is_near = from_middle <= max(LANES / 2, from_middle.min())
        levels[index] = _winner(distances.reshape(len(works), -1)[:, is_near])
    return levels, float(runner_packs * moves @ works)


def _size_of_race(works: np.ndarray, allowance: float, packs: int) -> tuple[int, np.ndarray]:
    """How many packs run, and how many moves of each level they take, if a level has so much work."""
    longest = _MOST_RACE_MOVES * works.max()
    shortest = _RACE_MOVES * works.max()
    needed = math.ceil(allowance / longest)  # to use the allowance up
    wanted = min(packs, int(allowance / shortest))  # so that each pack of the ladder has its own runners
    runner_packs = min(max(needed, wanted), _MOST_RACE_PACKS)
    return runner_packs, np.round(min(allowance / runner_packs, longest) / works).astype(int)


def _winner(distances: np.ndarray) -> int:
    """From `distances` (levels, runners), the first level that is within a standard error of the best.

    Of levels that do equally well, the first is the cheapest, and leaves the most time for swaps.
    """
    best = distances[distances.sum(axis=1).argmax()]
    behind = _AS_FAR * best - distances
    return int(np.argmax(behind.mean(axis=1) <= behind.std(axis=1) / math.sqrt(len(best))))


def move_alone(sampler: Sampler, level: int, path: Path, pack: Pack, count: int, position: int) -> None:
    """Move a pack so many times at one level, with no swaps."""
    choice = sampler.levels[level].first, sampler.levels[level].end
    no_marginals = np.empty(0)
    repeat(sampler.costs, path, sampler.moves, choice, pack, sampler.scratch(), no_marginals, count, position)
