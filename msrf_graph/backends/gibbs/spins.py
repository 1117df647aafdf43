"""Vectorised sweeps for models of binary variables and finite pair costs, on any graph.

In such a model a variable has the *gap* cost(x_v = 1) - cost(x_v = 0) = bias_v + sum_u coupling_vu x_u, and

    p(x_v = 1 | the rest) = 1 / (1 + exp(beta * gap))

Variables of one colour and degree, which do not touch, make up *blocks*, and a block is redrawn side by side
in SIMD lanes.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.gibbs.schedule import Stage, one_sweep
from msrf_graph.backends.gibbs.sites import NO_DRAWS, Sites
from msrf_graph.backends.gibbs.state import Chain
from msrf_graph.backends.shared.arrays import Incidence, incidence, runs_of
from msrf_graph.backends.shared.colouring import colours_of
from msrf_graph.backends.shared.precision import single_is_safe
from msrf_graph.kernels import exp, inline, loop, uniform
from msrf_graph.model.assembly import starts_of
from msrf_graph.model.cliques import Cliques
from msrf_graph.model.field import Field
from msrf_graph.model.grouping import group
from msrf_graph.model.memory import remembered

_WIDTH = 512  # the most variables in a block
_FEWEST = 256  # variables; smaller models would only pay for one more compilation
_PART_BLOCKS = 128  # about 100 microseconds, ten times what handing them to a thread takes
_CERTAIN = 1e30  # a bias that float32 can hold, in place of a larger one


class Spins(NamedTuple):
    """Variables are renumbered by their place in `order`, and costs are in `unit`s."""

    order: np.ndarray  # (V,) the variable at each place
    colours: np.ndarray  # (colours + 1,) the first block of each
    firsts: np.ndarray  # (blocks + 1,) each block's first place
    starts: np.ndarray  # (blocks + 1,) where it starts in the next two
    neighbours: np.ndarray  # uint32, each block's (degree, width)
    couplings: np.ndarray  # float32, likewise
    runs: np.ndarray  # `runs_of` the neighbours
    biases: np.ndarray  # (V,) from the cliques alone
    unit: float


@remembered
def spins_of(field: Field, unit: float) -> Spins | None:
    """The model in this form, if it has one and float32 is precise enough."""
    if len(field.cardinalities) < _FEWEST or field.structured or (field.cardinalities != 2).any():
        return None
    if any(len(kind.shape) != 2 for kind in field.kinds) or not single_is_safe(field, unit):
        return None
    incident = incidence(field)
    degrees = np.diff(incident.starts).astype(np.int32)
    colours = colours_of(field)

    order, firsts = _in_blocks(colours, degrees)
    leaders = order[firsts[:-1]]  # each has its block's colour and degree
    starts = starts_of(np.diff(firsts) * degrees[leaders])
    spins = Spins(
        order=order,
        colours=np.searchsorted(colours[leaders], np.arange(colours.max() + 2)),
        firsts=firsts,
        starts=starts,
        neighbours=np.empty(starts[-1], np.uint32),
        couplings=np.empty(starts[-1], np.float32),
        runs=np.empty(0, np.int32),
        biases=np.zeros(len(order)),
        unit=unit,
    )
    _fill(field.cliques, incident, spins, np.empty(len(order), np.uint32))
    return spins._replace(runs=runs_of(spins.neighbours))


def _in_blocks(colours: np.ndarray, degrees: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`Spins.order` and `Spins.firsts`: the variables by colour and then by degree, cut into blocks."""
    # Degrees go by their rank among those that occur. A hub makes them large, but not many.
    ranks = np.cumsum(np.bincount(degrees) > 0, dtype=np.int32)
    keys = colours * ranks[-1] + ranks[degrees] - 1
    cuts, order = group(keys, int(keys.max()) + 1)
    firsts = [np.arange(start, stop, _WIDTH) for start, stop in pairwise(np.unique(cuts))]
    return order, np.concatenate([*firsts, [len(order)]])


@loop
def _fill(cliques: Cliques, incident: Incidence, spins: Spins, places: np.ndarray) -> None:
    """Write the neighbours, couplings and biases. `places` (V,) is scratch."""
    for place, variable in enumerate(spins.order):
        places[variable] = place
    for block in range(len(spins.firsts) - 1):
        first = spins.firsts[block]
        width = spins.firsts[block + 1] - first
        for lane in range(width):
            variable = spins.order[first + lane]
            entry = spins.starts[block] + lane
            for at in range(incident.starts[variable], incident.starts[variable + 1]):
                clique = incident.cliques[at]
                stride = incident.strides[at]
                other_axis = 1 if stride == 2 else 0
                table = cliques.costs[cliques.tables[cliques.kinds[clique]] :]
                weight = cliques.weights[clique] / spins.unit
                spins.neighbours[entry] = places[cliques.variables[cliques.starts[clique] + other_axis]]
                spins.couplings[entry] = weight * (table[3] - table[2] - table[1] + table[0])
                spins.biases[first + lane] += weight * (table[stride] - table[0])
                entry += width


class _Lanes(NamedTuple):
    """One chain's arrays (V,), in `Spins.order`."""

    biases: np.ndarray  # float32, with the unary costs
    values: np.ndarray  # float32, 0 or 1
    on: np.ndarray  # p(x = 1), summed over the stage's sweeps


class SpinSites(Sites):
    """Redraws of whole blocks. The chain's states and sums are brought up to date only when asked."""

    smallest_part = _PART_BLOCKS

    def __init__(self, spins: Spins, field: Field, chain: Chain) -> None:
        super().__init__(field, chain)
        self.colours = spins.colours
        self.random_numbers = len(spins.order)
        self._spins = spins
        gaps = (field.unary[1::2] - field.unary[::2])[spins.order] / spins.unit + spins.biases
        self._lanes = _Lanes(
            gaps.clip(-_CERTAIN, _CERTAIN).astype(np.float32),
            chain.states[spins.order].astype(np.float32),
            np.zeros(len(gaps)),
        )

    def _run(self, blocks: np.ndarray, stage: Stage, sums: np.ndarray, draws: np.ndarray) -> None:
        scratch = np.empty(_WIDTH, np.float32)
        keep = len(sums) > 0
        position = self.chain.position
        _sweeps(self._spins, self._lanes, blocks, scratch, stage.betas, stage.saved, draws, keep, position)

    def redraw(self, beta: float, sums: np.ndarray, colours: np.ndarray) -> None:
        self._run(colours, one_sweep(beta), sums, NO_DRAWS)

    def end_sweep(self, beta: float, sums: np.ndarray) -> None:
        pass

    def sweeps(self, stage: Stage, sums: np.ndarray, draws: np.ndarray) -> None:
        self._run(self.colours, stage, sums, draws)

    def store(self) -> None:
        self.chain.states[self._spins.order] = self._lanes.values

    def end_stage(self, sweeps: int, sums: np.ndarray) -> None:
        if len(sums):
            _add_to_sums(self._spins.order, self._lanes.on, sweeps, sums)


@loop
def _add_to_sums(order: np.ndarray, on: np.ndarray, sweeps: int, sums: np.ndarray) -> None:
    for place, variable in enumerate(order):
        sums[2 * variable] += sweeps - on[place]
        sums[2 * variable + 1] += on[place]
        on[place] = 0


@inline
def _add_neighbours(spins: Spins, values: np.ndarray, start: int, width: int, gaps: np.ndarray) -> None:
    """Add to each lane's gap its coupling to one neighbour, from `start` on, if that neighbour is on."""
    lane = 0
    while lane < width:
        run = spins.runs[start + lane]
        count = min(abs(run), width - lane)
        some = gaps[lane:]
        couplings = spins.couplings[start + lane :]
        places = spins.neighbours[start + lane :]
        if run > 0:  # the neighbours lie side by side
            beside = values[places[0] :]
            for i in range(count):
                some[i] += couplings[i] * beside[i]
        else:
            for i in range(count):
                some[i] += couplings[i] * values[places[i]]
        lane += count


@inline
def _redraw_block(
    spins: Spins, lanes: _Lanes, block: int, gaps: np.ndarray, beta: float, keep: bool, position: int
) -> None:
    one = np.float32(1)
    first = spins.firsts[block]
    width = spins.firsts[block + 1] - first
    biases = lanes.biases[first:]
    for i in range(width):
        gaps[i] = biases[i]
    for start in range(spins.starts[block], spins.starts[block + 1], width):
        _add_neighbours(spins, lanes.values, start, width, gaps)

    chances = gaps  # of being on. The exponent is never positive, so nothing overflows
    for i in range(width):
        odds = exp(-abs(beta * gaps[i]))
        chances[i] = (odds if gaps[i] > 0 else one) / (one + odds)
    drawn = lanes.values[first:]
    for i in range(width):
        drawn[i] = uniform(position + first + i) < chances[i]
    if keep:
        on = lanes.on[first:]
        for i in range(width):
            on[i] += chances[i]


@loop
def _sweeps(
    spins: Spins,
    lanes: _Lanes,
    blocks: np.ndarray,
    scratch: np.ndarray,
    betas: np.ndarray,
    saved: np.ndarray,
    draws: np.ndarray,
    keep: bool,
    position: int,
) -> None:
    """A sweep at each inverse temperature, over the blocks from blocks[0] to blocks[-1]."""
    row = 0
    for sweep in range(len(betas)):
        beta = np.float32(betas[sweep] * spins.unit)
        for block in range(blocks[0], blocks[-1]):
            _redraw_block(spins, lanes, block, scratch, beta, keep, position)
        position += len(spins.order)
        if saved[sweep]:
            for place in range(len(spins.order)):
                draws[row, spins.order[place]] = lanes.values[place]
            row += 1
