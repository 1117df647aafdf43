"""A template that is one chain, and its examples end to end, as the junction tree of chains takes them."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.junction_tree.chains import Chains
from msrf_graph.errors import ModelError
from msrf_graph.factors import Each, Grid, Linear
from msrf_graph.model.assembly import starts_of
from msrf_graph.model.cliques import Kind
from msrf_graph.model.compiler import add_costs, is_one_clique
from msrf_graph.model.evidence import Likelihood, observe_node
from msrf_graph.model.factor import Factor, describe
from msrf_graph.model.nodes import UNOBSERVED, Node
from msrf_graph.templates.binding import rows_for, shape_shown
from msrf_graph.templates.examples import Example, Examples, check_keys
from msrf_graph.templates.features import Rows, stacked, times, times_in_parts
from msrf_graph.templates.template import Slot, Template

_COSTS_A_PART = 1 << 17  # a megabyte: a part's few arrays stay in the cache, and outweigh its Python


class ChainCosts(NamedTuple):
    """The numbers in a chain's factors, which learning changes while the rest stays."""

    first: np.ndarray  # (K,) the costs of the first step
    pair: np.ndarray  # (K, K)
    weights: Sequence[np.ndarray]  # of each `Linear`


class Chain(NamedTuple):
    """One array node of one dimension, with a `Grid` on it and perhaps a factor on its first step."""

    template: Template
    node: Node
    cost: np.ndarray | None  # (K,) the node's own
    firsts: list[Factor]  # on the first step
    pairs: list[Factor]  # on each two neighbours

    @property
    def linears(self) -> list[Linear]:
        """That of each of the template's slots, in their order."""
        return [slot.linear for slot in self.template.slots if slot.linear is not None]

    @property
    def has_pair_features(self) -> bool:
        return not all(slot.is_unary for slot in self.template.slots)

    def tables(self) -> ChainCosts:
        """The costs as the model declares them."""
        weights = [linear.weights for linear in self.linears]
        return ChainCosts(self.summed(self.firsts, 1), self.summed(self.pairs, 2), weights)

    def summed(self, factors: Sequence[Factor], arity: int) -> np.ndarray:
        """The sum of the tables of factors on one step, (K,), or on two, (K, K)."""
        shape = (self.node.states,) * arity
        total = np.zeros(shape)
        for factor in factors:
            try:
                factor.check(shape)
            except ModelError as error:
                raise ModelError(f"{describe(factor, (self.node.name,))}: {error}") from error
            total += Kind(factor, shape, (self.node.name,)).tabulate().reshape(shape)
        return total


def chain_of(template: Template) -> Chain | None:
    """None unless the template is a chain and nothing more."""
    if [len(shape) for shape in template.shapes.values()] != [1]:
        return None
    (node,) = template.nodes.values()
    cost = template.graph.nodes[node.name].get("cost")
    if np.ndim(cost) > 1 or not all(slot.is_unary or _is_plain_grid(slot.factor) for slot in template.slots):
        return None
    firsts = []
    pairs = []
    for factor, _ in template.factors:
        if isinstance(factor, Grid) and _is_plain_grid(factor):
            pairs.append(factor.pair_factor)
        elif type(factor) is Each and factor.weights is None and np.array_equal(factor.indices, [[0]]):
            firsts.append(factor.factor)
        else:
            return None
    if not all(map(is_one_clique, firsts + pairs)):
        return None
    return Chain(template, node, None if cost is None else _costs(node, cost)[0], firsts, pairs)


def _is_plain_grid(factor: Factor) -> bool:
    return type(factor) is Grid and factor.weights is None


class Sequences(NamedTuple):
    """Examples of a chain, end to end: N steps in all."""

    chain: Chain
    lengths: np.ndarray
    rows: list[Rows]  # for each slot: a row a step, or a row for each two neighbours
    observed: np.ndarray | None  # (N,) states, or UNOBSERVED
    likelihoods: np.ndarray | None  # (N, K): soft evidence, as costs
    costs: np.ndarray | None  # (N, K)

    @property
    def starts(self) -> np.ndarray:
        return starts_of(self.lengths)

    def parts(self) -> list["Sequences"]:
        """Runs of whole sequences, each for one thread."""
        per_step = self.chain.node.states
        if self.chain.has_pair_features:
            per_step *= per_step
        steps = self.starts
        pairs = starts_of(np.maximum(self.lengths - 1, 0))
        count = round(steps[-1] * per_step / _COSTS_A_PART / 2) * 2  # even, so that two cores end together
        cuts = np.flatnonzero(np.diff(steps[:-1] * count // max(steps[-1], 1))) + 1
        if not len(cuts):
            return [self]

        def part(first: int, last: int) -> Sequences:
            own = slice(steps[first], steps[last])
            between = slice(pairs[first], pairs[last])
            rows = [rows[own if slot.is_unary else between] for slot, rows in self._slots()]
            by_step = self.observed, self.likelihoods, self.costs
            arrays = [None if array is None else array[own] for array in by_step]
            return Sequences(self.chain, self.lengths[first:last], rows, *arrays)

        return list(map(part, [0, *cuts], [*cuts, len(self.lengths)]))

    def chains(self, tables: ChainCosts) -> Chains:
        """The costs of all steps and pairs, without the evidence. Empty sequences are left out."""
        starts = starts_of(self.lengths[self.lengths > 0])
        pair = tables.pair[None]
        terms = []
        for (slot, rows), weights in zip(self._slots(), tables.weights):
            if slot.is_unary:
                terms.append(times_in_parts(rows, weights))
            elif rows.shape[0]:
                pair = np.broadcast_to(pair, (starts[-1], *pair.shape[1:])).copy()
                pair[later_steps(starts)] += times(rows, weights)
        unary = terms.pop() if terms else np.zeros((starts[-1], len(tables.first)))
        for term in (*terms, self.costs, self.chain.cost):
            if term is not None:
                unary += term
        unary[starts[:-1]] += tables.first
        return Chains(unary, pair, starts)

    def with_evidence(self, chains: Chains) -> Chains:
        unary = chains.unary
        if self.likelihoods is not None:
            unary = unary + self.likelihoods
        if self.observed is not None:
            states = self.observed[:, None]
            unary = np.where((states == np.arange(unary.shape[1])) | (states == UNOBSERVED), unary, np.inf)
        return chains if unary is chains.unary else Chains(unary, chains.pair, chains.starts)

    def _slots(self) -> zip:
        return zip(self.chain.template.slots, self.rows)


def later_steps(starts: np.ndarray) -> np.ndarray:
    """The steps that are not the first of their chain."""
    return np.delete(np.arange(starts[-1]), starts[:-1])


def sequences_of(chain: Chain, examples: Examples) -> Sequences:
    if examples.lengths is not None:
        return _read(chain, examples.whole, examples.lengths)
    each = []
    for number, example in enumerate(examples):
        with examples.naming(number):
            each.append(_read(chain, example, None))
    if len(each) == 1:
        return each[0]
    lengths = np.array([own.lengths[0] for own in each], np.int64)
    widths = [len(linear.weights) for linear in chain.linears]
    rows = [stacked([own.rows[slot] for own in each], width) for slot, width in enumerate(widths)]
    states = chain.node.states
    return Sequences(
        chain,
        lengths,
        rows,
        _joined([own.observed for own in each], lengths, np.int32(UNOBSERVED)),
        _joined([own.likelihoods for own in each], lengths, np.zeros(states)),
        _joined([own.costs for own in each], lengths, np.zeros(states)),
    )


def _joined(
    pieces: list[np.ndarray | None], lengths: np.ndarray, default: np.ndarray | np.int32
) -> np.ndarray | None:
    """The examples' arrays end to end, with the `default` at each step of an example that has none."""
    if all(piece is None for piece in pieces):
        return None
    return np.concatenate(
        [
            np.broadcast_to(default, (length, *default.shape)) if piece is None else piece
            for piece, length in zip(pieces, lengths)
        ]
    )


def _read(chain: Chain, example: Example, lengths: np.ndarray | None) -> Sequences:
    """One sequence or, with `lengths`, several whose arrays already lie end to end."""
    template = chain.template
    name = chain.node.name
    check_keys(template, example.features)
    for other in (*example.evidence, *example.costs):
        if other != name:
            raise ModelError(f"the model has no node {other!r}")
    rows = [rows_for(slot, example.features[slot.key], 1)[0] for slot in template.slots]
    if lengths is None:
        lengths = np.array([_length(template, name, example, rows)])
    if template.shapes[name] != (None,) and (lengths != chain.node.size).any():
        raise ModelError(f"node {name!r} has shape {chain.node.shape}; for any length, declare shape=[None]")
    steps = int(lengths[0] if len(lengths) == 1 else lengths.sum())  # the first is only quicker
    for slot, own in zip(template.slots, rows):
        _check_rows(slot, own, steps if slot.is_unary else steps - int(np.count_nonzero(lengths)))
    observed = None
    likelihoods = None
    costs = None
    if steps and (example.evidence or example.costs):
        node = chain.node._replace(shape=(steps,))
        evidence = example.evidence.get(name)
        if isinstance(evidence, Likelihood):
            likelihoods = np.zeros((steps, node.states))
            observe_node(node, likelihoods, evidence)
        elif evidence is not None:
            observed = node.observed_array(evidence)
        if name in example.costs:
            costs = _costs(node, example.costs[name])
    return Sequences(chain, lengths, rows, observed, likelihoods, costs)


def _length(template: Template, name: Hashable, example: Example, rows: list[Rows]) -> int:
    """The number of steps in one example, from whatever it gives."""
    for slot, own in zip(template.slots, rows):
        if slot.is_unary:
            return own.shape[0]
    shape = shape_shown(example, name, 1) or template.shapes[name]
    if shape[0] is not None:
        return shape[0]
    if rows:
        return rows[0].shape[0] + 1
    raise ModelError(f"nothing gives node {name!r} its size: give it evidence or costs, or pass lengths=")


def _check_rows(slot: Slot, rows: Rows, needed: int) -> None:
    if rows.shape[0] != needed:
        each = "a step" if slot.is_unary else "for each two neighbours"
        raise ModelError(
            f"the features {slot.key!r} have {rows.shape[0]:,} rows, and need {needed:,}: one {each}"
        )


def _costs(node: Node, given: object) -> np.ndarray:
    """(steps, K), checked."""
    costs = np.zeros(node.size * node.states)
    add_costs({node.name: node}, costs, [node], [given])
    return node.per_state(costs)
