"""Where ladders start."""

from contextlib import suppress

import numpy as np

from msrf_graph.backends.shared.arrays import cheapest, stream
from msrf_graph.backends.shared.feasibility import allowed_states, has_constraints
from msrf_graph.backends.tempering.costs import penalties
from msrf_graph.backends.tempering.energies import measure
from msrf_graph.backends.tempering.packs import Pack
from msrf_graph.backends.tempering.rungs import in_packs, replicas_on
from msrf_graph.backends.tempering.sampler import Sampler
from msrf_graph.backends.tempering.tuning import move_alone, path_from
from msrf_graph.backends.tempering.vectors import LANES
from msrf_graph.errors import NoSolutionFound
from msrf_graph.model.field import Field

_QUENCH_SWEEPS = 8
_SEARCH_WORK = 2000.0  # typically, to find allowed states, for each variable of each clique
_FURTHER_EFFORT = 3e7  # of the search for each allowed state after the first
_COLDEST = 30.0  # the beta of a quench, at which even a first-order transition happens at once
_VARIETY = 4.0  # nats by which a ladder's own candidate may be worse than the best


def starting_work(field: Field, sampler: Sampler) -> float:
    """Of one random start and one cold one."""
    searching = _SEARCH_WORK * len(field.cliques.variables) if has_constraints(field) else 0
    return searching + _QUENCH_SWEEPS * sampler.levels[0].work


def random_starts(field: Field, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Random states (V,) that nothing forbids. Where those are hard to find, some are the same."""
    found = [allowed_states(field, rng.random(len(field.unary)))]
    with suppress(NoSolutionFound):
        while len(found) < count:
            found.append(allowed_states(field, rng.random(len(field.unary)), _FURTHER_EFFORT))
    return (found * count)[:count]


def cold_start(
    field: Field, sampler: Sampler, allowed: np.ndarray, number: int, rng: np.random.Generator
) -> np.ndarray:
    """Allowed states of low energy, for the fitted ladder with this number.

    Candidates are quenched, one in each lane: the `allowed` states, each variable's cheapest state, and one
    label for all. That label differs from ladder to ladder, so that they find the modes of a symmetric model.
    """
    labels = number % field.cardinalities
    ordered = np.where(field.unary[field.offsets[:-1] + labels] < np.inf, labels, allowed)
    candidates = np.stack([ordered, cheapest(field.offsets, field.unary), *[allowed] * (LANES - 2)])

    path = path_from(sampler, None, 0)
    states = in_packs(candidates)
    betas = np.geomspace(_COLDEST, 1, LANES).astype(np.float32)
    hard = penalties(np.ones(LANES)).astype(np.float32)
    move_alone(sampler, 0, path, Pack(states[0], betas, hard), _QUENCH_SWEEPS, stream(rng))

    energies, violations = np.empty((2, LANES))
    measure(sampler.costs, path, states[0], sampler.scratch(), energies, violations)
    energies[0] -= _VARIETY
    ranking = np.lexsort((energies, violations))  # by violations first
    return replicas_on(states, ranking[:1])[0].astype(np.int32)
