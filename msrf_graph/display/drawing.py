"""`draw`: a picture of a model, optionally with evidence and an answer.

matplotlib takes long to import, so the modules that need it are imported at the first picture.
"""

from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from msrf_graph.display.places import all_places, given_places
from msrf_graph.errors import ModelError, TooLarge
from msrf_graph.model.compiler import compile, compile_nodes
from msrf_graph.model.evidence import ByNode, Likelihood, observe
from msrf_graph.model.field import Field
from msrf_graph.model.graph import variables
from msrf_graph.model.network import is_network
from msrf_graph.model.nodes import UNOBSERVED
from msrf_graph.queries.answers import Answer, Assignment, Marginals, Samples
from msrf_graph.queries.interventions import INTERVENED
from msrf_graph.queries.solving import mapping_of
from msrf_graph.queries.structure import dag
from msrf_graph.templates.binding import shape_shown
from msrf_graph.templates.examples import Example
from msrf_graph.templates.template import Template, is_open

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from msrf_graph.display.cards import Card

MAX_NODES = 5000


def draw(
    model: nx.Graph,
    answer: Marginals | Assignment | Samples | None = None,
    *,
    evidence: ByNode | None = None,
    pos: Mapping[Hashable, Any] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a model, with the nodes of the `evidence` marked.

    A Bayesian network gets its arrows, in layers. Each node shows the answer: a bar for each state, or the
    state itself for an `Assignment`. Nodes that `do` has set are marked too.

    In any other model variables are circles (array nodes diamonds) and factor nodes small squares. With an
    answer, each variable is coloured by its (expected) state, from the first to the last. Up to 100 nodes of
    three to eight states are pies instead, with a slice for each state.

    Variables are placed by `pos`, or their "pos" attributes, or their names if those are (row, column).
    """
    ax, _ = picture(model, answer, evidence, pos, ax)
    return ax


def picture(
    model: nx.Graph,
    answer: Answer | None,
    evidence: ByNode | None,
    pos: Mapping[Hashable, Any] | None,
    ax: "Axes | None",
) -> tuple["Axes", Callable[[Answer], None]]:
    """The axes that `draw` fills, and a function that shows another answer in place of this one."""
    from msrf_graph.display.factor_graph import FactorGraph
    from msrf_graph.display.network import draw_network

    if not isinstance(model, nx.Graph):
        raise ModelError("draw needs the graph itself, not a compiled model")
    count = len(variables(model))
    if count > MAX_NODES or len(model) > 2 * MAX_NODES:
        raise TooLarge(
            f"the model has {count:,} nodes and {len(model) - count:,} factor nodes, and draw takes "
            f"{MAX_NODES:,} of each; cut it with mg.submodel"
        )
    is_template = is_open(model)
    field = _nodes_alone(model, answer, evidence) if is_template else compile(model)
    _check_answer(field, answer)
    evidence = mapping_of(field, evidence) or {}
    observed = field.unary.copy()
    observe(field, observed, evidence, None)
    marks = _marks(model, field, evidence)
    given = given_places(model, pos)
    if not count or is_template or not is_network(field):
        graph = FactorGraph(model, field, answer, marks, all_places(model, given), ax)
        return graph.ax, graph.show

    places = all_places(model, given) if given else None
    arrows = dag(field)
    drawn = draw_network(arrows, _cards(field, answer, marks, observed), places, _note(answer), ax)

    def redraw(other: Answer) -> None:
        drawn.clear()
        draw_network(arrows, _cards(field, other, marks, observed), places, _note(other), drawn)

    return drawn, redraw


def _cards(
    field: Field, answer: Answer | None, marks: dict[Hashable, str], observed: np.ndarray
) -> list["Card"]:
    """`observed` is the field's unary costs, with the evidence."""
    from msrf_graph.display.cards import card_of

    cards = []
    for node in field.nodes.values():
        mark = marks.get(node.name, "")
        allowed = np.flatnonzero(node.per_state(observed) < np.inf)
        is_known = mark and not node.shape and len(allowed) == 1
        cards.append(card_of(node, answer, mark, allowed[0] if is_known else None))
    return cards


def _nodes_alone(model: nx.Graph, answer: Any, evidence: ByNode | None) -> Field:
    """Those of a template. An open node has its shape in the answer or the evidence, if it is there."""
    template = Template(model)
    graph = template.graph
    example = Example({}, evidence if isinstance(evidence, Mapping) else {}, {})
    for name, shape in template.shapes.items():
        if None in shape:
            answered = getattr(answer, "_nodes", {}).get(name, template.nodes[name])
            graph.nodes[name]["shape"] = shape_shown(example, name, len(shape)) or answered.shape
    return compile_nodes(graph)


def _check_answer(field: Field, answer: Any) -> None:
    if answer is None:
        return
    if not isinstance(answer, Marginals | Assignment | Samples):
        raise ModelError(
            f"draw shows one answer of marginals, most_probable or sample, and not a {type(answer).__name__}"
        )
    if answer.impossible:
        raise ModelError("the answer is that of an impossible row, so there is nothing to show")
    for name, theirs in answer._nodes.items():
        ours = field.nodes.get(name, theirs)  # the picture may be of a submodel
        if (ours.states, ours.shape, ours.labels) != (theirs.states, theirs.shape, theirs.labels):
            raise ModelError(f"the answer is for another model: node {name!r} has other states there")


def _marks(model: nx.Graph, field: Field, evidence: ByNode) -> dict[Hashable, str]:
    marks = {}
    for name, value in evidence.items():
        node = field.node(name)
        if isinstance(value, Likelihood):
            marks[name] = "soft evidence"
            continue
        states = node.observed_array(value) if node.shape else node.observed(value)
        if np.any(states != UNOBSERVED):
            marks[name] = "observed"
    return marks | {name: "intervened" for name in field.nodes if model.nodes[name].get(INTERVENED)}


def _note(answer: Answer | None) -> str:
    if answer is None:
        return ""
    if isinstance(answer, Samples):
        return f"frequencies in {len(answer._values):,} draws ({answer.verdict})"
    if isinstance(answer, Marginals):
        return f"marginals ({answer.verdict})"
    return f"most probable states ({answer.verdict})"
