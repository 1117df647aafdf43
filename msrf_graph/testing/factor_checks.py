"""`check_factor`: everything that a factor offers must agree with its `cost`."""

import math
from collections.abc import Sequence

import networkx as nx
import numpy as np

import msrf_graph as mg
from msrf_graph.model.compiler import is_one_clique
from msrf_graph.model.configurations import Shape, configurations
from msrf_graph.model.generic import Definition, Stored
from msrf_graph.model.graph import not_a_factor
from msrf_graph.testing.assertions import ROUNDING, called, require, same
from msrf_graph.testing.energies import energies_of
from msrf_graph.testing.family_checks import check_families, check_fields
from msrf_graph.testing.old_offers import check_old_promise, warn_of_old_offers
from msrf_graph.testing.truth import every_configuration

_SAMPLE = 500  # configurations at which a compiled model is compared with `cost`


def check_factor(
    factor: mg.Factor,
    states: int | Sequence[int],
    *,
    shape: tuple[int, ...] = (),
    others: Sequence[mg.Factor] = (),
    rng: int = 0,
) -> None:
    """Check a factor on nodes with these numbers of `states`, or on one array node of this `shape`.

    `cost` must be vectorised, and all else must agree with it: `tabulate`, `symmetric`, `expand`, `on_array`,
    `counts`, and each offer of its family and of whatever that expands into. Up to 2^18 configurations.

    Offers are given several cliques at once, which differ in their weights and `learned` parameters. To vary
    other parameters too, pass factors of the same type as `others`.

    Examples
    --------
    >>> check_factor(mg.Potts(1.0), [3, 4])
    >>> check_factor(mg.Grid(mg.Potts(1.0)), 2, shape=(2, 3))
    >>> check_factor(mg.Clause([0, 1]), [2, 3], others=[mg.Clause([1, 2])])
    """
    require(isinstance(factor, mg.Factor), not_a_factor(factor))
    generator = np.random.default_rng(rng)
    graph = nx.Graph()
    if isinstance(states, int):
        require(shape, "give one number of states for each node, or the shape of an array node")
        graph.add_node("x", states=states, shape=shape)
        counts = (states,) * math.prod(shape)
    else:
        graph.add_nodes_from((node, {"states": count}) for node, count in enumerate(states))
        counts = tuple(states)
        shape = ()

    factors = [factor, *others]
    if factor.learned:
        factors.append(factor.with_parameters(factor.parameters() + _step(factor, generator)))
    fields = [_check_declared(each, graph, counts, shape, generator) for each in factors]
    expansions = list(check_families(fields, generator))

    # The factor may have expanded into others. Each of those is checked once, on each of its shapes.
    kinds = {(id(kind.factor), kind.shape): kind for own in [fields[0], *expansions] for kind in own.kinds}
    one_of_each_type = {type(factor): factor}
    for kind in kinds.values():
        one_of_each_type[type(kind.factor)] = kind.factor
        if not isinstance(kind.factor, Stored | Definition):  # which are the engine's own
            _check_clique(kind.factor, kind.shape, generator)
    for each in one_of_each_type.values():
        warn_of_old_offers(each)


def _check_declared(
    factor: mg.Factor, nodes: nx.Graph, counts: Shape, shape: tuple[int, ...], rng: np.random.Generator
) -> mg.Field:
    """The model of this factor alone, which must have the energies that `cost` gives."""
    name = type(factor).__name__
    flat = every_configuration(counts)
    placed = factor.on_array(shape) if shape else factor
    require(same(placed.parameters(), factor.parameters()), f"{name}.on_array changes the parameters")
    states = flat.reshape(len(flat), *shape) if shape else flat
    costs = _check_cost(placed, states, rng)
    sample = rng.permutation(len(costs))[:_SAMPLE]

    graph = nodes.copy()
    mg.add_factor(graph, factor, list(nodes))
    if is_one_clique(factor) and counts:
        if len(shape) <= 1:
            _check_clique(factor, counts, rng)
        _check_family_cost(factor, counts, flat[sample], costs[sample])
    field = mg.compile(graph)
    found = energies_of(field, flat[sample])
    wrong = ~np.isclose(found, costs[sample], rtol=ROUNDING, atol=ROUNDING)
    require(not wrong.any(), f"{name}.expand disagrees with cost at {flat[sample[wrong.argmax()]]}")

    allowed = states[costs < np.inf]
    if len(factor.parameters()) and len(allowed):
        _check_learning(placed, allowed, rng)
    if getattr(factor, "thorough", False) and hasattr(factor, "move") and len(allowed) > 1:
        check_old_promise(placed, allowed, max(counts), rng)
    return field


def _check_cost(factor: mg.Factor, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The costs (N,) of these states (N, ...). They must not depend on the leading axes of the states."""
    name = f"{type(factor).__name__}.cost"
    costs = np.asarray(called(name, factor.cost, states), float)
    hint = "; on_array can tell it the node's shape" if states.ndim > 2 else ""
    require(
        costs.shape == states.shape[:1], f"{name} gave shape {costs.shape} for states {states.shape}{hint}"
    )
    require((costs > -np.inf).all(), f"{name} gave NaN or -inf")
    for leading in ((), (1,), (2, 3)):
        chosen = rng.integers(len(states), size=leading)
        where = f"on states of shape {states[chosen].shape}"
        try:
            found = factor.cost(states[chosen])
        except (IndexError, ValueError) as error:
            raise AssertionError(f"{name} fails {where}: {error}") from error
        require(same(found, costs[chosen]), f"{name} is not vectorised: it differs {where}")
    return costs


def _check_clique(factor: mg.Factor, counts: Shape, rng: np.random.Generator) -> None:
    name = type(factor).__name__
    factor.check(counts)
    states = configurations(counts, np.arange(math.prod(counts)))
    costs = _check_cost(factor, states, rng)
    require(same(factor.tabulate(counts), costs), f"{name}.tabulate disagrees with cost")
    if factor.symmetric and len(counts) == 2:
        require(same(factor.cost(states[:, ::-1]), costs), f"{name} says that it is symmetric, and is not")


def _check_family_cost(factor: mg.Factor, counts: Shape, states: np.ndarray, costs: np.ndarray) -> None:
    """The family of two cliques must give each the factor's costs."""
    variables = np.arange(2 * len(counts), dtype=np.int32).reshape(2, -1)
    family = factor.family(variables, counts)
    if family is not None:
        check_fields(family)
        found = family.cost(np.stack([states, states[::-1]], axis=1))
        require(
            same(found, np.column_stack([costs, costs[::-1]])),
            f"{type(family).__name__}.cost disagrees with {type(factor).__name__}.cost",
        )


def _step(factor: mg.Factor, rng: np.random.Generator) -> np.ndarray:
    """A random rise in each finite parameter."""
    parameters = factor.parameters()
    return np.where(parameters < np.inf, rng.uniform(0.1, 1, len(parameters)), 0)


def _check_learning(factor: mg.Factor, allowed: np.ndarray, rng: np.random.Generator) -> None:
    """The cost must be linear in the parameters, and `counts` its gradient."""
    name = type(factor).__name__
    parameters = factor.parameters()
    require(
        same(factor.with_parameters(parameters).parameters(), parameters),
        f"{name}.with_parameters does not set the parameters",
    )
    for size in (1, 2, 20):
        states = rng.choice(allowed, size)
        weights = rng.uniform(0.5, 2, size)
        step = _step(factor, rng)
        before, middle, after = (
            weights @ factor.with_parameters(parameters + times * step).cost(states) for times in range(3)
        )
        require(np.isclose(after - middle, middle - before), f"{name}.cost is not linear in its parameters")
        counts = np.asarray(called(f"{name}.counts", factor.counts, states, weights))
        require(counts.shape == parameters.shape, f"{name}.counts must give one number a parameter")
        require(np.isclose(counts @ step, middle - before), f"{name}.counts disagrees with cost")
