"""The models and the examples of `mg.fit`, checked, and grouped by model."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike

from msrf_graph.errors import ModelError
from msrf_graph.model.compiler import compile
from msrf_graph.model.evidence import ByNode, Likelihood, observe
from msrf_graph.model.field import Field
from msrf_graph.model.frames import Frame, is_frame, row_name
from msrf_graph.model.grouping import grouped
from msrf_graph.model.nodes import UNOBSERVED
from msrf_graph.model.observations import Draws, Observations, SoftEvidence, mappings, observations

Examples: TypeAlias = Iterable[ByNode] | Frame | Draws
Weights: TypeAlias = ArrayLike | Hashable | None

_WHAT_EXAMPLES_ARE = "the examples are a data frame, or a list of one or more mappings from node to state"


class Group(NamedTuple):
    """One model, and the R examples that are its own."""

    graph: nx.Graph
    field: Field
    numbers: np.ndarray  # (R,) their places among all examples
    observed: Observations
    soft: dict[int, ByNode]  # by row: its `Likelihood`s, if it has any

    def states(self, rows: slice | np.ndarray) -> np.ndarray:
        """Those of the nodes' variables (rows, variables), with UNOBSERVED where an example does not say."""
        given = self.observed.states[rows]
        if given.shape[1] == self.field.shown:
            return given
        states = np.full((len(given), self.field.shown), UNOBSERVED, np.int32)
        states[:, self.observed.variables] = given
        return states


class Data:
    """All the examples, as a `Group` for each distinct model."""

    groups: list[Group]
    weights: np.ndarray  # one for each example
    name: Callable[[int], str]  # of the example with this number, for messages

    def __init__(self, model: nx.Graph | Sequence[nx.Graph], examples: Examples, weights: Weights) -> None:
        graphs = list(model) if isinstance(model, list | tuple) else [model]
        if not graphs or not all(isinstance(graph, nx.Graph) for graph in graphs):
            raise ModelError("fit needs the networkx graph, which it copies, and not a compiled model")
        rows: Any = examples
        if is_frame(rows) and isinstance(weights, Hashable) and weights in rows.columns:
            column = weights
            weights = rows[column]
            rows = rows.drop(columns=[column])
        elif isinstance(rows, Draws) and not isinstance(model, nx.Graph):
            rows = mappings(compile(graphs[0]), rows)
        elif not is_frame(rows) and not isinstance(rows, Draws):
            rows = _listed(rows)
        self.is_frame = is_frame(rows)
        self.name = partial(row_name, rows) if self.is_frame else "example {}".format
        if isinstance(model, nx.Graph):
            self.groups = [self._group(model, rows, None)]
        else:
            self.groups = self._groups(graphs, rows)
        count = sum(len(group.numbers) for group in self.groups)
        if not count:
            raise ModelError(_WHAT_EXAMPLES_ARE)
        self.weights = checked_weights(weights, count, self.name)

    def one_for_each(self, graphs: Sequence[nx.Graph]) -> list[nx.Graph]:
        """From a graph for each group, one for each example."""
        by_number = {number: graph for group, graph in zip(self.groups, graphs) for number in group.numbers}
        return [by_number[number] for number in range(len(by_number))]

    def _groups(self, graphs: list[nx.Graph], rows: Any) -> list[Group]:
        if len(graphs) != len(rows):
            raise ModelError(f"there are {len(rows)} examples, and a list of models needs one for each")
        places: dict[int, int] = {}
        place_of = np.array([places.setdefault(id(graph), len(places)) for graph in graphs])
        groups = []
        for numbers in grouped(place_of, len(places)):
            own = rows.iloc[numbers] if is_frame(rows) else [rows[number] for number in numbers]
            groups.append(self._group(graphs[numbers[0]], own, numbers))
        return groups

    def _group(self, graph: nx.Graph, rows: Any, numbers: np.ndarray | None) -> Group:
        field = compile(graph)
        soft: dict[int, ByNode] = {}
        try:
            observed = observations(field, rows)
        except ModelError as error:
            if not isinstance(rows, list) and not isinstance(error, SoftEvidence):
                raise
            # The slow way, which takes soft evidence, and knows the number of an example that is at fault.
            hard = []
            for at, row in enumerate(mappings(field, rows)):
                self._check(field, row, at if numbers is None else numbers[at])
                hard.append({name: value for name, value in row.items() if not isinstance(value, Likelihood)})
                if len(hard[-1]) < len(row):
                    soft[at] = {name: value for name, value in row.items() if name not in hard[-1]}
            observed = observations(field, hard)
        return Group(graph, field, np.arange(len(observed)) if numbers is None else numbers, observed, soft)

    def _check(self, field: Field, row: ByNode, number: int) -> None:
        try:
            observe(field, np.zeros(len(field.unary)), row, None)
        except ModelError as error:
            raise ModelError(f"{self.name(number)}: {error}") from None


def checked_weights(weights: Any, count: int, name: Callable[[int], str]) -> np.ndarray:
    if weights is None:
        return np.ones(count)
    if isinstance(weights, str):
        raise ModelError(f"the weights are to be in a frame's column {weights!r}, and there is none")
    try:
        array = np.array(weights, float)
    except (TypeError, ValueError) as error:
        raise ModelError(f"the weights must be numbers: {error}") from None
    if array.shape != (count,):
        raise ModelError(f"there are {count:,} examples, and weights of shape {array.shape}")
    if len(wrong := np.flatnonzero(~np.isfinite(array) | (array < 0))):
        raise ModelError(f"{name(wrong[0])}: a weight is 0 or more and finite, not {array[wrong[0]]}")
    if not array.any():
        raise ModelError("every weight is 0, which leaves no example")
    return array


def _listed(examples: Any) -> list[ByNode]:
    rows = list(examples) if isinstance(examples, Iterable) and not isinstance(examples, Mapping) else []
    if not rows or not all(isinstance(row, Mapping) for row in rows):
        raise ModelError(_WHAT_EXAMPLES_ARE)
    return rows
