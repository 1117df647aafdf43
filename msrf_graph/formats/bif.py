"""A reader for BIF, the Bayesian Interchange Format (Cozman, 1998). pgmpy's is a hundred times slower.

    variable Rain { type discrete [ 2 ] { no, yes }; }
    probability ( Wet | Rain ) { (no) 0.9, 0.1; (yes) 0.2, 0.8; }

In place of rows there may be a `default` row, or a `table`, in which the child's state changes slowest.
"""

import math
import re

import networkx as nx
import numpy as np

from msrf_graph.errors import FormatError, TooLarge
from msrf_graph.factors import Table
from msrf_graph.model.field import MAX_TABLE_ENTRIES
from msrf_graph.model.graph import add_factor

TOLERANCE = 0.01  # in a sum of probabilities, which people round

_IGNORED = re.compile(
    r'("[^"\n]*")|(?<![^\s;{}])//[^\n]*|/\*.*?(?:\*/|\Z)|(?<![^\s;{])property\s(?:"[^"]*"|[^;"{}])*;',
    re.DOTALL,
)
_BLOCK = re.compile(r"\s*(network|variable|probability)\b([^{}]*)\{([^{}]*(?:\{[^{}]*\}[^{}]*)?)\}[ ;]*")
_TYPE = re.compile(r"\s*type\s+discrete\s*\[\s*(\d{1,9})\s*\]\s*\{([^{}]*)\}\s*;\s*")
_ROW = re.compile(r"\s*(?:\((.*)\)|(table|default))([^()]*)", re.DOTALL)
_NAME = re.compile(r'"([^"]*)"|([^\s,|"]+)')


def _names(text: str) -> list[str]:
    return [quoted or plain for quoted, plain in _NAME.findall(text)]


def _states(text: str) -> list[str]:
    """Between commas a name may hold spaces."""
    return (
        [name.strip() for name in text.split(",") if name.strip()]
        if "," in text and '"' not in text
        else _names(text)
    )


def parse(text: str) -> nx.Graph:
    text = _IGNORED.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
    graph, blocks, at = nx.Graph(), dict[str, tuple[list[str], str]](), 0
    while block := _BLOCK.match(text, at):
        (kind, heading, body), at = block.groups(), block.end()
        names = _names(heading.strip().removeprefix("(").removesuffix(")"))
        if kind == "network":
            continue
        if not names or names[0] in (graph if kind == "variable" else blocks):
            raise FormatError(f"a {kind} block has no name, or repeats one: {heading.strip()[:60]!r}")
        if kind == "probability":
            blocks[names[0]] = names[1:], body
        elif (declared := _TYPE.fullmatch(body)) and len(set(states := _states(declared[2]))) == len(
            states
        ) == int(declared[1]) > 0:
            graph.add_node(" ".join(names), states=states)
        else:
            raise FormatError(f"variable {names[0]!r} needs 'type discrete [ n ] {{ n different states }};'")
    if rest := text[at:].strip():
        line = text.count("\n", 0, text.index(rest, at)) + 1
        raise FormatError(
            f"it is not a whole, valid BIF network: line {line} starts no complete block ({rest[:30]!r})"
        )
    if not graph:
        raise FormatError("it is empty: it declares no variable")
    named = {*blocks, *(parent for parents, _ in blocks.values() for parent in parents)}
    if wrong := (named - set(graph)) | (set(graph) - set(blocks)):
        raise FormatError(
            f"it is not a whole network: {min(wrong)!r} lacks a variable or a probability block"
        )
    if not nx.is_directed_acyclic_graph(
        nx.DiGraph({child: parents for child, (parents, _) in blocks.items()})
    ):
        raise FormatError("its variables are their own ancestors; a Bayesian network has no cycle")
    indices = {
        name: {label: index for index, label in enumerate(own)} for name, own in graph.nodes(data="states")
    }
    if (
        sum(
            math.prod(len(indices[name]) for name in (child, *parents))
            for child, (parents, _) in blocks.items()
        )
        > MAX_TABLE_ENTRIES
    ):
        raise TooLarge(f"its tables would have more than the limit of {MAX_TABLE_ENTRIES:,} entries")
    for child, (parents, body) in blocks.items():
        try:
            weights = _table([indices[name] for name in parents], len(indices[child]), body)
        except ValueError as error:
            raise FormatError(f"the probabilities of {child!r} are not valid: {error}") from None
        add_factor(graph, Table.from_weights(weights), [*parents, child])
    return graph


def _table(parents: list[dict[str, int]], count: int, body: str) -> np.ndarray:
    shape, (*statements, last) = [len(states) for states in parents], body.split(";")
    if last.strip():
        raise ValueError(f"{last.strip()[:30]!r} does not end in a semicolon")
    rows, default, size = dict[int, list[str]](), None, math.prod(shape)
    for statement in statements:
        if not (row := _ROW.fullmatch(statement)):
            raise ValueError(f"{statement.strip()[:30]!r} is not a row, a default or a table")
        numbers, given = row[3].replace(",", " ").split(), row[1] or ""
        if len(numbers) != count * (size if row[2] == "table" else 1):
            raise ValueError(f"{statement.strip()[:30]!r} has the wrong count of numbers, {len(numbers)}")
        if row[2] == "default":
            default = numbers
        elif row[2] == "table":
            rows |= {index: numbers[index::size] for index in range(size)}
        else:
            labels, index = [given.strip().strip('"')] if len(parents) == 1 else _states(given), 0
            if len(labels) != len(parents) or not all(map(dict.__contains__, parents, labels)):
                raise ValueError(f"({given[:60]}) does not name a state of each parent")
            for states, label in zip(parents, labels):
                index = index * len(states) + states[label]
            if rows.setdefault(index, numbers) != numbers:
                raise ValueError(f"({given[:60]}) has two rows")
    if len(rows) < size and default is None:
        raise ValueError(f"{size - len(rows):,} rows are missing")
    weights = np.empty((size, count))
    weights[:] = np.array(default or 0, float)
    weights[list(rows)] = np.array(list(rows.values()), float).reshape(-1, count)
    if not (weights.min() >= 0 and np.abs(weights.sum(axis=1) - 1).max() <= TOLERANCE + 1e-9):
        raise ValueError("a row is negative, or does not sum to 1")
    return weights.reshape(*shape, count)
