"""Rows of evidence, for the queries that are more than one question to a backend."""

from collections.abc import Callable

from msrf_graph.errors import Error, ImpossibleEvidence, NoSolutionFound
from msrf_graph.model.compiler import Model, compile
from msrf_graph.model.evidence import condition
from msrf_graph.model.field import Field
from msrf_graph.model.frames import row_name
from msrf_graph.queries.signatures import Result, Rows
from msrf_graph.queries.solving import mapping_of, rows_of, warn_of_impossible_rows


def each_row(
    answer: Callable[[Field], Result],
    blank: Callable[[Field, bool], Result],
    model: Model,
    evidence: Rows,
    costs: Rows,
) -> Result | list[Result]:
    """The `answer` for the model with one row's evidence, or a list of them for a list of rows or a frame.

    An impossible row among many gets `blank(field, proved)`, where `proved` says if it is surely so.
    """
    field = compile(model)
    rows = rows_of(field, evidence, costs)
    if rows is None:
        return answer(condition(field, mapping_of(field, evidence), costs))  # type: ignore[arg-type]
    results = []
    impossible: dict[int, bool] = {}
    for position, row in enumerate(rows):
        try:
            results.append(answer(condition(field, *row)))
        except (ImpossibleEvidence, NoSolutionFound) as error:
            impossible[position] = isinstance(error, ImpossibleEvidence)
            results.append(blank(field, impossible[position]))
        except Error as error:
            raise type(error)(f"{row_name(evidence, position)}: {error}") from error
    if impossible:
        warn_of_impossible_rows(impossible, len(rows), evidence)
    return results
