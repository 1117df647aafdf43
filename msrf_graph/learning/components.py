"""What is hidden in the examples, as independent problems, each of which is kept once.

Observed cells cut a network. A *component* is a set of hidden cells that slices still join, with those
slices. Many examples have the same component, such as one missing value among the same neighbours.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.junction_tree import graph
from msrf_graph.learning.cutting import Slices
from msrf_graph.model.assembly import starts_of


class Components(NamedTuple):
    """P components, whose slices lie end to end. Cells are numbered from the first of their own component."""

    slices: Slices
    lengths: np.ndarray  # (P,) its number of slices
    digests: np.ndarray  # (P,) hashes. Two that differ have the same one with a chance of 2^-64
    weights: np.ndarray  # (P,) of all the examples that have it
    examples: np.ndarray  # (P,) the first of those

    def take(self, chosen: np.ndarray) -> "Components":
        slices = _taken(self.slices, _spans(self.lengths, chosen))
        return self._chosen(chosen, slices)

    def distinct(self) -> "Components":
        """One of each that are equal, with the sum of their weights."""
        _, firsts, places = np.unique(self.digests, return_index=True, return_inverse=True)
        order = np.argsort(firsts)
        return self.take(firsts[order])._replace(weights=np.bincount(places, self.weights)[order])

    def split(self, size: int) -> list["Components"]:
        """Into runs of whole components, with about so many slices each."""
        slice_starts = starts_of(self.lengths)
        axis_starts = starts_of(self.slices.arities)[slice_starts]
        firsts = np.flatnonzero(np.diff(slice_starts[:-1] // size, prepend=-1)).tolist()
        runs = []
        for first, last in zip(firsts, [*firsts[1:], len(self.lengths)]):
            slices = self.slices.take(
                slice(slice_starts[first], slice_starts[last]), slice(axis_starts[first], axis_starts[last])
            )
            runs.append(self._chosen(slice(first, last), slices))
        return runs

    def _chosen(self, chosen: slice | np.ndarray, slices: Slices) -> "Components":
        return Components(
            slices, self.lengths[chosen], self.digests[chosen], self.weights[chosen], self.examples[chosen]
        )


def joined(several: Sequence[Components]) -> Components:
    slices, *others = zip(*several)
    return Components(joined_slices(slices), *map(np.concatenate, others))


def joined_slices(all_slices: Sequence[Slices]) -> Slices:
    return Slices(*(np.concatenate(own, dtype=np.int32) for own in zip(*all_slices)))


def components_of(slices: Slices, width: int, weights: np.ndarray, examples: np.ndarray) -> Components:
    """The distinct components of R rows, each with `width` cells, a weight, and its example's number."""
    firsts = starts_of(slices.arities)[:-1]
    cells = slices.cells.astype(np.int64)
    lowest = graph.components(width * len(weights), cells[firsts].repeat(slices.arities), cells)[cells]
    order = np.argsort(lowest[firsts], kind="stable")
    slices = _taken(slices._replace(cells=(cells - lowest).astype(np.int32)), order)
    roots, lengths = np.unique(lowest[firsts], return_counts=True)
    rows = roots // width
    return Components(slices, lengths, _digests(slices, lengths), weights[rows], examples[rows]).distinct()


def _digests(slices: Slices, lengths: np.ndarray) -> np.ndarray:
    """A hash of each component's slices, which does not depend on their order."""
    of_axes = _mixed(slices.cells.astype(np.int64) << 32 | slices.strides)
    of_slices = np.add.reduceat(of_axes, starts_of(slices.arities)[:-1]) + _mixed(~slices.entries)
    return np.add.reduceat(_mixed(of_slices), starts_of(lengths)[:-1])


def _mixed(numbers: np.ndarray) -> np.ndarray:
    """The last step of SplitMix64, after which each bit depends on all."""
    bits = numbers.astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))


def _taken(slices: Slices, chosen: np.ndarray) -> Slices:
    return slices.take(chosen, _spans(slices.arities, chosen))


def _spans(lengths: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Of runs with these lengths that lie end to end, all the places in the chosen ones."""
    starts = starts_of(lengths[chosen])
    return np.arange(starts[-1]) + np.repeat(starts_of(lengths)[chosen] - starts[:-1], lengths[chosen])
