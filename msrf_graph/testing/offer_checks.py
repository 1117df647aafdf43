"""Checks of the offers that use no random numbers, each against enumeration."""

import ctypes
import itertools
from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp

import msrf_graph as mg
from msrf_graph.kernels.callbacks import address_of
from msrf_graph.testing.assertions import called, require, same
from msrf_graph.testing.truth import Truth

# The costs that an offer is given: their scale, and the share of them that is inf.
_CASES = [(0, 0), (0.1, 0), (1, 0), (1, 0.3), (1, 0.7), (10, 0.2), (1000, 0), (1000, 0.3)]
_TOLERANCE = 1e-7  # in nats or in probability, where the costs are of scale 1
_SAMPLE = 500  # configurations at which `sums` are added up


def check_weighted(truth: Truth, rng: np.random.Generator) -> None:
    for signs in (1, rng.choice([-1, 1], len(truth.family)), -1):
        weights = signs * rng.uniform(0.5, 2, len(truth.family))
        weighted = called(f"{truth.name}.weighted", truth.family.weighted, weights)
        if weighted is None:
            continue
        expected = truth.table * weights[:, None]
        require(
            expected.min() > -np.inf, f"{truth.name}.weighted must give None for a negative weight on inf"
        )
        require(
            same(weighted.cost(truth.for_each_row(slice(None))).T, expected)
            and np.array_equal(weighted.variables, truth.family.variables),
            f"{truth.name}.weighted disagrees with cost",
        )


def check_messages(truth: Truth, rng: np.random.Generator) -> None:
    name = f"{truth.name}.messages"
    for (scale, forbidden), minimise in itertools.product(_CASES, (False, True)):
        incoming = truth.random_singles(rng, scale, forbidden)
        messages = np.asarray(called(name, truth.family.messages, incoming, minimise))
        require(messages.shape == incoming.shape, f"{name} gave shape {messages.shape}, not {incoming.shape}")
        require((messages[incoming < np.inf] > -np.inf).all(), f"{name} gave NaN or -inf")
        energies = truth.energies(mg.Costs(incoming))
        for axis in range(len(truth.shape)):
            beliefs = _eliminated(truth, energies, (axis,), minimise)
            for row in np.flatnonzero(energies.min(axis=1) < np.inf):
                live = incoming[row, axis] < np.inf
                expected = beliefs[row, live]
                found = messages[row, axis, live] + incoming[row, axis, live]
                require(
                    found.min() < np.inf
                    and same(found - found.min(), expected - expected.min(), _TOLERANCE * max(scale, 1)),
                    f"{name} disagrees with cost, for {minimise=} and incoming costs of scale {scale}",
                )


def _eliminated(truth: Truth, energies: np.ndarray, keep: tuple[int, ...], minimise: bool) -> np.ndarray:
    """The energies with all other axes summed or minimised out: (n, K) or (n, K, K), padded with `inf`."""
    sides = [truth.shape[axis] for axis in keep]
    whole = energies.reshape(len(energies), *truth.shape)
    # The kept axes go next to that of the cliques, and all the others become one.
    kept_first = np.moveaxis(whole, np.add(keep, 1), np.arange(len(keep)) + 1).reshape(len(whole), *sides, -1)
    left = kept_first.min(axis=-1) if minimise else -logsumexp(-kept_first, axis=-1)
    padding = [(0, 0), *((0, max(truth.shape) - side) for side in sides)]
    return np.pad(left, padding, constant_values=np.inf)


def check_sums(truth: Truth, rng: np.random.Generator) -> None:
    name = f"{truth.name}.sums"
    slots, terms, costs, link = truth.family.sums()
    wanted = (*truth.family.variables.shape, max(truth.shape))
    require(slots.shape == terms.shape == wanted, f"{name} needs slots and terms of shape {wanted}")
    require(costs.ndim == 3 and len(costs) == wanted[0], f"{name} needs costs of shape (n, slots, length)")
    require(slots.min() >= 0 and slots.max() < costs.shape[1], f"{name} names a slot that has no costs")
    if link is None:
        require(terms.min() >= 0 and (terms % 1 == 0).all(), f"{name} needs whole terms from 0, or a link")
    axes = np.arange(len(truth.shape))
    for row, entry in itertools.product(range(len(costs)), rng.permutation(len(truth.states))[:_SAMPLE]):
        own_slots = slots[row, axes, truth.states[entry]]
        own_terms = terms[row, axes, truth.states[entry]]
        totals = np.bincount(own_slots, own_terms, costs.shape[1])
        backwards = np.bincount(own_slots[::-1], own_terms[::-1], costs.shape[1])
        require((totals == backwards).all(), f"{name} has terms whose sums are rounded")
        if link is None:
            ends = np.minimum(totals, costs.shape[2] - 1).astype(int)
            found = costs[row, np.arange(len(totals)), ends].sum()
        else:
            found = _linked(link, totals, np.ascontiguousarray(costs[row], float))
        expected = truth.table[row, entry]
        require(
            found == expected or abs(found - expected) <= _TOLERANCE * max(1, min(abs(found), abs(expected))),
            f"{name} disagrees with cost at {truth.states[entry]}",
        )


def _linked(link: Callable[..., float], totals: np.ndarray, costs: np.ndarray) -> float:
    """The link's value, called by its address as a kernel calls it."""
    require(hasattr(link, "get_compile_result"), "a link must be a msrf_graph.kernels.callback")
    signature = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_void_p)
    return signature(address_of(link))(totals.ctypes.data, costs.ctypes.data)


def check_pairs(truth: Truth, rng: np.random.Generator) -> None:
    pairs = truth.family.pairs()
    require(
        len(set(pairs)) == len(pairs) and all(0 <= a < b < len(truth.shape) for a, b in pairs),
        f"{truth.name}.pairs must list ascending pairs of axes, each once",
    )


def check_effort(truth: Truth, rng: np.random.Generator) -> None:
    for minimise in (False, True):
        work, memory = truth.family.effort(minimise)
        require(work >= 0 and memory >= 0, f"{truth.name}.effort must give two numbers from 0")


def check_least(truth: Truth, rng: np.random.Generator) -> None:
    name = f"{truth.name}.least"
    rows = np.arange(len(truth.family))
    for scale, forbidden in _CASES * 2:
        costs = truth.random_costs(rng, scale, forbidden)
        energies = truth.energies(costs)
        entries = truth.entries(called(name, truth.family.least, costs), rows.shape, "least")
        require(
            same(energies[rows, entries], energies.min(axis=1), _TOLERANCE),
            f"{name} is not least, for costs of scale {scale} and on the pairs {list(costs.pairs)}",
        )


def check_posterior(truth: Truth, rng: np.random.Generator) -> None:
    name = f"{truth.name}.posterior"
    for scale, forbidden in _CASES:
        where = f"for costs of scale {scale}"
        costs = truth.random_costs(rng, scale, forbidden)
        energies = truth.energies(costs)
        posterior = called(name, truth.family.posterior, costs)
        log_z = logsumexp(-energies, axis=1)
        require(same(posterior.log_z, log_z, _TOLERANCE), f"{name} has the wrong ln Z, {where}")
        require(
            np.shape(posterior.singles) == costs.singles.shape and set(costs.pairs) <= set(posterior.pairs),
            f"{name} must lay its probabilities out as the costs are",
        )
        possible = log_z > -np.inf
        if not possible.any():
            continue
        normalised = energies[possible] + log_z[possible, None]
        found = {(axis,): posterior.singles[:, axis] for axis in range(len(truth.shape))}
        for axes, marginals in {**found, **posterior.pairs}.items():
            expected = np.exp(-_eliminated(truth, normalised, axes, minimise=False))
            require(
                same(marginals[possible], expected, _TOLERANCE),
                f"{name} has the wrong marginals on the axes {axes}, {where}",
            )
