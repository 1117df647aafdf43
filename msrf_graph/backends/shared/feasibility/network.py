"""A model's *constraint network*, laid out for propagation: its tables that forbid something, and its totals.

A *total* is one slot of one clique of `Family.sums`. Each variable that can add to it is one of its
*summands*, and each state that adds something is a *term* of that summand. States are numbered as in
`Field.unary`.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.backends.shared.arrays import Incidence, incidence
from msrf_graph.model.assembly import starts_of
from msrf_graph.model.family import Family, Sums
from msrf_graph.model.field import Field
from msrf_graph.model.grouping import Groups, group
from msrf_graph.model.memory import remembered_by_scopes


def record(*names: str) -> np.dtype:
    """The type of an array whose items have these whole numbers as attributes."""
    return np.dtype([(name, np.int64) for name in names], align=True)


# A summand owns the terms start:stop, a total those summands, and a clique those totals. `low` and `high` are
# the least and the most that a summand or a total can be, with the states that are left.
TERM = record("state", "amount", "summand")
SUMMAND = record("start", "stop", "variable", "total", "low", "high")
TOTAL = record("start", "stop", "clique", "low", "high", "widest", "first_ceiling", "last_ceiling")
# A clique's totals add up to at least its variables' least terms, and their ceilings to `spare` more.
CLIQUE = record("start", "stop", "spare")


class Totals(NamedTuple):
    """An array of records for each of the four types above."""

    terms: np.ndarray
    summands: np.ndarray
    totals: np.ndarray  # `widest` is the largest of its terms
    cliques: np.ndarray
    ceilings: np.ndarray  # for each total and each number t from 0: its largest allowed value up to t, or -1


class Network(NamedTuple):
    """Constraint c is the table of clique c, and constraint C + t is total t."""

    hard: np.ndarray  # (C,) whether the clique's table forbids anything
    incident: Incidence
    owners: np.ndarray  # (states,) the variable of each
    sums: Totals  # with every state left
    terms_of: Groups  # by state
    in_tables: np.ndarray  # (V,) whether the variable is in a hard table
    constrained: np.ndarray  # (V,) whether it is in any constraint


def constraints(field: Field) -> np.ndarray:
    """Which cliques forbid something. Definitions of derived variables do not, by themselves."""
    return field.ranges().hard & (field.defines() < 0)


@remembered_by_scopes
def has_constraints(field: Field) -> bool:
    """Whether a table or a total forbids something. An `opaque` family may too."""
    return bool(constraints(field).any() or _hard_sums(field))


def plain_sums(family: Family) -> Sums | None:
    """Its sums, if each total has costs of its own."""
    if not family.offers("sums"):
        return None
    sums = family.sums()
    return sums if sums.link is None else None


@remembered_by_scopes
def opaque(field: Field) -> tuple[int, ...]:
    """The places in `structured` of the families of which only `cost` tells what they forbid."""
    return tuple(at for at, family in enumerate(field.structured) if plain_sums(family) is None)


@remembered_by_scopes
def _hard_sums(field: Field) -> list[tuple[np.ndarray, Sums]]:
    """For each family whose totals forbid something: the variables and the sums of the cliques that do."""
    found = []
    for family in field.structured:
        sums = plain_sums(family)
        if sums is None:
            continue
        hard = (sums.costs == np.inf).any(axis=(1, 2))
        if hard.any():
            found.append((family.variables[hard], Sums(sums.slots[hard], sums.terms[hard], sums.costs[hard])))
    return found


@remembered_by_scopes
def constraint_network(field: Field) -> Network:
    hard = field.ranges().hard
    sums = _joined([_totals(field, *family) for family in _hard_sums(field)])
    variables = np.arange(len(field.cardinalities), dtype=np.int32)
    in_tables = np.zeros(len(variables), bool)
    in_tables[field.cliques.variables[hard.repeat(np.diff(field.cliques.starts))]] = True
    constrained = in_tables.copy()
    constrained[sums.summands["variable"]] = True
    terms_of = group(sums.terms["state"].astype(np.int32), len(field.unary))
    owners = variables.repeat(field.cardinalities)
    return Network(hard, incidence(field), owners, sums, terms_of, in_tables, constrained)


def _records(kind: np.dtype, **columns: np.ndarray | int) -> np.ndarray:
    records = np.zeros(np.broadcast(*columns.values()).size, kind)
    for name, column in columns.items():
        records[name] = column
    return records


def _totals(field: Field, variables: np.ndarray, sums: Sums) -> Totals:
    """The totals of one family, on `variables` (n, arity)."""
    count, slots, length = sums.costs.shape
    exists = np.arange(sums.terms.shape[2]) < field.cardinalities[variables][..., None]
    amounts = np.minimum(sums.terms, length).astype(np.int64)  # all totals past the table are alike

    # The terms, in order of total, then of variable, then of state.
    row, axis, state = np.nonzero(exists & (amounts > 0))
    total = row * slots + sums.slots[row, axis, state]
    order = group(total.astype(np.int32), count * slots).members
    total = total[order]
    variable = variables[row, axis][order]
    amount = amounts[row, axis, state][order]
    opens = (np.diff(total, prepend=-1) != 0) | (np.diff(variable, prepend=-1) != 0)
    terms = _records(
        TERM, state=field.offsets[variable] + state[order], amount=amount, summand=opens.cumsum() - 1
    )

    # The summands: each is a run of terms with one total and one variable.
    start = np.flatnonzero(opens)
    sizes = np.diff(start, append=len(terms))
    always_adds = sizes == field.cardinalities[variable[start]]
    summands = _records(
        SUMMAND,
        start=start,
        stop=start + sizes,
        variable=variable[start],
        total=total[start],
        low=np.where(always_adds, np.minimum.reduceat(amount, start), 0),
        high=np.maximum.reduceat(amount, start),
    )

    # The totals, and their ceilings.
    allowed = (sums.costs < np.inf).reshape(-1, length)
    ceilings = np.maximum.accumulate(np.where(allowed, np.arange(length), -1), axis=1)
    each = np.arange(count * slots)
    starts = starts_of(np.bincount(summands["total"], minlength=len(each)))
    totals = _records(
        TOTAL,
        start=starts[:-1],
        stop=starts[1:],
        clique=each // slots,
        low=np.bincount(summands["total"], summands["low"], len(each)),
        high=np.bincount(summands["total"], summands["high"], len(each)),
        first_ceiling=each * length,
        last_ceiling=each * length + length - 1,
    )
    np.maximum.at(totals["widest"], summands["total"], summands["high"])

    # The cliques.
    within = np.minimum(totals["high"], length - 1)
    highest = np.where(allowed[each, within], totals["high"], ceilings[each, within])
    needed = np.where(exists, amounts, length).min(axis=2).sum(axis=1)
    spare = highest.reshape(count, slots).sum(axis=1) - needed
    cliques = _records(CLIQUE, start=each[::slots], stop=each[::slots] + slots, spare=spare)
    return Totals(terms, summands, totals, cliques, ceilings.ravel())


def _joined(families: list[Totals]) -> Totals:
    """Several families' totals, end to end. Each one's indices are moved, in place, past the earlier ones."""
    nothing = Totals(*(np.empty(0, kind) for kind in (TERM, SUMMAND, TOTAL, CLIQUE, np.int64)))
    before = np.zeros(len(nothing), np.int64)
    for own in families:
        terms, summands, totals, cliques, ceilings = before
        own.terms["summand"] += summands
        own.summands["total"] += totals
        own.totals["clique"] += cliques
        own.totals["first_ceiling"] += ceilings
        own.totals["last_ceiling"] += ceilings
        for end in ("start", "stop"):
            own.summands[end] += terms
            own.totals[end] += summands
            own.cliques[end] += totals
        before += [len(array) for array in own]
    if len(families) == 1:
        return families[0]
    return Totals(*(np.concatenate(arrays, dtype=arrays[0].dtype) for arrays in zip(nothing, *families)))
