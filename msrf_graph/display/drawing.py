"""`draw`: a picture of a model, optionally with evidence and an answer.

A Bayesian network is drawn by `drawing_network`, from `drawing_cards` and `drawing_layers`. Any other model
is drawn here, as its factor graph.
"""

import numbers
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from msrf_graph.errors import ModelError, TooLarge
from msrf_graph.model.compiler import compile, compile_nodes
from msrf_graph.model.evidence import ByNode, Likelihood, observe
from msrf_graph.model.field import Field
from msrf_graph.model.graph import FACTOR, variables
from msrf_graph.model.network import is_network
from msrf_graph.model.nodes import UNOBSERVED, Node
from msrf_graph.queries.answers import Answer, Assignment, Marginals, Samples
from msrf_graph.queries.interventions import INTERVENED
from msrf_graph.queries.solving import mapping_of
from msrf_graph.queries.structure import dag
from msrf_graph.templates.binding import shape_shown
from msrf_graph.templates.examples import Example
from msrf_graph.templates.template import Template, is_open, shape_in

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_NODES = 5000
_MOST_LABELS = 100

Places = dict[Hashable, np.ndarray]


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
    answer, each variable is coloured by its (expected) state, from the first to the last.

    Variables are placed by `pos`, or their "pos" attributes, or their names if those are (row, column).
    """
    if not isinstance(model, nx.Graph):
        raise ModelError("draw needs the graph itself, not a compiled model")
    if (count := len(variables(model))) > MAX_NODES or len(model) > 2 * MAX_NODES:
        raise TooLarge(
            f"the model has {count:,} nodes and {len(model) - count:,} factor nodes, and draw takes "
            f"{MAX_NODES:,} of each; cut it with mg.submodel"
        )
    is_template = is_open(model)
    field = _nodes_alone(model, answer, evidence) if is_template else compile(model)
    _check_answer(field, answer)
    observed = field.unary.copy()
    evidence = mapping_of(field, evidence) or {}
    observe(field, observed, evidence, None)
    marks = _marks(model, field, evidence)
    given = _given_places(model, pos)
    if not count or is_template or not is_network(field):
        return _draw_factor_graph(model, field, answer, marks, given, ax)

    # Only now, since matplotlib takes long to import.
    from msrf_graph.display.drawing_cards import card_of
    from msrf_graph.display.drawing_network import draw_network

    cards = []
    for node in field.nodes.values():
        mark = marks.get(node.name, "")
        allowed = np.flatnonzero(node.per_state(observed) < np.inf)
        is_known = mark and not node.shape and len(allowed) == 1
        cards.append(card_of(node, answer, mark, allowed[0] if is_known else None))
    places = _places(model, given) if given else None
    return draw_network(dag(field), cards, places, "" if answer is None else _note(answer), ax)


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
        elif np.any((node.observed_array(value) if node.shape else node.observed(value)) != UNOBSERVED):
            marks[name] = "observed"
    return marks | {name: "intervened" for name in field.nodes if model.nodes[name].get(INTERVENED)}


def _note(answer: Answer) -> str:
    if isinstance(answer, Samples):
        return f"frequencies in {len(answer._values):,} draws ({answer.verdict})"
    return f"{'marginals' if isinstance(answer, Marginals) else 'most probable states'} ({answer.verdict})"


def _draw_factor_graph(
    model: nx.Graph, field: Field, answer: Answer | None, marks: dict[Hashable, str], given: Places, ax: Any
) -> "Axes":
    import matplotlib.pyplot as plt

    from msrf_graph.display.drawing_network import COLOURS

    nodes = field.nodes
    plain = _plain(model)
    ax = ax or plt.subplots(figsize=(7, 6), layout="constrained")[1]
    places = _places(model, given)
    size = float(np.clip(24_000 / max(len(nodes), 1), 8, 900))
    nx.draw_networkx_edges(plain, places, ax=ax, edge_color="0.6")
    squares = [node for node in model if node not in nodes]
    nx.draw_networkx_nodes(
        plain, places, squares, node_size=size / 8, node_color="0.2", node_shape="s", ax=ax
    )
    for marker, arrays in (("o", False), ("D", True)):
        names = [node.name for node in nodes.values() if bool(node.shape) == arrays]
        borders = [COLOURS[marks[name]][1] if name in marks else "0.3" for name in names]
        widths = [1 + size**0.5 / 10 if name in marks else 1.0 for name in names]
        nx.draw_networkx_nodes(
            plain, places, names, size, "#dce8f5", marker, edgecolors=borders, linewidths=widths, ax=ax
        ).set_gid("diamonds" if arrays else "circles")
    if len(nodes) <= _MOST_LABELS:
        for node in nodes.values():
            declared = shape_in(model.nodes[node.name])
            sides = " x ".join("any" if side is None else str(side) for side in declared)
            label = f"{node.name}\n{sides}" if node.shape else str(node.name)
            points = float(np.clip(size**0.5 / 3.4, 4, 9))
            x, y = places[node.name]
            ax.text(x, y, label, ha="center", va="center", fontsize=points, parse_math=False)
    if marks:
        ring: Any = {
            "linestyle": "",
            "marker": "o",
            "markersize": 9,
            "fillstyle": "none",
            "markeredgewidth": 2,
        }
        used = [mark for mark in COLOURS if mark in marks.values()]
        rings = [plt.Line2D([], [], color=COLOURS[mark][1], label=mark, **ring) for mark in used]
        ax.legend(handles=rings, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=len(used), frameon=False)
    if answer is not None:
        colour_nodes(ax, field, answer)
        bar = ax.figure.colorbar(_shades(), ax=ax, shrink=0.6, ticks=[0, 1], label=answer.status)
        bar.set_ticklabels(["first state", "last state"])
    ax.margins(0.08)
    ax.set_axis_off()
    return ax


def colour_nodes(ax: "Axes", field: Field, answer: Answer) -> None:
    """Shows an answer on the factor graph that was drawn last on these axes."""
    drawn = {collection.get_gid(): collection for collection in ax.collections}
    for kind, arrays in (("circles", False), ("diamonds", True)):
        if shades := [_shade(node, answer) for node in field.nodes.values() if bool(node.shape) == arrays]:
            drawn[kind].set_facecolor(_shades().to_rgba(np.array(shades)))


def _shades() -> Any:
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import LinearSegmentedColormap, Normalize

    palette = LinearSegmentedColormap.from_list("states", ["#74a9f0", "#f4f4f4", "#f2836b"])
    return ScalarMappable(Normalize(0, 1), palette.with_extremes(bad="white"))


def _shade(node: Node, answer: Answer) -> float:
    """NaN if the answer leaves the node out."""
    from msrf_graph.display.drawing_cards import distribution_of

    if node.name not in answer:
        return np.nan
    return float(distribution_of(node, answer) @ np.arange(node.states)) / max(node.states - 1, 1)


def _plain(model: nx.Graph) -> nx.Graph:
    plain = nx.Graph(model.edges())
    plain.add_nodes_from(model)
    return plain


def _given_places(model: nx.Graph, pos: Mapping[Hashable, Any] | None) -> Places:
    names = variables(model)
    given = dict(pos or nx.get_node_attributes(model, "pos"))
    if not given and all(_is_cell(name) for name in names):
        given = {name: (name[1], -name[0]) for name in names}  # type: ignore[index]
    return given


def _places(model: nx.Graph, given: Places) -> Places:
    names = variables(model)
    plain = _plain(model)
    if not given.keys() >= set(names):
        small = len(plain) <= 150 and len(plain) > 0 and nx.is_connected(plain) and not given
        return (
            nx.kamada_kawai_layout(plain)
            if small
            else nx.spring_layout(plain, pos=given or None, fixed=given or None, seed=0)
        )
    places = {name: np.asarray(place, float) for name, place in given.items()}
    step = np.ptp(list(places.values()), axis=0).max() / np.sqrt(len(names)) if names else 0
    for name, data in model.nodes(data=True):
        if FACTOR in data and name not in places:
            around = [places[other] for other in plain[name]] or [np.zeros(2)]
            places[name] = np.mean(around, axis=0) + (len(around) == 1) * 0.35 * (step or 1)
    return places


def _is_cell(name: Hashable) -> bool:
    return isinstance(name, tuple) and len(name) == 2 and all(isinstance(part, numbers.Real) for part in name)
