"""The labels of the default method's field, and what each earns.

Under each pose a part looks for a few nearby *runs*: stretches of chain as long as itself. A run earns

    (the length that it follows + the turns that it follows) * nearness * (share of its chain) ** 0.7

Turns count most, as straight edges are everywhere. The last term is the share of the whole chain that the
part explains: a chain that runs on beyond the part probably belongs to something else. This is why a large
part earns more than the sum of its pieces. Each piece of a long contour explains little of it, while a part
that follows it from end to end explains it all.

The earnings are booked to the pieces on which they were made. So a piece has runs at each level: its own,
and those of the larger parts that hold it.
"""

from typing import NamedTuple

import numpy as np

from msrf_append.probes import PROBES, Parts, Probes, place_probes
from msrf_graph.kernels import exp, in_parallel, inline, kernel, loop
from msrf_imaging.detections.poses import Poses
from msrf_imaging.detections.scene import Level
from msrf_imaging.detections.template import Template
from msrf_imaging.detections.warping import nearby

RUNS = 4  # of a part, and of a piece at one level; each on a chain of its own
SHAPE = 0.02  # in diagonals: the deviation of a chain from a part, once the part is shifted onto it
_POSES_A_TASK = 8
_REACH = 0.11  # how far a part may be from where the pose puts it, in diagonals
_LOOKS = 50  # along a diagonal's length of chain, so many middles are tried
_AGREEMENT = 0.7  # the least cosine between a part and a run, at their middles
_SHIFT, _ANGLE = 0.11, 0.45  # deviations: of the whole part in diagonals, and of a direction in radians
_SLIDING = 0.3  # the weight of a miss along the chain, beside one across it
_WANDERED = 0.06  # in diagonals: a chain this far from the part has half a say in the part's shift
_HOPELESS = 12.0  # a misfit that earns too little to be worth an exponential
_PER_LENGTH, _PER_TURN = 6.0, 20.0  # nats for following a diagonal's length, and a radian's turn
_SHARE_POWER = 0.7  # under 1, since edge linking sometimes joins an object's contour to another's
_BY_CHANCE = 0.8  # nats that a piece must earn, to be better than nothing


class Runs(NamedTuple):
    """Each is (poses, pieces, levels, RUNS), unless it says otherwise. A cost of inf marks an empty place."""

    costs: np.ndarray
    chains: np.ndarray
    middles: np.ndarray  # the chain point under the piece's middle, which may be past the chain's end
    ways: np.ndarray  # +1 or -1: the direction along the chain
    shifts: np.ndarray  # from the posed part to the run, complex, in diagonals
    lengths: np.ndarray  # (poses, pieces) in pixels
    centres: np.ndarray  # (poses, pieces) complex, in diagonals
    sizes: np.ndarray  # (poses,)


def find_runs(template: Template, parts: Parts, level: Level, poses: Poses) -> Runs:
    """Each piece's best runs at each level, under each pose."""
    count, pieces = len(poses.sizes), len(parts.bounds) - 1
    shape = (count, pieces, parts.levels.max() + 1, RUNS)
    probes = place_probes(template, parts, poses)
    middles = np.arange(pieces) * PROBES + PROBES // 2  # the first parts are the pieces themselves
    runs = Runs(
        costs=np.full(shape, np.inf),
        chains=np.full(shape, -1),
        middles=np.zeros(shape, np.int64),
        ways=np.zeros(shape, np.int64),
        shifts=np.zeros(shape, complex),
        lengths=probes.lengths.take(middles, axis=1) * PROBES,
        centres=probes.points.take(middles, axis=1) / poses.sizes[:, None],
        sizes=poses.sizes,
    )

    def fill(first: int) -> None:
        _fill(parts, level, probes, runs, first, min(first + _POSES_A_TASK, count))

    in_parallel(fill, range(0, count, _POSES_A_TASK))
    return runs


@loop
def _compare(
    level: Level,
    probes: Probes,
    pose: int,
    size: float,
    first: int,
    middle: int,
    way: int,
    earned: np.ndarray,
) -> complex:
    """Fill `earned` with what a run earns on each piece of a part, and return its shift in diagonals.

    The part's probes begin at `first`. The run has the chain point `middle` under the middle one.
    """
    chains, count = level.chains, len(earned) * PROBES
    start, stop = chains.starts[chains.owners[middle]], chains.starts[chains.owners[middle] + 1]
    points, arcs, centre = probes.points[pose], probes.arcs[pose], first + count // 2

    shift, votes = 0j, 0.0
    for k in range(first, first + count):
        at = middle + way * int(arcs[k] - arcs[centre])
        if start <= at < stop:
            miss = chains.points[at] - points[k]
            astray = (miss - (chains.points[middle] - points[centre])) * (1 / (_WANDERED * size))
            vote = 1 / (1 + (astray.real**2 + astray.imag**2) ** 2)
            shift += vote * miss
            votes += vote
    shift *= 1 / votes

    earned[:] = 0
    explained, previous = 0.0, 0.0
    for k in range(first, first + count):
        at = middle + way * int(arcs[k] - arcs[centre])
        quality = 0.0
        if start <= at < stop:
            tangent = way * chains.tangents[at]
            miss = (chains.points[at] - points[k] - shift) * tangent.conjugate() * (1 / (SHAPE * size + 0.5))
            askew = (tangent - probes.headings[pose, k]) * (1 / _ANGLE)
            misfit = _SLIDING * miss.real**2 + miss.imag**2 + askew.real**2 + askew.imag**2
            if misfit < _HOPELESS:
                fit = exp(-0.5 * misfit)
                explained += probes.lengths[pose, k] * min(2 * fit, 1.0)  # half a fit is enough to explain
                quality = fit * np.sqrt(level.saliency[at])
        length = probes.lengths[pose, k] / size * quality
        turn = probes.turns[pose, k] * min(quality, previous)
        earned[(k - first) // PROBES] += _PER_LENGTH * length + _PER_TURN * turn
        previous = quality

    shift *= 1 / size
    nearness = exp(-0.5 * (shift.real**2 + shift.imag**2) / _SHIFT**2)
    factor = nearness * min(explained / (stop - start), 1.0) ** _SHARE_POWER
    for piece in range(len(earned)):
        earned[piece] *= factor
    return shift


@kernel
def _fill(parts: Parts, level: Level, probes: Probes, runs: Runs, first: int, last: int) -> None:
    """Fill in poses first..last-1: each part finds its best runs, and offers them to its pieces."""
    scratch = np.empty(len(parts.pieces))
    costs = np.empty(RUNS)
    best = np.empty((3, RUNS), np.int64)
    chains, middles, ways = best[0], best[1], best[2]
    for pose in range(first, last):
        size = runs.sizes[pose]
        for part in range(len(parts.levels)):
            slot = parts.starts[part]
            earned = scratch[: parts.starts[part + 1] - slot]
            _keep_best(level, probes, pose, size, slot * PROBES, earned, costs, best)
            centre = slot * PROBES + len(earned) * PROBES // 2
            for run in range(RUNS):
                if chains[run] < 0:
                    continue
                shift = _compare(level, probes, pose, size, slot * PROBES, middles[run], ways[run], earned)
                for k in range(len(earned)):
                    member = pose, parts.pieces[slot + k], parts.levels[part]
                    cost = _BY_CHANCE - earned[k]
                    place = _rival(runs.costs[member], runs.chains[member], chains[run])
                    if cost < min(runs.costs[member][place], 0.0):
                        along = (
                            probes.arcs[pose, (slot + k) * PROBES + PROBES // 2] - probes.arcs[pose, centre]
                        )
                        runs.costs[member][place] = cost
                        runs.chains[member][place] = chains[run]
                        runs.middles[member][place] = middles[run] + ways[run] * int(along)
                        runs.ways[member][place] = ways[run]
                        runs.shifts[member][place] = shift


@inline
def _keep_best(
    level: Level,
    probes: Probes,
    pose: int,
    size: float,
    first: int,
    earned: np.ndarray,
    costs: np.ndarray,
    best: np.ndarray,
) -> None:
    """Try the chain points within reach as the middle of a run. `best` (3, RUNS) is chain, middle, way."""
    chains = level.chains
    centre = probes.points[pose, first + len(earned) * PROBES // 2]
    heading = probes.headings[pose, first + len(earned) * PROBES // 2]
    costs[:] = 0
    best[:] = -1
    top, bottom, step, span = nearby(level, centre, _REACH * size)
    for row in range(top, bottom, step):
        for at in range(level.cells[row], level.cells[row + span], max(1, int(size / _LOOKS))):
            middle = level.members[at]
            agreement = (chains.tangents[middle] * heading.conjugate()).real
            miss = chains.points[middle] - centre
            if abs(agreement) < _AGREEMENT or miss.real**2 + miss.imag**2 > (_REACH * size) ** 2:
                continue
            way = np.int64(1 if agreement > 0 else -1)
            _compare(level, probes, pose, size, first, middle, way, earned)
            cost = -earned.sum()
            place = _rival(costs, best[0], chains.owners[middle])
            if cost < costs[place]:
                costs[place] = cost
                best[0, place] = chains.owners[middle]
                best[1, place] = middle
                best[2, place] = way


@inline
def _rival(costs: np.ndarray, chains: np.ndarray, chain: int) -> int:
    """The run that a new one must beat: the one on its own chain, or else the worst."""
    worst = 0
    for place in range(RUNS):
        if chains[place] == chain:
            return place
        if costs[place] > costs[worst]:
            worst = place
    return worst
