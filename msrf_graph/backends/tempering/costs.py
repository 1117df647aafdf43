"""A model's costs as the lanes read them: in float32, from 0 up, and with a penalty in place of `inf`.

A forbidden entry is stored as a negative number, -v, and v is its amount of *violation*. On a rung with
inverse temperature beta, an allowed entry e costs beta * e and a forbidden one penalty(beta) * v. Since just
one of the two products is positive, the cost is the larger of them.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.backends.shared.arrays import lowest
from msrf_graph.backends.shared.conditionals.sums import PLACE, TOTAL, FlatSums, flat_sums
from msrf_graph.backends.tempering.vectors import (
    MOST_ENTRIES,
    WINDOW,
    Vector,
    full,
    gather,
    gather_near,
    maximum,
)
from msrf_graph.errors import TooLarge
from msrf_graph.kernels import inline
from msrf_graph.model.cliques import Cliques
from msrf_graph.model.configurations import table_size
from msrf_graph.model.family import Family
from msrf_graph.model.field import Field
from msrf_graph.model.memory import remembered

_MOST_STATES = 1 << 16
_SMALL_TABLE = 1 << 12  # entries. A clique with a table can be inside a block, and one with totals cannot
_LARGEST = 1e12  # cost that is stored. One that is larger is as good as forbidden, and sums must stay finite
_PENALTY_SLOPE = 2.0  # at beta = 0. With it, a constraint sets in at about the beta at which a cost of 5 does
_LAST_PENALTY = 1e20  # for `inf`, so that a replica that still violates something moves towards less


class StoredCosts(NamedTuple):
    """A model of V variables, with S states in all, and C cliques."""

    cliques: Cliques  # a copy with no costs. It is writable, as it would be in a worker, so one kernel serves
    entries: np.ndarray  # all tables end to end
    tables: np.ndarray  # (C,) where each clique's starts
    scales: np.ndarray  # (C,) float32, above 0: what its entries are multiplied by
    sums: FlatSums  # its `costs` are stored as `entries` are
    floor: float  # what has been taken off the cliques and the variables, and the model's constant


def is_kept(family: Family) -> bool:
    """Whether a family is read through its totals, as it is if it has some and its table is large.

    Any other is expanded.
    """
    if not family.offers("sums"):
        return False
    sums = family[:1].sums()
    _, arity, states = sums.terms.shape
    fits = sums.terms.max(axis=2).sum() < MOST_ENTRIES
    return sums.link is None and fits and table_size((states,) * arity) > _SMALL_TABLE


def penalties(betas: np.ndarray) -> np.ndarray:
    """What a unit of violation costs on each rung. It rises from 0 to all but `inf`."""
    return _PENALTY_SLOPE * betas / np.maximum(1 - betas, _PENALTY_SLOPE / _LAST_PENALTY)


def unary_costs(field: Field) -> np.ndarray:
    """The unary costs (S,) above each variable's least, and 0 for a forbidden state."""
    above = field.unary - lowest(field, field.unary).repeat(field.cardinalities)
    return np.where(above < np.inf, np.minimum(above, _LARGEST), 0)


def costs_of(field: Field) -> StoredCosts:
    """Of a field that is expanded but for the families that are kept."""
    costs = _costs_of_cliques(field)
    return costs._replace(floor=float(costs.floor + field.constant + lowest(field, field.unary).sum()))


@remembered
def _costs_of_cliques(field: Field) -> StoredCosts:
    cliques = field.cliques
    if field.cardinalities.max(initial=0) > _MOST_STATES:
        raise TooLarge(f"tempering takes variables of up to {_MOST_STATES:,} states")
    if len(cliques.costs) > MOST_ENTRIES:
        raise TooLarge(f"tempering takes tables of up to {MOST_ENTRIES:,} entries in all")

    # Tables are shared, and so is a second copy for the cliques of negative weight.
    negative = cliques.weights < 0
    signs = (1, -1) if negative.any() else (1,)
    scales = np.abs(cliques.weights)
    unit = np.zeros(len(cliques.tables))  # each table's largest weight, so that float32 can hold both
    np.maximum.at(unit, cliques.kinds, scales)
    unit[unit == 0] = 1
    scaled = cliques.costs * unit.repeat(np.diff(cliques.tables, append=len(cliques.costs)))
    entries = [_stored(np.where(scaled < np.inf, sign * scaled, np.inf), cliques.tables) for sign in signs]

    sums = flat_sums(field) or _no_sums(len(field.cardinalities))
    return StoredCosts(
        cliques=Cliques(*map(np.array, cliques._replace(costs=np.empty(0)))),
        entries=_padded(entries),
        tables=cliques.tables[cliques.kinds] + np.where(negative, len(scaled), 0),
        scales=(scales / unit[cliques.kinds]).astype(np.float32),
        sums=sums._replace(costs=_padded([_stored(sums.costs, sums.totals["table"])])),
        floor=float(field.ranges().low.sum() + sums.totals["low"].sum()),
    )


def _stored(costs: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Tables that lie end to end, each from 0 up. A violation is dearer than any entry of its table."""
    sizes = np.diff(starts, append=len(costs))
    allowed = costs < np.inf
    low = np.minimum.reduceat(costs, starts).repeat(sizes)
    above = np.subtract(costs, low, out=np.zeros(len(costs)), where=allowed).clip(max=_LARGEST)
    high = np.maximum.reduceat(above, starts).repeat(sizes)
    return np.where(allowed, above, -1 - high / _PENALTY_SLOPE)


def _padded(tables: list[np.ndarray]) -> np.ndarray:
    """End to end, so that `gather_near` can read a whole window from any entry."""
    return np.concatenate([*tables, np.zeros(WINDOW)], dtype=np.float32)


def _no_sums(count: int) -> FlatSums:
    members = np.empty(0, np.int64)
    slots = np.empty(0, np.int32)
    starts = np.zeros(count + 1, np.int64)
    return FlatSums(starts, members, np.empty(0, PLACE), np.empty(0, TOTAL), slots, np.empty(0), np.empty(0))


@inline
def look_up(entries: np.ndarray, start: int, offsets: Vector, reach: int) -> Vector:
    """entries[start + offsets], where no offset is above `reach`."""
    if reach < WINDOW:
        return gather_near(entries, start, offsets)
    return gather(entries, start, offsets)


@inline
def allowed_part(entry: Vector) -> Vector:
    return maximum(entry, full(0))


@inline
def violation(entry: Vector) -> Vector:
    return maximum(full(0) - entry, full(0))
