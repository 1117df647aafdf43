"""Annealing for binary pairwise models: 16 replicas side by side, one in each lane of a vector.

With spins s = -1 or 1, flipping s_v raises the energy by s_v h_v, where h_v = bias_v + sum_u coupling_vu s_u.
Metropolis accepts if that is below T e, with e drawn from the exponential distribution. So the new spin is
the sign of h_v - s_v T e, and no lane needs a branch.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from msrf_graph.backends.shared.arrays import stream
from msrf_graph.kernels import loop
from msrf_graph.model.field import Field
from msrf_graph.simd import BYTES, aligned, load, minimum, splat, store

LANES = BYTES // np.dtype(np.float32).itemsize

_NOISE_BITS = 12  # so many draws of e stay in the first-level cache
_CERTAIN = 1e6  # a bias or coupling in units, beyond which its size makes no difference
_QUENCH = 1e-5  # the temperature of the last sweep, which only descends
_STEEP = 1e20  # a slope that turns clipping into taking the sign
_MULTIPLIER = 6364136223846793005  # of Knuth's 64-bit congruential generator

# Work, in nanoseconds.
_SPIN_WORK = 4.0
_COUPLING_WORK = 0.8
_CALL_WORK = 1e5
_COPYING_WORK = 200  # for each variable


class Spins(NamedTuple):
    """The free variables, by ascending degree, so that the length of a loop is seldom a surprise."""

    variables: np.ndarray  # (N,)
    starts: np.ndarray  # (N + 1,) uint32, into the next two
    neighbours: np.ndarray  # uint32, where each one's vector starts
    couplings: np.ndarray  # float32
    biases: np.ndarray  # (N,) float32


def is_spin_model(field: Field) -> bool:
    if field.structured or field.derivations or (field.cardinalities != 2).any():
        return False
    return bool((np.diff(field.cliques.starts) == 2).all()) and not field.ranges().hard.any()


class SpinAnnealer:
    """It cools from `hot` to `cold`. `states` (V,) gives those that evidence fixes."""

    width = LANES

    def __init__(self, field: Field, states: np.ndarray, hot: float, cold: float) -> None:
        self._states = states
        self._cooling = cold / hot
        self._spins = _spins_of(field, states, unit=hot)  # so that float32 holds the costs
        self.sweep_work = _SPIN_WORK * len(self._spins.variables)
        self.sweep_work += _COUPLING_WORK * len(self._spins.couplings)
        self.call_work = _CALL_WORK + _COPYING_WORK * len(states)

    def started(self, rng: np.random.Generator) -> np.ndarray:
        variables = self._spins.variables
        replicas = np.tile(self._states, (LANES, 1))
        replicas[:, variables] = rng.integers(2, size=(LANES, len(variables)), dtype=bool)
        return replicas

    def swept(self, replicas: np.ndarray, progress: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        variables = self._spins.variables
        values = aligned(len(variables) * LANES, np.float32)
        lanes = values.reshape(-1, LANES).T
        lanes[:] = 2 * replicas[:, variables] - 1
        noise = rng.standard_exponential((1 << _NOISE_BITS) + LANES, np.float32)
        temperatures = np.where(progress < 1, self._cooling**progress, _QUENCH)
        _sweeps(self._spins, values, temperatures, noise, stream(rng))
        after = replicas.copy()
        after[:, variables] = lanes > 0
        return after


def _spins_of(field: Field, states: np.ndarray, unit: float) -> Spins:
    """The couplings and biases, in `unit`s. State 0 is the spin -1, or *off*, and state 1 is *on*.

    Only differences of costs are summed, so that a large constant rounds nothing away.
    """
    cliques = field.cliques
    free = field.allowed() > 1
    entries = cliques.tables[cliques.kinds] + np.arange(4)[:, None]  # (4, C)
    both_off, second_on, first_on, both_on = cliques.costs[entries]
    first, second = cliques.variables.reshape(-1, 2).T
    halves = cliques.weights / (2 * unit)
    count = len(free)
    strengths = halves * ((first_on - both_on) + (second_on - both_off))
    couplings = sparse.csr_array((strengths, (first, second)), (count, count))
    couplings = couplings + couplings.T
    biases = (field.unary[::2] - field.unary[1::2]) / unit
    biases += np.bincount(first, halves * ((both_off - first_on) + (second_on - both_on)), count)
    biases += np.bincount(second, halves * ((both_off - second_on) + (first_on - both_on)), count)
    biases += couplings @ np.where(free, 0, 2.0 * states - 1)  # from the spins that evidence fixes

    variables = np.flatnonzero(free)
    variables = variables[np.argsort(np.diff(couplings.indptr)[variables], kind="stable")]
    couplings = couplings[variables][:, variables]
    return Spins(
        variables,
        couplings.indptr.astype(np.uint32),
        couplings.indices.astype(np.uint32) * np.uint32(LANES),
        couplings.data.clip(-_CERTAIN, _CERTAIN).astype(np.float32),
        biases[variables].clip(-_CERTAIN, _CERTAIN).astype(np.float32),
    )


@loop
def _sweeps(spins: Spins, values: np.ndarray, temperatures: np.ndarray, noise: np.ndarray, seed: int) -> None:
    """A sweep of the spins `values` (N * LANES,) at each temperature.

    `noise` holds draws of e, and each update reads a vector of them from a random place.
    """
    random = np.uint64(seed)
    one = splat(values, 1.0)
    zero = splat(values, 0.0)
    steep = splat(values, _STEEP)
    for temperature in temperatures:
        heat = splat(values, temperature)
        for v in range(len(spins.biases)):
            random = random * np.uint64(_MULTIPLIER) + np.uint64(1)
            allowance = heat * load(noise, random >> np.uint64(64 - _NOISE_BITS))
            pull = splat(values, spins.biases[v]) - load(values, v * LANES) * allowance
            for at in range(spins.starts[v], spins.starts[v + 1]):
                pull = pull + splat(values, spins.couplings[at]) * load(values, spins.neighbours[at])
            # The pull's sign: it is clipped to [-1, 1], with only `minimum` to hand, after a steep stretch.
            opposite = minimum(zero - minimum(steep * pull, one), one)
            store(values, v * LANES, zero - opposite)
