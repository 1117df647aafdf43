"""An answer as a pie on each node, with a slice for each state.

One shade cannot show three states: a node that is either the first or the last would look like the second.
"""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import CSS4_COLORS, to_rgba_array
from matplotlib.patches import Patch
from matplotlib.path import Path
from matplotlib.transforms import IdentityTransform

from msrf_graph.display.cards import distribution_of, shortened
from msrf_graph.model.nodes import Node
from msrf_graph.queries.answers import Answer

MOST_STATES = 8  # past which the colours are hard to tell apart
_WHITENING = 0.5  # of each colour, so that a name on it can be read
_LABEL_LETTERS = 22
_TOP = 90  # degrees. The slices go clockwise from there
_OVER_EDGES = 1.5  # networkx draws edges at 1, and nodes at 2


class Pies:
    def __init__(self, ax: Axes, nodes: Sequence[Node], centres: np.ndarray, area: float) -> None:
        """`centres` is (nodes, 2), and `area` that of a marker, in square points."""
        self._nodes = nodes
        self._centres = centres
        self._names = _names_of_states(nodes)
        self._colours = _colours(self._names)
        self._slices = PathCollection(
            [], [area], offset_transform=ax.transData, linewidth=0, zorder=_OVER_EDGES, gid="pies"
        )
        self._slices.set_transform(IdentityTransform())
        ax.add_collection(self._slices, autolim=False)

    def key(self) -> list[Patch]:
        return [Patch(facecolor=colour, label=name) for name, colour in zip(self._names, self._colours)]

    def show(self, answer: Answer) -> None:
        """A node that the answer leaves out is white."""
        paths = []
        centres = []
        colours = []
        for node, centre in zip(self._nodes, self._centres):
            if node.name in answer:
                slices = zip(distribution_of(node, answer), self._colours)
            else:
                slices = zip([1.0], to_rgba_array("white"))
            start = 0.0
            for share, colour in slices:
                if start + share > start:
                    paths.append(_slice(start, start + share))
                    centres.append(centre)
                    colours.append(colour)
                start += share
        self._slices.set_paths(paths)
        self._slices.set_offsets(centres)
        self._slices.set_facecolor(colours)


def _slice(start: float, end: float) -> Path:
    """Between two shares of a turn, in a circle of diameter 1."""
    wedge = Path.wedge(_TOP - 360 * end, _TOP - 360 * start)
    return Path(np.asarray(wedge.vertices) / 2, wedge.codes)


def _names_of_states(nodes: Sequence[Node]) -> list[str]:
    """For each state index, the labels that the nodes give it."""
    names = []
    for state in range(max(node.states for node in nodes)):
        labels = dict.fromkeys(str(node.label(state)) for node in nodes if state < node.states)
        names.append(shortened(" / ".join(labels), _LABEL_LETTERS))
    return names


def _colours(names: list[str]) -> np.ndarray:
    """(states, 4). States that are named after colours, as in colouring a map, get those."""
    if all(name in CSS4_COLORS for name in names):
        pure = to_rgba_array(names)
    else:
        pure = colormaps["tab10"](np.arange(len(names)))
    return pure + _WHITENING * (1 - pure)
