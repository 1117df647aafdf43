"""The structure of a Bayesian network, as a list of arcs: a parent and its child on each line.

The two are split by a comma, a semicolon, a tab, "->" or spaces. A name on its own is a node with no arc.
"""

import re
from pathlib import Path

import networkx as nx

from msrf_graph.errors import FormatError
from msrf_graph.files import about, read_text
from msrf_graph.formats.csv_rows import SEPARATORS, cells_of

_SUFFIXES = (".csv", ".tsv", ".txt", ".edges", ".edgelist")
_HEADERS = (("from", "to"), ("source", "target"), ("parent", "child"), ("tail", "head"))
_NO_ATTRIBUTES = re.compile(r"\s\{\}$")  # as `nx.write_edgelist` ends a line


def is_arcs(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(_SUFFIXES)


def read_arcs(path: Path) -> nx.DiGraph:
    with about(path):
        return parse(read_text(path))


def parse(text: str) -> nx.DiGraph:
    """There may be a header such as "from,to". Then other columns are ignored, as is a title above it."""
    lines = {
        number: _NO_ATTRIBUTES.sub("", line.strip(" "))
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip(SEPARATORS + ' "') and not line.lstrip().startswith("#")
    }
    separator = max(["->", *SEPARATORS], key=lambda mark: sum(mark in line for line in lines.values()))
    if not any(separator in line for line in lines.values()):
        separator = " "
    rows = {number: _cells(line, separator) for number, line in lines.items()}
    for top in list(rows):  # look for a header, as far down as the first arc
        if places := _header(rows[top]):
            below = {number: cells for number, cells in rows.items() if number > top}
            rows = {number: [own[at] for at in places if at < len(own)] for number, own in below.items()}
            break
        if len(list(filter(None, rows[top]))) > 1:  # an arc, and no title
            break
    if not rows:
        raise FormatError("it has no arcs; each line needs a parent and its child")

    graph = nx.DiGraph()
    for number, cells in rows.items():
        names = list(filter(None, cells))
        if len(names) > 2:
            raise FormatError(
                f"line {number} has {len(names)} cells, and an arc is a parent and its child; "
                "to have other columns, head those two 'from' and 'to'"
            )
        nx.add_path(graph, names)
    return graph


def _cells(line: str, separator: str) -> list[str]:
    if separator == "->":
        return [name.strip() for name in line.split(separator)]
    return cells_of(line, separator)


def _header(cells: list[str]) -> list[int] | None:
    """The places of the parent and of the child, if this line is a header."""
    words = [cell.casefold() for cell in cells]
    for parent, child in _HEADERS:
        if parent in words and child in words:
            return [words.index(parent), words.index(child)]
    return None
