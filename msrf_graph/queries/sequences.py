"""Queries on a template that is a chain: all its examples are solved together, in parts on all cores."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from itertools import pairwise
from typing import Any

import networkx as nx
import numpy as np

from msrf_graph.backends.auto import Auto
from msrf_graph.backends.junction_tree import JunctionTree, chains
from msrf_graph.backends.junction_tree.chains import Chains
from msrf_graph.backends.shared.backend import Backend, Solution
from msrf_graph.errors import ImpossibleEvidence, Unsupported
from msrf_graph.kernels import in_parallel
from msrf_graph.kernels.blas import one_blas_thread
from msrf_graph.model.compiler import compile
from msrf_graph.model.field import Field
from msrf_graph.model.nodes import Node
from msrf_graph.queries.answers import Assignment, LogPartition, Marginals, Samples, check_draws
from msrf_graph.queries.signatures import Rng, Rows
from msrf_graph.queries.solving import warn_of_impossible
from msrf_graph.templates.chain import Chain, Sequences, chain_of, sequences_of
from msrf_graph.templates.examples import Examples
from msrf_graph.templates.template import Template, template_of

_BYTES_A_COST = 4 * 8  # the passes hold four float64 arrays that are as large as the costs


def filtered(
    model: nx.Graph | Template,
    *,
    features: Rows = None,
    evidence: Rows = None,
    costs: Rows = None,
    lengths: Any = None,
) -> Any:
    """For a chain: each step's distribution given only the steps up to it, as `Marginals`.

    Examples
    --------
    >>> import msrf_graph as mg
    >>> g = nx.Graph()
    >>> g.add_node("z", states=2, shape=[None])
    >>> _ = mg.add_factor(g, mg.Grid(mg.CPT([[0.9, 0.1], [0.1, 0.9]])), ["z"])
    >>> filtered(g, evidence={"z": [None, 1, None]})["z"].round(2).tolist()
    [[0.5, 0.5], [0.0, 1.0], [0.1, 0.9]]
    """
    examples = Examples(template_of(model), features, evidence, costs, lengths)
    chain = chain_of(examples.template)
    if chain is None:
        raise Unsupported(
            "filtering needs a chain: one array node of one dimension, with a Grid that has no weights, and "
            "perhaps Linear factors and an Each on its first step"
        )
    found = _answers("filtered", sequences_of(chain, examples), examples, count=1, rng=None)
    return found if examples.is_list else found[0]


def answers(
    query: str,
    examples: Examples,
    backend: str | Backend = "auto",
    n: int = 1,
    rng: Rng = None,
    **others: Any,
) -> list[Any] | None:
    """An answer for each example, or None if this is not a query for the junction tree of chains."""
    chain = chain_of(examples.template)
    if chain is None or query not in _SOLVERS or any(value is not None for value in others.values()):
        return None
    if backend not in ("auto", "junction-tree") and not isinstance(backend, Auto | JunctionTree):
        return None
    sequences = sequences_of(chain, examples)
    steps = int(sequences.lengths.sum())
    if query == "sample":
        check_draws(n, steps)
    if not isinstance(backend, str) and not _is_within_limits(backend, sequences):
        return None
    return _answers(query, sequences, examples, n, rng)


def _is_within_limits(backend: Any, sequences: Sequences) -> bool:
    """Whether the longest sequence is within the backend's `max_work` and `max_memory`."""
    steps = int(sequences.lengths.max(initial=0))
    states = sequences.chain.node.states
    most_work = getattr(backend, "max_work", None)
    if most_work is not None and steps * states**2 > most_work:
        return False
    return _BYTES_A_COST * steps * states <= backend.max_memory


def _least(own: Chains, *_: Any) -> tuple[np.ndarray, np.ndarray]:
    energies, states = chains.most_probable(own)
    return -energies, states


def _smoothed(own: Chains, *_: Any) -> tuple[np.ndarray, np.ndarray]:
    return chains.smoothed(own)[:2]


def _drawn(own: Chains, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    log_z, draws = chains.draws(own, count, rng)
    return log_z, draws.T


# Each gives ln Z or minus the least energy for each chain, and an array with a row a step.
_SOLVERS: dict[str, Callable[..., tuple[np.ndarray, np.ndarray]]] = {
    "marginals": _smoothed,
    "filtered": lambda own, *_: chains.filtered(own),
    "most_probable": _least,
    "sample": _drawn,
    "log_partition": lambda own, *_: (chains.log_partitions(own), np.empty((len(own.unary), 0))),
}


def _answers(query: str, sequences: Sequences, examples: Examples, count: int, rng: Rng) -> list[Any]:
    """An answer for each sequence. `count` is the number of draws, if the query is "sample"."""
    tables = sequences.chain.tables()
    parts = sequences.parts()
    streams: Any = np.random.default_rng(rng).spawn(len(parts)) if query == "sample" else [None] * len(parts)
    maker = _AnswerMaker(query, sequences.chain, count)

    def solve(number: int) -> tuple[np.ndarray, np.ndarray]:
        part = parts[number]
        log_z = np.zeros(len(part.lengths))  # which stays 0 for an empty sequence
        own = part.with_evidence(part.chains(tables))
        log_z[part.lengths > 0], values = _SOLVERS[query](own, count, streams[number])
        return log_z, values

    with one_blas_thread() if len(parts) > 1 else nullcontext():
        solved = in_parallel(solve, range(len(parts)))
    found = []
    for part, (log_z, values) in zip(parts, solved):
        for own_log_z, (first, end) in zip(log_z.tolist(), pairwise(part.starts.tolist())):
            found.append(maker.answer(own_log_z, values[first:end]))
    if maker.any_impossible:
        if not examples.is_list:
            raise ImpossibleEvidence
        marked = [number for number, answer in enumerate(found) if answer.impossible]
        warn_of_impossible(len(marked), len(found), f"example {marked[0]}", proved=True)
    return found


class _AnswerMaker:
    """Makes each sequence's answer as a copy of a prototype, with that sequence's values.

    An answer is otherwise made from a field, and compiling one takes longer than solving a short chain.
    """

    def __init__(self, query: str, chain: Chain, count: int) -> None:
        self.any_impossible = False
        self._query = query
        self._node = chain.node
        self._count = count
        self._nodes: dict[int, dict[Any, Node]] = {}  # an answer's, by the length of its sequence
        key = "answer", query
        if key not in chain.template.memory:
            chain.template.memory[key] = self._built(1, impossible=False)
        self._prototype = chain.template.memory[key]

    def answer(self, log_z: float, values: np.ndarray) -> Any:
        steps = len(values)
        if log_z == -math.inf:
            self.any_impossible = True
            return self._built(steps, impossible=True)
        if self._query == "log_partition":
            return self._prototype.with_value(log_z)
        nodes = self._nodes.get(steps)
        if nodes is None:
            name = self._node.name
            nodes = self._nodes[steps] = {name: Node(name, 0, 0, self._node.states, (steps,), None)}
        if self._query == "most_probable":
            return self._prototype.with_values(nodes, values, energy=-log_z, lower_bound=-log_z)
        if self._query == "sample":
            return self._prototype.with_values(nodes, values.T)
        return self._prototype.with_values(nodes, values.ravel(), log_z=log_z)

    def _built(self, steps: int, impossible: bool) -> Any:
        graph = nx.Graph()
        graph.add_node(self._node.name, states=self._node.states, shape=[steps])
        field: Field = compile(graph)
        log_z = -math.inf if impossible else 0.0
        values = np.zeros((self._count, steps) if self._query == "sample" else steps, np.int32)
        solution = Solution(values, exact=True, log_z=log_z, backend=JunctionTree.name, impossible=impossible)
        if self._query == "log_partition":
            return LogPartition(log_z)._record(field, solution, self._query)
        if self._query == "most_probable":
            return Assignment(field, solution)
        if self._query == "sample":
            return Samples(field, solution)
        return Marginals(field, solution)
