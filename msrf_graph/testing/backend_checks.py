"""`check_backend`: each query that a backend answers, against enumeration."""

import warnings
from collections.abc import Iterable
from typing import Any

import networkx as nx
import numpy as np

import msrf_graph as mg
from msrf_graph.backends.base import resolve
from msrf_graph.model.evidence import condition
from msrf_graph.testing.examples import random_model

_DRAWS = 4000
_EXACT = 1e-8


def check_backend(
    backend: str | mg.Backend, models: Iterable[nx.Graph] | None = None, *, tolerance: float | None = None
) -> None:
    """Check a backend on small models, each with and without evidence.

    Any answer must be well formed, keep to the evidence, avoid what is forbidden and repeat with its
    seed. One that says it is exact must match enumeration. An approximate one must match to `tolerance`
    (in probability, energy and ln Z), if that is given. By default the models are 12 random ones, with
    loops, hard constraints and costs of +-1000. A refusal (`Unsupported`, `TooLarge`) passes, unless
    every query is refused.
    """
    name, solver = resolve(backend)
    answered = 0
    for index, graph in enumerate(_default_models() if models is None else models):
        field = mg.compile(graph)
        for evidence in _evidence_for(field):
            given = condition(field, evidence)
            for query, check in _CHECKS.items():
                if not solver.answers(query):
                    continue

                try:
                    with warnings.catch_warnings():
                        warnings.simplefilter("ignore", mg.ConvergenceWarning)
                        check(given, solver, tolerance)
                    answered += 1
                except (mg.Unsupported, mg.TooLarge):
                    continue
                except (AssertionError, mg.Error) as error:
                    raise AssertionError(
                        f"{name}, {query}, model {index}, evidence {evidence}: {error}"
                    ) from error
    require(answered > 0, f"{name} answered no query")


def require(condition: Any, message: str) -> None:
    """`assert`, which `python -O` cannot switch off."""
    if not condition:
        raise AssertionError(message)


def _default_models() -> list[nx.Graph]:
    kinds: list[dict[str, Any]] = [{}, {"tree": True}, {"forbidden": 0.25}, {"scale": 1000.0}]
    return [random_model(seed, 4 + seed % 3, **kinds[seed % 4]) for seed in range(12)]


def _evidence_for(field: mg.Field) -> list[dict[Any, Any]]:
    """None, and then possible evidence: one variable observed, and a likelihood on the last node."""
    nodes, best = list(field.nodes.values()), mg.most_probable(field, "enumerate")
    first, last = nodes[0], nodes[-1]
    observed = (
        np.ma.array(best[first.name], mask=first.variables > first.first) if first.shape else best[first.name]
    )
    return [{}, {last.name: mg.Likelihood(np.arange(last.states) + 0.5), first.name: observed}]


def _close(what: str, answer: Any, error: float, tolerance: float | None) -> None:
    limit = _EXACT if answer.exact else tolerance
    claim = "though it says that it is exact" if answer.exact else f"and the tolerance is {tolerance}"
    require(limit is None or error <= limit, f"{what} is off by {error:.3g}, {claim}")


def _repeats(first: Any, second: Any) -> None:
    require(
        all(np.array_equal(first[node], second[node]) for node in first), "the same rng gave another answer"
    )


def _check_marginals(field: mg.Field, solver: mg.Backend, tolerance: float | None) -> None:
    answer, truth = mg.marginals(field, solver, rng=0), mg.marginals(field, "enumerate")
    for node, expected in truth.items():
        found = answer[node]
        require((found >= 0).all() and np.allclose(found.sum(axis=-1), 1), f"{node!r} has no distribution")
        require(
            not found[field.nodes[node].per_state(field.unary) == np.inf].any(),
            f"{node!r} has weight on a state that the evidence forbids",
        )
        _close(f"the marginal of {node!r}", answer, np.abs(found - expected).max(), tolerance)
    if answer.log_z is not None:
        _close("log_z", answer, abs(answer.log_z - truth.log_z), tolerance)
    _repeats(answer, mg.marginals(field, solver, rng=0))


def _check_most_probable(field: mg.Field, solver: mg.Backend, tolerance: float | None) -> None:
    answer, truth = mg.most_probable(field, solver, rng=0), mg.most_probable(field, "enumerate")
    require(mg.energy(field, answer) < np.inf, "the assignment is forbidden")
    require(answer.energy >= truth.energy - _EXACT, "a derived variable disagrees with its inputs")
    _close("the energy", answer, answer.energy - truth.energy, tolerance)
    require(
        answer.lower_bound is None or answer.lower_bound <= truth.energy + _EXACT,
        "the lower bound is too high",
    )
    _repeats(answer, mg.most_probable(field, solver, rng=0))


def _check_sample(field: mg.Field, solver: mg.Backend, tolerance: float | None) -> None:
    answer, truth = mg.sample(field, solver, n=_DRAWS, rng=0), mg.marginals(field, "enumerate")
    limit = 0.0 if answer.exact else tolerance
    for name, node in field.nodes.items():
        require(
            answer[name].shape == (_DRAWS, *node.shape), f"{name!r} has draws of shape {answer[name].shape}"
        )
        states = node.per_variable(answer._values)
        frequencies, p = (states[..., None] == np.arange(node.states)).mean(axis=0), truth[name]
        noise = 5 * np.sqrt(np.abs(p * (1 - p)) / _DRAWS) + 3 / _DRAWS
        require(
            limit is None or (np.abs(frequencies - p) <= limit + noise).all(),
            f"{name!r} is drawn at wrong rates",
        )
    for states in np.unique(answer._values, axis=0):
        require(field.energy(states) < np.inf, "a draw is forbidden, or breaks the evidence")
    _repeats(answer, mg.sample(field, solver, n=_DRAWS, rng=0))


def _check_log_partition(field: mg.Field, solver: mg.Backend, tolerance: float | None) -> None:
    answer = mg.log_partition(field, solver, rng=0)
    require(np.isfinite(answer), f"ln Z is {answer}")
    _close("ln Z", answer, abs(answer - mg.log_partition(field, "enumerate")), tolerance)


_CHECKS = {
    "marginals": _check_marginals,
    "most_probable": _check_most_probable,
    "sample": _check_sample,
    "log_partition": _check_log_partition,
}
