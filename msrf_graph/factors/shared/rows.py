"""Handling the rows of a family: in parts for the threads, and as few tables for a builder."""

import itertools
import operator
from collections.abc import Callable

import numpy as np

from msrf_graph.factors.table import Table
from msrf_graph.kernels import in_parallel
from msrf_graph.model.builder import Builder
from msrf_graph.model.family import Family

_SMALL_TABLE = 64  # entries
_PART = 1e6  # nanoseconds of work: far more than a thread takes to wake, and far less than Ctrl-C can wait
_WORTH_SHARING = 8  # cliques for each distinct table, from which one call a table beats one table a clique


def in_parts(function: Callable[[slice], object], count: int, nanoseconds: float, least: int = 1) -> None:
    """Call `function`, in parallel, on slices that cover `count` items.

    An item takes about so many `nanoseconds`. A slice has at `least` so many items, unless it is the last.
    """
    size = max(int(_PART / max(nanoseconds, 1)), least)
    in_parallel(function, [slice(start, min(start + size, count)) for start in range(0, count, size)])


def add_shared(builder: Builder, tables: np.ndarray, variables: np.ndarray) -> None:
    """`builder.add_tables`, but equal tables (n, entries) are stored once if there are many."""
    tables = np.ascontiguousarray(tables, float)
    keys = tables.view(np.dtype((np.void, tables[0].nbytes)))[:, 0]  # each table's bytes, as one item
    _, firsts, labels, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    if len(firsts) * _WORTH_SHARING > len(tables):
        builder.add_tables(tables, variables)
        return
    shape = builder.states(variables[0])
    groups = np.split(variables[np.argsort(labels, kind="stable")], np.cumsum(counts)[:-1])
    for first, group in zip(firsts, groups):
        builder.add(Table(tables[first].reshape(shape)), group)


def chain_order(builder: Builder, variables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An index that sorts each row of `variables`.

    Chains that share variables then run side by side, and not across each other, which keeps the tree-width
    near the number of chains. Where the numbers of states differ, the first row's order is used for all.
    """
    states = builder.states(variables[0])
    keys = variables if states.min() == states.max() else np.broadcast_to(variables[0], variables.shape)
    return np.arange(len(variables))[:, None], keys.argsort(axis=1)


def is_small(shape: tuple[int, ...]) -> bool:
    """Whether the table is smaller than an expansion, and faster than any offer but `sums`."""
    # This stops early, where the whole product of a long scope would be slow.
    return all(entries <= _SMALL_TABLE for entries in itertools.accumulate(shape, operator.mul))


def add_small(builder: Builder, family: Family) -> None:
    """Add the tables of a family, from one call of its `cost`."""
    states = np.zeros((1, 0), np.int64)  # it grows into every configuration, (entries, arity)
    for count in builder.states(family.variables[0]):
        states = np.column_stack([states.repeat(count, axis=0), np.tile(np.arange(count), len(states))])
    add_shared(builder, family.cost(states[:, None]).T, family.variables)
