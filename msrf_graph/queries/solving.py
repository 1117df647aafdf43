"""Between a query and its backend: rows of evidence go in, and solutions come out, checked."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import attrs
import numpy as np

from msrf_graph.backends.shared.backend import Backend, Solution, installed, resolve
from msrf_graph.errors import (
    ConvergenceWarning,
    DataWarning,
    Error,
    ImpossibleEvidence,
    ModelError,
    NoSolutionFound,
    TooLarge,
    Unsupported,
    warn,
)
from msrf_graph.model.compiler import Model, compile
from msrf_graph.model.evidence import ByNode, condition, observe
from msrf_graph.model.family import overrides
from msrf_graph.model.field import Field
from msrf_graph.model.frames import is_frame, is_series, row_name
from msrf_graph.model.observations import Observations, SoftEvidence, mappings, observations
from msrf_graph.queries.signatures import Result, Rng, Rows

_MOST_AT_ONCE = 1 << 25  # rows times states in one batch, whose unary costs then take 256 MB


class Row(NamedTuple):
    """What one of many questions to a model adds to it."""

    evidence: ByNode | None
    costs: ByNode | None


Batch = Sequence[Row] | Observations


class Solver:
    """A backend that is asked one query, as `backend.query(field, *arguments, rng)`.

    Only "sample" has an argument, which is the number of draws.
    """

    def __init__(self, backend: str | Backend, query: str, rng: Rng, *arguments: int) -> None:
        self.name, self.backend = resolve(backend)
        if not self.backend.answers(query):
            raise Unsupported(
                f"backend {self.name!r} does not answer {query}; these do: {', '.join(installed(query))}"
            )
        self.query = query
        self.arguments = arguments
        self.rng = _unseeded() if rng is None else np.random.default_rng(rng)

    def prepared(self, field: Field) -> Field:
        """A backend that knows nothing of families gets every clique as a table, if they fit."""
        field.check_unchanged()
        if not self.backend.takes_families:
            with suppress(TooLarge):
                return field.expanded(minimise=self.query == "most_probable")
        return field

    def solve(self, field: Field) -> Solution:
        try:
            solution = getattr(self.backend, self.query)(self.prepared(field), *self.arguments, self.rng)
        except (TooLarge, NoSolutionFound, Unsupported) as error:
            from msrf_graph.queries.advice import alternatives  # it imports the other backends

            if others := alternatives(field, self.query, self.name):
                raise type(error)(f"{error}; use {' or '.join(map(repr, others))}") from error
            raise
        return self.checked(solution)

    def checked(self, solution: Solution) -> Solution:
        """The solution, with its backend's name."""
        if solution.impossible:
            return self.impossible(solution.exact, solution.backend)
        has_nan_marginals = self.query == "marginals" and math.isnan(solution.values.sum())
        if has_nan_marginals or math.isnan(solution.log_z or 0):
            raise Error(f"backend {self.name!r} returned NaN")
        return solution if solution.backend else attrs.evolve(solution, backend=self.name)

    def impossible(self, proved: bool = True, backend: str = "") -> Solution:
        """The solution of a row that allows no configuration. Unless `proved`, one may have been missed."""
        return Solution(
            np.empty((*self.arguments, 0)),  # which keeps the number of draws
            exact=proved,
            log_z=-math.inf,
            backend=backend or self.name,
            impossible=True,
        )

    def solve_rows(self, field: Field, rows: Batch) -> Iterator[tuple[Field, Solution]]:
        """Each row's field and solution: in batches if the backend takes those, and else one by one."""
        size = max(_MOST_AT_ONCE // max(len(field.unary), 1), 1)
        for first in range(0, len(rows), size):
            yield from self._solve_batch(field, rows[first : first + size])

    def _solve_batch(self, field: Field, rows: Batch) -> Iterator[tuple[Field, Solution]]:
        try:
            solved = self._together(field, rows)
        except (ImpossibleEvidence, NoSolutionFound):  # halving finds those rows, and batches the others
            yield from self._solve_batch(field, rows[: len(rows) // 2])
            yield from self._solve_batch(field, rows[len(rows) // 2 :])
            return
        if solved:
            yield from solved
        else:
            for at in range(len(rows)):
                yield self._alone(field, rows[at : at + 1])

    def _alone(self, field: Field, row: Batch) -> tuple[Field, Solution]:
        try:
            given = condition(field.with_unary(_unaries(field, row)[0]))
            return given, self.solve(given)
        except (ImpossibleEvidence, NoSolutionFound) as error:
            return field, self.impossible(proved=isinstance(error, ImpossibleEvidence))

    def _together(self, field: Field, rows: Batch) -> list[tuple[Field, Solution]] | None:
        """All rows in one call of `Backend.rows`, or None if they must be solved one by one."""
        if len(rows) < 2 or self.query == "sample" or not overrides(type(self.backend), Backend, "rows"):
            return None
        prepared = self.prepared(field)
        if prepared is not field:  # its unary costs are laid out otherwise
            return None
        try:
            unaries = _unaries(field, rows)
            solutions = self.backend.rows(field, unaries, self.query)
        except (ImpossibleEvidence, NoSolutionFound):
            raise
        except Error:  # one by one, the error will name its row
            return None
        if solutions is None:
            return None
        # A row's costs are read only for an assignment's energy, and to measure an approximation's error.
        if self.query != "most_probable" and all(own.exact for own in solutions):
            return [(field, self.checked(own)) for own in solutions]
        return [(field.with_unary(unary), self.checked(own)) for unary, own in zip(unaries, solutions)]


def _unaries(field: Field, rows: Batch) -> np.ndarray:
    """(R, states): the unary costs that each row gives the field."""
    if isinstance(rows, Observations):
        return rows.unaries(field)
    unaries = np.tile(field.unary, (len(rows), 1))
    for unary, row in zip(unaries, rows):
        observe(field, unary, *row)
    return unaries


def ask(
    solver: Solver, answer: Callable[[Field, Solution], Result], model: Model, evidence: Rows, costs: Rows
) -> Result | list[Result]:
    """The answer for one row, or a list of them for a list of rows or a frame.

    `answer` makes one, from the field with a row's evidence and the backend's solution.
    """
    field = compile(model)
    rows = _as_observations(field, evidence) if costs is None else None
    if rows is None:
        rows = rows_of(field, evidence, costs)
    if rows is None:
        given = condition(field, mapping_of(field, evidence), costs)  # type: ignore[arg-type]
        solution = solver.solve(given)
        result = answer(given, solution)
        warn_unless_converged(result, solution)
        return result

    results: list[Result] = []
    impossible: dict[int, bool] = {}
    try:
        for given, solution in solver.solve_rows(field, rows):
            try:
                result = answer(given, solution)
            except ImpossibleEvidence:  # the least energy is infinite
                solution = solver.impossible()
                result = answer(given, solution)
            if solution.impossible:
                impossible[len(results)] = solution.exact
            warn_unless_converged(result, solution)
            results.append(result)
    except Error as error:
        raise type(error)(f"{row_name(evidence, len(results))}: {error}") from error
    if impossible:
        warn_of_impossible_rows(impossible, len(results), evidence)
    return results


def one_row(model: Model, evidence: ByNode | None) -> Field:
    """The model with the evidence, for a query that takes no list of rows."""
    field = compile(model)
    return condition(field, mapping_of(field, evidence))


def mapping_of(field: Field, evidence: Any) -> ByNode | None:
    """One row of evidence: a mapping, or a row of a frame."""
    if evidence is None or isinstance(evidence, Mapping):
        return evidence
    if is_series(evidence):
        return mappings(field, evidence.to_frame().T)[0]
    advice = "; give one row, such as frame.iloc[0]" if is_frame(evidence) else ""
    raise ModelError(f"evidence must map nodes to states, and is a {type(evidence).__name__}{advice}")


def warn_of_impossible_rows(impossible: dict[int, bool], total: int, evidence: Rows) -> None:
    """`impossible` maps the position of each such row in the `evidence` to whether that is proved."""
    first = row_name(evidence, min(impossible))
    warn_of_impossible(len(impossible), total, first, proved=all(impossible.values()))


def warn_of_impossible(count: int, total: int, first: str, proved: bool) -> None:
    """One warning for `count` impossible rows. `first` is the name of the first."""
    unproved = "" if proved else " (or the backend found no configuration that they allow)"
    warn(
        f"the evidence is impossible in {count:,} of {total:,} rows{unproved}, which are marked and have no "
        f"answer; the first is {first}",
        DataWarning,
    )


def warn_unless_converged(answer: Any, solution: Solution) -> None:
    if not answer.converged:
        advice = f": {solution.advice}" if solution.advice else ""
        warn(f"{solution.backend} did not converge{advice}", ConvergenceWarning)


def _as_observations(field: Field, evidence: Any) -> Batch | None:
    """A frame as one array, which is quicker than a mapping a row."""
    if is_frame(evidence):
        with suppress(SoftEvidence):
            return observations(field, evidence)
    return None


def rows_of(field: Field, evidence: Any, costs: Any) -> list[Row] | None:
    """The rows, or None if neither argument is a list or a frame. A mapping beside a list serves each row."""
    if is_frame(evidence):
        evidence = mappings(field, evidence)
    elif is_series(evidence):
        evidence = mapping_of(field, evidence)
    evidence_rows = _as_list(evidence, "evidence")
    cost_rows = _as_list(costs, "costs")
    if evidence_rows is None:
        return None if cost_rows is None else [Row(evidence, own) for own in cost_rows]
    if cost_rows is None:
        return [Row(own, costs) for own in evidence_rows]
    if len(evidence_rows) != len(cost_rows):
        counts = sorted([len(evidence_rows), len(cost_rows)])
        raise ModelError(f"evidence and costs have different numbers of rows: {counts}")
    return list(map(Row, evidence_rows, cost_rows))


def _as_list(given: Rows, what: str) -> list[ByNode] | None:
    if given is None or isinstance(given, Mapping):
        return None
    rows = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(row, Mapping) for row in rows):
        raise ModelError(f"{what} must be a mapping from node to value, or a list of such mappings")
    return rows


@cache
def _unseeded() -> np.random.Generator:
    """One for all queries that give no seed: making it takes as long as a small query does."""
    return np.random.default_rng()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unseeded.cache_clear)
