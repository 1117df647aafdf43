"""What the queries return: a backend's flat arrays, keyed by node, with how far to trust them."""

import itertools
import math
import numbers
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, Self

import attrs
import numpy as np

from msrf_graph.backends.shared.backend import Solution
from msrf_graph.backends.shared.scale import meets
from msrf_graph.display.text import Rows, Tabular, amount
from msrf_graph.errors import ModelError, TooLarge
from msrf_graph.model.field import Field
from msrf_graph.model.frames import Frame, labelled_column
from msrf_graph.model.nodes import UNOBSERVED, Node
from msrf_graph.queries.provenance import Provenance, Traced

MAX_DRAWN = 1 << 31
"""The most states, draws times variables, that `sample` returns."""
_STATE_BYTES = 4
_ROWS_SHOWN = 20
_STATES_SHOWN = 8


class Answer(Tabular, Traced, Mapping[Any, Any]):
    """A read-only mapping from node to its part of the answer."""

    def __init__(self, field: Field, solution: Solution, query: str) -> None:
        self._nodes = field.nodes
        self._values = solution.values
        if solution.impossible:
            self._values = self._blank_values(field, solution)
        self._record(field, solution, query)

    def with_values(self, nodes: Mapping[Hashable, Node], values: np.ndarray, **figures: float) -> Self:
        """An answer that was reached in the same way, for other nodes."""
        other = object.__new__(type(self))
        other.__dict__ = {**self.__dict__, "_nodes": nodes, "_values": values, **figures}
        return other

    def _blank_values(self, field: Field, solution: Solution) -> np.ndarray:
        """The values of an impossible row. They take no memory."""
        return np.broadcast_to(np.int32(UNOBSERVED), (*solution.values.shape[:-1], len(field.cardinalities)))

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._nodes)

    def __len__(self) -> int:
        return len(self._nodes)

    def __contains__(self, name: object) -> bool:
        return name in self._nodes

    def _with_provenance(self, frame: Frame) -> Frame:
        frame.attrs.update(backend=self.backend, exact=self.exact, converged=self.converged)
        return frame

    def _rows(self, heading: str) -> Rows:
        rows = [["node", heading]]
        for node in itertools.islice(self._nodes.values(), _ROWS_SHOWN):
            cell = f"array {self[node.name].shape}" if node.shape else self._cell(node)
            rows.append([str(node.name), cell])
        if len(self) > _ROWS_SHOWN:
            rows.append(["...", f"{len(self) - _ROWS_SHOWN:,} more nodes"])
        return rows

    def _cell(self, node: Node) -> str:
        return str(self[node.name])


def _in_a_line(cells: list[str], count: int) -> str:
    """The first `cells` of `count`, with an ellipsis if there are more."""
    return "  ".join(cells if len(cells) == count else [*cells, "..."])


def _state(node: Node, states: np.ndarray) -> Any:
    """A node's label, or an array node's state indices, out of `states` (V,). None in an impossible row."""
    if len(states) and states[node.first] == UNOBSERVED:
        return None
    return node.per_variable(states) if node.shape else node.label(states[node.first])


class Marginals(Answer):
    """Node -> probabilities, with the states on the last axis."""

    def __init__(self, field: Field, solution: Solution) -> None:
        super().__init__(field, solution, "marginals")
        self.log_z = solution.log_z
        """ln Z, or None if the backend does not know it."""
        self.r_hat = solution.r_hat
        """From Gibbs sampling: the largest split R-hat."""
        self._ends = solution.ends

    @property
    def ends(self) -> list[dict[Hashable, Any]]:
        """From Gibbs sampling: each chain's last state. As `init`, it carries the run on."""
        if self._ends is None:
            return []
        return [{name: _state(node, states) for name, node in self._nodes.items()} for states in self._ends]

    def __getitem__(self, name: Hashable) -> np.ndarray:
        return self._nodes[name].per_state(self._values)

    def to_frame(self) -> Frame:
        """A data frame with the columns node, state and probability.

        A variable of an array node is named (node, *index).

        Examples
        --------
        >>> import networkx as nx, msrf_graph as mg
        >>> g = nx.Graph()
        >>> g.add_node("coin", states=["heads", "tails"])
        >>> mg.marginals(g).to_frame()
           node  state  probability
        0  coin  heads          0.5
        1  coin  tails          0.5
        """
        import pandas as pd

        names: list[Hashable] = []
        labels: list[Hashable] = []
        for node in self._nodes.values():  # a row for each state of each of its variables
            names += [name for name in node.names() for _ in range(node.states)]
            labels += (node.labels or tuple(range(node.states))) * node.size
        probabilities = np.concatenate([np.empty(0), *(self[name].ravel() for name in self)])
        frame = pd.DataFrame({"node": names, "state": labels, "probability": probabilities})
        return self._with_provenance(frame)

    def _blank_values(self, field: Field, solution: Solution) -> np.ndarray:
        return np.broadcast_to(np.nan, len(field.unary))

    def _cell(self, node: Node) -> str:
        cells = [f"{node.label(state)}: {p:.4f}" for state, p in enumerate(self[node.name][:_STATES_SHOWN])]
        return _in_a_line(cells, node.states)

    def _table(self) -> tuple[str, Rows]:
        log_z = "" if self.log_z is None else f", ln Z = {self.log_z:.6g}"
        return f"Marginals ({self.verdict}){log_z}", self._rows("probabilities")


class Assignment(Answer):
    """Node -> state label, or an array of state indices for an array node."""

    def __init__(self, field: Field, solution: Solution) -> None:
        self.energy = math.inf
        """With the evidence: a likelihood adds -ln(weight)."""
        if not solution.impossible:
            states = field.completed(solution.values)
            self.energy = field.energy(states)
            if not solution.exact and meets(field, states, self.energy, solution.lower_bound):
                solution = attrs.evolve(solution, exact=True, converged=True)
            elif not solution.exact and solution.lower_bound is not None:
                solution = attrs.evolve(solution, error=abs(self.energy - solution.lower_bound))
        super().__init__(field, solution, "most_probable")
        self.lower_bound = self.energy if solution.exact else solution.lower_bound
        """No assignment has less energy. None if the backend knows no bound."""

    def __getitem__(self, name: Hashable) -> Any:
        return _state(self._nodes[name], self._values)

    def _table(self) -> tuple[str, Rows]:
        return f"Most probable ({self.verdict}), energy = {self.energy:.6g}", self._rows("state")


def check_draws(n: int, variables: int) -> None:
    """Raise unless `n` draws of so many variables can be returned."""
    if not isinstance(n, numbers.Integral) or n < 1:
        raise ModelError(f"n must be a whole number, at least 1, not {n!r}")
    if (drawn := int(n) * variables) > MAX_DRAWN:
        raise TooLarge(
            f"{n:,} draws would take {amount(_STATE_BYTES * drawn)}, "
            f"and the limit is {amount(_STATE_BYTES * MAX_DRAWN)}"
        )


class Samples(Answer):
    """Node -> array of state labels, with the draws on the first axis."""

    def __init__(self, field: Field, solution: Solution) -> None:
        super().__init__(field, solution, "sample")
        self.r_hat = solution.r_hat

    def indices(self) -> Iterator[tuple[Node, np.ndarray]]:
        """Each node with its draws (n, *shape), as state indices and not as labels."""
        return ((node, node.per_variable(self._values)) for node in self._nodes.values())

    def __getitem__(self, name: Hashable) -> np.ndarray:
        node = self._nodes[name]
        states = node.per_variable(self._values)
        if self.impossible:
            return np.full(states.shape, None)
        if node.labels is None:
            return states
        types = set(map(type, node.labels))
        if len(types) == 1 and types <= {str, int, float, bool}:
            return np.array(node.labels)[states]
        return np.fromiter(node.labels, object)[states]  # numpy would convert mixed labels, and unpack tuples

    def to_frame(self) -> Frame:
        """A data frame with a row a draw and a column a node, which is categorical if the node has labels.

        A cell of an array node's column holds an array.

        Examples
        --------
        >>> import networkx as nx, msrf_graph as mg
        >>> g = nx.Graph()
        >>> g.add_node("coin", states=["heads", "tails"])
        >>> mg.sample(g, n=2, evidence={"coin": "tails"}).to_frame()
            coin
        0  tails
        1  tails
        """
        import pandas as pd

        columns = [labelled_column(node, states) for node, states in self.indices()]
        frame = pd.DataFrame(dict(enumerate(columns)), pd.RangeIndex(len(self._values)), copy=False)
        frame.columns = pd.Index(list(self), tupleize_cols=False)
        return self._with_provenance(frame)

    def _cell(self, node: Node) -> str:
        labels = [str(_state(node, draw)) for draw in self._values[:_STATES_SHOWN]]
        return _in_a_line(labels, len(self._values))

    def _table(self) -> tuple[str, Rows]:
        return f"{len(self._values):,} samples ({self.verdict})", self._rows("draws")


class LogPartition(float, Traced):
    """ln Z: a float that also carries `.exact`, `.converged`, `.error`, `.backend`, `.trace` and bounds.

    If the backend proved no bounds, the first reading of one does, in about a second.
    """

    @property
    def lower_bound(self) -> float:
        """A proved bound on the true ln Z, lowered to this value if that is below it."""
        return float(self) if self.exact else min(float(self), self._accuracy.bounds[0])

    @property
    def upper_bound(self) -> float:
        """A proved bound on the true ln Z, raised to this value if that is above it."""
        return float(self) if self.exact else max(float(self), self._accuracy.bounds[1])

    def with_value(self, log_z: float) -> Self:
        """Another ln Z that was reached in the same way."""
        other = type(self)(log_z)
        other.__dict__.update(self.__dict__)
        return other

    def __repr__(self) -> str:
        return float.__repr__(self) + ("" if self.exact else f" ({self.verdict})")

    def __str__(self) -> str:
        return float.__repr__(self)


class Joint(np.ndarray, Provenance):
    """The joint marginal of several nodes: an array that also carries `.exact`, `.error` and the like.

    Its error is the table's total variation distance from the truth.
    """

    def __array_finalize__(self, source: Any) -> None:
        self.__dict__.update(getattr(source, "__dict__", {}))

    def __array_wrap__(self, array: np.ndarray, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)  # arithmetic gives plain numbers

    def __reduce__(self) -> Any:
        return np.ndarray.view, (np.asarray(self), Joint), self.__dict__

    def __setstate__(self, provenance: Any) -> None:
        self.__dict__.update(provenance)

    def __repr__(self) -> str:
        return f"Joint ({self.verdict})\n{np.asarray(self)}"
