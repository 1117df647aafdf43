"""`draw_junction_tree`: the cliques and separators on which exact inference runs.

The backend eliminates one variable at a time. The bucket of x is a clique: x, and the separator on which it
sends a message to its parent. A parent that has no variables but those of a child's separator adds nothing
to the picture, and so is merged into that child. What is left are the maximal cliques of the textbooks.
"""

import math
from collections.abc import Iterable

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.path import Path

from msrf_graph.backends.junction_tree.buckets import HELD, Tree
from msrf_graph.backends.junction_tree.draft import Schedule
from msrf_graph.backends.junction_tree.tree import MAX_MEMORY, build_tree
from msrf_graph.display.cards import Card, Line, shortened
from msrf_graph.display.sheet import draw_cards
from msrf_graph.display.winding import winding
from msrf_graph.errors import ModelError, TooLarge
from msrf_graph.model.compiler import Model
from msrf_graph.model.evidence import ByNode
from msrf_graph.model.field import Field
from msrf_graph.queries.solving import one_row

MAX_CLIQUES = 200
MAX_VARIABLES = 5000
_ADVICE = "cut the model with mg.submodel, or ask mg.plan for its tree-width, work and memory"
_MOST_NAMES = 24  # on a card
_NAME_LETTERS = 24
_LINE_LETTERS = 18


def draw_junction_tree(
    model: Model, ax: Axes | None = None, *, evidence: ByNode | None = None, buckets: bool = False
) -> Axes:
    """Draw the tree on which the junction-tree backend finds marginals.

    Each clique shows its nodes and the number of entries in its table, and each edge its separator. Messages
    go to the root, and then back. Observed nodes are in no clique, and so `evidence` may cut the tree into
    several. A large factor that eliminates its own variables, such as a `Count`, is one clique with no table.
    The variables that a factor adds for itself are called aux1, aux2 and so on.

    Parameters
    ----------
    buckets
        Show a clique for each variable that is eliminated, with its place in the order. By default a clique
        that lies within a neighbour is merged into it.

    Raises
    ------
    TooLarge
        For more than 200 cliques or 5,000 unobserved variables, or if exact inference is out of reach.

    Examples
    --------
    >>> import networkx as nx, msrf_graph as mg
    >>> g = nx.cycle_graph("abcde")
    >>> nx.set_node_attributes(g, 3, "states")
    >>> nx.set_edge_attributes(g, mg.Potts(1.0), "factor")
    >>> print(mg.draw_junction_tree(g).texts[-1].get_text())
    3 cliques, tree-width 2
    """
    field = one_row(model, evidence)
    if (free := np.count_nonzero(field.allowed()[: field.shown] > 1)) > MAX_VARIABLES:
        raise TooLarge(
            f"the model has {free:,} unobserved variables, and draw_junction_tree takes "
            f"{MAX_VARIABLES:,}; {_ADVICE}"
        )
    field, schedule = build_tree(field, MAX_MEMORY)
    tree = clique_tree(field, schedule)
    if not tree:
        raise ModelError("no variable is left to eliminate, so there is no junction tree")
    if not buckets:
        _merge(tree)
    note = f"{len(tree):,} clique{'s' if len(tree) > 1 else ''}, tree-width {schedule.estimate.width}"
    if len(tree) > MAX_CLIQUES:
        raise TooLarge(f"the tree has {note}, and draw_junction_tree takes {MAX_CLIQUES} cliques; {_ADVICE}")

    names = _names(field)
    if schedule.cutset:
        note += f", for each state of {', '.join(names[variable] for variable in schedule.cutset)}"
    cards: dict[int | frozenset[int], Card] = {}  # of each clique, and of each edge
    for clique, data in tree.nodes(data=True):
        order = data.get("order")
        if order is None:
            lines = [Line("no table")]
        else:
            lines = [Line(_table_size(field, data["variables"]))]
            if buckets:
                lines.insert(0, Line(f"{order + 1}. sum out {names[schedule.variables[order]]}"))
        mark = "" if tree.out_degree(clique) else "root"
        cards[clique] = Card(_listed(names, data["variables"]), lines, mark)
    for child, parent in tree.edges:
        shared = tree.nodes[child]["variables"] & tree.nodes[parent]["variables"]
        cards[frozenset((child, parent))] = Card(_listed(names, shared), [], "separator")

    centres, edges = winding(tree.to_undirected(), {key: card.size for key, card in cards.items()})
    places = np.array([centres[key] for key in cards])
    return draw_cards(list(cards.values()), places, list(map(Path, edges)), note, ax, has_heads=False)


def clique_tree(field: Field, schedule: Schedule) -> nx.DiGraph:
    """Each clique has a set of "variables" and an edge to its parent. A bucket also has its "order"."""
    own = schedule.tree
    tree = nx.DiGraph()
    for bucket, variable in enumerate(own.variables.tolist()):
        tree.add_node(bucket, variables=_separator(own, bucket) | {variable}, order=bucket)
    for bucket in range(len(own.variables)):
        tree.add_edges_from((sender, bucket) for sender in _senders(own, bucket))
    _add_kept_cliques(tree, field, schedule)
    return tree


def _separator(own: Tree, bucket: int) -> set[int]:
    return set(own.separators[own.starts[bucket] : own.starts[bucket + 1]].tolist())


def _senders(own: Tree, bucket: int) -> list[int]:
    """The buckets whose messages it takes."""
    operands = own.operands[own.operand_starts[bucket] : own.operand_starts[bucket + 1]]
    return (~operands[operands < 0]).tolist()


def _add_kept_cliques(tree: nx.DiGraph, field: Field, schedule: Schedule) -> None:
    """A clique that its family keeps whole eliminates all its variables, but for the link to its parent."""
    own = schedule.tree
    held = len(own.variables) + HELD  # the bucket that stands for all of these
    eliminator = {variable: bucket for bucket, variable in enumerate(own.variables.tolist())}
    links = {}
    for call in (call for stage in schedule.stages for call in stage.calls):
        scopes = field.structured[call.family].variables
        for row, scope in enumerate(scopes if call.rows is None else scopes[call.rows]):
            clique = len(tree)
            variables = set(scope[own.bucket_of[scope] <= held].tolist())
            tree.add_node(clique, variables=variables)
            if call.links is not None:
                links[clique] = int(scope[call.links[row]])
            eliminator |= dict.fromkeys(variables - {links.get(clique)}, clique)
    tree.add_edges_from((clique, eliminator[link]) for clique, link in links.items())
    for sender in _senders(own, held):
        separator = _separator(own, sender)
        holders = {eliminator[variable] for variable in separator}
        parent = next(holder for holder in holders if tree.nodes[holder]["variables"] >= separator)
        tree.add_edge(sender, parent)


def _merge(tree: nx.DiGraph) -> None:
    """A bucket that lies within a child hands that child its other children and its parent."""
    variables = nx.get_node_attributes(tree, "variables")
    for parent in list(nx.topological_sort(tree)):
        heir = next((child for child in tree.pred[parent] if variables[child] >= variables[parent]), None)
        if heir is not None and "order" in tree.nodes[parent]:
            tree.add_edges_from([(child, heir) for child in tree.pred[parent] if child != heir])
            tree.add_edges_from([(heir, above) for above in tree.succ[parent]])
            tree.remove_node(parent)


def _names(field: Field) -> list[str]:
    """Of every variable. Those of an array node x are x[0], x[1] and so on."""
    names: list[str] = []
    for node in field.nodes.values():
        name = shortened(node.name, _NAME_LETTERS)
        if node.shape:
            names.extend(f"{name}[{','.join(map(str, index))}]" for index in np.ndindex(node.shape))
        else:
            names.append(name)
    return names + [f"aux{number + 1}" for number in range(len(field.cardinalities) - len(names))]


def _listed(names: list[str], variables: Iterable[int]) -> list[str]:
    """Their names, on lines that never break within one."""
    words = [names[variable] for variable in sorted(variables)] or ["(all observed)"]
    if len(words) > _MOST_NAMES:
        words[_MOST_NAMES - 1 :] = [f"{len(words) - _MOST_NAMES + 1:,} more"]
    lines = words[:1]
    for word in words[1:]:
        lines[-1] += ","
        if len(lines[-1]) + len(word) < _LINE_LETTERS:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


def _table_size(field: Field, variables: Iterable[int]) -> str:
    return f"{math.prod(field.cardinalities[list(variables)].tolist()):,} entries"
