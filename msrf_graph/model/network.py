"""When a model is a Bayesian network:  p(x) = product over variables v of p(x_v | x at the parents of v).

Each variable is last in the scope of exactly one clique, its *conditional*, whose weights sum to 1 along
it. The rest of that scope are its parents, and no variable is its own ancestor. A *root* is last in no
clique. Its conditional is its unary costs, which is where compiling puts a factor on one plain node. (The
start of a chain, `Each(CPT, [[0]])`, stays a clique, with no parents.)

Reading, writing, fitting, sampling and drawing all ask here.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.errors import ModelError
from msrf_graph.model.conditionals import (
    NONE,
    SEVERAL,
    TOLERANCE,
    Conditionals,
    conditionals_of,
    is_one,
    with_costs,
)
from msrf_graph.model.configurations import check_table_size
from msrf_graph.model.family import Family, table_of
from msrf_graph.model.field import Field
from msrf_graph.model.memory import remembered

__all__ = ["MAX_PARENTS", "TOLERANCE", "Network", "flaw_of", "is_network", "network_of", "sums_to_one"]

MAX_PARENTS = 63
"""Of a node that has a table. numpy has 64 axes, and the child takes one."""


def sums_to_one(weights: np.ndarray) -> np.ndarray:
    """For each row along the last axis, whether it sums to 1."""
    with np.errstate(over="ignore"):
        return is_one(weights.sum(axis=-1))


class Network(NamedTuple):
    """A field, seen as a Bayesian network."""

    field: Field
    conditionals: Conditionals
    order: np.ndarray
    """(V,): the variables, each after its parents."""

    @property
    def roots(self) -> np.ndarray:
        return np.flatnonzero(self.conditionals.clique == NONE)

    def parents(self, variable: int) -> np.ndarray:
        """In the order of its conditional's axes."""
        clique = self.conditionals.clique[variable]
        return np.empty(0, np.int32) if clique == NONE else self.conditionals.scopes.of(clique)[:-1]

    def family(self, variable: int) -> Family | None:
        """Its conditional as a family of one clique, if it has no table."""
        return self.conditionals.family(self.field, variable)

    def costs(self, variable: int) -> np.ndarray:
        """-ln p(variable | parents), with an axis for each parent and then its own. May raise `TooLarge`."""
        field = self.field
        clique = self.conditionals.clique[variable]
        if clique == NONE:
            return field.unary[field.offsets[variable] : field.offsets[variable + 1]]
        shape = tuple(field.cardinalities[self.conditionals.scopes.of(clique)].tolist())
        family = self.family(variable)
        if family is None:
            return field.table(clique).reshape(shape)
        check_table_size(shape, 1, family)
        return table_of(family, shape).reshape(shape)


def network_of(field: Field, evidence: bool = False) -> Network:
    """The field as a network, or a `ModelError` that says where it is none.

    With `evidence`, its unary costs may be anything, as they are in the field that a backend gets.
    """
    if flaw := flaw_of(field, evidence):
        raise ModelError(f"the model is not a Bayesian network: {flaw}")
    return Network(field, conditionals_of(field), _order(field))


def is_network(field: Field, evidence: bool = False) -> bool:
    return not flaw_of(field, evidence)


def flaw_of(field: Field, evidence: bool = False) -> str:
    """Which node breaks the definition and why, or "" if none does."""
    flaw = _flaw_in_cliques(field)
    return flaw if flaw or evidence else _flaw_in_unary_costs(field)


@remembered
def _order(field: Field) -> np.ndarray:
    """The variables, each after its parents. Those on a cycle are left out, and so are their ancestors."""
    return conditionals_of(field).leaves_first(np.ones(len(field.cardinalities), bool))[::-1].copy()


@remembered
def _flaw_in_cliques(field: Field) -> str:
    conditionals = conditionals_of(field)
    if (variable := _first(conditionals.clique == SEVERAL)) is not None:
        return (
            f"{name_of(field, variable)} is last in the scope of more than one factor, and needs one "
            "table for all its parents"
        )
    is_normalised = is_one(conditionals.least) & is_one(conditionals.most)
    if (variable := _first(~is_normalised)) is not None:
        least = conditionals.least[variable]
        total = conditionals.most[variable] if is_one(least) else least
        if np.isnan(total):
            return (
                f"the factor that ends in {name_of(field, variable)} is too large to check, and does not "
                "promise to be `conditional`"
            )
        return f"the weights of {name_of(field, variable)} sum to {total:g} for some states of its parents"
    if len(_order(field)) < len(field.cardinalities):
        return f"{name_of(field, _on_a_cycle(field))} is its own ancestor"
    return ""


def _flaw_in_unary_costs(field: Field) -> str:
    if field.constant:
        return "it has a factor on no node"
    is_root = conditionals_of(field).clique == NONE
    has_costs = with_costs(field)
    if (variable := _first(has_costs & ~is_root)) is not None:
        return f"{name_of(field, variable)} has costs of its own, besides its table given its parents"
    with np.errstate(over="ignore"):
        totals = np.add.reduceat(np.exp(-field.unary), field.offsets[:-1])
    if (variable := _first(is_root & ~is_one(totals))) is not None:
        if not has_costs[variable]:
            return f"{name_of(field, variable)} has no table: it is last in no factor's scope"
        return f"the weights of {name_of(field, variable)} sum to {totals[variable]:g}"
    return ""


def _first(mask: np.ndarray) -> int | None:
    return int(mask.argmax()) if mask.any() else None


def _on_a_cycle(field: Field) -> int:
    """Each variable that `_order` leaves out has a child that it leaves out. Follow them until one recurs."""
    conditionals = conditionals_of(field)
    left_out = np.setdiff1d(np.arange(len(field.cardinalities)), _order(field))
    child_of = {}
    for child in left_out[conditionals.clique[left_out] != NONE].tolist():
        for parent in conditionals.scopes.of(conditionals.clique[child])[:-1].tolist():
            child_of[parent] = child
    variable = int(left_out[0])
    while variable in child_of:
        variable = child_of.pop(variable)
    return variable


def name_of(field: Field, variable: int) -> str:
    """Such as "node 'a'" or "node 'x' at (2, 3)", for messages."""
    for node in field.nodes.values():
        if variable < node.first + node.size:
            if not node.shape:
                return f"node {node.name!r}"
            place = tuple(map(int, np.unravel_index(variable - node.first, node.shape)))
            return f"node {node.name!r} at {place}"
    return "a factor's derived variable"
