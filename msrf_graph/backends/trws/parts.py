"""Cuts a large model's order into parts, for threads to visit in a wavefront.

Any order gives a valid bound, but the bound rises fast only if news can cross the model in one iteration.
So a part waits for the earlier ones that it shares an edge with, and the messages are those of one thread.

A grid is cut into two halves, which run towards a seam between them, and each half into tiles. In another
model, a part holds variables whose longest chains of earlier neighbours are equally long.
"""

import math
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.shared.arrays import Incidence, incidence
from msrf_graph.kernels import loop
from msrf_graph.model.cliques import Cliques
from msrf_graph.model.field import Field

# Work is counted in states, each a third of a nanosecond in a sweep.
_VARIABLE_WORK = 64  # the work of a visit, beside that of the variable's states
_PART_WORK = 400_000  # work, beside which it costs little to hand a part to a thread
_MOST_ACROSS = 16  # tiles, across each half and down it
_MOST_PARTS = 512
_LEAST_GAIN = 1.5  # from any number of threads, below which tiles do not suit the model
_SAMPLED = 1000  # edges, to tell the width of a grid
_USUAL = 0.1  # the share of them that one direction has, at least


class Partition(NamedTuple):
    """P parts, in the order of a forward sweep."""

    variables: list[np.ndarray]
    touch: np.ndarray  # (P, P) whether two share an edge


def one_part(order: np.ndarray) -> Partition:
    return Partition([order], np.zeros((1, 1), bool))


def parts_of(field: Field, order: np.ndarray) -> Partition:
    """Tiles, if enough of them can run at once, and otherwise levels."""
    tiles = _with_touches(field, _tiles(field, order))
    ends = np.zeros(len(tiles.touch))  # when each would be done, with a thread for each
    for tile, variables in enumerate(tiles.variables):
        ends[tile] = ends[tiles.touch[tile]].max(initial=0) + len(variables)
    if len(order) >= _LEAST_GAIN * ends.max():
        return tiles
    return _with_touches(field, _levels(field, order))


def _work(field: Field) -> int:
    return len(field.unary) + _VARIABLE_WORK * len(field.cardinalities)


def _tiles(field: Field, order: np.ndarray) -> list[np.ndarray]:
    """The variables of each tile of the two halves, and last those of the seam, in as many pieces."""
    width = _width(field.cliques, order)
    middle = len(order) // 2
    seam = max(middle - width, 0)  # where it starts
    halves = order[:seam], order[middle:][::-1]

    # Each half has about `side` by `side` tiles. A tile's places in its half are row starts plus columns.
    side = int(np.clip(round(math.sqrt(_work(field) / _PART_WORK / 2)), 1, _MOST_ACROSS))
    columns = np.array_split(np.arange(width), min(side, width))
    strips = side * side // len(columns)
    row_starts = [np.array_split(np.arange(0, len(half), width), strips) for half in halves]
    tiles = []
    # Two steps across for one down: tiles that meet at a corner, as with diagonal edges, then never tie.
    for down, across in sorted(np.ndindex(strips, len(columns)), key=lambda tile: 2 * tile[0] + tile[1]):
        for half, starts in zip(halves, row_starts):
            places = (starts[down][:, None] + columns[across]).ravel()
            tiles.append(half[places[places < len(half)]])
    return [*tiles, *np.array_split(order[seam:middle], side)]


def _width(cliques: Cliques, order: np.ndarray) -> int:
    """If the order runs along the rows of a grid, or the slices of a volume, their size. Else 1.

    That is the longest jump in the order which many edges make, and which divides its length.
    """
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order))
    sample = np.linspace(0, len(cliques.kinds), min(_SAMPLED, len(cliques.kinds)), endpoint=False, dtype=int)
    firsts = cliques.variables[cliques.starts[sample]]
    lasts = cliques.variables[cliques.starts[sample + 1] - 1]
    jumps, counts = np.unique(np.abs(ranks[firsts] - ranks[lasts]), return_counts=True)
    usual = jumps[(counts >= _USUAL * len(sample)) & (jumps > 1)]
    return int(usual[len(order) % usual == 0].max(initial=1))


def _levels(field: Field, order: np.ndarray) -> list[np.ndarray]:
    """Variables of one level share no edge, so a wide level is several parts. Narrow ones run together."""
    levels = np.full(len(order), -1, np.int32)
    _find_levels(field.cliques, incidence(field), order, levels)
    order = order[np.argsort(levels[order], kind="stable")]
    # Neighbours lie scattered in memory here, so a part of half the work takes as long as a tile.
    part_work = max(_PART_WORK / 2, _work(field) / _MOST_PARTS)
    pieces = (np.bincount(levels, field.cardinalities + _VARIABLE_WORK) / part_work).round().astype(int)
    counts = np.bincount(levels)
    ends = np.cumsum(counts)
    cuts = [
        np.linspace(ends[level] - counts[level], ends[level], pieces[level] + 1, dtype=int)
        for level in np.flatnonzero(pieces > 1)
    ]
    return np.split(order, np.concatenate(cuts)) if cuts else [order]


@loop
def _find_levels(cliques: Cliques, incident: Incidence, order: np.ndarray, levels: np.ndarray) -> None:
    """Put each variable one level above its highest earlier neighbour. `levels` (V,) start at -1."""
    for variable in order:
        highest = -1
        for clique in incident.cliques[incident.starts[variable] : incident.starts[variable + 1]]:
            for neighbour in cliques.variables[cliques.starts[clique] : cliques.starts[clique + 1]]:
                highest = max(highest, levels[neighbour])
        levels[variable] = highest + 1


def _with_touches(field: Field, parts: list[np.ndarray]) -> Partition:
    parts = [part for part in parts if len(part)]
    part_of = np.empty(len(field.cardinalities), np.int32)
    for index, part in enumerate(parts):
        part_of[part] = index
    touch = np.zeros((len(parts), len(parts)), bool)
    _mark_touches(field.cliques, part_of, touch)
    return Partition(parts, touch | touch.T)


@loop
def _mark_touches(cliques: Cliques, part_of: np.ndarray, touch: np.ndarray) -> None:
    for clique in range(len(cliques.kinds)):
        first = cliques.variables[cliques.starts[clique]]
        last = cliques.variables[cliques.starts[clique + 1] - 1]
        touch[part_of[first], part_of[last]] = True
