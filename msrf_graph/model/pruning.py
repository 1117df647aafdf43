"""The part of a field that a query needs (Shachter, 1986).

A variable is *barren* if nothing is asked or known of it, and it is a leaf or has only barren children. Since
the sum over x of p(x | parents) is 1, it can be left out with its conditional, and no other marginal changes.
So a Bayesian network shrinks to the ancestors of what is asked and of the evidence. Any other field loses
whatever such leaves it has.
"""

from collections.abc import Hashable
from typing import NamedTuple

import attrs
import numpy as np
from numpy.typing import ArrayLike

from msrf_graph.model.assembly import Derivation, starts_of
from msrf_graph.model.cliques import Cliques, Kind
from msrf_graph.model.conditionals import NONE, conditionals_of, scopes_of, with_costs
from msrf_graph.model.field import Field
from msrf_graph.model.memory import remembered
from msrf_graph.model.nodes import Node

# How far apart, in nats, the sums of a table's rows may be if they are to count as one.
_PRINTED = 1.5e-6  # as in a file with six or seven digits,
_PRINTED_IN_ALL = 1e-4  # unless all such tables together could move ln Z by this much
_COMPUTED = 1e-13  # as in floating point


class Pruned(NamedTuple):
    """A smaller field. Its variables are in the order of the whole one, and so are its nodes."""

    field: Field
    kept: np.ndarray
    """(V,): which of the whole field's variables it has."""
    entries: np.ndarray
    """The same for states, so that `unaries[..., entries]` are its unary costs."""

    def numbers(self, variables: ArrayLike) -> np.ndarray:
        """What some of the kept variables are numbered here."""
        return np.searchsorted(np.flatnonzero(self.kept), variables)

    def given(self, whole: Field) -> "Pruned":
        """With the unary costs that the whole field has now."""
        return self._replace(field=self.field.with_unary(whole.unary[self.entries]))


@attrs.frozen
class PartOf:
    """The name of what is left of an array node that has lost variables."""

    node: Hashable


def pruned(field: Field, wanted: ArrayLike = (), observed: ArrayLike = ()) -> Pruned:
    """The field without its barren variables. What is left has the same joint distribution, and the same Z.

    The `wanted` variables stay, and so do those that will be `observed`. Evidence that is in the field
    already need not be named. If nothing can go, the result holds the field itself. Otherwise the smaller
    field is remembered with its plans, for the next query that keeps the same variables.
    """
    barren = barren_variables(field, wanted, observed)
    if not barren.any():
        return Pruned(field, ~barren, np.ones(len(field.unary), bool))
    return _without(field, barren.tobytes(), cost_of_summing(field, barren)).given(field)


def barren_variables(field: Field, wanted: ArrayLike = (), observed: ArrayLike = ()) -> np.ndarray:
    """A mask (V,) of the variables that `pruned` leaves out."""
    barren = np.zeros(len(field.cardinalities), bool)
    has_costs = with_costs(field)
    if has_costs.all():  # as in an image, where a look at the cliques would be wasted
        return barren
    conditionals = conditionals_of(field)
    removable = (conditionals.clique == NONE) | (has_level_rows(field) & ~has_costs)
    removable[np.asarray(wanted, np.int64)] = False
    removable[np.asarray(observed, np.int64)] = False
    barren[conditionals.leaves_first(removable)] = True
    return barren


@remembered
def has_level_rows(field: Field) -> np.ndarray:
    """Which variables (V,) have a conditional whose rows all have the same sum."""
    conditionals = conditionals_of(field)
    with np.errstate(divide="ignore", invalid="ignore"):
        spreads = np.log(conditionals.most / conditionals.least)
    spreads[conditionals.least < np.finfo(float).tiny] = np.inf  # such sums have lost their digits
    is_level = spreads <= _PRINTED
    # The errors of one tied table add up. Those of different tables are as likely to cancel, hence the norm.
    in_tables = is_level & (conditionals.clique >= 0) & (conditionals.clique < len(field.cliques.kinds))
    by_table = np.bincount(field.cliques.kinds[conditionals.clique[in_tables]], spreads[in_tables])
    return is_level if np.linalg.norm(by_table) <= _PRINTED_IN_ALL else spreads <= _COMPUTED


def cost_of_summing(field: Field, variables: np.ndarray) -> float:
    """-ln of the weight that summing out leaves behind, for a mask (V,) of roots and of level rows."""
    conditionals = conditionals_of(field)
    is_root = variables & (conditionals.clique == NONE)
    counts = field.cardinalities[is_root]
    root_costs = field.unary[is_root.repeat(field.cardinalities)]
    of_roots = np.logaddexp.reduceat(-root_costs, counts.cumsum() - counts)
    nearest_to_one = np.clip(1, conditionals.least[variables], conditionals.most[variables])
    log_sums = np.concatenate([of_roots, np.log(nearest_to_one)])
    return -float(log_sums[np.abs(log_sums) > _COMPUTED].sum())


@remembered
def _without(field: Field, barren: bytes, cost: float) -> Pruned:
    """`barren` is a mask (V,), as bytes so that it can be a key of the cache."""
    kept = ~np.frombuffer(barren, bool)
    return part_of(field, kept, kept[scopes_of(field).lasts], field.constant + cost)


def part_of(field: Field, kept: np.ndarray, cliques: np.ndarray, constant: float = 0.0) -> Pruned:
    """The field on some variables (V,), with some cliques among them. Both are masks; see `Scopes`."""
    number = np.cumsum(kept, dtype=np.int32) - np.int32(1)  # the new number of each kept variable
    entries = kept.repeat(field.cardinalities)
    with_tables, *by_family = np.split(cliques, scopes_of(field).firsts[:-1])
    tables, kinds = _tables(field, kept, number, with_tables)
    families = [
        family[np.flatnonzero(rows)] for family, rows in zip(field.structured, by_family) if rows.any()
    ]
    derivations = [
        Derivation(function, number[inputs[kept[outputs]]], number[outputs[kept[outputs]]])
        for function, inputs, outputs in field.derivations
        if kept[outputs].any()
    ]
    part = Field(
        _nodes(field, kept, tables.offsets),
        field.unary[entries],
        constant,
        tables,
        kinds,
        tuple(attrs.evolve(family, variables=number[family.variables]) for family in families),
        tuple(derivations),
        field.probes,
    )
    return Pruned(part, kept, entries)


def _tables(
    field: Field, kept: np.ndarray, number: np.ndarray, chosen: np.ndarray
) -> tuple[Cliques, tuple[Kind, ...]]:
    """The chosen cliques with tables, on the variables' new numbers, and the kinds that they use."""
    old = field.cliques
    arities = np.diff(old.starts)
    is_used = np.zeros(len(field.kinds), bool)
    is_used[old.kinds[chosen]] = True
    sizes = np.diff(old.tables, append=len(old.costs))
    new_kind = np.cumsum(is_used, dtype=np.int32) - np.int32(1)
    cardinalities = old.cardinalities[kept]
    cliques = Cliques(
        cardinalities,
        starts_of(cardinalities),
        starts_of(arities[chosen]),
        number[old.variables[chosen.repeat(arities)]],
        new_kind[old.kinds[chosen]],
        old.weights[chosen],
        starts_of(sizes[is_used])[:-1],
        old.costs[is_used.repeat(sizes)],
    )
    return cliques, tuple(field.kinds[kind] for kind in np.flatnonzero(is_used).tolist())


def _nodes(field: Field, kept: np.ndarray, offsets: np.ndarray) -> dict[Hashable, Node]:
    """The nodes that keep a variable, laid out for the smaller field, whose `offsets` these are."""
    old, firsts = nodes_in_order(field)
    bounds = starts_of(kept)[firsts]  # (nodes + 1,): `firsts` in the new numbers
    left = np.flatnonzero(np.diff(bounds))
    nodes = {}
    for at, first, end in zip(left.tolist(), bounds[left].tolist(), bounds[left + 1].tolist()):
        name, _, _, states, shape, labels = old[at]
        if shape and end - first < old[at].size:
            name = PartOf(name)
            shape = (end - first,)
        nodes[name] = Node(name, first, int(offsets[first]), states, shape, labels)
    return nodes


@remembered
def nodes_in_order(field: Field) -> tuple[list[Node], np.ndarray]:
    """The nodes, and each one's first variable, followed by the end of the last."""
    nodes = list(field.nodes.values())
    return nodes, np.array([node.first for node in nodes] + [field.shown])
