"""The costs that features give the nodes of many examples, and the way back to the gradient."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from msrf_graph.factors import Linear
from msrf_graph.learning.design import Design
from msrf_graph.learning.problem import Example, Problem
from msrf_graph.model.nodes import Node
from msrf_graph.templates.features import Rows, stacked


class _Block(NamedTuple):
    """One Linear on one node, in all the examples of one model."""

    model: int
    node: Node
    rows: slice  # of its design

    @property
    def columns(self) -> slice:
        return slice(self.node.offset, self.node.offset + self.node.size * self.node.states)


class Featured:
    """A `Design` for each `Linear`, and where its rows belong. `examples` has a list for each model.

    A model's costs are a matrix with a row for each of its examples, laid out like the model's `unary`.
    """

    def __init__(self, problem: Problem, examples: Sequence[Sequence[Example]]) -> None:
        self._shapes = [(len(own), len(model.bare.unary)) for model, own in zip(problem.models, examples)]
        linears: dict[int, Linear] = {}
        pieces: dict[int, list[Rows]] = defaultdict(list)
        blocks: dict[int, list[_Block]] = defaultdict(list)
        for model, own in enumerate(examples):
            for alike in zip(*(example.features for example in own)):
                linear, name, _ = alike[0]
                key = id(linear)
                node = problem.models[model].bare.nodes[name]
                first = blocks[key][-1].rows.stop if blocks[key] else 0
                linears[key] = linear
                pieces[key] += [features.rows for features in alike]
                blocks[key].append(_Block(model, node, slice(first, first + len(own) * node.size)))
        self.designs = [
            Design(linear, problem.tying.indices(linear), stacked(pieces[key], len(linear.weights)))
            for key, linear in linears.items()
        ]
        self._blocks = list(blocks.values())

    def costs(self, parameters: np.ndarray) -> list[np.ndarray | None]:
        """Each model's matrix of costs, or None for each if there are no features."""
        if not self.designs:
            return [None] * len(self._shapes)
        costs = [np.zeros(shape) for shape in self._shapes]
        for design, blocks in zip(self.designs, self._blocks):
            design.set(parameters)
            products = design.costs()
            for block in blocks:
                own = costs[block.model]
                own[:, block.columns] += products[block.rows].reshape(len(own), -1)
        return list(costs)

    def add_gradient(self, slopes: Sequence[np.ndarray], gradient: np.ndarray) -> None:
        """`slopes` are the gradients in the `costs`."""
        for design, blocks in zip(self.designs, self._blocks):
            own = [slopes[block.model][:, block.columns].reshape(-1, block.node.states) for block in blocks]
            design.add_gradient(np.concatenate(own), gradient)
