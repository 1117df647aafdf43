"""The energy and the violations of each replica of a pack, on which the swaps depend."""

import numpy as np

from msrf_graph.backends.tempering import totals
from msrf_graph.backends.tempering.costs import StoredCosts, allowed_part, look_up, violation
from msrf_graph.backends.tempering.packs import Path, Scratch
from msrf_graph.backends.tempering.vectors import LANES, Vector, full, load_states
from msrf_graph.kernels import inline, loop
from msrf_graph.simd import load, store

_RUN = 32  # costs that are added in float32, before their sum goes to float64


@loop
def measure(
    costs: StoredCosts,
    path: Path,
    states: np.ndarray,
    scratch: Scratch,
    energies: np.ndarray,
    violations: np.ndarray,
) -> None:
    """Find what multiplies beta in each replica's cost, and what multiplies the penalty: (LANES,) each."""
    cardinalities = costs.cliques.cardinalities
    for lane in range(LANES):
        energies[lane] = 0
        violations[lane] = 0

    for first in range(0, len(cardinalities), _RUN):
        energy = full(0)
        for variable in range(np.uint64(first), np.uint64(min(first + _RUN, len(cardinalities)))):
            current = load_states(states, variable * LANES)
            offset = costs.cliques.offsets[variable]
            energy = energy + look_up(path.slope, offset, current, cardinalities[variable] - 1)
        _add_lanes(energy, scratch, energies)

    for first in range(0, len(costs.tables), _RUN):
        energy = full(0)
        violated = full(0)
        for clique in range(first, min(first + _RUN, len(costs.tables))):
            entry = _clique_cost(costs, clique, states)
            energy = energy + allowed_part(entry)
            violated = violated + violation(entry)
        _add_lanes(energy, scratch, energies)
        _add_lanes(violated, scratch, violations)

    totals.tally(costs.sums, cardinalities, states, scratch.totals)
    for index in range(len(costs.sums.totals)):
        energy, violated = totals.cost_of(costs.sums, index, load(scratch.totals, index * LANES))
        _add_lanes(energy, scratch, energies)
        _add_lanes(violated, scratch, violations)


@inline
def _add_lanes(vector: Vector, scratch: Scratch, sums: np.ndarray) -> None:
    """Add a vector of float32 to `sums` (LANES,), which are in float64."""
    store(scratch.spare, 0, vector)
    for lane in range(LANES):
        sums[lane] += scratch.spare[lane]


@inline
def _clique_cost(costs: StoredCosts, clique: int, states: np.ndarray) -> Vector:
    """A clique's stored cost in each replica of a pack, whose `states` are (V * LANES,)."""
    cliques = costs.cliques
    offsets = full(0)
    size = 1
    for at in range(np.uint64(cliques.starts[clique]), np.uint64(cliques.starts[clique + 1])):
        variable = np.uint32(cliques.variables[at])
        count = cliques.cardinalities[variable]
        offsets = offsets * full(count) + load_states(states, variable * LANES)
        size *= count
    return look_up(costs.entries, costs.tables[clique], offsets, size - 1) * full(costs.scales[clique])
