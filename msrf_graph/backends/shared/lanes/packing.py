"""From a field's tables to blocks."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.shared.arrays import radius, runs_of
from msrf_graph.backends.shared.lanes.blocks import (
    BLOCK_COLUMNS,
    EDGES,
    ENTRIES,
    IN_ORDER,
    MAX_WIDTH,
    MESSAGES,
    SHAPES,
    VALUES,
    WIDTH,
    Lanes,
)
from msrf_graph.backends.shared.lanes.columns import Columns
from msrf_graph.backends.shared.lanes.parts import power_of_two_up_to
from msrf_graph.kernels import kernel
from msrf_graph.kernels.interpreting import interpretable
from msrf_graph.model.cliques import Cliques
from msrf_graph.model.configurations import Shape
from msrf_graph.model.field import Field
from msrf_graph.model.grouping import group

_SHARED = 16  # cliques from which a kind gets blocks of its own, and keeps its table once
_VECTOR = 16  # numbers in a cache line, in float32

# A block is as wide as keeps its scratch in the cache. Below a few vectors, narrow loops lose more than that.
_CACHED_SCRATCH = 1 << 16
_LEAST_WIDTH = 64
_MOST_ENTRIES = 1 << 22  # of scratch and values together, even if the block is then narrower

# A table this large, with rows this long, is quicker with vectors along its own last axis.
_LARGE_TABLE = 1 << 16
_LONG_ROW = 32

Convert = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Costs (rows, n) and their cliques (n,) -> the values to store."""


class Tables(NamedTuple):
    """A field's cliques with tables, in blocks."""

    lanes: Lanes
    cliques: np.ndarray  # the clique in each lane, block after block
    work: np.ndarray  # (blocks,) the table entries that one contraction reads
    messages: int  # the entries of all messages
    largest: int  # those of one block, at most
    scratch: int  # the room that `contract` needs

    def firsts(self) -> np.ndarray:
        """Where each block starts in `cliques`."""
        widths = self.lanes.blocks[:, WIDTH]
        return widths.cumsum() - widths

    def head(self, count: int) -> "Tables":
        """With only the first so many blocks in use."""
        return self._replace(
            lanes=self.lanes._replace(blocks=self.lanes.blocks[:count]), work=self.work[:count]
        )


class _Alike(NamedTuple):
    """Cliques that can lie side by side."""

    shape: Shape
    cliques: np.ndarray  # (n,)
    entries: np.ndarray  # for each table entry, its row of `costs`
    costs: np.ndarray  # (rows, n), or (rows, 1) if they all have the same


def pack(
    field: Field, columns: Columns, convert: Convert, real: type, stages: np.ndarray | None = None
) -> Tables:
    """Blocks of all tables. If the cliques have `stages` (C,), each block has one, and they ascend."""
    packer = _Packer(field, columns, convert, real)
    for alike in _sort_alike(field, stages):
        width = _width(alike)
        whole = len(alike.cliques) // width * width
        packer.add(alike, slice(whole), width)
        packer.add(alike, slice(whole, None), len(alike.cliques) - whole)
    return packer.finish()


class _Packer:
    """Collects the arrays of `Lanes`, piece by piece."""

    def __init__(self, field: Field, columns: Columns, convert: Convert, real: type) -> None:
        self.field = field
        self.columns = columns
        self.convert = convert
        self.real = real
        self.blocks = [np.empty((0, BLOCK_COLUMNS), np.int64)]
        self.shapes: list[int] = []
        self.edges = [np.empty(0, np.uint32)]
        self.entries = [np.empty(0, np.uint32)]
        self.values: list[np.ndarray] = [np.empty(0, real)]
        self.cliques = [np.empty(0, np.int64)]
        self.work: list[int] = []
        self.ends = dict.fromkeys((SHAPES, EDGES, MESSAGES, ENTRIES, VALUES), 0)
        self.largest = 0
        self.scratch = 0

    def add(self, alike: _Alike, which: slice, width: int) -> None:
        """Add some of the cliques, as whole blocks of this width."""
        cliques = alike.cliques[which]
        if not len(cliques):
            return
        shape = alike.shape
        count = len(cliques) // width
        if alike.costs.shape[1] == 1:  # one copy serves all these blocks
            values: np.ndarray = self.convert(alike.costs, cliques[:1]).astype(self.real).repeat(width)
            values_step = 0
        else:
            rows = self.convert(alike.costs[:, which], cliques).reshape(-1, count, width)
            values = np.ascontiguousarray(rows.swapaxes(0, 1), self.real).ravel()
            values_step = len(alike.costs) * width
        reach = self._radius(alike, width)
        size = sum(shape) * width

        # The first block's row of `Lanes.blocks`, and what each further block adds to it.
        first = np.array([width, len(shape), sum(shape), reach, *self.ends.values()])
        step = np.zeros(BLOCK_COLUMNS, np.int64)
        step[EDGES] = len(shape) * width
        step[MESSAGES] = size
        step[VALUES] = values_step
        self.blocks.append(first + step * np.arange(count)[:, None])
        self.shapes += shape
        self.edges.append(_edges(self.field.cliques, self.columns.first, cliques, len(shape), width))
        self.entries.append(alike.entries)
        self.values.append(values)
        self.cliques.append(cliques)
        work = 2 * reach * size if reach > 0 else len(alike.entries) * width
        self.work += [work] * count

        self.ends[SHAPES] += len(shape)
        self.ends[EDGES] += len(shape) * len(cliques)
        self.ends[MESSAGES] += math.ceil(size * count / _VECTOR) * _VECTOR  # the next start on a cache line
        self.ends[ENTRIES] += len(alike.entries)
        self.ends[VALUES] += len(values)
        self.largest = max(self.largest, size)
        self.scratch = max(self.scratch, _scratch_rows(shape) * width)

    def _radius(self, alike: _Alike, width: int) -> int:
        """`Block.radius`."""
        has_repeats = len(alike.costs) < len(alike.entries)
        if has_repeats and len(alike.shape) == 2 and self.field.cliques.weights[alike.cliques].min() > 0:
            return radius(alike.costs[alike.entries, 0].reshape(alike.shape))
        if width == 1 and _is_large(alike.shape) and (alike.entries == np.arange(len(alike.entries))).all():
            return IN_ORDER
        return 0

    def finish(self) -> Tables:
        edges = np.concatenate(self.edges)
        lanes = Lanes(
            np.concatenate(self.blocks),
            np.array(self.shapes, np.int64),
            self.columns.strides,
            edges,
            runs_of(edges),
            np.concatenate(self.entries),
            np.concatenate(self.values),
        )
        work = np.array(self.work, np.int64)
        cliques = np.concatenate(self.cliques)
        return Tables(lanes, cliques, work, self.ends[MESSAGES], self.largest, self.scratch)


def _scratch_rows(shape: Shape) -> int:
    """`contract` keeps two rows for each configuration of the first k axes, for every k below the arity."""
    return 2 * sum(math.prod(shape[:axis]) for axis in range(len(shape)))


def _width(alike: _Alike) -> int:
    """How many of these cliques go in one block: a power of two."""
    rows = _scratch_rows(alike.shape)
    cached = max(_CACHED_SCRATCH // rows, _LEAST_WIDTH)
    affordable = max(_MOST_ENTRIES // (rows + len(alike.costs)), 1)
    return power_of_two_up_to(min(MAX_WIDTH, cached, affordable))


def _is_large(shape: Shape) -> bool:
    return math.prod(shape) >= _LARGE_TABLE and shape[-1] >= _LONG_ROW


def _sort_alike(field: Field, stages: np.ndarray | None) -> Iterator[_Alike]:
    """Within each stage, the cliques of each much used kind, and the others by their shape."""
    kinds = field.cliques.kinds
    if not len(kinds):
        return
    is_shared = (np.bincount(kinds, minlength=len(field.kinds)) >= _SHARED).tolist()
    keys = [index if is_shared[index] else kind.shape for index, kind in enumerate(field.kinds)]
    label_of = {key: label for label, key in enumerate(dict.fromkeys(keys))}
    labels = np.fromiter(map(label_of.__getitem__, keys), np.int32, len(keys)).take(kinds)
    starts, order = group(labels, len(label_of))
    if stages is not None:
        order = order[group(stages[order].astype(np.int32), stages.max() + 1).members]
        differs = (np.diff(stages[order]) != 0) | (np.diff(labels[order]) != 0)
        starts = np.flatnonzero(np.concatenate([[True], differs, [True]]))
    for start, end in itertools.pairwise(starts.tolist()):
        if start == end:
            continue
        cliques = order[start:end]
        if is_shared[kinds[cliques[0]]]:
            yield _of_one_kind(field, cliques)
        elif _is_large(field.kinds[kinds[cliques[0]]].shape):
            yield from (_of_one_shape(field, one) for one in cliques[:, None])
        else:
            yield _of_one_shape(field, cliques)


def _of_one_kind(field: Field, cliques: np.ndarray) -> _Alike:
    """Cliques that share a table. Its equal costs are stored once."""
    kind = field.cliques.kinds[cliques[0]]
    start = field.cliques.tables[kind]
    table = field.cliques.costs[start : start + field.kinds[kind].size]
    costs, entries = np.unique(table, return_inverse=True)
    weights = field.cliques.weights.take(cliques)
    if (weights == weights[0]).all():
        weights = weights[:1]
    return _Alike(field.kinds[kind].shape, cliques, entries.astype(np.uint32), costs[:, None] * weights)


def _of_one_shape(field: Field, cliques: np.ndarray) -> _Alike:
    """Cliques whose tables may all differ."""
    kind = field.kinds[field.cliques.kinds[cliques[0]]]
    entries = np.arange(kind.size, dtype=np.uint32)
    return _Alike(kind.shape, cliques, entries, _weighted_tables(field.cliques, cliques, kind.size))


@interpretable
@kernel
def _edges(cliques: Cliques, first: np.ndarray, chosen: np.ndarray, arity: int, width: int) -> np.ndarray:
    """Flat (blocks, arity, width): the `first` column of each of the chosen cliques' variables."""
    edges = np.empty(len(chosen) * arity, np.uint32)
    for start in range(0, len(chosen), width):
        own = chosen[start:]
        for axis in range(arity):
            row = edges[start * arity + axis * width :]
            for lane in range(width):
                place = np.uint64(cliques.starts[np.uint64(own[lane])] + axis)
                row[lane] = first[np.uint32(cliques.variables[place])]
    return edges


@interpretable
@kernel
def _weighted_tables(cliques: Cliques, chosen: np.ndarray, size: int) -> np.ndarray:
    """(size, n). Several tables are read together, so that whole cache lines are written."""
    tables = np.empty((size, len(chosen)))
    starts = np.empty(_VECTOR, np.int64)
    weights = np.empty(_VECTOR)
    for first in range(0, len(chosen), _VECTOR):
        count = min(_VECTOR, len(chosen) - first)
        for i in range(count):
            starts[i] = cliques.tables[cliques.kinds[chosen[first + i]]]
            weights[i] = cliques.weights[chosen[first + i]]
        for entry in range(size):
            row = tables[entry, first:]
            for i in range(count):
                row[i] = weights[i] * cliques.costs[np.uint64(starts[i] + entry)]
    return tables
