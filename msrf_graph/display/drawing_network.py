"""A Bayesian network as cards and arrows.

Everything is laid out in points, with y downwards, so that nothing overlaps. Those are the axes' data
coordinates, and type and lines are scaled with them, so that holds at any size and zoom.
"""

from collections.abc import Hashable, Mapping
from typing import Any

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection, PolyCollection
from matplotlib.patches import FancyBboxPatch, PathPatch, Rectangle
from matplotlib.path import Path

from msrf_graph.display.drawing_cards import (
    LINE,
    NUMBER,
    PADDING,
    TEXT_SIZE,
    TITLE_LINE,
    TITLE_SIZE,
    Card,
    percent,
    width_of,
)
from msrf_graph.display.drawing_layers import layered

COLOURS = {  # of a title's background, and of the border and the bars
    "": ("#dce8f5", "#4a7fbd"),
    "observed": ("#ffd98a", "#c77c00"),
    "soft evidence": ("#fff1cf", "#d9a441"),
    "intervened": ("#bfe6c8", "#2f8f4e"),
    "root": ("#a9c9ee", "#1f4f8a"),
    "separator": ("#f3f4f6", "#9aa3ad"),
}
_INK = "#1c2530"
_ARROW = "#66707c"
_TRACK = "#eceff3"

_POINTS_AN_INCH = 72
_LARGEST_FIGURE = 50  # inches
_SMALL_FIGURE = 7  # inches. A smaller picture is enlarged,
_MOST_ENLARGED = 1.6  # but no more than this
_MOST_WRITTEN = 1500  # cards, past which the type would be too small to read
_MARGIN = 10.0
_HEAD = 7.0, 2.8  # an arrowhead's length, and half its width
_LEAST_ROOM = 30.0  # between cards that the user has placed
_CORNER = 3.0


def draw_network(
    dag: nx.DiGraph,
    cards: list[Card],
    places: Mapping[Hashable, np.ndarray] | None,
    note: str,
    ax: Axes | None,
) -> Axes:
    """The cards are in the order of the nodes. `note` goes under the picture."""
    sizes = np.array([card.size for card in cards])
    number = {name: at for at, name in enumerate(dag)}
    numbered = nx.DiGraph()
    numbered.add_nodes_from(range(len(dag)))
    numbered.add_edges_from((number[tail], number[head]) for tail, head in dag.edges)
    if places is None:
        centres, passes = layered(numbered, sizes)
        arrows = [_curve(own, sizes[tail, 1]) for (tail, _), own in passes.items()]
    else:
        centres = _spread(np.array([places[name] for name in dag]) * (1, -1), sizes)
        arrows = [_straight(centres[[tail, head]], sizes[[tail, head]]) for tail, head in numbered.edges]
    return draw_cards(cards, centres, arrows, note, ax, has_heads=True)


def draw_cards(
    cards: list[Card], centres: np.ndarray, arrows: list[Path], note: str, ax: Axes | None, has_heads: bool
) -> Axes:
    """Cards at their `centres` (n, 2), on top of the arrows, and under them a key to their marks."""
    sizes = np.array([card.size for card in cards])
    sheet = _Sheet(is_written=len(cards) <= _MOST_WRITTEN)
    for card, corner in zip(cards, centres - sizes / 2):
        sheet.add_card(card, *corner)
    points = np.concatenate([centres - sizes / 2, centres + sizes / 2, *(arrow.vertices for arrow in arrows)])
    low = points.min(axis=0)
    high = points.max(axis=0)
    marks = [mark for mark in COLOURS if mark and any(card.mark == mark for card in cards)]
    if marks or note:
        end = sheet.add_key(marks, note, low[0], high[1] + 2 * LINE)
        high = np.maximum(high, (end, high[1] + 2.5 * LINE))

    ax = ax or _new_axes(high - low + 2 * _MARGIN)
    ax.set(xlim=(low[0] - _MARGIN, high[0] + _MARGIN), ylim=(high[1] + _MARGIN, low[1] - _MARGIN), aspect=1)
    ax.set_axis_off()
    sheet.show(ax, arrows, list(map(_arrowhead, arrows)) if has_heads else [])
    return ax


def _new_axes(size: np.ndarray) -> Axes:
    inches = size / _POINTS_AN_INCH
    scale = min(np.clip(_SMALL_FIGURE / inches.max(), 1, _MOST_ENLARGED), _LARGEST_FIGURE / inches.max())
    return plt.subplots(figsize=np.maximum(scale * inches, 1), layout="constrained")[1]


def _curve(passes: np.ndarray, tail_height: float) -> Path:
    """An arrow runs straight down through the layers, and curves only between them, where no card is."""
    (x, top, bottom), *bends, (last_x, last_top, _) = passes.tolist()
    vertices = [(x, top + tail_height), (x, bottom)]
    for next_x, top, next_bottom in [*bends, (last_x, last_top - _HEAD[0], last_top)]:
        middle = (bottom + top) / 2
        vertices += [(x, middle), (next_x, middle), (next_x, top), (next_x, next_bottom)]
        x = next_x
        bottom = next_bottom
    piece = [Path.CURVE4, Path.CURVE4, Path.CURVE4, Path.LINETO]
    return Path(vertices, [Path.MOVETO, Path.LINETO, *piece * (len(bends) + 1)])


def _spread(places: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The places, scaled until no two cards overlap, unless they have one place."""
    scale = 0.0
    for at in range(1, len(places)):
        with np.errstate(divide="ignore"):
            needed = (((sizes[:at] + sizes[at]) / 2 + _LEAST_ROOM) / np.abs(places[:at] - places[at])).min(
                axis=1
            )
        scale = needed[needed < np.inf].max(initial=scale)
    return scale * places


def _straight(centres: np.ndarray, sizes: np.ndarray) -> Path:
    """From the border of one card (2, 2) to that of the other."""
    way = centres[1] - centres[0]
    with np.errstate(divide="ignore"):
        inside = np.minimum((sizes / 2 / np.abs(way)).min(axis=1), 0.5)
    return Path([centres[0] + inside[0] * way, centres[1] - inside[1] * way])


def _arrowhead(arrow: Path) -> np.ndarray:
    before, tip = np.asarray(arrow.vertices)[-2:]
    along = (tip - before) / max(np.hypot(*(tip - before)), 1e-9)
    base = tip - _HEAD[0] * along
    across = _HEAD[1] * np.array([-along[1], along[0]])
    return np.array([tip, base + across, base - across])


class _Sheet(Artist):
    """Collects shapes and words. Each time that the axes are drawn, it first sizes the type to them."""

    zorder = 0

    def __init__(self, is_written: bool) -> None:
        super().__init__()
        self._is_written = is_written
        self._fills: list[Any] = []
        self._borders: list[FancyBboxPatch] = []
        self._words: list[tuple[float, float, str, dict[str, Any]]] = []
        self._sized: list[tuple[Any, str, float]] = []  # an artist, a property, and its value in our points

    def add_card(self, card: Card, left: float, top: float) -> None:
        width, height = card.size
        light, dark = COLOURS[card.mark]
        self._fills.append(_rounded(left, top, width, height, facecolor="white"))
        self._fills.append(_rounded(left, top, width, card.title_height, facecolor=light))
        self._borders.append(_rounded(left, top, width, height, facecolor="none", edgecolor=dark))
        for at, line in enumerate(card.title):
            y = top + PADDING / 2 + (at + 0.5) * TITLE_LINE
            self._write(left + width / 2, y, line, TITLE_SIZE, ha="center", weight="bold")
        if not card.lines:
            return
        body = top + card.title_height
        self._fills.append(Rectangle((left, body - _CORNER), width, _CORNER, facecolor=light))
        start = left + 2 * PADDING + card.label_width
        length = left + width - PADDING - NUMBER - start
        for at, (label, probability) in enumerate(card.lines):
            y = body + PADDING / 2 + (at + 0.5) * LINE
            if probability is None:
                self._write(left + width / 2, y, label, ha="center")
                continue
            self._write(left + PADDING, y, label)
            self._write(left + width - PADDING, y, percent(probability), ha="right")
            for share, colour in ((1, _TRACK), (probability, dark)):
                self._fills.append(
                    Rectangle((start, y - LINE / 3), share * length, LINE * 2 / 3, facecolor=colour)
                )

    def add_key(self, marks: list[str], note: str, x: float, y: float) -> float:
        """What the colours mean, and then the note. Returns where it ends."""
        for mark in marks:
            light, dark = COLOURS[mark]
            self._borders.append(_rounded(x, y - LINE / 2, LINE, LINE, facecolor=light, edgecolor=dark))
            self._write(x + LINE + PADDING, y, mark)
            x += 2 * LINE + PADDING + width_of(mark, TEXT_SIZE)
        if note:
            self._write(x, y, note, color=_ARROW)
        return x + width_of(note, TEXT_SIZE)

    def _write(self, x: float, y: float, text: str, size: float = TEXT_SIZE, **style: Any) -> None:
        if self._is_written:
            baseline = y + 0.35 * size  # the middle of a capital is then at y
            self._words.append((x, baseline, text, {"color": _INK, "fontsize": size, **style}))

    def show(self, ax: Axes, arrows: list[Path], arrowheads: list[np.ndarray]) -> None:
        lines = PatchCollection(map(PathPatch, arrows), facecolor="none", edgecolor=_ARROW, gid="arrows")
        heads = PolyCollection(arrowheads, facecolor=_ARROW, linewidth=0)
        fills = PatchCollection(self._fills, match_original=True, linewidth=0)
        borders = PatchCollection(self._borders, match_original=True, gid="cards")
        for collection in (lines, heads, fills, borders):
            ax.add_collection(collection, autolim=False)
        self._sized = [(lines, "linewidth", 0.9), (borders, "linewidth", 0.9)]
        for x, y, text, style in self._words:
            word = ax.text(x, y, text, parse_math=False, usetex=False, clip_on=True, in_layout=False, **style)
            self._sized.append((word, "fontsize", style["fontsize"]))
        self.set_in_layout(False)
        ax.add_artist(self)

    def draw(self, renderer: Any) -> None:
        assert self.axes is not None
        scale = abs(self.axes.transData.get_matrix()[0, 0]) / renderer.points_to_pixels(1.0)
        for artist, name, value in self._sized:
            getattr(artist, f"set_{name}")(scale * value)


def _rounded(x: float, y: float, width: float, height: float, **style: Any) -> FancyBboxPatch:
    return FancyBboxPatch((x, y), width, height, f"round,pad=0,rounding_size={_CORNER}", **style)
