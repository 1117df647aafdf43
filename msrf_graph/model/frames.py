"""What the columns and cells of a data frame mean to a model.

A frame has often been through a CSV file, which keeps no types. The node 3 comes back as the column "3", and
the states "True" and "0" as True and 0.0. So a name or a value that the model does not have is matched by how
it reads, if that leaves one choice.
"""

import difflib
import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

import numpy as np

from msrf_graph.errors import DataWarning, ModelError, warn
from msrf_graph.model.nodes import UNOBSERVED, Node, is_missing

Frame: TypeAlias = Any  # a pandas.DataFrame. pandas is slow to import, and is not until a frame is made
Item = TypeVar("Item")

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
_DECIMAL_COMMA = re.compile(r"[+-]?(?![1-9]\d{0,2},\d{3}$)\d+,\d+", re.ASCII)  # "1,000" could be a thousand
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}", re.ASCII)  # such as "1.200"
_TRUTHS = {"true": True, "false": False}
# Labels that come back from `pd.read_csv` as NaN.
_LOST_BY_PANDAS = {None, "None", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NULL", "null", "NaN", "nan"}
_TYPO = 0.8  # difflib's ratio for two names of five letters that differ in one
_MOST_COMPARED = 100_000  # pairs of names, in the search for a typo: under a second
_NAMES_SHOWN = 5


def is_frame(value: object) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def is_series(value: object) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].Series)


class Numbered(list[Any]):
    """Some of a user's examples, which messages call by their numbers among them all."""

    def __init__(self, rows: Mapping[int, Any]) -> None:
        super().__init__(rows.values())
        self.numbers = list(rows)


def row_name(rows: Any, position: int) -> str:
    """Such as "row 3". A frame's row goes by its index, and by the index's name if it has one: "line 5"."""
    if isinstance(rows, Numbered):
        return f"example {rows.numbers[position]}"
    if not (is_frame(rows) or is_series(rows)):
        return f"row {position}"
    label = rows.index[position : position + 1].tolist()[0]
    return f"{rows.index.name or 'row'} {label!r}"


def listed(names: Iterable[Hashable]) -> str:
    """The first few, for a message."""
    names = list(names)
    shown = ", ".join(map(repr, names[:_NAMES_SHOWN]))
    return shown if len(names) <= _NAMES_SHOWN else f"{shown} and {len(names) - _NAMES_SHOWN:,} more"


# Columns


def match_columns(
    nodes: Mapping[Hashable, Item], names: Iterable[Hashable], unneeded: Hashable = None
) -> dict[int, Item]:
    """The node of each column that has one, by the column's position.

    Other columns, such as an id, are left out. If a node lacks a column, one of them may have been meant for
    it: that is an error where the names are alike, and else a warning. The `unneeded` node lacks none.
    """
    by_text = {str(name): name for name in nodes}
    matched: dict[int, Item] = {}
    seen = set()
    others = []
    for position, column in enumerate(names):
        name = column if column in nodes else by_text.get(str(column).strip())
        if name is None:  # networkx allows no node to be None
            others.append(column)
            continue
        if name in seen:
            raise ModelError(f"two columns are named {name!r}; keep one")
        seen.add(name)
        matched[position] = nodes[name]
    if others and not matched:
        raise ModelError(f"no column is a node: the columns are {listed(others)}, the nodes {listed(nodes)}")
    absent = [name for name in nodes if name not in seen and name != unneeded]
    if others and absent:
        _check_spelling(others, absent)
        warn(
            f"columns that are no node are ignored ({listed(others)}), "
            f"and nodes that have no column are not observed ({listed(absent)})",
            DataWarning,
        )
    return matched


def _check_spelling(columns: list[Hashable], absent: list[Hashable]) -> None:
    by_text = {str(name).casefold(): name for name in absent}
    for column in columns[: max(_MOST_COMPARED // len(absent), 1)]:
        if near := difflib.get_close_matches(str(column).casefold(), by_text, n=1, cutoff=_TYPO):
            raise ModelError(
                f"column {column!r} is no node, and node {by_text[near[0]]!r} has no column; "
                "rename the column, or leave it out if it is something else"
            )


# Cells


def reading(value: Any) -> Any:
    """The truth value or number that a text spells, or else the text without the spaces round it."""
    if not isinstance(value, str):
        return value.item() if isinstance(value, np.generic) else value
    text = unicodedata.normalize("NFC", value.strip())
    if _DECIMAL_COMMA.fullmatch(text):
        return float(text.replace(",", "."))
    if _NUMBER.fullmatch(text):
        with suppress(ValueError):
            return int(text)  # a long one would lose digits as a float
        return float(text)
    return _TRUTHS.get(text.casefold(), text)


def in_thousands(value: Any) -> int | None:
    """What a text such as "1.200" means in much of Europe. None for any other."""
    if isinstance(value, str) and _THOUSANDS.fullmatch(value.strip()):
        return int(value.replace(".", ""))
    return None


class Cells:
    """Reads cells as the states of one plain node."""

    def __init__(self, node: Node) -> None:
        self.node = node
        labels = node.labels or ()
        self._exact = {label: state for state, label in enumerate(labels)}
        self._alike: dict[Hashable, list[int]] = defaultdict(list)  # the states whose labels read the same
        for state, label in enumerate(labels):
            self._alike[self._key(str(label))].append(state)

    @staticmethod
    def _key(value: Any) -> Hashable:
        read = reading(value)
        return isinstance(read, bool), read  # True equals 1, but 1 may be an index and so is not "True"

    def _has(self, number: int) -> bool:
        return self._key(number) in self._alike if self.node.labels else 0 <= number < self.node.states

    def state(self, value: Any) -> int:
        """UNOBSERVED for a missing value or an empty text, unless the node has that label."""
        if is_missing(value) or not isinstance(value, Hashable):
            return self.node.observed(value)
        if value in self._exact:
            return self._exact[value]
        if (large := in_thousands(value)) is not None and self._has(large):
            raise ModelError(
                f"{value!r} could be {reading(value)} or {large}; spell the state as the model does"
            )
        alike = self._alike.get(self._key(value), [])
        if len(alike) == 1:
            return alike[0]
        if alike:
            raise ModelError(
                f"{value!r} could be any of the states {listed(map(self.node.label, alike))}; "
                "read the column as text (dtype=str), and spell the state as the model does"
            )
        if reading(value) == "":
            return UNOBSERVED
        with suppress(ModelError):
            return self.node.state(reading(value))
        return self.node.state(value)  # which raises, with the value as it was given


def factorised(column: Any, node: Node) -> tuple[np.ndarray, list[Any]]:
    """Codes (R,) and the values that they index. The code -1 is a missing value."""
    if column.dtype == "category":
        return column.array.codes, column.array.categories.tolist()
    if not node.shape and not any(map(is_missing, node.labels or ())):  # pandas takes None and NaN for one
        with suppress(TypeError):  # a list or an array in a cell
            codes, values = column.array.factorize()
            return codes, values.to_numpy(object).tolist()
    return np.arange(len(column)), column.tolist()


def check_no_state_is_lost(node: Node, values: list[Any]) -> None:
    """For a column with missing values. They may be a state such as "None", which `read_csv` makes NaN."""
    lost = [label for label in node.labels or () if label in _LOST_BY_PANDAS]
    if not lost:
        return
    kept = {value for value in values if value is None or isinstance(value, str)}
    if "" not in kept and kept.isdisjoint(lost):
        warn(
            f"column {node.name!r} has missing values and never the state {lost[0]!r}, which pandas reads as "
            "missing; use pd.read_csv(..., keep_default_na=False). If they really are missing, make the "
            "column categorical, with all the node's states",
            DataWarning,
        )


def labelled_column(node: Node, states: np.ndarray) -> Any:
    """The column of a frame for state indices (R, *shape), which may be UNOBSERVED."""
    import pandas as pd

    if node.labels is None or node.shape:
        own = np.where(states == UNOBSERVED, np.nan, states) if states.min(initial=0) < 0 else states.copy()
        return np.fromiter(own, object, len(own)) if node.shape else own
    if any(map(is_missing, node.labels)):  # which no category may be
        return pd.Series(np.fromiter([*node.labels, np.nan], object)[states], dtype=object)
    return pd.Categorical.from_codes(states, label_index(node))


def label_index(node: Node) -> Any:
    """The labels as a pandas index. Left to itself, pandas would convert mixed labels and unpack tuples."""
    import pandas as pd

    labels = node.labels or range(node.states)
    is_mixed = len(set(map(type, labels))) > 1
    return pd.Index(labels, dtype=object if is_mixed else None, tupleize_cols=False)
