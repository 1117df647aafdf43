"""A shape of three arcs, each in two halves, sought among segments in which two halves are missing."""

import itertools
from typing import TYPE_CHECKING

import networkx as nx
import numpy as np

import msrf_graph as mg
from msrf_append.forest import collapse

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = {"A": "tab:red", "B": "tab:green", "C": "tab:blue"}


def _arc(start: float, stop: float) -> np.ndarray:
    """A stretch, in sixths of a turn, of a lopsided outline; as complex points."""
    angle = np.linspace(start + 0.04, stop - 0.04, 20) * np.pi / 3
    return (1 + 0.22 * np.cos(3 * angle + 0.6) + 0.12 * np.sin(2 * angle)) * np.exp(1j * angle)


def demo() -> mg.Demo:
    parts: dict[str, np.ndarray] = {}
    for index, name in enumerate(_COLOURS):
        first = 2 * index
        parts |= {
            name: _arc(first, first + 2),
            f"{name}1": _arc(first, first + 1),
            f"{name}2": _arc(first + 1, first + 2),
        }
    rng = np.random.default_rng(1)
    seen = [parts[name] + 0.04 * rng.standard_normal(2) @ [1, 1j] for name in ("A", "B2", "C1")]
    copied = {
        "A1": -1.5 - 1.5j,
        "B1": 0.8 - 0.9j,
        "C2": 0.7 + 0.3j,
        "B": -0.7 + 0.6j,
    }  # look-alikes, out of place
    segments = np.array(seen + [parts[name] * np.exp(0.12j) + shift for name, shift in copied.items()])
    middles = segments.mean(axis=1)

    graph = nx.Graph()
    for name, points in parts.items():
        unlike = np.abs(segments - middles[:, None] - (points - points.mean())).mean(axis=1)
        graph.add_node(
            name, states=len(segments), cost=(unlike / 0.1) ** 2, parent=name[0] if name[1:] else None
        )
    for a, b in itertools.combinations(parts, 2):
        if a[0] != b[0]:
            misplaced = np.abs(middles[None] - middles[:, None] - (parts[b].mean() - parts[a].mean()))
            mg.add_factor(graph, mg.Table(np.minimum((misplaced / 0.3) ** 2, 3)), [a, b])

    def draw_question(axes: "Axes") -> None:
        for name, points in parts.items():
            if name[1:]:
                axes.plot(points.real, points.imag, color=_COLOURS[name[0]], linewidth=3)
                axes.text(1.2 * points[10].real, 1.2 * points[10].imag, name, ha="center", va="center")
        axes.margins(0.2)
        axes.set_title("The model: arcs A, B and C, each in two halves", fontsize=10)
        axes.set_xlabel(
            "Each arc competes with its own halves for one of the grey segments. "
            "Where half an arc is missing, the other half wins."
        )

    def draw_answer(axes: "Axes", marginals: mg.Marginals, best: mg.Assignment) -> None:
        axes.plot(segments.real.T, segments.imag.T, color="0.7")
        for root, (member, label) in best.items():
            points = segments[label]
            axes.plot(points.real, points.imag, color=_COLOURS[root], linewidth=3)
            text = f"{member}\n{marginals[root].max():.0%}"
            axes.text(
                1.35 * points[10].real, 1.35 * points[10].imag, text, ha="center", va="center", fontsize=8
            )
        axes.margins(0.12)

    return mg.Demo(
        "Append nodes: parts compete with their sub-parts", collapse(graph), draw_question, draw_answer
    )
