"""What is shown of a node or a clique: a *card*, with a title and lines such as a bar for each state.

Lengths are in points.
"""

import textwrap
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from msrf_graph.model.nodes import Node
from msrf_graph.queries.answers import Assignment, Marginals, Samples

COLOURS = {  # of a title's background, and of the border and the bars
    "": ("#dce8f5", "#4a7fbd"),
    "observed": ("#ffd98a", "#c77c00"),
    "soft evidence": ("#fff1cf", "#d9a441"),
    "intervened": ("#bfe6c8", "#2f8f4e"),
    "root": ("#a9c9ee", "#1f4f8a"),
    "separator": ("#f3f4f6", "#9aa3ad"),
}
TITLE_SIZE = 9.5
TEXT_SIZE = 8.0
TITLE_LINE = 12.0
LINE = 11.0
PADDING = 5.0
BAR = 32.0  # the length of a probability of 1
NUMBER = 27.0  # room for "100%"

_TITLE_LETTERS = 24  # in a line
_TITLE_LINES = 3
_LABEL_LETTERS = 22
_MOST_BARS = 8
_SLACK = 1.05  # small type is set a little wider than it is measured


class Line(NamedTuple):
    label: str
    probability: float | None = None


class Card(NamedTuple):
    title: list[str]
    lines: list[Line]
    mark: str
    """A key of `COLOURS`, such as "observed", or ""."""

    @property
    def title_height(self) -> float:
        return TITLE_LINE * len(self.title) + PADDING

    @property
    def label_width(self) -> float:
        return max((width_of(line.label, TEXT_SIZE) for line in self.lines), default=0.0)

    @property
    def size(self) -> tuple[float, float]:
        width = self.label_width
        if any(line.probability is not None for line in self.lines):
            width += PADDING + BAR + NUMBER
        width = max(width, *(width_of(line, TITLE_SIZE, "bold") for line in self.title))
        height = self.title_height
        if self.lines:
            height += LINE * len(self.lines) + PADDING
        return width + 2 * PADDING, height


@lru_cache(4096)
def width_of(text: str, size: float, weight: str = "normal") -> float:
    font = FontProperties(size=size, weight=weight)
    return _SLACK * text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]


def card_of(node: Node, answer: Mapping[Any, Any] | None, mark: str, state: int | None) -> Card:
    """`state` is the one that the node is known to have, if there is one."""
    name = shortened(node.name, _TITLE_LETTERS * _TITLE_LINES - len("do()"))
    title = _wrapped(f"do({name})" if mark == "intervened" else name)
    size = " x ".join(map(str, node.shape))
    if answer is None or node.name not in answer:
        if node.shape:
            lines = [Line(f"array of {size}")]
        else:
            lines = [] if state is None else [Line(_label(node, state))]
    elif node.shape:
        lines = [Line(f"mean over {size}"), *_bars(node, distribution_of(node, answer))]
    elif isinstance(answer, Assignment):
        lines = [Line(_label(node, node.state(answer[node.name])))]
    else:
        lines = _bars(node, distribution_of(node, answer))
    return Card(title, lines, mark)


def _label(node: Node, state: int) -> str:
    return shortened(node.label(state), _LABEL_LETTERS)


def distribution_of(node: Node, answer: Mapping[Any, Any]) -> np.ndarray:
    """(states,). For an array node it is the mean over its variables."""
    if isinstance(answer, Marginals):
        return answer[node.name].reshape(-1, node.states).mean(axis=0)
    if isinstance(answer, Samples):
        states: Any = answer._nodes[node.name].per_variable(answer._values)
    elif node.shape:
        states = answer[node.name]
    else:
        states = node.state(answer[node.name])
    return np.bincount(np.ravel(states), minlength=node.states) / np.size(states)


def _bars(node: Node, probabilities: np.ndarray) -> list[Line]:
    """Of many states the likeliest are shown, in their own order, and the rest share a bar."""
    shown = np.arange(node.states)
    if node.states > _MOST_BARS:
        shown = np.sort(np.argsort(-probabilities, kind="stable")[: _MOST_BARS - 1])
    bars = [Line(_label(node, state), probabilities[state]) for state in shown.tolist()]
    if len(shown) < node.states:
        bars.append(Line(f"{node.states - len(shown):,} others", np.delete(probabilities, shown).sum()))
    return bars


def percent(probability: float) -> str:
    """Only what is impossible reads 0%, and only what is certain 100%."""
    if 0 < probability < 0.005:
        return "<1%"
    if 0.995 <= probability < 1 - 1e-12:
        return ">99%"
    return f"{probability:.0%}"


def shortened(value: Any, letters: int) -> str:
    """On one line. The middle goes, since long names often differ only at their ends."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(value))
    if len(text) <= letters:
        return text
    return f"{text[: letters // 2]}\N{HORIZONTAL ELLIPSIS}{text[1 - letters // 2 :]}"


def _wrapped(title: str) -> list[str]:
    return textwrap.wrap(title, _TITLE_LETTERS) or [""]
