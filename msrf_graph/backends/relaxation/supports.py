"""The supports of relaxation labeling: for each state, the expected compatibilities of its cliques.

Vectors are per state, laid out as `Columns` says.
"""

import numpy as np

from msrf_graph.backends.relaxation.totals import Totals, ranges_of, work_of
from msrf_graph.backends.shared.arrays import lowest
from msrf_graph.backends.shared.feasibility import constraints
from msrf_graph.backends.shared.lanes.blocks import Lanes, block_of, gather, gather_all, scatter
from msrf_graph.backends.shared.lanes.columns import Columns
from msrf_graph.backends.shared.lanes.contraction import WEIGHTS, contract
from msrf_graph.backends.shared.lanes.delivery import Delivery
from msrf_graph.backends.shared.lanes.packing import pack
from msrf_graph.backends.shared.lanes.parts import Scratch, cut, cut_evenly, each_part
from msrf_graph.backends.shared.scale import typical_cost, unary_ranges
from msrf_graph.kernels import loop, total
from msrf_graph.model.family import Family
from msrf_graph.model.field import Field
from msrf_graph.simd import BYTES, aligned, least, load, minimum, splat

# What `_expect` does with a block.
_SEND, _DERIVE, _HAND_BACK = range(3)
_ONE_ROW = np.zeros(1, np.int64)


class Supports:
    """A clique's compatibility is its *top* less its cost, and a support is a `base` plus expectations.

    A top is the clique's highest cost, and the base is a typical cost. But if `literal`, a cost of -C with C
    in [0, 1] has the compatibility C itself, and the base is 1.
    """

    def __init__(self, field: Field, literal: bool) -> None:
        self.columns = Columns(field)
        low, high, _ = field.ranges()
        ranges_by_family = [ranges_of(family.sums()) for family in field.structured]
        family_ranges = np.concatenate([np.empty(0), *ranges_by_family])
        self.typical = _typical(field, family_ranges)
        self.base = 1.0 if literal else self.typical

        # The variables' own compatibilities, from their highest finite costs.
        unary_tops = -lowest(field, np.where(field.unary < np.inf, -field.unary, np.inf))
        unary = np.maximum(unary_tops.repeat(field.cardinalities) - field.unary, 0)
        self.unary = self.columns.to_lanes(unary)
        self.support = np.empty(len(unary))
        self.derived = _derived_states(field, self.columns)
        self.start = self.unary + self.base
        """The supports before any clique has been added."""
        self.start[self.derived] = self.unary[self.derived]  # or their inputs would get the base twice

        # Those of the tables. A forbidden entry gets 0, and the clique's other entries are lifted by more
        # than any one clique could offer against it.
        margin = self.base + 2 * max(ranges.max(initial=0) for ranges in (high - low, unary, family_ranges))
        soft_tops = np.clip(0, high, high + 1) if literal else high
        tops = np.where(constraints(field), high + margin, soft_tops)
        depths = _depths(field)
        tops[depths > 0] = 1  # a definition becomes a table of 1 and 0
        self.top = field.constant + unary_tops.sum() + tops[depths == 0].sum()
        """The energy is this, less all compatibilities."""

        def compatibilities(costs: np.ndarray, cliques: np.ndarray) -> np.ndarray:
            return np.maximum(tops[cliques] - costs, 0)

        self.tables = pack(field, self.columns, compatibilities, np.float64, depths if depths.any() else None)
        block_depths = depths[self.tables.cliques[self.tables.firsts()]]
        ordinary = int(np.count_nonzero(block_depths == 0))  # blocks, which come before the definitions
        self.definitions = range(ordinary, len(self.tables.work))
        """Their blocks, each after those that define its inputs."""
        self.delivery = Delivery(field, self.columns, self.tables.head(ordinary))
        self.messages = aligned(self.delivery.starts[-1])
        self.scratch = Scratch(2 * self.tables.largest + self.tables.scratch, np.float64)

        # A part is a range of blocks, or some cliques of a family.
        block_work = self.tables.work[:ordinary]
        self.parts: list[Totals | range] = [range(ordinary)[part] for part in cut(block_work)]
        self.work = float(block_work.sum())
        for family, start in zip(field.structured, self.delivery.starts):
            self._add_family(field, family, self.messages[start:], margin)

    def _add_family(self, field: Field, family: Family, messages: np.ndarray, margin: float) -> None:
        work = work_of(family.sums())
        self.work += work
        for rows in cut_evenly(len(family), work):
            part = Totals(field, self.columns, family[rows], margin, messages)
            messages = messages[part.size :]
            self.top += part.top
            self.parts.append(part)

    def at(self, p: np.ndarray) -> tuple[np.ndarray, float]:
        """The supports under `p`, and the expected energy.

        It fills in the derived variables' part of `p`. The next call overwrites the supports.
        """

        def send(part: Totals | range) -> float:
            if isinstance(part, range):
                return self._expect(_SEND, part, p, self.messages)
            return part.send(p)

        if self.definitions:
            p[self.derived] = 0
            self._expect(_DERIVE, self.definitions, p, p)
        compatibility = sum(each_part(send, self.parts, self.work)) + np.einsum("i,i", p, self.unary)
        support = self.support
        self.delivery.add_up(self.start[None], self.messages[None], support[None], _ONE_ROW)
        if self.definitions:
            self._expect(_HAND_BACK, self.definitions[::-1], p, support)
            support[self.derived] += self.base
        return support, float(self.top - compatibility)

    def _expect(self, task: int, blocks: range, p: np.ndarray, out: np.ndarray) -> float:
        scratch = self.scratch.own()
        return _expect(self.tables.lanes, task, blocks.start, blocks.stop, blocks.step, p, out, scratch)


@loop
def largest_difference(first: np.ndarray, second: np.ndarray) -> float:
    """`np.abs(first - second).max()`, without its two temporary arrays. It is minus the least difference."""
    step = BYTES // first.itemsize
    whole = len(first) // step * step
    lowest = splat(first, 0.0)
    for i in range(0, whole, step):
        lowest = minimum(lowest, minimum(load(first, i) - load(second, i), load(second, i) - load(first, i)))
    largest = abs(least(lowest))
    for i in range(whole, len(first)):
        largest = max(largest, abs(first[i] - second[i]))
    return largest


def _typical(field: Field, family_ranges: np.ndarray) -> float:
    """The typical cost; or that of the families, if nothing else has any."""
    low, high, _ = field.ranges()
    if family_ranges.any() and not (high - low).any() and not unary_ranges(field).any():
        return float(np.median(family_ranges[family_ranges > 0]))
    return typical_cost(field)


def _derived_states(field: Field, columns: Columns) -> np.ndarray | slice:
    """Where the states of the derived variables are, in a per-state vector."""
    if not field.derivations:
        return slice(0)
    is_derived = np.zeros(len(field.unary))
    is_derived[field.offsets[field.declared] :] = 1
    return np.flatnonzero(columns.to_lanes(is_derived))


def _depths(field: Field) -> np.ndarray:
    """For each clique 0, or if it is a definition, the longest chain of definitions that ends in it."""
    if not field.derivations:
        return np.zeros(len(field.cliques.kinds), np.int32)
    depths = np.zeros(len(field.cardinalities), np.int32)
    for derivation in field.derivations:
        depths[derivation.outputs] = depths[derivation.inputs].max(axis=1) + 1
    defined = field.defines()
    return np.where(defined >= 0, depths[defined], 0)


@loop
def _expect(
    lanes: Lanes,
    task: int,
    first: int,
    end: int,
    step: int,
    p: np.ndarray,
    out: np.ndarray,
    scratch: np.ndarray,
) -> float:
    """Work out E[table | a variable's state] for some blocks, under `p`.

    _SEND        writes them to the messages `out`, and returns the total of E[table]
    _DERIVE      adds that of a definition's output, which is its distribution, to `out`
    _HAND_BACK   weighs the output's states by their supports `out`, and adds those of the inputs to it
    """
    expected = 0.0
    for index in range(first, end, step):
        block = block_of(lanes, index)
        last = len(block.shape) - 1
        last_row = block.size - block.shape[last] * block.width
        incoming = scratch
        outgoing = out[block.messages :] if task == _SEND else scratch[block.size :]
        gather_all(block, lanes.strides, p, incoming)
        if task == _HAND_BACK:
            gather(block, last, lanes.strides, out, incoming[last_row:])
        contract(block, np.int64(WEIGHTS), lanes.values, incoming, outgoing, scratch[2 * block.size :])
        if task == _SEND:
            count = block.shape[0] * block.width
            for i in range(count):
                incoming[i] *= outgoing[i]
            expected += total(incoming[:count])
        elif task == _DERIVE:
            scatter(block, last, lanes.strides, outgoing[last_row:], out)
        else:
            for axis in range(last):
                scatter(block, axis, lanes.strides, outgoing, out)
                outgoing = outgoing[block.shape[axis] * block.width :]
    return expected
