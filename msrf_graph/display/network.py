"""A Bayesian network as cards and arrows. Lengths are in points, and y grows downwards."""

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.path import Path

from msrf_graph.display.cards import Card
from msrf_graph.display.layers import layered
from msrf_graph.display.places import Places
from msrf_graph.display.sheet import HEAD_LENGTH, draw_cards

_LEAST_ROOM = 22.0  # between cards that the user has placed: an arrow's head, and some of its shaft
_STRETCHES = 1.0, 1.5, 2.0, 3.0, 1 / 1.5, 1 / 2  # of their x against their y. Cards are wider than tall


def draw_network(
    dag: nx.DiGraph, cards: list[Card], places: Places | None, note: str, ax: Axes | None
) -> Axes:
    """The cards are in the order of the nodes. `note` goes under the picture."""
    sizes = np.array([card.size for card in cards])
    numbered = nx.convert_node_labels_to_integers(dag)
    if places is None:
        centres, passes = layered(numbered, sizes)
        arrows = [_curve(own, tail_height=sizes[tail, 1]) for (tail, _), own in passes.items()]
    else:
        upside_down = np.array([places[name] for name in dag]) * (1, -1)
        centres = _spread(upside_down, sizes)
        arrows = [_straight(centres[[tail, head]], sizes[[tail, head]]) for tail, head in numbered.edges]
    return draw_cards(cards, centres, arrows, note, ax, has_heads=True)


def _curve(passes: np.ndarray, tail_height: float) -> Path:
    """An arrow runs straight down through the layers, and curves only between them, where no card is."""
    first, *bends, last = passes.tolist()
    head_x, head_top, _ = last
    under_the_arrowhead = head_x, head_top - HEAD_LENGTH, head_top

    x, top, bottom = first
    vertices = [(x, top + tail_height), (x, bottom)]
    codes = [Path.MOVETO, Path.LINETO]
    for next_x, next_top, next_bottom in [*bends, under_the_arrowhead]:
        middle = (bottom + next_top) / 2
        vertices += [(x, middle), (next_x, middle), (next_x, next_top), (next_x, next_bottom)]
        codes += [Path.CURVE4, Path.CURVE4, Path.CURVE4, Path.LINETO]
        x = next_x
        bottom = next_bottom
    return Path(vertices, codes)


def _spread(places: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The places, at the scale and the stretch that give the shortest diagonal with no overlap."""
    layouts = [_scaled(places * (stretch, 1), sizes) for stretch in _STRETCHES]
    return min(layouts, key=lambda centres: np.hypot(*(np.ptp(centres, axis=0) + sizes.max(axis=0))))


def _scaled(places: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Until no two cards overlap, unless they have one place."""
    scale = 0.0
    for at in range(1, len(places)):
        wanted = (sizes[:at] + sizes[at]) / 2 + _LEAST_ROOM
        with np.errstate(divide="ignore"):
            on_each_axis = wanted / np.abs(places[:at] - places[at])
        needed = on_each_axis.min(axis=1)
        scale = needed[needed < np.inf].max(initial=scale)
    return scale * places


def _straight(centres: np.ndarray, sizes: np.ndarray) -> Path:
    """From the border of one card to that of the other. Both arguments are (2, 2)."""
    way = centres[1] - centres[0]
    with np.errstate(divide="ignore"):
        to_the_border = (sizes / 2 / np.abs(way)).min(axis=1)  # as a share of the way
    start, end = np.minimum(to_the_border, 0.5)
    return Path([centres[0] + start * way, centres[1] - end * way])
