"""What every gradient method starts from: the models with their parameters, and the examples."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import networkx as nx
import numpy as np

from msrf_graph.errors import ImpossibleEvidence, ModelError, warn
from msrf_graph.factors.cpt import CPT
from msrf_graph.factors.noisy_or import NoisyOr
from msrf_graph.factors.table import Table
from msrf_graph.learning.choices import Choices, graph_with
from msrf_graph.learning.examples import Data, Group
from msrf_graph.learning.parametric import Parametric, Use
from msrf_graph.learning.settings import Settings
from msrf_graph.learning.tables import has_own_step
from msrf_graph.learning.tying import Tying
from msrf_graph.model.evidence import ByNode
from msrf_graph.model.graph import declared_factors
from msrf_graph.model.network import is_network, sums_to_one
from msrf_graph.templates.binding import NodeFeatures

_SCOPES_CHECKED = 64  # of each factor, for linearity
_ROUNDING = 1e-6  # by which a linear factor's change of cost may differ from what its counts predict


class Example(NamedTuple):
    model: int  # its place in `Problem.models`
    evidence: ByNode  # empty if it has `states`
    costs: ByNode | None
    states: np.ndarray | None  # of the nodes' variables; None if it hides some
    weight: float
    number: int  # its place among those that were given
    values_seen: int  # the number of variables of which it says something
    features: Sequence[NodeFeatures]


class Problem:
    tying: Tying
    models: list[Parametric]  # the distinct ones
    examples: list[Example]  # those that have weight
    weight: float  # of them all
    l2: np.ndarray  # for each parameter
    steps: int
    name: Callable[[int], str]  # of the example with this number

    def __init__(
        self,
        data: Data,
        costs: Sequence[ByNode] | None,
        choices: Choices,
        settings: Settings,
        features: Sequence[Sequence[NodeFeatures]] | None = None,
    ) -> None:
        count = len(data.weights)
        if costs is not None and len(costs) != count:
            raise ModelError(f"there are {count} examples, and a list of costs needs one for each")
        undirected = {
            id(factor)
            for group in data.groups
            for factor, _, on_edge in declared_factors(group.graph)
            if on_edge and not group.graph.is_directed() and not factor.symmetric
        }
        self.tying = Tying(choices, _conditional_tables(data, choices, undirected))
        self.l2 = settings.l2 * self.tying.penalised
        self.name = data.name
        self.steps = int(settings.steps)
        self.weight = float(data.weights.sum())
        self.models = [Parametric(group.graph, self.tying, undirected) for group in data.groups]
        self.examples = [
            own for index in range(len(self.models)) for own in _examples(data, index, costs, features)
        ]
        self.examples.sort(key=lambda example: example.number)
        whole = {example.model: example.states for example in self.examples if example.states is not None}
        for index, own in enumerate(self.models):
            _check_linear(own.uses, whole.get(index, np.zeros(len(own.bare.cardinalities), int)))
        _warn_of_unlearned(choices)

    def examples_by_model(self) -> list[list[Example]]:
        examples: list[list[Example]] = [[] for _ in self.models]
        for example in self.examples:
            examples[example.model].append(example)
        return examples

    def graphs_at(self, parameters: np.ndarray) -> list[nx.Graph]:
        """Copies of the models, with these parameters."""
        made = self.tying.all_rebuilt(parameters)
        return [graph_with(model.graph, made) for model in self.models]


def forbidden(example: str) -> ImpossibleEvidence:
    """The error for the example with this name."""
    return ImpossibleEvidence(f"{example} is one that the model forbids")


@contextmanager
def naming_if_forbidden(example: str) -> Iterator[None]:
    try:
        yield
    except ImpossibleEvidence:
        raise forbidden(example) from None


def _warn_of_unlearned(choices: Choices) -> None:
    """Some factors are learned only by EM, and gradients leave them as they are."""
    for factor in choices.factors.values():
        needs_em = isinstance(factor, NoisyOr) or (has_own_step(factor) and not factor.learned)
        if needs_em and not choices.is_fixed(factor):
            warn(
                f"a {type(factor).__name__} is learned only in a Bayesian network, with no `costs`, and "
                "stays as it is here; list it in `fixed` to say so",
                UserWarning,
            )
            return


def _conditional_tables(data: Data, choices: Choices, undirected: set[int]) -> list[Table]:
    """Every CPT, and in Bayesian networks every table that could be one."""
    tables = [own for own in choices.factors.values() if isinstance(own, Table) and not choices.is_fixed(own)]
    if any(isinstance(table, CPT) and id(table) in undirected for table in tables):
        raise ModelError("a CPT on an undirected edge has no child; use a DiGraph, or mg.add_factor")
    if all(is_network(group.field) for group in data.groups):
        tables = [table for table in tables if table.costs.ndim and id(table) not in undirected]
        return [table for table in tables if sums_to_one(np.exp(-table.costs)).all()]
    return [table for table in tables if isinstance(table, CPT)]


def _examples(
    data: Data, index: int, costs: Sequence[ByNode] | None, features: Sequence[Sequence[NodeFeatures]] | None
) -> Iterator[Example]:
    """Those of one group. The equal rows of a frame become one."""
    group = data.groups[index]
    weights = data.weights[group.numbers]
    rows = np.flatnonzero(weights)
    if data.is_frame and costs is None and not group.soft:
        _, _, places = group.observed[rows].distinct()
        totals = np.bincount(places, weights[rows])
        rows = rows[np.unique(places, return_index=True)[1]]
        weights[rows] = totals
    for row, states in zip(rows.tolist(), group.states(rows)):
        number = int(group.numbers[row])
        soft = group.soft.get(row, {})
        example = Example(
            model=index,
            evidence={},
            costs=None if costs is None else costs[number],
            states=None,
            weight=weights[row],
            number=number,
            values_seen=int(np.count_nonzero(states >= 0))
            + sum(group.field.nodes[name].size for name in soft),
            features=() if features is None else features[number],
        )
        if states.min(initial=0) >= 0:
            yield example._replace(states=compact(states, group.field.cardinalities))
        else:
            yield example._replace(evidence={**_evidence(group, states), **soft})


def _evidence(group: Group, states: np.ndarray) -> ByNode:
    evidence = {}
    for name, node in group.field.nodes.items():
        own = node.per_variable(states)
        if own.max() >= 0:
            evidence[name] = np.ma.masked_less(own, 0) if node.shape else node.label(int(own))
    return evidence


def compact(states: np.ndarray, cardinalities: np.ndarray) -> np.ndarray:
    """In the smallest type that holds them, since there may be hundreds of images."""
    return states.astype(np.min_scalar_type(cardinalities.max()))


def _check_linear(uses: Sequence[Use], states: np.ndarray) -> None:
    """Raise unless each factor's cost changes with its parameters as its counts say, at these states."""
    rng = np.random.default_rng(0)
    for factor, variables, indices, _ in uses:
        rows = states[variables[:_SCOPES_CHECKED]].astype(np.int64)
        step = np.where(indices >= 0, rng.uniform(0.2, 0.7, len(indices)), 0)  # any uneven one will do
        before = np.sum(factor.with_parameters(factor.parameters()).cost(rows))
        if before == np.inf:
            continue
        change = np.sum(factor.with_parameters(factor.parameters() + step).cost(rows)) - before
        predicted = factor.counts(rows, np.ones(len(rows))) @ step
        if not np.isclose(change, predicted, rtol=_ROUNDING, atol=_ROUNDING):
            raise ModelError(f"{type(factor).__name__}'s cost is not linear in its learned parameters")
