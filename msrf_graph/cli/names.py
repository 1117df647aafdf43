"""What nodes and states are called on a command line, where all is text."""

import difflib
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from msrf_graph.model.nodes import Node

SUGGESTIONS = 3
_LEAST_LIKENESS = 0.5  # difflib's ratio. Half of the letters must agree
_MOST_COMPARED = 10_000  # names, so that a mistake in a huge model is still reported at once


def spelled(names: Mapping[Hashable, Any]) -> dict[Hashable, str]:
    """Each key's name as text. Keys whose names read alike, as 1 and "1" do, are spelled as in Python."""
    texts = {key: str(name).encode(errors="backslashreplace").decode() for key, name in names.items()}
    uses = Counter(texts.values())
    return {key: text if uses[text] == 1 else repr(key) for key, text in texts.items()}


def similar(name: str, names: Iterable[str]) -> list[str]:
    """The names that a mistyped one may have been meant for."""
    return difflib.get_close_matches(name, list(names)[:_MOST_COMPARED], SUGGESTIONS, _LEAST_LIKENESS)


def labels_of(node: Node) -> dict[Hashable, str]:
    """The text of each label, in the order of the states."""
    return spelled({label: label for label in node.labels or range(node.states)})


def variables_of(node: Node, name: str) -> list[str]:
    """The name itself or, for an array node, `name[0,0]`, `name[0,1]` and so on."""
    if not node.shape:
        return [name]
    return [f"{name}[{','.join(map(str, index))}]" for index in np.ndindex(node.shape)]
