"""`predict`: one node's distribution for each row of a frame.

Most of the work is avoided. Equal rows are one; barren nodes are pruned; a row that observes the node's
Markov blanket, or nearly, is read off the tables; and other rows that agree on all that matters are one.
"""

from collections.abc import Hashable, Iterator
from contextlib import closing, suppress
from typing import Any

import attrs
import numpy as np

from msrf_graph.backends.auto import Auto
from msrf_graph.backends.junction_tree import JunctionTree
from msrf_graph.backends.junction_tree.rows import solve_rows
from msrf_graph.backends.junction_tree.tree import MAX_MEMORY, estimate
from msrf_graph.backends.shared.backend import Backend
from msrf_graph.display.bar import Bar
from msrf_graph.errors import ConvergenceWarning, ImpossibleEvidence, ModelError, TooLarge, warn
from msrf_graph.model.compiler import Model, compile
from msrf_graph.model.field import Field
from msrf_graph.model.frames import Frame, is_frame, label_index, match_columns, row_name
from msrf_graph.model.nodes import UNOBSERVED, Node
from msrf_graph.model.observations import Observations, frame_observations
from msrf_graph.model.pruning import pruned
from msrf_graph.queries import blankets
from msrf_graph.queries.answers import Marginals
from msrf_graph.queries.pruning import PrunedSolution, PruningSolver
from msrf_graph.queries.signatures import Rng
from msrf_graph.queries.solving import Solver, warn_of_impossible

_NO_INFERENCE = "markov-blanket"  # in place of a backend's name
_STATES_AT_ONCE = 1 << 22  # rows times states, whose unary costs take 32 MB
_WORK_AT_ONCE = 1e9  # table entries between two moves of the progress bar: a second or two
_FEWEST_AT_ONCE = 16  # rows, so that each core has one


def predict(
    model: Model, frame: Frame, node: Hashable, backend: str | Backend = "auto", *, rng: Rng = None
) -> Frame:
    """The probabilities of a node's states, given each row of a data frame.

    The result has the frame's index, and a column a state. The node's own column is not read, so labelled
    test data can be passed as it is. An impossible row is all NaN, and there is one warning for all of them.
    The result's `attrs` hold `backend`, `exact`, `converged`, `error` and the count of `impossible` rows.

    Examples
    --------
    >>> import networkx as nx, pandas as pd, msrf_graph as mg
    >>> g = nx.Graph()
    >>> g.add_nodes_from(["rain", "wet"], states=["no", "yes"])
    >>> _ = mg.add_factor(g, mg.CPT([0.8, 0.2]), ["rain"])
    >>> _ = mg.add_factor(g, mg.CPT([[0.75, 0.25], [0, 1]]), ["rain", "wet"])
    >>> predict(g, pd.DataFrame({"wet": ["yes", "no", None]}), "rain")
        no  yes
    0  0.5  0.5
    1  1.0  0.0
    2  0.8  0.2
    """
    import pandas as pd

    if not is_frame(frame):
        raise ModelError(
            f"predict needs a data frame, not a {type(frame).__name__}; "
            "make one with pd.DataFrame(rows), or samples.to_frame()"
        )
    predictor = Predictor(compile(model), node, backend, rng)
    columns = match_columns(predictor.field.nodes, frame.columns, unneeded=node)
    probabilities = predictor.predict(frame_observations(frame, predictor.evidence(columns)), frame)
    result = pd.DataFrame(probabilities, frame.index, label_index(predictor.node), copy=False)
    result.attrs.update(predictor.report())
    return result


class Predictor:
    """Predicts one node for any number of frames, and keeps track of how far to trust the answers."""

    def __init__(self, field: Field, node: Hashable, backend: str | Backend, rng: Rng) -> None:
        self.field = field
        self.node = field.node(node)
        if self.node.shape:
            raise ModelError(f"{node!r} is an array node; use mg.marginals(model, evidence=frame)")
        field.check_unchanged()
        self._keeps_all_nodes = (
            getattr(backend, "init", None) is not None
        )  # a starting point may name any node
        if self._keeps_all_nodes:
            self._solver = Solver(backend, "marginals", rng)
        else:
            self._solver = PruningSolver(backend, rng, [node])
        self._backends: dict[str, None] = {}  # a set, in order
        self._error: float | None = None  # the largest of the approximate answers'
        self._converged = True
        self._proved = True  # that each row which is marked impossible really is
        self._rows = 0
        self._impossible = 0
        self._first_impossible = ""

    def evidence(self, columns: dict[int, Node]) -> dict[int, Node]:
        """Those of the matched columns that are read: all but the node's own."""
        return {at: node for at, node in columns.items() if node.name != self.node.name}

    def predict(self, observed: Observations, frame: Frame) -> np.ndarray:
        """(R, K), NaN for an impossible row. The `frame` that the rows came from gives them their names."""
        rows, _, inverse = observed.distinct()
        probabilities = self._answered(rows)[inverse]
        impossible = np.isnan(probabilities[:, 0])
        if impossible.any() and not self._impossible:
            self._first_impossible = row_name(frame, int(impossible.argmax()))
        self._impossible += int(impossible.sum())
        self._rows += len(frame)
        return probabilities

    def report(self) -> dict[str, Any]:
        """How all the rows so far were answered. Warns of those that were impossible or did not converge."""
        backend = ", ".join(self._backends) or self._solver.name
        if self._impossible:
            warn_of_impossible(self._impossible, self._rows, self._first_impossible, self._proved)
        if not self._converged:
            warn(f"{backend} did not converge for some rows", ConvergenceWarning)
        return {
            "backend": backend,
            "exact": self._error is None and self._proved,
            "converged": self._converged,
            "error": self._error or 0.0,
            "impossible": self._impossible,
        }

    def _answered(self, rows: Observations) -> np.ndarray:
        """The probabilities (R, K) for rows that all differ."""
        if not len(rows) or self.field.constant == np.inf:
            return np.full((len(rows), self.node.states), np.nan)
        field = self.field
        if not self._keeps_all_nodes:
            field, rows = _pruned(field, rows, self.node)
        tables = _tables(field) if isinstance(self._solver.backend, Auto) else None
        if tables is None:
            return self._inferred(field, rows)
        return self._screened(field, tables, rows)

    def _screened(self, field: Field, tables: Field, rows: Observations) -> np.ndarray:
        """The same, but rows are read off the `tables` where they can be, and only the rest are inferred."""
        probabilities = np.full((len(rows), self.node.states), np.nan)
        target = field.node(self.node.name).first
        is_left = np.zeros(len(rows), bool)
        keys = []  # of the rows that are left: the observations that matter
        size = _STATES_AT_ONCE // len(tables.cardinalities) + 1
        with closing(Bar()) as bar:
            for first in range(0, len(rows), size):
                part = slice(first, first + size)
                found = blankets.screened(tables, rows[part], target)
                probabilities[part] = found.probabilities
                is_left[part] = found.is_left
                keys.append(np.where(found.relevant, rows.states[part], UNOBSERVED)[found.is_left])
                if first + size < len(rows):
                    bar.show((first + size) / len(rows), "reading tables")
        if not np.isnan(probabilities[:, 0]).all():
            self._backends[_NO_INFERENCE] = None
        if is_left.any():
            _, _, group_of = Observations(rows.variables, np.concatenate(keys)).distinct()
            # A group's first row stands for it, with all its evidence, since that makes inference easier.
            _, firsts = np.unique(group_of, return_index=True)
            representatives = rows[np.flatnonzero(is_left)[firsts]]
            probabilities[is_left] = self._inferred(field, representatives)[group_of]
        return probabilities

    def _inferred(self, field: Field, rows: Observations) -> np.ndarray:
        """The probabilities (R, K), by inference on every row."""
        probabilities = np.empty((len(rows), self.node.states))
        work = _exact_work(field, self._solver.backend)
        parts = self._from_backend(field, rows) if work is None else self._from_tree(field, rows, work)
        done = 0
        with closing(Bar()) as bar:
            for part in parts:
                probabilities[done : done + len(part)] = part
                done += len(part)
                if done < len(rows):
                    bar.show(done / len(rows), "predicting")
        return probabilities

    def _from_tree(self, field: Field, rows: Observations, work: float) -> Iterator[np.ndarray]:
        """The probabilities (r, K) of many rows at a time, each of which takes at most this `work`."""
        node = field.node(self.node.name)
        self._backends[JunctionTree.name] = None
        size = max(min(_STATES_AT_ONCE // len(field.unary), int(_WORK_AT_ONCE / work)), _FEWEST_AT_ONCE)
        for first in range(0, len(rows), size):
            solved = solve_rows(field, rows[first : first + size].unaries(field), "marginals")
            yield solved.values[:, node.offset : node.offset + node.states]

    def _from_backend(self, field: Field, rows: Observations) -> Iterator[np.ndarray]:
        """The probabilities (1, K) of each row."""
        for given, solution in self._solver.solve_rows(field, rows):
            part = solution.field if isinstance(solution, PrunedSolution) else given
            marginals = Marginals(part, solution)
            self._backends[marginals.backend] = None
            self._converged &= marginals.converged
            if marginals.impossible:
                self._proved &= marginals.exact
            # Measuring an error that the backend does not give takes seconds, so that is done for one row.
            elif not marginals.exact and (solution.error is not None or self._error is None):
                self._error = max(self._error or 0.0, _error_if_unobserved(part, marginals))
            yield marginals[self.node.name][None]


def _error_if_unobserved(field: Field, marginals: Marginals) -> float:
    """`marginals.error` is a mean over all nodes, which the observed ones dilute."""
    unobserved = np.count_nonzero(field.allowed()[: field.shown] > 1)
    return min(marginals.error * field.shown / max(int(unobserved), 1), 1.0)


def _pruned(field: Field, rows: Observations, node: Node) -> tuple[Field, Observations]:
    """The part of the field that the node and the observations need, and the rows in its numbering."""
    is_seen = rows.states.max(axis=0) != UNOBSERVED
    if not is_seen.all():
        rows = Observations(rows.variables[is_seen], rows.states.compress(is_seen, axis=1))
    part = pruned(field, [node.first], rows.variables)
    return part.field, attrs.evolve(rows, variables=part.numbers(rows.variables))


def _tables(field: Field) -> Field | None:
    with suppress(TooLarge):
        return field.tabulated()
    return None


def _exact_work(field: Field, backend: Backend) -> float | None:
    """The work of a row with no evidence, if the backend is sure to give every row to the junction tree."""
    if backend not in (Auto(), JunctionTree()):
        return None
    with suppress(ImpossibleEvidence):
        cost = estimate(field)
        if cost.complete and cost.memory <= MAX_MEMORY and cost.work <= _WORK_AT_ONCE:
            return max(cost.work, 1.0)
    return None
