"""A *column* is a list of any values. It is stored kind by kind, so that like values are one run of bytes.

The attributes of 100,000 nodes are a column of dicts. That is their lengths, a column of all their keys, and
a column of all their values, in which the integers are one run and the arrays another. So the work for each
value is small, and the depth of the recursion is that of the nesting.

    column      a count of kinds, their names, a code for each value's kind, and then each kind's *group*
    group       its values, in the way of its kind: see `Encoder._group`

An array, a factor or another object is stored once in a file, and is one object again when it is read.
A list, a dict, a set or a long tuple is stored once in a column, as the labels that all nodes share are.
"""

import itertools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from msrf_graph.formats.msrf import records
from msrf_graph.formats.msrf.container import Writer, cut
from msrf_graph.formats.msrf.records import Unstorable
from msrf_graph.formats.msrf.values import (
    CLASS,
    COLLECTIONS,
    COMPOSITES,
    DTYPES,
    MAX_DEPTH,
    PACKED,
    check_count,
    kind_of,
)
from msrf_graph.model.graph import FactorNode

_SHORT = 16  # a tuple up to this long is always written out: whether Python shares it is an accident

_chain = itertools.chain.from_iterable


def _in_order(value: Any) -> str:
    """A key that sorts a set's members alike in every run."""
    if isinstance(value, frozenset):
        return repr(sorted(map(_in_order, value)))
    if isinstance(value, tuple):
        return f"({', '.join(map(_in_order, value))})"
    return repr(value)


def _numbered(keys: list[Hashable], numbers: dict[Any, int]) -> np.ndarray:
    return np.fromiter(map(numbers.__getitem__, keys), np.int64, len(keys))


class Encoder(Writer):
    def __init__(self, limit: int) -> None:
        super().__init__(limit)
        self.classes: dict[type, int] = {}
        self._objects: list[Any] = []  # kept alive, so that no `id` is used twice
        self._numbers: dict[Hashable, int] = {}
        self._stand_ins = records.StandIns()
        self._values = 0
        self._depth = 0

    def column(self, values: list[Any]) -> None:
        if not values:
            return
        self._values += len(values)
        check_count(self._values)
        types: list[Any] = list(map(type, values))
        codes = {cls: code for code, cls in enumerate(dict.fromkeys(types))}
        if self._stand_ins.needed(codes):
            values = list(map(self._stand_ins.of, values))
            types = list(map(type, values))
            codes = {cls: code for code, cls in enumerate(dict.fromkeys(types))}
        if len(codes) == 1:
            own_codes = np.zeros(len(values), np.int64)
            groups = [values]
        else:
            own_codes = _numbered(types, codes)
            in_order = list(map(values.__getitem__, own_codes.argsort(kind="stable").tolist()))
            groups = cut(in_order, np.bincount(own_codes))
        kinds = list(map(self._kind, groups))
        self.count(len(kinds))
        self.strings(kinds)
        self.integers(own_codes)
        for kind, group in zip(kinds, groups):
            self._group(kind, group)

    def _kind(self, group: list[Any]) -> str:
        cls = type(group[0])
        kind = kind_of(cls)
        if kind == "int" and max(map(int.bit_length, group)) >= 64:
            return "long"
        if kind is None:
            records.check_storable(group[0])
            return f"{CLASS}{self.classes.setdefault(cls, len(self.classes))}"
        return kind

    def _group(self, kind: str, values: list[Any]) -> None:
        if kind == "int":
            self.integers(values)
        elif kind in PACKED:
            self.numbers(np.array(values, PACKED[kind]))
        elif kind in COMPOSITES:
            self._inside(values, list(map(COMPOSITES[kind].split, values)))
        elif kind == "str":
            self.strings(self._distinct(values, values))
        elif kind == "tuple":
            # A short tuple gets a key of its own, which is negative so that it is nobody's id.
            keys = [id(value) if len(value) > _SHORT else ~place for place, value in enumerate(values)]
            self._collections(self._distinct(values, keys))
        elif kind in COLLECTIONS or kind == "dict":
            self._collections(self._distinct(values, list(map(id, values))))
        elif kind == "array":
            self._shared(values, list(map(id, values)), self._arrays)
        elif kind == "factor node":  # its random key is left out, so that one model has one file
            self._shared(values, [node.key for node in values], self._factor_nodes)
        elif kind.startswith(CLASS) and records.has_identity(type(values[0])):
            self._shared(values, list(map(id, values)), self._records)
        elif kind.startswith(CLASS):
            self._records(values)

    def _inside(self, owners: list[Any], values: list[Any]) -> None:
        """A column, one level down."""
        if self._depth >= MAX_DEPTH and values:
            raise Unstorable(owners[0], f"values nested more than {MAX_DEPTH} deep, or one that holds itself")
        self._depth += 1
        self.column(values)
        self._depth -= 1

    def _distinct(self, values: list[Any], keys: list[Any]) -> list[Any]:
        """Writes how many differ and, unless all do, which of those each value is. Returns those."""
        count = len(set(keys))
        self.count(count)
        if count == len(values):
            return values
        distinct = dict(zip(keys, values))
        self.integers(_numbered(keys, dict(zip(distinct, itertools.count()))))
        return list(distinct.values())

    def _shared(self, values: list[Any], keys: list[Any], put: Callable[[list[Any]], None]) -> None:
        """How many objects are new, those objects, and each value's number among all the file's objects."""
        new = {key: value for key, value in zip(keys, values) if key not in self._numbers}
        self.count(len(new))
        put(list(new.values()))
        for number, key in enumerate(new, len(self._objects)):
            self._numbers.setdefault(key, number)  # it has one by now, if another of them holds it
        self._objects += new.values()
        self.integers(_numbered(keys, self._numbers))

    def _collections(self, values: list[Any]) -> None:
        self.lengths(values)
        check_count(self._values + sum(map(len, values)))
        if isinstance(values[0], set | frozenset):
            self._inside(values, list(_chain(sorted(value, key=_in_order) for value in values)))
        else:
            self._inside(values, list(_chain(values)))
        if isinstance(values[0], dict):
            self._inside(values, list(_chain(map(dict.values, values))))

    def _arrays(self, arrays: list[np.ndarray]) -> None:
        """Their dtypes, whether they can be written to, their shapes, and then the entries of each."""
        dtypes = [array.dtype for array in arrays]
        names = {dtype: dtype.str for dtype in set(dtypes)}
        for dtype, name in names.items():
            if not DTYPES.fullmatch(name):
                array = arrays[dtypes.index(dtype)]
                raise Unstorable(array, f"an array of {dtype}, which a .msrf file cannot store")
        shapes = [array.shape for array in arrays]
        own_names = list(map(names.__getitem__, dtypes))
        self.strings(self._distinct(own_names, own_names))
        self.integers([array.flags.writeable for array in arrays])
        self.lengths(shapes)
        self.integers(list(_chain(shapes)))
        for array, name in zip(arrays, own_names):
            if name == "|O":
                check_count(array.size)
                self._inside([array], array.ravel().tolist())
            else:
                self.numbers(array)

    def _factor_nodes(self, nodes: list[FactorNode]) -> None:
        self._inside(nodes, [node.kind for node in nodes])

    def _records(self, values: list[Any]) -> None:
        if values:
            self._inside(values, records.states_of(values))
