"""Any model as its factor graph: a circle for a node, a diamond for an array node, a square for a factor."""

from collections.abc import Hashable, Mapping

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.lines import Line2D

from msrf_graph.display.cards import COLOURS, distribution_of
from msrf_graph.display.places import Places, undirected
from msrf_graph.model.field import Field
from msrf_graph.model.nodes import Node
from msrf_graph.queries.answers import Answer
from msrf_graph.templates.template import shape_in

_INCHES = 7, 6
_AREA_OF_ALL = 24_000  # square points, which the nodes share
_AREAS = 8, 900  # the least and the most of one node
_FACTOR_SHARE = 1 / 8  # of a node's area
_RING_SHARE = 1 / 10  # of a node's width: how much thicker its border is if it has a mark
_LETTERS_ACROSS = 3.4  # a node's width, over the size of its type
_TYPE_SIZES = 4, 9  # the least and the most, in points
_MOST_LABELS = 100
_MARKERS = {"circles": "o", "diamonds": "D"}
_PALETTE = LinearSegmentedColormap.from_list("states", ["#74a9f0", "#f4f4f4", "#f2836b"])

Marks = Mapping[Hashable, str]
"""For some nodes, a key of `COLOURS`."""


def draw_factor_graph(
    model: nx.Graph, field: Field, answer: Answer | None, marks: Marks, places: Places, ax: Axes | None
) -> Axes:
    if ax is None:
        _, ax = plt.subplots(figsize=_INCHES, layout="constrained")
    area = float(np.clip(_AREA_OF_ALL / max(len(field.nodes), 1), *_AREAS))
    graph = undirected(model)
    nx.draw_networkx_edges(graph, places, ax=ax, edge_color="0.6")
    factors = [name for name in model if name not in field.nodes]
    nx.draw_networkx_nodes(graph, places, factors, _FACTOR_SHARE * area, "0.2", "s", ax=ax)

    fill, _ = COLOURS[""]
    for kind, nodes in _by_marker(field).items():
        names = [node.name for node in nodes]
        borders = [COLOURS[marks[name]][1] if name in marks else "0.3" for name in names]
        widths = [1 + _RING_SHARE * area**0.5 if name in marks else 1.0 for name in names]
        markers = nx.draw_networkx_nodes(
            graph, places, names, area, fill, _MARKERS[kind], edgecolors=borders, linewidths=widths, ax=ax
        )
        markers.set_gid(kind)
    if len(field.nodes) <= _MOST_LABELS:
        size = float(np.clip(area**0.5 / _LETTERS_ACROSS, *_TYPE_SIZES))
        for name in field.nodes:
            x, y = places[name]
            ax.text(x, y, _label(model, name), ha="center", va="center", fontsize=size, parse_math=False)
    if marks:
        _add_key(ax, marks)
    if answer is not None:
        show_answer(ax, field, answer)
        bar = ax.figure.colorbar(_shades(), ax=ax, shrink=0.6, ticks=[0, 1], label=answer.status)
        bar.set_ticklabels(["first state", "last state"])
    ax.margins(0.08)
    ax.set_axis_off()
    return ax


def show_answer(ax: Axes, field: Field, answer: Answer) -> None:
    """Colours the factor graph that was drawn last on these axes."""
    drawn = {collection.get_gid(): collection for collection in ax.collections}
    for kind, nodes in _by_marker(field).items():
        if nodes:
            drawn[kind].set_facecolor(_shades().to_rgba(np.array([_shade(node, answer) for node in nodes])))


def _by_marker(field: Field) -> dict[str, list[Node]]:
    nodes = field.nodes.values()
    return {
        "circles": [node for node in nodes if not node.shape],
        "diamonds": [node for node in nodes if node.shape],
    }


def _label(model: nx.Graph, name: Hashable) -> str:
    sides = ["any" if side is None else str(side) for side in shape_in(model.nodes[name])]
    return f"{name}\n{' x '.join(sides)}" if sides else str(name)


def _add_key(ax: Axes, marks: Marks) -> None:
    rings = [
        Line2D([], [], color=dark, label=mark, ls="", marker="o", ms=9, fillstyle="none", markeredgewidth=2)
        for mark, (_, dark) in COLOURS.items()
        if mark in marks.values()
    ]
    ax.legend(handles=rings, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=len(rings), frameon=False)


def _shades() -> ScalarMappable:
    return ScalarMappable(Normalize(0, 1), _PALETTE.with_extremes(bad="white"))


def _shade(node: Node, answer: Answer) -> float:
    """Its expected state, from 0 for the first to 1 for the last. NaN if the answer leaves the node out."""
    if node.name not in answer:
        return np.nan
    return float(distribution_of(node, answer) @ np.arange(node.states)) / max(node.states - 1, 1)
