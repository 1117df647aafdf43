"""Whether BP's fixed point is stable, as only a minimum of the Bethe free energy can be.

Messages that start uniform keep every symmetry of the model. So they can come to rest on a ridge, such as the
one between the two ordered phases of a magnet with no field, where ln Z is far too low. To tell, BP is nudged
and run on: at a stable point the nudge fades, and at an unstable one it grows.

A run that converged has already damped every direction that it set out in. Only those that a symmetry hid are
untried, and they lie on the *symmetric* variables: those whose likeliest states tie, and those that look just
like another variable. A model with none, as nearly any with real data is, needs no nudge.
"""

import math
from collections.abc import Callable

import numpy as np

from msrf_graph.backends.loopy_bp.convergence import StoppingRule
from msrf_graph.backends.loopy_bp.couplings import couplings_of, has_no_loop
from msrf_graph.backends.loopy_bp.messages import Messages, normalised
from msrf_graph.backends.shared.scale import capped_excess
from msrf_graph.kernels import checkpoint, loop
from msrf_graph.model.cliques import Cliques
from msrf_graph.model.field import Field

UNSTABLE = (
    "its fixed point is unstable, as where a symmetry balances ordered phases, so ln Z and the marginals may "
    "be far off; use 'tempering', or pick a phase with init="
)
TIED = "its beliefs tie around frustrated loops, so they do not guide the assignment; use 'search'"

_NUDGE = 0.01  # nats: far above rounding, and too little to leave a stable point
_FADED = 0.1  # of the nudge's share in one direction
_ASTRAY = 0.05  # a probability that has moved so far, and is not on its way back, has left the point
_CHECKS = 16, 32, 64, 128, 256  # iterations after which that is checked
_LEAST_DAMPING = 0.5  # so that a mere oscillation about a minimum does not count

_DECIDED = 0.05  # the probability of other states, times the degree, below which a variable passes nothing on
_TIE = 1e-6  # or the tolerance, if that is more
_GRAIN: dict[type, float] = {np.float32: 1e-6, np.float64: 1e-10}  # closer probabilities look alike

# A variable's *signature* is a number that it shares with any that are symmetric to it. Two are special.
_DECIDED_SIGNATURE = -1.0
_TIED_SIGNATURE = 0.0

_NONE = np.empty(0, np.int64)


def symmetric_variables(field: Field, probabilities: np.ndarray, rule: StoppingRule) -> np.ndarray:
    """Those at which an unstable direction may be hidden, given the flat `probabilities` of a fixed point."""
    couplings = couplings_of(field)
    if couplings.contracts:
        return _NONE
    signatures = np.empty(len(field.cardinalities))
    decided = _DECIDED / couplings.degree
    tie = max(rule.tolerance, _TIE)
    grain = _GRAIN[rule.real]
    undecided = _find_signatures(field.offsets, field.unary, probabilities, decided, tie, grain, signatures)
    if undecided < 2:
        return _NONE

    if rule.real is np.float32:  # among so many variables with so few digits, distant ones agree by chance
        neighbours = np.zeros(len(signatures), np.int32)
        _count_alike_neighbours(field.cliques, signatures, neighbours)
        are_alike = neighbours > 1  # as on a loop
    else:
        _, groups, sizes = np.unique(signatures, return_inverse=True, return_counts=True)
        are_alike = (sizes[groups] > 1) & (signatures != _DECIDED_SIGNATURE)
    if not are_alike.any() or has_no_loop(field):
        return _NONE
    return np.flatnonzero(are_alike)


def is_stable(
    messages: Messages, row: int, variables: np.ndarray, noise: float, iterate: Callable[[float], float]
) -> bool:
    """Whether a nudge to these variables fades. The messages are left as they were.

    `iterate(least damping)` updates the row and returns its change, of which `noise` is not the nudge's.
    """
    sent = messages.sent[row].copy()
    beliefs = messages.beliefs[row].copy()
    before = _probabilities(messages, row)
    messages.lean_towards(np.exp(_nudge(messages.field, variables)), row)

    # Of a random nudge to n variables, a share of about 1 / sqrt(n) lies in any one direction.
    faded = max(_FADED * _NUDGE / math.sqrt(len(variables)) / couplings_of(messages.field).degree, noise)
    distance = 0.0
    earlier = math.inf
    for iteration in range(1, _CHECKS[-1] + 1):
        checkpoint()
        has_faded = iterate(_LEAST_DAMPING) <= faded
        if has_faded or iteration in _CHECKS:
            distance = np.abs(_probabilities(messages, row) - before).max()
            if has_faded or distance > max(_ASTRAY, earlier):
                break
            earlier = distance

    messages.sent[row] = sent
    messages.beliefs[row] = beliefs
    return bool(distance < _ASTRAY)


def is_unguided(field: Field, beliefs: np.ndarray, tie: float, states: np.ndarray) -> bool:
    """For max-product: whether most beliefs tie, and left the `states` with a cost that may be avoidable."""
    is_tied = np.add.reduceat(beliefs <= tie, field.offsets[:-1]) > 1
    if 2 * np.count_nonzero(is_tied) <= np.count_nonzero(field.allowed() > 1):
        return False
    return capped_excess(field, states, np.inf) > tie and not has_no_loop(field)


def _nudge(field: Field, variables: np.ndarray) -> np.ndarray:
    """Flat random costs. Half of each is the state's own; half goes by its index, as a uniform field does."""
    rng = np.random.default_rng(0)
    counts = field.cardinalities[variables]
    indices = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)  # 0, 1, ... for each
    shared = rng.permutation(np.linspace(-1, 1, counts.max()))[indices]
    nudge = np.zeros(len(field.unary))
    nudge[field.offsets[variables].repeat(counts) + indices] = shared + rng.uniform(-1, 1, len(indices))
    return _NUDGE / 2 * nudge


def _probabilities(messages: Messages, row: int) -> np.ndarray:
    beliefs, _ = messages.flat_beliefs(slice(row, row + 1))
    return normalised(messages.field.offsets, beliefs)[0]


@loop
def _find_signatures(
    offsets: np.ndarray,
    unary: np.ndarray,
    probabilities: np.ndarray,
    decided: float,
    tie: float,
    grain: float,
    signatures: np.ndarray,
) -> int:
    """Fill in the `signatures` (V,). Returns how many variables are undecided.

    Each is made of the largest probability and the range of the unary costs, which no order of states
    affects. The range is multiplied by pi, so that a difference in one does not cancel one in the other.
    """
    undecided = 0
    for variable in range(len(signatures)):
        first = 0.0  # the two largest probabilities
        second = 0.0
        low = np.inf
        high = -np.inf
        for state in range(np.uint64(offsets[variable]), np.uint64(offsets[variable + 1])):
            second = max(second, min(first, probabilities[state]))
            first = max(first, probabilities[state])
            low = min(low, unary[state])
            high = max(high, unary[state] if unary[state] < np.inf else high)
        if first > 1 - decided:
            signatures[variable] = _DECIDED_SIGNATURE
            continue
        undecided += 1
        if first - second < tie * first:
            signatures[variable] = _TIED_SIGNATURE
        else:
            signatures[variable] = np.floor(first / grain) * grain + math.pi * (high - low)
    return undecided


@loop
def _count_alike_neighbours(cliques: Cliques, signatures: np.ndarray, counts: np.ndarray) -> None:
    """Add to `counts` (V,) each undecided variable's neighbours that have its signature."""
    for clique in range(len(cliques.kinds)):
        start = np.uint64(cliques.starts[clique])
        for at in range(start, np.uint64(cliques.starts[clique + 1])):
            variable = np.uint32(cliques.variables[at])
            for earlier in range(start, at):
                other = np.uint32(cliques.variables[earlier])
                if signatures[variable] == signatures[other] and signatures[other] != _DECIDED_SIGNATURE:
                    counts[variable] += 1
                    counts[other] += 1
