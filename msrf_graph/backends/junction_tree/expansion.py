"""The cliques of families that are not kept whole, and what takes their place."""

import math
from collections.abc import Callable
from typing import NamedTuple

import attrs
import numpy as np

from msrf_graph.backends.shared.arrays import cheapest, shape_of
from msrf_graph.errors import ImpossibleEvidence
from msrf_graph.model.cliques import Kind
from msrf_graph.model.configurations import table_size
from msrf_graph.model.factor import Factor
from msrf_graph.model.family import Family
from msrf_graph.model.field import Field
from msrf_graph.model.generic import GenericFamily
from msrf_graph.model.memory import Memory, remembered

# What becomes of a clique. One that is restricted becomes a table on its free variables alone.
KEEP, EXPAND, RESTRICT = range(3)

_OFFERS = {"most_probable": ("least",), "sample": ("posterior", "draw")}  # the other queries need a posterior
_TINY_TABLE = 256  # entries, which take less time than a call of an offer
_ENTRY_WORK = 10  # for each variable, to find one entry of a table through `Family.cost`
_VAST_TABLE = 1 << 24  # entries, from which a clique may be costly to expand
_FEW_CONFIGURATIONS = 1024  # such a clique is restricted if evidence leaves it only so many
_MOST_ENTRIES = 1 << 1000  # that are counted, so that their bytes fit a float


class Fates(NamedTuple):
    """The decision to plan for another field, in which some cliques are replaced."""

    of_cliques: bytes  # (N,) int8, through all families
    costly: bool  # whether one of those to be expanded is vast
    least_memory: float  # bytes, of the tables whose sizes are known before expanding


def first_fates(field: Field, free: np.ndarray, query: str) -> np.ndarray:
    """The fate (N,) of each clique, as far as it does not depend on the others."""
    return np.concatenate([_fates(field, family, free, query) for family in field.structured])


def _fates(field: Field, family: Family, free: np.ndarray, query: str) -> np.ndarray:
    shape = shape_of(field, family.variables)
    size = table_size(shape)
    if size <= _TINY_TABLE:
        return np.full(len(family), EXPAND, np.int8)
    fate = EXPAND
    few = _FEW_CONFIGURATIONS if size > _VAST_TABLE else 1.0  # up to which a clique is restricted
    if all(map(family.offers, _OFFERS.get(query, ("posterior",)))):
        # The entries of a table that takes as long to fill as the offer does.
        as_costly = family.effort(query == "most_probable").work / (_ENTRY_WORK * family.variables.size)
        few = max(few, as_costly)
        fate = KEEP if size > as_costly else EXPAND
    fates = np.full(len(family), fate, np.int8)
    is_free = free[family.variables]
    if not is_free.all():
        bits = np.where(is_free, np.log2(shape), 0).sum(axis=1)
        fates[(bits <= math.log2(min(few, _VAST_TABLE))) & ~is_free.all(axis=1)] = RESTRICT
    return fates


def decided(field: Field, fates: np.ndarray) -> Fates:
    """The `Fates` of these fates (N,), with what their expansions are known to take."""
    costly = False
    entries = 0
    for family, own in zip(field.structured, by_family(field, fates)):
        count = int(np.count_nonzero(own == EXPAND))
        size = table_size(shape_of(field, family.variables)) if count else 0
        costly |= size > _VAST_TABLE
        if isinstance(family, GenericFamily):
            entries += size  # its cliques share one table
        elif not family.offers("expand"):
            entries += count * size
    return Fates(fates.astype(np.int8).tobytes(), costly, 8.0 * min(entries, _MOST_ENTRIES))


def by_family(field: Field, values: np.ndarray) -> list[np.ndarray]:
    """An array (N,), cut into each family's part."""
    parts = []
    for family in field.structured:
        parts.append(values[: len(family)])
        values = values[len(family) :]
    return parts


def expanded(field: Field, fates: Fates, minimise: bool) -> Field:
    """The same model under this evidence. Families that an expansion adds are left whole."""
    states = b""
    if RESTRICT in fates.of_cliques:
        states = np.where(field.allowed() > 1, np.int32(-1), cheapest(field.offsets, field.unary)).tobytes()
    split, keep = _split(field, fates.of_cliques, states)
    return split.with_unary(field.unary).expanded(keep, minimise)


@remembered
def _split(field: Field, fates: bytes, states: bytes) -> tuple[Field, Callable[[Family], bool]]:
    """The field with its families cut by fate, and which of them to keep. `states` is -1 where free."""
    kept: list[Family] = []
    others: list[Family] = []
    constant = field.constant
    for family, own in zip(field.structured, by_family(field, np.frombuffer(fates, np.int8))):
        for fate, families in ((KEEP, kept), (EXPAND, others)):
            if (own == fate).any():
                families.append(family if (own == fate).all() else family[np.flatnonzero(own == fate)])
        if (own == RESTRICT).any():
            restricted = family[np.flatnonzero(own == RESTRICT)]
            given = np.frombuffer(states, np.int32)[restricted.variables].astype(np.int64)
            settled = given.min(axis=1) >= 0
            if settled.any():
                constant += float(restricted[np.flatnonzero(settled)].cost(given[settled]).sum())
            for row in np.flatnonzero(~settled):
                others.append(_restricted(field, restricted[row : row + 1], given[row]))
    if constant == np.inf:
        raise ImpossibleEvidence
    gone = set(map(id, others))
    split = attrs.evolve(field, constant=constant, structured=(*kept, *others), memory=Memory.empty())
    return split, lambda family: id(family) not in gone


@attrs.frozen(eq=False)
class _Given(Factor):
    """One clique, on those of its variables whose `states` are -1."""

    clique: Family
    states: np.ndarray

    def cost(self, states: np.ndarray) -> np.ndarray:
        whole = np.tile(self.states, (*states.shape[:-1], 1, 1))
        whole[..., 0, self.states < 0] = states
        return self.clique.cost(whole)[..., 0]


def _restricted(field: Field, clique: Family, states: np.ndarray) -> Family:
    variables = clique.variables[:, states < 0]
    return GenericFamily(variables, np.ones(1), Kind(_Given(clique, states), shape_of(field, variables), ()))


def own_part(field: Field, larger: Field, flat: np.ndarray) -> np.ndarray:
    """From arrays that are laid out like the `unary` of a `larger` expansion, the field's own part."""
    if larger.declared == field.declared:
        return flat[..., : len(field.unary)]
    end = field.offsets[field.declared]
    start = larger.offsets[larger.declared]  # latent variables lie between
    return np.concatenate([flat[..., :end], flat[..., start : start + len(field.unary) - end]], axis=-1)
