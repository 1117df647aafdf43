"""Draws cards, and the lines between them.

Everything is laid out in points, with y downwards, so that nothing overlaps. Those are the axes' data
coordinates, and type and lines are scaled with them, so that holds at any size and zoom.
"""

from collections.abc import Callable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection, PolyCollection
from matplotlib.patches import FancyBboxPatch, PathPatch, Rectangle
from matplotlib.path import Path

from msrf_graph.display.cards import (
    COLOURS,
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

_INK = "#1c2530"
_ARROW = "#66707c"
_TRACK = "#eceff3"

_POINTS_AN_INCH = 72
_LARGEST_FIGURE = 50  # inches
_SMALL_FIGURE = 7  # inches. A smaller picture is enlarged,
_MOST_ENLARGED = 1.6  # but no more than this
_MOST_WRITTEN = 1500  # cards, past which the type would be too small to read
_MARGIN = 10.0
HEAD_LENGTH = 7.0  # of an arrow
_HEAD_WIDTH = 5.6
_LINE_WIDTH = 0.9
_BAR_HEIGHT = LINE * 2 / 3
_HALF_A_CAPITAL = 0.35  # of the size of the type
_CORNER = 3.0


def draw_cards(
    cards: list[Card], centres: np.ndarray, arrows: list[Path], note: str, ax: Axes | None, has_heads: bool
) -> Axes:
    """Cards at their `centres` (n, 2), on top of the arrows, and under them a key to their marks."""
    sizes = np.array([card.size for card in cards])
    sheet = _Sheet(is_written=len(cards) <= _MOST_WRITTEN)
    corners = centres - sizes / 2
    for card, corner in zip(cards, corners):
        sheet.add_card(card, *corner)
    points = np.concatenate([corners, centres + sizes / 2, *(arrow.vertices for arrow in arrows)])
    low = points.min(axis=0)
    high = points.max(axis=0)
    marks = [mark for mark in COLOURS if mark and any(card.mark == mark for card in cards)]
    if marks or note:
        key_y = high[1] + 2 * LINE
        key_end = sheet.add_key(marks, note, low[0], key_y)
        high = np.maximum(high, (key_end, key_y + LINE / 2))

    left, top = low - _MARGIN
    right, bottom = high + _MARGIN
    if ax is None:
        ax = _new_axes(high - low + 2 * _MARGIN)
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect=1)
    ax.set_axis_off()
    sheet.show(ax, arrows, list(map(_arrowhead, arrows)) if has_heads else [])
    return ax


def _new_axes(size: np.ndarray) -> Axes:
    inches = size / _POINTS_AN_INCH
    enlarged = np.clip(_SMALL_FIGURE / inches.max(), 1, _MOST_ENLARGED)
    scale = min(enlarged, _LARGEST_FIGURE / inches.max())
    return plt.subplots(figsize=np.maximum(scale * inches, 1), layout="constrained")[1]


def _arrowhead(arrow: Path) -> np.ndarray:
    before, tip = np.asarray(arrow.vertices)[-2:]
    along = (tip - before) / max(np.hypot(*(tip - before)), 1e-9)
    base = tip - HEAD_LENGTH * along
    across = _HEAD_WIDTH / 2 * np.array([-along[1], along[0]])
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
        self._sized: list[tuple[Callable[[float], None], float]] = []  # a setter, and its value in our points

    def add_card(self, card: Card, left: float, top: float) -> None:
        width, height = card.size
        light, dark = COLOURS[card.mark]
        self._fills.append(_rounded(left, top, width, height, facecolor="white"))
        self._fills.append(_rounded(left, top, width, card.title_height, facecolor=light))
        self._borders.append(_rounded(left, top, width, height, facecolor="none", edgecolor=dark))
        for at, line in enumerate(card.title):
            y = top + PADDING / 2 + (at + 0.5) * TITLE_LINE
            self._write(left + width / 2, y, line, TITLE_SIZE, ha="center", weight="bold")
        if card.lines:
            self._add_lines(card, left, top + card.title_height)

    def _add_lines(self, card: Card, left: float, body: float) -> None:
        """`body` is the y at which the title ends."""
        width, _ = card.size
        light, dark = COLOURS[card.mark]
        # The title's lower corners are made square.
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
                bar = Rectangle((start, y - _BAR_HEIGHT / 2), share * length, _BAR_HEIGHT, facecolor=colour)
                self._fills.append(bar)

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
            baseline = y + _HALF_A_CAPITAL * size
            self._words.append((x, baseline, text, {"color": _INK, "fontsize": size, **style}))

    def show(self, ax: Axes, arrows: list[Path], arrowheads: list[np.ndarray]) -> None:
        lines = PatchCollection(map(PathPatch, arrows), facecolor="none", edgecolor=_ARROW, gid="arrows")
        heads = PolyCollection(arrowheads, facecolor=_ARROW, linewidth=0)
        fills = PatchCollection(self._fills, match_original=True, linewidth=0)
        borders = PatchCollection(self._borders, match_original=True, gid="cards")
        for collection in (lines, heads, fills, borders):
            ax.add_collection(collection, autolim=False)
        self._sized = [(lines.set_linewidth, _LINE_WIDTH), (borders.set_linewidth, _LINE_WIDTH)]
        for x, y, text, style in self._words:
            word = ax.text(x, y, text, parse_math=False, usetex=False, clip_on=True, in_layout=False, **style)
            self._sized.append((word.set_fontsize, style["fontsize"]))
        self.set_in_layout(False)
        ax.add_artist(self)

    def draw(self, renderer: Any) -> None:
        assert self.axes is not None
        scale = abs(self.axes.transData.get_matrix()[0, 0]) / renderer.points_to_pixels(1.0)
        for resize, value in self._sized:
            resize(scale * value)


def _rounded(x: float, y: float, width: float, height: float, **style: Any) -> FancyBboxPatch:
    return FancyBboxPatch((x, y), width, height, f"round,pad=0,rounding_size={_CORNER}", **style)
