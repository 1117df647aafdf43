"""The checks of a family: its `cost`, its rows, each of its offers, and whatever it expands into."""

from collections.abc import Iterator

import attrs
import numpy as np

import msrf_graph as mg
from msrf_graph.model.assembly import Assembly
from msrf_graph.model.configurations import Shape
from msrf_graph.model.family import joined, likeness, overrides
from msrf_graph.testing import offer_checks, sampling_checks
from msrf_graph.testing.assertions import called, require, same
from msrf_graph.testing.energies import energies_of
from msrf_graph.testing.truth import Truth, apart, every_configuration

_ROWS = 3  # cliques in the family that an offer is given
_SAMPLE = 500  # configurations at which an expansion is compared

_OFFERS = {
    "weighted": offer_checks.check_weighted,
    "messages": offer_checks.check_messages,
    "sums": offer_checks.check_sums,
    "move": sampling_checks.check_move,
    "pairs": offer_checks.check_pairs,
    "effort": offer_checks.check_effort,
    "least": offer_checks.check_least,
    "posterior": offer_checks.check_posterior,
    "draw": sampling_checks.check_draw,
}


def check_families(fields: list[mg.Field], rng: np.random.Generator) -> Iterator[mg.Field]:
    """Check the families of these fields, with like ones joined. Yields each expansion that it checks."""
    alike: dict[tuple[Shape, object], list[mg.Family]] = {}
    for field in fields:
        for family in field.structured:
            shape = tuple(field.cardinalities[family.variables[0]].tolist())
            alike.setdefault((shape, likeness(family)), []).append(family)
    for (shape, _), families in alike.items():
        truth = _varied(families, shape, rng)
        _check_rows(truth, rng)
        for offer, check in _OFFERS.items():
            if overrides(type(truth.family), mg.Family, offer):  # even one that it declines at this size
                check(truth, rng)
        if truth.family.ergodic:
            sampling_checks.check_ergodic(truth, rng)
        if truth.family.offers("expand"):
            expansions = [_checked_expansion(truth, minimise, rng) for minimise in (False, True)]
            yield from expansions
            yield from check_families(expansions, rng)
        require(
            same(_table_of(truth.family, truth.states), truth.table),
            f"an offer of {truth.name} changes the family",
        )


def check_fields(family: mg.Family) -> None:
    """What the engine needs in order to cut a family, and to join it to others."""
    name = type(family).__name__
    for field in attrs.fields(type(family)):
        value = getattr(family, field.name)
        if field.init and isinstance(value, np.ndarray):
            require(value.shape[:1] == (len(family),), f"{name}.{field.name} needs a row for each clique")
    try:
        hash(likeness(family))
    except TypeError as error:
        raise AssertionError(f"each field of {name} must be an array or hashable: {error}") from error


def _table_of(family: mg.Family, states: np.ndarray) -> np.ndarray:
    """Each clique's cost (n, N) at each of these configurations (N, arity)."""
    name = f"{type(family).__name__}.cost"
    given = np.repeat(states[:, None], len(family), axis=1)
    costs = np.asarray(called(name, family.cost, given), float)
    require(costs.shape == given.shape[:-1], f"{name} gave shape {costs.shape} for states {given.shape}")
    require((costs > -np.inf).all(), f"{name} gave NaN or -inf")
    return np.ascontiguousarray(costs.T)


def _varied(families: list[mg.Family], shape: Shape, rng: np.random.Generator) -> Truth:
    """One family with a few rows of these, as unlike each other as they can be made."""
    states = every_configuration(shape)
    rows = []
    for turn in range(max(_ROWS, len(families))):
        family = families[turn % len(families)]
        check_fields(family)
        row = family[rng.integers(len(family), size=1)]
        if turn >= len(families):
            weighted = row.weighted(rng.uniform(0.5, 2, 1))
            if weighted is not None and likeness(weighted) == likeness(row):
                row = weighted
        rows.append(row)
    whole = apart(joined(rows), np.arange(len(rows)))
    table = _table_of(whole, states)
    require(
        same(table, np.concatenate([_table_of(row, states) for row in rows])),
        f"{type(whole).__name__}.cost changes when its rows are joined",
    )
    return Truth(whole, shape, states, table)


def _check_rows(truth: Truth, rng: np.random.Generator) -> None:
    """`cost` must take any leading axes, and give each clique's cost at that clique's own states."""
    for rows in (slice(None), slice(1, None), np.array([2, 0, 2])):
        family = truth.family[rows]
        for leading in ((), (1,), (2, 3)):
            entries = rng.integers(len(truth.states), size=(*leading, len(family)))
            states = truth.states[entries]
            try:
                found = family.cost(states)
            except (IndexError, ValueError) as error:
                raise AssertionError(
                    f"{truth.name}.cost fails on states of shape {states.shape}: {error}"
                ) from error
            require(
                same(found, truth.table[rows][np.arange(len(family)), entries]),
                f"{truth.name}.cost is not vectorised: it differs on states of shape {states.shape}",
            )


def _checked_expansion(truth: Truth, minimise: bool, rng: np.random.Generator) -> mg.Field:
    """The family expanded by one step, which must give the same energies."""
    family = truth.family
    field = _field_of(truth)
    expanded = field.expanded(lambda other: other is not family, minimise)
    require(
        not minimise or expanded.declared == field.declared,
        f"{truth.name}.expand adds latent variables although it is asked to minimise",
    )
    # An inf would hide the other cliques' costs, so they take allowed states while one takes any.
    entries = np.column_stack([_mostly_allowed(own, rng) for own in truth.table])  # (_SAMPLE, n)
    share = _SAMPLE // len(family)
    for row in range(len(family)):
        anything = rng.permutation(len(truth.states))[:share]
        entries[row * share : row * share + len(anything), row] = anything
    found = energies_of(expanded, truth.states[entries].reshape(len(entries), -1))
    expected = truth.table[np.arange(len(family)), entries].sum(axis=1)
    require(same(found, expected), f"{truth.name}.expand disagrees with cost, for {minimise=}")
    return expanded


def _field_of(truth: Truth) -> mg.Field:
    """A field that holds the family and nothing else: no nodes, no unary costs and no tables."""
    assembly = Assembly(np.tile(np.array(truth.shape, np.int32), len(truth.family)))
    assembly.add_cliques(np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0))
    parts = assembly.finish([truth.family])
    return mg.Field({}, np.zeros(parts.cliques.offsets[-1]), 0.0, *parts)


def _mostly_allowed(costs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A sample of entries of a table: of its finite ones, if it has any."""
    allowed = np.flatnonzero(costs < np.inf)
    return rng.choice(allowed if len(allowed) else len(costs), _SAMPLE)
