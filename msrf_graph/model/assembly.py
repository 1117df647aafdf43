"""The `Builder` itself: collects variables, tables and families, and packs them as a field holds them."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import ArrayLike

from msrf_graph.errors import ModelError
from msrf_graph.model.cliques import Cliques, Kind, ranges_of
from msrf_graph.model.configurations import Shape, check_entries, table_size
from msrf_graph.model.factor import Factor, describe
from msrf_graph.model.family import Family, joined, likeness
from msrf_graph.model.generic import Definition, GenericFamily, Stored

# Compiling makes tables up to these sizes, each and in all. Larger ones wait until a backend needs them.
_EAGER_TABLE = 1 << 24
_EAGER_TOTAL = 1 << 27
_FEW_AXES = 16  # up to here, comparing each pair of axes finds a repeat sooner than sorting does


class Derivation(NamedTuple):
    """Variables `outputs` (n,) that equal `function` of `inputs` (n, arity)."""

    function: Callable[[np.ndarray], np.ndarray]
    inputs: np.ndarray
    outputs: np.ndarray


class Parts(NamedTuple):
    """All of a field but its nodes and their own costs."""

    cliques: Cliques
    kinds: tuple[Kind, ...]
    structured: tuple[Family, ...]
    derivations: tuple[Derivation, ...]


class _Chunk(NamedTuple):
    """n cliques with tables, which were added in one call."""

    kinds: np.ndarray  # (n,)
    arities: np.ndarray  # (n,)
    variables: np.ndarray  # their scopes, end to end
    weights: np.ndarray  # (n,)


class Assembly:
    """A `Builder` for a new field. It adds to `base`, if there is one.

    One that is `expanding` families makes tables of any size, and may add latent variables.
    """

    def __init__(self, cardinalities: np.ndarray, base: Parts | None = None, expanding: bool = False) -> None:
        self.scope: tuple[Hashable, ...] = ()
        """The nodes of the factor that is being added, for messages."""
        self.unary: list[tuple[np.ndarray, np.ndarray]] = []
        """Variables (n,) of nodes, with costs (n, K) to add to their own."""
        self._cardinalities = cardinalities
        self._base = base
        self._expanding = expanding
        self._given_count = len(cardinalities)  # variables, before any derived or latent ones are added
        self._kinds: list[Kind] = list(base.kinds) if base else []
        self._kind_of: dict[tuple[int, Shape], int] = {}  # by a factor's id and its shape
        self._entries = 0  # in the new tables
        self._chunks: list[_Chunk] = []
        self._families: dict[Hashable, list[Family]] = defaultdict(list)  # each list can be joined
        self._derivations: list[Derivation] = list(base.derivations) if base else []
        self._definitions: dict[int, Definition] = {}  # by the id of their function
        self._latent: list[np.ndarray] = []
        if base:
            old = base.cliques
            self._chunks.append(_Chunk(old.kinds, np.diff(old.starts), old.variables, old.weights))

    def states(self, variables: ArrayLike) -> np.ndarray:
        return self._cardinalities[np.asarray(variables)]

    def add(self, factor: Factor, variables: ArrayLike, weights: ArrayLike | None = None) -> None:
        scopes = _as_scopes(variables)
        scale = np.full(len(scopes), 1.0 if weights is None else weights, float)
        if weights is not None:
            if not np.isfinite(scale).all():
                raise ModelError("weights must be finite")
            if not scale.all():  # dropped, since 0 * inf would be NaN
                scopes = scopes[scale != 0]
                scale = scale[scale != 0]
        if len(scopes):
            shape = self._shape_of(scopes)
            if (id(factor), shape) not in self._kind_of:
                factor.check(shape)
            self.add_checked(factor, shape, scopes, scale)

    def add_checked(self, factor: Factor, shape: Shape, scopes: np.ndarray, weights: np.ndarray) -> None:
        """`add` cliques that are known to fit their factor.

        They become the factor's own family if it has one. Otherwise they share a table or, if that is too
        large, become a `GenericFamily`, which calls the factor's `cost`.
        """
        family = factor.family(scopes, shape)
        if family is not None and (weights != 1).any():
            family = family.weighted(weights)
        if family is not None:
            self._families[shape, likeness(family)].append(family)
        elif (kind := self.table_for(factor, shape)) is not None:
            count = len(scopes)
            self.add_cliques(_repeated(kind, count), _repeated(len(shape), count), scopes.ravel(), weights)
        else:
            generic = GenericFamily(scopes, weights, Kind(factor, shape, self.scope))
            self._families[shape, id(factor)].append(generic)

    def table_for(self, factor: Factor, shape: Shape) -> int | None:
        """The kind that holds this factor's table, or None if that is too large to make unasked."""
        key = id(factor), shape  # by identity: equality may be costly, or undefined
        if key not in self._kind_of:
            size = table_size(shape)
            if self._expanding:
                owner = describe(factor, self.scope) if self.scope else "a factor"
                check_entries(self._entries + size, owner)
            elif size > _EAGER_TABLE or self._entries + size > _EAGER_TOTAL:
                return None
            self._entries += size
            self._kind_of[key] = len(self._kinds)
            self._kinds.append(Kind(factor, shape, self.scope))
        return self._kind_of[key]

    def add_cliques(
        self, kinds: np.ndarray, arities: np.ndarray, variables: np.ndarray, weights: np.ndarray
    ) -> None:
        """Add cliques whose kinds `table_for` gave. The arrays are those of a `_Chunk`."""
        self._chunks.append(_Chunk(kinds, arities, variables, weights))

    def add_tables(self, costs: ArrayLike, variables: ArrayLike) -> None:
        scopes = _as_scopes(variables)
        if not len(scopes):
            return
        shape = self._shape_of(scopes)
        tables = np.asarray(costs, float).reshape(len(scopes), -1)
        if tables.shape[1] != table_size(shape) or not tables.min() > -np.inf:
            raise ModelError(f"each clique needs a table of shape {shape}, with no NaN or -inf")
        if len(shape) == 1 and not self._expanding and scopes.max() < self._given_count:
            self.unary.append((scopes[:, 0], tables))
            return
        self._entries += tables.size
        check_entries(self._entries, "a family")
        kinds = np.arange(len(self._kinds), len(self._kinds) + len(scopes), dtype=np.int32)
        self._kinds += [Kind(Stored(table, shape), shape, self.scope) for table in tables]
        self.add_cliques(kinds, np.full(len(scopes), len(shape)), scopes.ravel(), np.ones(len(scopes)))

    def add_family(self, family: Family) -> None:
        scopes = _as_scopes(family.variables)
        if len(scopes):
            self._shape_of(scopes)
            self._families[self.states(scopes[0]).tobytes(), likeness(family)].append(family)

    def derive(
        self, function: Callable[[np.ndarray], np.ndarray], inputs: ArrayLike, states: int
    ) -> np.ndarray:
        rows = _as_scopes(inputs)
        outputs = self._new_variables(len(rows), states)
        if len(rows):
            definition = self._definitions.setdefault(id(function), Definition(function))
            self.add(definition, np.column_stack([rows, outputs]))
            self._derivations.append(Derivation(function, rows, outputs))
        return outputs

    def latent(self, count: int, states: int) -> np.ndarray:
        if not self._expanding:
            raise ModelError(
                "latent variables would change the most probable states; add them in Family.expand"
            )
        self._latent.append(self._new_variables(count, states))
        return self._latent[-1]

    def take_families(self) -> list[Family]:
        """Those that have been added since the last call, with like ones joined."""
        families = [joined(alike) for alike in self._families.values()]
        self._families.clear()
        return families

    def finish(self, structured: list[Family]) -> Parts:
        """Make the new tables, and lay all cliques end to end. `structured` are the families to keep."""
        old_costs = self._base.cliques.costs if self._base else np.empty(0)
        old_tables = self._base.cliques.tables if self._base else np.empty(0, np.int64)
        tables = [old_costs, *(kind.tabulate() for kind in self._kinds[len(old_tables) :])]
        # Each new table starts where the one before it ends.
        starts = np.fromiter(itertools.accumulate(map(len, tables[:-1])), np.int64, len(tables) - 1)
        kinds, arities, variables, weights = zip(*self._chunks)
        cliques = Cliques(
            self._cardinalities,
            starts_of(self._cardinalities),
            starts_of(*arities),
            np.concatenate(variables),
            np.concatenate(kinds),
            np.concatenate(weights),
            np.concatenate([old_tables, starts]) if len(old_tables) else starts,
            np.concatenate(tables),
        )
        if cliques.weights.min(initial=0) < 0:
            wrong = np.flatnonzero(ranges_of(cliques).hard & (cliques.weights < 0))
            if len(wrong):
                raise ModelError(
                    f"{self._kinds[cliques.kinds[wrong[0]]]}: a negative weight multiplies an infinite cost"
                )
        old_families = self._base.structured if self._base else ()
        parts = Parts(cliques, tuple(self._kinds), (*old_families, *structured), tuple(self._derivations))
        return _derived_last(parts) if self._latent else parts

    def _new_variables(self, count: int, states: int) -> np.ndarray:
        first = len(self._cardinalities)
        self._cardinalities = np.concatenate([self._cardinalities, np.full(count, states, np.int32)])
        return np.arange(first, first + count, dtype=np.int32)

    def _shape_of(self, scopes: np.ndarray) -> Shape:
        """The numbers of states that all rows of `scopes` (n, arity) share. Raises if a row is no scope."""
        low = scopes.min()
        high = scopes.max()
        if low < 0 or high >= len(self._cardinalities):
            raise ModelError("a clique names a variable that does not exist")
        columns = scopes.T
        if _repeats(columns):
            raise ModelError("a clique names a variable twice")
        between = self._cardinalities[low : high + 1]
        if len(between) <= scopes.size and (between == between[0]).all():  # as in an array node
            return (int(between[0]),) * len(columns)
        shapes = self._cardinalities[np.ascontiguousarray(columns)]
        if (shapes != shapes[:, :1]).any():
            raise ModelError("cliques that are added together need the same numbers of states")
        return tuple(shapes[:, 0].tolist())


def _as_scopes(variables: Any) -> np.ndarray:
    scopes = np.asarray(variables, np.int32)
    if scopes.ndim != 2 or not scopes.shape[1]:
        raise ModelError(f"cliques are given as an array (n, arity), not {scopes.shape}")
    return scopes


def _repeated(number: int, count: int) -> np.ndarray:
    """`np.full(count, number, np.int32)`, but it takes no memory until `finish` joins it to the others."""
    return np.ndarray(count, np.int32, np.int32(number).tobytes(), strides=(0,))


def _repeats(columns: np.ndarray) -> bool:
    """Whether any column of (arity, n) holds a number twice."""
    if len(columns) > _FEW_AXES:
        return not np.diff(np.sort(columns, axis=0), axis=0).all()
    if len(columns) > 2:  # each is read several times
        columns = np.ascontiguousarray(columns)
    return any((columns[axis + 1 :] == columns[axis]).any() for axis in range(len(columns) - 1))


def _derived_last(parts: Parts) -> Parts:
    """Renumbered, so that latent variables come before all derived ones. The nodes' keep their numbers."""
    cliques = parts.cliques
    derived = np.zeros(len(cliques.cardinalities), bool)
    for derivation in parts.derivations:
        derived[derivation.outputs] = True
    order = np.argsort(derived, kind="stable")  # the old number of each new one
    number = np.argsort(order).astype(np.int32)  # the new number of each old one

    cardinalities = cliques.cardinalities[order]
    cliques = cliques._replace(
        cardinalities=cardinalities, offsets=starts_of(cardinalities), variables=number[cliques.variables]
    )
    families = [attrs.evolve(family, variables=number[family.variables]) for family in parts.structured]
    derivations = [
        Derivation(old.function, number[old.inputs], number[old.outputs]) for old in parts.derivations
    ]
    return Parts(cliques, parts.kinds, tuple(families), tuple(derivations))


def starts_of(*sizes: np.ndarray) -> np.ndarray:
    """Where pieces of these sizes start when they lie end to end, and last their end: [2, 3] -> [0, 2, 5]."""
    starts = np.concatenate([[0], *sizes], dtype=np.int64, casting="unsafe")
    return np.add.accumulate(starts, out=starts)
