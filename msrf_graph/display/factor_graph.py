"""Any model as its factor graph: a circle for a node, a diamond for an array node, a square for a factor."""

from collections.abc import Hashable, Mapping
from functools import partial

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.lines import Line2D

from msrf_graph.display.cards import COLOURS, distribution_of, shortened
from msrf_graph.display.pies import MOST_STATES, Pies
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
_LABEL_LETTERS = 22
_KEY_COLUMNS = 5
_PALETTE = LinearSegmentedColormap.from_list("states", ["#74a9f0", "#f4f4f4", "#f2836b"])

Marks = Mapping[Hashable, str]
"""For some nodes, a key of `COLOURS`."""


class FactorGraph:
    """Draws itself when it is made. It can then `show` another answer, as the frames of a film do."""

    def __init__(
        self,
        model: nx.Graph,
        field: Field,
        answer: Answer | None,
        marks: Marks,
        places: Places,
        ax: Axes | None,
    ) -> None:
        self.ax = ax or plt.subplots(figsize=_INCHES, layout="constrained")[1]
        self._nodes = list(field.nodes.values())
        self._places = places
        self._area = float(np.clip(_AREA_OF_ALL / max(len(self._nodes), 1), *_AREAS))
        self._markers: list[tuple[PathCollection, list[Node]]] = []
        self._pies: Pies | None = None

        self._add_graph(undirected(model), marks)
        if len(self._nodes) <= _MOST_LABELS:
            self._add_labels(model)
        key = _rings(marks)
        if answer is not None and self._nodes:
            if self._suits_pies():
                key = self._add_pies() + key
            else:
                self._add_colour_bar()
            if not self.ax.get_title():
                self.ax.set_title(answer.status, fontsize="medium", parse_math=False)
            self.show(answer)
        if key:
            legend = self.ax.legend(
                handles=key, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=_KEY_COLUMNS, frameon=False
            )
            plt.setp(legend.texts, parse_math=False)
        self.ax.margins(0.08)
        self.ax.autoscale_view()  # now, or the figure is laid out for labels that lie far outside it
        self.ax.set_axis_off()

    def show(self, answer: Answer) -> None:
        if self._pies:
            self._pies.show(answer)
            return
        for markers, nodes in self._markers:
            shades = np.array([_shade(node, answer) for node in nodes])
            markers.set_facecolor(list(_shades().to_rgba(shades)))

    def _add_graph(self, graph: nx.Graph, marks: Marks) -> None:
        draw_nodes = partial(nx.draw_networkx_nodes, graph, self._places, ax=self.ax)
        nx.draw_networkx_edges(graph, self._places, ax=self.ax, edge_color="0.6")
        variables = {node.name for node in self._nodes}
        factors = [name for name in graph if name not in variables]
        draw_nodes(factors, _FACTOR_SHARE * self._area, node_color="0.2", node_shape="s")

        fill, _ = COLOURS[""]
        ring = 1 + _RING_SHARE * self._area**0.5
        circles = [node for node in self._nodes if not node.shape]
        diamonds = [node for node in self._nodes if node.shape]
        for nodes, shape in ((circles, "o"), (diamonds, "D")):
            if nodes:
                names = [node.name for node in nodes]
                borders = [COLOURS[marks[name]][1] if name in marks else "0.3" for name in names]
                widths = [ring if name in marks else 1.0 for name in names]
                markers = draw_nodes(names, self._area, fill, shape, edgecolors=borders, linewidths=widths)
                self._markers.append((markers, nodes))

    def _add_labels(self, model: nx.Graph) -> None:
        size = float(np.clip(self._area**0.5 / _LETTERS_ACROSS, *_TYPE_SIZES))
        for node in self._nodes:
            sides = ["any" if side is None else str(side) for side in shape_in(model.nodes[node.name])]
            label = f"{node.name}\n{' x '.join(sides)}" if sides else str(node.name)
            x, y = self._places[node.name]
            self.ax.text(x, y, label, ha="center", va="center", fontsize=size, parse_math=False)

    def _suits_pies(self) -> bool:
        """A shade says all about two states, and nodes that are too small for a name are so for a pie."""
        most_states = max(node.states for node in self._nodes)
        return 2 < most_states <= MOST_STATES and len(self._nodes) <= _MOST_LABELS

    def _add_pies(self) -> list[Artist]:
        """Returns the key to their colours."""
        centres = np.array([self._places[node.name] for node in self._nodes])
        self._pies = Pies(self.ax, self._nodes, centres, self._area)
        for markers, _ in self._markers:
            markers.set_facecolor("none")
        return list(self._pies.key())

    def _add_colour_bar(self) -> None:
        """Its ends are named by their labels, if the nodes agree on those."""
        bar = self.ax.figure.colorbar(_shades(), ax=self.ax, shrink=0.6, ticks=[0, 1])
        ends = {(node.label(0), node.label(node.states - 1)) for node in self._nodes}
        if len(ends) == 1:
            bar.set_ticklabels([shortened(end, _LABEL_LETTERS) for end in ends.pop()], parse_math=False)
        else:
            bar.set_ticklabels(["first state", "last state"])
        bar.set_label("expected state")


def _rings(marks: Marks) -> list[Artist]:
    """The key to the marks."""
    return [
        Line2D([], [], color=dark, label=mark, ls="", marker="o", ms=9, fillstyle="none", markeredgewidth=2)
        for mark, (_, dark) in COLOURS.items()
        if mark in marks.values()
    ]


def _shades() -> ScalarMappable:
    return ScalarMappable(Normalize(0, 1), _PALETTE.with_extremes(bad="white"))


def _shade(node: Node, answer: Answer) -> float:
    """Its expected state, from 0 for the first to 1 for the last. NaN if the answer leaves the node out."""
    if node.name not in answer:
        return np.nan
    return float(distribution_of(node, answer) @ np.arange(node.states)) / max(node.states - 1, 1)
