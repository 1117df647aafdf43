"""`msrf solve` and `msrf compare`: queries on a model file."""

import enum
import math
from pathlib import Path
from typing import Annotated, Any

import typer

import msrf_graph as mg
from msrf_graph.batches import note
from msrf_graph.files import check_outputs, emit


class Task(enum.StrEnum):
    MAR = "mar"
    MAP = "map"
    PR = "pr"


_QUERIES = {Task.MAR: mg.marginals, Task.MAP: mg.most_probable, Task.PR: mg.log_partition}

ModelFile = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A UAI, BIF, XMLBIF or NET file, or one gzipped.")
]
EvidenceFile = Annotated[Path | None, typer.Option(metavar="FILE", help="A UAI evidence file.")]
TaskOption = Annotated[
    Task, typer.Option(case_sensitive=False, help="Marginals, most probable states, or log10 Z.")
]
Seed = Annotated[int, typer.Option(min=0, help="For the backends that draw random numbers.")]
Output = Annotated[
    Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write here, not to stdout.")
]


def solve(
    model: ModelFile,
    evidence: EvidenceFile = None,
    task: TaskOption = Task.MAR,
    backend: Annotated[str, typer.Option(metavar="NAME", help="See `msrf plugins`.")] = "auto",
    seed: Seed = 0,
    output: Output = None,
) -> None:
    """Answer a query on a model file, in the UAI result format."""
    field, rows = _load(model, evidence, output)
    answers = _QUERIES[task](field, backend, evidence=rows if len(rows) > 1 else rows[0], rng=seed)
    answers = answers if len(rows) > 1 else [answers]
    emit("\n".join([task.name, *(_line(task, field, answer) for answer in answers)]) + "\n", output)
    for status in dict.fromkeys(answer.status for answer in answers):
        note(f"solved by {status}")


def compare(
    model: ModelFile,
    evidence: EvidenceFile = None,
    task: TaskOption = Task.MAR,
    backend: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="May be repeated. Default: all.")
    ] = None,
    seed: Seed = 0,
    output: Output = None,
) -> None:
    """Run the backends side by side on a model file: time, energy or ln Z, and error."""
    field, rows = _load(model, evidence, output)
    tables = [mg.compare(field, _QUERIES[task], backend or None, evidence=row, rng=seed) for row in rows]
    emit("\n\n".join(map(str, tables)) + "\n", output)


def _load(model: Path, evidence: Path | None, output: Path | None) -> tuple[mg.Field, list[dict[Any, Any]]]:
    check_outputs([output], [model, evidence])
    graph = mg.read(model)
    try:
        field = mg.compile(graph)
    except mg.Error as error:
        raise type(error)(f"{model}: {error}") from error
    return field, mg.read_evidence(evidence, field) if evidence else [{}]


def _line(task: Task, field: mg.Field, answer: Any) -> str:
    if task is Task.PR:
        return f"{answer / math.log(10):.12g}"
    words = [str(len(answer))]
    for name, node in field.nodes.items():
        if task is Task.MAP:
            words.append(str(node.state(answer[name])))
        else:
            words += [str(node.states), *(f"{p:.10g}" for p in answer[name].tolist())]
    return " ".join(words)
