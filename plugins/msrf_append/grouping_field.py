"""The default method's random field: for every pose, one append node for each piece of the drawing.

A piece can be matched by itself, or as a portion of a larger part. Each level is a variable over the runs
found at that level, and `collapse` appends them, so that a piece competes with the parts that hold it, and
with "nothing". The energy of a pose is

    E = sum over pieces of cost(winner's run) + sum over related pieces of relation(their winners' runs)

All poses of an image are the positions of array nodes, and are solved in one query.
"""

import networkx as nx
import numpy as np

import msrf_graph as mg
from msrf_append.forest import collapse
from msrf_append.parts import ShapeModel
from msrf_append.probes import Parts, parts_of
from msrf_append.runs import RUNS, SHAPE, Runs, find_runs
from msrf_append.tables import Tables
from msrf_graph.kernels import kernel
from msrf_imaging.detections.poses import Poses
from msrf_imaging.detections.scene import Level
from msrf_imaging.detections.warping import Choice

# The deviation between two pieces' shifts, in diagonals: of neighbours, and more for each diagonal apart.
_STRAIN, _STRAIN_GROWTH = 0.02, 0.1
_MOST_STRAIN = 6.0  # nats, so that one stray piece cannot veto the rest
_SAME_CHAIN, _SAME_EDGE = -1.0, 20.0  # nats, for two pieces on one chain, and on one stretch of it


def match_parts(
    model: ShapeModel, level: Level, poses: Poses, backend: str | mg.Backend, rng: np.random.Generator | None
) -> Choice:
    """The edges that the field's winners put under each pose, and the energy of that choice."""
    parts = parts_of(model)
    runs = find_runs(model.template, parts, level, poses)
    field = _field(model, runs)
    best = mg.most_probable(field, backend, rng=rng)

    energies = np.zeros(len(poses.sizes))
    for node, states in best.items():
        energies += np.take_along_axis(field.nodes[node]["cost"], states[:, None], axis=1)[:, 0]
    for factor, (first, second) in mg.factors_of(field):
        energies += factor.cost(np.column_stack([best[first], best[second]]))
    winners = np.column_stack([best[node] for node in sorted(best)]).astype(np.int64)
    return Choice(_anchor(parts, level, poses.outlines, runs, winners), energies)


def _field(model: ShapeModel, runs: Runs) -> nx.Graph:
    """A member is named (piece, level). An append node's state is level * RUNS + run; the last is nothing."""
    poses, pieces, levels, _ = runs.costs.shape
    top = levels - 1
    forest = nx.Graph()
    for piece in range(pieces):
        for level in range(levels):
            parent = (piece, level + 1) if level < top else None
            costs = runs.costs[:, piece, level]
            forest.add_node((piece, level), states=RUNS, shape=(poses,), cost=costs, parent=parent)
        forest.add_node((piece, "nothing"), states=1, shape=(poses,), parent=(piece, 0))
    forest.add_edges_from(((a, top), (b, top)) for a, b in _neighbours(model))

    def between(a: tuple, b: tuple) -> Tables | None:
        if "nothing" in (*a, *b):
            return None
        return Tables(_relation(runs, *a, *b))

    return collapse(forest, between)


def _neighbours(model: ShapeModel) -> list[tuple[int, int]]:
    """The pairs of pieces to relate. Each in turn joins the nearest related pair, for tree-width 2."""
    centres = np.array([model.template.points[list(piece.indices)].mean() for piece in model.pieces])
    apart = np.abs(centres[:, None] - centres)
    pairs = [(0, 1)] if len(centres) > 1 else []
    waiting = set(range(2, len(centres)))
    while waiting:
        _, piece, a, b = min(
            (apart[piece, a] + apart[piece, b], piece, a, b) for piece in waiting for a, b in pairs
        )
        pairs += [(a, piece), (b, piece)]
        waiting.remove(piece)
    return pairs


@kernel
def _relation(runs: Runs, a: int, level_a: int, b: int, level_b: int) -> np.ndarray:
    """Costs (poses, RUNS, RUNS) between the runs of pieces a and b.

    Two pieces should shift alike, the more so the nearer they are. They gain by following one chain, but
    may not share a stretch of it.
    """
    tables = np.zeros((len(runs.costs), RUNS, RUNS))
    for pose in range(len(tables)):
        slack = _STRAIN + _STRAIN_GROWTH * abs(runs.centres[pose, a] - runs.centres[pose, b])
        longer = max(runs.lengths[pose, a], runs.lengths[pose, b])
        for i in range(RUNS):
            for j in range(RUNS):
                here, there = (pose, a, level_a, i), (pose, b, level_b, j)
                if max(runs.costs[here], runs.costs[there]) == np.inf:
                    continue
                strain = (runs.shifts[here] - runs.shifts[there]) * (1 / slack)
                tables[pose, i, j] = min(0.5 * (strain.real**2 + strain.imag**2), _MOST_STRAIN)
                if runs.chains[here] == runs.chains[there]:
                    apart = abs(runs.middles[here] - runs.middles[there])
                    tables[pose, i, j] += _SAME_EDGE if apart < longer / 2 else _SAME_CHAIN
    return tables


@kernel
def _anchor(parts: Parts, level: Level, outlines: np.ndarray, runs: Runs, winners: np.ndarray) -> np.ndarray:
    """The chain point (poses, M) under each template point, or -1, given the states (poses, pieces)."""
    chains = level.chains
    anchors = np.empty(outlines.shape, np.int64)
    anchors[:] = -1
    along = np.zeros(len(parts.indices))
    for pose in range(len(winners)):
        outline, size = outlines[pose], runs.sizes[pose]
        for piece in range(winners.shape[1]):
            state = winners[pose, piece]
            run = pose, piece, state // RUNS, state % RUNS
            if state == runs.costs.shape[2] * RUNS or runs.chains[run] < 0:
                continue
            indices = parts.indices[parts.bounds[piece] : parts.bounds[piece + 1]]
            for i in range(1, len(indices)):
                along[i] = along[i - 1] + abs(outline[indices[i]] - outline[indices[i - 1]])
            half = along[round(0.5 * (len(indices) - 1))]
            for i, index in enumerate(indices):
                at = runs.middles[run] + runs.ways[run] * int(along[i] - half)
                if chains.starts[runs.chains[run]] <= at < chains.starts[runs.chains[run] + 1]:
                    miss = chains.points[at] - outline[index] - runs.shifts[run] * size
                    if abs(miss) < 2 * SHAPE * size + 1:  # else the chain has wandered off
                        anchors[pose, index] = at
    return anchors
