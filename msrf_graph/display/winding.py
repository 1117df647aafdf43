"""A layout for a forest with a box on each node and on each edge, which fits a page however long the trees.

A tree's longest path is its *spine*. The spines run to the right, turn, and run back to the left, as an ox
ploughs. The other nodes hang below them, in rows. Lengths are in points, and y grows downwards.
"""

import itertools
import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

_RIGHT = 1
_LEFT = -1
_GAP = 12.0
_NARROWEST_PAGE = 600.0
_PAGE_SHAPE = 2.2  # its width squared, over the area of the blocks: with the gaps, a little wider than tall
_BRANCH_WIDTH = 560.0  # of a row of branches

Sizes = Mapping[Any, tuple[float, float]]
"""The width and height of each node, and of each edge as a frozenset."""


class _Block(NamedTuple):
    """A node with all that hangs from it. The node's centre is at (0, 0)."""

    centres: dict[Hashable, np.ndarray]
    lines: list[np.ndarray]  # each (points, 2)
    half_width: float
    top: float
    bottom: float

    def take(self, other: "_Block", x: float, y: float) -> None:
        """Adds the other's boxes and lines, with its node at (x, y)."""
        self.centres.update({key: np.add(centre, (x, y)) for key, centre in other.centres.items()})
        self.lines.extend(np.add(line, (x, y)) for line in other.lines)


def winding(forest: nx.Graph, sizes: Sizes) -> tuple[dict[Hashable, np.ndarray], list[np.ndarray]]:
    """The centre of each box, and for each edge a line (points, 2) from centre to centre."""
    trees = sorted(nx.connected_components(forest), key=len, reverse=True)
    spine = [node for tree in trees for node in _longest_path(forest, min(tree))]
    blocks = [_hanging(forest, node, set(spine), sizes) for node in spine]
    edges = [frozenset(pair) for pair in itertools.pairwise(spine)]  # two trees have none between them
    gaps = [sizes.get(edge, (0, 0))[0] + 2 * _GAP for edge in edges] + [0.0]
    widths = [2 * block.half_width + gap for block, gap in zip(blocks, gaps)]
    area = sum(width * (block.bottom - block.top + _GAP) for width, block in zip(widths, blocks))

    page = _Block({}, [], half_width=0, top=0, bottom=0)
    rows = _rows(widths, max(_NARROWEST_PAGE, math.sqrt(_PAGE_SHAPE * area)))
    turns = {}  # for the last block of each row, the way in which that row ran
    x = 0.0
    y = 0.0
    for row, way in zip(rows, itertools.cycle((_RIGHT, _LEFT))):
        turns[row[-1]] = way
        y -= min(blocks[at].top for at in row)
        for at in row:
            page.take(blocks[at], x + way * blocks[at].half_width, y)
            x += way * widths[at]
        x -= way * gaps[row[-1]]  # the next row starts under the end of this one
        y += max(blocks[at].bottom for at in row) + 2 * _GAP

    for at, edge in enumerate(edges):
        if edge in sizes:
            start = page.centres[spine[at]]
            end = page.centres[spine[at + 1]]
            way = turns.get(at, np.sign(end[0] - start[0]))
            x = start[0] + way * (blocks[at].half_width + gaps[at] / 2)
            page.centres[edge] = np.array([x, (start[1] + end[1]) / 2])
            page.lines.append(np.array([start, (x, start[1]), (x, end[1]), end]))
    return page.centres, page.lines


def _longest_path(forest: nx.Graph, node: Hashable) -> list[Any]:
    """In the node's tree. The farthest from any node is one of its ends."""
    end = max(nx.single_source_shortest_path(forest, node).values(), key=len)[-1]
    return max(nx.single_source_shortest_path(forest, end).values(), key=len)[::-1]


def _rows(widths: list[float], room: float) -> list[list[int]]:
    rows: list[list[int]] = [[]]
    for at, width in enumerate(widths):
        if rows[-1] and sum(widths[other] for other in rows[-1]) + width > room:
            rows.append([])
        rows[-1].append(at)
    return rows


def _hanging(forest: nx.Graph, node: Hashable, placed: set[Hashable], sizes: Sizes) -> _Block:
    """Each row of branches hangs from a rail. The lower rails are reached down the left side."""
    children = [child for child in forest[node] if child not in placed]
    branches = [_hanging(forest, child, placed | {node}, sizes) for child in children]
    edges = [frozenset((node, child)) for child in children]
    widths = [max(2 * branch.half_width, sizes[edge][0]) + _GAP for branch, edge in zip(branches, edges)]
    rows = _rows(widths, _BRANCH_WIDTH) if children else []
    width, height = sizes[node]
    half_width = max([width, *(sum(widths[at] for at in row) for row in rows)]) / 2
    block = _Block({node: np.zeros(2)}, [], half_width, -height / 2, height / 2)

    first_rail = block.bottom + _GAP
    for row in rows:
        rail = block.bottom + _GAP
        trunk = [(0.0, 0.0), (0.0, first_rail)]
        if row is not rows[0]:
            trunk += [(-half_width, first_rail), (-half_width, rail)]
        left = -sum(widths[at] for at in row) / 2
        for at in row:
            x = left + widths[at] / 2
            left += widths[at]
            edge_height = sizes[edges[at]][1]
            y = rail + edge_height + 2 * _GAP - branches[at].top
            block.centres[edges[at]] = np.array([x, rail + _GAP + edge_height / 2])
            block.lines.append(np.array([*trunk, (x, rail), (x, y)]))
            block.take(branches[at], x, y)
            block = block._replace(bottom=max(block.bottom, y + branches[at].bottom))
    return block
