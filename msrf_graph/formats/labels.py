"""State labels for a UAI file, which has no place for them, in `NAME.labels.json` beside it."""

import json
from pathlib import Path
from typing import Any

import networkx as nx

from msrf_graph.errors import FormatError
from msrf_graph.files import read_text, write_text
from msrf_graph.model.field import Field

VERSION = 1


def _beside(path: Path) -> Path:
    return path.with_name(f"{path.name}.labels.json")


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value


def _for_json(label: Any) -> Any:
    """A numpy scalar becomes Python's. Anything else becomes {}, which `render` then finds to be a loss."""
    return label.item() if hasattr(label, "item") else {}


def render(field: Field) -> str | None:
    """The text of the file, or None if no node has labels."""
    nodes = [node for node in field.nodes.values() if not node.shape]
    if all(node.labels in (None, tuple(range(node.states))) for node in nodes):
        return None
    entries = [
        {"variable": node.first, "name": str(node.name), "states": node.labels or tuple(range(node.states))}
        for node in nodes
    ]
    text = json.dumps({"version": VERSION, "variables": entries}, indent=1, default=_for_json)
    for node, entry in zip(nodes, json.loads(text)["variables"]):
        if node.labels is not None and _hashable(entry["states"]) != node.labels:
            raise FormatError(
                f"the state labels of node {node.name!r} would be lost; use strings, numbers or tuples"
            )
    return text


def store(text: str | None, path: Path) -> None:
    if text is None:
        _beside(path).unlink(missing_ok=True)  # it described the file that was just replaced
    else:
        write_text(_beside(path), text)


def restore(graph: nx.Graph, path: Path) -> None:
    """Give the nodes their labels, and their former names as the attribute "name"."""
    if not (path := _beside(path)).exists():
        return
    try:
        stored = json.loads(read_text(path))
        if stored["version"] != VERSION:
            raise FormatError(f"it has version {stored['version']}, and this release reads {VERSION}")
        for entry in stored["variables"]:
            node = graph.nodes[entry["variable"]]
            if len(entry["states"]) != node["states"]:
                raise FormatError(f"variable {entry['variable']} has another number of states")
            node.update(states=_hashable(entry["states"]), name=entry["name"])
    except (ValueError, KeyError, TypeError) as error:
        raise FormatError(f"{path.name} does not fit it ({error}); mend or delete that file") from None
