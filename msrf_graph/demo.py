"""What a plugin hands to `msrf demo`, through the entry-point group `msrf_graph.demos`."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs
import networkx as nx

from msrf_graph.answers import Assignment, Marginals

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@attrs.frozen(eq=False)
class Demo:
    """A model that is small enough for every backend, and how to picture it and its answers."""

    title: str
    model: nx.Graph
    draw_question: Callable[["Axes"], None]
    draw_answer: Callable[["Axes", Marginals, Assignment], None]
