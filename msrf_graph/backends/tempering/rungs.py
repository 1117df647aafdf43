"""The replicas on a ladder's rungs, and the steps of a scan: move, compare, swap and record.

With d_k as in the swaps, the replicas x on rung k and y on rung k + 1 also give

    Z_(k+1) / Z_k = mean of exp(-d_k(x) / 2) / mean of exp(d_k(y) / 2)

which is the geometric bridge (Meng and Wong, 1996).
"""

import math
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.tempering.costs import StoredCosts, penalties
from msrf_graph.backends.tempering.energies import measure
from msrf_graph.backends.tempering.moves import JoinedMoves, move_for
from msrf_graph.backends.tempering.packs import Pack, Path, Scratch, redraw
from msrf_graph.backends.tempering.vectors import LANES
from msrf_graph.kernels import inline, loop

_WIDEST_GAP = 8.0  # so that a round multiplies the rungs only so far


class Rungs(NamedTuple):
    """R rungs in P packs. The first is the reference, and those from `top` on are the model."""

    states: np.ndarray  # (P, V * LANES) uint16
    betas: np.ndarray  # (R,)
    penalties: np.ndarray  # (R,)
    coefficients: np.ndarray  # (P, 2, LANES) those two in float32, for each `Pack`
    top: int
    choices: np.ndarray  # (P, 2) each pack takes the moves first:end by turns
    rising: np.ndarray  # (R,) whether a replica has been at the reference since it was last at the top
    energies: np.ndarray  # (R,) as `measure` gives them
    violations: np.ndarray  # (R,)


class Record(NamedTuple):
    """Sums over scans."""

    marginals: np.ndarray  # (S,)
    gaps: np.ndarray  # (top,) how far each rung is from the next, by `_gap`
    bridges: np.ndarray  # (top, 2) ln of the sums for the numerator and the denominator
    draws: np.ndarray  # (n, V) of the top rung, evenly spaced over one call of `scan`


def in_packs(replicas: np.ndarray) -> np.ndarray:
    """The states (R, V), laid out as `Rungs.states`."""
    packs = replicas.reshape(len(replicas) // LANES, LANES, replicas.shape[1]).transpose(0, 2, 1)
    return packs.astype(np.uint16, order="C").reshape(len(packs), packs[0].size)


def replicas_on(states: np.ndarray, rungs: np.ndarray) -> np.ndarray:
    """From such packs, the states (n, V) on some rungs."""
    return states.reshape(len(states), states.shape[1] // LANES, LANES)[rungs // LANES, :, rungs % LANES]


def coefficients_of(betas: np.ndarray) -> np.ndarray:
    """`Rungs.coefficients`, for whole packs of rungs."""
    return np.stack([betas.reshape(-1, LANES), penalties(betas).reshape(-1, LANES)], axis=1, dtype=np.float32)


@inline
def move_pack(
    costs: StoredCosts,
    path: Path,
    moves: JoinedMoves,
    rungs: Rungs,
    scratch: Scratch,
    record: Record,
    index: int,
    turn: int,
    position: int,
) -> None:
    """Move the replicas of one pack, and measure them. The last pack adds to the marginals."""
    move = move_for(moves, rungs.choices[index, 0], rungs.choices[index, 1], turn)
    pack = Pack(rungs.states[index], rungs.coefficients[index, 0], rungs.coefficients[index, 1])
    marginals = record.marginals if index == len(rungs.states) - 1 else record.marginals[:0]
    redraw(costs, path, move, pack, scratch, marginals, position)
    rung = index * LANES
    measure(costs, path, pack.states, scratch, rungs.energies[rung:], rungs.violations[rung:])


@inline
def cost_difference(rungs: Rungs, rung: int, replica: int) -> float:
    """d_rung(x), where x is the replica that was on the rung numbered `replica` before the scan's swaps."""
    cooling = rungs.betas[rung + 1] - rungs.betas[rung]
    hardening = rungs.penalties[rung + 1] - rungs.penalties[rung]
    return cooling * rungs.energies[replica] + hardening * rungs.violations[replica]


@inline
def record_pair(record: Record, rung: int, lower: float, upper: float) -> None:
    """Take note of d_rung, of the replicas on this rung and on the next."""
    record.gaps[rung] += _gap(abs(upper - lower))
    record.bridges[rung, 0] = _log_add(record.bridges[rung, 0], -lower / 2)
    record.bridges[rung, 1] = _log_add(record.bridges[rung, 1], upper / 2)


@inline
def record_draw(record: Record, rungs: Rungs, done: int, count: int) -> None:
    """Write the top replica to the draw that is due, after `done` of `count` scans."""
    draw = record.draws[done * len(record.draws) // count]
    for variable in range(len(draw)):
        draw[variable] = rungs.states[rungs.top // LANES, variable * LANES + rungs.top % LANES]


@inline
def _gap(difference: float) -> float:
    """If d is normal, the mean of this is about its standard deviation.

    The rate of swaps tells the same, but needs many scans where the rungs are far apart.
    """
    return min(difference, math.sqrt(difference), _WIDEST_GAP)


@inline
def _log_add(a: float, b: float) -> float:
    return max(a, b) + math.log(1 + math.exp(-abs(a - b)))


@loop
def swap(rungs: Rungs, rung: int) -> None:
    """Exchange the replicas on this rung and the next."""
    lower = rungs.states[rung // LANES, rung % LANES :]
    upper = rungs.states[(rung + 1) // LANES, (rung + 1) % LANES :]
    for variable in range(rungs.states.shape[1] // LANES):
        at = np.uint64(variable * LANES)
        lower[at], upper[at] = upper[at], lower[at]
    rungs.rising[rung], rungs.rising[rung + 1] = rungs.rising[rung + 1], rungs.rising[rung]
