"""`check_backend`: each query that a backend answers, against enumeration."""

import warnings
from collections.abc import Iterable
from typing import Any

import networkx as nx
import numpy as np

import msrf_graph as mg
from msrf_graph.backends.shared.backend import resolve
from msrf_graph.model.evidence import condition
from msrf_graph.testing.assertions import DEVIATIONS, STRAYS, require
from msrf_graph.testing.examples import clear_cut_model, random_model

_DRAWS = 4000
_EXACT = 1e-8  # by which an exact answer may differ from enumeration, through rounding
_ROWS = 16  # of costs, for a backend that takes many at once

# How far an approximate answer may be from the truth on a `clear_cut_model`. A leaf's likeliest state has
# about 0.9, so labels that tend to 0 and 1 pass as marginals, and draws that never vary do not.
_CLEAR_CUT = {"marginals": 0.25, "most_probable": _EXACT, "sample": 0.03, "log_partition": 0.5}


def check_backend(
    backend: str | mg.Backend, models: Iterable[nx.Graph] | None = None, *, tolerance: float | None = None
) -> None:
    """Check a backend on small models, each with and without evidence.

    Any answer must be well formed, keep to the evidence, avoid what is forbidden and repeat with its
    seed. One that says it is exact must match enumeration. An approximate one must match to `tolerance`
    (in probability, energy and ln Z). With no `tolerance`, it must instead get some `clear_cut_model`s
    right. By default the models are 12 random ones, with loops, hard constraints and costs of +-1000.
    A refusal (`Unsupported`, `TooLarge`) passes, unless every query is refused.
    """
    name, solver = resolve(backend)
    queries = [query for query in _CHECKS if solver.answers(query)]
    answered = 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mg.ConvergenceWarning)
        for index, graph in enumerate(_default_models() if models is None else models):
            for query in queries:
                answered += _check(solver, query, graph, tolerance, f"{name}, {query}, model {index}")
        require(answered > 0, f"{name} answered no query")
        if tolerance is not None:
            return
        if queries == ["marginals"] and _is_the_baseline(solver):
            warnings.warn(f"{name} ignores the cliques, and knows it", mg.PluginWarning, stacklevel=2)
            return
        for seed, arity in enumerate((2, 3)):
            graph = clear_cut_model(seed, arity=arity)
            for query in queries:
                where = f"{name}, {query}, clear_cut_model({seed}, arity={arity})"
                _check(solver, query, graph, _CLEAR_CUT[query], where)


def _check(solver: mg.Backend, query: str, graph: nx.Graph, tolerance: float | None, where: str) -> int:
    """One query on one model, with and without evidence. Returns how often it was answered."""
    field = mg.compile(graph)
    answered = 0
    for evidence in _evidence_for(field):
        try:
            given = condition(field, evidence)
            _CHECKS[query](given, solver, tolerance)
            if query != "sample":
                _check_rows(given, solver, query)
            answered += 1
        except (mg.Unsupported, mg.TooLarge):
            continue
        except (AssertionError, mg.Error) as error:
            raise AssertionError(f"{where}, evidence {evidence}: {error}") from error
    return answered


def _is_the_baseline(solver: mg.Backend) -> bool:
    """Whether it ignores the cliques and is honest about it: it says it is exact only if there are none."""
    graph = clear_cut_model(0)
    unjoined = graph.subgraph(mg.variables(graph))
    truth = mg.marginals(unjoined, "enumerate")
    try:
        answer = mg.marginals(graph, solver, rng=0)
        knows = mg.marginals(unjoined, solver, rng=0).exact and not answer.exact
    except (mg.Unsupported, mg.TooLarge):
        return False
    return knows and all(np.allclose(answer[node], truth[node]) for node in truth)


def _default_models() -> list[nx.Graph]:
    """Each of four settings, with 4, 5 and 6 nodes."""
    settings: list[dict[str, Any]] = [{}, {"tree": True}, {"forbidden": 0.25}, {"scale": 1000.0}]
    return [random_model(seed, nodes=4 + seed % 3, **settings[seed % 4]) for seed in range(12)]


def _evidence_for(field: mg.Field) -> list[dict[Any, Any]]:
    """None, and then possible evidence: one variable observed, and a likelihood on the last node."""
    nodes = list(field.nodes.values())
    first = nodes[0]
    last = nodes[-1]
    observed = mg.most_probable(field, "enumerate")[first.name]
    if first.shape:
        observed = np.ma.array(observed, mask=first.variables > first.first)
    likelihood = mg.Likelihood(np.arange(last.states) + 0.5)  # uneven, and never 0
    return [{}, {last.name: likelihood, first.name: observed}]


def _require_close(what: str, answer: Any, error: float, tolerance: float | None) -> None:
    limit = _EXACT if answer.exact else tolerance
    claim = "though it says that it is exact" if answer.exact else f"and the tolerance is {tolerance}"
    require(limit is None or error <= limit, f"{what} is off by {error:.3g}, {claim}")


def _require_repeated(first: Any, second: Any) -> None:
    is_same = all(np.array_equal(first[node], second[node]) for node in first)
    require(is_same, "the same rng gave another answer")


def _check_marginals(field: mg.Field, solver: mg.Backend, tolerance: float | None) -> None:
    answer = mg.marginals(field, solver, rng=0)
    truth = mg.marginals(field, "enumerate")
    for node, expected in truth.items():
        found = answer[node]
        require((found >= 0).all() and np.allclose(found.sum(axis=-1), 1), f"{node!r} has no distribution")
        is_forbidden = field.nodes[node].per_state(field.unary) == np.inf
        require(not found[is_forbidden].any(), f"{node!r} has weight on a state that the evidence forbids")
        _require_close(f"the marginal of {node!r}", answer, np.abs(found - expected).max(), tolerance)
    if answer.log_z is not None and truth.log_z is not None:
        _require_close("log_z", answer, abs(answer.log_z - truth.log_z), tolerance)
    _require_repeated(answer, mg.marginals(field, solver, rng=0))


def _check_most_probable(field: mg.Field, solver: mg.Backend, tolerance: float | None) -> None:
    answer = mg.most_probable(field, solver, rng=0)
    truth = mg.most_probable(field, "enumerate")
    require(mg.energy(field, answer) < np.inf, "the assignment is forbidden")
    _require_close("the energy", answer, answer.energy - truth.energy, tolerance)
    require(
        answer.lower_bound is None or answer.lower_bound <= truth.energy + _EXACT,
        "the lower bound is too high",
    )
    _require_repeated(answer, mg.most_probable(field, solver, rng=0))


def _check_sample(field: mg.Field, solver: mg.Backend, tolerance: float | None) -> None:
    answer = mg.sample(field, solver, n=_DRAWS, rng=0)
    truth = mg.marginals(field, "enumerate")
    limit = 0.0 if answer.exact else tolerance
    for name, node in field.nodes.items():
        require(
            answer[name].shape == (_DRAWS, *node.shape), f"{name!r} has draws of shape {answer[name].shape}"
        )
        states = node.per_variable(answer._values)
        frequencies = (states[..., None] == np.arange(node.states)).mean(axis=0)
        p = truth[name]
        noise = DEVIATIONS * np.sqrt(np.abs(p * (1 - p)) / _DRAWS) + STRAYS / _DRAWS
        require(
            limit is None or (np.abs(frequencies - p) <= limit + noise).all(),
            f"{name!r} is drawn at wrong rates",
        )
    for states in np.unique(answer._values, axis=0):
        require(field.energy(field.completed(states)) < np.inf, "a draw is forbidden, or breaks the evidence")
    if answer.exact:  # the right marginals do not make the right joint
        found = _energies(field, answer)
        expected = _energies(field, mg.sample(field, "enumerate", n=_DRAWS, rng=1))
        noise = DEVIATIONS * np.sqrt((found.var() + expected.var()) / _DRAWS)
        require(
            abs(found.mean() - expected.mean()) <= noise + _EXACT,
            f"the draws' mean energy is {found.mean():.4g}, and should be {expected.mean():.4g}",
        )
    _require_repeated(answer, mg.sample(field, solver, n=_DRAWS, rng=0))


def _energies(field: mg.Field, draws: mg.Samples) -> np.ndarray:
    distinct, counts = np.unique(draws._values, axis=0, return_counts=True)
    return np.repeat([field.energy(field.completed(states)) for states in distinct], counts)


def _check_rows(field: mg.Field, solver: mg.Backend, query: str) -> None:
    """Rows that a backend solves together, exactly, must each be right."""
    unaries = field.unary + np.random.default_rng(0).normal(size=(_ROWS, len(field.unary)))
    if (solutions := solver.rows(field, unaries, query)) is None:
        return
    require(len(solutions) == _ROWS, f"rows gave {len(solutions)} solutions for {_ROWS} rows")
    shown = field.offsets[field.shown]
    for row in (0, _ROWS - 1):
        given = field.with_unary(unaries[row])
        found = solutions[row]
        truth = getattr(mg.Enumerate(), query)(given, None)
        if query == "most_probable":
            error = given.energy(given.completed(found.values)) - given.energy(truth.values)
        elif query == "marginals":
            error = np.abs(found.values[:shown] - truth.values[:shown]).max(initial=0)
        else:
            error = abs(found.log_z - truth.log_z)
        _require_close(f"row {row} of a batch", found, error, None)


def _check_log_partition(field: mg.Field, solver: mg.Backend, tolerance: float | None) -> None:
    answer = mg.log_partition(field, solver, rng=0)
    require(np.isfinite(answer), f"ln Z is {answer}")
    truth = mg.log_partition(field, "enumerate")
    _require_close("ln Z", answer, abs(answer - truth), tolerance)
    own = answer._accuracy.solution
    require(own.lower_bound is None or own.lower_bound <= truth + _EXACT, "the lower bound is too high")
    require(own.upper_bound is None or own.upper_bound >= truth - _EXACT, "the upper bound is too low")


_CHECKS = {
    "marginals": _check_marginals,
    "most_probable": _check_most_probable,
    "sample": _check_sample,
    "log_partition": _check_log_partition,
}
