"""Stochastic gradients from persistent chains, which run on as the parameters change (Tieleman, 2008).

Each example has a *free* chain, whose counts estimate the model's. If it hides nodes, it also has a chain
that is *held* to what it shows, whose counts stand for the data's.
"""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple, Self

import attrs
import networkx as nx
import numpy as np

from msrf_graph import batches
from msrf_graph.backends import gibbs
from msrf_graph.backends.shared.arrays import stream
from msrf_graph.backends.shared.feasibility import allowed_states
from msrf_graph.errors import ImpossibleEvidence
from msrf_graph.factors import Linear
from msrf_graph.learning.choices import PRIOR, Choices, Prior
from msrf_graph.learning.examples import Data, Examples, Weights
from msrf_graph.learning.newton import Newton
from msrf_graph.learning.parametric import Use, counts_of
from msrf_graph.learning.problem import Example, Problem, compact, naming_if_forbidden
from msrf_graph.learning.settings import L2, Settings
from msrf_graph.model.compiler import extended
from msrf_graph.model.evidence import ByNode, condition
from msrf_graph.model.factor import Factor
from msrf_graph.model.field import Field
from msrf_graph.model.graph import Scope
from msrf_graph.queries.signatures import Rng
from msrf_graph.templates.features import Rows, times, transposed_times

_BATCH = 16  # examples in a step
_SWEEPS = 5  # of a chain in each step. Few are needed, since a step moves the parameters little
_SAVED = "current", "total", "drift", "curvature", "size"  # of `Newton`

# They keep apart the random streams that one seed gives.
_FOR_ORDER = 0
_FOR_CHAINS = 1


class _Ends(NamedTuple):
    """Where an example's chains are."""

    free: np.ndarray
    held: np.ndarray


@attrs.frozen(eq=False)
class _OnRows(Factor):
    """A `Linear` with one example's features, as far as counting goes."""

    linear: Linear
    rows: Rows

    def counts(self, states: np.ndarray, weights: np.ndarray) -> np.ndarray:
        width, count = self.linear.weights.shape
        uses = np.tensordot(weights, states[..., None] == np.arange(count), 1)
        return self.linear.among_parameters(transposed_times(self.rows, uses, width))


class _Task(NamedTuple):
    """All that a worker needs to run one example's chains."""

    field: Field
    opaque: list[tuple[Factor, Scope]]  # still to be added to the field
    uses: Sequence[Use]
    example: Example
    ends: _Ends | None
    parameters: int  # their number
    sweeps: int
    seed: int
    name: str  # of the example


def _run(task: _Task) -> tuple[_Ends, np.ndarray]:
    """The chains' new states, and the counts (2, parameters) of the model and of the data."""
    rng = np.random.default_rng(task.seed)
    example = task.example
    field = condition(extended(task.field, task.opaque), None, example.costs)

    def carried_on(given: Field, states: np.ndarray) -> np.ndarray:
        states = gibbs.advance(given, given.completed(states), task.sweeps, rng)
        return compact(states[: field.shown], field.cardinalities[: field.shown])

    with naming_if_forbidden(task.name):
        if example.states is None:
            given = condition(field, example.evidence)
            start = task.ends.held if task.ends else allowed_states(given, rng.random(len(given.unary)))
            held = carried_on(given, start)
        else:
            held = example.states
        if not task.ends and field.energy(field.completed(held)) == np.inf:
            raise ImpossibleEvidence
    ends = _Ends(carried_on(field, task.ends.free if task.ends else held), held)
    counts = [counts_of(task.uses, states[None], np.ones(1), task.parameters) for states in ends]
    return ends, np.array(counts)


class Learner:
    """`mg.fit` on chains, one step at a time, so that it can be watched, saved and resumed.

    Its arguments are those of `mg.fit`, and `sweeps`: how far a chain runs each time that it is used.
    """

    def __init__(
        self,
        model: nx.Graph | Sequence[nx.Graph],
        examples: Examples,
        *,
        costs: Sequence[ByNode] | None = None,
        weights: Weights = None,
        fixed: Iterable[Factor | Hashable] = (),
        prior: Prior = PRIOR,
        l2: float = L2,
        steps: int = 1000,
        sweeps: int = _SWEEPS,
        rng: Rng = None,
    ) -> None:
        data = Data(model, examples, weights)
        choices = Choices([group.graph for group in data.groups], fixed, prior)
        self._begin(Problem(data, costs, choices, Settings(l2=l2, steps=steps)), sweeps, rng)

    @classmethod
    def on(cls, problem: Problem, rng: Rng) -> Self:
        """For `fit`, which has already checked its arguments and made the problem."""
        learner = cls.__new__(cls)
        learner._begin(problem, _SWEEPS, rng)
        return learner

    def _begin(self, problem: Problem, sweeps: int, rng: Rng) -> None:
        self._problem = problem
        self._sweeps = sweeps
        self._seed = stream(np.random.default_rng(rng))
        self._newton = Newton(problem.tying.start, problem.l2 / problem.weight, problem.steps)
        self._examples = problem.examples * math.ceil(_BATCH / len(problem.examples))  # a batch at least
        if len(problem.models) == 1 and all(map(_is_plain, problem.examples)):
            # Their free chains all sample one distribution, so a few that run long do better than many.
            chosen = self._examples[:: len(self._examples) // _BATCH][:_BATCH]
            self._examples = [example._replace(weight=1.0) for example in chosen]
        weights = np.array([example.weight for example in self._examples])
        self._weights = weights / weights.mean()
        self._ends: list[_Ends | None] = [None] * len(self._examples)
        self._pooled = _pooled_counts(problem)

    @property
    def taken(self) -> int:
        """The steps so far."""
        return self._newton.taken

    @property
    def done(self) -> bool:
        return self.taken >= self._problem.steps

    @property
    def converged(self) -> bool:
        """Whether, over the averaged steps, each count's mean mismatch is under half its deviation."""
        return self.done and self._newton.agrees

    @property
    def parameters(self) -> np.ndarray:
        return self._problem.tying.normalised(self._newton.parameters)

    @property
    def models(self) -> list[nx.Graph]:
        """A copy of each distinct model, with the parameters so far."""
        return self._problem.graphs_at(self.parameters)

    @property
    def factors(self) -> list[Factor]:
        """The first model's factors, with the parameters so far."""
        made: dict[int, Factor] = {}
        declared = self._problem.models[0].declared
        return [self._problem.tying.rebuilt(factor, self.parameters, made) for factor, _ in declared]

    @property
    def draws(self) -> list[dict[Any, np.ndarray]]:
        """Where each free chain that has run is now: node -> state indices."""
        return [
            {
                name: node.per_variable(ends.free)
                for name, node in self._problem.models[example.model].bare.nodes.items()
            }
            for example, ends in zip(self._examples, self._ends)
            if ends
        ]

    def step(self) -> None:
        """Run the chains of a batch of examples a little further, and move the parameters by their counts."""
        chosen = self._batch()
        results = batches.together(_run, self._tasks(chosen))
        mismatches = []
        for index, (ends, (of_model, of_data)) in zip(chosen, results):
            example = self._examples[index]
            self._ends[index] = ends
            if _is_plain(example):
                of_data = self._pooled[example.model]
            mismatches.append(of_model - of_data)
        tying = self._problem.tying
        gradients = self._weights[chosen, None] * mismatches - tying.prior / self._problem.weight
        self._newton.step(tying.in_free_numbers(gradients, tying.normalised(self._newton.current)))

    def state(self) -> dict[str, np.ndarray]:
        """Arrays from which `restore` continues exactly, given the same model, examples and settings."""
        arrays = {f"_{name}": getattr(self._newton, name) for name in _SAVED}
        arrays |= {f"chains{index}": np.array(ends) for index, ends in enumerate(self._ends) if ends}
        return {"taken": np.array(self.taken), "_seed": np.array(self._seed), **arrays}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        self._seed = int(arrays["_seed"])
        self._newton.taken = int(arrays["taken"])
        for name in _SAVED:
            shape = getattr(self._newton, name).shape
            setattr(self._newton, name, arrays[f"_{name}"].reshape(shape).copy())
        saved = [arrays.get(f"chains{index}") for index in range(len(self._examples))]
        self._ends = [None if ends is None else _Ends(*ends) for ends in saved]

    def _batch(self) -> np.ndarray:
        """The examples of this step. Each epoch goes through them all, in an order of its own."""
        count = len(self._examples)
        epoch, batch = divmod(self.taken, math.ceil(count / _BATCH))
        order = np.random.default_rng([self._seed, _FOR_ORDER, epoch]).permutation(count)
        return order.take(range(batch * _BATCH, (batch + 1) * _BATCH), mode="wrap")

    def _tasks(self, chosen: np.ndarray) -> list[_Task]:
        rng = np.random.default_rng([self._seed, _FOR_CHAINS, self.taken])
        parameters = self._problem.tying.normalised(self._newton.current)
        made: dict[int, Factor] = {}
        fields = {}
        tasks = []
        for index in chosen:
            example = self._examples[index]
            model = self._problem.models[example.model]
            if example.model not in fields:
                fields[example.model] = (
                    model.filled(model.base, parameters),
                    model.opaque_at(parameters, made),
                )
            field, opaque = fields[example.model]
            example, uses = self._with_features(example, parameters, made)
            task = _Task(
                field=field,
                opaque=opaque,
                uses=uses,
                example=example,
                ends=self._ends[index],
                parameters=len(parameters),
                sweeps=self._sweeps,
                seed=stream(rng),
                name=self._problem.name(example.number),
            )
            tasks.append(task)
        return tasks

    def _with_features(
        self, example: Example, parameters: np.ndarray, made: dict[int, Factor]
    ) -> tuple[Example, list[Use]]:
        """The example with its features turned into costs, and the uses of factors that are to be counted."""
        model = self._problem.models[example.model]
        costs = dict(example.costs or {})
        uses = list(model.uses)
        for linear, name, rows in example.features:
            node = model.bare.nodes[name]
            now: Any = model.tying.rebuilt(linear, parameters, made)
            costs[name] = times(rows, now.weights).reshape(*node.shape, -1) + costs.get(name, 0)
            variables = node.variables.reshape(1, -1)
            uses.append(Use(_OnRows(linear, rows), variables, model.tying.indices(linear), either_way=False))
        return example._replace(costs=costs, features=()), uses


def _is_plain(example: Example) -> bool:
    """Whether it hides nothing, and brings no costs or features."""
    return example.states is not None and not example.costs and not example.features


def _pooled_counts(problem: Problem) -> dict[int, np.ndarray]:
    """The mean counts of each model's plain examples, which are less noisy than those of a batch."""
    totals: dict[int, np.ndarray] = {}
    weights: dict[int, float] = {}
    for example in filter(_is_plain, problem.examples):
        uses = problem.models[example.model].uses
        counts = counts_of(uses, np.array([example.states]), np.array([example.weight]), problem.tying.size)
        totals[example.model] = totals.get(example.model, 0) + counts
        weights[example.model] = weights.get(example.model, 0) + example.weight
    return {model: total / weights[model] for model, total in totals.items()}
