"""Goes through the examples of a network once, and leaves only what needs inference.

A *cell* is one variable in one example. For each table in each example:

- if its child is hidden and has nothing observed below it, the table sums to 1 and is left out;
- if all its cells are observed, one of its entries is counted;
- otherwise what is left of it is a *slice*, a smaller table on its hidden cells.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.factors.noisy_or.links import LEAK_SIZE, LINK_SIZE
from msrf_graph.kernels import inline, loop

NO_LINKS = -1

_SLICES, _AXES, _FORBIDDEN = range(3)  # the places in `_Output.tally`


class Families(NamedTuple):
    """A network's V conditionals. Its noisy-ORs have L links, each with a variable of its own from V on."""

    order: np.ndarray  # (V,) the conditionals, each before those of its parents
    starts: np.ndarray  # (V + 1,) where each one's scope starts in `variables`
    variables: np.ndarray
    tables: np.ndarray  # (V,) where its table starts among the parameters
    links: np.ndarray  # (V,) the variable of a noisy-OR's first link, or NO_LINKS
    cardinalities: np.ndarray  # (V + L,)


class Slices(NamedTuple):
    """S slices, with A axes in all. The cell of variable v in row r is r * (V + L) + v."""

    entries: np.ndarray  # (S,) its first entry among the parameters
    arities: np.ndarray  # (S,)
    cells: np.ndarray  # (A,) for each axis, slice after slice
    strides: np.ndarray  # (A,) among the parameters
    sizes: np.ndarray  # (A,)

    def take(self, slices: slice | np.ndarray, axes: slice | np.ndarray) -> "Slices":
        """Some of the slices. `axes` must pick out the axes of just those."""
        return Slices(
            self.entries[slices], self.arities[slices], self.cells[axes], self.strides[axes], self.sizes[axes]
        )


class _Output(NamedTuple):
    slices: Slices
    counts: np.ndarray  # of the entries, where all cells are observed
    tally: np.ndarray  # the slices and axes so far, and whether a counted entry is forbidden


class Cut(NamedTuple):
    slices: Slices
    counts: np.ndarray
    impossible: int | None  # the first row that shows an entry whose probability is 0


def cut(
    families: Families, states: np.ndarray, soft: np.ndarray, weights: np.ndarray, costs: np.ndarray
) -> Cut:
    """Count what R examples show, with their `weights` (R,), and slice the tables of what they hide.

    `states` (R, V) are negative where hidden. `soft` (R, V) marks the cells that have soft evidence.
    """
    rows = len(states)
    links = len(families.cardinalities) - len(families.order)
    most_slices = rows * len(families.cardinalities)
    most_axes = rows * (len(families.variables) + 2 * links)
    slices = Slices(
        entries=np.empty(most_slices, np.int32),
        arities=np.empty(most_slices, np.int32),
        cells=np.empty(most_axes, np.int32),
        strides=np.empty(most_axes, np.int32),
        sizes=np.empty(most_axes, np.int32),
    )
    output = _Output(slices, np.zeros(len(costs)), np.zeros(3, np.int64))
    known = np.full(len(families.cardinalities), -1, np.int32)
    last = _cut_rows(families, states, soft.copy(), weights, costs, known, np.empty(3, np.int32), output)
    count, axes, forbidden = output.tally
    used = slices.take(slice(count), slice(axes))
    return Cut(used, output.counts, last if forbidden else None)


@loop
def _cut_rows(
    families: Families,
    states: np.ndarray,
    needed: np.ndarray,
    weights: np.ndarray,
    costs: np.ndarray,
    known: np.ndarray,
    link: np.ndarray,
    output: _Output,
) -> int:
    """Returns the row at which it has stopped. `known` (V + L,) and `link` (3,) are scratch."""
    for row in range(len(states)):
        if weights[row] == 0:
            continue
        for variable in range(states.shape[1]):
            known[variable] = states[row, variable]
        for family in families.order:
            scope = families.variables[families.starts[family] : families.starts[family + 1]]
            child = scope[len(scope) - 1]
            if known[child] < 0 and not needed[row, child]:
                continue
            for variable in scope:
                needed[row, variable] = True
            if families.links[family] == NO_LINKS:
                _add(families, families.tables[family], scope, known, row, weights[row], costs, output)
            else:
                _add_links(families, family, scope, known, row, weights[row], costs, link, output)
        if output.tally[_FORBIDDEN]:
            return row
    return len(states)


@inline
def _add(
    families: Families,
    table: int,
    scope: np.ndarray,
    known: np.ndarray,
    row: int,
    weight: float,
    costs: np.ndarray,
    output: _Output,
) -> None:
    """Count an entry of the table that starts there, or add a slice of it. Its axes go from last to first."""
    slices = output.slices
    tally = output.tally
    entry = table
    stride = 1
    hidden = 0
    for axis in range(len(scope) - 1, -1, -1):
        variable = np.uint32(scope[np.uint64(axis)])
        if known[variable] >= 0:
            entry += stride * known[variable]
        else:
            at = tally[_AXES] + hidden
            slices.cells[at] = row * len(known) + np.int64(variable)
            slices.strides[at] = stride
            slices.sizes[at] = families.cardinalities[variable]
            hidden += 1
        stride *= families.cardinalities[variable]
    if hidden:
        slices.entries[tally[_SLICES]] = entry
        slices.arities[tally[_SLICES]] = hidden
        tally[_SLICES] += 1
        tally[_AXES] += hidden
    else:
        output.counts[np.uint64(entry)] += weight
        if costs[np.uint64(entry)] == np.inf:
            tally[_FORBIDDEN] = 1


@loop
def _add_links(
    families: Families,
    family: int,
    scope: np.ndarray,
    known: np.ndarray,
    row: int,
    weight: float,
    costs: np.ndarray,
    link: np.ndarray,
    output: _Output,
) -> None:
    """A noisy-OR's chain, from the effect back to the leak. A cause that is off needs no link."""
    effect = scope[len(scope) - 1]
    link[2] = effect
    for cause in range(len(scope) - 2, -1, -1):
        if known[scope[cause]] != 0:
            link[0] = families.links[family] + cause
            link[1] = scope[cause]
            known[link[0]] = 0 if known[effect] == 0 else -1  # if the effect is off, nothing has fired
            table = families.tables[family] + LEAK_SIZE + LINK_SIZE * cause
            _add(families, table, link, known, row, weight, costs, output)
            link[2] = link[0]
    _add(families, families.tables[family], link[2:], known, row, weight, costs, output)
